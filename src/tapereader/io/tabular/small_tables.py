"""The one reader of small tables: weights, symbols, daily values, ticker changes, orders, fills.

It takes the columns that it is asked for, and nothing else in the file can stop it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from tapereader.errors import InputError
from tapereader.io.tabular.chunks import data_name, stacked
from tapereader.io.tabular.columns import NUMERIC, Column, Layout, is_plain, plain_name, typed
from tapereader.io.tabular.ids import id_text
from tapereader.io.tabular.number_text import (
    amounts,
    has_decimal_comma,
    has_decimal_point,
    unnamed,
    unread_amounts,
)
from tapereader.io.tabular.sections import Expected, TableSection, read_sections

_THREE_DECIMALS = r"^\W*[1-9]\d{0,2}%s\d{3}\W*$"


@dataclass(frozen=True)
class SmallTable:
    """Checked `rows`, under our names for their columns. `where` finds one in its source."""

    name: str
    rows: pl.DataFrame
    sections: Sequence[TableSection]

    def where(self, row: int) -> str:
        for section in self.sections:
            if row < len(section.lines):
                return section.where(row)
            row -= len(section.lines)
        raise IndexError(row)


def read_small_table(
    data: Any,
    layout: Layout,
    other_names: Mapping[str, Sequence[str]] | None = None,
    may_be_empty: bool = False,
) -> SmallTable:
    """The columns of `layout` from files or frames, as people and their programs save them.

    Ids come as text, and days as they are written, for `read_days`. Numbers may be written as
    amounts. A column that is not required is left out if the source lacks it or, unless it
    may have `gaps`, leaves it blank.

    >>> layout = {"symbol": Column("id"), "shares": Column("whole")}
    >>> orders = {"Ticker": ["A", "B"], "Shares": ["1,200", "(50)"], "Desk": ["x", None]}
    >>> read_small_table(orders, layout, {"symbol": ["ticker"]}).rows.rows()
    [('A', 1200), ('B', -50)]
    """
    expected = Expected(layout, other_names or {})
    sections = [filled(section) for section in read_sections(data, expected)]
    return checked_table(data_name(data), sections, layout, may_be_empty)


def checked_table(
    name: str, sections: Sequence[TableSection], layout: Layout, may_be_empty: bool = False
) -> SmallTable:
    """The second half of `read_small_table`, for a reader that first sets some rows aside."""
    frames = [_checked_rows(section, layout) for section in sections]
    if not frames or not (may_be_empty or any(map(len, frames))):
        raise InputError(f"{name} has no rows.")
    return SmallTable(name, stacked([rows for rows in frames if len(rows)] or frames[:1]), sections)


def kept_rows(section: TableSection, is_kept: pl.Series) -> TableSection:
    columns = [cells.filter(is_kept) for cells in section.columns]
    return replace(section, columns=columns, lines=section.lines.filter(is_kept))


def filled(section: TableSection) -> TableSection:
    """Without the rows in which all our columns are blank, such as a line of sums."""
    is_filled = pl.repeat(not section.places, len(section.lines), eager=True)
    for name in section.places:
        is_filled |= _is_filled(section, name)
    return section if is_filled.all() else kept_rows(section, is_filled)


def written_numbers(section: TableSection, cells: pl.Series, is_whole: bool = False) -> pl.Series:
    """One of the section's columns of text as numbers. A cell that is none gives an empty one."""
    text = unnamed(cells).str.strip_chars()
    return amounts(text, _uses_decimal_comma(section, text, cells.name, is_whole))


def _checked_rows(section: TableSection, layout: Layout) -> pl.DataFrame:
    absent = [name for name, column in layout.items() if column.required]
    absent = [name for name in absent if name not in section.places]
    if absent:
        raise InputError(f"{section.source} has no column {', '.join(absent)}.")
    present = [name for name in layout if name in section.places]
    keys = [plain_name(name) for name in section.header]
    for name in present:
        if keys.count(keys[section.places[name]]) > 1:
            raise InputError(f"{section.source} has two columns named {section.cells(name).name}.")
    return pl.DataFrame(
        _checked_cells(section, section.cells(name), layout[name]).alias(name)
        for name in present
        if layout[name].required or layout[name].gaps or _is_filled(section, name).any()
    )


def _is_filled(section: TableSection, name: str) -> pl.Series:
    if not is_plain(section.cells(name)):
        return section.cells(name).is_not_null()
    return ~section.text(name).is_in(["", "NaN"])


def _checked_cells(section: TableSection, cells: pl.Series, column: Column) -> pl.Series:
    if cells.dtype == pl.String:
        cells = cells.str.strip_chars().replace("", None)
        damaged = cells.str.contains("\N{REPLACEMENT CHARACTER}", literal=True).arg_true()
        if len(damaged):
            raise InputError(f"{section.where(damaged[0])} is not UTF-8 text. Save it as UTF-8.")
        if column.kind in ("number", "whole"):
            numbers = written_numbers(section, cells, column.kind == "whole")
            unread = unread_amounts(cells, numbers).arg_true()
            if len(unread):
                cause = f'{cells.name} is "{cells[unread[0]][:60]}", which is not a number.'
                raise InputError(f"{section.where(unread[0])}: {cause}")
            return _checked_numbers(section, numbers.alias(cells.name), cells, column)
    if column.kind in NUMERIC:
        return _checked_numbers(section, cells, cells, column)
    values = typed(cells, column, section.where)
    return id_text(values) if column.kind == "id" else values


def _checked_numbers(
    section: TableSection, numbers: pl.Series, written: pl.Series, column: Column
) -> pl.Series:
    checked = typed(numbers, column, section.where, written=written)
    return checked.cast(pl.Int64 if column.kind == "whole" else pl.Float64)


def _uses_decimal_comma(section: TableSection, text: pl.Series, name: str, is_whole: bool) -> bool:
    """By the column's own cells if they tell, and else by the table's other columns of numbers."""
    if has_decimal_comma(text):
        return True
    if has_decimal_point(text) or not text.str.contains("[,.]").any():
        return False
    others = [unnamed(cells) for cells in section.columns if cells.dtype == pl.String]
    others = [cells.str.strip_chars() for cells in others]
    has_points = any(_are_amounts(cells, False) for cells in filter(has_decimal_point, others))
    has_commas = any(_are_amounts(cells, True) for cells in filter(has_decimal_comma, others))
    if has_commas and not has_points:
        return True
    # Reading 1.000 shares as one, or a beta of 1,250 as over a thousand, would pass unseen.
    if is_whole or (section.separator == ";" and not has_points):
        doubtful = text.str.contains(_THREE_DECIMALS % (r"\." if is_whole else ",")).arg_true()
        if len(doubtful):
            raise InputError(
                f'{section.where(doubtful[0])}: {name} is "{text[doubtful[0]]}", in which the '
                "mark could stand for thousands or for decimals. Save numbers without thousands "
                "marks, and with a decimal point."
            )
    return False


def _are_amounts(text: pl.Series, comma: bool) -> bool:
    return not unread_amounts(text, amounts(text, comma)).any()
