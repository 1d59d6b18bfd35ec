"""Sorting a table's days for an update: those learnt before, new ones, and those of no use."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from tapereader.auction.features.history import LONGEST_WINDOW
from tapereader.auction.model import AuctionModel, warn_of_unusual
from tapereader.auction.targets import check_targets
from tapereader.errors import InputError
from tapereader.tables import Origin, SnapshotBlock, Snapshots

# An outcome that is no move cannot be checked against prices, only against its usual size. The
# wildest real days are a few times that, and a median needs this many rows to be trusted.
_OUTCOMES_WITHIN, _FEWEST_OUTCOMES = 20, 20
_SIMULATED = "is simulated, and the model trained on data that is not."
_A_COPY = "its rows repeat those of another day, which the model has learnt."


@dataclass(frozen=True)
class SortedDays:
    """`sound` lacks only the days whose rows are wrong. One without outcomes is still history.

    `new` days have rows to learn. `learnt` counts each day's rows that were learnt before, and
    `causes` says why each other day is of no use.
    """

    sound: Snapshots
    new: tuple[int, ...]
    learnt: dict[int, int]
    causes: dict[int, str]

    def since(self, first: int) -> SortedDays:
        """With nothing to learn or to name before that day, though as much is known."""
        causes = {day: cause for day, cause in self.causes.items() if day >= first}
        return replace(self, new=tuple(day for day in self.new if day >= first), causes=causes)

    @property
    def history(self) -> Snapshots:
        """The days whose summaries the new ones, and any after them, read."""
        days = self.sound.days
        start = np.searchsorted(days, self.new[0]) - LONGEST_WINDOW
        return self.sound.on_days(days[max(start, 0) :])


def sort_days(model: AuctionModel, table: Snapshots) -> SortedDays:
    """Refuses only a table that is of the wrong kind as a whole."""
    record, target = model.record, model.task.target
    record.check_calendar(table)
    for name in model.space.own.table_columns:
        if name not in table.columns:
            raise InputError(f"{table.name} has no column {name}, which the model uses.")
    learnt, unlearnt = _rows_with_outcomes(model, table)
    known = set(record.days)
    if table.origin.simulated and not record.origin.simulated and not _has_real_rows(table):
        raise InputError(f"{table.name} {_SIMULATED}")
    if not unlearnt and not learnt.keys() & known and len(learnt) == len(table.days):
        return SortedDays(table, (), {}, {})  # all of it was learnt, under other day numbers
    new, faults, without_outcomes = [], {}, {}
    for day in table.day_rows:
        if day in known and not unlearnt[day]:
            continue
        is_copy = learnt[day] and not unlearnt[day]
        fault = _A_COPY if is_copy else fault_of(model, table.on_days([day]))
        if fault:
            faults[day] = fault
        elif unlearnt[day]:
            new.append(day)
        else:
            columns = " or ".join(target.outcome_columns) or "outcome"
            without_outcomes[day] = f"no row has a known {columns}."
    sound = table.on_days(table.day_rows.keys() - faults.keys())
    # A simulated day that is left out must not mark the model as simulated.
    is_simulated = table.origin.simulated and record.origin.simulated
    sound = replace(sound, origin=replace(sound.origin, simulated=is_simulated))
    learnt_here = {day: learnt[day] for day in known & sound.day_rows.keys()}
    return SortedDays(sound, tuple(new), learnt_here, faults | without_outcomes)


def fault_of(model: AuctionModel, day: Snapshots) -> str | None:
    """Why a day's rows would spoil the model, if they would. An unusual day does not."""
    try:
        block = day.block()
        if Origin.of(block.cells).simulated and not model.record.origin.simulated:
            return f"it {_SIMULATED}"
        model.judge_days(block)
        model.space.made_for(block)
        _check_outcomes(model, day, block)
    except InputError as error:
        return str(error)
    return None


def _rows_with_outcomes(model: AuctionModel, table: Snapshots) -> tuple[Counter[int], Counter[int]]:
    """How many of each day's were learnt before, and how many were not."""
    learnt, unlearnt = Counter[int](), Counter[int]()
    for block in table.blocks():
        has_outcome = ~np.isnan(model.task.labels(block))
        was_learnt = model.record.rows_learnt(block)
        for counts, rows in ((learnt, was_learnt), (unlearnt, ~was_learnt)):
            days, numbers = np.unique(block.day[rows & has_outcome], return_counts=True)
            counts.update(dict(zip(days.tolist(), numbers.tolist(), strict=True)))
    return learnt, unlearnt


def _has_real_rows(table: Snapshots) -> bool:
    return not all(Origin.of(table.on_days([day]).block().cells).simulated for day in table.days)


def _check_outcomes(model: AuctionModel, day: Snapshots, block: SnapshotBlock) -> None:
    """Refuse outcomes in another unit, or only warn of them if the model's `checks` say so."""
    labels = model.task.labels(block)
    labels = labels[~np.isnan(labels)]
    if not len(labels):
        return
    try:
        check_targets(model.task.target, day)
        _check_size_of_labels(model, labels)
    except InputError as error:
        if model.checks != "warn":
            raise
        warn_of_unusual(str(error))


def _check_size_of_labels(model: AuctionModel, labels: np.ndarray) -> None:
    target, profile = model.task.target, model.record.profile
    if target.directional or target.binary or not profile or len(labels) < _FEWEST_OUTCOMES:
        return
    ratio = np.median(np.abs(labels)) / profile.label
    # The logarithm of a size may well lie very near its baseline.
    is_tiny = 0 < ratio < 1 / _OUTCOMES_WITHIN and not target.logarithmic
    if ratio > _OUTCOMES_WITHIN or is_tiny:
        raise InputError(
            f"{target.outcome_columns[0]} lies {ratio:.3g} times as far from its baseline as on "
            "the days learnt, so it may be in another unit."
        )
