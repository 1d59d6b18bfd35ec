"""Databento's own client, against a gateway on this machine."""

import subprocess
import sys
import threading
from collections import Counter
from contextlib import closing
from itertools import islice
from types import SimpleNamespace

import databento
import databento_dbn as dbn
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tapereader as tr
from tapereader.feeds.updates import FeedStocks
from tapereader.feeds.vendors.databento.decoder import Decoder
from tapereader.feeds.vendors.databento.symbology import Symbology
from tapereader.live.feed import spool, stream
from tapereader.live.feed.record_log import RecordLog
from tests.feeds.builders import HOUR, mapping, rounds, top, utc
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


@pytest.fixture
def small_blocks(monkeypatch):
    """So that a few thousand records go through the disk, and are merged in many steps."""
    monkeypatch.setattr(spool, "BLOCK_BYTES", 5000)
    monkeypatch.setattr(stream, "_WORTH_A_BLOCK", 1000)


def test_the_client_is_read_while_the_caller_is_busy(exchange, day, unbroken, small_blocks):
    names, records = day
    has_all = threading.Event()
    with gateway(names, records) as client:
        client.add_callback(lambda record: record == records[-1] and has_all.set())
        forecasts = tr.forecast_feed(exchange.model.live(), client, interval=0.8)
        first = next(forecasts)
        assert has_all.wait(10)
        assert_frame_equal(pl.concat([first, *forecasts]), unbroken, check_exact=True)


def test_closing_the_forecasts_closes_the_link(exchange, day):
    with gateway(*day) as client:
        forecasts = tr.forecast_feed(exchange.model.live(), client)
        next(forecasts)
        forecasts.close()
        assert not client.is_connected()


def replay_of(days, layout):
    """Two days, whose ids differ, in each order in which a gateway might replay them."""
    (old_names, first), (new_names, second) = days
    done = notice(dbn.SystemCode.REPLAY_COMPLETED)
    quotes, others = (
        [[it for it in day[:-1] if isinstance(it, dbn.MBOMsg) == wanted] for day in (first, second)]
        for wanted in (True, False)
    )
    heartbeat = second[-1]
    parts = {
        "merged": [first[:-1], new_names, second[:-1], [done]],
        "named once": [quotes[0], new_names, quotes[1], [done, heartbeat], *others],
        "named for each": [
            *(others[0], new_names, others[1], [done]),
            *(old_names, quotes[0], new_names, quotes[1]),
        ],
        "at two paces": [others[0], new_names, quotes[0], others[1], [done], quotes[1]],
    }[layout]
    return [*(record for part in parts for record in part), done, heartbeat]


@pytest.mark.parametrize("layout", ["merged", "named once", "named for each", "at two paces"])
def test_a_replay_across_a_night_gives_each_day_its_own_symbols(
    exchange, tmp_path, small_blocks, layout
):
    days = [exchange.records(10), exchange.records(11)]
    assert days[0][0] != days[1][0]
    options = {"state": tmp_path / "state", "save_days": tmp_path / "days"}
    with gateway(days[0][0], replay_of(days, layout), start=0) as client:
        live, told = followed(exchange.model.live(), client, **options)
    assert_frame_equal(pl.read_parquet(tmp_path / "days"), exchange.converted, check_exact=True)
    assert live["forecast"].to_list() == exchange.model.predict(exchange.converted).tolist()
    assert told == ""


def test_a_restart_reads_each_days_log_with_that_days_symbols(exchange, tmp_path):
    (old_names, first), (new_names, second) = exchange.records(10), exchange.records(11)
    options = {"state": tmp_path / "state", "save_days": tmp_path / "days"}
    # A process that logs both days of a replay, and is killed before it has answered either.
    exchange.model.live(state=options["state"]).close()
    decoder = Decoder("the feed", Symbology(), FeedStocks(), Counter())
    with closing(RecordLog(options["state"])) as log:
        records = [*old_names, *first, *new_names, *second[:500]]
        list(stream.RecordStream(records, decoder, log).chunks(lambda now: now + HOUR))
    followed(exchange.model.live(), [*new_names, *second], **options)
    assert_frame_equal(pl.read_parquet(tmp_path / "days"), exchange.converted, check_exact=True)


def test_mappings_that_a_clients_own_iterator_dropped_come_from_its_map(exchange, day, unbroken):
    names, records = day
    known = {name.instrument_id: name.stype_out_symbol for name in names}

    class Iterator(list):
        client = SimpleNamespace(symbology_map=known)

    live, _ = followed(exchange.model.live(), Iterator(names[3:] + records), interval=0.8)
    assert_frame_equal(live, unbroken, check_exact=True)


def test_records_of_a_later_version_of_dbn_are_refused(exchange, day, monkeypatch):
    monkeypatch.setattr(dbn, "DBN_VERSION", 4)
    with pytest.raises(tr.InputError, match="the feed is of DBN version 4"):
        followed(exchange.model.live(), day[0] + day[1])


FRESH_PROCESS = """
import gc, heapq, sys
import databento, numba, tapereader as tr
from tests.feeds.builders import mapping
from tests.live.feed.gateway import gateway

def loaded():
    kernels = [it for it in gc.get_objects() if isinstance(it, numba.core.dispatcher.Dispatcher)]
    return {*sys.modules, *(f"{it.__name__}{types}" for it in kernels for types in it.signatures)}

stores = [databento.DBNStore.from_file(path) for path in sys.argv[3:]]
names = [mapping(int(it[0]["symbol"]), name) for name, it in stores[0].mappings.items()]
records = list(heapq.merge(*stores, key=lambda record: record.ts_recv))
session = tr.load(sys.argv[1]).live()
with gateway(names, records, start=0) as client:
    forecasts = tr.forecast_feed(session, client, interval=0.8, state=sys.argv[2])
    before = loaded()
    frames = [next(forecasts) for _ in range(55)]
    print(sorted(loaded() - before))
"""


@pytest.mark.slow
def test_nothing_is_compiled_or_imported_once_the_feed_is_being_read(exchange, tmp_path):
    exchange.model.save(tmp_path / "model")
    arguments = [tmp_path / "model", tmp_path / "state", *exchange.on(10)]
    command = [sys.executable, "-c", FRESH_PROCESS, *arguments]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[]\n"
