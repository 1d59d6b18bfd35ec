"""Which files under a path are tables, in which format, and what their folders' names add."""

import datetime as dt
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

from tapereader.errors import DataWarning, InputError
from tapereader.io import files
from tapereader.io.tabular import csv_files
from tapereader.io.tabular.columns import Layout

Format = Literal["parquet", "feather", "text"]

PARQUET = (".parquet", ".pq")
_TEXT = tuple(text + packed for text in (".csv", ".tsv") for packed in ("", *files.COMPRESSED))
_MAYBE_TEXT = tuple(f".txt{packed}" for packed in ("", *files.COMPRESSED))
_EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_FIRST_BYTES: dict[bytes, Format] = {b"PAR1": "parquet", b"ARROW1": "feather"}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_MOST_NAMED = 5


def table_files(path: str, layout: Layout) -> Iterator[tuple[str, Format]]:
    """The file `path`, or the tables in the folder. Its other files are named in a warning."""
    found = files.files_under(path)
    if found is None:
        yield path, format_of(path)
        return
    others = []
    for file in found:
        form = "text" if file.lower().endswith(_EXCEL) else format_of(file)
        if form != "text" or file.lower().endswith(_TEXT) or _is_text_table(file, layout):
            yield file, form
        else:
            others.append(file[len(path) :].lstrip("/"))
    named = ", ".join(others[:_MOST_NAMED])
    if len(others) > _MOST_NAMED:
        named += f" and {len(others) - _MOST_NAMED:,} more"
    if len(others) == len(found):
        only = f", only {named}" if others else ""
        raise InputError(f"{path} holds no CSV, Parquet or Feather table{only}.")
    if others:
        warnings.warn(
            f"{path}: not read, as not CSV, Parquet or Feather tables: {named}.", DataWarning, 2
        )


def format_of(path: str) -> Format:
    """By a file's first bytes, as pandas' own examples name Parquet files .parquet.gzip."""
    name = path.lower()
    if name.endswith(_EXCEL):
        raise InputError(f"{path} is an Excel workbook or the like. Save it as CSV.")
    if name.endswith(PARQUET):
        return "parquet"
    if files.is_remote(path) or Path(path).is_file():  # a pipe can be read only once
        with files.open_binary(path) as file, files.reading(path):
            start = file.read(8)
        for first_bytes, form in _FIRST_BYTES.items():
            if start.startswith(first_bytes):
                return form
    return "feather" if name.endswith(".feather") else "text"


def _is_text_table(path: str, layout: Layout) -> bool:
    """A .txt file may be a table or a note. It is a table if it has our header."""
    if path.lower().endswith(_MAYBE_TEXT):
        with files.open_decompressed(path) as file:
            start = file.read(csv_files.LONGEST_LINE)
        with suppress(InputError):
            return bool(csv_files.find_header(start, layout, path))
    return False


def partition_values(path: str) -> dict[str, Any]:
    """The columns that a partitioned folder keeps in its names, typed as Polars types them.

    >>> partition_values("days/date=2024-01-31/stock=BRK%2FB/venue=3/id=0700/part.parquet")
    {'date': datetime.date(2024, 1, 31), 'stock': 'BRK/B', 'venue': 3, 'id': '0700'}
    """
    pairs = re.findall(r"(?:^|/)([^/=]+)=([^/]*)(?=/)", path)
    return {unquote(name): _typed(unquote(text)) for name, text in pairs}


def _typed(text: str) -> Any:
    if re.fullmatch(r"-?(0|[1-9]\d{0,17})", text):
        return int(text)
    if re.fullmatch(r"-?\d+\.\d+", text):
        return float(text)
    with suppress(ValueError):
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return dt.date.fromisoformat(text)
    return {"true": True, "false": False, _HIVE_NULL: None}.get(text, text)
