"""Training a day network: first on shuffled rows, and then its context on whole days.

A day's rows are so alike that steps made of whole days learn the present instant badly. So those
steps only train the parts that need them, which read the day so far and the other stocks.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from tapereader.auction.learners.day_networks.network import DayNetwork, PaddedIndex, day_groups
from tapereader.auction.learners.training_data import REFERENCE_ROWS, TrainingData
from tapereader.runtime.compute import Compute
from tapereader.runtime.progress import bar
from tapereader.runtime.torch_training import Trainer, seeded, torch_session, warm_up_then_decay

_RATE, _CONTEXT_RATE, _REFIT_RATE, _WEIGHT_DECAY = 3e-3, 5e-4, 1e-3, 0.05
_STEP_ROWS, _FEWEST_STEPS = 1024, 20
_POOL_BYTES = 1 << 30

TrainingStep = tuple[Tensor, Tensor, PaddedIndex | None]


def new_network(data: TrainingData, compute: Compute, seed: int) -> DayNetwork:
    recipe = data.task.recipe
    epochs = recipe.epochs or float(np.clip(12 * (REFERENCE_ROWS / len(data.table)) ** 0.3, 3, 20))
    with torch_session(compute, gradients=True) as device:
        with seeded(seed):
            network = DayNetwork(data.task, seed)
        network.learn_scales(data.sample(20_000, seed))
        network.share /= recipe.networks
        schedule = _Schedule(network, data, device, seed)
        schedule.on_rows(epochs, _RATE)
        schedule.on_days(min(epochs, 1))
    return network.cpu()


def fine_tuned(network: DayNetwork, new: TrainingData, compute: Compute, seed: int) -> DayNetwork:
    """A copy of `network`, trained further on `new` at a rate that suits its share of all rows."""
    epochs = (new.task.recipe.epochs or 12) / 4
    rate = _REFIT_RATE * min(1, 3 * len(new.table) / new.all_rows) ** 0.5
    with torch_session(compute, gradients=True) as device:
        network = copy.deepcopy(network)
        _Schedule(network, new, device, seed).on_rows(epochs, rate)
    return network.cpu()


@dataclass(frozen=True)
class _Pool:
    """Some days' scaled inputs and labels on the device, and which rows have a label."""

    inputs: Tensor
    labels: Tensor
    labelled: np.ndarray
    days: list[tuple[slice, np.ndarray, np.ndarray]]


class _Schedule:
    """Which rows each step of training reads."""

    def __init__(
        self, network: DayNetwork, data: TrainingData, device: torch.device, seed: int
    ) -> None:
        self._device = device
        self._network, self._data = network.to(self._device), data
        self._random = np.random.default_rng(seed)
        # Generators of our own, as other threads share PyTorch's.
        self._noise = torch.Generator(self._device).manual_seed(seed)
        self._dropped = 0.35 * min(1, (REFERENCE_ROWS / data.all_rows) ** 0.3)
        self._knee = data.huber_knee()
        self._only_pool: _Pool | None = None

    def on_rows(self, epochs: float, rate: float) -> None:
        def steps(pool: _Pool) -> Iterator[TrainingStep]:
            count = math.ceil(len(pool.labels) / _STEP_ROWS)
            drawn = self._random.choice(pool.labelled, (count, _STEP_ROWS))
            for rows in torch.from_numpy(drawn).to(self._device):
                yield pool.inputs[rows], pool.labels[rows], None

        self._train(steps, epochs * len(self._data.table) / _STEP_ROWS, rate, context=False)

    def on_days(self, epochs: float) -> None:
        def steps(pool: _Pool) -> Iterator[TrainingStep]:
            for number in self._random.permutation(len(pool.days)):
                rows, *groups = pool.days[number]
                yield (
                    pool.inputs[rows],
                    pool.labels[rows],
                    PaddedIndex.of(groups[0], groups[1], self._device),
                )

        table = self._data.table
        self._train(
            steps,
            epochs * min(len(table.days), len(table) / _STEP_ROWS),
            _CONTEXT_RATE,
            context=True,
        )

    def _train(
        self,
        steps: Callable[[_Pool], Iterator[TrainingStep]],
        count: float,
        rate: float,
        context: bool,
    ) -> None:
        network, total = self._network, max(math.ceil(count), _FEWEST_STEPS)
        network.requires_grad_(not context)
        network.context.requires_grad_(context)
        every_step = enumerate(step for pool in self._pools() for step in steps(pool))
        rates = warm_up_then_decay(rate, total, warm_up=0.1)
        with bar("Training a network", total) as advance:
            for _ in Trainer(network, _WEIGHT_DECAY).steps(rates, every_step, self._loss):
                advance()

    def _loss(self, numbered: tuple[int, TrainingStep]) -> Tensor:
        network, (number, (stored, labels, index)) = self._network, numbered
        inputs = network.with_dropout(stored.float(), self._dropped, self._noise)
        if network.mirrored and number % 2:
            inputs, labels = inputs * network.mirror, -labels
        losses = nn.functional.smooth_l1_loss(
            network(inputs, index)[0], labels.nan_to_num(), reduction="none", beta=self._knee
        )
        return (losses * ~labels.isnan()).mean()

    def _pools(self) -> Iterator[_Pool]:
        """Pools without end: always the same one if every day fits, or else random shares."""
        table = self._data.table
        shares = min(
            math.ceil(2 * len(self._network.mirror) * len(table) / _POOL_BYTES), len(table.days)
        )
        while shares > 1:
            for days in np.array_split(self._random.permutation(table.days), shares):
                yield self._pool(self._data.on_days(days))
        self._only_pool = self._only_pool or self._pool(self._data)
        while True:
            yield self._only_pool

    def _pool(self, data: TrainingData) -> _Pool:
        size, device = len(data.table), self._device
        inputs = torch.empty((size, len(self._network.mirror)), dtype=torch.float16, device=device)
        labels, days, start = np.empty(size, np.float32), [], 0
        for block, features, block_labels in data.blocks():
            rows = slice(start, start + len(block))
            start = rows.stop
            inputs[rows] = self._network.scaled(torch.from_numpy(features.T).to(device))
            labels[rows] = block_labels
            for span, stock_days, instants in day_groups(block, _STEP_ROWS):
                days.append(
                    (slice(rows.start + span.start, rows.start + span.stop), stock_days, instants)
                )
        return _Pool(
            inputs, torch.from_numpy(labels).to(device), np.flatnonzero(~np.isnan(labels)), days
        )
