"""The order book behind ITCH and Databento: updates in, events and best quotes out.

Each stock has a table of its orders and two ladders of price levels. Venues share the ladders, so
the best quotes are consolidated.

Ladders cost more than orders, and are often needed only now and then. So a stock sleeps, keeping
only its orders, until the time from which it is watched; its ladders are then built from them.
"""

from datetime import date
from typing import Any

import numpy as np

from tapereader.errors import InputError
from tapereader.feeds.book.regions import (
    FIRST_CAPACITY,
    LADDER,
    LEVEL,
    MAX_LEVELS,
    ORDER,
    TABLE,
    find,
    free,
    grow_table,
    has_room,
    home,
    repacked,
    shift,
)
from tapereader.feeds.intrinsics import prefetch
from tapereader.feeds.updates import (
    ADD,
    ADDED,
    ASK,
    BID,
    BREAK,
    BY_SIZE,
    CLEAR,
    DELETED,
    EVENT,
    EXECUTED,
    FILL,
    HALT,
    HALTED,
    JOINED,
    NEVER,
    NO_PRICE,
    NO_SIDE,
    REDUCE,
    REPLACED,
    RESUMED,
    SHOW,
    SILENT,
    TOP,
    UPDATE,
    UPDATED,
    FeedStocks,
    grown,
)
from tapereader.runtime.jit import formula, kernel

LOOK_AHEAD = 16  # updates: about as long as memory takes to answer

TALLY = np.dtype(
    [(name, "i8") for name in ("orders_end", "levels_end", "events", "unknown", "unknown_at")]
)


class OrderBook:
    """The visible orders of many stocks."""

    def __init__(self, stocks: FeedStocks) -> None:
        self.stocks = stocks
        self._session: date | None = None
        self._events = self._earlier_events = np.zeros(0, EVENT)
        self._tally = np.zeros(1, TALLY)
        self._drop_orders()

    def begin_session(self, evening: date) -> None:
        """Drop every order, unless the session that begins on that evening has already begun."""
        if evening != self._session:
            self._session = evening
            self._drop_orders()

    def _drop_orders(self) -> None:
        self._tables = np.zeros(0, TABLE)
        self._ladders = np.zeros(0, LADDER)
        self._orders = np.zeros(1 << 14, ORDER)
        self._levels = np.zeros(1 << 14, LEVEL)
        # A stock without a region of its own points at row 0, which stays empty.
        self._tally["orders_end"] = self._tally["levels_end"] = 1

    @property
    def first_unknown_time(self) -> int:
        """When the updates last applied first named an order that the book did not hold, or 0."""
        return int(self._tally["unknown_at"][0])

    def take_unknown_orders(self) -> int:
        """How many updates since the last call named an order that the book did not hold."""
        count, self._tally["unknown"] = int(self._tally["unknown"][0]), 0
        return count

    def apply(self, updates: np.ndarray, watched_from: np.ndarray | None = None) -> np.ndarray:
        """Apply updates in order, and give the events of each stock from its `watched_from` time.

        Halts are always events. The array is valid until the call after the next.
        """
        self._cover_stocks()
        if watched_from is None:
            watched_from = np.full(len(self.stocks), NEVER)
        self._events, self._earlier_events = self._earlier_events, self._events
        if len(self._events) < 2 * len(updates):
            self._events = np.empty(3 * len(updates), EVENT)
        self._tally["events"] = self._tally["unknown_at"] = done = 0
        while done < len(updates):
            state = (self._tables, self._orders, self._ladders, self._levels, self._tally)
            done += _apply(updates[done:], *state, self._events, watched_from)
            if done < len(updates):
                self._make_room(int(updates[done]["stock"]))
        return self._events[: self._tally["events"][0]]

    def best(self) -> np.ndarray:
        """By side, each stock's best price and its shares, both zero where the side is empty."""
        self.wake()
        ladders = self._ladders[: 2 * len(self.stocks)].reshape(-1, 2).T
        top = self._levels[np.where(ladders["count"], ladders["start"] + ladders["count"] - 1, 0)]
        return np.stack([top["rank"] * [[-1], [1]], top["size"]], axis=1)

    def active(self) -> np.ndarray:
        """Whether each stock has ever had an order."""
        self._cover_stocks()
        return self._tables["capacity"][: len(self.stocks)] > 0

    def wake(self) -> None:
        """Build the ladders of every stock that sleeps."""
        self._cover_stocks()
        asleep = np.flatnonzero(self._tables["wakeful"][: len(self.stocks)] == 0)
        if len(asleep):
            nudges = np.zeros(len(asleep), UPDATE)
            nudges["stock"], nudges["kind"] = asleep, FILL  # which changes nothing
            self.apply(nudges, np.zeros(len(self.stocks), np.int64))

    def _cover_stocks(self) -> None:
        self._tables = grown(self._tables, len(self.stocks))
        self._ladders = grown(self._ladders, 2 * len(self.stocks))

    def _make_room(self, stock: int) -> None:
        ladders, tally = self._ladders[2 * stock : 2 * stock + 2], self._tally[0]
        if ladders["count"].max() >= MAX_LEVELS:
            symbol = self.stocks.symbols[stock]
            raise InputError(f"{symbol} has more than {MAX_LEVELS:,} price levels on one side.")
        doubled = 2 * int(self._tables["capacity"][stock]) + FIRST_CAPACITY
        if tally["orders_end"] + doubled > len(self._orders):
            self._orders, tally["orders_end"] = repacked(self._orders, self._tables)
        doubled = 2 * int(ladders["capacity"].max()) + FIRST_CAPACITY
        if tally["levels_end"] + doubled > len(self._levels):
            self._levels, tally["levels_end"] = repacked(self._levels, self._ladders)


