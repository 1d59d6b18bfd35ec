"""Scores of forecasts. Each is a ratio of sums over rows, so any grouping of rows has them all."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tapereader.market.target import Target
from tapereader.validation.sums import GroupSums, ratio
from tapereader.validation.uncertainty import resampled_interval

Scores = dict[str, np.ndarray]

_LEADING = ("rows", "mae", "baseline_mae", "zero_mae", "gain")


def scores(sums: pl.DataFrame, target: Target) -> pl.DataFrame:
    """Each score, for each row of a frame of sums."""
    columns = _Sums({column.name: column.to_numpy() for column in sums})
    return pl.DataFrame(_scores(columns, target.binary), nan_to_null=True)


def overall(days: pl.DataFrame, target: Target, seed: int | None = None) -> dict[str, Any]:
    """The scores of these days' sums. With a `seed`, also the gain's interval over days."""
    sums = _Sums({column.name: column.to_numpy().sum() for column in days})
    totals = _scores(sums, target.binary)
    figures = {name: None if np.isnan(value) else value.item() for name, value in totals.items()}
    if seed is None:
        return figures
    saved = days["baseline_error"] - days["error"]
    low, high = resampled_interval(saved, days["baseline_error"], seed)
    leading = {name: figures.pop(name) for name in _LEADING}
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


@dataclass(frozen=True)
class _Sums:
    """A term that was not summed is empty, and so is every score that rests on it."""

    terms: Mapping[str, np.ndarray]

    @property
    def empty(self) -> np.ndarray:
        return np.full(np.shape(self.terms["rows"]), np.nan)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.terms.get(name, self.empty)

    def over(self, above: str, below: str) -> np.ndarray:
        return self[above] / _above_zero(self[below])


def _scores(sums: _Sums, binary: bool) -> Scores:
    mean, squares = sums.over("forecast", "rows"), sums["forecast_squared"]
    variation = squares - mean * sums["forecast"]
    covariation = sums["forecast_by_outcome"] - mean * sums["outcome"]
    error, baseline_error = sums.over("error", "rows"), sums.over("baseline_error", "rows")
    brier, baseline_brier = (error, baseline_error) if binary else _briers_of_p_up(sums)
    return {
        "rows": sums["rows"],
        "mae": sums.empty if binary else error,
        "baseline_mae": sums.empty if binary else baseline_error,
        "zero_mae": sums.empty if binary else sums.over("zero_error", "rows"),
        "gain": 1 - sums.over("error", "baseline_error"),
        # Forecasts that are all the same vary only by rounding, and have no slope.
        "slope": covariation / np.where(variation > 1e-9 * squares, variation, np.nan),
        "hit_rate": sums.over("hits", "called"),
        "rank_correlation": sums.over("rank_product", "rank_weight"),
        "top_less_bottom": sums.over("leg_move", "leg_weight"),
        "after_spread": sums.over("leg_profit", "leg_weight"),
        "band_coverage": sums.over("covered", "intervals"),
        "mae_cents": sums.over("cents", "priced"),
        "baseline_mae_cents": sums.over("baseline_cents", "priced"),
        "recent_median_mae": sums.over("recent_error", "recent_rows"),
        "recent_median_gain": 1 - sums.over("error_beside_recent", "recent_error"),
        "brier": brier,
        "baseline_brier": baseline_brier,
        "brier_skill": 1 - brier / _above_zero(baseline_brier),
        **_quantile_scores(sums),
    }


def _briers_of_p_up(sums: _Sums) -> tuple[np.ndarray, np.ndarray]:
    """Its own, and that of the best constant: the share of these very rows that rose."""
    share = sums.over("rises", "rows_p_up")
    return sums.over("error_p_up", "rows_p_up"), share * (1 - share)


def _quantile_scores(sums: _Sums) -> Scores:
    names = [term.removeprefix("below_") for term in sums.terms if term.startswith("below_")]
    losses = {f"pinball_{name}": sums.over(f"pinball_{name}", f"rows_{name}") for name in names}
    below = {f"below_{name}": sums.over(f"below_{name}", f"rows_{name}") for name in names}
    mean_loss = np.mean(list(losses.values()), axis=0) if names else sums.empty
    return {"pinball_loss": mean_loss, **losses, **below}


def _above_zero(values: np.ndarray) -> np.ndarray:
    return np.where(values > 0, values, np.nan)
