"""`evaluate_identify`, and the training and scoring of recipes side by side."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tapereader.errors import InputError, suggest
from tapereader.identify.evaluation import folds as folding
from tapereader.identify.evaluation.outcomes import Outcomes
from tapereader.identify.evaluation.scorecard import check_groupings, scorecard
from tapereader.identify.evaluation.trained import (
    Answers,
    Models,
    clock_note,
    is_unseen,
    left_out_note,
    named_answers,
    named_models,
    try_trained,
    walk_through,
)
from tapereader.identify.evaluation.verdict import Trial, answers_table, verdict
from tapereader.identify.labels import numbered_stocks
from tapereader.identify.recipes import RECIPES, Recipe
from tapereader.identify.training import splits
from tapereader.identify.training.adaptation import adapt_model
from tapereader.identify.training.fitting import fit_model
from tapereader.identify.training.mix import Mix, read_mix
from tapereader.io.checkpoints import Checkpoint
from tapereader.io.files import PathLike
from tapereader.io.outputs import refuse_overwrite
from tapereader.io.tabular.chunks import as_paths
from tapereader.result import Result
from tapereader.runtime.compute import Compute
from tapereader.settings import resolve
from tapereader.tables import Data, Windows, check_table_path, read_windows, write_table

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
    model: Models | None = None,
    forecasts: Answers | None = None,
    by: str | Sequence[str] = (),
    out: PathLike | None = None,
    recipes: str | Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    split: str | None = None,
    folds: int | None = None,
    test_days: int | None = None,
    gap: int | None = None,
    refit_every: int | None = None,
    adapt: bool = False,
    mix: Mix | None = None,
    checks: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = "auto",
    cluster: Any = None,
    checkpoints: PathLike | None = None,
) -> Result:
    """Score fitted classifiers, answers made elsewhere, or recipes that are trained on a split.

    Args:
        data: The windows.
        labels: Each window's stock, as `read_windows` takes it. None uses a `stock` column.
        model: A fitted `StockClassifier`, a list of them, or a dict of names and classifiers.
            Windows that any of them trained on are left out.
        forecasts: A file or frame with `obs_id` and `stock` (or `eqt_code_cat`), a list of those,
            or a dict of them by name. Windows that one does not answer are left out.
        by: Columns of the windows, or "hour", to also score each group of.
        out: A file in which to save each scored window's label and answers.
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
        checks: "refuse" or "warn": what to do with windows in other units. None is a fitted
            classifier's own choice, and otherwise "refuse".
        seed: The random seed.
        threads: The most cores to use. None uses every core that the process may.
        device: Where PyTorch networks run: "auto", "cpu", "cuda" or "mps". "auto" takes CUDA if
            there is one.
        cluster: A Dask scheduler's address, or a `distributed.Client`, to share the work with.
            With None, the work stays on this machine.
        checkpoints: A folder that keeps unfinished training, so that the same call resumes after a
            kill.
    """
    compute, by = Compute(threads, device, cluster), [by] if isinstance(by, str) else list(by)
    walk = {"folds": folds, "test_days": test_days, "gap": gap}
    models, answers = named_models(model, checks), named_answers(forecasts)
    if models or answers:
        unused: dict[str, Any] = {"recipe": recipes or None, "settings": settings or None}
        unused |= {"split": split, **walk}
        unused |= {"adapt": adapt or None, "mix": mix, "checkpoints": checkpoints}
        _refuse_given(unused, "what is already trained is scored as it is")
    if not adapt:
        _refuse_given({"mix": mix}, "without adapt, no recipe adapts")
    names = [recipes] if isinstance(recipes, str) else list(recipes) or ["default"]
    chosen = {name: resolve(RECIPES, name, settings) for name in names}
    if out is not None:
        check_table_path(out)
        refuse_overwrite(out, [*as_paths(data), *as_paths(labels), *as_paths(forecasts)])
    windows = read_windows(data, labels)
    check_groupings(windows, by)
    if models or answers:
        trial = try_trained(windows, models, answers, refit_every, compute, seed)
    else:
        split, plan = _plan(windows, split, walk, seed)
        folding.check_refits(windows, refit_every, split)
        checkpoint = Checkpoint.at(checkpoints).of(numbered_stocks(windows)[1], split, walk, seed)
        contest = _Contest(chosen, adapt, mix, refit_every, checks or "refuse", seed, compute)
        trial = contest.run(windows, split, plan, checkpoint)
    result = verdict(trial, windows, by, compute)
    if out is not None:
        write_table(answers_table(trial.cards), out)
    return result


@dataclass(frozen=True)
class _Contest:
    """Recipes that are trained on each fold, and scored on the same windows."""

    recipes: dict[str, Recipe]
    adapt: bool
    mix: Mix | None
    refit_every: int | None
    checks: str
    seed: int
    compute: Compute

    def run(
        self, windows: Windows, split: str, plan: list[folding.WindowFold], checkpoint: Checkpoint
    ) -> Trial:
        mixes = [self._shares(fold.training) for fold in plan]
        parts: dict[str, list[Outcomes]] = {name: [] for name in self.recipes}
        left_out, compute = 0, self.compute
        for number, (fold, shares) in enumerate(zip(plan, mixes, strict=True), 1):
            for place, (name, recipe) in enumerate(self.recipes.items()):
                model = fit_model(fold.training, name, recipe, self.seed, compute, checkpoint)
                model = model.with_checks(self.checks)
                if not place:
                    scored = fold.scored.take(is_unseen(fold.scored, model, compute))
                if self.adapt:
                    model = adapt_model(model, fold.training, scored, shares, compute, checkpoint)
                parts[name] += walk_through(model, scored, self.refit_every, compute, number)
            left_out += len(fold.scored) - len(scored)
        checkpoint.discard()
        notes = [SPLIT_NOTES.get(split), clock_note(windows, split), left_out_note(left_out)]
        if model.history.adapted_to:
            notes.append("Each recipe adapted to the scored windows, without their labels.")
        is_later = split not in SPLIT_NOTES and "date" in windows.index.columns
        return Trial(
            scored=scored,
            cards={name: scorecard(own, self.seed) for name, own in parts.items()},
            subject=f"The {next(iter(self.recipes))} recipe",
            described=SPLIT_WORDS[split],
            caveat=None if is_later else "This is no estimate of accuracy in a later period.",
            about={"split": split},
            notes=notes,
            record={
                "split": split,
                "training_windows": len(plan[-1].training),
                "refit_every": self.refit_every,
                "seed": self.seed,
                "settings": {name: asdict(recipe) for name, recipe in self.recipes.items()},
            },
        )

    def _shares(self, training: Windows) -> np.ndarray | None:
        return None if self.mix is None else read_mix(self.mix, numbered_stocks(training)[0])


def _refuse_given(options: dict[str, Any], reason: str) -> None:
    given = [name for name, value in options.items() if value is not None]
    if given:
        raise InputError(f"{reason}, so it takes no {' or '.join(given)}.")


def _plan(
    windows: Windows, split: str | None, walk: dict[str, int | None], seed: int
) -> tuple[str, list[folding.WindowFold]]:
    if split is not None and split not in SPLIT_WORDS:
        raise InputError(f'no split "{split}". {suggest(split, SPLIT_WORDS)}')
    if split == folding.WALK_FORWARD or (split is None and set(walk.values()) != {None}):
        return folding.WALK_FORWARD, folding.walk_forward_folds(windows, **walk)
    _refuse_given(walk, f"the {split} split is no walk forward")
    split = splits.choose_split(windows, split)
    return split, [folding.single_fold(windows, split, seed)]
