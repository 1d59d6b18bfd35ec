"""How much each learner counts, as chosen on days that none of them had seen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tapereader.auction.learners.learner import Learner
from tapereader.auction.learners.training_data import TrainingData

# What is believed before the held-out days are seen. The learners' weights sum to about 1, give or
# take the first figure, and each differs from its part of that by about the second.
_SIZE_SPREAD, _MIX_SPREAD = 0.3, 0.08
# Learners of a move have mostly learnt noise until they have had this many stock-days.
_STOCK_DAYS_FOR_HALF_SIZE = 100
_CHANCE_OF_SIGNAL = 0.6  # that the learners have found anything at all
_LEAST_WEIGHT = 0.02  # above zero, as updates divide by it
_FEWEST_STOCK_DAYS, _STOCK_DAYS_TO_TRUST = 5, 30
_ROWS_OVERLAPPING = 6  # rows 10 s apart share most of a move over 60 s


@dataclass(frozen=True)
class HoldOut:
    """Held-out rows: their labels and stock-days, and a row of forecasts for each learner.

    `of_means` says that the forecasts are means, so that a large error is no outlier.
    """

    labels: np.ndarray
    stock_days: np.ndarray
    forecasts: np.ndarray
    of_means: bool = False

    @classmethod
    def of(cls, days: TrainingData, learners: Sequence[Learner]) -> HoldOut:
        blocks = []
        for block, features, labels in days.blocks():
            stock_days = block.day.astype(np.int64) * len(block.stocks) + block.stock
            forecasts = (learner.predict(block, features) for learner in learners)
            blocks.append(np.array([labels, stock_days, *forecasts])[:, ~np.isnan(labels)])
        labels, stock_days, *each = np.hstack(blocks)
        _, numbered = np.unique(stock_days, return_inverse=True)
        return cls(labels, numbered, np.array(each), days.task.target.binary)

    def weights(self, shares: np.ndarray, trained_on: int | None = None) -> np.ndarray:
        """The posterior mean of the learners' weights, where `shares` is the mix expected.

        So many days give a regression's answer, a few give `shares`, and days that look like noise
        shrink the forecasts toward the baseline. For a move, `trained_on` counts the stock-days.
        """
        size = 1.0 if trained_on is None else trained_on / (trained_on + _STOCK_DAYS_FOR_HALF_SIZE)
        prior = size * shares
        if self.stock_days.max() + 1 < _FEWEST_STOCK_DAYS or not self.forecasts.any():
            return prior * _CHANCE_OF_SIGNAL
        estimate, noise = self._regression()
        spread = _SIZE_SPREAD**2 * np.outer(shares, shares) + _MIX_SPREAD**2 * np.eye(len(shares))
        spread *= size**2
        posterior = prior + spread @ np.linalg.solve(spread + noise, estimate - prior)
        log_odds = _log_density(estimate - prior, spread + noise) - _log_density(estimate, noise)
        odds = np.exp(np.clip(log_odds, -30, 30)) * _CHANCE_OF_SIGNAL / (1 - _CHANCE_OF_SIGNAL)
        return np.maximum(posterior * odds / (1 + odds), _LEAST_WEIGHT)

    def _regression(self) -> tuple[np.ndarray, np.ndarray]:
        """Huber's regression of labels on forecasts, and its covariance, clustered by stock-day."""
        x, count = self.forecasts, len(self.forecasts)
        # Keeps a learner that forecasts nothing, or two that agree, from making this singular.
        ridge = 1e-6 * np.mean(x * x) * np.eye(count)
        estimate = np.full(count, 1 / count)
        for _ in range(10):
            errors = self.labels - estimate @ x
            sizes = np.abs(errors)
            knee = (sizes.max() if self.of_means else np.median(sizes)) + 1e-12
            trust = knee / np.maximum(sizes, knee)
            estimate = np.linalg.solve((x * trust) @ x.T + ridge, (x * trust) @ self.labels)
        inverse = np.linalg.inv((x * (trust == 1)) @ x.T + ridge)
        by_row = x * trust * errors
        by_day = np.array([np.bincount(self.stock_days, slopes) for slopes in by_row])
        # A few stock-days tell their own spread badly, so rows that overlap stand in for them.
        share = by_day.shape[1] / (by_day.shape[1] + _STOCK_DAYS_TO_TRUST)
        middle = share * by_day @ by_day.T + (1 - share) * _ROWS_OVERLAPPING * by_row @ by_row.T
        return estimate, inverse @ (middle + ridge * knee**2) @ inverse


def _log_density(gaps: np.ndarray, covariance: np.ndarray) -> float:
    return float(-(gaps @ np.linalg.solve(covariance, gaps) + np.linalg.slogdet(covariance)[1]) / 2)
