"""Whether an instant may follow those that a session has taken."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.live.days import KeptDay
from tapereader.market.target import OUTCOMES
from tapereader.tables import SnapshotBlock
from tapereader.tables.snapshots import MARKET

_LONGEST_BREAK = 7  # days from one trading day to the next, holidays and storms included


def is_past(days: Sequence[KeptDay], day: int, second: int) -> bool:
    """Whether the session, with these days, has taken that instant or a later one."""
    if not days or (day, second) > (days[-1].number, days[-1].last_second):
        return False
    return not _is_stray(days, day, second)


def _is_stray(days: Sequence[KeptDay], day: int, second: int) -> bool:
    """Whether the latest day must have had a wrong date, given that this earlier instant follows.

    One wrong date must not make every true instant late, nor one late instant undo a true day.
    """
    latest, before = days[-1], days[-2] if len(days) > 1 else None
    if day >= latest.number or (before and (day, second) <= (before.number, before.last_second)):
        return False
    is_far = latest.number - day > _LONGEST_BREAK
    if len(latest.blocks) > 1:
        return is_far and before is not None and day - before.number <= _LONGEST_BREAK
    return is_far or latest.began_late or (before is not None and day > before.number)


def is_repeat(
    days: Sequence[KeptDay], instant: SnapshotBlock, reads: Callable[[str], bool]
) -> bool:
    """Whether this is the last instant again. One that is late, or changed, is refused."""
    if not days:
        return False
    last = days[-1].blocks[-1]
    check_calendar(days, instant)
    now = int(instant.day[0]), int(instant.second[0])
    if not is_past(days, *now):
        return False
    if now != (last.day[0], last.second[0]):
        raise InputError(f"{instant_text(instant)} came late, after {instant_text(last)}.")
    if not _same_rows(instant, last, reads):
        raise InputError(f"{instant_text(instant)} came again with other values.")
    return True


def check_calendar(days: Sequence[KeptDay], instant: SnapshotBlock) -> None:
    if days and instant.calendar.dated != days[-1].blocks[0].calendar.dated:
        raise InputError("date_id changed between dates and day numbers.")


def instant_text(block: SnapshotBlock) -> str:
    return f"day {block.calendar.text(block.day[0])}, second {block.second[0]}"


def _same_rows(one: SnapshotBlock, other: SnapshotBlock, reads: Callable[[str], bool]) -> bool:
    measured = (*MARKET, "weight")
    own = [name for name in one.cells.columns if name not in (*measured, *OUTCOMES) and reads(name)]
    return (
        one.stock_names == other.stock_names
        and all(
            np.array_equal(one.numbers(name), other.numbers(name), equal_nan=True)
            for name in measured
        )
        and all(
            name in other.cells
            and one.cells[name].cast(pl.String).equals(other.cells[name].cast(pl.String))
            for name in own
        )
    )
