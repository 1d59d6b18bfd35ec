"""Reading auction snapshots: one pass that checks every row and notes where each day lies."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.io.tabular.chunks import CHUNK_ROWS, Chunk, data_name, scan, stacked
from tapereader.io.tabular.columns import ROW
from tapereader.io.tabular.dates import read_days
from tapereader.io.tabular.frames import Data, FrameKind
from tapereader.io.tabular.ids import id_order, typed_ids
from tapereader.io.tabular.runs import run_starts
from tapereader.runtime.resources import require_memory
from tapereader.tables.origin import Origin
from tapereader.tables.snapshots import (
    INPUT_ROW,
    LAYOUT,
    MOST_STOCKS,
    DayRows,
    Snapshots,
    Span,
    packed_key,
    stock_codes,
)

_BYTES_TO_SORT_A_ROW = 300


class _Summary(NamedTuple):
    """What one chunk holds. If it is sorted, `key_ranges` has each span's first and last key."""

    stocks: list[str]
    spans: list[Span]
    key_ranges: list[tuple[Any, Any]] | None
    columns: list[str]
    origin: Origin


def read_snapshots(data: Data | Snapshots) -> Snapshots:
    """Read and check auction rows from files, folders or a frame, in any order."""
    if isinstance(data, Snapshots):
        return data
    summaries, names = [], set[str]()
    for summary in scan(data, LAYOUT, _summarise):
        names.update(summary.stocks)
        if len(names) > MOST_STOCKS:
            raise InputError(f"{data_name(data)} has more than {MOST_STOCKS:,} stocks, the limit.")
        summaries.append(summary._replace(stocks=[]))
    chunks = [summary.spans[0].chunk for summary in summaries]
    spans = [span for summary in summaries for span in summary.spans]
    first_spans = {span.date_id: span for span in reversed(spans)}
    calendar, days = read_days(
        reversed(first_spans), lambda it: f"{first_spans[it].where()}: date_id"
    )
    by_day = _by_day(spans, days)
    texts = pl.Series("stock_id", sorted(names, key=id_order), pl.String)
    table = Snapshots(
        name=data_name(data),
        calendar=calendar,
        stocks=texts if any(chunk.text_ids for chunk in chunks) else typed_ids(texts),
        columns=tuple({name: 0 for it in summaries for name in it.columns if name != ROW}),
        origin=Origin.joined(summary.origin for summary in summaries),
        kind=FrameKind.of(data),
        day_rows={day: DayRows.of(own) for day, own in by_day.items()},
        _spans=by_day,
    )
    # In day order, only the days at a chunk's two ends can go on in another chunk.
    if len(spans) > len(by_day) + 2 * len(chunks):
        table = _sorted_by_day(table, chunks, days)
    if unproven := _days_out_of_order(summaries, days):
        _refuse_repeats(table.on_days(unproven), chunks)
    return table


def _summarise(chunk: Chunk, rows: pl.DataFrame) -> _Summary:
    ids, seconds, spans = rows["stock_id"], rows["seconds_in_bucket"], _spans(chunk, rows)
    stocks = sorted(ids.unique().cast(pl.String), key=id_order)
    key_ranges = None
    if all(span.last - span.first + 1 == span.rows for span in spans):
        codes = stock_codes(ids, pl.Series(stocks).cast(ids.dtype))
        span_numbers = np.repeat(np.arange(len(spans)), [span.rows for span in spans])
        key = packed_key(span_numbers, seconds.to_numpy(), codes)

        def key_at(row: int) -> tuple[int, Any]:
            return seconds[row], id_order(stocks[codes[row]])

        if (key[1:] > key[:-1]).all():
            key_ranges = [(key_at(span.first), key_at(span.last)) for span in spans]
    return _Summary(stocks, spans, key_ranges, rows.columns, Origin.of(rows))


def _spans(chunk: Chunk, rows: pl.DataFrame) -> list[Span]:
    starts = run_starts(rows["date_id"])
    ends, dates = np.append(starts[1:], len(rows)), rows["date_id"].gather(starts)
    runs = pl.DataFrame(
        {"date_id": dates, "rows": ends - starts, "first": starts, "last": ends - 1}
    )
    if runs["date_id"].n_unique() < len(runs):
        by_date = runs.group_by("date_id", maintain_order=True)
        runs = by_date.agg(pl.sum("rows"), pl.min("first"), pl.max("last"))
    return [Span(chunk, *run) for run in runs.rows()]


def _by_day(spans: list[Span], days: dict[Any, int]) -> dict[int, list[Span]]:
    by_day = defaultdict(list)
    for span in spans:
        by_day[days[span.date_id]].append(span)
    return dict(sorted(by_day.items()))


def _days_out_of_order(summaries: list[_Summary], days: dict[Any, int]) -> set[int]:
    """The days whose keys do not rise from row to row. Only those can have a key twice."""
    found, ranges = set[int](), defaultdict(list)
    for summary in summaries:
        if summary.key_ranges is None:
            found.update(days[span.date_id] for span in summary.spans)
        for span, key_range in zip(summary.spans, summary.key_ranges or (), strict=False):
            ranges[days[span.date_id]].append(key_range)
    return found | {
        day for day, own in ranges.items() if any(a[1] >= b[0] for a, b in pairwise(own))
    }


def _sorted_by_day(table: Snapshots, chunks: list[Chunk], days: dict[Any, int]) -> Snapshots:
    """The table held in memory in day order, or else each block would read every chunk again."""
    require_memory(_BYTES_TO_SORT_A_ROW * len(table), "Sorting rows that are not in day order")
    loaded, spans = [], []
    for chunk in chunks:
        rows = chunk.load()
        dates = rows["date_id"]
        meanings = {value: days[value] for value in dates.unique()}
        loaded.append(rows.with_columns(dates.replace_strict(meanings, return_dtype=pl.Int32)))
    whole = stacked(loaded).with_columns(pl.int_range(pl.len()).alias(INPUT_ROW))
    for rows in whole.sort("date_id").iter_slices(CHUNK_ROWS):
        spans += _spans(replace(chunks[0], read=None, shared=False, held=rows), rows)
    return replace(table, _spans=_by_day(spans, {day: day for day in table.day_rows}))


def _refuse_repeats(table: Snapshots, chunks: list[Chunk]) -> None:
    def located(row: int) -> tuple[Chunk, int]:
        chunk = chunks[bisect_right(chunks, row, key=lambda it: it.offset) - 1]
        return chunk, chunk.load()[ROW][row - chunk.offset]

    for block in replace(table, columns=()).blocks():
        key = packed_key(block.day, block.second, block.stock)
        for at in np.flatnonzero(key[1:] == key[:-1]).tolist():
            (a, a_row), (b, b_row) = map(located, sorted(block.rows[at : at + 2].tolist()))
            places = f"{a.unit}s {a.first + a_row} and {b.first + b_row}"
            if a.source != b.source:
                places = f"{a.unit} {a.first + a_row}, and {b.where(b_row)}"
            raise InputError(f"{a.source} has two rows for {block.describe(at)} ({places}).")
