"""The tree models of a forecaster, and the side from which each looks at the features."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tapereader.auction.features.space import FeatureSpace
from tapereader.auction.forest import Forest
from tapereader.jit import kernel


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


@kernel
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


class Trees:
    """A weighted sum of LightGBM models that share one view."""

    def __init__(self, view: View, models: list[tuple[float, str]]) -> None:
        self.view, self.models = view, models
        self.forest = Forest([text for _, text in models], [weight for weight, _ in models])

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Trees, (self.view, self.models)

    @property
    def first_size(self) -> int:
        """The trees in the first model, before any refit added more."""
        return self.models[0][1].count("\nTree=")

    def predict(self, features: np.ndarray) -> np.ndarray:
        seen, side = self.view.apply(features)
        return self.forest.predict(seen) * side

    def scaled(self, factor: float) -> Trees:
        return Trees(self.view, [(weight * factor, text) for weight, text in self.models])

    def plus(self, other: Trees) -> Trees:
        return Trees(self.view, self.models + other.models)

    def gains(self) -> np.ndarray:
        """How much the splits on each feature lowered the training loss."""
        return np.bincount(self.view.sources, self.forest.gains)

    def contributions(self, features: np.ndarray) -> np.ndarray:
        """Shapley values: a row for each feature and a last for the base, summing to `predict`."""
        import lightgbm

        seen, side = self.view.apply(features)
        shares = np.zeros((len(features) + 1, len(side)))
        for weight, text in self.models:
            parts = lightgbm.Booster(model_str=text).predict(seen.T, pred_contrib=True)
            np.add.at(shares, [*self.view.sources, -1], weight * np.transpose(parts) * side)
        return shares
