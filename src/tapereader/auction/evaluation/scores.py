"""Scores of forecasts. Each is a ratio of sums over rows, so any grouping of rows has them all."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from tapereader.tables import SnapshotBlock

COVERAGE = 0.8
GROUPINGS = ("day", "second", "stock", "decile")
_SUMS = (
    *("rows", "error", "move", "called", "hits", "covered", "rank_product", "rank_weight"),
    *("leg_return", "leg_spread", "leg_weight", "forecast", "target", "half_spread", "quoted"),
)


@dataclass(frozen=True)
class Tally:
    """For each grouping, the sums that the scores are made of."""

    sums: dict[str, pl.DataFrame]

    @classmethod
    def of(
        cls,
        block: SnapshotBlock,
        targets: np.ndarray,
        forecasts: np.ndarray,
        half_width: np.ndarray,
    ) -> Tally:
        """Targets and forecasts are less their baseline. Rows without a target do not count."""
        with np.errstate(divide="ignore", invalid="ignore"):
            spread = (
                1e4
                * (block.numbers("ask_price") - block.numbers("bid_price"))
                / block.numbers("wap")
            )
        columns = {"day": block.day, "second": block.second, "stock": block.stock}
        columns |= {"instant": block.instant, "target": targets, "forecast": forecasts}
        columns |= {
            "half_width": half_width,
            "spread": np.where(np.isfinite(spread), spread.clip(0), np.nan),
        }
        rows = _row_terms(pl.DataFrame(columns, nan_to_null=True).drop_nulls("target"))
        return cls(_summed(rows, GROUPINGS))

    @classmethod
    def merged(cls, tallies: list[Tally]) -> Tally:
        if len(tallies) == 1:
            return tallies[0]
        every = {by: pl.concat(it.sums[by] for it in tallies) for by in GROUPINGS}
        return cls({by: _summed(sums, [by])[by] for by, sums in every.items()})

    def scores_by(self, by: str) -> pl.DataFrame:
        return self.sums[by].select(by, **_scores())

    def overall(self) -> dict[str, float]:
        return self.sums["day"].sum().select(**_scores()).row(0, named=True)

    def deciles(self) -> pl.DataFrame:
        return self.sums["decile"].select(
            "decile",
            "rows",
            forecast=_ratio("forecast", "rows"),
            realised=_ratio("target", "rows"),
            half_spread=_ratio("half_spread", "quoted"),
        )


def _row_terms(rows: pl.DataFrame) -> pl.DataFrame:
    forecast, target, spread = pl.col("forecast"), pl.col("target"), pl.col("spread")
    rows = rows.with_columns(
        stocks=pl.len().over("instant").cast(pl.Float64),
        forecast_rank=forecast.rank().over("instant"),
        target_rank=target.rank().over("instant"),
        place=forecast.rank("ordinal").over("instant"),
        decile=((forecast.rank("ordinal") - 1).cast(pl.Int64) * 10 // pl.len()).over("day") + 1,
    )
    stocks, place = pl.col("stocks"), pl.col("place")
    a, b = (pl.col(name) - (stocks + 1) / 2 for name in ("forecast_rank", "target_rank"))
    rows = rows.with_columns(a=a, b=b, aa=a * a, bb=b * b).with_columns(
        pl.col("aa", "bb").sum().over("instant")
    )
    norm = (pl.col("aa") * pl.col("bb")).sqrt()
    # A decile is at least one stock. Where all forecasts tie, there is no top or bottom.
    decile_size = (stocks // 10).clip(1)
    position = ((place > stocks - decile_size).cast(pl.Float64) - (place <= decile_size)) * (
        pl.col("aa") > 0
    )
    return rows.with_columns(
        rows=pl.lit(1, pl.Int64),
        error=(target - forecast).abs(),
        move=target.abs(),
        called=(forecast * target != 0).cast(pl.Int64),
        hits=(forecast * target > 0).cast(pl.Int64),
        covered=((target - forecast).abs() <= pl.col("half_width")).cast(pl.Int64),
        rank_product=pl.when(norm > 0).then(pl.col("a") * pl.col("b") / norm),
        rank_weight=pl.when(norm > 0).then(1 / stocks),
        leg_return=position * target / decile_size,
        # Getting in and out crosses half the spread twice.
        leg_spread=position.abs() * spread.fill_null(spread.mean().over("instant")) / decile_size,
        leg_weight=position.abs() / (2 * decile_size),
        half_spread=spread / 2,
        quoted=spread.is_not_null().cast(pl.Int64),
    )


def _summed(rows: pl.DataFrame, groupings: Iterable[str]) -> dict[str, pl.DataFrame]:
    """Summed in the rows' order, so that the last digits do not vary with the thread count."""
    terms, sums = [cells.to_numpy() for cells in rows.select(pl.col(_SUMS).fill_null(0))], {}
    for by in groupings:
        groups, group = np.unique(rows[by].to_numpy(), return_inverse=True)
        totals = (np.bincount(group, it, len(groups)).astype(it.dtype) for it in terms)
        sums[by] = pl.DataFrame({by: groups, **dict(zip(_SUMS, totals, strict=True))})
    return sums


def _ratio(above: str | pl.Expr, below: str) -> pl.Expr:
    above = pl.col(above) if isinstance(above, str) else above
    return pl.when(pl.col(below) > 0).then(above / pl.col(below))


def _scores() -> dict[str, pl.Expr]:
    return {
        "rows": pl.col("rows"),
        "mae": _ratio("error", "rows"),
        "zero_mae": _ratio("move", "rows"),
        "gain": 1 - _ratio("error", "move"),
        "hit_rate": _ratio("hits", "called"),
        "rank_correlation": _ratio("rank_product", "rank_weight"),
        "top_less_bottom": _ratio("leg_return", "leg_weight"),
        "after_spread": _ratio(pl.col("leg_return") - pl.col("leg_spread"), "leg_weight"),
        "band_coverage": _ratio("covered", "rows"),
    }
