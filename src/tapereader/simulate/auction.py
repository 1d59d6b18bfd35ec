"""A seeded closing auction, in Optiver's columns and at its scale.

Each stock's fair price is the market's random walk plus its own. Quotes sit on whole cents around
it, and their sizes are such that the wap equals it, so without the planted signal no move of the
wap can be forecast. The signal is a drift that follows the auction's imbalance, and a pull of the
wap towards the mid. The matched size grows by what the first imbalance announces, and by late
orders. The close is at or near the last reference price.

The numbers here were set so that `python -m benchmarks.regularities` reads like the real table.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from tapereader.errors import require_range
from tapereader.market.prices import BASIS_POINTS
from tapereader.market.spec import CLOSE, NASDAQ, AuctionSpec
from tapereader.market.target import HORIZON
from tapereader.runtime.host import refuse_if_forked
from tapereader.runtime.progress import bar
from tapereader.simulate.universe import Stocks, UnusualDays, stocks_by_day, usual_stocks
from tapereader.tables.snapshot_layout import MOST_STOCKS

HALT_SECONDS = range(200, 400)
_CENT = 0.01
_PERIOD = 10  # seconds: all rates below are for a step this long
_PULL_TO_MID = 0.3  # of the wap's distance from it
_USUAL_DAYS = UnusualDays()

# How things change through the ten minutes: values at some seconds, joined by straight lines.
_VOLATILITY = {0: 1.35, 30: 1.35, 40: 1, 280: 1, 290: 1.6, 310: 1.6, 320: 1, 480: 0.8}
_DEPTH = {0: 0.55, 150: 1, 300: 1, 540: 3}
_IMBALANCE = {0: 0.5, 290: 0.36, 300: 0.14, 480: 0.04}  # as a share of the matched size
_BALANCED_BELOW = {0: 0.2, 290: 0.2, 300: 0.35, 480: 0.55}  # of the pressure's deviation
_GROWTH_LEFT = {0: 1, 150: 0.9, 290: 0.38, 300: 0.08, 400: 0.05, 480: 0.01, CLOSE: 0}
_NEAR_DISTANCE = {300: 20.0, 470: 14, 480: 2}  # in moves of ten seconds
_IMPACT = {299: 0.04, 300: 0.075}  # the market follows an imbalance most once near prices are out


def simulate_auction(
    stocks: int = 200,
    days: int = 481,
    seed: int = 0,
    signal: float = 1.0,
    *,
    step: int = NASDAQ.step,
    last_second: int = NASDAQ.last_second,
    crash_days: Collection[int] = (),
    rebalance_days: Collection[int] = (),
    split_days: Collection[int] = (),
    halt_days: Collection[int] = (),
) -> pl.DataFrame:
    """A Polars frame of simulated snapshots, with targets, `opening_wap` and the closing cross.

    Days are counted from 0. Of the unusual days, only a split changes any other day.

    Args:
        stocks: The number of stocks.
        days: The number of trading days.
        seed: The random seed.
        signal: Scales how much of the wap's moves can be forecast. At 0 nothing can, and below 0
            the signal is reversed.
        step: The seconds from one instant to the next: 1, 2, 5 or 10.
        last_second: The last second that has a row, up to 599.
        crash_days: Days on which quoted sizes are an eighth of usual, spreads are up to four times
            as wide, and moves are five times as large.
        rebalance_days: Days on which each stock's auction is 4 to 400 times as large as usual.
        split_days: Days from which the stock with the highest price is split four for one.
        halt_days: Days on which one stock is halted from second 200 until second 400. Its rows are
            then empty, and are marked in a column `halted`, which the table otherwise lacks.
    """
    spec = AuctionSpec(step=step, last_second=last_second)
    unusual = UnusualDays(crash_days, rebalance_days, split_days, halt_days)
    return pl.concat(auction_days(stocks, days, seed, signal, spec, unusual), rechunk=True)


def auction_days(
    stocks: int = 200,
    days: int = 481,
    seed: int = 0,
    signal: float = 1.0,
    spec: AuctionSpec = NASDAQ,
    unusual: UnusualDays = _USUAL_DAYS,
) -> Iterator[pl.DataFrame]:
    """The same rows, a day at a time. A day does not depend on how many follow it."""
    refuse_if_forked()
    require_range("stocks", stocks, 2, MOST_STOCKS)
    require_range("days", days, 1, 100_000)
    require_range("signal", signal, -10, 10)
    unusual.require_among(days)
    universe = stocks_by_day(usual_stocks(stocks, seed), seed, unusual)
    with bar("Simulating", days) as advance:
        for day in range(days):
            auction = _Auction(next(universe), np.random.default_rng([seed, 1, day]), signal, spec)
            rows = auction.rows(day, has_halt=day in unusual.halt_days)
            yield rows if len(unusual.halt_days) else rows.drop("halted")
            advance()


def true_weights(stocks: int = 200, seed: int = 0) -> np.ndarray:
    """The weights of the simulated index."""
    return usual_stocks(stocks, seed).weight


class _Quotes(NamedTuple):
    wap: np.ndarray
    bid: np.ndarray
    ticks_wide: np.ndarray


@dataclass(frozen=True)
class _Auction:
    """One day. Its arrays have a row for each instant up to the close, and a column a stock."""

    stocks: Stocks
    random: np.random.Generator
    signal: float
    spec: AuctionSpec

    @property
    def seconds(self) -> np.ndarray:
        return np.arange(0, CLOSE + 1, self.spec.step)[:, None]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.seconds), len(self.stocks.weight)

    @property
    def tick(self) -> np.ndarray:
        """A cent, as a share of the opening wap."""
        return _CENT / self.stocks.price

    def rows(self, day: int, has_halt: bool) -> pl.DataFrame:
        columns = self._market()
        instants, stocks = len(self.spec.seconds), self.shape[1]
        # As in the real table, a stock is absent now and then, or has only empty rows.
        present = (self.stocks.first_day <= day) & (self.random.random(stocks) > 2e-4)
        blank = self.random.random(stocks) < 4e-5
        halted = np.zeros(self.shape, bool)
        if has_halt:
            stock = self.random.choice(np.flatnonzero(present))
            halted[:, stock] = np.isin(self.seconds[:, 0], HALT_SECONDS)

        def cells(values: np.ndarray) -> np.ndarray:
            return np.broadcast_to(values, self.shape)[:instants, present].ravel()

        def rounded(name: str, values: np.ndarray, is_empty: np.ndarray) -> np.ndarray:
            return cells(np.where(is_empty, np.nan, values)).round(2 if "size" in name else 6)

        daily = {name: columns.pop(name) for name in ("cross_price", "cross_size", "opening_wap")}
        is_empty = halted | blank | ~present
        columns["target"] = self._targets(np.where(is_empty, np.nan, columns["wap"]))
        rows = pl.DataFrame(
            {
                "stock_id": cells(np.arange(stocks)),
                "date_id": cells(np.array(day)),
                "seconds_in_bucket": cells(self.seconds),
                **{name: rounded(name, values, is_empty) for name, values in columns.items()},
                "time_id": cells(day * instants + self.seconds // self.spec.step),
            },
            nan_to_null=True,
        )
        return rows.with_columns(
            pl.col("imbalance_buy_sell_flag").fill_null(0).cast(pl.Int64),
            row_id=pl.concat_str("date_id", "seconds_in_bucket", "stock_id", separator="_"),
            source=pl.lit("simulated"),
            **{
                name: pl.Series(rounded(name, values, blank), nan_to_null=True)
                for name, values in daily.items()
            },
            halted=cells(halted),
        )

    def _market(self) -> dict[str, np.ndarray]:
        pressure = self._series(0.96)
        wap, bid, ticks_wide = self._quotes(pressure)
        ask = bid + ticks_wide * self.tick
        # How far up the spread the wap sits sets the quoted sizes.
        bid_share = np.clip((wap - bid) / (ask - bid), 1e-3, 1 - 1e-3)
        depth = self.stocks.depth * self._by_second(_DEPTH) * np.exp(0.7 * self._series(0.6))

        announced = pressure + 0.15 * self.random.normal(size=self.shape)
        flag = np.sign(announced) * (np.abs(announced) > self._by_second(_BALANCED_BELOW))
        imbalance = np.abs(flag * announced) ** 1.5 * self._by_second(_IMBALANCE)
        imbalance *= self.random.lognormal(0, 0.7, self.shape[1])
        matched = self._matched(imbalance[0])
        place_in_spread = 0.5 + 0.5 * np.tanh(announced + self._series(0.9))
        reference = bid + np.round(ticks_wide * place_in_spread) * self.tick
        near, far = self._indicative_prices(reference, flag * announced**2)
        return {
            "imbalance_size": imbalance * matched,
            "imbalance_buy_sell_flag": flag,
            "reference_price": reference,
            "matched_size": matched,
            "far_price": far,
            "near_price": near,
            "bid_price": bid,
            "bid_size": depth * bid_share * bid,
            "ask_price": ask,
            "ask_size": depth * (1 - bid_share) * ask,
            "wap": wap,
            "cross_price": self._close(reference[-1]),
            "cross_size": matched[-1] * (1 + imbalance[-1] * self.random.random(self.shape[1])),
            "opening_wap": self.stocks.price,
        }

    def _quotes(self, pressure: np.ndarray) -> _Quotes:
        volatility, periods = self.stocks.volatility, self.spec.step / _PERIOD
        drift = periods * self._by_second(_IMPACT) * np.tanh(pressure)
        drift += 0.12 * np.diff(pressure, axis=0, prepend=pressure[:1])
        shocks = 0.72 * self._by_second(_VOLATILITY) * self.random.standard_t(4, self.shape)
        market = self.stocks.market_volatility * self.random.normal(size=self.seconds.shape)
        moves = periods**0.5 * (volatility * shocks + market)
        moves += self.signal * volatility * np.roll(drift, 1, axis=0)
        spread = self.stocks.spread * np.exp(0.4 * self._series(0.7))
        ticks_wide = np.maximum(1, np.round(spread / self.tick))
        ticks_below = np.floor(ticks_wide * (0.5 + 0.499 * np.tanh(0.8 * self._series(0.75))))
        wap, bid, tick = np.ones(self.shape), np.empty(self.shape), self.tick
        for now in range(len(wap)):
            bid[now] = (np.floor(wap[now] / tick) - ticks_below[now]) * tick
            if now + 1 < len(wap):
                to_mid = bid[now] + ticks_wide[now] * tick / 2 - wap[now]
                pull = self.signal * periods * _PULL_TO_MID * to_mid
                wap[now + 1] = np.round(wap[now] * np.exp(moves[now + 1] + pull), 6)
        return _Quotes(wap, bid, ticks_wide)

    def _matched(self, first_imbalance: np.ndarray) -> np.ndarray:
        """Each stock's orders come a little sooner or later than the market's."""
        growth = 0.75 * np.log1p(first_imbalance) + self.stocks.late_orders
        left = self._by_second(_GROWTH_LEFT) ** self.random.lognormal(0, 0.4, self.shape[1])
        return self.stocks.auction_size * np.exp(-growth * left)

    def _indicative_prices(
        self, reference: np.ndarray, push: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The near and far prices. As in the real table, a few far prices are wild or empty."""
        distance = self.stocks.volatility * self._by_second(_NEAR_DISTANCE) * push
        distance *= self.random.lognormal(0, 0.4, self.shape)
        near = reference * np.exp(distance)
        far = reference * np.exp(distance * self.random.lognormal(0.4, 0.4, self.shape))
        far[self.random.random(self.shape) < 2e-5] *= 400
        far[self.random.random(self.shape) < 0.014] = np.nan
        is_published = self.seconds >= self.spec.rule_changes[0]
        return np.where(is_published, near, np.nan), np.where(is_published, far, np.nan)

    def _close(self, reference: np.ndarray) -> np.ndarray:
        """The last reference price, unless the last orders move the cross by whole cents."""
        is_moved = self.random.random(len(reference)) < 0.3
        move = is_moved * self.stocks.volatility * self.random.standard_t(4, len(reference))
        return reference + np.round(move / self.tick) * self.tick

    def _targets(self, wap: np.ndarray) -> np.ndarray:
        """The contest's target, against an index of the stocks that have both prices."""
        later = np.minimum(np.arange(len(wap)) + self.spec.instants(HORIZON), len(wap) - 1)
        ratio = wap[later] / wap
        members = self.stocks.weight * ~np.isnan(ratio)
        index = np.nansum(ratio * members, axis=1) / members.sum(axis=1)
        return BASIS_POINTS * (ratio - index[:, None])

    def _series(self, persistence: float) -> np.ndarray:
        """A standard normal series for each stock, with that autocorrelation over a period."""
        values = self.random.normal(size=self.shape)
        kept = persistence ** (self.spec.step / _PERIOD)
        for instant in range(1, len(values)):
            values[instant] = kept * values[instant - 1] + np.sqrt(1 - kept**2) * values[instant]
        return values

    def _by_second(self, values: dict[int, float]) -> np.ndarray:
        return np.interp(self.seconds, list(values), list(values.values()))
