"""The one answer to when something was known, on New York's clock and to the second.

A moment is a day's number times `DAY_SECONDS`, plus the seconds since that day's midnight.
"""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime, time, timedelta

import polars as pl

from tapereader.errors import InputError
from tapereader.io.tabular.dates import Calendar, as_date, day_number, read_days, split_clock
from tapereader.market.calendar import NEW_YORK, SECOND, auction_start, midnight
from tapereader.market.spec import CLOSE

DAY_SECONDS = 24 * 3600
USUAL_START = 16 * 3600 - CLOSE
_CLOCK = re.compile(
    r"(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(:(?P<second>[0-5]\d([.,]\d+)?))?"
    r"\s*((?P<half>[AP])\.?M\.?)?\s*(?P<zone>.*)"
)
_OFFSET = re.compile(r"(?:UTC|GMT)?\s*([-+])(\d\d?):?([0-5]\d)?(\s*[A-Z]{3,4}|\[.*\])?")
_HOURS_FROM_UTC = {"Z": 0, "UTC": 0, "GMT": 0, "EST": -5, "EDT": -4}
_IN_NEW_YORK = ("", "ET", "AMERICA/NEW_YORK", "US/EASTERN")


def auction_moment(day: int, calendar: Calendar) -> int:
    """Second 0 of the day's auction: 15:50, or 12:50 on a half day.

    A row is cut a little after its instant, but a table need not say how long after. So the
    instant itself is the last moment that is surely past, in batch and live alike.
    """
    if not calendar.dated:
        return day * DAY_SECONDS + USUAL_START
    return day * DAY_SECONDS + (auction_start(as_date(day)) - midnight(as_date(day))) // SECOND


def read_moments(cells: pl.Series, calendar: Calendar, where: Callable[[int], str]) -> pl.Series:
    """Text of days, each with or without a time. A day alone means its start.

    >>> cells = pl.Series(["1970-01-02", "1970-01-02 4:30 PM", "1970-01-03T01:00:00.2Z"])
    >>> [divmod(moment, DAY_SECONDS) for moment in read_moments(cells, Calendar("date"), str)]
    [(1, 0), (1, 59400), (1, 72001)]
    """

    def place_of(text: str) -> str:
        return f"{where(cells.index_of(text) or 0)}: {cells.name}"

    texts = cells.unique(maintain_order=True).to_list()
    parts = {text: split_clock(text) for text in texts}
    examples = {day: text for text, (day, _) in reversed(parts.items())}
    written, days = read_days(reversed(examples), lambda day: place_of(examples[day]))
    calendar.require_like(written, where(0))
    moments = {}
    for text, (day, clock) in parts.items():
        moment = _moment(days[day], clock, calendar) if clock else days[day] * DAY_SECONDS
        if moment is None:
            raise InputError(
                f'{place_of(text)} is "{text}", whose time cannot be read. Write New York\'s, as '
                "16:30:00, or give a date with its offset from UTC, as 2024-03-07 16:30:00-05:00."
            )
        moments[text] = moment
    return cells.replace_strict(moments, return_dtype=pl.Int64)


def _moment(day: int, clock: str, calendar: Calendar) -> int | None:
    found = _CLOCK.fullmatch(clock.upper())
    if not found:
        return None
    hour = int(found["hour"])
    if found["half"] and hour <= 12:
        hour = hour % 12 + (12 if found["half"] == "P" else 0)
    # Rounded up, so that nothing counts as known early.
    second = math.ceil(float((found["second"] or "0").replace(",", ".")))
    seconds = 3600 * hour + 60 * int(found["minute"]) + second
    if found["zone"] in _IN_NEW_YORK:
        return day * DAY_SECONDS + seconds
    offset = _seconds_from_utc(found["zone"])
    if offset is None or not calendar.dated or not 1 < as_date(day).year < 9999:
        return None
    start = datetime.combine(as_date(day), time(), UTC)
    local = (start + timedelta(seconds=seconds - offset)).astimezone(NEW_YORK)
    return (
        day_number(local.date()) * DAY_SECONDS
        + 3600 * local.hour
        + 60 * local.minute
        + local.second
    )


def _seconds_from_utc(zone: str) -> int | None:
    if zone in _HOURS_FROM_UTC:
        return 3600 * _HOURS_FROM_UTC[zone]
    found = _OFFSET.fullmatch(zone)
    if not found:
        return None
    seconds = 3600 * int(found[2]) + 60 * int(found[3] or 0)
    return -seconds if found[1] == "-" else seconds
