"""Auction snapshots: Optiver's table, with one row for each stock, day and instant."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tapereader.io.tabular.chunks import Chunk, RecentChunks, stacked
from tapereader.io.tabular.columns import ROW, Column, own_numbers
from tapereader.io.tabular.dates import Calendar, Day
from tapereader.io.tabular.frames import Frame, FrameKind
from tapereader.io.tabular.number_text import numbers_if_all
from tapereader.io.tabular.runs import run_starts
from tapereader.market.spec import CLOSE, AuctionSpec
from tapereader.runtime.host import refuse_if_forked
from tapereader.tables import origin
from tapereader.tables.origin import Origin

MOST_STOCKS = 100_000
BLOCK_ROWS = 1 << 16

KEY = ("stock_id", "date_id", "seconds_in_bucket")
MARKET = (
    *("imbalance_size", "imbalance_buy_sell_flag", "reference_price", "matched_size"),
    *("far_price", "near_price", "bid_price", "bid_size", "ask_price", "ask_size", "wap"),
)
PRICES = ("wap", "bid_price", "ask_price", "reference_price", "near_price", "far_price")
KEY_LAYOUT = {
    "stock_id": Column("id"),
    "date_id": Column("day"),
    "seconds_in_bucket": Column("whole", low=0, high=CLOSE),
}
# People fill empty prices with zero, which no price is.
_PRICE = Column("number", gaps=True, low=0, empty=(0,))
_SIZE = Column("number", gaps=True, low=0)
LAYOUT = {
    **KEY_LAYOUT,
    **{name: _SIZE if name.endswith("size") else _PRICE for name in MARKET},
    "imbalance_size": replace(_SIZE, hint="Its side belongs in imbalance_buy_sell_flag"),
    "imbalance_buy_sell_flag": Column("number", gaps=True, low=-1, high=1),
    "target": Column("number", required=False, gaps=True, truths=True),
    "cross_price": replace(_PRICE, required=False),
    "cross_size": replace(_SIZE, required=False),
    "weight": replace(_SIZE, required=False),
    "opening_wap": replace(_PRICE, required=False),
    "stale": Column("truth", required=False, gaps=True),
    "halted": Column("truth", required=False, gaps=True),
    "row_id": Column("text", required=False),
    "conversion": Column("text", required=False),
    **origin.COLUMNS,
}
MEASURED = tuple(name for name, column in LAYOUT.items() if column.kind == "number")
INPUT_ROW = "__input_row"
_DAY, _STOCK = "__day", "__stock"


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


class Span(NamedTuple):
    """The rows of one chunk that have one `date_id`: how many, the first and the last."""

    chunk: Chunk
    date_id: Any
    rows: int
    first: int
    last: int

    def where(self) -> str:
        return self.chunk.where(self.chunk.load()[ROW][self.first])


@dataclass(frozen=True)
class DayRows:
    """How many rows a day has, and where in the input the first and the last stand."""

    count: int
    first: int
    last: int

    @classmethod
    def of(cls, spans: list[Span]) -> DayRows:
        first = min(span.chunk.offset + span.first for span in spans)
        last = max(span.chunk.offset + span.last for span in spans)
        return cls(sum(span.rows for span in spans), first, last)


@dataclass(frozen=True, eq=False, repr=False)
class Snapshots:
    """A checked table of auction rows, read a few days at a time. `read_snapshots` makes one."""

    name: str
    calendar: Calendar
    stocks: pl.Series
    columns: tuple[str, ...]
    origin: Origin
    kind: FrameKind
    day_rows: dict[int, DayRows]
    spec: AuctionSpec
    _spans: dict[int, list[Span]]
    _conversions: dict[int, str]
    # From rows as they were written to rows as models read them. It needs whole days.
    _restated: Callable[[SnapshotBlock], SnapshotBlock]
    _recent: RecentChunks = field(default_factory=RecentChunks)

    def __len__(self) -> int:
        return sum(rows.count for rows in self.day_rows.values())

    def __repr__(self) -> str:
        return f"<Snapshots: {len(self):,} rows on {len(self.days):,} days, from {self.name}>"

    @property
    def days(self) -> NDArray[np.int64]:
        """The days present, in order, as day numbers or as days since 1970."""
        return np.fromiter(self.day_rows, np.int64)

    def on_days(self, days: Iterable[int]) -> Snapshots:
        day_rows = {int(day): self.day_rows[day] for day in sorted(days) if day in self.day_rows}
        conversions = {day: self._conversions[day] for day in day_rows if day in self._conversions}
        return replace(
            self,
            origin=replace(
                self.origin, conversion=conversions[max(conversions)] if conversions else ""
            ),
            day_rows=day_rows,
            _spans={day: self._spans[day] for day in day_rows},
            _conversions=conversions,
        )

    def between(self, first: Day | None = None, last: Day | None = None) -> Snapshots:
        """The days from `first` to `last`, inclusive, written as the table writes them."""
        return self.on_days(self.days[self.calendar.within(self.days, first, last, self.name)])

    def blocks(self) -> Iterator[SnapshotBlock]:
        return (batch.block() for batch in day_batches(self))

    def block(self) -> SnapshotBlock:
        """All of these rows as one block."""
        refuse_if_forked()
        wanted = defaultdict[Chunk, dict[Span, int]](dict)
        for number, spans in self._spans.items():
            for span in spans:
                wanted[span.chunk][span] = number
        cells = stacked([self._rows_of(chunk, spans) for chunk, spans in wanted.items()])
        rows = cells[INPUT_ROW].to_numpy()
        day, second, stock = (
            cells[name].to_numpy().astype(np.int32, copy=False)
            for name in (_DAY, "seconds_in_bucket", _STOCK)
        )
        cells = pl.DataFrame(
            cells[name] if name in cells else pl.Series(name, [None] * len(cells))
            for name in self.columns
            if name not in KEY
        )
        key = packed_key(day, second, stock)
        if (key[1:] < key[:-1]).any():
            order = np.argsort(key)
            cells, rows = cells[order] if cells.width else cells, rows[order]
            day, second, stock = day[order], second[order], stock[order]
        block = SnapshotBlock(
            self.name, self.calendar, self.stocks, cells, rows, day, second, stock
        )
        return self._restated(block)

    def to_frame(self) -> Frame:
        """The rows in the input's order, in the kind of frame that they came in."""
        frames = in_input_order(self, ((block.rows, block.frame()) for block in self.blocks()))
        rows = stacked(list(frames))
        if any(span.chunk.is_text for spans in self._spans.values() for span in spans):
            rows = pl.DataFrame(
                cells if cells.name in LAYOUT else numbers_if_all(cells) for cells in rows
            )
        return row_for_row(self, rows)

    def _rows_of(self, chunk: Chunk, spans: dict[Span, int]) -> pl.DataFrame:
        """The rows of these spans, with each one's day, stock code and place in the input."""
        places = np.arange(min(span.first for span in spans), max(span.last for span in spans) + 1)
        cells = self._recent.load(chunk).slice(int(places[0]), len(places))
        days = {span.date_id: day for span, day in spans.items()}
        if len(cells) > sum(span.rows for span in spans):
            kept = cells["date_id"].is_in(list(days)).arg_true().to_numpy()
            cells, places = cells[kept], places[kept]
        starts = run_starts(cells["date_id"])
        run_days = np.array([days[date] for date in cells["date_id"].gather(starts)], np.int32)
        added = [
            pl.Series(_DAY, np.repeat(run_days, np.diff(starts, append=len(cells)))),
            pl.Series(_STOCK, stock_codes(cells["stock_id"], self.stocks)),
        ]
        if INPUT_ROW not in cells:
            added.append(pl.Series(INPUT_ROW, places + chunk.offset))
        return cells.drop("stock_id", "date_id", ROW).hstack(added)


