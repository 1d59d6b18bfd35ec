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

Symbols = str | os.PathLike[str] | Iterable[str] | None


@dataclass(frozen=True)
class Universe:
    """The symbols to convert, by the date from which each list holds."""

    lists: Mapping[date, frozenset[str]]

    @property
    def symbols(self) -> frozenset[str]:
        """Those of any day."""
        return frozenset().union(*self.lists.values())

    def on(self, day: date) -> frozenset[str]:
        if day < (first := min(self.lists)):
            raise InputError(
                f"the list of symbols starts on {first}, so it has none for {day}. Choose days "
                "with --from, or remove its date column to use it for any day."
            )
        return self.lists[max(start for start in self.lists if start <= day)]


def read_universe(symbols: Symbols) -> Universe | None:
    """From a list, text such as "AAPL,MSFT", or a file: one a line, or a table's symbol column.

    >>> sorted(read_universe("MSFT, BRK B").symbols)
    ['BRK.B', 'MSFT']
    """
    if symbols is None:
        return None
    names: Any = symbols.split(",") if isinstance(symbols, str) else symbols
    written = _listed_in(str(symbols)) if is_path(symbols) else {date.min: names}
    lists = {
        day: frozenset(ticker(str(name).strip()) for name in names) - {""}
        for day, names in written.items()
    }
    if not lists or not all(lists.values()):
        raise InputError(f"{symbols if is_path(symbols) else 'the list of symbols'} is empty.")
    return Universe(lists)


def read_symbols(symbols: Symbols) -> frozenset[str] | None:
    """The same, of all dates together."""
    universe = read_universe(symbols)
    return universe.symbols if universe else None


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
    is_named_as_one = re.search(r"[/\\]|\.(csv|tsv|txt|parquet|gz)$", text, re.IGNORECASE)
    return bool(is_named_as_one) or ("," not in text and Path(text[:255]).is_file())


def ticker(symbol: str) -> str:
    """A share class as Nasdaq writes it, so that NYSE's venues merge with the others.

    >>> ticker("BRK B"), ticker("ESH4 C4800")
    ('BRK.B', 'ESH4 C4800')
    """
    return re.sub(r"^([A-Z]+) ([A-Z])$", r"\1.\2", symbol) if " " in symbol else symbol
