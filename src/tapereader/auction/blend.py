"""How much each learner counts, as chosen on days that none of them had seen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tapereader.auction.intervals import Intervals
from tapereader.auction.learners.learner import Learner
from tapereader.auction.learners.training_data import TrainingData


@dataclass(frozen=True)
class HoldOut:
    """Held-out rows: their labels, scales and stock-days, and a row of forecasts a learner."""

    labels: np.ndarray
    scales: np.ndarray
    stock_days: np.ndarray
    forecasts: np.ndarray

    @classmethod
    def of(cls, days: TrainingData, learners: Sequence[Learner], intervals: Intervals) -> HoldOut:
        blocks = []
        for block, features, labels in days.blocks():
            stock_days = block.day.astype(np.int64) * len(block.stocks) + block.stock
            forecasts = (learner.predict(block, features) for learner in learners)
            columns = np.array([labels, intervals.scale(features), stock_days, *forecasts])
            blocks.append(columns[:, ~np.isnan(labels)])
        labels, scales, stock_days, *each = np.hstack(blocks)
        return cls(labels, scales, stock_days, np.array(each))

    def weights(self, shrinks: bool) -> np.ndarray:
        """Halfway between equal weights and the best few dozen days can tell, then shrunk."""
        weights = np.ones(1)
        for count in range(2, len(self.forecasts) + 1):
            mixes = [np.r_[(1 - share) * weights, share] for share in np.linspace(0, 1, 11)]
            errors = [np.abs(self.labels - mix @ self.forecasts[:count]).sum() for mix in mixes]
            weights = (mixes[np.argmin(errors)] + 1 / count) / 2
        return weights * self._shrinkage(weights @ self.forecasts) if shrinks else weights

    def scaled_errors(self, weights: np.ndarray) -> np.ndarray:
        return (self.labels - weights @ self.forecasts) / self.scales

    def _shrinkage(self, forecasts: np.ndarray) -> float:
        """Less than 1 unless the gain over the baseline stands well clear of its noise."""
        group = np.unique(self.stock_days, return_inverse=True)[1]
        gains = np.bincount(group, np.abs(self.labels) - np.abs(self.labels - forecasts))
        noise = gains.std() * np.sqrt(len(gains))
        t_statistic = gains.sum() / noise if noise and len(gains) > 4 else 0.0
        return float(np.clip(0.25 + t_statistic / 4, 0.1, 1))
