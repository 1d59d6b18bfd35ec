"""What a column may hold, and the check that turns raw cells into typed ones."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NoReturn, cast

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.io.tabular.ids import compact_ids
from tapereader.io.tabular.number_text import (
    clock_seconds,
    has_decimal_comma,
    parsed,
    unnamed,
    unread,
)

ROW = "__row"
Where = Callable[[int], str]
Refuse = Callable[[pl.Series, str], NoReturn]

_TRUTHS = {"true": 1, "t": 1, "yes": 1, "y": 1, "1": 1, "1.0": 1}
_TRUTHS |= {"false": 0, "f": 0, "no": 0, "n": 0, "0": 0, "0.0": 0}
_SAMPLED = 2000
NUMERIC = ("number", "whole", "clock")
LARGEST = 1e30
_EXACT_IN_FLOAT16 = 2048


@dataclass(frozen=True)
class Column:
    """`choices` become their positions. Only a number may be empty, and only if `gaps`."""

    kind: Literal["number", "whole", "id", "day", "clock", "choice", "truth", "text"]
    required: bool = True
    gaps: bool = False
    low: float = -LARGEST
    high: float = LARGEST
    empty: tuple[float, ...] = ()  # numbers that stand for an empty value
    hint: str = ""  # how to mend a number that is negative
    truths: bool = False  # whether true and false may stand for 1 and 0
    choices: tuple[str, ...] = ()


class BadCells(InputError):
    """`rows` marks the cells of `column` that have this `cause`. The message names the first."""

    column: str
    rows: pl.Series
    cause: str


Layout = Mapping[str, Column]
# A user's own feature. Dividing by zero gives an empty value there, as it does in ours.
OWN_NUMBER = Column("number", gaps=True, empty=(math.inf, -math.inf), truths=True)


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A header cell as we spell it: " Bid Price" is "bid_price"."""
    return re.sub(r"[\s_-]+", "_", name.strip().strip('"').strip().lower())


def header_text(cell: str) -> str:
    """Without spaces, stray quotes, or the apostrophe that our CSV writer puts before a sign."""
    return _unescaped(cell.strip().strip('"'))


def _unescaped(name: str) -> str:
    return re.sub(r"^'(?=[=+@-])", "", name)


def column_names(header: Iterable[str], layout: Layout, source: str) -> list[str]:
    """The header with our columns in our spelling, and a name for any cell that lacks one."""
    ours = {name.replace("_", ""): name for name in layout}
    names: list[str] = []
    for position, cell in enumerate(header):
        name = cell
        if cell not in layout:
            name = ours.get(plain_name(cell).replace("_", ""), _unescaped(cell.strip()))
        if name in names and name in layout:
            raise InputError(f"{source} has two columns named {name}.")
        names.append(name if name and name not in names and name != ROW else f"__{position}")
    missing = [name for name, column in layout.items() if column.required and name not in names]
    if missing:
        raise InputError(f"{source} has no column {', '.join(missing)}.")
    return names


def renamed(frame: pl.DataFrame, layout: Layout, source: str) -> pl.DataFrame:
    names = column_names(frame.columns, layout, source)
    if names == frame.columns:
        return frame
    return pl.DataFrame(cells.alias(name) for cells, name in zip(frame, names, strict=True))


def checked(raw: pl.DataFrame, layout: Layout, where: Where, comma: bool = False) -> pl.DataFrame:
    """Type and check `raw`, less its empty rows. Column ROW keeps each row's place in `raw`."""
    raw = _without_empty_rows(raw.with_row_index(ROW), layout)
    rows = raw[ROW]
    comma = comma or uses_decimal_comma(raw, layout)
    columns = [
        typed(cells, layout[name], lambda row: where(rows[row]), comma)
        if name in layout
        else _extra(cells, comma)
        for name, cells in zip(raw.columns, raw.get_columns(), strict=True)
        if name == ROW or not name.startswith("__")
    ]
    return pl.DataFrame(columns)


def _extra(cells: pl.Series, comma: bool) -> pl.Series:
    """A user's own column as it stands, but for decimal commas, which only its file can tell of."""
    if not (comma and cells.dtype == pl.String and unnamed(cells).str.contains("[,.]").any()):
        return cells
    text = unnamed(cells).str.strip_chars()
    numbers = parsed(text, comma)
    return cells if unread(text, numbers).any() else numbers.alias(cells.name)


