"""A model as a live session uses it: one instant at a time, through the same steps as batch."""

from __future__ import annotations

import hashlib
import importlib
import json
from dataclasses import dataclass

import numpy as np

from tapereader.auction import updating
from tapereader.auction.features.history import History
from tapereader.auction.features.own.features import Made
from tapereader.auction.features.space import DaySoFar
from tapereader.auction.learners.learner import DayState
from tapereader.auction.model import AuctionModel
from tapereader.errors import InputError
from tapereader.io.files import PathLike
from tapereader.io.model_folder import read_model
from tapereader.runtime.compute import Compute
from tapereader.tables import Origin, SnapshotBlock, Snapshots
from tapereader.tables.instants import MOST_STOCKS_AN_INSTANT, read_instant
from tapereader.tables.snapshots import KEY, MARKET

_MOST_STOCKS_A_DAY = 5 * MOST_STOCKS_AN_INSTANT


@dataclass(frozen=True)
class _Forecasts:
    model: AuctionModel
    instant: SnapshotBlock
    measured: np.ndarray
    features: np.ndarray

    def columns(self, coverage: float | None = None) -> dict[str, np.ndarray]:
        return self.model.answers(self.instant, self.features, self.measured, coverage)


class _Day:
    def __init__(self, model: AuctionModel) -> None:
        self._model, self._so_far = model, DaySoFar(model.space)
        self._states: list[DayState] = [{} for _ in model.learners]
        self._second: int | None = None

    def forecast(self, instant: SnapshotBlock) -> _Forecasts:
        if len(self._so_far) + len(instant) > _MOST_STOCKS_A_DAY:
            raise InputError(f"a day may have at most {_MOST_STOCKS_A_DAY:,} stocks.")
        model, second = self._model, int(instant.second[0])
        if self._second is None or self._second <= model.space.spec.last_second < second:
            model.warn_of_changes(instant, Origin.of(instant.cells))
        else:
            model.check_rows(instant)
        forecasts, self._second = self.unchecked(instant), second
        return forecasts

    def unchecked(self, instant: SnapshotBlock, made: Made | None = None) -> _Forecasts:
        model = self._model
        features = model.space.next_instant(instant, self._so_far, made)
        return _Forecasts(model, instant, model.forecast(instant, features, self._states), features)


class ServedModel:
    """A `live.model.LiveModel`."""

    def __init__(self, model: AuctionModel, compute: Compute) -> None:
        self.model, self._compute = model.running_on(compute), compute
        self.version, self.days = model.version, model.days
        self.target = model.task.target.name
        self.outcome_columns = model.task.target.outcome_columns
        self.spec, self.index = model.space.spec, model.space.index
        self.origin, self.aliases = model.record.origin, model.space.own.aliases

    def as_served(self) -> ServedModel:
        return self

    @property
    def digest(self) -> str:
        stored = self.model.stored or self.model.to_stored()
        learnt = {key: it for key, it in stored.metadata.items() if key not in ("recipe", "seed")}
        content = json.dumps(learnt).encode() + b"".join(stored.files.values())
        return hashlib.sha256(content).hexdigest()

    def reads(self, column: str) -> bool:
        return self.model.space.function is not None or column in self.model.space.own.table_columns

    def blank_history(self) -> History | None:
        return History() if self.model.space.reads_history else None

    def start_day(self, seen: History | None) -> _Day:
        model = self.model
        return _Day(model.with_history(model.space.history.merged(seen)) if seen else model)

    def warm_up(self) -> None:
        space = self.model.space
        columns = {name: [1.0, 1.0] for name in (*MARKET, *space.own.table_columns)}
        instant = read_instant(dict(zip(KEY, ([0, 1], [0, 0], [0, 0]), strict=True)) | columns)
        # The user's function is not called on made-up rows.
        made = dict.fromkeys(space.own.inputs, np.ones(2))
        self.start_day(None).unchecked(instant, made).columns(0.5)

    def prepare_refits(self) -> None:
        # Loading LightGBM takes a second, which must not fall among forecasts.
        importlib.import_module("tapereader.auction.learners.trees.boosting")

    def refitted(self, days: Snapshots) -> ServedModel:
        # One core is left for forecasts.
        compute = self._compute
        spare = Compute(max(1, compute.cores - 1), compute.device, compute.cluster)
        return ServedModel(updating.update(self.model, days, spare), compute)

    def save(self, path: PathLike) -> None:
        self.model.save(path)

    def reopened(self, path: PathLike) -> ServedModel:
        model = self.model.other_version(read_model(path))
        return ServedModel(model, self._compute)
