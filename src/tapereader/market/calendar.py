"""New York's trading day in UTC nanoseconds."""

import re
from datetime import date, datetime, time, timedelta
from functools import cache
from zoneinfo import ZoneInfo

from tapereader.errors import InputError
from tapereader.io.tabular.dates import as_date, read_days
from tapereader.market.spec import CLOSE

SECOND = 1_000_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
OPEN = 9 * HOUR + 30 * MINUTE
LAST_TIME = 4_102_444_800 * SECOND  # the year 2100
# A feed's records may be out of order by a little, where it merges channels.
MAX_DISORDER = MINUTE

# Stock exchanges hold no orders between the day's session, which ends at 20:00, and the night's,
# which runs from 21:00 to 04:00.
EVENING_PAUSE, NIGHT_END = 20 * HOUR + 30 * MINUTE, 4 * HOUR
NIGHT_SESSIONS_FROM = date(2026, 12, 1)  # SR-NASDAQ-2025-109

NEW_YORK = ZoneInfo("America/New_York")


def midnight(day: date) -> int:
    """The time from which the day's wall clock counts: noon, less twelve hours."""
    return int(datetime.combine(day, time(12), NEW_YORK).timestamp()) * SECOND - 12 * HOUR


def evening_pause(day: date) -> int:
    """The time at which stock exchanges' books are empty, after that day's session."""
    return midnight(day) + EVENING_PAUSE


def local_date(nanoseconds: int) -> date:
    return datetime.fromtimestamp(nanoseconds // SECOND, NEW_YORK).date()


def utc_date(nanoseconds: int) -> date:
    return date(1970, 1, 1) + timedelta(days=nanoseconds // DAY)


def close(day: date) -> int:
    """When US exchanges close: 13:00 on half days, else 16:00.

    >>> (close(date(2024, 11, 29)) - midnight(date(2024, 11, 29))) // HOUR
    13
    """
    return midnight(day) + (13 if day in _special_days("half_day", day.year) else 16) * HOUR


def auction_start(day: date) -> int:
    """Second 0 of the closing auction."""
    return close(day) - CLOSE * SECOND


def is_trading_day(day: date) -> bool:
    return day.weekday() < 5 and day not in _special_days("public", day.year)


@cache
def _special_days(category: str, year: int) -> frozenset[date]:
    import holidays

    return frozenset(holidays.financial_holidays("NYSE", years=year, categories=(category,)))


def hours_of(day: date, hours: str | None) -> tuple[int, int]:
    """The start and the exclusive end of `hours` on a day; regular hours by default."""
    start = midnight(day)
    if hours is None:
        return start + OPEN, close(day)
    if hours.lower() == "all":
        return start, start + DAY
    clock = r"\s*(\d{1,2}):([0-5]\d)(?::([0-5]\d))?\s*"
    found = re.fullmatch(f"{clock}[-–]{clock}", hours)
    if found:
        first, last = (
            int(hour) * HOUR + int(minute) * MINUTE + int(second) * SECOND
            for hour, minute, second in (found.groups("0")[:3], found.groups("0")[3:])
        )
        if first < last <= DAY:
            return start + first, start + last
    raise InputError(
        f'hours is "{hours}". Give a start and a later end in New York time, such as 09:30-16:00, '
        'or "all".'
    )


def parse_date(value: date | str, what: str) -> date:
    """In any spelling that a table's dates may have.

    >>> parse_date("3 Jan 2024", "the first day")
    datetime.date(2024, 1, 3)
    """
    calendar, days = read_days([value], lambda _: what)
    if not (calendar.dated and 1970 < as_date(days[value]).year < 2100):
        raise InputError(f'{what} is "{value}", which is not a date such as 2024-01-31.')
    return as_date(days[value])
