import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tapereader import InputError, convert_events, read_windows
from tests.feeds.builders import Itch


def converted(path, **options):
    convert_events(path, path.parent / "out.parquet", **options)
    return pl.read_parquet(path.parent / "out.parquet")


def adding(times, *symbols):
    """After a first quote, each stock gets an add at each time, of 1, 2, 3... shares."""
    feed = Itch(*symbols).at("04:00:00")
    for symbol in symbols:
        feed.of(symbol).quote(10**9, 9, 10)
    for shares, time in enumerate(times, 1):
        for symbol in symbols:
            feed.at(float(time)).of(symbol).add(shares, "B", shares, 8)
    return feed


def test_windows_run_back_to_back_through_regular_hours_and_drop_the_rest(tmp_path):
    path = adding([34_199, 34_200, 34_201, 40_000, 50_000, 57_599, 57_600], "AAA").save(tmp_path)
    rows = converted(path, length=2)
    expected = [(0, 0, 2, 34_200), (0, 1, 3, 34_200), (1, 0, 4, 40_000), (1, 1, 5, 40_000)]
    assert rows.select("obs_id", "order_id", "flux", "time").rows() == expected
    assert rows.select("price", "bid", "ask").unique().rows() == [(-1, 0, 1)]
    assert converted(path, length=2, hours="all")["flux"].to_list() == [100, 1, 2, 3, 4, 5, 6, 7]
    assert list(read_windows(tmp_path / "out.parquet").labels) == ["AAA"] * 4


def test_each_event_has_its_time_and_each_window_its_first_bid_in_dollars(tmp_path):
    feed = Itch("AAA").at("04:00:00").quote(1, 9, 12).at("10:00:00.000000001").add(3, "B", 1, 9.5)
    feed.at("10:00:02.5").add(4, "B", 1, 10).at("10:01:00").delete(4).at("10:02:00").delete(3)
    rows = converted(feed.add(5, "B", 1, 11).add(6, "B", 1, 8).save(tmp_path), length=2)
    assert rows["event_time"][:4].to_list() == [36_000.000000001, 36_002.5, 36_060, 36_120]
    assert rows["base_price"].to_list() == [9.5, 9.5, 9.5, 9.5, 11, 11]
    assert (rows["base_price"] + rows["bid"]).to_list() == [9.5, 10, 9.5, 9, 11, 11]


def test_regular_hours_end_early_on_a_half_day(tmp_path):
    path = adding([40_000, 46_799, 46_800, 46_801], "AAA").save(tmp_path, "S112924-v50.txt")
    assert converted(path, length=2)["flux"].to_list() == [1, 2]


def test_a_window_never_spans_a_halt(tmp_path):
    feed = adding([36_000], "AAA").state("H").add(7, "B", 7, 8).state("Q").add(8, "B", 8, 8)
    feed.state("T").add(9, "B", 9, 8).put("h", "8scc", feed.name, b"B", b"H").add(10, "B", 10, 8)
    assert converted(feed.save(tmp_path), length=2)["flux"].to_list() == [9, 10]


def test_drawn_windows_are_seeded_whole_apart_and_uniform_in_time(tmp_path):
    # Nine tenths of the events are in the first half of the day.
    times = np.concatenate([np.linspace(34_200, 45_900, 18_000), np.linspace(45_901, 57_599, 2000)])
    path = adding(times, "AAA", "BBB").save(tmp_path)
    rows = converted(path, length=3, per_day=100)
    assert rows["stock"].value_counts()["count"].to_list() == [300, 300]
    assert (np.diff(rows["flux"].to_numpy().reshape(-1, 3)) == 1).all()
    assert not rows.select("stock", "flux").is_duplicated().any()
    assert 0.4 < (rows["time"] < 45_900).mean() < 0.6
    alone = converted(path, length=3, per_day=100, symbols="BBB")
    assert_frame_equal(alone.drop("obs_id"), rows.filter(stock="BBB").drop("obs_id"))
    assert set(alone["time"]) != set(rows.filter(stock="AAA")["time"])
    assert set(alone["time"]) != set(
        converted(path, length=3, per_day=100, symbols="BBB", seed=1)["time"]
    )


def test_draws_beyond_a_thin_stocks_events_are_counted(tmp_path):
    path = adding(np.linspace(34_200, 57_599, 30), "AAA").save(tmp_path)
    result = convert_events(path, tmp_path / "out", length=10, per_day=20)
    assert 1 <= result["windows"] <= 3
    assert result["windows"] + result["draws_without_window"] == 20


@pytest.mark.parametrize(
    "options",
    [{"length": 1}, {"length": 10**9}, {"per_day": 0}, {"hours": "16:00-09:30"}, {"hours": "noon"}],
)
def test_bad_options_are_named(tmp_path, options):
    with pytest.raises(InputError, match=f"{next(iter(options))} is"):
        convert_events(tmp_path, tmp_path / "out", **options)
