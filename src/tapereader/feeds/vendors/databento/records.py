"""Databento's binary records into book updates and closing imbalances.

DBN files, exports and live records all come through here, as bytes. Only statistics and definitions
changed their layout between DBN versions 1 and 3.
"""

from typing import Any

import numpy as np

from tapereader.feeds import updates
from tapereader.feeds.intrinsics import borrowed, little16, little32, little64
from tapereader.feeds.pulses import pulse, signal
from tapereader.feeds.updates import (
    ADD,
    ADDED,
    ALL_SHARES,
    ASK,
    BID,
    BY_SIZE,
    CLEAR,
    CROSS,
    DELETED,
    EXECUTED,
    FILL,
    HALT,
    IMBALANCE_PULSE,
    LOST_QUOTES,
    MODIFY,
    NO_PRICE,
    NO_SIDE,
    ORDER_PULSE,
    QUOTE_PULSE,
    REDUCE,
    REPLACED,
    RESUME,
    SHOW,
    SILENT,
    TOP,
    UPDATED,
)
from tapereader.feeds.vendors.venues import XNAS
from tapereader.market.calendar import DAY, LAST_TIME, MAX_DISORDER
from tapereader.runtime.jit import formula, kernel

MBO, MBP_1, MBP_10, BBO_1S, IMBALANCE, STATUS, STATISTICS = 160, 1, 10, 195, 20, 18, 24
DEFINITION, ERROR, SYMBOL_MAPPING, SYSTEM = 19, 21, 22, 23
TOP_OF_BOOK_FLAG, SNAPSHOT_FLAG, BAD_BOOK_FLAG = 64, 32, 4
CLOSE_PRICE = 11  # the statistic that holds the closing cross
HEADER_BYTES, MBO_BYTES, MBP_BYTES = 16, 56, 80

# By record type: its least length, and the offset of ts_recv. Zero for types that we skip.
LAYOUT = np.zeros(256, [("length", "i8"), ("time_at", "i8")])
LAYOUT[[MBP_1, MBP_10, BBO_1S]] = (MBP_BYTES, 32)
LAYOUT[[MBO, IMBALANCE, STATUS, STATISTICS]] = [(MBO_BYTES, 40), (112, 16), (40, 16), (64, 16)]

NO_CHANGE = 255
KIND_OF_ACTION = np.full(256, NO_CHANGE, np.uint8)
KIND_OF_ACTION[list(b"ACMFR")] = ADD, REDUCE, MODIFY, FILL, CLEAR
SIDE_OF = np.full(256, NO_SIDE, np.uint8)
SIDE_OF[list(b"AB")] = ASK, BID
ADD_ACTION, CANCEL_ACTION, TRADE_ACTION, CLOSING, YES = b"ACTCY"
QUOTING, TRADING, HALTED, SUSPENDED = 3, 7, 8, 10  # status actions; 9 is a pause

CURSOR = np.dtype(
    [
        *updates.CURSOR.descr,
        *((name, "i8") for name in ("day", "end", "quote_type", "shows", "other_imbalances")),
        ("is_execution", "i8"),  # the next record is the cancel that a trade caused
    ]
)
# Which top-of-book records are events.
SHOWS_NOTHING, SHOWS_LEVELS, SHOWS_TRADES = range(3)
NEEDS_BYTES, NEW_INSTRUMENT, NEW_DAY, NOTICE, WRONG_LENGTH, WRONG_TIME = range(6)
UNNAMED = -2


@formula
def _place(instruments: np.ndarray, instrument: int) -> int:
    """The last place whose id is not above this one, found without a branch to mispredict."""
    place, span = 0, len(instruments)
    while span > 1:
        half = span >> 1
        place += half * (instruments[np.uint64(place + half)] <= instrument)
        span -= half
    return place


@formula
def _is_replace(data: np.ndarray, cancel: int, add: int) -> bool:
    """Whether a cancel and the next record came from one message of the exchange."""
    return (
        data[add + 1] == MBO
        and data[add + 38] == ADD_ACTION
        and little32(data, add + 52) == little32(data, cancel + 52)  # sequence
        and little64(data, add) == little64(data, cancel)  # publisher and instrument
        and little64(data, add + 40) == little64(data, cancel + 40)  # ts_recv
        and data[add + 39] == data[cancel + 39]  # side
    )


@formula
def _read_order(data: np.ndarray, at: int, change: Any) -> None:
    change.kind, change.side = KIND_OF_ACTION[data[at + 38]], SIDE_OF[data[at + 39]]
    change.order_id, change.price = little64(data, at + 16), little64(data, at + 24)
    change.size = little32(data, at + 32)
    change.flags = SILENT if data[at + 36] & SNAPSHOT_FLAG else 0
    # CME sends a fill and its cancel in different packets, but with one ts_event.
    change.stamp = 1 + np.uint64(little64(data, at + 8)) % np.uint64(251)
    if data[at + 36] & TOP_OF_BOOK_FLAG and change.kind == ADD:
        change.kind, change.order_id = TOP, change.side


