"""Reading and checking a table of the key and `forecast`, or of several such forecasts."""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import polars as pl

from tapereader.auction.candidates.forecast_table import ForecastTable
from tapereader.auction.index_recovery import find_index
from tapereader.auction.targets import choose_target, unweighted
from tapereader.errors import DataWarning, InputError
from tapereader.io.tabular.chunks import data_name, read_whole
from tapereader.io.tabular.columns import Column
from tapereader.io.tabular.dates import read_days
from tapereader.market.index import IndexLike, read_index
from tapereader.market.target import Target
from tapereader.tables import Data, Snapshots
from tapereader.tables.quality import Quality
from tapereader.tables.snapshot_block import packed_key
from tapereader.tables.snapshot_layout import KEY, KEY_LAYOUT

Label = TypeVar("Label", str, int)

_NUMBER = Column("number", required=False, gaps=True)
_TEXT = Column("text", required=False, gaps=True)
# Beside these there may be quantiles. Any of them may end in a candidate's name, as low_NAME.
_PARTS = {
    **dict.fromkeys(("forecast", "low", "high", "horizon"), _NUMBER),
    **dict.fromkeys(("target_name", "target_index", "quality"), _TEXT),
    "p_up": Column("number", required=False, gaps=True, low=0, high=1),
}
_QUANTILE = r"q\d{1,2}(?:\.\d+)?"
_GAP = r"[\s_-]+"
_HEADING = re.compile(
    rf"({'|'.join(_PARTS).replace('_', _GAP)}|{_QUANTILE})(?:{_GAP}(\S.*))?", re.IGNORECASE
)
_QUALITY_CODES = {quality.name.lower(): int(quality) for quality in Quality}
# Sound forecasts are a small part of the outcomes' size. Beyond these, the unit is in doubt.
_SMALLEST, _LARGEST = 0.002, 20


@dataclass(frozen=True)
class Question:
    """What the caller says that forecasts are of, and what they are of where nobody says."""

    target: str | None = None
    horizon: int | None = None
    index: IndexLike | None = None
    usual_target: str = "wap"
    usual_index: IndexLike | None = None


def read_forecasts(data: Data, table: Snapshots, question: Question) -> dict[str, ForecastTable]:
    """One table under the name "", or one for each column such as forecast_NAME."""
    source = data_name(data)
    rows, headings = _read(data)
    is_named = question.target is not None or "target_name" in rows
    if "price" in rows and not is_named and question.usual_target != "close_price":
        raise InputError(
            f"{source} has a column price, as forecasts of close_price do. "
            "Say what it forecasts with --target."
        )
    rows, notes = _matched(rows, table, source)
    frames = {name: rows.select("key", "date_id", **parts) for name, parts in headings.items()}
    # A record of a desk's models holds several targets, of which the caller may choose one.
    chosen = {
        name: frame
        for name, frame in frames.items()
        if _stated(frame, "target_name") == [question.target]
    }
    return {
        name: _forecast_table(source, frame, table, question, notes)
        for name, frame in (chosen or frames).items()
    }


def _read(data: Data) -> tuple[pl.DataFrame, dict[str, dict[str, str]]]:
    """The rows, and for each candidate the column that holds each of its parts."""
    layout = KEY_LAYOUT | _PARTS
    rows = read_whole(data, layout)
    headings = _headings(rows.columns)
    if not headings:
        raise InputError(f"{data_name(data)} has no column forecast.")
    further = {
        column: _PARTS.get(part, _NUMBER)
        for parts in headings.values()
        for part, column in parts.items()
        if column not in layout
    }
    if further:
        # Only now are these names known, so their cells have not been checked yet.
        rows = read_whole(data, layout | further)
    return rows, headings


def _headings(columns: list[str]) -> dict[str, dict[str, str]]:
    """
    >>> _headings(["Forecast Old", "q10_Old", "quality", "wap"])
    {'Old': {'quality': 'quality', 'forecast': 'Forecast Old', 'q10': 'q10_Old'}}
    """
    named: dict[str, dict[str, str]] = {"": {}}
    for match in filter(None, map(_HEADING.fullmatch, columns)):
        part = re.sub(_GAP, "_", match[1].lower())
        named.setdefault(match[2] or "", {})[part] = match[0]
    unnamed = named.pop("")
    if "forecast" in unnamed:
        return {"": unnamed}
    # Candidates share what says which rows and target these are, and none of the numbers.
    labels = ("target_name", "target_index", "horizon", "quality")
    shared = {part: unnamed[part] for part in labels if part in unnamed}
    return {name: shared | parts for name, parts in named.items() if "forecast" in parts}


