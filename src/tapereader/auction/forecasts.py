"""A model's forecasts for some rows, whole days or one live instant, and the columns they give."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from tapereader.auction.checks.quality import Verdict
from tapereader.auction.intervals import LEVELS, Intervals
from tapereader.market.extras import NO_EXTRAS, Extras, quantile_name
from tapereader.market.target import Target
from tapereader.tables import SnapshotBlock
from tapereader.tables.quality import QUALITY_NAMES

# How much wider the interval is of a forecast that rests on last known values.
_WIDER_IF_CARRIED = 1.5


@dataclass(frozen=True)
class Forecasts:
    """`values` are on the scale of the target's errors, and NaN where there is no forecast.

    Outcomes are read from `block`, the rows as they were given. Baselines, prices and intervals
    are read from `known`, in which an empty value is the stock's last known one, and `second` is
    when its matched size was last known.
    """

    target: Target
    intervals: Intervals
    block: SnapshotBlock
    known: SnapshotBlock
    features: np.ndarray
    values: np.ndarray
    verdict: Verdict

    @property
    def quality(self) -> np.ndarray:
        """Each row's `Quality`, as a number."""
        return self.verdict.quality

    @property
    def reasons(self) -> dict[int, str]:
        """Why each invalid row is so."""
        return self.verdict.reasons

    def quantile(self, level: float) -> np.ndarray:
        """What that share of outcomes should fall below, on the scale of `values`."""
        # Symmetric, so that a lopsided stretch of held-out days does not tilt every later one.
        below, above = np.interp([1 - level, level], LEVELS, self.intervals.quantiles)
        return self.values + (above - below) / 2 * self._scale

    def p_up(self) -> np.ndarray:
        """The chance that the outcome is above zero."""
        errors = (self.intervals.quantiles - self.intervals.quantiles[::-1]) / 2
        return np.interp(self.values / self._scale, errors, LEVELS)

    def or_baseline(self) -> np.ndarray:
        """The forecasts as users read them, with the baseline in place of each empty one."""
        baseline = np.nan_to_num(self.target.baseline(self.known))
        return self.target.shown(np.where(np.isnan(self.values), baseline, self.values))

    def frame(self, extras: Extras = NO_EXTRAS) -> pl.DataFrame:
        quality = pl.Series("quality", QUALITY_NAMES.tolist()).gather(self.quality)
        return pl.DataFrame(self.numbers(extras), nan_to_null=True).with_columns(quality)

    def columns(self, extras: Extras = NO_EXTRAS) -> dict[str, np.ndarray]:
        return self.numbers(extras) | {"quality": QUALITY_NAMES[self.quality]}

    def numbers(self, extras: Extras = NO_EXTRAS) -> dict[str, np.ndarray]:
        """The numbers that users get, in their units."""
        measured = {"forecast": self.values}
        if extras.interval is not None:
            measured["low"] = self.quantile((1 - extras.interval) / 2)
            measured["high"] = self.quantile((1 + extras.interval) / 2)
        for level in extras.quantiles:
            measured[quantile_name(level)] = self.quantile(level)
        columns = {name: self.target.shown(values) for name, values in measured.items()}
        if extras.probability and self.target.directional:
            columns["p_up"] = self.p_up()
        return columns | self.target.extra_columns(self.known, self.values)

    @cached_property
    def _scale(self) -> np.ndarray:
        scale = abs(self.target.scale) * self.intervals.scale(self.features, self.known.second)
        return np.where(self.verdict.is_carried, _WIDER_IF_CARRIED * scale, scale)
