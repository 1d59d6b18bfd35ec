"""A sample of training windows' embeddings, which a model keeps in place of the windows.

They say how unfamiliar a new window is, and stand in for the past when a model is updated.
"""

from dataclasses import dataclass

import numpy as np

MOST, FEWEST_OF_A_STOCK = 2000, 5
NEIGHBOURS = 10
PERCENTILES = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class References:
    embeddings: np.ndarray
    stocks: np.ndarray

    def familiarity(self, embeddings: np.ndarray) -> np.ndarray:
        """Minus the cosine distance to the nearest references, over the embedding's length.

        A window that is like no trained stock lies far from them, and stirs the network less.
        """
        lengths = np.linalg.norm(embeddings, axis=1) + 1e-9
        own_lengths = np.linalg.norm(self.embeddings, axis=1) + 1e-9
        cosines = (embeddings / lengths[:, None]) @ (self.embeddings / own_lengths[:, None]).T
        count = min(NEIGHBOURS, len(self.stocks))
        nearest = np.partition(cosines, -count, axis=1)[:, -count:]
        return (nearest.mean(axis=1) - 1) * own_lengths.mean() / lengths


def sample(stocks: np.ndarray, weights: np.ndarray, most: int = MOST) -> np.ndarray:
    """The positions of windows drawn in proportion to `weights`, with some of every stock."""
    drawable = np.flatnonzero(weights)
    # Sorting by exponential waits draws without replacement.
    waits = np.random.default_rng(0).exponential(size=len(drawable)) / weights[drawable]
    order = drawable[np.argsort(waits)]
    by_stock = order[np.argsort(stocks[order], kind="stable")]
    ranks = np.arange(len(order)) - np.searchsorted(stocks[by_stock], stocks[by_stock])
    return np.union1d(order[:most], by_stock[ranks < FEWEST_OF_A_STOCK])
