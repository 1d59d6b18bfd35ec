"""Forecasts as plain arrays, so that scoring need not know whether a model made them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from tapereader.market.target import Target
from tapereader.tables import SnapshotBlock


@dataclass(frozen=True)
class ForecastColumns:
    """What was forecast for each row of `block`, on the scale of the target's errors.

    Each is NaN where there is none. `quality` holds codes of `Quality`, `quantiles` are by level,
    and `interval` is a low and a high end. `warning` names an unusual row: a job gives the first.
    """

    block: SnapshotBlock
    before_cutoff: np.ndarray
    values: np.ndarray
    baseline: np.ndarray
    quality: np.ndarray
    interval: tuple[np.ndarray, np.ndarray] | None
    quantiles: dict[float, np.ndarray]
    p_up: np.ndarray | None
    warning: str | None = None

    def without(self, rows: np.ndarray) -> ForecastColumns:
        """With no forecast where `rows` is true."""
        return replace(self, values=np.where(rows, np.nan, self.values))


def informed_baseline(target: Target, rows: SnapshotBlock) -> np.ndarray:
    """The baseline, or NaN where a row tells it nothing, as a size with nothing matched yet."""
    return np.where(np.isnan(target.start(rows)), np.nan, target.baseline(rows))
