"""Which days train and which are scored. Gaps count the trading days that are present."""

from itertools import pairwise

import numpy as np

from tapereader.errors import InputError

Folds = list[tuple[np.ndarray, np.ndarray]]


def walk_forward(days: np.ndarray, folds: int, gap: int = 0, test_days: int | None = None) -> Folds:
    """Score the last `folds` blocks of the sorted `days`, each after training on earlier ones."""
    size = test_days or max(1, len(days) // (folds + 1))
    first = len(days) - folds * size
    if folds < 1 or gap < 0 or size < 1:
        raise InputError("walk-forward needs at least 1 fold of 1 day, and a gap of 0 or more.")
    _require(days, max(folds * size + gap + 1, folds + 1), f"walk-forward with {folds} folds")
    return [
        (days[: start - gap], days[start : start + size]) for start in range(first, len(days), size)
    ]


def purged(days: np.ndarray, folds: int, gap: int = 2) -> Folds:
    """Consecutive blocks, with the days within `gap` of a block's start or end in neither set."""
    if gap < 0:
        raise InputError(f"the gap is {gap}; it must be at least 0.")
    _require(days, folds * (2 * gap + 2), f"purged {folds}-fold")
    return _k_fold(days, folds, gap)


def plain(days: np.ndarray, folds: int) -> Folds:
    """Consecutive blocks, each scored after training on all of the others."""
    _require(days, folds, f"{folds}-fold")
    return _k_fold(days, folds, gap=None)


def _k_fold(days: np.ndarray, folds: int, gap: int | None) -> Folds:
    if folds < 2:
        raise InputError(f"K-fold needs at least 2 folds, not {folds}.")
    place, result = np.arange(len(days)), []
    for start, end in pairwise([*range(0, len(days), len(days) // folds)[:folds], len(days)]):
        kept = gap is None or (abs(place - start) > gap) & (abs(place - end) > gap)
        inside = (place >= start) & (place < end)
        result.append((days[kept & ~inside], days[kept & inside]))
    return result


def _require(days: np.ndarray, needed: int, what: str) -> None:
    if len(days) < needed:
        raise InputError(f"{what} needs at least {needed} days, and there are {len(days)}.")
