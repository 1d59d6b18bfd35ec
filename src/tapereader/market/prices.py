"""Prices and returns of auction rows."""

import numpy as np

from tapereader.market.rows import AuctionRows

BASIS_POINTS = 10_000


def is_untraded(rows: AuctionRows) -> np.ndarray:
    """Whether each row is stale or halted, so that nobody could have traded at its prices."""
    return rows.stale | (rows.numbers("halted") == 1)


def mid_prices(rows: AuctionRows) -> np.ndarray:
    return (positive(rows.numbers("bid_price")) + positive(rows.numbers("ask_price"))) / 2


def returns(rows: AuctionRows, prices: np.ndarray, seconds: int) -> np.ndarray:
    """Each stock's return over the next seconds, in basis points. None spans an untraded row."""
    prices = positive(prices)
    moves = BASIS_POINTS * (rows.later(prices, seconds) / prices - 1)
    untraded = is_untraded(rows)
    if untraded.any():
        for ahead in range(0, seconds + 1, int(np.gcd.reduce(rows.second, initial=seconds))):
            moves[rows.later(untraded, ahead) == 1] = np.nan
    return moves


def positive(values: np.ndarray) -> np.ndarray:
    return np.where(values > 0, values, np.nan)


def mid_in_dollars(rows: AuctionRows) -> np.ndarray:
    """NaN without `opening_wap`."""
    return mid_prices(rows) * rows.numbers("opening_wap")


def to_whole_cents(rows: AuctionRows, moves: np.ndarray) -> np.ndarray:
    """Moves from the mid, changed to end on the nearest cent. Under $1, prices are finer."""
    mid = mid_in_dollars(rows)
    price = np.round(mid * (1 + moves / BASIS_POINTS), 2)
    return np.where(mid >= 1, BASIS_POINTS * (price / mid - 1), moves)
