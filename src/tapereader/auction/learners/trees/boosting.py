"""Growing trees with LightGBM, fed a block of days at a time so that no float matrix is whole."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tapereader.auction.learners.training_data import REFERENCE_ROWS, TrainingData
from tapereader.auction.learners.trees.forest import Forest
from tapereader.auction.learners.trees.mirror import Mirror
from tapereader.auction.recipes import AuctionRecipe
from tapereader.runtime.compute import Compute
from tapereader.runtime.host import brief_spinning
from tapereader.runtime.progress import bar
from tapereader.runtime.resources import total_memory
from tapereader.runtime.side_by_side import Advance, side_by_side

with brief_spinning():
    import lightgbm

_BINNING_ROWS = 12_000  # which puts about 200 in each of the default's bins
_SCALE_TREES = 50
_STEPS_IN_ALL = 13  # trees times their learning rate, at the reference number of rows


@dataclass(frozen=True)
class BoostingRun:
    """One boosting run. `base` gives forecasts to build on, and `held_out` days stop it early."""

    training: TrainingData
    mirror: Mirror
    trees: int
    seed: int
    held_out: TrainingData | None = None
    base: Callable[[np.ndarray], np.ndarray] | None = None

    @property
    def size(self) -> int:
        """About the bytes that LightGBM holds: two copies of each bin, and each row's scores."""
        rows = len(self.training.table) + len(self.held_out.table if self.held_out else ())
        return rows * (2 * len(self.mirror.sources) + 60)

    def run(self, compute: Compute, advance: Advance = lambda trees: None) -> Forest:
        recipe, labels = self.training.task.recipe, self.training.labels()
        parameters = _tree_parameters(recipe, len(labels), self.seed, compute.cores)
        parameters["alpha"] = self.training.huber_knee()
        if self.training.task.target.binary:
            parameters |= {"objective": "l2", "metric": "l2", "boost_from_average": False}
        # Building on a base, a few new days' median error must not shift every forecast.
        parameters["boost_from_average"] &= self.base is None
        sample = self.mirror.apply(self.training.sample(_BINNING_ROWS, self.seed))[0]
        bins = lightgbm.Dataset(sample.T, np.zeros(sample.shape[1]), params=parameters)
        datasets = [
            self._dataset(data, bins, parameters)
            for data in (self.training, self.held_out)
            if data is not None
        ]
        return Forest(_boost(parameters, datasets, self.trees, advance, recipe.patience))

    def _dataset(
        self, data: TrainingData, bins: lightgbm.Dataset, parameters: dict[str, Any]
    ) -> lightgbm.Dataset:
        labels: list[np.ndarray] = []

        def blocks() -> Iterator[np.ndarray]:
            for features, stated in data.batches():
                seen, side = self.mirror.apply(features)
                labels.append((stated - (self.base(features) if self.base else 0)) * side)
                yield seen

        rows = _Rows(blocks(), len(data.labels()))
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


def grow(runs: list[BoostingRun], compute: Compute) -> list[Forest]:
    if compute.cluster is not None:
        return list(compute.map_jobs(partial(BoostingRun.run, compute=compute), runs))
    most = sum(run.trees for run in runs)
    at_once = int(min(len(runs), total_memory() / 2 / max(run.size for run in runs)))
    with bar(f"Growing up to {most:,} trees", most) as advance:
        return list(side_by_side(BoostingRun.run, runs, compute, at_once, advance))


def first_trees(forest: Forest, trees: int) -> Forest:
    return Forest(_text(lightgbm.Booster(model_str=forest.text), trees))


def sized_trees(recipe: AuctionRecipe, rows: int) -> int:
    """More rows support more trees, and smaller steps need more."""
    at_reference = _STEPS_IN_ALL / recipe.learning_rate
    return recipe.trees or int(np.clip(at_reference * (rows / REFERENCE_ROWS) ** 0.35, 60, 2000))


def _tree_parameters(recipe: AuctionRecipe, rows: int, seed: int, cores: int) -> dict[str, Any]:
    row_share = recipe.row_share or float(np.clip(0.5 * (REFERENCE_ROWS / rows) ** 0.35, 0.1, 0.6))
    return {
        "objective": recipe.loss,
        "metric": "l1",
        "boost_from_average": recipe.loss == "l1",
        "learning_rate": recipe.learning_rate,
        "num_leaves": recipe.leaves or int(np.clip(36 * (rows / REFERENCE_ROWS) ** 0.4, 12, 96)),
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
        # Row by row is quicker, but only sums of L1's whole gradients never depend on the threads.
        "force_row_wise" if recipe.loss == "l1" else "force_col_wise": True,
        "num_threads": cores,
        "verbosity": -1,
    }


def scale_model(features: np.ndarray, errors: np.ndarray, seed: int, compute: Compute) -> Forest:
    """A small model of the log of the mean error, which tells wild stocks and moments from calm."""
    recipe = AuctionRecipe(leaves=12, learning_rate=0.15, l2=30, bins=31, row_share=1)
    parameters = _tree_parameters(recipe, len(errors), seed, compute.cores)
    parameters |= {
        "objective": "poisson",
        "poisson_max_delta_step": 0.1,
        "boost_from_average": True,
        "bin_construct_sample_cnt": _BINNING_ROWS,
    }
    dataset = lightgbm.Dataset(features.T, np.abs(errors) + 1e-6, params=parameters)
    return Forest(_boost(parameters, [dataset], _SCALE_TREES, lambda trees: None))


def _boost(
    parameters: dict[str, Any],
    datasets: list[lightgbm.Dataset],
    trees: int,
    advance: Advance,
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
    return _text(booster)


def _text(booster: lightgbm.Booster, trees: int | None = None) -> str:
    # The text ends with the settings, thread count included, which would make equal models differ.
    return booster.model_to_string(trees).partition("\nparameters:")[0]
