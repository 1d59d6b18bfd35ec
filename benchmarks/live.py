"""One live instant, rows in to forecasts out, against the published way; and a long session."""

import time

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import psutil

import tapereader as tr
from benchmarks.harness import Row
from benchmarks.inputs import SEED
from benchmarks.plain.features import pandas_features, pandas_statistics
from tapereader.simulate.auction import auction_days

KEPT_INSTANTS = 21
# The published folds may grow 6,300 trees each. This is about where they stop on little data.
PUBLISHED_TREES = 450


def run(quick):
    history = tr.simulate_auction(50 if quick else 200, 30, SEED)
    default = tr.AuctionForecaster().fit(history)
    # Coarse bins, few rows and no early stopping: only the trees' count and shape matter here.
    settings = {"bins": 15, "column_share": 0.1}
    settings |= {"trees": 10 if quick else PUBLISHED_TREES, "patience": 1000}
    published = tr.AuctionForecaster("published", settings).fit(
        history.filter(pl.col("stock_id") < 8)
    )
    boosters = [lightgbm.Booster(model_str=it.forests[0][1].text) for it in published.fitted_.trees]
    rows = []
    for stocks in (200,) if quick else (200, 2000):
        table = tr.simulate_auction(stocks, 1 if quick or stocks > 200 else 4, SEED).to_pandas()
        instants = [it.drop(columns="target") for _, it in table.groupby("time_id")]
        plain = _latencies(_published_way(table, boosters, published.feature_names_), instants)
        for name, model, target in (("default", default, 30), ("the same trees", published, 3)):
            session = model.live()
            session.warm_up()
            ours = _latencies(session.update, instants)
            for label, level in (("median", 50), ("99th percentile", 99)):
                seconds = (np.percentile(it, level) for it in (plain, ours))
                rows.append(
                    Row(f"{stocks:,} stocks, {name}, {label}", *seconds, target * (stocks == 200))
                )
    _long_session(default, 20 if quick else 500, 50 if quick else 200)
    return rows


def _published_way(table, boosters, names):
    statistics, recent = pandas_statistics(table), []
    weights = pd.Series(1 / 200, table["stock_id"].unique())

    def forecast(instant):
        recent[:] = [*recent, instant][-KEPT_INSTANTS:]
        features = pandas_features(pd.concat(recent), weights, statistics).iloc[-len(instant) :]
        matrix = features[names].to_numpy()
        return np.mean([booster.predict(matrix) for booster in boosters], axis=0).clip(-64, 64)

    return forecast


def _latencies(forecast, instants):
    seconds = []
    for instant in instants:
        started = time.perf_counter()
        forecast(instant)
        seconds.append(time.perf_counter() - started)
    return seconds


def _long_session(model, days, stocks):
    session, seconds = model.live(refit_every=20), []
    print(
        "| days through one session, refitting every 20 | median latency | memory |\n|--:|--:|--:|"
    )
    for number, day in enumerate(auction_days(stocks, days, SEED), 1):
        seconds += _latencies(session.update, day.drop("target").partition_by("time_id"))
        session.reveal(day.select("stock_id", "date_id", "seconds_in_bucket", "target"))
        session.wait()
        if number % (days // 5) == 0:
            memory = psutil.Process().memory_info().rss / 1e6
            print(f"| {number} | {1000 * np.median(seconds):.2f} ms | {memory:,.0f} MB |")
            seconds.clear()
    print()
