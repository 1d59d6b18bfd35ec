"""Converting simulated feeds, beside itch-book, databento and pandas. Start-up is left out."""

import shutil
import tempfile
import warnings
from pathlib import Path

from benchmarks.harness import CACHE, Row, best_of, in_child

MEMORY_LIMIT_MB = 2000
# Stocks and events for each. A replace is two events but one ITCH message.
SIZES = {"itch": (2000, 29_200), "dbn": (500, 10_000), "lobster": (4, 1_000_000)}
WARM_UP = (20, 2000)


def run(quick):
    folders = {}
    for kind, (stocks, events) in SIZES.items():
        sizes = (max(stocks // 20, 2), events // 10) if quick else (stocks, events)
        folders[kind] = [_input(kind, *WARM_UP), _input(kind, *sizes)]

    rows = []
    for kind, baseline, target, tasks in [
        ("itch", _itch_book, 2, [_auction, _drawn_events]),
        ("dbn", _to_df, 2, [_auction, _drawn_events, _all_events]),
        ("lobster", _pandas, 3, [_all_events]),
    ]:
        plain, plain_mb = in_child(_timed, baseline, *folders[kind])
        for task in tasks:
            ours, our_mb = in_child(_timed, task, *folders[kind])
            name = f"{kind}: {task.__doc__}, against {baseline.__doc__}"
            rows.append(Row(name, plain, ours, None if quick else target))
            print(f"{name}: peak {our_mb:,.0f} MB against {plain_mb:,.0f} MB", flush=True)
            if our_mb > MEMORY_LIMIT_MB:
                print(f"  MISSED the limit of {MEMORY_LIMIT_MB:,} MB")
    return rows


def _timed(function, warm_up, folder):
    """The faster of two runs, after a small one that pays for imports and compiled code."""
    with tempfile.TemporaryDirectory() as scratch:
        function(warm_up, Path(scratch, "warm-up"))
        results = []
        seconds = best_of(
            lambda: results.append(function(folder, Path(scratch, str(len(results))))), 2
        )
    if results[0]:
        print(f"{results[0]['messages']:,} messages of {results[0]['stocks']:,} stocks", flush=True)
    return seconds


def _auction(folder, out):
    """convert auction"""
    from tapereader.feeds import convert_auction

    return convert_auction(folder, out)


def _drawn_events(folder, out):
    """convert events --per-day 20"""
    from tapereader.feeds import convert_events

    return convert_events(folder, out, per_day=20)


def _all_events(folder, out):
    """convert events"""
    from tapereader.feeds import convert_events

    return convert_events(folder, out)


def _itch_book(folder, out):
    """itch-book's best quotes"""
    import itch_book

    from tapereader.simulate.feed import FIRST_DATE

    with itch_book.open(str(next(folder.glob("*.gz"))), date=FIRST_DATE) as feed:
        for _ in feed.batches(tables=("bbo",)):
            pass


def _to_df(folder, out):
    """databento's to_df()"""
    import databento

    warnings.simplefilter("ignore")  # about pandas' deprecations
    databento.DBNStore.from_file(next(folder.glob("*.mbo.*"))).to_df()


def _pandas(folder, out):
    """pandas"""
    from benchmarks.plain.lobster import windows

    windows(folder).to_parquet(out)


def _input(kind, stocks, events):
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
    import polars as pl

    from tapereader.simulate.habits import Stock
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
