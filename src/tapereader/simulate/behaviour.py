"""Who trades a simulated stock, how, and how that changes.

Four kinds of trader post orders: market makers, fleeting algorithms, ladders of deep orders, and
investors. Each parameter is a market-wide value moved, on a log or logit scale, by the stock's own
effect, its slow drift, the market's slow drift, the day and the half hour.
"""

from collections.abc import Mapping
from numbers import Real
from typing import NamedTuple

import numpy as np

from tapereader.errors import InputError, suggest

VENUES = 6
PERIODS = 13

# Usual values for (maker, fleeting, ladder, investor).
AMOUNTS = {
    "share": (0.42, 0.27, 0.21, 0.10),  # of new orders
    "depth": (0.5, 0.3, 4.0, 2.0),  # behind the usual quote, in spreads
    "life": (14.0, 2.5, 45.0, 60.0),  # median, counted in arrivals
    "lots": (1.0, 0.7, 1.5, 3.0),  # mean extra lots of a block
    "clip": (3e3, 1.5e3, 8e3, 2e3),  # dollars that a fixed-value order is for
}
PROBABILITIES = {
    "join": (0.5, 0.4, 0.03, 0.2),  # at the best quote
    "improve": (0.06, 0.2, 0.01, 0.1),  # a tick inside it, if there is room
    "replace": (0.3, 0.1, 0.4, 0.05),  # at the end of its life, rather than cancel
    "mirror": (0.3, 0.15, 0.2, 0.02),  # sent again at once, to any venue
    "shrink": (0.01, 0.005, 0.012, 0.045),  # cut down at the end of its life, and left
    "fixed": (0.08, 0.15, 0.25, 0.1),  # sized by value
    "odd": (0.08, 0.2, 0.05, 0.5),  # an odd lot
    "block": (0.2, 0.08, 0.3, 0.5),  # several round lots
}
VENUE_SHARES = (
    (0.22, 0.12, 0.06, 0.12, 0.36, 0.12),
    (0.15, 0.20, 0.15, 0.10, 0.25, 0.15),
    (0.25, 0.05, 0.03, 0.17, 0.45, 0.05),
    (0.20, 0.05, 0.05, 0.10, 0.40, 0.20),
)
TRADER = np.dtype(
    [(name, "f8") for name in (*AMOUNTS, *PROBABILITIES)] + [("venues", "f8", VENUES)]
)
PERIOD = np.dtype([("spread", "f8"), ("taking", "f8"), ("herding", "f8")])

# Standard deviations of each source of change. They were set, and then left alone, so that the
# published GRU names a third to a half of 24 stocks in a later period.
STOCK_EFFECT, DRIFT, MARKET_DRIFT, DAILY, HALF_HOURLY = 0.42, 0.42, 0.12, 0.12, 0.15

_KINDS = len(VENUE_SHARES)
_USUAL = np.log(
    np.vstack(
        [
            list(AMOUNTS.values()),
            [np.divide(chance, np.subtract(1, chance)) for chance in PROBABILITIES.values()],
            np.transpose(VENUE_SHARES),
        ]
    ).T
)
_STOCK_WIDE = 4  # price, spread, taking and herding
_PARAMETERS = _USUAL.size + _STOCK_WIDE
_WAVES = 6
_NAMES = np.array(
    ["price", "spread", "taking", "herding"]
    + [*AMOUNTS, *PROBABILITIES, *(f"venue {venue}" for venue in range(VENUES))] * _KINDS
)
# The parameters that each kind of market-wide shift multiplies. A probability's odds are scaled.
SHIFTS = {
    "spread": ["spread"],
    "sizes": ["lots", "clip", "block"],
    "trades": ["taking"],
    "venues": ["venue 0"],
    "queues": ["join"],
    "lives": ["life"],
}
LARGEST_SHIFT = 20


