"""scikit-learn splitters whose groups are days. No day is ever on both sides."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from sklearn.model_selection import BaseCrossValidator

from tapereader.errors import InputError
from tapereader.io.tabular.columns import Column, typed
from tapereader.io.tabular.dates import read_days
from tapereader.validation import folds


class _DaySplitter(BaseCrossValidator):
    __metadata_request__split = {"groups": True}  # noqa: RUF012
    n_splits: int

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield training and test rows. `groups` is each row's day; by default, X's date_id."""
        if groups is None:
            if "date_id" not in getattr(X, "columns", ()):
                raise InputError("pass each row's day as groups, or give X a date_id column.")
            groups = X["date_id"]
        given = np.asarray(groups)
        cells = pl.Series("groups", given.astype(str) if given.dtype.kind in "OM" else given)
        cells = typed(cells, Column("day"), lambda row: f"row {row}")
        _, known = read_days(cells.unique(), lambda value: "a group")
        days = cells.replace_strict(known).to_numpy()
        for train, test in self.day_folds(np.unique(days)):
            yield np.flatnonzero(np.isin(days, train)), np.flatnonzero(np.isin(days, test))

    def day_folds(self, days: np.ndarray) -> folds.Folds:
        raise NotImplementedError


class WalkForward(_DaySplitter):
    """A splitter that scores consecutive blocks of days, each after training on earlier days.

    Args:
        n_splits: The number of folds. Their scored blocks end with the last day.
        gap: The days left out of training just before each scored block.
        test_days: The days in each scored block. None divides the days by `n_splits` + 1.

    >>> days = np.arange(10)
    >>> for train, test in WalkForward(2, gap=1).split(days, groups=days):
    ...     print(train, test)
    [0 1 2] [4 5 6]
    [0 1 2 3 4 5] [7 8 9]
    """

    def __init__(self, n_splits: int = 5, gap: int = 0, test_days: int | None = None) -> None:
        self.n_splits, self.gap, self.test_days = n_splits, gap, test_days

    def day_folds(self, days: np.ndarray) -> folds.Folds:
        return folds.walk_forward(days, self.n_splits, self.gap, self.test_days)


class PurgedKFold(_DaySplitter):
    """K-fold over days, leaving out the days around each block's edges. It trains on later days.

    Args:
        n_splits: The number of folds, each of which scores one block of consecutive days.
        gap: Days within this many of a block's start or end are neither trained on nor scored.

    >>> days = np.arange(30)
    >>> train, test = list(PurgedKFold(3, gap=1).split(days, groups=days))[1]
    >>> days[test].tolist()
    [12, 13, 14, 15, 16, 17, 18]
    """

    def __init__(self, n_splits: int = 5, gap: int = 2) -> None:
        self.n_splits, self.gap = n_splits, gap

    def day_folds(self, days: np.ndarray) -> folds.Folds:
        return folds.purged(days, self.n_splits, self.gap)


class KFold(_DaySplitter):
    """K-fold over consecutive blocks of days. It trains on later days.

    Args:
        n_splits: The number of folds, each of which scores one block of consecutive days.

    >>> days = np.arange(7)
    >>> [test.tolist() for _, test in KFold(3).split(days, groups=days)]
    [[0, 1], [2, 3], [4, 5, 6]]
    """

    def __init__(self, n_splits: int = 5) -> None:
        self.n_splits = n_splits

    def day_folds(self, days: np.ndarray) -> folds.Folds:
        return folds.plain(days, self.n_splits)
