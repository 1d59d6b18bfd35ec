"""From a raw feed to live forecasts, with the numbers that converting and then predicting give."""

from __future__ import annotations

import datetime as dt
import json
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, cast

import polars as pl

from tapereader.errors import DataWarning, InputError
from tapereader.feeds.convert.conversion import DateLike, plan
from tapereader.feeds.convert.folder import Folder
from tapereader.feeds.convert.tasks import AuctionTask
from tapereader.io import outputs
from tapereader.io.files import PathLike
from tapereader.io.tabular.chunks import as_paths
from tapereader.io.tabular.dates import as_date
from tapereader.live.feed.days import ClosedDay, FeedSteps, follow_files, follow_records
from tapereader.live.feed.record_log import RecordLog
from tapereader.live.feed.rehearsal import rehearse
from tapereader.live.model import LiveModel
from tapereader.live.session import LiveSession
from tapereader.market.aliases import Aliases
from tapereader.market.extras import Extras, Quantiles
from tapereader.market.index import IndexLike, read_index
from tapereader.market.symbols import Symbols, read_universe
from tapereader.runtime.progress import log
from tapereader.tables import SnapshotBlock
from tapereader.tables.instants import read_instant

_USUAL_DELAY = 1.0


def forecast_feed(
    session: LiveSession,
    source: PathLike | Iterable[object],
    *,
    symbols: Symbols = None,
    index: IndexLike | None = None,
    delay: float | None = None,
    date: DateLike = None,
    interval: float | None = None,
    quantiles: Quantiles = None,
    probability: bool = False,
    state: PathLike | None = None,
    save_days: PathLike | None = None,
    replace: bool = False,
) -> Iterator[pl.DataFrame]:
    """Turn an exchange feed into snapshots, and yield a frame of forecasts for each instant.

    A frame has the columns of `predict_frame`, and then `opening_wap`, `incomplete` and `stale`.
    While it is the latest, `session.orders.children` has that instant's child orders. After each
    close, the day's outcomes are revealed to the session. With records, all that the first instant
    needs is compiled before this returns, and the feed starts at the first `next`.

    Args:
        session: A `LiveSession`, as from `model.live()`.
        source: ITCH or Databento files, or any iterable of Databento's records, such as its live
            client.
        symbols: As in `convert_auction`. None takes those of the model's training days.
        index: As in `convert_auction`. None takes that of the model's training days.
        delay: As in `convert_auction`. None takes that of the model's training days.
        date: The day of an ITCH file whose name has none.
        interval: Add `low` and `high`, a prediction interval for this share of outcomes.
        quantiles: Add a column for each of these, such as `q10` for 0.1.
        probability: Add `p_up`. Without any of these three, frames have what the session asks for.
        state: A folder that lets a later call continue where this one stopped.
        save_days: A folder in which each finished day's snapshots are saved.
        replace: Allow a day in that folder to be replaced by one made with other options, or by
            less of it.
    """
    if not isinstance(session, LiveSession):
        raise InputError(f"the session is a {type(session).__name__}. Make one with model.live().")
    if session.sizes != "dollars":
        raise InputError('a feed gives sizes in dollars. Make the session with sizes="dollars".')
    extras = Extras.of(interval, quantiles, probability)
    models = [served.given for served in session.models.values()]
    extras.check_targets({model.target: model.has_direction for model in models})
    task = feed_task(session, symbols, index, delay)
    session.orders.delay = task.delay  # it decides the last instant that can still join the cross
    paths = as_paths(source)
    is_files = isinstance(source, str | os.PathLike) or bool(paths)
    if not is_files and not isinstance(source, Iterable):
        raise InputError(f"the feed is a {type(source).__name__}, not files or Databento records.")
    days = plan(task, paths, date, None, None) if is_files else []
    folder = None
    if save_days is not None:
        outputs.refuse_overwrite(save_days, [*paths, state or session.state])
        folder = Folder.at(save_days, task, replace)
        folder.claim()
        for job in days:
            folder.check_options(job.name)

    cleanup = ExitStack()
    if state is not None and Path(state).resolve() != session.state:
        session.keep_state(state)
        cleanup.callback(session.close)
    if is_files:
        steps = follow_files(
            task, [job for job in days if not _is_over(session, job.day)] or days[-1:]
        )
    else:
        rehearse()
        session.warm_up()
        records = RecordLog(session.state) if session.state else None
        cleanup.callback(records.close if records else lambda: None)
        steps = follow_records(task, cast(Iterable[object], source), records)
    return _FeedRun(session, folder, extras, waits=is_files).forecasts(steps, cleanup)


def _is_over(session: LiveSession, day: dt.date) -> bool:
    """Whether the session has gone on to a later day."""
    number = (day - as_date(0)).days
    return session.is_past(number, 0) and number < session.last.day[0]


