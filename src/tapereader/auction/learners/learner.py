"""What a kind of model must do to take part in a forecaster's blend."""

from __future__ import annotations

from typing import Any, ClassVar, Protocol, Self

import numpy as np

from tapereader.auction.learners.training_data import TrainingData
from tapereader.auction.task import Task
from tapereader.io.model_folder import StoredModel
from tapereader.runtime.compute import Compute
from tapereader.tables import SnapshotBlock

# What a learner carries from one live instant to the next. It starts each day empty.
DayState = dict[str, Any]


class Learner(Protocol):
    """It forecasts labels, and is never changed in place. `features` has a row for each feature."""

    # Its share of a blend, against the other learners', until held-out days say otherwise.
    usual_share: ClassVar[float]

    @classmethod
    def fit(cls, data: TrainingData, seed: int, compute: Compute) -> tuple[Self, Self]:
        """One learner that has not seen the latest fold's held-out days, and the final one."""

    def update(self, new: TrainingData, version: int, seed: int, compute: Compute) -> Self:
        """This learner, having also learnt from new days."""

    def predict(
        self, block: SnapshotBlock, features: np.ndarray, state: DayState | None = None
    ) -> np.ndarray:
        """For whole days; or, with `state`, for the next instant of a live day."""

    def contributions(self, features: np.ndarray) -> np.ndarray:
        """A row for each feature and a last for the base, which sum to `predict`; or zeros."""

    def weighted(self, weight: float) -> Self:
        """With its forecasts multiplied by its weight in the blend."""

    def running_on(self, compute: Compute) -> Self:
        """Ready to forecast on those threads and that device."""

    def to_stored(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        """Its entries in the model folder's manifest, and its files."""

    @classmethod
    def from_stored(cls, stored: StoredModel, task: Task) -> Self: ...