def day_batches(table: Snapshots) -> list[Snapshots]:
    """The table cut into batches of days, each one block long and cheap to send to a worker."""
    batches: list[list[int]] = []
    filled = BLOCK_ROWS
    for day, day_rows in table.day_rows.items():
        if filled + day_rows.count > BLOCK_ROWS:
            batches.append([])
            filled = 0
        batches[-1].append(day)
        filled += day_rows.count
    return [table.on_days(days) for days in batches]


def row_positions(table: Snapshots) -> Callable[[NDArray[np.int64]], NDArray[np.int64]]:
    """A function from blocks' `rows`, which count the whole input, to positions in `table`."""
    if max(day.last for day in table.day_rows.values()) + 1 == len(table):
        return lambda rows: rows
    present = _input_rows(table)
    return lambda rows: np.searchsorted(present, rows)


def in_input_order(
    table: Snapshots, answers: Iterable[tuple[NDArray[np.int64], pl.DataFrame]]
) -> Iterator[pl.DataFrame]:
    """Each block's `rows` and a frame about them, as frames in the input's order.

    They stream if the input is in day order, and are gathered first otherwise.
    """
    if any(a.last > b.first for a, b in pairwise(table.day_rows.values())):
        every_rows, frames = zip(*answers, strict=True)
        answers = [(np.concatenate(every_rows), stacked(list(frames)))]
    for rows, frame in answers:
        yield frame[np.argsort(rows)] if (rows[1:] < rows[:-1]).any() else frame


def input_kind(table: Snapshots) -> FrameKind:
    """The kind of frame that `table` came in, with a pandas index cut to the days that it keeps."""
    if table.kind.index is None or len(table.kind.index) == len(table):
        return table.kind
    return replace(table.kind, index=table.kind.index[_input_rows(table)])


def row_for_row(table: Snapshots, answers: pl.DataFrame) -> Frame:
    """One answer for each of the table's rows, in its kind of frame and under its pandas index."""
    return input_kind(table).convert(answers, keep_index=True)


def _input_rows(table: Snapshots) -> NDArray[np.int64]:
    """The places in the input of the table's rows, in order."""
    days = table.day_rows.values()
    if all(day.last - day.first + 1 == day.count for day in days):
        return np.sort(np.concatenate([np.arange(day.first, day.last + 1) for day in days]))
    return np.sort(np.concatenate([block.rows for block in table.blocks()]))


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
