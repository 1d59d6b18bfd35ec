"""Scoring a saved model, or training and scoring recipes side by side."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tapereader.errors import DataWarning, InputError, suggest
from tapereader.identify.evaluation import folds as folding
from tapereader.identify.evaluation.profiles import profile_tables
from tapereader.identify.evaluation.results import finished
from tapereader.identify.evaluation.scorecard import Outcomes, Scorecard, outcomes, scorecard
from tapereader.identify.features.fingerprints import RUN, known_windows
from tapereader.identify.labels import numbered_stocks
from tapereader.identify.model import Model, time_since_training
from tapereader.identify.profile import warn_of_drift
from tapereader.identify.recipes import RECIPES
from tapereader.identify.training import splits
from tapereader.identify.training.adaptation import adapt_model
from tapereader.identify.training.fitting import fit_model
from tapereader.identify.training.mix import Mix, read_mix
from tapereader.identify.training.updating import update_model
from tapereader.io.checkpoints import Checkpoint
from tapereader.io.files import PathLike
from tapereader.result import Result
from tapereader.runtime.compute import Compute
from tapereader.settings import resolve
from tapereader.tables import Data, Windows, read_windows

if TYPE_CHECKING:
    from tapereader.identify.classifier import StockClassifier

SPLIT_WORDS = {
    "time": "later windows",
    "walk-forward": "later windows",
    "regime": "held-out windows",
    "random": "random windows",
}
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
    folds: int | None = None,
    test_days: int | None = None,
    gap: int | None = None,
    refit_every: int | None = None,
    adapt: bool = False,
    mix: Mix | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = "auto",
    cluster: Any = None,
    checkpoints: PathLike | None = None,
) -> Result:
    """Score a fitted classifier on labelled windows, or train and score recipes on a split.

    Args:
        data: The windows.
        labels: Each window's stock, as `read_windows` takes it. None uses a `stock` column.
        model: A fitted `StockClassifier`. Windows that it trained on are left out.
        recipes: Names of recipes to train and score. "default" is used if there is no recipe or
            model.
        settings: A dict of changes to the recipes' settings.
        split: "time", "walk-forward", "regime" or "random". None is "time" if the windows have
            dates or times, and otherwise "regime".
        folds: The number of folds in a walk-forward. None gives up to 4.
        test_days: The days scored in each fold of a walk-forward.
        gap: The days left out before each fold of a walk-forward.
        refit_every: Update the model after this many scored days.
        adapt: Let each recipe adapt to the scored windows, without their labels.
        mix: The stocks' shares of those windows, if you know them: "equal", or a dict.
        seed: The random seed.
        threads: The most cores to use. None uses every core that the process may.
        device: Where PyTorch networks run: "auto", "cpu", "cuda" or "mps". "auto" takes CUDA if
            there is one.
        cluster: A Dask scheduler's address, or a `distributed.Client`, to share the work with.
            With None, the work stays on this machine.
        checkpoints: A folder that keeps unfinished training, so that the same call resumes after a
            kill.
    """
    compute = Compute(threads, device, cluster)
    walk = {"folds": folds, "test_days": test_days, "gap": gap}
    if model is not None:
        unused: dict[str, Any] = {
            "recipe": recipes or None,
            "settings": settings or None,
            "split": split,
            **walk,
        }
        unused |= {"adapt": adapt or None, "mix": mix, "checkpoints": checkpoints}
        _refuse_given(unused, "a saved model is scored as it is")
        fitted = model if isinstance(model, Model) else model._model
        return _saved_model(read_windows(data, labels), fitted, refit_every, compute, seed)
    if not adapt:
        _refuse_given({"mix": mix}, "without adapt, no recipe adapts")
    names = [recipes] if isinstance(recipes, str) else list(recipes) or ["default"]
    chosen = {name: resolve(RECIPES, name, settings) for name in names}
    windows = read_windows(data, labels)
    split, plan = _plan(windows, split, walk, seed)
    folding.check_refits(windows, refit_every, split)
    mixes = [None if mix is None else read_mix(mix, numbered_stocks(it.training)[0]) for it in plan]
    checkpoint = Checkpoint.at(checkpoints).of(numbered_stocks(windows)[1], split, walk, seed)
    parts: dict[str, list[Outcomes]] = {name: [] for name in chosen}
    left_out = 0
    for number, (fold, shares) in enumerate(zip(plan, mixes, strict=True), 1):
        for place, (name, recipe) in enumerate(chosen.items()):
            fitted = fit_model(fold.training, name, recipe, seed, compute, checkpoint)
            if not place:
                scored = _unseen(fold.scored, fitted, compute)
            if adapt:
                fitted = adapt_model(fitted, fold.training, scored, shares, compute, checkpoint)
            parts[name] += _walk(fitted, scored, refit_every, compute, number)
        left_out += len(fold.scored) - len(scored)
    checkpoint.discard()
    notes = [SPLIT_NOTES.get(split), _clock_note(windows, split), _left_out_note(left_out)]
    if adapt and fitted.history.adapted_to:
        notes.append("Each recipe adapted to the scored windows, without their labels.")
    record = {
        "split": split,
        "training_windows": len(plan[-1].training),
        "refit_every": refit_every,
        "seed": seed,
        "settings": {name: asdict(recipe) for name, recipe in chosen.items()},
    }
    cards = {name: scorecard(own, seed) for name, own in parts.items()}
    summary = {name: card.figures | {"split": split} for name, card in cards.items()}
    return _result(windows, scored, cards, summary, SPLIT_WORDS[split], notes, record, compute)


def _refuse_given(options: dict[str, Any], reason: str) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(f"{reason}, so it takes no {' or '.join(given)}.")


def _plan(
    windows: Windows, split: str | None, walk: dict[str, int | None], seed: int
) -> tuple[str, list[folding.Fold]]:
    if split is not None and split not in SPLIT_WORDS:
        raise InputError(f'no split "{split}". {suggest(split, SPLIT_WORDS)}')
    if split == folding.WALK_FORWARD or (split is None and set(walk.values()) != {None}):
        return folding.WALK_FORWARD, folding.walk_forward_folds(windows, **walk)
    _refuse_given(walk, f"the {split} split is no walk forward")
    split = splits.choose_split(windows, split)
    return split, [folding.single_fold(windows, split, seed)]


def _walk(
    model: Model, windows: Windows, refit_every: int | None, compute: Compute, fold: int = 1
) -> list[Outcomes]:
    """Score each period, and only then learn from it."""
    *earlier, last = folding.periods(windows, refit_every)
    parts = []
    for period in earlier:
        parts.append(outcomes(model, period, compute, fold))
        model = update_model(model, period, compute)
    return [*parts, outcomes(model, last, compute, fold)]


def _clock_note(windows: Windows, split: str) -> str | None:
    if "date" in windows.index.columns or "time" not in windows.index.columns:
        return None
    if split == "time":
        return "There are times but no dates, so every window is assumed to be from one day."
    if windows.times is None:
        return "The times start again, as those of several days do. Add dates to split by time."
    return None


def _left_out_note(count: int) -> str | None:
    return f"Left out {count:,} windows whose events the model trained on." if count else None


def _saved_model(
    windows: Windows, model: Model, refit_every: int | None, compute: Compute, seed: int
) -> Result:
    history, name = model.history, model.recipe_name
    numbered_stocks(windows)
    folding.check_refits(windows, refit_every, None)
    scored = _unseen(windows, model, compute)
    card = scorecard(_walk(model, scored, refit_every, compute), seed)
    notes = [_left_out_note(len(windows) - len(scored))]
    if card.figures["unseen_stock_windows"] == len(scored):
        message = f"the model knows none of the stocks in {windows.name}, so every answer is wrong."
        warnings.warn(message, DataWarning, stacklevel=3)
    since = time_since_training(history, scored)
    if since is not None:
        notes.append(_clock_note(windows, "time"))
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
        "refit_every": refit_every,
        "seed": seed,
        "settings": {name: asdict(model.recipe)},
    }
    summary = card.figures | {"left_out": len(windows) - len(scored)}
    words = "later windows" if since is not None and since.min() > 0 else "windows"
    return _result(windows, scored, {name: card}, summary, words, notes, record, compute)


def _unseen(windows: Windows, model: Model, compute: Compute) -> Windows:
    """The windows that share no events with training."""
    known = known_windows(windows, model.fingerprints, model.history.length, compute)
    if known.all():
        raise InputError(
            f"the model trained on all {len(windows):,} windows to score in {windows.name}. "
            "Score it on other windows, or evaluate a recipe."
        )
    return windows.take(~known)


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
    if "changes" in first.tables:
        warn_of_drift(windows.name, first.tables["changes"], labelled=True)
        tables["drift"] = first.tables["changes"].filter("drifted").drop("drifted", "aspect")
    shown = [
        "scores",
        "comparison",
        "folds",
        "drift",
        *(["per_stock", "over_time"] if len(cards) == 1 else []),
    ]
    result = Result(
        kind="identify evaluation",
        headline=_headline(cards, described),
        summary=summary,
        tables=tables | profile_tables(scored, compute),
        shown=tuple(name for name in shown if len(tables.get(name, ()))),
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
