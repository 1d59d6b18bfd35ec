import numpy as np
import pytest

from tapereader.auction.monitoring.alarm import find_decay


def first_alarm(gains, start=0):
    nights = range(start + 1, len(gains) + 1)
    return next((night - start for night in nights if find_decay(gains[:night])), None)


def daily_gains(seed, *periods):
    """Each period is a number of days and their mean gain. A day's gain varies by one point."""
    random = np.random.default_rng(seed)
    return np.concatenate([random.normal(mean, 0.01, days) for days, mean in periods])


def test_a_gain_that_varies_by_as_much_as_its_mean_raises_no_alarm_in_a_year():
    assert [first_alarm(daily_gains(seed, (250, 0.01))) for seed in range(10)] == [None] * 10


def test_a_reversal_is_caught_within_15_days():
    for seed in range(20):
        assert first_alarm(daily_gains(seed, (40, 0.01), (15, -0.015)), start=40) <= 15


def test_losing_most_of_a_large_gain_is_decay_and_losing_a_third_is_not():
    decay = find_decay(daily_gains(0, (30, 0.4), (7, 0.1)))
    assert (decay.days, decay.floor) == (7, pytest.approx(0.2, abs=0.01))
    assert find_decay(daily_gains(0, (30, 0.4), (60, 0.27))) is None


def test_neither_one_terrible_day_nor_six_bad_first_days_raise_it():
    assert first_alarm(daily_gains(0, (30, 0.01), (1, -5), (30, 0.01))) is None
    assert first_alarm(daily_gains(0, (9, -0.1))) == 7
