"""The user's own scikit-learn regressor as a learner. It is never stored, and never changed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol

import numpy as np
from safetensors.numpy import save

from tapereader.auction.features.default import ANCHORS
from tapereader.auction.learners.learner import DayState
from tapereader.auction.learners.training_data import TrainingData
from tapereader.auction.learners.trees.forest import Forest
from tapereader.auction.learners.trees.learner import TreeModel
from tapereader.auction.learners.trees.mirror import Mirror
from tapereader.auction.task import Task
from tapereader.errors import InputError
from tapereader.io.model_folder import StoredModel
from tapereader.io.stored_values import finite_arrays, require, restored
from tapereader.runtime.compute import Compute
from tapereader.runtime.resources import require_memory
from tapereader.tables import SnapshotBlock

_FILE = "estimator.safetensors"
_SAMPLED_ROWS, _KEPT_ROWS = 20_000, 128
# In usual gaps from the median. One wilder value would decide a least-squares fit.
_BOUND = 8
# An update grows trees in proportion to its share of all rows, up to this share.
_MOST_NEW_TREES, _MOST_CORRECTIONS = 0.3, 24


class Regressor(Protocol):
    def fit(self, X: Any, y: Any) -> Any: ...

    def predict(self, X: Any) -> Any: ...


@dataclass(frozen=True)
class Scaler:
    """Features as any regressor can read them: at one scale, with no wild or empty value."""

    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def fitted(cls, sample: np.ndarray) -> Scaler:
        centre, spread = np.zeros(len(sample)), np.ones(len(sample))
        for place, values in enumerate(sample):
            known = values[~np.isnan(values)]
            if len(known):
                centre[place] = np.median(known)
                gaps = np.abs(known - centre[place])
                spread[place] = np.quantile(gaps[gaps > 0], 0.68) if gaps.any() else 1
        return cls(centre, spread)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """A row for each column of `features`. An empty value becomes the median."""
        inputs = np.subtract(features.T, self.centre, order="C")
        inputs /= self.spread
        inputs[np.isnan(inputs)] = 0
        return inputs.clip(-_BOUND, _BOUND, out=inputs)


@dataclass(frozen=True)
class EstimatorLearner:
    """The fitted `estimator`, plus the `corrections` that updates have grown on its errors.

    Its answers for the training rows in `sample` tell it from another estimator on loading.
    """

    estimator: Regressor
    scaler: Scaler
    sample: np.ndarray
    corrections: TreeModel
    weight: float = 1.0
    usual_share: ClassVar[float] = 1

    @classmethod
    def fit(
        cls, data: TrainingData, seed: int, compute: Compute
    ) -> tuple[EstimatorLearner, EstimatorLearner]:
        # The inputs as float64, and the copy that most estimators make of them.
        needed = 16 * len(data.labels()) * len(data.task.space.names)
        require_memory(needed, f"Fitting {estimator_name(data.task.estimator)}")
        return cls._fitted(data.folds()[-1][0], seed), cls._fitted(data, seed)

    def update(
        self, new: TrainingData, version: int, seed: int, compute: Compute
    ) -> EstimatorLearner:
        """A regressor cannot learn more without its earlier rows, so trees learn its errors."""
        from tapereader.auction.learners.trees.boosting import BoostingRun, grow, sized_trees

        mirror, forests = self.corrections.mirror, self.corrections.forests
        kept = replace(self, corrections=TreeModel(mirror, forests[1 - _MOST_CORRECTIONS :]))
        share = min(len(new.labels()) / new.all_rows, _MOST_NEW_TREES)
        trees = max(1, round(share * sized_trees(new.task.recipe, new.all_rows)))
        run = BoostingRun(new, mirror, trees, seed, base=kept._unweighted)
        return replace(kept, corrections=kept.corrections.plus(1.0, *grow([run], compute)))

    def predict(
        self, block: SnapshotBlock, features: np.ndarray, state: DayState | None = None
    ) -> np.ndarray:
        return self.weight * self._unweighted(features)

    def contributions(self, features: np.ndarray) -> np.ndarray:
        """How far a forecast falls when one feature is put at its median.

        These sum to the forecast only for an estimator without interactions, such as a linear one.
        """
        inputs = self.scaler(features)
        whole, shares = self._answers(inputs), np.empty((len(features) + 1, len(inputs)))
        for place in range(len(features)):
            without = inputs.copy()
            without[:, place] = 0
            shares[place] = whole - self._answers(without)
        shares[-1] = self._answers(np.zeros_like(inputs[:1]))
        if self.corrections.forests:
            shares += self.corrections.contributions(features)
        return self.weight * shares

    def importance(self) -> np.ndarray:
        """Each feature's mean contribution, in size, to the forecasts of some training rows."""
        return np.abs(self.contributions(self.sample)[:-1]).mean(axis=1)

    def weighted(self, weight: float) -> EstimatorLearner:
        return replace(self, weight=weight)

    def running_on(self, compute: Compute) -> EstimatorLearner:
        return self

    def to_stored(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        arrays = {
            "centre": self.scaler.centre,
            "spread": self.scaler.spread,
            "sample": np.ascontiguousarray(np.nan_to_num(self.sample)),
            "is_empty": np.ascontiguousarray(np.isnan(self.sample)),
            "answers": self._answers(self.scaler(self.sample)),
        }
        files = {
            f"corrections-{number}.txt": forest.text.encode()
            for number, (_, forest) in enumerate(self.corrections.forests)
        }
        entry = {
            "name": estimator_name(self.estimator),
            "weight": self.weight,
            "corrections": len(files),
        }
        return {"estimator": entry}, files | {_FILE: save(arrays)}

    @classmethod
    def from_stored(cls, stored: StoredModel, task: Task) -> EstimatorLearner:
        entry, arrays = stored.metadata["estimator"], finite_arrays(stored.files[_FILE])
        mirror, scaler = _mirror(task), Scaler(arrays["centre"], arrays["spread"])
        numbers = range(entry["corrections"])
        texts = (stored.files[f"corrections-{number}.txt"] for number in numbers)
        forests = tuple((1.0, Forest(text.decode())) for text in texts)
        require(
            len(arrays["sample"]) == len(task.space.names)
            and (scaler.spread > 0).all()
            and all(forest.features == len(mirror.sources) for _, forest in forests),
            "the estimator's inputs do not match the features",
        )
        sample = np.where(arrays["is_empty"], np.float32(np.nan), arrays["sample"])
        weight = restored(float, entry["weight"])
        learner = cls(task.estimator, scaler, sample, TreeModel(mirror, forests), weight)
        if not learner._answers_as(arrays["answers"]):
            raise InputError(
                f"{stored.path} was trained with a fitted {entry['name']}, and the "
                f"{estimator_name(task.estimator)} given does not answer as that one did. Pass the "
                "model's own `estimator_`, not an unfitted or refitted one."
            )
        return learner

    @classmethod
    def _fitted(cls, data: TrainingData, seed: int) -> EstimatorLearner:
        sample = data.sample(_SAMPLED_ROWS, seed)
        scaler, estimator = Scaler.fitted(sample), _seeded_copy(data.task.estimator, seed)
        batches = ((scaler(features), labels) for features, labels in data.batches())
        inputs, labels = map(np.concatenate, zip(*batches, strict=True))
        try:
            estimator.fit(inputs, labels)
        except Exception as error:
            raise InputError(f"{estimator_name(estimator)} could not be fitted: {error}") from error
        kept = np.random.default_rng(seed).permutation(sample.shape[1])[:_KEPT_ROWS]
        return cls(estimator, scaler, sample[:, kept], TreeModel(_mirror(data.task), ()))

    def _unweighted(self, features: np.ndarray) -> np.ndarray:
        return self._answers(self.scaler(features)) + self.corrections.predict(features)

    def _answers(self, inputs: np.ndarray) -> np.ndarray:
        # The last digits of a product vary with the number of rows, and live must equal batch.
        answers = np.asarray(self.estimator.predict(inputs), np.float32).ravel()
        if len(answers) != len(inputs) or not np.isfinite(answers).all():
            raise InputError(f"{estimator_name(self.estimator)} must give one number for each row.")
        return answers.astype(np.float64)

    def _answers_as(self, expected: np.ndarray) -> bool:
        try:
            answers = self._answers(self.scaler(self.sample))
        except Exception:
            # Each library has its own error for an estimator that is unfitted, or of other inputs.
            return False
        return bool(np.allclose(answers, expected, 0, 1e-5 * np.abs(expected).max()))


def estimator_name(estimator: Regressor) -> str:
    return type(estimator).__name__


def check_estimator(estimator: Any) -> None:
    is_usable = all(hasattr(estimator, name) for name in ("fit", "predict", "get_params"))
    if isinstance(estimator, type) or not is_usable or hasattr(estimator, "predict_proba"):
        raise InputError(
            f"estimator is {estimator!r:.60}. Give a scikit-learn regressor, such as Ridge()."
        )


def check_given_again(stored: StoredModel, estimator: Regressor | None) -> None:
    entry = stored.metadata.get("estimator")
    if entry and estimator is None:
        raise InputError(
            f"{stored.path} was trained with your own {entry['name']}, which it does not hold. "
            "Open it in Python with the fitted one: tr.load(path, estimator=...)."
        )
    if estimator is not None and not entry:
        raise InputError(f"{stored.path} was trained without an estimator of your own.")


def _seeded_copy(estimator: Regressor, seed: int) -> Regressor:
    from sklearn.base import clone

    copy = clone(estimator)
    unseeded = [
        name
        for name, value in copy.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    return copy.set_params(**dict.fromkeys(unseeded, seed)) if unseeded else copy


def _mirror(task: Task) -> Mirror:
    return Mirror.of(task, ANCHORS[0] if task.mirrored else None)
