"""A model's record of its training data, and the checks of new data against it."""

from __future__ import annotations

import warnings
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tapereader.auction.checks.learnt import Learnt
from tapereader.auction.checks.profile import Profile
from tapereader.auction.checks.skipped import Skipped, skipped_from_stored, skipped_to_files
from tapereader.auction.index_recovery import present_stocks
from tapereader.auction.learners.training_data import TrainingData
from tapereader.errors import DataWarning, InputError
from tapereader.io.model_folder import StoredModel
from tapereader.io.stored_values import require, restored
from tapereader.io.tabular.dates import Calendar
from tapereader.market.aliases import Aliases
from tapereader.market.index import Index
from tapereader.runtime.progress import log
from tapereader.tables import Origin, SnapshotBlock, Snapshots

_LEARNT_FILE = "learnt.safetensors"
_MOST_OF = 0.75


@dataclass(frozen=True)
class TrainingRecord:
    """`days` are those with any row learnt, and `skipped` those that updates could not use.

    The first release kept no `profile` and no `learnt`.
    """

    days: tuple[int, ...]
    calendar: Calendar
    stocks: tuple[str, ...]
    rows: int
    origin: Origin
    profile: Profile | None = None
    learnt: Learnt | None = None
    skipped: tuple[Skipped, ...] = ()

    @classmethod
    def of(cls, data: TrainingData) -> TrainingRecord:
        table = data.table
        own = data.task.space.own
        numbers = [name for name in own.table_columns if name in own.inputs]
        profile = Profile.of(table, numbers, data.typical_label())
        return cls((), table.calendar, (), 0, table.origin, profile).extended(data)

    def extended(self, new: TrainingData) -> TrainingRecord:
        stocks = tuple(dict.fromkeys([*self.stocks, *present_stocks(new.table)]))
        places = {stock: place for place, stock in enumerate(stocks)}
        parts = [
            Learnt.of(block, ~np.isnan(new.labels_of(block)), places, new.task.space.spec.step)
            for block in new.table.blocks()
        ]
        return replace(
            self,
            days=tuple(sorted({*self.days, *new.table.days.tolist()})),
            stocks=stocks,
            rows=new.all_rows,
            origin=Origin.joined([self.origin, new.table.origin]),
            profile=self.profile and self.profile.extended(new.table),
            learnt=Learnt.joined([self.learnt, *parts] if self.learnt else parts),
            skipped=tuple(entry for entry in self.skipped if entry.day not in new.table.day_rows),
        )

    def rows_learnt(self, block: SnapshotBlock) -> np.ndarray:
        """Of a day that the first release learnt, every row counts."""
        is_learnt = np.isin(block.day, self._days_without_entries)
        if self.learnt is None:
            return is_learnt
        is_learnt |= self.learnt.has_keys_of(block, self._places)
        return is_learnt | self.learnt.has_copies_of(block)

    def unseen_days(self, table: Snapshots) -> Snapshots:
        """The days with no row learnt, under that day's number or another."""
        self.check_calendar(table)
        new = table.on_days(np.setdiff1d(table.days, self.days))
        copies = [
            day for block in new.blocks() for day in np.unique(block.day[self.rows_learnt(block)])
        ]
        new = new.on_days(np.setdiff1d(new.days, copies))
        if not len(new):
            renumbered = ", under other day numbers" if copies else ""
            raise InputError(
                f"the model has already trained on every day of {table.name}{renumbered}."
            )
        return new

    def check_calendar(self, table: Snapshots) -> None:
        if table.calendar.dated != self.calendar.dated:
            kinds = ("day numbers", "dates") if table.calendar.dated else ("dates", "day numbers")
            raise InputError(
                f"the model was trained on {kinds[0]} and {table.name} has {kinds[1]}, so the "
                "days that it has seen cannot be told."
            )

    def stocks_now(self, aliases: Aliases) -> set[str]:
        """The stocks learnt, each once, under its latest ticker."""
        return {aliases.renamed([stock], since=self.days[0])[0] for stock in self.stocks}

    def check_stocks(self, block: SnapshotBlock, index: Index, aliases: Aliases) -> None:
        """Say if stocks are new, or if so many are absent that the index's features change."""
        source, given = block.name, {block.stock_names[code] for code in np.unique(block.stock)}
        known = self.stocks_now(aliases)
        unknown = given - known - self._places.keys()
        share = np.bincount(block.instant, index.listed(block)).max()
        if unknown == given:
            warnings.warn(
                f"THE MODEL KNOWS NONE OF THE {len(given)} STOCKS in {source}. It was trained on "
                f"ids such as {self.stocks[0]}, and these are such as {min(given)}.",
                DataWarning,
                stacklevel=5,
            )
        elif unknown:
            log.info("note: the model has not seen %d of the %d stocks.", len(unknown), len(given))
        elif share < _MOST_OF * index.usual_share:
            warnings.warn(
                f"{source} has {len(given)} of the {len(known)} stocks trained on, and "
                f"{share:.0%} of the index. Features that compare stocks change with their number.",
                DataWarning,
                stacklevel=5,
            )

    def to_stored(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        metadata = {
            "days": self.days,
            "calendar": self.calendar.style,
            "stocks": self.stocks,
            "rows": self.rows,
            "origin": self.origin.to_dict(),
            "profile": self.profile and asdict(self.profile),
        }
        files = {_LEARNT_FILE: self.learnt.to_bytes()} if self.learnt else {}
        return metadata, files | skipped_to_files(self.skipped)

    @classmethod
    def from_stored(cls, stored: StoredModel) -> TrainingRecord:
        about, learnt = stored.metadata, stored.files.get(_LEARNT_FILE)
        record = cls(
            days=restored(tuple[int, ...], about["days"]),
            calendar=restored(Calendar, {"style": about["calendar"]}),
            stocks=restored(tuple[str, ...], about["stocks"]),
            rows=restored(int, about["rows"]),
            origin=restored(Origin, about["origin"]),
            profile=restored(Profile | None, about["profile"]),
            learnt=None if learnt is None else Learnt.from_bytes(learnt),
            skipped=skipped_from_stored(stored),
        )
        require(record.stocks and record.rows > 0, "it has no stocks or no rows")
        days = [*record.days, *(entry.day for entry in record.skipped if entry.day is not None)]
        require(record.days and max(map(abs, days)) < 2**31, "a day is out of range")
        for day in (min(days), max(days)):
            record.calendar.text(day)  # which fails for a date that cannot be
        return record

    @cached_property
    def _places(self) -> dict[str, int]:
        return {stock: place for place, stock in enumerate(self.stocks)}

    @cached_property
    def _days_without_entries(self) -> np.ndarray:
        return np.setdiff1d(self.days, self.learnt.day if self.learnt else [])
