"""Fitting a recipe to a table. Only the given days are ever seen."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tapereader.auction.blend import HoldOut
from tapereader.auction.checks.leaks import refuse_copies
from tapereader.auction.checks.record import TrainingRecord
from tapereader.auction.features.formulas import Formula
from tapereader.auction.features.own.daily import DailyLike
from tapereader.auction.features.own.features import OwnChoices
from tapereader.auction.features.space import FeatureSpace
from tapereader.auction.held_out import learn_from_errors
from tapereader.auction.learners.learner import Learner
from tapereader.auction.learners.own_estimator import Regressor, check_estimator
from tapereader.auction.learners.registry import in_fitting_order, learners_of
from tapereader.auction.learners.training_data import TrainingData
from tapereader.auction.model import AuctionModel
from tapereader.auction.recipes import AuctionRecipe, day_folds, recipe_named
from tapereader.auction.targets import choose_target
from tapereader.auction.task import Task
from tapereader.errors import InputError
from tapereader.market.aliases import AliasesLike
from tapereader.market.index import IndexLike
from tapereader.market.named_targets import NAMED
from tapereader.market.target import OUTCOMES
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
    estimator: Regressor | None = None
    formulas: Mapping[str, Formula] | None = None
    daily: DailyLike | None = None
    aliases: AliasesLike | None = None
    checks: str = "refuse"

    @property
    def recipe(self) -> AuctionRecipe:
        return recipe_named(self.recipe_name, self.settings)

    @property
    def is_told_by_repr(self) -> bool:
        """Whether two plans that print alike train alike, as the user's code or files may not."""
        own = (self.function, self.estimator, self.formulas, self.daily, self.aliases)
        return all(choice is None for choice in own)

    @property
    def own(self) -> OwnChoices:
        return OwnChoices(self.columns, self.function, self.formulas, self.daily, self.aliases)

    @property
    def columns_read(self) -> list[str] | None:
        """The user's columns that training needs from snapshots; None if it may need any."""
        own = self.own.table_columns()
        return None if own is None else [*own, self.target]

    def feature_space(
        self, table: Snapshots, compute: Compute, learns: bool = True
    ) -> FeatureSpace:
        """Unless it `learns`, nothing is estimated from the table, which may hold days to score."""
        outcomes = OUTCOMES if self.target in (*NAMED, *OUTCOMES) else (*OUTCOMES, self.target)
        built_in = self.recipe.feature_set(table.calendar.dated)
        space = FeatureSpace.fitted(
            table, built_in, compute, self.index, self.own, outcomes, learns
        )
        return space.seeing(table, compute) if learns else space


def fit(plan: TrainingPlan, table: Snapshots, compute: Compute) -> AuctionModel:
    """Fit each learner, then let the latest held-out days set the blend and the intervals."""
    recipe, seed = plan.recipe, plan.seed
    day_folds(recipe, table.days)  # which refuses too few days before any work
    if plan.estimator is not None:
        check_estimator(plan.estimator)
    space = plan.feature_space(table, compute)
    require_memory(len(table) * (len(space.names) + 80) + 6e8, f"Training on {len(table):,} rows")
    target = choose_target(table, space.index, plan.target, plan.horizon)
    task = Task(recipe, space, target, plan.estimator)
    data = TrainingData.of(table, task)
    if not data.day_labels:
        raise InputError(f"{table.name} has no targets to learn from.")
    if not data.labels().any():
        raise InputError(f"every target of {table.name} is the same, so there is nothing to learn.")
    refuse_copies(data, plan.checks)
    # Polars cannot reuse the memory that the learners free, so later this would add to the peak.
    record = TrainingRecord.of(data)

    kinds = learners_of(task)
    # Each kind gives two learners: one that has not seen the latest days, and the final one.
    fits = {kind: kind.fit(data, seed, compute) for kind in in_fitting_order(kinds)}
    unseeing = [fits[kind][0].running_on(compute) for kind in kinds]
    final = [fits[kind][1] for kind in kinds]
    weights = _blend(data, unseeing)
    target, intervals = learn_from_errors(_weighted(unseeing, weights), data, seed, compute)
    model = AuctionModel(
        recipe_name=plan.recipe_name,
        seed=seed,
        task=replace(task, target=target),
        learners=_weighted(final, weights),
        intervals=intervals,
        record=record,
        checks=plan.checks,
    )
    return model.with_history(space.history.latest())


def _blend(data: TrainingData, unseeing: Sequence[Learner]) -> np.ndarray:
    """Each learner's weight."""
    # A recipe of folds and one learner, such as the published one, is shipped as it comes.
    if data.task.recipe.validation != "latest" and len(unseeing) == 1:
        return np.ones(1)
    _, held_out = data.folds()[-1]
    shares = np.array([learner.usual_share for learner in unseeing])
    stock_days = len(data.table) // len(data.table.spec.seconds)
    trained_on = stock_days if data.task.target.directional else None
    return HoldOut.of(held_out, unseeing).weights(shares / shares.sum(), trained_on)


def _weighted(learners: Sequence[Learner], weights: np.ndarray) -> tuple[Learner, ...]:
    pairs = zip(learners, weights.tolist(), strict=True)
    return tuple(learner.weighted(weight) for learner, weight in pairs)
