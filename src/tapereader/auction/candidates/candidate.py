"""One source of forecasts, and its forecasts for a table, a batch of days at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol, runtime_checkable

import numpy as np

from tapereader.auction.candidates.forecast_table import ForecastTable
from tapereader.auction.features.table import Answer, each_batch
from tapereader.auction.model import AuctionModel
from tapereader.auction.prediction import map_days
from tapereader.auction.training import TrainingPlan
from tapereader.market.index import Index
from tapereader.market.target import Target
from tapereader.runtime.compute import Compute
from tapereader.tables import SnapshotBlock, Snapshots


@dataclass(frozen=True)
class Forecasts:
    """A forecast and its prediction interval for each row, on the scale of the target's errors.

    Each is NaN where there is none.
    """

    block: SnapshotBlock
    values: np.ndarray
    low: np.ndarray
    high: np.ndarray


Work = Callable[[Forecasts], Answer]


@runtime_checkable
class Forecaster(Protocol):
    """An `AuctionForecaster`, fitted or not."""

    def as_candidate(self) -> Candidate: ...


@dataclass(frozen=True)
class Candidate:
    """A trained model, a table of forecasts, or a plan by which each fold trains its own model.

    It forecasts only the rows that all `paired_with` do, so that a comparison is of the same rows.
    """

    model: AuctionModel | ForecastTable | TrainingPlan
    compute: Compute
    paired_with: tuple[ForecastTable, ...] = ()

    def as_candidate(self) -> Candidate:
        return self

    @property
    def target(self) -> Target:
        source = self._source
        return source.task.target if isinstance(source, AuctionModel) else source.target

    @property
    def index(self) -> Index:
        source = self._source
        return source.space.index if isinstance(source, AuctionModel) else source.index

    def map(
        self, work: Work[Answer], table: Snapshots, coverage: float | None = None
    ) -> Iterator[Answer]:
        """`work`'s answer for each batch of days. A model gives intervals if given a `coverage`."""
        paired = partial(_paired, work, self.paired_with)
        if isinstance(source := self._source, ForecastTable):
            return each_batch(self.compute, partial(_looked_up, source, paired), table, "Scoring")
        forecast = partial(_forecast, work=paired, coverage=coverage)
        return map_days(source, forecast, table, self.compute, "Scoring")

    @property
    def _source(self) -> AuctionModel | ForecastTable:
        assert not isinstance(self.model, TrainingPlan), "a plan has to be trained first"
        return self.model


def _forecast(
    model: AuctionModel, batch: Snapshots, work: Work[Answer], coverage: float | None
) -> Answer:
    block = batch.block()
    features = model.features(block)
    values = model.forecast(block, features)
    half_width = np.nan if coverage is None else model.half_width(block, features, coverage)
    return work(Forecasts(block, values, values - half_width, values + half_width))


def _looked_up(forecasts: ForecastTable, work: Work[Answer], batch: Snapshots) -> Answer:
    block = batch.block()
    values, low, high = (forecasts.of_rows(block, it) for it in ("forecast", "low", "high"))
    return work(Forecasts(block, values, low, high))


def _paired(work: Work[Answer], others: tuple[ForecastTable, ...], own: Forecasts) -> Answer:
    for other in others:
        own.values[np.isnan(other.of_rows(own.block))] = np.nan
    return work(own)
