"""Fitting a recipe, and refitting it as days are revealed. Only the given days are ever seen."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tapereader.auction.blend import HoldOut
from tapereader.auction.checks.day_scores import COVERAGE, DayScore, day_scores
from tapereader.auction.checks.leaks import refuse_copies
from tapereader.auction.checks.record import TrainingRecord
from tapereader.auction.features.space import FeatureSpace
from tapereader.auction.intervals import Intervals
from tapereader.auction.learners.registry import learners_of
from tapereader.auction.learners.training_data import TrainingData
from tapereader.auction.model import AuctionModel
from tapereader.auction.recipes import AuctionRecipe, day_folds, recipe_named
from tapereader.auction.targets import check_targets, choose_target
from tapereader.auction.task import Task
from tapereader.errors import InputError
from tapereader.market.index import IndexLike
from tapereader.market.target import NAMED, OUTCOMES
from tapereader.runtime.compute import Compute
from tapereader.runtime.resources import require_memory
from tapereader.tables import Snapshots

# The wildest real days move a few times as much as a usual one.
_LABELS_WITHIN, _FEWEST_LABELS = 20, 20
# An update that raises the error on its own days by more than this has gone wrong.
_SOUND_WITHIN = 1.05


@dataclass(frozen=True)
class TrainingPlan:
    """Everything but the data that decides a model: `AuctionForecaster`'s parameters."""

    recipe_name: str = "default"
    settings: dict[str, Any] | None = None
    seed: int = 0
    index: IndexLike | None = None
    columns: Sequence[str] = ()
    function: Callable[..., Any] | None = None
    target: str = "wap"
    horizon: int | None = None

    @property
    def recipe(self) -> AuctionRecipe:
        return recipe_named(self.recipe_name, self.settings)

    def feature_space(
        self, table: Snapshots, compute: Compute, learns: bool = True
    ) -> FeatureSpace:
        """Unless it `learns`, nothing is estimated from the table, which may hold days to score."""
        outcomes = OUTCOMES if self.target in (*NAMED, *OUTCOMES) else (*OUTCOMES, self.target)
        own = (self.index, self.columns, self.function, outcomes)
        space = FeatureSpace.fitted(
            table, self.recipe.feature_set(table.calendar.dated), compute, *own, learns
        )
        return space.seeing(table, compute) if learns else space


def fit(plan: TrainingPlan, table: Snapshots, compute: Compute) -> AuctionModel:
    """Fit each learner, then let the latest held-out days set the blend and the intervals."""
    from tapereader.auction.learners.trees.boosting import scale_model

    recipe, seed = plan.recipe, plan.seed
    day_folds(recipe, table.days)  # which refuses too few days before any work
    space = plan.feature_space(table, compute)
    require_memory(len(table) * (len(space.names) + 80) + 6e8, f"Training on {len(table):,} rows")
    task = Task(recipe, space, choose_target(table, space.index, plan.target, plan.horizon))
    refuse_copies(task, table)
    data = TrainingData.of(table, task)
    if not data.day_labels:
        raise InputError(f"{table.name} has no targets to learn from.")
    if not data.labels().any():
        raise InputError(f"every target of {table.name} is the same, so there is nothing to learn.")

    pairs = [kind.fit(data, seed, compute) for kind in learners_of(recipe)]
    earlier, latest = data.folds()[-1]
    intervals = Intervals.uncalibrated(scale_model(earlier, seed, compute))
    held_out = HoldOut.of(latest, [it.running_on(compute) for it, _ in pairs], intervals)
    weights = held_out.weights(shrinks=recipe.validation == "latest")
    model = AuctionModel(
        recipe_name=plan.recipe_name,
        seed=seed,
        task=task,
        learners=tuple(
            final.weighted(weight, is_alone=len(pairs) == 1)
            for (_, final), weight in zip(pairs, weights.tolist(), strict=True)
        ),
        intervals=intervals.calibrated(held_out.scaled_errors(weights), len(latest.table.days)),
        record=TrainingRecord.of(data),
    )
    return model.with_history(space.history.latest())


class NothingNew(InputError):
    """The model has learnt every row that has a target."""


def update(model: AuctionModel, table: Snapshots, compute: Compute) -> AuctionModel:
    """The model, having also learnt the rows of `table` that it has not seen."""
    model.record.check_calendar(table)
    model = model.seeing(table, compute)
    new, seed = _new_rows(model, table), model.seed + 1000 * model.version
    errors, scales, scores = _errors(model.running_on(compute), new)
    updated = replace(
        model,
        learners=tuple(it.update(new, model.version, seed, compute) for it in model.learners),
        intervals=model.intervals.calibrated(errors / scales, len(new.table.days)),
        record=model.record.extended(new),
        version=model.version + 1,
        scores=(*model.scores, *(_with_drift(it, model, new.table) for it in scores)),
        stored=None,
    )
    error = np.abs(_errors(updated.running_on(compute), new)[0]).mean()
    if not error <= _SOUND_WITHIN * np.abs(errors).mean():
        raise InputError(
            f"learning {table.name} made the model worse even there, so it is kept as it was."
        )
    return updated.with_history(model.space.history.latest())


def _new_rows(model: AuctionModel, table: Snapshots) -> TrainingData:
    """Refuses rows that would spoil the model: of another kind, clock or unit."""
    record = model.record
    if table.origin.simulated and not record.origin.simulated:
        raise InputError(f"{table.name} is simulated, and the model trained on data that is not.")
    new = TrainingData.of(table, model.task, record.rows, record.rows_learnt)
    if not new.day_labels:
        check_targets(model.task.target, table)
        if any(record.rows_learnt(block).any() for block in table.blocks()):
            raise NothingNew(
                f"the model has already trained on every day of {table.name} with targets."
            )
        raise InputError(f"{table.name} has no targets to learn from.")
    check_targets(model.task.target, new.table)
    model.check_table(new.table)
    for day, labels in new.day_labels.items():
        ratio = np.median(np.abs(labels)) / (record.profile.label if record.profile else np.nan)
        if len(labels) >= _FEWEST_LABELS and (
            ratio > _LABELS_WITHIN or 0 < ratio < 1 / _LABELS_WITHIN
        ):
            raise InputError(
                f"{table.name}, day {table.calendar.text(day)}: the targets are {ratio:.3g} times "
                "the size of those learnt, so they must be in another unit."
            )
    return new


def _errors(
    model: AuctionModel, data: TrainingData
) -> tuple[np.ndarray, np.ndarray, list[DayScore]]:
    """Each labelled row's label less its forecast, that row's scale, and each day's score."""
    target, blocks, scores = model.task.target, [], list[DayScore]()
    for block, features, labels in data.undiscounted().blocks():
        model.check_rows(block)
        forecasts = (model.forecast(block, features) - target.baseline(block)) / target.scale
        blocks.append(
            np.array([labels - forecasts, model.intervals.scale(features)])[:, ~np.isnan(labels)]
        )
        # Unlike the labels, these are not clipped, so the scores are those of an evaluation.
        outcomes = np.where(np.isnan(labels), np.nan, model.task.labels(block)) * target.scale
        half_width = model.half_width(block, features, COVERAGE)
        scores += day_scores(block, outcomes, forecasts * target.scale, half_width)
    errors, scales = np.hstack(blocks)
    return errors, scales, scores


def _with_drift(score: DayScore, model: AuctionModel, table: Snapshots) -> DayScore:
    if (profile := model.record.profile) is None:
        return score
    return replace(score, drift=profile.drift(table.on_days([score.day]).block()))
