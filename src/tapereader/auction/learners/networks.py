"""The ensemble's networks: their training, their forecasts in batch and live, and their storage."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from tapereader.auction.features.space import FeatureSpace
from tapereader.auction.learners.day_network import DayNetwork, Places, runs_of_days
from tapereader.auction.learners.network_training import new_network, refitted
from tapereader.auction.training_data import Examples
from tapereader.io.stored_values import finite_arrays
from tapereader.runtime.compute import Compute
from tapereader.tables import SnapshotBlock

_ROWS_AT_ONCE = 16_000
_MIRROR_WORLD = 1 << 52


@dataclass(frozen=True)
class Networks:
    """Networks whose forecasts, each times its share, are added. Never changed in place."""

    members: tuple[DayNetwork, ...]
    compute: Compute = field(default_factory=Compute)

    @classmethod
    def trained(cls, examples: Examples, seed: int, compute: Compute) -> Networks:
        seeds = range(seed, seed + examples.space.recipe.networks)
        members = compute.map_jobs(partial(new_network, examples, compute), seeds)
        return cls(tuple(members), compute)

    def updated(self, new: Examples, all_rows: int, seed: int, compute: Compute) -> Networks:
        members = [
            refitted(copy.deepcopy(member), new, all_rows, compute, seed + number)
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
        for span, stock_days, instants in runs_of_days(block, _ROWS_AT_ONCE):
            rows = torch.from_numpy(features[:, span].T.copy()).to(device)
            # Each row is also run as its mirror image, in a day and an instant of its own.
            places = Places.of(
                np.r_[stock_days, stock_days + _MIRROR_WORLD],
                np.r_[instants, instants + _MIRROR_WORLD],
                device,
            )
            before = None if recalled is None else self._recall(block, recalled, device)
            total, after = torch.zeros(len(rows), device=device), []
            for number, member in enumerate(self.members):
                inputs = member.scaled(rows)
                both = torch.cat([inputs, inputs * member.mirror])
                answers, state = member(both, places, None if before is None else before[number])
                straight, mirrored = answers.chunk(2)
                if member.mirrored:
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
        blank = np.zeros(
            (len(self.members), 2, self.members[0].context.recall.hidden_size), np.float32
        )
        states = np.stack([recalled.get(stock, blank) for stock in block.stock_names], axis=2)
        return torch.from_numpy(states).to(device).view(len(self.members), 1, 2 * len(block), -1)

    def to_bytes(self) -> bytes:
        weights = nn.ModuleList(self.members).state_dict()
        return safetensors.torch.save({name: it.cpu().clone() for name, it in weights.items()})

    @classmethod
    def from_bytes(cls, content: bytes, space: FeatureSpace) -> Networks:
        members = [DayNetwork(space) for _ in range(space.recipe.networks)]
        weights = {name: torch.tensor(it) for name, it in finite_arrays(content).items()}
        nn.ModuleList(members).load_state_dict(weights)
        return cls(tuple(members))
