"""Finding a feed that has frozen: one that goes on sending the same rows for every stock."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tapereader.tables.snapshot_block import SnapshotBlock

# In stocks times seconds. One real stock can keep a row for a minute or two, and a dozen never
# keep theirs for ten seconds.
_LONGEST_STILLNESS = 120
_SECONDS_A_DAY = 86_400


@dataclass(frozen=True)
class LastChange:
    """The sum of the latest instant's values, which stands for them, and when it last changed."""

    total: float = np.nan
    time: int = 0

    def after(self, block: SnapshotBlock) -> tuple[LastChange, SnapshotBlock]:
        """With the next rows; and those rows, of which the frozen ones now say `stale`."""
        starts, ends = block.instant_edges[:-1], block.instant_edges[1:]
        totals = _totals(block, block.market)
        day = block.day[starts].astype(np.int64)
        time = day * _SECONDS_A_DAY + block.second[starts]
        # An instant with no values at all is missing, and not frozen.
        is_same = (totals == np.concatenate([[self.total], totals[:-1]])) & (totals != 0)
        is_same[1:] &= day[1:] == day[:-1]
        if not is_same.any():
            return LastChange(float(totals[-1]), int(time[-1])), block
        changed_at = np.maximum.accumulate(np.where(is_same, time[0] - _SECONDS_A_DAY, time))
        changed_at[changed_at < time[0]] = self.time
        is_frozen = (time - changed_at) * (ends - starts) >= _LONGEST_STILLNESS
        if is_frozen.any():
            stale = pl.Series("stale", block.stale | is_frozen[block.instant])
            block = replace(block, cells=block.cells.with_columns(stale))
        return LastChange(float(totals[-1]), int(changed_at[-1])), block


def days_with_frozen_marked(block: SnapshotBlock) -> SnapshotBlock:
    # One column shows that most tables have nothing to mark.
    if np.diff(_totals(block, block.numbers("bid_size")[None])).all():
        return block
    return LastChange().after(block)[1]


def _totals(block: SnapshotBlock, columns: np.ndarray) -> np.ndarray:
    by_row = columns.sum(axis=0, where=~np.isnan(columns))
    return np.add.reduceat(by_row, block.instant_edges[:-1])
