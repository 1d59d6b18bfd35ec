import datetime as dt

import pytest

from tapereader.errors import InputError
from tapereader.io.tabular.dates import as_date, read_days

SPELLINGS = ["%y-%m-%d", "%d/%m/%y", "%m/%d/%y", "%y-%b-%d", "%d-%b-%y", "%y%m%d"]
UNORDERED = ["%m%d%Y", "%d%m%Y", "%Y%d%m", "%m%d%y", "%d%m%y"]


def days_from(first, count):
    return [first + dt.timedelta(days) for days in range(count)]


@pytest.mark.parametrize("spelling", SPELLINGS + UNORDERED)
@pytest.mark.parametrize("count", [2, 9, 45, 400])
@pytest.mark.parametrize("first", [dt.date(2023, 6, 19), dt.date(2011, 12, 31)])
def test_dates_are_in_their_true_order_or_refused(spelling, count, first):
    texts = [day.strftime(spelling) for day in days_from(first, count)]
    try:
        days = list(read_days(texts, str)[1].values())
    except InputError as error:
        assert "Write dates as YYYY-MM-DD" in str(error)
    else:
        assert days == sorted(days)


@pytest.mark.parametrize("spelling", SPELLINGS[:5])
def test_a_year_of_two_digits_is_found_at_either_end(spelling):
    dates = days_from(dt.date(2023, 6, 19), 5)
    days = read_days([day.strftime(spelling) for day in dates], str)[1]
    assert list(map(as_date, days.values())) == dates


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["23-06-19"], "could be 2019-06-23 or 2023-06-19"),
        (["06192023"], "looks like the date 2023-06-19"),
        ([6192023, 12012023], "looks like the date 2023-06-19"),
    ],
)
def test_a_doubtful_date_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        read_days(values, str)


@pytest.mark.parametrize("first", [0, 20_105, 40_110, 45_096, 738_690, 2_460_115])
def test_day_numbers_from_any_epoch_stay_numbers(first):
    numbers = range(first, first + 15)
    assert list(read_days(numbers, str)[1].values()) == list(numbers)
