"""A table's values as text, the same in a terminal and on a page."""

import math
import re
from dataclasses import dataclass
from typing import Any

import polars as pl

from tapereader.market.spec import CLOSE

ABSENT = "-"
_FRACTION = re.compile(
    r"(.*_)?(gain|share|accuracy|rate|coverage|recall|precision|calibration_error)(_low|_high)?"
    r"|(.*_)?(skill|within)|below_q.*|mean_probability"
)
# Other integers may be ids or days, which take no thousands separator.
_COUNT = re.compile(
    r"(.*_)?(rows|windows|count|days|stocks|empty|targets|messages|orders|unresolved|scored"
    r"|shares|unfilled|breaches)"
)
_PRICE = re.compile(r"(.*_)?(bp|cents)(_low|_high)?|bp_per_order")
# Control codes would drive a terminal, and lone surrogates, from file names, cannot be written.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_TURNED_ROWS, _TURNED_COLUMNS = 3, 7


@dataclass(frozen=True)
class TextColumn:
    heading: str
    cells: list[str]
    is_number: bool


def printable(value: Any) -> str:
    return _UNPRINTABLE.sub("?", str(value))


def exists(value: Any) -> bool:
    return value is not None and not (isinstance(value, float) and math.isnan(value))


def number(value: Any, form: str) -> str:
    """
    >>> number(0.01234, "+.2%"), number(None, ".2%")
    ('+1.23%', '-')
    """
    return format(value, form) if exists(value) else ABSENT


def clock_time(second: int) -> str:
    """The time of a second of the auction, on a day that closes at 16:00.

    >>> clock_time(0), clock_time(290), clock_time(600)
    ('15:50', '15:54:50', '16:00')
    """
    minutes, seconds = divmod(16 * 3600 + second - CLOSE, 60)
    text = f"{minutes // 60}:{minutes % 60:02}"
    return f"{text}:{seconds:02}" if seconds else text


def worth_showing(table: pl.DataFrame) -> pl.DataFrame:
    """Without the auction's scores that do not apply, and zero_mae, which means little."""
    if not {"gain", "rows"} <= set(table.columns):
        return table
    empty = [column.name for column in table if column.null_count() == len(table)]
    return table.drop(*empty, "zero_mae", strict=False) if len(table) else table


def title_of(name: str) -> str:
    return name.replace("_", " ").capitalize()


def text_columns(name: str, table: pl.DataFrame, most_rows: int) -> list[TextColumn]:
    """The table's first rows as text. One with few rows and many columns is turned on its side."""
    names_one_recipe = "recipe" in table.columns and table["recipe"].n_unique() == 1
    if names_one_recipe and name not in ("scores", "comparison"):
        table = table.drop("recipe")
    table = table.head(most_rows)
    columns = {
        cells.name: TextColumn(
            printable(cells.name),
            _texts(cells, _is_fraction(name, table, cells.name)),
            cells.dtype.is_numeric() and (place > 0 or cells.dtype.is_float()),
        )
        for place, cells in enumerate(table)
    }
    shown = list(_with_intervals(columns).values())
    if not (0 < len(table) <= _TURNED_ROWS and len(shown) >= _TURNED_COLUMNS):
        return shown
    first, *others = shown
    return [TextColumn(first.heading, [column.heading for column in others], False)] + [
        TextColumn(heading, [column.cells[row] for column in others], True)
        for row, heading in enumerate(first.cells)
    ]


def _is_fraction(name: str, table: pl.DataFrame, column: str) -> bool:
    bounds_a_gain = column in ("low", "high") and "gain" in table.columns
    return name.endswith("_shares") or bounds_a_gain or bool(_FRACTION.fullmatch(column))


def _with_intervals(columns: dict[str, TextColumn]) -> dict[str, TextColumn]:
    """Join each pair such as gain_low and gain_high into one column."""
    joined = dict(columns)
    for name, low in columns.items():
        stem = name.removesuffix("low")
        if stem != name and f"{stem}high" in joined:
            pairs = zip(low.cells, joined.pop(f"{stem}high").cells, strict=True)
            cells = [ABSENT if ABSENT in pair else " to ".join(pair) for pair in pairs]
            joined[name] = TextColumn(f"{stem}interval", cells, True)
    return joined


def _texts(cells: pl.Series, is_fraction: bool) -> list[str]:
    if cells.dtype.is_integer() and _COUNT.fullmatch(cells.name):
        return [number(value, ",") for value in cells]
    if not cells.dtype.is_float():
        return [ABSENT if value is None else printable(value) for value in cells]
    if is_fraction:
        return [number(value, "z.2%") for value in cells]
    if "dollars" in cells.name:
        return [number(value, "z,.0f") for value in cells]
    if _PRICE.fullmatch(cells.name):
        return [number(value, "z,.2f") for value in cells]
    smallest = min((abs(value) for value in cells if exists(value) and value), default=0)
    decimals = 4 if smallest < 10 else 2 if smallest < 1000 else 0
    return [number(value, _form(abs(value or 0), decimals)) for value in cells]


def _form(size: float, decimals: int) -> str:
    return ".2g" if 0 < size < 1e-4 else f",.{0 if size >= 1e5 else decimals}f"
