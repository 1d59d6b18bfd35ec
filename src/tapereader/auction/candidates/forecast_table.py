"""Forecasts made elsewhere, matched to the data's rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tapereader.auction.candidates.forecast_columns import ForecastColumns, informed_baseline
from tapereader.market.index import Index
from tapereader.market.target import Target
from tapereader.tables import SnapshotBlock, Snapshots
from tapereader.tables.cutoff import before_cutoff
from tapereader.tables.quality import Quality
from tapereader.tables.snapshot_block import packed_key


@dataclass(frozen=True)
class ForecastTable:
    """`columns` are on the scale of the target's errors, and in the order of the sorted `keys`.

    They are forecast, and any of low, high, p_up, quality and the quantiles named in `levels`.
    """

    name: str
    keys: np.ndarray
    columns: dict[str, np.ndarray]
    levels: dict[str, float]
    days: np.ndarray
    target: Target
    index: Index
    notes: tuple[str, ...]

    def of_rows(self, block: SnapshotBlock) -> dict[str, np.ndarray]:
        """Each column's value for each row, or NaN where there is none."""
        wanted = packed_key(block.day, block.second, block.stock)
        found = np.searchsorted(self.keys, wanted).clip(max=len(self.keys) - 1)
        is_there = self.keys[found] == wanted
        return {
            name: np.where(is_there, values[found], np.nan) for name, values in self.columns.items()
        }

    def of_batch(self, batch: Snapshots) -> ForecastColumns:
        """A row's quality is the worse of what the data and the forecasts say of it."""
        block = batch.block()
        own = self.of_rows(block)
        flagged = np.select(
            [block.halted, block.stale], [Quality.HALTED, Quality.STALE], Quality.OK
        )
        return ForecastColumns(
            block=block,
            before_cutoff=before_cutoff(batch, block),
            values=own["forecast"],
            baseline=informed_baseline(self.target, block),
            quality=np.fmax(flagged, own.get("quality", flagged)).astype(np.int8),
            interval=(own["low"], own["high"]) if "low" in own and "high" in own else None,
            quantiles={level: own[name] for name, level in self.levels.items()},
            p_up=own.get("p_up"),
        )
