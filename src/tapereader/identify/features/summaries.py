"""A few numbers for each window, in a trader's terms: its spread, order sizes, queues and so on.

Drift is measured in them, and explanations are given in them.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from tapereader.identify.features.units import Units
from tapereader.runtime.jit import kernel
from tapereader.tables.origin import Origin
from tapereader.tables.windows import WindowBlock

SPREAD, SIZES, TRADES = "spread", "order sizes", "trade frequency"
VENUES, QUEUES, LIVES = "venues", "queue sizes", "orders' lives"
ASPECTS = (SPREAD, SIZES, TRADES, VENUES, QUEUES, LIVES)
_VENDORS = {"databento", "itch", "lobster"}


@dataclass(frozen=True)
class Summary:
    """An amount is a window's mean base-2 logarithm, and a share is a part of its events."""

    name: str
    aspect: str
    unit: Literal["price", "shares", "events", "share"]
    scale: float = 1.0  # an amount is measured in multiples of this

    def plain(self, value: Any) -> Any:
        """A geometric mean in `unit`, or a share from 0 to 1."""
        value = np.asarray(value, np.float64)
        return np.clip(value, 0, 1) if self.unit == "share" else self.scale * 2**value


def amount_text(amount: float, unit: str) -> str:
    """
    >>> amount_text(1024.3, "shares"), amount_text(0.25, "share")
    ('1,024 shares', '25.0%')
    """
    if unit == "share":
        return f"{amount:.1%}"
    number = f"{amount:,.0f}" if amount >= 100 else f"{amount:.3g}"
    return number if unit == "price" else f"{number} {unit}"


_COMMON = (
    Summary("spread", SPREAD, "price"),
    Summary("rate of quote moves", SPREAD, "share"),
    Summary("order size", SIZES, "shares"),
    Summary("share of odd lots", SIZES, "share"),
    Summary("share of trades", TRADES, "share"),
    Summary("queue size", QUEUES, "shares"),
    Summary("order life", LIVES, "events"),
    Summary("share of repeat events", LIVES, "share"),
)
QUEUE_SIZE = [column.name for column in _COMMON].index("queue size")


def summaries_of(units: Units, origin: Origin) -> list[Summary]:
    """What the columns of `summarise` are. The venues' shares come last, in order."""
    names = (venue_name(venue, origin) for venue in units.venues)
    common = [
        replace(column, scale=units.ticks[0]) if column.unit == "price" else column
        for column in _COMMON
    ]
    return common + [Summary(f"share of {name}", VENUES, "share") for name in names]


def venue_name(venue: int, origin: Origin) -> str:
    """The exchange's, if `convert` gave the number. In other tables it may mean anything."""
    if origin.simulated or not origin.source or set(origin.source.split("+")) - _VENDORS:
        return f"venue {venue}"
    from tapereader.feeds.vendors.venues import name_of

    return name_of(venue)


def summarise(block: WindowBlock, units: Units, ages: np.ndarray) -> np.ndarray:
    """`ages` are the block's `order_ages`."""
    tick, windows = units.ticks[0], len(block.positions)
    lots, seen = np.abs(block.flux) / units.lot, np.count_nonzero(ages, axis=1)
    spread, size, queue = log_amounts(block, units)
    moves = np.diff(block.bid + block.ask, prepend=block.bid[:, :1] + block.ask[:, :1])
    slots = len(units.venues) + 1
    places = units.venue_codes(block.venue) + slots * np.arange(windows)[:, None]
    venues = np.bincount(places.ravel(), minlength=windows * slots).reshape(windows, slots)
    columns = [
        spread,
        (np.abs(moves) > tick / 2).mean(axis=1),
        size,
        (np.abs(lots - np.rint(lots)) > 1e-6).mean(axis=1),
        block.trade.mean(axis=1),
        queue,
        _mean_log(ages, 1) * lots.shape[1] / np.maximum(seen, 1),
        seen / lots.shape[1],  # a repeat event is one of an order seen before in the window
    ]
    return np.column_stack([*columns, venues[:, :-1] / lots.shape[1]])


def log_amounts(block: WindowBlock, units: Units) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each window's mean base-2 logarithm of its spread in ticks, order size and queue size.

    An empty queue or a crossed quote counts as the least that a real one can be.
    """
    spread = _mean_log((block.ask - block.bid) / units.ticks[0], 1)
    size = _mean_log(np.abs(block.flux) / units.lot, 1 / 100) + np.log2(units.lot)
    bids, asks = (_mean_log(side, units.lot / 100) for side in (block.bid_size, block.ask_size))
    return spread, size, (bids + asks) / 2


def _mean_log(amounts: np.ndarray, least: float) -> np.ndarray:
    return np.log2(amounts.clip(least, 1e30).astype(np.float32)).mean(axis=1, dtype=np.float64)


@kernel
def order_ages(order_id: np.ndarray) -> np.ndarray:
    """Events since each event's order was last seen in its window, or 0 if it was not.

    >>> order_ages(np.array([[0, 1, 0, 0]], np.int32)).tolist()
    [[0, 0, 2, 1]]
    """
    ages, last_seen = np.zeros(order_id.shape, np.int32), np.empty(order_id.shape[1], np.int64)
    for window in range(len(order_id)):
        last_seen[:] = -1
        for event, order in enumerate(order_id[window]):
            if last_seen[order] >= 0:
                ages[window, event] = event - last_seen[order]
            last_seen[order] = event
    return ages
