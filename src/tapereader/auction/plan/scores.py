"""Each rule's cost on each order, and those costs summed with their intervals."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from tapereader.auction.plan.fills import DESK
from tapereader.auction.plan.replay import ALL_IN_CROSS, EVEN, PLAN, SIZE_ONLY, USUAL, order_set_of
from tapereader.market.prices import BASIS_POINTS
from tapereader.validation.uncertainty import resampled_interval

# Shares that are exactly at the cap must not breach it by rounding.
_SHARE_TOLERANCE = 1e-6


def order_costs(orders: pl.DataFrame) -> pl.DataFrame:
    """A row for each rule and order, with its `shares`, `moc`, mean `price`, costs and `breach`.

    `cost` and `arrival_cost` are dollars, against the close and the first mid, and `value` is the
    shares at the close. An order `is_scored` if every rule finished it, and at known prices.
    """
    order_set, close = order_set_of(orders), pl.col("close")
    done = pl.col(f"{PLAN}_moc") + pl.col("market_shares")
    is_scored = (done == pl.col("shares")) & (close + pl.col("arrival")).is_not_null()
    sign = pl.when("is_buy").then(1).otherwise(-1)
    rules = [PLAN, USUAL, ALL_IN_CROSS, EVEN, SIZE_ONLY]
    frames = []
    for rule in [DESK, *rules] if f"{DESK}_moc" in orders else rules:
        moc = pl.col(f"{rule}_moc")
        if rule == DESK:
            shares, dollars = pl.col(f"{DESK}_shares"), pl.col(f"{DESK}_value")
        else:
            shares = done if rule == PLAN else pl.col("shares")
            dollars = pl.col(f"{rule}_traded") + pl.when(moc > 0).then(moc * close).otherwise(0)
        counted = pl.Series(order_set.counted_against_cap(orders[f"{rule}_moc"].to_numpy()))
        excess = counted - pl.col("max_share") * pl.col("cross_shares")
        frames.append(
            orders.select(
                "place",
                "day",
                "stock",
                rule=pl.lit(rule),
                is_scored=is_scored & (shares > 0),
                shares=shares,
                moc=moc,
                price=pl.when(shares > 0).then(dollars / shares),
                value=shares * close,
                arrival_value=shares * pl.col("arrival"),
                cost=sign * (dollars - shares * close),
                arrival_cost=sign * (dollars - shares * pl.col("arrival")),
                breach=pl.when(excess.is_not_null()).then((excess > _SHARE_TOLERANCE) & (moc > 0)),
            )
        )
    cost_bp = pl.when("is_scored").then(BASIS_POINTS * pl.col("cost") / pl.col("value"))
    return pl.concat(frames).with_columns(cost_bp=cost_bp)


def in_bp(dollars: str, of: str = "value") -> pl.Expr:
    """The sum of a column of dollars, in basis points of the sum of another."""
    return (BASIS_POINTS * pl.sum(dollars) / pl.sum(of)).fill_nan(None)


def rule_figures(costs: pl.DataFrame) -> pl.DataFrame:
    """A row for each rule, over the orders that are scored."""
    scored = costs.filter("is_scored", pl.col("rule") != SIZE_ONLY)
    return scored.group_by("rule", maintain_order=True).agg(
        orders=pl.len().cast(pl.Int64),
        cost_bp=in_bp("cost"),
        cost_dollars=pl.sum("cost"),
        arrival_cost_bp=in_bp("arrival_cost", "arrival_value"),
        cross_share=pl.sum("moc") / pl.sum("shares"),
        breaches=pl.when(pl.count("breach") > 0).then(pl.sum("breach").cast(pl.Int64)),
        breach_rate=pl.mean("breach"),
    )


def savings(costs: pl.DataFrame, rule: str, against: str) -> pl.DataFrame:
    """For each scored order, the dollars that `rule` saved on the shares that it did."""
    own, other = (costs.filter(rule=name) for name in (rule, against))
    saved = other["cost"] * own["shares"] / other["shares"] - own["cost"]
    return own.select("day", "stock", "value", saved=saved).filter(own["is_scored"])


def saving_figures(saved: pl.DataFrame) -> dict[str, Any]:
    """The whole saving, with a 95% interval from resampling days, or a single day's stocks."""
    unit = "day" if saved["day"].n_unique() > 1 else "stock"
    sums = saved.group_by(unit).agg(pl.sum("saved", "value")).sort(unit)
    value, dollars = float(sums["value"].sum()), float(sums["saved"].sum())
    low, high = resampled_interval(sums["saved"], sums["value"])
    figures = {
        "bp": BASIS_POINTS * dollars / value if value else np.nan,
        "bp_low": BASIS_POINTS * low,
        "bp_high": BASIS_POINTS * high,
        "dollars": dollars if value else np.nan,
        "dollars_low": low * value,
        "dollars_high": high * value,
    }
    return {name: None if np.isnan(figure) else figure for name, figure in figures.items()}
