"""How far the whole market's queues have moved, from unlabelled windows whose mix is unknown.

Queues that have all doubled raise the mean as a mix with more liquid stocks does. But a change of
mix only reweights the stocks' levels, and a shift moves them. So each possible shift is judged by
how well the moved stocks, in the mix that suits it best, fit the whole distribution of levels.
"""

import numpy as np
from scipy.special import softmax

from tapereader.identify.features.tokens import QUEUE_LEVELS

# The shifts that are tried, in doublings. One doubling is taken for the usual size of a shift.
SHIFTS = np.linspace(-4, 4, 65)
# Windows of one day move together, so however many there are, they count as no more than this.
MOST_EVIDENCE = 300
# A guess of the mix, or of a stock's variance from all stocks', counts as this many windows.
PRIOR_WINDOWS = 80
# Doublings by which one stock's shift usually differs from the market's.
OWN_SHIFT = 0.3
QUANTILES, MIX_PASSES, MOST_STOCKS = 100, 30, 200


def queue_tokens(
    trained: np.ndarray, stocks: np.ndarray, later: np.ndarray, shares: np.ndarray, is_stated: bool
) -> list[int]:
    """For each queue token of later windows, the token that it would have been in training.

    `trained` and `later` are windows' queue levels, in doublings above one lot. `shares` are
    the later mix if it `is_stated`, and otherwise a first guess of it.
    """
    counts = np.bincount(stocks)
    means = np.bincount(stocks, trained) / counts
    squares = np.square(trained - means[stocks])
    variances = (np.bincount(stocks, squares) + PRIOR_WINDOWS * squares.mean()) / (
        counts + PRIOR_WINDOWS
    )
    # The commonest stocks are enough to place a market, and keep the work small.
    kept = np.argsort(-shares, kind="stable")[:MOST_STOCKS]
    means, shares = means[kept], shares[kept] / shares[kept].sum()
    deviations = np.sqrt(variances[kept] + OWN_SHIFT**2)
    levels = np.quantile(later, (np.arange(QUANTILES) + 0.5) / QUANTILES)
    gaps = (levels[:, None] - (means + _rises(means))[:, None]) / deviations
    # The floor keeps a few wild windows from deciding.
    densities = np.exp(-np.square(gaps) / 2) / deviations + 1e-4
    fits = _fits(densities, shares, min(MOST_EVIDENCE, len(later)), is_stated)
    # A mean weighted by fit changes smoothly with the data, where the best shift would jump.
    weights = softmax(fits - np.tile(SHIFTS, 2) ** 2 / 2)
    rise, mean_rise = weights @ _rises(QUEUE_LEVELS), weights @ _rises(means) @ shares
    if mean_rise < 0:
        # Raising only the deep queues would stretch each window's queues unnaturally far apart.
        rise = np.full(len(rise), mean_rise)
    risen = np.maximum.accumulate(QUEUE_LEVELS + rise)
    return np.rint(np.interp(QUEUE_LEVELS, risen, np.arange(len(risen)))).astype(int).tolist()


def _rises(levels: np.ndarray) -> np.ndarray:
    """What each shift adds to each level: first if all queues move alike, then if deep ones do.

    A queue of one lot is a single order, which stays one when the crowd behind the others grows.
    """
    depth = 1 - 2 ** (-levels.clip(min=0) / 2)
    return np.vstack([np.outer(SHIFTS, np.ones(len(levels))), np.outer(SHIFTS, depth)])


def _fits(densities: np.ndarray, shares: np.ndarray, windows: int, is_stated: bool) -> np.ndarray:
    """Each shift's log likelihood, from (shift, level, stock) densities."""
    mixes = np.tile(shares, (len(densities), 1))
    for _ in range(0 if is_stated else MIX_PASSES):
        joint = densities * mixes[:, None]
        found = (joint / joint.sum(axis=2, keepdims=True)).mean(axis=1)
        mixes = (windows * found + PRIOR_WINDOWS * shares) / (windows + PRIOR_WINDOWS)
    of_levels = windows * np.log((densities * mixes[:, None]).sum(axis=2)).mean(axis=1)
    return of_levels + PRIOR_WINDOWS * np.log(mixes + 1e-12) @ shares
