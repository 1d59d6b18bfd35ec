"""The symbols that a user asks for: typed, in a list, or in a file."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tapereader.errors import InputError
from tapereader.io import files
from tapereader.io.tabular.chunks import read_whole
from tapereader.io.tabular.columns import Column
from tapereader.io.tabular.ids import id_text
from tapereader.market.weights import SYMBOL_NAMES

MAX_LIST_BYTES = 1 << 24


def read_symbols(symbols: str | os.PathLike[str] | Iterable[str] | None) -> frozenset[str] | None:
    """From a list, text such as "AAPL,MSFT", or a file: one a line, or a table's symbol column.

    >>> sorted(read_symbols("MSFT, BRK B"))
    ['BRK.B', 'MSFT']
    """
    if symbols is None:
        return None
    names: Any = symbols.split(",") if isinstance(symbols, str) else symbols
    if is_path(symbols):
        names = _listed_in(str(symbols))
    if found := frozenset(ticker(str(name).strip()) for name in names) - {""}:
        return found
    raise InputError(f"{symbols if is_path(symbols) else 'the list of symbols'} is empty.")


def _listed_in(path: str) -> list[str]:
    with files.open_binary(path) as file:
        text = file.read(MAX_LIST_BYTES).decode("utf-8-sig", errors="replace")
    cells = [cell.strip().strip('"') for cell in re.split(r"[,;\t\r\n]", text)]
    for name in SYMBOL_NAMES:
        if name in map(str.lower, cells):
            column = Column("id", gaps=True)
            return id_text(read_whole(path, {name: column})[name]).drop_nulls().to_list()
    return cells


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
