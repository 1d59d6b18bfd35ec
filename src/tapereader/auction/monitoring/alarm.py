"""Whether a model's daily gains have decayed, allowing for how much they vary by chance."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

# A short window catches a sudden reversal, and a long one a slow fade.
WINDOWS = (7, 10, 15, 30, 60)
# The test runs every night on every window, so each has to be far surer than the usual 95%.
_CONFIDENCE = 0.995
# Sound models' gains differ by a factor of up to two from one quarter to the next.
_SHARE_EXPECTED = 0.5
_FEWEST_EARLIER, _MOST_EARLIER = 10, 250


@dataclass(frozen=True)
class Decay:
    """The mean daily `gain` of the last `days` is clearly below `floor`."""

    days: int
    gain: float
    floor: float


def find_decay(gains: np.ndarray) -> Decay | None:
    """The shortest window of the latest days that is clearly worse than the baseline or the past.

    >>> steady = np.tile([0.02, 0.0], 20)
    >>> find_decay(steady), find_decay(np.append(steady, steady[:10] - 0.03)).days
    (None, 7)
    """
    for days in (window for window in WINDOWS if window <= len(gains)):
        latest, earlier = gains[-days:], gains[:-days][-_MOST_EARLIER:]
        floor = 0.0
        if len(earlier) >= _FEWEST_EARLIER:
            floor = max(floor, _SHARE_EXPECTED * (earlier.mean() - _margin(earlier)))
        if latest.mean() + _margin(latest) < floor:
            return Decay(days, float(latest.mean()), float(floor))
    return None


def _margin(gains: np.ndarray) -> float:
    """How far the true mean may lie to one side of these days' mean, by Student's t."""
    from scipy.special import stdtrit

    return float(stdtrit(len(gains) - 1, _CONFIDENCE) * gains.std(ddof=1) / np.sqrt(len(gains)))