@formula
def _show_trade(change: Any, aggressor: int) -> None:
    change.kind, change.flags, change.stamp = SHOW, EXECUTED, BY_SIZE
    change.side = NO_SIDE if aggressor == NO_SIDE else 1 - aggressor


@formula
def _read_quotes(data: np.ndarray, at: int, bid: Any, ask: Any) -> None:
    bid.order_id, bid.side, ask.order_id, ask.side = BID, BID, ASK, ASK
    bid.price, ask.price = little64(data, at + 48), little64(data, at + 56)
    bid.size, ask.size = little32(data, at + 64), little32(data, at + 68)


@formula
def _next_action(data: np.ndarray, at: int, after: int) -> int:
    """The action of the next top-of-book record if it came from the same message, else 0."""
    if after + MBP_BYTES > len(data) or little64(data, after) != little64(data, at):
        return 0
    is_same = little32(data, after + 44) == little32(data, at + 44)  # sequence
    return (
        data[after + 28] if is_same and little64(data, after + 32) == little64(data, at + 32) else 0
    )


@formula
def _read_level(
    data: np.ndarray, at: int, after: int, change: Any, cursor: Any, has_all_trades: bool
) -> bool:
    """Make an event of a top-of-book record, and say whether it is one."""
    action, side = data[at + 28], SIDE_OF[data[at + 29]]
    change.kind, change.flags, change.side = SHOW, 0, side
    change.price, change.size = little64(data, at + 16), little32(data, at + 24)
    was_execution, cursor.is_execution = cursor.is_execution, False
    if data[at + 30] & SNAPSHOT_FLAG or change.price == NO_PRICE or change.size == 0:
        return False
    if action == TRADE_ACTION:
        # An execution is a trade and then a cancel, which has the quotes after it.
        cursor.is_execution = _next_action(data, at, after) == CANCEL_ACTION
        _show_trade(change, side)
        return not cursor.is_execution and (side != NO_SIDE or has_all_trades)
    change.stamp = ADDED if action == ADD_ACTION else DELETED
    if was_execution:
        is_left = change.price == little64(data, at + 48) or change.price == little64(data, at + 56)
        change.flags, change.stamp = EXECUTED, UPDATED if is_left else DELETED
    return action in (ADD_ACTION, CANCEL_ACTION)


@formula
def _read_cross(data: np.ndarray, at: int, after: int) -> int:
    """The shares of a closing cross; -1 for any other statistic."""
    if after - at >= 80:  # version 3 widened the quantity
        kind, shares, undefined = little16(data, at + 56), little64(data, at + 40), NO_PRICE
    else:
        kind, shares, undefined = little16(data, at + 52), little32(data, at + 40), 2**31 - 1
    return shares if kind == CLOSE_PRICE and shares < undefined else -1


@formula
def _read_imbalance(data: np.ndarray, at: int, row: Any) -> None:
    row.reference, row.near = little64(data, at + 24), little64(data, at + 40)
    row.far, side = little64(data, at + 48), SIDE_OF[data[at + 105]]
    paired, unpaired = little32(data, at + 88), little32(data, at + 92)
    row.paired = np.nan if paired == ALL_SHARES else paired
    row.unpaired = np.nan if unpaired == ALL_SHARES else unpaired
    row.direction = np.int64(side == BID) - np.int64(side == ASK)


