"""Scores of forecasts. Each is a ratio of sums over rows, so any grouping of rows has them all."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from tapereader.auction.backtest.fills import Fills
from tapereader.auction.candidates.candidate import Forecasts
from tapereader.market.target import Target
from tapereader.validation.sums import GroupSums, ratio
from tapereader.validation.uncertainty import resampled_interval


def score_sums(
    forecasts: Forecasts,
    outcomes: np.ndarray,
    baseline: np.ndarray,
    fills: Fills | None,
    groups: Mapping[str, np.ndarray],
) -> GroupSums:
    """By day, second, stock, decile and each of `groups`, over rows with an outcome and forecast.

    `fills` are those of the trade that the forecasts are about, if they are about a price.
    """
    block = forecasts.block
    kept = ~np.isnan(outcomes + forecasts.values)
    forecast, outcome = ((it - baseline)[kept] for it in (forecasts.values, outcomes))
    ranks = _ranks(block.day[kept], block.instant[kept], forecast, outcome)
    has_interval = ~np.isnan(forecasts.low + forecasts.high)
    terms = {
        "rows": np.ones(len(outcome), bool),
        "error": np.abs(outcome - forecast),
        "baseline_error": np.abs(outcome),
        "zero_error": np.abs(outcomes[kept]),
        "called": forecast * outcome != 0,
        "hits": forecast * outcome > 0,
        "intervals": has_interval[kept],
        "covered": ((forecasts.low <= outcomes) & (outcomes <= forecasts.high))[kept],
        "forecast": forecast,
        "outcome": outcome,
        "forecast_squared": forecast * forecast,
        "forecast_by_outcome": forecast * outcome,
        "rank_product": ranks["rank_product"],
        "rank_weight": ranks["rank_weight"],
        **_trade_terms(ranks["position"], fills, kept, outcome),
    }
    keys = {"day": block.day, "second": block.second, "stock": block.stock, **groups}
    keys = {by: it[kept] for by, it in keys.items()} | {"decile": ranks["decile"]}
    return GroupSums.of(keys, terms)


def scores(sums: pl.DataFrame) -> pl.DataFrame:
    """Each score, for each row of a frame of sums."""
    return pl.DataFrame(_scores({it.name: it.to_numpy() for it in sums}), nan_to_null=True)


def _scores(sums: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    def over(above: str, below: str) -> np.ndarray:
        return sums[above] / np.where(sums[below] > 0, sums[below], np.nan)

    mean, squares = over("forecast", "rows"), sums["forecast_squared"]
    variation = squares - mean * sums["forecast"]
    covariation = sums["forecast_by_outcome"] - mean * sums["outcome"]
    return {
        "rows": sums["rows"],
        "mae": over("error", "rows"),
        "baseline_mae": over("baseline_error", "rows"),
        "zero_mae": over("zero_error", "rows"),
        "gain": 1 - over("error", "baseline_error"),
        # Forecasts that are all the same vary only by rounding, and have no slope.
        "slope": covariation / np.where(variation > 1e-9 * squares, variation, np.nan),
        "hit_rate": over("hits", "called"),
        "rank_correlation": over("rank_product", "rank_weight"),
        "top_less_bottom": over("leg_move", "leg_weight"),
        "after_spread": over("leg_profit", "leg_weight"),
        "band_coverage": over("covered", "intervals"),
    }


def overall(days: pl.DataFrame, seed: int | None = None) -> dict[str, Any]:
    """The scores of these days' sums. With a `seed`, also the gain's interval over days."""
    totals = _scores({it.name: it.to_numpy().sum() for it in days})
    figures = {name: None if np.isnan(it) else it.item() for name, it in totals.items()}
    if seed is None:
        return figures
    saved = days["baseline_error"] - days["error"]
    low, high = resampled_interval(saved, days["baseline_error"], seed)
    leading = {it: figures.pop(it) for it in ("rows", "mae", "baseline_mae", "zero_mae", "gain")}
    return {"days": len(days), **leading, "gain_low": low, "gain_high": high, **figures}


def deciles(sums: GroupSums, target: Target) -> pl.DataFrame:
    """For a price, `realised` is the mid's move, and every column is in basis points."""
    return sums["decile"].select(
        "decile",
        "rows",
        forecast=ratio("forecast", "rows") / target.basis_point,
        realised=ratio("realised", "realised_rows"),
        half_spread=ratio("half_spread", "quoted"),
    )


def _ranks(
    day: np.ndarray, instant: np.ndarray, forecasts: np.ndarray, outcomes: np.ndarray
) -> dict[str, np.ndarray]:
    """Each row's decile in its day, and its part in its instant's rank correlation and portfolio.

    That portfolio is long one unit of the top decile of forecasts, and short one of the bottom.
    """
    rows = pl.DataFrame(
        {"day": day, "instant": instant, "forecast": forecasts, "outcome": outcomes}
    )
    forecast, stocks, place = pl.col("forecast"), pl.col("stocks"), pl.col("place")
    rows = rows.with_columns(
        stocks=pl.len().over("instant").cast(pl.Float64),
        forecast_rank=forecast.rank().over("instant"),
        outcome_rank=pl.col("outcome").rank().over("instant"),
        place=forecast.rank("ordinal").over("instant"),
        decile=((forecast.rank("ordinal") - 1).cast(pl.Int64) * 10 // pl.len()).over("day") + 1,
    )
    a, b = (pl.col(name) - (stocks + 1) / 2 for name in ("forecast_rank", "outcome_rank"))
    rows = rows.with_columns(ab=a * b, aa=a * a, bb=b * b).with_columns(
        pl.col("aa", "bb").sum().over("instant")
    )
    norm = (pl.col("aa") * pl.col("bb")).sqrt()
    # A decile is at least one stock. Where all forecasts tie, there is no top or bottom.
    size = (stocks // 10).clip(1)
    side = (place > stocks - size).cast(pl.Float64) - (place <= size)
    columns = rows.select(
        "decile",
        rank_product=ratio("ab", norm),
        rank_weight=pl.when(norm > 0).then(1 / stocks),
        position=side * (pl.col("aa") > 0) / size,
    )
    return {it.name: it.to_numpy() for it in columns}


def _trade_terms(
    position: np.ndarray, fills: Fills | None, kept: np.ndarray, outcomes: np.ndarray
) -> dict[str, np.ndarray]:
    """What a trader would see: moves of the mid, and profits at the bid and ask.

    Much of the wap's move is its drift back to the mid, which nobody can trade.
    """
    move = profit = spread = np.full(len(position), np.nan)
    if fills is not None:
        buys = np.zeros(len(kept), bool)
        buys[kept] = position > 0
        move, profit, spread = (
            it[kept] for it in (fills.mid_move, fills.profit(buys), fills.spread)
        )
    realised, is_known = outcomes if fills is None else move, ~np.isnan(move)
    return {
        "leg_move": position * move,
        "leg_profit": np.abs(position) * profit,
        "leg_weight": np.abs(position) * is_known / 2,
        "realised": realised,
        "realised_rows": ~np.isnan(realised),
        "half_spread": spread * is_known / 2,
        "quoted": is_known,
    }
