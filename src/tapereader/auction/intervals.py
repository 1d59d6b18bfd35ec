"""Prediction intervals: a model of each row's scale, calibrated on held-out days."""

from __future__ import annotations

import numpy as np

from tapereader.auction.learners.trees.forest import Forest

LEVELS = np.linspace(0, 1, 401)[1:-1]
# New days count in full until the intervals rest on this many, and then replace old ones.
_DAYS_REMEMBERED = 60


class Intervals:
    """`forest` models each row's scale; `quantiles` are of held-out errors over that scale."""

    def __init__(self, forest: Forest, quantiles: np.ndarray, days: int) -> None:
        if len(quantiles) != len(LEVELS) or days < 0:
            raise ValueError("the intervals have the wrong number of quantiles or days")
        self.forest, self.quantiles, self.days = forest, quantiles, days

    @classmethod
    def uncalibrated(cls, forest: Forest) -> Intervals:
        return cls(forest, np.zeros(len(LEVELS)), days=0)

    def scale(self, features: np.ndarray) -> np.ndarray:
        return np.exp(self.forest.predict(features))

    def calibrated(self, scaled_errors: np.ndarray, days: int) -> Intervals:
        """These intervals, having also seen the errors of that many days held out from training."""
        share = days / (days + min(self.days, _DAYS_REMEMBERED))
        quantiles = share * np.quantile(scaled_errors, LEVELS) + (1 - share) * self.quantiles
        return Intervals(self.forest, quantiles, self.days + days)

    def half_width(self, features: np.ndarray, coverage: float) -> np.ndarray:
        """How far each row's interval reaches on either side of its forecast."""
        # Symmetric, so that a lopsided stretch of held-out days does not tilt every later one.
        low, high = np.interp([(1 - coverage) / 2, (1 + coverage) / 2], LEVELS, self.quantiles)
        return (high - low) / 2 * self.scale(features)
