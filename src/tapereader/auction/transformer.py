"""The auction's features as a scikit-learn transformer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin

from tapereader.auction.features.formulas import Formula
from tapereader.auction.features.own.daily import DailyLike
from tapereader.auction.features.space import FeatureSpace
from tapereader.auction.features.table import feature_blocks, feature_matrix, write_features
from tapereader.auction.training import TrainingPlan
from tapereader.io.files import PathLike
from tapereader.io.tabular.frames import FrameKind
from tapereader.market.aliases import AliasesLike
from tapereader.market.index import IndexLike
from tapereader.runtime.estimator import Estimator
from tapereader.tables import Data, Frame, Snapshots, input_kind, read_snapshots


class AuctionEstimator(Estimator):
    """Adds the parameters that decide the features.

    `index` is a file, frame or dict of weights; `columns` names extra columns to use; and
    `function` makes new columns from one day's rows, without looking ahead. `formulas` names
    features built from `column`, `daily` is a table of each stock's daily or fixed values, and
    `aliases` one of ticker changes.
    """

    def __init__(
        self,
        recipe: str = "default",
        settings: dict[str, Any] | None = None,
        seed: int = 0,
        threads: int | None = None,
        device: str = "auto",
        cluster: Any = None,
        index: IndexLike | None = None,
        columns: Sequence[str] = (),
        function: Callable[..., Any] | None = None,
        formulas: Mapping[str, Formula] | None = None,
        daily: DailyLike | None = None,
        aliases: AliasesLike | None = None,
        sizes: str = "dollars",
    ) -> None:
        super().__init__(recipe, settings, seed, threads, device, cluster)
        self.index = index
        self.columns = columns
        self.function = function
        self.formulas = formulas
        self.daily = daily
        self.aliases = aliases
        self.sizes = sizes

    @property
    def _plan(self) -> TrainingPlan:
        own = (self.index, self.columns, self.function)
        return TrainingPlan(
            self.recipe,
            self.settings,
            self.seed,
            *own,
            formulas=self.formulas,
            daily=self.daily,
            aliases=self.aliases,
        )


class AuctionFeatures(TransformerMixin, AuctionEstimator):
    """A scikit-learn transformer that turns snapshots into the auction's features.

    `fit` learns index weights and per-stock statistics, so in a pipeline these come from the
    training days alone.

    Args:
        recipe: Whose features to compute: "default", "ensemble" or "published".
        settings: A dict of changes to the recipe's settings. `features`, `groups` and `version`
            choose the features.
        seed: Accepted so that a forecaster's parameters can be reused. No feature is random.
        threads: The most cores to use. None uses every core that the process may.
        device: Accepted for the same reason. Features are always computed on the CPU.
        cluster: A Dask scheduler's address, or a `distributed.Client`, to share the work with.
            With None, the work stays on this machine.
        index: The index weights, as a file, a frame or a dict, or "none" for raw returns. None
            takes them from a `weight` column, or else recovers them from the targets.
        columns: Names of your own numeric columns in the table, to use as further features.
            Naming any of the daily table's leaves out its others.
        function: Your function that takes one day's rows and returns new feature columns.
        formulas: A dict of feature names and formulas, which you build with `column` and `earlier`.
        daily: A file or frame of each stock's daily or fixed values, to use as further features.
        aliases: A file or frame of ticker changes, with the columns `old`, `new` and `date`.
        sizes: The unit of the sizes in the rows that it is given: "dollars" or "shares".
    """

    space_: FeatureSpace

    def fit(self, X: Data | Snapshots, y: ArrayLike | None = None) -> Self:
        """Learn the index weights, per-stock statistics and summaries of days. `y` is ignored."""
        self.space_ = self._plan.feature_space(self._read(X), self.compute)
        return self

    def transform(self, X: Data | Snapshots) -> Frame:
        """A frame with a float32 column for each feature, in X's order. NaN marks no value."""
        self._require_fitted()
        table, space = self._read(X), self.space_
        return input_kind(table).from_matrix(
            feature_matrix(space, table, self.threads), space.names
        )

    def fit_transform(self, X: Data | Snapshots, y: ArrayLike | None = None) -> Frame:
        table = self._read(X)
        return self.fit(table).transform(table)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        return np.array(self.space_.names, object)

    def blocks(self, data: Data | Snapshots) -> Iterator[tuple[Frame, Frame]]:
        """Yield the key columns and the features, a few days at a time, to keep memory flat."""
        self._require_fitted()
        table = self._read(data)
        kind = FrameKind(table.kind.library)
        for block, features in feature_blocks(self.space_, table, self.compute):
            yield kind.convert(block.keys()), kind.from_matrix(features, self.space_.names)

    def write(self, data: Data | Snapshots, path: PathLike) -> int:
        """Write the key columns and the features to a file, and return the number of rows."""
        self._require_fitted()
        return write_features(self.space_, self._read(data), self.compute, path)

    def _read(self, data: Data | Snapshots) -> Snapshots:
        return read_snapshots(data, self._plan.columns_read, self.sizes)


def auction_features(
    data: Data | Snapshots,
    recipe: str = "default",
    *,
    fit_on: Data | Snapshots | None = None,
    **params: Any,
) -> Frame:
    """The features of `data`, as a frame with its rows in the same order.

    Args:
        data: The snapshots.
        recipe: Whose features to compute: "default", "ensemble" or "published".
        fit_on: The training days, from which index weights and the published recipe's per-stock
            statistics are estimated. With None, nothing is estimated, and the weights are those
            supplied, or else equal.
        params: Any other parameter of `AuctionFeatures`.
    """
    transformer = AuctionFeatures(recipe).set_params(**params)
    table = transformer._read(data)
    if fit_on is None:
        transformer.space_ = transformer._plan.feature_space(
            table, transformer.compute, learns=False
        )
    else:
        transformer.fit(fit_on)
    return transformer.transform(table)
