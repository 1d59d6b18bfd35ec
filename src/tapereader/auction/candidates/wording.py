"""What a result says of its target, of where the outcomes came from, and of its days."""

import numpy as np

from tapereader.market.target import Target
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
    return target.description


def name_text(name: str) -> str:
    """A candidate's name within a sentence."""
    return "the table given" if name == UNNAMED_TABLE else name


def days_text(days: int, simulated: bool) -> str:
    return f"{days:,} {'simulated ' * simulated}day{'s' * (days != 1)}"


def outcomes_text(target: Target, index_source: str, table: Snapshots) -> str:
    if target.uses_index(table.columns):
        return f"worked out from the table's prices, with {WEIGHT_SOURCES[index_source]}"
    return target.outcome_source


def has_stand_in_crosses(target: Target, table: Snapshots) -> bool:
    """Whether the target's crosses were made up from each day's last row, for want of real ones."""
    if not target.closing:
        return False
    block = table.on_days(table.days[-_DAYS_SAMPLED:]).block()
    stand_in = target.stand_ins(block)
    given = block.numbers(target.outcome_columns[0])
    last = (block.second == table.spec.last_second) & ~np.isnan(given + stand_in)
    same = np.isclose(given[last], stand_in[last], rtol=2e-6, atol=0)
    return bool(last.any() and same.mean() > _NEARLY_ALL)
