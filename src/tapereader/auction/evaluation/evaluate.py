"""Scoring a saved model, or training and scoring recipes side by side on the same days."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from operator import methodcaller
from typing import Any, Protocol, cast

import numpy as np
import polars as pl

from tapereader.auction.evaluation.folds import INPUT_ROW, Candidate, Fold, Outcome, Survey
from tapereader.auction.evaluation.scorecard import scorecard
from tapereader.auction.model import AuctionModel
from tapereader.auction.recipes import day_folds, recipe_named
from tapereader.auction.targets import check_targets
from tapereader.auction.training import TrainingPlan
from tapereader.errors import InputError, suggest
from tapereader.io.checkpoints import Checkpoint
from tapereader.io.files import PathLike
from tapereader.market.index import read_index
from tapereader.result import Result
from tapereader.runtime.compute import Compute
from tapereader.runtime.progress import log
from tapereader.tables import Data, Snapshots, check_table_path, read_snapshots, write_table
from tapereader.validation import folds as splitting
from tapereader.version import __version__

SPLITS = ("walk-forward", "purged", "kfold")


class Forecaster(Protocol):
    """An `AuctionForecaster`, fitted or not."""

    def as_candidate(self) -> Candidate: ...


Recipes = str | Sequence[str] | Mapping[str, Forecaster]


def evaluate_auction(
    data: Data | Snapshots,
    recipes: Recipes | None = None,
    *,
    model: Forecaster | None = None,
    split: str | None = None,
    folds: int | None = None,
    test_days: int | None = None,
    gap: int | None = None,
    refit_every: int | None = None,
    out: PathLike | None = None,
    checkpoints: PathLike | None = None,
    **params: Any,
) -> Result:
    """Score `model` on the days that it has not seen, or else `recipes` on a split of the days.

    `recipes` are names, made with `params` as `AuctionForecaster` takes them, or a dict of your
    own names and forecasters. `out` saves the forecasts, and `checkpoints` is a folder that keeps
    finished folds until all are done.
    """
    if out is not None:
        check_table_path(out)
    if refit_every is not None and refit_every < 1:
        raise InputError(f"refit_every is {refit_every}; it must be at least 1.")
    candidates = _candidates(recipes, model, params)
    trained = [it.model for it in candidates.values() if isinstance(it.model, AuctionModel)]
    table, notes = read_snapshots(data), []
    if trained:
        if any(it is not None for it in (split, folds, test_days, gap)):
            raise InputError("a saved model is scored as it stands: give no split with it.")
        given, split = len(table.days), "saved model"
        table = _unseen_by_all(trained, table)
        if left_out := given - len(table.days):
            notes.append(f"{left_out} days that the model trained on were left out.")
    survey = Survey.of(table)
    if not len(days := survey.days_with_targets):
        raise InputError(f"{table.name} has no targets to score on the days chosen.")
    split = split or SPLITS[0]
    if trained:
        plan = [(np.unique([day for it in trained for day in it.days]), days)]
    else:
        plan = _plan(days, split, folds, test_days, gap, candidates)
    if any(train.max() > test.min() for train, test in plan):
        if refit_every:
            raise InputError("refitting needs every training day to come before the scored days.")
        notes.append("Some training days are later than days scored, which flatters the result.")

    jobs = {
        (name, number): Fold(it, table.on_days(train), table.on_days(test), refit_every, bool(out))
        for name, it in candidates.items()
        for number, (train, test) in enumerate(plan)
    }
    kept = Checkpoint.at(None if trained else checkpoints).of("auction", survey.digest)
    outcomes = _run(jobs, kept, table)
    if out is not None:
        write_table(_forecasts(outcomes, list(candidates)), out)
    record = {
        "data": table.name,
        "rows": len(table),
        "days": len(table.days),
        "stocks": len(table.stocks),
        "simulated": table.origin.simulated,
        "split": split,
        "refit_every": refit_every,
        "seed": next(iter(candidates.values())).model.seed,
        "settings": {name: asdict(it.model.recipe) for name, it in candidates.items()},
        "version": __version__,
    }
    return scorecard(outcomes, plan, table, survey, record, notes, is_flat=model is not None)


def _candidates(
    recipes: Recipes | None, model: Forecaster | None, params: dict[str, Any]
) -> dict[str, Candidate]:
    if model is None and not isinstance(recipes, Mapping):
        return _planned([recipes] if isinstance(recipes, str) else recipes or ["default"], params)
    if params or (model is not None and recipes is not None):
        given = next(iter(params), "recipe")
        raise InputError(f"a forecaster is scored as it stands: give no {given} with it.")
    if model is not None:
        if not isinstance((candidate := model.as_candidate()).model, AuctionModel):
            raise InputError("the model is not fitted. Call fit first.")
        return {candidate.model.recipe_name: candidate}
    candidates = {name: it.as_candidate() for name, it in cast(Mapping, recipes).items()}
    if len({type(it.model) for it in candidates.values()}) != 1:
        raise InputError("give forecasters that are all fitted, or all still to be trained.")
    return candidates


def _planned(recipes: Sequence[str], params: dict[str, Any]) -> dict[str, Candidate]:
    where, what = ([it.name for it in fields(kind)] for kind in (Compute, TrainingPlan))
    for name in params.keys() - {*where, *what[1:]}:
        raise InputError(f'no parameter "{name}". {suggest(name, [*where, *what[1:]])}')
    compute = Compute(**{name: params.pop(name) for name in where if name in params})
    for name in recipes:
        recipe_named(name, params.get("settings"))
    return {name: Candidate(TrainingPlan(name, **params), compute) for name in recipes}


def _unseen_by_all(models: list[AuctionModel], table: Snapshots) -> Snapshots:
    for model in models:
        table = model.unseen_days(table)
        model.check_table(table)
        check_targets(model.task.target, table)
    return table


def _plan(
    days: np.ndarray,
    split: str,
    folds: int | None,
    test_days: int | None,
    gap: int | None,
    candidates: dict[str, Candidate],
) -> splitting.Folds:
    if split not in SPLITS:
        raise InputError(f'no split "{split}". {suggest(split, SPLITS)}')
    if split != "walk-forward" and test_days is not None:
        raise InputError(f"test_days belongs to the walk-forward split, not to {split}.")
    if split == "walk-forward":
        # By default the later half is scored, so that even the first fold has much to learn from.
        count = folds or (1 if test_days else int(np.clip(len(days) // 2, 1, 4)))
        size = test_days or max(1, len(days) // (2 * count))
        plan = splitting.walk_forward(days, count, gap or 0, size)
    elif split == "purged":
        plan = splitting.purged(days, folds or 5, 2 if gap is None else gap)
    else:
        plan = splitting.plain(days, folds or 5)
    for name, candidate in candidates.items():
        try:
            day_folds(candidate.model.recipe, min((it for it, _ in plan), key=len))
        except InputError as error:
            raise InputError(
                f'a fold leaves recipe "{name}" too few training days: {error}'
            ) from None
    return plan


def _run(
    jobs: dict[tuple[str, int], Fold], kept: Checkpoint, table: Snapshots
) -> dict[tuple[str, int], Outcome]:
    places, outcomes = {}, {}
    for key, job in jobs.items():
        places[key] = _checkpoint_of(job, kept, table)
        if arrays := places[key].read():
            outcomes[key] = Outcome.from_arrays(arrays)
    if outcomes:
        log.info("note: resuming, with %d of %d folds already done.", len(outcomes), len(jobs))
    waiting = [key for key in jobs if key not in outcomes]
    compute = next(iter(jobs.values())).candidate.compute
    # A lone fold stays here, so that its own parts can be shared out instead.
    mapper = compute.map_jobs if len(waiting) > 1 else map
    for key, outcome in zip(
        waiting, mapper(methodcaller("run"), map(jobs.get, waiting)), strict=True
    ):
        outcomes[key] = outcome
        places[key].write(outcome.to_arrays())
        if len(jobs) > 1:
            log.info(
                "Scored %s on fold %d (%d of %d).", key[0], key[1] + 1, len(outcomes), len(jobs)
            )
    for place in places.values():
        place.discard()
    return {key: outcomes[key] for key in jobs}


def _checkpoint_of(job: Fold, kept: Checkpoint, table: Snapshots) -> Checkpoint:
    plan = job.candidate.model
    # A function's behaviour cannot be told from its name, so its folds are never reused.
    if isinstance(plan, AuctionModel) or plan.function:
        return Checkpoint()
    index = read_index(plan.index, table.stocks.cast(str).to_list())
    days = job.training.days, job.scored.days
    return kept.of(
        plan.recipe, replace(plan, index=index), *days, job.refit_every, job.keeps_forecasts
    )


def _forecasts(outcomes: dict[tuple[str, int], Outcome], names: list[str]) -> pl.DataFrame:
    """One row for each row scored, in the input's order, with a forecast from each recipe."""
    frames = [
        pl.concat(
            outcome.forecasts.with_columns(fold=pl.lit(fold + 1))
            for (recipe, fold), outcome in outcomes.items()
            if recipe == name
        )
        for name in names
    ]
    forecasts = [
        frame["forecast"].alias(f"forecast_{name}" if names[1:] else "forecast")
        for name, frame in zip(names, frames, strict=True)
    ]
    return frames[0].drop("forecast").hstack(forecasts).sort(INPUT_ROW).drop(INPUT_ROW)
