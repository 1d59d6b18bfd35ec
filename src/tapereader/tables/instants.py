"""Live instants as blocks, under a table's checks. What is impossible costs only its own row."""

from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.io.tabular.chunks import as_paths, read_whole
from tapereader.io.tabular.columns import ROW, BadCells, checked, own_numbers, renamed
from tapereader.io.tabular.dates import Calendar, read_days
from tapereader.io.tabular.frames import to_polars
from tapereader.io.tabular.ids import id_order
from tapereader.tables.meaning import FLOAT16, Fault, impossible_instants, rounded_to_float16
from tapereader.tables.snapshot_block import SnapshotBlock
from tapereader.tables.snapshot_layout import KEY, LAYOUT, PRICES

MOST_STOCKS_AN_INSTANT = 20_000
# The column that says why a row is invalid. Its impossible cells have been emptied.
REASON = "invalid_because"
_NAME = "the instant"
_PLACE = "place in the input"


def read_instant(rows: Any, numbers: Collection[str] = ()) -> SnapshotBlock:
    """`numbers` names the user's columns that must hold numbers."""
    raw = to_polars(rows, _NAME)
    if len(raw) > MOST_STOCKS_AN_INSTANT:
        raise InputError(f"{_NAME} has {len(raw):,} rows; the limit is {MOST_STOCKS_AN_INSTANT:,}.")
    if not len(raw):
        raise InputError(f"{_NAME} has no rows.")
    raw = renamed(raw, LAYOUT, _NAME)
    cells = _typed(raw, numbers)
    dates, seconds = cells["date_id"], cells["seconds_in_bucket"].to_numpy().astype(np.int32)
    if (seconds != seconds[0]).any() or dates.min() != dates.max():
        raise InputError("the rows are of more than one instant. Send each instant on its own.")
    if rounded_to_float16(cells) is not None:
        cells = _emptied(cells, Fault(np.ones(len(cells), bool), PRICES, FLOAT16))
    calendar, day = _day(dates[0])
    order, sorter, names = _ordered(tuple(cells["stock_id"].cast(pl.String).to_list()))
    # Sorting also copies, which matters: callers refill one frame or array for every instant.
    # A whole frame would be sorted on Polars' threads, which are slow to wake.
    columns = dict(zip(cells.columns, cells.get_columns(), strict=True))
    cells = pl.DataFrame([columns[name][sorter] for name in columns if name not in (ROW, *KEY)])
    stocks = columns["stock_id"][sorter]
    stocks = stocks if raw["stock_id"].dtype.is_numeric() else stocks.cast(str)
    days, codes = np.full(len(order), day, np.int32), np.arange(len(order), dtype=np.int32)
    block = SnapshotBlock(_NAME, calendar, stocks, cells, order, days, seconds, codes)
    vars(block)["stock_names"] = names
    for fault in list(impossible_instants(block)):
        block = replace(block, cells=_emptied(block.cells, fault))
    return block


def read_day_so_far(
    data: Any, numbers: Collection[str] = ()
) -> tuple[list[SnapshotBlock], np.ndarray]:
    """One day's rows, in any order, as instants; and the place in `data` of each of their rows."""
    rows = read_whole(data, LAYOUT) if as_paths(data) else to_polars(data, "the day so far")
    rows = renamed(rows, LAYOUT, "the day so far")
    if not len(rows):
        raise InputError("the day so far has no rows.")
    seconds = _typed(rows, numbers)["seconds_in_bucket"]
    rows = rows.with_columns(seconds).with_row_index(_PLACE).sort(seconds.name, _PLACE)
    parts = rows.partition_by(seconds.name)
    if any(part["date_id"].n_unique() > 1 for part in parts):
        raise InputError("catching up takes the rows of one day only.")
    instants = [read_instant(part.drop(_PLACE), numbers) for part in parts]
    if len({int(instant.day[0]) for instant in instants}) > 1:
        raise InputError("catching up takes the rows of one day only.")
    pairs = zip(parts, instants, strict=True)
    return instants, np.concatenate([part[_PLACE].to_numpy()[at.rows] for part, at in pairs])


def _typed(raw: pl.DataFrame, numbers: Collection[str]) -> pl.DataFrame:
    """Each column of its type. A bad cell is emptied, unless it is part of the key."""
    while True:
        try:
            cells = checked(raw, LAYOUT, _where)
            for name in numbers:
                if name in cells and not cells[name].dtype.is_numeric():
                    own_numbers(cells[name], _where)
            break
        except BadCells as bad:
            if bad.column in KEY or len(bad.rows) < len(raw):
                raise
            is_bad, reason = bad.rows.fill_null(False).to_numpy(), f"{bad.column} is {bad.cause}."
            raw = _emptied(raw, Fault(is_bad, (bad.column,), reason))
    if len(cells) < len(raw):
        raise InputError(f"{_NAME} has an empty row.")
    return cells


def _emptied(cells: pl.DataFrame, fault: Fault) -> pl.DataFrame:
    is_bad = pl.Series(fault.rows)
    earlier_reason = pl.col(REASON) if REASON in cells else None
    return cells.with_columns(
        *(pl.when(~is_bad).then(cells[name]).alias(name) for name in fault.columns),
        pl.when(is_bad).then(pl.lit(fault.reason)).otherwise(earlier_reason).alias(REASON),
    )


def _where(row: int) -> str:
    return f"{_NAME}, row {row}"


@lru_cache(maxsize=4)
def _day(value: Any) -> tuple[Calendar, int]:
    calendar, days = read_days([value], lambda _: "date_id")
    return calendar, days[value]


@lru_cache(maxsize=4)
def _ordered(stocks: tuple[str, ...]) -> tuple[np.ndarray, pl.Series, list[str]]:
    """The order that sorts the stocks, for NumPy and Polars. Most instants bring the same ones."""
    order = sorted(range(len(stocks)), key=lambda row: id_order(stocks[row]))
    names = [stocks[row] for row in order]
    for place in range(1, len(names)):
        if names[place] == names[place - 1]:
            rows = f"rows {order[place - 1]} and {order[place]}"
            raise InputError(f"{_NAME} has two rows for stock {names[place]} ({rows}).")
    return np.array(order), pl.Series(order, dtype=pl.get_index_type()), names
