"""A seeded closing auction, in Optiver's columns and at its scale.

Each stock's fair price is the market's random walk plus its own. Quotes sit on a grid of ticks
around it, and their sizes are such that the wap equals it, so without the planted signal nothing
can be forecast. The signal is a drift that follows the auction's imbalance, and a transient skew of
the quoted sizes that the wap later gives back. The closing cross follows from the last instant.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from tapereader.errors import require_range
from tapereader.market.spec import CLOSE, NASDAQ, AuctionSpec
from tapereader.market.target import HORIZON
from tapereader.runtime.host import refuse_if_forked
from tapereader.runtime.progress import bar
from tapereader.tables.snapshots import MOST_STOCKS

_BASIS_POINT = 1e-4
_PERIOD = 10  # seconds: all rates below are for a step this long


@dataclass(frozen=True)
class _Stocks:
    weight: np.ndarray
    volatility: np.ndarray
    tick: np.ndarray
    spread: np.ndarray
    depth: np.ndarray
    matched: np.ndarray
    listed: np.ndarray


def simulate_auction(
    stocks: int = 200,
    days: int = 481,
    seed: int = 0,
    signal: float = 1.0,
    *,
    step: int = NASDAQ.step,
    last_second: int = NASDAQ.last_second,
) -> pl.DataFrame:
    """A Polars frame of simulated snapshots, with targets and the closing cross.

    Args:
        stocks: The number of stocks.
        days: The number of trading days.
        seed: The random seed.
        signal: Scales how much can be forecast. At 0 nothing can, and below 0 the signal is
            reversed.
        step: The seconds from one instant to the next: 1, 2, 5 or 10.
        last_second: The last second that has a row, up to 599.
    """
    spec = AuctionSpec(step=step, last_second=last_second)
    return pl.concat(auction_days(stocks, days, seed, signal, spec), rechunk=True)


def auction_days(
    stocks: int = 200,
    days: int = 481,
    seed: int = 0,
    signal: float = 1.0,
    spec: AuctionSpec = NASDAQ,
) -> Iterator[pl.DataFrame]:
    """The same rows, a day at a time. A day does not depend on how many follow it."""
    refuse_if_forked()
    require_range("stocks", stocks, 2, MOST_STOCKS)
    require_range("days", days, 1, 100_000)
    require_range("signal", signal, -10, 10)
    universe = _stocks(stocks, seed)
    with bar("Simulating", days) as advance:
        for day in range(days):
            yield _day(universe, day, np.random.default_rng([seed, 1, day]), signal, spec)
            advance()


def true_weights(stocks: int = 200, seed: int = 0) -> np.ndarray:
    """The weights of the simulated index."""
    return _stocks(stocks, seed).weight


def _stocks(count: int, seed: int) -> _Stocks:
    random = np.random.default_rng([seed, 0])

    def lognormal(median: float, sigma: float) -> np.ndarray:
        return median * random.lognormal(0, sigma, count)

    size = np.clip(lognormal(1, 1.0), 0.33, 13)
    volatility = lognormal(2.6, 0.3) * size**-0.15
    tick = np.clip(lognormal(1.3, 0.8), 0.1, 10)
    late = np.arange(count) % 23 == 22
    return _Stocks(
        weight=size / size.sum(),
        volatility=volatility,
        tick=tick * _BASIS_POINT,
        spread=volatility * lognormal(1.1, 0.3) / tick,
        depth=lognormal(25e3, 0.6) * tick**0.5,
        matched=lognormal(9e6, 0.5) * size,
        listed=np.where(late, random.integers(1, 220, count), 0),
    )


def _day(
    stocks: _Stocks, day: int, random: np.random.Generator, signal: float, spec: AuctionSpec
) -> pl.DataFrame:
    count, instants, ahead = len(stocks.weight), len(spec.seconds), spec.instants(HORIZON)
    steps, near_from = spec.instants(CLOSE) + 1, spec.instants(spec.rule_changes[0])
    shape, dt = (steps, count), spec.step / _PERIOD

    def ar1(rho: float) -> np.ndarray:
        """A standard normal series for each stock, with autocorrelation `rho` a period."""
        values, rho = random.normal(size=shape), rho**dt
        for step in range(1, steps):
            values[step] = rho * values[step - 1] + np.sqrt(1 - rho**2) * values[step]
        return values

    regime = random.lognormal(0, 0.18)
    season = np.ones((steps, 1))
    season[1 : spec.instants(30) + 1] = 1.35
    season[near_from - spec.instants(20) + 1 : near_from + spec.instants(10) + 1] = 1.6
    scale = stocks.volatility * regime * random.lognormal(0, 0.25, count) * _BASIS_POINT
    pressure, skew = ar1(0.96), ar1(0.45)
    # The market follows an imbalance most once the indicative prices are out.
    impact = np.where(np.arange(steps) >= near_from, 0.075, 0.04)[:, None]
    drift = dt * impact * np.tanh(pressure) + 0.12 * np.diff(pressure, axis=0, prepend=pressure[:1])
    shocks = 0.72 * dt**0.5 * season * random.standard_t(4, shape)
    moves = scale * (shocks + signal * np.roll(drift, 1, axis=0))
    moves += 1.6 * dt**0.5 * _BASIS_POINT * regime * random.normal(size=(steps, 1))
    ticks_wide = np.maximum(1, np.round(stocks.spread * np.exp(0.4 * ar1(0.7))))
    wap_skew = signal * 0.3 * scale * skew
    moves[0] = 0
    wap = np.round(np.exp(np.cumsum(moves, axis=0) + wap_skew - wap_skew[0]), 6)

    # The quotes are the ticks around the wap; how far up the spread it sits sets the sizes.
    offset = random.random(count)
    below = np.floor(ticks_wide * (0.5 + 0.499 * np.tanh(0.8 * skew)))
    bid = (np.floor(wap / stocks.tick - offset) - below + offset) * stocks.tick
    ask = bid + ticks_wide * stocks.tick
    bid_share = np.clip((wap - bid) / (ask - bid), 1e-3, 1 - 1e-3)
    depth = 2.4 * stocks.depth * np.exp(0.7 * ar1(0.6) + np.linspace(-0.4, 0.6, steps)[:, None])

    growth = np.cumsum(random.exponential(0.012 * dt, shape) * season**6, axis=0)
    matched = stocks.matched * random.lognormal(0, 0.4, count) * np.exp(growth - 0.4)
    noisy = pressure + 0.15 * random.normal(size=shape)
    flag = np.sign(noisy) * (np.abs(noisy) > 0.21)
    unmatched = np.abs(flag) * matched * 0.2 * np.abs(noisy) ** 1.5
    inside = np.round(ticks_wide * (0.5 + 0.5 * np.tanh(noisy + random.normal(size=shape))))
    near = wap * (1 + 14 * scale * flag * noisy**2 * random.lognormal(0, 0.4, shape))
    far = wap * np.exp(np.log(near / wap) * random.lognormal(0.4, 0.4, shape))
    far[random.random(shape) < 2e-5] *= 400
    far[random.random(shape) < 0.014] = np.nan
    near[:near_from], far[:near_from] = np.nan, np.nan

    present = (stocks.listed <= day) & (random.random(count) > 2e-4)
    halted = present & (random.random(count) < 4e-5)
    ratio = wap[np.minimum(np.arange(instants) + ahead, steps - 1)] / wap[:instants]
    members = stocks.weight * (present & ~halted)
    target = 10_000 * (ratio - (ratio @ members / members.sum())[:, None])

    # The cross goes part of the way to the near price, and fills part of the imbalance.
    noise = scale * random.standard_t(4, count)
    cross_price = wap[-1] * (1 + signal * 0.3 * (near[-1] / wap[-1] - 1) + noise)
    cross_size = matched[-1] + unmatched[-1] * random.random(count)

    def shown(values: np.ndarray, digits: int) -> np.ndarray:
        return np.round(np.where(halted, np.nan, values[:instants]), digits)[:, present].ravel()

    instant = np.repeat(np.arange(instants), present.sum())
    rows = pl.DataFrame(
        {
            "stock_id": np.tile(np.flatnonzero(present), instants),
            "date_id": np.full(len(instant), day),
            "seconds_in_bucket": instant * spec.step,
            "imbalance_size": shown(unmatched, 2),
            "imbalance_buy_sell_flag": np.nan_to_num(shown(flag, 0)).astype(np.int64),
            "reference_price": shown(bid + inside * stocks.tick, 6),
            "matched_size": shown(matched, 2),
            "far_price": shown(far, 6),
            "near_price": shown(near, 6),
            "bid_price": shown(bid, 6),
            "bid_size": shown(depth * bid_share * bid, 2),
            "ask_price": shown(ask, 6),
            "ask_size": shown(depth * (1 - bid_share) * ask, 2),
            "wap": shown(wap, 6),
            "target": shown(target, 6),
            "time_id": day * instants + instant,
        },
        nan_to_null=True,
    )
    return rows.with_columns(
        row_id=pl.concat_str("date_id", "seconds_in_bucket", "stock_id", separator="_"),
        source=pl.lit("simulated"),
        cross_price=pl.Series(shown(np.broadcast_to(cross_price, shape), 6), nan_to_null=True),
        cross_size=pl.Series(shown(np.broadcast_to(cross_size, shape), 2), nan_to_null=True),
    )
