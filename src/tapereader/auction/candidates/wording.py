"""What a result says of its target, of where the outcomes came from, and of its days."""

from collections.abc import Collection

import numpy as np

from tapereader.market.spec import AuctionSpec
from tapereader.market.target import Target
from tapereader.report.cells import clock_time
from tapereader.tables import Snapshots

WEIGHT_SOURCES = {
    "file": "the index weights given",
    "column": "index weights from the weight column",
    "regression": "index weights recovered by regression",
    "equal": "equal index weights",
    "none": "no index",
}
UNNAMED_TABLE = "forecasts"
_DAYS_SAMPLED = 3
# A real cross may equal its stand-in by chance, but not for nearly every stock.
_NEARLY_ALL = 0.9


def name_text(name: str) -> str:
    """A candidate's name within a sentence."""
    return "the table given" if name == UNNAMED_TABLE else name


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "day"), counted(1200, "order")
    ('1 day', '1,200 orders')
    """
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def days_text(days: int, simulated: bool) -> str:
    return counted(days, "simulated day" if simulated else "day")


def data_notes(simulated: bool, stand_in: bool = False) -> list[str]:
    """What in the data is not real."""
    notes = []
    if stand_in:
        notes.append(
            "The crosses are stand-ins, made from each day's last row, and not real crosses."
        )
    if simulated:
        notes.append("The data is simulated.")
    return notes


def outcomes_text(target: Target, index_source: str, table: Snapshots) -> str:
    if target.uses_index(table.columns):
        return f"worked out from the table's prices, with {WEIGHT_SOURCES[index_source]}"
    return target.outcome_source


def last_with_outcome(target: Target, spec: AuctionSpec, columns: Collection[str]) -> int:
    """The last second whose rows can have an outcome, in a table with these columns.

    The column `target` knows the wap's last minute. Any other move ends at a later row.
    """
    is_stated = target.relative and not target.uses_index(columns)
    return spec.last_second - (0 if is_stated else target.horizon or 0)


def unlearnt_note(last_second: int) -> str:
    return (
        f"Rows after {clock_time(last_second)} have no outcome, so a model learns nothing from "
        "them, and its forecasts for them are untested."
    )


def has_stand_in_crosses(target: Target, table: Snapshots) -> bool:
    """Whether the target's crosses were made up from each day's last row, for want of real ones."""
    if not target.closing:
        return False
    block = table.on_days(table.days[-_DAYS_SAMPLED:]).block()
    given, stand_in = block.numbers(target.outcome_columns[0]), target.stand_ins(block)
    last = (block.second == table.spec.last_second) & ~np.isnan(given + stand_in)
    same = np.isclose(given[last], stand_in[last], rtol=2e-6, atol=0)
    return bool(last.any() and same.mean() > _NEARLY_ALL)
