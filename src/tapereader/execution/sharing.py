"""How the orders of one stock share its cap and its quotes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np


class OrderGroups:
    """Orders with equal keys form a group. Arrays have an entry for each order.

    `codes` number the groups in order of key, and `leaders` has one order of each.
    """

    def __init__(self, keys: np.ndarray) -> None:
        _, self.leaders, self.codes = np.unique(keys, return_index=True, return_inverse=True)
        self._in_turn = np.argsort(self.codes, kind="stable")
        self._first = np.searchsorted(self.codes[self._in_turn], self.codes)

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum over each order's group."""
        return np.bincount(self.codes, values)[self.codes]

    def before(self, values: np.ndarray) -> np.ndarray:
        """The sum over the orders that stand before each one in its group."""
        sums = np.cumsum(values[self._in_turn]) - values[self._in_turn]
        own = np.empty_like(sums)
        own[self._in_turn] = sums
        return own - sums[self._first]

    def share_out(self, available: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Whole shares in proportion to `wanted`, up to what is `available` to each group.

        >>> groups = OrderGroups(np.array([7, 7, 9]))
        >>> groups.share_out(np.array([100, 100, 100]), np.array([100, 200, 50])).tolist()
        [33, 67, 50]
        """
        total = self.total(wanted)
        part = np.floor(np.clip(available, 0, total)) / np.maximum(total, 1)
        # Rounding the running sum, and not each order, keeps the group's total exact.
        start = self.before(wanted)
        shares = np.rint((start + wanted) * part) - np.rint(start * part)
        return np.minimum(shares.astype(np.int64), wanted)


@dataclass(frozen=True)
class OrderSet:
    """Orders as arrays. `stock` numbers their stocks; each day of a stock has its own number."""

    stock: np.ndarray
    is_buy: np.ndarray
    shares: np.ndarray
    max_share: np.ndarray

    def __len__(self) -> int:
        return len(self.stock)

    @cached_property
    def sign(self) -> np.ndarray:
        return np.where(self.is_buy, 1, -1)

    @cached_property
    def by_stock(self) -> OrderGroups:
        return OrderGroups(self.stock)

    @cached_property
    def by_side(self) -> OrderGroups:
        """The orders that trade against the same quote."""
        return OrderGroups(2 * self.stock + self.is_buy)

    def within_caps(
        self, cross_shares: np.ndarray, wanted: np.ndarray, in_cross: np.ndarray
    ) -> np.ndarray:
        """How many of the `wanted` shares fit into a cross of that size, beside those `in_cross`.

        An order's cap covers it and the stock's other orders with no higher cap, of either side.
        """
        if not cross_shares.any():
            return np.zeros(len(self), np.int64)
        room = self.max_share * np.nan_to_num(cross_shares) - self.by_stock.total(in_cross)
        by_cap, first = self._by_cap, self._by_cap.leaders
        rooms = np.floor(room[first]).clip(min=0)
        given, taken = np.minimum(by_cap.total(wanted)[first], rooms).tolist(), [0] * len(first)
        # A stock's higher caps get what its lower ones have left.
        for group in (1 + np.flatnonzero(np.diff(self.stock[first]) == 0)).tolist():
            taken[group] = taken[group - 1] + given[group - 1]
            given[group] = min(given[group], rooms.item(group) - taken[group])
        return by_cap.share_out(np.array(given)[by_cap.codes], wanted)

    def counted_against_cap(self, in_cross: np.ndarray) -> np.ndarray:
        """For each order, the shares in the cross of all the orders that its cap covers."""
        first = self._by_cap.leaders
        shares = self._by_cap.total(in_cross)[first]
        return (OrderGroups(self.stock[first]).before(shares) + shares)[self._by_cap.codes]

    @cached_property
    def _by_cap(self) -> OrderGroups:
        """The orders of one stock with one cap. A stock's groups run from its lowest cap up."""
        caps, cap_rank = np.unique(self.max_share, return_inverse=True)
        return OrderGroups(self.stock * len(caps) + cap_rank)
