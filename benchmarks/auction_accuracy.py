"""The auction recipes' accuracy on real days, and what each part of the default adds.

python -m benchmarks.auction_accuracy [parts] [recipes] [little]
"""

import sys
import time

import numpy as np
import polars as pl

import tapereader as tr
from benchmarks.harness import SHARED
from tapereader.auction.recipes import GROUPS
from tapereader.validation.uncertainty import resampled_interval

HISTORY = SHARED / "optiver/history.parquet"
WHOLE_DAYS = SHARED / "optiver/whole_days.csv.gz"
WITHOUT = {
    **{f"`{name}` features": {"groups": [it for it in GROUPS if it != name]} for name in GROUPS},
    "mirroring": {"mirror": False},
    "the late discount": {"late_discount": 0},
}


def paired(one, other):
    """How much more gain `one` has than `other`, in points, with an interval over days."""
    a, b = (pl.DataFrame(it["by_day"]) for it in (one, other))
    saved, moves = (b["mae"] - a["mae"]) * a["rows"], a["zero_mae"] * a["rows"]
    low, high = resampled_interval(saved, moves)
    return f"{100 * saved.sum() / moves.sum():+.3f} ({100 * low:+.3f} to {100 * high:+.3f})"


def parts():
    """Walk-forward over days 150 to 299, which is where settings are chosen."""
    table = tr.read_snapshots(HISTORY).between(0, 299)

    def scored(recipe="default", refit_every=None, **settings):
        options = {"folds": 3, "test_days": 50, "refit_every": refit_every, "settings": settings}
        return tr.evaluate_auction(table, recipe, **options)[recipe]

    whole = scored()
    print(
        f"The default's gain is {whole['gain']:.3%}.\n\n| part | points of gain added |\n|---|--:|"
    )
    print(f"| the networks | {paired(scored('ensemble'), whole)} |", flush=True)
    print(f"| refitting every 10 days | {paired(scored(refit_every=10), whole)} |", flush=True)
    for name, settings in WITHOUT.items():
        print(f"| {name} | {paired(whole, scored(**settings))} |", flush=True)
    days = tr.read_snapshots(WHOLE_DAYS).between(0, 479)
    on_days = [
        tr.evaluate_auction(days, folds=3, test_days=1, settings=settings)["default"]
        for settings in ({}, {"centre": False}, WITHOUT["`index` features"])
    ]
    print(f"| centring, on 3 whole days | {paired(on_days[0], on_days[1])} |")
    print(f"| `index` features, on 3 whole days | {paired(on_days[0], on_days[2])} |")


def recipes(trained=()):
    """Train on days 0 to 299 and score 300 to 379, which are only ever reported."""
    table, models, seconds = tr.read_snapshots(HISTORY), dict(trained), {}
    for name in [it for it in ("default", "ensemble", "published") if it not in models]:
        started = time.process_time()
        models[name] = tr.AuctionForecaster(name).fit(table.between(0, 299))
        seconds[name] = f"{time.process_time() - started:.0f} s"
    print("| recipe | refit | MAE | gain | × published | points over it | 80% band | CPU time |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    fixed = tr.evaluate_auction(table, model=models["published"])
    for name, model in sorted(models.items()):
        for every in (None, 10):
            it = tr.evaluate_auction(table, model=model, refit_every=every)
            print(
                f"| {name} | {every or 'none'} | {it['mae']:.4f} | {it['gain']:.3%} "
                f"| {it['gain'] / fixed['gain']:.2f} | {paired(it, fixed)} "
                f"| {it['band_coverage']:.1%} | {'' if every else seconds.get(name, '')} |",
                flush=True,
            )


def little():
    """The default with only 3 training days, and with nothing to find."""
    table, gains = tr.read_snapshots(HISTORY), []
    for first in range(0, 240, 12):
        model = tr.AuctionForecaster().fit(table.between(first, first + 2))
        gains.append(model.score(table.between(first + 3, first + 62)))
    print(f"3 real days, 20 times: mean gain {np.mean(gains):+.3%}, worst {min(gains):+.3%}")
    for stocks, days in ((13, 3), (13, 100), (200, 3), (200, 20), (2000, 3)):
        table = tr.read_snapshots(
            tr.simulate_auction(stocks, days + 40 - 30 * (stocks > 200), 21, signal=0)
        )
        it = tr.evaluate_auction(
            table, model=tr.AuctionForecaster().fit(table.between(0, days - 1))
        )
        print(
            f"no signal, {stocks} simulated stocks, {days} days: gain {it['gain']:+.3%} "
            f"({it['gain_low']:+.3%} to {it['gain_high']:+.3%})"
        )


if __name__ == "__main__":
    for part in (parts, recipes, little):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
