"""A night's update: learn the days that can be learnt, and name each other one once."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tapereader.auction import updating
from tapereader.auction.candidates.wording import days_text
from tapereader.auction.checks.skipped import ABSENT, Skipped
from tapereader.auction.evaluation.explanation import describe
from tapereader.auction.model import AuctionModel
from tapereader.auction.monitoring.status import daily_sums, decay_text, pooled, skipped_table
from tapereader.auction.monitoring.track_record import TrackRecord
from tapereader.auction.new_days import sort_days
from tapereader.errors import InputError
from tapereader.io.files import PathLike
from tapereader.io.outputs import canonical
from tapereader.io.tabular.dates import Calendar, as_date
from tapereader.market.calendar import is_trading_day
from tapereader.result import Result
from tapereader.runtime.compute import Compute
from tapereader.runtime.progress import log
from tapereader.tables import Day
from tapereader.tables.salvage import Salvage


@dataclass(frozen=True)
class Night:
    """A model before and after an update. `unusable` has what it could not learn of `source`."""

    source: str
    before: AuctionModel
    after: AuctionModel
    unusable: tuple[Skipped, ...]

    @property
    def named(self) -> list[Skipped]:
        """What no earlier update has reported."""
        listed = {entry.key for entry in self.before.record.skipped}
        return [entry for entry in self.unusable if entry.key not in listed]

    @property
    def has_learnt(self) -> bool:
        return self.after.version > self.before.version

    def save(self, out: PathLike) -> None:
        """The folder that the model came from is left alone if nothing has changed."""
        home = self.before.revision and self.before.revision.folder
        if self.after is not self.before or canonical(out) != home:
            self.after.save(out)

    def result(self, name: PathLike, is_brief: bool = False) -> Result:
        """The headline of a brief one leaves out the model's description."""
        track, about = TrackRecord.of(self.after), describe(self.after, name)
        scores, decay = track.scores[len(self.before.scores) :], decay_text(track)
        days, trained_anew = daily_sums(scores), any(score.trained_anew for score in scores)
        summary = {
            "new_days": len(days),
            "trained_anew": trained_anew,
            "skipped": skipped_table(self.named, track.record.calendar).to_dicts(),
            "decayed": decay is not None,
        }
        sentence = f"Nothing in {self.source} is new."
        if scores:
            summary["new_scores"] = new = pooled(days, track.target)
            sentence = (
                f"On {days_text(len(days), track.record.origin.simulated)} not yet learnt, the "
                f"gain over {track.baseline} was {new['gain'] or 0:+.2%}."
            )
        elif self.unusable:
            sentence = f"No new day of {self.source} could be learnt."
        if trained_anew:
            sentence += " The model was then trained anew on all of its days."
        return replace(
            about,
            headline=f"{name}: {sentence}" if is_brief else f"{sentence} {about.headline}",
            summary=about.summary | summary,
            notes=(decay,) if decay else (),
        )


def run_night(
    model: AuctionModel,
    data: Salvage,
    compute: Compute,
    first: Day | None = None,
    last: Day | None = None,
) -> Night:
    """Learn the days from `first` to `last`. Earlier ones are still read, as history."""
    calendar, table = model.record.calendar, data.table
    if table is not None:
        model.record.check_calendar(table)
    unusable = list(_unreadable(model, data))
    # What can be read of a day is only a part of it, so it waits for the rest.
    held_back = {entry.day for entry in unusable if entry.day is not None}
    present = np.array(sorted(held_back.union(table.day_rows if table else ())), np.int64)
    chosen = present[calendar.within(present, first, last, data.name)] if len(present) else present
    unusable = [entry for entry in unusable if entry.day is None or entry.day in chosen]
    updated = model
    if table is not None:
        days = sort_days(model, table.on_days(set(present[present <= chosen[-1]]) - held_back))
        days = days.since(chosen[0])
        unusable += [Skipped(day, cause) for day, cause in days.causes.items()]
        if days.new:
            updated = updating.learn(model, days, compute)
    unusable += [Skipped(day, ABSENT) for day in _absent(model, chosen, first)]
    return Night(data.name, model, _listing(updated, unusable, data), tuple(unusable))


def _unreadable(model: AuctionModel, data: Salvage) -> Iterator[Skipped]:
    for part in data.unreadable:
        day = _day_or_none(model.record.calendar, part.date_id)
        if day is None:
            yield Skipped(None, part.cause, part.source)
        elif day in model.days:
            log.info("note: a day that was learnt can no longer be read: %s", part.cause)
        else:
            yield Skipped(day, part.cause)


def _day_or_none(calendar: Calendar, date_id: Day | None) -> int | None:
    try:
        return None if date_id is None else calendar.day(date_id, "date_id")
    except InputError:
        return None


def _absent(model: AuctionModel, present: np.ndarray, first: Day | None) -> list[int]:
    """The trading days since the last one learnt that the data passes over, unless listed."""
    calendar = model.record.calendar
    if not calendar.dated or not len(present):
        return []
    start = model.days[-1] + 1
    if first is not None:
        start = max(start, calendar.day(first, "the first day"))
    listed = [entry.day for entry in model.record.skipped if entry.day is not None]
    lacking = np.setdiff1d(np.arange(start, present[-1]), [*present, *listed]).tolist()
    return [day for day in lacking if is_trading_day(as_date(day))]


def _listing(model: AuctionModel, unusable: list[Skipped], data: Salvage) -> AuctionModel:
    """The model, whose list has tonight's days, and those earlier ones that are still unlearnt."""
    # A file that was among tonight's is listed only if it was refused again.
    given = tuple(path.rstrip("/") + "/" for path in data.paths)
    kept = [
        entry
        for entry in model.record.skipped
        if entry.file is None or not f"{entry.file}/".startswith(given)
    ]
    listed = {(entry.day, entry.file): entry for entry in (*kept, *unusable)}
    skipped = tuple(sorted(listed.values(), key=lambda entry: (entry.file or "", entry.day)))
    if skipped == model.record.skipped:
        return model
    return replace(model, record=replace(model.record, skipped=skipped), stored=None)
