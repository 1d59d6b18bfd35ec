"""One model's part in a live session: the version that serves the day, and its last forecasts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tapereader.errors import InputError
from tapereader.execution.day_plan import Seen
from tapereader.live.days import KeptDay
from tapereader.live.model import LiveDay, LiveForecasts, LiveModel, Summaries
from tapereader.live.model_store import ModelStore
from tapereader.live.refitting import Refitter
from tapereader.market.extras import NO_EXTRAS, Extras, Quantiles
from tapereader.tables import SnapshotBlock
from tapereader.tables.quality import QUALITY_NAMES


@dataclass(frozen=True)
class StartedDay:
    """A day that has been forecast from its first instant, and has not yet replaced another."""

    number: int
    model: LiveModel
    seen: Summaries | None
    so_far: LiveDay
    forecasts: list[LiveForecasts]


class ModelSession:
    """What `session[name]` gives. Arrays follow the order in which the last rows came."""

    def __init__(
        self,
        model: LiveModel,
        refit_every: int | None,
        store: ModelStore | None = None,
        extras: Extras = NO_EXTRAS,
    ) -> None:
        self.extras = extras
        self._day: StartedDay | None = None
        self.seen: list[Seen] = []  # today's instants, which a plan for new orders goes over
        self._last: tuple[LiveForecasts, np.ndarray] | None = None
        self.give(model, refit_every, store)

    @property
    def version(self) -> int:
        """The version of the model that made the last forecasts, or that will make the first."""
        return self.current.version

    @property
    def current(self) -> LiveModel:
        return self._day.model if self._day else self.refitter.newest

    @property
    def last(self) -> LiveForecasts:
        """The last instant's forecasts, in the order of its stocks."""
        return self._require_last()[0]

    @property
    def forecasts(self) -> np.ndarray:
        return self._in_order(self.last.columns()["forecast"])

    @property
    def quality(self) -> np.ndarray:
        """The `quality` of each of the last rows, as text."""
        return self._in_order(QUALITY_NAMES[self.last.quality])

    @property
    def reasons(self) -> list[str | None]:
        """For each of the last rows, why it is invalid, if it is."""
        forecasts, order = self._require_last()
        return [forecasts.reasons.get(row) for row in order.tolist()]

    @property
    def features(self) -> np.ndarray:
        """The features behind the last forecasts, a row for each."""
        return self._in_order(self.last.features.T)

    def or_baseline(self) -> np.ndarray:
        """The last forecasts, with the baseline in place of each empty one."""
        return self._in_order(self.last.or_baseline())

    def interval(self, interval: float = 0.8) -> np.ndarray:
        """The low and high ends of the last forecasts' prediction intervals, a row for each."""
        columns = self.columns(interval)
        return np.column_stack([columns["low"], columns["high"]])

    def columns(
        self, interval: float | None = None, quantiles: Quantiles = None, probability: bool = False
    ) -> dict[str, np.ndarray]:
        """The last instant's columns of `predict_frame`. By default, those the session asks for."""
        asked = Extras.of(interval, quantiles, probability)
        columns = self.last.columns(self.extras if asked == NO_EXTRAS else asked)
        return {name: self._in_order(values) for name, values in columns.items()}

    def give(self, model: LiveModel, refit_every: int | None, store: ModelStore | None) -> None:
        """Start each later day with this model, or with a refit of it."""
        self.given, self._store = model, store
        self.refitter = Refitter(model, refit_every, store)
        # A single version serves a whole day. The day before is kept in case today is a stray.
        self.serving = store.serving() if store else {}

    def start_day(self, instants: Sequence[SnapshotBlock], seen: Summaries | None) -> StartedDay:
        """Forecast a day's instants so far. Nothing changes until `continue_with`."""
        number = int(instants[0].day[0])
        model = self.serving.get(number, self.refitter.newest)
        so_far = model.start_day(seen)
        return StartedDay(number, model, seen, so_far, list(map(so_far.forecast, instants)))

    def continue_with(self, day: StartedDay) -> None:
        self.serving = self._serving_with(day)
        self.refitter.serve(day.model)
        self._day = replace(day, forecasts=[])
        self.seen = []
        for forecasts in day.forecasts:
            self.go_on_with(forecasts)

    def go_on_with(self, forecasts: LiveForecasts) -> None:
        """These are the forecasts of today's next instant."""
        self.seen.append(Seen(forecasts.block, forecasts.quality))
        self.answer_with(forecasts, forecasts.block)

    def note_serving(self, day: StartedDay) -> None:
        """Record which version serves the day, before the day itself is recorded."""
        if self._store:
            self._store.set_serving(self._serving_with(day))

    def resume(self, days: Sequence[KeptDay], seen: Summaries | None) -> None:
        """Continue an earlier process's latest day, and its learning from all of its days."""
        started = self.start_day(days[-1].blocks, seen)
        self.refitter.resume(days, started.number, started.model)
        self.note_serving(started)
        self.continue_with(started)

    @property
    def today(self) -> LiveDay:
        assert self._day
        return self._day.so_far

    def answer_with(self, forecasts: LiveForecasts, instant: SnapshotBlock) -> None:
        """These are now the last forecasts, in the order in which that instant's rows came."""
        self._last = forecasts, instant.rows.argsort()

    def forecast_again(self, instants: Sequence[SnapshotBlock]) -> Iterator[LiveForecasts]:
        """Today's forecasts from its start, which changes nothing."""
        assert self._day
        return map(self._day.model.start_day(self._day.seen).forecast, instants)

    def go_back_to(self, instants: Sequence[SnapshotBlock]) -> None:
        """Forget whatever today has taken after these."""
        assert self._day
        so_far = self._day.model.start_day(self._day.seen)
        for instant in instants:
            so_far.forecast(instant)
        self._day = replace(self._day, so_far=so_far)

    def _serving_with(self, day: StartedDay) -> dict[int, LiveModel]:
        day_before = sorted(number for number in self.serving if number < day.number)[-1:]
        return {number: self.serving[number] for number in day_before} | {day.number: day.model}

    def _in_order(self, values: np.ndarray) -> np.ndarray:
        return values[self._require_last()[1]]

    def _require_last(self) -> tuple[LiveForecasts, np.ndarray]:
        if self._last is None:
            raise InputError("the session has not forecast anything yet.")
        return self._last
