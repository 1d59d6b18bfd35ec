"""The default network on NumPy's layers, to predict. `token_pass.py` has its forward pass."""

import numpy as np
from scipy.special import ndtr

from tapereader.identify.features.tokens import TABLE_STARTS, blurring
from tapereader.identify.networks import token_pass
from tapereader.identify.networks.config import NetworkConfig
from tapereader.io.checkpoints import Arrays
from tapereader.io.stored_values import require
from tapereader.runtime.blas import one_blas_thread
from tapereader.runtime.jit import kernel

_EVENTS_IN_CACHE = 1600
_STARTS = np.array(TABLE_STARTS, np.uint32)


class TokenArrays:
    def __init__(self, config: NetworkConfig, weights: Arrays) -> None:
        shapes = token_pass.shapes(config)
        self._weights = {name: weights[name].astype(np.float32) for name in shapes}
        found = {name: weight.shape for name, weight in self._weights.items()}
        require(found == shapes, "the networks do not match the settings")
        self._depth, self._table = config.layers, blurring() @ self._weights["table"]

    def predict(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        length = inputs.shape[1]
        step = max(1, _EVENTS_IN_CACHE // length)
        # Weights that overflow are refused by what they give.
        with one_blas_thread, np.errstate(all="ignore"):
            sums = [
                token_pass.pooled(inputs[first : first + step], self._weights, self, self._depth)
                for first in range(0, len(inputs), step)
            ]
            return token_pass.outputs(np.concatenate(sums) / length, self._weights, self)

    def embedded(self, tokens: np.ndarray) -> np.ndarray:
        events = np.zeros((*tokens.shape[:2], self._table.shape[1]), np.float32)
        _add_rows(np.ascontiguousarray(tokens), _STARTS, self._table, events)
        return events

    def rectified(
        self, events: np.ndarray, weight: np.ndarray, bias: np.ndarray, dilation: int
    ) -> np.ndarray:
        by_tap = np.ascontiguousarray(weight[:, :, 0].T)
        products = events.reshape(-1, events.shape[2]) @ by_tap
        return _rectified_sum(products.reshape(len(by_tap), len(events), -1), bias, dilation)

    def normalised(self, features: np.ndarray) -> np.ndarray:
        mean, variance, scale, shift = (
            self._weights[f"summary.0.{name}"]
            for name in ("running_mean", "running_var", "weight", "bias")
        )
        return (features - mean) / np.sqrt(variance + token_pass.NORM_EPSILON) * scale + shift

    def gelu(self, values: np.ndarray) -> np.ndarray:
        return values * ndtr(values)


@kernel
def _add_rows(
    tokens: np.ndarray, starts: np.ndarray, table: np.ndarray, events: np.ndarray
) -> None:
    for window in range(len(tokens)):
        for event in range(tokens.shape[1]):
            for token in range(len(starts)):
                row = starts[token] + tokens[window, event, token]
                for channel in range(table.shape[1]):
                    events[window, event, channel] += table[row, channel]


@kernel
def _rectified_sum(products: np.ndarray, bias: np.ndarray, dilation: int) -> np.ndarray:
    """`products` has, for each tap and window, its events' channels end to end."""
    taps, windows, size = products.shape
    out, biases = np.empty((windows, size), np.float32), np.empty(size, np.float32)
    for place in range(size):
        biases[place] = bias[place % len(bias)]
    for window in range(windows):
        total = out[window]
        for place in range(size):
            total[place] = biases[place]
        for tap in range(taps):
            reach = (tap - taps // 2) * dilation * len(bias)
            into, read = total[max(-reach, 0) :], products[tap, window, max(reach, 0) :]
            for place in range(min(len(into), len(read))):
                into[place] += read[place]
        for place in range(size):
            total[place] = np.float32(0) if total[place] < 0 else total[place]
    return out.reshape(windows, -1, len(bias))
