"""The order book behind ITCH and Databento: updates in, events and best quotes out.

Each stock has a hash table of its orders and two sorted ladders of price levels, best last.
Venues share the ladders, so the best quotes are consolidated. Tables and ladders are regions of
two big arrays, and move to the free end when they double.
"""

from typing import Any

import numpy as np

from tapereader.errors import InputError
from tapereader.feeds.machine import lean_formula, lean_kernel, prefetch
from tapereader.feeds.updates import (
    ADD,
    ADDED,
    ASK,
    BID,
    BREAK,
    CLEAR,
    DELETED,
    EVENT,
    EXECUTED,
    FILL,
    HALT,
    HALTED,
    JOINED,
    NO_PRICE,
    NO_SIDE,
    REDUCE,
    REPLACED,
    RESUMED,
    SILENT,
    TOP,
    UPDATED,
    Stocks,
    grown,
)

MAX_LEVELS = 131_072
FIRST_CAPACITY = 32
LOOK_AHEAD = 12

REGION = np.dtype([("start", "i8"), ("capacity", "i4"), ("count", "i4")])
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
TALLY = np.dtype([("orders_end", "i8"), ("levels_end", "i8"), ("events", "i8"), ("unknown", "i8")])


class Book:
    """The visible orders of many stocks."""

    def __init__(self, stocks: Stocks) -> None:
        self.stocks = stocks
        self._tables = np.zeros(0, REGION)
        self._ladders = np.zeros(0, REGION)
        self._orders = np.zeros(1 << 14, ORDER)
        self._levels = np.zeros(1 << 14, LEVEL)
        self._events = np.zeros(0, EVENT)
        self._tally = np.zeros(1, TALLY)
        # A stock without a region of its own points at row 0, which stays empty.
        self._tally["orders_end"] = self._tally["levels_end"] = 1

    @property
    def unknown_orders(self) -> int:
        """How many updates named an order that the book did not hold."""
        return int(self._tally["unknown"][0])

    def apply(self, updates: np.ndarray, record: bool = False) -> np.ndarray:
        """Apply updates in order. With `record`, their events, valid until the next call."""
        self._cover_stocks()
        if record:
            self._events = grown(self._events, 2 * len(updates))
        self._tally["events"] = done = 0
        while done < len(updates):
            state = (self._tables, self._orders, self._ladders, self._levels, self._tally)
            done += _apply(updates[done:], *state, self._events, record)
            if done < len(updates):
                self._make_room(int(updates[done]["stock"]))
        return self._events[: self._tally["events"][0]]

    def best(self, side: int) -> tuple[np.ndarray, np.ndarray]:
        """Each stock's best price and its shares, both zero where the side is empty."""
        self._cover_stocks()
        ladders = self._ladders[side : 2 * len(self.stocks) : 2]
        top = self._levels[np.where(ladders["count"], ladders["start"] + ladders["count"] - 1, 0)]
        return top["rank"] * (2 * side - 1), top["size"]

    def depth(self, stock: int, side: int) -> list[tuple[int, int]]:
        """The price and shares of every level, best first."""
        start, _, count = self._ladders[2 * stock + side].tolist()
        levels = self._levels[start : start + count][::-1].tolist()
        return [(rank * (2 * side - 1), size) for rank, size in levels]

    def active(self) -> np.ndarray:
        """Whether each stock has ever had an order."""
        self._cover_stocks()
        return self._tables["capacity"][: len(self.stocks)] > 0

    def _cover_stocks(self) -> None:
        self._tables = grown(self._tables, len(self.stocks))
        self._ladders = grown(self._ladders, 2 * len(self.stocks))

    def _make_room(self, stock: int) -> None:
        if self._ladders["count"][2 * stock : 2 * stock + 2].max() >= MAX_LEVELS:
            symbol = self.stocks.symbols[stock]
            raise InputError(f"{symbol} has more than {MAX_LEVELS:,} price levels on one side.")
        self._orders, self._tally["orders_end"] = _repacked(self._orders, self._tables)
        self._levels, self._tally["levels_end"] = _repacked(self._levels, self._ladders)


