"""Sums over groups of rows. Figures that are ratios of sums can then be had for any grouping."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl


@dataclass(frozen=True)
class GroupSums:
    """For each grouping, a frame with a row for each group: its key, then the sum of each term.

    >>> sums = GroupSums.of({"day": np.array([7, 7, 8])}, {"error": np.array([1.0, np.nan, 4.0])})
    >>> GroupSums.merged([sums, sums])["day"].rows()
    [(7, 2.0), (8, 8.0)]
    """

    frames: dict[str, pl.DataFrame]

    @classmethod
    def of(cls, keys: Mapping[str, np.ndarray], terms: Mapping[str, np.ndarray]) -> GroupSums:
        """Empty terms count as zero, and true ones as one."""
        terms = {
            name: np.where(np.isnan(it), 0, it) if it.dtype.kind == "f" else it.astype(np.int64)
            for name, it in terms.items()
        }
        return cls({by: _summed(by, own, terms) for by, own in keys.items()})

    @classmethod
    def merged(cls, parts: Sequence[GroupSums]) -> GroupSums:
        if len(parts) == 1:
            return parts[0]
        frames = {}
        for by in parts[0].frames:
            columns = {it.name: it.to_numpy() for it in pl.concat(part[by] for part in parts)}
            frames[by] = _summed(by, columns.pop(by), columns)
        return cls(frames)

    def __getitem__(self, by: str) -> pl.DataFrame:
        return self.frames[by]


def ratio(above: str | pl.Expr, below: str | pl.Expr) -> pl.Expr:
    """One sum over another, or empty where there is nothing to divide by."""
    above, below = (pl.col(it) if isinstance(it, str) else it for it in (above, below))
    return pl.when(below > 0).then(above / below)


def _summed(by: str, keys: np.ndarray, terms: Mapping[str, np.ndarray]) -> pl.DataFrame:
    """Summed in the rows' order, so that the last digits do not vary with the thread count."""
    groups, group = np.unique(keys, return_inverse=True)
    sums = {
        name: np.bincount(group, it, len(groups)).astype(it.dtype) for name, it in terms.items()
    }
    return pl.DataFrame({by: groups, **sums})
