"""One pass over a table before it is scored: its days with outcomes, its gaps, and its digest."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np
import polars as pl

from tapereader.market.index import read_index
from tapereader.market.target import Target
from tapereader.tables import Snapshots


@dataclass(frozen=True)
class Survey:
    days_with_targets: np.ndarray
    gaps_by_day: pl.DataFrame
    empty_values: pl.DataFrame
    digest: str

    @classmethod
    def of(cls, table: Snapshots, target: Target, needs_digest: bool) -> Survey:
        digest, days = hashlib.sha256(str(table.stocks.to_list()).encode()), []
        empties: dict[str, int] = {}
        for block in table.blocks():
            if needs_digest:
                for part in (block.day, block.second, block.stock, block.cells.hash_rows()):
                    digest.update(np.asarray(part).tobytes())
            for cells in block.cells.select(pl.selectors.numeric()):
                empty = int(np.isnan(block.numbers(cells.name)).sum())
                empties[cells.name] = empties.get(cells.name, 0) + empty
            known = ~np.isnan(target.outcomes(block, read_index("none")))
            for day in block.day_spans():
                counts = [
                    np.count_nonzero(np.bincount(it[day])) for it in (block.stock, block.second)
                ]
                days.append((block.day[day.start], day.stop - day.start, *counts, known[day].sum()))
        by_day = pl.DataFrame(
            np.array(days, np.int64), ["day", "rows", "stocks", "instants", "known"], orient="row"
        )
        gaps = by_day.select(
            table.calendar.written(by_day["day"]),
            "rows",
            "stocks",
            absent_stocks=len(table.stocks) - pl.col("stocks"),
            absent_rows=pl.col("stocks") * pl.col("instants").max() - pl.col("rows"),
            empty_targets=pl.col("rows") - pl.col("known"),
        )
        counts_by_column = pl.DataFrame({"column": list(empties), "empty": list(empties.values())})
        return cls(
            by_day.filter(pl.col("known") > 0)["day"].to_numpy(),
            gaps,
            counts_by_column.with_columns(share=pl.col("empty") / len(table)),
            digest.hexdigest(),
        )
