"""Features as a row network reads them: at one scale, long tails drawn in, and gaps at zero."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tapereader.auction.task import Task
from tapereader.market.spec import CLOSE
from tapereader.runtime.jit import kernel

# The clock, as steps. They are closest around the seconds at which the auction's rules change,
# and a horizon before those, where the change enters the target.
CLOCK_STEPS = np.r_[
    10:40:10, 60:240:60, 230:260:10, 270, 290:320:10, 330, 360, 420, 470:500:10, 510, 530, 540
]
# Each step goes from minus this to plus this. It is large, as what a signal means depends most on
# the time, and weight decay holds a large input back less.
_CLOCK_SIZE = 4
_CLOCK = np.where(np.arange(CLOSE + 1)[:, None] >= CLOCK_STEPS, _CLOCK_SIZE, -_CLOCK_SIZE)


@dataclass(frozen=True)
class Inputs:
    """Each feature becomes z / (1 + |z| / `bound`), where z is its gap from `centre` in `spread`s.

    `even` and `odd` list the features of each kind. A constant follows them wherever it may, and
    the even ones end with the clock, which stops at the `last_second` that had a label.
    """

    centre: np.ndarray
    spread: np.ndarray
    bound: float
    last_second: int
    even: np.ndarray
    odd: np.ndarray
    is_mirrored: bool
    clock: int  # the feature that holds the second

    @classmethod
    def of(
        cls, task: Task, centre: np.ndarray, spread: np.ndarray, bound: float, last_second: int
    ) -> Inputs:
        space, every = task.space, np.arange(len(task.space.names))
        if not task.mirrored:
            return cls(
                centre,
                spread,
                bound,
                last_second,
                every,
                every,
                is_mirrored=False,
                clock=space.clock,
            )
        # The user's features are of both kinds, as we cannot know whether they have a direction.
        is_odd = space.directional | np.isin(space.names, space.own_names)
        return cls(
            centre,
            spread,
            bound,
            last_second,
            every[~space.directional],
            every[is_odd],
            is_mirrored=True,
            clock=space.clock,
        )

    @classmethod
    def fitted(cls, task: Task, sample: np.ndarray, bound: float, last_second: int) -> Inputs:
        """From training rows, with a row of `sample` for each feature."""
        centre, spread = np.zeros(len(sample), np.float32), np.full(len(sample), np.inf, np.float32)
        for place, values in enumerate(sample):
            known = values[~np.isnan(values)]
            if len(known):
                centre[place] = 0 if task.space.directional[place] else np.median(known)
                gaps = np.abs(known - centre[place])
                usual = gaps.clip(max=np.quantile(gaps, 0.95)).mean()
                # A feature that never varied keeps an infinite spread, and so stays at zero.
                spread[place] = usual or (np.median(gaps[gaps > 0]) if gaps.any() else np.inf)
        return cls.of(task, centre, spread, bound, last_second)

    @cached_property
    def widths(self) -> tuple[int, int]:
        return len(self.even) + 1 + len(CLOCK_STEPS), len(self.odd) + (not self.is_mirrored)

    @cached_property
    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The largest size of each even input, and of each odd one."""
        even, odd = (np.full(width, self.bound, np.float32) for width in self.widths)
        even[-len(CLOCK_STEPS) :] = _CLOCK_SIZE
        return even, odd

    def __call__(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The even and the odd inputs, with a row for each column of `features`."""
        even, odd = (np.ones((features.shape[1], width), np.float32) for width in self.widths)
        for chosen, out in ((self.even, even), (self.odd, odd)):
            _squash(features, chosen, self.centre, self.spread, np.float32(self.bound), out)
        seconds = np.minimum(features[self.clock], self.last_second).astype(np.intp)
        even[:, -len(CLOCK_STEPS) :] = _CLOCK[seconds]
        return even, odd


@kernel
def _squash(
    features: np.ndarray,
    chosen: np.ndarray,
    centre: np.ndarray,
    spread: np.ndarray,
    bound: np.float32,
    out: np.ndarray,
) -> None:
    for column, feature in enumerate(chosen):
        middle, unit = centre[feature], spread[feature]
        for row in range(len(out)):
            gap = features[feature, row] - middle
            value = gap / (unit + abs(gap) / bound)
            out[row, column] = value if value == value else 0
