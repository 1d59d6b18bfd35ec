"""Scoring saved models and forecasts, or training and scoring recipes, on the same days."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from operator import methodcaller
from typing import Any

import numpy as np
import polars as pl

from tapereader.auction.candidates.candidate import days_before, warn_of_first
from tapereader.auction.candidates.lineup import (
    Lineup,
    Models,
    OutsideForecasts,
    Recipes,
    read_known,
    recipe_lineup,
    trained_lineup,
)
from tapereader.auction.evaluation.folds import AuctionFold, FoldResult
from tapereader.auction.evaluation.groupings import Grouping
from tapereader.auction.evaluation.recent_medians import RecentMedians
from tapereader.auction.evaluation.scorecard import AuctionScorecard
from tapereader.auction.evaluation.scorer import INPUT_ROW, Scoring
from tapereader.auction.evaluation.splits import DaySplit
from tapereader.auction.evaluation.survey import TableSurvey
from tapereader.auction.targets import target_labels
from tapereader.errors import InputError
from tapereader.io.checkpoints import Checkpoint
from tapereader.io.files import PathLike
from tapereader.market.extras import Extras, Quantiles, quantile_name
from tapereader.market.index import read_index
from tapereader.result import Result
from tapereader.runtime.compute import Compute
from tapereader.runtime.progress import log
from tapereader.tables import Data, Day, Snapshots, check_table_path, write_table
from tapereader.tables.quality import QUALITY_NAMES
from tapereader.validation.folds import Folds
from tapereader.version import __version__

Jobs = dict[tuple[str, int], AuctionFold]
Results = dict[str, list[FoldResult]]


def evaluate_auction(
    data: Data | Snapshots,
    recipes: Recipes | None = None,
    *,
    model: Models | None = None,
    forecasts: OutsideForecasts | None = None,
    by: str | Sequence[str] = (),
    quantiles: Quantiles = None,
    probability: bool = False,
    first: Day | None = None,
    last: Day | None = None,
    sizes: str | None = None,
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
        by: Also score groups of rows, by "imbalance", "spread", "calendar", "quality" or any
            column.
        quantiles: The quantiles to score, and to save in `out`. None scores a model's 0.1, 0.5 and
            0.9, and all that a table of forecasts has.
        probability: Whether `out` gets `p_up`. It is scored wherever there is one.
        first: The first day to use. Earlier days are still read for what a forecast may know.
        last: The last day to use.
        sizes: The unit of the rows' sizes: "dollars" or "shares". None takes the forecasters' own
            `sizes`, or else dollars.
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
            `checks` and those that say where to run apply to fitted models too.
    """
    if out is not None:
        check_table_path(out)
    if refit_every is not None and refit_every < 1:
        raise InputError(f"refit_every is {refit_every}; it must be at least 1.")
    asked, day_split = (
        Extras.of(None, quantiles, probability),
        DaySplit(split, folds, test_days, gap),
    )
    known = read_known(data, sizes, recipes if model is None else model)
    if model is None and forecasts is None:
        lineup = recipe_lineup(known, known.between(first, last), recipes, params)
    elif recipes is None:
        lineup = trained_lineup(known, known.between(first, last), model, forecasts, params)
    else:
        raise InputError("what is already trained is scored as it stands: give no recipe.")
    day_split.check(lineup)
    _check_options(lineup, asked, refit_every)
    if checkpoints is not None and not lineup.first.needs_training:
        log.info("note: no fold is trained, so nothing is kept in %s.", checkpoints)
        checkpoints = None

    table, target, here = lineup.table, lineup.target, Compute(lineup.first.compute.threads)
    names = dict.fromkeys([by] if isinstance(by, str) else by)
    groupings = tuple(Grouping.of(name, table) for name in names)
    survey = TableSurvey.of(table, target, checkpoints is not None, here)
    if not len(survey.days_with_targets):
        raise InputError(f"{table.name} has no targets to score on the days chosen.")
    plan = day_split.plan(lineup, survey.days_with_targets)
    if any((training > scored.min()).any() for training, scored in plan):
        if refit_every:
            raise InputError("refitting needs every training day to come before the scored days.")
        note = "Some training days are later than days scored, which flatters the result."
        lineup = replace(lineup, notes=(*lineup.notes, note))
    scoring = Scoring(target.binary, asked, groupings, keeps_forecasts=out is not None)
    if target.closing and target.logarithmic:
        scoring = replace(scoring, recent=RecentMedians.of(known, table.days, target, here))

    jobs = _jobs(lineup, plan, scoring, refit_every)
    results = _run(jobs, Checkpoint.at(checkpoints).of("auction", survey.digest))
    every_fold = (fold for own in results.values() for fold in own)
    warn_of_first(text for fold in every_fold for text in fold.warnings["text"])
    record = _record(lineup, day_split.name_for(lineup), refit_every, params.get("seed"))
    result = AuctionScorecard(lineup, results, plan, survey, groupings, record).result()
    if out is not None:
        index = read_index("none" if result.record["index"] == "none" else None)
        write_table(_forecasts(results, asked).with_columns(**target_labels(target, index)), out)
    return result


