"""Nasdaq TotalView-ITCH 5.0 into book updates and closing imbalances."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import partial

import numpy as np

from tapereader.errors import InputError
from tapereader.feeds import updates
from tapereader.feeds.intrinsics import big16, big32, big64, borrowed
from tapereader.feeds.pulses import pulse, signal
from tapereader.feeds.updates import (
    ADD,
    ALL_SHARES,
    ASK,
    BID,
    CROSS,
    EXECUTED,
    HALT,
    IMBALANCE_PULSE,
    NO_PRICE,
    NO_SIDE,
    ORDER_PULSE,
    REDUCE,
    REPLACED,
    RESUME,
    UNWANTED,
    FeedChunk,
    FeedStocks,
)
from tapereader.feeds.vendors.source import File, Source
from tapereader.feeds.vendors.venues import XBOS, XNAS, XPSX
from tapereader.market import calendar
from tapereader.market.calendar import DAY, MAX_DISORDER
from tapereader.runtime.jit import kernel

TICK = updates.DOLLAR // 10_000
SIMULATED_SYMBOL = b"SIMULATE"  # a test symbol in the directory marks our simulator's files

LENGTHS = {
    **{"S": 12, "R": 39, "H": 25, "Y": 20, "L": 26, "V": 35, "W": 12, "K": 28, "J": 35, "h": 21},
    **{"A": 36, "F": 40, "E": 31, "C": 36, "X": 23, "D": 19, "U": 35},
    **{"P": 44, "Q": 40, "B": 19, "I": 50, "N": 20, "O": 48},
}
# For each message that changes an order: its update, flags, and the offset of its shares.
ORDER_MESSAGES = {
    "A": (ADD, 0, 20),
    "F": (ADD, 0, 20),
    "E": (REDUCE, EXECUTED, 19),
    "C": (REDUCE, EXECUTED, 19),  # the book loses shares at the order's price, not the printed one
    "X": (REDUCE, 0, 19),
    "D": (REDUCE, 0, 0),
    "U": (REDUCE, REPLACED, 0),
}
SYMBOL_OFFSETS = {"R": 11, "H": 11, "h": 11, "A": 24, "F": 24, "I": 28}

# The same by type byte. Looking a layout up is faster than branching on a type that is random.
LAYOUT = np.zeros(
    256, [(name, "u1") for name in ("length", "order", "kind", "flags", "shares_at", "symbol_at")]
)
for _type, _length in LENGTHS.items():
    _order = (_type in ORDER_MESSAGES, *ORDER_MESSAGES.get(_type, (0, 0, 0)))
    LAYOUT[ord(_type)] = (_length, *_order, SYMBOL_OFFSETS.get(_type, 0))

REPLACE, IMBALANCE, DIRECTORY, TRADING_ACTION, OPERATIONAL_HALT, CROSS_TRADE, SYSTEM = b"UIRHhQS"
BUY, SELL, NEITHER, CLOSING, TRADING = b"BSNCT"
END_OF_MESSAGES = ord("C")
NASDAQ_TIERS = b"QGS"  # the directory's other market categories are other exchanges
MARKET_CODES = {XNAS: ord("Q"), XBOS: ord("B"), XPSX: ord("X")}

LISTING = np.dtype([("symbol", "i8"), ("stock", "i8")])
UNLISTED = -2
CURSOR = np.dtype(
    [
        *updates.CURSOR.descr,
        *((name, "i8") for name in ("midnight", "venue", "market", "has_ended")),
    ]
)
NEEDS_BYTES, NEW_LISTING, WRONG_LENGTH, WRONG_TIME = range(4)

_NAMES = (
    r"(?<!\d)(?P<month>\d\d)(?P<day>\d\d)(?P<year>20\d\d)\.NASDAQ_ITCH",
    r"S(?P<month>\d\d)(?P<day>\d\d)(?P<year>\d\d)-v50",
    r"(?<!\d)(?P<year>20\d\d)[-_]?(?P<month>\d\d)[-_]?(?P<day>\d\d)(?!\d)",
    r"(?<!\d)(?P<month>\d\d)(?P<day>\d\d)(?P<year>20\d\d)(?!\d)",
)


def date_in_name(name: str) -> date | None:
    """The day of an ITCH file, which its messages do not state.

    >>> [str(date_in_name(name)) for name in ("01302020.NASDAQ_ITCH50.gz", "S112825-v50.txt")]
    ['2020-01-30', '2025-11-28']
    """
    for pattern in _NAMES:
        found = re.search(pattern, name, re.IGNORECASE)
        if found:
            try:
                return date(2000 + int(found["year"][-2:]), int(found["month"]), int(found["day"]))
            except ValueError:
                continue
    return None


def recognises(file: File) -> bool:
    """Whether the file starts with a length prefix that an ITCH message could have."""
    head = file.head
    return len(head) > 2 and head[0] == 0 and bool(head[1] or LAYOUT[head[2]]["length"])


def describe(files: Sequence[File], day: date | None) -> list[Source]:
    """`day` overrules the name of a single file."""
    overruling = day if len(files) == 1 else None
    return [_describe(file, overruling or date_in_name(file.name) or day) for file in files]


def _describe(file: File, day: date | None) -> Source:
    if day is None:
        raise InputError(f"{file}: ITCH has no date inside, and the name has none. Give --date.")
    venue = XNAS
    market = re.search(r"(?<![A-Z])(BX|PSX)_ITCH|V50[-_.](BX|PSX)(?![A-Z])", file.name.upper())
    if market:
        venue = XBOS if "BX" in market.groups() else XPSX
    start = calendar.midnight(day)
    simulated = SIMULATED_SYMBOL in file.head
    return Source(file, "itch", "everything", start, start + DAY, venue, simulated=simulated)


def read(
    source: Source, stocks: FeedStocks, counts: Counter[str], size: int
) -> Iterator[FeedChunk]:
    listings = np.zeros(1 << 16, LISTING)
    listings["stock"] = UNLISTED
    cursors = np.zeros(1, CURSOR)
    cursor = cursors[0]
    cursor["midnight"], cursor["clock"], cursor["venue"] = source.start, source.start, source.venue
    cursor["market"] = MARKET_CODES[source.venue]
    passed, rest, decoded = 0, b"", FeedChunk(source.start)
    with ThreadPoolExecutor(1) as thread:
        for chunk in source.file.chunks(size):
            data = np.frombuffer(rest + chunk, np.uint8)
            most = len(data) // 18 + 2
            buffers = updates.buffers(most, len(data) // LENGTHS["I"] + 1, most)
            decode = partial(_decode, data, LAYOUT, listings, *buffers, cursors)
            # This chunk is decoded while the caller works on the one before.
            decoding = thread.submit(decode)
            yield decoded
            stop = decoding.result()
            while stop:
                at = int(cursor["at"])
                message = data[at : at + 2 + max(LENGTHS.values())].tobytes()
                problem = _problem(stop, message) or _list(message, listings, stocks, counts)
                if problem:
                    raise InputError(f"{source.file}, byte {passed + at:,}: {problem}.")
                stop = decode()
            passed, rest = passed + int(cursor["at"]), data[cursor["at"] :].tobytes()
            decoded = updates.take_decoded(cursors, buffers, counts)
    yield decoded
    if rest not in (b"", b"\0\0"):  # a length of zero may close a session
        raise InputError(
            f"{source.file}, byte {passed:,}: the file ends inside a message, so it was cut short."
        )
    close = calendar.close(calendar.local_date(source.start + DAY // 2))
    counts["files_cut_short"] += int(not cursor["has_ended"] and cursor["clock"] < close)


def _problem(stop: int, message: bytes) -> str | None:
    length, letter = int.from_bytes(message[:2]), chr(message[2])
    if stop == WRONG_TIME:
        return "the time is past midnight or runs backwards; the file is corrupt or not one day"
    if stop == WRONG_LENGTH and letter in LENGTHS:
        return (
            f"a message of type {letter} has {length} bytes, not {LENGTHS[letter]}; "
            "the file is corrupt or not ITCH 5.0"
        )
    if stop == WRONG_LENGTH:
        return f"a message of unknown type {letter!r} has no length, so it cannot be skipped"
    return None


def _list(
    message: bytes, listings: np.ndarray, stocks: FeedStocks, counts: Counter[str]
) -> str | None:
    """Tie a message's stock locate to its symbol, or say why that cannot be."""
    body = message[2:]
    listing = listings[int.from_bytes(body[1:3])]
    padded = body[LAYOUT[body[0]]["symbol_at"] :][:8]
    if not re.fullmatch(rb"[!-~][ -~]*\0*", padded):
        return f"the symbol {padded!r} is not text; the file is corrupt"
    symbol = padded.rstrip(b" \0").decode()
    if listing["stock"] != UNLISTED and body[0] != DIRECTORY:
        return f"{symbol} has the stock locate of another symbol; the file is corrupt"
    # Nasdaq sends made-up orders for its test symbols, such as ZVZZT, all day.
    is_test = body[0] == DIRECTORY and body[29:30] == b"T" and stocks.wanted is None
    counts["test_symbols"] += (is_test or stocks.is_test(symbol)) and padded != SIMULATED_SYMBOL
    if body[0] == DIRECTORY and body[19:20] != b" ":
        stocks.is_on_nasdaq[symbol] = body[19] in NASDAQ_TIERS
    listing["symbol"] = int.from_bytes(padded)
    listing["stock"] = UNWANTED if is_test else stocks.number(symbol)
    return None


