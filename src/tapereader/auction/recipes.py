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
    features: str = setting("default", "the feature set", choices=("default", "published"))
    groups: tuple[str, ...] = setting(
        GROUPS, "default features to add to those of the present instant", choices=GROUPS
    )
    version: int = setting(2, "the published write-up's version", low=0, high=3)
    validation: str = setting(
        "latest",
        "what stops training: the latest days, or purged or plain folds",
        choices=("latest", "purged", "kfold"),
    )
    folds: int = setting(5, "folds, for purged and kfold", low=2, high=20)
    loss: str = setting("huber", "the trees' loss", choices=("huber", "l1", "l2"))
    trees: int = setting(0, "most trees in a model; 0 sizes it to the data", low=0, high=100_000)
    leaves: int = setting(0, "most leaves in a tree; 0 sizes it to the data", low=0, high=4096)
    depth: int = setting(0, "greatest depth of a tree; 0 is no limit", low=0, high=64)
    learning_rate: float = setting(0.08, "each tree's step", low=1e-6, high=1)
    patience: int = setting(100, "trees without gain before stopping", low=1, high=100_000)
    leaf_rows: int = setting(30, "fewest rows in a leaf", low=1, high=10**9)
    l2: float = setting(50.0, "shrinkage of small leaves", low=0)
    bins: int = setting(63, "bins for each feature", low=2, high=255)
    row_share: float = setting(0.0, "rows for each tree; 0 sizes it to the data", low=0, high=1)
    column_share: float = setting(0.25, "features for each tree", low=0.001, high=1)
    late_discount: float = setting(
        0.5,
        "share of a target's noisy last 40 s left out in fitting; less with many rows",
        low=0,
        high=1,
    )
    mirror: bool = setting(True, "learn buying and selling as mirror images (default features)")
    centre: bool = setting(True, "centre forecasts on the index, where the stocks are all of it")
    clip: float = setting(0.0, "largest forecast in basis points; 0 is no limit", low=0)
    tree_models: int = setting(2, "tree models to average, with validation latest", low=1, high=16)
    row_networks: int = setting(4, "networks that read one row, to blend in", low=0, high=64)
    networks: int = setting(0, "networks that also read the day and other stocks", low=0, high=16)
    width: int = setting(96, "a network's width", low=8, high=1024)
    epochs: float = setting(0.0, "a network's passes; 0 sizes it to the data", low=0, high=1000)

    def feature_set(self, is_dated: bool) -> FeatureSet:
        groups = tuple(name for name in self.groups if is_dated or name != "calendar")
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


# What a model of the first release, which had no such setting, was trained with.
FIRST_RELEASE = {"row_networks": 0}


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
