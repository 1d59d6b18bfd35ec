"""The prices at which each row's order would get in, and out again."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tapereader.auction.candidates.forecast_columns import ForecastColumns
from tapereader.market.prices import BASIS_POINTS
from tapereader.market.spec import AuctionSpec
from tapereader.tables.quality import Quality


@dataclass(frozen=True)
class Fills:
    """`bid` and `ask` are NaN where no order may be placed, and the exits where they are missing.

    The first is known at the row's instant, and the second is not: it must never choose an order.
    """

    bid: np.ndarray
    ask: np.ndarray
    exit_bid: np.ndarray
    exit_ask: np.ndarray

    @classmethod
    def of(cls, forecasts: ForecastColumns, spec: AuctionSpec, horizon: int | None) -> Fills:
        """Of positions that end at the quotes after `horizon`, or with None in the cross."""
        block = forecasts.block
        bid, ask = _quotes(forecasts)
        if horizon is None:
            in_time = forecasts.before_cutoff
            exit_bid = exit_ask = block.numbers("cross_price")
        else:
            in_time = block.second + horizon <= spec.last_second
            exit_bid, exit_ask = block.later(bid, horizon), block.later(ask, horizon)
        return cls(_only(in_time, bid), _only(in_time, ask), exit_bid, exit_ask)

    @cached_property
    def mid(self) -> np.ndarray:
        return (self.bid + self.ask) / 2

    def in_bp(self, difference: np.ndarray) -> np.ndarray:
        """A difference of prices, in basis points of the mid at the decision."""
        return BASIS_POINTS * difference / self.mid

    @cached_property
    def spread(self) -> np.ndarray:
        return self.in_bp(self.ask - self.bid)

    @cached_property
    def mid_move(self) -> np.ndarray:
        return self.in_bp((self.exit_bid + self.exit_ask) / 2 - self.mid)

    def profit(self, buys: np.ndarray) -> np.ndarray:
        """Of buying at the ask and selling at the exit's bid, or else of the reverse."""
        return self.in_bp(np.where(buys, self.exit_bid - self.ask, self.bid - self.exit_ask))


def _quotes(forecasts: ForecastColumns) -> tuple[np.ndarray, np.ndarray]:
    """Nobody can trade at a stale or halted quote, nor at a crossed one, which is free money."""
    bid, ask = forecasts.block.numbers("bid_price"), forecasts.block.numbers("ask_price")
    is_firm = (bid > 0) & (ask >= bid) & (forecasts.quality < Quality.STALE)
    return _only(is_firm, bid), _only(is_firm, ask)


def _only(kept: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.where(kept, values, np.nan)
