"""The learner of boosted trees. LightGBM is loaded only to grow and to explain them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import cycle
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from tapereader.auction.features.default import ANCHORS
from tapereader.auction.learners.learner import DayState
from tapereader.auction.learners.training_data import TrainingData
from tapereader.auction.learners.trees.forest import Forest
from tapereader.auction.learners.trees.mirror import Mirror
from tapereader.auction.task import Task
from tapereader.io.model_folder import StoredModel
from tapereader.io.stored_values import require, restored
from tapereader.runtime.compute import Compute
from tapereader.tables import SnapshotBlock

if TYPE_CHECKING:
    from tapereader.auction.learners.trees.boosting import BoostingRun

_MOST_REFITS = 24
# New days get this many times their share of the rows in new trees, up to a limit.
_RECENCY, _MOST_NEW_TREES = 1.5, 0.3
_SEPARATOR = "\n--- next model ---\n"


@dataclass(frozen=True)
class TreeModel:
    """A weighted sum of forests that share one mirror: the first fit's, then the refits'."""

    mirror: Mirror
    forests: tuple[tuple[float, Forest], ...]

    def __len__(self) -> int:
        return sum(len(forest) for _, forest in self.forests)

    @property
    def first_size(self) -> int:
        return len(self.forests[0][1])

    def predict(self, features: np.ndarray) -> np.ndarray:
        seen, side = self.mirror.apply(features)
        return side * sum(weight * forest.predict(seen) for weight, forest in self.forests)

    def scaled(self, factor: float) -> TreeModel:
        forests = tuple((weight * factor, forest) for weight, forest in self.forests)
        return TreeModel(self.mirror, forests)

    def plus(self, weight: float, forest: Forest) -> TreeModel:
        return TreeModel(self.mirror, (*self.forests, (weight, forest)))

    def bounded(self) -> TreeModel:
        """Without the oldest refits, if they would let size and latency grow without end."""
        first, *refits = self.forests
        most = self.first_size
        while len(refits) > _MOST_REFITS or sum(len(refit) for _, refit in refits) > most:
            refits.pop(0)
        return TreeModel(self.mirror, (first, *refits))

    def gains(self, features: int) -> np.ndarray:
        """How much the splits on each feature lowered the training loss."""
        gains = np.sum([weight * forest.gains for weight, forest in self.forests], axis=0)
        return np.bincount(self.mirror.sources, gains, features)

    def contributions(self, features: np.ndarray) -> np.ndarray:
        """Shapley values: a row for each feature and a last for the base, summing to `predict`."""
        from tapereader.auction.learners.trees.shapley import shapley_values

        seen, side = self.mirror.apply(features)
        shares = np.zeros((len(features) + 1, len(side)))
        for weight, forest in self.forests:
            np.add.at(
                shares, [*self.mirror.sources, -1], weight * shapley_values(forest, seen) * side
            )
        return shares


@dataclass(frozen=True)
class TreeLearner:
    """The sum of its `members`, which its `weight` in the blend has already multiplied."""

    members: tuple[TreeModel, ...]
    weight: float = 1.0
    usual_share: ClassVar[float] = 1

    @classmethod
    def fit(
        cls, data: TrainingData, seed: int, compute: Compute
    ) -> tuple[TreeLearner, TreeLearner]:
        """Each fold grows a member, which stops early on that fold's held-out days."""
        from tapereader.auction.learners.trees import boosting

        task, folds = data.task, data.folds()
        anchors = ANCHORS if task.mirrored else (None,)
        mirrors = cycle([Mirror.of(task, anchor) for anchor in anchors])
        is_latest = task.recipe.validation == "latest"
        on_all_days = [(data, None)] * (task.recipe.tree_models - 1) if is_latest else []
        most = boosting.sized_trees(task.recipe, data.all_rows)
        runs = [
            boosting.BoostingRun(training, next(mirrors), most, seed + number, held_out)
            for number, (training, held_out) in enumerate([*folds, *on_all_days])
        ]
        forests = boosting.grow(runs, compute)
        if is_latest:
            # The held-out days have said how far to go, for the members that saw them too.
            enough = round(1.25 * len(forests[0])) + 10
            forests[1:] = [boosting.first_trees(forest, enough) for forest in forests[1:]]
        members = [
            TreeModel(run.mirror, ((1.0, forest),))
            for run, forest in zip(runs, forests, strict=True)
        ]
        unseeing = cls((members[len(folds) - 1],))
        if is_latest:
            refit = unseeing._refit_of(members[0], data.on_days(folds[0][1].table.days), seed)
            members[0] = members[0].plus(1.0, *boosting.grow([refit], compute))
        return unseeing, cls(tuple(member.scaled(1 / len(members)) for member in members))

    def update(self, new: TrainingData, version: int, seed: int, compute: Compute) -> TreeLearner:
        """Grow a few more trees on the new days' errors, for each member in turn."""
        from tapereader.auction.learners.trees.boosting import grow

        members, turn = list(self.members), version % len(self.members)
        members[turn] = members[turn].bounded()
        run = replace(self, members=tuple(members))._refit_of(members[turn], new, seed)
        members[turn] = members[turn].plus(self.weight, *grow([run], compute))
        return replace(self, members=tuple(members))

    def predict(
        self, block: SnapshotBlock, features: np.ndarray, state: DayState | None = None
    ) -> np.ndarray:
        return self._sum(features)

    def contributions(self, features: np.ndarray) -> np.ndarray:
        return np.sum([member.contributions(features) for member in self.members], axis=0)

    def weighted(self, weight: float) -> TreeLearner:
        members = tuple(member.scaled(weight) for member in self.members)
        return TreeLearner(members, weight)

    def running_on(self, compute: Compute) -> TreeLearner:
        return self

    def to_stored(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        entries = [
            {"anchor": member.mirror.anchor, "weights": [weight for weight, _ in member.forests]}
            for member in self.members
        ]
        files = {}
        for number, member in enumerate(self.members):
            texts = [forest.text for _, forest in member.forests]
            files[f"trees-{number}.txt"] = _SEPARATOR.join(texts).encode()
        return {"trees": entries, "tree_share": self.weight}, files

    @classmethod
    def from_stored(cls, stored: StoredModel, task: Task) -> TreeLearner:
        members, space = [], task.space
        for number, entry in enumerate(stored.metadata["trees"]):
            anchor = None if entry["anchor"] is None else space.names[entry["anchor"]]
            mirror, texts = Mirror.of(task, anchor), stored.files[f"trees-{number}.txt"].decode()
            forests = [Forest(text) for text in texts.split(_SEPARATOR)]
            is_matched = all(forest.features == len(mirror.sources) for forest in forests)
            require(is_matched, "the trees do not match the features")
            weights = restored(list[float], entry["weights"])
            members.append(TreeModel(mirror, tuple(zip(weights, forests, strict=True))))
        weight = restored(float, stored.metadata["tree_share"])
        require(members and weight > 0, "it has no trees, or they have no weight")
        return cls(tuple(members), weight)

    def _sum(self, features: np.ndarray) -> np.ndarray:
        forecasts = (member.predict(features) for member in self.members)
        return sum(forecasts, np.zeros(features.shape[1]))

    def _unweighted(self, features: np.ndarray) -> np.ndarray:
        return self._sum(features) / self.weight

    def _refit_of(self, member: TreeModel, new: TrainingData, seed: int) -> BoostingRun:
        from tapereader.auction.learners.trees.boosting import BoostingRun

        share = min(_RECENCY * len(new.labels()) / new.all_rows, _MOST_NEW_TREES)
        trees = max(1, round(share * member.first_size))
        return BoostingRun(new, member.mirror, trees, seed, base=self._unweighted)
