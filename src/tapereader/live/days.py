"""The days that a session keeps: their instants, and the outcomes revealed for them so far."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.io.tabular.chunks import as_paths, read_whole, stacked
from tapereader.io.tabular.columns import Column
from tapereader.io.tabular.dates import read_days
from tapereader.io.tabular.frames import to_polars
from tapereader.io.tabular.ids import id_order
from tapereader.tables import Data, SnapshotBlock
from tapereader.tables.snapshots import KEY, KEY_LAYOUT, LAYOUT, stock_codes

# A day whose outcomes have not come after this many later days is forgotten.
DAYS_AWAITED = 5
CROSS = ("cross_price", "cross_size")  # the same on all rows of a stock's day
_SECOND = "seconds_in_bucket"
_ROW_KEY = ["stock_id", _SECOND]


@dataclass(frozen=True, eq=False)
class KeptDay:
    """`blocks` are its instants in order. `outcomes` has the stock, the second and each outcome."""

    blocks: tuple[SnapshotBlock, ...]
    outcomes: pl.DataFrame | None = None

    @property
    def number(self) -> int:
        return int(self.blocks[0].day[0])

    @property
    def name(self) -> str:
        return f"day {self.blocks[0].calendar.text(self.number)}"

    @property
    def began_late(self) -> bool:
        return bool(self.blocks[0].second[0] > 0)

    @property
    def last_second(self) -> int:
        return int(self.blocks[-1].second[-1])

    def is_over(self, last_second: int) -> bool:
        """Whether it has reached that second, or its latest instant already has outcomes."""
        if self.last_second >= last_second:
            return True
        return self.outcomes is not None and self.outcomes[_SECOND].max() == self.last_second

    def is_whole(self, last_second: int) -> bool:
        has_gap = any(block.stale.any() for block in self.blocks)
        return not (self.began_late or has_gap) and self.last_second >= last_second

    def told(self, piece: pl.DataFrame) -> tuple[KeptDay, int]:
        """The day with these outcomes too, and how many of their rows are of rows that it has."""
        keys, on = self._keys(), [name for name in _ROW_KEY if name in piece]
        if not (matched := len(piece.join(keys, on, "semi"))):
            return self, 0
        known = _overlaid(keys, self.outcomes)
        known = _overlaid(known, piece)
        known = known.with_columns(
            pl.col(name).drop_nulls().last().over("stock_id") for name in CROSS if name in known
        )
        known = known.filter(pl.any_horizontal(pl.exclude(_ROW_KEY).is_not_null()))
        if self.outcomes is not None and known.equals(self.outcomes):
            return self, matched
        return replace(self, outcomes=known), matched

    def known_share(self, columns: Collection[str]) -> float:
        """The share of its rows that have all of these outcomes."""
        if not columns:
            return float(not flags(self.blocks[-1].cells, "incomplete").all())
        given = {*self.blocks[-1].cells.columns} - {"target"}
        if not set(columns) <= given.union([] if self.outcomes is None else self.outcomes.columns):
            return 0.0
        rows = self.rows().select(pl.col(list(columns)).cast(pl.Float64, strict=False))
        return len(rows.drop_nulls().drop_nans()) / max(len(rows), 1)

    def rows(self) -> pl.DataFrame:
        """As converting would give them, without the stocks whose opening wap was never seen.

        A `target` that came with an instant could not be known yet, and is left out.
        """
        cells = stacked([block.cells for block in self.blocks]).drop("target", strict=False)
        day = self.blocks[0].calendar.written(pl.Series([self.number]))
        rows = self._keys().hstack(cells).with_columns(date_id=pl.lit(day[0], day.dtype))
        if "incomplete" in rows:
            rows = rows.filter(~flags(rows, "incomplete")).drop("incomplete")
        return _overlaid(rows, self.outcomes)

    def block(self) -> SnapshotBlock:
        """The same rows as one block. They were checked as they came."""
        rows, first = self.rows(), self.blocks[0]
        stocks = pl.Series(sorted(rows["stock_id"].unique(), key=id_order), dtype=pl.String)
        places, day = np.arange(len(rows)), np.full(len(rows), self.number, np.int32)
        second, stock = (
            rows[_SECOND].to_numpy().astype(np.int32),
            stock_codes(rows["stock_id"], stocks),
        )
        cells = rows.drop(KEY)
        return SnapshotBlock(self.name, first.calendar, stocks, cells, places, day, second, stock)

    def _keys(self) -> pl.DataFrame:
        names = [it.stock_names[code] for it in self.blocks for code in it.stock.tolist()]
        seconds = np.concatenate([block.second for block in self.blocks], dtype=np.int64)
        return pl.DataFrame({"stock_id": pl.Series(names, dtype=pl.String), _SECOND: seconds})


def flags(rows: pl.DataFrame, name: str) -> np.ndarray:
    """A column of truths, which is false where it is empty or absent."""
    if name not in rows:
        return np.zeros(len(rows), np.bool_)
    cells = rows[name]
    if cells.dtype != pl.Boolean:
        cells = cells.cast(pl.String).str.to_lowercase().is_in(["true", "1"])
    return cells.fill_null(False).to_numpy()


def _overlaid(rows: pl.DataFrame, values: pl.DataFrame | None) -> pl.DataFrame:
    """The rows with those values, which take the place of their own wherever they are not empty."""
    if values is None:
        return rows
    on = [name for name in _ROW_KEY if name in values]
    joined = rows.join(values, on, "left", suffix=":new", maintain_order="left")
    both = [name for name in values.columns if name in rows and name not in on]
    return joined.with_columns(pl.coalesce(f"{name}:new", name).alias(name) for name in both).drop(
        f"{name}:new" for name in both
    )


def read_outcomes(data: Data, columns: Sequence[str]) -> dict[int, pl.DataFrame]:
    """By day: the stock, the second if it is given, and those of `columns` that are."""
    if not as_paths(data):
        data = _from_contest(to_polars(data, "the targets"))
        if not len(data):
            return {}
    number = Column("number", required=False, gaps=True)
    layout = {name: LAYOUT.get(name, number) for name in (*KEY, *columns, "stale")}
    rows = read_whole(data, layout | {_SECOND: replace(KEY_LAYOUT[_SECOND], required=False)})
    if not (given := [name for name in columns if name in rows]):
        raise InputError(f"the targets have no column {' or '.join(columns)}.")
    if _SECOND not in rows and (by_row := set(given) - set(CROSS)):
        raise InputError(f"the targets have no column {_SECOND}, which {min(by_row)} needs.")
    _, days = read_days(rows["date_id"].unique(), lambda _: "the targets' date_id")
    rows = rows.select(
        pl.col("stock_id").cast(pl.String),
        pl.col("date_id").replace_strict(days),
        *([pl.col(_SECOND).cast(pl.Int64)] if _SECOND in rows else []),
        pl.col(given).cast(pl.Float64).fill_nan(None),
        # After the close, a feed knows from when a gap truly ran.
        *([pl.col("stale").cast(pl.Boolean)] if "stale" in rows else []),
    )
    key = [name for name in KEY if name in rows]
    for row in rows.filter(pl.struct(key).is_duplicated()).head(1).to_dicts():
        second = f", second {row[_SECOND]}" if _SECOND in row else ""
        raise InputError(f"the targets have two rows for stock {row['stock_id']}{second} of a day.")
    by_day = rows.sort("date_id").partition_by("date_id", as_dict=True, include_key=False)
    return {day: own for (day,), own in by_day.items()}


def _from_contest(targets: pl.DataFrame) -> pl.DataFrame:
    """The contest keys targets by the day on which they are told, and pads with null rows."""
    if "revealed_target" not in targets:
        return targets
    told = targets.cast({"revealed_date_id": pl.Float64}, strict=False)
    return told.filter(pl.col("revealed_date_id").is_not_nan()).select(
        "stock_id", _SECOND, date_id="revealed_date_id", target="revealed_target"
    )