def typed(
    cells: pl.Series,
    column: Column,
    where: Where,
    comma: bool = False,
    written: pl.Series | None = None,
) -> pl.Series:
    """`written` is for errors to quote, if the cells are no longer as their source had them."""
    written = cells if written is None else written
    name = written.name

    def refuse(bad: pl.Series, cause: str) -> NoReturn:
        row = int(bad.arg_true()[0])
        cell = written[row]
        if cell is None or str(cell).strip() == "":
            error = BadCells(f"{where(row)}: {name} is empty.")
        else:
            quoted = str(cell)[:60]
            error = BadCells(f'{where(row)}: {name} is "{quoted}", which is {cause}.')
        error.column, error.rows, error.cause = name, bad.fill_null(False), cause
        raise error

    if not is_plain(cells):
        raise InputError(f"{where(0)}: {name} holds {cells.dtype}, not plain values.")
    values = _typed(unnamed(cells), column, comma, refuse)
    return values if values.name == name else values.alias(name)


def is_plain(cells: pl.Series) -> bool:
    """Whether each cell is one value that can be written as text."""
    dtype = cells.dtype
    return not (dtype.is_nested() or isinstance(dtype, pl.Object | pl.Binary | pl.Duration))


def _typed(cells: pl.Series, column: Column, comma: bool, refuse: Refuse) -> pl.Series:
    if column.kind == "text":
        return cells.cast(pl.String)
    if column.kind in NUMERIC:
        return _checked_numbers(cells, column, comma, refuse)
    if column.kind == "id":
        values, cause = compact_ids(cells), "not an id"
    elif column.kind == "day":
        values, cause = _days(cells), "not a day"
    elif column.kind == "truth":
        values, cause = _coded(cells, _TRUTHS).cast(pl.Boolean), "not true or false"
    else:
        codes = {choice.lower(): code for code, choice in enumerate(column.choices)}
        values, cause = _coded(cells, codes), f"not one of {', '.join(column.choices)}"
    if values.has_nulls():
        is_unread = (
            unread(cells.cast(pl.String).str.strip_chars(), values)
            if column.gaps
            else values.is_null()
        )
        if is_unread.any():
            refuse(is_unread, cause)
    return values


def own_numbers(cells: pl.Series, where: Where) -> pl.Series:
    """A user's column as numbers, in which true is 1 and false is 0."""
    return typed(cells, OWN_NUMBER, where, cells.dtype == pl.String and has_decimal_comma(cells))


def truths_as_digits(text: pl.Series) -> pl.Series:
    return text.str.replace(r"(?i)^\s*true\s*$", "1").str.replace(r"(?i)^\s*false\s*$", "0")


def narrowed(cells: pl.Series) -> pl.Series:
    """The same numbers in the narrowest type that holds every one exactly.

    >>> narrowed(pl.Series([1.0, 300.0])).dtype, narrowed(pl.Series([600000.41])).dtype
    (Float32, Float64)
    """
    if cells.dtype.is_signed_integer():
        return cells.shrink_dtype()
    if cells.dtype != pl.Float64:
        return cells
    last = [value for value in cells.tail(8).to_list() if value is not None and value == value]
    if all(float(np.float32(value)) == value for value in last):
        narrow = cells.cast(pl.Float32)
        return narrow if narrow.cast(pl.Float64).equals(cells) else cells
    return cells


def uses_decimal_comma(raw: pl.DataFrame, layout: Layout) -> bool:
    return any(
        has_decimal_comma(raw[name])
        for name, dtype in zip(raw.columns, raw.dtypes, strict=True)
        if isinstance(dtype, pl.String) and name in layout and layout[name].kind == "number"
    )


