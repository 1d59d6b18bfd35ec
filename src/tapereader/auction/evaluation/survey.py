"""One pass over a table before it is scored: its days with outcomes, its gaps, and its digest."""

from __future__ import annotations

import hashlib
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from tapereader.market.index import read_index
from tapereader.market.target import Target
from tapereader.runtime.compute import Compute
from tapereader.tables import Snapshots, day_batches


@dataclass(frozen=True)
class TableSurvey:
    """`last_with_target` is the last second at which any row has an outcome."""

    days_with_targets: np.ndarray
    gaps_by_day: pl.DataFrame
    empty_values: pl.DataFrame
    last_with_target: int
    digest: str

    @classmethod
    def of(
        cls, table: Snapshots, target: Target, needs_digest: bool, compute: Compute
    ) -> TableSurvey:
        digest, days = hashlib.sha256(str(table.stocks.to_list()).encode()), []
        empties = Counter[str]()
        survey = partial(_of_batch, target, needs_digest)
        for own_days, own_empties, own_digest in compute.map(survey, day_batches(table)):
            days += own_days
            empties.update(own_empties)
            digest.update(own_digest)
        by_day = pl.DataFrame(
            np.array(days, np.int64),
            ["day", "rows", "stocks", "instants", "known", "last"],
            orient="row",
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
            int(by_day["last"].to_numpy().max()),
            digest.hexdigest(),
        )


def _of_batch(
    target: Target, needs_digest: bool, batch: Snapshots
) -> tuple[list[tuple[Any, ...]], dict[str, int], bytes]:
    """Each day's counts, each column's empty cells, and a digest of the rows."""
    block, digest, days = batch.block(), hashlib.sha256(), []
    if needs_digest:
        for part in (block.day, block.second, block.stock, block.cells.hash_rows()):
            digest.update(np.asarray(part).tobytes())
    numeric = block.cells.select(pl.selectors.numeric()).columns
    empties = {name: int(np.isnan(block.numbers(name)).sum()) for name in numeric}
    known = ~np.isnan(target.outcomes(block, read_index("none")))
    for day in block.day_spans():
        counts = [np.count_nonzero(np.bincount(key[day])) for key in (block.stock, block.second)]
        last = block.second[day][known[day]].max(initial=0)
        days.append((block.day[day.start], day.stop - day.start, *counts, known[day].sum(), last))
    return days, empties, digest.digest()
