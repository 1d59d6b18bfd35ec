"""The features of a whole table, for the user's own models."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np
import polars as pl

from tapereader.auction.features.space import FeatureSpace
from tapereader.io.files import PathLike
from tapereader.runtime.compute import Compute
from tapereader.runtime.progress import bar
from tapereader.runtime.resources import require_memory
from tapereader.tables import (
    SnapshotBlock,
    Snapshots,
    day_batches,
    in_input_order,
    row_positions,
    write_table,
)

Answer = TypeVar("Answer")


def each_batch(
    compute: Compute, work: Callable[[Snapshots], Answer], table: Snapshots, label: str
) -> Iterator[Answer]:
    """`work`'s answer for each batch of days, in order, under a progress bar."""
    batches = day_batches(table)
    with bar(label, len(batches)) as advance:
        for answer in compute.map(work, batches):
            yield answer
            advance()


def feature_matrix(space: FeatureSpace, table: Snapshots, threads: int | None) -> np.ndarray:
    """A row for each feature, and a column for each of the table's rows in the input's order."""
    require_memory(4 * len(space.names) * len(table), "The whole feature table")
    out = np.empty((len(space.names), len(table)), np.float32)
    # Threads, even where there is a cluster: the answer has to end up in this process.
    fill = partial(_fill, space.seeing(table, Compute(threads)), row_positions(table), out)
    list(each_batch(Compute(threads), fill, table, "Features"))
    return out


def feature_blocks(
    space: FeatureSpace, table: Snapshots, compute: Compute
) -> Iterator[tuple[SnapshotBlock, np.ndarray]]:
    return each_batch(
        compute, partial(_block_features, space.seeing(table, compute)), table, "Features"
    )


def write_features(space: FeatureSpace, table: Snapshots, compute: Compute, path: PathLike) -> int:
    frames = each_batch(compute, partial(_keyed, space.seeing(table, compute)), table, "Features")
    return write_table(in_input_order(table, frames), path)


def _fill(space: FeatureSpace, positions_of: Callable, out: np.ndarray, batch: Snapshots) -> None:
    block = batch.block()
    positions = positions_of(block.rows)
    if (np.diff(positions) == 1).all():
        space.matrix(block, out, int(positions[0]))
    else:
        out[:, positions] = space.matrix(block)


def _block_features(space: FeatureSpace, batch: Snapshots) -> tuple[SnapshotBlock, np.ndarray]:
    block = batch.block()
    return block, space.matrix(block)


def _keyed(space: FeatureSpace, batch: Snapshots) -> tuple[np.ndarray, pl.DataFrame]:
    block = batch.block()
    keys, features = block.keys(), zip(space.names, space.matrix(block), strict=True)
    new = [pl.Series(name, row, nan_to_null=True) for name, row in features if name not in keys]
    return block.rows, keys.hstack(new)
