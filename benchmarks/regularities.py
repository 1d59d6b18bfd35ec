"""The real auction table's regularities, beside those of a simulated table of its shape.

python -m benchmarks.regularities [gains]

With `gains`, it also trains the default recipe on both, which takes some minutes.
"""

import sys

import numpy as np
import polars as pl

import tapereader as tr
from benchmarks.real import real_table

STOCKS, DAYS, TRAINING_DAYS, SEEDS = 13, 380, 300, range(3)
STOCK_DAY = ("stock_id", "date_id")
SECOND, WAP, MATCHED = map(pl.col, ("seconds_in_bucket", "wap", "matched_size"))
MID = (pl.col("bid_price") + pl.col("ask_price")) / 2


def regularities(rows):
    """The closing size is the real table's stand-in for it, the matched size at second 540."""
    rows = rows.drop_nulls(["wap", "cross_price"]).sort(*STOCK_DAY, SECOND)
    return _of_sizes(rows) | _of_quotes(rows) | _of_the_close(rows)


def _of_sizes(rows):
    days = rows.group_by(STOCK_DAY, maintain_order=True).agg(
        size=MATCHED.last().log(),
        growth=(MATCHED.last() / MATCHED.first()).log(),
        imbalance=(pl.col("imbalance_size") / MATCHED).first(),
    )
    size = pl.col("size")
    days = days.with_columns(surprise=size - size.mean().over("stock_id"))
    surprise, last_20 = pl.col("surprise"), size.shift().rolling_median(20).over("stock_id")
    measures = {
        "log closing size: deviation between stocks": size.mean().over("stock_id").std(),
        "its deviation within a stock": surprise.std(),
        "its correlation with the day before's": pl.corr(
            surprise, surprise.shift().over("stock_id")
        ),
        "the error of its last 20 days' median": (size - last_20).abs().mean(),
        "median log growth of the matched size from 15:50": pl.median("growth"),
        "its rank correlation with the first imbalance": pl.corr(
            "growth", "imbalance", method="spearman"
        ),
    }
    return days.select(**measures).row(0, named=True)


def _of_quotes(rows):
    gap, spread = WAP - MID, pl.col("ask_price") - pl.col("bid_price")

    def slope(price):
        return pl.cov((price.shift(-6) - price).over(STOCK_DAY), gap) / gap.var()

    measures = {
        "median spread, in basis points": 1e4 * spread.median(),
        "mean size of the target, in basis points": pl.col("target").abs().mean(),
        "share of its gap to the mid that the wap gives back in 60 s": -slope(WAP),
        "share of that gap by which the mid follows": slope(MID),
    }
    return rows.select(**measures).row(0, named=True)


def _of_the_close(rows):
    miss = (pl.col("cross_price") - pl.col("reference_price")).abs()
    miss_of_mid = (pl.col("cross_price") - MID).abs()
    is_equal = miss * pl.col("opening_wap") < 0.0025  # some real reference prices are half cents

    def gain(when):
        return 100 * (1 - miss.filter(when).sum() / miss_of_mid.filter(when).sum())

    measures = {
        "share of closes that equal 15:59's reference price": is_equal.filter(SECOND == 540).mean(),
        "gain of the reference price over the mid before 15:55, %": gain(SECOND < 300),
        "the same after 15:55, %": gain(SECOND >= 300),
    }
    return rows.select(**measures).row(0, named=True)


def gains(rows):
    table, found = tr.read_snapshots(rows), {}
    for target in ("wap", "mid", "close_price", "close_size"):
        model = tr.AuctionForecaster(target=target).fit(table.between(0, TRAINING_DAYS - 1))
        found[f"gain on `{target}`, %"] = 100 * model.score(table)
    return found


if __name__ == "__main__":
    tables = [real_table(dated=False), *(tr.simulate_auction(STOCKS, DAYS, seed) for seed in SEEDS)]
    print("| | real | simulated |\n|---|--:|--:|")
    for measure in (regularities, gains) if "gains" in sys.argv else (regularities,):
        real, *simulated = map(measure, tables)
        for name, value in real.items():
            mean = np.mean([figures[name] for figures in simulated])
            print(f"| {name} | {value:.2f} | {mean:.2f} |", flush=True)
