"""A live session: one instant in, its forecasts out, with exactly the backtest's numbers."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np

from tapereader.errors import DataWarning, InputError, suggest
from tapereader.io.files import PathLike
from tapereader.io.tabular.chunks import stacked
from tapereader.live import order
from tapereader.live.days import DAYS_AWAITED, KeptDay, flags, read_outcomes
from tapereader.live.journal import Journal
from tapereader.live.messages import encode, recorded_day
from tapereader.live.model import History, Servable
from tapereader.live.model_session import ModelSession, StartedDay
from tapereader.market.target import OUTCOMES
from tapereader.tables import Data, Rows, SnapshotBlock, read_snapshots
from tapereader.tables.instants import read_instant


class LiveSession:
    """Forecasts one instant at a time, in time order. `model.live()` makes one for one model.

    With several models, the forecasts have a column for each. `session["mid"]` then has the
    `forecasts`, `interval()`, `features` and `version` of the model named "mid".

    Args:
        models: A fitted `AuctionForecaster`, or a dict of names and forecasters to serve side by
            side.
        refit_every: Refit on revealed outcomes after this many finished days. The refit runs in the
            background, and its model takes over at the start of the next day on which it is ready.
            None never refits.
        state: A folder in which each instant is recorded before it is answered. A new session on
            that folder continues where the last one stopped. Close such a session, or use it in
            `with`. None keeps nothing on disk.
    """

    def __init__(
        self,
        models: Servable | Mapping[str, Servable],
        refit_every: int | None = None,
        state: PathLike | None = None,
    ) -> None:
        if refit_every is not None and refit_every < 1:
            raise InputError(f"refit_every is {refit_every}; it must be at least 1.")
        self.is_named = isinstance(models, Mapping)
        named = models if isinstance(models, Mapping) else {"": models}
        if not named or not all(hasattr(model, "as_served") for model in named.values()):
            raise InputError("a live session takes a fitted AuctionForecaster, or a dict of them.")
        self.models = {
            str(name): ModelSession(model.as_served(), refit_every, None)
            for name, model in named.items()
        }
        needed = (name for it in self.models.values() for name in it.given.outcome_columns)
        self._outcome_columns = list(dict.fromkeys([*OUTCOMES, *needed]))
        self._refit_every = refit_every
        self._days: list[KeptDay] = []
        blanks = (model.given.blank_history() for model in self.models.values())
        self._history = next(filter(None, blanks), None)  # of the days before the latest
        self._rolled: tuple[KeptDay, History | None] | None = None
        self._last_second = max(model.given.spec.seconds[-1] for model in self.models.values())
        self._journal: Journal | None = None
        if state is not None:
            self.keep_state(state)

    def update(self, rows: Rows) -> np.ndarray:
        """Forecasts for one instant's rows, in their order. A refused instant changes nothing."""
        return self.take(read_instant(rows))

    def take(self, instant: SnapshotBlock) -> np.ndarray:
        """`update`, for rows that are already checked."""
        if order.is_repeat(self._days, instant, self._reads):
            for model in self.models.values():
                model.repeat(instant)
            self._set_today((*self._days[-1].blocks[:-1], instant))
        else:
            self._advance(instant)
            self._record("rows", [instant])
        return self._side_by_side([model.forecasts for model in self.models.values()])

    def catch_up(self, rows: Data) -> np.ndarray:
        """Take the day's rows so far, in any order, and return their forecasts.

        The day starts afresh from them, so this also mends a session that began mid-day.
        """
        block = read_snapshots(rows).block()
        if block.day[-1] != block.day[0]:
            raise InputError("catching up takes the rows of one day only.")
        frame, edges = block.frame(), block.instant_edges
        instants = [read_instant(frame[start:end]) for start, end in pairwise(edges)]
        return self.take_day(instants)[np.argsort(block.rows)]

    def take_day(self, instants: Sequence[SnapshotBlock]) -> np.ndarray:
        """`catch_up`, for instants that are already checked and in order."""
        order.check_calendar(self._days, last := instants[-1])
        if self.is_past(int(last.day[0]), int(last.second[0]) + 1):
            raise InputError(
                f"the rows to catch up from end before {order.instant_text(self.last)}."
            )
        started = self._start_day(instants)
        self._offer(self._days[-1])
        self._record("catch_up", instants)
        each = [[it.columns()["forecast"] for it in day.forecasts] for day in started]
        return self._side_by_side([np.concatenate(it) for it in each])

    def reveal(self, targets: Data) -> int:
        """Give the session outcomes, and return how many match rows that it forecast.

        The rows have the key columns, and any of `target`, `cross_price`, `cross_size` and a
        model's own target column. Rows with only the cross need no second. They may come all at
        once or in pieces. The contest's frame of revealed targets is accepted too.
        """
        pieces, total = read_outcomes(targets, self._outcome_columns), 0
        for place, before in enumerate(self._days):
            if (piece := pieces.get(before.number)) is None:
                continue
            day, matched = before.told(piece)
            total += matched
            if day is not before:
                self._days[place] = day
                self._offer(day, is_past=place < len(self._days) - 1)
                if self._journal:
                    self._journal.append(day.number, encode("targets", piece))
                if day is self._days[-1] and day.is_over(self._last_second):
                    # Now, so that tomorrow's first instant does not wait for it.
                    self._rolled = day, self._history_with(day)
            if self._refit_every:
                self._warn_if_unused(before, day, matched)
        return total

    def wait(self) -> None:
        """Wait for any refit under way, so that the next day is sure to use it."""
        for model in self.models.values():
            model.refitter.wait()

    def close(self) -> None:
        """Wait for any refit under way, and free the state folder for another session."""
        self.wait()
        if self._journal:
            self._journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __getitem__(self, name: str) -> ModelSession:
        if name not in self.models:
            raise InputError(f'the session has no model "{name}". {suggest(name, self.models)}')
        return self.models[name]

    def interval(self, interval: float = 0.8) -> np.ndarray:
        """The low and high ends of the last forecasts' prediction intervals, a row for each."""
        return self._only.interval(interval)

    @property
    def features(self) -> np.ndarray:
        """The features behind the last forecasts, a row for each."""
        return self._only.features

    @property
    def version(self) -> int:
        """The version of the model that made the last forecasts, or that will make the first."""
        return self._only.version

    @property
    def incomplete(self) -> np.ndarray:
        """For each of the last forecasts, whether the start of its day was never seen."""
        return self._flags("incomplete") | self._days[-1].began_late

    @property
    def stale(self) -> np.ndarray:
        """For each of the last forecasts, whether its row said that it falls in a feed's gap."""
        return self._flags("stale")

    def warm_up(self) -> None:
        """Compile and load everything now, so that the first instant is as fast as the rest."""
        for model in self.models.values():
            model.refitter.newest.warm_up()

    @property
    def last(self) -> SnapshotBlock:
        if not self._days:
            raise InputError("the session has not forecast anything yet.")
        return self._days[-1].blocks[-1]

    @property
    def state(self) -> Path | None:
        """The state folder, while the session holds it."""
        return self._journal.folder.resolve() if self._journal and self._journal.is_open else None

    def is_past(self, day: int, second: int) -> bool:
        """Whether the session has taken that instant or a later one."""
        return order.is_past(self._days, day, second)

    def keep_state(self, folder: PathLike) -> None:
        """Continue from a state folder, and record in it. The session must not have begun."""
        is_again = self._journal and self._journal.folder.resolve() == Path(folder).resolve()
        if self.state or (self._days and not is_again):
            raise InputError(f"{folder} cannot be the state of a session that has already begun.")
        journal, models, days = Journal(folder, self.is_named), self.models, self._days
        try:
            self.models = {
                name: ModelSession(it.given, self._refit_every, journal.store(name, it.given))
                for name, it in models.items()
            }
            self._resume(journal)
        except BaseException:
            self.models, self._days = models, days
            journal.close()
            raise
        self._journal = journal

    @property
    def _only(self) -> ModelSession:
        if len(self.models) > 1:
            first = next(iter(self.models))
            raise InputError(f'the session has several models. Name one: session["{first}"].')
        return next(iter(self.models.values()))

    @property
    def _days_kept(self) -> int:
        return DAYS_AWAITED + 1 if self._refit_every else 2

    def _side_by_side(self, forecasts: list[np.ndarray]) -> np.ndarray:
        return np.column_stack(forecasts) if self.is_named else forecasts[0]

    def _flags(self, name: str) -> np.ndarray:
        return flags(self.last.cells, name)[self.last.rows.argsort()]

    def _reads(self, column: str) -> bool:
        return any(model.given.reads(column) for model in self.models.values())

    def _advance(self, instant: SnapshotBlock) -> None:
        same_day = [day for day in self._days[-2:] if day.number == instant.day[0]]
        instants = (*same_day[0].blocks, instant) if same_day else (instant,)
        if same_day and same_day[0] is self._days[-1]:
            self._continue_day(instant)
            self._set_today(instants)
        else:
            self._start_day(instants)
        self._offer(self._days[-1])

    def _continue_day(self, instant: SnapshotBlock) -> None:
        models = list(self.models.values())
        for done, model in enumerate(models):
            try:
                model.forecast(instant)
            except Exception:
                # The models before this one have taken the instant, and must forget it.
                for earlier in models[:done]:
                    day = earlier.start_day(self._days[-1].blocks, self._history)
                    earlier.continue_with(day, self.last)
                raise

    def _start_day(self, instants: Sequence[SnapshotBlock]) -> list[StartedDay]:
        """Make these the instants of the latest day, unless a model refuses one."""
        number = int(instants[0].day[0])
        is_next_day = bool(self._days) and self._days[-1].number < number
        history = self._history_with(self._days[-1]) if is_next_day else self._history
        started = [model.start_day(instants, history) for model in self.models.values()]
        if history and history is not self._history and self._journal:
            self._journal.save_history(history)
        self._history = history
        stray = self._days.pop() if self._days and self._days[-1].number > number else None
        if stray and self._journal:
            self._journal.remove(stray.number)
        for model, day in zip(self.models.values(), started, strict=True):
            model.continue_with(day, instants[-1])
        if self._days and self._days[-1].number == number:
            self._set_today(tuple(instants))
        else:
            self._add_day(KeptDay(tuple(instants)))
        if stray:
            message = f"{stray.name} is forgotten as a wrong date: {self._days[-1].name} followed."
            warnings.warn(message, DataWarning, stacklevel=4)
        return started

    def _history_with(self, finished: KeptDay) -> History | None:
        if self._rolled and self._rolled[0] is finished:
            return self._rolled[1]
        if not self._history or not len(block := finished.block()):
            return self._history
        # A model that was updated overnight may know the whole of a day that was cut short here.
        is_learnt = all(finished.number in it.given.days for it in self.models.values())
        if self._journal and is_learnt and not finished.is_whole(self._last_second):
            return self._history
        return self._history.latest().extended(block)

    def _set_today(self, instants: tuple[SnapshotBlock, ...]) -> None:
        self._days[-1] = replace(self._days[-1], blocks=instants)

    def _add_day(self, today: KeptDay) -> None:
        for model in self.models.values():
            for yesterday in self._days[-1:]:
                model.refitter.last_call(yesterday)
        self._days = [*self._days, today][-self._days_kept :]
        if self._journal and self._refit_every:
            queued = (day for model in self.models.values() for day in model.refitter.queued)
            self._journal.archive(queued, before=self._days[0].number)

    def _offer(self, day: KeptDay, is_past: bool = False) -> None:
        for model in self.models.values():
            model.refitter.offer(day, is_past)

    def _warn_if_unused(self, before: KeptDay, day: KeptDay, matched: int) -> None:
        if not matched:
            message = f"none of the outcomes for {day.name} is of a stock and second that it had."
            warnings.warn(message, DataWarning, stacklevel=3)
        for model in self.models.values():
            columns = model.given.outcome_columns
            if model.refitter.has_finished_with(day.number) and (
                day.known_share(columns) > before.known_share(columns)
            ):
                warnings.warn(
                    f"more outcomes of {day.name} came after the model of {model.given.target} had "
                    "learnt that day and begun to serve, so they are not learnt.",
                    DataWarning,
                    stacklevel=3,
                )

    def _record(self, kind: str, instants: Sequence[SnapshotBlock]) -> None:
        if self._journal:
            rows = stacked([instant.frame() for instant in instants])
            self._journal.append(int(instants[0].day[0]), encode(kind, rows))

    def _resume(self, journal: Journal) -> None:
        days = [recorded_day(lines) for lines in journal.days(self._days_kept) if lines]
        archived = list(journal.archived()) if self._refit_every else []
        history = self._history and journal.history(self._history)
        for model in self.models.values() if days else ():
            model.resume(days[-1], [*archived, *days], history)
        self._days, self._history = days, history
