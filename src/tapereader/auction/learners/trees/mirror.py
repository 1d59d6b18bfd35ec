"""Sell-side rows turned into their buy-side mirror images."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tapereader.auction.task import Task
from tapereader.runtime.jit import kernel


@dataclass(frozen=True)
class Mirror:
    """Rows turned so that the feature `anchor` is never negative; none if `anchor` is None.

    Buying and selling are near mirror images, so turning each sell-side row into its buy-side
    image lets one split learn from both. The user's features enter twice, turned and not, as we
    cannot know whether they have a direction. `sources` lists the features that are read.
    """

    anchor: int | None
    sources: np.ndarray
    turned: np.ndarray

    @classmethod
    def of(cls, task: Task, anchor: str | None) -> Mirror:
        space, sources = task.space, np.arange(len(task.space.names))
        if task.target.directional:
            # Trees would use these to tell which day it is, and learn that day's noise.
            sources = sources[~space.is_of_earlier_days]
        if anchor is None:
            return cls(None, sources, np.zeros(len(sources), bool))
        own = sources[len(sources) - len(space.own_names) :]
        turned = np.concatenate([space.directional[sources], np.ones(len(own), bool)])
        return cls(space.names.index(anchor), np.concatenate([sources, own]), turned)

    def apply(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The features as seen from here, and each row's side: 1, or -1 if it was turned."""
        if self.anchor is None:
            seen = features if len(self.sources) == len(features) else features[self.sources]
            return seen, np.ones(features.shape[1], np.float32)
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
