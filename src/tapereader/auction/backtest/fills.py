"""The prices at which each row's order would get in, and out again."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tapereader.market.spec import AuctionSpec
from tapereader.market.target import BASIS_POINTS, Target, is_untraded
from tapereader.tables import SnapshotBlock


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
    def at_quotes(cls, block: SnapshotBlock, spec: AuctionSpec, horizon: int) -> Fills:
        bid, ask = _quotes(block)
        exit_bid, exit_ask = (block.later(it, horizon) for it in (bid, ask))
        in_time = block.second + horizon <= spec.last_second
        return cls(_only(in_time, bid), _only(in_time, ask), exit_bid, exit_ask)

    @classmethod
    def into_cross(cls, block: SnapshotBlock, spec: AuctionSpec) -> Fills:
        bid, ask = _quotes(block)
        cross = block.numbers("cross_price")
        in_time = block.second < spec.cutoff
        return cls(_only(in_time, bid), _only(in_time, ask), cross, cross)

    @classmethod
    def of_target(cls, block: SnapshotBlock, spec: AuctionSpec, target: Target) -> Fills | None:
        """The trade that a forecast of `target` is about, if it is about a price."""
        if target.horizon is not None:
            return cls.at_quotes(block, spec, target.horizon)
        return cls.into_cross(block, spec) if target.exit == "cross" else None

    @cached_property
    def mid(self) -> np.ndarray:
        return (self.bid + self.ask) / 2

    def in_bp(self, difference: np.ndarray) -> np.ndarray:
        """A difference of prices, in basis points of the mid at the decision."""
        return BASIS_POINTS * difference / self.mid

    @cached_property
    def spread(self) -> np.ndarray:
        return self.in_bp(self.ask - self.bid)

    @property
    def mid_move(self) -> np.ndarray:
        return self.in_bp((self.exit_bid + self.exit_ask) / 2 - self.mid)

    def profit(self, buys: np.ndarray) -> np.ndarray:
        """Of buying at the ask and selling at the exit's bid, or else of the reverse."""
        return self.in_bp(np.where(buys, self.exit_bid - self.ask, self.bid - self.exit_ask))


def _quotes(block: SnapshotBlock) -> tuple[np.ndarray, np.ndarray]:
    """Nobody can trade at a stale or halted quote, nor at a crossed one, which is free money."""
    bid, ask = block.numbers("bid_price"), block.numbers("ask_price")
    is_firm = (bid > 0) & (ask >= bid) & ~is_untraded(block)
    return _only(is_firm, bid), _only(is_firm, ask)


def _only(kept: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.where(kept, values, np.nan)
