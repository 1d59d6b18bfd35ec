import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tapereader as tr
from tapereader.validation.uncertainty import resampled_interval


def day_folds(splitter, days):
    days = np.asarray(days)
    return [(days[a].tolist(), days[b].tolist()) for a, b in splitter.split(days, groups=days)]


def test_the_published_second_fold():
    train, test = day_folds(tr.PurgedKFold(), range(480))[1]
    assert test == list(range(99, 190))
    assert train == [*range(94), *range(195, 480)]


def test_the_last_block_takes_the_days_left_over():
    assert day_folds(tr.PurgedKFold(), range(483))[-1][1] == list(range(387, 481))


def test_a_gap_counts_days_present_and_shortens_only_training():
    days = [1, 2, 10, 11, 30, 31, 50, 90]
    assert day_folds(tr.WalkForward(2, gap=1, test_days=2), days) == [
        ([1, 2, 10], [30, 31]),
        ([1, 2, 10, 11, 30], [50, 90]),
    ]


@pytest.mark.parametrize(
    "written", [lambda it: it, lambda it: it.strftime("%d/%m/%Y"), lambda it: it.date]
)
def test_dates_are_put_in_calendar_order(written):
    days = pd.to_datetime(["2024-02-01", "2023-12-31", "2024-01-15"])
    ((train, test),) = tr.WalkForward(1, test_days=1).split(days, groups=written(days))
    assert (train.tolist(), test.tolist()) == ([1, 2], [0])


@given(st.lists(st.integers(0, 999), min_size=30, max_size=60, unique=True))
def test_no_day_is_on_both_sides(days):
    for splitter in (tr.WalkForward(), tr.PurgedKFold(), tr.KFold()):
        for train, test in day_folds(splitter, days * 2):
            assert train and test and not set(train) & set(test)
            assert max(train) < min(test) or not isinstance(splitter, tr.WalkForward)


@pytest.mark.parametrize(
    ("splitter", "needed"), [(tr.WalkForward(gap=2), 8), (tr.PurgedKFold(), 30), (tr.KFold(), 5)]
)
def test_too_few_days_says_how_many_are_needed(splitter, needed):
    with pytest.raises(tr.InputError, match=f"at least {needed} days, and there are 4"):
        day_folds(splitter, range(4))
    assert len(day_folds(splitter, range(needed))) == 5


def test_intervals_cover_the_truth_even_with_few_days():
    random = np.random.default_rng(0)
    intervals = [resampled_interval(random.normal(size=5), np.ones(5), seed) for seed in range(100)]
    assert 90 <= sum(low < 0 < high for low, high in intervals) <= 99
