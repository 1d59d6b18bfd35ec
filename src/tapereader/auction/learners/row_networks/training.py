"""Training row networks with AdamW, on batches drawn from a pool of rows held as single bytes."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from tapereader.auction.learners.row_networks.inputs import Inputs
from tapereader.auction.learners.row_networks.network import Weights, forward, gradients
from tapereader.auction.learners.training_data import REFERENCE_ROWS, TrainingData
from tapereader.market.target import Target

BATCH_ROWS = 512
RATE = 2.2e-3
_FEWEST_STEPS = 3
_POOL_BYTES = 400 << 20
_LEVELS = 127  # of an input's range on either side of zero, in a byte
_ADAM_BETAS = 0.9, 0.999
_NEW_STOCK_SHARE = 0.05  # of rows shown without earlier days, as a new stock's would be
_DROPOUT_MASKS = 8 * BATCH_ROWS
# Labels are scaled to this mean size, at which the rates here were chosen.
LABEL_SIZE = 8.0


@dataclass(frozen=True)
class Tuning:
    """How hard a network is held back, at the reference number of rows.

    `bound` limits each input, `knee` is where Huber's loss turns as a share of the mean label, and
    `noise` is added to the inputs that read earlier days, as those would give away which day it is.
    `discount` is the share of the recipe's late discount that networks take.
    """

    bound: float
    dropout: float
    weight_decay: float
    knee: float
    epochs: float
    noise: float
    discount: float

    @classmethod
    def of(cls, target: Target) -> Tuning:
        if target.directional:
            return _CLOSE_PRICE if target.closing else _MOVES
        return _CHANCES if target.binary else _VALUES


# A move is nearly all noise, and a stock's rows of one day share one closing price. Other values
# are largely foreseeable, and need their inputs whole.
_MOVES = Tuning(
    bound=1.5, dropout=0.35, weight_decay=0.3, knee=0.3, epochs=4.5, noise=0.7, discount=0.6
)
_CLOSE_PRICE = replace(_MOVES, dropout=0.15, noise=1.5, discount=1)
_VALUES = Tuning(bound=4, dropout=0.05, weight_decay=2.5, knee=0.1, epochs=4.5, noise=0, discount=0)
# Without a knee the loss is squared, and a mean is learnt.
_CHANCES = replace(_VALUES, knee=math.inf)


@dataclass(frozen=True)
class Pool:
    """Labelled rows in time order: their inputs, labels, weights in the loss, and days."""

    inputs: Inputs
    even: np.ndarray
    odd: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    days: np.ndarray
    reads_history: np.ndarray  # for each feature

    @classmethod
    def of(cls, data: TrainingData, inputs: Inputs, unit: float, seed: int) -> Pool:
        """All of the rows, or a random share if they would not fit."""
        count, random = len(data.labels()), np.random.default_rng(seed)
        is_kept = random.random(count) < _POOL_BYTES / (count * sum(inputs.widths))
        size, seen, filled = int(is_kept.sum()), 0, 0
        even, odd = (np.empty((size, width), np.int8) for width in inputs.widths)
        labels, weights, days = (np.empty(size, kind) for kind in ("f4", "f4", "i4"))
        discount = data.discount * Tuning.of(data.task.target).discount
        for block, features, own_labels in replace(data, discount=discount).blocks():
            rows = np.flatnonzero(~np.isnan(own_labels))
            rows, seen = rows[is_kept[seen : seen + len(rows)]], seen + len(rows)
            span, features = slice(filled, filled + len(rows)), features.take(rows, 1)
            filled += len(rows)
            values = inputs(features)
            for pooled, own, limits in zip((even, odd), values, inputs.limits, strict=True):
                pooled[span] = np.rint(own * (_LEVELS / limits))
            labels[span], days[span] = own_labels[rows] / unit, block.day[rows]
            weights[span] = data.loss_weights(features)
        return cls(
            inputs,
            even,
            odd,
            labels,
            weights / weights.mean(),
            days,
            data.task.space.is_of_earlier_days,
        )

    def on_days(self, days: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.days, days))


def first_weights(inputs: Inputs, width: int, random: np.random.Generator) -> Weights:
    """The forecast starts at zero. A feature that never varied stays without weight."""
    even, odd = inputs.widths
    reach = (even + odd) ** -0.5

    def drawn(count: int, features: np.ndarray) -> np.ndarray:
        values = random.uniform(-reach, reach, (count, width)).astype(np.float32)
        values[: len(features)] *= np.isfinite(inputs.spread[features])[:, None]
        return values

    turning = drawn(odd, inputs.odd) if inputs.is_mirrored else np.zeros((0, width), np.float32)
    return Weights(
        drawn(even, inputs.even), turning, np.zeros((odd, width), "f4"), np.zeros(odd, "f4")
    )


def sized(tuning: Tuning, rows: int, epochs: float) -> Tuning:
    """More rows need fewer passes, and less holding back. `epochs` above 0 is the user's."""
    fewness = (REFERENCE_ROWS / rows) ** 0.3
    return replace(
        tuning,
        epochs=epochs or tuning.epochs * min(fewness, 1.5),
        dropout=tuning.dropout * min(fewness, 1),
        weight_decay=tuning.weight_decay * min(fewness, 1) ** 3,
    )


