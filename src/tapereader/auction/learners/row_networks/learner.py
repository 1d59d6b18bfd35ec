"""The learner of row networks: several, trained side by side, that forecast as one wide network."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from safetensors.numpy import save

from tapereader.auction.learners.learner import DayState
from tapereader.auction.learners.row_networks.inputs import Inputs
from tapereader.auction.learners.row_networks.network import Weights, exact_product, forward
from tapereader.auction.learners.row_networks.training import (
    LABEL_SIZE,
    RATE,
    Pool,
    Tuning,
    first_weights,
    sized,
    train,
)
from tapereader.auction.learners.training_data import TrainingData
from tapereader.auction.task import Task
from tapereader.io.model_folder import StoredModel
from tapereader.io.stored_values import finite_arrays, require, restored
from tapereader.runtime.blas import one_blas_thread
from tapereader.runtime.compute import Compute
from tapereader.runtime.progress import bar
from tapereader.tables import SnapshotBlock

_FILE = "row-networks.safetensors"
_SAMPLED_ROWS = 20_000
_TILE_ROWS = 128  # so that a tile's hidden units stay in the processor's cache
_UPDATE_EPOCHS, _UPDATE_RATE = 2, RATE / 3


@dataclass(frozen=True)
class RowNetworkLearner:
    """The mean of its `members`, times `unit`, is a label. `weight` is its weight in the blend."""

    inputs: Inputs
    members: tuple[Weights, ...]
    unit: float
    weight: float = 1.0
    usual_share: ClassVar[float] = 2

    @classmethod
    def fit(
        cls, data: TrainingData, seed: int, compute: Compute
    ) -> tuple[RowNetworkLearner, RowNetworkLearner]:
        """Half as many members suffice to say how well they do on the held-out days."""
        task, earlier = data.task, data.folds()[-1][0]
        tuning, count = Tuning.of(task.target), task.recipe.row_networks
        inputs = Inputs.fitted(
            task, earlier.sample(_SAMPLED_ROWS, seed), tuning.bound, data.last_second
        )
        unit = float(np.abs(earlier.labels()).mean(dtype=np.float64)) / LABEL_SIZE or 1.0
        pool = Pool.of(data, inputs, unit, seed)
        row_sets = [pool.on_days(data.table.days), pool.on_days(earlier.table.days)]

        def member(number: int) -> Weights:
            rows, random = row_sets[number >= count], np.random.default_rng([seed, number])
            start = first_weights(inputs, task.recipe.width, random)
            return train(
                start, pool, rows, sized(tuning, len(rows), task.recipe.epochs), RATE, random
            )

        members = _side_by_side(member, count + (count + 1) // 2, compute)
        return cls(inputs, members[count:], unit), cls(inputs, members[:count], unit)

    def update(
        self, new: TrainingData, version: int, seed: int, compute: Compute
    ) -> RowNetworkLearner:
        """Fine-tune each member, at a rate that suits the new days' share of all rows."""
        pool = Pool.of(new, self.inputs, self.unit, seed)
        rows = pool.on_days(new.table.days)
        tuning = sized(Tuning.of(new.task.target), new.all_rows, _UPDATE_EPOCHS)
        rate = _UPDATE_RATE * min(1, 3 * len(rows) / new.all_rows) ** 0.5

        def member(number: int) -> Weights:
            random = np.random.default_rng([seed, number])
            return train(self.members[number], pool, rows, tuning, rate, random)

        return replace(self, members=_side_by_side(member, len(self.members), compute))

    def predict(
        self, block: SnapshotBlock, features: np.ndarray, state: DayState | None = None
    ) -> np.ndarray:
        forecasts = np.empty(len(block))
        for first in range(0, len(block), 16 * _TILE_ROWS):
            span = slice(first, first + 16 * _TILE_ROWS)
            even, odd = self.inputs(np.ascontiguousarray(features[:, span]))
            tiles = (slice(row, row + _TILE_ROWS) for row in range(0, len(even), _TILE_ROWS))
            passes = (forward(self._wide, even[tile], odd[tile], exact_product) for tile in tiles)
            forecasts[span] = np.concatenate([done.forecasts for done in passes])
        return self.weight * self.unit * forecasts

    def contributions(self, features: np.ndarray) -> np.ndarray:
        """Each odd input's value, times the weight that the gates give it."""
        even, odd = self.inputs(np.ascontiguousarray(features))
        wide = self._wide
        terms = odd * (forward(wide, even, odd, np.matmul).gates @ wide.signal.T + wide.linear)
        shares = np.zeros((len(features) + 1, len(odd)))
        shares[[*self.inputs.odd, -1][: odd.shape[1]]] = terms.T
        return self.weight * self.unit * shares

    def weighted(self, weight: float) -> RowNetworkLearner:
        return replace(self, weight=weight)

    def running_on(self, compute: Compute) -> RowNetworkLearner:
        return self

    def to_stored(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        arrays = dict(
            zip(Weights._fields, map(np.stack, zip(*self.members, strict=True)), strict=True)
        )
        spread = np.nan_to_num(self.inputs.spread, posinf=0)
        entry = {
            "bound": self.inputs.bound,
            "unit": self.unit,
            "weight": self.weight,
            "last_second": self.inputs.last_second,
        }
        return {"row_networks": entry}, {
            _FILE: save(arrays | {"centre": self.inputs.centre, "spread": spread})
        }

    @classmethod
    def from_stored(cls, stored: StoredModel, task: Task) -> RowNetworkLearner:
        entry = restored(dict[str, float], stored.metadata["row_networks"])
        arrays = finite_arrays(stored.files[_FILE])
        spread = np.where(arrays["spread"] > 0, arrays["spread"], np.float32(np.inf))
        inputs = Inputs.of(
            task, arrays["centre"], spread, entry["bound"], int(entry["last_second"])
        )
        count, width, (even, odd) = task.recipe.row_networks, task.recipe.width, inputs.widths
        shapes = {
            "even": (count, even, width),
            "odd": (count, odd * inputs.is_mirrored, width),
            "signal": (count, odd, width),
            "linear": (count, odd),
            **dict.fromkeys(("centre", "spread"), (len(task.space.names),)),
        }
        found = {name: array.shape for name, array in arrays.items() if array.dtype == np.float32}
        require(
            found == shapes and min(entry.values()) >= 0 and entry["bound"],
            "the row networks do not match the features",
        )
        members = map(Weights._make, zip(*(arrays[name] for name in Weights._fields), strict=True))
        return cls(inputs, tuple(members), entry["unit"], entry["weight"])

    @cached_property
    def _wide(self) -> Weights:
        return Weights.averaging(self.members)


def _side_by_side(
    member: Callable[[int], Weights], count: int, compute: Compute
) -> tuple[Weights, ...]:
    """On this machine, as all read one pool, and a thread each, as the products are small."""
    members = []
    with one_blas_thread, bar(f"Training {count} networks", count) as advance:
        for weights in Compute(compute.threads).map(member, range(count)):
            members.append(weights)
            advance()
    return tuple(members)