@kernel
def _decode(
    data: np.ndarray,
    layouts: np.ndarray,
    listings: np.ndarray,
    changes: np.ndarray,
    imbalances: np.ndarray,
    signals: np.ndarray,
    cursors: np.ndarray,
) -> int:
    """Decode from the cursor on, until the bytes run out or a message needs Python."""
    data, signals, cursor = borrowed(data), borrowed(signals), cursors[0]
    at, count, messages = cursor.at, cursor.updates, cursor.messages
    now, stop = cursor.clock - cursor.midnight, NEEDS_BYTES
    while at + 3 <= len(data):
        body = at + 2
        length, letter = big16(data, at), data[body]
        layout = layouts[letter]
        if length != layout.length or length == 0:
            if length == 0:
                length = layout.length
            elif layout.order or layout.symbol_at:
                length = 0
            if length == 0:
                stop = WRONG_LENGTH
                break
        if body + length > len(data):
            break
        if length != layout.length:
            cursor.unknown_messages += 1
            at, messages = body + length, messages + 1
            continue

        time = big64(data, body + 3) & 0xFFFF_FFFF_FFFF
        if time >= DAY or time < now - MAX_DISORDER:
            stop = WRONG_TIME
            break
        locate = big16(data, body + 1)
        listing = listings[locate]
        stock = listing.stock
        is_new = (big64(data, body + layout.symbol_at) != listing.symbol) | (stock == UNLISTED)
        if is_new & (layout.symbol_at != 0):
            stop = NEW_LISTING
            break
        at, now, messages = body + length, max(now, time), messages + 1

        change = changes[count]
        change.time, change.stock, change.venue = cursor.midnight + now, stock, cursor.venue
        change.stamp = 0
        if layout.order:
            pulse(cursor, signals, ORDER_PULSE, change.time, locate)
            if stock < 0:
                cursor.unknown_orders += stock == UNLISTED
                continue
            change.kind, change.flags = layout.kind, layout.flags
            change.order_id = big64(data, body + 11)
            change.size = big32(data, body + layout.shares_at) | ALL_SHARES * (
                layout.shares_at == 0
            )
            # Only an add has a side and a price. Other messages' bytes land here, unused.
            adds = layout.kind == ADD
            change.side = BID if data[body + 19 * adds] == BUY else ASK
            change.price = big32(data, body + 32 * adds) * TICK or NO_PRICE
            count += 1
            if letter == REPLACE:
                changes[count] = change
                new = changes[count]
                new.kind, new.flags, new.side = ADD, 0, NO_SIDE
                new.order_id, new.size = big64(data, body + 19), big32(data, body + 27)
                new.price = big32(data, body + 31) * TICK or NO_PRICE
                count += 1
        elif letter == IMBALANCE and data[body + 48] == CLOSING and cursor.venue == XNAS:
            cursor.closing_imbalances += 1
            pulse(cursor, signals, IMBALANCE_PULSE, change.time, locate)
            if stock >= 0:
                row, direction = imbalances[cursor.imbalances], data[body + 27]
                row.time, row.stock = change.time, stock
                row.direction = np.int64(direction == BUY) - np.int64(direction == SELL)
                computed = row.direction != 0 or direction == NEITHER
                row.paired = big64(data, body + 11)
                row.unpaired = big64(data, body + 19) if computed else np.nan
                row.far, row.near = big32(data, body + 36) * TICK, big32(data, body + 40) * TICK
                row.reference = big32(data, body + 44) * TICK
                cursor.imbalances += 1
        elif letter == CROSS_TRADE:
            if stock >= 0 and data[body + 39] == CLOSING and cursor.venue == XNAS:
                cross = signal(cursor, signals, CROSS, change.time)
                cross.stock, cross.shares = stock, big64(data, body + 11)
                cross.price = big32(data, body + 27) * TICK
        elif letter == SYSTEM:
            cursor.has_ended |= data[body + 11] == END_OF_MESSAGES
        elif stock >= 0 and (
            letter == TRADING_ACTION
            or (letter == OPERATIONAL_HALT and data[body + 19] == cursor.market)
        ):
            state = data[body + 19 + (letter == OPERATIONAL_HALT)]
            change.kind, change.flags, change.order_id = RESUME if state == TRADING else HALT, 0, 0
            change.price, change.size, change.side = 0, 0, NO_SIDE
            count += 1
    cursor.at, cursor.updates, cursor.messages = at, count, messages
    cursor.clock = cursor.midnight + now
    return stop
