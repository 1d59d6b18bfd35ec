"""Days, which users write as day numbers or as dates in many spellings."""

import datetime as dt
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from tapereader.errors import InputError

Day = int | str | dt.date

_EPOCH = dt.date(1970, 1, 1)
_CLOCK = re.compile(r"[T ]\s*\d{1,2}:\d\d.*$")
_NUMBER = re.compile(r"-?\d{1,9}(\.0*)?")
_YEARS = ("%Y", "%y")
_UNAMBIGUOUS = [
    "%Y %m %d",
    *(f"{order} {year}" for order in ("%d %b", "%d %B", "%b %d", "%B %d") for year in _YEARS),
    *("%Y %b %d", "%A %B %d %Y", "%A %d %B %Y", "%a %d %b %Y", "%a %b %d %Y"),
]
_DAY_FIRST = [*_UNAMBIGUOUS, *(f"%d %m {year}" for year in _YEARS)]
_MONTH_FIRST = [*_UNAMBIGUOUS, *(f"%m %d {year}" for year in _YEARS)]


@dataclass(frozen=True)
class Calendar:
    """How a table's days were written. Inside, a day is its number, or its days since 1970."""

    style: Literal["number", "date", "yyyymmdd"]

    @property
    def dated(self) -> bool:
        return self.style != "number"

    def written(self, days: pl.Series) -> pl.Series:
        """Days in the form in which they came."""
        if not self.dated:
            return days.cast(pl.Int64)
        dates = days.cast(pl.Int32).cast(pl.Date)
        return dates if self.style == "date" else dates.dt.strftime("%Y%m%d").cast(pl.Int64)

    def text(self, day: int) -> str:
        return str(as_date(day) if self.dated else day)

    def day(self, value: Any, name: str) -> int:
        """One day that a user named, such as the value of --from."""
        calendar, days = read_days([value], lambda _: name)
        if calendar.dated != self.dated:
            wanted = "a date such as 2024-01-31" if self.dated else "a day number"
            raise InputError(f'{name} is "{value}", but the days here need {wanted}.')
        return days[value]

    def within(self, days: np.ndarray, first: Any, last: Any, source: str) -> np.ndarray:
        """Which of `days` lie from `first` to `last`, inclusive. Either may be None."""
        low = -np.inf if first is None else self.day(first, "the first day")
        high = np.inf if last is None else self.day(last, "the last day")
        if not (kept := (days >= low) & (days <= high)).any():
            raise InputError(
                f"{source} has no day in that range: its days run from "
                f"{self.text(days.min())} to {self.text(days.max())}."
            )
        return kept


def as_date(day: int) -> dt.date:
    return _EPOCH + dt.timedelta(days=int(day))


def read_days(
    values: Iterable[Any], where: Callable[[Any], str]
) -> tuple[Calendar, dict[Any, int]]:
    """Read a table's distinct day values together, as one may settle how to read another.

    >>> calendar, days = read_days(["02/01/2024", "15/01/2024"], str)
    >>> [calendar.text(day) for day in days.values()]
    ['2024-01-02', '2024-01-15']
    """
    texts = {value: _CLOCK.sub("", str(value).strip()) for value in values}
    numbers = {value: int(float(text)) for value, text in texts.items() if _NUMBER.fullmatch(text)}
    if len(numbers) == len(texts):
        compact = {value: _compact_date(number) for value, number in numbers.items()}
        if None in compact.values():
            return Calendar("number"), numbers
        return Calendar("yyyymmdd"), {value: day or 0 for value, day in compact.items()}
    readings = [
        {
            value: _compact_date(numbers[value]) if value in numbers else _date(text, spellings)
            for value, text in texts.items()
        }
        for spellings in (_DAY_FIRST, _MONTH_FIRST)
    ]
    whole: list[dict[Any, Any]] = [days for days in readings if None not in days.values()]
    if not whole:
        closest = min(readings, key=lambda days: list(days.values()).count(None))
        unread = [value for value, day in closest.items() if day is None]
        value = next((value for value in unread if value not in numbers), unread[0])
        cause = "a day number among dates" if value in numbers else "not a day number or a date"
        raise InputError(f'{where(value)} is "{value}", which is {cause}.')
    if whole[0] != whole[-1]:
        value = next(value for value in texts if whole[0][value] != whole[1][value])
        raise InputError(
            f'{where(value)} is "{value}", which could be {as_date(whole[0][value])} or '
            f"{as_date(whole[1][value])}. Write dates as YYYY-MM-DD."
        )
    return Calendar("date"), whole[0]


def _compact_date(number: int) -> int | None:
    return _date(str(number), ["%Y%m%d"]) if 19700102 <= number <= 21991231 else None


def _date(text: str, spellings: list[str]) -> int | None:
    words = re.sub(r"[-/.,\s]+", " ", text).strip()
    for spelling in spellings:
        with suppress(ValueError):
            return (dt.datetime.strptime(words, spelling).date() - _EPOCH).days
    return None
