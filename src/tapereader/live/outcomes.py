"""Outcomes as a session is told them, and what becomes of those that no refit can use."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl

from tapereader.errors import DataWarning, InputError
from tapereader.io.tabular.chunks import as_paths, read_whole
from tapereader.io.tabular.columns import Column
from tapereader.io.tabular.dates import read_days
from tapereader.io.tabular.frames import to_polars
from tapereader.live.days import SECOND, KeptDay
from tapereader.live.model_session import ModelSession
from tapereader.tables import Data
from tapereader.tables.meaning import CROSS
from tapereader.tables.snapshot_layout import KEY, KEY_LAYOUT, LAYOUT


def read_outcomes(data: Data, columns: Sequence[str]) -> dict[int, pl.DataFrame]:
    """By day: the stock, the second if it is given, and those of `columns` that are."""
    if not as_paths(data):
        data = _from_contest(to_polars(data, "the targets"))
        if not len(data):
            return {}
    number = Column("number", required=False, gaps=True)
    layout = {name: LAYOUT.get(name, number) for name in (*KEY, *columns, "stale")}
    rows = read_whole(data, layout | {SECOND: replace(KEY_LAYOUT[SECOND], required=False)})
    given = [name for name in columns if name in rows]
    if not given:
        raise InputError(f"the targets have no column {' or '.join(columns)}.")
    by_row = set(given) - set(CROSS)
    if by_row and SECOND not in rows:
        raise InputError(f"the targets have no column {SECOND}, which {min(by_row)} needs.")
    _, days = read_days(rows["date_id"].unique(), lambda _: "the targets' date_id")
    rows = rows.select(
        pl.col("stock_id").cast(pl.String),
        pl.col("date_id").replace_strict(days),
        *([pl.col(SECOND).cast(pl.Int64)] if SECOND in rows else []),
        pl.col(given).cast(pl.Float64).fill_nan(None),
        # After the close, a feed knows from when a gap truly ran.
        *([pl.col("stale").cast(pl.Boolean)] if "stale" in rows else []),
    )
    repeated = rows.filter(pl.struct(name for name in KEY if name in rows).is_duplicated())
    if len(repeated):
        row = repeated.row(0, named=True)
        second = f", second {row[SECOND]}" if SECOND in row else ""
        raise InputError(f"the targets have two rows for stock {row['stock_id']}{second} of a day.")
    by_day = rows.sort("date_id").partition_by("date_id", as_dict=True, include_key=False)
    return {day: own for (day,), own in by_day.items()}


def warn_if_unused(
    before: KeptDay, after: KeptDay, matched: int, models: Iterable[ModelSession]
) -> None:
    """For a session that refits, which has just been told some outcomes of that day."""
    if not matched:
        message = f"none of the outcomes for {after.name} is of a stock and second that it had."
        warnings.warn(message, DataWarning, stacklevel=3)
    for model in models:
        columns = model.given.outcome_columns
        is_too_late = model.refitter.has_finished_with(after.number)
        if is_too_late and after.known_share(columns) > before.known_share(columns):
            warnings.warn(
                f"more outcomes of {after.name} came after the model of {model.given.target} had "
                "learnt that day and begun to serve, so they are not learnt.",
                DataWarning,
                stacklevel=3,
            )


def _from_contest(targets: pl.DataFrame) -> pl.DataFrame:
    """The contest keys targets by the day on which they are told, and pads with null rows."""
    if "revealed_target" not in targets:
        return targets
    told = targets.cast({"revealed_date_id": pl.Float64}, strict=False)
    return told.filter(pl.col("revealed_date_id").is_not_nan()).select(
        "stock_id", SECOND, date_id="revealed_date_id", target="revealed_target"
    )
