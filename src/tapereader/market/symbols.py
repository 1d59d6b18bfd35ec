"""The symbols that a user asks for: typed, in a list, or in a file."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from tapereader.errors import InputError
from tapereader.io.tabular.dates import as_date, read_days
from tapereader.market.holdings import symbols_by_date
from tapereader.market.tickers import plain_ticker

Symbols = str | os.PathLike[str] | Iterable[str] | None


@dataclass(frozen=True)
class Universe:
    """The symbols to convert, by the date from which each list holds.

    One that `is_typed` names few stocks, so a symbol that a feed lacks is most likely a slip. A
    file may well list more than the feed has.
    """

    lists: Mapping[date, frozenset[str]]
    is_typed: bool = True

    @property
    def symbols(self) -> frozenset[str]:
        """Those of any day, in each spelling that a feed may have."""
        return _with_plain(self._listed(None))

    def on(self, day: date) -> frozenset[str]:
        return _with_plain(self._listed(day))

    def absent(self, seen: Iterable[str], day: date | None = None) -> list[str]:
        """Those of that day, or of any, that match none of the symbols `seen` in a feed."""
        found = set(map(plain_ticker, seen))
        return sorted({plain_ticker(symbol) for symbol in self._listed(day)} - found)

    def _listed(self, day: date | None) -> frozenset[str]:
        if day is None:
            return frozenset().union(*self.lists.values())
        if day < min(self.lists):
            raise InputError(
                f"the list of symbols starts on {min(self.lists)}, so it has none for {day}. "
                "Choose days with --from, or remove its date column to use it for any day."
            )
        return self.lists[max(start for start in self.lists if start <= day)]


def read_universe(symbols: Symbols) -> Universe | None:
    """From a list, text such as "AAPL,MSFT", or a file: one a line, or a table's symbol column.

    >>> sorted(read_universe("MSFT, BRK B").symbols)
    ['BRK.B', 'MSFT']
    """
    if symbols is None:
        return None
    if not is_path(symbols):
        return Universe({date.min: typed_symbols(symbols)})
    lists = {day: typed_symbols(listed) for day, listed in _listed_in(str(symbols)).items()}
    return Universe(lists, is_typed=False)


def typed_symbols(symbols: Any) -> frozenset[str]:
    """From a list, or from text with commas."""
    names = symbols.split(",") if isinstance(symbols, str) else symbols
    found = frozenset(ticker(str(name).strip()) for name in names) - {""}
    if not found:
        raise InputError("the list of symbols is empty.")
    return found


def _with_plain(symbols: frozenset[str]) -> frozenset[str]:
    """BRK-B means Nasdaq's BRK.B, but BAC-B is Nasdaq's own name for a preferred share."""
    return symbols | frozenset(map(plain_ticker, symbols))


def _listed_in(path: str) -> Mapping[date, Iterable[str]]:
    listed = symbols_by_date(path)
    if None in listed:
        return {date.min: listed[None]}
    calendar, days = read_days(listed, lambda _: f"a date in {path}")
    if not calendar.dated or len(set(days.values())) < len(days):
        raise InputError(f"{path} has day numbers, or mixes spellings. Write dates as YYYY-MM-DD.")
    return {as_date(days[written]): symbols for written, symbols in listed.items()}


def is_path(text: Any) -> bool:
    """Whether a value of `symbols` or `index` names a file."""
    if not isinstance(text, str):
        return isinstance(text, os.PathLike)
    without_classes = re.sub(r"(?<=[A-Z])/[A-Z](?=$|[ ,])", "", text)  # BRK/B is a stock
    is_named_as_one = re.search(r"(?i)[/\\]|\.(csv|tsv|txt|parquet|gz)$", without_classes)
    return bool(is_named_as_one) or ("," not in text and Path(text[:255]).is_file())


def ticker(symbol: str) -> str:
    """A share class as Nasdaq writes it, so that NYSE's venues merge with the others.

    >>> ticker("BRK B"), ticker("ESH4 C4800")
    ('BRK.B', 'ESH4 C4800')
    """
    return re.sub(r"^([A-Z]+) ([A-Z])$", r"\1.\2", symbol) if " " in symbol else symbol
