"""Scoring a saved model, or training and scoring recipes side by side on the same days."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from operator import methodcaller
from typing import Any

import numpy as np
import polars as pl

from tapereader.auction.evaluation.folds import INPUT_ROW, Fold, Outcome, Survey
from tapereader.auction.evaluation.scorecard import scorecard
from tapereader.auction.forecaster import AuctionForecaster
from tapereader.auction.index_recovery import read_weights
from tapereader.auction.recipes import day_folds, recipe_named
from tapereader.errors import InputError, suggest
from tapereader.io.checkpoints import Checkpoint
from tapereader.io.files import PathLike
from tapereader.result import Result
from tapereader.runtime.progress import log
from tapereader.tables import Snapshots, check_table_path, read_snapshots, write_table
from tapereader.validation import folds as splitting
from tapereader.version import __version__

SPLITS = ("walk-forward", "purged", "kfold")
Recipes = str | Sequence[str] | Mapping[str, AuctionForecaster]


def evaluate_auction(
    data: Any,
    recipes: Recipes | None = None,
    *,
    model: AuctionForecaster | None = None,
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
    if model is not None and any(it is not None for it in (recipes, split, folds, test_days, gap)):
        raise InputError("a saved model is scored as it stands: give no recipe or split with it.")
    models = {model.recipe: model} if model else _forecasters(recipes or "default", params)
    table = read_snapshots(data)
    notes = []
    if model:
        scored = model.unseen_days(table)
        model.fitted_.check_table(scored)
        left_out, table, split = len(table.days) - len(scored.days), scored, "saved model"
        if left_out:
            notes.append(f"{left_out} days that the model trained on were left out.")
    survey = Survey.of(table)
    if not len(days := survey.days_with_targets):
        raise InputError(f"{table.name} has no targets to score on the days chosen.")
    split = split or SPLITS[0]
    plan = (
        [(np.array(model.fitted_.days), days)]
        if model
        else _plan(days, split, folds, test_days, gap, models)
    )
    if any(train.max() > test.min() for train, test in plan):
        if refit_every:
            raise InputError("refitting needs every training day to come before the scored days.")
        notes.append("Some training days are later than days scored, which flatters the result.")

    jobs = {
        (name, number): Fold(
            it,
            None if model else table.on_days(train),
            table.on_days(test),
            refit_every,
            out is not None,
        )
        for name, it in models.items()
        for number, (train, test) in enumerate(plan)
    }
    # A function's behaviour cannot be told from its name, so its folds are never reused.
    keeps = checkpoints and not model and not any(it.function for it in models.values())
    kept = Checkpoint.at(checkpoints if keeps else None).of("auction", survey.digest)
    outcomes = _run(jobs, kept, table)
    if out is not None:
        write_table(_forecasts(outcomes, list(models)), out)
    record = {
        "data": table.name,
        "rows": len(table),
        "days": len(table.days),
        "stocks": len(table.stocks),
        "simulated": table.origin.simulated,
        "split": split,
        "refit_every": refit_every,
        "seed": next(iter(models.values())).seed,
        "settings": {
            name: asdict(recipe_named(it.recipe, it.settings)) for name, it in models.items()
        },
        "version": __version__,
    }
    return scorecard(outcomes, plan, table, survey, record, notes)


def _forecasters(recipes: Recipes, params: dict[str, Any]) -> dict[str, AuctionForecaster]:
    if isinstance(recipes, Mapping):
        return dict(recipes)
    names = [recipes] if isinstance(recipes, str) else recipes
    for name in names:
        recipe_named(name, params.get("settings"))
    return {name: AuctionForecaster(name, **params) for name in names}


def _plan(
    days: np.ndarray,
    split: str,
    folds: int | None,
    test_days: int | None,
    gap: int | None,
    models: dict[str, AuctionForecaster],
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
    for name, model in models.items():
        try:
            day_folds(
                recipe_named(model.recipe, model.settings), min((it for it, _ in plan), key=len)
            )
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
        model = job.model
        weights = None if model.index is None else read_weights(model.index, table)
        learner = recipe_named(model.recipe, model.settings), model.seed, model.columns, weights
        days = job.training and job.training.days, job.scored.days
        places[key] = kept.of(*learner, *days, job.refit_every, job.keeps_forecasts)
        if arrays := places[key].read():
            outcomes[key] = Outcome.from_arrays(arrays)
    if outcomes:
        log.info("note: resuming, with %d of %d folds already done.", len(outcomes), len(jobs))
    waiting = [key for key in jobs if key not in outcomes]
    compute = next(iter(jobs.values())).model.compute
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
