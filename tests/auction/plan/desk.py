"""A small simulated desk, which the tests of replays and of live plans share."""

from functools import cache

import numpy as np
import polars as pl

import tapereader as tr

FIRST_DAY, LAST_DAY = 22, 24
QUICK = {"trees": 15, "learning_rate": 0.3}
SECOND = pl.col("seconds_in_bucket")


@cache
def rows():
    return tr.simulate_auction(stocks=6, days=LAST_DAY + 1, seed=5, signal=3).drop("source")


@cache
def models():
    earlier = rows().filter(pl.col("date_id") < FIRST_DAY)
    return {
        name: tr.AuctionForecaster(settings=QUICK, target=target, threads=1).fit(earlier)
        for name, target in {"size": "close_size", "mid": "mid"}.items()
    }


@cache
def orders():
    """For each stock and later day, one order of a few percent to a third of its cross."""
    days = rows().filter(pl.col("date_id") >= FIRST_DAY, SECOND == 0)
    part = pl.Series(np.resize([0.02, 0.12, 0.2, 0.35, 0.15], len(days)))
    return days.select(
        order_id=100 + pl.int_range(pl.len()),
        symbol="stock_id",
        date="date_id",
        side=np.resize(["buy", "sell", "sell", "buy"], len(days)),
        shares=(part * pl.col("cross_size") / pl.col("opening_wap")).cast(pl.Int64),
    )


@cache
def crowded_orders():
    """Three orders in each stock: two on one side, and one on the other."""
    other_side = pl.col("side").replace({"buy": "sell", "sell": "buy"})
    second = orders().with_columns(pl.col("order_id") + 100, pl.col("shares") // 3)
    third = orders().with_columns(pl.col("order_id") + 200, pl.col("shares") // 2, other_side)
    return pl.concat([orders(), second, third])


def planned(table=None, given=None, **options):
    table = rows() if table is None else table
    return tr.plan_orders(table, orders() if given is None else given, models(), **options)


def changed(table, where, **values):
    """The table with these values in the rows that `where` picks."""
    return table.with_columns(
        pl.when(where).then(value).otherwise(name if name in table else False).alias(name)
        for name, value in values.items()
    )


def troubled_rows():
    """On the first day stock 1 is halted for good, 2 has a gap, 3 vanishes and 4 is renamed."""
    today, stock = pl.col("date_id") == FIRST_DAY, pl.col("stock_id")
    table = changed(rows(), today & (stock == 1) & (SECOND >= 350), halted=True)
    table = changed(table, today & (stock == 2) & SECOND.is_between(250, 400), stale=True)
    table = table.filter(~(today & (stock == 3) & (SECOND >= 200)))
    return changed(table, today & (stock == 4), stock_id=44)


def troubled_orders():
    today = orders().filter(date=FIRST_DAY)
    return today.with_columns(pl.col("symbol").replace(4, 44))


def sent(children):
    """Each order's shares, by its id."""
    return dict(children.group_by("order_id").agg(pl.sum("shares")).rows())
