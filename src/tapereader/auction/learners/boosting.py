"""Growing trees with LightGBM, fed a block of days at a time so that no float matrix is whole."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np

from tapereader.auction.learners.forest import Forest
from tapereader.auction.learners.trees import Trees, View
from tapereader.auction.recipes import AuctionRecipe
from tapereader.auction.training_data import Examples
from tapereader.runtime.compute import Compute

_BINNING_ROWS = 30_000
_SCALE_ROWS, _SCALE_TREES = 60_000, 50
# Huber's loss turns from squared to absolute at this share of a typical target.
_HUBER_KNEE = 0.3


@dataclass(frozen=True)
class Growth:
    """One boosting run. `base` gives forecasts to build on, and `held_out` days stop it early."""

    training: Examples
    view: View
    recipe: AuctionRecipe
    trees: int
    seed: int
    compute: Compute
    held_out: Examples | None = None
    base: Callable[[np.ndarray], np.ndarray] | None = None

    def run(self, advance: Callable[[int], None] = lambda trees: None) -> Trees:
        targets = self.training.targets()
        parameters = _tree_parameters(self.recipe, targets, self.seed, self.compute.cores)
        # Building on a base, a few new days' median error must not shift every forecast.
        parameters["boost_from_average"] &= self.base is None
        sample = self.view.apply(self.training.sample(_BINNING_ROWS, self.seed)[0])[0]
        bins = lightgbm.Dataset(sample.T, np.zeros(sample.shape[1]), params=parameters)
        datasets = [
            self._dataset(examples, bins, parameters)
            for examples in (self.training, self.held_out)
            if examples is not None
        ]
        text = _boost(parameters, datasets, self.trees, advance, self.recipe.patience)
        return Trees(self.view, ((1.0, Forest(text)),))

    def _dataset(
        self, examples: Examples, bins: lightgbm.Dataset, parameters: dict[str, Any]
    ) -> lightgbm.Dataset:
        labels: list[np.ndarray] = []

        def blocks() -> Iterator[np.ndarray]:
            for features, targets in examples.batches():
                seen, side = self.view.apply(features)
                labels.append((targets - (self.base(features) if self.base else 0)) * side)
                yield seen

        rows = _Rows(blocks(), len(examples.targets()))
        dataset = lightgbm.Dataset(rows, reference=bins, params=parameters)
        dataset.construct()
        return dataset.set_label(np.concatenate(labels))


class _Rows(lightgbm.Sequence):
    """Blocks as the one long run of rows that LightGBM reads, once, from start to end."""

    batch_size = 4096

    def __init__(self, blocks: Iterator[np.ndarray], rows: int) -> None:
        self._blocks, self._rows = blocks, rows
        self._waiting = np.empty((0, 0), np.float32)

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, span: Any) -> np.ndarray:
        parts, wanted = [], span.stop - span.start
        while wanted:
            if not self._waiting.shape[1]:
                self._waiting = next(self._blocks)
            parts.append(self._waiting[:, :wanted].T)
            self._waiting = self._waiting[:, wanted:]
            wanted -= len(parts[-1])
        return np.concatenate(parts)


def sized_trees(recipe: AuctionRecipe, rows: int) -> int:
    """More rows support more trees."""
    return recipe.trees or int(np.clip(300 * (rows / 150_000) ** 0.35, 100, 2000))


def _tree_parameters(
    recipe: AuctionRecipe, targets: np.ndarray, seed: int, cores: int
) -> dict[str, Any]:
    rows, typical = len(targets), float(np.abs(targets).mean(dtype=np.float64))
    row_share = recipe.row_share or float(np.clip(0.5 * (150_000 / rows) ** 0.35, 0.1, 0.6))
    return {
        "objective": recipe.loss,
        "alpha": max(_HUBER_KNEE * typical, 1e-9),
        "metric": "l1",
        "boost_from_average": recipe.loss == "l1",
        "learning_rate": recipe.learning_rate,
        "num_leaves": recipe.leaves or int(np.clip(100 * (rows / 150_000) ** 0.4, 12, 128)),
        "max_depth": recipe.depth or -1,
        "min_data_in_leaf": recipe.leaf_rows,
        "lambda_l2": recipe.l2,
        "max_bin": recipe.bins,
        # A share of a handful of rows could be none.
        "bagging_fraction": row_share if rows * row_share > 50 else 1.0,
        "bagging_freq": 1,
        "feature_fraction": recipe.column_share,
        "feature_pre_filter": False,
        "seed": seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": cores,
        "verbosity": -1,
    }


def scale_model(examples: Examples, seed: int, compute: Compute) -> Forest:
    """A small model of log |target|, which tells wild stocks and moments from calm ones."""
    features, targets = examples.undiscounted().sample(_SCALE_ROWS, seed)
    recipe = AuctionRecipe(leaves=12, learning_rate=0.15, l2=30, bins=31, row_share=1)
    parameters = _tree_parameters(recipe, targets, seed, compute.cores)
    parameters |= {
        "objective": "poisson",
        "poisson_max_delta_step": 0.1,
        "boost_from_average": True,
    }
    dataset = lightgbm.Dataset(features.T, np.abs(targets) + 1e-6, params=parameters)
    return Forest(_boost(parameters, [dataset], _SCALE_TREES, lambda trees: None))


def _boost(
    parameters: dict[str, Any],
    datasets: list[lightgbm.Dataset],
    trees: int,
    advance: Callable[[int], None],
    patience: int = 0,
) -> str:
    """The text of a model grown on the first dataset, and stopped early on the second if given."""
    grown = []

    def count(state: Any) -> None:
        grown.append(state.iteration)
        advance(1)

    callbacks: list[Any] = [count]
    if datasets[1:]:
        callbacks.append(lightgbm.early_stopping(patience, verbose=False))
    booster = lightgbm.train(parameters, datasets[0], trees, datasets[1:], callbacks=callbacks)
    advance(trees - len(grown))
    # The text ends with the settings, thread count included, which would make equal models differ.
    return booster.model_to_string().partition("\nparameters:")[0]
