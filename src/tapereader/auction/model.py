"""Everything that a forecaster has learnt, and how that turns features into forecasts."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import msgspec
import numpy as np

from tapereader.auction.checks.day_scores import DayScore, scores_from_stored, scores_to_files
from tapereader.auction.checks.memory import DayMemory
from tapereader.auction.checks.profile import sampled
from tapereader.auction.checks.quality import Verdict, judge, last_known
from tapereader.auction.checks.record import TrainingRecord
from tapereader.auction.earlier_size import fill_from_earlier_days
from tapereader.auction.features.history import History
from tapereader.auction.features.own.daily import DailyLike
from tapereader.auction.features.space import FeatureSpace
from tapereader.auction.forecasts import Forecasts
from tapereader.auction.intervals import Intervals
from tapereader.auction.learners.learner import DayState, Learner
from tapereader.auction.learners.own_estimator import EstimatorLearner, Regressor, check_given_again
from tapereader.auction.learners.registry import learners_of
from tapereader.auction.recipes import RECIPES, AuctionRecipe
from tapereader.auction.task import Task
from tapereader.auction.upgrade import upgraded
from tapereader.errors import CHECKS, DataWarning, InputError, require_choice
from tapereader.io.files import PathLike
from tapereader.io.model_folder import Revision, StoredModel
from tapereader.io.stored_values import require, restored
from tapereader.io.versions import write_version
from tapereader.market.aliases import AliasesLike
from tapereader.market.named_targets import AnyTarget
from tapereader.runtime.compute import Compute
from tapereader.settings import resolve
from tapereader.tables import Origin, SnapshotBlock, Snapshots
from tapereader.tables.quality import Quality
from tapereader.tables.snapshot_layout import MARKET

KIND = "auction"
# Forecasts are centred only at instants that hold at least this much of the index.
_NEARLY_WHOLE = 0.9
_DAYS_COMPARED = 5


@dataclass(frozen=True)
class AuctionModel:
    """Never changed in place, so a live session can swap one for another in one step.

    `stored` is the folder's content, for a model that was loaded and has not learnt since.
    `revision` is the state of the folder that it came from, which saving must not have overtaken.
    `checks` says what to do about rows in another unit, and is not saved.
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
    checks: str = "refuse"

    @property
    def recipe(self) -> AuctionRecipe:
        return self.task.recipe

    @property
    def space(self) -> FeatureSpace:
        return self.task.space

    @property
    def estimator(self) -> Regressor | None:
        """The user's regressor as it was fitted, if the model has one."""
        for learner in self.learners:
            if isinstance(learner, EstimatorLearner):
                return learner.estimator
        return None

    @property
    def days(self) -> tuple[int, ...]:
        return self.record.days

    @property
    def stocks(self) -> set[str]:
        """Those that it has learnt, by their old tickers and their new."""
        return {*self.record.stocks, *self.record.stocks_now(self.space.own.aliases)}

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

    def checking(self, checks: str) -> AuctionModel:
        require_choice("checks", checks, CHECKS)
        return replace(self, checks=checks)

    def forecasts(self, block: SnapshotBlock) -> Forecasts:
        """Of whole days. An invalid row is refused."""
        memory = DayMemory()
        verdict = self.judge_days(block, memory)
        # Only a live day has to remember its rows for gaps that may yet come.
        kept = memory if verdict.is_carried.any() else None
        return self.forecasts_from(block, self.space.matrix(block), verdict, kept)

    def judge_days(self, block: SnapshotBlock, memory: DayMemory | None = None) -> Verdict:
        """The quality of the rows of whole days. An invalid row is refused."""
        self.check_rows(block)
        verdict = judge(block, self.record.profile, memory or DayMemory(), self.checks)
        if verdict.reasons:
            first = min(verdict.reasons)
            raise InputError(f"{block.where(first)}: {verdict.reasons[first]}")
        return verdict

    def forecasts_from(
        self,
        block: SnapshotBlock,
        features: np.ndarray,
        verdict: Verdict,
        memory: DayMemory | None,
        states: Sequence[DayState] | None = None,
    ) -> Forecasts:
        """For batch and live alike. `memory` and `states` carry a live day between instants."""
        known = block
        if memory:
            known, features = last_known(block, features, verdict.is_carried, memory)
        if known is not block and self.task.target.logarithmic:
            # A size is forecast as of the second at which its matched size was last known.
            features[self.space.clock] = known.second
        labels = np.zeros(len(block))
        for number, learner in enumerate(self.learners):
            labels += learner.predict(block, features, states[number] if states else None)
        labels = self._centred_and_clipped(block, labels)
        values = self.task.target.forecasts(known, labels)
        fill_from_earlier_days(values, self.task, known)
        values[verdict.quality >= Quality.HALTED] = np.nan
        if verdict.is_carried.any():
            values[self._knows_nothing(known)] = np.nan
        if np.isnan(values).any():
            # As for the closing size of a new stock, of which nothing is matched yet.
            least = np.where(np.isnan(values), Quality.MISSING, Quality.OK).astype(np.int8)
            verdict = replace(verdict, quality=np.maximum(verdict.quality, least))
        return Forecasts(self.task, self.intervals, block, known, features, labels, values, verdict)

    def running_on(self, compute: Compute) -> AuctionModel:
        learners = tuple(learner.running_on(compute) for learner in self.learners)
        return replace(self, learners=learners)

    def unseen_days(self, table: Snapshots) -> Snapshots:
        return self.record.unseen_days(table)

    def check_rows(self, block: SnapshotBlock) -> None:
        """Refuse rows off the model's clock, or without a column that it reads."""
        step = self.space.spec.step
        off_step = np.flatnonzero(block.second % step)
        if len(off_step):
            raise InputError(f"{block.where(off_step[0])}: the model reads rows every {step} s.")
        self.space.check_columns(block)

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
        last_second = self.space.spec.last_second
        if block.second.max() > last_second:
            warnings.warn(
                f"{block.name} has rows past second {last_second}, the last that the model learnt.",
                DataWarning,
                stacklevel=4,
            )

    def save(self, path: PathLike) -> AuctionModel:
        """Returns this model with the folder's new revision."""
        stored = self.to_stored()
        revision = write_version(path, KIND, stored.metadata, stored.files, self.revision)
        return replace(self, revision=revision)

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
            *(learner.to_stored() for learner in self.learners),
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
        as_saved, stored = stored, upgraded(stored)
        about = stored.metadata
        check_given_again(stored, estimator)
        recipe = resolve(RECIPES, about["recipe"], about["settings"])
        record = TrainingRecord.from_stored(stored)
        built_in = recipe.feature_set(record.calendar.dated)
        space = FeatureSpace.from_stored(stored, built_in, function)
        target = restored(AnyTarget, about["target"])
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
            stored=as_saved,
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
        return model.extended(own.daily, own.aliases).checking(self.checks)

    def _knows_nothing(self, known: SnapshotBlock) -> np.ndarray:
        """The rows of stocks that have shown no value today, and that no earlier day had."""
        values = [known.numbers(name) for name in MARKET if name != "imbalance_buy_sell_flag"]
        is_blank = np.asarray(np.isnan(values).all(axis=0))
        if not is_blank.any():
            return is_blank
        trained = {*self.record.stocks, *self.record.stocks_now(self.space.own.aliases)}
        for day in np.unique(known.day[is_blank]).tolist():
            seen = trained.union(self.space.medians_before(day).places)
            is_seen = np.array([name in seen for name in known.stock_names])[known.stock]
            is_blank[is_seen & (known.day == day)] = False
        return is_blank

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


def warn_of_unusual(finding: str) -> None:
    warnings.warn(
        f"{finding} Such rows are marked unusual, and their forecasts may be worse.",
        DataWarning,
        stacklevel=3,
    )
