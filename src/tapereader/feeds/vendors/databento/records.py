"""Databento's binary records into book updates and closing imbalances.

DBN files, exports and live records all come through here, as bytes. The records that we read have
one layout in DBN versions 1 to 3.
"""

import warnings
from collections import Counter
from typing import Any

import numpy as np

from tapereader.errors import DataWarning, InputError
from tapereader.feeds import updates
from tapereader.feeds.intrinsics import little16, little32, little64
from tapereader.feeds.updates import (
    ADD,
    ALL_SHARES,
    ASK,
    BID,
    CLEAR,
    FILL,
    HALT,
    MODIFY,
    NO_SIDE,
    REDUCE,
    REPLACED,
    RESUME,
    SILENT,
    TOP,
    UNWANTED,
    Chunk,
    Stocks,
)
from tapereader.feeds.vendors.databento.symbology import Symbology
from tapereader.feeds.vendors.venues import IS_STOCK_EXCHANGE, VENUE_OF
from tapereader.market.calendar import DAY, LAST_TIME, MAX_DISORDER, utc_date
from tapereader.runtime.jit import lean_formula, lean_kernel

MBO, MBP_1, MBP_10, BBO_1S, IMBALANCE, STATUS = 160, 1, 10, 195, 20, 18
ERROR, SYMBOL_MAPPING, SYSTEM = 21, 22, 23
TOP_OF_BOOK_FLAG, SNAPSHOT_FLAG = 64, 32
HEADER_BYTES, MBO_BYTES = 16, 56
MAX_INSTRUMENTS = 100_000

# By record type: its least length, and the offset of ts_recv. Zero for types that we skip.
LAYOUT = np.zeros(256, [("length", "i8"), ("time_at", "i8")])
LAYOUT[[MBP_1, MBP_10, BBO_1S]] = (80, 32)
LAYOUT[[MBO, IMBALANCE, STATUS]] = [(MBO_BYTES, 40), (112, 16), (40, 16)]

NO_CHANGE = 255
KIND_OF_ACTION = np.full(256, NO_CHANGE, np.uint8)
KIND_OF_ACTION[list(b"ACMFR")] = ADD, REDUCE, MODIFY, FILL, CLEAR
SIDE_OF = np.full(256, NO_SIDE, np.uint8)
SIDE_OF[list(b"AB")] = ASK, BID
ADD_ACTION, CLOSING, YES = b"ACY"
QUOTING, TRADING, HALTED, SUSPENDED = 3, 7, 8, 10  # status actions; 9 is a pause

CURSOR = np.dtype([*updates.CURSOR.descr, ("day", "i8"), ("end", "i8"), ("quote_type", "i8")])
NEEDS_BYTES, NEW_INSTRUMENT, NEW_DAY, NOTICE, WRONG_LENGTH, WRONG_TIME = range(6)
UNNAMED = -2


