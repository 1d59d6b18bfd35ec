"""A table of daily or fixed values for each stock, and the first day on which each was known."""

from __future__ import annotations

import io
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import polars as pl

from tapereader.errors import DataWarning, InputError
from tapereader.io.stored_values import require
from tapereader.io.tabular.chunks import Chunk, data_name, scan, stacked
from tapereader.io.tabular.columns import ROW, Column, own_numbers
from tapereader.io.tabular.dates import Calendar, read_days
from tapereader.io.tabular.ids import id_text, warn_of_letter_case
from tapereader.io.tabular.number_text import has_decimal_comma, parsed, unread
from tapereader.market.aliases import Aliases
from tapereader.tables import Data, SnapshotBlock
from tapereader.tables.snapshots import LAYOUT

DailyLike: TypeAlias = "DailyTable | Data"
_STOCKS = ("stock_id", "symbol", "ticker")
# How many days after the one written a row is first used. A day's own figures are final only
# after its close, so by default its auction does not see them.
_DELAYS = {"date": 1, "date_id": 1, "known_from": 0}
_LAYOUT = {name: Column("id", required=False) for name in _STOCKS}
_LAYOUT |= {name: Column("day", required=False) for name in _DELAYS}
_KEY, _ALWAYS = ("stock_id", "known_from"), -(2**31)
_LIKE_A_NUMBER = r"(?i)^([-+($]*[\d.,\s]+(e[-+]?\d+)?[%)kmb]?|true|false|nan?|n/a)$"
# A table is overdue after twice its longest pause, and never within a long weekend.
_FEWEST_DATES, _LONG_WEEKEND = 3, 4


@dataclass(frozen=True, eq=False)
class DailyTable:
    """`rows` has `stock_id`, `known_from` as a day, and columns of float64 or of text."""

    rows: pl.DataFrame

    @cached_property
    def columns(self) -> list[str]:
        return [name for name in self.rows.columns if name not in _KEY]

    @cached_property
    def numeric(self) -> tuple[str, ...]:
        return tuple(name for name in self.columns if self.rows[name].dtype == pl.Float64)

    @property
    def is_fixed(self) -> bool:
        return self.rows["known_from"][0] == _ALWAYS

    def merged(self, newer: DailyTable, name: str) -> DailyTable:
        """With the rows of `newer`, which replace those of the same stock and day."""
        if newer.is_fixed != self.is_fixed:
            has = "no dates" if self.is_fixed else "dates"
            raise InputError(f"the model's daily table has {has}, so {name} must have {has} too.")
        for column in self.columns:
            if column not in newer.columns:
                raise InputError(f"{name} has no column {column}, which the model uses.")
            if column in self.numeric and column not in newer.numeric:
                raise InputError(f"{name} has text in column {column}, and the model had numbers.")
        rows = pl.concat([self.rows, newer.rows.select(self.rows.columns)], how="vertical_relaxed")
        return DailyTable(rows.unique(_KEY, keep="last").sort(_KEY))

    def to_bytes(self) -> bytes:
        self.rows.write_parquet(file := io.BytesIO())
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> DailyTable:
        rows = pl.read_parquet(io.BytesIO(content))
        require(
            len(rows)
            and rows.select(_KEY).drop_nulls().dtypes == [pl.String, pl.Int64]
            and set(rows.drop(_KEY).dtypes) <= {pl.Float64, pl.String},
            "its daily table is of another kind",
        )
        return cls(rows)


class DailyValues:
    """Finds each snapshot's latest known row of a daily table, through any change of ticker."""

    def __init__(self, table: DailyTable, aliases: Aliases) -> None:
        self._aliases, rows = aliases, table.rows
        if aliases.changes:
            rows = pl.concat(
                own.with_columns(stock_id=pl.Series(aliases.renamed(own["stock_id"], day - 1)))
                for (day,), own in rows.partition_by("known_from", as_dict=True).items()
            )
        rows = rows.sort(_KEY)
        stocks = rows["stock_id"].rle_id().to_numpy().astype(np.int64)
        self._codes = {it: code for code, it in enumerate(rows["stock_id"].unique().sort())}
        self._keys = _packed(stocks, rows["known_from"].to_numpy())
        # Each ends with an empty value, for a stock without a row.
        self.numbers = {it: np.append(rows[it].to_numpy(), np.nan) for it in table.numeric}
        self.groups = {it: np.append(group_numbers(rows[it]), np.nan) for it in table.columns}
        days = np.unique(rows["known_from"].to_numpy())
        pause = max(_LONG_WEEKEND, 2 * np.diff(days).max(initial=0))
        self._due = days[-1] + pause if len(days) >= _FEWEST_DATES else np.inf

    def rows_of(self, block: SnapshotBlock) -> np.ndarray:
        """For each of the block's rows, its place in `numbers` and `groups`."""
        found = np.empty(len(block), np.int64)
        for span in block.day_spans():
            day, present = (
                int(block.day[span.start]),
                np.flatnonzero(np.bincount(block.stock[span])),
            )
            tickers = self._aliases.renamed([block.stock_names[it] for it in present.tolist()], day)
            codes = np.array([self._codes.get(it, -1) for it in tickers])
            latest = np.searchsorted(self._keys, _packed(codes, day), "right") - 1
            is_own = self._keys[latest] >> 32 == codes
            found[span] = np.where(is_own, latest, -1)[block.slots(span)[0]]
        return found

    def warn_if_lacking(self, block: SnapshotBlock) -> None:
        if (day := int(block.day[-1])) > self._due:
            warnings.warn(
                f"the daily table has no recent rows for day {block.calendar.text(day)} of "
                f"{block.name}, so its last values are used. Give newer ones with --daily.",
                DataWarning,
                stacklevel=5,
            )
        found = self.rows_of(block)[block.day == day]
        if np.mean(found < 0) > 0.5:
            stock = block.stock_names[block.stock[block.day == day][found.argmin()]]
            warnings.warn(
                f"the daily table has no row yet for most stocks of {block.name}, such as {stock}, "
                f"on day {block.calendar.text(day)}.",
                DataWarning,
                stacklevel=5,
            )


