"""Which events make one window, and which label is whose."""

import pandas as pd
import polars as pl
import pytest

import tapereader as tr


@pytest.fixture(scope="module")
def events():
    return tr.simulate_events(stocks=2, days=3, per_day=2, length=10)


def test_days_that_repeat_ids_stay_apart_in_one_frame(events):
    windows = tr.read_windows(events.with_columns(pl.col("obs_id") % 4).drop("stock").to_pandas())
    assert (len(windows), windows.length) == (12, 10)
    assert windows.index["date"].to_list() == [0] * 4 + [1] * 4 + [2] * 4


@pytest.mark.parametrize("rows", [10, 120])
def test_a_window_of_two_dates_is_refused(events, rows):
    later_half = pl.int_range(pl.len()).is_between(5, 9)
    with pytest.raises(tr.InputError, match="window 0 does not have one date throughout"):
        tr.read_windows(events.head(rows).with_columns(pl.col("date") + later_half))


def test_windows_whose_times_run_backward_are_refused(events):
    timed = events.with_columns(time=40_000.0 - pl.int_range(pl.len()))
    with pytest.raises(tr.InputError, match="window 0 ends before it starts"):
        tr.read_windows(timed)


@pytest.mark.parametrize("name", ["obs_id", None])
def test_a_series_of_labels_is_joined_by_its_index(events, name):
    labels = pd.Series(range(100, 112), pd.Index(range(12), name=name))
    windows = tr.read_windows(events, labels.sample(frac=1, random_state=0))
    assert windows.index["stock"].to_list() == list(range(100, 112))


def test_a_series_that_lacks_a_window_is_refused(events):
    with pytest.raises(tr.InputError, match="no label for window 0"):
        tr.read_windows(events, pd.Series(7, pd.Index(range(1, 13), name="obs_id")))


def test_labels_that_differ_only_in_case_are_refused(events):
    twins = events.with_columns(pl.col("stock").replace_strict({0: "aapl", 1: "AAPL"}))
    for given in ((twins,), (events, ["aapl", "AAPL"] * 6)):
        with pytest.raises(tr.InputError, match='"AAPL" and "aapl" differ only in letter case'):
            tr.read_windows(*given)
