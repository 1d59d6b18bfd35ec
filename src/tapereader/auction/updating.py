"""Refitting a model as days are revealed, without its earlier data, and only on sound rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from tapereader.auction.checks.day_scores import COVERAGE, DayScore, day_scores
from tapereader.auction.learners.training_data import TrainingData
from tapereader.auction.model import AuctionModel
from tapereader.auction.targets import check_targets
from tapereader.errors import InputError
from tapereader.runtime.compute import Compute
from tapereader.runtime.progress import log
from tapereader.tables import Snapshots

# The wildest real days move a few times as much as a usual one.
_LABELS_WITHIN, _FEWEST_LABELS = 20, 20


class NothingNew(InputError):
    """The model has learnt every row that has a target."""


def update(model: AuctionModel, table: Snapshots, compute: Compute) -> AuctionModel:
    """The model, having also learnt the rows of `table` that it has not seen."""
    model.record.check_calendar(table)
    model = model.seeing(table, compute)
    new, seed = _new_rows(model, table), model.seed + 1000 * model.version
    errors, scales, scores = _errors(model.running_on(compute), new)
    updated = replace(
        model,
        learners=tuple(it.update(new, model.version, seed, compute) for it in model.learners),
        intervals=model.intervals.calibrated(errors / scales, len(new.table.days)),
        record=model.record.extended(new),
        version=model.version + 1,
        scores=(*model.scores, *(_with_drift(it, model, new.table) for it in scores)),
        stored=None,
    )
    error = np.abs(_errors(updated.running_on(compute), new)[0]).mean()
    # Learners are replaced only by ones that do better, at least on the days just learnt.
    if not error <= np.abs(errors).mean():
        log.info("note: refitting on %s did not help, so forecasts stay as they were.", table.name)
        updated = replace(updated, learners=model.learners)
    return updated.with_history(model.space.history.latest())


def _new_rows(model: AuctionModel, table: Snapshots) -> TrainingData:
    """Refuses rows that would spoil the model: of another kind, clock or unit."""
    record = model.record
    if table.origin.simulated and not record.origin.simulated:
        raise InputError(f"{table.name} is simulated, and the model trained on data that is not.")
    new = TrainingData.of(table, model.task, record.rows, record.rows_learnt)
    if not new.day_labels:
        check_targets(model.task.target, table)
        if any(record.rows_learnt(block).any() for block in table.blocks()):
            raise NothingNew(
                f"the model has already trained on every day of {table.name} with targets."
            )
        raise InputError(f"{table.name} has no targets to learn from.")
    check_targets(model.task.target, new.table)
    model.check_table(new.table)
    for day, labels in new.day_labels.items():
        ratio = np.median(np.abs(labels)) / (record.profile.label if record.profile else np.nan)
        if len(labels) >= _FEWEST_LABELS and (
            ratio > _LABELS_WITHIN or 0 < ratio < 1 / _LABELS_WITHIN
        ):
            raise InputError(
                f"{table.name}, day {table.calendar.text(day)}: the targets are {ratio:.3g} times "
                "the size of those learnt, so they must be in another unit."
            )
    return new


def _errors(
    model: AuctionModel, data: TrainingData
) -> tuple[np.ndarray, np.ndarray, list[DayScore]]:
    """Each labelled row's label less its forecast, that row's scale, and each day's score."""
    target, blocks, scores = model.task.target, [], list[DayScore]()
    for block, features, labels in data.undiscounted().blocks():
        model.check_rows(block)
        forecasts = (model.forecast(block, features) - target.baseline(block)) / target.scale
        blocks.append(
            np.array([labels - forecasts, model.intervals.scale(features, block.second)])[
                :, ~np.isnan(labels)
            ]
        )
        # Unlike the labels, these are not clipped, so the scores are those of an evaluation.
        outcomes = np.where(np.isnan(labels), np.nan, model.task.labels(block)) * target.scale
        half_width = model.half_width(block, features, COVERAGE)
        scores += day_scores(block, outcomes, forecasts * target.scale, half_width)
    errors, scales = np.hstack(blocks)
    return errors, scales, scores


def _with_drift(score: DayScore, model: AuctionModel, table: Snapshots) -> DayScore:
    if (profile := model.record.profile) is None:
        return score
    return replace(score, drift=profile.drift(table.on_days([score.day]).block()))
