"""Scoring saved models and forecasts, or training and scoring recipes, on the same days."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from operator import methodcaller
from typing import Any

import numpy as np
import polars as pl

from tapereader.auction.candidates.candidate import Candidate, Forecaster
from tapereader.auction.candidates.forecast_table import ForecastTable
from tapereader.auction.candidates.lineup import (
    PLANNED,
    WHERE,
    Lineup,
    Models,
    OutsideForecasts,
    check_params,
    check_same_target,
    running_where,
    trained_lineup,
)
from tapereader.auction.evaluation.folds import INPUT_ROW, Fold, Outcome
from tapereader.auction.evaluation.groupings import Grouping
from tapereader.auction.evaluation.scorecard import Scorecard
from tapereader.auction.evaluation.survey import Survey
from tapereader.auction.model import AuctionModel
from tapereader.auction.recipes import day_folds, recipe_named
from tapereader.auction.targets import choose_target, target_labels, unweighted
from tapereader.auction.training import TrainingPlan
from tapereader.errors import InputError, suggest
from tapereader.io.checkpoints import Checkpoint
from tapereader.io.files import PathLike
from tapereader.market.index import read_index
from tapereader.market.target import Target
from tapereader.result import Result
from tapereader.runtime.compute import Compute
from tapereader.runtime.progress import log
from tapereader.tables import Data, Snapshots, check_table_path, read_snapshots, write_table
from tapereader.validation import folds as splitting
from tapereader.version import __version__

SPLITS = ("walk-forward", "purged", "kfold")
Recipes = str | Sequence[str] | Mapping[str, Forecaster]
Jobs = dict[tuple[str, int], Fold]


def evaluate_auction(
    data: Data | Snapshots,
    recipes: Recipes | None = None,
    *,
    model: Models | None = None,
    forecasts: OutsideForecasts | None = None,
    by: str | Sequence[str] = (),
    split: str | None = None,
    folds: int | None = None,
    test_days: int | None = None,
    gap: int | None = None,
    refit_every: int | None = None,
    out: PathLike | None = None,
    checkpoints: PathLike | None = None,
    **params: Any,
) -> Result:
    """Score fitted models, forecasts made elsewhere, or recipes that are trained on each fold.

    Args:
        data: The snapshots, with their outcomes.
        recipes: Names of recipes, or a dict of your own names and unfitted forecasters. "default"
            is scored if no recipe, model or forecasts are given.
        model: A fitted `AuctionForecaster`, a list of loaded ones, or a dict of names and
            forecasters. Only days that no model has trained on are used.
        forecasts: Forecasts made elsewhere, as a table of the key columns and `forecast`, or a dict
            of names and such tables.
        by: Also score groups of rows, by "imbalance", "spread", "calendar" or any column.
        split: How recipes' days are split: "walk-forward", "purged" or "kfold". None is the first.
        folds: The number of folds. None gives up to 4 in a walk-forward, and otherwise 5.
        test_days: The days scored in each fold of a walk-forward. None spreads the later half of
            the days over the folds.
        gap: The days left out beside the scored days. None is 0 in a walk-forward, and 2 in
            "purged".
        refit_every: Update each model after this many scored days.
        out: A file in which to save the out-of-sample forecasts.
        checkpoints: A folder that keeps finished folds, so that the same call resumes after a kill.
        params: Parameters of `AuctionForecaster` for the recipes, such as `target` or `settings`.
    """
    if out is not None:
        check_table_path(out)
    if refit_every is not None and refit_every < 1:
        raise InputError(f"refit_every is {refit_every}; it must be at least 1.")
    lineup = _lineup(data, recipes, model, forecasts, params)
    table, notes, target = lineup.table, lineup.notes, _target(lineup)
    trains = isinstance(lineup.first.model, TrainingPlan)
    options = {"split": split, "folds": folds, "test_days": test_days, "gap": gap}
    if not trains:
        _refuse_unused(lineup, options, refit_every)
        if checkpoints is not None:
            log.info("note: no fold is trained, so nothing is kept in %s.", checkpoints)
            checkpoints = None
    names = dict.fromkeys([by] if isinstance(by, str) else by)
    groupings = tuple(Grouping.of(name, table) for name in names)
    survey = Survey.of(
        table, target, checkpoints is not None, Compute(lineup.first.compute.threads)
    )
    if not len(days := survey.days_with_targets):
        raise InputError(f"{table.name} has no targets to score on the days chosen.")
    if trains:
        split = split or SPLITS[0]
        plan = _plan(days, split, folds, test_days, gap, lineup)
    else:
        models = [
            it.model for it in lineup.candidates.values() if isinstance(it.model, AuctionModel)
        ]
        split = "saved model" if models else None
        plan = [(np.unique([day for it in models for day in it.days]).astype(np.int64), days)]
    if any((train > test.min()).any() for train, test in plan):
        if refit_every:
            raise InputError("refitting needs every training day to come before the scored days.")
        notes.append("Some training days are later than days scored, which flatters the result.")

    jobs = {
        (name, number): Fold(
            it, table.on_days(train), table.on_days(test), refit_every, groupings, out is not None
        )
        for name, it in lineup.candidates.items()
        for number, (train, test) in enumerate(plan)
    }
    outcomes = _run(jobs, Checkpoint.at(checkpoints).of("auction", survey.digest), table)
    record = _record(lineup, split, refit_every, params.get("seed"))
    result = Scorecard(lineup, target, outcomes, plan, survey, groupings, record).result()
    if out is not None:
        write_table(_forecasts(outcomes).with_columns(**target_labels(target)), out)
    return result


def _lineup(
    data: Data | Snapshots,
    recipes: Recipes | None,
    model: Models | None,
    forecasts: OutsideForecasts | None,
    params: dict[str, Any],
) -> Lineup:
    if model is not None or forecasts is not None:
        if recipes is not None:
            raise InputError("what is already trained is scored as it stands: give no recipe.")
        return trained_lineup(read_snapshots(data), model, forecasts, params)
    if not isinstance(recipes, Mapping):
        names = [recipes] if isinstance(recipes, str | Forecaster) else recipes or ["default"]
        return Lineup(_planned(names, params), read_snapshots(data), [], is_single=False)
    for name in (name for name, it in recipes.items() if not isinstance(it, Forecaster)):
        raise InputError(f'"{name}" must name an AuctionForecaster.')
    candidates = {name: it.as_candidate() for name, it in recipes.items()}
    if not any(isinstance(it.model, TrainingPlan) for it in candidates.values()):
        return trained_lineup(read_snapshots(data), recipes, None, params)
    if not all(isinstance(it.model, TrainingPlan) for it in candidates.values()):
        raise InputError("give forecasters that are all fitted, or all still to be trained.")
    check_params(params, (), "a forecaster")
    candidates = {name: running_where(it, params) for name, it in candidates.items()}
    return Lineup(candidates, read_snapshots(data), [], is_single=False)


def _planned(recipes: Sequence[Any], params: dict[str, Any]) -> dict[str, Candidate]:
    check_params(params, PLANNED, "a recipe")
    compute = Compute(**{name: params[name] for name in WHERE if name in params})
    planned = {name: params[name] for name in PLANNED if params.get(name) is not None}
    for name in recipes:
        if not isinstance(name, str):
            raise InputError('give a fitted forecaster as model=, or name each: {"mine": model}.')
        recipe_named(name, params.get("settings"))
    return {name: Candidate(TrainingPlan(name, **planned), compute) for name in recipes}


def _target(lineup: Lineup) -> Target:
    """It names what is scored, and finds the days with outcomes. Each fold fits its own."""
    targets = {
        name: choose_target(
            lineup.table, unweighted(it.model.index), it.model.target, it.model.horizon
        )
        if isinstance(it.model, TrainingPlan)
        else it.target
        for name, it in lineup.candidates.items()
    }
    check_same_target(targets)
    return next(iter(targets.values()))


def _refuse_unused(lineup: Lineup, options: dict[str, Any], refit_every: int | None) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(f"what is already trained is scored as it stands: give no {name}.")
    if refit_every and isinstance(lineup.first.model, ForecastTable):
        raise InputError("a table of forecasts cannot be refitted: give no refit_every with it.")


def _plan(
    days: np.ndarray,
    split: str,
    folds: int | None,
    test_days: int | None,
    gap: int | None,
    lineup: Lineup,
) -> splitting.Folds:
    if split not in SPLITS:
        raise InputError(f'no split "{split}". {suggest(split, SPLITS)}')
    if split != "walk-forward" and test_days is not None:
        raise InputError(f"test_days belongs to the walk-forward split, not to {split}.")
    if split == "kfold" and gap:
        raise InputError("kfold leaves no gap. For one, choose the purged split.")
    if split == "walk-forward":
        # By default the later half is scored, so that even the first fold has much to learn from.
        count = folds or (1 if test_days else int(np.clip(len(days) // 2, 1, 4)))
        size = test_days or max(1, len(days) // (2 * count))
        plan = splitting.walk_forward(days, count, gap or 0, size)
    elif split == "purged":
        plan = splitting.purged(days, folds or 5, 2 if gap is None else gap)
    else:
        plan = splitting.plain(days, folds or 5)
    for name, candidate in _trainable(lineup).items():
        try:
            day_folds(candidate.recipe, min((it for it, _ in plan), key=len))
        except InputError as error:
            raise InputError(
                f'a fold leaves recipe "{name}" too few training days: {error}'
            ) from None
    return plan


def _trainable(lineup: Lineup) -> dict[str, AuctionModel | TrainingPlan]:
    models = {name: it.model for name, it in lineup.candidates.items()}
    return {name: it for name, it in models.items() if not isinstance(it, ForecastTable)}


def _record(
    lineup: Lineup, split: str | None, refit_every: int | None, seed: int | None
) -> dict[str, Any]:
    table, models = lineup.table, _trainable(lineup)
    return {
        "data": table.name,
        "rows": len(table),
        "days": len(table.days),
        "stocks": len(table.stocks),
        "simulated": table.origin.simulated,
        "split": split,
        "refit_every": refit_every,
        "seed": next((it.seed for it in models.values()), 0) if seed is None else seed,
        "settings": {name: asdict(it.recipe) for name, it in models.items()},
        "version": __version__,
    }


def _run(jobs: Jobs, kept: Checkpoint, table: Snapshots) -> dict[tuple[str, int], Outcome]:
    places, outcomes = {}, {}
    for key, job in jobs.items():
        places[key] = _checkpoint_of(job, kept, table)
        if arrays := places[key].read():
            outcomes[key] = Outcome.from_arrays(arrays)
    if outcomes:
        log.info("note: resuming, with %d of %d folds already done.", len(outcomes), len(jobs))
    waiting = [key for key in jobs if key not in outcomes]
    first = next(iter(jobs.values())).candidate
    # A lone fold, or one with nothing to train, stays here and shares out its own parts instead.
    is_shared = len(waiting) > 1 and isinstance(first.model, TrainingPlan)
    mapper = first.compute.map_jobs if is_shared else map
    for key, outcome in zip(
        waiting, mapper(methodcaller("run"), map(jobs.get, waiting)), strict=True
    ):
        outcomes[key] = outcome
        if places[key].folder:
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
    if not isinstance(plan, TrainingPlan) or not plan.is_told_by_repr:
        return Checkpoint()
    index = read_index(plan.index, table.stocks.cast(str).to_list())
    days, asked = (job.training.days, job.scored.days), (job.groupings, job.keeps_forecasts)
    return kept.of(plan.recipe, replace(plan, index=index), *days, job.refit_every, *asked)


def _forecasts(outcomes: dict[tuple[str, int], Outcome]) -> pl.DataFrame:
    """One row for each row scored, in the input's order, with a forecast from each candidate."""
    names = list(dict.fromkeys(name for name, _ in outcomes))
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