def _check_options(lineup: Lineup, asked: Extras, refit_every: int | None) -> None:
    target = lineup.target
    if refit_every and lineup.first.recipe is None:
        raise InputError("a table of forecasts cannot be refitted: give no refit_every with it.")
    if target.binary and asked.quantiles:
        raise InputError(f"{target.name} is only ever 0 or 1, so it has no quantiles to score.")
    if asked.probability and not (target.directional or target.binary):
        raise InputError(f"{target.name} is no move, so it has no chance of a rise.")
    for candidate in lineup.candidates.values():
        candidate.require(asked)


def _jobs(lineup: Lineup, plan: Folds, scoring: Scoring, refit_every: int | None) -> Jobs:
    """A job holds only the days that it reads, as it may be sent to another machine."""
    jobs = {}
    for name, candidate in lineup.candidates.items():
        for number, (training_days, days) in enumerate(plan):
            training, scored = lineup.table.on_days(training_days), lineup.table.on_days(days)
            known = lineup.known.on_days([*days_before(lineup.known, scored).days, *days])
            own = scoring.on_days(scored.day_rows)
            jobs[name, number] = AuctionFold(candidate, training, scored, known, own, refit_every)
    return jobs


def _run(jobs: Jobs, kept: Checkpoint) -> Results:
    """Each candidate's results, in the order of the folds."""
    places, done = {key: job.checkpoint(kept) for key, job in jobs.items()}, {}
    for key, place in places.items():
        arrays = place.read()
        if arrays:
            done[key] = FoldResult.from_arrays(arrays)
    if done:
        log.info("note: resuming, with %d of %d folds already done.", len(done), len(jobs))
    waiting = [key for key in jobs if key not in done]
    first = next(iter(jobs.values())).candidate
    # A lone fold, or one with nothing to train, stays here and shares out its own parts instead.
    mapper = first.compute.map_jobs if len(waiting) > 1 and first.needs_training else map
    finished = mapper(methodcaller("run"), map(jobs.get, waiting))
    for (name, number), result in zip(waiting, finished, strict=True):
        done[name, number] = result
        if places[name, number].folder:
            places[name, number].write(result.to_arrays())
        if len(jobs) > 1:
            log.info("Scored %s on fold %d (%d of %d).", name, number + 1, len(done), len(jobs))
    for place in places.values():
        place.discard()
    results: Results = {}
    for name, number in jobs:
        results.setdefault(name, []).append(done[name, number])
    return results


def _record(
    lineup: Lineup, split: str | None, refit_every: int | None, seed: int | None
) -> dict[str, Any]:
    table = lineup.table
    recipes = {name: candidate.recipe for name, candidate in lineup.candidates.items()}
    return {
        "data": table.name,
        "rows": len(table),
        "days": len(table.days),
        "stocks": len(table.stocks),
        "simulated": table.origin.simulated,
        "split": split,
        "refit_every": refit_every,
        "seed": lineup.first.seed if seed is None else seed,
        "settings": {name: asdict(recipe) for name, recipe in recipes.items() if recipe},
        "version": __version__,
    }


def _forecasts(results: Results, asked: Extras) -> pl.DataFrame:
    """One row for each row scored, in the input's order, with each candidate's forecasts.

    Its quality is the worst that any of them gave it.
    """
    parts = ["forecast", *map(quantile_name, asked.quantiles), "p_up"]
    frames = {
        name: pl.concat(
            result.forecasts.with_columns(fold=pl.lit(number))
            for number, result in enumerate(own, 1)
        )
        for name, own in results.items()
    }
    columns = [
        frame[part].alias(f"{part}_{name}" if len(frames) > 1 else part)
        for name, frame in frames.items()
        for part in parts
        if part in frame
    ]
    worst = np.max([frame["quality"].to_numpy() for frame in frames.values()], axis=0)
    columns.append(pl.Series("quality", QUALITY_NAMES[worst], pl.String))
    shared = next(iter(frames.values())).drop(*parts, "quality", strict=False)
    return shared.hstack(columns).sort(INPUT_ROW).drop(INPUT_ROW)
