"""The row network: its forward pass, which training and forecasting share, and its gradients.

Inputs come in two kinds. Even ones stay as they are when buying and selling swap places, and odd
ones change sign. With e = even · E and o = odd · O,

    forecast = Σ (relu(e + o) + relu(e − o)) × (odd · V)  +  odd · L

Each hidden unit is thus a gate, which is the same for a row and its mirror image, on a signal that
changes sign. So the forecast changes sign too, and is small wherever nothing is happening. For a
target without a direction, every input is given as even, and again, after a constant, as a signal.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tapereader.runtime.jit import kernel

Product = Callable[[np.ndarray, np.ndarray], np.ndarray]
_ZERO = np.float32(0)


class Weights(NamedTuple):
    """E, O, V and L above, as float32. The first three have a column for each hidden unit."""

    even: np.ndarray
    odd: np.ndarray
    signal: np.ndarray
    linear: np.ndarray

    @classmethod
    def averaging(cls, members: Sequence["Weights"]) -> "Weights":
        """One wide network, whose forecast is the mean of the members'."""
        even, odd, signal, linear = zip(*members, strict=True)
        share = np.float32(1 / len(members))
        return cls(
            np.hstack(even), np.hstack(odd), share * np.hstack(signal), np.mean(linear, axis=0)
        )


class Pass(NamedTuple):
    """A forward pass: its forecasts, and the values on the way that gradients need."""

    forecasts: np.ndarray
    straight: np.ndarray
    mirrored: np.ndarray
    signals: np.ndarray

    @property
    def gates(self) -> np.ndarray:
        return self.straight + self.mirrored


def forward(weights: Weights, even: np.ndarray, odd: np.ndarray, product: Product) -> Pass:
    """`even` and `odd` have a row for each forecast. A network without O has no mirror image."""
    straight, signals = product(even, weights.even), product(odd, weights.signal)
    mirrored = product(odd, weights.odd) if len(weights.odd) else np.zeros_like(straight)
    terms = np.empty_like(straight)
    _gate(straight, mirrored, signals, terms)
    forecasts = terms.sum(axis=1) + (odd * weights.linear).sum(axis=1)
    return Pass(forecasts, straight, mirrored, signals)


@kernel
def _gate(
    straight: np.ndarray, mirrored: np.ndarray, signals: np.ndarray, terms: np.ndarray
) -> None:
    """The first two arrive holding e and o, and leave holding relu(e + o) and relu(e − o)."""
    for row in range(len(terms)):
        for unit in range(terms.shape[1]):
            e, o = straight[row, unit], mirrored[row, unit]
            straight[row, unit], mirrored[row, unit] = max(e + o, _ZERO), max(e - o, _ZERO)
            terms[row, unit] = (straight[row, unit] + mirrored[row, unit]) * signals[row, unit]


def gradients(
    weights: Weights, even: np.ndarray, odd: np.ndarray, done: Pass, slopes: np.ndarray
) -> Weights:
    """Of a loss whose slope along each forecast is `slopes`."""
    by_even, by_odd, by_signal = np.empty((3, *done.signals.shape), done.signals.dtype)
    _through_gates(done.straight, done.mirrored, done.signals, slopes, by_even, by_odd, by_signal)
    return Weights(
        even=even.T @ by_even,
        odd=odd.T @ by_odd if len(weights.odd) else weights.odd,
        signal=odd.T @ by_signal,
        linear=slopes @ odd,
    )


@kernel
def _through_gates(
    straight: np.ndarray,
    mirrored: np.ndarray,
    signals: np.ndarray,
    slopes: np.ndarray,
    by_even: np.ndarray,
    by_odd: np.ndarray,
    by_signal: np.ndarray,
) -> None:
    """The last three leave holding the loss's slope along e, along o and along each signal."""
    for row in range(len(slopes)):
        slope = slopes[row]
        for unit in range(signals.shape[1]):
            by_gate = signals[row, unit] * slope
            by_straight = by_gate if straight[row, unit] > 0 else _ZERO
            by_mirrored = by_gate if mirrored[row, unit] > 0 else _ZERO
            by_even[row, unit] = by_straight + by_mirrored
            by_odd[row, unit] = by_straight - by_mirrored
            by_signal[row, unit] = (straight[row, unit] + mirrored[row, unit]) * slope


def exact_product(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`rows @ weights`, where no row's last digit depends on the others, as it does in BLAS.

    That is what makes a live instant equal to batch bit for bit.
    """
    out = np.zeros((len(rows), weights.shape[1]), np.float32)
    _add_product(rows, weights, out)
    return out


def _add_product_loop(rows: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Eight inputs at a time, so that each sum is loaded and stored an eighth as often.

    Their weights then serve every row while they are in the processor's nearest cache.
    """
    inputs, width = weights.shape
    whole = inputs - inputs % 8
    for k in range(0, whole, 8):
        for row in range(len(rows)):
            a, b, c, d = rows[row, k], rows[row, k + 1], rows[row, k + 2], rows[row, k + 3]
            e, f, g, h = rows[row, k + 4], rows[row, k + 5], rows[row, k + 6], rows[row, k + 7]
            for unit in range(width):
                total = out[row, unit] + a * weights[k, unit] + b * weights[k + 1, unit]
                total = total + c * weights[k + 2, unit] + d * weights[k + 3, unit]
                total = total + e * weights[k + 4, unit] + f * weights[k + 5, unit]
                out[row, unit] = total + g * weights[k + 6, unit] + h * weights[k + 7, unit]
    for k in range(whole, inputs):
        for row in range(len(rows)):
            a = rows[row, k]
            for unit in range(width):
                out[row, unit] += a * weights[k, unit]


_add_product = kernel(_add_product_loop, fused=True)
