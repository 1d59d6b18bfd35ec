"""Giving each group of windows a different stock."""

import numpy as np

# The margins take time as the cube of this.
MOST_GROUPS = 2000


def best_assignment(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (group, stock) scores, each group's stock in the best assignment, and its margin.

    The margin is how far the total falls in the best assignment that gives the group another stock.

    >>> stocks, margins = best_assignment(np.array([[5.0, 4, 0], [9, 1, 2]]))
    >>> stocks.tolist(), margins.tolist()
    ([1, 0], [4.0, 6.0])
    """
    from scipy.optimize import linear_sum_assignment

    groups, stocks = linear_sum_assignment(scores, maximize=True)
    # costs[a, b] is what group a loses by taking group b's stock. The last place stands for all
    # the stocks that no group has, and any stock may join those for nothing.
    losses = scores[groups, stocks][:, None] - scores
    costs = np.zeros((len(groups) + 1, len(groups) + 1))
    costs[:-1, :-1] = losses[:, stocks]
    costs[:-1, -1] = np.delete(losses, stocks, axis=1).min(axis=1, initial=np.inf)
    # Another assignment passes stocks round a cycle. Floyd and Warshall find each group's cheapest.
    np.fill_diagonal(costs, np.inf)
    for via in range(len(costs)):
        np.minimum(costs, costs[:, via, None] + costs[via], out=costs)
    return stocks, costs.diagonal()[:-1].clip(min=0)
