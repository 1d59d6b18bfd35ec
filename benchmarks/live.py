"""One live instant, from a pandas frame in to forecasts out, against the published way."""

import re
from dataclasses import replace

import numpy as np

import tapereader as tr
from benchmarks.harness import Row, baseline, latencies
from benchmarks.inputs import SEED, published_fold
from benchmarks.plain.auction import FOLDS, TREES_A_FOLD, live_latencies
from tapereader.auction.learners.trees.forest import Forest
from tapereader.auction.learners.trees.learner import TreeLearner
from tapereader.market.target import OUTCOMES


def run(quick):
    history = tr.simulate_auction(50 if quick else 200, 30, SEED)
    fold = published_fold(5 if quick else TREES_A_FOLD)
    default, same = tr.AuctionForecaster().fit(history), _holding(fold, history)
    rows = []
    for stocks in (200,) if quick else (200, 2000):
        days = 1 if quick or stocks > 200 else 4
        table = tr.simulate_auction(stocks, days, SEED).drop(OUTCOMES).to_pandas()
        plain = baseline(live_latencies, fold, table)
        for name, model, target in (("the same trees", same, 3), ("default", default, 30)):
            session = model.live()
            session.warm_up()
            ours = latencies(session.update, [it for _, it in table.groupby("time_id")])
            for label, level in (("median", 50), ("99th percentile", 99)):
                seconds = (np.percentile(it, level) for it in (plain, ours))
                rows.append(
                    Row(f"{stocks:,} stocks, {name}, {label}", *seconds, target * (stocks == 200))
                )
    _side_by_side(default, tr.simulate_auction(200, 1 if quick else 4, SEED))
    return rows


def _holding(fold, history):
    """A forecaster of the published recipe, whose every fold is the baseline's own model."""
    model = tr.AuctionForecaster("published", {"trees": 1}).fit(history)
    text = _renumbered(fold.read_text(), model.feature_names_)
    first = model.model_.learners[0].members[0]
    folds = tuple(replace(first, forests=((1 / FOLDS, Forest(text)),)) for _ in range(FOLDS))
    model.model_ = replace(model.model_, learners=(TreeLearner(folds),))
    return model


def _renumbered(text, names):
    """A LightGBM model's text, with its splits reading features that come in the order `names`."""
    places = [names.index(it) for it in re.findall(r"\nfeature_names=(.*)", text)[0].split()]
    return re.sub(
        r"(?<=\nsplit_feature=).*",
        lambda line: " ".join(str(places[int(it)]) for it in line[0].split()),
        text,
    )


def _side_by_side(model, table):
    instants = table.drop(OUTCOMES).partition_by("time_id")
    print("| models in one session of 200 stocks | median latency |\n|--:|--:|")
    for count in (1, 3):
        session = tr.LiveSession({str(number): model for number in range(count)})
        session.warm_up()
        print(f"| {count} | {1000 * np.median(latencies(session.update, instants)):.2f} ms |")
    print()
