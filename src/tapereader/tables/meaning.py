"""What no market can give, in a table or in a live instant. One wild or crossed quote is real."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.tables.snapshot_block import SnapshotBlock
from tapereader.tables.snapshot_layout import PRICES
from tapereader.tables.units import is_far

CROSS = ("cross_price", "cross_size")  # the same on all rows of a stock's day
# One stock can do anything, and so can one of two.
FEWEST_STOCKS = 3
# Real far prices pass three times the wap for a stock or two, and never for most.
OTHER_UNIT_OF_PRICE = 3.0
# Real bids almost never equal their asks. Rounding to float16 makes a quarter or more of them.
_MOST_LOCKED, _FEWEST_ROWS, _SAMPLED_ROWS = 0.05, 10, 200
FLOAT16 = (
    "bid_price equals ask_price, as prices have only the three decimals of float16. Use the "
    "original values, in float32 or wider."
)


class Fault(NamedTuple):
    """Which rows are impossible, in which columns, and why."""

    rows: np.ndarray
    columns: tuple[str, ...]
    reason: str


def in_most(block: SnapshotBlock, is_so: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each row, whether most of its instant's rows that count are so, of at least three."""
    starts = block.instant_edges[:-1]
    so, counted = np.add.reduceat([is_so & counts, counts], starts, axis=1, dtype=np.int64)
    return ((counted >= FEWEST_STOCKS) & (2 * so > counted))[block.instant]


def impossible_instants(block: SnapshotBlock) -> Iterator[Fault]:
    """The instants at which most stocks are crossed, or have one price in another unit."""
    bid, ask, wap = (block.numbers(name) for name in ("bid_price", "ask_price", "wap"))
    if (bid > ask).any():
        # The book of a halted stock does cross.
        rows = in_most(block, bid > ask, (bid > 0) & (ask > 0) & ~block.halted)
        if rows.any():
            reason = "bid_price is above ask_price for most stocks. Are the two swapped?"
            yield Fault(rows, ("bid_price", "ask_price"), reason)
    names = [name for name in (*PRICES, "cross_price") if name != "wap" and block.has(name)]
    ratios = np.array([block.numbers(name) for name in names]) / wap
    is_other = is_far(ratios, OTHER_UNIT_OF_PRICE)
    for place in np.flatnonzero(is_other.any(axis=1)):
        rows = in_most(block, is_other[place], ratios[place] > 0)
        if rows.any():
            ratio = np.median(ratios[place, rows & is_other[place]])
            reason = (
                f"{names[place]} is about {ratio:.3g} times the wap for most stocks. Give every "
                "price in dollars, or divide every one by its stock's wap at second 0."
            )
            yield Fault(rows, (names[place],), reason)


def rounded_to_float16(rows: pl.DataFrame) -> pl.Series | None:
    """The locked rows, if prices were float16, even if they were since widened or saved as text."""
    is_locked = rows["bid_price"] == rows["ask_price"]
    if len(rows) < _FEWEST_ROWS or is_locked.sum() < _MOST_LOCKED * len(rows):
        return None
    waps = np.unique(rows["wap"].drop_nulls().drop_nans().to_numpy())[:_SAMPLED_ROWS]
    narrow = waps.clip(max=np.finfo(np.float16).max).astype(np.float16)
    as_printed = narrow.astype(str).astype(waps.dtype)
    is_rounded = len(waps) > 1 and ((waps == narrow) | (waps == as_printed)).all()
    return is_locked if is_rounded else None


def distinct_crosses(rows: pl.DataFrame, stock_days: np.ndarray) -> pl.DataFrame:
    """One row of the cross for each number in `stock_days`, and any other that differs from it."""
    crosses = rows.select("stock_id", "date_id", *(name for name in CROSS if name in rows))
    places, last_rows = np.arange(len(rows)), np.empty(stock_days.max() + 1, np.int32)
    last_rows[stock_days] = places
    last = last_rows[stock_days]
    kept = last == places
    for cells in crosses.drop("stock_id", "date_id"):
        values = cells.to_numpy()
        kept |= (values != values[last]) & ~np.isnan(values)
    return crosses.filter(kept)


def check_crosses(crosses: pl.DataFrame, source: str) -> None:
    """A stock has one closing cross a day."""
    for name in crosses.drop("stock_id", "date_id").columns:
        value = pl.col(name).cast(pl.Float32)  # files of one table may differ in precision
        ends = crosses.group_by("stock_id", "date_id").agg(low=value.min(), high=value.max())
        differing = ends.filter(pl.col("low") != pl.col("high")).sort("date_id", "stock_id")
        if len(differing):
            stock, day, low, high = differing.row(0)
            raise InputError(
                f"{source}, stock {stock}, day {day}: {name} is both {low:.7g} and {high:.7g}. "
                "It must be the same on all rows of a stock's day."
            )
