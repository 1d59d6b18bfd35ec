"""Bands around forecasts: a model of each row's scale, calibrated on held-out days."""

from __future__ import annotations

import numpy as np

from tapereader.auction.learners.forest import Forest
from tapereader.errors import InputError

LEVELS = np.linspace(0, 1, 401)[1:-1]
WIDEST = 0.99
# Newly revealed days count in full until the bands rest on this many, and then replace old ones.
_DAYS_REMEMBERED = 60


class Bands:
    """`forest` models log |target|, and `quantiles` are of held-out errors over that scale."""

    def __init__(self, forest: Forest, quantiles: np.ndarray, days: int) -> None:
        if len(quantiles) != len(LEVELS) or days < 0:
            raise ValueError("the bands have the wrong number of quantiles or days")
        self.forest, self.quantiles, self.days = forest, quantiles, days

    @classmethod
    def uncalibrated(cls, forest: Forest) -> Bands:
        return cls(forest, np.zeros(len(LEVELS)), days=0)

    def scale(self, features: np.ndarray) -> np.ndarray:
        return np.exp(self.forest.predict(features))

    def calibrated(self, scaled_errors: np.ndarray, days: int) -> Bands:
        """These bands, having also seen the errors of that many days held out from training."""
        share = days / (days + min(self.days, _DAYS_REMEMBERED))
        quantiles = share * np.quantile(scaled_errors, LEVELS) + (1 - share) * self.quantiles
        return Bands(self.forest, quantiles, self.days + days)

    def reach(self, features: np.ndarray, interval: float) -> np.ndarray:
        """How far each row's band reaches on either side of its forecast."""
        # Symmetric, so that a lopsided stretch of held-out days does not tilt every later band.
        low, high = np.interp([(1 - interval) / 2, (1 + interval) / 2], LEVELS, self.quantiles)
        return (high - low) / 2 * self.scale(features)


def check_interval(interval: float | None) -> None:
    if interval is not None and not 0 < interval <= WIDEST:
        raise InputError(f"the interval is {interval}; it must be above 0 and at most {WIDEST}.")
