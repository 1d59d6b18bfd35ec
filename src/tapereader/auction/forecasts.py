"""A model's forecasts for some rows, whole days or one live instant, and the columns they give."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from tapereader.auction import earlier_size
from tapereader.auction.calibration import Errors, Groups, Phase
from tapereader.auction.checks.quality import Verdict
from tapereader.auction.intervals import Intervals, unmatched_share
from tapereader.auction.task import Task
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
    when its matched size was last known. `labels` are the learners' forecasts.
    """

    task: Task
    intervals: Intervals
    block: SnapshotBlock
    known: SnapshotBlock
    features: np.ndarray
    labels: np.ndarray
    values: np.ndarray
    verdict: Verdict

    @property
    def target(self) -> Target:
        return self.task.target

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
        low, high = self._reaches
        shape = self.intervals.calibration.shape_at(level)[self._groups.phase]
        quantile = self.values + shape * (low if level < 0.5 else high)
        return quantile.clip(0, 1) if self.target.binary else quantile

    def p_up(self) -> np.ndarray:
        """The chance that the outcome is above zero."""
        # The learners' own figure says more than a forecast that was rounded or held back.
        moves = self.target.start(self.known) + self.target.scale * self.labels
        chances = self.intervals.rise(moves / self._scale, self._groups.phase)
        return np.where(np.isnan(self.values), np.nan, chances)

    def errors(self, outcomes: np.ndarray) -> Errors:
        """What `Intervals.calibrated` learns from. Gaps would teach it nothing about sound rows."""
        errors = (outcomes - self.values) / self._scale
        is_told = ~self.verdict.is_carried | (self._groups.phase == Phase.FROM_EARLIER_DAYS)
        return Errors(np.where(is_told, errors, np.nan), self.block.day, self._groups)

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
        in_other_unit = {}
        if self.known.has("opening_wap"):
            in_other_unit = self.target.extra_columns(self.known, columns)
        if extras.probability and self.target.directional:
            columns["p_up"] = self.p_up()
        return columns | in_other_unit

    @cached_property
    def _groups(self) -> Groups:
        known = self.known
        is_late = known.second >= self.task.space.spec.cutoff
        groups = self.intervals.groups(
            is_late, unmatched_share(known), known.stock, known.stock_names
        )
        is_from_earlier_days = np.isnan(self.target.start(known))
        return replace(
            groups, phase=np.where(is_from_earlier_days, Phase.FROM_EARLIER_DAYS, groups.phase)
        )

    @cached_property
    def _scale(self) -> np.ndarray:
        """About each row's mean error."""
        scale = abs(self.target.scale) * self.intervals.scales(self.features, self.known.second)
        scale = np.where(self.verdict.is_carried, _WIDER_IF_CARRIED * scale, scale)
        return np.where(self._groups.phase == Phase.FROM_EARLIER_DAYS, earlier_size.SCALE, scale)

    @cached_property
    def _reaches(self) -> np.ndarray:
        """Each row's scale for its low side, and for its high side."""
        return self._scale * self.intervals.calibration.factors(self._groups)
