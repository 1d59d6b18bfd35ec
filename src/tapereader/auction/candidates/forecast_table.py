"""Forecasts made elsewhere: a table of the key and `forecast`, matched to the data's rows."""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import polars as pl

from tapereader.auction.index_recovery import find_index
from tapereader.auction.targets import choose_target, unweighted
from tapereader.errors import DataWarning, InputError
from tapereader.io.tabular.chunks import data_name, read_whole
from tapereader.io.tabular.columns import Column
from tapereader.io.tabular.dates import read_days
from tapereader.market.index import Index, IndexLike, read_index
from tapereader.market.target import Target
from tapereader.tables import Data, SnapshotBlock, Snapshots
from tapereader.tables.snapshots import KEY, KEY_LAYOUT, packed_key

Label = TypeVar("Label", str, int)

_NUMBER = Column("number", required=False, gaps=True)
_LAYOUT = {
    **KEY_LAYOUT,
    **dict.fromkeys(("forecast", "low", "high"), _NUMBER),
    "target_name": Column("text", required=False),
    "horizon": _NUMBER,
}
_PREFIX = re.compile(r"^forecast[\s_-]+(?=\S)", re.IGNORECASE)
# Sound forecasts are a small part of the outcomes' size. Beyond these, the unit is in doubt.
_SMALLEST, _LARGEST = 0.002, 20


@dataclass(frozen=True)
class ForecastTable:
    """`columns` holds forecast, and low and high if given, in the order of the sorted `keys`."""

    name: str
    keys: np.ndarray
    columns: dict[str, np.ndarray]
    days: np.ndarray
    target: Target
    index: Index
    notes: tuple[str, ...]

    def of_rows(self, block: SnapshotBlock, column: str = "forecast") -> np.ndarray:
        """A value for each row, on the scale of the target's errors, or NaN where there is none."""
        if column not in self.columns:
            return np.full(len(block), np.nan)
        wanted = packed_key(block.day, block.second, block.stock)
        found = np.searchsorted(self.keys, wanted).clip(max=len(self.keys) - 1)
        return np.where(self.keys[found] == wanted, self.columns[column][found], np.nan)


def read_forecasts(
    data: Data,
    table: Snapshots,
    target: str | None,
    horizon: int | None,
    index: IndexLike | None,
    usual_target: str,
) -> dict[str, ForecastTable]:
    """One table under the name "", or one for each column such as forecast_NAME."""
    source, rows = data_name(data), _read(data)
    is_named = target is not None or "target_name" in rows
    if "price" in rows and not is_named and usual_target != "close_price":
        raise InputError(
            f"{source} has a column price, as forecasts of close_price do. "
            "Say what it forecasts with --target."
        )
    target = _agreed(rows, "target_name", target, source) or usual_target
    horizon = _agreed(rows, "horizon", horizon, source)
    rows, notes = _matched(rows, table, source)
    days = np.unique(rows["date_id"])
    earlier = table.on_days(table.days[table.days < days[0]])
    learnt_from = earlier if len(earlier.days) else table.on_days(days)
    chosen = choose_target(learnt_from, unweighted(index), target, horizon and int(horizon))
    if not chosen.directional and not len(earlier.days):
        notes.append("The data has no earlier days, so the baseline is fitted on those scored.")
    weights = find_index(table, index) if chosen.uses_index(table.columns) else read_index("none")
    tables = {}
    for column in _forecast_columns(rows):
        given = {"forecast": rows[column]}
        if column == "forecast" and "low" in rows and "high" in rows:
            given |= {"low": rows["low"], "high": rows["high"]}
        columns = {
            name: chosen.measured(it.cast(pl.Float64).to_numpy()) for name, it in given.items()
        }
        own = ForecastTable(
            source, rows["key"].to_numpy(), columns, days, chosen, weights, (*notes,)
        )
        _check_values(own, given["forecast"], table)
        tables["" if column == "forecast" else _PREFIX.sub("", column)] = own
    return tables


def _forecast_columns(rows: pl.DataFrame) -> list[str]:
    if "forecast" in rows:
        return ["forecast"]
    return [name for name in rows.columns if _PREFIX.match(name)]


