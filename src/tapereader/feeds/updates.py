"""What every feed is decoded into: book updates and closing imbalances, with integer prices."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from tapereader.errors import InputError

DOLLAR = 1_000_000_000  # prices are in billionths, as Databento's are
NO_PRICE = NEVER = 2**63 - 1
ALL_SHARES = 2**32 - 1
MAX_STOCKS = 65_536

ASK, BID, NO_SIDE = 0, 1, 2

# Kinds of update. TOP sets one venue's best quote, where the feed shows no orders. SHOW
# changes nothing, but is an event of such a feed; its action is in `stamp`.
ADD, REDUCE, MODIFY, TOP, FILL, CLEAR, HALT, RESUME, SHOW = range(9)

# Flags of an update.
EXECUTED = 1
SILENT = 2  # builds the book but is no event
REPLACED = 4  # the next update adds the order that takes this one's place
JOINED = 8  # set by the book on that next update

UPDATE = np.dtype(
    [
        ("time", "i8"),  # UTC nanoseconds by the feed's clock, which never runs back
        ("order_id", "u8"),
        ("price", "i8"),
        ("size", "u4"),
        ("stock", "i4"),
        ("venue", "u2"),
        ("kind", "u1"),
        ("side", "u1"),
        ("flags", "u1"),
        ("stamp", "u1"),  # equal, and not zero, in a fill and the update that it causes
    ],
    align=True,
)

IMBALANCE = np.dtype(
    [
        ("time", "i8"),
        ("reference", "i8"),
        ("near", "i8"),
        ("far", "i8"),
        ("paired", "f8"),
        ("unpaired", "f8"),  # NaN where the exchange computed none
        ("stock", "i4"),
        ("direction", "i1"),
    ],
    align=True,
)

# Kinds of signal. A pulse shows that a channel is alive, and the vendor may say that data was lost.
ORDER_PULSE, QUOTE_PULSE, IMBALANCE_PULSE, LOST_QUOTES, LOST_ALL, CROSS = range(6)

# Only the closing cross has a stock, a price and shares.
SIGNAL = np.dtype(
    [("time", "i8"), ("price", "i8"), ("shares", "i8"), ("stock", "i4"), ("kind", "i4")]
)

# Actions of an event, after the three that windows hold. BREAK ends the open window.
ADDED, DELETED, UPDATED, BREAK, HALTED, RESUMED = range(6)
BY_SIZE = 255  # of a shown trade: DELETED if it is as large as the quote, else UPDATED

EVENT = np.dtype(
    [
        ("time", "i8"),
        ("order_id", "u8"),
        ("price", "i8"),
        ("flux", "i8"),
        ("bid", "i8"),
        ("ask", "i8"),
        ("bid_size", "i8"),  # zero where the side is empty
        ("ask_size", "i8"),
        ("stock", "i4"),
        ("venue", "u2"),
        ("action", "u1"),
        ("side", "u1"),
        ("trade", "?"),
        ("is_level", "?"),  # it is a trade or a change to a price level, of no known order
    ],
    align=True,
)


class FeedChunk(NamedTuple):
    """The time that a feed has reached, and its next records, each kind in time order."""

    clock: int
    updates: np.ndarray = np.zeros(0, UPDATE)
    imbalances: np.ndarray = np.zeros(0, IMBALANCE)
    signals: np.ndarray = np.zeros(0, SIGNAL)
    events: np.ndarray = np.zeros(0, EVENT)  # from a feed that states its quotes, and needs no book

    @property
    def size(self) -> int:
        return sum(map(len, self[1:]))


# A decoder's place in its bytes, how many records it has written, and what it has counted.
COUNTS = (
    "messages",
    "unknown_messages",
    "unknown_orders",
    "messages_without_symbol",
    "closing_imbalances",
)
CURSOR = np.dtype(
    [(name, "i8") for name in ("clock", "at", "updates", "imbalances", "signals", *COUNTS)]
    + [(name, "i8", 2) for name in ("second_end", "heard", "pulses_left")]  # by channel
)


def buffers(
    updates: int, imbalances: int, signals: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Room for a decoder's records. It sets every field of those that it counts."""
    return np.empty(updates, UPDATE), np.empty(imbalances, IMBALANCE), np.empty(signals, SIGNAL)


def take_decoded(
    cursors: np.ndarray, buffers: Sequence[np.ndarray], counts: Counter[str]
) -> FeedChunk:
    """What a decoder wrote. Its counts move to `counts`, and its cursor is ready for more bytes."""
    cursor, kinds = cursors[0].copy(), ("updates", "imbalances", "signals")
    counts.update({name: int(cursor[name]) for name in COUNTS})
    cursors[["at", *kinds, *COUNTS]] = 0
    filled = (rows[: cursor[kind]] for kind, rows in zip(kinds, buffers, strict=True))
    return FeedChunk(int(cursor["clock"]), *filled)


UNWANTED = -1
# Exchanges send made-up orders for these all day.
TEST_SYMBOLS = re.compile(
    r"Z[A-Z]ZZT|ZVZZC|ZXYZ\.A|ZVV|ZBZX|ZTST|ZIEXT|ZEXIT|ZXIET|[ACMNPZ]TEST([-. ].*)?"
)


class FeedStocks:
    """Numbers the wanted symbols from 0 as they appear, so that arrays can be indexed by stock."""

    def __init__(self, wanted: Collection[str] | None = None) -> None:
        self.wanted = None if wanted is None else frozenset(wanted)
        self.symbols: list[str] = []
        self.is_on_nasdaq: dict[str, bool] = {}  # where the feed says which market lists a symbol
        self._numbers: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.symbols)

    def is_test(self, symbol: str) -> bool:
        """Whether it is a test symbol that was not asked for."""
        return self.wanted is None and bool(TEST_SYMBOLS.fullmatch(symbol))

    def number(self, symbol: str) -> int:
        if self.is_test(symbol) or (self.wanted is not None and symbol not in self.wanted):
            return UNWANTED
        if symbol not in self._numbers:
            if len(self.symbols) == MAX_STOCKS:
                raise InputError(
                    f"the feed has more than {MAX_STOCKS:,} symbols. Choose some with --symbols."
                )
            self._numbers[symbol] = len(self.symbols)
            self.symbols.append(symbol)
        return self._numbers[symbol]


def grown(array: np.ndarray, length: int) -> np.ndarray:
    """The array itself if it has `length` rows, else a longer copy with zeros after it."""
    if len(array) >= length:
        return array
    longer = np.zeros((max(length, 2 * len(array)), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


def taken(records: np.ndarray, which: np.ndarray) -> np.ndarray:
    """`records[which]`, several times as fast: NumPy copies records field by field."""
    return records.view(f"V{records.itemsize}")[which].view(records.dtype)


def joined(arrays: Sequence[np.ndarray], by_time: bool = False) -> np.ndarray:
    """Arrays of records as one, which is sorted by time if asked and if more than one has rows."""
    filled = [array for array in arrays if len(array)] or arrays[:1]
    if len(filled) == 1:
        return filled[0]
    as_bytes = [array.view(f"V{array.itemsize}") for array in filled]
    records = np.concatenate(as_bytes).view(filled[0].dtype)
    return taken(records, records["time"].argsort(kind="stable")) if by_time else records
