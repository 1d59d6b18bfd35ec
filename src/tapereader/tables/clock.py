"""Finding a table's clock: how often its rows come, and up to which second."""

from collections.abc import Callable

import numpy as np

from tapereader.errors import InputError
from tapereader.market.spec import STEPS, AuctionSpec

# A finer step puts at least half of the rows off a coarser one. Far fewer are strays.
_MOST_STRAYS = 0.25


def spec_of(rows_by_second: np.ndarray, where: Callable[[int], str]) -> AuctionSpec:
    """The clock of a table with that many rows at each second. `where` names a row at a second.

    >>> spec = spec_of(np.bincount([0, 5, 10, 15]), str)
    >>> spec.step, spec.last_second
    (5, 15)
    """
    seconds = np.flatnonzero(rows_by_second)
    shares = rows_by_second[seconds] / rows_by_second.sum()
    # Seconds 1, 11 and 21 are ten apart and out of step, not a table of every second.
    spacing = np.gcd.reduce(np.diff(seconds)) or 1
    step = next(
        step
        for step in reversed(STEPS)
        if shares[seconds % step > 0].sum() < _MOST_STRAYS or spacing % step == 0
    )
    strays = seconds[seconds % step > 0].tolist()
    if strays:
        raise InputError(
            f"{where(strays[0])}: seconds_in_bucket is {strays[0]}, which is not a multiple of "
            f"{step}, the step of the other rows."
        )
    return AuctionSpec(step=step, last_second=int(seconds[-1]))


def span_steps(span_numbers: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """For each span of rows, the longest step that all of its seconds lie on."""
    steps = np.ones(span_numbers.max() + 1, int)
    for step in STEPS[1:]:
        steps[np.bincount(span_numbers, seconds % step) == 0] = step
    return steps
