"""The features as a table, for the user's own models."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from tapereader.auction.features.space import FeatureSpace
from tapereader.auction.recipes import recipe_named
from tapereader.io.files import PathLike
from tapereader.io.tabular.frames import FrameKind
from tapereader.runtime.compute import Compute
from tapereader.runtime.estimator import Estimator
from tapereader.runtime.progress import bar
from tapereader.runtime.resources import require_memory
from tapereader.tables import SnapshotBlock, Snapshots, read_snapshots, write_table


class AuctionEstimator(Estimator):
    """Adds the parameters that decide the features.

    `index` is a file, frame or dict of weights; `columns` names extra columns to use; and
    `function` makes new columns from one day's rows, without looking ahead.
    """

    space_: FeatureSpace

    def __init__(
        self,
        recipe: str = "default",
        settings: dict[str, Any] | None = None,
        seed: int = 0,
        threads: int | None = None,
        device: str = "auto",
        cluster: Any = None,
        index: Any = None,
        columns: Sequence[str] = (),
        function: Callable[[Any], Any] | None = None,
    ) -> None:
        super().__init__(recipe, settings, seed, threads, device, cluster)
        self.index = index
        self.columns = columns
        self.function = function

    def _fit_space(self, table: Snapshots) -> FeatureSpace:
        recipe = recipe_named(self.recipe, self.settings)
        own = (self.index, self.columns, self.function)
        return FeatureSpace.fitted(table, recipe, self.compute, *own)


class AuctionFeatures(AuctionEstimator):
    """A scikit-learn transformer. In a pipeline, weights and statistics see training days only."""

    def fit(self, X: Any, y: Any = None) -> AuctionFeatures:
        self.space_ = self._fit_space(read_snapshots(X))
        return self

    def transform(self, X: Any) -> Any:
        """A float32 column for each feature, in X's order and kind of frame. NaN is empty."""
        self._require_fitted()
        table, names = read_snapshots(X), self.space_.names
        require_memory(4 * len(names) * len(table), "The whole feature table")
        out = np.empty((len(names), len(table)), np.float32)
        fill = partial(_fill, self.space_, table.placer(), out)
        # Threads, even where there is a cluster: the answer has to end up in this process.
        list(each_portion(Compute(self.threads).map, fill, table, "Features"))
        return table.kind.from_matrix(out, names)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        table = read_snapshots(X)
        return self.fit(table).transform(table)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(self.space_.names, object)

    def blocks(self, data: Any) -> Iterator[tuple[Any, Any]]:
        """The keys and the features of a few whole days at a time, so that memory stays flat."""
        self._require_fitted()
        table = read_snapshots(data)
        work = partial(_block_features, self.space_)
        for block, features in each_portion(self.compute.map, work, table, "Features"):
            keys = table.kind.convert(block.keys())
            yield keys, FrameKind(table.kind.library).from_matrix(features, self.space_.names)

    def write(self, data: Any, path: PathLike) -> int:
        """Stream the key and the features to a file, in the input's order. Returns the rows."""
        self._require_fitted()
        table = read_snapshots(data)
        frames = each_portion(self.compute.map, partial(_keyed, self.space_), table, "Features")
        return write_table(table.in_input_order(frames), path)


def auction_features(
    data: Any, recipe: str = "default", *, fit_on: Any = None, **params: Any
) -> Any:
    """The features of `data`, in its order and kind of frame.

    Index weights, and the published recipe's per-stock statistics, come from `fit_on`, or else
    from `data`. Pass the training days as `fit_on` when `data` holds days to be scored.
    """
    table = read_snapshots(data)
    return (
        AuctionFeatures(recipe, **params).fit(table if fit_on is None else fit_on).transform(table)
    )


def each_portion(mapper: Callable, work: Callable, table: Snapshots, label: str) -> Iterator[Any]:
    """`work`'s answer for each portion of `table`, in order, under a progress bar."""
    portions = table.portions()
    with bar(label, len(portions)) as advance:
        for answer in mapper(work, portions):
            yield answer
            advance()


def _fill(space: FeatureSpace, placer: Callable, out: np.ndarray, portion: Snapshots) -> None:
    block = portion.block()
    places = placer(block.rows)
    if (np.diff(places) == 1).all():
        space.matrix(block, out, int(places[0]))
    else:
        out[:, places] = space.matrix(block)


def _block_features(space: FeatureSpace, portion: Snapshots) -> tuple[SnapshotBlock, np.ndarray]:
    block = portion.block()
    return block, space.matrix(block)


def _keyed(space: FeatureSpace, portion: Snapshots) -> tuple[np.ndarray, pl.DataFrame]:
    block = portion.block()
    keys, features = block.keys(), zip(space.names, space.matrix(block), strict=True)
    new = [pl.Series(name, it, nan_to_null=True) for name, it in features if name not in keys]
    return block.rows, keys.hstack(new)