def feed_task(
    session: LiveSession,
    symbols: Symbols = None,
    index: IndexLike | None = None,
    delay: float | None = None,
) -> AuctionTask:
    """Snapshots on the models' clock, with their options wherever the caller gave none."""
    given: dict[str, Any] = {"symbols": symbols, "index": index, "delay": delay}
    models = [served.given for served in session.models.values()]
    steps = sorted({model.spec.step for model in models})
    if len(steps) > 1:
        raise InputError(
            f"the models have steps of {steps[0]} s and {steps[1]} s. Feed them apart."
        )
    learnt, options = [_conversion(model) for model in models], dict(given)
    for name in (name for name, value in given.items() if value is None):
        values = [trained[name] for trained in learnt if name in trained]
        if any(value != values[0] for value in values):
            raise InputError(f"the models were trained with different --{name}. Give one for all.")
        options[name] = values[0] if values else None
    delay = _USUAL_DELAY if options["delay"] is None else float(options["delay"])
    spec = max((model.spec for model in models), key=lambda spec: spec.last_second)
    universe, weights = read_universe(options["symbols"]), read_index(options["index"])
    aliases = reduce(Aliases.merged, (model.aliases for model in models))
    task = AuctionTask(aliases.in_universe(universe), aliases.in_index(weights), delay, spec)
    if task.universe:
        task.index.check_size(len(task.universe.symbols), "the list of symbols")
    for trained in learnt:
        if trained.get("delay", delay) != delay:
            _warn(f"the model was trained with a delay of {trained['delay']} s, not {delay} s.")
        if "index" in trained and read_index(trained["index"]).source != task.index.source:
            _warn("the model was trained against another kind of index than the one given.")
    return task


def _conversion(model: LiveModel) -> dict[str, Any]:
    """The options that its training days were converted with, as far as it knows them."""
    if model.origin.conversion:
        return dict(json.loads(model.origin.conversion))
    # The first release's days did not note them, but their column of weights shows the index.
    weights = {symbol: weight for symbol, weight in model.index.latest.items() if weight}
    is_stated = model.index.source == "column" and bool(model.origin.depth)
    # Equal weights differ a little, as stocks come and go.
    is_equal = max(weights.values(), default=0) <= 1.5 * min(weights.values(), default=0)
    return {"index": weights} if is_stated and not is_equal else {}


@dataclass
class _FeedRun:
    """`waits` for refits, as a replay of files has no night in which they could finish."""

    session: LiveSession
    folder: Folder | None
    extras: Extras
    waits: bool

    def forecasts(self, steps: FeedSteps, cleanup: ExitStack) -> Iterator[pl.DataFrame]:
        passed: list[SnapshotBlock] = []
        day, has_answered, has_passed = None, False, False
        with cleanup, closing(steps):
            if self.waits:
                self.session.wait()
            for step in steps:
                if isinstance(step, ClosedDay):
                    self._close(step)
                    continue
                if step["date_id"][0] != day:
                    day = step["date_id"][0]
                    passed.clear()
                    if self.folder:
                        self.folder.check_options(str(day))
                instant = read_instant(step)
                if self._was_answered(instant):
                    passed.append(instant)
                    has_passed = True
                    continue
                with self._sending():
                    if self._take([*passed, instant], is_first=not has_answered):
                        passed.clear()
                        has_answered = True
                        yield self._frame()
        if has_passed and not has_answered:
            log.info("note: the session had already answered every instant of this feed.")

    def _take(self, instants: list[SnapshotBlock], is_first: bool) -> bool:
        try:
            if len(instants) > 1:
                # The feed has gone over the day again, and may know more of it than the session.
                self.session.take_day(instants)
            else:
                self.session.take(instants[0])
        except InputError as error:
            if is_first:
                raise
            _warn(f"second {instants[-1].second[0]} has no forecasts: {error}")
            return False
        return True

    @property
    def _unsent(self) -> Path | None:
        """There while the session's last answer may not have reached the caller."""
        return self.session.state / "feed_unsent" if self.session.state else None

    def _was_answered(self, instant: SnapshotBlock) -> bool:
        now = int(instant.day[0]), int(instant.second[0])
        if not self.session.is_past(*now):
            return False
        is_last = now == (self.session.last.day[0], self.session.last.second[0])
        return not (is_last and self._unsent and self._unsent.exists())

    @contextmanager
    def _sending(self) -> Iterator[None]:
        unsent = self._unsent
        if unsent:
            unsent.touch()
        try:
            yield
        except GeneratorExit:  # the caller took the answer, and wants no more
            if unsent:
                unsent.unlink(missing_ok=True)
            raise
        if unsent:
            unsent.unlink()

    def _frame(self) -> pl.DataFrame:
        session, instant = self.session, self.session.last
        order = instant.rows.argsort()
        frame = instant.keys()[order]
        for name, model in session.models.items():
            made = pl.DataFrame(model.columns(**vars(self.extras)), nan_to_null=True)
            labelled = made.with_columns(**model.given.labels)
            suffix = f"_{name}" if session.is_named else ""
            frame = frame.hstack([column.alias(column.name + suffix) for column in labelled])
        about_rows = {
            "opening_wap": instant.numbers("opening_wap")[order],
            "incomplete": session.incomplete,
            "stale": session.stale,
        }
        return frame.hstack(pl.DataFrame(about_rows, nan_to_null=True))

    def _close(self, closed: ClosedDay) -> None:
        if self.folder:
            _save(closed, self.folder)
        try:
            self.session.reveal(closed.table)
        except InputError as error:
            _warn(f"the outcomes of {closed.day} are not learnt: {error}")
        if self.waits:
            self.session.wait()


def _save(closed: ClosedDay, folder: Folder) -> None:
    """A saved day gives way only to more of it: a replay may know less than the first run did."""
    name = str(closed.day)
    folder.check_options(name)
    loss = folder.loss(name, closed.stats)
    if loss:
        _warn(f"{name} is not saved: in {folder.path}, that day {loss}.")
    elif folder.gains_from(name, closed.stats):
        folder.write(name, [closed.table.to_arrow()], closed.origin, closed.stats, sources={})


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=3)
