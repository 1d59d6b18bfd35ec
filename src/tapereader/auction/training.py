"""Fitting a recipe, and refitting it as days are revealed. Only the given days are ever seen."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tapereader.auction.blend import HoldOut
from tapereader.auction.features.space import FeatureSpace
from tapereader.auction.index_recovery import present_stocks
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

    def feature_space(self, table: Snapshots, compute: Compute) -> FeatureSpace:
        outcomes = OUTCOMES if self.target in (*NAMED, *OUTCOMES) else (*OUTCOMES, self.target)
        own = (self.index, self.columns, self.function, outcomes)
        return FeatureSpace.fitted(table, self.recipe.feature_set, compute, *own)


def fit(plan: TrainingPlan, table: Snapshots, compute: Compute) -> AuctionModel:
    """Fit each learner, then let the latest held-out days set the blend and the intervals."""
    from tapereader.auction.learners.boosting import scale_model

    recipe, seed = plan.recipe, plan.seed
    day_folds(recipe, table.days)  # which refuses too few days before any work
    space = plan.feature_space(table, compute)
    require_memory(len(table) * (len(space.names) + 80) + 6e8, f"Training on {len(table):,} rows")
    task = Task(recipe, space, choose_target(table, space.index, plan.target, plan.horizon))
    data = TrainingData.of(table, task)
    if not data.labels().any():
        raise InputError(f"every target of {table.name} is the same, so there is nothing to learn.")

    pairs = [kind.fit(data, seed, compute) for kind in learners_of(recipe)]
    earlier, latest = data.folds()[-1]
    intervals = Intervals.uncalibrated(scale_model(earlier, seed, compute))
    held_out = HoldOut.of(latest, [it.running_on(compute) for it, _ in pairs], intervals)
    weights = held_out.weights(shrinks=recipe.validation == "latest")
    return AuctionModel(
        recipe_name=plan.recipe_name,
        seed=seed,
        task=task,
        learners=tuple(
            final.weighted(weight, is_alone=len(pairs) == 1)
            for (_, final), weight in zip(pairs, weights.tolist(), strict=True)
        ),
        intervals=intervals.calibrated(held_out.scaled_errors(weights), len(latest.table.days)),
        days=tuple(data.table.days.tolist()),
        calendar=table.calendar,
        stocks=tuple(present_stocks(data.table)),
        rows=data.all_rows,
        origin=table.origin,
    )


def update(model: AuctionModel, table: Snapshots, compute: Compute) -> AuctionModel:
    """The model, having also learnt the days of `table` that it has not seen."""
    table = model.unseen_days(table)
    check_targets(model.task.target, table)
    new = TrainingData.of(table, model.task, model.rows)
    running, seed = model.running_on(compute), model.seed + 1000 * model.version
    scaled_errors = np.concatenate(
        [
            (model.task.outcomes(block) - running.forecast(block, features))
            / (model.task.target.scale * model.intervals.scale(features))
            for block, features, _ in new.undiscounted().blocks()
        ]
    )
    known = scaled_errors[~np.isnan(scaled_errors)]
    return replace(
        model,
        learners=tuple(it.update(new, model.version, seed, compute) for it in model.learners),
        intervals=model.intervals.calibrated(known, len(new.table.days)),
        days=tuple(sorted({*model.days, *new.table.days.tolist()})),
        stocks=tuple(dict.fromkeys([*model.stocks, *present_stocks(new.table)])),
        rows=new.all_rows,
        version=model.version + 1,
        stored=None,
    )
