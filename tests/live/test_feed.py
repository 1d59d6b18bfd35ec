import datetime as dt
import heapq

import databento
import databento_dbn as dbn
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tapereader import (
    AuctionForecaster,
    DataWarning,
    InputError,
    convert_auction,
    forecast_feed,
    simulate_feed,
)
from tests.feeds.builders import imbalance, mapping, rounds, top, utc

KEY = ["stock_id", "date_id", "seconds_in_bucket"]


class Recorder:
    """A session that keeps what it is given, and forecasts each row's wap."""

    def __init__(self):
        self.instants, self.revealed = [], []

    def update(self, rows):
        self.instants.append(rows)
        self.incomplete = np.zeros(len(rows), bool)
        return rows["wap"].to_numpy()

    def reveal(self, targets):
        self.revealed.append((len(self.instants), targets))


@pytest.fixture(scope="module")
def feeds(tmp_path_factory):
    return {
        format: simulate_feed(
            tmp_path_factory.mktemp(format), format, stocks=20, days=2, events=300
        )
        for format in ("itch", "dbn")
    }


def as_live_client(paths):
    for day in (paths[:5], paths[5:]):
        stores = [databento.DBNStore.from_file(path) for path in day]
        yield dbn.SystemMsg(2**61, "Subscription request for mbo data succeeded")
        yield from (
            mapping(int(it[0]["symbol"]), symbol) for symbol, it in stores[0].mappings.items()
        )
        for record in heapq.merge(*stores, key=lambda record: record.ts_recv):
            yield record
        yield dbn.SystemMsg(record.ts_recv + 120 * 10**9, "Heartbeat")


@pytest.mark.parametrize("kind", ["itch", "dbn", "live"])
def test_live_rows_targets_and_saved_days_are_those_of_convert(feeds, tmp_path, kind):
    paths, session = feeds.get(kind, feeds["dbn"]), Recorder()
    convert_auction(paths, tmp_path / "converted")
    converted = pl.read_parquet(tmp_path / "converted").with_columns(simulated=kind != "live")
    source = as_live_client(paths) if kind == "live" else paths
    forecasts = pl.concat(forecast_feed(session, source, save_days=tmp_path / "saved"))
    known = converted.drop("target", "cross_price", "cross_size", "conversion")
    assert_frame_equal(pl.concat(session.instants).drop("incomplete"), known, check_exact=True)
    assert_frame_equal(
        forecasts,
        converted.select(
            *KEY, pl.col("wap").alias("forecast"), "opening_wap", incomplete=False, stale=False
        ),
    )
    assert [instants for instants, _ in session.revealed] == [55, 110]
    assert_frame_equal(
        pl.concat(it for _, it in session.revealed), converted.select(*KEY, "target")
    )
    assert_frame_equal(pl.read_parquet(tmp_path / "saved"), converted, check_exact=True)


def opening():
    return [mapping(1, "AAA"), top("15:49:00", 9, 11), imbalance("15:50:00.3", 10, 5, "B", 10)]


def test_an_instant_closes_at_the_first_record_or_heartbeat_past_its_cut():
    later = [top("15:50:01", 9, 13), top("15:50:01.1", 9, 15), top("15:50:05", 9, 17)]
    feed = iter([*opening(), *later, dbn.SystemMsg(utc("15:50:12"), "Heartbeat"), "never read"])
    forecasts = forecast_feed(Recorder(), feed, index="none")
    assert next(forecasts)["opening_wap"].to_list() == [11]
    assert feed.__length_hint__() == 3
    assert next(forecasts)["forecast"].to_list() == [13 / 11]
    assert list(feed) == ["never read"]


def test_a_gateway_error_is_a_warning_and_the_feed_goes_on():
    feed = [*opening(), dbn.ErrorMsg(1, "Failed to resolve symbol"), top("15:50:12", 9, 11)]
    with pytest.warns(DataWarning, match="Failed to resolve symbol"):
        assert len(list(forecast_feed(Recorder(), feed, index="none"))) == 2


def test_a_feed_that_breaks_off_leaves_a_saved_day_alone(tmp_path):
    for end, last in (("16:00:01", 60), ("15:51:00", 6)):
        list(
            forecast_feed(
                Recorder(),
                [*opening(), *rounds(1, 1, "B", 9)[1:last], top(end, 9, 11)],
                index="none",
                save_days=tmp_path,
            )
        )
    assert pl.read_parquet(tmp_path)["date_id"].to_list() == [dt.date(2024, 3, 5)] * 55


def test_joining_after_second_0_gives_incomplete_forecasts_and_says_why():
    feed = [mapping(1, "AAA"), top("15:52:00", 9, 11), imbalance("15:52:10", 1, 1, "B", 10)]
    with pytest.warns(DataWarning, match="AAA: no bid and ask at second 0"):
        (forecasts,) = forecast_feed(Recorder(), [*feed, top("15:52:12", 9, 11)], index="none")
    assert forecasts.select("seconds_in_bucket", "incomplete").rows() == [(130, True)]


def test_bad_arguments_are_refused_before_the_feed_is_read():
    with pytest.raises(InputError, match="equal weights needs 20"):
        forecast_feed(Recorder(), opening(), symbols="AAA")
    with pytest.raises(InputError, match="not files or Databento records"):
        forecast_feed(Recorder(), 7)


def test_a_day_without_an_index_warns_and_keeps_its_forecasts():
    session = Recorder()
    with pytest.warns(DataWarning, match="no targets are revealed.*QQQ"):
        forecasts = list(forecast_feed(session, [*opening(), top("16:00:01", 9, 11)], index="QQQ"))
    assert (len(forecasts), session.revealed) == (55, [])


@pytest.mark.parametrize("format", ["itch", "dbn"])
def test_a_models_live_forecasts_are_those_of_convert_then_predict(tmp_path, format):
    paths = simulate_feed(tmp_path / "raw", format, stocks=24, days=10, events=200)
    convert_auction(paths, tmp_path / "past", until_day="2024-01-11")
    model = AuctionForecaster(settings={"trees": 10}).fit(tmp_path / "past")
    later = [path for path in paths if "01-12." in path or "01-16." in path]
    convert_auction(later, tmp_path / "later")
    live = pl.concat(forecast_feed(model.live(), later))
    assert live["forecast"].n_unique() > 10
    np.testing.assert_array_equal(live["forecast"], model.predict(tmp_path / "later"))
