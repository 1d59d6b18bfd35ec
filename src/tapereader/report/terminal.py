"""Results as plain text that reads well at 80 columns."""

import textwrap
from collections.abc import Iterable, Mapping

import polars as pl
from rich.box import Box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tapereader.report.cells import TextColumn, printable, text_columns, title_of, worth_showing

WIDTH = 80
MOST_ROWS = 30
_NARROW_CELL, _GUTTER = 28, 2
_RULED_HEAD = Box("    \n" * 2 + " -- \n" + "    \n" * 5, ascii=True)


def as_text(headline: str, tables: Mapping[str, pl.DataFrame], notes: Iterable[str]) -> str:
    """
    >>> scores = pl.DataFrame({"stock": ["A", "BB"], "rows": [1200, 55], "gain": [0.0123, None]})
    >>> print(as_text("A gains.", {"by_stock": scores}, ["The data is simulated."]))
    A gains.
    <BLANKLINE>
    By stock
    stock   rows   gain
    -------------------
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
    columns = text_columns(name, worth_showing(table), MOST_ROWS)
    # A wide table continues below, under the columns that name its rows again.
    naming = columns[: _naming_columns(columns)]
    bands = [[*naming]]
    for column in columns[len(naming) :]:
        if sum(map(_room, [*bands[-1], column])) > WIDTH + _GUTTER:
            bands.append([*naming])
        bands[-1].append(column)
    more = f"\n... and {len(table) - MOST_ROWS:,} more" if len(table) > MOST_ROWS else ""
    return f"{title_of(name)}\n" + "\n\n".join(map(_drawn, bands)) + more


def _naming_columns(columns: list[TextColumn]) -> int:
    """One, or two if the first repeats a name and the second holds names too."""
    first, *others = columns
    repeats = len(set(first.cells)) < len(first.cells)
    return 2 if repeats and others and not others[0].is_number else 1


def _room(column: TextColumn) -> int:
    """The least that a column needs. Rich cuts longer cells if the table is too wide for them."""
    return min(max(map(cell_len, [column.heading, *column.cells])), _NARROW_CELL) + _GUTTER


def _drawn(columns: list[TextColumn]) -> str:
    table = Table(box=_RULED_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column in columns:
        table.add_column(column.heading, justify="right" if column.is_number else "left")
    for row in zip(*(column.cells for column in columns), strict=True):
        table.add_row(*(Text(cell, no_wrap=True) for cell in row))
    console = Console(width=WIDTH, markup=False, emoji=False)
    lines = console.render_lines(table, pad=False)
    return "\n".join("".join(segment.text for segment in line).rstrip() for line in lines)
