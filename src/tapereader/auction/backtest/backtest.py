"""Replaying one policy on forecasts, beside the same policy on forecasts that are free."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tapereader.auction.backtest.earnings import LEFT_OUT, dollars_text, earned_text, earnings
from tapereader.auction.backtest.fills import Fills
from tapereader.auction.backtest.policies import POLICIES, Policy
from tapereader.auction.candidates import wording
from tapereader.auction.candidates.candidate import days_before, warn_of_first
from tapereader.auction.candidates.forecast_columns import ForecastColumns
from tapereader.auction.candidates.lineup import (
    Lineup,
    Models,
    OutsideForecasts,
    read_known,
    trained_lineup,
)
from tapereader.errors import InputError
from tapereader.market.spec import AuctionSpec
from tapereader.report.layout import PageLayout
from tapereader.result import Result
from tapereader.tables import Data, Day, Snapshots
from tapereader.tables.cutoff import rules_on
from tapereader.validation.sums import GroupSums, ratio
from tapereader.validation.uncertainty import resampled_interval
from tapereader.version import __version__


class Rule(NamedTuple):
    """A forecast that needs no model: the mid moves to the row's `price`."""

    name: str
    key: str
    price: str


_WAP_RULE = Rule("wap − mid rule", "wap_mid_rule", "wap")
_REFERENCE_RULE = Rule("reference − mid rule", "reference_mid_rule", "reference_price")


def backtest_auction(
    data: Data | Snapshots,
    model: Models | None = None,
    *,
    forecasts: OutsideForecasts | None = None,
    policy: str,
    horizon: int | None = None,
    fee_bp: float = 0.0,
    threshold: float | None = None,
    first: Day | None = None,
    last: Day | None = None,
    sizes: str | None = None,
    **params: Any,
) -> Result:
    """What acting on forecasts would have earned at the quoted prices.

    Args:
        data: The snapshots to trade on.
        model: A fitted `AuctionForecaster`, a list of loaded ones, or a dict of names and
            forecasters. Only days that no model has trained on are used.
        forecasts: Forecasts made elsewhere, as a table of the key columns and `forecast`, or a dict
            of names and such tables.
        policy: How to act on a forecast: "taker", "timing" or "cross".
        horizon: The seconds until a position is closed. None takes the target's horizon.
        fee_bp: The fee on each fill, in basis points. A rebate is negative.
        threshold: Act only on forecasts larger than this, in basis points. None takes the cost of a
            trade.
        first: The first day to trade. Earlier days are still read for what a forecast may know.
        last: The last day to trade.
        sizes: The unit of the rows' sizes: "dollars" or "shares". None takes the forecasters' own
            `sizes`, or else dollars.
        params: `target` says what `forecasts` are of. `checks`, `seed`, `threads`, `device` and
            `cluster` are accepted too.

    >>> import tapereader as tr
    >>> rows = tr.simulate_auction(stocks=10, days=6)
    >>> foresight = rows.with_columns(forecast="target")
    >>> tr.backtest_auction(rows, forecasts=foresight, policy="timing")["bp_low"] > 0
    True
    """
    chosen, known = Policy(policy, fee_bp, threshold), read_known(data, sizes, model)
    if "index" in params:
        raise InputError("a backtest is not hedged, so give no index with it.")
    usual_target = "close_price" if policy == "cross" else "wap"
    table = known.between(first, last)
    lineup = trained_lineup(known, table, model, forecasts, params, usual_target, "none")
    table, horizon = lineup.table, _holding_time(chosen, lineup, horizon)
    rules = (_WAP_RULE, _REFERENCE_RULE) if policy == "cross" else (_WAP_RULE,)
    own, of_rules, unusual = dict[str, GroupSums](), dict[str, GroupSums](), list[str | None]()
    for name, candidate in lineup.candidates.items():
        ready = candidate.trained(table.on_days([])).knowing(days_before(known, table))
        # The rules trade the first candidate's rows, which the others forecast too.
        trader = _Trader(
            chosen, ready.target.basis_point, table.spec, horizon, () if own else rules
        )
        batches, warnings = zip(*ready.map(trader.of_batch, table), strict=True)
        own[name], *beside = map(GroupSums.merged, zip(*batches, strict=True))
        unusual += warnings
        of_rules |= {rule.name: sums for rule, sums in zip(trader.rules, beside, strict=True)}
    warn_of_first(unusual)
    record = {
        "data": table.name,
        "rows": len(table),
        "days": len(table.days),
        "stocks": len(table.stocks),
        "simulated": table.origin.simulated,
        "target": lineup.target.name,
        "policy": policy,
        "horizon": horizon,
        "fee_bp": fee_bp,
        "threshold": threshold,
        "cutoff": rules_on(table, int(table.days[-1]))[0].cutoff,
        "seed": params.get("seed", 0),
        "version": __version__,
    }
    return _result(lineup, own | of_rules, rules, record)


