"""The learner of day networks, which read each stock's day so far and the other stocks."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from tapereader.auction.learners.day_networks.network import DayNetwork, PaddedIndex, day_groups
from tapereader.auction.learners.day_networks.training import fine_tuned, new_network
from tapereader.auction.learners.learner import DayState
from tapereader.auction.learners.training_data import TrainingData
from tapereader.auction.task import Task
from tapereader.io.model_folder import StoredModel
from tapereader.io.stored_values import finite_arrays
from tapereader.runtime.compute import Compute
from tapereader.runtime.torch_training import seeded, torch_session
from tapereader.tables import SnapshotBlock

_FILE = "networks.safetensors"
_ROWS_AT_ONCE = 16_000
_MIRROR_OFFSET = 1 << 52
# The layers' names in a model folder of format 1.
_RENAMED = {"recall": "gru", "ask": "qkv", "read": "input", "think": "hidden", "weigh": "gates"}


@dataclass(frozen=True)
class DayNetworkLearner:
    """The sum of its members' forecasts, each times its share.

    `members` stay on the processor. Only the process that forecasts knows its device, as a
    cluster's client may have no GPU, so that process makes its own copy there.
    """

    members: tuple[DayNetwork, ...]
    compute: Compute = field(default_factory=Compute)
    usual_share: ClassVar[float] = 1

    def __reduce__(self) -> tuple[type[DayNetworkLearner], tuple[Any, ...]]:
        return DayNetworkLearner, (self.members, self.compute)

    @classmethod
    def fit(
        cls, data: TrainingData, seed: int, compute: Compute
    ) -> tuple[DayNetworkLearner, DayNetworkLearner]:
        def trained(days: TrainingData) -> DayNetworkLearner:
            seeds = range(seed, seed + data.task.recipe.networks)
            return cls(tuple(compute.map_jobs(partial(new_network, days, compute), seeds)))

        return trained(data.folds()[-1][0]), trained(data)

    def update(
        self, new: TrainingData, version: int, seed: int, compute: Compute
    ) -> DayNetworkLearner:
        members = (
            fine_tuned(member, new, compute, seed + number)
            for number, member in enumerate(self.members)
        )
        return DayNetworkLearner(tuple(members))

    def predict(
        self, block: SnapshotBlock, features: np.ndarray, state: DayState | None = None
    ) -> np.ndarray:
        """`state` holds each stock's GRU states."""
        forecasts = np.empty(len(block))
        with torch_session(self.compute) as device:
            for span, stock_days, instants in day_groups(block, _ROWS_AT_ONCE):
                rows = torch.from_numpy(features[:, span].T.copy()).to(device)
                # Each row is also run as its mirror image, in a day and an instant of its own.
                index = PaddedIndex.of(
                    np.r_[stock_days, stock_days + _MIRROR_OFFSET],
                    np.r_[instants, instants + _MIRROR_OFFSET],
                    device,
                )
                before = None if state is None else self._states(block, state).to(device)
                total, after = self._forward(rows, index, before)
                forecasts[span] = total.cpu().numpy()
                if state is not None:
                    by_stock = after.view(len(after), 2, len(block), -1).permute(2, 0, 1, 3)
                    state.update(zip(block.stock_names, by_stock.cpu().numpy(), strict=True))
        return forecasts

    def contributions(self, features: np.ndarray) -> np.ndarray:
        """None: these forecasts also rest on other rows."""
        return np.zeros((len(features) + 1, features.shape[1]))

    def weighted(self, weight: float) -> DayNetworkLearner:
        with torch_session(Compute(device="cpu")):
            members = copy.deepcopy(self.members)
            for member in members:
                member.share *= weight
        return replace(self, members=members)

    def running_on(self, compute: Compute) -> DayNetworkLearner:
        return DayNetworkLearner(self.members, compute)

    def to_stored(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        weights = nn.ModuleList(self.members).state_dict()
        on_cpu = {name: values.clone() for name, values in weights.items()}
        return {}, {_FILE: safetensors.torch.save(on_cpu)}

    @classmethod
    def from_stored(cls, stored: StoredModel, task: Task) -> DayNetworkLearner:
        with torch_session(Compute(device="cpu")), seeded(0):
            members = [DayNetwork(task) for _ in range(task.recipe.networks)]
            weights = {
                ".".join(_RENAMED.get(word, word) for word in name.split(".")): torch.tensor(array)
                for name, array in finite_arrays(stored.files[_FILE]).items()
            }
            nn.ModuleList(members).load_state_dict(weights)
        return cls(tuple(members))

    @cached_property
    def _on_device(self) -> tuple[DayNetwork, ...]:
        device = self.compute.torch_device()
        return tuple(copy.deepcopy(member).to(device) for member in self.members)

    def _forward(
        self, rows: Tensor, index: PaddedIndex, before: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        total, after = rows.new_zeros(len(rows)), []
        for number, member in enumerate(self._on_device):
            inputs = member.scaled(rows)
            both = torch.cat([inputs, inputs * member.mirror])
            answers, state = member(both, index, None if before is None else before[number])
            straight, mirrored = answers.chunk(2)
            total += member.share * ((straight - mirrored) / 2 if member.mirrored else straight)
            after.append(state)
        return total, torch.stack(after)

    def _states(self, block: SnapshotBlock, state: DayState) -> Tensor:
        width = self.members[0].context.gru.hidden_size
        blank = np.zeros((len(self.members), 2, width), np.float32)
        states = np.stack([state.get(stock, blank) for stock in block.stock_names], axis=2)
        return torch.from_numpy(states).view(len(self.members), 1, 2 * len(block), -1)
