"""The tree models of a forecaster, and the side from which each looks at the features."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tapereader.auction.features.space import FeatureSpace
from tapereader.auction.learners.forest import Forest
from tapereader.runtime.jit import lean_kernel

_MOST_REFITS = 24


@dataclass(frozen=True)
class View:
    """Rows turned so that the feature `anchor` is never negative; none if `anchor` is None.

    Buying and selling are near mirror images, so turning each sell-side row into its buy-side
    image lets one split learn from both. The user's features enter twice, turned and not, as we
    cannot know whether they have a direction.
    """

    anchor: int | None
    sources: np.ndarray
    turned: np.ndarray

    @classmethod
    def of(cls, space: FeatureSpace, anchor: str | None) -> View:
        every = np.arange(len(space.names))
        if anchor is None:
            return cls(None, every, np.zeros(len(every), bool))
        own = every[len(every) - len(space.own_names) :]
        turned = np.concatenate([space.directional, np.ones(len(own), bool)])
        return cls(space.names.index(anchor), np.concatenate([every, own]), turned)

    def apply(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The features as seen from here, and each row's side: 1, or -1 if it was turned."""
        if self.anchor is None:
            return features, np.ones(features.shape[1], np.float32)
        side = np.where(features[self.anchor] < 0, np.float32(-1), np.float32(1))
        seen = np.empty((len(self.sources), len(side)), np.float32)
        _turn(np.ascontiguousarray(features), self.sources, self.turned, side, seen)
        return seen, side


@lean_kernel
def _turn(
    features: np.ndarray,
    sources: np.ndarray,
    turned: np.ndarray,
    side: np.ndarray,
    seen: np.ndarray,
) -> None:
    for to, source in enumerate(sources):
        turn = turned[to]
        for row in range(len(side)):
            seen[to, row] = features[source, row] * (side[row] if turn else np.float32(1))


@dataclass(frozen=True)
class Trees:
    """A weighted sum of forests that share one view: the first fit's, and then those of refits."""

    view: View
    forests: tuple[tuple[float, Forest], ...]

    def __len__(self) -> int:
        return sum(len(forest) for _, forest in self.forests)

    @property
    def first_size(self) -> int:
        return len(self.forests[0][1])

    def predict(self, features: np.ndarray) -> np.ndarray:
        seen, side = self.view.apply(features)
        return side * sum(weight * forest.predict(seen) for weight, forest in self.forests)

    def scaled(self, factor: float) -> Trees:
        return Trees(self.view, tuple((weight * factor, it) for weight, it in self.forests))

    def plus(self, other: Trees) -> Trees:
        return Trees(self.view, self.forests + other.forests)

    def bounded(self) -> Trees:
        """Without the oldest refits, if they would let size and latency grow without end."""
        first, *refits = self.forests
        while len(refits) > _MOST_REFITS or sum(len(it) for _, it in refits) > len(first[1]):
            refits.pop(0)
        return Trees(self.view, (first, *refits))

    def gains(self) -> np.ndarray:
        """How much the splits on each feature lowered the training loss."""
        gains = np.sum([weight * forest.gains for weight, forest in self.forests], axis=0)
        return np.bincount(self.view.sources, gains)

    def contributions(self, features: np.ndarray) -> np.ndarray:
        """Shapley values: a row for each feature and a last for the base, summing to `predict`."""
        from tapereader.auction.learners.shapley import shapley_values

        seen, side = self.view.apply(features)
        shares = np.zeros((len(features) + 1, len(side)))
        for weight, forest in self.forests:
            np.add.at(
                shares, [*self.view.sources, -1], weight * shapley_values(forest, seen) * side
            )
        return shares
