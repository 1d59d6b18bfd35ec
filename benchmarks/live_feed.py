"""Databento's live client against a gateway on this machine, with a simulated day of 200 stocks.

The gateway replays the day until 15:49:58, one schema after another, and waits for the feed to
catch up. It then sends the next seconds in real time, and after the first instant the rest at once.
The feed runs in a fresh process with an empty Numba cache.
"""

import os
import select
import socket
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path

import databento
import databento_dbn as dbn
import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

import tapereader as tr
from benchmarks.harness import measured
from benchmarks.inputs import feed_folder
from tapereader.feeds.vendors.source import File
from tapereader.live.feed.blocks import RecordBlock
from tapereader.market import calendar
from tapereader.market.calendar import SECOND
from tapereader.simulate.feed import FIRST_DATE
from tests.feeds.builders import mapping
from tests.live.feed.gateway import DATASET, KEY, Link, notice

STOCKS, EVENTS = 200, 49_500  # which make over 10 million records
SCHEMAS = ("mbo", "imbalance", "statistics")
HEARTBEAT = 5
FIRST_CUT = calendar.auction_start(FIRST_DATE) + SECOND
REPLAY_END = FIRST_CUT - 3 * SECOND
CAUGHT_UP = "caught up"


def run(quick):
    raw = feed_folder("dbn", STOCKS, EVENTS // 100 if quick else EVENTS)
    with tempfile.TemporaryDirectory() as scratch, socket.create_server(("127.0.0.1", 0)) as server:
        folder = Path(scratch)
        model = tr.AuctionForecaster().fit(_earlier_days(folder))
        model.save(folder / "model")
        tr.convert_auction(raw, folder / "converted")
        expected = pl.read_parquet(folder / "converted").with_columns(simulated=False)

        command = [sys.executable, "-m", "benchmarks.live_feed", scratch, server.getsockname()[1]]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "empty-cache")}
        with subprocess.Popen(
            map(str, command), stdout=subprocess.PIPE, text=True, env=environment
        ) as child:
            with server.accept()[0] as connection:
                _serve(Link(connection, 0), raw, child.stdout)
            print(child.stdout.read(), end="")
        assert_frame_equal(pl.read_parquet(folder / "saved"), expected, check_exact=True)
        np.testing.assert_array_equal(np.load(folder / "forecasts.npy"), model.predict(expected))
        print("The forecasts and the saved day are exactly those of the files.")


def _earlier_days(folder):
    paths = tr.simulate_feed(folder / "earlier", stocks=STOCKS, days=6, events=200, seed=1)
    tr.convert_auction(paths, folder / "days")
    last_year = pl.col("date_id").dt.offset_by("-52w")
    return pl.read_parquet(folder / "days").with_columns(
        last_year, source=pl.lit("databento"), simulated=False
    )


def _serve(link, raw, child_lines):
    paths = [next(raw.glob(f"*.{schema}.*")) for schema in SCHEMAS]
    named = databento.DBNStore.from_file(paths[0]).mappings
    link.begin([mapping(int(spans[0]["symbol"]), symbol) for symbol, spans in named.items()])
    started, count, later = time.monotonic(), 0, []
    for path in paths:
        for block in _blocks(path):
            link.send([block.gathered(np.flatnonzero(block.times < REPLAY_END))])
            later.append(block.gathered(np.flatnonzero(block.times >= REPLAY_END)))
            count += len(block.times)
        link.send([notice(dbn.SystemCode.REPLAY_COMPLETED)])
    print(f"The client read {count:,} records in {time.monotonic() - started:.0f} s.")
    # A feed passes a gateway's error on as a warning, which shows how far it has come.
    link.send([dbn.ErrorMsg(REPLAY_END, CAUGHT_UP)])
    while not select.select([child_lines], [], [], HEARTBEAT)[0]:
        link.send([dbn.SystemMsg(REPLAY_END, "Heartbeat")])
    child_lines.readline()
    print(f"The feed had caught up {time.monotonic() - started:.0f} s after the replay began.")

    rest = RecordBlock.of(b"".join(later))
    order, sent = rest.times.argsort(kind="stable"), 0
    for until in range(REPLAY_END, FIRST_CUT + 1, SECOND // 10):
        due = rest.times[order].searchsorted(until, side="right")
        link.send([rest.gathered(order[sent:due])])
        sent = due
        time.sleep(0.1)
    cut = time.monotonic()
    link.send([dbn.SystemMsg(FIRST_CUT + 1, "Heartbeat")])
    latency = float(child_lines.readline()) - cut
    print(f"The first instant was answered {1000 * latency:.0f} ms after its cut; the aim is 50.")
    link.send([rest.gathered(order[sent:]), dbn.SystemMsg(FIRST_CUT + 900 * SECOND, "Heartbeat")])


def _blocks(path):
    file, rest = File(str(path)), b""
    for more in file.chunks(skip=8 + int.from_bytes(file.head[4:8], "little")):
        block = RecordBlock.of(rest + more)
        rest = (rest + more)[len(block.data) :]
        yield block


def _follow(folder, port):
    def show(message, *_):
        print(message, file=sys.stdout if CAUGHT_UP in str(message) else sys.stderr, flush=True)

    warnings.showwarning = show
    session = tr.load(folder / "model").live()
    client = databento.Live(KEY, "127.0.0.1", port, heartbeat_interval_s=HEARTBEAT)
    for schema in SCHEMAS:
        client.subscribe(DATASET, schema, start=0)
    started = time.process_time()
    frames = tr.forecast_feed(session, client, state=folder / "state", save_days=folder / "saved")
    warm_up = time.process_time() - started
    answers = [next(frames)]
    print(time.monotonic(), flush=True)
    with suppress(databento.BentoError):  # the client repeats the gateway's error as it closes
        for frame in frames:
            answers.append(frame)
    np.save(folder / "forecasts.npy", pl.concat(answers)["forecast"].to_numpy())
    rest = time.process_time() - started - warm_up
    print(f"Warming up took {warm_up:.0f} s of processor time, and all the rest {rest:.0f} s.")


if __name__ == "__main__":
    _, peak = measured(_follow, Path(sys.argv[1]), int(sys.argv[2]))
    print(f"The feed's process peaked at {peak:,.0f} MB.")