def train(
    start: Weights,
    pool: Pool,
    rows: np.ndarray,
    tuning: Tuning,
    rate: float,
    random: np.random.Generator,
) -> Weights:
    """`start`, trained further on those rows of the pool."""
    steps = max(_FEWEST_STEPS, math.ceil(tuning.epochs * len(rows) / BATCH_ROWS))
    batches, optimiser = _Batches(pool, rows, tuning, random), _AdamW(start, tuning.weight_decay)
    weights, knee = optimiser.weights, np.float32(tuning.knee * LABEL_SIZE)
    for step in range(steps):
        drawn, even, odd = batches.draw()
        done = forward(weights, even, odd, np.matmul)
        slopes = np.clip(done.forecasts - pool.labels[drawn], -knee, knee) * pool.weights[drawn]
        # The rate rises over the first tenth of the steps, and then falls to zero.
        now = rate * min(10 * (step + 1) / steps, 1 - step / steps)
        optimiser.step(gradients(weights, even, odd, done, slopes / BATCH_ROWS), now)
    return weights


class _Batches:
    """Draws rows at random, and drops and blurs some of their inputs."""

    def __init__(
        self, pool: Pool, rows: np.ndarray, tuning: Tuning, random: np.random.Generator
    ) -> None:
        self._pool, self._rows, self._random = pool, rows, random
        inputs, self._changes = pool.inputs, []
        is_new_stock = random.random(_DROPOUT_MASKS + BATCH_ROWS) < _NEW_STOCK_SHARE
        for chosen, limits in zip((inputs.even, inputs.odd), inputs.limits, strict=True):
            shape = _DROPOUT_MASKS + BATCH_ROWS, len(chosen)
            factors = np.tile(limits / _LEVELS, (shape[0], 1))
            factors[:, : len(chosen)] *= (random.random(shape) >= tuning.dropout) / (
                1 - tuning.dropout
            )
            noise = np.zeros_like(factors)
            noise[:, : len(chosen)] = (
                tuning.noise * random.normal(size=shape) * pool.reads_history[chosen]
            )
            forgotten = (
                np.flatnonzero(is_new_stock)[:, None],
                np.flatnonzero(pool.reads_history[chosen]),
            )
            factors[forgotten] = noise[forgotten] = 0
            self._changes.append((factors, noise))

    def draw(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        drawn = self._rows.take(self._random.integers(len(self._rows), size=BATCH_ROWS))
        first = self._random.integers(_DROPOUT_MASKS)
        span = slice(first, first + BATCH_ROWS)
        even, odd = (
            pooled.take(drawn, axis=0) * factors[span] + noise[span]
            for pooled, (factors, noise) in zip(
                (self._pool.even, self._pool.odd), self._changes, strict=True
            )
        )
        return drawn, even, odd


class _AdamW:
    """Updates `weights` in place. They are views of one vector, so a step is a few operations."""

    def __init__(self, start: Weights, weight_decay: float) -> None:
        self._values = np.concatenate([array.ravel() for array in start])
        parts = np.split(self._values, np.cumsum([array.size for array in start])[:-1])
        self.weights = Weights(
            *(part.reshape(array.shape) for part, array in zip(parts, start, strict=True))
        )
        self._mean, self._square = np.zeros_like(self._values), np.zeros_like(self._values)
        self._weight_decay, self._steps = weight_decay, 0

    def step(self, slopes: Weights, rate: float) -> None:
        slope = np.concatenate([array.ravel() for array in slopes])
        first, second = _ADAM_BETAS
        self._steps += 1
        self._mean += (1 - first) * (slope - self._mean)
        self._square += (1 - second) * (slope * slope - self._square)
        size = np.sqrt(self._square / (1 - second**self._steps)) + 1e-8
        self._values *= 1 - rate * self._weight_decay
        self._values -= rate / (1 - first**self._steps) * self._mean / size
