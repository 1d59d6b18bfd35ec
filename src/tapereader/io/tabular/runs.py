"""Runs of equal cells, which is how days and windows mostly lie."""

from functools import reduce
from operator import or_

import numpy as np
import polars as pl


def runs_of(cells: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The value and the length of each run of equal cells.

    >>> values, lengths = runs_of(pl.Series([7, 7, 8, 7]))
    >>> values.to_list(), lengths.tolist()
    ([7, 8, 7], [2, 1, 1])
    """
    starts = run_starts(cells)
    return cells.gather(starts), np.diff(starts, append=len(cells))


def run_starts(*columns: pl.Series) -> np.ndarray:
    """The rows at which any of `columns`, which have no empty cell, takes a new value."""
    changes = reduce(or_, (cells.slice(1) != cells.slice(0, len(cells) - 1) for cells in columns))
    return np.concatenate([[0], changes.arg_true().to_numpy().astype(np.int64) + 1])