@formula
def _fetch(
    update: Any, tables: np.ndarray, orders: np.ndarray, ladders: np.ndarray, levels: np.ndarray
) -> None:
    """Start loading what an update will need. A deep book is far larger than the cache."""
    table = tables[update.stock]
    for probe in (0, 2, 4):
        prefetch(orders, table.start + home(table, update.order_id) + probe)
    if table.wakeful:
        for side in (ASK, BID):
            ladder = ladders[2 * update.stock + side]
            for depth in (1, 5):
                prefetch(levels, ladder.start + ladder.count - depth)


@formula
def _wake(
    table: Any, orders: np.ndarray, ladders: np.ndarray, levels: np.ndarray, stock: int, tally: Any
) -> bool:
    """Build a stock's ladders from its orders, unless there is no room."""
    ladders[2 * stock + ASK].count = ladders[2 * stock + BID].count = 0
    for row in range(table.start, table.start + table.capacity):
        order = orders[row]
        if order.size:
            if not has_room(ladders[2 * stock + order.side], levels, tally):
                return False
            shift(ladders, levels, stock, order, np.int64(order.size))
    return True


@formula
def _clear(table: Any, orders: np.ndarray, ladders: np.ndarray, levels: np.ndarray, at: Any) -> int:
    """Remove one venue's orders, and say how many there were."""
    before, slot = table.count, 0
    while table.count and slot < table.capacity:
        order = orders[table.start + slot]
        if order.size and order.venue == at.venue:
            if table.wakeful:
                shift(ladders, levels, at.stock, order, -np.int64(order.size))
            free(table, orders, slot)
        else:
            slot += 1
    return before - table.count


@formula
def _note(event: Any, update: Any, order: Any, action: int, flux: Any, trade: bool) -> None:
    event.time, event.stock, event.venue = update.time, update.stock, update.venue
    event.order_id, event.price, event.side = order.id, order.price, order.side
    event.action, event.flux, event.trade = action, flux, trade
    event.is_level = update.kind == TOP


@formula
def _mark(event: Any, update: Any, action: int) -> None:
    """A halt or a break in the book. It has no order or quotes, but the buffer's row is reused."""
    event.time, event.stock, event.venue = update.time, update.stock, update.venue
    event.action, event.side, event.trade = action, NO_SIDE, False
    event.is_level = False
    event.order_id = event.price = event.flux = 0
    event.bid = event.bid_size = event.ask = event.ask_size = 0


@formula
def _quote(event: Any, ladders: np.ndarray, levels: np.ndarray) -> None:
    bids, asks = ladders[2 * event.stock + BID], ladders[2 * event.stock + ASK]
    bid = levels[bids.start + bids.count - 1 if bids.count else 0]
    ask = levels[asks.start + asks.count - 1 if asks.count else 0]
    event.bid, event.bid_size, event.ask, event.ask_size = bid.rank, bid.size, -ask.rank, ask.size


