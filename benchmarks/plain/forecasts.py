"""Scoring and backtesting a table of forecasts as a notebook does it, in pandas.

python -m benchmarks.plain.forecasts mid|close_price|timing|taker DATA FORECASTS
"""

import sys
from functools import partial

import pandas as pd

from benchmarks.plain.auction import scores
from benchmarks.plain.backtest import KEY, figures, orders

HORIZON = 60


def mid_move(rows):
    """The table's wap move, plus how much further the mid moves than the wap."""
    now = rows[[*KEY, "wap"]].assign(mid=(rows.bid_price + rows.ask_price) / 2)
    later = now.assign(seconds_in_bucket=now.seconds_in_bucket - HORIZON)
    both = now.merge(later, on=KEY, how="left", suffixes=("", "_later"))
    return rows.target + 1e4 * (both.mid_later / both.mid - both.wap_later / both.wap)


def close_price(rows):
    return 1e4 * (rows.cross_price / ((rows.bid_price + rows.ask_price) / 2) - 1)


def score(target, rows, forecasts):
    rows = rows.merge(forecasts, on=KEY)
    return scores(rows.assign(target=target(rows)))


def backtest(policy, rows, forecasts):
    """The totals, and the mean result by day, second and stock."""
    quotes = rows[[*KEY, "bid_price", "bid_size", "ask_price", "ask_size"]]
    placed = orders(quotes.merge(forecasts, on=KEY), policy)
    return figures(placed), [placed.groupby(by)["bp"].mean() for by in KEY]


TARGETS = {"mid": mid_move, "close_price": close_price}
JOBS = {name: partial(score, target) for name, target in TARGETS.items()}
JOBS |= {policy: partial(backtest, policy) for policy in ("timing", "taker")}

if __name__ == "__main__":
    print(JOBS[sys.argv[1]](*map(pd.read_csv, sys.argv[2:])))
