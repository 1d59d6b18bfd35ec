"""The backtest's three policies in plain pandas, straight from their definitions."""

import numpy as np
import pandas as pd

KEY = ["stock_id", "date_id", "seconds_in_bucket"]


def with_later_quotes(rows, horizon):
    rows = rows.assign(mid=(rows.bid_price + rows.ask_price) / 2)
    later = rows[KEY].assign(
        seconds_in_bucket=rows.seconds_in_bucket - horizon,
        later_bid=rows.bid_price,
        later_ask=rows.ask_price,
        later_mid=rows.mid,
    )
    return rows.merge(later, on=KEY, how="left")


def orders(rows, policy, horizon=60, fee_bp=0.0, threshold=None):
    """A row for each order placed: its key, its size, and its result, empty if it is unresolved."""
    last_second = rows.seconds_in_bucket.max()
    rows = with_later_quotes(rows, horizon).dropna(subset=["forecast", "mid"])
    if policy == "cross":
        rows = rows[rows.seconds_in_bucket < 300]
        rows = rows.assign(later_bid=rows.cross_price, later_ask=rows.cross_price)
    else:
        rows = rows[rows.seconds_in_bucket + horizon <= last_second]
    if policy == "timing":
        return _timed(rows, threshold or 0)
    if threshold is None:
        spread = 1e4 * (rows.ask_price - rows.bid_price) / rows.mid
        threshold = (spread / 2 if policy == "cross" else spread) + 2 * fee_bp + 1e-9
    buys, sells = rows[rows.forecast > threshold], rows[rows.forecast < -threshold]
    return pd.concat(
        [
            _orders(buys, buys.later_bid - buys.ask_price, buys.ask_size, 2 * fee_bp),
            _orders(sells, sells.bid_price - sells.later_ask, sells.bid_size, 2 * fee_bp),
        ]
    )


def figures(placed):
    return {
        "orders": placed.bp.count(),
        "unresolved": placed.bp.isna().sum(),
        "bp_per_order": placed.bp.mean() if placed.bp.count() else None,
        "dollars": (placed.bp / 1e4 * placed.dollars).sum(),
    }


def _timed(rows, threshold):
    bought_now = np.select([rows.forecast > threshold, rows.forecast < -threshold], [1, 0], 0.5)
    paid = bought_now * rows.ask_price + (1 - bought_now) * rows.later_ask
    got = (1 - bought_now) * rows.bid_price + bought_now * rows.later_bid
    return pd.concat(
        [
            _orders(rows, (rows.ask_price + rows.later_ask) / 2 - paid, rows.ask_size),
            _orders(rows, got - (rows.bid_price + rows.later_bid) / 2, rows.bid_size),
        ]
    )


def _orders(rows, profit, dollars, fees=0.0):
    return rows[KEY].assign(bp=1e4 * profit / rows.mid - fees, dollars=dollars)
