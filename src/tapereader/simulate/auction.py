"""A seeded closing auction, in Optiver's columns and at its scale.

Each stock's fair price is the market's random walk plus its own. Quotes sit on a grid of ticks
around it, and their sizes are such that the wap equals it, so without the planted signal nothing
can be forecast. The signal is a drift that follows the auction's imbalance, and a passing lean of
the quoted sizes that the wap later gives back.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.market.spec import NASDAQ
from tapereader.market.target import HORIZON
from tapereader.runtime.progress import bar
from tapereader.tables.snapshots import MOST_STOCKS

_SHOWN, _NEAR_FROM = 55, 30
_STEPS = _SHOWN + NASDAQ.instants(HORIZON)
_BASIS_POINT = 1e-4


@dataclass(frozen=True)
class _Stocks:
    weight: np.ndarray
    wildness: np.ndarray
    tick: np.ndarray
    spread: np.ndarray
    depth: np.ndarray
    matched: np.ndarray
    listed: np.ndarray


def simulate_auction(
    stocks: int = 200, days: int = 481, seed: int = 0, signal: float = 1.0
) -> pl.DataFrame:
    """Simulated auction rows. `signal` scales what can be forecast; at 0, nothing can."""
    return pl.concat(auction_days(stocks, days, seed, signal), rechunk=True)


def auction_days(
    stocks: int = 200, days: int = 481, seed: int = 0, signal: float = 1.0
) -> Iterator[pl.DataFrame]:
    """The same rows, a day at a time. A day does not depend on how many follow it."""
    if not (2 <= stocks <= MOST_STOCKS and days >= 1 and 0 <= signal <= 10):
        raise InputError(
            f"simulating needs 2 to {MOST_STOCKS:,} stocks, at least 1 day, "
            "and a signal from 0 to 10."
        )
    traits = _stocks(stocks, seed)
    with bar("Simulating", days) as advance:
        for day in range(days):
            yield _day(traits, day, np.random.default_rng([seed, 1, day]), signal)
            advance()


def true_weights(stocks: int = 200, seed: int = 0) -> np.ndarray:
    """The weights of the simulated index."""
    return _stocks(stocks, seed).weight


def _stocks(count: int, seed: int) -> _Stocks:
    random = np.random.default_rng([seed, 0])

    def spread_around(median: float, sigma: float) -> np.ndarray:
        return median * random.lognormal(0, sigma, count)

    size = np.clip(spread_around(1, 1.0), 0.33, 13)
    wildness = spread_around(2.6, 0.3) * size**-0.15
    tick = np.clip(spread_around(1.3, 0.8), 0.1, 10)
    late = np.arange(count) % 23 == 22
    return _Stocks(
        weight=size / size.sum(),
        wildness=wildness,
        tick=tick * _BASIS_POINT,
        spread=wildness * spread_around(1.1, 0.3) / tick,
        depth=spread_around(25e3, 0.6) * tick**0.5,
        matched=spread_around(9e6, 0.5) * size,
        listed=np.where(late, random.integers(1, 220, count), 0),
    )


def _day(stocks: _Stocks, day: int, random: np.random.Generator, signal: float) -> pl.DataFrame:
    count = len(stocks.weight)
    shape = (_STEPS, count)

    def wander(memory: float) -> np.ndarray:
        """A standard normal series for each stock, which keeps `memory` of its last value."""
        values = random.normal(size=shape)
        for step in range(1, _STEPS):
            values[step] = memory * values[step - 1] + np.sqrt(1 - memory**2) * values[step]
        return values

    mood = random.lognormal(0, 0.18)
    clock = np.ones((_STEPS, 1))
    clock[1:4], clock[_NEAR_FROM - 1 : _NEAR_FROM + 2] = 1.35, 1.6
    scale = stocks.wildness * mood * random.lognormal(0, 0.25, count) * _BASIS_POINT
    pressure, lean = wander(0.96), wander(0.45)
    # The market heeds an imbalance most once the indicative prices are out.
    heeded = np.where(np.arange(_STEPS) >= _NEAR_FROM, 0.075, 0.04)[:, None]
    push = heeded * np.tanh(pressure) + 0.12 * np.diff(pressure, axis=0, prepend=pressure[:1])
    moves = scale * (0.72 * clock * random.standard_t(4, shape) + signal * np.roll(push, 1, axis=0))
    moves += 1.6 * _BASIS_POINT * mood * random.normal(size=(_STEPS, 1))
    ticks_wide = np.maximum(1, np.round(stocks.spread * np.exp(0.4 * wander(0.7))))
    leaning = signal * 0.3 * scale * lean
    moves[0] = 0
    wap = np.round(np.exp(np.cumsum(moves, axis=0) + leaning - leaning[0]), 6)

    # The quotes are the ticks around the wap; how far up the spread it sits sets the sizes.
    offset = random.random(count)
    below = np.floor(ticks_wide * (0.5 + 0.499 * np.tanh(0.8 * lean)))
    bid = (np.floor(wap / stocks.tick - offset) - below + offset) * stocks.tick
    ask = bid + ticks_wide * stocks.tick
    bid_share = np.clip((wap - bid) / (ask - bid), 1e-3, 1 - 1e-3)
    depth = 2.4 * stocks.depth * np.exp(0.7 * wander(0.6) + np.linspace(-0.4, 0.6, _STEPS)[:, None])

    growth = np.cumsum(random.exponential(0.012, shape) * clock**6, axis=0)
    matched = stocks.matched * random.lognormal(0, 0.4, count) * np.exp(growth - 0.4)
    noisy = pressure + 0.15 * random.normal(size=shape)
    flag = np.sign(noisy) * (np.abs(noisy) > 0.21)
    unmatched = np.abs(flag) * matched * 0.2 * np.abs(noisy) ** 1.5
    inside = np.round(ticks_wide * (0.5 + 0.5 * np.tanh(noisy + random.normal(size=shape))))
    near = wap * (1 + 14 * scale * flag * noisy**2 * random.lognormal(0, 0.4, shape))
    far = wap * np.exp(np.log(near / wap) * random.lognormal(0.4, 0.4, shape))
    far[random.random(shape) < 2e-5] *= 400
    far[random.random(shape) < 0.014] = np.nan
    near[:_NEAR_FROM], far[:_NEAR_FROM] = np.nan, np.nan

    present = (stocks.listed <= day) & (random.random(count) > 2e-4)
    halted = present & (random.random(count) < 4e-5)
    ratio = wap[NASDAQ.instants(HORIZON) :] / wap[:_SHOWN]
    members = stocks.weight * (present & ~halted)
    target = 10_000 * (ratio - (ratio @ members / members.sum())[:, None])

    def shown(values: np.ndarray, digits: int) -> np.ndarray:
        return np.round(np.where(halted, np.nan, values[:_SHOWN]), digits)[:, present].ravel()

    instant = np.repeat(np.arange(_SHOWN), present.sum())
    rows = pl.DataFrame(
        {
            "stock_id": np.tile(np.flatnonzero(present), _SHOWN),
            "date_id": np.full(len(instant), day),
            "seconds_in_bucket": instant * NASDAQ.step,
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
            "time_id": day * _SHOWN + instant,
        },
        nan_to_null=True,
    )
    return rows.with_columns(
        row_id=pl.concat_str("date_id", "seconds_in_bucket", "stock_id", separator="_"),
        source=pl.lit("simulated"),
    )
