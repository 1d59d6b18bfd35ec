"""The record of served forecasts, across kills."""

import resource
from contextlib import contextmanager

import polars as pl
import pytest

from tapereader.serve.record import Record


def forecasts(second, **more):
    columns = {"stock_id": ["A", "=B"], "seconds_in_bucket": second, "forecast": [0.1, None]}
    return pl.DataFrame(columns | more)


def texts(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_an_instant_is_recorded_once_and_a_restart_may_bring_other_columns(tmp_path):
    first = Record(tmp_path)
    for second in (0, 10, 10):
        first.add("7", second, forecasts(second))
    restarted = Record(tmp_path)
    for second in (10, 20):
        restarted.add("7", second, forecasts(second, low=1))
    assert texts(tmp_path) == {
        "7_000.csv": "stock_id,seconds_in_bucket,forecast\nA,0,0.1\n'=B,0,\nA,10,0.1\n'=B,10,\n",
        "7_020.csv": "stock_id,seconds_in_bucket,forecast,low\nA,20,0.1,1\n'=B,20,,1\n",
    }


@pytest.mark.parametrize("whole_instants", [0, 1])
@pytest.mark.parametrize("is_restarted", [False, True])
def test_an_instant_that_was_cut_short_is_undone(tmp_path, whole_instants, is_restarted):
    record, seconds = Record(tmp_path), [0, 10]
    for second in seconds[:whole_instants]:
        record.add("7", second, forecasts(second))
    with room_for(sum(map(len, texts(tmp_path).values())) + 9), pytest.raises(OSError):
        record.add("7", seconds[whole_instants], forecasts(seconds[whole_instants]))
    assert (tmp_path / "7_000.csv").stat().st_size == 51 * whole_instants + 9
    record = Record(tmp_path) if is_restarted else record
    for second in seconds[whole_instants:]:
        record.add("7", second, forecasts(second))
    assert all(name.endswith(".csv") for name in texts(tmp_path))
    rows = pl.read_csv(tmp_path / "*.csv").rows()
    assert rows == [("A", 0, 0.1), ("'=B", 0, None), ("A", 10, 0.1), ("'=B", 10, None)]


@contextmanager
def room_for(size):
    """No file may grow past that many bytes, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
