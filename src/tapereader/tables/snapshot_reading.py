"""Reading auction snapshots: one pass that checks every row and notes where each day lies."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from tapereader.errors import InputError, require_choice
from tapereader.io.tabular.chunks import CHUNK_ROWS, Chunk, data_name, scan, stacked
from tapereader.io.tabular.columns import ROW
from tapereader.io.tabular.dates import read_days
from tapereader.io.tabular.frames import Data, FrameKind
from tapereader.io.tabular.ids import id_order, typed_ids
from tapereader.io.tabular.raw_chunks import Place
from tapereader.market.tickers import warn_of_twins
from tapereader.runtime.resources import require_memory
from tapereader.tables.chunk_summary import ChunkSummary, spans_of, summarise
from tapereader.tables.clock import spec_of
from tapereader.tables.frozen import days_with_frozen_marked
from tapereader.tables.meaning import check_crosses, impossible_instants
from tapereader.tables.origin import Origin
from tapereader.tables.snapshot_block import SnapshotBlock, packed_key
from tapereader.tables.snapshot_layout import LAYOUT, MOST_STOCKS
from tapereader.tables.snapshots import INPUT_ROW, DayRows, Snapshots, Span
from tapereader.tables.units import SIZES, days_in_our_units

_BYTES_TO_SORT_A_ROW = 300


def read_snapshots(
    data: Data | Snapshots, columns: Collection[str] | None = None, sizes: str = "dollars"
) -> Snapshots:
    """Read and check auction rows from files, folders or a frame, in any order.

    Prices may be in dollars, or divided by each stock's wap at second 0. The table gives them
    divided, and gives sizes in dollars.

    Args:
        data: The snapshots.
        columns: Those of your own columns to keep. None keeps them all.
        sizes: The unit in which the sizes are written: "dollars" or "shares".
    """
    require_choice("sizes", sizes, SIZES)
    table = data if isinstance(data, Snapshots) else _read(data, columns)
    if sizes == "shares":
        return replace(table, _restated=partial(restated, sizes=sizes))
    return table


def restated(block: SnapshotBlock, sizes: str = "dollars") -> SnapshotBlock:
    """Whole days as models read them."""
    return days_in_our_units(days_with_frozen_marked(block), sizes)


def _read(data: Data, columns: Collection[str] | None) -> Snapshots:
    name, summaries, stocks = data_name(data), [], set[str]()
    for summary in scan(data, LAYOUT, summarise, extras=columns):
        stocks.update(summary.stocks)
        if len(stocks) > MOST_STOCKS:
            raise InputError(f"{name} has more than {MOST_STOCKS:,} stocks, the limit.")
        summaries.append(replace(summary, stocks=[]))
    warn_of_twins(stocks, name)
    chunks = [summary.chunk for summary in summaries]
    spans = [span for summary in summaries for span in summary.spans]
    first_spans = {span.date_id: span for span in reversed(spans)}
    calendar, days = read_days(
        dict.fromkeys(span.date_id for span in spans),
        lambda date_id: f"{first_spans[date_id].where()}: date_id",
    )
    by_day = _by_day(spans, days)
    texts = pl.Series("stock_id", sorted(stocks, key=id_order), pl.String)
    conversions = (text for summary in summaries for text in summary.conversions)
    table = Snapshots(
        name=name,
        calendar=calendar,
        stocks=texts if any(chunk.text_ids for chunk in chunks) else typed_ids(texts),
        columns=_columns(summaries),
        origin=Origin.joined(summary.origin for summary in summaries),
        kind=FrameKind.of(data),
        day_rows={day: DayRows.of(own) for day, own in by_day.items()},
        spec=spec_of(
            np.sum([summary.rows_by_second for summary in summaries], axis=0),
            partial(_where_second, summaries),
        ),
        _spans=by_day,
        _conversions={
            days[span.date_id]: text for span, text in zip(spans, conversions, strict=True) if text
        },
        _restated=restated,
    ).on_days(by_day)
    _check_steps(table, summaries, days)
    _check_crosses(table, summaries, days)
    # In day order, only the days at a chunk's two ends can go on in another chunk.
    if len(spans) > len(by_day) + 2 * len(chunks):
        table = _sorted_by_day(table, chunks, days)
    _refuse_repeats(table.on_days(_days_out_of_order(summaries, days)), chunks)
    _refuse_impossible_instants(table, summaries, days)
    return table


def _columns(summaries: list[ChunkSummary]) -> tuple[str, ...]:
    names = [name for summary in summaries for name in summary.columns if name != ROW]
    if any(summary.has_dollars for summary in summaries):
        names.append("opening_wap")
    return tuple(dict.fromkeys(names))


def _where_second(summaries: list[ChunkSummary], second: int) -> str:
    chunk = next(summary.chunk for summary in summaries if summary.rows_by_second[second])
    return chunk.where(chunk.load().filter(seconds_in_bucket=second)[ROW][0])


def _check_steps(table: Snapshots, summaries: list[ChunkSummary], days: dict[Any, int]) -> None:
    steps = defaultdict[int, int](int)
    for summary in summaries:
        for span, step in zip(summary.spans, summary.steps, strict=True):
            steps[days[span.date_id]] = math.gcd(steps[days[span.date_id]], step)
    for day, rows in table.day_rows.items():
        # An instant or two shows no step.
        if steps[day] > table.spec.step and rows.count > 2 * len(table.stocks):
            raise InputError(
                f"{table.name}, day {table.calendar.text(day)} has rows every {steps[day]} s, and "
                f"other days every {table.spec.step} s. Keep the same seconds of each day."
            )


def _check_crosses(table: Snapshots, summaries: list[ChunkSummary], days: dict[Any, int]) -> None:
    crosses = []
    for summary in summaries:
        if summary.crosses is not None:
            dates = [span.date_id for span in summary.spans]
            written = {date: table.calendar.text(days[date]) for date in dates}
            as_text = summary.crosses["date_id"].replace_strict(written)
            crosses.append(summary.crosses.with_columns(as_text))
    if crosses:
        check_crosses(stacked(crosses), table.name)


def _refuse_impossible_instants(
    table: Snapshots, summaries: list[ChunkSummary], days: dict[Any, int]
) -> None:
    """An instant may lie in several chunks, so the days with two odd rows at one are read again."""
    odd_rows = Counter[tuple[int, int]]()
    for summary in summaries:
        for (date_id, second), count in summary.odd_rows.items():
            odd_rows[days[date_id], second] += count
    doubtful = {day for (day, _), count in odd_rows.items() if count > 1}
    for block in table.on_days(doubtful).blocks():
        fault = next(impossible_instants(block), None)
        if fault:
            raise InputError(f"{block.where(int(fault.rows.argmax()))}: {fault.reason}")


def _by_day(spans: list[Span], days: dict[Any, int]) -> dict[int, list[Span]]:
    by_day = defaultdict(list)
    for span in spans:
        by_day[days[span.date_id]].append(span)
    return dict(sorted(by_day.items()))


def _days_out_of_order(summaries: list[ChunkSummary], days: dict[Any, int]) -> set[int]:
    """The days whose keys do not rise from row to row. Only those can have a key twice."""
    found, ranges = set[int](), defaultdict(list)
    for summary in summaries:
        if summary.key_ranges is None:
            found.update(days[span.date_id] for span in summary.spans)
        for span, key_range in zip(summary.spans, summary.key_ranges or (), strict=False):
            ranges[days[span.date_id]].append(key_range)
    for day, own in ranges.items():
        if any(last >= first for (_, last), (first, _) in pairwise(own)):
            found.add(day)
    return found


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
        spans += spans_of(chunks[0].holding(rows), rows)
    return replace(table, _spans=_by_day(spans, {day: day for day in table.day_rows}))


def _refuse_repeats(table: Snapshots, chunks: list[Chunk]) -> None:
    def located(row: int) -> Place:
        chunk = chunks[bisect_right(chunks, row, key=lambda chunk: chunk.offset) - 1]
        return chunk.location.place(chunk.load()[ROW][row - chunk.offset])

    for block in replace(table, columns=()).blocks():
        key = packed_key(block.day, block.second, block.stock)
        repeats = np.flatnonzero(key[1:] == key[:-1])
        if len(repeats):
            at = int(repeats[0])
            a, b = map(located, sorted(block.rows[at : at + 2].tolist()))
            places = f"{a.unit}s {a.number} and {b.number}"
            if a.source != b.source:
                places = f"{a.unit} {a.number}, and {b}"
            raise InputError(f"{a.source} has two rows for {block.describe(at)} ({places}).")