def read_daily(data: DailyLike, calendar: Calendar) -> DailyTable:
    """From a table of a stock, perhaps a day, and values, for snapshots that follow `calendar`."""
    if isinstance(data, DailyTable):
        return data
    name, chunks = data_name(data), list(scan(data, _LAYOUT, lambda chunk, rows: (chunk, rows)))
    rows = stacked([it for _, it in chunks])
    stock = next((it for it in _STOCKS if it in rows), None)
    dates = [it for it in _DELAYS if it in rows]
    own = [it for it in rows.columns if it not in (*_LAYOUT, ROW)]
    if stock is None or not own or dates[1:]:
        raise InputError(
            f"{name} must have a column stock_id, symbol or ticker, at most one of date and "
            "known_from, and a column of values."
        )
    for column in set(own) & set(LAYOUT):
        raise InputError(f"{name} has a column {column}, as snapshots do. Rename it.")
    known_from = pl.repeat(_ALWAYS, len(rows), dtype=pl.Int64, eager=True)
    for column in dates:
        written, days = read_days(rows[column].unique(), lambda _: f"a date in {name}")
        calendar.require_like(written, name)
        known_from = rows[column].replace_strict(days, return_dtype=pl.Int64) + _DELAYS[column]
    # A volume of 47.800 has a thousands mark if any other column has decimal commas.
    comma = any(has_decimal_comma(rows[it]) for it in own if rows[it].dtype == pl.String)
    table = pl.DataFrame(
        {"stock_id": id_text(rows[stock]), "known_from": known_from}
        | {column: _values(rows[column], chunks, comma) for column in own}
    )
    for row in table.select(_KEY).is_duplicated().arg_true()[:1]:
        when = f" on {rows[dates[0]][row]}" if dates else ". Add a column date if they are daily"
        raise InputError(f"{name} has two rows for stock {table['stock_id'][row]}{when}.")
    warn_of_letter_case(table["stock_id"].unique(), name)
    return DailyTable(table.sort(_KEY))


def group_numbers(cells: pl.Series) -> np.ndarray:
    """A small whole number for each distinct value, and NaN for an empty one."""
    # Polars' own ranking costs more than all the rest of a live instant's features.
    labels = cells.to_list()
    filled = (it for it in dict.fromkeys(labels) if it == it and it not in (None, ""))
    numbers = {label: number for number, label in enumerate(filled)}
    return np.array([numbers.get(label, np.nan) for label in labels], np.float64)


def _values(cells: pl.Series, chunks: list[tuple[Chunk, pl.DataFrame]], comma: bool) -> pl.Series:
    """Numbers, unless most cells are not. So one mistyped number is an error, and not text."""

    def where(row: int) -> str:
        for chunk, rows in chunks:
            if row < len(rows):
                return chunk.where(rows[ROW][row])
            row -= len(rows)
        raise IndexError(row)

    if not (cells.dtype.is_numeric() or cells.dtype.is_nested() or cells.dtype == pl.Boolean):
        text = cells.cast(pl.String).str.strip_chars().replace("", None)
        looks_numeric = text.drop_nulls().str.contains(_LIKE_A_NUMBER)
        if 2 * looks_numeric.sum() < len(looks_numeric):
            return text
        numbers = parsed(text, comma)
        cells = text if unread(text, numbers).any() else numbers
    return own_numbers(cells, where).cast(pl.Float64)


def _packed(stocks: np.ndarray, days: np.ndarray | int) -> np.ndarray:
    """One number that sorts rows by stock and day."""
    return (stocks << 32) + (days - _ALWAYS)
