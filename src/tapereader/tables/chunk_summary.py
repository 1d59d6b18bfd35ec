"""What one chunk of snapshots holds: all that the checks of a whole table need to know of it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.io.tabular.chunks import Chunk
from tapereader.io.tabular.columns import ROW, extremes
from tapereader.io.tabular.ids import id_order
from tapereader.io.tabular.runs import run_starts
from tapereader.market.spec import CLOSE, STEPS
from tapereader.tables.clock import span_steps
from tapereader.tables.meaning import (
    CROSS,
    FLOAT16,
    OTHER_UNIT_OF_PRICE,
    distinct_crosses,
    rounded_to_float16,
)
from tapereader.tables.origin import Origin
from tapereader.tables.snapshot_block import packed_key, stock_codes
from tapereader.tables.snapshot_layout import PRICES
from tapereader.tables.snapshots import Span
from tapereader.tables.units import LARGEST_MOVE, OPENING_WITHIN, is_far


@dataclass
class ChunkSummary:
    """`key_ranges` has each span's first and last key, if the keys rise from row to row.

    `steps` and `conversions` also have an entry for each span. `odd_rows` counts, by `date_id` and
    second, those that are crossed or have a price far from their wap.
    """

    chunk: Chunk
    stocks: list[str]
    spans: list[Span]
    key_ranges: list[tuple[Any, Any]] | None
    steps: list[int]
    conversions: list[str]
    rows_by_second: np.ndarray
    odd_rows: Counter[tuple[Any, int]]
    has_dollars: bool
    crosses: pl.DataFrame | None
    columns: list[str]
    origin: Origin


def summarise(chunk: Chunk, rows: pl.DataFrame) -> ChunkSummary:
    ids, seconds = rows["stock_id"], rows["seconds_in_bucket"].to_numpy()
    stocks = sorted(ids.unique().cast(pl.String), key=id_order)
    codes = stock_codes(ids, pl.Series(stocks).cast(ids.dtype))
    spans = spans_of(chunk, rows)
    span_numbers = _span_numbers(rows["date_id"], spans)
    rounded = rounded_to_float16(rows)
    if rounded is not None:
        raise InputError(f"{chunk.where(rows[ROW].filter(rounded)[0])}: {FLOAT16}")

    def key_at(row: int) -> tuple[int, Any]:
        return seconds[row], id_order(stocks[codes[row]])

    key = packed_key(span_numbers, seconds, codes)
    is_rising = (key[1:] > key[:-1]).all()
    rows_by_second = np.bincount(seconds, minlength=CLOSE + 1)
    steps, conversions = [STEPS[-1]] * len(spans), [""] * len(spans)
    if rows_by_second[:: STEPS[-1]].sum() < len(rows):
        steps = span_steps(span_numbers, seconds).tolist()
    if "conversion" in rows:
        for row in (rows["conversion"].str.len_bytes() > 2).arg_true():
            conversions[span_numbers[row]] = rows["conversion"][row]
    key_ranges = [(key_at(span.first), key_at(span.last)) for span in spans] if is_rising else None
    crosses = None
    if any(name in rows for name in CROSS):
        crosses = distinct_crosses(rows, span_numbers * np.int64(len(stocks)) + codes)
    return ChunkSummary(
        chunk=chunk,
        stocks=stocks,
        spans=spans,
        key_ranges=key_ranges,
        steps=steps,
        conversions=conversions,
        rows_by_second=rows_by_second,
        odd_rows=_odd_rows(rows),
        has_dollars=_has_dollars(rows["wap"], seconds),
        crosses=crosses,
        columns=rows.columns,
        origin=Origin.of(rows),
    )


def spans_of(chunk: Chunk, rows: pl.DataFrame) -> list[Span]:
    starts = run_starts(rows["date_id"])
    ends, dates = np.append(starts[1:], len(rows)), rows["date_id"].gather(starts)
    runs = pl.DataFrame(
        {"date_id": dates, "rows": ends - starts, "first": starts, "last": ends - 1}
    )
    if dates.n_unique() < len(runs):
        by_date = runs.group_by("date_id", maintain_order=True)
        runs = by_date.agg(pl.sum("rows"), pl.min("first"), pl.max("last"))
    return [Span(chunk, *run) for run in runs.rows()]


def _odd_rows(rows: pl.DataFrame) -> Counter[tuple[Any, int]]:
    is_odd = rows["bid_price"].to_numpy() > rows["ask_price"].to_numpy()
    lowest_wap, highest_wap = extremes(rows["wap"])
    for name in {*PRICES, "cross_price"}.intersection(rows.columns):
        lowest, highest = extremes(rows[name])
        if max(highest / lowest_wap, highest_wap / lowest) > OTHER_UNIT_OF_PRICE:
            is_odd |= is_far(rows[name].to_numpy() / rows["wap"].to_numpy(), OTHER_UNIT_OF_PRICE)
    return Counter(rows["date_id", "seconds_in_bucket"][np.flatnonzero(is_odd)].iter_rows())


def _has_dollars(waps: pl.Series, seconds: np.ndarray) -> bool:
    if not is_far(np.array(extremes(waps)), OPENING_WITHIN).any():
        return False
    wap = waps.to_numpy()
    at_the_start = is_far(wap[seconds == 0], OPENING_WITHIN).any()
    return bool(at_the_start or is_far(wap, LARGEST_MOVE).mean() > 0.5)


def _span_numbers(dates: pl.Series, spans: list[Span]) -> np.ndarray:
    if all(span.last - span.first + 1 == span.rows for span in spans):
        return np.repeat(np.arange(len(spans), dtype=np.int32), [span.rows for span in spans])
    numbers = {span.date_id: number for number, span in enumerate(spans)}
    return dates.replace_strict(numbers).to_numpy()
