"""LOBSTER's message and order book files into events. Quotes come from the book file."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

import numpy as np

from tapereader.errors import InputError
from tapereader.feeds import updates
from tapereader.feeds.book.order_book import Book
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
    Stocks,
)
from tapereader.feeds.vendors import lobster_rows
from tapereader.feeds.vendors.source import File, Source
from tapereader.feeds.vendors.venues import NASDAQ
from tapereader.market import calendar
from tapereader.runtime.jit import lean_kernel

NAME = re.compile(
    r"(?P<ticker>.+)_(?P<day>\d{4}-\d\d-\d\d)_(?P<start>\d{1,8})_(?P<end>\d{1,8})"
    r"_(?P<part>message|orderbook)_(?P<level>\d+)\.csv(\.gz|\.zst)?",
    re.IGNORECASE,
)
NEW, PARTIAL_CANCEL, DELETE, EXECUTION, HIDDEN, CROSS, HALT = range(1, 8)
EMPTY_LEVEL = 9_999_999_999
TICK = updates.DOLLAR // 10_000

_PRICE, _SHARES = (-EMPTY_LEVEL, EMPTY_LEVEL, 0), (0, ALL_SHARES, 0)
MESSAGE = {
    "time": (0, calendar.DAY, 9),
    "type": (0, 255, 0),
    "order id": (-1, 2**63 - 1, 0),
    "shares": _SHARES,
    "price": _PRICE,
    "direction": (-1, 1, 0),
}
QUOTES = {"ask price": _PRICE, "ask size": _SHARES, "bid price": _PRICE, "bid size": _SHARES}
TIME, TYPE, ORDER_ID, SHARES, PRICE, DIRECTION = range(len(MESSAGE))
ASK_PRICE, ASK_SIZE, BID_PRICE, BID_SIZE = range(len(QUOTES))


def pair_up(files: Sequence[File]) -> list[Source]:
    """Match each message file with its order book file."""
    pairs: dict[tuple[str, ...], dict[str, list[File]]] = {}
    for file in files:
        name = NAME.fullmatch(file.name)
        assert name
        key = name.group("ticker", "day", "start", "end", "level")
        pairs.setdefault(key, {}).setdefault(name["part"].lower(), []).append(file)
    sources = []
    for (ticker, day, start, end, level), parts in pairs.items():
        if missing := {"message", "orderbook"} - set(parts):
            partner = f"{ticker}_{day}_{start}_{end}_{missing.pop()}_{level}.csv"
            raise InputError(f"{next(iter(parts.values()))[0]} is without its partner, {partner}.")
        for message in parts["message"]:
            midnight = calendar.midnight(calendar.parse_date(day, f"the day of {message}"))
            first, last = (midnight + min(int(ms) * 10**6, calendar.DAY - 1) for ms in (start, end))
            source = Source(message, "lobster", "orders", first, last, NASDAQ, str(int(level)))
            book = parts["orderbook"][0]
            sources.append(replace(source, symbols=frozenset([ticker]), companions=(book,)))
    return sources


def events(source: Source, day: date, stocks: Stocks, counts: Counter[str]) -> Iterator[np.ndarray]:
    """The pair's events, a block at a time."""
    ticker, book_file = min(source.symbols or ()), source.companions[0]
    stock, orders, latest, done = stocks.number(ticker), Book(stocks), 0, 0
    message_blocks = lobster_rows.blocks(source.file, MESSAGE)
    quote_blocks = lobster_rows.blocks(book_file, QUOTES)
    quotes = np.zeros((0, len(QUOTES)), np.int64)
    for messages in message_blocks:
        if (backwards := np.diff(messages[:, TIME], prepend=latest) < -calendar.SECOND).any():
            raise InputError(
                f"{source.file}, row {done + 1 + backwards.argmax():,}: time runs back."
            )
        counts["unknown_messages"] += int(
            ((messages[:, TYPE] < NEW) | (messages[:, TYPE] > HALT)).sum()
        )
        while len(messages):
            if len(quotes) == 0:
                if (more := next(quote_blocks, None)) is None:
                    raise _unequal(
                        source, done + len(messages) + sum(map(len, message_blocks)), done
                    )
                quotes = more
            if rows := min(len(messages), len(quotes)):
                yield _events(messages[:rows], quotes[:rows], stock, orders, calendar.midnight(day))
                latest, done = messages[rows - 1, TIME], done + rows
                messages, quotes = messages[rows:], quotes[rows:]
    if surplus := len(quotes) + sum(map(len, quote_blocks)):
        raise _unequal(source, done, done + surplus)
    counts.update(messages=done, unknown_orders=orders.unknown_orders)


def _unequal(source: Source, messages: int, quotes: int) -> InputError:
    return InputError(
        f"{source.file} has {messages:,} rows but {source.companions[0]} has {quotes:,}. "
        "They must match row by row: one is cut short or from another request."
    )


def _events(
    messages: np.ndarray, quotes: np.ndarray, stock: int, orders: Book, midnight: int
) -> np.ndarray:
    events, changes = (
        np.empty(len(messages), updates.EVENT),
        np.empty(len(messages), updates.UPDATE),
    )
    count = _translate(messages, quotes, stock, midnight, events, changes)
    executions = orders.apply(changes[:count], np.zeros(len(orders.stocks), np.int64))
    events["action"][executions["time"][executions["action"] == UPDATED]] = UPDATED
    return events[:count]


@lean_kernel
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
    count = 0
    for row in range(len(messages)):
        message, quote = messages[row], quotes[row]
        kind, shares = message[TYPE], message[SHARES]
        if not (NEW <= kind <= EXECUTION or kind == HALT):
            continue
        event, change = events[count], changes[count]
        event.time, event.stock, event.venue = midnight + message[TIME], stock, NASDAQ
        event.order_id, event.price = message[ORDER_ID], message[PRICE] * TICK
        event.side, event.trade = BID if message[DIRECTION] == 1 else ASK, kind == EXECUTION
        event.action = ADDED if kind == NEW else UPDATED if kind == PARTIAL_CANCEL else DELETED
        event.flux = shares if kind == NEW else -shares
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
