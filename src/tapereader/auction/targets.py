"""Which target a table holds, and whether it is the one that a model has learnt."""

from __future__ import annotations

import math

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tapereader.errors import InputError
from tapereader.io.tabular.chunks import as_paths
from tapereader.io.tabular.frames import to_polars
from tapereader.market.index import Index
from tapereader.market.target import Target, WapMove, likeliest_target, stated_target
from tapereader.tables import Data, SnapshotBlock, Snapshots, read_snapshots

_DAYS_SAMPLED = 12


def labelled(data: Data | Snapshots, y: ArrayLike | None) -> Snapshots:
    """The table, with `y` as its column `target` if that is given."""
    if y is None:
        return read_snapshots(data)
    is_stored = isinstance(data, Snapshots) or as_paths(data)
    rows = to_polars(read_snapshots(data).to_frame() if is_stored else data)
    if len(values := np.asarray(y).ravel()) != len(rows):
        raise InputError(f"there are {len(values)} targets for {len(rows)} rows.")
    cells = pl.Series(values.tolist() if values.dtype == object else values, strict=False)
    return read_snapshots(rows.with_columns(target=cells))


def choose_target(table: Snapshots, index: Index) -> Target:
    """The target of a table's training days, with its scale and baseline."""
    sample = _sample(table)
    return (stated_target(sample) or likeliest_target(sample)).fitted(table.blocks, index)


def check_targets(learnt: Target, table: Snapshots) -> None:
    """Refuse outcomes that are of another quantity, or in another unit, than those learnt."""
    if "target" not in table.columns:
        if not isinstance(learnt, WapMove):
            raise InputError(f"{table.name} has no column target. Give the model's own outcomes.")
        return
    if (found := stated_target(_sample(table))) is None:
        return
    is_move, was_move = isinstance(found, WapMove), isinstance(learnt, WapMove)
    if is_move != was_move or (
        is_move and not math.isclose(found.scale, learnt.scale, rel_tol=0.3)
    ):
        raise InputError(
            f"the model learnt {_described(learnt)}, and the targets of {table.name} are "
            f"{_described(found)}."
        )


def _sample(table: Snapshots) -> SnapshotBlock:
    stride = math.ceil(len(table.days) / _DAYS_SAMPLED)
    return table.on_days(table.days[::stride]).block()


def _described(target: Target) -> str:
    if isinstance(target, WapMove):
        return f"the wap move in {target.unit}"
    return "another quantity than the wap move"
