"""The auction recipes' accuracy on real days: over several folds and seeds, paired by day.

python -m benchmarks.auction_accuracy [recipes] [parts] [rivals] [little]

Forecasts are kept in the temporary folder, so a stopped run resumes. Delete them after a change.
"""

import sys
import time
from functools import cache

import numpy as np
import polars as pl

import tapereader as tr
from benchmarks.harness import CACHE, SHARED
from tapereader.auction.recipes import GROUPS
from tapereader.validation.uncertainty import resampled_interval

HISTORY = SHARED / "optiver/history.parquet"
KEY = ["stock_id", "date_id", "seconds_in_bucket"]
# Settings were chosen on the first four. The last is only ever reported.
FOLDS = [(140, 179), (180, 219), (220, 259), (260, 299), (300, 379)]
SEEDS = range(3)
PARTS = {
    "the row networks": {"row_networks": 0},
    "earlier days": {"groups": [name for name in GROUPS if name not in ("history", "yesterday")]},
    "mirroring": {"mirror": False},
    "the late discount": {"late_discount": 0},
}


@cache
def history():
    return tr.read_snapshots(HISTORY)


def kept(name, make):
    path = CACHE / "accuracy" / f"{name}.parquet"
    if not path.exists():
        tr.write_table(make(), path)
    return pl.read_parquet(path)


def ours(name, fold, seed, refit_every=None, **params):
    """One fold's forecasts and intervals, from a model of all earlier days."""
    first, last = fold

    def make():
        model = tr.AuctionForecaster(seed=seed, **params).fit(history().between(0, first - 1))
        frames = []
        for start in range(first, last + 1, refit_every or last):
            days = history().between(start, min(start + (refit_every or last) - 1, last))
            frames.append(model.predict_frame(days, 0.8))
            if days.days[-1] < last:
                model.update(days)
        return pl.concat(frames)

    return kept(f"{name}-{first}-{seed}", make)


def scored(forecasts, folds=FOLDS, seeds=SEEDS):
    """Rows with their `target`, for each seed."""
    frames = [forecasts(fold, seed).with_columns(seed=seed) for fold in folds for seed in seeds]
    return with_targets(pl.concat(frames))


def with_targets(forecasts):
    return forecasts.join(history().to_frame().select(*KEY, "target").drop_nulls(), KEY)


def daily(rows):
    """Each day's error, as the mean over seeds, and that of a zero forecast."""
    error, seeds = (pl.col("target") - pl.col("forecast")).abs(), rows["seed"].n_unique()
    sums = {"error": error.sum() / seeds, "move": pl.col("target").abs().sum() / seeds}
    return rows.group_by("date_id").agg(**sums).sort("date_id")


def gain(rows):
    days = daily(rows)
    return 1 - days["error"].sum() / days["move"].sum()


def paired(one, other):
    """How much more gain `one` has than `other`, in points, with an interval over days."""
    saved, moves = daily(other)["error"] - daily(one)["error"], daily(one)["move"]
    low, high = resampled_interval(saved, moves)
    return f"{100 * saved.sum() / moves.sum():+.3f} ({100 * low:+.3f} to {100 * high:+.3f})"


def slope(rows):
    return rows["forecast"].dot(rows["target"]) / rows["forecast"].dot(rows["forecast"])


def recipe(name, **params):
    return lambda fold, seed: ours(name, fold, seed, **params)