def _repacked(rows: np.ndarray, regions: np.ndarray) -> tuple[np.ndarray, int]:
    """The regions side by side in a new array where any can double, and where they end."""
    packed = np.zeros(4 * int(regions["capacity"].sum()) + 2 * FIRST_CAPACITY, rows.dtype)
    source, target = (array.view(f"V{rows.itemsize}") for array in (rows, packed))
    end = 1
    for number, (start, capacity, _) in enumerate(regions.tolist()):
        if capacity:
            target[end : end + capacity] = source[start : start + capacity]
            regions["start"][number] = end
            end += capacity
    return packed, end


@lean_formula
def _home(table: Any, order_id: int) -> int:
    mixed = (np.uint64(order_id) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)
    return np.int64(mixed) & max(table.capacity - 1, 0)  # type: ignore[return-value]


@lean_formula
def _find(table: Any, orders: np.ndarray, order_id: int, venue: int) -> int:
    """The order's slot in the table, or the free slot where it belongs."""
    slot = _home(table, order_id)
    while True:
        order = orders[table.start + slot]
        if (order.size == 0) | ((order.id == order_id) & (order.venue == venue)):
            return slot
        slot = (slot + 1) & (table.capacity - 1)


@lean_formula
def _free(table: Any, orders: np.ndarray, hole: int) -> None:
    """Empty a slot, moving back the later orders that a search could no longer reach."""
    mask = table.capacity - 1
    slot = (hole + 1) & mask
    while orders[table.start + slot].size:
        home = _home(table, orders[table.start + slot].id)
        if (slot - home) & mask >= (slot - hole) & mask:
            orders[table.start + hole] = orders[table.start + slot]
            hole = slot
        slot = (slot + 1) & mask
    orders[table.start + hole].size = 0
    table.count -= 1


@lean_formula
def _grow_table(table: Any, orders: np.ndarray, tally: Any) -> bool:
    start, capacity = table.start, table.capacity
    doubled = max(2 * capacity, FIRST_CAPACITY)
    if tally.orders_end + doubled > len(orders):
        return False
    table.start, table.capacity = tally.orders_end, doubled
    tally.orders_end += doubled
    for row in range(start, start + capacity):
        order = orders[row]
        if order.size:
            orders[table.start + _find(table, orders, order.id, order.venue)] = order
    return True


@lean_formula
def _grow_ladder(ladder: Any, levels: np.ndarray, tally: Any) -> bool:
    doubled = max(2 * ladder.capacity, FIRST_CAPACITY)
    if tally.levels_end + doubled > len(levels) or doubled > MAX_LEVELS:
        return False
    for level in range(ladder.count):
        levels[tally.levels_end + level] = levels[ladder.start + level]
    ladder.start, ladder.capacity = tally.levels_end, doubled
    tally.levels_end += doubled
    return True


@lean_formula
def _shift(ladders: np.ndarray, levels: np.ndarray, stock: int, order: Any, shares: int) -> None:
    """Add shares, or remove them, at an order's level. Most orders are near the best."""
    ladder = ladders[2 * stock + order.side]
    rank = order.price * (2 * np.int64(order.side) - 1)
    end = ladder.start + ladder.count
    row = end
    while row > ladder.start and levels[row - 1].rank > rank:
        row -= 1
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


@lean_formula
def _clear(table: Any, orders: np.ndarray, ladders: np.ndarray, levels: np.ndarray, at: Any) -> int:
    """Remove one venue's orders, and say how many there were."""
    before, slot = table.count, 0
    while table.count and slot < table.capacity:
        order = orders[table.start + slot]
        if order.size and order.venue == at.venue:
            _shift(ladders, levels, at.stock, order, -np.int64(order.size))
            _free(table, orders, slot)
        else:
            slot += 1
    return before - table.count


@lean_formula
def _note(event: Any, update: Any, order: Any, action: int, flux: int, trade: bool) -> None:
    event.time, event.stock, event.venue = update.time, update.stock, update.venue
    event.order_id, event.price, event.side = order.id, order.price, order.side
    event.action, event.flux, event.trade = action, flux, trade


