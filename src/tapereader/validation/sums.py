"""Sums over groups of rows. Figures that are ratios of sums can then be had for any grouping."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tapereader.runtime.jit import kernel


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
        kinds = {name: float if term.dtype.kind == "f" else int for name, term in terms.items()}
        values = np.array(list(terms.values()), np.float64)
        return cls({by: _summed(by, own, values, kinds) for by, own in keys.items()})

    @classmethod
    def merged(cls, parts: Sequence[GroupSums]) -> GroupSums:
        if len(parts) == 1:
            return parts[0]
        frames: dict[str, pl.DataFrame] = {}
        for by in parts[0].frames:
            stacked = pl.concat([part[by] for part in parts], how="diagonal")
            columns = {column.name: column.to_numpy() for column in stacked}
            frames |= cls.of({by: columns.pop(by)}, columns).frames
        return cls(frames)

    def __or__(self, other: GroupSums) -> GroupSums:
        """The groupings of both."""
        return GroupSums(self.frames | other.frames)

    def __getitem__(self, by: str) -> pl.DataFrame:
        return self.frames[by]


def ratio(above: str | pl.Expr, below: str | pl.Expr) -> pl.Expr:
    """One sum over another, or empty where there is nothing to divide by."""
    above, below = (pl.col(side) if isinstance(side, str) else side for side in (above, below))
    return pl.when(below > 0).then(above / below)


def _summed(
    by: str, keys: np.ndarray, terms: np.ndarray, kinds: Mapping[str, type]
) -> pl.DataFrame:
    if len(keys) and np.ptp(keys) < len(keys):
        # Keys such as days and seconds lie close together, which spares a sort.
        places = keys - keys.min()
        is_present = np.bincount(places) > 0
        groups = np.flatnonzero(is_present).astype(keys.dtype) + keys.min()
        group = (np.cumsum(is_present) - 1)[places]
    else:
        groups, group = np.unique(keys, return_inverse=True)
    totals = _totals(group, len(groups), terms).T
    sums = {name: total.astype(kinds[name]) for name, total in zip(kinds, totals, strict=True)}
    return pl.DataFrame({by: groups, **sums})


@kernel
def _totals(group: np.ndarray, groups: int, terms: np.ndarray) -> np.ndarray:
    """Summed in the rows' order, so that the last digits do not vary with the thread count."""
    totals = np.zeros((groups, len(terms)))
    for row in range(len(group)):
        for term in range(len(terms)):
            value = terms[term, row]
            totals[group[row], term] += 0.0 if np.isnan(value) else value
    return totals