def recipes():
    published = scored(recipe("published", recipe="published"), seeds=[0])
    default = scored(recipe("default"))
    every = {
        "`published`, one seed": published,
        "`default`": default,
        "`ensemble`, refitted every 10 days, one seed": scored(
            recipe("ensemble-10", recipe="ensemble", refit_every=10), seeds=[0]
        ),
    }
    print("| recipe |", *(f"{a}..{b} |" for a, b in FOLDS), "all | points over `published` |")
    for name, rows in every.items():
        folds = (
            f"{gain(rows.filter(pl.col('date_id').is_between(*fold))):.2%} |" for fold in FOLDS
        )
        print(f"| {name} |", *folds, f"{gain(rows):.3%} | {paired(rows, published)} |")
    last = default.filter(pl.col("date_id") >= FOLDS[-1][0])
    is_covered = pl.col("target").is_between("low", "high").mean()
    for name, seconds in (("minute", 60), ("second", 1)):
        shares = last.group_by(pl.col("seconds_in_bucket") // seconds).agg(is_covered)["target"]
        print(f"The 80% interval covers {shares.min():.1%} to {shares.max():.1%} of each {name}.")
    print(f"The slope after 300 days is {slope(last):.2f}.")


def parts():
    """On the folds that settings were chosen on, with one seed."""

    def chosen_on(name, **params):
        return scored(recipe(name, **params), FOLDS[:-1], [0])

    whole = chosen_on("default")
    for name, settings in PARTS.items():
        print(f"| {name} | {paired(whole, chosen_on(f'without {name}', settings=settings))} |")
    print(f"| refitting every 10 days | {paired(chosen_on('default-10', refit_every=10), whole)} |")
    every_ten = {"recipe": "ensemble", "refit_every": 10}
    rows_only = chosen_on("ensemble-10-rows", settings={"networks": 0}, **every_ten)
    print(f"| day networks | {paired(chosen_on('ensemble-10', **every_ten), rows_only)} |")
    table = tr.read_snapshots(tr.simulate_auction(200, 30, 21))
    for networks in (3, 0):
        model = tr.AuctionForecaster("ensemble", {"networks": networks}).fit(table.between(0, 14))
        print(f"200 simulated stocks, {networks} day networks: gain {model.score(table):.3%}")


def rivals():
    """XGBoost and CatBoost on our features, each given the default's CPU time for that fold."""
    from benchmarks.plain.rivals import RIVALS

    @cache
    def budget(first):
        started = time.process_time()
        tr.AuctionForecaster().fit(history().between(0, first - 1))
        return time.process_time() - started

    def forecasts(name, fold, seed):
        earlier, rows = history().between(0, fold[0] - 1), history().between(0, fold[1]).to_frame()
        features = tr.auction_features(rows, fit_on=earlier).to_numpy()
        is_known = (rows["date_id"] < fold[0]) & rows["target"].is_not_null()
        known, is_scored = rows.filter(is_known), rows["date_id"] >= fold[0]
        model = RIVALS[name](features[is_known], known["target"].to_numpy(), budget(fold[0]), seed)
        return rows.filter(is_scored).select(*KEY, forecast=model.predict(features[is_scored]))

    default = scored(recipe("default"))
    for name in RIVALS:
        rows = scored(
            lambda fold, seed, name=name: kept(
                f"{name}-{fold[0]}-{seed}", lambda: forecasts(name, fold, seed)
            ),
            seeds=[0],
        )
        print(f"| {name} | {gain(rows):.3%} | {paired(default, rows)} |", flush=True)


def little():
    """The default with few training days, and with nothing to find."""
    for days, firsts in ((3, range(0, 240, 12)), (30, range(0, 210, 30))):
        frames = []
        for first in firsts:
            model = tr.AuctionForecaster().fit(history().between(first, first + days - 1))
            later = history().between(first + days, first + days + 59)
            frames.append(with_targets(model.predict_frame(later).with_columns(seed=0)))
        gains, slopes = list(map(gain, frames)), list(map(slope, frames))
        print(
            f"{days} real days, {len(frames)} times: mean gain {np.mean(gains):+.3%}, worst "
            f"{min(gains):+.3%}; slope {slope(pl.concat(frames)):.2f} "
            f"({min(slopes):.2f} to {max(slopes):.2f})",
            flush=True,
        )
    for stocks, days in ((13, 3), (13, 100), (200, 3), (200, 10), (2000, 3)):
        scored_days = 40 if stocks < 2000 else 5
        table = tr.read_snapshots(tr.simulate_auction(stocks, days + scored_days, 21, signal=0))
        model = tr.AuctionForecaster().fit(table.between(0, days - 1))
        print(
            f"no signal, {stocks} simulated stocks, {days} days: gain {model.score(table):+.3%}",
            flush=True,
        )


if __name__ == "__main__":
    for part in (recipes, parts, rivals, little):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
