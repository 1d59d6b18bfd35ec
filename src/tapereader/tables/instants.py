"""One live instant's rows as a block, under the same checks as a whole table."""

from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.io.tabular.columns import ROW, checked, extremes, renamed
from tapereader.io.tabular.dates import Calendar, read_days
from tapereader.io.tabular.frames import to_polars
from tapereader.io.tabular.ids import id_order
from tapereader.tables.meaning import FEWEST_STOCKS, check_meaning, has_a_price
from tapereader.tables.snapshots import KEY, LAYOUT, SnapshotBlock

MOST_STOCKS_AN_INSTANT = 20_000
_NAME = "the instant"


def read_instant(rows: Any) -> SnapshotBlock:
    raw = to_polars(rows, _NAME)
    if len(raw) > MOST_STOCKS_AN_INSTANT:
        raise InputError(f"{_NAME} has {len(raw):,} rows; the limit is {MOST_STOCKS_AN_INSTANT:,}.")
    if not len(raw):
        raise InputError(f"{_NAME} has no rows.")
    raw = renamed(raw, LAYOUT, _NAME)
    cells = checked(raw, LAYOUT, _where)
    if not len(cells) or len(cells) < len(raw):
        raise InputError(f"{_NAME} has an empty row.")
    dates, seconds = cells["date_id"], cells["seconds_in_bucket"].to_numpy().astype(np.int32)
    if (seconds != seconds[0]).any() or dates.min() != dates.max():
        raise InputError("the rows are of more than one instant. Send each instant on its own.")
    check_meaning(cells, np.zeros(len(cells), int), _where)
    if (
        len(cells) >= FEWEST_STOCKS
        and not extremes(cells["wap"])[1] > 0
        and not has_a_price(cells).any()
    ):
        raise InputError(f"{_NAME}: every price is empty.")
    calendar, day = _day(dates[0])
    order, names = _ordered(tuple(cells["stock_id"].cast(pl.String).to_list()))
    # Sorting also copies, which matters: callers refill one frame or array for every instant.
    cells = cells[order]
    stocks = cells.drop_in_place("stock_id")
    stocks = stocks if raw["stock_id"].dtype.is_numeric() else stocks.cast(str)
    for name in (ROW, *KEY[1:]):
        cells.drop_in_place(name)
    days, codes = np.full(len(order), day, np.int32), np.arange(len(order), dtype=np.int32)
    block = SnapshotBlock(_NAME, calendar, stocks, cells, order, days, seconds, codes)
    vars(block)["stock_names"] = names
    return block


def _where(row: int) -> str:
    return f"{_NAME}, row {row}"


@lru_cache(maxsize=4)
def _day(value: Any) -> tuple[Calendar, int]:
    calendar, days = read_days([value], lambda _: "date_id")
    return calendar, days[value]


@lru_cache(maxsize=4)
def _ordered(stocks: tuple[str, ...]) -> tuple[np.ndarray, list[str]]:
    """The order that sorts the stocks. Most instants bring the same ones as the last."""
    order = sorted(range(len(stocks)), key=lambda row: id_order(stocks[row]))
    names = [stocks[row] for row in order]
    for place in range(1, len(names)):
        if names[place] == names[place - 1]:
            rows = f"rows {order[place - 1]} and {order[place]}"
            raise InputError(f"{_NAME} has two rows for stock {names[place]} ({rows}).")
    return np.array(order), names
