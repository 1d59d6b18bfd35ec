"""Which learners a recipe blends."""

from tapereader.auction.learners.learner import Learner
from tapereader.auction.learners.own_estimator import EstimatorLearner
from tapereader.auction.learners.row_networks.learner import RowNetworkLearner
from tapereader.auction.learners.trees.learner import TreeLearner
from tapereader.auction.task import Task
from tapereader.runtime.host import brief_spinning


def learners_of(task: Task) -> list[type[Learner]]:
    """The kinds of learner that the task blends. PyTorch is imported only if one needs it."""
    if task.estimator is not None:
        return [EstimatorLearner]
    recipe = task.recipe
    learners: list[type[Learner]] = [TreeLearner]
    if recipe.row_networks:
        learners.append(RowNetworkLearner)
    if recipe.networks:
        with brief_spinning():
            from tapereader.auction.learners.day_networks.learner import DayNetworkLearner

        learners.append(DayNetworkLearner)
    return learners


def in_fitting_order(kinds: list[type[Learner]]) -> list[type[Learner]]:
    """Row networks go first, which lowers the peak of memory and changes no result.

    Their pool is one large array, which goes back to the system. LightGBM's many small ones do not.
    """
    return sorted(kinds, key=lambda kind: kind is not RowNetworkLearner)
