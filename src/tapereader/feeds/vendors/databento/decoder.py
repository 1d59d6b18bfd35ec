"""One stream of Databento's records: its symbols, the gateway's notices, and its errors."""

import warnings
from collections import Counter

import numpy as np

from tapereader.errors import DataWarning, InputError
from tapereader.feeds import updates
from tapereader.feeds.updates import (
    LOST_ALL,
    UNWANTED,
    FeedChunk,
    FeedStocks,
)
from tapereader.feeds.vendors.databento import records
from tapereader.feeds.vendors.databento.symbology import Symbology
from tapereader.feeds.vendors.source import FileRole
from tapereader.feeds.vendors.venues import (
    IS_STOCK_EXCHANGE,
    TOP_OF_BOOK_PUBLISHERS,
    VENUE_OF,
)
from tapereader.market.calendar import DAY, LAST_TIME, utc_date
from tapereader.market.symbols import ticker

SKIPPED_RECORDS, REPLAY_AGED_OUT = 7, 8  # the gateway's error codes for lost data
NASDAQ_CODES = ("XNAS", "XNGS", "XNMS", "XNCM")  # the exchange, and its three tiers
# By a definition's least length, from version 3 down: the offsets of raw_symbol and exchange.
DEFINITION_OFFSETS = {520: (238, 330), 400: (200, 292), 360: (200, 243)}
MAPPING_BYTES = 176  # from version 2 on
MAX_INSTRUMENTS = 100_000