class Behaviour(NamedTuple):
    """One stock on one day. Shares of kinds and of venues are cumulative."""

    price: float
    periods: np.ndarray  # PERIOD, by half hour
    traders: np.ndarray  # TRADER, by half hour and kind


class Drift:
    """A smooth random path of every parameter, with unit variance, known for any day."""

    def __init__(self, random: np.random.Generator) -> None:
        days_per_cycle = np.exp(random.uniform(np.log(120), np.log(3000), (_WAVES, _PARAMETERS)))
        self.speed = 2 * np.pi / days_per_cycle
        self.phase = random.uniform(0, 2 * np.pi, (_WAVES, _PARAMETERS))

    def on(self, day: int) -> np.ndarray:
        return np.sin(self.speed * day + self.phase).sum(0) * np.sqrt(2 / _WAVES)


class Stock:
    """A simulated stock: the same for a seed and number, whichever others are simulated."""

    def __init__(
        self, number: int, seed: int = 0, shift: Mapping[str, float] | None = None
    ) -> None:
        self.number, self.seed, self.shift = number, seed, _log_shifts(shift or {})
        random = np.random.default_rng([seed, 1, number])
        self.price = 70 * np.exp(0.8 * random.standard_normal())
        self.effects = random.standard_normal(_PARAMETERS)
        self.drift = Drift(random)
        self.market = Drift(np.random.default_rng([seed, 2]))

    def behaviour(self, day: int, venues: int = VENUES) -> Behaviour:
        random = np.random.default_rng([self.seed, 3, self.number, day])
        persistent = (
            STOCK_EFFECT * self.effects
            + DRIFT * self.drift.on(day)
            + MARKET_DRIFT * self.market.on(day)
            + self.shift
        )
        transient = DAILY * random.standard_normal(_PARAMETERS)
        shifts = (
            persistent + transient + HALF_HOURLY * random.standard_normal((PERIODS, _PARAMETERS))
        )
        price = max(5.0, self.price * np.exp(persistent[0] + transient[0] / 10))
        periods = _periods(price, shifts[:, 1:_STOCK_WIDE])
        values = np.exp(_USUAL + shifts[:, _STOCK_WIDE:].reshape(PERIODS, _KINDS, -1))
        return Behaviour(price, periods, _traders(values, venues))


def _log_shifts(factors: Mapping[str, float]) -> np.ndarray:
    shifts = np.zeros(_PARAMETERS)
    for name, factor in factors.items():
        if name not in SHIFTS:
            raise InputError(f'no shift "{name}". {suggest(name, SHIFTS)}')
        if not (isinstance(factor, Real) and 1 / LARGEST_SHIFT <= factor <= LARGEST_SHIFT):
            limits = f"{1 / LARGEST_SHIFT} to {LARGEST_SHIFT}"
            raise InputError(f"the shift of {name} is {factor}; it must be a number from {limits}.")
        shifts[np.isin(_NAMES, SHIFTS[name])] = np.log(float(factor))
    return shifts


def _periods(price: float, shifts: np.ndarray) -> np.ndarray:
    """Spreads follow the price and narrow through the day; trading peaks at its two ends."""
    spread, taking, herding = np.exp(shifts).T
    elapsed = np.linspace(0, 1, PERIODS)
    spread = spread * price / 14 * (0.85 + 0.8 * np.exp(-6 * elapsed))
    taking = taking * 0.0098 * (0.75 + 3 * (elapsed - 0.5) ** 2)
    return np.stack([spread, taking, herding / (2 + herding)], -1).view(PERIOD)[:, 0]


def _traders(values: np.ndarray, venues: int) -> np.ndarray:
    probabilities = values[..., len(AMOUNTS) : -VENUES]
    probabilities /= 1 + probabilities
    values[..., values.shape[-1] - VENUES + venues :] = 0
    traders = values.view(TRADER)[..., 0]
    for name in ("share", "venues"):
        running = traders[name].cumsum(-1)
        traders[name] = running / running[..., -1:]
    return traders
