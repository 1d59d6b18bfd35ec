"""What the desk really did, set beside each order."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from tapereader.execution.orders import DeskTable
from tapereader.io.tabular.dates import Calendar

DESK = "desk"
# No fill of the day is this many times the close, or this far below: it is in another unit.
_FURTHEST_PRICE = 5


def matched_fills(fills: DeskTable, orders: pl.DataFrame, calendar: Calendar) -> DeskTable:
    """The fills with the `place` of their orders. Each must be of exactly one."""
    fills.require_days_like(calendar)
    key = ["order_id", "day"] if fills.calendar else ["order_id"]
    places = (
        orders.cast({"order_id": pl.String})
        .group_by(key)
        .agg(pl.first("place"), namesakes=pl.len(), order_day=pl.first("day"))
    )
    rows = fills.rows.join(places, key, "left", maintain_order="left")
    fills = replace(fills, rows=rows)
    fills.refuse(rows["place"].is_null(), "no order of that day has the order_id {order_id}.")
    fills.refuse(
        rows["namesakes"] > 1,
        "orders of several days have the order_id {order_id}. Add a column date to the fills.",
    )
    return fills


def with_fills(orders: pl.DataFrame, fills: DeskTable) -> pl.DataFrame:
    """The orders, with the shares that the desk did, those in the cross, and their dollars."""
    rows = fills.rows.join(orders["place", "close"], "place", "left", maintain_order="left")
    is_latest = rows.select(pl.struct("order_day", "fill_id").is_last_distinct()).to_series()
    ratio = rows["price"] / rows["close"]
    replace(fills, rows=rows).refuse(
        is_latest & ((ratio > _FURTHEST_PRICE) | (ratio < 1 / _FURTHEST_PRICE)),
        "price is {price:g}, and the stock closed at ${close:,.2f}. Give prices in dollars.",
    )
    shares = pl.col("shares")
    sums = {
        f"{DESK}_shares": shares.sum(),
        f"{DESK}_moc": shares.filter("is_moc").sum(),
        f"{DESK}_value": (shares * pl.col("price")).sum(),
    }
    done = rows.filter(is_latest).group_by("place").agg(**sums)
    joined = orders.join(done, "place", "left", maintain_order="left")
    return joined.with_columns(pl.col(list(sums)).fill_null(0))
