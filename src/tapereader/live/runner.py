"""Taking a session's messages: each is worked out, then recorded, and only then takes effect.

So one that is refused, or that cannot be recorded, changes nothing, and may be sent again.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence

import polars as pl

from tapereader.errors import DataWarning
from tapereader.io.tabular.chunks import stacked
from tapereader.live.days import DAYS_AWAITED, KeptDay
from tapereader.live.earlier_days import EarlierDays
from tapereader.live.journal import Journal
from tapereader.live.model_session import ModelSession, StartedDay
from tapereader.live.outcomes import warn_if_unused
from tapereader.live.timeline import Timeline
from tapereader.tables import SnapshotBlock


class Runner:
    """With a `journal`, it begins where the last process to use that one stopped.

    `check` may refuse an instant, once that is in the models' units.
    """

    def __init__(
        self,
        models: Sequence[ModelSession],
        refits: bool,
        sizes: str,
        check: Callable[[SnapshotBlock], None],
        journal: Journal | None = None,
    ) -> None:
        self._models, self._refits, self._journal = models, refits, journal
        self._check = check
        most_days = DAYS_AWAITED + 1 if refits else 2
        self.timeline = Timeline(
            most_days, sizes, journal.days(most_days, sizes) if journal else ()
        )
        self.earlier = EarlierDays(models, has_state=journal is not None)
        if journal and self.earlier.summaries:
            self.earlier.summaries = journal.summaries(self.earlier.summaries)
        if journal and self.timeline.days:
            days = [*(journal.unlearnt_days() if refits else ()), *self.timeline.days]
            for model in models:
                model.resume(days, self.earlier.summaries)

    def take(self, instant: SnapshotBlock) -> None:
        if self.timeline.is_repeat(instant, self._reads):
            self.timeline.repeat(instant)
            for model in self._models:
                model.answer_with(model.last, instant)
            return
        day = self.timeline.day_continued_by(instant)
        if self.timeline.is_today(day.number):
            self._continue(day)
        else:
            self._start(day, "rows", [instant])

    def take_day(self, instants: Sequence[SnapshotBlock]) -> list[StartedDay]:
        """Start their day afresh from these. The answer has each model's forecasts for them."""
        return self._start(self.timeline.day_made_of(instants), "catch_up", instants)

    def reveal(self, pieces: dict[int, pl.DataFrame]) -> int:
        """Take each day's outcomes, and count those that are of rows that were forecast."""
        total = 0
        for before in [day for day in self.timeline.days if day.number in pieces]:
            day, matched = before.told(pieces[before.number])
            total += matched
            if day is not before:
                if self._journal:
                    self._journal.append(day.number, "targets", pieces[day.number])
                self._put(day)
                if self.timeline.is_today(day.number):
                    self.earlier.prepare(day)
            if self._refits:
                warn_if_unused(before, day, matched, self._models)
        return total

    def offer_again(self) -> None:
        """After the models were replaced, let the new ones learn the days that they have not."""
        self.earlier.take_up()
        for day in self.timeline.days:
            self._put(day)

    def _reads(self, column: str) -> bool:
        return any(model.given.reads(column) for model in self._models)

    def _continue(self, day: KeptDay) -> None:
        """Take the last instant of a day whose others have been taken."""
        instant = day.blocks[-1]
        self._check(instant)
        for model in self._models:
            model.today.check(instant)
        try:
            forecasts = [model.today.forecast(instant) for model in self._models]
            self._record(day, "rows", day.given[-1:])
        except Exception:
            for model in self._models:
                model.go_back_to(day.blocks[:-1])
            raise
        for model, own in zip(self._models, forecasts, strict=True):
            model.go_on_with(own)
        self._put(day)

    def _start(self, day: KeptDay, kind: str, new: Sequence[SnapshotBlock]) -> list[StartedDay]:
        """Make this the latest day, and forecast it from its first instant."""
        self._check(day.blocks[-1])
        finished = [kept for kept in self.timeline.days[-1:] if kept.number < day.number]
        summaries = self.earlier.after(finished[0]) if finished else self.earlier.summaries
        started = [model.start_day(day.blocks, summaries) for model in self._models]

        if self._journal and summaries and summaries is not self.earlier.summaries:
            self._journal.save_summaries(summaries)
        for model, own in zip(self._models, started, strict=True):
            model.note_serving(own)
        self._record(day, kind, new)

        self.earlier.summaries = summaries
        stray = self.timeline.drop_stray_after(day.number)
        for model, own in zip(self._models, started, strict=True):
            model.continue_with(own)
            for yesterday in finished:
                model.refitter.last_call(yesterday)
        self._put(day)
        if self._journal:
            self._tidy(self._journal, stray)
        if stray:
            message = f"{stray.name} is forgotten as a wrong date: {day.name} followed."
            warnings.warn(message, DataWarning, stacklevel=4)
        return started

    def _record(self, day: KeptDay, kind: str, instants: Sequence[SnapshotBlock]) -> None:
        if self._journal:
            rows = stacked([instant.frame() for instant in instants])
            self._journal.append(day.number, kind, rows)

    def _put(self, day: KeptDay) -> None:
        self.timeline.put(day)
        for model in self._models:
            model.refitter.offer(day, is_past=not self.timeline.is_today(day.number))

    def _tidy(self, journal: Journal, stray: KeptDay | None) -> None:
        if stray:
            journal.remove(stray.number)
        if self._refits:
            unlearnt = [day for model in self._models for day in model.refitter.queued]
            journal.archive(unlearnt, before=self.timeline.days[0].number)
        journal.forget_oldest()
