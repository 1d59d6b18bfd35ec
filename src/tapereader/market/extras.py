"""What a caller may ask for beside each forecast."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from tapereader.errors import InputError

# Further out, too few held-out outcomes fall for any promise to be kept.
WIDEST_INTERVAL = 0.99
LOWEST_QUANTILE, HIGHEST_QUANTILE = 0.005, 0.995

Quantiles = Iterable[float] | float | str | None


@dataclass(frozen=True)
class Extras:
    """An `interval` for that share of outcomes, some `quantiles`, and the `probability` of a rise.

    >>> Extras.of(quantiles="0.9, 0.1").quantiles
    (0.1, 0.9)
    """

    interval: float | None = None
    quantiles: tuple[float, ...] = ()
    probability: bool = False

    def __post_init__(self) -> None:
        if self.interval is not None and not 0 < self.interval <= WIDEST_INTERVAL:
            raise InputError(
                f"the interval is {self.interval}; it must be above 0 and at most "
                f"{WIDEST_INTERVAL}."
            )
        for level in self.quantiles:
            if not LOWEST_QUANTILE <= level <= HIGHEST_QUANTILE:
                raise InputError(
                    f"a quantile is {level:g}; each must be from {LOWEST_QUANTILE} to "
                    f"{HIGHEST_QUANTILE}, as in 0.1,0.5,0.9."
                )

    @classmethod
    def of(
        cls, interval: float | None = None, quantiles: Quantiles = None, probability: bool = False
    ) -> Extras:
        """From a user's arguments, in which `quantiles` may be one number, several, or text."""
        return cls(interval, _levels(quantiles), probability)

    def check_targets(self, has_direction: Mapping[str, bool]) -> None:
        """Of several targets, only those that can rise or fall get a probability. One must."""
        if self.probability and not any(has_direction.values()):
            raise InputError(
                f"{' and '.join(has_direction)} cannot rise or fall, so there is no p_up. Ask for "
                "quantiles instead."
            )


NO_EXTRAS = Extras()


def quantile_name(level: float) -> str:
    """The column of a quantile.

    >>> quantile_name(0.1), quantile_name(0.025)
    ('q10', 'q2.5')
    """
    return f"q{100 * level:g}"


def _levels(quantiles: Quantiles) -> tuple[float, ...]:
    if quantiles is None:
        return ()
    given = quantiles.split(",") if isinstance(quantiles, str) else quantiles
    try:
        levels = {float(level) for level in (given if isinstance(given, Iterable) else [given])}
    except (TypeError, ValueError):
        raise InputError(
            f'the quantiles are "{quantiles}". Give numbers, as in 0.1,0.5,0.9.'
        ) from None
    return tuple(sorted(levels))
