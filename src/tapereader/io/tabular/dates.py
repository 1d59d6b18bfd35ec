"""Days, which users write as day numbers or as dates in many spellings."""

import datetime as dt
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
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
_YEAR_FIRST = ["%Y %m %d", "%y %m %d", "%y %b %d"]
_LAST_DAY = (dt.date(2200, 1, 1) - _EPOCH).days
_CLEARLY_DENSER = 4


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

    def require_like(self, other: "Calendar", source: str) -> None:
        """Refuse a further table whose days cannot be matched with the snapshots' own."""
        if other.dated != self.dated:
            kinds = ("dates", "day numbers") if other.dated else ("day numbers", "dates")
            raise InputError(f"{source} has {kinds[0]}, and the snapshots have {kinds[1]}.")

    def within(self, days: np.ndarray, first: Any, last: Any, source: str) -> np.ndarray:
        """Which of `days` lie from `first` to `last`, inclusive. Either may be None."""
        low = -np.inf if first is None else self.day(first, "the first day")
        high = np.inf if last is None else self.day(last, "the last day")
        kept = (days >= low) & (days <= high)
        if not kept.any():
            raise InputError(
                f"{source} has no day in that range: its days run from "
                f"{self.text(days.min())} to {self.text(days.max())}."
            )
        return kept


def as_date(day: int) -> dt.date:
    return _EPOCH + dt.timedelta(days=int(day))


def day_number(date: dt.date) -> int:
    return (date - _EPOCH).days


def split_clock(text: str) -> tuple[str, str]:
    """A day as it is written, and the time after it, if there is one."""
    clock = _CLOCK.search(text)
    return (text[: clock.start()], clock[0][1:].strip()) if clock else (text, "")


def read_days(
    values: Iterable[Any], where: Callable[[Any], str]
) -> tuple[Calendar, dict[Any, int]]:
    """Read a table's distinct day values together, as one may settle how to read another.

    >>> calendar, days = read_days(["02/01/2024", "15/01/2024"], str)
    >>> [calendar.text(day) for day in days.values()]
    ['2024-01-02', '2024-01-15']
    """
    texts = {value: split_clock(str(value).strip())[0] for value in values}
    numbers = {value: int(float(text)) for value, text in texts.items() if _NUMBER.fullmatch(text)}
    if len(numbers) == len(texts):
        return _read_numbers(numbers, where)
    day_first, month_first, year_first = (
        {
            value: _compact_date(numbers[value]) if value in numbers else _date(text, spellings)
            for value, text in texts.items()
        }
        for spellings in (_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST)
    )
    readings = [day_first, month_first, year_first]
    whole: list[dict[Any, Any]] = [days for days in readings if None not in days.values()]
    if not whole:
        closest = min(readings, key=lambda days: list(days.values()).count(None))
        unread = [value for value, day in closest.items() if day is None]
        value = next((value for value in unread if value not in numbers), unread[0])
        cause = "a day number among dates" if value in numbers else "not a day number or a date"
        raise InputError(f'{where(value)} is "{value}", which is {cause}.')
    if whole[1:] and whole[-1] is year_first:
        if all(_is_denser(year_first, days) for days in whole[:-1]):
            whole = [year_first]
        elif _is_denser(whole[0], year_first) or any(map(str.isalpha, "".join(texts.values()))):
            whole.pop()  # 15-Jan-24 is how spreadsheets write the 15th
    for other, value in product(whole[1:], texts):
        if whole[0][value] != other[value]:
            raise InputError(
                f'{where(value)} is "{value}", which could be {as_date(whole[0][value])} or '
                f"{as_date(other[value])}. Write dates as YYYY-MM-DD."
            )
    return Calendar("date"), whole[0]


def _read_numbers(
    numbers: dict[Any, int], where: Callable[[Any], str]
) -> tuple[Calendar, dict[Any, int]]:
    """Day numbers, or dates such as 20240131. Dates in other orders would sort out of time."""
    days = _all_dates(numbers, "%Y%m%d")
    if days:
        return Calendar("yyyymmdd"), days
    in_order = _all_dates(numbers, "%y%m%d") or numbers
    for spelling in ("%m%d%Y", "%d%m%Y", "%Y%d%m", "%m%d%y", "%d%m%y"):
        days = _all_dates(numbers, spelling)
        if days and ("Y" in spelling or _is_denser(days, in_order)):
            value = next(iter(days))
            raise InputError(
                f'{where(value)} is "{value}", which looks like the date {as_date(days[value])}, '
                "and would put the days out of order. Write dates as YYYY-MM-DD."
            )
    return Calendar("number"), numbers


def _all_dates(numbers: dict[Any, int], spelling: str) -> dict[Any, int]:
    """The numbers as dates, or nothing if one is not. A number may have lost its leading zero."""
    days = {}
    for value, number in numbers.items():
        day = _compact_date(number, spelling)
        if day is None:
            return {}
        days[value] = day
    return days


def _is_denser(days: dict[Any, Any], others: dict[Any, Any]) -> bool:
    """Whether one reading is clearly right, as taking days for years spreads a week over years."""
    span, other_span = (max(read.values()) - min(read.values()) for read in (days, others))
    return _CLEARLY_DENSER * span < other_span


def _compact_date(number: int, spelling: str = "%Y%m%d") -> int | None:
    width = 8 if "Y" in spelling else 6
    if not 10 ** (width - 2) <= number < 10**width:
        return None
    day = _date(f"{number:0{width}}", [spelling])
    return day if day is not None and 0 < day < _LAST_DAY else None


def _date(text: str, spellings: list[str]) -> int | None:
    words = re.sub(r"[-/.,\s]+", " ", text).strip()
    for spelling in spellings:
        with suppress(ValueError):
            return day_number(dt.datetime.strptime(words, spelling).date())
    return None
