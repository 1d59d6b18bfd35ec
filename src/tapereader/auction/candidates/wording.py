"""What a result says of its target, of where the outcomes came from, and of its days."""

import numpy as np

from tapereader.market.target import BASIS_POINTS, ClosePrice, CloseSize, Move, Target
from tapereader.tables import Snapshots

WEIGHT_SOURCES = {
    "file": "the index weights given",
    "column": "index weights from the weight column",
    "regression": "index weights recovered by regression",
    "equal": "equal index weights",
    "none": "no index",
}
UNNAMED_TABLE = "forecasts"
STAND_IN_NOTE = "The crosses are stand-ins, made from each day's last row, and not real crosses."
_DAYS_SAMPLED = 3
# A real cross may equal its stand-in by chance, but not for nearly every stock.
_NEARLY_ALL = 0.9


def target_text(target: Target) -> str:
    if isinstance(target, Move):
        return f"the {target.name}'s move over the next {target.horizon} s"
    if isinstance(target, ClosePrice):
        return "the closing price against the mid"
    return "the closing size" if isinstance(target, CloseSize) else f"the column {target.name}"


def name_text(name: str) -> str:
    """A candidate's name within a sentence."""
    return "the table given" if name == UNNAMED_TABLE else name


def days_text(days: int, simulated: bool) -> str:
    return f"{days:,} {'simulated ' * simulated}day{'s' * (days != 1)}"


def uses_index(target: Target, table: Snapshots) -> bool:
    """Whether the outcomes are worked out with index weights, and not read from the table."""
    return isinstance(target, Move) and not (target.stated and "target" in table.columns)


def outcomes_text(target: Target, index_source: str, table: Snapshots) -> str:
    if uses_index(target, table):
        return f"worked out from the table's prices, with {WEIGHT_SOURCES[index_source]}"
    if isinstance(target, Move):
        change = ", plus the mid's return, less the wap's" * (target.name == "mid")
        return f"the table's own targets{change}"
    return f"read from the table's column {target.outcome_columns[0]}"


def has_stand_in_crosses(target: Target, table: Snapshots) -> bool:
    """Whether the target's crosses were made up from each day's last row, for want of real ones."""
    if not isinstance(target, ClosePrice | CloseSize):
        return False
    block = table.on_days(table.days[-_DAYS_SAMPLED:]).block()
    stand_in = block.numbers("matched_size")
    if isinstance(target, ClosePrice):
        stand_in = block.numbers("wap") * (1 + block.numbers("target") / BASIS_POINTS)
    given = block.numbers(target.outcome_columns[0])
    last = (block.second == table.spec.last_second) & ~np.isnan(given + stand_in)
    same = np.isclose(given[last], stand_in[last], rtol=2e-6, atol=0)
    return bool(last.any() and same.mean() > _NEARLY_ALL)
