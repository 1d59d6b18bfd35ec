"""From logits to probabilities, and how right and how honest those are."""

from collections.abc import Callable

import numpy as np

BINS = 10
TEMPERATURES = (0.5, 30.0)


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def softmax(logits: np.ndarray) -> np.ndarray:
    return np.exp(log_softmax(logits))


def log_losses(logits: np.ndarray, stocks: np.ndarray) -> np.ndarray:
    return -log_softmax(logits)[np.arange(len(stocks)), stocks]


def best_temperature(logits: np.ndarray, stocks: np.ndarray) -> float:
    """The divisor of `logits` with the least log loss.

    As in Platt's scaling, the labels are doubted by one part in their number, so that a few windows
    that are all named rightly do not ask for certainty.
    """
    doubt = 1 / (len(stocks) + 2)

    def loss(temperature: float) -> float:
        logs = log_softmax(logits / temperature)
        return -(1 - doubt) * logs[np.arange(len(stocks)), stocks].mean() - doubt * logs.mean()

    return _least(loss)


def temperature_for(logits: np.ndarray, confidence: float) -> float:
    """The divisor of `logits` that makes the highest probability `confidence` on average."""
    return _least(lambda t: abs(softmax(logits / t).max(axis=1).mean() - confidence))


def _least(loss: Callable[[float], float]) -> float:
    from scipy.optimize import minimize_scalar

    found = minimize_scalar(
        lambda log: loss(np.exp(log)), bounds=np.log(TEMPERATURES), options={"xatol": 1e-3}
    )
    return float(np.exp(found.x))


def confidence_bins(confidence: np.ndarray) -> np.ndarray:
    return np.minimum((confidence * BINS).astype(np.int64), BINS - 1)


def calibration_error(
    confidence: np.ndarray, right: np.ndarray, units: np.ndarray, seed: int = 0
) -> tuple[float, float, float]:
    """The expected calibration error over ten bins, and a 95% interval from resampling `units`.

    Noise can only add to an absolute gap, so resampled errors run high. The interval is therefore
    their spread around the measured error, not their percentiles.

    >>> right = np.array([True, True, True, False])
    >>> round(calibration_error(np.full(4, 0.95), right, np.arange(4))[0], 2)
    0.2
    """
    counts = np.bincount(units)
    gaps = np.zeros((len(counts), BINS))
    np.add.at(gaps, (units, confidence_bins(confidence)), confidence - right)
    error = float(np.abs(gaps.sum(axis=0)).sum() / counts.sum())
    if len(counts) < 2:
        return error, np.nan, np.nan
    drawn = np.random.default_rng(seed).multinomial(
        len(counts), np.full(len(counts), 1 / len(counts)), size=1000
    )
    reach = 1.96 * float(np.std(np.abs(drawn @ gaps).sum(axis=1) / (drawn @ counts)))
    return error, max(0.0, error - reach), min(1.0, error + reach)