def _forecast_table(
    source: str, rows: pl.DataFrame, table: Snapshots, question: Question, notes: list[str]
) -> ForecastTable:
    name = _agreed(rows, "target_name", question.target, source) or question.usual_target
    horizon = _agreed(rows, "horizon", question.horizon, source)
    index = question.index
    if index is None:
        index = "none" if _stated(rows, "target_index") == ["none"] else question.usual_index
    days = np.unique(rows["date_id"])
    earlier = table.on_days(table.days[table.days < days[0]])
    learnt_from = earlier if len(earlier.days) else table.on_days(days)
    target = choose_target(learnt_from, unweighted(index), name, horizon and int(horizon))
    if not target.directional and not len(earlier.days):
        notes = [*notes, "The data has no earlier days, so the baseline is fitted on those scored."]
    quantiles = [part for part in rows.columns if re.fullmatch(_QUANTILE, part)]
    levels = {part: round(float(part[1:]) / 100, 12) for part in quantiles}
    forecasts = ForecastTable(
        name=source,
        keys=rows["key"].to_numpy(),
        columns=_columns(rows, target, quantiles, source),
        levels=dict(sorted(levels.items(), key=lambda item: item[1])),
        days=days,
        target=target,
        index=find_index(table, index) if target.uses_index(table.columns) else read_index("none"),
        notes=tuple(notes),
    )
    _warn_of_unit(forecasts, table)
    return forecasts


def _columns(
    rows: pl.DataFrame, target: Target, quantiles: list[str], source: str
) -> dict[str, np.ndarray]:
    given = {
        part: rows[part].cast(pl.Float64).to_numpy()
        for part in ("forecast", "low", "high", "p_up", *quantiles)
        if part in rows
    }
    p_up, forecasts = given.pop("p_up", None), given["forecast"]
    columns = {part: target.measured(values) for part, values in given.items()}
    is_unusable = np.isnan(columns["forecast"]) & ~np.isnan(forecasts)
    if target.binary:
        is_unusable |= (forecasts < 0) | (forecasts > 1)
    if is_unusable.any():
        kind = f"probability of {target.name}" if target.binary else target.name
        raise InputError(
            f"{source} has a forecast of {forecasts[is_unusable][0]:g}, which no {kind} is."
        )
    if np.isnan(forecasts).all():
        raise InputError(f"every forecast in {source} is empty.")
    if p_up is not None and target.directional:
        columns["p_up"] = p_up
    if "quality" in rows:
        words = rows["quality"].cast(pl.String).str.strip_chars().str.to_lowercase()
        columns["quality"] = words.replace_strict(_QUALITY_CODES, default=Quality.OK).to_numpy()
    return columns


def _stated(rows: pl.DataFrame, column: str) -> list:
    """The values of a column by which a file says what it forecasts."""
    if column not in rows:
        return []
    values = rows[column].unique().drop_nulls()
    values = values.drop_nans() if values.dtype.is_numeric() else values.str.strip_chars()
    return sorted(set(values) - {""})


def _agreed(rows: pl.DataFrame, column: str, asked: Label | None, source: str) -> Label | None:
    """What the file says of itself, which must be what the caller says too."""
    stated = _stated(rows, column)
    if not stated:
        return asked
    wanted = stated[0] if asked is None else asked
    others = [value for value in stated if value != wanted]
    if others:
        raise InputError(f"{source} has {others[0]} as its {column}, and cannot count as {wanted}.")
    return stated[0]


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
    others = int((~is_kept).sum())
    notes = [f"{others:,} forecasts in {source} are for other stocks or days."] if others else []
    rows, stock = rows.filter(is_kept), stock.filter(is_kept)
    parts = (column.to_numpy() for column in (rows["date_id"], rows["seconds_in_bucket"], stock))
    rows = rows.with_columns(key=packed_key(*parts))
    rows = rows if rows["key"].is_sorted() else rows.sort("key")
    repeated = rows.select(KEY).filter(rows["key"].diff() == 0)
    if len(repeated):
        stock_id, day, second = repeated.row(0)
        raise InputError(
            f"{source} has two forecasts for stock {stock_id}, day {calendar.text(day)}, "
            f"second {second}."
        )
    return rows, notes


def _warn_of_unit(forecasts: ForecastTable, table: Snapshots) -> None:
    target, block = forecasts.target, table.on_days(forecasts.days[:1]).block()
    if target.binary:
        return
    both = np.stack([forecasts.of_rows(block)["forecast"], target.outcomes(block, forecasts.index)])
    sizes = np.abs(both if target.directional else both - target.baseline(block))
    forecast, outcome = sizes[:, ~np.isnan(sizes).any(axis=0)].sum(axis=1)
    if forecast and outcome and not _SMALLEST < forecast / outcome < _LARGEST:
        warnings.warn(
            f"the forecasts in {forecasts.name} are {forecast / outcome:.2g} times the size of the "
            f"outcomes. They are taken as {target.description}, in {target.unit}.",
            DataWarning,
            stacklevel=2,
        )
