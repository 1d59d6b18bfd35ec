"""Which windows each evaluated model trains on and scores, and the walk through those days."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tapereader.errors import InputError
from tapereader.identify.labels import numbered_stocks
from tapereader.identify.training import splits
from tapereader.tables import Windows
from tapereader.validation.folds import walk_forward

WALK_FORWARD = "walk-forward"
SCORED_SHARE = 0.25
MOST_DEFAULT_FOLDS = 4


@dataclass(frozen=True)
class WindowFold:
    training: Windows
    scored: Windows


def single_fold(windows: Windows, split: str, seed: int) -> WindowFold:
    held = splits.held_out(windows, numbered_stocks(windows)[1], split, SCORED_SHARE, seed)
    if not held.any():
        raise InputError(f"{windows.name} has too few windows to split: a stock needs at least 3.")
    return WindowFold(windows.take(~held), windows.take(held))


def walk_forward_folds(
    windows: Windows, folds: int | None, test_days: int | None, gap: int | None
) -> list[WindowFold]:
    """Each scores a block of days, after training on all of the days before it."""
    days = _days_of(windows, WALK_FORWARD)
    distinct = np.unique(days)
    if folds is None:
        folds = int(np.clip(len(distinct) // 2, 1, MOST_DEFAULT_FOLDS)) if test_days is None else 1
    if test_days is not None and test_days < 1:
        raise InputError(f"test_days is {test_days}; it must be at least 1.")
    return [
        WindowFold(windows.take(np.isin(days, training)), windows.take(np.isin(days, scored)))
        for training, scored in walk_forward(distinct, folds, gap or 0, test_days)
    ]


def periods(windows: Windows, refit_every: int | None) -> Iterator[Windows]:
    """The windows of each `refit_every` days in turn, or all at once."""
    if refit_every is None:
        yield windows
        return
    period = np.unique(_days_of(windows, "refitting"), return_inverse=True)[1] // refit_every
    for number in range(period.max() + 1):
        yield windows.take(period == number)


def check_refits(windows: Windows, refit_every: int | None, split: str | None) -> None:
    if refit_every is None:
        return
    if refit_every < 1:
        raise InputError(f"refit_every is {refit_every}; it must be at least 1.")
    _days_of(windows, "refitting")
    if split in ("regime", "random"):
        raise InputError(f"refitting walks through later days, which the {split} split lacks.")


def _days_of(windows: Windows, purpose: str) -> np.ndarray:
    if "date" not in windows.index.columns:
        raise InputError(f"{windows.name} has no date column, which {purpose} needs.")
    return windows.index["date"].to_physical().to_numpy()