def _holding_time(policy: Policy, lineup: Lineup, horizon: int | None) -> int | None:
    """In seconds, or None for a position that is held until the cross."""
    target, table = lineup.target, lineup.table
    if target.exit != POLICIES[policy.name]:
        wanted = "close_price" if policy.name == "cross" else "a move, wap or mid"
        raise InputError(
            f'policy "{policy.name}" needs forecasts of {wanted}, and these are of '
            f"{target.description}."
        )
    if target.horizon is None:
        if horizon is not None:
            raise InputError('policy "cross" holds until the cross, so give no horizon with it.')
        return None
    horizon, spec = target.horizon if horizon is None else horizon, table.spec
    if horizon % spec.step or not 0 < horizon <= spec.last_second:
        raise InputError(
            f"the horizon is {horizon} s. For {table.name} it must be a multiple of {spec.step}, "
            f"and at most its last second, {spec.last_second}."
        )
    return horizon


@dataclass(frozen=True)
class _Trader:
    policy: Policy
    basis_point: float
    spec: AuctionSpec
    horizon: int | None
    rules: tuple[Rule, ...]

    def of_batch(self, forecasts: ForecastColumns) -> tuple[list[GroupSums], str | None]:
        """The sums of the forecasts' orders, then of each rule's on those rows; and any warning."""
        block, fills = forecasts.block, Fills.of(forecasts, self.spec, self.horizon)
        views = [forecasts.values / self.basis_point]
        for rule in self.rules:
            view = fills.in_bp(block.numbers(rule.price) - fills.mid)
            views.append(np.where(np.isnan(forecasts.values), np.nan, view))
        keys = {"day": block.day, "second": block.second, "stock": block.stock}
        sums = [GroupSums.of(keys, self.policy.results(block, fills, view)) for view in views]
        return sums, forecasts.warning


def _result(
    lineup: Lineup, every: dict[str, GroupSums], rules: tuple[Rule, ...], record: dict[str, Any]
) -> Result:
    table, seed = lineup.table, record["seed"]
    figures = {name: earnings(sums["day"], seed) for name, sums in every.items()}
    results = pl.DataFrame([{"recipe": name, **earned} for name, earned in figures.items()])
    tables = {
        "results": results.cast({pl.Null: pl.Float64}),
        "comparison": _comparison(every, seed),
    }
    for by in ("day", "second", "stock"):
        parts = [_breakdown(name, sums, by, table) for name, sums in every.items()]
        tables[f"by_{by}"] = pl.concat(parts)
    stand_in = wording.has_stand_in_crosses(lineup.target, table)
    shared = {name: record[name] for name in ("policy", "target", "horizon", "fee_bp", "days")}
    shared |= {"simulated": record["simulated"], "stand_in_crosses": stand_in}
    for rule in (_WAP_RULE, _REFERENCE_RULE):
        shared[rule.key] = figures[rule.name] if rule in rules else None
    summary = {
        name: {**figures[name], **shared}
        | {
            part: rows.filter(recipe=name).drop("recipe").to_dicts()
            for part, rows in tables.items()
            if part != "results"
        }
        for name in lineup.candidates
    }
    return Result(
        "auction backtest",
        _headline(lineup, figures, record, stand_in),
        next(iter(summary.values())) if lineup.is_single else summary,
        tables,
        ("results", "comparison"),
        _notes(lineup, figures[_WAP_RULE.name], record, stand_in),
        record,
        _layout,
    )


