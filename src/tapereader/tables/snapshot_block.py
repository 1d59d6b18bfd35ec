"""Auction rows in memory, sorted by day, second and stock."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, repeat

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tapereader.io.tabular.columns import own_numbers
from tapereader.io.tabular.dates import Calendar
from tapereader.tables.snapshot_layout import KEY, MARKET, MEASURED, MOST_STOCKS


@dataclass(frozen=True, eq=False)
class SnapshotBlock:
    """Whole days, sorted by day, second and stock.

    `rows` are the rows' places in the input, and `stock` their places in `stocks`.
    """

    name: str
    calendar: Calendar
    stocks: pl.Series
    cells: pl.DataFrame
    rows: NDArray[np.int64]
    day: NDArray[np.int32]
    second: NDArray[np.int32]
    stock: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def instant_edges(self) -> NDArray[np.int64]:
        """Where each instant starts, and where the last one ends."""
        changes = (self.day[1:] != self.day[:-1]) | (self.second[1:] != self.second[:-1])
        return np.concatenate([[0], np.flatnonzero(changes) + 1, [len(self)]])

    @cached_property
    def instant(self) -> NDArray[np.int64]:
        """Each row's instant, counted from the block's start."""
        edges = self.instant_edges
        return np.arange(len(edges) - 1).repeat(edges[1:] - edges[:-1])

    @cached_property
    def stock_names(self) -> list[str]:
        return self.stocks.cast(pl.String).to_list()

    def per_stock(self, values: Mapping[str, float], otherwise: float = np.nan) -> np.ndarray:
        """For each row, its stock's entry in `values`."""
        by_stock = map(values.get, self.stock_names, repeat(otherwise))
        return np.fromiter(by_stock, np.float64, len(self.stock_names))[self.stock]

    def instant_mean(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For each row, the weighted mean of its instant's `values`, skipping empty ones."""
        known = ~np.isnan(values)
        sums = np.bincount(self.instant, np.where(known, values * weights, 0))
        with np.errstate(invalid="ignore", divide="ignore"):
            return (sums / np.bincount(self.instant, weights * known))[self.instant]

    def day_spans(self) -> list[slice]:
        changes = (self.day[1:] != self.day[:-1]).nonzero()[0]
        edges = [0, *(changes + 1).tolist(), len(self)]
        return [slice(start, end) for start, end in pairwise(edges)]

    def slots(self, day: slice) -> tuple[NDArray[np.uint32], int]:
        """The day's rows' places among that day's own stocks, and how many those are."""
        counted = np.cumsum(np.bincount(self.stock[day]) > 0, dtype=np.uint32)
        return counted[self.stock[day]] - np.uint32(1), int(counted[-1])

    def later(self, values: np.ndarray, seconds: int) -> np.ndarray:
        """For each row, its stock's value that many seconds later; NaN if it has no row then."""
        if seconds not in self._later_rows:
            key = packed_key(self.day, self.second, self.stock)
            wanted = packed_key(self.day, self.second + seconds, self.stock)
            found = np.searchsorted(key, wanted).clip(max=len(self) - 1)
            self._later_rows[seconds] = found, key[found] == wanted
        found, is_there = self._later_rows[seconds]
        return np.where(is_there, values[found], np.nan)

    @cached_property
    def _later_rows(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        return {}

    def has(self, name: str) -> bool:
        return name in self._columns

    @cached_property
    def _columns(self) -> dict[str, pl.Series]:
        return dict(zip(self.cells.columns, self.cells.get_columns(), strict=True))

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column as numbers, with NaN where it is empty or absent. A user's is checked now."""
        if name not in self._numbers:
            self._numbers[name] = self._read_numbers(name)
        return self._numbers[name]

    @cached_property
    def _numbers(self) -> dict[str, NDArray[np.float64]]:
        return {}

    @cached_property
    def market(self) -> NDArray[np.float64]:
        """A line for each column of `MARKET`."""
        return np.array([self.numbers(name) for name in MARKET])

    def with_numbers(self, columns: Mapping[str, np.ndarray]) -> SnapshotBlock:
        """With these columns added or replaced."""
        if not columns:
            return self
        cells = (pl.Series(name, values, nan_to_null=True) for name, values in columns.items())
        return replace(self, cells=self.cells.with_columns(cells))

    def _read_numbers(self, name: str) -> NDArray[np.float64]:
        if not self.has(name):
            return np.full(len(self), np.nan)
        cells = self._columns[name]
        cells = cells if name in MEASURED else own_numbers(cells, self.where)
        return cells.to_numpy().astype(np.float64, copy=False)

    @cached_property
    def stale(self) -> NDArray[np.bool_]:
        """Whether each row falls in a gap of its feed, or repeats a feed that has frozen."""
        return flags(self.cells, "stale")

    @cached_property
    def halted(self) -> NDArray[np.bool_]:
        return flags(self.cells, "halted")

    def describe(self, row: int) -> str:
        stock, day = self.stock_names[self.stock[row]], self.calendar.text(self.day[row])
        return f"stock {stock}, day {day}, second {self.second[row]}"

    def where(self, row: int) -> str:
        return f"{self.name}, {self.describe(row)}"

    def keys(self) -> pl.DataFrame:
        """The key columns, and row_id if there is one, as they came."""
        keys = [
            self.stocks.gather(self.stock).alias("stock_id"),
            self.calendar.written(pl.Series("date_id", self.day)),
            pl.Series("seconds_in_bucket", self.second, dtype=pl.Int64),
        ]
        return pl.DataFrame(
            keys + ([self.cells["row_id"].cast(pl.String)] if "row_id" in self.cells else [])
        )

    def frame(self) -> pl.DataFrame:
        """Every column, with measured values as float64."""
        measured = [name for name in MEASURED if name in self.cells.columns]
        cells = self.cells.with_columns(pl.col(measured).cast(pl.Float64).fill_nan(None))
        return self.keys().select(KEY).hstack(cells)


def flags(rows: pl.DataFrame, name: str) -> NDArray[np.bool_]:
    """A column of truths, which is false where it is empty or absent."""
    if name not in rows.columns:
        return np.zeros(len(rows), np.bool_)
    cells = rows[name]
    if cells.dtype != pl.Boolean:
        cells = cells.cast(pl.String).str.to_lowercase().is_in(["true", "1"])
    return cells.fill_null(False).to_numpy()


def stock_codes(ids: pl.Series, stocks: pl.Series) -> NDArray[np.int32]:
    """The place of each of `ids` in `stocks`."""
    codes = np.arange(len(stocks), dtype=np.int32)
    if ids.dtype.is_integer() and stocks.dtype.is_integer():
        known = stocks.to_numpy()
        if known.min() >= 0 and known.max() < 10 * MOST_STOCKS:
            lookup = np.empty(known.max() + 1, np.int32)
            lookup[known] = codes
            return lookup[ids.to_numpy()]
    return ids.cast(stocks.dtype).replace_strict(stocks, pl.Series(codes)).to_numpy()


def packed_key(day: np.ndarray, second: np.ndarray, stock: np.ndarray) -> NDArray[np.int64]:
    """One number that sorts rows by day, second and stock."""
    key = np.left_shift(day, 12, dtype=np.int64)
    key += second
    key <<= 20
    key += stock
    return key
