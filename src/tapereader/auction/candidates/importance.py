"""How much a model leans on each feature, by its own record of training."""

import numpy as np
import polars as pl

from tapereader.auction.learners.own_estimator import EstimatorLearner
from tapereader.auction.learners.trees.learner import TreeLearner, TreeModel
from tapereader.auction.model import AuctionModel

NO_IMPORTANCE = pl.DataFrame(schema={"feature": pl.String, "share": pl.Float64})


def importance(model: AuctionModel) -> pl.DataFrame:
    """Each feature's share of the loss that the trees' splits removed in training.

    The user's estimator has no such record, so there it is the share of some forecasts.
    """
    for learner in model.learners:
        if isinstance(learner, EstimatorLearner):
            return feature_shares(model, learner.importance())
    gains = [member.gains(len(model.space.names)) for member in tree_models(model)]
    return feature_shares(model, np.sum(gains, axis=0))


def feature_shares(model: AuctionModel, sizes: np.ndarray) -> pl.DataFrame:
    frame = pl.DataFrame({"feature": model.space.names, "share": sizes / (sizes.sum() or 1)})
    return frame.sort("share", descending=True, maintain_order=True)


def tree_models(model: AuctionModel) -> list[TreeModel]:
    learners = [learner for learner in model.learners if isinstance(learner, TreeLearner)]
    return [member for learner in learners for member in learner.members]
