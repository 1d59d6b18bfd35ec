"""The distribution around each forecast: its scale, its quantiles, and the chance of a rise."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tapereader.auction.calibration import BANDS, DAYS_TO_TRUST, Calibration, Errors, Groups, Phase
from tapereader.auction.learners.trees.forest import Forest
from tapereader.io.model_folder import StoredModel
from tapereader.io.stored_values import require, restored
from tapereader.market.spec import CLOSE
from tapereader.tables import SnapshotBlock

_BUCKET_SECONDS = 10
_BUCKETS = CLOSE // _BUCKET_SECONDS + 1
# A bucket's own factor counts for half when it rests on this many rows.
_ROWS_TO_TRUST = 60
_MATCHED_COVERAGE = 0.8
# The bands of imbalance: the smaller half of rows, the next two fifths, and the largest tenth.
_BAND_LEVELS = (0.5, 0.9)
# The slope of the log odds of a rise, if errors are logistic and their mean size is one scale.
USUAL_SLOPE = 2 * math.log(2)
_FILE = "bands.txt"


@dataclass(frozen=True)
class Scales:
    """A row's mean error is about what `forest` gives, times `by_second` for its ten seconds."""

    forest: Forest
    by_second: np.ndarray

    @classmethod
    def fitted(
        cls, forest: Forest, errors: np.ndarray, features: np.ndarray, seconds: np.ndarray
    ) -> Scales:
        """Shallow trees miss how sharply errors change with the second."""
        sizes = np.abs(errors) / np.exp(forest.predict(features))
        bucket, by_second = seconds // _BUCKET_SECONDS, np.ones(_BUCKETS)
        overall = np.quantile(sizes, _MATCHED_COVERAGE)
        if overall:
            for number in np.unique(bucket):
                own = sizes[bucket == number]
                trust = len(own) / (len(own) + _ROWS_TO_TRUST)
                by_second[number] += trust * (np.quantile(own, _MATCHED_COVERAGE) / overall - 1)
        return cls(forest, by_second)

    def __call__(self, features: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """In the unit of labels."""
        return np.exp(self.forest.predict(features)) * self.by_second[seconds // _BUCKET_SECONDS]


@dataclass(frozen=True)
class RiseCurve:
    """The log odds of a rise are a line in the forecast over its scale, with one for each phase."""

    slopes: np.ndarray
    intercepts: np.ndarray

    @classmethod
    def usual(cls) -> RiseCurve:
        return cls(np.full(len(Phase), USUAL_SLOPE), np.zeros(len(Phase)))

    @classmethod
    def fitted(
        cls,
        signal: np.ndarray,
        rose: np.ndarray,
        phase: np.ndarray,
        day: np.ndarray,
        is_unseen: np.ndarray,
    ) -> RiseCurve:
        """Only unseen days can say how good the signal is, but all can say how often prices rise.

        The learners cannot learn that, as they treat buying and selling as mirror images.
        """
        curve = cls.usual()
        for number in np.unique(phase):
            rows = phase == number
            offset = USUAL_SLOPE * signal[rows]
            intercept = _logistic_weight(np.ones(len(offset)), offset, rose[rows], day[rows])
            rows &= is_unseen
            offset = intercept + USUAL_SLOPE * signal[rows]
            steeper = _logistic_weight(signal[rows], offset, rose[rows], day[rows])
            curve.slopes[number] = max(USUAL_SLOPE + steeper, 0)
            curve.intercepts[number] = intercept
        return curve

    def __call__(self, signal: np.ndarray, phase: np.ndarray) -> np.ndarray:
        return _chance(self.intercepts[phase] + self.slopes[phase] * signal)


@dataclass(frozen=True)
class Intervals:
    """`band_edges` divide rows by the share of their auction that is unmatched."""

    scales: Scales
    band_edges: np.ndarray
    calibration: Calibration
    rise: RiseCurve

    @classmethod
    def uncalibrated(cls, scales: Scales, unmatched: np.ndarray) -> Intervals:
        edges = np.quantile(unmatched, _BAND_LEVELS)
        return cls(scales, edges, Calibration.blank(), RiseCurve.usual())

    def groups(
        self, is_late: np.ndarray, unmatched: np.ndarray, stock: np.ndarray, stocks: list[str]
    ) -> Groups:
        phase = np.where(is_late, Phase.AFTER_CUTOFF.value, Phase.BEFORE_CUTOFF.value)
        return Groups(phase, np.searchsorted(self.band_edges, unmatched), stock, stocks)

    def calibrated(self, errors: Errors, symmetric: bool) -> Intervals:
        """These intervals, having also seen errors on days that the learners had not."""
        if not len(errors.values):
            return self
        return replace(self, calibration=self.calibration.having_seen(errors, symmetric))

    def to_stored(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        entry = {
            "by_second": self.scales.by_second.tolist(),
            "band_edges": self.band_edges.tolist(),
            "slopes": self.rise.slopes.tolist(),
            "intercepts": self.rise.intercepts.tolist(),
        }
        files = {_FILE: self.scales.forest.text.encode()}
        return {"bands": entry | self.calibration.to_stored()}, files

    @classmethod
    def from_stored(cls, stored: StoredModel, features: int) -> Intervals:
        entry, forest = stored.metadata["bands"], Forest(stored.files[_FILE].decode())

        def numbers(name: str, count: int) -> np.ndarray:
            return np.reshape(restored(list[float], entry[name]), count)

        scales = Scales(forest, numbers("by_second", _BUCKETS))
        is_sound = forest.features == features and scales.by_second.min() > 0
        require(is_sound, "the intervals are damaged")
        rise = RiseCurve(numbers("slopes", len(Phase)), numbers("intercepts", len(Phase)))
        return cls(scales, numbers("band_edges", BANDS - 1), Calibration.from_stored(entry), rise)


def unmatched_share(block: SnapshotBlock) -> np.ndarray:
    """Each row's imbalance as a share of its whole auction; 0 where that is unknown."""
    unmatched = block.numbers("imbalance_size")
    auction = unmatched + block.numbers("matched_size")
    return np.divide(unmatched, auction, out=np.zeros(len(block)), where=auction > 0)


def _chance(log_odds: np.ndarray) -> np.ndarray:
    """The logistic function, in a form that cannot overflow."""
    return (1 + np.tanh(log_odds / 2)) / 2


def _logistic_weight(
    signal: np.ndarray, offset: np.ndarray, rose: np.ndarray, day: np.ndarray
) -> float:
    """The weight of `signal` in log odds that start at `offset`, trusted as far as its days go."""
    weight = 0.0
    for _ in range(8):
        chance = _chance(offset + weight * signal)
        curvature = np.sum(chance * (1 - chance) * signal**2)
        # Newton's steps, kept short where a few rows would send them far.
        weight += np.clip(np.sum(signal * (rose - chance)) / (curvature + 1), -1, 1)
    days = len(np.unique(day))
    return float(weight) * days / (days + DAYS_TO_TRUST)
