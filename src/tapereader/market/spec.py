"""The auction's clock: when rows are cut, and when the exchange's rules change."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Self

import numpy as np

from tapereader.errors import InputError

STEPS = (1, 2, 5, 10)
CLOSE = 600  # seconds from the first imbalance message to the closing cross
# Until this day, on-close orders stopped at 15:50 and late limit orders at 15:55, and near and far
# prices came from 15:50 (SR-NASDAQ-2018-068).
LATER_CUTOFF_FROM = date(2018, 10, 29)


@dataclass(frozen=True)
class AuctionSpec:
    """All times are seconds from ten minutes before the close. The defaults are the contest's.

    Rows come every `step` seconds up to `last_second`. Nasdaq starts to publish near and far
    prices at second 300 and stops late limit orders at 480: those are the `rule_changes`. It takes
    no market-on-close order from `cutoff` on.

    >>> len(AuctionSpec().seconds), AuctionSpec(step=5).instants(60)
    (55, 12)
    """

    venue: str = "nasdaq"
    step: int = 10
    last_second: int = 540
    rule_changes: tuple[int, ...] = (300, 480)
    cutoff: int = 300

    def __post_init__(self) -> None:
        if self.step not in STEPS:
            raise InputError(f"the step is {self.step} s; it must be 1, 2, 5 or 10.")
        if not 0 <= self.last_second <= CLOSE:
            raise InputError(f"the last second is {self.last_second}; it must be 0 to {CLOSE}.")

    @property
    def seconds(self) -> range:
        """The seconds at which a stock can have a row."""
        return range(0, self.last_second + 1, self.step)

    def instants(self, seconds: int) -> int:
        """How many steps make up that many seconds."""
        if seconds % self.step:
            raise InputError(f"{seconds} s is not a whole number of steps of {self.step} s.")
        return seconds // self.step

    def on(self, day: date | None) -> Self:
        """This clock under the rules of a date. A day without a date keeps the rules as they are.

        >>> AuctionSpec().on(date(2018, 6, 1)).cutoff, AuctionSpec().on(date(2019, 6, 3)).cutoff
        (0, 300)
        """
        if day is None or day >= LATER_CUTOFF_FROM:
            return self
        return replace(self, rule_changes=(0, 300), cutoff=0)

    def is_before_cutoff(self, second: int | np.ndarray, delay: float) -> np.ndarray:
        """Whether an on-close order can still follow a row that is cut `delay` after its second.

        >>> AuctionSpec(step=1).is_before_cutoff(np.array([297, 298]), delay=2).tolist()
        [True, False]
        """
        return np.less(second + delay, self.cutoff)

    def last_before_cutoff(self, delay: float) -> int | None:
        """The last second on this step that is cut before the cutoff, if any is.

        >>> AuctionSpec().last_before_cutoff(1), AuctionSpec(step=1).last_before_cutoff(2)
        (290, 297)
        """
        seconds = np.arange(0, CLOSE, self.step)
        in_time = seconds[self.is_before_cutoff(seconds, delay)]
        return int(in_time[-1]) if len(in_time) else None


NASDAQ = AuctionSpec()