@kernel
def decode(
    data: np.ndarray,
    whole: bool,
    instruments: np.ndarray,
    numbers: np.ndarray,
    venue_of: np.ndarray,
    is_stock_exchange: np.ndarray,
    is_top_of_book: np.ndarray,
    changes: np.ndarray,
    imbalances: np.ndarray,
    signals: np.ndarray,
    cursors: np.ndarray,
) -> int:
    """Decode from the cursor on, until the bytes run out or a record needs Python."""
    data, instruments, signals = borrowed(data), borrowed(instruments), borrowed(signals)
    cursor = cursors[0]
    while cursor.at + HEADER_BYTES <= len(data):
        at = cursor.at
        after, record_type = at + 4 * np.int64(data[at]), data[at + 1]
        layout = LAYOUT[record_type]
        if after - at < max(layout.length, HEADER_BYTES):
            return WRONG_LENGTH
        if after > len(data):
            break
        if ERROR <= record_type <= SYSTEM or record_type == DEFINITION:
            return NOTICE
        if layout.length == 0:
            cursor.at, cursor.messages = after, cursor.messages + 1
            cursor.unknown_messages += 1
            continue
        is_cancel = record_type == MBO and KIND_OF_ACTION[data[at + 38]] == REDUCE
        sees_next = after + (MBP_BYTES if cursor.shows else MBO_BYTES) <= len(data)
        if (is_cancel or cursor.shows) and not sees_next and not whole:
            break

        time = little64(data, at + layout.time_at)
        is_late = cursor.end and time < cursor.clock - MAX_DISORDER
        if is_late or not 0 <= time < (cursor.end or LAST_TIME):
            return WRONG_TIME
        now = max(cursor.clock, time)
        if now // DAY != cursor.day:
            cursor.day = now // DAY
            return NEW_DAY
        place = _place(instruments, little32(data, at + 4))
        if instruments[place] != little32(data, at + 4):
            return NEW_INSTRUMENT
        cursor.at, cursor.clock, cursor.messages = after, now, cursor.messages + 1
        stock, publisher = numbers[place], little16(data, at + 2)
        venue = venue_of[publisher]
        is_closing = record_type == IMBALANCE and data[at + 104] == CLOSING
        if is_closing and venue != XNAS:
            # NYSE's fields have the same names, but other meanings.
            cursor.other_imbalances += 1
            continue
        if is_closing:
            cursor.closing_imbalances += 1
            pulse(cursor, signals, IMBALANCE_PULSE, now, instruments[place])
        is_quote = record_type != IMBALANCE and record_type != STATUS and record_type != STATISTICS
        if is_quote and cursor.quote_type == 0:
            cursor.quote_type = record_type
        if record_type == cursor.quote_type and cursor.shows != SHOWS_TRADES:
            flags = data[at + (36 if record_type == MBO else 30)]
            if flags & TOP_OF_BOOK_FLAG:
                is_top_of_book[publisher] = True
            if flags & BAD_BOOK_FLAG:
                signal(cursor, signals, LOST_QUOTES, now)
            else:
                kind = ORDER_PULSE if record_type == MBO else QUOTE_PULSE
                pulse(cursor, signals, kind, now, instruments[place])
        if stock < 0:
            cursor.messages_without_symbol += stock == UNNAMED
            continue

        change = changes[cursor.updates]
        change.time, change.stock, change.venue = now, stock, venue
        change.order_id = change.price = change.size = change.flags = change.stamp = 0
        change.side = NO_SIDE
        if record_type == IMBALANCE:
            if is_closing:
                row = imbalances[cursor.imbalances]
                row.time, row.stock = now, stock
                _read_imbalance(data, at, row)
                cursor.imbalances += 1
        elif record_type == STATISTICS:
            shares = _read_cross(data, at, after)
            if venue == XNAS and shares >= 0:
                cross = signal(cursor, signals, CROSS, now)
                cross.stock, cross.price, cross.shares = stock, little64(data, at + 32), shares
        elif record_type == STATUS:
            action = little16(data, at + 24)
            trading = action == TRADING or data[at + 30] == YES
            halted = HALTED <= action <= SUSPENDED or (action == QUOTING and not trading)
            change.kind = HALT if halted else RESUME
            cursor.updates += halted or trading
        elif cursor.quote_type != record_type:
            # Quotes from a second schema would count each share twice.
            cursor.unknown_messages += 1
        elif record_type == MBO:
            _read_order(data, at, change)
            if (
                is_cancel
                and sees_next
                and is_stock_exchange[venue]
                and _is_replace(data, at, after)
            ):
                change.flags |= REPLACED
            if data[at + 38] == TRADE_ACTION and is_top_of_book[publisher]:
                _show_trade(change, change.side)  # there is no order whose fill could show it
            cursor.updates += change.kind != NO_CHANGE
        else:
            change.kind, change.flags = TOP, SILENT
            bid, ask, event = change, changes[cursor.updates + 1], changes[cursor.updates + 2]
            changes[cursor.updates + 1] = changes[cursor.updates + 2] = change
            # Both halves of a replace show the quotes after the whole of it.
            is_replace = (
                data[at + 28] == CANCEL_ACTION and _next_action(data, at, after) == ADD_ACTION
            )
            _read_quotes(data, after if is_replace else at, bid, ask)
            cursor.updates += 2
            if cursor.shows == SHOWS_TRADES:
                # Other venues' quotes are as old as their last trades, so these replace them all.
                bid.venue = ask.venue = 0
            if cursor.shows:
                has_all_trades = cursor.shows == SHOWS_TRADES or is_top_of_book[publisher]
                cursor.updates += _read_level(data, at, after, event, cursor, has_all_trades)
    return NEEDS_BYTES
