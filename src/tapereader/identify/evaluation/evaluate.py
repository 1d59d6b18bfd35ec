"""Scoring a saved model, or training and scoring recipes side by side."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tapereader.errors import DataWarning, InputError
from tapereader.identify.evaluation.profiles import profile_tables
from tapereader.identify.evaluation.results import finished
from tapereader.identify.evaluation.scorecard import Scorecard, score, time_since_training
from tapereader.identify.features.fingerprints import RUN, known_windows
from tapereader.identify.labels import numbered_stocks
from tapereader.identify.model import Model
from tapereader.identify.recipes import RECIPES
from tapereader.identify.training import splits
from tapereader.identify.training.adaptation import adapt_model
from tapereader.identify.training.fitting import fit_model
from tapereader.io.checkpoints import Checkpoint
from tapereader.io.files import PathLike
from tapereader.result import Result
from tapereader.runtime.compute import Compute
from tapereader.settings import resolve
from tapereader.tables import Data, Windows, read_windows

if TYPE_CHECKING:
    from tapereader.identify.classifier import StockClassifier

SCORED_SHARE = 0.25
SPLIT_WORDS = {"time": "later windows", "regime": "held-out windows", "random": "random windows"}
SPLIT_NOTES = {
    "regime": "The scored windows are each stock's thinnest books, which stand in for a later "
    "period. Only a split by time measures later accuracy; this one may overstate it.",
    "random": "A random split overstates later accuracy, often by 25 points, as stocks drift.",
}


def evaluate_identify(
    data: Data | Windows,
    labels: Data | ArrayLike | None = None,
    *,
    model: StockClassifier | Model | None = None,
    recipes: str | Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    split: str | None = None,
    adapt: bool = False,
    seed: int = 0,
    threads: int | None = None,
    device: str = "auto",
    cluster: Any = None,
    checkpoints: PathLike | None = None,
) -> Result:
    """Score a fitted `model` on labelled windows, or train and score `recipes` on one split.

    A model is never scored on windows that it trained on. `split` is "time", "regime" or "random";
    by default time where that is known, else regime. With `adapt`, each recipe also learns from the
    scored windows without their labels. With a `checkpoints` folder, the same call resumes after a
    kill, keeping every network that had finished.
    """
    compute = Compute(threads, device, cluster)
    if model is not None:
        if recipes or settings or split or adapt:
            raise InputError(
                "a saved model is scored as it is, so it takes no recipe, settings, split or adapt."
            )
        fitted = model if isinstance(model, Model) else model._model
        return _saved_model(read_windows(data, labels), fitted, compute, seed)
    names = [recipes] if isinstance(recipes, str) else list(recipes) or ["default"]
    chosen = {name: resolve(RECIPES, name, settings) for name in names}
    windows = read_windows(data, labels)
    stocks = numbered_stocks(windows)[1]
    split = splits.choose_split(windows, split)
    held = splits.held_out(windows, stocks, split, SCORED_SHARE, seed)
    if not held.any():
        raise InputError(f"{windows.name} has too few windows to split: a stock needs at least 3.")
    training, scored = windows.take(~held), windows.take(held)
    checkpoint = Checkpoint.at(checkpoints).of(stocks, held, seed)
    cards: dict[str, Scorecard] = {}
    notes = [SPLIT_NOTES.get(split)]
    for name, recipe in chosen.items():
        fitted = fit_model(training, name, recipe, seed, compute, checkpoint)
        if not cards:
            scored, left_out = _unseen(scored, fitted, compute)
            notes.append(left_out)
        if adapt:
            fitted = adapt_model(fitted, training, scored, None, compute, checkpoint)
        cards[name] = score(fitted, scored, compute, seed)
    checkpoint.discard()
    if adapt:
        notes.append("Each recipe adapted to the scored windows, without their labels.")
    record = {
        "split": split,
        "training_windows": len(training),
        "seed": seed,
        "settings": {name: asdict(recipe) for name, recipe in chosen.items()},
    }
    summary = {name: card.figures | {"split": split} for name, card in cards.items()}
    return _result(windows, scored, cards, summary, SPLIT_WORDS[split], notes, record, compute)


def _saved_model(windows: Windows, model: Model, compute: Compute, seed: int) -> Result:
    history, name = model.history, model.recipe_name
    numbered_stocks(windows)
    scored, left_out = _unseen(windows, model, compute)
    card, notes = score(model, scored, compute, seed), [left_out]
    if card.figures["unseen_stock_windows"] == len(scored):
        message = f"the model knows none of the stocks in {windows.name}, so every answer is wrong."
        warnings.warn(message, DataWarning, stacklevel=3)
    since = time_since_training(model, scored)
    if since is not None and (early := int((since <= 0).sum())):
        notes.append(f"{early:,} windows are no later than training, which flatters the model.")
    if windows.length != history.length and windows.length < 2 * RUN - 1:
        notes.append("These windows are too short to check fully against the training events.")
    if history.adapted_to:
        notes.append(f"The model adapted to {history.adapted_to}, without its labels.")
    record = {
        "split": "saved model",
        "trained_on": history.data,
        "training_windows": history.windows,
        "seed": seed,
        "settings": {name: asdict(model.recipe)},
    }
    summary = card.figures | {"left_out": len(windows) - len(scored)}
    words = "later windows" if since is not None and since.min() > 0 else "windows"
    return _result(windows, scored, {name: card}, summary, words, notes, record, compute)


def _unseen(windows: Windows, model: Model, compute: Compute) -> tuple[Windows, str | None]:
    """The windows that share no events with training, and a note if others do."""
    known = known_windows(windows, model.fingerprints, model.history.length, compute)
    if known.all():
        raise InputError(
            f"the model trained on all {len(windows):,} windows to score in {windows.name}. "
            "Score it on other windows, or evaluate a recipe."
        )
    note = f"Left out {known.sum():,} windows whose events the model trained on."
    return windows.take(~known), note if known.any() else None


def _result(
    windows: Windows,
    scored: Windows,
    cards: dict[str, Scorecard],
    summary: dict[str, Any],
    described: str,
    notes: list[str | None],
    record: dict[str, Any],
    compute: Compute,
) -> Result:
    (name, first), *others = cards.items()
    tables = {"scores": pl.DataFrame([_score_row(name, card) for name, card in cards.items()])}
    for table in first.tables:
        parts = [it.tables[table].with_columns(recipe=pl.lit(name)) for name, it in cards.items()]
        tables[table] = pl.concat(parts).select("recipe", pl.exclude("recipe"))
    gains = [(name, other, *first.gain_over(card)) for other, card in others]
    schema = {"recipe": str, "against": str, "gain": float, "low": float, "high": float}
    tables["comparison"] = pl.DataFrame(gains, schema, orient="row")
    if unseen := first.figures["unseen_stock_windows"]:
        notes.append(f"{unseen:,} windows are of stocks never trained on; they count as wrong.")
    shown = ["scores", "comparison", *(["per_stock", "over_time"] if len(cards) == 1 else [])]
    result = Result(
        kind="identify evaluation",
        headline=_headline(cards, described),
        summary=summary,
        tables=tables | profile_tables(scored, compute),
        shown=tuple(name for name in shown if len(tables[name])),
        notes=tuple(filter(None, notes)),
        record=record,
    )
    return finished(result, windows)


def _score_row(name: str, card: Scorecard) -> dict[str, Any]:
    figures = card.figures
    row = {"recipe": name, "windows": figures["windows"]}
    for figure in ("accuracy", "top3_accuracy", "log_loss", "calibration_error"):
        row[figure] = figures[figure]
        if interval := figures.get(f"{figure}_interval"):
            row[f"{figure}_low"], row[f"{figure}_high"] = interval
    return row


def _headline(cards: dict[str, Scorecard], described: str) -> str:
    (name, first), *others = ((name, card.figures) for name, card in cards.items())
    low, high = first["accuracy_interval"]
    interval = f" (95% interval {low:.1%} to {high:.1%})" if np.isfinite(low) else ""
    rivals = [f"{figures['accuracy']:.1%} for {other}" for other, figures in others]
    rivals.append(f"{first['commonest_stock_accuracy']:.1%} for always naming the commonest stock")
    return (
        f"The {name} recipe has an accuracy of {first['accuracy']:.1%} on {first['windows']:,} "
        f"{described}{interval}, against {' and '.join(rivals)}."
    )
