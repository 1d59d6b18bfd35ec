"""A model's next version: it scores the new days, and then learns them."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tapereader.auction.calibration import Errors
from tapereader.auction.checks.day_scores import COVERAGE, DayScore
from tapereader.auction.checks.skipped import Skipped, skipped_sentences
from tapereader.auction.forecasts import Forecasts
from tapereader.auction.learners.training_data import TrainingData
from tapereader.auction.model import AuctionModel, warn_of_unusual
from tapereader.auction.new_days import SortedDays, sort_days
from tapereader.auction.retraining import days_to_train_on, retrained
from tapereader.errors import DataWarning, InputError
from tapereader.io.tabular.dates import Calendar
from tapereader.runtime.compute import Compute
from tapereader.tables import Snapshots


class NothingLearnt(InputError):
    """No day was both new and of use."""


def update(model: AuctionModel, table: Snapshots, compute: Compute) -> AuctionModel:
    """The model, having also learnt those days of `table` that it can. It warns of the others."""
    days = sort_days(model, table)
    skipped = [Skipped(day, cause) for day, cause in days.causes.items()]
    if not days.new:
        raise nothing_learnt(table.name, skipped, table.calendar)
    warn_of_skipped(skipped, table.calendar)
    return learn(model, days, compute)


def nothing_learnt(name: str, skipped: Sequence[Skipped], calendar: Calendar) -> NothingLearnt:
    reasons = " ".join(skipped_sentences(skipped, calendar))
    return NothingLearnt(reasons or f"the model has already trained on every day of {name}.")


def warn_of_skipped(
    skipped: Sequence[Skipped], calendar: Calendar, model: str = "The model"
) -> None:
    for sentence in skipped_sentences(skipped, calendar, model):
        warnings.warn(sentence, DataWarning, stacklevel=3)


def learn(model: AuctionModel, days: SortedDays, compute: Compute) -> AuctionModel:
    """Train anew if enough is new and the earlier days are there. Otherwise refit on the new."""
    table, record = days.sound.on_days(days.new), model.record
    model = model.seeing(days.history, compute)
    model.check_table(table)
    new = TrainingData.of(table, model.task, record.rows, record.rows_learnt)
    scored = _scored(model, table, compute)
    updated = replace(scored, record=record.extended(new), version=model.version + 1, stored=None)
    updated = updated.with_history(model.space.history.latest())
    all_days = days_to_train_on(updated, days)
    if all_days is not None:
        try:
            return retrained(updated, all_days, compute)
        except InputError as error:
            message = f"could not train anew, so the model is only refitted: {error}"
            warnings.warn(message, DataWarning, stacklevel=4)
    seed = model.seed + 1000 * model.version
    learners = (learner.update(new, model.version, seed, compute) for learner in model.learners)
    return replace(updated, learners=tuple(learners))


def _scored(model: AuctionModel, new: Snapshots, compute: Compute) -> AuctionModel:
    """With the new days' scores, and with intervals that their errors have recalibrated."""
    running, target = model.running_on(compute), model.task.target
    scores, errors, warning = list(model.scores), [], None
    for day in new.days:
        block = new.on_days([day]).block()
        forecasts = running.forecasts(block)
        warning = warning or forecasts.verdict.warning
        outcomes = np.where(model.record.rows_learnt(block), np.nan, model.task.outcomes(block))
        errors.append(forecasts.errors(outcomes))
        scores.append(_day_score(model, forecasts, outcomes))
    if warning:
        warn_of_unusual(warning)
    intervals = model.intervals.calibrated(Errors.joined(errors), target.directional)
    return replace(model, scores=tuple(scores), intervals=intervals)


def _day_score(model: AuctionModel, forecasts: Forecasts, outcomes: np.ndarray) -> DayScore:
    target, block, profile = model.task.target, forecasts.block, model.record.profile
    baseline = target.baseline(forecasts.known)
    is_scored = ~np.isnan(outcomes + forecasts.values + baseline)
    outcomes = outcomes[is_scored]
    low, high = (forecasts.quantile(0.5 + side * COVERAGE / 2)[is_scored] for side in (-1, 1))

    def total_error(values: np.ndarray) -> float:
        return float((np.abs(outcomes - values[is_scored]) ** (2 if target.binary else 1)).sum())

    return DayScore(
        day=int(block.day[0]),
        rows=len(outcomes),
        error=total_error(forecasts.values),
        baseline_error=total_error(baseline),
        covered=int(np.count_nonzero((low <= outcomes) & (outcomes <= high))),
        drift=profile.drift(block) if profile else {},
        baseline=target.baseline_name,
    )
