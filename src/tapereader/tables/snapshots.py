"""Auction snapshots: Optiver's table, with one row for each stock, day and instant."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tapereader.io.tabular.chunks import Chunk, RecentChunks, stacked
from tapereader.io.tabular.columns import ROW
from tapereader.io.tabular.dates import Calendar, Day
from tapereader.io.tabular.frames import Frame, FrameKind
from tapereader.io.tabular.number_text import numbers_if_all
from tapereader.io.tabular.runs import run_starts
from tapereader.market.spec import AuctionSpec
from tapereader.runtime.host import refuse_if_forked
from tapereader.tables.origin import Origin
from tapereader.tables.snapshot_block import SnapshotBlock, packed_key, stock_codes
from tapereader.tables.snapshot_layout import KEY, LAYOUT

BLOCK_ROWS = 1 << 16
INPUT_ROW = "__input_row"
_DAY, _STOCK = "__day", "__stock"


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