class Decoder:
    """Decodes one stream. A file's records must be in order and from `start` to before `end`."""

    def __init__(
        self,
        name: str,
        symbology: Symbology,
        stocks: Stocks,
        counts: Counter[str],
        start: int = 0,
        end: int = 0,
    ) -> None:
        self.name, self.symbology, self.stocks, self.counts = name, symbology, stocks, counts
        self.first_time = self.first_venue = 0
        self._cursors = np.zeros(1, CURSOR)
        self._cursors[["clock", "end", "day"]] = (start, end, -1)
        self._rest = b""
        self._records = 0
        self._forget_instruments()

    @property
    def has_orders(self) -> bool:
        """Whether the quotes so far came from single orders."""
        return bool(self._cursors[0]["quote_type"] == MBO)

    def decode(self, chunk: bytes, whole: bool = False) -> Chunk:
        """The chunk's records. Unless it is `whole`, its last ones may wait for the next."""
        data, cursor = np.frombuffer(self._rest + chunk, np.uint8), self._cursors[0]
        changes = np.empty(len(data) // 40 + 2, updates.UPDATE)
        imbalances = np.empty(len(data) // 112 + 1, updates.IMBALANCE)
        arrays = (VENUE_OF, IS_STOCK_EXCHANGE, changes, imbalances, self._cursors)
        while stop := _decode(data, whole, self._instruments, self._numbers, *arrays):
            self._attend(stop, data[cursor["at"] :][: 4 * 255].tobytes())
        self._rest = data[cursor["at"] :].tobytes()
        if whole and self._rest:
            raise self._error("the data ends inside this record, so it was cut short")
        self._records += int(cursor["messages"])
        return updates.take_decoded(self._cursors, changes, imbalances, self.counts)

    def _error(self, problem: str) -> InputError:
        number = self._records + int(self._cursors[0]["messages"]) + 1
        return InputError(f"{self.name}, record {number:,}: {problem}.")

    def _forget_instruments(self) -> None:
        # Sorted, and led by an id that is below all others.
        self._instruments, self._numbers = np.array([-1]), np.array([UNWANTED])

    def _attend(self, stop: int, record: bytes) -> None:
        cursor = self._cursors[0]
        instrument = int.from_bytes(record[4:8], "little")
        if stop == WRONG_LENGTH:
            raise self._error(f"{4 * record[0]} bytes are too few for it; the data is corrupt")
        if stop == WRONG_TIME:
            raise self._error(
                "ts_recv runs backwards or is outside the file's time range. Records must be in "
                "the order that Databento delivers them"
            )
        if stop == NEW_DAY:
            if not self.first_time:
                self.first_time = time_of(record)
                self.first_venue = int(VENUE_OF[int.from_bytes(record[2:4], "little")])
            self._forget_instruments()
        elif stop == NEW_INSTRUMENT:
            self._meet(instrument)
        else:
            self._read_notice(record[: 4 * record[0]], instrument)
            cursor["at"] += 4 * record[0]
            cursor["messages"] += 1

    def _meet(self, instrument: int) -> None:
        if not self.symbology and self.stocks.wanted != frozenset():
            raise self._error(
                f"nothing names instrument {instrument}. Give the definition file of the same days "
                "too, or keep the download's symbology.json beside the file"
            )
        if len(self._instruments) > MAX_INSTRUMENTS:
            raise self._error(f"the day has more than {MAX_INSTRUMENTS:,} instruments")
        symbol = self.symbology.symbol(instrument, utc_date(int(self._cursors[0]["day"]) * DAY))
        number = UNNAMED if symbol is None else self.stocks.number(symbol)
        place = int(self._instruments.searchsorted(instrument))
        self._instruments, self._numbers = (
            np.concatenate((array[:place], [value], array[place:]))
            for array, value in ((self._instruments, instrument), (self._numbers, number))
        )

    def _read_notice(self, record: bytes, instrument: int) -> None:
        """Symbol mappings, heartbeats and errors, which the live gateway sends among the data."""
        if record[1] == SYMBOL_MAPPING:
            is_version_1 = len(record) < 176
            asked, raw = (_text(record[at:]) for at in ((16, 38) if is_version_1 else (17, 89)))
            self.symbology.add(instrument, asked if raw.isdecimal() or not raw else raw)
            if instrument in self._instruments:
                self._forget_instruments()
        elif record[1] == ERROR:
            self.counts["feed_errors"] += 1
            warnings.warn(f"{self.name} reports: {_text(record[16:])}", DataWarning, stacklevel=2)
        elif _text(record[16:]) == "Heartbeat":
            # Only a heartbeat moves the clock: in a replay, other notices are ahead of the data.
            cursor, time = self._cursors[0], int.from_bytes(record[8:16], "little")
            if time < (cursor["end"] or LAST_TIME):
                cursor["clock"] = max(cursor["clock"], time)


def time_of(record: bytes) -> int:
    """A record's ts_recv; zero for a type that we skip."""
    at = LAYOUT[record[1]]["time_at"] if len(record) > 1 else 0
    return int.from_bytes(record[at : at + 8], "little") if at else 0


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")


@lean_formula
def _place(instruments: np.ndarray, instrument: int) -> int:
    """The last place whose id is not above this one, found without a branch to mispredict."""
    place, span = 0, len(instruments)
    while span > 1:
        half = span >> 1
        place += half * (instruments[np.uint64(place + half)] <= instrument)
        span -= half
    return place


@lean_formula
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


@lean_formula
def _read_order(data: np.ndarray, at: int, change: Any) -> None:
    change.kind, change.side = KIND_OF_ACTION[data[at + 38]], SIDE_OF[data[at + 39]]
    change.order_id, change.price = little64(data, at + 16), little64(data, at + 24)
    change.size = little32(data, at + 32)
    change.flags = SILENT if data[at + 36] & SNAPSHOT_FLAG else 0
    # CME sends a fill and its cancel in different packets, but with one ts_event.
    change.stamp = 1 + np.uint64(little64(data, at + 8)) % np.uint64(251)
    if data[at + 36] & TOP_OF_BOOK_FLAG and change.kind == ADD:
        change.kind, change.order_id = TOP, change.side


@lean_formula
def _read_imbalance(data: np.ndarray, at: int, row: Any) -> None:
    row.reference, row.near = little64(data, at + 24), little64(data, at + 40)
    row.far, side = little64(data, at + 48), SIDE_OF[data[at + 105]]
    paired, unpaired = little32(data, at + 88), little32(data, at + 92)
    row.paired = np.nan if paired == ALL_SHARES else paired
    row.unpaired = np.nan if unpaired == ALL_SHARES else unpaired
    row.direction = np.int64(side == BID) - np.int64(side == ASK)


@lean_kernel
def _decode(
    data: np.ndarray,
    whole: bool,
    instruments: np.ndarray,
    numbers: np.ndarray,
    venue_of: np.ndarray,
    is_stock_exchange: np.ndarray,
    changes: np.ndarray,
    imbalances: np.ndarray,
    cursors: np.ndarray,
) -> int:
    """Decode from the cursor on, until the bytes run out or a record needs Python."""
    cursor = cursors[0]
    while cursor.at + HEADER_BYTES <= len(data):
        at = cursor.at
        after, record_type = at + 4 * np.int64(data[at]), data[at + 1]
        layout = LAYOUT[record_type]
        if after - at < max(layout.length, HEADER_BYTES):
            return WRONG_LENGTH
        if after > len(data):
            break
        if ERROR <= record_type <= SYSTEM:
            return NOTICE
        if layout.length == 0:
            cursor.at, cursor.messages = after, cursor.messages + 1
            cursor.unknown_messages += 1
            continue
        is_cancel = record_type == MBO and KIND_OF_ACTION[data[at + 38]] == REDUCE
        sees_next = after + MBO_BYTES <= len(data)
        if is_cancel and not sees_next and not whole:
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
        stock, venue = numbers[place], venue_of[little16(data, at + 2)]
        is_closing = record_type == IMBALANCE and data[at + 104] == CLOSING
        cursor.closing_imbalances += is_closing
        if cursor.quote_type == 0 and record_type != IMBALANCE and record_type != STATUS:
            cursor.quote_type = record_type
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
                row.time, row.stock, row.venue = now, stock, venue
                _read_imbalance(data, at, row)
                cursor.imbalances += 1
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
            cursor.updates += change.kind != NO_CHANGE
        else:
            change.kind, change.flags = TOP, SILENT
            changes[cursor.updates + 1] = change
            bid, ask = change, changes[cursor.updates + 1]
            bid.order_id, bid.side, ask.order_id, ask.side = BID, BID, ASK, ASK
            bid.price, ask.price = little64(data, at + 48), little64(data, at + 56)
            bid.size, ask.size = little32(data, at + 64), little32(data, at + 68)
            cursor.updates += 2
    return NEEDS_BYTES
