"""The paths that need no model: from files or frames to tables and scores."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl

import tapereader as tr
from benchmarks.harness import Loaded, baseline_seconds, best
from benchmarks.inputs import SEED, feed_folder, kept
from benchmarks.paths.bench import days_text, rows_file, windows_file, windows_text
from benchmarks.paths.work import Work
from benchmarks.plain import auction, feeds, forecasts, identify
from benchmarks.plain.backtest import KEY
from benchmarks.plain.polars_features import polars_features

_ITCH_SIZES = (24, 5_000), (500, 30_000)


def reading(bench):
    for days in bench.sizes(1, 120):
        yield from _reads("snapshots", days_text(days), partial(rows_file, days), tr.read_snapshots)
    for days in bench.sizes(1, 40):
        yield from _reads(
            "windows", windows_text(days), partial(windows_file, days), tr.read_windows
        )


def converting(bench):
    for kind, table, convert, sizes in [
        ("itch", "auction", tr.convert_auction, _ITCH_SIZES),
        ("dbn", "auction", tr.convert_auction, [(24, 5_000), (200, 10_000)]),
        ("lobster", "events", tr.convert_events, [(1, 120_000), (4, 1_000_000)]),
    ]:
        yield from _conversions(bench, f"convert {kind}", kind, sizes, [table], convert)


def features(bench):
    for days in bench.sizes(1, 120):
        work, rows = (
            _features(bench, days, 10),
            pl.read_csv(rows_file(days), infer_schema_length=None),
        )
        weights = rows.select(pl.col("stock_id").unique(), weight=1 / 200)
        work.polars = baseline_seconds(polars_features, rows, weights), work.polars[1]
        yield work


def step(bench):
    """A row every second. The plain Polars features count their lags in rows, so cannot do it."""
    for days in bench.sizes(1, 6):
        yield _features(bench, days, 1)
    task, convert = "convert itch at a step of 1 s", partial(tr.convert_auction, step=1)
    yield from _conversions(bench, task, "itch", _ITCH_SIZES, ["auction", "--step", 1], convert)


def targets(bench):
    """Making a target's outcomes, and scoring a table of forecasts against them."""
    for target in forecasts.TARGETS:
        ours = partial(tr.evaluate_auction, target=target)
        words = ["evaluate", "--target", target]
        yield from _with_forecasts(bench, f"make and score target {target}", target, words, ours)


def backtest(bench):
    for policy in ("timing", "taker"):
        ours = partial(tr.backtest_auction, policy=policy)
        words = ["backtest", "--policy", policy]
        yield from _with_forecasts(bench, f"backtest {policy}", policy, words, ours)


def profiles(bench):
    for days in bench.sizes(1, 40):
        yield bench.identify_work("profile", days, [], identify.profile, tr.profile_stocks)


PARTS = (reading, converting, features, step, targets, backtest, profiles)


def _reads(table, size, file, ours):
    """Ours checks every cell and key. The plain ways check nothing."""
    for kind, readers in (
        ("CSV", (pd.read_csv, pl.read_csv)),
        ("Parquet", (pd.read_parquet, pl.read_parquet)),
    ):
        path = file(f".{kind.lower()}")
        seconds = best(partial(ours, path))
        ways = ((baseline_seconds(plain, path), seconds) for plain in readers)
        yield Work(f"read {table} from {kind}", size, None, *ways)


def _conversions(bench, task, kind, sizes, words, convert):
    for stocks, events in bench.sizes(*sizes):
        folder, out = feed_folder(kind, stocks, events), bench.out(".parquet")
        yield Work(
            task,
            f"{stocks * events:,} events",
            (["feeds", kind, folder, bench.out()], ["convert", *words, folder, "--out", out]),
            (
                baseline_seconds(feeds.READERS[kind], folder, bench.out()),
                partial(convert, folder, out),
            ),
        )


def _features(bench, days, seconds):
    options = ["--recipe", "published", "--fit-until", "999", "--out", bench.out(".parquet")]
    ours = tr.AuctionFeatures("published").fit_transform
    return bench.auction_work("features", days, options, auction.features, ours, seconds)


def _with_forecasts(bench, task, job, words, ours):
    for days in bench.sizes(1, 60):
        files = data, guesses = rows_file(days), _forecasts_file(days)
        plain = baseline_seconds(forecasts.JOBS[job], *(Loaded(pd.read_csv, it) for it in files))
        frames = [pd.read_csv(it) for it in files]
        yield Work(
            task,
            days_text(days),
            (["forecasts", job, *files], ["auction", *words, data, "--forecasts", guesses]),
            *(
                (plain, partial(ours, rows, forecasts=given))
                for rows, given in (frames, map(pl.from_pandas, frames))
            ),
        )


def _forecasts_file(days):
    """Noise of a forecast's usual size, which takes as long to score as any other."""
    keys = pl.read_csv(rows_file(days), columns=KEY)
    noise = np.random.default_rng(SEED).normal(0, 2, len(keys)).round(4)
    return kept(f"forecasts-{days}.csv", keys.with_columns(forecast=noise))
