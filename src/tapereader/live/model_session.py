"""One model's part in a live session: the version that serves the day, and its last forecasts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tapereader.errors import InputError
from tapereader.live.days import KeptDay
from tapereader.live.journal import ModelStore
from tapereader.live.model import Forecasts, History, LiveDay, LiveModel
from tapereader.live.refitting import Refitter
from tapereader.tables import SnapshotBlock
from tapereader.validation.uncertainty import check_interval


@dataclass(frozen=True)
class StartedDay:
    """A day that has been forecast from its first instant, and has not yet replaced another."""

    number: int
    model: LiveModel
    so_far: LiveDay
    forecasts: list[Forecasts]


class ModelSession:
    """What `session[name]` gives. Arrays follow the order in which the last rows came."""

    def __init__(self, model: LiveModel, refit_every: int | None, store: ModelStore | None) -> None:
        self.given, self._store = model, store
        self.refitter = Refitter(model, refit_every, store)
        # A single version serves a whole day. The day before is kept in case today is a stray.
        self.serving = store.serving() if store else {}
        self._day: StartedDay | None = None
        self._last: tuple[Forecasts, np.ndarray] | None = None

    @property
    def version(self) -> int:
        """The version of the model that made the last forecasts, or that will make the first."""
        return (self._day.model if self._day else self.refitter.newest).version

    @property
    def forecasts(self) -> np.ndarray:
        return self.columns()["forecast"]

    @property
    def features(self) -> np.ndarray:
        """The features behind the last forecasts, a row for each."""
        forecasts, order = self._require_last()
        return forecasts.features.T[order]

    def interval(self, interval: float = 0.8) -> np.ndarray:
        """The low and high ends of the last forecasts' prediction intervals, a row for each."""
        columns = self.columns(interval)
        return np.column_stack([columns["low"], columns["high"]])

    def columns(self, interval: float | None = None) -> dict[str, np.ndarray]:
        """The last `forecast`, `low` and `high` if asked, and any other, such as `price`."""
        check_interval(interval)
        forecasts, order = self._require_last()
        return {name: values[order] for name, values in forecasts.columns(interval).items()}

    def start_day(self, instants: Sequence[SnapshotBlock], seen: History | None) -> StartedDay:
        """Forecast a day's instants so far. Nothing changes until `continue_with`."""
        number = int(instants[0].day[0])
        model = self.serving.get(number, self.refitter.newest)
        so_far = model.start_day(seen)
        return StartedDay(number, model, so_far, [so_far.forecast(it) for it in instants])

    def continue_with(self, day: StartedDay, last: SnapshotBlock) -> None:
        earlier = sorted(number for number in self.serving if number < day.number)[-1:]
        self.serving = {it: self.serving[it] for it in earlier} | {day.number: day.model}
        if self._store:
            self._store.set_serving(self.serving)
        self.refitter.serve(day.model)
        self._day = StartedDay(day.number, day.model, day.so_far, [])
        self._last = day.forecasts[-1], last.rows.argsort()

    def resume(self, today: KeptDay, days: Sequence[KeptDay], seen: History | None) -> None:
        """Continue an earlier process's latest day, and its learning from all of its days."""
        started = self.start_day(today.blocks, seen)
        self.refitter.resume(days, today.number, started.model)
        self.continue_with(started, today.blocks[-1])

    def forecast(self, instant: SnapshotBlock) -> None:
        """The next instant of the same day."""
        assert self._day
        self._last = self._day.so_far.forecast(instant), instant.rows.argsort()

    def repeat(self, instant: SnapshotBlock) -> None:
        """The last instant again, perhaps with its rows in another order."""
        self._last = self._require_last()[0], instant.rows.argsort()

    def _require_last(self) -> tuple[Forecasts, np.ndarray]:
        if self._last is None:
            raise InputError("the session has not forecast anything yet.")
        return self._last
