"""Reading event windows: one pass that checks every event and notes where each window lies."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tapereader.errors import InputError
from tapereader.io.tabular.chunks import Chunk, data_name, scan, stacked
from tapereader.io.tabular.columns import ROW
from tapereader.io.tabular.dates import read_days
from tapereader.io.tabular.frames import Data, FrameKind
from tapereader.io.tabular.ids import typed_ids
from tapereader.io.tabular.runs import run_starts
from tapereader.runtime.resources import require_memory
from tapereader.tables.labels import labels_of, refuse_twin_labels
from tapereader.tables.origin import Origin
from tapereader.tables.windows import EVENTS, LAYOUT, LONGEST_WINDOW, Windows

_CHUNK, _START, _LENGTH, _SOURCE = "__chunk", "__start", "__length", "__source"
_OPENS, _GOES_BACK, _WINDOW = "__opens", "__goes_back", "__window"
_SAME_IN_A_WINDOW = ("obs_id", "stock", "date")
_NOT_IN_THE_INDEX = (*EVENTS, "event_time", "simulated")


def read_windows(data: Data | Windows, labels: Data | ArrayLike | None = None) -> Windows:
    """Read and check event windows from files, folders or a frame.

    `labels` is a file or frame with obs_id and eqt_code_cat (or stock), or one label a window.
    """
    windows = data if isinstance(data, Windows) else _read(data)
    if labels is None:
        return windows
    stocks = labels_of(windows, labels)
    refuse_twin_labels("the labels", stocks.unique().cast(pl.String))
    return replace(windows, index=windows.index.with_columns(stock=stocks))


def _read(data: Any) -> Windows:
    summaries = scan(data, LAYOUT, lambda chunk, rows: (chunk, _runs(chunk, rows), Origin.of(rows)))
    chunks, runs, origins = map(list, zip(*summaries, strict=True))
    edges = [chunk.offset for chunk in chunks] + [chunks[-1].offset + runs[-1][_LENGTH].sum()]
    for number, (chunk, own) in enumerate(zip(chunks, runs, strict=True)):
        runs[number] = own.with_columns(own[_START] + chunk.offset, pl.lit(number).alias(_CHUNK))
    starts = stacked(runs)
    if "date" in starts.columns:
        starts = _with_dates(starts, runs, chunks)
    starts = starts.with_columns(_window_numbers(starts).alias(_WINDOW))
    index = _merged(starts)
    length = _check_index(index, chunks)
    if len(starts) > len(index) and len(run_starts(starts[_WINDOW])) > len(index):
        chunks, edges = [_gathered(chunks, starts)], [0, edges[-1]]
        index = index.with_columns((pl.int_range(len(index)) * length).alias(_START))
    public = index.drop(ROW, _CHUNK, _START, _LENGTH, _SOURCE, _OPENS, _GOES_BACK, _WINDOW)
    if "time" in public:
        public = public.cast({"time": pl.Float64})
    ids = [typed_ids(public[name]) for name in ("obs_id", "stock") if name in public.columns]
    if "stock" in public:
        refuse_twin_labels(data_name(data), public["stock"].unique().cast(pl.String))
    return Windows(
        name=data_name(data),
        length=length,
        index=public.with_columns(ids),
        origin=Origin.joined(origins),
        _kind=FrameKind.of(data),
        _starts=index[_START].to_numpy(),
        _chunks=chunks,
        _edges=np.array(edges),
    )


def _runs(chunk: Chunk, rows: pl.DataFrame) -> pl.DataFrame:
    """One row for each run of events with the same file, obs_id, label and date."""
    file_starts = np.searchsorted(rows[ROW].to_numpy(), np.array(chunk.location.starts, np.uint32))
    starts = run_starts(*(rows[name] for name in _SAME_IN_A_WINDOW if name in rows))
    starts = np.union1d(starts, file_starts[file_starts < len(rows)])
    sources = pl.Series(_SOURCE, [place.source for place in chunk.location.places])
    kept = [cells.gather(starts) for cells in rows if cells.name not in _NOT_IN_THE_INDEX]
    lengths = np.diff(starts, append=len(rows))
    opens = (rows["order_id"].gather(starts) == 0) & (rows["bid"].gather(starts) == 0)
    goes_back = pl.repeat(False, len(starts), eager=True)
    if "time" in rows:
        goes_back = rows["time"].gather(starts + lengths - 1) < rows["time"].gather(starts)
    places = [pl.Series(_START, starts), pl.Series(_LENGTH, lengths)]
    places.append(sources.gather(np.searchsorted(file_starts, starts, "right") - 1))
    return pl.DataFrame([*kept, *places, opens.alias(_OPENS), goes_back.alias(_GOES_BACK)])


def _window_numbers(runs: pl.DataFrame) -> pl.Series:
    """Which window each run is part of.

    Each file may count obs_id afresh, and a frame may hold many such files end to end. A table may
    also be cut into files in the middle of its windows, or have its windows interleaved.
    """
    if runs["obs_id"].n_unique() == len(runs):
        return pl.int_range(len(runs), eager=True)
    changes = [_changes(name) for name in _SAME_IN_A_WINDOW if name in runs]
    is_new = pl.any_horizontal(*changes, _changes(_SOURCE) & pl.col(_OPENS))
    readings = [pl.col(_START).min().over(key) for key in ([_SOURCE, "obs_id"], ["obs_id"])]
    if runs.select(pl.col(_OPENS).filter(is_new).all()).item():
        readings.insert(0, is_new.cum_sum())
    for reading in readings:
        if runs.group_by(reading.alias(_WINDOW)).agg(pl.sum(_LENGTH))[_LENGTH].n_unique() == 1:
            return runs.select(reading).to_series()
    return runs.select(readings[0]).to_series()


def _changes(name: str) -> pl.Expr:
    return pl.col(name).ne_missing(pl.col(name).shift())


def _merged(runs: pl.DataFrame) -> pl.DataFrame:
    """One row a window. One with two labels or dates gets none, for `_check_index` to refuse."""
    if runs[_WINDOW].n_unique() == len(runs):
        return runs
    single = [name for name in ("stock", "date") if name in runs]
    return runs.group_by(_WINDOW, maintain_order=True).agg(
        *(pl.when(pl.col(name).n_unique() == 1).then(pl.col(name).first()) for name in single),
        pl.exclude(_LENGTH, *single).first(),
        pl.col(_LENGTH).sum(),
    )


def _where(window: dict[str, Any], chunks: list[Chunk]) -> str:
    return chunks[window[_CHUNK]].where(window[ROW])


def _check_index(index: pl.DataFrame, chunks: list[Chunk]) -> int:
    lengths = index[_LENGTH]
    # Of two lengths that are equally common, the shorter is the likelier to be cut.
    counts = np.bincount(lengths.to_numpy().clip(max=LONGEST_WINDOW + 1))
    length = int(np.flatnonzero(counts == counts.max())[-1])
    faults = [
        (lengths > LONGEST_WINDOW, f"has {{events}} events; the limit is {LONGEST_WINDOW}"),
        (lengths != length, "has {events} events, and the others have " + str(length)),
    ]
    if "stock" in index:
        faults.append((index["stock"].is_null(), "does not have one stock throughout"))
    if "date" in index:
        faults.insert(0, (index["date"].is_null(), "does not have one date throughout"))
    # A few windows may run past midnight, but not most of them.
    goes_back = index[_GOES_BACK].fill_null(False)
    if goes_back.sum() > len(index) / 3:
        faults.append((goes_back, "ends before it starts. Put its oldest event first"))
    if "time" in index:
        faults.append((index["time"].is_null(), "has no time, though others have"))
    for is_faulty, fault in faults:
        if is_faulty.any():
            window = index.filter(is_faulty).row(0, named=True)
            cause = fault.format(events=window[_LENGTH])
            raise InputError(f"{_where(window, chunks)}: window {window['obs_id']} {cause}.")
    return length


def _with_dates(
    starts: pl.DataFrame, runs: list[pl.DataFrame], chunks: list[Chunk]
) -> pl.DataFrame:
    undated = [run[_SOURCE][0] for run in runs if "date" not in run]
    if undated:
        raise InputError(f"{undated[0]} has no column date, though other files have.")
    text = pl.concat([run["date"].cast(pl.String) for run in runs])
    calendar, days = read_days(
        text.unique(maintain_order=True),
        lambda value: _where(starts.filter(text == value).row(0, named=True), chunks) + ": date",
    )
    numbers = text.replace_strict(days, return_dtype=pl.Int32)
    return starts.with_columns(date=numbers.cast(pl.Date if calendar.dated else pl.Int64))


def _gathered(chunks: list[Chunk], runs: pl.DataFrame) -> Chunk:
    """Interleaved windows, loaded and put one after another."""
    require_memory(150 * runs[_LENGTH].to_numpy().sum(), "Sorting interleaved windows")
    firsts = runs.select(pl.col(_START).min().over(_WINDOW)).to_numpy().ravel()
    order = np.argsort(np.repeat(firsts, runs[_LENGTH].to_numpy()), kind="stable")
    events = stacked([chunk.load().select(*EVENTS) for chunk in chunks])[order]
    return chunks[0].holding(events.rechunk())
