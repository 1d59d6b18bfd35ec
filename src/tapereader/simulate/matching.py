"""A price-time matching book over several venues, which writes each change to a tape.

All venues share one ladder of price levels. A level's queue is in time order, so each venue's own
orders are too, and the ladder's best levels are the consolidated quotes.
"""

from typing import NamedTuple

import numpy as np

from tapereader.runtime.jit import formula

ADD, DELETE, UPDATE = 0, 1, 2
ASK, BID = 0, 1
NONE = -1

TICK = 100
LEVELS = 8192
# The ladder's two ends hold stub quotes: orders at absurd prices, meant never to trade.
STUB_BID, STUB_ASK = TICK, 1_999_999_900

EVENT = np.dtype(
    [
        ("time", "i8"),  # nanoseconds after midnight
        ("order_id", "i4"),  # from 1, in order of arrival
        ("price", "i4"),  # prices are in ten-thousandths of a dollar
        ("shares", "i4"),  # added or removed, always positive
        ("bid", "i4"),  # best quotes after the event; 0 while that side is empty
        ("ask", "i4"),
        ("bid_size", "i4"),
        ("ask_size", "i4"),
        ("venue", "i1"),
        ("action", "i1"),
        ("side", "i1"),
        ("trade", "?"),
        ("replaces", "?"),  # an add that replaces the order deleted just before it
    ],
    align=True,
)
ORDER = np.dtype(
    [(name, "i4") for name in ("id", "venue", "side", "level", "shares", "ahead", "behind")]
)
LEVEL = np.dtype([(name, "i4") for name in ("first", "last", "shares")])
TOP = np.dtype([("best", "i8", 2), ("floor", "i8"), ("events", "i8"), ("ids", "i8")])


class Book(NamedTuple):
    """Orders by slot, levels by side and height, one record of running values, and the tape."""

    orders: np.ndarray
    levels: np.ndarray
    top: np.ndarray
    tape: np.ndarray


def empty_book(price: float, slots: int, events: int) -> tuple[Book, int]:
    """A book whose ladder surrounds `price` dollars, and the level of that price."""
    ticks = round(price * 10_000 / TICK)
    levels = np.zeros((2, LEVELS), LEVEL)
    levels["first"] = levels["last"] = NONE
    top = np.zeros(1, TOP)
    top["best"] = LEVELS, NONE
    top["floor"] = floor = max(1, ticks - LEVELS // 2)
    return Book(np.zeros(slots, ORDER), levels, top, np.zeros(events, EVENT)), ticks - floor


@formula
def away(side: int) -> int:
    """The direction along the ladder in which a side's prices get worse."""
    return 1 - 2 * side


@formula
def has_quote(book: Book, side: int) -> bool:
    return 0 <= book.top[0].best[side] < LEVELS


@formula
def price_of(book: Book, level: int) -> int:
    if level == 0:
        return STUB_BID
    return STUB_ASK if level == LEVELS - 1 else (book.top[0].floor + level) * TICK


@formula
def write_quotes(book: Book, row: int) -> None:
    event, best = book.tape[row], book.top[0].best
    if has_quote(book, BID):
        event.bid, event.bid_size = price_of(book, best[BID]), book.levels[BID, best[BID]].shares
    if has_quote(book, ASK):
        event.ask, event.ask_size = price_of(book, best[ASK]), book.levels[ASK, best[ASK]].shares


@formula
def write_event(book: Book, slot: int, action: int, shares: int, trade: bool) -> None:
    top, order = book.top[0], book.orders[slot]
    if top.events < len(book.tape):
        event = book.tape[top.events]
        event.order_id, event.venue, event.side = order.id, order.venue, order.side
        event.price, event.shares = price_of(book, order.level), shares
        event.action, event.trade = action, trade
        write_quotes(book, top.events)
    top.events += 1


@formula
def add(book: Book, slot: int, venue: int, side: int, level: int, shares: int) -> None:
    """Put a new order at the back of its level's queue."""
    top, order, queue = book.top[0], book.orders[slot], book.levels[side, level]
    top.ids += 1
    order.id, order.venue, order.side, order.level = top.ids, venue, side, level
    order.shares, order.ahead, order.behind = shares, queue.last, NONE
    if queue.last == NONE:
        queue.first = slot
    else:
        book.orders[queue.last].behind = slot
    queue.last = slot
    queue.shares += shares
    if (level - top.best[side]) * away(side) < 0:
        top.best[side] = level
    write_event(book, slot, ADD, shares, False)


@formula
def reduce(book: Book, slot: int, shares: int, trade: bool) -> None:
    """Cancel or execute some of an order's shares; it keeps its place until none are left."""
    order = book.orders[slot]
    side, queue = order.side, book.levels[order.side, order.level]
    order.shares -= shares
    queue.shares -= shares
    if order.shares == 0:
        if order.ahead == NONE:
            queue.first = order.behind
        else:
            book.orders[order.ahead].behind = order.behind
        if order.behind == NONE:
            queue.last = order.ahead
        else:
            book.orders[order.behind].ahead = order.ahead
        best = book.top[0].best
        while has_quote(book, side) and book.levels[side, best[side]].shares == 0:
            best[side] += away(side)
    write_event(book, slot, UPDATE if order.shares else DELETE, shares, trade)


@formula
def first_on_venue(book: Book, side: int, level: int, venue: int) -> int:
    """The slot of a venue's oldest order at a level, or NONE."""
    slot = book.levels[side, level].first
    while slot != NONE and book.orders[slot].venue != venue:
        slot = book.orders[slot].behind
    return slot


@formula
def execute(book: Book, side: int, venue: int, shares: int) -> None:
    """Fill up to `shares` from a side's best level: on `venue` first, then routed to the others."""
    level = book.top[0].best[side]
    while shares > 0 and book.levels[side, level].shares > 0:
        slot = first_on_venue(book, side, level, venue)
        if slot == NONE:
            slot = book.levels[side, level].first
        filled = min(shares, book.orders[slot].shares)
        reduce(book, slot, filled, True)
        shares -= filled
