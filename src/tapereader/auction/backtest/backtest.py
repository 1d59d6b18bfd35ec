"""Replaying one policy on forecasts, beside the same policy on the wap less the mid."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from tapereader.auction.backtest.earnings import LEFT_OUT, dollars_text, earned_text, earnings
from tapereader.auction.backtest.policies import POLICIES, Policy, wap_less_mid
from tapereader.auction.candidates.candidate import Forecasts
from tapereader.auction.candidates.lineup import Lineup, Models, OutsideForecasts, trained_lineup
from tapereader.auction.candidates.wording import (
    STAND_IN_NOTE,
    days_text,
    has_stand_in_crosses,
    name_text,
)
from tapereader.errors import InputError
from tapereader.market.spec import AuctionSpec
from tapereader.market.target import Target
from tapereader.report.layout import Layout
from tapereader.result import Result
from tapereader.tables import Data, Snapshots, read_snapshots
from tapereader.validation.sums import GroupSums, ratio
from tapereader.validation.uncertainty import resampled_interval
from tapereader.version import __version__

RULE = "wap − mid rule"


def backtest_auction(
    data: Data | Snapshots,
    model: Models | None = None,
    *,
    forecasts: OutsideForecasts | None = None,
    policy: str,
    horizon: int | None = None,
    fee_bp: float = 0.0,
    threshold: float | None = None,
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
        params: `target` says what `forecasts` are of. `seed`, `threads`, `device` and `cluster` are
            accepted too.

    >>> import tapereader as tr
    >>> rows = tr.simulate_auction(stocks=10, days=6)
    >>> foresight = rows.with_columns(forecast="target")
    >>> tr.backtest_auction(rows, forecasts=foresight, policy="timing")["bp_low"] > 0
    True
    """
    chosen, table = Policy(policy, fee_bp, threshold), read_snapshots(data)
    if "index" in params:
        raise InputError("a backtest is not hedged, so give no index with it.")
    usual_target = "close_price" if policy == "cross" else "wap"
    lineup = trained_lineup(table, model, forecasts, params, usual_target, usual_index="none")
    table, horizon = lineup.table, _holding_time(chosen, lineup, horizon)
    own, rules = {}, {}
    for name, candidate in lineup.candidates.items():
        replay = _Replay(chosen, candidate.target, table.spec, horizon)
        batches = zip(*candidate.map(replay.of_batch, table), strict=True)
        own[name], rules[name] = map(GroupSums.merged, batches)
    record = {
        "data": table.name,
        "rows": len(table),
        "days": len(table.days),
        "stocks": len(table.stocks),
        "simulated": table.origin.simulated,
        "target": lineup.first.target.name,
        "policy": policy,
        "horizon": horizon,
        "fee_bp": fee_bp,
        "threshold": threshold,
        "cutoff": table.spec.cutoff,
        "seed": params.get("seed", 0),
        "version": __version__,
    }
    # Every candidate forecasts the same rows, so the rule's results are the same beside each.
    return _result(lineup, own, next(iter(rules.values())), record)


def _holding_time(policy: Policy, lineup: Lineup, horizon: int | None) -> int | None:
    """In seconds, or None for a position that is held until the cross."""
    target, table = lineup.first.target, lineup.table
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
class _Replay:
    policy: Policy
    target: Target
    spec: AuctionSpec
    horizon: int | None

    def of_batch(self, forecasts: Forecasts) -> tuple[GroupSums, GroupSums]:
        """The sums of the forecasts' orders, and of the rule's on the same rows."""
        block = forecasts.block
        fills = self.policy.fills(block, self.spec, self.horizon)
        own = forecasts.values / self.target.basis_point
        rule = np.where(np.isnan(own), np.nan, wap_less_mid(block, fills))
        keys = {"day": block.day, "second": block.second, "stock": block.stock}
        return (
            GroupSums.of(keys, self.policy.results(block, fills, own)),
            GroupSums.of(keys, self.policy.results(block, fills, rule)),
        )


def _result(
    lineup: Lineup, own: dict[str, GroupSums], rule: GroupSums, record: dict[str, Any]
) -> Result:
    table, seed, every = lineup.table, record["seed"], own | {RULE: rule}
    figures = {name: earnings(sums["day"], seed) for name, sums in every.items()}
    tables = {
        "results": pl.DataFrame([{"recipe": name, **it} for name, it in figures.items()]).cast(
            {pl.Null: pl.Float64}
        ),
        "comparison": _comparison(every, seed),
        **{
            f"by_{by}": pl.concat(_breakdown(name, it, by, table) for name, it in every.items())
            for by in ("day", "second", "stock")
        },
    }
    stand_in = has_stand_in_crosses(lineup.first.target, table)
    shared = {name: record[name] for name in ("policy", "target", "horizon", "fee_bp", "days")}
    shared |= {"simulated": record["simulated"], "stand_in_crosses": stand_in}
    summary = {
        name: {**figures[name], **shared, "wap_mid_rule": figures[RULE]}
        | {
            part: rows.filter(recipe=name).drop("recipe").to_dicts()
            for part, rows in tables.items()
            if part != "results"
        }
        for name in own
    }
    return Result(
        "auction backtest",
        _headline(lineup, figures, record, stand_in),
        next(iter(summary.values())) if lineup.is_single else summary,
        tables,
        ("results", "comparison"),
        _notes(lineup, figures[RULE], record, stand_in),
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
    days = days_text(record["days"], record["simulated"]) + " with stand-in crosses" * stand_in
    sentences = [
        f"On {days}, {earned_text(record['policy'], first)}, or {dollars_text(first['dollars'])} "
        "at the quoted sizes.",
        f"It acted on forecasts of {lineup.first.target.description}, from {name_text(name)}.",
    ]
    for other, it in others:
        whose = f"the {RULE}" if other == RULE else name_text(other)
        if it["orders"]:
            sentences.append(f"With {whose}, {earned_text(record['policy'], it)}.")
        else:
            sentences.append(f"With {whose}, no order was completed.")
    return " ".join(sentences)


def _notes(
    lineup: Lineup, rule: dict[str, Any], record: dict[str, Any], stand_in: bool
) -> tuple[str, ...]:
    notes = [*lineup.notes, *[STAND_IN_NOTE] * stand_in]
    notes += ["The data is simulated."] * record["simulated"]
    if not rule["orders"] and record["threshold"] is None and record["policy"] != "timing":
        notes.append(
            f"The wap lies between the quotes, so the {RULE} never passes the default threshold. "
            "Give a lower one to see it trade."
        )
    return (
        *notes,
        f"Results are in basis points of the mid, not hedged, with a fee of {record['fee_bp']:g} "
        f"bp on each fill. {LEFT_OUT} Intervals are 95%, from resampling days.",
    )


def _layout(result: Result) -> Layout:
    # Imported here, so that Matplotlib loads only when a report is asked for.
    from tapereader.auction.backtest.pages import backtest_page

    return backtest_page(result)
