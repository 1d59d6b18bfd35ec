"""The ensemble's networks: training them on blocks of days, and running them in batch or live."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from tapereader.auction.day_network import DayNetwork, Places
from tapereader.auction.examples import Examples
from tapereader.auction.features.space import FeatureSpace
from tapereader.compute import Compute
from tapereader.progress import bar
from tapereader.tables import SnapshotBlock

_LEARNING_RATE, _REFIT_RATE, _WEIGHT_DECAY = 3e-3, 6e-4, 0.05
_STEP_ROWS = 1_000
_HELD_BYTES = 1 << 30
_KNEE = 0.3


@dataclass(frozen=True)
class Networks:
    """Networks whose forecasts, each times its share, are added. Never changed in place."""

    members: tuple[DayNetwork, ...]
    space: FeatureSpace
    compute: Compute = field(default_factory=Compute)

    @classmethod
    def trained(cls, examples: Examples, seed: int, compute: Compute) -> Networks:
        recipe, rows = examples.space.recipe, len(examples.table)
        epochs = recipe.epochs or float(np.clip(6 * (150_000 / rows) ** 0.2, 2, 6))
        train = partial(_new_member, examples, epochs, compute)
        members = tuple(compute.map_jobs(train, range(seed, seed + recipe.networks)))
        return cls(members, examples.space, compute)

    def updated(self, new: Examples, seed: int, compute: Compute, epochs: float) -> Networks:
        """A copy that has gone gently over the new days, that many times."""
        members = [
            _fitted(copy.deepcopy(member), new, epochs, _REFIT_RATE, seed + number, compute)
            for number, member in enumerate(self.members)
        ]
        return replace(self, members=tuple(members))

    def scaled(self, factor: float) -> Networks:
        members = copy.deepcopy(self.members)
        for member in members:
            member.share *= factor
        return replace(self, members=members)

    def running_on(self, compute: Compute) -> Networks:
        device = compute.torch_device()
        members = tuple(copy.deepcopy(member).to(device) for member in self.members)
        return replace(self, members=members, compute=compute)

    @torch.no_grad()
    def predict(
        self, block: SnapshotBlock, features: np.ndarray, recalled: dict[str, Any] | None = None
    ) -> np.ndarray:
        """With `recalled`, the block is one live instant, and each stock's state is kept there."""
        torch.set_num_threads(self.compute.cores)
        device = self.members[0].centre.device
        forecasts = np.empty(len(block))
        for span in _runs_of_days(block, 16 * _STEP_ROWS):
            rows = torch.from_numpy(features[:, span].T.copy()).to(device)
            # Each row is also run as its mirror image, in a day and an instant of its own.
            stock_days, instants = _groups(block, span)
            places = Places.of(
                np.r_[stock_days, stock_days + (1 << 52)],
                np.r_[instants, instants + (1 << 52)],
                device,
            )
            before = None if recalled is None else self._recall(block, recalled, device)
            total, after = torch.zeros(len(rows), device=device), []
            for number, member in enumerate(self.members):
                inputs = member.scaled(rows)
                both = torch.cat([inputs, inputs * _mirror(self.space, device)])
                answers, state = member(both, places, None if before is None else before[number])
                straight, mirrored = answers.chunk(2)
                if self.space.mirrored and not self.space.own_names:
                    straight = (straight - mirrored) / 2
                total += member.share * straight
                after.append(state)
            forecasts[span] = total.cpu().numpy()
            if recalled is not None:
                states = torch.stack(after).view(len(after), 2, len(block), -1).cpu().numpy()
                recalled.update(
                    zip(block.stock_names, states.transpose(2, 0, 1, 3).copy(), strict=True)
                )
        return forecasts

    def _recall(
        self, block: SnapshotBlock, recalled: dict[str, Any], device: torch.device
    ) -> Tensor:
        blank = np.zeros((len(self.members), 2, self.members[0].recall.hidden_size), np.float32)
        states = np.stack([recalled.get(stock, blank) for stock in block.stock_names], axis=2)
        return torch.from_numpy(states).to(device).view(len(self.members), 1, 2 * len(block), -1)

    def to_bytes(self) -> bytes:
        weights = nn.ModuleList(self.members).state_dict()
        return safetensors.torch.save({name: it.cpu().clone() for name, it in weights.items()})

    @classmethod
    def from_bytes(cls, content: bytes, space: FeatureSpace) -> Networks:
        members = [_blank_member(space) for _ in range(space.recipe.networks)]
        nn.ModuleList(members).load_state_dict(safetensors.torch.load(content))
        return cls(tuple(members), space)


class _Step(NamedTuple):
    """A few whole days, ready on the device."""

    inputs: Tensor
    targets: Tensor
    places: Places


