"""LOBSTER's message and order book files into events. Quotes come from the book file."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.feeds import clock, updates
from tapereader.feeds.book import Book
from tapereader.feeds.source import File, Source
from tapereader.feeds.updates import ADDED, ASK, BID, DELETED, HALTED, RESUMED, UPDATED, Stocks
from tapereader.feeds.venues import NASDAQ

NAME = re.compile(
    r"(?P<ticker>.+)_(?P<day>\d{4}-\d\d-\d\d)_(?P<start>\d{1,8})_(?P<end>\d{1,8})"
    r"_(?P<part>message|orderbook)_(?P<level>\d+)\.csv(\.gz|\.zst)?",
    re.IGNORECASE,
)
MESSAGE = ("time", "type", "order id", "shares", "price", "direction")
QUOTES = ("ask price", "ask size", "bid price", "bid size")
NEW, PARTIAL_CANCEL, DELETE, EXECUTION, HIDDEN, CROSS, HALT = range(1, 8)
EMPTY_LEVEL = 9_999_999_999
TICK = updates.DOLLAR // 10_000
CHUNK = 1 << 22
MAX_LINE = 1 << 16

# What each column may hold, from and to.
BOUNDS = {
    "time": (0, 86_400),
    "shares": (0, updates.ALL_SHARES),
    "direction": (-1, 1),
    **dict.fromkeys(("price", "ask price", "bid price"), (-EMPTY_LEVEL, EMPTY_LEVEL)),
    **dict.fromkeys(("ask size", "bid size"), (0, 2**53)),
}


def pair_up(files: Sequence[File]) -> list[Source]:
    """Match each message file with its order book file, the one beside it if there are several."""
    pairs: dict[tuple[str, ...], dict[str, list[File]]] = {}
    for file in files:
        name = NAME.fullmatch(file.name)
        assert name
        key = name.group("ticker", "day", "start", "end", "level")
        pairs.setdefault(key, {}).setdefault(name["part"].lower(), []).append(file)
    sources = []
    for (ticker, day, start, end, level), parts in pairs.items():
        if missing := {"message", "orderbook"} - set(parts):
            (alone, *_), partner = *parts.values(), missing.pop()
            raise InputError(
                f"{alone} is without its partner, {ticker}_{day}_{start}_{end}_{partner}_{level}.csv."
            )
        for message in parts["message"]:
            midnight = clock.midnight(clock.parse_date(day, f"the day of {message}"))
            span = (midnight + min(int(ms) * 10**6, clock.DAY - 1) for ms in (start, end))
            sources.append(
                Source(
                    *(message, "lobster", "orders", *span, NASDAQ),  # type: ignore[arg-type]
                    depth=str(int(level)),
                    symbols=frozenset([ticker]),
                    companions=(parts["orderbook"][0],),
                )
            )
    return sources


def events(source: Source, day: date, stocks: Stocks, counts: Counter[str]) -> Iterator[np.ndarray]:
    """The pair's events, a block at a time."""
    (ticker,), (book_file,) = source.symbols or (), source.companions
    stock, orders, latest, line = stocks.number(ticker), Book(stocks), 0.0, 1
    quote_blocks = _blocks(book_file, QUOTES)
    held = pl.DataFrame(schema=dict.fromkeys(QUOTES, pl.Int64))
    message_blocks = _blocks(source.file, MESSAGE)
    for messages in message_blocks:
        while len(held) < len(messages) and (more := next(quote_blocks, None)) is not None:
            held = pl.concat([held, more])
        if len(held) < len(messages):
            rows = line - 1 + len(messages) + sum(map(len, message_blocks))
            raise _unequal(source, rows, line - 1 + len(held))
        times = messages["time"].to_numpy()
        if (backwards := np.diff(times, prepend=latest) < -1).any():
            raise InputError(
                f"{source.file}, line {line + backwards.argmax()}: time runs backwards."
            )
        quotes, held = held[: len(messages)], held[len(messages) :]
        latest, line = times[-1], line + len(messages)
        counts["messages"] += len(messages)
        counts["unknown_messages"] += len(times) - int(messages["type"].is_between(NEW, HALT).sum())
        yield _events(messages.hstack(quotes), stock, orders, clock.midnight(day))
    if surplus := len(held) + sum(map(len, quote_blocks)):
        raise _unequal(source, line - 1, line - 1 + surplus)
    counts["unknown_orders"] += orders.unknown_orders


def _unequal(source: Source, messages: int, quotes: int) -> InputError:
    return InputError(
        f"{source.file} has {messages:,} rows but {source.companions[0]} has {quotes:,}. "
        "They must match row by row: one is cut short or from another request."
    )


