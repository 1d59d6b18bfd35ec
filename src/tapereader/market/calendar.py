"""New York's trading day in UTC nanoseconds."""

import re
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from tapereader.errors import InputError
from tapereader.io.tabular.dates import as_date, read_days

SECOND = 1_000_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
OPEN = 9 * HOUR + 30 * MINUTE
LAST_TIME = 4_102_444_800 * SECOND  # the year 2100
# A feed's records may be out of order by a little, where it merges channels.
MAX_DISORDER = MINUTE

NEW_YORK = ZoneInfo("America/New_York")
# By month, weekday and its rank: King's and Washington's birthdays, Labor Day and Thanksgiving.
_NTH_WEEKDAY_HOLIDAYS = {(1, 0, 3), (2, 0, 3), (9, 0, 1), (11, 3, 4)}
_CLOSURES = {"2007-01-02", "2012-10-29", "2012-10-30", "2018-12-05", "2025-01-09"}


def midnight(day: date) -> int:
    """The time from which the day's wall clock counts: noon, less twelve hours."""
    return int(datetime.combine(day, time(12), NEW_YORK).timestamp()) * SECOND - 12 * HOUR


def local_date(nanoseconds: int) -> date:
    return datetime.fromtimestamp(nanoseconds // SECOND, NEW_YORK).date()


def utc_date(nanoseconds: int) -> date:
    return date(1970, 1, 1) + timedelta(days=nanoseconds // DAY)


def close(day: date) -> int:
    """When US exchanges close: 13:00 on 3 July, after Thanksgiving and on 24 December, else 16:00.

    >>> (close(date(2024, 11, 29)) - midnight(date(2024, 11, 29))) // HOUR
    13
    """
    holiday_eve = (day.month, day.day) in {(7, 3), (12, 24)} and day.weekday() < 4
    after_thanksgiving = day.month == 11 and 23 <= day.day <= 29 and day.weekday() == 4
    return midnight(day) + (13 if holiday_eve or after_thanksgiving else 16) * HOUR


def is_trading_day(day: date) -> bool:
    """Whether US stock exchanges open. Closures that no rule foretells are known from 2007."""
    month, number, weekday = day.month, day.day, day.weekday()
    # A holiday on a Saturday moves to Friday, except New Year's; one on a Sunday moves to Monday.
    falls_on = [day, day + timedelta({0: -1, 4: 1}.get(weekday, 0))]
    fixed = {(1, 1), (7, 4), (12, 25), *([(6, 19)] if day.year > 2021 else [])}
    return not (
        weekday > 4
        or any((it.month, it.day) in fixed and it.year == day.year for it in falls_on)
        or (month, weekday, (number + 6) // 7) in _NTH_WEEKDAY_HOLIDAYS
        or (month == 5 and weekday == 0 and number > 24)
        or day + timedelta(2) == _easter(day.year)
        or str(day) in _CLOSURES
    )


def _easter(year: int) -> date:
    """The Sunday after the paschal full moon, for 1900 to 2099."""
    moon = (204 - 11 * (year % 19)) % 30
    full_moon = date(year, 3, 21) + timedelta(moon - (moon > 27))
    return full_moon + timedelta(7 - full_moon.isoweekday() % 7)


def hours_of(day: date, hours: str | None) -> tuple[int, int]:
    """The start and the exclusive end of `hours` on a day; regular hours by default."""
    start = midnight(day)
    if hours is None:
        return start + OPEN, close(day)
    if hours.lower() == "all":
        return start, start + DAY
    clock = r"\s*(\d{1,2}):([0-5]\d)(?::([0-5]\d))?\s*"
    if found := re.fullmatch(f"{clock}[-–]{clock}", hours):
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
    if not (calendar.dated and 1970 < (day := as_date(days[value])).year < 2100):
        raise InputError(f'{what} is "{value}", which is not a date such as 2024-01-31.')
    return day
