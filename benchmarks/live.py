"""One live instant, rows in to forecasts out, against the published way; and a long session."""

import time
from dataclasses import replace

import numpy as np
import psutil

import tapereader as tr
from benchmarks.harness import Row
from benchmarks.inputs import SEED
from benchmarks.plain.auction import FOLDS, TREES_A_FOLD, live, shaped_booster
from benchmarks.plain.features import pandas_statistics
from tapereader.auction.learners.trees.forest import Forest
from tapereader.auction.learners.trees.learner import TreeLearner
from tapereader.market.target import OUTCOMES
from tapereader.simulate.auction import auction_days


def run(quick):
    history = tr.simulate_auction(50 if quick else 200, 30, SEED)
    default = tr.AuctionForecaster().fit(history)
    published, boosters = _published(history, 10 if quick else TREES_A_FOLD)
    rows = []
    for stocks in (200,) if quick else (200, 2000):
        table = tr.simulate_auction(stocks, 1 if quick or stocks > 200 else 4, SEED).to_pandas()
        instants = [it.drop(columns=list(OUTCOMES)) for _, it in table.groupby("time_id")]
        plain = _latencies(live(boosters, pandas_statistics(table)), instants)
        for name, model, target in (("default", default, 30), ("the same trees", published, 3)):
            session = model.live()
            session.warm_up()
            ours = _latencies(session.update, instants)
            for label, level in (("median", 50), ("99th percentile", 99)):
                seconds = (np.percentile(it, level) for it in (plain, ours))
                rows.append(
                    Row(f"{stocks:,} stocks, {name}, {label}", *seconds, target * (stocks == 200))
                )
    _side_by_side(default, tr.simulate_auction(200, 1 if quick else 4, SEED))
    for refit_every in (None, 20):
        _long_session(default, 20 if quick else 500, 50 if quick else 200, refit_every)
    return rows


def _published(history, trees):
    """Our forecaster and LightGBM's boosters, holding the very same trees."""
    model = tr.AuctionForecaster("published", {"trees": 1, "bins": 15}).fit(history)
    known = history.drop_nulls("target")
    features = tr.AuctionFeatures("published").fit_transform(known).to_pandas()
    booster = shaped_booster(features, known["target"].to_numpy(), trees)
    fold = replace(
        model.model_.learners[0].members[0],
        forests=((1 / FOLDS, Forest(booster.model_to_string())),),
    )
    model.model_ = replace(model.model_, learners=(TreeLearner((fold,) * FOLDS),))
    return model, [booster] * FOLDS


def _latencies(forecast, instants):
    seconds = []
    for instant in instants:
        started = time.perf_counter()
        forecast(instant)
        seconds.append(time.perf_counter() - started)
    return seconds


def _side_by_side(model, table):
    instants = table.drop(OUTCOMES).partition_by("time_id")
    print("| models in one session of 200 stocks | median latency |\n|--:|--:|")
    for count in (1, 3):
        session = tr.LiveSession({str(number): model for number in range(count)})
        session.warm_up()
        print(f"| {count} | {1000 * np.median(_latencies(session.update, instants)):.2f} ms |")
    print()


def _long_session(model, days, stocks, refit_every):
    session, seconds = model.live(refit_every=refit_every), []
    print(f"| days through one session, {refit_every=} | median latency | memory |\n|--:|--:|--:|")
    for number, day in enumerate(auction_days(stocks, days, SEED), 1):
        seconds += _latencies(session.update, day.drop(OUTCOMES).partition_by("time_id"))
        session.reveal(day.select("stock_id", "date_id", "seconds_in_bucket", "target"))
        session.wait()
        if number % (days // 5) == 0:
            memory = psutil.Process().memory_info().rss / 1e6
            print(f"| {number} | {1000 * np.median(seconds):.2f} ms | {memory:,.0f} MB |")
            seconds.clear()
    print()
