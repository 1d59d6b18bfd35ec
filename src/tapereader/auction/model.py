"""Everything that a forecaster has learnt, and how that turns features into forecasts."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import msgspec
import numpy as np

from tapereader.auction.checks.day_scores import DayScore, scores_from_stored, scores_to_files
from tapereader.auction.checks.profile import sampled, warn_of_drift
from tapereader.auction.checks.record import TrainingRecord
from tapereader.auction.features.history import History
from tapereader.auction.features.own.daily import DailyLike
from tapereader.auction.features.space import FeatureSpace
from tapereader.auction.intervals import Intervals
from tapereader.auction.learners.learner import DayState, Learner
from tapereader.auction.learners.own_estimator import EstimatorLearner, Regressor, check_given_again
from tapereader.auction.learners.registry import learners_of
from tapereader.auction.recipes import FIRST_RELEASE, RECIPES, AuctionRecipe
from tapereader.auction.task import Task
from tapereader.errors import DataWarning, InputError
from tapereader.io.files import PathLike
from tapereader.io.model_folder import Revision, StoredModel, write_model
from tapereader.io.stored_values import require, restored
from tapereader.market.aliases import AliasesLike
from tapereader.market.target import AnyTarget
from tapereader.runtime.compute import Compute
from tapereader.settings import resolve
from tapereader.tables import Origin, SnapshotBlock, Snapshots

KIND = "auction"
# Forecasts are centred only at instants that hold at least this much of the index.
_NEARLY_WHOLE = 0.9
_DAYS_COMPARED = 5


@dataclass(frozen=True)
class AuctionModel:
    """Never changed in place, so a live session can swap one for another in one step.

    `stored` is the folder's content, for a model that was loaded and has not learnt since.
    `revision` is the state of the folder that it came from, which saving must not have overtaken.
    """

    recipe_name: str
    seed: int
    task: Task
    learners: tuple[Learner, ...]
    intervals: Intervals
    record: TrainingRecord
    version: int = 1
    scores: tuple[DayScore, ...] = field(default=(), repr=False)
    stored: StoredModel | None = field(default=None, repr=False)
    revision: Revision | None = None

    @property
    def recipe(self) -> AuctionRecipe:
        return self.task.recipe

    @property
    def space(self) -> FeatureSpace:
        return self.task.space

    @property
    def estimator(self) -> Regressor | None:
        """The user's regressor as it was fitted, if the model has one."""
        own = (it.estimator for it in self.learners if isinstance(it, EstimatorLearner))
        return next(own, None)

    @property
    def days(self) -> tuple[int, ...]:
        return self.record.days

    @property
    def columns_read(self) -> list[str] | None:
        """The user's columns that it needs from snapshots; None if it may need any."""
        own = self.space.own
        return None if own.function else [*own.table_columns, *self.task.target.outcome_columns]

    def with_history(self, history: History) -> AuctionModel:
        return replace(self, task=replace(self.task, space=replace(self.space, history=history)))

    def extended(self, daily: DailyLike | None, aliases: AliasesLike | None) -> AuctionModel:
        """With newer rows of its daily table, and further changes of ticker."""
        space = self.space.extended(daily, aliases, self.record.calendar)
        return replace(self, task=replace(self.task, space=space))

    def seeing(self, table: Snapshots, compute: Compute) -> AuctionModel:
        """Ready for `table`, whose days read the summaries of its earlier ones."""
        return self.with_history(self.space.seeing(table, compute).history)

    def features(self, block: SnapshotBlock) -> np.ndarray:
        """Of whole days, which must be of the kind that was learnt."""
        self.check_rows(block)
        return self.space.matrix(block)

    def forecast(
        self, block: SnapshotBlock, features: np.ndarray, states: Sequence[DayState] | None = None
    ) -> np.ndarray:
        """On the outcomes' scale. `states` carries memory from one live instant to the next."""
        labels = np.zeros(len(block))
        for number, learner in enumerate(self.learners):
            labels += learner.predict(block, features, states[number] if states else None)
        return self.task.target.forecasts(block, self._centred_and_clipped(block, labels))

    def answers(
        self,
        block: SnapshotBlock,
        features: np.ndarray,
        forecasts: np.ndarray,
        coverage: float | None = None,
    ) -> dict[str, np.ndarray]:
        """The columns that users get: forecast, low and high if asked, and the target's own."""
        target, columns = self.task.target, {"forecast": forecasts}
        if coverage is not None:
            half_width = self.half_width(block, features, coverage)
            columns |= {"low": forecasts - half_width, "high": forecasts + half_width}
        shown = {name: target.shown(values) for name, values in columns.items()}
        return shown | target.extra_columns(block, forecasts)

    def half_width(self, block: SnapshotBlock, features: np.ndarray, coverage: float) -> np.ndarray:
        """How far each row's prediction interval reaches on either side of its forecast."""
        half_width = self.intervals.half_width(features, block.second, coverage)
        return abs(self.task.target.scale) * half_width

    def running_on(self, compute: Compute) -> AuctionModel:
        return replace(self, learners=tuple(it.running_on(compute) for it in self.learners))

    def unseen_days(self, table: Snapshots) -> Snapshots:
        return self.record.unseen_days(table)

    def check_rows(self, block: SnapshotBlock) -> None:
        """Refuse rows off the model's clock, in other units, or with a dead column."""
        step = self.space.spec.step
        for row in np.flatnonzero(block.second % step)[:1]:
            raise InputError(f"{block.where(row)}: the model reads rows every {step} s.")
        self.space.check_columns(block)
        if self.record.profile:
            self.record.profile.check(block)

    def check_table(self, table: Snapshots) -> None:
        """Refuse a table on another step, and warn of what else differs from training."""
        learnt, given = self.space.spec, table.spec
        # Rows of second 0 alone fit every step.
        if given.step != learnt.step and given.last_second:
            raise InputError(
                f"{table.name} has rows every {given.step} s, and the model trained on rows every "
                f"{learnt.step} s. Convert with --step {learnt.step}, or train anew."
            )
        self.warn_of_changes(sampled(table, _DAYS_COMPARED), table.origin)

    def warn_of_changes(self, block: SnapshotBlock, origin: Origin) -> None:
        """Say how some days, or a live instant, differ from the training data."""
        self.check_rows(block)
        self.record.origin.warn_if_other(origin)
        self.record.check_stocks(block, self.space.index, self.space.own.aliases)
        self.space.own.warn_if_lacking(block)
        if block.second.max() > (last_second := self.space.spec.last_second):
            warnings.warn(
                f"{block.name} has rows past second {last_second}, the last that the model learnt.",
                DataWarning,
                stacklevel=4,
            )
        if self.record.profile:
            warn_of_drift(block.name, self.record.profile.drift(block))

    def save(self, path: PathLike) -> AuctionModel:
        """Returns this model with the folder's new revision."""
        stored = self.to_stored()
        return replace(
            self, revision=write_model(path, KIND, stored.metadata, stored.files, self.revision)
        )

    def to_stored(self) -> StoredModel:
        files = scores_to_files(self.scores)
        metadata = {
            "recipe": self.recipe_name,
            "settings": asdict(self.task.recipe),
            "target": msgspec.to_builtins(self.task.target),
            "seed": self.seed,
            "version": self.version,
        }
        for entries, own_files in (
            self.space.to_stored(),
            self.record.to_stored(),
            self.intervals.to_stored(),
            *(it.to_stored() for it in self.learners),
        ):
            metadata, files = metadata | entries, files | own_files
        return StoredModel(KIND, metadata, files)

    @classmethod
    def from_stored(
        cls,
        stored: StoredModel,
        function: Callable[..., Any] | None = None,
        estimator: Regressor | None = None,
    ) -> AuctionModel:
        """The user's `function` and fitted `estimator` are code, which a folder never holds."""
        about = stored.metadata
        check_given_again(stored, estimator)
        recipe = resolve(RECIPES, about["recipe"], FIRST_RELEASE | about["settings"])
        record = TrainingRecord.from_stored(stored)
        built_in = recipe.feature_set(record.calendar.dated)
        space = FeatureSpace.from_stored(stored, built_in, function)
        target = restored(AnyTarget, about.get("target", {"kind": "wap"}))
        task = Task(recipe, space, target, estimator)
        model = cls(
            recipe_name=about["recipe"],
            seed=restored(int, about["seed"]),
            task=task,
            learners=tuple(kind.from_stored(stored, task) for kind in learners_of(task)),
            intervals=Intervals.from_stored(stored, len(space.names)),
            record=record,
            version=restored(int, about["version"]),
            scores=scores_from_stored(stored, record.days),
            stored=stored,
            revision=stored.revision,
        )
        require(model.version > 0 and task.target.scale, "a size is not above zero")
        return model

    def other_version(self, stored: StoredModel) -> AuctionModel:
        """A saved version of this model, given all that the user has given this one."""
        own = self.space.own
        model = self.from_stored(
            stored, own.function.function if own.function else None, self.estimator
        )
        return model.extended(own.daily, own.aliases)

    def _centred_and_clipped(self, block: SnapshotBlock, labels: np.ndarray) -> np.ndarray:
        recipe, index, target = self.task.recipe, self.space.index, self.task.target
        if recipe.centre and target.relative and index.whole:
            present = np.bincount(block.instant, index.listed(block))
            whole = (present >= _NEARLY_WHOLE * index.usual_share)[block.instant]
            centre = np.nan_to_num(block.instant_mean(labels, index.of_rows(block)))
            labels = labels - np.where(whole, centre, 0.0)
        if recipe.clip and target.directional:
            return labels.clip(-recipe.clip, recipe.clip)
        return labels
