"""Scoring what is already trained: saved models, and tables of answers made elsewhere."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tapereader.errors import DataWarning, InputError
from tapereader.identify.evaluation import folds as folding
from tapereader.identify.evaluation.outcomes import Outcomes, OutsideAnswers, outcomes
from tapereader.identify.evaluation.scorecard import scorecard
from tapereader.identify.evaluation.verdict import Trial
from tapereader.identify.features.fingerprints import RUN
from tapereader.identify.labels import numbered_stocks
from tapereader.identify.model import Model, time_since_training
from tapereader.identify.training.updating import AlreadyLearnt, update_model
from tapereader.runtime.compute import Compute
from tapereader.tables import Data, Windows

if TYPE_CHECKING:
    from tapereader.identify.classifier import StockClassifier

Fitted: TypeAlias = "StockClassifier | Model"
Models: TypeAlias = "Fitted | Sequence[Fitted] | Mapping[str, Fitted]"
Answers: TypeAlias = "Data | Sequence[Data] | Mapping[str, Data]"

_MAY_NOT_BE_LATER = (
    "No dates show that these windows are from a later period. Unless they are, this is no "
    "estimate of accuracy in one."
)


def named_models(given: Models | None, checks: str | None) -> dict[str, Model]:
    """Unless they come with names, they go by their recipes'."""
    if given is None:
        return {}
    fitted = list(given.values()) if isinstance(given, Mapping) else _as_list(given)
    models = [one if isinstance(one, Model) else one._model for one in fitted]
    models = [model.with_checks(checks or model.checks) for model in models]
    names = list(given) if isinstance(given, Mapping) else [model.recipe_name for model in models]
    return dict(zip(_distinct(names), models, strict=True))


def named_answers(given: Answers | None) -> dict[str, OutsideAnswers]:
    if given is None:
        return {}
    if isinstance(given, Mapping) and "obs_id" not in given:
        return {str(name): OutsideAnswers(table) for name, table in given.items()}
    tables = [OutsideAnswers(table) for table in _as_list(given)]
    return dict(zip(_distinct([table.name for table in tables]), tables, strict=True))


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _distinct(names: list[str]) -> list[str]:
    """
    >>> _distinct(["default", "published", "default"])
    ['default 1', 'published', 'default 3']
    """
    return [
        f"{name} {number}" if names.count(name) > 1 else str(name)
        for number, name in enumerate(names, 1)
    ]


def try_trained(
    windows: Windows,
    models: dict[str, Model],
    answers: dict[str, OutsideAnswers],
    refit_every: int | None,
    compute: Compute,
    seed: int,
) -> Trial:
    """All are scored on the windows that no model trained on and that every table answers."""
    numbered_stocks(windows)
    folding.check_refits(windows, refit_every, None)
    if refit_every is not None and answers:
        raise InputError("a table of forecasts cannot be updated, so it takes no refit_every.")
    if models.keys() & answers.keys():
        raise InputError("a model and a table of forecasts have the same name.")
    places = {name: table.places(windows) for name, table in answers.items()}
    unseen, answered = np.ones((2, len(windows)), bool)
    for model in models.values():
        unseen &= is_unseen(windows, model, compute)
    for rows in places.values():
        answered &= rows.is_not_null().to_numpy()
    kept = unseen & answered
    if not kept.any():
        raise InputError(
            f"{windows.name} has no window that is new to every model and has an obs_id in every "
            "table of forecasts."
        )
    scored = windows.take(kept)
    parts = {
        name: walk_through(model, scored, refit_every, compute) for name, model in models.items()
    }
    for name, table in answers.items():
        parts[name] = [table.outcomes(scored, places[name].filter(kept))]
    cards = {name: scorecard(own, seed) for name, own in parts.items()}
    notes = [left_out_note(int(np.sum(~unseen)))]
    if (unseen & ~answered).any():
        notes.append(f"Left out {np.sum(unseen & ~answered):,} windows that have no forecast.")
    for name, model in models.items():
        notes += _notes_on(model, "the model" if len(cards) == 1 else name, scored)
        if cards[name].figures["unseen_stock_windows"] == len(scored):
            message = (
                f"{name} knows none of the stocks in {windows.name}, so every answer is wrong."
            )
            warnings.warn(message, DataWarning, stacklevel=3)
    since = [time_since_training(model.history, scored) for model in models.values()]
    is_later = bool(since) and all(own is not None and own.min() > 0 for own in since)
    name = next(iter(cards))
    record: dict[str, Any] = {"split": "saved model" if models else "forecasts"}
    if len(models) == 1:
        history = models[name].history
        record |= {"trained_on": history.data, "training_windows": history.windows}
    settings = {name: asdict(model.recipe) for name, model in models.items()}
    is_recipe = name in models and name == models[name].recipe_name
    return Trial(
        scored=scored,
        cards=cards,
        subject=f"The {name} recipe" if is_recipe else f'"{name}"',
        described="later windows" if is_later else "windows",
        caveat=None if "date" in windows.index.columns else _MAY_NOT_BE_LATER,
        about={"left_out": len(windows) - len(scored)},
        notes=list(dict.fromkeys(notes)),
        record=record | {"refit_every": refit_every, "seed": seed, "settings": settings},
    )


def _notes_on(model: Model, name: str, scored: Windows) -> list[str | None]:
    history, notes = model.history, []
    since = time_since_training(history, scored)
    if since is not None:
        notes.append(clock_note(scored, "time"))
    if since is not None and (since <= 0).any():
        early = np.sum(since <= 0)
        notes.append(f"{early:,} windows are no later than training, which flatters {name}.")
    if scored.length != history.length and scored.length < 2 * RUN - 1:
        notes.append("These windows are too short to check fully against the training events.")
    if history.adapted_to:
        notes.append(f"Before this, {name} adapted to {history.adapted_to}, without its labels.")
    return notes


def walk_through(
    model: Model, windows: Windows, refit_every: int | None, compute: Compute, fold: int = 1
) -> list[Outcomes]:
    """Score each period, and only then learn from it."""
    *earlier, last = folding.periods(windows, refit_every)
    parts = []
    for period in earlier:
        parts.append(outcomes(model, period, compute, fold))
        with suppress(AlreadyLearnt):
            model = update_model(model, period, compute)
    return [*parts, outcomes(model, last, compute, fold)]


def is_unseen(windows: Windows, model: Model, compute: Compute) -> np.ndarray:
    """Which windows share no events with training. There must be some."""
    is_learnt = model.has_learnt(windows, compute)
    if is_learnt.all():
        raise InputError(
            f"the model trained on all {len(windows):,} windows to score in {windows.name}. "
            "Score it on other windows, or evaluate a recipe."
        )
    return ~is_learnt


def clock_note(windows: Windows, split: str) -> str | None:
    if "date" in windows.index.columns or "time" not in windows.index.columns:
        return None
    if split == "time":
        return "There are times but no dates, so every window is assumed to be from one day."
    if windows.times is None:
        return "The times start again, as those of several days do. Add dates to split by time."
    return None


def left_out_note(count: int) -> str | None:
    return f"Left out {count:,} windows whose events the model trained on." if count else None
