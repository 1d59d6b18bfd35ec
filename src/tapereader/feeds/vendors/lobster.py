"""LOBSTER's message and order book files into events. Quotes come from the book file."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np

from tapereader.errors import InputError
from tapereader.feeds import updates
from tapereader.feeds.book.order_book import OrderBook
from tapereader.feeds.intrinsics import borrowed
from tapereader.feeds.updates import (
    ADD,
    ADDED,
    ALL_SHARES,
    ASK,
    BID,
    DELETED,
    EXECUTED,
    FILL,
    HALTED,
    REDUCE,
    RESUMED,
    SILENT,
    UPDATED,
    FeedChunk,
    FeedStocks,
)
from tapereader.feeds.vendors import lobster_csv
from tapereader.feeds.vendors.source import File, Source
from tapereader.feeds.vendors.venues import XNAS
from tapereader.market import calendar
from tapereader.runtime.jit import kernel

NAME = re.compile(
    r"(?P<ticker>.+)_(?P<day>\d{4}-\d\d-\d\d)(_(?P<start>\d{1,8})_(?P<end>\d{1,8}))?"
    r"_(?P<kind>message|orderbook)_(?P<level>\d+)\.csv(\.gz|\.zst)?",
    re.IGNORECASE,
)
NEW, PARTIAL_CANCEL, DELETE, EXECUTION, HIDDEN, CROSS, HALT = range(1, 8)
EMPTY_LEVEL = 9_999_999_999
TICK = updates.DOLLAR // 10_000

_PRICE, _SHARES = (-EMPTY_LEVEL, EMPTY_LEVEL, 0), (0, ALL_SHARES, 0)
MESSAGE = {
    "time": (0, calendar.DAY, 9),
    "type": (0, 255, 0),
    "order id": (1 - 2**63, 2**63 - 1, 0),  # a cross has a negative one
    "shares": _SHARES,
    "price": _PRICE,
    "direction": (-1, 1, 0),
}
QUOTES = {"ask price": _PRICE, "ask size": _SHARES, "bid price": _PRICE, "bid size": _SHARES}
TIME, TYPE, ORDER_ID, SHARES, PRICE, DIRECTION = range(len(MESSAGE))
ASK_PRICE, ASK_SIZE, BID_PRICE, BID_SIZE = range(len(QUOTES))


def recognises(file: File) -> bool:
    return bool(NAME.fullmatch(file.name))


def describe(files: Sequence[File], day: date | None) -> list[Source]:
    """Match each message file with its order book file, which may lie beside it unnamed."""
    by_name = {_plain_name(file.name): file for file in files}

    def partner(file: File, kind: str) -> File:
        name = re.sub("_(message|orderbook)_", f"_{kind}_", file.name, flags=re.IGNORECASE)
        if name.lower() == file.name.lower():
            return file
        found = by_name.get(_plain_name(name), file.sibling(name))
        if not found.exists():
            raise InputError(f"{file} is without its partner, {name}.")
        return found

    messages = dict.fromkeys(partner(file, "message") for file in files)
    return [_describe(file, partner(file, "orderbook")) for file in messages]


def _plain_name(name: str) -> str:
    return name.lower().rpartition(".csv")[0]


def _describe(messages: File, book: File) -> Source:
    name = NAME.fullmatch(messages.name)
    assert name
    midnight = calendar.midnight(calendar.parse_date(name["day"], f"the day of {messages}"))
    hours = name["start"] or 0, name["end"] or calendar.DAY
    start, end = (min(int(ms) * 10**6, calendar.DAY - 1) for ms in hours)
    where = midnight + start, midnight + end, XNAS, str(int(name["level"]))
    symbols = frozenset([name["ticker"]])
    return Source(messages, "lobster", "events", *where, symbols=symbols, companions=(book,))


def read(
    source: Source, stocks: FeedStocks, counts: Counter[str], size: int
) -> Iterator[FeedChunk]:
    stock, orders, latest, done = stocks.number(min(source.symbols or ())), OrderBook(stocks), 0, 0
    if stock == updates.UNWANTED:
        counts["test_symbols"] += 1
        return
    midnight = calendar.midnight(calendar.local_date(source.start))
    for messages, quotes in _aligned(source.file, source.companions[0]):
        backwards = np.diff(messages[:, TIME], prepend=latest) < -calendar.SECOND
        if backwards.any():
            row = done + 1 + backwards.argmax()
            raise InputError(f"{source.file}, row {row:,}: time runs back.")
        latest, done = int(messages[-1, TIME]), done + len(messages)
        events = np.empty(len(messages), updates.EVENT)
        changes = np.empty(len(messages), updates.UPDATE)
        count = _translate(messages, quotes, stock, midnight, events, changes)
        executions = orders.apply(changes[:count], np.zeros(len(stocks), np.int64))
        events["action"][executions["time"][executions["action"] == UPDATED]] = UPDATED
        unknown = np.count_nonzero((messages[:, TYPE] < NEW) | (messages[:, TYPE] > HALT))
        counts.update(messages=len(messages), unknown_messages=int(unknown))
        counts["unknown_orders"] += orders.take_unknown_orders()
        yield FeedChunk(midnight + min(latest, calendar.DAY - 1), events=events[:count])


def _aligned(message_file: File, book_file: File) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """As many rows of the one file as of the other."""
    message_chunks = lobster_csv.read(message_file, MESSAGE)
    quote_chunks = filter(len, lobster_csv.read(book_file, QUOTES))
    done, surplus, quotes = 0, 0, np.zeros(0)
    for messages in message_chunks:
        while len(messages):
            quotes = quotes if len(quotes) else next(quote_chunks, quotes)
            rows = min(len(messages), len(quotes))
            if not rows:
                break
            yield messages[:rows], quotes[:rows]
            done, messages, quotes = done + rows, messages[rows:], quotes[rows:]
        surplus += len(messages)
    surplus_quotes = len(quotes) + sum(map(len, quote_chunks))
    if surplus_quotes or surplus:
        raise InputError(
            f"{message_file} has {done + surplus:,} rows but {book_file} has "
            f"{done + surplus_quotes:,}. They must match row by row: one is cut short or from "
            "another request."
        )


@kernel
def _translate(
    messages: np.ndarray,
    quotes: np.ndarray,
    stock: int,
    midnight: int,
    events: np.ndarray,
    changes: np.ndarray,
) -> int:
    """Write the events, with every execution as a delete, and say how many there are.

    `changes` lets a book find the executions that leave shares. It only counts shares, so all are
    at one price, and their time is their event's place.
    """
    messages, quotes, count = borrowed(messages), borrowed(quotes), 0
    for row in range(len(messages)):
        message, quote = messages[row], quotes[row]
        kind, shares = message[TYPE], message[SHARES]
        if not (NEW <= kind <= EXECUTION or kind == HALT):
            continue
        event, change = events[count], changes[count]
        event.time, event.stock, event.venue = midnight + message[TIME], stock, XNAS
        event.order_id, event.price = message[ORDER_ID], message[PRICE] * TICK
        event.side, event.trade = BID if message[DIRECTION] == 1 else ASK, kind == EXECUTION
        event.action = ADDED if kind == NEW else UPDATED if kind == PARTIAL_CANCEL else DELETED
        event.flux, event.is_level = shares if kind == NEW else -shares, False
        event.bid, event.ask = quote[BID_PRICE] * TICK, quote[ASK_PRICE] * TICK
        event.bid_size = quote[BID_SIZE] * (abs(quote[BID_PRICE]) != EMPTY_LEVEL)
        event.ask_size = quote[ASK_SIZE] * (abs(quote[ASK_PRICE]) != EMPTY_LEVEL)

        change.time, change.stock, change.order_id = count, stock, event.order_id
        change.price = change.venue = change.side = change.stamp = 0
        change.kind = ADD if kind == NEW else REDUCE
        change.size = ALL_SHARES if kind == DELETE else shares
        change.flags = EXECUTED if event.trade else SILENT
        if kind == HALT:
            event.action, change.kind = RESUMED if message[PRICE] == 1 else HALTED, FILL
        count += 1
    return count
