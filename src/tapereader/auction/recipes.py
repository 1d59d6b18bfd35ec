"""The auction recipes: one set of settings, with different values."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tapereader.auction.features import default
from tapereader.auction.features.space import FeatureSet
from tapereader.errors import InputError
from tapereader.settings import resolve, setting
from tapereader.validation import folds

GROUPS = tuple(default.GROUPS)
_HELD_OUT_SHARE, _MOST_HELD_OUT_DAYS = 0.2, 60
_VERSION_TREES = (5000, 7000, 6300, 6300)


@dataclass(frozen=True)
class AuctionRecipe:
    features: str = setting("default", "the set of features", choices=("default", "published"))
    groups: tuple[str, ...] = setting(
        GROUPS, "the groups of default features to use, beside `present`", choices=GROUPS
    )
    version: int = setting(2, "which version of the published recipe to follow", low=0, high=3)
    validation: str = setting(
        "latest",
        "the held-out days for early stopping: the latest days, purged folds or plain folds",
        choices=("latest", "purged", "kfold"),
    )
    folds: int = setting(
        5, "the number of folds, when `validation` is purged or kfold", low=2, high=20
    )
    loss: str = setting("huber", "the loss that the trees minimise", choices=("huber", "l1", "l2"))
    trees: int = setting(
        0, "the most trees in one tree model; 0 chooses by the number of rows", low=0, high=100_000
    )
    leaves: int = setting(
        0, "the most leaves in a tree; 0 chooses by the number of rows", low=0, high=4096
    )
    depth: int = setting(0, "the greatest depth of a tree; 0 is no limit", low=0, high=64)
    learning_rate: float = setting(0.16, "the learning rate of boosting", low=1e-6, high=1)
    patience: int = setting(
        100, "stop after this many trees without a better held-out loss", low=1, high=100_000
    )
    leaf_rows: int = setting(30, "the fewest rows in a leaf", low=1, high=10**9)
    l2: float = setting(50.0, "the L2 penalty on the values of leaves", low=0)
    bins: int = setting(63, "the number of histogram bins for each feature", low=2, high=255)
    row_share: float = setting(
        0.0, "the share of rows that each tree sees; 0 chooses by the number of rows", low=0, high=1
    )
    column_share: float = setting(
        0.25, "the share of features that each tree sees", low=0.001, high=1
    )
    late_discount: float = setting(
        0.5,
        "the share of the noisy move from 20 s to 60 s taken off each label; less with many rows",
        low=0,
        high=1,
    )
    mirror: bool = setting(
        True, "treat buying and selling as mirror images; for the default features"
    )
    centre: bool = setting(
        True, "subtract the forecasts' index-weighted mean, if the stocks make up the index"
    )
    clip: float = setting(0.0, "the largest forecast, in basis points; 0 is no limit", low=0)
    tree_models: int = setting(
        2, "the number of tree models to average, when `validation` is latest", low=1, high=16
    )
    row_networks: int = setting(
        2, "the number of row networks, each of which reads one row at a time", low=0, high=64
    )
    networks: int = setting(
        0,
        "the number of day networks, which also read the day so far and other stocks",
        low=0,
        high=16,
    )
    width: int = setting(96, "the number of hidden units in a network", low=8, high=1024)
    epochs: float = setting(
        0.0, "a network's passes over the data; 0 chooses by the number of rows", low=0, high=1000
    )

    def feature_set(self, is_dated: bool) -> FeatureSet:
        groups = tuple(name for name in self.groups if is_dated or name not in default.DATED_GROUPS)
        return FeatureSet(self.features == "published", self.version, groups)


RECIPES = {
    "default": AuctionRecipe(),
    "ensemble": AuctionRecipe(learning_rate=0.05, row_networks=8, networks=2, width=80),
    "published": AuctionRecipe(
        features="published",
        validation="purged",
        loss="l1",
        trees=6300,
        leaves=256,
        depth=11,
        learning_rate=0.00871,
        leaf_rows=20,
        l2=0.0,
        bins=255,
        row_share=0.7,
        column_share=0.7,
        late_discount=0.0,
        mirror=False,
        centre=False,
        clip=64.0,
        row_networks=0,
    ),
}


def recipe_named(name: str, settings: dict[str, Any] | None = None) -> AuctionRecipe:
    """The recipe with `settings` applied. A published version brings its own trees and folds."""
    recipe, given = resolve(RECIPES, name, settings), settings or {}
    if recipe.leaves == 1:
        raise InputError('setting "leaves" is 1; a tree needs at least 2.')
    if "version" in given and recipe.features != "published":
        raise InputError(f'setting "version" belongs to recipe "published", not "{name}".')
    if "version" in given and "trees" not in given:
        recipe = replace(recipe, trees=_VERSION_TREES[recipe.version])
    if recipe.version == 3 and "validation" not in given:
        recipe = replace(recipe, validation="kfold")
    return recipe


def day_folds(recipe: AuctionRecipe, days: np.ndarray) -> folds.Folds:
    """The training and held-out days of each model that stops early."""
    if recipe.validation == "purged":
        return folds.purged(days, recipe.folds)
    if recipe.validation == "kfold":
        return folds.plain(days, recipe.folds)
    if len(days) < 2:
        raise InputError(f"training needs at least 2 days with targets, and there are {len(days)}.")
    held = int(np.clip(round(_HELD_OUT_SHARE * len(days)), 1, _MOST_HELD_OUT_DAYS))
    return [(days[:-held], days[-held:])]
