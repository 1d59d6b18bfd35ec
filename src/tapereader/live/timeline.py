"""The days that a session keeps, and whether an instant may follow those that it has taken."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.live.days import KeptDay
from tapereader.market.target import OUTCOMES
from tapereader.tables import SnapshotBlock
from tapereader.tables.snapshot_layout import MARKET

_LONGEST_BREAK = 7  # days from one trading day to the next, holidays and storms included


class Timeline:
    """`days` holds at most the latest `most_days`. Only `put` and `repeat` change it."""

    def __init__(self, most_days: int, sizes: str, days: Sequence[KeptDay] = ()) -> None:
        self.most_days, self.sizes, self.days = most_days, sizes, list(days)

    @property
    def today(self) -> KeptDay:
        if not self.days:
            raise InputError("the session has not forecast anything yet.")
        return self.days[-1]

    def is_today(self, number: int) -> bool:
        return bool(self.days) and self.today.number == number

    def is_past(self, day: int, second: int) -> bool:
        """Whether the session has taken that instant or a later one."""
        if not self.days or (day, second) > (self.today.number, self.today.last_second):
            return False
        return not self._is_today_a_stray(day, second)

    def is_repeat(self, instant: SnapshotBlock, reads: Callable[[str], bool]) -> bool:
        """Whether this is the last instant again. One that is late, or changed, is refused."""
        self._check_calendar(instant)
        now = int(instant.day[0]), int(instant.second[0])
        if not self.is_past(*now):
            return False
        last = self.today.given[-1]
        if now != (last.day[0], last.second[0]):
            raise InputError(f"{_instant_text(instant)} came late, after {_instant_text(last)}.")
        if not _same_rows(instant, last, reads):
            raise InputError(f"{_instant_text(instant)} came again with other values.")
        return True

    def day_continued_by(self, instant: SnapshotBlock) -> KeptDay:
        """The instant's day, with that instant too."""
        day = self._kept(int(instant.day[0])) or KeptDay(self.sizes)
        return day.then(instant)

    def day_made_of(self, instants: Sequence[SnapshotBlock]) -> KeptDay:
        """Their day, started afresh from them."""
        last = instants[-1]
        self._check_calendar(last)
        if self.is_past(int(last.day[0]), int(last.second[0]) + 1):
            taken = _instant_text(self.today.given[-1])
            raise InputError(f"the rows to catch up from end before {taken}.")
        before = self._kept(int(last.day[0]))
        return KeptDay(self.sizes, outcomes=before.outcomes if before else None).then(*instants)

    def put(self, day: KeptDay) -> None:
        """Add or replace a day."""
        days = {kept.number: kept for kept in self.days} | {day.number: day}
        self.days = [days[number] for number in sorted(days)][-self.most_days :]

    def drop_stray_after(self, number: int) -> KeptDay | None:
        """If an earlier day goes on, the latest one had a wrong date."""
        return self.days.pop() if self.days and self.today.number > number else None

    def repeat(self, instant: SnapshotBlock) -> None:
        """The last instant has come again, perhaps with its rows in another order."""
        *earlier, last = self.today.blocks
        self.days[-1] = replace(self.today, blocks=(*earlier, replace(last, rows=instant.rows)))

    def _kept(self, number: int) -> KeptDay | None:
        return next((day for day in self.days[-2:] if day.number == number), None)

    def _is_today_a_stray(self, day: int, second: int) -> bool:
        """Whether the latest day must have had a wrong date, given that this earlier one follows.

        One wrong date must not make every true instant late, nor one late instant undo a true day.
        """
        latest = self.today
        before = self.days[-2] if len(self.days) > 1 else None
        was_taken = before is not None and (day, second) <= (before.number, before.last_second)
        if day >= latest.number or was_taken:
            return False
        is_far = latest.number - day > _LONGEST_BREAK
        if len(latest.blocks) > 1:
            return is_far and before is not None and day - before.number <= _LONGEST_BREAK
        return is_far or latest.began_late or (before is not None and day > before.number)

    def _check_calendar(self, instant: SnapshotBlock) -> None:
        if self.days and instant.calendar.dated != self.today.blocks[0].calendar.dated:
            raise InputError("date_id changed between dates and day numbers.")


def _instant_text(block: SnapshotBlock) -> str:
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