def _blank_member(space: FeatureSpace, seed: int = 0) -> DayNetwork:
    # The user's columns may have a direction, and so may any of the published features.
    gated = space.directional | np.isin(space.names, space.own_names) | ~space.directional.any()
    member = DayNetwork(gated, space.recipe.width)
    # Drawn from a generator of our own, as other threads share PyTorch's.
    random = torch.Generator().manual_seed(seed)
    for name, weight in member.named_parameters():
        if not name.startswith("weigh."):
            reach = weight.shape[-1] ** -0.5
            nn.init.uniform_(weight, -reach, reach, generator=random)
    return member


def _new_member(examples: Examples, epochs: float, compute: Compute, seed: int) -> DayNetwork:
    space = examples.space
    member = _blank_member(space, seed)
    for place, values in enumerate(examples.sample(20_000, seed)[0]):
        if len(known := values[~np.isnan(values)]):
            centre = 0.0 if space.directional[place] else float(np.median(known))
            gaps = np.abs(known - centre)
            member.centre[place] = centre
            member.spread[place] = float(
                gaps.clip(max=np.quantile(gaps, 0.95)).mean() or gaps.mean() or 1
            )
    member.share /= space.recipe.networks
    return _fitted(member, examples, epochs, _LEARNING_RATE, seed, compute)


def _fitted(
    member: DayNetwork, examples: Examples, epochs: float, rate: float, seed: int, compute: Compute
) -> DayNetwork:
    device, space = compute.torch_device(), examples.space
    member.to(device)
    random = np.random.default_rng(seed)
    rows_a_step = max(_STEP_ROWS, len(examples.table) / len(examples.table.days))
    total = math.ceil(epochs * len(examples.table) / rows_a_step)
    optimiser = torch.optim.AdamW(
        member.parameters(), rate, weight_decay=_WEIGHT_DECAY, fused=device.type != "mps"
    )
    knee = _KNEE * float(np.abs(examples.targets()).mean())
    mirror, flips = _mirror(space, device), space.mirrored and not space.own_names
    steps = islice(_steps(member, examples, random, device), total)
    with bar("Training a network", total) as advance:
        for done, (inputs, targets, places) in enumerate(steps):
            if flips and random.random() < 0.5:
                inputs, targets = inputs * mirror, -targets
            optimiser.param_groups[0]["lr"] = rate * min(10 * (done + 1) / total, 1 - done / total)
            with torch.autocast(device.type, torch.bfloat16, enabled=_has_fast_bfloat16(device)):
                forecasts, _ = member(inputs, places)
            losses = nn.functional.smooth_l1_loss(
                forecasts, targets.nan_to_num(), reduction="none", beta=knee
            )
            optimiser.zero_grad()
            (losses * ~targets.isnan()).mean().backward()
            optimiser.step()
            advance()
    optimiser.zero_grad()
    return member.cpu()


def _steps(
    member: DayNetwork, examples: Examples, random: np.random.Generator, device: torch.device
) -> Iterator[_Step]:
    """Steps in random order, without end. They stay on the device if they all fit."""
    fits = 4 * len(examples.space.names) * len(examples.table) < _HELD_BYTES
    portions = examples.table.portions()
    held: list[_Step] = []
    while True:
        if not (fits and held):
            for number in random.permutation(len(portions)):
                for block, features, targets in examples.on_days(portions[number].days).blocks():
                    for span in _runs_of_days(block, _STEP_ROWS):
                        inputs = member.scaled(
                            torch.from_numpy(features[:, span].T.copy()).to(device)
                        )
                        wanted = torch.from_numpy(targets[span].astype(np.float32)).to(device)
                        held.append(_Step(inputs, wanted, Places.of(*_groups(block, span), device)))
                while not fits and len(held) > 64:
                    yield held.pop(random.integers(len(held)))
        yield from (held[number] for number in random.permutation(len(held)))
        held = held if fits else []


def _runs_of_days(block: SnapshotBlock, rows: int) -> Iterator[slice]:
    """Whole days, gathered until they have at least that many rows."""
    start = 0
    for day in block.day_spans():
        if day.stop - start >= rows or day.stop == len(block):
            yield slice(start, day.stop)
            start = day.stop


def _groups(block: SnapshotBlock, span: slice) -> tuple[np.ndarray, np.ndarray]:
    days = block.day[span].astype(np.int64) - block.day[span.start]
    return (days << 20) + block.stock[span], block.instant[span]


def _mirror(space: FeatureSpace, device: torch.device) -> Tensor:
    return torch.from_numpy(np.where(space.directional, -1, 1).astype(np.float32)).to(device)


def _has_fast_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported()