class Decoder:
    """Decodes one stream. A file's records must be in order and from `start` to before `end`."""

    def __init__(
        self,
        name: str,
        symbology: Symbology,
        stocks: FeedStocks,
        counts: Counter[str],
        start: int = 0,
        end: int = 0,
        role: FileRole = "everything",
    ) -> None:
        self.name, self.symbology, self.stocks, self.counts = name, symbology, stocks, counts
        self.first_time = self.first_venue = 0
        self.instruments_met: set[tuple[int, int]] = set()  # with their UTC days
        self._cursors = np.zeros(1, records.CURSOR)
        self._cursors[["clock", "end", "day"]] = (start, end, -1)
        self._cursors["shows"] = {
            "levels": records.SHOWS_LEVELS,
            "trades": records.SHOWS_TRADES,
        }.get(role, 0)
        self._is_top_of_book = np.zeros(1 << 16, np.bool_)  # by publisher
        self._is_top_of_book[list(TOP_OF_BOOK_PUBLISHERS)] = True
        self._rest, self._has_lost = b"", False
        self._records = 0
        self._forget_instruments()

    @property
    def has_orders(self) -> bool:
        """Whether the quotes so far came from single orders."""
        return bool(self._cursors[0]["quote_type"] == records.MBO)

    @property
    def quote_type(self) -> int:
        return int(self._cursors[0]["quote_type"])

    def signal_gap(self) -> None:
        """Say that records were lost after those decoded so far, as when a link was made anew."""
        self._has_lost = True

    def decode(self, chunk: bytes, whole: bool = False) -> FeedChunk:
        """The chunk's records. Unless it is `whole`, its last ones may wait for the next."""
        data, cursor = np.frombuffer(self._rest + chunk, np.uint8), self._cursors[0]
        most = len(data) // 26 + 3
        buffers = updates.buffers(most, len(data) // 112 + 1, most)
        venues = VENUE_OF, IS_STOCK_EXCHANGE, self._is_top_of_book
        while True:
            if self._has_lost:
                buffers[2][cursor["signals"]] = cursor["clock"], 0, 0, 0, LOST_ALL
                cursor["signals"], self._has_lost = cursor["signals"] + 1, False
            stop = records.decode(
                data, whole, self._instruments, self._numbers, *venues, *buffers, self._cursors
            )
            if stop == records.NEEDS_BYTES:
                break
            self._attend(stop, data[cursor["at"] :][: 4 * 255].tobytes())
        self._rest = data[cursor["at"] :].tobytes()
        if whole and self._rest:
            raise self._error("the data ends inside this record, so it was cut short")
        self._records += int(cursor["messages"])
        self.counts["imbalances_of_other_venues"] += int(cursor["other_imbalances"])
        cursor["other_imbalances"] = 0
        return updates.take_decoded(self._cursors, buffers, self.counts)

    def _error(self, problem: str) -> InputError:
        number = self._records + int(self._cursors[0]["messages"]) + 1
        return InputError(f"{self.name}, record {number:,}: {problem}.")

    def _forget_instruments(self) -> None:
        # Sorted, and led by an id that is below all others.
        self._instruments, self._numbers = np.array([-1]), np.array([UNWANTED])

    def _attend(self, stop: int, record: bytes) -> None:
        cursor = self._cursors[0]
        instrument = int.from_bytes(record[4:8], "little")
        if stop == records.WRONG_LENGTH:
            raise self._error(f"{4 * record[0]} bytes are too few for it; the data is corrupt")
        if stop == records.WRONG_TIME:
            raise self._error(
                "ts_recv runs backwards or is outside the file's time range. Records must be in "
                "the order that Databento delivers them"
            )
        if stop == records.NEW_DAY:
            if not self.first_time:
                self.first_time = time_of(record)
                self.first_venue = int(VENUE_OF[int.from_bytes(record[2:4], "little")])
            self._forget_instruments()
        elif stop == records.NEW_INSTRUMENT:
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
        day_number = int(self._cursors[0]["day"])
        self.instruments_met.add((day_number, instrument))
        day = utc_date(day_number * DAY)
        number, symbol = records.UNNAMED, self.symbology.symbol(instrument, day)
        if symbol is not None:
            number = self.stocks.number(symbol)
            if self.stocks.is_test(symbol):
                self.counts["test_symbols"] += 1
            exchange = self.symbology.listing(symbol, day)
            if exchange:
                self.stocks.is_on_nasdaq[symbol] = exchange in NASDAQ_CODES
        place = int(self._instruments.searchsorted(instrument))
        self._instruments, self._numbers = (
            np.concatenate((array[:place], [value], array[place:]))
            for array, value in ((self._instruments, instrument), (self._numbers, number))
        )

    def _read_notice(self, record: bytes, instrument: int) -> None:
        """Mappings, definitions, heartbeats and errors, which the gateway sends among the data."""
        if record[1] == records.SYMBOL_MAPPING:
            self.symbology.add(instrument, mapped_symbol(record))
            if instrument in self._instruments:
                self._forget_instruments()
        elif record[1] == records.DEFINITION:
            symbol, exchange = symbol_and_exchange(record)
            if exchange:
                self.stocks.is_on_nasdaq[ticker(symbol)] = exchange in NASDAQ_CODES
        elif record[1] == records.ERROR:
            # Version 1 has no codes.
            has_code = record[318:319] in (bytes([SKIPPED_RECORDS]), bytes([REPLAY_AGED_OUT]))
            self._has_lost |= has_code or "skipp" in _text(record[16:]).lower()
            self.counts["feed_errors"] += 1
            warnings.warn(f"{self.name} reports: {_text(record[16:])}", DataWarning, stacklevel=2)
        elif _text(record[16:]) == "Heartbeat":
            # Only a heartbeat moves the clock: in a replay, other notices are ahead of the data.
            cursor, time = self._cursors[0], int.from_bytes(record[8:16], "little")
            if time < (cursor["end"] or LAST_TIME):
                cursor["clock"] = max(cursor["clock"], time)


def time_of(record: bytes) -> int:
    """A record's ts_recv; zero for a type that we skip."""
    at = records.LAYOUT[record[1]]["time_at"] if len(record) > 1 else 0
    return int.from_bytes(record[at : at + 8], "little") if at else 0


def mapped_symbol(mapping: bytes) -> str:
    """The symbol that a mapping record gives its instrument, whichever way round it was asked."""
    is_version_1 = len(mapping) < MAPPING_BYTES
    asked, raw = (_text(mapping[at:]) for at in ((16, 38) if is_version_1 else (17, 89)))
    return asked if raw.isdecimal() or not raw else raw


def symbol_and_exchange(definition: bytes) -> tuple[str, str]:
    """Both are empty if the record is too short to hold them."""
    for least, (symbol_at, exchange_at) in DEFINITION_OFFSETS.items():
        if len(definition) >= least:
            return _text(definition[symbol_at:]), _text(definition[exchange_at:])
    return "", ""


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")
