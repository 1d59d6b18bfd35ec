"""Simulated inputs for the benchmarks, made once and kept in the temporary folder."""

import shutil
from itertools import islice

import polars as pl

from benchmarks.harness import CACHE, baseline, in_child
from tapereader.market.spec import AuctionSpec
from tapereader.simulate.auction import auction_days
from tapereader.simulate.events import event_days
from tapereader.tables import write_table

SEED = 7
HISTORY_DAYS = 10  # that the timed auction models learn from


def auction_file(days, suffix=".parquet", first_day=0, step=10):
    """200 stocks."""
    every = auction_days(200, first_day + days, SEED, spec=AuctionSpec(step=step))
    name = f"auction-{first_day}+{days}" + f"-step-{step}" * (step != 10) + suffix
    return kept(name, islice(every, first_day, None))


def published_fold(trees):
    """A LightGBM model file of the published recipe's settings."""
    from benchmarks.plain.auction import grow_fold

    path = CACHE / f"published-fold-{trees}.txt"
    if not path.exists():
        unfinished = path.with_suffix(".unfinished")
        baseline(grow_fold, auction_file(HISTORY_DAYS), trees, unfinished)
        unfinished.rename(path)
    return path


def events_file(per_day, days=335, suffix=".csv", first_day=0):
    """CFM's shape: 24 stocks and no dates. 20 a day for 335 days make its 160,800 windows."""
    every = event_days(24, days, per_day, SEED, first_day=first_day)
    frames = (day.drop("date", "time") for day in every)
    return kept(f"events-{per_day}-{first_day}+{days}{suffix}", frames)


def kept(name, frames):
    if not (CACHE / name).exists():
        write_table(frames, CACHE / name)
    return CACHE / name


def feed_folder(kind, stocks, events):
    """One day of "itch", "dbn" or "lobster", with that many events for each stock."""
    folder = CACHE / f"{kind}-{stocks}-{events}"
    if not folder.exists():
        in_child(_simulate, kind, stocks, events, folder)
    return folder


def _simulate(kind, stocks, events, folder):
    from tapereader.simulate.feed import simulate_feed

    unfinished = folder.with_name(f"{folder.name}-unfinished")
    shutil.rmtree(unfinished, ignore_errors=True)
    if kind == "lobster":
        _simulate_lobster(unfinished, stocks, events)
    else:
        simulate_feed(unfinished, kind, stocks, days=1, events=events)
    unfinished.rename(folder)


def _simulate_lobster(folder, stocks, events):
    import numpy as np

    from tapereader.simulate.behaviour import Stock
    from tapereader.simulate.market import order_flow

    folder.mkdir(parents=True)
    for number in range(stocks):
        tape = order_flow(Stock(number), 0, events, venues=1)
        messages = [
            tape["time"] / 1e9,
            np.where(tape["trade"], 4, np.array([1, 3, 2])[tape["action"]]),
            *(tape[name] for name in ("order_id", "shares", "price")),
            2 * tape["side"] - 1,
        ]
        book = [tape[name] for name in ("ask", "ask_size", "bid", "bid_size")]
        for part, columns in (("message", messages), ("orderbook", book)):
            frame = pl.DataFrame([pl.Series(str(n), column) for n, column in enumerate(columns)])
            path = folder / f"SIM{number}_2024-01-02_34200000_57600000_{part}_1.csv"
            frame.write_csv(path, include_header=False, float_precision=9)
