"""A day that a session keeps: its instants, and the outcomes revealed for it so far."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from tapereader.io.tabular.chunks import stacked
from tapereader.io.tabular.ids import id_order
from tapereader.tables import SnapshotBlock
from tapereader.tables.frozen import LastChange
from tapereader.tables.instants import REASON
from tapereader.tables.meaning import CROSS
from tapereader.tables.snapshot_block import flags, stock_codes
from tapereader.tables.snapshot_reading import restated
from tapereader.tables.units import Openings, in_our_units

# A day whose outcomes have not come after this many later days is forgotten.
DAYS_AWAITED = 5
SECOND = "seconds_in_bucket"
_ROW_KEY = ["stock_id", SECOND]


@dataclass(frozen=True, eq=False)
class KeptDay:
    """`given` are its instants as they came, with their `sizes`, and `blocks` as models read them.

    `outcomes` has the stock, the second and each outcome, as they came too.
    """

    sizes: str = "dollars"
    given: tuple[SnapshotBlock, ...] = ()
    blocks: tuple[SnapshotBlock, ...] = ()
    outcomes: pl.DataFrame | None = None
    openings: Openings = field(default_factory=Openings)
    last_change: LastChange = field(default_factory=LastChange)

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

    def then(self, *instants: SnapshotBlock) -> KeptDay:
        """With these instants too, restated by the steps that restate a table's whole days."""
        blocks, openings, last_change = list(self.blocks), self.openings, self.last_change
        for instant in instants:
            last_change, block = last_change.after(instant)
            openings, opening_waps = openings.after(block, slice(None))
            blocks.append(in_our_units(block, opening_waps, self.sizes))
        given = (*self.given, *instants)
        return KeptDay(self.sizes, given, tuple(blocks), self.outcomes, openings, last_change)

    def is_over(self, last_second: int) -> bool:
        """Whether it has reached that second, or its latest instant already has outcomes."""
        if self.last_second >= last_second:
            return True
        return self.outcomes is not None and self.outcomes[SECOND].max() == self.last_second

    def is_whole(self, last_second: int) -> bool:
        has_gap = any(block.stale.any() for block in self.blocks)
        return not (self.began_late or has_gap) and self.last_second >= last_second

    def told(self, piece: pl.DataFrame) -> tuple[KeptDay, int]:
        """The day with these outcomes too, and how many of their rows are of rows that it has."""
        keys = self._keys()
        matched = len(piece.join(keys, [name for name in _ROW_KEY if name in piece], "semi"))
        if not matched:
            return self, 0
        known = _overlaid(_overlaid(keys, self.outcomes), piece)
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
        rows = self._rows_as_given().select(pl.col(list(columns)).cast(pl.Float64, strict=False))
        return len(rows.drop_nulls().drop_nans()) / max(len(rows), 1)

    def block(self) -> SnapshotBlock:
        """As a table of the day would give it. The rows were checked as they came."""
        rows, first = self._rows_as_given(), self.blocks[0]
        stocks = pl.Series(sorted(rows["stock_id"].unique(), key=id_order), dtype=pl.String)
        block = SnapshotBlock(
            name=self.name,
            calendar=first.calendar,
            stocks=stocks,
            cells=rows.drop(_ROW_KEY),
            rows=np.arange(len(rows)),
            day=np.full(len(rows), self.number, np.int32),
            second=rows[SECOND].to_numpy().astype(np.int32),
            stock=stock_codes(rows["stock_id"], stocks),
        )
        return restated(block, self.sizes) if len(block) else block

    def _rows_as_given(self) -> pl.DataFrame:
        """With their outcomes, and without the stocks whose opening wap was never seen.

        A `target` that came with an instant could not be known yet, and is left out.
        """
        cells = stacked([block.cells for block in self.given])
        rows = self._keys().hstack(cells.drop("target", REASON, strict=False))
        if "incomplete" in rows:
            rows = rows.filter(~flags(rows, "incomplete")).drop("incomplete")
        return _overlaid(rows, self.outcomes)

    def _keys(self) -> pl.DataFrame:
        names = [block.stock_names[code] for block in self.blocks for code in block.stock.tolist()]
        seconds = np.concatenate([block.second for block in self.blocks], dtype=np.int64)
        return pl.DataFrame({"stock_id": pl.Series(names, dtype=pl.String), SECOND: seconds})


def _overlaid(rows: pl.DataFrame, values: pl.DataFrame | None) -> pl.DataFrame:
    """The rows with those values, which take the place of their own wherever they are not empty."""
    if values is None:
        return rows
    on = [name for name in _ROW_KEY if name in values]
    joined = rows.join(values, on, "left", suffix=":new", maintain_order="left")
    both = [name for name in values.columns if name in rows and name not in on]
    joined = joined.with_columns(pl.coalesce(f"{name}:new", name).alias(name) for name in both)
    return joined.drop(f"{name}:new" for name in both)
