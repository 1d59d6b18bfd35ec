"""Intervals for figures of each stock's mean, by leaving out one stretch of its windows at a time.

Neighbouring windows are alike, so it is whole stretches that are left out, as in a block jackknife.
An array of *estimates* has the figure from all windows first, and then one without each stretch.
"""

import numpy as np
import polars as pl
from scipy.special import fdtri, stdtrit

from tapereader.identify.features.summaries import Summary
from tapereader.io.tabular.ids import typed_ids
from tapereader.tables import Windows

STRETCHES = 20
LEVEL = 0.95
# A mean of fewer windows has no interval, and is compared with no other.
FEWEST_WINDOWS = 5


def stretches_of(windows: Windows, groups: np.ndarray) -> np.ndarray:
    """Which stretch of its own group's windows each one is in, by time or else as stored."""
    times = windows.times
    order = np.lexsort((np.arange(len(groups)) if times is None else times, groups))
    counts = np.bincount(groups)
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.repeat(counts.cumsum() - counts, counts)
    return ranks * STRETCHES // counts[groups]


class StretchSums:
    """Each group's sums over each stretch, gathered a block of windows at a time."""

    def __init__(self, groups: int, columns: int, stretches: int = STRETCHES) -> None:
        self.counts = np.zeros((stretches, groups))
        self.sums = np.zeros((stretches, groups, columns))

    def add(self, groups: np.ndarray, stretches: np.ndarray, values: np.ndarray) -> None:
        cells = stretches * self.counts.shape[1] + groups
        order = np.argsort(cells, kind="stable")
        present, starts, counts = np.unique(cells[order], return_index=True, return_counts=True)
        places = np.unravel_index(present, self.counts.shape)
        self.counts[places] += counts
        self.sums[places] += np.add.reduceat(values[order].astype(np.float64), starts)

    @property
    def windows(self) -> np.ndarray:
        return self.counts.sum(axis=0).astype(np.int64)

    def means(self) -> np.ndarray:
        """Estimates of each group's mean of each column."""
        total, windows = self.sums.sum(axis=0), self.windows
        sums, counts = np.vstack([[total], total - self.sums]), [windows, *(windows - self.counts)]
        return sums / np.maximum(counts, 1)[..., None]


def group_means(groups: np.ndarray, stretches: np.ndarray, values: np.ndarray) -> np.ndarray:
    sums = StretchSums(groups.max() + 1, values.shape[1])
    sums.add(groups, stretches, values)
    return sums.means()


def overall_means(stretches: np.ndarray, values: np.ndarray) -> np.ndarray:
    return group_means(np.zeros(len(values), np.int64), stretches, values)[:, 0]


def standard_error(estimates: np.ndarray) -> np.ndarray:
    return np.sqrt((STRETCHES - 1) * estimates[1:].var(axis=0))


def interval(estimates: np.ndarray, tries: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The low and high ends. With several `tries`, it is widened so that all hold together.

    >>> means = overall_means(np.arange(20), np.arange(20.0)[:, None])
    >>> np.round(interval(means), 2).ravel().tolist()
    [6.73, 12.27]
    """
    reach = stdtrit(STRETCHES - 1, 1 - (1 - LEVEL) / 2 / tries) * standard_error(estimates)
    return estimates[0] - reach, estimates[0] + reach


def with_interval(
    name: str, estimates: np.ndarray, least: float = -np.inf, most: float = np.inf
) -> dict[str, np.ndarray]:
    """A table's three columns for one figure."""
    low, high = np.clip(interval(estimates), least, most)
    return {name: estimates[0], f"{name}_low": low, f"{name}_high": high}


def leaders(estimates: np.ndarray) -> list[int]:
    """The places of the highest figure and of those within noise of it, from the highest down."""
    order = np.argsort(-estimates[0], kind="stable")
    # The highest was picked among all of them, which gave chance that many tries.
    lead, _ = interval(estimates[:, order[:1]] - estimates[:, order], max(1, len(order) - 1))
    return [int(place) for place in order[~(lead > 0)]]


def differ(means: np.ndarray) -> np.ndarray:
    """For estimates of groups' means, the columns in which the groups differ beyond chance."""
    _, groups, columns = means.shape
    # What moves all groups together in a stretch is no noise in their differences.
    noise = np.square(standard_error(means - means.mean(axis=1, keepdims=True))).sum(axis=0) / (
        groups - 1
    )
    # Stocks' noises are far from equal, so their mean is known no better than one stock's.
    ratio = fdtri(groups - 1, STRETCHES - 1, 1 - (1 - LEVEL) / columns)
    return means[0].var(axis=0, ddof=1) > ratio * noise + 1e-12


def values_table(
    names: list[str], counts: np.ndarray, means: np.ndarray, columns: list[Summary]
) -> pl.DataFrame:
    """Each stock's value of every input, from estimates of its mean summaries."""
    low, high = np.where((counts < FEWEST_WINDOWS)[:, None], np.nan, interval(means))
    ends, stocks = {"value": means[0], "value_low": low, "value_high": high}, typed_ids(names)
    parts = [
        pl.DataFrame(
            {"stock": stocks, "input": column.name, "unit": column.unit}
            | {end: column.plain(values[:, place]) for end, values in ends.items()},
            nan_to_null=True,
        )
        for place, column in enumerate(columns)
    ]
    return pl.concat(parts)