@lean_formula
def _quote(event: Any, ladders: np.ndarray, levels: np.ndarray) -> None:
    bids, asks = ladders[2 * event.stock + BID], ladders[2 * event.stock + ASK]
    bid = levels[bids.start + bids.count - 1 if bids.count else 0]
    ask = levels[asks.start + asks.count - 1 if asks.count else 0]
    event.bid, event.bid_size, event.ask, event.ask_size = bid.rank, bid.size, -ask.rank, ask.size


@lean_kernel
def _apply(
    updates: np.ndarray,
    tables: np.ndarray,
    orders: np.ndarray,
    ladders: np.ndarray,
    levels: np.ndarray,
    tallies: np.ndarray,
    events: np.ndarray,
    record: bool,
) -> int:
    """Apply updates until one needs more room than the arrays have; how many were applied."""
    tally = tallies[0]
    for index in range(len(updates)):
        later = updates[min(index + LOOK_AHEAD, len(updates) - 1)]
        prefetch(orders, tables[later.stock].start + _home(tables[later.stock], later.order_id))

        update = updates[index]
        stock, kind, table = update.stock, update.kind, tables[update.stock]
        shown = record and not update.flags & SILENT
        first_event = tally.events
        if kind >= CLEAR:
            changed = kind != CLEAR or _clear(table, orders, ladders, levels, update) > 0
            if shown and changed:
                action = BREAK if kind == CLEAR else HALTED if kind == HALT else RESUMED
                marker = events[first_event]
                marker.time, marker.stock, marker.action = update.time, stock, action
                tally.events += 1
            continue

        # Every other update takes shares from a known order, then puts a new one in the book.
        puts = kind != REDUCE and kind != FILL and update.side != NO_SIDE
        puts = puts and update.size > 0 and update.price != NO_PRICE
        if puts:
            ladder = ladders[2 * stock + update.side]
            if ladder.count == ladder.capacity and not _grow_ladder(ladder, levels, tally):
                return index
            if 2 * table.count >= table.capacity and not _grow_table(table, orders, tally):
                return index
        slot = _find(table, orders, update.order_id, update.venue)
        order = orders[table.start + slot]
        if order.size == 0:
            tally.unknown += kind != ADD and kind != TOP and kind != FILL
        elif kind == FILL:
            order.stamp = update.stamp
        else:
            taken = np.int64(order.size)
            if kind == REDUCE:
                taken = min(taken, np.int64(update.size))
            elif kind != ADD and puts and (update.price, update.side) == (order.price, order.side):
                taken, puts = taken - np.int64(update.size), False
            filled = order.stamp != 0 and order.stamp == update.stamp
            trade = (filled or update.flags & EXECUTED != 0) and not puts
            order.size, order.stamp = order.size - taken, 0
            if taken:
                _shift(ladders, levels, stock, order, -taken)
                if shown:
                    action = UPDATED if order.size else DELETED
                    _note(events[tally.events], update, order, action, -taken, trade)
                    tally.events += 1
                if update.flags & REPLACED and index + 1 < len(updates):
                    # A replace keeps the old order's side, which ITCH does not repeat.
                    updates[index + 1].side = order.side
                    updates[index + 1].flags |= JOINED
            if order.size == 0:
                _free(table, orders, slot)
                if puts:
                    slot = _find(table, orders, update.order_id, update.venue)
        if puts:
            order = orders[table.start + slot]
            order.id, order.price, order.size = update.order_id, update.price, update.size
            order.venue, order.side, order.stamp = update.venue, update.side, 0
            table.count += 1
            _shift(ladders, levels, stock, order, np.int64(update.size))
            if shown:
                _note(events[tally.events], update, order, ADDED, np.int64(update.size), False)
                tally.events += 1
        if shown:
            # Both halves of a replace show the quotes after the whole of it.
            joined = update.flags & JOINED != 0 and first_event > 0
            for event in range(first_event - joined, tally.events):
                _quote(events[event], ladders, levels)
    return len(updates)
