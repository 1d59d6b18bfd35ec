"""A candidate is a source of forecasts: a recipe, a trained model, or a table made elsewhere."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, Protocol, Self, runtime_checkable

import numpy as np
import polars as pl

from tapereader.auction.candidates.forecast_columns import ForecastColumns, informed_baseline
from tapereader.auction.candidates.forecast_table import ForecastTable
from tapereader.auction.candidates.importance import NO_IMPORTANCE, importance
from tapereader.auction.features.history import LONGEST_WINDOW
from tapereader.auction.features.table import Answer, each_batch
from tapereader.auction.model import AuctionModel, warn_of_unusual
from tapereader.auction.recipes import AuctionRecipe
from tapereader.auction.targets import choose_target, unweighted
from tapereader.auction.training import TrainingPlan, fit
from tapereader.auction.updating import NothingLearnt, update
from tapereader.errors import InputError
from tapereader.market.extras import NO_EXTRAS, Extras, quantile_name
from tapereader.market.index import Index, read_index
from tapereader.market.target import Target
from tapereader.runtime.compute import Compute
from tapereader.tables import Snapshots
from tapereader.tables.cutoff import before_cutoff

Work = Callable[[ForecastColumns], Answer]


@runtime_checkable
class Forecaster(Protocol):
    """An `AuctionForecaster`, fitted or not."""

    def as_candidate(self) -> Candidate: ...


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """Whatever can forecast a fold's scored days, once it has been given its training days.

    One that `needs_training` is trained anew for each fold. One without a `recipe` cannot learn,
    and nobody knows which days it has seen.
    """

    needs_training: ClassVar[bool] = False
    compute: Compute = field(default_factory=Compute)

    @property
    def recipe(self) -> AuctionRecipe | None:
        return None

    @property
    def seed(self) -> int:
        return 0

    @property
    def days_learnt(self) -> tuple[int, ...]:
        return ()

    def checking(self, checks: str) -> Self:
        """With its model's doubts of the data as refusals or as warnings."""
        return self

    def require(self, extras: Extras) -> None:
        """Refuse extras that it cannot give."""

    def target_on(self, table: Snapshots) -> Target:
        raise NotImplementedError

    def trained(self, training: Snapshots) -> ReadyCandidate:
        raise NotImplementedError

    def causes(self, table: Snapshots) -> tuple[object, ...]:
        """All but the data that decides its forecasts, if a finished fold is worth keeping."""
        return ()


@dataclass(frozen=True, kw_only=True)
class ReadyCandidate(Candidate):
    """It forecasts only the rows that all `paired_with` do, so a comparison is of the same rows."""

    paired_with: tuple[ForecastTable, ...] = ()

    @property
    def target(self) -> Target:
        raise NotImplementedError

    @property
    def index(self) -> Index:
        raise NotImplementedError

    def target_on(self, table: Snapshots) -> Target:
        return self.target

    def trained(self, training: Snapshots) -> ReadyCandidate:
        return self

    def knowing(self, earlier: Snapshots) -> ReadyCandidate:
        """With what later days may read of these, none of which is learnt."""
        return self

    def updated(self, revealed: Snapshots) -> ReadyCandidate:
        return self

    def importance(self) -> pl.DataFrame:
        return NO_IMPORTANCE

    def map(
        self, work: Work[Answer], table: Snapshots, extras: Extras = NO_EXTRAS
    ) -> Iterator[Answer]:
        """`work`'s answer for each batch of days. A model adds `extras`, and a table all it has."""
        return self._map(partial(_paired, work, self.paired_with), table, extras)

    def _map(self, work: Work[Answer], table: Snapshots, extras: Extras) -> Iterator[Answer]:
        raise NotImplementedError


@dataclass(frozen=True)
class RecipeCandidate(Candidate):
    needs_training = True
    plan: TrainingPlan

    @property
    def recipe(self) -> AuctionRecipe:
        return self.plan.recipe

    @property
    def seed(self) -> int:
        return self.plan.seed

    def checking(self, checks: str) -> Self:
        return replace(self, plan=replace(self.plan, checks=checks))

    def target_on(self, table: Snapshots) -> Target:
        plan = self.plan
        return choose_target(table, unweighted(plan.index), plan.target, plan.horizon)

    def trained(self, training: Snapshots) -> ReadyCandidate:
        return ModelCandidate(fit(self.plan, training, self.compute), compute=self.compute)

    def causes(self, table: Snapshots) -> tuple[object, ...]:
        if not self.plan.is_told_by_repr:
            return ()
        index = read_index(self.plan.index, table.stocks.cast(str).to_list())
        return self.recipe, replace(self.plan, index=index)


