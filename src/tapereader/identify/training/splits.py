"""Which windows to hold out, so that a score on them says something about later ones."""

import numpy as np

from tapereader.errors import InputError
from tapereader.tables.windows import WindowBlock, Windows

SPLITS = ("time", "regime", "random")
# With at least this many days, a split by time falls between two of them.
DAYS_TO_KEEP_WHOLE = 4


def choose_split(windows: Windows, split: str | None = None) -> str:
    """`split` if it is possible; by default time where that is known, and otherwise regime."""
    times = windows.times
    timed = times is not None and times.min() < times.max()
    if split is None:
        return "time" if timed else "regime"
    if split == "time" and not timed:
        raise InputError(
            f"{windows.name} cannot be split by time: it needs dates, or one day's times, that "
            "differ. Add a date column, or use the regime split."
        )
    return split


def latest(windows: Windows, share: float) -> np.ndarray:
    """About the last `share` of the windows, all later than every other."""
    times = windows.times
    if "date" in windows.index.columns and windows.index["date"].n_unique() >= DAYS_TO_KEEP_WHOLE:
        times = windows.index["date"].to_physical().to_numpy()
    assert times is not None
    return times >= max(np.quantile(times, 1 - share, method="higher"), np.unique(times)[1])


def lowest_of_each(values: np.ndarray, stocks: np.ndarray, share: float) -> np.ndarray:
    """The `share` of each stock's windows with the lowest values; never all that it has.

    >>> lowest_of_each(np.array([5, 1, 9, 8, 7]), np.array([0, 0, 1, 1, 2]), 0.5).tolist()
    [False, True, False, True, False]
    """
    order = np.lexsort((values, stocks))
    counts = np.bincount(stocks)
    rank = np.empty(len(order), np.int64)
    rank[order] = np.arange(len(order)) - np.repeat(counts.cumsum() - counts, counts)
    return rank < np.minimum(np.rint(counts * share), counts - 1)[stocks]


def top_depth(block: WindowBlock) -> np.ndarray:
    """Each window's typical shares at the best quotes, on a log scale."""
    return np.log1p(np.abs(block.bid_size) + np.abs(block.ask_size)).mean(axis=1)


def held_out(
    windows: Windows,
    stocks: np.ndarray,
    split: str,
    share: float,
    seed: int = 0,
    depths: np.ndarray | None = None,
) -> np.ndarray:
    """A mask of the latest windows, each stock's thinnest books, or a random part of each stock.

    `depths` is every window's `top_depth`, if that is already known.
    """
    if share and split == "time":
        return latest(windows, share)
    if split == "random":
        return lowest_of_each(np.random.default_rng(seed).random(len(windows)), stocks, share)
    if depths is None:
        depths = np.empty(len(windows))
        for block in windows.blocks():
            depths[block.positions] = top_depth(block)
    return lowest_of_each(depths, stocks, share)
