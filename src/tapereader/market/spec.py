"""The auction's clock: when rows are cut, and when the exchange's rules change."""

from dataclasses import dataclass

from tapereader.errors import InputError

STEPS = (1, 2, 5, 10)
CLOSE = 600  # seconds from the first imbalance message to the closing cross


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


NASDAQ = AuctionSpec()
