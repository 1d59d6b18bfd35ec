"""From a policy's daily sums to its figures, and to a sentence."""

from typing import Any

import numpy as np
import polars as pl

from tapereader.auction.candidates.wording import counted
from tapereader.validation.uncertainty import resampled_interval

LEFT_OUT = (
    "They leave out market impact, queue position and the cost of borrowing, so their dollars are "
    "a ceiling."
)
_DEEDS = {
    "timing": "timing the orders saved",
    "taker": "taking liquidity earned",
    "cross": "trading into the cross earned",
}


def earnings(days: pl.DataFrame, seed: int) -> dict[str, Any]:
    """`days` has each day's orders, unresolved, bp and dollars. Intervals resample those days."""
    traded, orders = days.filter(pl.col("orders") > 0), int(days["orders"].sum())
    bp_low, bp_high = resampled_interval(traded["bp"], traded["orders"], seed)
    a_day = resampled_interval(days["dollars"], np.ones(len(days)), seed)
    figures = {
        "orders": orders,
        "unresolved": int(days["unresolved"].sum()),
        "bp_per_order": float(days["bp"].sum()) / orders if orders else np.nan,
        "bp_low": bp_low,
        "bp_high": bp_high,
        "dollars": float(days["dollars"].sum()),
        "dollars_low": a_day[0] * len(days),
        "dollars_high": a_day[1] * len(days),
    }
    return {name: None if np.isnan(value) else value for name, value in figures.items()}


def dollars_text(dollars: float) -> str:
    """
    >>> dollars_text(-1234.5), dollars_text(-0.2)
    ('-$1,234', '$0')
    """
    sign = "-" if round(dollars) < 0 else ""
    return f"{sign}${abs(dollars):,.0f}"


def earned_text(policy: str, figures: dict[str, Any]) -> str:
    """Such as: taking liquidity earned +0.52 bp per order (+0.10 to +0.94) on 310 orders."""
    if not figures["orders"]:
        return f"{_DEEDS[policy]} nothing, as no order was completed"
    interval = ""
    if figures["bp_low"] is not None:
        interval = f" ({figures['bp_low']:+z.2f} to {figures['bp_high']:+z.2f})"
    return (
        f"{_DEEDS[policy]} {figures['bp_per_order']:+z.2f} bp per order{interval} "
        f"on {counted(figures['orders'], 'order')}"
    )
