"""What a simulated exchange publishes in a day, before it is written in a vendor's format."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

# The first five kinds are about one order. A replace deletes `order_id` and adds `new_id`.
ADD, CANCEL, DELETE, EXECUTE, REPLACE = range(5)
SLICE = 1 << 18

ORDER_MESSAGE = np.dtype(
    [
        ("time", "i8"),  # nanoseconds after midnight
        ("order_id", "u4"),
        ("price", "u4"),  # prices are in ten-thousandths of a dollar
        ("shares", "u4"),
        ("new_id", "u4"),
        ("new_price", "u4"),
        ("new_shares", "u4"),
        ("stock", "u2"),
        ("kind", "u1"),
        ("is_bid", "?"),
    ]
)
IMBALANCE_MESSAGE = np.dtype(
    [
        ("time", "i8"),
        *((name, "u4") for name in ("paired", "unpaired", "reference", "near", "far")),
        ("stock", "u2"),
        ("direction", "i1"),
    ]
)
CROSS_MESSAGE = np.dtype([("time", "i8"), ("price", "u4"), ("shares", "u4"), ("stock", "u2")])
HALT_MESSAGE = np.dtype([("time", "i8"), ("stock", "u2")])


class FeedDay(NamedTuple):
    """Each kind of message is in time order. The crosses come after all others."""

    day: date
    symbols: Sequence[str]
    is_on_nasdaq: np.ndarray  # by stock
    orders: np.ndarray
    imbalances: np.ndarray
    halts: np.ndarray
    crosses: np.ndarray

    def slices(self) -> Iterator[tuple[np.ndarray, ...]]:
        """Orders, imbalances and halts of one stretch of time after another."""
        times = self.orders["time"][SLICE::SLICE]
        kinds = self.orders, self.imbalances, self.halts
        pieces = [np.split(rows, rows["time"].searchsorted(times)) for rows in kinds]
        return zip(*pieces, strict=True)
