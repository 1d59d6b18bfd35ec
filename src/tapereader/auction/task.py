"""What every learner of one model works on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tapereader.auction.features.space import FeatureSpace
from tapereader.auction.recipes import AuctionRecipe
from tapereader.market.target import Target
from tapereader.tables import SnapshotBlock


@dataclass(frozen=True)
class Task:
    """The settings to learn with, the features to learn from, and the target to learn.

    `estimator` is the user's regressor, if that is to learn in place of the recipe's learners.
    """

    recipe: AuctionRecipe
    space: FeatureSpace
    target: Target
    estimator: Any = None

    @property
    def mirrored(self) -> bool:
        """Whether learners may treat buying and selling as mirror images."""
        return self.recipe.mirror and self.target.directional and self.recipe.features == "default"

    def outcomes(self, block: SnapshotBlock) -> np.ndarray:
        return self.target.outcomes(block, self.space.index)

    def labels(self, block: SnapshotBlock) -> np.ndarray:
        return self.target.labels(block, self.space.index)
