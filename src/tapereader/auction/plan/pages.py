"""The page of a plan, which with fills is the morning report."""

from typing import Any

import polars as pl

from tapereader.auction.backtest.earnings import dollars_text
from tapereader.auction.candidates.wording import counted
from tapereader.auction.plan.fills import DESK
from tapereader.auction.plan.replay import PLAN, USUAL
from tapereader.report.canvas import Scale
from tapereader.report.cells import number
from tapereader.report.layout import Chart, PageLayout, Section, Tile
from tapereader.report.line_charts import by_recipe, clock_chart, line_chart
from tapereader.report.row_charts import bar_chart, interval_chart
from tapereader.result import Result

_COST = Scale("Cost against the close (bp)")
_TERMS = (
    (
        "usual_rule",
        "Send the cap times the lowest decile of the stock's last 20 crosses to the cross, and "
        "slice the rest evenly.",
    ),
    ("all_in_cross", "Send everything to the cross, whatever the cap."),
    ("even_slices", "Trade everything at the quotes, in even slices from 15:50."),
    ("cost_bp", "What was paid above the close, or received below it. Lower is better."),
    ("arrival_cost_bp", "The same against the mid at 15:50."),
    ("cross_share", "The part of the shares that was done in the cross."),
    ("breach", "The stock's orders together were more of the recorded cross than the cap."),
    ("size, timing", "The plan's saving from its shares in the cross, and from pacing the rest."),
    ("forecast_cross_shares", "The model's forecast of the cross, just before the cutoff."),
    (
        "low_cross_shares",
        "The size that the cap was applied to. It is a low quantile of the forecast.",
    ),
    (
        "recorded_cross_shares",
        "The data's cross. Where real closing sizes cannot be had, as for Optiver's data, they "
        "are stand-ins: the last matched size.",
    ),
    ("price, close", "The order's mean price and the cross's, in dollars."),
)


def plan_page(result: Result) -> PageLayout:
    tables, has_fills = result.tables, DESK in result["rules"]
    sections = [Section("What was done?", [_progress_chart(result), _stocks_chart(result)])]
    if result["scored"]:
        sections.insert(0, Section("What was saved?", _saving_charts(result)))
    return PageLayout(
        "Morning report" if has_fills else "Plan for the close",
        _tiles(result, DESK if has_fills else PLAN) if result["scored"] else [],
        sections,
        [name for name in ("rules", "saving", DESK, "orders", "by_day") if name in tables],
        _TERMS,
    )


def _tiles(result: Result, rule: str) -> list[Tile]:
    saving, own, usual = result["saving"][rule], result["rules"][rule], result["rules"][USUAL]
    in_bp, in_dollars = _intervals(saving)
    return [
        Tile(f"{saving['bp']:+z.2f} bp", f"saved by the {rule} against the usual rule", in_bp),
        Tile(dollars_text(saving["dollars"]), f"on {counted(own['orders'], 'order')}", in_dollars),
        Tile(
            f"{own['cross_share']:.0%}",
            "done in the cross",
            f"the usual rule: {usual['cross_share']:.0%}",
        ),
        Tile(
            number(own["breach_rate"], ".0%"),
            "of orders breached the cap",
            f"the usual rule: {number(usual['breach_rate'], '.0%')}",
        ),
    ]


def _intervals(saving: dict[str, Any]) -> tuple[str, str]:
    if saving["bp_low"] is None:
        return ("one stock's day gives no interval",) * 2
    low, high = (dollars_text(saving[end]) for end in ("dollars_low", "dollars_high"))
    return (
        f"95% interval {saving['bp_low']:+z.2f} to {saving['bp_high']:+z.2f}",
        f"95% interval {low} to {high}",
    )


def _saving_charts(result: Result) -> list[Chart]:
    tables = result.tables
    charts = [
        interval_chart(
            "Saving against the usual rule",
            "Right of zero is better. Size and timing add up to the plan's saving.",
            tables["saving"].select("saved_by", pl.col("bp").alias("saving"), "bp_low", "bp_high"),
            Scale("Saving (bp)"),
            "Saved by",
        ),
        bar_chart(
            "Cost of each rule",
            "Shorter is better. Everything in the cross costs nothing here, but ignores the cap.",
            tables["rules"].select(pl.col("rule").str.replace_all("_", " "), "cost_bp"),
            _COST,
            "Rule",
        ),
    ]
    days = tables["by_day"].rename({"saved_by": "recipe"})
    if result["days"] > 1:
        charts.append(
            line_chart(
                "Cumulative saving",
                "A straight climb is a steady saving; a step is owed to a few days.",
                by_recipe(days, "day", "cumulative_dollars"),
                Scale("Trading day"),
                Scale("Dollars"),
                ("the usual rule", 0.0),
                days["day"],
            )
        )
    return charts


def _progress_chart(result: Result) -> Chart:
    sent = result.tables["by_second"]
    names = {"sent to the cross": "moc_share", "traded at the quotes": "market_share"}
    return clock_chart(
        "The plan through the close",
        "How much of all the orders' shares had gone each way.",
        {name: (sent["second"], 100 * sent[column]) for name, column in names.items()},
        Scale("Shares sent (%)"),
        result.record["cutoff"],
    )


def _stocks_chart(result: Result) -> Chart:
    outside = 100 * pl.sum("market_shares") / pl.sum("shares")
    planned = result.tables["orders"].drop_nulls("market_shares")
    return bar_chart(
        "Shares that the cross could not take",
        "These pay the spread. A long bar means large orders for that stock's cross.",
        planned.group_by("symbol", maintain_order=True).agg(outside),
        Scale("Traded at the quotes (%)"),
    )
