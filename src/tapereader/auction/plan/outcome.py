"""A plan's `Result`: its tables and figures, and what it says in words."""

from __future__ import annotations

from typing import Any

import polars as pl

from tapereader.auction.plan import wording
from tapereader.auction.plan.fills import DESK
from tapereader.auction.plan.replay import PLAN, SIZE_ONLY, USUAL, Replayed
from tapereader.auction.plan.scores import in_bp, order_costs, rule_figures, saving_figures, savings
from tapereader.execution.orders import MARKET, MOC
from tapereader.execution.planner import fallback_note
from tapereader.report.layout import PageLayout
from tapereader.result import Result
from tapereader.tables import Snapshots

# Each saving is of the first rule against the second. The last two add up to the plan's.
_SAVINGS = {
    DESK: (DESK, USUAL),
    PLAN: (PLAN, USUAL),
    "size": (SIZE_ONLY, USUAL),
    "timing": (PLAN, SIZE_ONLY),
}
# A day's handful of orders is worth printing, and a rehearsal's thousands are not.
_MOST_ORDERS_SHOWN = 30


def plan_result(
    given: pl.DataFrame,
    replayed: Replayed,
    table: Snapshots,
    record: dict[str, Any],
    caveats: dict[str, bool],
) -> Result:
    """`given` has every order, and `replayed` those that had no `problem`."""
    costs = order_costs(replayed.orders)
    saved = {
        name: savings(costs, rule, against)
        for name, (rule, against) in _SAVINGS.items()
        if rule in costs["rule"]
    }
    saving = {name: saving_figures(own) for name, own in saved.items()}
    rules, orders = rule_figures(costs), _orders_table(given, replayed.orders, costs, table)
    children = _children_table(replayed, table)
    tables = {
        "rules": rules,
        "saving": pl.DataFrame(
            [{"saved_by": name, **figures} for name, figures in saving.items()]
        ).cast({pl.Null: pl.Float64}),
        "orders": orders,
        "children": children,
        "by_day": _by_day(saved, table),
        "by_second": _by_second(children, int(replayed.orders["shares"].sum())),
    }
    is_planned = given["problem"].is_null()
    if DESK in saved:
        tables[DESK] = _desk_table(orders.filter(is_planned), costs.filter(rule=DESK))
    unplanned = orders.filter(~is_planned)
    summary = {
        "orders": len(given),
        "planned": len(replayed.orders),
        "scored": len(saved[PLAN]),
        "fallbacks": int((replayed.orders["fallbacks"] > 0).sum()),
        "unfilled": int(orders["unfilled"].sum()),
        "unplanned": unplanned["order_id", "date_id", "symbol", "shares", "note"].to_dicts(),
        "saving": saving,
        "rules": {figures.pop("rule"): figures for figures in rules.to_dicts()},
    }
    summary |= {name: record[name] for name in ("days", "max_share", "risk", "simulated")} | caveats
    shown = ["rules", "saving"] if summary["scored"] else []
    if len(orders) <= _MOST_ORDERS_SHOWN:
        shown.append(DESK if DESK in tables else "orders")
    is_scored = given["place"].is_in(costs.filter("is_scored")["place"].implode())
    return Result(
        "auction plan",
        wording.headline(summary),
        summary,
        tables,
        tuple(shown),
        wording.notes(summary, tables, is_scored, replayed.orders["usual_cross"].null_count()),
        record,
        _layout,
    )


def _children_table(replayed: Replayed, table: Snapshots) -> pl.DataFrame:
    orders = replayed.orders["place", "order_id", "day", "stock"]
    rows = replayed.children.join(orders, "place")
    rows = rows.sort("day", "seconds_in_bucket", ~pl.col("is_moc"), "place")
    return rows.select(
        "order_id",
        stock_id=table.stocks.gather(rows["stock"]),
        date_id=table.calendar.written(rows["day"]),
        seconds_in_bucket="seconds_in_bucket",
        kind=pl.when("is_moc").then(pl.lit(MOC)).otherwise(pl.lit(MARKET)),
        shares="shares",
    )


def _orders_table(
    given: pl.DataFrame, planned: pl.DataFrame, costs: pl.DataFrame, table: Snapshots
) -> pl.DataFrame:
    """Every order, in the order given: what the model said, what was done, and the close."""
    plan, usual = costs.filter(rule=PLAN), costs.filter(rule=USUAL)
    notes = {fallbacks: fallback_note(fallbacks) for fallbacks in planned["fallbacks"].unique()}
    facts = planned.select(
        "place",
        forecast_cross_shares=_whole("likely_cross"),
        low_cross_shares=_whole("low_cross"),
        recorded_cross_shares=_whole("cross_shares"),
        moc_shares=plan["moc"],
        market_shares="market_shares",
        unfilled=pl.col("shares") - plan["shares"],
        price=plan["price"],
        close="close",
        cost_bp=plan["cost_bp"],
        usual_cost_bp=usual["cost_bp"],
        breach=plan["breach"],
        note=pl.col("fallbacks").replace_strict(notes, return_dtype=pl.String),
    )
    rows = given.join(facts, "place", "left", maintain_order="left")
    return rows.select(
        "order_id",
        table.calendar.written(given["day"]).alias("date_id"),
        "symbol",
        pl.when("is_buy").then(pl.lit("buy")).otherwise(pl.lit("sell")).alias("side"),
        "shares",
        "max_share",
        *facts.drop("place", "note").columns,
        note=pl.coalesce("not planned: " + pl.col("problem"), "note"),
    )


def _desk_table(planned: pl.DataFrame, desk: pl.DataFrame) -> pl.DataFrame:
    """For each row of the table of orders that was `planned`, what its fills came to."""
    return planned.select(
        "order_id",
        "date_id",
        "symbol",
        "side",
        "shares",
        filled_shares=desk["shares"],
        moc_shares=desk["moc"],
        price=desk["price"],
        close="close",
        cost_bp=desk["cost_bp"],
        plan_cost_bp="cost_bp",
        breach=desk["breach"],
    )


def _whole(name: str) -> pl.Expr:
    return pl.col(name).round().cast(pl.Int64, strict=False)


def _by_day(saved: dict[str, pl.DataFrame], table: Snapshots) -> pl.DataFrame:
    rows = pl.concat(
        own.group_by("day")
        .agg(orders=pl.len().cast(pl.Int64), bp=in_bp("saved"), dollars=pl.sum("saved"))
        .sort("day")
        .select(pl.lit(name).alias("saved_by"), pl.all(), cumulative_dollars=pl.cum_sum("dollars"))
        for name, own in saved.items()
        if name in (DESK, PLAN)
    )
    return rows.with_columns(day=table.calendar.written(rows["day"]))


def _by_second(children: pl.DataFrame, all_shares: float) -> pl.DataFrame:
    """How much of all the shares the plan had sent each way, by each second that has a child."""
    sent = {
        f"{kind}_share": pl.col("shares").filter(pl.col("kind") == kind).sum() / all_shares
        for kind in (MOC, MARKET)
    }
    rows = children.group_by(second="seconds_in_bucket").agg(**sent).sort("second")
    return rows.with_columns(pl.col(list(sent)).cum_sum())


def _layout(result: Result) -> PageLayout:
    # Imported here, so that Matplotlib loads only when a report is asked for.
    from tapereader.auction.plan.pages import plan_page

    return plan_page(result)
