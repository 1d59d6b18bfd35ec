"""A live session: one instant in, its forecasts out, with exactly the backtest's numbers."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from tapereader.auction.features.space import DaySoFar
from tapereader.auction.intervals import check_interval
from tapereader.auction.model import Fitted
from tapereader.errors import InputError
from tapereader.live.refitting import Refitter
from tapereader.runtime.compute import Compute
from tapereader.tables import Origin, SnapshotBlock, read_snapshots
from tapereader.tables.instants import MOST_STOCKS_AN_INSTANT, read_instant
from tapereader.tables.snapshots import KEY, MARKET


@dataclass
class _Day:
    """One day's state. A single model serves the whole day."""

    number: int
    fitted: Fitted
    so_far: DaySoFar
    began_late: bool
    recalled: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Answer:
    """An instant's forecasts and how they were made, in the order of the block's rows."""

    block: SnapshotBlock
    features: np.ndarray
    forecasts: np.ndarray
    incomplete: bool
    fitted: Fitted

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
    """

    def __init__(
        self, fitted: Fitted, seed: int, compute: Compute, refit_every: int | None = None
    ) -> None:
        self.refitter = Refitter(fitted.running_on(compute), seed, compute, refit_every)
        self._day: _Day | None = None
        self.latest: Answer | None = None
        self._origin_seen = False

    def update(self, rows: Any) -> np.ndarray:
        """Forecasts for one instant's rows, in their order. A refused instant changes nothing."""
        return self.take(read_instant(rows))

    def take(self, block: SnapshotBlock) -> np.ndarray:
        """`update`, for rows that are already checked."""
        if self.latest and self._repeats_last(block):
            self.latest = replace(self.latest, block=block)
        else:
            self.latest = self._answer(block)
        return self.latest.as_sent(self.latest.forecasts)

    def catch_up(self, rows: Any) -> np.ndarray:
        """Take the day's rows so far, in any order, and return their forecasts.

        The day starts afresh from them, so this also mends a session that began mid-day.
        """
        block = read_snapshots(rows).block()
        day, last = int(block.day[0]), self.latest
        if block.day[-1] != day:
            raise InputError("catching up takes the rows of one day only.")
        if last and (day, block.second[-1]) < (last.block.day[0], last.block.second[0]):
            raise InputError(f"the rows to catch up from end before {_instant_text(last.block)}.")
        frame, edges = block.frame(), block.instant_edges
        instants = [read_instant(frame[start:end]) for start, end in pairwise(edges)]
        before = self._day, self.latest, self.refitter.rows_of(day)
        same_day = self._day is not None and self._day.number == day
        self._day = self._new_day(instants[0], self._day.fitted if self._day and same_day else None)
        self.latest = None
        self.refitter.replace_rows(day, [])
        try:
            forecasts = np.concatenate([self.take(instant) for instant in instants])
        except InputError:
            self._day, self.latest, rows_before = before
            self.refitter.replace_rows(day, rows_before)
            raise
        return forecasts[np.argsort(block.rows)]

    def reveal(self, targets: Any) -> None:
        """Give a finished day's key and `target` columns, or the contest's own frame."""
        self.refitter.reveal(targets)

    def wait(self) -> None:
        """Wait for any refit under way, so that the next day is sure to use it."""
        self.refitter.wait()

    def interval(self, interval: float = 0.8) -> np.ndarray:
        """The low and high ends of the last forecasts' bands, a row for each."""
        check_interval(interval)
        last = self.last
        reach = last.fitted.bands.reach(last.features, interval)
        return last.as_sent(np.array([last.forecasts - reach, last.forecasts + reach])).T

    @property
    def last(self) -> Answer:
        if self.latest is None:
            raise InputError("the session has not forecast anything yet.")
        return self.latest

    @property
    def incomplete(self) -> np.ndarray:
        """For each of the last forecasts, whether the session lacked the start of its day."""
        return np.full(len(self.last.block), self.last.incomplete)

    @property
    def features(self) -> np.ndarray:
        """The features behind the last forecasts, a row for each."""
        return self.last.as_sent(self.last.features).T

    @property
    def version(self) -> int:
        """The version of the model that made the last forecasts, or that will make the first."""
        return (self.latest.fitted if self.latest else self.refitter.fitted).version

    def warm_up(self) -> None:
        """Compile and load everything now, so that the first instant is as fast as the rest."""
        fitted = self.refitter.fitted
        columns = {name: [1.0, 1.0] for name in (*MARKET, *fitted.space.columns)}
        block = read_instant(dict(zip(KEY, ([0, 1], [0, 0], [0, 0]), strict=True)) | columns)
        # The user's function is not called on made-up rows.
        made = dict.fromkeys(fitted.space.own_names, np.ones(2))
        features = fitted.space.next_instant(block, DaySoFar(fitted.space), made)
        fitted.forecast(block, features, {})
        fitted.bands.scale(features)

    def _answer(self, block: SnapshotBlock) -> Answer:
        number = int(block.day[0])
        day = self._day if self._day and self._day.number == number else self._new_day(block)
        if len(day.so_far) + len(block) > 5 * MOST_STOCKS_AN_INSTANT:
            raise InputError(f"a day may have at most {5 * MOST_STOCKS_AN_INSTANT:,} stocks.")
        features = day.fitted.space.next_instant(block, day.so_far)
        forecasts = day.fitted.forecast(block, features, day.recalled)
        self._day = day
        self.refitter.keep(block)
        return Answer(block, features, forecasts, day.began_late, day.fitted)

    def _new_day(self, first: SnapshotBlock, fitted: Fitted | None = None) -> _Day:
        fitted = fitted or self.refitter.fitted
        if not self._origin_seen:
            self._origin_seen = True
            fitted.warn_of_strangers(first.name, first.stock_names, Origin.of(first.cells))
        return _Day(int(first.day[0]), fitted, DaySoFar(fitted.space), bool(first.second[0] > 0))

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
        space = self.last.fitted.space
        own = [it for it in one.cells.columns if space.function or it in space.columns]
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
