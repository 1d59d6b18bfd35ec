"""The days on which the closing auction is unusually large or early."""

from datetime import date, timedelta

from tapereader.market.calendar import HOUR, close, is_trading_day, midnight

DAY_TYPES = ("month_end", "quarter_end", "option_expiry", "quarterly_expiry", "half_day")
_FRIDAY = 4


def day_types(day: date) -> dict[str, bool]:
    """Which of `DAY_TYPES` a trading day is. Good Friday moves both of these to a Thursday:

    >>> [name for name, is_one in day_types(date(2024, 3, 28)).items() if is_one]
    ['month_end', 'quarter_end']
    >>> day_types(date(2025, 4, 17))["option_expiry"]
    True
    """
    next_month = (day.replace(day=28) + timedelta(4)).replace(day=1)
    is_month_end = day == _last_trading_day(next_month - timedelta(1))
    # Monthly options expire on the third Friday.
    third_friday = day.replace(day=15 + (_FRIDAY - day.replace(day=15).weekday()) % 7)
    is_expiry = day == _last_trading_day(third_friday)
    return {
        "month_end": is_month_end,
        "quarter_end": is_month_end and day.month % 3 == 0,
        "option_expiry": is_expiry,
        # Index futures expire too, and the S&P indexes are rebalanced.
        "quarterly_expiry": is_expiry and day.month % 3 == 0,
        "half_day": close(day) - midnight(day) < 16 * HOUR,
    }


def _last_trading_day(until: date) -> date:
    while not is_trading_day(until):
        until -= timedelta(1)
    return until
