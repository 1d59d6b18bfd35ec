"""Reading auction snapshots: one pass that checks every row and notes where each day lies."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.io.tabular.chunks import CHUNK_ROWS, Chunk, data_name, scan, stacked
from tapereader.io.tabular.columns import ROW
from tapereader.io.tabular.dates import Calendar, read_days
from tapereader.io.tabular.frames import Data, FrameKind
from tapereader.io.tabular.ids import id_order, typed_ids
from tapereader.io.tabular.runs import runs_of
from tapereader.runtime.forks import fork_safe
from tapereader.runtime.resources import require_memory
from tapereader.tables.origin import Origin
from tapereader.tables.snapshots import (
    INPUT_ROW,
    KEY,
    LAYOUT,
    MOST_STOCKS,
    DatedChunk,
    DayRows,
    Snapshots,
    packed_key,
    stock_codes,
)

_CHUNK = "__chunk"


class _Look(NamedTuple):
    """What one chunk holds. `dates` has each date_id's rows, counted from the chunk's start."""

    stocks: list[str]
    dates: dict[Any, DayRows]
    is_ordered: bool
    ends: tuple[tuple[Any, Any], ...]
    columns: list[str]
    origin: Origin

    @classmethod
    def of(cls, rows: pl.DataFrame) -> _Look:
        ids, seconds = rows["stock_id"], rows["seconds_in_bucket"]
        stocks, (values, lengths) = ids.unique().sort(), runs_of(rows["date_id"])
        dates = _day_rows(values, lengths)
        key = packed_key(
            np.repeat(np.arange(len(lengths)), lengths),
            seconds.to_numpy(),
            stock_codes(ids, stocks),
        )
        return cls(
            stocks=stocks.cast(pl.String).to_list(),
            dates=dates,
            is_ordered=len(dates) == len(lengths) and bool((key[1:] > key[:-1]).all()),
            ends=tuple((seconds[row], ids[row]) for row in (0, -1)),
            columns=rows.columns,
            origin=Origin.of(rows),
        )


def _day_rows(values: pl.Series, lengths: np.ndarray) -> dict[Any, DayRows]:
    """From runs of equal values, of which a table in no order has nearly one a row."""
    lasts = np.cumsum(lengths) - 1
    spans: Any = zip(
        values, lengths.tolist(), (lasts - lengths + 1).tolist(), lasts.tolist(), strict=True
    )
    if values.n_unique() < len(values):
        runs = pl.DataFrame({"value": values, "rows": lengths, "last": lasts})
        first = (pl.col("last") - pl.col("rows") + 1).min().alias("first")
        spans = (
            runs.group_by("value", maintain_order=True)
            .agg(pl.sum("rows"), first, pl.max("last"))
            .rows()
        )
    return {value: DayRows(*span) for value, *span in spans}


@dataclass
class _Survey:
    """What the pass over the chunks has found so far."""

    chunks: list[Chunk] = field(default_factory=list)
    looks: list[_Look] = field(default_factory=list)
    offsets: list[int] = field(default_factory=lambda: [0])
    stocks: set[str] = field(default_factory=set)

    def add(self, chunk: Chunk, look: _Look) -> None:
        self.stocks.update(look.stocks)
        if len(self.stocks) > MOST_STOCKS:
            raise InputError(f"{chunk.source} has more than {MOST_STOCKS:,} stocks, the limit.")
        self.chunks.append(chunk)
        self.looks.append(look._replace(stocks=[]))
        self.offsets.append(self.offsets[-1] + sum(rows.count for rows in look.dates.values()))

    def where(self, value: Any) -> str:
        number = next(n for n, look in enumerate(self.looks) if value in look.dates)
        rows = self.chunks[number].load().filter(pl.col("date_id") == value)
        return f"{self.chunks[number].where(rows[ROW][0])}: date_id"


@fork_safe
def read_snapshots(data: Data | Snapshots) -> Snapshots:
    """Read and check auction rows from files, folders or a frame, in any order."""
    if isinstance(data, Snapshots):
        return data
    survey = _Survey()
    for chunk, look in scan(data, LAYOUT, _Look.of):
        survey.add(chunk, look)
    values = dict.fromkeys(value for look in survey.looks for value in look.dates)
    calendar, days = read_days(values, survey.where)
    chunks, day_rows = [], dict[int, DayRows]()
    for chunk, offset, look in zip(survey.chunks, survey.offsets, survey.looks, strict=False):
        chunks.append(
            DatedChunk(chunk, offset, {value: days[value] for value in look.dates}, look.dates)
        )
        for value, rows in look.dates.items():
            first, last = rows.first + offset, rows.last + offset
            known = day_rows.get(days[value], DayRows(0, first, last))
            day_rows[days[value]] = DayRows(
                known.count + rows.count, known.first, max(last, known.last)
            )
    columns = dict.fromkeys(name for look in survey.looks for name in look.columns)
    texts = pl.Series("stock_id", sorted(survey.stocks, key=id_order), pl.String)
    stocks = texts if any(chunk.text_ids for chunk in survey.chunks) else typed_ids(texts)
    if not _plainly_unique(survey, chunks):
        chunks = _checked_and_sorted(chunks, stocks, calendar, survey.offsets[-1])
    return Snapshots(
        name=data_name(data),
        calendar=calendar,
        stocks=stocks,
        columns=tuple(name for name in columns if name != ROW),
        origin=Origin.joined(look.origin for look in survey.looks),
        kind=FrameKind.of(data),
        day_rows=dict(sorted(day_rows.items())),
        _chunks=chunks,
    )


def _plainly_unique(survey: _Survey, chunks: list[DatedChunk]) -> bool:
    """Whether each day is one run of rising keys, as most files have it: none can then repeat."""
    seen: set[int] = set()
    previous_day: int | None = None
    previous_end: tuple[Any, Any] = (None, None)
    for dated, look in zip(chunks, survey.looks, strict=True):
        days, (start, end) = list(dated.days.values()), look.ends
        if days[0] == previous_day:
            if not (type(start[1]) is type(previous_end[1]) and start > previous_end):
                return False
            seen.remove(days[0])
        if not look.is_ordered or len(set(days)) < len(days) or not seen.isdisjoint(days):
            return False
        seen.update(days)
        previous_day, previous_end = days[-1], end
    return True


def _checked_and_sorted(
    chunks: list[DatedChunk], stocks: pl.Series, calendar: Calendar, rows: int
) -> list[DatedChunk]:
    """Refuse repeated keys. If days are scattered over the chunks, load them and sort by day."""
    last_chunk = {day: number for number, dated in enumerate(chunks) for day in dated.days.values()}
    scattered = sum(len(dated.days) for dated in chunks) > len(last_chunk) + 2 * len(chunks)
    if scattered:
        require_memory(300 * rows, "Sorting rows that are not in day order")
    loaded: list[pl.DataFrame] = []
    waiting: list[pl.DataFrame] = []
    for number, dated in enumerate(chunks):
        cells = dated.chunk.load().with_row_index(INPUT_ROW)
        cells = cells.with_columns(
            pl.col(INPUT_ROW).cast(pl.Int64) + dated.offset,
            pl.col("date_id").replace_strict(dated.days, return_dtype=pl.Int32),
            pl.col("stock_id").cast(stocks.dtype),
        )
        if scattered:
            loaded.append(cells)
        waiting.append(cells.select(*KEY, ROW, pl.lit(number).alias(_CHUNK)))
        if not scattered or number == len(chunks) - 1:
            keys = stacked(waiting)
            _refuse_repeats(keys, chunks, stocks, calendar)
            unfinished = [day for day in keys["date_id"].unique() if last_chunk[day] > number]
            waiting = [keys.filter(pl.col("date_id").is_in(unfinished))]
    if not scattered:
        return chunks
    sorted_chunks = []
    for cells in stacked(loaded).sort("date_id").iter_slices(CHUNK_ROWS):
        chunk = replace(chunks[0].chunk, read=None, shared=False, held=cells)
        spans = _day_rows(*runs_of(cells["date_id"]))
        sorted_chunks.append(DatedChunk(chunk, 0, {day: day for day in spans}, spans))
    return sorted_chunks


def _refuse_repeats(
    keys: pl.DataFrame, chunks: list[DatedChunk], stocks: pl.Series, calendar: Calendar
) -> None:
    packed = packed_key(
        keys["date_id"].to_numpy(),
        keys["seconds_in_bucket"].to_numpy(),
        stock_codes(keys["stock_id"], stocks),
    )
    ranked = np.sort(packed)
    if not len(repeated := ranked[1:][ranked[1:] == ranked[:-1]]):
        return
    one, other = keys.filter(packed == repeated[0]).head(2).iter_rows(named=True)
    a, b = chunks[one[_CHUNK]].chunk, chunks[other[_CHUNK]].chunk
    places = f"{a.unit}s {a.first + one[ROW]} and {b.first + other[ROW]}"
    if a.source != b.source:
        places = f"{a.unit} {a.first + one[ROW]}, and {b.where(other[ROW])}"
    raise InputError(
        f"{a.source} has two rows for stock {one['stock_id']}, day "
        f"{calendar.text(one['date_id'])}, second {one['seconds_in_bucket']} ({places})."
    )
