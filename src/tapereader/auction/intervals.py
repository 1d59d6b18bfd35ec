"""Prediction intervals: a model of each row's error, calibrated on held-out days."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tapereader.auction.learners.trees.forest import Forest
from tapereader.io.model_folder import StoredModel
from tapereader.io.stored_values import require, restored
from tapereader.market.spec import CLOSE

LEVELS = np.linspace(0, 1, 401)[1:-1]
# New days count in full until the intervals rest on this many, and then replace old ones.
_DAYS_REMEMBERED = 60
_BUCKET_SECONDS = 10
_BUCKETS = CLOSE // _BUCKET_SECONDS + 1
# A bucket's own factor counts for half when it rests on this many rows.
_ROWS_TO_TRUST = 60
_MATCHED_COVERAGE = 0.8
_FILE = "bands.txt"


@dataclass(frozen=True)
class Intervals:
    """A row's scale is what `forest` gives, times the factor `by_second` for its ten seconds.

    `quantiles` are of held-out errors over their scales, and rest on that many `days`.
    """

    forest: Forest
    by_second: np.ndarray
    quantiles: np.ndarray
    days: int

    @classmethod
    def fitted(
        cls, forest: Forest, errors: np.ndarray, features: np.ndarray, seconds: np.ndarray
    ) -> Intervals:
        """Not yet calibrated. Shallow trees miss how sharply errors change with the second."""
        sizes, bucket = (
            np.abs(errors) / np.exp(forest.predict(features)),
            seconds // _BUCKET_SECONDS,
        )
        overall, by_second = np.quantile(sizes, _MATCHED_COVERAGE), np.ones(_BUCKETS)
        for number in np.unique(bucket) if overall else ():
            own = sizes[bucket == number]
            trust = len(own) / (len(own) + _ROWS_TO_TRUST)
            by_second[number] += trust * (np.quantile(own, _MATCHED_COVERAGE) / overall - 1)
        return cls(forest, by_second, np.zeros(len(LEVELS)), days=0)

    def scale(self, features: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        return np.exp(self.forest.predict(features)) * self.by_second[seconds // _BUCKET_SECONDS]

    def calibrated(self, scaled_errors: np.ndarray, days: int) -> Intervals:
        """These intervals, having also seen the errors of that many days held out from training."""
        share = days / (days + min(self.days, _DAYS_REMEMBERED))
        quantiles = share * np.quantile(scaled_errors, LEVELS) + (1 - share) * self.quantiles
        return replace(self, quantiles=quantiles, days=self.days + days)

    def half_width(self, features: np.ndarray, seconds: np.ndarray, coverage: float) -> np.ndarray:
        """How far each row's interval reaches on either side of its forecast."""
        # Symmetric, so that a lopsided stretch of held-out days does not tilt every later one.
        low, high = np.interp([(1 - coverage) / 2, (1 + coverage) / 2], LEVELS, self.quantiles)
        return (high - low) / 2 * self.scale(features, seconds)

    def to_stored(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        entry = {
            "quantiles": self.quantiles.tolist(),
            "days": self.days,
            "by_second": self.by_second.tolist(),
        }
        return {"bands": entry}, {_FILE: self.forest.text.encode()}

    @classmethod
    def from_stored(cls, stored: StoredModel, features: int) -> Intervals:
        entry, forest = stored.metadata["bands"], Forest(stored.files[_FILE].decode())
        by_second = np.array(restored(list[float], entry.get("by_second", [1] * _BUCKETS)))
        quantiles, days = (
            np.array(restored(list[float], entry["quantiles"])),
            restored(int, entry["days"]),
        )
        is_whole = (forest.features, len(by_second), len(quantiles)) == (
            features,
            _BUCKETS,
            len(LEVELS),
        )
        require(is_whole and days >= 0 and by_second.min() > 0, "the intervals are damaged")
        return cls(forest, by_second, quantiles, days)