def _checked_numbers(cells: pl.Series, column: Column, comma: bool, refuse: Refuse) -> pl.Series:
    dtype = cells.dtype
    if isinstance(dtype, pl.Float16):
        numbers = cells.cast(pl.Float32).fill_nan(None)
        is_rounded = (numbers != numbers.round()) | (numbers.abs() > _EXACT_IN_FLOAT16)
        if is_rounded.any():
            refuse(is_rounded, "a float16, with only three digits. Use float32 or wider")
    elif dtype.is_float() or dtype.is_integer():
        numbers = cells
    elif cells.dtype == pl.Time and column.kind == "clock":
        numbers = cells.cast(pl.Int64) / 1e9
    elif cells.dtype in (pl.Boolean, pl.Null) or cells.dtype.is_decimal():
        numbers = cells.cast(pl.Float64)
    else:
        text = cells.cast(pl.String).str.strip_chars()
        numbers = parsed(truths_as_digits(text) if column.truths else text, comma)
        if column.kind == "clock":
            numbers = numbers.fill_null(clock_seconds(text))
        is_unread = unread(text, numbers)
        if is_unread.any():
            marks = " in a file with decimal commas" if comma else ""
            refuse(is_unread, f"not a number{marks}")
    if not len(numbers):
        return numbers
    # Polars' least and greatest skip empty values, and a sum does not.
    may_be_empty = not column.gaps and (numbers.has_nulls() or math.isnan(numbers.sum()))
    if may_be_empty and np.isnan(numbers.to_numpy()).any():
        refuse(pl.Series(np.isnan(numbers.to_numpy())), "not a number")
    lowest, highest = extremes(numbers)
    if lowest in column.empty or highest in column.empty:
        numbers = _without(numbers, column.empty)
        lowest, highest = extremes(numbers)
    if lowest < column.low or highest > column.high:
        values = numbers.to_numpy()
        outside = (values < column.low) | (values > column.high)
        is_negative = column.low == 0 and values[outside][0] < 0
        negative = f"negative. {column.hint}" if column.hint else "negative"
        refuse(
            pl.Series(outside),
            negative if is_negative else f"outside {column.low:g} to {column.high:g}",
        )
    if column.kind != "whole":
        return numbers
    wholes = numbers.cast(pl.Int64)
    if numbers.dtype.is_float():
        is_fraction = wholes.cast(numbers.dtype) != numbers
        if is_fraction.any():
            refuse(is_fraction, "not a whole number")
    return wholes


def extremes(numbers: pl.Series) -> tuple[float, float]:
    """The least and the greatest. Both are NaN if every value is empty."""
    lowest, highest = cast(tuple[float | None, float], (numbers.min(), numbers.max()))
    return (math.nan, math.nan) if lowest is None else (lowest, highest)


def _without(numbers: pl.Series, empty: tuple[float, ...]) -> pl.Series:
    values = numbers.to_numpy()
    for number in empty:
        values = np.where(values == number, np.nan, values)
    return pl.Series(numbers.name, values, nan_to_null=True)


def _days(cells: pl.Series) -> pl.Series:
    """Day values as they stand, for `read_days` to settle once it has seen them all."""
    if cells.dtype.is_integer() or cells.dtype == pl.Date:
        return cells
    return cells.dt.date() if cells.dtype == pl.Datetime else compact_ids(cells)


def _coded(cells: pl.Series, codes: Mapping[str, int]) -> pl.Series:
    if cells.dtype == pl.Boolean and codes is _TRUTHS:
        return cells
    text = cells.cast(pl.String)

    def known(spellings: Iterable[str | None]) -> dict[str, int]:
        plain = {cell: cell.strip().lower() for cell in spellings if cell is not None}
        return {cell: codes[word] for cell, word in plain.items() if word in codes}

    # A few comparisons are much quicker than looking each cell up, and mostly leave none over.
    values = np.full(len(text), -1, np.int8)
    for spelling, code in known(text.head(_SAMPLED).unique()).items():
        values += (text == spelling).fill_null(False).cast(pl.Int8).to_numpy() * np.int8(code + 1)
    coded = pl.Series(cells.name, values)
    rest = np.flatnonzero(values < 0)
    if len(rest):
        left = text.gather(rest)
        found = left.replace_strict(known(left.unique()), default=None, return_dtype=pl.Int8)
        coded = coded.scatter(rest, found)
    return coded


def _without_empty_rows(raw: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    telling = [raw[name] for name, column in layout.items() if column.required and not column.gaps]
    # A line of spaces fills its first cell, so one column alone may have no gap to show for it.
    if len(telling) > 1 and not any(cells.has_nulls() for cells in telling):
        return raw
    present = [place for place, name in enumerate(raw.columns) if name in layout]
    if not present:
        return raw
    return raw.filter(pl.any_horizontal(pl.nth(present).cast(pl.String).str.strip_chars() != ""))
