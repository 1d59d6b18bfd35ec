import datetime as dt
import json
import warnings

import databento_dbn as dbn
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tapereader import DataWarning, convert_auction, convert_events, simulate_feed
from tests.feeds.builders import DAY, Itch, imbalance, mbo, rounds, save_dbn, top, utc

KEY = ["stock_id", "seconds_in_bucket"]
START = 57_000  # 15:50
NAMES = [(f"S{number:02}", number, DAY) for number in range(1, 21)]
SIMULATED = {"stocks": 20, "days": 1, "events": 300, "threads": 1}

pytestmark = pytest.mark.filterwarnings("ignore:the feed does not say which market")


def converted(sources, folder, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = convert_auction(sources, folder / "out.parquet", threads=1, **options)
    told = any("the feed has gaps" in str(it.message) for it in caught)
    assert told == bool(result.summary.get("gaps"))
    return pl.read_parquet(folder / "out.parquet")


def assert_only_true_targets_remain(cut, whole, start, end):
    both = whole.join(cut, KEY, how="left", suffix="_cut").drop_nulls("target")
    second, is_kept = both["seconds_in_bucket"], both["target_cut"].is_not_null()
    np.testing.assert_allclose(*both.filter(is_kept).select("target", "target_cut"), atol=1e-9)
    assert is_kept.filter(second + 61 < start - 10).all()
    assert not is_kept.filter((second + 61 > start + 10) & (second + 1 < end - 10)).any()


@pytest.fixture(scope="module")
def whole_day(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    rows = converted(simulate_feed(folder / "raw", **SIMULATED), folder)
    assert (rows["target"].null_count(), rows["stale"].sum()) == (0, 0)
    return rows


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.floats(5, 530),
    st.floats(31, 200),
    st.sampled_from(["quotes", "imbalances", "both"]),
    st.sampled_from(["itch", "dbn"]),
)
def test_a_stretch_cut_from_a_book_of_orders_leaves_only_true_targets(
    tmp_path_factory, whole_day, start, length, channel, format
):
    folder, gap = tmp_path_factory.mktemp("cut"), (start, start + length)
    paths = simulate_feed(folder / "raw", format, gap=gap, gap_in=channel, **SIMULATED)
    assert_only_true_targets_remain(converted(paths, folder), whole_day, *gap)


@pytest.mark.parametrize("channel", ["quotes", "both"])
def test_a_thin_feed_that_dies_just_before_the_close_loses_its_last_targets(tmp_path, channel):
    options = SIMULATED | {"stocks": 2}
    whole, cut = (
        converted(
            simulate_feed(tmp_path, gap=gap, gap_in=channel, **options), tmp_path, index="none"
        )
        for gap in (None, (565, 700))
    )
    assert_only_true_targets_remain(cut, whole, 565, 700)


def top_of_book_day(folder, lost=lambda record: False, pause=6):
    """Twenty stocks that each move every few seconds, and one of them far more rarely."""
    random, quotes = np.random.default_rng(0), []
    for _, number, _ in NAMES:
        moves = 720 // pause // (15 if number == 1 else 1)
        for second in [START - 7200, *random.uniform(START - 120, START + 600, moves)]:
            bid = 100 + random.integers(-9, 9) / 100
            quotes.append(top(second, bid, bid + 0.02, instrument=number))
    closing = [it for _, number, _ in NAMES for it in rounds(9, 1, "B", 100, instrument=number)]
    return [
        save_dbn(
            folder / f"{schema}.dbn",
            schema,
            sorted((it for it in records if not lost(it)), key=lambda it: it.ts_recv),
            NAMES,
        )
        for schema, records in (("mbp-1", quotes), ("imbalance", closing))
    ]


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.floats(-30, 560), st.floats(31, 200), st.sampled_from([dbn.MBP1Msg, dbn.ImbalanceMsg]))
def test_a_stretch_cut_from_top_of_book_leaves_only_true_targets(
    tmp_path_factory, start, length, kind
):
    folder = tmp_path_factory.mktemp("cut")
    whole = converted(top_of_book_day(folder), folder)
    first, end = utc(START + start), utc(START + start + length)
    paths = top_of_book_day(folder, lambda it: isinstance(it, kind) and first <= it.ts_recv < end)
    # Imbalances matter only from the first instant to the last.
    if kind is dbn.MBP1Msg or 0 < start < 530:
        assert_only_true_targets_remain(converted(paths, folder), whole, start, start + length)


def test_top_of_book_recovers_stock_by_stock(tmp_path):
    def lost(it):
        return isinstance(it, dbn.MBP1Msg) and (
            utc(START + 100) < it.ts_recv < utc(START + (400 if it.instrument_id == 1 else 200))
        )

    rows = converted(top_of_book_day(tmp_path, lost), tmp_path, index="none")
    middle = rows.filter(seconds_in_bucket=300)
    assert middle.filter("stale")["stock_id"].to_list() == ["S01"]
    assert middle["target"].null_count() == 1
    assert rows.filter(seconds_in_bucket=150)["stale"].all()
    assert not rows.filter(seconds_in_bucket=90)["stale"].any()


@pytest.mark.parametrize("pause", [20, 60, 240])
def test_a_thin_day_loses_no_target(tmp_path, pause):
    rows = converted(top_of_book_day(tmp_path, pause=pause), tmp_path)
    assert (len(rows), rows["target"].null_count(), rows["stale"].sum()) == (1100, 0, 0)


