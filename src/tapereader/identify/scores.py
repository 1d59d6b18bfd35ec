"""Temperature scaling, log loss and calibration error."""

from collections.abc import Callable

import numpy as np
from scipy.special import log_softmax, softmax

BINS = 10
TEMPERATURES = (0.5, 300.0)


def log_losses(logits: np.ndarray, stocks: np.ndarray) -> np.ndarray:
    return -log_softmax(logits, axis=1)[np.arange(len(stocks)), stocks]


def best_temperature(logits: np.ndarray, stocks: np.ndarray) -> float:
    """The divisor of `logits` with the least log loss.

    As in Platt's scaling, the labels are smoothed by one part in their number, so that a few
    windows that are all classified correctly do not ask for certainty.
    """
    smoothing = 1 / (len(stocks) + 2)

    def loss(temperature: float) -> float:
        logs = log_softmax(logits / temperature, axis=1)
        of_truth = logs[np.arange(len(stocks)), stocks]
        return -(1 - smoothing) * of_truth.mean() - smoothing * logs.mean()

    return _least(loss)


def temperature_for(logits: np.ndarray, confidence: float) -> float:
    """The divisor of `logits` that makes the highest probability `confidence` on average."""
    return _least(lambda t: abs(softmax(logits / t, axis=1).max(axis=1).mean() - confidence))


def _least(loss: Callable[[float], float]) -> float:
    from scipy.optimize import minimize_scalar

    found = minimize_scalar(
        lambda log: loss(np.exp(log)), bounds=np.log(TEMPERATURES), options={"xatol": 1e-3}
    )
    return float(np.exp(found.x))


def confidence_bins(confidence: np.ndarray) -> np.ndarray:
    return np.minimum((confidence * BINS).astype(np.int64), BINS - 1)


def calibration_gaps(confidence: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Each window's term of the expected calibration error, which is their mean.

    >>> calibration_gaps(np.full(4, 0.95), np.array([1, 1, 1, 0])).mean().round(2).item()
    0.2
    """
    bins, gaps = confidence_bins(confidence), confidence - correct
    return gaps * np.sign(np.bincount(bins, gaps))[bins]
