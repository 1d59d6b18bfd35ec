"""When an instant was, how old it is, and whether the next one is overdue."""

import datetime as dt
from dataclasses import dataclass
from typing import Any, Literal, Self

import polars as pl

from tapereader.io.tabular.dates import as_date
from tapereader.market import calendar
from tapereader.market.spec import CLOSE, AuctionSpec
from tapereader.tables import SnapshotBlock

# An instant is cut a second late, and a quiet feed shows that only by its heartbeat, every 5 s.
GRACE_SECONDS = 6
_USUAL_START = 16 * 3600 - CLOSE  # 15:50, for days that are only numbers

State = Literal["waiting", "running", "frozen", "closed"]


def new_york_date(now: float) -> dt.date:
    return calendar.local_date(int(now) * calendar.SECOND)


def auction_start(date: dt.date) -> int:
    """In seconds since 1970, as every time here is."""
    return calendar.auction_start(date) // calendar.SECOND


def midnight(date: dt.date) -> int:
    return calendar.midnight(date) // calendar.SECOND


@dataclass(frozen=True)
class Moment:
    """An instant that was answered. Its inputs date from `born`.

    An instant of today's close `is_live`, and is as old as the exchange's clock says, however late
    it came. Any other is being replayed, and is as old as its arrival.
    """

    day: int
    date: dt.date | None
    date_id: Any
    second: int
    born: float
    is_live: bool

    @classmethod
    def of(cls, instant: SnapshotBlock, arrived: float, live_days: int = 1) -> Self:
        """`live_days` counts back from today. Rows of those days are taken as the market's own."""
        day, second = int(instant.day[0]), int(instant.second[0])
        date = as_date(day) if instant.calendar.dated else None
        date_id = day if date is None else instant.calendar.written(pl.Series([day]))[0]
        if date and 0 <= (new_york_date(arrived) - date).days < live_days:
            happened = auction_start(date) + second
            # Clocks differ a little, but rows from well in the future are a rehearsal.
            if happened < arrived + GRACE_SECONDS:
                return cls(day, date, date_id, second, min(happened, arrived), is_live=True)
        return cls(day, date, date_id, second, arrived, is_live=False)

    @property
    def day_text(self) -> str:
        return str(self.date or self.day)

    @property
    def time(self) -> str | None:
        """On New York's clock, if the day has a date."""
        if self.date is None:
            return None
        happened = auction_start(self.date) + self.second
        return dt.datetime.fromtimestamp(happened, calendar.NEW_YORK).isoformat()

    @property
    def start_of_auction(self) -> int:
        """In seconds since midnight."""
        return auction_start(self.date) - midnight(self.date) if self.date else _USUAL_START

    def age(self, now: float) -> float:
        return round(max(0.0, now - self.born), 4)


@dataclass(frozen=True)
class Reading:
    """`clock` is in seconds since midnight. `second` is the auction's, on a day that has one."""

    state: State
    clock: float | None
    second: float | None
    is_live: bool


@dataclass(frozen=True)
class AuctionClock:
    """Follows New York's time, or a replay. `speed` is given only when a file is replayed."""

    spec: AuctionSpec
    speed: float | None

    def read(self, last: Moment | None, now: float) -> Reading:
        if last and not last.is_live:
            return self._replayed(last, now)
        if self.speed:
            return Reading("waiting", None, None, is_live=False)
        today = new_york_date(now)
        clock, second = now - midnight(today), now - auction_start(today)
        if last and last.date == today:
            return Reading(self._state(last, now), clock, second, is_live=True)
        if not calendar.is_trading_day(today):
            return Reading("waiting", clock, None, is_live=True)
        is_overdue = self._patience < second < CLOSE
        return Reading("frozen" if is_overdue else "waiting", clock, second, is_live=True)

    def _replayed(self, last: Moment, now: float) -> Reading:
        state = self._state(last, now)
        # A replay's clock waits for its next instant.
        latest = CLOSE if state == "closed" else last.second + self.spec.step - 1
        second = min(latest, last.second + last.age(now) * (self.speed or 1))
        return Reading(state, last.start_of_auction + second, second, is_live=False)

    def _state(self, last: Moment, now: float) -> State:
        if last.second >= self.spec.seconds[-1]:
            return "closed"
        return "frozen" if last.age(now) > self._patience else "running"

    @property
    def _patience(self) -> float:
        return self.spec.step / (self.speed or 1) + GRACE_SECONDS
