"""Results as plain text that reads well at 80 columns."""

import textwrap
from collections.abc import Iterable, Mapping
from unicodedata import combining, east_asian_width

import polars as pl

from tapereader.report.cells import Column, printable, text_columns, title_of

WIDTH = 80
MOST_ROWS = 30
_WIDE_CELL, _NARROW_CELL = 60, 28
_GUTTER = "  "


def as_text(headline: str, tables: Mapping[str, pl.DataFrame], notes: Iterable[str]) -> str:
    """
    >>> scores = pl.DataFrame({"stock": ["A", "BB"], "rows": [1200, 55], "gain": [0.0123, None]})
    >>> print(as_text("A gains.", {"by_stock": scores}, ["The data is simulated."]))
    A gains.
    <BLANKLINE>
    By stock
    stock   rows   gain
    -----  -----  -----
    A      1,200  1.23%
    BB        55      -
    <BLANKLINE>
    Note: The data is simulated.
    """
    parts = [_wrapped(headline), *(_table(name, table) for name, table in tables.items())]
    parts.append("\n".join(_wrapped(f"Note: {note}", indent=6) for note in notes))
    return "\n\n".join(filter(None, parts))


def _wrapped(text: str, indent: int = 0) -> str:
    return textwrap.fill(
        printable(text),
        WIDTH,
        subsequent_indent=" " * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _table(name: str, table: pl.DataFrame) -> str:
    texts = text_columns(name, table, MOST_ROWS)
    for widest in range(_WIDE_CELL, _NARROW_CELL - 1, -4):
        columns = [_padded(column, widest) for column in texts]
        if _fits(columns):
            break
    # A wide table continues below, under its first column again.
    bands = [columns[:1]]
    for column in columns[1:]:
        if not _fits([*bands[-1], column]):
            bands.append(columns[:1])
        bands[-1].append(column)
    text = "\n\n".join(
        "\n".join(_GUTTER.join(row).rstrip() for row in zip(*band, strict=True)) for band in bands
    )
    more = f"\n... and {len(table) - MOST_ROWS:,} more" if len(table) > MOST_ROWS else ""
    return f"{title_of(name)}\n{text}{more}"


def _fits(columns: list[list[str]]) -> bool:
    return _width(_GUTTER.join(column[0] for column in columns)) <= WIDTH


def _padded(column: Column, widest: int) -> list[str]:
    heading, *cells = (_shortened(it, widest) for it in [column.heading, *column.cells])
    width = max(map(_width, [heading, *cells]))
    justify = str.rjust if column.is_number else str.ljust
    return [justify(it, width + len(it) - _width(it)) for it in [heading, "-" * width, *cells]]


def _shortened(text: str, widest: int) -> str:
    if _width(text) <= widest:
        return text
    text = text[:widest]
    while _width(text) > widest - 3:
        text = text[:-1]
    return f"{text}..."


def _width(text: str) -> int:
    """The terminal columns that `text` fills: two for a Chinese character, none for an accent."""
    return sum(0 if combining(it) else 1 + (east_asian_width(it) in "WF") for it in text)
