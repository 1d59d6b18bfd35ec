"""What shares cost in a replay: at the quotes by the ladder, and in the cross at its price."""

from __future__ import annotations

import numpy as np

from tapereader.execution.market import Quotes
from tapereader.execution.sharing import OrderSet


def nearest_quotes(quotes: Quotes) -> Quotes:
    """Where an instant has no quote, the last before it, or else the day's first.

    Arrays have a row for each instant. This looks ahead, so it may price orders and never plan one.
    """
    is_firm = ~np.isnan(quotes.bid)
    instants = np.arange(len(is_firm))[:, None]
    nearest = np.maximum.accumulate(np.where(is_firm, instants, is_firm.argmax(axis=0)))
    return Quotes(*(np.take_along_axis(values, nearest, 0) for values in vars(quotes).values()))


def mean_rung(shares: np.ndarray, quoted: np.ndarray) -> np.ndarray:
    """How many spreads worse than the quote those shares fill, on average.

    >>> mean_rung(np.array([100, 200, 250]), np.array(100)).tolist()
    [0.0, 0.5, 0.8]
    """
    full_rungs, rest = np.divmod(shares, quoted)
    return (quoted * full_rungs * (full_rungs - 1) / 2 + rest * full_rungs) / shares


def value_at_quotes(orders: OrderSet, quotes: Quotes, market: np.ndarray) -> np.ndarray:
    """The dollars for which each order's `market` shares, a row for each instant, change hands.

    The orders on one side of a stock climb one ladder, and all get its mean price.
    """
    together = np.array([orders.by_side.total(shares) for shares in market])
    rung = mean_rung(np.where(market > 0, together, np.nan), quotes.shares_for(orders.is_buy))
    price = np.where(orders.is_buy, quotes.ask, quotes.bid) + orders.sign * rung * quotes.spread
    return np.where(market > 0, market * price, 0).sum(axis=0)


def even_slices(shares: np.ndarray, can_trade: np.ndarray) -> np.ndarray:
    """Each order's shares in whole slices, spread evenly over the instants at which it can trade.

    >>> even_slices(np.array([10]), np.array([[True], [False], [True], [True]])).ravel().tolist()
    [3, 0, 3, 4]
    """
    done = shares * can_trade.cumsum(axis=0) // np.maximum(can_trade.sum(axis=0), 1)
    return np.diff(done, axis=0, prepend=0)