@formula
def _show(event: Any, update: Any, ladders: np.ndarray, levels: np.ndarray) -> None:
    """An event of a feed without orders. Without a side, it has that of the nearer quote."""
    _mark(event, update, update.stamp)
    _quote(event, ladders, levels)
    event.is_level, event.price, event.side = True, update.price, update.side
    event.flux = np.int64(update.size) * (1 if update.stamp == ADDED else -1)
    event.trade = update.flags & EXECUTED != 0
    if update.side == NO_SIDE:
        event.side = ASK if update.price - event.bid > event.ask - update.price else BID
    if update.stamp == BY_SIZE:
        quoted = event.bid_size if event.side == BID else event.ask_size
        event.action = DELETED if update.size >= quoted else UPDATED


@formula
def _keep_one_level(events: np.ndarray, old: int) -> None:
    """A best quote that moves is a new level if it is better, else the end of the old level."""
    new = events[old + 1]
    if (new.price > events[old].price) == (new.side == BID):
        events[old] = new


@kernel
def _apply(
    updates: np.ndarray,
    tables: np.ndarray,
    orders: np.ndarray,
    ladders: np.ndarray,
    levels: np.ndarray,
    tallies: np.ndarray,
    events: np.ndarray,
    watched_from: np.ndarray,
) -> int:
    """Apply updates until one needs more room than the arrays have; how many were applied."""
    tally = tallies[0]
    for index in range(len(updates)):
        _fetch(updates[min(index + LOOK_AHEAD, len(updates) - 1)], tables, orders, ladders, levels)
        update = updates[index]
        stock, kind, table = update.stock, update.kind, tables[update.stock]
        watched = update.time >= watched_from[stock]
        if watched:
            if not table.wakeful and not _wake(table, orders, ladders, levels, stock, tally):
                return index
            # It stays awake about as long as waking would take, so sleeping never costs much.
            table.wakeful = 1 + table.count
        elif table.wakeful:
            table.wakeful -= 1
        shown = watched and not update.flags & SILENT
        first_event = tally.events
        if kind >= CLEAR:
            if kind == SHOW:
                if shown:
                    _show(events[first_event], update, ladders, levels)
                    tally.events += 1
            elif kind != CLEAR or _clear(table, orders, ladders, levels, update) > 0:
                action = BREAK if kind == CLEAR else HALTED if kind == HALT else RESUMED
                _mark(events[first_event], update, action)
                tally.events += 1
            continue

        # Every other update takes shares from a known order, then puts a new one in the book.
        puts = kind != REDUCE and kind != FILL and update.side != NO_SIDE
        puts = puts and update.size > 0 and update.price != NO_PRICE
        if puts:
            if table.wakeful and not has_room(ladders[2 * stock + update.side], levels, tally):
                return index
            if 2 * table.count >= table.capacity and not grow_table(table, orders, tally):
                return index
        slot = find(table, orders, update.order_id, update.venue)
        order = orders[table.start + slot]
        if order.size == 0:
            if kind != ADD and kind != TOP and kind != FILL:
                tally.unknown, tally.unknown_at = tally.unknown + 1, tally.unknown_at or update.time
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
                if table.wakeful:
                    shift(ladders, levels, stock, order, -taken)
                if shown:
                    action = UPDATED if order.size else DELETED
                    _note(events[tally.events], update, order, action, -taken, trade)
                    tally.events += 1
                if update.flags & REPLACED and index + 1 < len(updates):
                    # A replace keeps the old order's side, which ITCH does not repeat.
                    updates[index + 1].side = order.side
                    updates[index + 1].flags |= JOINED
            if order.size == 0:
                free(table, orders, slot)
                if puts:
                    slot = find(table, orders, update.order_id, update.venue)
        if puts:
            order = orders[table.start + slot]
            order.id, order.price, order.size = update.order_id, update.price, update.size
            order.venue, order.side, order.stamp = update.venue, update.side, 0
            table.count += 1
            if table.wakeful:
                shift(ladders, levels, stock, order, np.int64(update.size))
            if shown:
                _note(events[tally.events], update, order, ADDED, np.int64(update.size), False)
                tally.events += 1
        if shown:
            if kind == TOP and tally.events == first_event + 2:
                _keep_one_level(events, first_event)
                tally.events -= 1
            # Both halves of a replace show the quotes after the whole of it.
            joined = update.flags & JOINED != 0 and first_event > 0
            for event in range(first_event - joined, tally.events):
                _quote(events[event], ladders, levels)
    return len(updates)
