"""What a plan's result says to the head of a desk."""

from __future__ import annotations

from typing import Any

import polars as pl

from tapereader.auction.backtest.earnings import dollars_text
from tapereader.auction.candidates.wording import counted, data_notes, days_text
from tapereader.auction.plan.fills import DESK
from tapereader.auction.plan.replay import PLAN, USUAL
from tapereader.market.tickers import named

_IMPACT = (
    "Our own impact on the cross is not modelled: shares sent there get the recorded close, and "
    "do not add to its size. At the quotes, each further quoted size fills one spread worse. "
    "Fees are left out."
)
_STAND_INS = (
    "The closing sizes are stand-ins, each day's last matched size, and not the real crosses. "
    "Breaches of the cap are counted against them."
)


def headline(summary: dict[str, Any]) -> str:
    days = days_text(summary["days"], summary["simulated"])
    planned, scored = (counted(summary[name], "order") for name in ("planned", "scored"))
    if not summary["scored"]:
        return (
            f"The plan covers {planned} on {days}, but none can be scored, for want of a close, "
            "a quote or the time to finish."
        )
    rules, saving = summary["rules"], summary["saving"]
    sentences = []
    if DESK in rules:
        sentences.append(
            f"Against the usual rule, the desk {_saved_text(saving[DESK])} on "
            f"{counted(rules[DESK]['orders'], 'order')} over {days}."
        )
        sentences.append(f"On {scored}, the plan would have {_saved_text(saving[PLAN])}.")
    else:
        sentences.append(
            f"Against the usual rule, the plan {_saved_text(saving[PLAN])} on {scored} over {days}."
        )
    plan, usual = rules[PLAN], rules[USUAL]
    sentences.append(
        f"Its cost against the close was {plan['cost_bp']:z.2f} bp, and the usual rule's "
        f"{usual['cost_bp']:z.2f} bp."
    )
    if plan["breach_rate"] is not None:
        sentences.append(
            f"It breached the cap on {plan['breach_rate']:.0%} of orders, and the usual rule on "
            f"{usual['breach_rate']:.0%}."
        )
    left_out = summary["orders"] - summary["planned"]
    if left_out:
        sentences.append(f"{counted(left_out, 'order')} could not be planned.")
    return " ".join(sentences)


def notes(
    summary: dict[str, Any],
    tables: dict[str, pl.DataFrame],
    is_scored: pl.Series,
    without_crosses: int,
) -> tuple[str, ...]:
    """`without_crosses` counts the orders whose stock has no earlier cross in the data."""
    orders = tables["orders"]
    is_planned = orders["unfilled"].is_not_null()
    is_unfilled = orders["unfilled"] > 0
    cases = {
        "Not planned": orders.filter(~is_planned),
        "Left unfilled by a halt, and not scored": orders.filter(is_unfilled),
        "Not scored, for want of a close or a quote": orders.filter(~is_scored & ~is_unfilled),
        "Planned by a fallback rule": orders.filter(is_planned).drop_nulls("note"),
    }
    if DESK in tables:
        filled, ordered = pl.col("filled_shares"), pl.col("shares")
        fills = {
            "Without fills, and left out of the desk's figures": filled == 0,
            "Filled in part, and scored on that part": (filled > 0) & (filled < ordered),
            "Overfilled by the desk": filled > ordered,
        }
        cases |= {case: tables[DESK].filter(applies) for case, applies in fills.items()}
    sentences = [_IMPACT]
    if summary["stand_in_crosses"]:
        sentences.append(_STAND_INS)
    sentences += data_notes(summary["simulated"])
    sentences += [f"{case}: {_named_orders(own)}." for case, own in cases.items() if len(own)]
    if orders["note"].is_not_null().any():
        sentences.append("In the table of orders, the column note says why.")
    if without_crosses and summary["scored"]:
        sentences.append(
            f"For {counted(without_crosses, 'order')}, the data has no earlier cross, so the usual "
            "rule went by the shares matched at the cutoff. Give the earlier days too."
        )
    if not summary["timed"]:
        sentences.append("No mid model was given, so only the quotes timed the trades.")
    if summary["scored"]:
        units = "days" if summary["days"] > 1 else "stocks, and so leave out how days differ"
        sentences.append(
            f"Costs are weighted by dollars. Intervals are 95%, from resampling {units}."
        )
    return tuple(sentences)


def _saved_text(saving: dict[str, Any]) -> str:
    """Such as: saved 1.52 bp, or $3,100 (95% interval +1.10 to +1.94 bp)."""
    verb = "lost" if saving["bp"] < 0 else "saved"
    amount = f"{verb} {abs(saving['bp']):.2f} bp, or {dollars_text(abs(saving['dollars']))}"
    if saving["bp_low"] is None:
        return f"{amount} (one stock's day gives no interval)"
    return f"{amount} (95% interval {saving['bp_low']:+z.2f} to {saving['bp_high']:+z.2f} bp)"


def _named_orders(orders: pl.DataFrame) -> str:
    names = [f"{order_id} ({symbol})" for order_id, symbol in orders["order_id", "symbol"].rows()]
    return f"order {names[0]}" if len(names) == 1 else f"orders {named(names)}"
