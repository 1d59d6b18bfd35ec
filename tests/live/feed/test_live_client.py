"""Databento's own client, against a gateway on this machine."""

from itertools import islice

import databento
import databento_dbn as dbn
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tapereader as tr
from tests.feeds.builders import mapping, rounds, top, utc
from tests.live.feed.gateway import gateway, notice
from tests.live.feed.helpers import DAY, between, followed, seconds, snapshot


def test_a_subscription_with_a_snapshot_gives_the_files_forecasts(exchange, day, unbroken):
    names, records = day
    with gateway(names, snapshot(records, "15:45:00") + between(records, "15:45:00")) as client:
        live, told = followed(exchange.model.live(), client, interval=0.8)
    assert_frame_equal(live, unbroken, check_exact=True)
    assert told == ""


def test_a_snapshot_after_second_0_gives_incomplete_forecasts_and_no_refit(exchange, day):
    names, records = day
    session = exchange.model.live(refit_every=1)
    with gateway(names, snapshot(records, "15:52:05") + between(records, "15:52:05")) as client:
        live, told = followed(session, client)
    assert seconds(live, "incomplete") == seconds(live, True) == list(range(130, 550, 10))
    assert "6 stocks, such as SIM0, had no known bid and ask at second 0" in told
    session.wait()
    followed(session, exchange.on(11))
    assert session.version == 1


def test_a_reconnect_is_a_gap_until_the_snapshot_however_short(exchange, day, unbroken, tmp_path):
    names, records = day
    before = [*between(records, last="15:53:08"), None]
    after = snapshot(records, "15:53:15") + between(records, "15:53:15")
    with gateway(names, before, after, reconnect_policy="reconnect") as client:
        live, told = followed(exchange.model.live(), client, save_days=tmp_path)
    assert seconds(live, "stale") == [180, 190]
    assert "with no replay" in told
    saved, whole = pl.read_parquet(tmp_path), exchange.converted.head(len(unbroken))
    assert seconds(saved, pl.col("target").is_null()) == list(range(120, 200, 10))
    assert (saved["target"] == whole["target"]).all()


def test_records_skipped_for_a_slow_reader_are_a_gap_until_each_stock_moves(exchange):
    code = dbn.ErrorCode.SKIPPED_RECORDS_AFTER_SLOW_READING
    imbalances = rounds(1, 1, "B", 10, day=DAY)
    records = [
        top("15:49:00", 9, 11, day=DAY),
        *imbalances[:3],
        dbn.ErrorMsg(1, "Slow", True, code),
    ]
    records += [*imbalances[3:5], top("15:50:45", 9, 12, day=DAY), *imbalances[5:8]]
    with gateway([mapping(1, "SIM0")], records, quotes="mbp-1") as client:
        forecasts = tr.forecast_feed(exchange.model.live(), client, symbols="SIM0")
        with pytest.warns(tr.DataWarning) as caught:
            live = pl.concat(islice(forecasts, 7))
    assert seconds(live, "stale") == [20, 30, 40]
    assert seconds(live, ~pl.col("stale")) == [0, 10, 50, 60]
    assert "the feed reports: Slow" in [str(it.message) for it in caught]


def test_a_dropped_link_saves_what_is_whole_and_a_replay_mends_the_rest(
    exchange, day, unbroken, tmp_path
):
    names, records = day
    options = {"state": tmp_path / "state", "save_days": tmp_path / "days", "interval": 0.8}
    whole, frames = exchange.converted.head(len(unbroken)), []
    with (
        gateway(names, [*between(records, last="15:56:05"), None]) as client,
        pytest.warns(tr.DataWarning, match="ends before the close"),
        pytest.raises(databento.BentoError),
    ):
        for frame in tr.forecast_feed(exchange.model.live(), client, **options):
            frames.append(frame)
    saved = pl.read_parquet(options["save_days"]).drop_nulls("target")
    assert len(saved) >= 30 * 6
    assert saved["target"].equals(whole["target"].head(len(saved)))

    # The gateway replays one schema and then the other, and goes on in real time.
    replay = []
    for kind in (dbn.MBOMsg, dbn.ImbalanceMsg):
        replay += between(records, "15:54:00", "15:58:00", kind)
        replay.append(notice(dbn.SystemCode.REPLAY_COMPLETED))
    start = utc("15:54:00", DAY)
    with gateway(names, replay + between(records, "15:58:00"), start=start) as client:
        rest, _ = followed(exchange.model.live(), client, **options)
    assert_frame_equal(pl.concat([*frames, rest]), unbroken, check_exact=True)
    assert pl.read_parquet(options["save_days"])["target"].equals(whole["target"])


def test_a_late_start_with_a_replay_of_the_day_is_whole(exchange, day, unbroken):
    names, records = day
    replay = [dbn.SystemMsg(utc("15:57:00", DAY), "Heartbeat")]
    for kind in (dbn.ImbalanceMsg, dbn.MBOMsg):
        replay += between(records, last="15:57:00", kind=kind)
        replay.append(notice(dbn.SystemCode.REPLAY_COMPLETED))
    with gateway(names, replay + between(records, "15:57:00"), start=0) as client:
        live, told = followed(exchange.model.live(), client, interval=0.8)
    assert_frame_equal(live, unbroken, check_exact=True)
    assert told == ""
