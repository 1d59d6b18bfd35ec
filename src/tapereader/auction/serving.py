"""A model as a live session uses it: one instant at a time, through the same steps as batch."""

from __future__ import annotations

import hashlib
import importlib
import json
import warnings

import numpy as np
import polars as pl

from tapereader.auction import updating
from tapereader.auction.checks.memory import DayMemory
from tapereader.auction.checks.quality import judge
from tapereader.auction.checks.skipped import SKIPPED_FILE
from tapereader.auction.features.history import History
from tapereader.auction.features.own.features import Made
from tapereader.auction.features.space import DaySoFar
from tapereader.auction.forecasts import Forecasts
from tapereader.auction.learners.learner import DayState
from tapereader.auction.model import AuctionModel, warn_of_unusual
from tapereader.auction.targets import target_labels
from tapereader.errors import DataWarning, InputError
from tapereader.io.files import PathLike
from tapereader.io.model_folder import read_model
from tapereader.market.extras import Extras
from tapereader.runtime.compute import Compute
from tapereader.tables import Origin, SnapshotBlock, Snapshots
from tapereader.tables.instants import MOST_STOCKS_AN_INSTANT, read_instant
from tapereader.tables.snapshot_layout import KEY, MARKET

_MOST_STOCKS_A_DAY = 5 * MOST_STOCKS_AN_INSTANT


class ServedDay:
    """A `live.model.LiveDay`."""

    def __init__(self, model: AuctionModel) -> None:
        self._model, self._so_far, self._memory = model, DaySoFar(model.space), DayMemory()
        self._states: list[DayState] = [{} for _ in model.learners]
        self._second: int | None = None
        self._has_warned_of_unusual = False
        self._reasons_given: set[str] = set()

    def check(self, instant: SnapshotBlock) -> None:
        if len(self._so_far) + len(instant) > _MOST_STOCKS_A_DAY:
            raise InputError(f"a day may have at most {_MOST_STOCKS_A_DAY:,} stocks.")
        self._model.check_rows(instant)

    def forecast(self, instant: SnapshotBlock) -> Forecasts:
        self.check(instant)
        model, second = self._model, int(instant.second[0])
        if self._second is None or self._second <= model.space.spec.last_second < second:
            model.warn_of_changes(instant, Origin.of(instant.cells))
        forecasts, self._second = self.step(instant), second
        self._warn(forecasts)
        return forecasts

    def step(self, instant: SnapshotBlock, made: Made | None = None) -> Forecasts:
        model = self._model
        features = model.space.next_instant(instant, self._so_far, made)
        verdict = judge(instant, model.record.profile, self._memory, model.checks)
        return model.forecasts_from(instant, features, verdict, self._memory, self._states)

    def _warn(self, forecasts: Forecasts) -> None:
        """Once a day of unusual rows, and once of each reason why a row is invalid."""
        if forecasts.verdict.warning and not self._has_warned_of_unusual:
            self._has_warned_of_unusual = True
            warn_of_unusual(forecasts.verdict.warning)
        for row, reason in forecasts.reasons.items():
            if reason not in self._reasons_given:
                self._reasons_given.add(reason)
                message = f"{forecasts.block.describe(row)} has no forecast: {reason}"
                warnings.warn(message, DataWarning, stacklevel=2)


class ServedModel:
    """A `live.model.LiveModel`."""

    def __init__(self, model: AuctionModel, compute: Compute, sizes: str = "dollars") -> None:
        self.model, self._compute, self.sizes = model.running_on(compute), compute, sizes
        self.version, self.days = model.version, model.days
        self.calendar, self.stocks = model.record.calendar, model.stocks
        target, own = model.task.target, model.space.own
        self.target, self.has_direction = target.name, target.directional
        self.outcome_columns = target.outcome_columns
        self.own_numbers = [name for name in own.table_columns if name in own.inputs]
        self.spec, self.index = model.space.spec, model.space.index
        self.origin, self.aliases = model.record.origin, own.aliases

    def as_served(self) -> ServedModel:
        return self

    @property
    def labels(self) -> dict[str, pl.Expr]:
        return target_labels(self.model.task.target)

    def checking(self, checks: str) -> ServedModel:
        return self._with(self.model.checking(checks))

    @property
    def digest(self) -> str:
        stored = self.model.stored or self.model.to_stored()
        learnt = dict(stored.metadata)
        del learnt["recipe"], learnt["seed"]
        # An update may note a day that it could not use, and learn nothing.
        files = (content for name, content in stored.files.items() if name != SKIPPED_FILE)
        return hashlib.sha256(json.dumps(learnt).encode() + b"".join(files)).hexdigest()

    def reads(self, column: str) -> bool:
        return self.model.space.function is not None or column in self.model.space.own.table_columns

    def blank_history(self) -> History | None:
        return History() if self.model.space.reads_history else None

    def start_day(self, seen: History | None) -> ServedDay:
        model = self.model
        return ServedDay(model.with_history(model.space.history.merged(seen)) if seen else model)

    def warm_up(self) -> None:
        space = self.model.space
        columns = {name: [1.0, 1.0] for name in (*MARKET, *space.own.table_columns)}
        day = [max(self.days) + 1] * 2
        instant = read_instant(dict(zip(KEY, ([0, 1], day, [0, 0]), strict=True)) | columns)
        # The user's function is not called on made-up rows.
        made = dict.fromkeys(space.own.inputs, np.ones(2))
        self.start_day(None).step(instant, made).columns(Extras(0.5, (0.5,), probability=True))

    def prepare_refits(self) -> None:
        # Loading LightGBM takes a second, which must not fall among forecasts.
        importlib.import_module("tapereader.auction.learners.trees.boosting")

    def refitted(self, days: Snapshots) -> ServedModel:
        # One core is left for forecasts.
        compute = self._compute
        spare = Compute(max(1, compute.cores - 1), compute.device, compute.cluster)
        return self._with(updating.update(self.model, days, spare))

    def save(self, path: PathLike) -> None:
        self.model.save(path)

    def reopened(self, path: PathLike) -> ServedModel:
        return self._with(self.model.other_version(read_model(path)))

    def _with(self, model: AuctionModel) -> ServedModel:
        return ServedModel(model, self._compute, self.sizes)
