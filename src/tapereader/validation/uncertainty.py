"""Intervals from resampling whole units, such as days, whose own rows are not independent."""

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 2000
_DRAWS_AT_ONCE = 1 << 18


def resampled_interval(
    numerators: ArrayLike, denominators: ArrayLike, seed: int = 0
) -> tuple[float, float]:
    """A 95% interval for sum(numerators) / sum(denominators), given one of each for every unit.

    Resampling alone is too sure of itself with few units, so the spread of the resampled ratios
    is widened by Student's t. With one unit there is no interval, and both ends are NaN.
    """
    from scipy.special import stdtrit

    above, below = np.asarray(numerators, float), np.asarray(denominators, float)
    units = len(above)
    if units < 2 or not below.any():
        return np.nan, np.nan
    random = np.random.default_rng(seed)
    ratios = []
    resamples, at_once = RESAMPLES // (1 if units < 20_000 else 10), 1 + _DRAWS_AT_ONCE // units
    for done in range(0, resamples, at_once):
        drawn = random.integers(units, size=(min(at_once, resamples - done), units))
        totals = below[drawn].sum(axis=1)
        ratios.append(above[drawn].sum(axis=1)[totals != 0] / totals[totals != 0])
    reach = (
        stdtrit(units - 1, 0.975) * np.std(np.concatenate(ratios)) * np.sqrt(units / (units - 1))
    )
    centre = above.sum() / below.sum()
    return float(centre - reach), float(centre + reach)
