"""The three ways to act on a forecast. Each turns a forecast into orders and their results."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from tapereader.auction.backtest.fills import Fills
from tapereader.errors import InputError, suggest
from tapereader.market.prices import BASIS_POINTS
from tapereader.market.target import Target
from tapereader.tables import SnapshotBlock

# Each policy, and where its positions end.
POLICIES = {"timing": "quotes", "taker": "quotes", "cross": "cross"}
# A wap at the bid or ask is exactly half a spread from the mid, which does not exceed that cost.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Policy:
    """`fee_bp` is paid on each fill. `threshold`, in basis points, is by default a trade's cost."""

    name: str
    fee_bp: float = 0.0
    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.name not in POLICIES:
            raise InputError(f'no policy "{self.name}". {suggest(self.name, POLICIES)}')
        # A fee may be negative, as a rebate is.
        if not math.isfinite(self.fee_bp):
            raise InputError(f"the fee is {self.fee_bp}; it must be a number of basis points.")
        if self.threshold is not None and not 0 <= self.threshold < math.inf:
            raise InputError(f"the threshold is {self.threshold}; it must be 0 or more.")

    def results(
        self, block: SnapshotBlock, fills: Fills, forecasts: np.ndarray
    ) -> dict[str, np.ndarray]:
        """For each row, its orders with a result and without, and what they earned.

        `forecasts` are in basis points, and a row with none places no order.
        """
        choose = self._timed_orders if self.name == "timing" else self._round_trips
        placed, earned, sizes = choose(block, fills, forecasts)
        resolved = placed & ~np.isnan(earned)
        earned = np.where(resolved, earned, 0.0)
        return {
            "orders": resolved.sum(axis=0),
            "unresolved": (placed & ~resolved).sum(axis=0),
            "bp": earned.sum(axis=0),
            "dollars": np.nansum(earned * sizes, axis=0) / BASIS_POINTS,
        }

    def _round_trips(
        self, block: SnapshotBlock, fills: Fills, forecasts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At most one order on each row: whether it is placed, its profit, and its size."""
        # The cross has one price, so leaving there pays no spread.
        cost = fills.spread / (2 if self.name == "cross" else 1) + 2 * self.fee_bp
        threshold = cost.clip(min=0) + _ROUNDING if self.threshold is None else self.threshold
        placed, buys = (np.abs(forecasts) > threshold) & ~np.isnan(cost), forecasts > 0
        size = np.where(buys, block.numbers("ask_size"), block.numbers("bid_size"))
        profit = fills.profit(buys) - 2 * self.fee_bp
        return placed[None], profit[None], size[None]

    def _timed_orders(
        self, block: SnapshotBlock, fills: Fills, forecasts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A buy and a sell on each row. Without a view they are filled in halves, and save nothing.

        Either way each pays the same fee.
        """
        view = np.sign(forecasts) * (np.abs(forecasts) > (self.threshold or 0))
        rises = np.stack([fills.exit_ask - fills.ask, fills.exit_bid - fills.bid])
        sizes = np.stack([block.numbers("ask_size"), block.numbers("bid_size")])
        placed = ~np.isnan(forecasts + fills.mid)
        return np.stack([placed, placed]), view * fills.in_bp(rises) / 2, sizes


def policies_for(target: Target) -> list[Policy]:
    return [Policy(name) for name in POLICIES if POLICIES[name] == target.exit]