def _read(data: Data) -> pl.DataFrame:
    rows = read_whole(data, _LAYOUT)
    if not (columns := _forecast_columns(rows)):
        raise InputError(f"{data_name(data)} has no column forecast.")
    if columns != ["forecast"]:
        # Only now are these names known, so their cells have not been checked yet.
        rows = read_whole(data, _LAYOUT | dict.fromkeys(columns, _NUMBER))
    if "target_name" in rows:
        rows = rows.with_columns(pl.col("target_name").str.strip_chars())
    return rows


def _agreed(rows: pl.DataFrame, column: str, asked: Label | None, source: str) -> Label | None:
    """What the file says of itself, which must be what the caller says too."""
    stated = rows[column].drop_nulls().unique().sort().to_list() if column in rows else []
    for value in stated:
        if value != (other := stated[0] if asked is None else asked):
            raise InputError(f"{source} has {value} as its {column}, and cannot count as {other}.")
    return stated[0] if stated else asked


def _matched(rows: pl.DataFrame, table: Snapshots, source: str) -> tuple[pl.DataFrame, list[str]]:
    """The rows that are on the table's days and stocks, sorted by their key in that table."""
    calendar, days = read_days(rows["date_id"].unique(), lambda _: f"date_id in {source}")
    if calendar.dated != table.calendar.dated:
        kinds = ("dates", "day numbers") if calendar.dated else ("day numbers", "dates")
        raise InputError(f"{source} has {kinds[0]} and {table.name} has {kinds[1]}.")
    rows = rows.with_columns(pl.col("date_id").replace_strict(days, return_dtype=pl.Int64))
    codes = {name: code for code, name in enumerate(table.stocks.cast(pl.String))}
    ids = rows["stock_id"].unique()
    own_codes = pl.Series([codes.get(name) for name in ids.cast(pl.String)], dtype=pl.Int32)
    stock = rows["stock_id"].replace_strict(ids, own_codes)
    is_kept = rows["date_id"].is_in(table.days) & stock.is_not_null()
    if not is_kept.any():
        stock_id, day, _ = rows.select(KEY).row(0)
        raise InputError(
            f"no forecast in {source} is for a stock and day of {table.name}. Its first is for "
            f"stock {stock_id}, day {calendar.text(day)}."
        )
    unknown = rows["stock_id"].filter(stock.is_null() & rows["date_id"].is_in(table.days))
    if len(unknown):
        warnings.warn(
            f"{source} has forecasts for {unknown.n_unique():,} stocks that {table.name} lacks, "
            f"such as {unknown[0]}. They are left out.",
            DataWarning,
            stacklevel=2,
        )
    notes = []
    if others := int((~is_kept).sum()):
        notes.append(f"{others:,} forecasts in {source} are for other stocks or days.")
    rows, stock = rows.filter(is_kept), stock.filter(is_kept)
    parts = (it.to_numpy() for it in (rows["date_id"], rows["seconds_in_bucket"], stock))
    rows = rows.with_columns(key=packed_key(*parts))
    rows = rows if rows["key"].is_sorted() else rows.sort("key")
    for stock_id, day, second in rows.filter(pl.col("key").diff() == 0).select(KEY)[:1].rows():
        raise InputError(
            f"{source} has two forecasts for stock {stock_id}, day {calendar.text(day)}, "
            f"second {second}."
        )
    return rows, notes


def _check_values(forecasts: ForecastTable, given: pl.Series, table: Snapshots) -> None:
    target, is_empty = forecasts.target, np.isnan(forecasts.columns["forecast"])
    if (is_unusable := is_empty & ~np.isnan(given.cast(pl.Float64).to_numpy())).any():
        value = given[int(is_unusable.argmax())]
        raise InputError(
            f"{forecasts.name} has a forecast of {value:g}, which no {target.name} is."
        )
    if is_empty.all():
        raise InputError(f"every {given.name} in {forecasts.name} is empty.")
    block = table.on_days(forecasts.days[:1]).block()
    sizes = np.abs(
        np.stack([forecasts.of_rows(block), target.outcomes(block, forecasts.index)])
        - target.baseline(block)
    )
    forecast, outcome = sizes[:, ~np.isnan(sizes).any(axis=0)].sum(axis=1)
    if forecast and outcome and not _SMALLEST < forecast / outcome < _LARGEST:
        warnings.warn(
            f"the forecasts in {forecasts.name} are {forecast / outcome:.2g} times the size of the "
            f"outcomes. They are taken as {target.description}, in {target.unit}.",
            DataWarning,
            stacklevel=2,
        )