@dataclass(frozen=True)
class ModelCandidate(ReadyCandidate):
    model: AuctionModel

    def as_candidate(self) -> Candidate:
        return self

    @property
    def recipe(self) -> AuctionRecipe:
        return self.model.recipe

    @property
    def seed(self) -> int:
        return self.model.seed

    @property
    def days_learnt(self) -> tuple[int, ...]:
        return self.model.days

    @property
    def target(self) -> Target:
        return self.model.task.target

    @property
    def index(self) -> Index:
        return self.model.space.index

    def checking(self, checks: str) -> Self:
        return replace(self, model=self.model.checking(checks))

    def knowing(self, earlier: Snapshots) -> ModelCandidate:
        unknown = earlier.on_days(set(earlier.day_rows) - set(self.model.space.history.days))
        if not len(unknown):
            return self
        return replace(self, model=self.model.seeing(unknown, self.compute))

    def updated(self, revealed: Snapshots) -> ReadyCandidate:
        try:
            return replace(self, model=update(self.model, revealed, self.compute))
        except NothingLearnt:
            # As at night, a model goes on without the days that it cannot use.
            return self

    def importance(self) -> pl.DataFrame:
        return importance(self.model)

    def _map(self, work: Work[Answer], table: Snapshots, extras: Extras) -> Iterator[Answer]:
        model = self.model.seeing(table, self.compute).running_on(Compute(1, self.compute.device))
        return each_batch(self.compute, partial(_of_model, model, work, extras), table, "Scoring")


@dataclass(frozen=True)
class TableCandidate(ReadyCandidate):
    forecasts: ForecastTable

    @property
    def target(self) -> Target:
        return self.forecasts.target

    @property
    def index(self) -> Index:
        return self.forecasts.index

    def require(self, extras: Extras) -> None:
        levels = self.forecasts.levels.values()
        absent = [quantile_name(level) for level in extras.quantiles if level not in levels]
        if extras.probability and self.target.directional and "p_up" not in self.forecasts.columns:
            absent.append("p_up")
        if absent:
            raise InputError(f"{self.forecasts.name} has no column {absent[0]}.")

    def _map(self, work: Work[Answer], table: Snapshots, extras: Extras) -> Iterator[Answer]:
        return each_batch(self.compute, partial(_looked_up, self.forecasts, work), table, "Scoring")


def warn_of_first(warnings: Iterable[str | None]) -> None:
    """One warning for a whole job, however many folds and candidates met unusual rows."""
    first = next(filter(None, warnings), None)
    if first:
        warn_of_unusual(first)


def days_before(known: Snapshots, scored: Snapshots) -> Snapshots:
    """The days of `known` that scored days read the summaries of, and that are not scored."""
    days, read = known.days, set[int]()
    for place in np.searchsorted(days, scored.days):
        read.update(days[max(0, place - LONGEST_WINDOW) : place].tolist())
    return known.on_days(read - set(scored.day_rows))


def _of_model(model: AuctionModel, work: Work[Answer], extras: Extras, batch: Snapshots) -> Answer:
    forecasts, interval = model.forecasts(batch.block()), None
    if extras.interval is not None:
        tail = (1 - extras.interval) / 2
        interval = forecasts.quantile(tail), forecasts.quantile(1 - tail)
    columns = ForecastColumns(
        block=forecasts.block,
        before_cutoff=before_cutoff(batch, forecasts.block),
        values=forecasts.values,
        baseline=informed_baseline(forecasts.target, forecasts.known),
        quality=forecasts.quality,
        interval=interval,
        quantiles={level: forecasts.quantile(level) for level in extras.quantiles},
        p_up=forecasts.p_up() if extras.probability else None,
        warning=forecasts.verdict.warning,
    )
    return work(columns)


def _looked_up(forecasts: ForecastTable, work: Work[Answer], batch: Snapshots) -> Answer:
    return work(forecasts.of_batch(batch))


def _paired(work: Work[Answer], others: tuple[ForecastTable, ...], own: ForecastColumns) -> Answer:
    for other in others:
        own = own.without(np.isnan(other.of_rows(own.block)["forecast"]))
    return work(own)
