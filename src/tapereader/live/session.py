"""A live session: one instant in, its forecasts out, with exactly the backtest's numbers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.io.files import PathLike
from tapereader.live.journal import Journal
from tapereader.live.messages import decode, encode
from tapereader.live.model import Forecasts, LiveDay, LiveModel
from tapereader.live.refitting import Refitter
from tapereader.tables import Data, Rows, SnapshotBlock, read_snapshots
from tapereader.tables.instants import read_instant
from tapereader.tables.snapshots import MARKET
from tapereader.validation.uncertainty import check_interval


@dataclass(frozen=True)
class _Day:
    """One day's state. A single model serves the whole day."""

    number: int
    model: LiveModel
    so_far: LiveDay
    began_late: bool


@dataclass(frozen=True)
class Answer:
    """An instant's forecasts, in the order of the block's rows."""

    block: SnapshotBlock
    forecasts: Forecasts
    incomplete: bool

    def as_sent(self, values: np.ndarray) -> np.ndarray:
        """`values`, whose last axis follows the block, in the order in which the rows came."""
        restored = np.empty_like(values)
        restored[..., self.block.rows] = values
        return restored


class LiveSession:
    """Forecasts one instant at a time, in time order. Make one with `model.live()`.

    With `refit_every`, the model learns from revealed targets after that many days. It does so
    in the background, and the new model takes over at the start of the next day on which it is
    ready. Forecasts never wait for it.

    With a `state` folder, each instant is recorded before it is answered, and a new session on
    that folder continues where the last one stopped. Close such a session, or use it in `with`.
    """

    def __init__(
        self, model: LiveModel, refit_every: int | None = None, state: PathLike | None = None
    ) -> None:
        if refit_every is not None and refit_every < 1:
            raise InputError(f"refit_every is {refit_every}; it must be at least 1.")
        journal = None if state is None else Journal(state, model)
        self._refitter = Refitter(model, refit_every, journal)
        self._day: _Day | None = None
        self._latest: Answer | None = None
        self._journal: Journal | None = None  # until its own lines have been replayed
        if journal:
            self._resume(journal)

    def update(self, rows: Rows) -> np.ndarray:
        """Forecasts for one instant's rows, in their order. A refused instant changes nothing."""
        return self.take(read_instant(rows))

    def take(self, block: SnapshotBlock) -> np.ndarray:
        """`update`, for rows that are already checked."""
        if self._latest and self._repeats_last(block):
            self._latest = replace(self._latest, block=block)
        else:
            self._advance(block)
            self._record("rows", block)
        return self.last.as_sent(self.last.forecasts.values)

    def catch_up(self, rows: Data) -> np.ndarray:
        """Take the day's rows so far, in any order, and return their forecasts.

        The day starts afresh from them, so this also mends a session that began mid-day.
        """
        block = read_snapshots(rows).block()
        day, last = int(block.day[0]), self._latest
        if block.day[-1] != day:
            raise InputError("catching up takes the rows of one day only.")
        if last and (day, block.second[-1]) < (last.block.day[0], last.block.second[0]):
            raise InputError(f"the rows to catch up from end before {_instant_text(last.block)}.")
        frame, edges = block.frame(), block.instant_edges
        instants = [read_instant(frame[start:end]) for start, end in pairwise(edges)]
        before = self._day, self._latest, self._refitter.rows_of(day)
        serving = self._day.model if self._day and self._day.number == day else None
        self._day = self._new_day(instants[0], serving)
        self._refitter.replace_rows(day, [])
        try:
            forecasts = np.concatenate([self._advance(instant) for instant in instants])
        except InputError:
            self._day, self._latest, rows_before = before
            self._refitter.replace_rows(day, rows_before)
            raise
        self._record("catch_up", block)
        return forecasts[np.argsort(block.rows)]

    def reveal(self, targets: Data) -> None:
        """Give a finished day's key and `target` columns, or the contest's own frame."""
        self._refitter.reveal(targets)

    def wait(self) -> None:
        """Wait for any refit under way, so that the next day is sure to use it."""
        self._refitter.wait()

    def close(self) -> None:
        """Wait for any refit under way, and free the state folder for another session."""
        self.wait()
        if self._journal:
            self._journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def interval(self, interval: float = 0.8) -> np.ndarray:
        """The low and high ends of the last forecasts' prediction intervals, a row for each."""
        check_interval(interval)
        return self.last.as_sent(self.last.forecasts.interval(interval)).T

    @property
    def last(self) -> Answer:
        if self._latest is None:
            raise InputError("the session has not forecast anything yet.")
        return self._latest

    @property
    def incomplete(self) -> np.ndarray:
        """For each of the last forecasts, whether the session lacked the start of its day."""
        return np.full(len(self.last.block), self.last.incomplete)

    @property
    def features(self) -> np.ndarray:
        """The features behind the last forecasts, a row for each."""
        return self.last.as_sent(self.last.forecasts.features).T

    @property
    def version(self) -> int:
        """The version of the model that made the last forecasts, or that will make the first."""
        return (self._day or self._refitter).model.version

    def warm_up(self) -> None:
        """Compile and load everything now, so that the first instant is as fast as the rest."""
        self._refitter.model.warm_up()

    def _advance(self, block: SnapshotBlock) -> np.ndarray:
        number = int(block.day[0])
        day = self._day if self._day and self._day.number == number else self._new_day(block)
        forecasts = day.so_far.forecast(block)
        self._day, self._latest = day, Answer(block, forecasts, day.began_late)
        self._refitter.keep(block)
        return forecasts.values

    def _new_day(self, first: SnapshotBlock, model: LiveModel | None = None) -> _Day:
        model = model or self._refitter.model
        if self._day is None:
            model.check(first)
        return _Day(int(first.day[0]), model, model.start_day(), bool(first.second[0] > 0))

    def _record(self, kind: str, block: SnapshotBlock) -> None:
        if self._journal:
            self._journal.append(int(block.day[0]), self.version, encode(kind, block.frame()))

    def _resume(self, journal: Journal) -> None:
        refitter, newest = self._refitter, journal.model()
        days = [day for day in journal.days() if day[2]]
        for day, version, lines in days:
            is_today = day == days[-1][0]
            # Earlier days matter only as rows that still await their targets.
            if is_today or (refitter.every and day not in newest.days):
                refitter.model = journal.model(version) if is_today else newest
                for kind, rows in map(decode, lines):
                    (self.update if kind == "rows" else self.catch_up)(rows)
        refitter.model, self._journal = newest, journal
        for day, rows in list(journal.revealed(newest)):
            refitter.replace_rows(day, [])
            refitter.learn(day, rows)

    def _repeats_last(self, block: SnapshotBlock) -> bool:
        """Whether this is the last instant again. One that is late, or changed, is refused."""
        last = self.last.block
        if block.calendar.dated != last.calendar.dated:
            raise InputError("date_id changed between dates and day numbers.")
        now, then = (block.day[0], block.second[0]), (last.day[0], last.second[0])
        if now < then:
            raise InputError(f"{_instant_text(block)} came late, after {_instant_text(last)}.")
        if now == then and not self._same_rows(block, last):
            raise InputError(f"{_instant_text(block)} came again with other values.")
        return now == then

    def _same_rows(self, one: SnapshotBlock, other: SnapshotBlock) -> bool:
        own = filter(self._refitter.model.reads, one.cells.columns)
        return (
            one.stock_names == other.stock_names
            and all(
                np.array_equal(one.numbers(name), other.numbers(name), equal_nan=True)
                for name in (*MARKET, "weight")
            )
            and all(
                name in other.cells
                and one.cells[name].cast(pl.String).equals(other.cells[name].cast(pl.String))
                for name in own
                if name not in (*MARKET, "target", "weight")
            )
        )


def _instant_text(block: SnapshotBlock) -> str:
    return f"day {block.calendar.text(block.day[0])}, second {block.second[0]}"
