"""Reading auction snapshots: one pass that checks every row and notes where each day lies."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from itertools import compress, pairwise
from typing import Any

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.io.tabular.chunks import CHUNK_ROWS, Chunk, data_name, scan, stacked
from tapereader.io.tabular.columns import ROW
from tapereader.io.tabular.dates import read_days
from tapereader.io.tabular.frames import Data, FrameKind
from tapereader.io.tabular.ids import id_order, typed_ids, warn_of_letter_case
from tapereader.io.tabular.raw_chunks import Place
from tapereader.runtime.resources import require_memory
from tapereader.tables.chunk_summary import ChunkSummary, spans_of, summarise
from tapereader.tables.clock import spec_of
from tapereader.tables.meaning import FEWEST_STOCKS, check_outcomes
from tapereader.tables.origin import Origin
from tapereader.tables.snapshots import (
    INPUT_ROW,
    LAYOUT,
    MOST_STOCKS,
    DayRows,
    Snapshots,
    Span,
    packed_key,
)

_BYTES_TO_SORT_A_ROW = 300


def read_snapshots(data: Data | Snapshots, columns: Collection[str] | None = None) -> Snapshots:
    """Read and check auction rows from files, folders or a frame, in any order.

    Of your own columns, only those named in `columns` are kept, or all of them by default.
    """
    if isinstance(data, Snapshots):
        return data
    name, summaries, stocks = data_name(data), [], set[str]()
    for summary in scan(data, LAYOUT, summarise, extras=columns):
        stocks.update(summary.stocks)
        if len(stocks) > MOST_STOCKS:
            raise InputError(f"{name} has more than {MOST_STOCKS:,} stocks, the limit.")
        summaries.append(replace(summary, stocks=[]))
    warn_of_letter_case(stocks, name)
    chunks = [summary.chunk for summary in summaries]
    spans = [span for summary in summaries for span in summary.spans]
    first_spans = {span.date_id: span for span in reversed(spans)}
    calendar, days = read_days(
        dict.fromkeys(span.date_id for span in spans),
        lambda it: f"{first_spans[it].where()}: date_id",
    )
    by_day = _by_day(spans, days)
    texts = pl.Series("stock_id", sorted(stocks, key=id_order), pl.String)
    conversions = (text for summary in summaries for text in summary.conversions)
    table = Snapshots(
        name=name,
        calendar=calendar,
        stocks=texts if any(chunk.text_ids for chunk in chunks) else typed_ids(texts),
        columns=tuple({name: 0 for it in summaries for name in it.columns if name != ROW}),
        origin=Origin.joined(summary.origin for summary in summaries),
        kind=FrameKind.of(data),
        day_rows={day: DayRows.of(own) for day, own in by_day.items()},
        spec=spec_of(
            np.sum([summary.rows_by_second for summary in summaries], axis=0),
            partial(_where_second, summaries),
        ),
        _spans=by_day,
        _conversions={
            days[it.date_id]: text for it, text in zip(spans, conversions, strict=True) if text
        },
    ).on_days(by_day)
    _check_days(table, summaries, days)
    # In day order, only the days at a chunk's two ends can go on in another chunk.
    if len(spans) > len(by_day) + 2 * len(chunks):
        table = _sorted_by_day(table, chunks, days)
    if unproven := _days_out_of_order(summaries, days):
        _refuse_repeats(table.on_days(unproven), chunks)
    return table


def _where_second(summaries: list[ChunkSummary], second: int) -> str:
    chunk = next(summary.chunk for summary in summaries if summary.rows_by_second[second])
    return chunk.where(chunk.load().filter(seconds_in_bucket=second)[ROW][0])


def _check_days(table: Snapshots, summaries: list[ChunkSummary], days: dict[Any, int]) -> None:
    """The checks that need all of a day, whose rows may lie in several chunks."""
    steps, priced, outcomes = defaultdict[int, int](int), set[int](), []
    for summary in summaries:
        own_days = {span.date_id: days[span.date_id] for span in summary.spans}
        for day, step in zip(own_days.values(), summary.steps, strict=True):
            steps[day] = math.gcd(steps[day], step)
        priced.update(compress(own_days.values(), summary.is_priced))
        if summary.outcomes is not None:
            written = {value: table.calendar.text(day) for value, day in own_days.items()}
            dates = summary.outcomes["date_id"].replace_strict(written)
            outcomes.append(summary.outcomes.with_columns(dates))
    for day, rows in table.day_rows.items():
        where = f"{table.name}, day {table.calendar.text(day)}"
        # A stock or two may have no quotes all day, and an instant or two shows no step.
        if day not in priced and (
            not priced or rows.count >= FEWEST_STOCKS * len(table.spec.seconds)
        ):
            raise InputError(f"{where}: every price is empty.")
        if steps[day] > table.spec.step and rows.count > 2 * len(table.stocks):
            raise InputError(
                f"{where} has rows every {steps[day]} s, and other days every {table.spec.step} s. "
                "Keep the same seconds of each day."
            )
    if outcomes:
        check_outcomes(stacked(outcomes), table.name)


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
        spans += spans_of(chunks[0].holding(rows), rows)
    return replace(table, _spans=_by_day(spans, {day: day for day in table.day_rows}))


def _refuse_repeats(table: Snapshots, chunks: list[Chunk]) -> None:
    def located(row: int) -> Place:
        chunk = chunks[bisect_right(chunks, row, key=lambda it: it.offset) - 1]
        return chunk.location.place(chunk.load()[ROW][row - chunk.offset])

    for block in replace(table, columns=()).blocks():
        key = packed_key(block.day, block.second, block.stock)
        for at in np.flatnonzero(key[1:] == key[:-1]).tolist():
            a, b = map(located, sorted(block.rows[at : at + 2].tolist()))
            places = f"{a.unit}s {a.number} and {b.number}"
            if a.source != b.source:
                places = f"{a.unit} {a.number}, and {b}"
            raise InputError(f"{a.source} has two rows for {block.describe(at)} ({places}).")