def _events(rows: pl.DataFrame, stock: int, orders: Book, midnight: int) -> np.ndarray:
    rows = rows.filter(pl.col("type").is_between(NEW, EXECUTION) | (pl.col("type") == HALT))
    seconds, kind, order_id, shares, price, direction, *quotes = (part.to_numpy() for part in rows)
    ask, ask_size, bid, bid_size = quotes
    action = np.array([0, ADDED, UPDATED, DELETED, DELETED, 0, 0, HALTED], np.uint8)[kind]
    action[_partial_executions(kind, order_id, shares, stock, orders)] = UPDATED
    action[(kind == HALT) & (price == 1)] = RESUMED

    events = np.empty(len(rows), updates.EVENT)
    events["time"] = midnight + np.rint(seconds * clock.SECOND).astype(np.int64)
    events["stock"], events["venue"], events["order_id"] = stock, NASDAQ, order_id
    events["action"], events["trade"] = action, kind == EXECUTION
    events["side"] = np.where(direction == 1, BID, ASK)
    events["flux"] = np.where(kind == NEW, shares, -shares)
    events["price"], events["bid"], events["ask"] = price * TICK, bid * TICK, ask * TICK
    events["bid_size"] = bid_size * (np.abs(bid) != EMPTY_LEVEL)
    events["ask_size"] = ask_size * (np.abs(ask) != EMPTY_LEVEL)
    return events


def _partial_executions(
    kind: np.ndarray, order_id: np.ndarray, shares: np.ndarray, stock: int, orders: Book
) -> np.ndarray:
    """The rows of executions that leave shares. The book only counts shares, all at one price."""
    changes = np.zeros(len(kind), updates.UPDATE)
    changes["time"], changes["order_id"], changes["stock"] = np.arange(len(kind)), order_id, stock
    changes["kind"] = np.where(kind == NEW, updates.ADD, updates.REDUCE)
    changes["kind"][kind == HALT] = updates.HALT
    changes["size"] = np.where(kind == DELETE, updates.ALL_SHARES, shares)
    changes["flags"] = np.where(kind == EXECUTION, updates.EXECUTED, updates.SILENT)
    executions = orders.apply(changes, record=True)
    return executions["time"][executions["action"] == UPDATED]


def _blocks(file: File, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    """The file's first columns, some whole lines at a time."""
    line, rest = 1, b""
    for chunk in file.chunks(CHUNK):
        text = rest + chunk
        end = text.rfind(b"\n") + 1
        if len(rest := text[end:]) > MAX_LINE:
            raise InputError(f"{file}, after line {line}: a line is over {MAX_LINE:,} bytes long.")
        if len(rows := _parse(file, text[:end], columns, line)):
            line += len(rows)
            yield rows
    if len(rows := _parse(file, rest, columns, line)):
        yield rows


def _parse(file: File, text: bytes, columns: Sequence[str], line: int) -> pl.DataFrame:
    types = {name: pl.Float64 if name == "time" else pl.Int64 for name in columns}
    try:
        rows = _read(text, types)
        if all(_is_valid(column).all() for column in rows):
            return rows
    except pl.exceptions.PolarsError:
        pass
    # As text, to allow empty lines and 3.0 for 3, and to name what is wrong.
    cells = _read(text, dict.fromkeys(columns, pl.String)).select(pl.all().str.strip_chars())
    is_blank = cells.select(pl.all_horizontal(pl.all().fill_null("") == "")).to_series()
    rows = cells.cast(pl.Float64, strict=False)
    for column in rows:
        is_whole = (column == column.round()) & (column.abs() <= 2**53) | (column.name == "time")
        if len(wrong := (~(_is_valid(column) & is_whole | is_blank)).arg_true()):
            value = cells[column.name][wrong[0]]
            found = "is missing" if value is None else f'cannot be "{value[:40]}"'
            raise InputError(f"{file}, line {line + wrong[0]}: {column.name} {found}.")
    return rows.filter(~is_blank).cast(pl.Schema(types))


def _is_valid(column: pl.Series) -> pl.Series:
    if column.name in BOUNDS:
        return column.is_between(*BOUNDS[column.name]).fill_null(False)
    return column.is_not_null()


def _read(text: bytes, types: dict[str, type[pl.DataType]]) -> pl.DataFrame:
    return pl.read_csv(
        text,
        has_header=False,
        schema=types,
        quote_char=None,
        encoding="utf8-lossy",
        truncate_ragged_lines=True,
        extra_columns="ignore",
        missing_columns="insert",
        raise_if_empty=False,
    )
