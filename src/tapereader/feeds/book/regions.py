"""The book's memory: each stock's hash table of orders, and its two ladders of price levels.

Tables and ladders are regions of two big arrays, and move to the free end when they double. A
ladder is sorted with its best level last, where nearly all changes are.
"""

from typing import Any

import numpy as np

from tapereader.feeds.intrinsics import scatter
from tapereader.runtime.jit import formula

MAX_LEVELS = 131_072
FIRST_CAPACITY = 32
NEAR = 32  # levels

LADDER = np.dtype([("start", "i8"), ("capacity", "i4"), ("count", "i4")])
# wakeful is how many unwatched updates the stock stays awake for, and zero while it sleeps.
TABLE = np.dtype([*LADDER.descr, ("wakeful", "i8")])
# A slot is free where size is zero.
ORDER = np.dtype(
    [
        ("id", "u8"),
        ("price", "i8"),
        ("size", "u4"),
        ("venue", "u2"),
        ("side", "u1"),
        ("stamp", "u1"),
    ]
)
# rank is the price of a bid, and minus the price of an ask, so that higher is better.
LEVEL = np.dtype([("rank", "i8"), ("size", "i8")])


def repacked(rows: np.ndarray, regions: np.ndarray) -> tuple[np.ndarray, int]:
    """The regions side by side in a new array where any can double, and where they end."""
    # Spare rows cost no memory until they are used.
    packed = np.zeros(8 * int(regions["capacity"].sum()) + 2 * FIRST_CAPACITY, rows.dtype)
    source, target = (array.view(f"V{rows.itemsize}") for array in (rows, packed))
    end = 1
    starts, capacities = regions["start"], regions["capacity"].tolist()
    for number, (start, capacity) in enumerate(zip(starts.tolist(), capacities, strict=True)):
        if capacity:
            target[end : end + capacity] = source[start : start + capacity]
            starts[number] = end
            end += capacity
    return packed, end


@formula
def home(table: Any, order_id: int) -> int:
    return scatter(order_id) * table.capacity >> 32


@formula
def find(table: Any, orders: np.ndarray, order_id: int, venue: int) -> int:
    """The order's slot in the table, or the free slot where it belongs."""
    slot = home(table, order_id)
    while True:
        order = orders[table.start + slot]
        if (order.size == 0) | ((order.id == order_id) & (order.venue == venue)):
            return slot
        slot = (slot + 1) & (table.capacity - 1)


@formula
def free(table: Any, orders: np.ndarray, hole: int) -> None:
    """Empty a slot, moving back the later orders that a search could no longer reach."""
    mask = table.capacity - 1
    slot = (hole + 1) & mask
    while orders[table.start + slot].size:
        wanted = home(table, orders[table.start + slot].id)
        if (slot - wanted) & mask >= (slot - hole) & mask:
            orders[table.start + hole] = orders[table.start + slot]
            hole = slot
        slot = (slot + 1) & mask
    orders[table.start + hole].size = 0
    table.count -= 1


@formula
def grow_table(table: Any, orders: np.ndarray, tally: Any) -> bool:
    start, capacity = table.start, table.capacity
    doubled = max(2 * capacity, FIRST_CAPACITY)
    if tally.orders_end + doubled > len(orders):
        return False
    table.start, table.capacity = tally.orders_end, doubled
    tally.orders_end += doubled
    for row in range(start, start + capacity):
        order = orders[row]
        if order.size:
            orders[table.start + find(table, orders, order.id, order.venue)] = order
    return True


@formula
def _grow_ladder(ladder: Any, levels: np.ndarray, tally: Any) -> bool:
    doubled = max(2 * ladder.capacity, FIRST_CAPACITY)
    if tally.levels_end + doubled > len(levels) or doubled > MAX_LEVELS:
        return False
    for level in range(ladder.count):
        levels[tally.levels_end + level] = levels[ladder.start + level]
    ladder.start, ladder.capacity = tally.levels_end, doubled
    tally.levels_end += doubled
    return True


@formula
def _above(levels: np.ndarray, start: int, end: int, rank: int) -> int:
    """The first level that is better than `rank`. Most orders are near the best, so look there."""
    near = max(end - NEAR, start)
    while end > near and levels[end - 1].rank > rank:
        end -= 1
    if end > near:
        return end
    while start < end:
        middle = (start + end) >> 1
        start, end = (start, middle) if levels[middle].rank > rank else (middle + 1, end)
    return end


@formula
def shift(ladders: np.ndarray, levels: np.ndarray, stock: int, order: Any, shares: Any) -> None:
    """Add shares, or remove them, at an order's level."""
    ladder = ladders[2 * stock + order.side]
    rank = order.price * (2 * np.int64(order.side) - 1)
    end = ladder.start + ladder.count
    row = _above(levels, ladder.start, end, rank)
    if row > ladder.start and levels[row - 1].rank == rank:
        levels[row - 1].size += shares
        if levels[row - 1].size == 0:
            for above in range(row, end):
                levels[above - 1] = levels[above]
            ladder.count -= 1
    else:
        for above in range(end, row, -1):
            levels[above] = levels[above - 1]
        levels[row].rank, levels[row].size = rank, shares
        ladder.count += 1


@formula
def has_room(ladder: Any, levels: np.ndarray, tally: Any) -> bool:
    return ladder.count < ladder.capacity or _grow_ladder(ladder, levels, tally)
