"""Training a day network: first on shuffled rows, and then its context on whole days.

A day's rows are so alike that steps made of whole days learn the present instant badly. So those
steps only teach the parts that need them, which read the day so far and the other stocks.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from tapereader.auction.learners.day_network import DayNetwork, Places, runs_of_days
from tapereader.auction.training_data import Examples
from tapereader.runtime.compute import Compute
from tapereader.runtime.progress import bar

_RATE, _CONTEXT_RATE, _REFIT_RATE, _WEIGHT_DECAY = 3e-3, 5e-4, 1e-3, 0.05
_STEP_ROWS, _FEWEST_STEPS = 1024, 20
_POOL_BYTES = 1 << 30
# The loss turns from squared to absolute at this share of a typical target.
_KNEE = 0.3

Step = tuple[Tensor, Tensor, Places | None]


def new_network(examples: Examples, compute: Compute, seed: int) -> DayNetwork:
    space, rows = examples.space, len(examples.table)
    network = DayNetwork(space, seed)
    network.learn_scales(examples.sample(20_000, seed)[0])
    network.share /= space.recipe.networks
    epochs = space.recipe.epochs or float(np.clip(12 * (150_000 / rows) ** 0.3, 3, 20))
    trainer = _Trainer(network, examples, rows, compute, seed)
    trainer.on_rows(epochs, _RATE)
    trainer.on_days(min(epochs, 1))
    return network.cpu()


def refitted(
    network: DayNetwork, new: Examples, all_rows: int, compute: Compute, seed: int
) -> DayNetwork:
    """`network`, changed in place by a gentle further training on `new`."""
    epochs = (new.space.recipe.epochs or 12) / 4
    rate = _REFIT_RATE * min(1, 3 * len(new.table) / all_rows) ** 0.5
    _Trainer(network, new, all_rows, compute, seed).on_rows(epochs, rate)
    return network.cpu()


@dataclass(frozen=True)
class _Pool:
    """Some days' scaled inputs and labels on the device, and which rows have a label."""

    inputs: Tensor
    labels: Tensor
    labelled: np.ndarray
    days: list[tuple[slice, np.ndarray, np.ndarray]]


class _Trainer:
    def __init__(
        self, network: DayNetwork, examples: Examples, all_rows: int, compute: Compute, seed: int
    ) -> None:
        self._device = compute.torch_device()
        self._network, self._examples = network.to(self._device), examples
        self._random = np.random.default_rng(seed)
        # Generators of our own, as other threads share PyTorch's.
        self._noise = torch.Generator(self._device).manual_seed(seed)
        self._dropped = 0.35 * min(1, (150_000 / all_rows) ** 0.3)
        self._knee = _KNEE * float(np.abs(examples.targets()).mean())
        self._only_pool: _Pool | None = None

    def on_rows(self, epochs: float, rate: float) -> None:
        def steps(pool: _Pool) -> Iterator[Step]:
            count = math.ceil(len(pool.labels) / _STEP_ROWS)
            drawn = self._random.choice(pool.labelled, (count, _STEP_ROWS))
            for rows in torch.from_numpy(drawn).to(self._device):
                yield pool.inputs[rows], pool.labels[rows], None

        self._train(steps, epochs * len(self._examples.table) / _STEP_ROWS, rate, context=False)

    def on_days(self, epochs: float) -> None:
        def steps(pool: _Pool) -> Iterator[Step]:
            for number in self._random.permutation(len(pool.days)):
                rows, *groups = pool.days[number]
                yield (
                    pool.inputs[rows],
                    pool.labels[rows],
                    Places.of(groups[0], groups[1], self._device),
                )

        table = self._examples.table
        self._train(
            steps,
            epochs * min(len(table.days), len(table) / _STEP_ROWS),
            _CONTEXT_RATE,
            context=True,
        )

    def _train(
        self, steps: Callable[[_Pool], Iterator[Step]], count: float, rate: float, context: bool
    ) -> None:
        network, device, total = self._network, self._device, max(math.ceil(count), _FEWEST_STEPS)
        network.requires_grad_(not context)
        network.context.requires_grad_(context)
        learning = [weight for weight in network.parameters() if weight.requires_grad]
        optimiser = torch.optim.AdamW(
            learning, rate, weight_decay=_WEIGHT_DECAY, fused=device.type != "mps"
        )
        halved = device.type == "cuda" and torch.cuda.is_bf16_supported()
        every_step = (step for pool in self._pools() for step in steps(pool))
        with bar("Training a network", total) as advance:
            for done, (stored, labels, places) in enumerate(islice(every_step, total)):
                side = -1 if network.mirrored and done % 2 else 1
                inputs = network.with_gaps(stored.float(), self._dropped, self._noise)
                optimiser.param_groups[0]["lr"] = rate * min(
                    10 * (done + 1) / total, 1 - done / total
                )
                with torch.autocast(device.type, torch.bfloat16, enabled=halved):
                    forecasts, _ = network(inputs * network.mirror if side < 0 else inputs, places)
                losses = nn.functional.smooth_l1_loss(
                    forecasts, side * labels.nan_to_num(), reduction="none", beta=self._knee
                )
                (losses * ~labels.isnan()).mean().backward()
                optimiser.step()
                optimiser.zero_grad()
                advance()

    def _pools(self) -> Iterator[_Pool]:
        """Pools without end: always the same one if every day fits, or else random shares."""
        table = self._examples.table
        shares = min(
            math.ceil(2 * len(self._network.mirror) * len(table) / _POOL_BYTES), len(table.days)
        )
        while shares > 1:
            for days in np.array_split(self._random.permutation(table.days), shares):
                yield self._pool(self._examples.on_days(days))
        self._only_pool = self._only_pool or self._pool(self._examples)
        while True:
            yield self._only_pool

    def _pool(self, examples: Examples) -> _Pool:
        size, device = len(examples.table), self._device
        inputs = torch.empty((size, len(self._network.mirror)), dtype=torch.float16, device=device)
        labels, days, start = np.empty(size, np.float32), [], 0
        for block, features, block_labels in examples.blocks():
            rows = slice(start, start := start + len(block))
            inputs[rows] = self._network.scaled(torch.from_numpy(features.T).to(device))
            labels[rows] = block_labels
            for span, stock_days, instants in runs_of_days(block, _STEP_ROWS):
                days.append(
                    (slice(rows.start + span.start, rows.start + span.stop), stock_days, instants)
                )
        return _Pool(
            inputs, torch.from_numpy(labels).to(device), np.flatnonzero(~np.isnan(labels)), days
        )
