"""What one chunk of snapshots holds: all that the checks of a whole table need to know of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tapereader.io.tabular.chunks import Chunk
from tapereader.io.tabular.ids import id_order
from tapereader.io.tabular.runs import run_starts
from tapereader.market.spec import CLOSE, STEPS
from tapereader.tables.clock import span_steps
from tapereader.tables.meaning import OUTCOMES, check_meaning, distinct_outcomes, has_a_price
from tapereader.tables.origin import Origin
from tapereader.tables.snapshots import Span, packed_key, stock_codes


@dataclass
class ChunkSummary:
    """`key_ranges` has each span's first and last key, if the keys rise from row to row.

    `steps`, `is_priced` and `conversions` also have an entry for each span.
    """

    chunk: Chunk
    stocks: list[str]
    spans: list[Span]
    key_ranges: list[tuple[Any, Any]] | None
    steps: list[int]
    is_priced: list[bool]
    conversions: list[str]
    rows_by_second: np.ndarray
    outcomes: pl.DataFrame | None
    columns: list[str]
    origin: Origin


def summarise(chunk: Chunk, rows: pl.DataFrame) -> ChunkSummary:
    ids, seconds = rows["stock_id"], rows["seconds_in_bucket"].to_numpy()
    stocks = sorted(ids.unique().cast(pl.String), key=id_order)
    codes = stock_codes(ids, pl.Series(stocks).cast(ids.dtype))
    spans = spans_of(chunk, rows)
    span_numbers = _span_numbers(rows["date_id"], spans)
    check_meaning(rows, span_numbers, chunk.where)

    def key_at(row: int) -> tuple[int, Any]:
        return seconds[row], id_order(stocks[codes[row]])

    key = packed_key(span_numbers, seconds, codes)
    is_rising = (key[1:] > key[:-1]).all()
    rows_by_second = np.bincount(seconds, minlength=CLOSE + 1)
    steps, is_priced, conversions = [STEPS[-1]] * len(spans), [True] * len(spans), [""] * len(spans)
    if rows_by_second[:: STEPS[-1]].sum() < len(rows):
        steps = span_steps(span_numbers, seconds).tolist()
    if np.isnan(rows["wap"].gather([span.first for span in spans]).to_numpy()).any():
        is_priced = (np.bincount(span_numbers, has_a_price(rows)) > 0).tolist()
    if "conversion" in rows:
        for row in (rows["conversion"].str.len_bytes() > 2).arg_true():
            conversions[span_numbers[row]] = rows["conversion"][row]
    has_outcomes = any(name in rows for name in OUTCOMES)
    return ChunkSummary(
        chunk=chunk,
        stocks=stocks,
        spans=spans,
        key_ranges=[(key_at(it.first), key_at(it.last)) for it in spans] if is_rising else None,
        steps=steps,
        is_priced=is_priced,
        conversions=conversions,
        rows_by_second=rows_by_second,
        outcomes=distinct_outcomes(rows, span_numbers * np.int64(len(stocks)) + codes)
        if has_outcomes
        else None,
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


def _span_numbers(dates: pl.Series, spans: list[Span]) -> np.ndarray:
    if all(span.last - span.first + 1 == span.rows for span in spans):
        return np.repeat(np.arange(len(spans), dtype=np.int32), [span.rows for span in spans])
    return dates.replace_strict({it.date_id: number for number, it in enumerate(spans)}).to_numpy()
