"""The simulated auction's stocks: what each is usually like, and how it is on each day."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields, replace
from itertools import count

import numpy as np

from tapereader.errors import require_range

BASIS_POINT = 1e-4
CRASH_DEPTH, CRASH_SPREAD, CRASH_VOLATILITY = 1 / 8, 4, 5
SMALLEST_REBALANCE, LARGEST_REBALANCE = 4, 400
SPLIT_RATIO = 4
_LOWEST_PRICE = 2.0  # dollars; far below it, a cent is more than a whole auction's moves


@dataclass(frozen=True)
class UnusualDays:
    """The days, counted from 0, on which each unusual thing happens."""

    crash_days: Collection[int] = ()
    rebalance_days: Collection[int] = ()
    split_days: Collection[int] = ()
    halt_days: Collection[int] = ()

    def require_among(self, days: int) -> None:
        for field in fields(self):
            for day in getattr(self, field.name):
                require_range(f"a {field.name.removesuffix('_days')} day", day, 0, days - 1)


@dataclass(frozen=True)
class Stocks:
    """One value for each stock. Prices and sizes are in dollars."""

    weight: np.ndarray
    first_day: np.ndarray
    price: np.ndarray
    volatility: np.ndarray  # of a move over ten seconds, as a share of the price
    spread: np.ndarray  # as a share of the price
    depth: np.ndarray  # of the bid and the ask together
    auction_size: np.ndarray
    late_orders: np.ndarray  # log growth of the matched size that no imbalance announces
    market_volatility: float = 1.6 * BASIS_POINT


def usual_stocks(stocks: int, seed: int) -> Stocks:
    random = np.random.default_rng([seed, 0])

    def lognormal(median: float, sigma: float) -> np.ndarray:
        return median * random.lognormal(0, sigma, stocks)

    size = np.clip(lognormal(1, 1.0), 0.33, 13)
    volatility = lognormal(2.6, 0.3) * size**-0.15 * BASIS_POINT
    price = np.clip(lognormal(40, 0.8), 8, 1000)
    spread = volatility * lognormal(1.1, 0.3)
    depth = lognormal(60e3, 0.6) * (price / 40) ** -0.5
    auction_size = lognormal(15e6, 0.5) * size
    lists_late = np.arange(stocks) % 23 == 22
    first_day = np.where(lists_late, random.integers(1, 220, stocks), 0)
    late_orders = lognormal(0.65, 0.2)
    return Stocks(
        size / size.sum(), first_day, price, volatility, spread, depth, auction_size, late_orders
    )


def stocks_by_day(usual: Stocks, seed: int, unusual: UnusualDays) -> Iterator[Stocks]:
    """The stocks on day 0, 1, 2 and so on. Of the unusual days, only a split changes later ones."""
    random = np.random.default_rng([seed, 2])
    stocks = len(usual.weight)
    prices = _wandering(random, stocks, persistence=0.998, deviation=0.3)
    depths = _wandering(random, stocks, persistence=0.98, deviation=0.35)
    own_sizes = _wandering(random, stocks, persistence=0.85, deviation=0.35)
    market_sizes = _wandering(random, 1, persistence=0.3, deviation=0.35)
    splits = np.ones(stocks)
    for day in count():
        price = usual.price * next(prices)
        if day in unusual.split_days:
            splits[np.argmax(price / splits * (usual.first_day <= day))] *= SPLIT_RATIO
        regime = random.lognormal(0, 0.18)
        auction_size = usual.auction_size * next(own_sizes) * next(market_sizes)
        today = replace(
            usual,
            price=np.maximum(price / splits, _LOWEST_PRICE),
            volatility=usual.volatility * regime * random.lognormal(0, 0.25, stocks),
            depth=usual.depth * next(depths) * random.lognormal(0, 0.2, stocks),
            auction_size=auction_size * random.lognormal(0, 0.25, stocks),
            late_orders=usual.late_orders * random.lognormal(0, 0.45, stocks),
            market_volatility=usual.market_volatility * regime,
        )
        if day in unusual.crash_days:
            today = _in_a_crash(today)
        if day in unusual.rebalance_days:
            today = _in_a_rebalance(today, np.random.default_rng([seed, 3, day]))
        yield today


def _wandering(
    random: np.random.Generator, size: int, persistence: float, deviation: float
) -> Iterator[np.ndarray]:
    """Daily factors around 1, whose logarithms have that autocorrelation and standard deviation."""
    level = random.normal(size=size)
    while True:
        yield np.exp(deviation * level)
        level = persistence * level + np.sqrt(1 - persistence**2) * random.normal(size=size)


def _in_a_crash(stocks: Stocks) -> Stocks:
    return replace(
        stocks,
        depth=stocks.depth * CRASH_DEPTH,
        spread=stocks.spread * CRASH_SPREAD,
        volatility=stocks.volatility * CRASH_VOLATILITY,
        market_volatility=stocks.market_volatility * CRASH_VOLATILITY,
    )


def _in_a_rebalance(stocks: Stocks, random: np.random.Generator) -> Stocks:
    factors = np.geomspace(SMALLEST_REBALANCE, LARGEST_REBALANCE, len(stocks.weight))
    return replace(stocks, auction_size=stocks.auction_size * random.permutation(factors))