def _breakdown(name: str, sums: GroupSums, by: str, table: Snapshots) -> pl.DataFrame:
    rows = sums[by]
    key, more = rows[by], {}
    if by == "day":
        key, more = table.calendar.written(key), {"cumulative_dollars": pl.col("dollars").cum_sum()}
    elif by == "stock":
        key = table.stocks.gather(key).alias("stock_id")
    return rows.select(
        pl.lit(name).alias("recipe"),
        key,
        "orders",
        "unresolved",
        ratio("bp", "orders").alias("bp_per_order"),
        "dollars",
        **more,
    )


def _comparison(every: dict[str, GroupSums], seed: int) -> pl.DataFrame:
    """Each one's dollars a day less each later one's, paired by day. Above zero is better."""
    rows = []
    for name, other in combinations(every, 2):
        more = every[name]["day"]["dollars"] - every[other]["day"]["dollars"]
        rows.append((name, other, more.mean(), *resampled_interval(more, [1] * len(more), seed)))
    return pl.DataFrame(
        rows,
        ["recipe", "against", "more_dollars_a_day", "dollars_low", "dollars_high"],
        orient="row",
    )


def _headline(
    lineup: Lineup, figures: dict[str, dict[str, Any]], record: dict[str, Any], stand_in: bool
) -> str:
    (name, first), *others = figures.items()
    days, policy = wording.days_text(record["days"], record["simulated"]), record["policy"]
    if stand_in:
        days += " with stand-in crosses"
    sentences = [f"On {days}, {earned_text(policy, first)}."]
    if first["orders"]:
        sentences.append(
            f"That is {dollars_text(first['dollars'])} at the quoted sizes, which is a ceiling: "
            "it takes every quote in full, and moves no price."
        )
    source = wording.name_text(name)
    sentences.append(f"It acted on forecasts of {lineup.target.description}, from {source}.")
    for other, earned in others:
        whose = wording.name_text(other) if other in lineup.candidates else f"the {other}"
        outcome = earned_text(policy, earned) if earned["orders"] else "no order was completed"
        sentences.append(f"With {whose}, {outcome}.")
    return " ".join(sentences)


def _notes(
    lineup: Lineup, wap_rule: dict[str, Any], record: dict[str, Any], stand_in: bool
) -> tuple[str, ...]:
    table, horizon = lineup.table, record["horizon"]
    notes = [*lineup.notes, *wording.data_notes(record["simulated"], stand_in)]
    if horizon is None:
        rules = (rules_on(table, day) for day in table.day_rows)
        closed = sum(spec.last_before_cutoff(delay) is None for spec, delay in rules)
        if closed:
            notes.append(
                f"On {wording.counted(closed, 'day')}, Nasdaq's rules of the time took no on-close "
                "order after the first row, so none was placed."
            )
    else:
        last_learnt = wording.last_with_outcome(lineup.target, table.spec, table.columns)
        if last_learnt < table.spec.last_second - horizon:
            notes.append(wording.unlearnt_note(last_learnt))
    if not wap_rule["orders"] and record["threshold"] is None and record["policy"] != "timing":
        notes.append(
            f"The wap lies between the quotes, so the {_WAP_RULE.name} never passes the default "
            "threshold. Give a lower one to see it trade."
        )
    return (
        *notes,
        f"Results are in basis points of the mid, not hedged, with a fee of {record['fee_bp']:g} "
        f"bp on each fill. {LEFT_OUT} Intervals are 95%, from resampling days.",
    )


def _layout(result: Result) -> PageLayout:
    # Imported here, so that Matplotlib loads only when a report is asked for.
    from tapereader.auction.backtest.pages import backtest_page

    return backtest_page(result)
