"""Runs of equal cells, which is how days and windows mostly lie."""

from functools import reduce
from operator import or_

import numpy as np
import polars as pl


def run_starts(*columns: pl.Series) -> np.ndarray:
    """The rows at which any of `columns`, which have no empty cell, takes a new value.

    >>> run_starts(pl.Series([7, 7, 8, 7])).tolist()
    [0, 2, 3]
    """
    changes = reduce(or_, (cells.slice(1) != cells.slice(0, len(cells) - 1) for cells in columns))
    return np.concatenate([[0], changes.arg_true().to_numpy().astype(np.int64) + 1])
