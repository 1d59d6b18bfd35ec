"""Results as plain text that reads well at 80 columns."""

import math
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

WIDTH = 80
MOST_ROWS = 30
_WIDEST_CELL = 28


def as_text(headline: str, tables: Mapping[str, pl.DataFrame], notes: Iterable[str]) -> str:
    parts = [_wrapped(headline)]
    parts += [_table(name, table) for name, table in tables.items()]
    parts += [_wrapped(f"Note: {note}") for note in notes]
    return "\n\n".join(parts)


def cell_text(value: Any) -> str:
    """A value at a readable precision.

    >>> [cell_text(value) for value in (7.98672, 0.000123456, 1234567.8, None)]
    ['7.9867', '0.000123', '1,234,568', '-']
    """
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if not isinstance(value, float):
        return "".join(letter if letter.isprintable() else "?" for letter in str(value))
    if value and abs(value) < 0.001:
        return f"{value:.3g}"
    return f"{value:,.{4 if abs(value) < 10 else 2 if abs(value) < 1000 else 0}f}"


def _wrapped(text: str) -> str:
    return textwrap.fill(text, WIDTH, break_long_words=False, break_on_hyphens=False)


def _table(name: str, table: pl.DataFrame) -> str:
    columns = []
    for cells in table.head(MOST_ROWS):
        texts = [cell_text(value) for value in (cells.name, *cells)]
        width = min(max(map(len, texts)), WIDTH // 2 if not columns else _WIDEST_CELL)
        texts = [text if len(text) <= width else text[: width - 3] + "..." for text in texts]
        columns.append(
            [(str.rjust if cells.dtype.is_numeric() else str.ljust)(it, width) for it in texts]
        )
    # A wide table continues below, under its first column again.
    bands = [columns[:1]]
    for column in columns[1:]:
        if sum(len(it[0]) + 2 for it in bands[-1]) + len(column[0]) > WIDTH:
            bands.append(columns[:1])
        bands[-1].append(column)
    text = "\n\n".join(
        "\n".join("  ".join(row).rstrip() for row in zip(*band, strict=True)) for band in bands
    )
    more = f"\n... and {len(table) - MOST_ROWS:,} more rows" if len(table) > MOST_ROWS else ""
    return f"{name.replace('_', ' ').capitalize()}\n{text}{more}"
