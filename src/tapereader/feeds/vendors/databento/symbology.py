"""Databento's instrument ids into symbols. An id may mean another symbol on another day."""

import json
from bisect import bisect_right, insort
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

from tapereader.errors import InputError
from tapereader.feeds.vendors.source import File
from tapereader.market.symbols import ticker

MAX_JSON_BYTES = 1 << 30


class Symbology:
    def __init__(self) -> None:
        self._spans: dict[int, list[tuple[date, date, str]]] = {}
        self._listings: dict[str, dict[date, str]] = {}

    def __bool__(self) -> bool:
        return bool(self._spans)

    def add(
        self, instrument: int, symbol: str, first: date = date.min, end: date = date.max
    ) -> None:
        """Name an instrument from one UTC date until before another. Later news wins a tie."""
        spans = self._spans.setdefault(instrument, [])
        insort(spans, (first, end, ticker(symbol)), key=lambda span: span[0])

    def add_listing(self, symbol: str, exchange: str, day: date) -> None:
        """Take the market that lists a symbol from its definition."""
        if exchange:
            self._listings.setdefault(ticker(symbol), {})[day] = exchange

    def listing(self, symbol: str, day: date) -> str | None:
        known = self._listings.get(symbol, {})
        return known.get(max((since for since in known if since <= day), default=date.min))

    def add_mappings(self, mappings: Mapping[str, Iterable[Mapping[str, Any]]]) -> None:
        """Add a DBN file's mappings, whichever way round they were requested."""
        for asked, spans in mappings.items():
            for span in spans:
                self._add_pair(asked, span["symbol"], span["start_date"], span["end_date"])

    def add_json(self, file: File) -> None:
        """Add the symbology.json that comes with a batch download."""
        try:
            with file.open() as stream:
                result = json.loads(stream.read(MAX_JSON_BYTES))["result"]
            for asked, spans in result.items():
                for span in spans:
                    first, end = date.fromisoformat(span["d0"]), date.fromisoformat(span["d1"])
                    self._add_pair(asked, span["s"], first, end)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{file} is not Databento's symbology: {error}.") from None

    def _add_pair(self, asked: str, answer: str, first: date, end: date) -> None:
        if answer.isdecimal():
            self.add(int(answer), asked, first, end)
        elif answer and asked.isdecimal():
            self.add(int(asked), answer, first, end)

    def symbol(self, instrument: int, day: date) -> str | None:
        spans = self._spans.get(instrument, [])
        position = bisect_right(spans, day, key=lambda span: span[0])
        if position and day < spans[position - 1][1]:
            return spans[position - 1][2]
        return None

    def symbols(self) -> frozenset[str]:
        return frozenset(span[2] for spans in self._spans.values() for span in spans)
