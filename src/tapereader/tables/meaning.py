"""Checks on what snapshots' numbers mean, the same for a table and for a live instant.

One wild quote is real, so a column is in the wrong unit only where most of a day's values are.
"""

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.io.tabular.columns import ROW, Where, extremes

PRICES = ("wap", "bid_price", "ask_price", "reference_price", "near_price", "far_price")
OUTCOMES = ("cross_price", "cross_size")
# No market moves by half in ten minutes, though one thin stock's quote or far price can.
_LOWEST_PRICE, _HIGHEST_PRICE = 2 / 3, 3 / 2
FEWEST_STOCKS = 3
_MOST_OF_A_DAY = 0.75
# The wap at second 0 is 1. This leaves room for dividing by the mid instead.
_OPENING_TOLERANCE = 0.05
# Real bids almost never equal their asks. Rounding to float16 makes a quarter or more of them.
_MOST_LOCKED, _FEWEST_ROWS, _SAMPLED_ROWS = 0.05, 10, 200
_DIVIDE = "Divide each price by its stock's wap at second 0 of that day."


def check_meaning(rows: pl.DataFrame, days: np.ndarray, where: Where) -> None:
    """Refuse checked `rows` whose prices are in another unit, or too coarse to forecast from.

    `days` numbers each row's day, from 0.
    """
    for name in (*PRICES, "cross_price"):
        if name not in rows:
            continue
        lowest, highest = extremes(rows[name])
        if name == "wap" and max(1 - lowest, highest - 1) > _OPENING_TOLERANCE:
            _check_opening_wap(rows, where)
        if lowest < _LOWEST_PRICE or highest > _HIGHEST_PRICE:
            _check_unit(rows, name, days, where)
    _check_precision(rows, where)


def has_a_price(rows: pl.DataFrame) -> np.ndarray:
    return np.any([~np.isnan(rows[name].to_numpy()) for name in PRICES], axis=0)


def _check_opening_wap(rows: pl.DataFrame, where: Where) -> None:
    wap, is_opening = rows["wap"].to_numpy(), rows["seconds_in_bucket"].to_numpy() == 0
    for row in np.flatnonzero(is_opening & (abs(wap - 1) > _OPENING_TOLERANCE)).tolist():
        place = where(rows[ROW][row])
        raise InputError(f"{place}: wap is {wap[row]:g} at second 0, where it must be 1. {_DIVIDE}")


def _check_unit(rows: pl.DataFrame, name: str, days: np.ndarray, where: Where) -> None:
    prices, fewest = rows[name].to_numpy(), 1 if name == "wap" else FEWEST_STOCKS
    wild = np.flatnonzero((prices < _LOWEST_PRICE) | (prices > _HIGHEST_PRICE))
    for day in np.flatnonzero(np.bincount(days[wild]) >= fewest).tolist():
        own, known = wild[days[wild] == day], np.count_nonzero(prices[days == day] > 0)
        if len(own) > _MOST_OF_A_DAY * known and rows["stock_id"][own].n_unique() >= fewest:
            raise InputError(
                f"{where(rows[ROW][int(own[0])])}: {name} is {prices[own[0]]:g}, and most of that "
                f"day's are as far from 1. Are they in dollars? {_DIVIDE}"
            )


def _check_precision(rows: pl.DataFrame, where: Where) -> None:
    """Find prices that were float16, also where they were widened again or saved as text."""
    is_locked = rows["bid_price"] == rows["ask_price"]
    if len(rows) < _FEWEST_ROWS or is_locked.sum() < _MOST_LOCKED * len(rows):
        return
    waps = np.unique(rows["wap"].drop_nulls().drop_nans().to_numpy())[:_SAMPLED_ROWS]
    narrow = waps.clip(max=np.finfo(np.float16).max).astype(np.float16)
    as_printed = narrow.astype(str).astype(waps.dtype)
    if len(waps) > 1 and ((waps == narrow) | (waps == as_printed)).all():
        raise InputError(
            f"{where(rows[ROW].filter(is_locked)[0])}: bid_price equals ask_price, as prices "
            "have only the three decimals of float16. Use the original values, in float32 or wider."
        )


def distinct_outcomes(rows: pl.DataFrame, stock_days: np.ndarray) -> pl.DataFrame:
    """One row of outcomes for each number in `stock_days`, and any other that differs from it."""
    outcomes = rows.select("stock_id", "date_id", *(name for name in OUTCOMES if name in rows))
    places, last_rows = np.arange(len(rows)), np.empty(stock_days.max() + 1, np.int32)
    last_rows[stock_days] = places
    last = last_rows[stock_days]
    kept = last == places
    for cells in outcomes.drop("stock_id", "date_id"):
        values = cells.to_numpy()
        kept |= (values != values[last]) & ~np.isnan(values)
    return outcomes.filter(kept)


def check_outcomes(outcomes: pl.DataFrame, source: str) -> None:
    """A stock has one closing cross a day."""
    for name in (name for name in OUTCOMES if name in outcomes):
        value = pl.col(name).cast(pl.Float32)  # files of one table may differ in precision
        ends = outcomes.group_by("stock_id", "date_id").agg(low=value.min(), high=value.max())
        differing = ends.filter(pl.col("low") != pl.col("high")).sort("date_id", "stock_id")
        for stock, day, low, high in differing.iter_rows():
            raise InputError(
                f"{source}, stock {stock}, day {day}: {name} is both {low:.7g} and {high:.7g}. "
                "It must be the same on all rows of a stock's day."
            )
