"""The forecast of a closing size that any desk has for free: the stock's median of recent days."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from tapereader.market.index import read_index
from tapereader.market.target import Target
from tapereader.runtime.compute import Compute
from tapereader.tables import SnapshotBlock, Snapshots, day_batches

RECENT_DAYS = 20
# The median of fewer would be a straw man.
FEWEST_RECENT_DAYS = 5


@dataclass(frozen=True)
class RecentMedians:
    """For each day, each stock's median outcome on the days before it, or NaN."""

    days: dict[int, np.ndarray]

    @classmethod
    def of(
        cls, known: Snapshots, days: np.ndarray, target: Target, compute: Compute
    ) -> RecentMedians:
        """For those `days` of all that are `known`."""
        start, end = np.searchsorted(known.days, [days[0], days[-1]])
        table = known.on_days(known.days[max(0, start - RECENT_DAYS) : end + 1])
        outcomes = np.vstack(list(compute.map(partial(_outcomes, target), day_batches(table))))
        by_stock = pl.DataFrame(outcomes, nan_to_null=True, orient="row").fill_nan(None)
        medians = pl.all().rolling_median(RECENT_DAYS, min_samples=FEWEST_RECENT_DAYS).shift()
        return cls(dict(zip(table.day_rows, by_stock.select(medians).to_numpy(), strict=True)))

    def on_days(self, days: Iterable[int]) -> RecentMedians:
        return RecentMedians({day: self.days[day] for day in days})

    def of_rows(self, block: SnapshotBlock) -> np.ndarray:
        days = block.day_spans()
        return np.concatenate([self.days[block.day[day.start]][block.stock[day]] for day in days])


def _outcomes(target: Target, batch: Snapshots) -> np.ndarray:
    """A row for each day, and a column for each stock."""
    block = batch.block()
    outcomes = target.outcomes(block, read_index("none"))
    known = ~np.isnan(outcomes)
    grid = np.full((len(batch.days), len(batch.stocks)), np.nan)
    grid[np.searchsorted(batch.days, block.day[known]), block.stock[known]] = outcomes[known]
    return grid