def test_a_real_thin_stock_has_no_gap(shared, tmp_path):
    day = dt.date(2025, 7, 17)
    closing = rounds(9, 1, "B", 13, day=day)
    path = save_dbn(tmp_path / "i.dbn", "imbalance", closing, [("ARL", 1, day)])
    rows = converted([shared / "databento/arl_mbo.csv", path], tmp_path, index="none")
    assert (len(rows), rows["target"].null_count(), rows["stale"].sum()) == (55, 0, 0)


def orders_with(tmp_path, *records):
    quotes = [mbo("10:00:00", "A", "B", 1, 100, 9), mbo("10:00:00", "A", "A", 2, 100, 10)]
    return [
        save_dbn(tmp_path / "q.dbn", "mbo", [*quotes, *records]),
        save_dbn(tmp_path / "i.dbn", "imbalance", rounds(9, 1, "B", 10)),
    ]


def test_a_book_flagged_as_bad_is_stale_until_its_snapshot(tmp_path):
    good, bad = (mbo(START + 115 + n, "A", "B", 3 + n, 1, 8, flags=4 * n) for n in range(2))
    snapshot = [
        mbo(START + 305, action, side, order, 100, price, flags=32)
        for action, side, order, price in [("R", "N", 0, None), ("A", "B", 1, 9), ("A", "A", 2, 10)]
    ]
    rows = converted(orders_with(tmp_path, good, bad, *snapshot), tmp_path, index="none")
    assert rows.filter("stale")["seconds_in_bucket"].to_list() == list(range(120, 301, 10))
    without = rows.filter(pl.col("target").is_null())["seconds_in_bucket"]
    assert without.to_list() == list(range(60, 301, 10))


def test_windows_skip_a_book_flagged_as_bad(tmp_path):
    adds = [mbo(36_001 + n, "A", "B", 3 + n, 1 + n, 8, flags=4 * (n == 4)) for n in range(20)]
    with pytest.warns(DataWarning, match="the feed has gaps"):
        result = convert_events(orders_with(tmp_path, *adds), tmp_path / "out", length=2)
    assert pl.read_parquet(tmp_path / "out")["flux"].to_list() == [100, 1, 2, 3]
    assert result["events_after_gaps"] == 15


def test_windows_stop_where_a_busy_feed_lost_orders(tmp_path):
    feed = Itch("AAA").quote(1, 9, 10)
    for second in [*range(100), *range(300, 400)]:
        feed.at(36_001 + second).add(10 + second, "B", 5, 8)
        if second:
            feed.delete(9 + second)
    with pytest.warns(DataWarning) as caught:
        convert_events(feed.end().save(tmp_path), tmp_path / "out", length=10)
    assert "the feed has gaps (1)" in str(caught[-1].message)
    assert pl.read_parquet(tmp_path / "out")["time"].max() < 36_100


def test_a_day_that_databento_calls_degraded_has_no_targets(tmp_path):
    paths = orders_with(tmp_path)
    for condition, targets in (("available", 55), ("degraded", 0)):
        days = [{"date": str(DAY), "condition": condition, "last_modified_date": str(DAY)}]
        (tmp_path / "condition.json").write_text(json.dumps(days))
        rows = converted(paths, tmp_path, index="none")
        assert (rows["target"].count(), rows["stale"].sum()) == (targets, 55 - targets)


@pytest.mark.parametrize("is_error", [False, True])
def test_the_gateways_error_of_skipped_records_is_a_gap(tmp_path, is_error):
    code = dbn.ErrorCode.SKIPPED_RECORDS_AFTER_SLOW_READING if is_error else dbn.ErrorCode.UNSET
    records = [top("15:49:00", 9, 11), *rounds(9, 1, "B", 10), top(START + 255, 9, 11)]
    records.sort(key=lambda it: it.ts_recv)
    records.insert(22, dbn.ErrorMsg(1, "Too slow", code=code))
    path = save_dbn(tmp_path / "recording.dbn", None, [*records, top("16:00:01", 9, 11)])
    stale = converted(path, tmp_path, index="none").filter("stale")["seconds_in_bucket"]
    assert stale.to_list() == (list(range(200, 251, 10)) if is_error else [])


def test_itch_cut_between_two_messages_is_warned_of(tmp_path):
    feed = Itch("AAA").quote(1, 9, 10).add(3, "B", 1, 9)
    with pytest.warns(DataWarning, match="1 of the ITCH files end before the close"):
        assert (
            convert_events(feed.save(tmp_path), tmp_path / "out", length=2)["files_cut_short"] == 1
        )


def test_a_late_first_imbalance_is_a_gap_unless_it_is_the_old_schedule(tmp_path):
    for first, gaps in ((300, 0), (200, 1)):
        closing = [imbalance(START + it + 0.3, 9, 1, "B", 10) for it in range(first, 600, 5)]
        paths = [orders_with(tmp_path)[0], save_dbn(tmp_path / "i.dbn", "imbalance", closing)]
        with warnings.catch_warnings(action="ignore"):
            result = convert_auction(paths, tmp_path / "out.csv", index="none")
        assert result.summary.get("gaps", 0) == gaps
