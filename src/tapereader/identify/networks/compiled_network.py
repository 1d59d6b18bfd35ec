"""A trained token network's answers on the CPU, without PyTorch.

Each window goes through every layer while it is still in the processor's nearest cache. That is
several times as fast as a layer at a time, and no window's answer depends on another's.
"""

import math
from typing import Any

import numpy as np

from tapereader.identify.features.tokens import TABLE_ROWS, TABLE_STARTS, blurring
from tapereader.identify.networks.vectors import (
    LANES,
    add,
    add_scaled,
    aligned_zeros,
    load,
    relu,
    store,
)
from tapereader.identify.recipes import EMBEDDINGS, Blueprint, Weights
from tapereader.io.stored_values import require
from tapereader.runtime.jit import lean_formula, lean_kernel

_ROWS = 4  # events that share each load of weights
_TAPS = 3
_NORMALISING_EPSILON = 1e-5  # that of nn.BatchNorm1d


class CompiledNetwork:
    """Does what `TokenNetwork` does. Weights of another shape than the blueprint's are refused."""

    def __init__(self, blueprint: Blueprint, weights: Weights) -> None:
        def weight(name: str, *shape: int) -> np.ndarray:
            return weights[name].astype(np.float32).reshape(shape)

        def layer(name: str, inputs: int, outputs: int, taps: int = 1) -> np.ndarray:
            """A row for each input, or for each tap of each, and a last row for the bias."""
            rows = weight(f"{name}.weight", outputs, inputs, taps).T.reshape(-1, outputs)
            return _padded(np.vstack([rows, weight(f"{name}.bias", outputs)]))

        width, layers = blueprint.recipe.width, blueprint.recipe.layers
        embedding = EMBEDDINGS["tokens"]
        unblurred = _padded(np.vstack([weight("table", TABLE_ROWS, width), np.zeros(width)]))
        self._table = aligned_zeros(TABLE_ROWS, unblurred.shape[1])
        # Not through BLAS, whose threads would then spin on the cores that the answers need.
        _dense(blurring(), unblurred, self._table, False)
        self._convolutions = aligned_zeros(layers, _TAPS * width + 1, self._table.shape[1])
        for number, matrix in enumerate(self._convolutions):
            matrix[:] = layer(f"convolutions.{number}", width, width, _TAPS)
        self._widen = layer("widen", width, 2 * width)
        mean, variance, scale, shift = (
            weight(f"summary.0.{name}", 2 * width)
            for name in ("running_mean", "running_var", "weight", "bias")
        )
        require((variance >= 0).all(), "a variance is negative")
        scale = scale / np.sqrt(variance + _NORMALISING_EPSILON)
        self._normalising = np.array([mean, scale, shift])
        self._summary = layer("summary.1", 2 * width, embedding)
        self._head, self._stocks = layer("head", embedding, blueprint.stocks), blueprint.stocks

    def __call__(self, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each window's logits, and the embedding that they come from."""
        windows, length, _ = tokens.shape
        # Zeros lie on both sides of a window, as far as the widest convolution reaches.
        margin = 2 ** len(self._convolutions) + _ROWS
        events = aligned_zeros(2, length + 2 * margin, self._table.shape[1])
        found, embeddings, logits = (
            aligned_zeros(windows, it.shape[1]) for it in (self._widen, self._summary, self._head)
        )
        layers = self._table, self._convolutions, self._widen
        _find(np.ascontiguousarray(tokens), TABLE_STARTS, *layers, events, found)
        mean, scale, shift = self._normalising
        _dense(
            (found[:, : len(mean)] / length - mean) * scale + shift, self._summary, embeddings, True
        )
        _dense(embeddings, self._head, logits, False)
        return logits[:, : self._stocks], embeddings


def _padded(rows: np.ndarray) -> np.ndarray:
    """With zeros after each row, up to a whole number of vectors."""
    matrix = aligned_zeros(len(rows), LANES * math.ceil(rows.shape[1] / LANES))
    matrix[:, : rows.shape[1]] = rows
    return matrix


@lean_formula
def _products(
    events: np.ndarray, row: int, taps: int, apart: int, matrix: np.ndarray, column: int
) -> tuple[Any, Any, Any, Any]:
    """A layer's outputs from `column` on, for the four events whose first taps start at `row`."""
    width = (len(matrix) - 1) // taps
    a = b = c = d = load(matrix, len(matrix) - 1, column)
    for tap in range(taps):
        at = row + tap * apart
        first, second, third, fourth = events[at], events[at + 1], events[at + 2], events[at + 3]
        for i in range(width):
            weights = load(matrix, tap * width + i, column)
            a, b = add_scaled(a, first[i], weights), add_scaled(b, second[i], weights)
            c, d = add_scaled(c, third[i], weights), add_scaled(d, fourth[i], weights)
    return relu(a), relu(b), relu(c), relu(d)


@lean_kernel
def _find(
    tokens: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    convolutions: np.ndarray,
    widen: np.ndarray,
    events: np.ndarray,
    found: np.ndarray,
) -> None:
    """Add up what the widening layer finds in each window's events."""
    length = tokens.shape[1]
    first = (events.shape[1] - length) // 2
    end = first + length
    for window in range(len(tokens)):
        now, after = events[0], events[1]
        for column in range(0, table.shape[1], LANES):
            for event in range(length):
                values = tokens[window, event]
                total = load(table, values[0], column)
                for token in range(1, len(starts)):
                    total = add(total, load(table, starts[token] + values[token], column))
                store(now, first + event, column, total)
        for layer in range(len(convolutions)):
            apart = 1 << layer
            for column in range(0, table.shape[1], LANES):
                for row in range(first, end, _ROWS):
                    changes = _products(now, row - apart, _TAPS, apart, convolutions[layer], column)
                    for n in range(_ROWS):
                        if row + n < end:
                            changed = add(load(now, row + n, column), changes[n])
                            store(after, row + n, column, changed)
            now, after = after, now
        for column in range(0, widen.shape[1], LANES):
            total = load(found, window, column)
            for row in range(first, end, _ROWS):
                outputs = _products(now, row, 1, 0, widen, column)
                for n in range(_ROWS):
                    if row + n < end:
                        total = add(total, outputs[n])
            store(found, window, column, total)


@lean_kernel
def _dense(inputs: np.ndarray, matrix: np.ndarray, outputs: np.ndarray, gelu: bool) -> None:
    for row in range(len(inputs)):
        for column in range(0, matrix.shape[1], LANES):
            total = load(matrix, len(matrix) - 1, column)
            for i in range(len(matrix) - 1):
                total = add_scaled(total, inputs[row, i], load(matrix, i, column))
            store(outputs, row, column, total)
        for i in range(outputs.shape[1] if gelu else 0):
            outputs[row, i] *= (1 + math.erf(outputs[row, i] / math.sqrt(2))) / 2
