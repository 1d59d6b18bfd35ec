"""The page of a backtest."""

from typing import Any

from tapereader.auction.backtest.earnings import dollars_text
from tapereader.report.canvas import Scale
from tapereader.report.cells import exists, number
from tapereader.report.layout import PageLayout, Section, Tile
from tapereader.report.line_charts import by_recipe, clock_chart, line_chart
from tapereader.report.row_charts import recipes_bar_chart
from tapereader.result import Result

_DAY, _DOLLARS, _PER_ORDER = (
    Scale("Trading day"),
    Scale("Dollars (a ceiling)"),
    Scale("Result per order (bp)"),
)
_EVEN = ("break even", 0.0)
_POLICY_TERMS = {
    "taker": "Past the threshold, buy at the ask and sell at the bid a horizon later, or the "
    "reverse. An order's result is its profit, less two fees.",
    "timing": "On each row a buy and a sell must be filled, now or a horizon later. An order's "
    "result is its saving against filling half now and half later.",
    "cross": "Before the cutoff and past the threshold, buy at the ask or sell at the bid, and "
    "leave in the closing cross. An order's result is its profit, less two fees.",
}
_TERMS = (
    ("orders", "Orders that were placed and have a result."),
    ("unresolved", "Orders that were placed, and whose exit price turned out to be missing."),
    ("bp_per_order", "The mean result, in basis points of the mid at the decision."),
    ("dollars", "A ceiling: the sum of the results if each order took its whole quote, unnoticed."),
    ("wap − mid rule", "The same policy with no model: the forecast is the wap less the mid."),
    ("reference − mid rule", "For the cross, the same with Nasdaq's reference price for the wap."),
)


def backtest_page(result: Result) -> PageLayout:
    tables, policy = result.tables, result.record["policy"]
    days, seconds, cutoff = tables["by_day"], tables["by_second"], result.record["cutoff"]
    over_time = [
        line_chart(
            "Cumulative dollars, at best",
            "A straight climb is a steady profit; a step is owed to a few days.",
            by_recipe(days, "day", "cumulative_dollars"),
            _DAY,
            _DOLLARS,
            _EVEN,
            days["day"],
        ),
        line_chart(
            "Result per order, by day",
            "A day without a point had no order.",
            by_recipe(days, "day", "bp_per_order"),
            _DAY,
            _PER_ORDER,
            _EVEN,
            days["day"],
        ),
    ]
    sources = [
        clock_chart(
            "Result per order, by time",
            "By the time of the decision. Few orders make a jumpy line.",
            by_recipe(seconds, "second", "bp_per_order"),
            _PER_ORDER,
            cutoff,
            _EVEN,
        ),
        clock_chart(
            "Orders by time",
            "How many orders were completed over all days, by the time of the decision.",
            by_recipe(seconds, "second", "orders"),
            Scale("Orders (count)", whole=True),
            cutoff,
        ),
        recipes_bar_chart(
            "Dollars by stock",
            "Stocks to the right of zero made money.",
            tables["by_stock"].select("recipe", "stock_id", "dollars"),
            _DOLLARS,
        ),
    ]
    own, *_, rule = tables["results"].to_dicts()
    return PageLayout(
        f"Closing-auction backtest: {policy}",
        [
            earned_tile("per order", own),
            Tile(
                dollars_text(own["dollars"]), "at best, at the quoted sizes", _dollar_interval(own)
            ),
            Tile(f"{own['orders']:,}", "orders", f"and {own['unresolved']:,} unresolved"),
            earned_tile(f"per order with the {rule['recipe']}", rule),
        ],
        [Section("Is it steady?", over_time), Section("When, and in which stocks?", sources)],
        ("results", "comparison", "by_day", "by_second", "by_stock"),
        ((policy, _POLICY_TERMS[policy]), *_TERMS),
    )


def earned_tile(name: str, figures: dict[str, Any]) -> Tile:
    if not figures["orders"]:
        return Tile("No orders", name, "none was completed")
    detail = "too few days for an interval"
    if exists(figures["bp_low"]):
        detail = f"95% interval {figures['bp_low']:+z.2f} to {figures['bp_high']:+z.2f}"
    return Tile(f"{number(figures['bp_per_order'], '+.2f')} bp", name, detail)


def _dollar_interval(figures: dict[str, Any]) -> str:
    if not exists(figures["dollars_low"]):
        return "too few days for an interval"
    low, high = (dollars_text(figures[end]) for end in ("dollars_low", "dollars_high"))
    return f"95% interval {low} to {high}"
