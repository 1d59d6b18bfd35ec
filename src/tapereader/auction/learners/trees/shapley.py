"""Shapley values of a forest's forecasts, from LightGBM.

LightGBM trusts a model's text, and ends the process on a bad one. So it is given only a text that
is written anew from checked numbers.
"""

import numpy as np

from tapereader.auction.learners.trees.forest import Forest, tree_fields
from tapereader.errors import InputError
from tapereader.io.stored_values import require
from tapereader.runtime.host import brief_spinning

with brief_spinning():
    import lightgbm

_OF_SPLITS = ("split_feature", "decision_type", "left_child", "right_child", "internal_count")


def shapley_values(forest: Forest, columns: np.ndarray) -> np.ndarray:
    """A row for each feature and a last for the base, which sum to `forest.predict(columns)`."""
    try:
        trees = [_tree_text(fields, forest.features) for fields in tree_fields(forest.text)]
    except (KeyError, OverflowError, ValueError) as error:
        raise InputError(f"the model's trees cannot be explained: {error!r}") from None
    lines = ["tree", "num_class=1", "label_index=0", f"max_feature_idx={forest.features - 1}"]
    lines.append("feature_names=" + " ".join(f"f{place}" for place in range(forest.features)))
    lines.append("feature_infos=" + " ".join(["none"] * forest.features))
    lines += [f"\nTree={number}\n{text}\n" for number, text in enumerate(trees)]
    booster = lightgbm.Booster(model_str="\n".join([*lines, "\nend of trees\n"]))
    values = np.transpose(booster.predict(columns.T, pred_contrib=True))
    if not np.isfinite(values).all():
        raise InputError("the model's trees cannot be explained: they count no rows at a split.")
    return values


def _tree_text(fields: dict[str, str], features: int) -> str:
    lists = {name: np.array(fields[name].split(), np.int32) for name in (*_OF_SPLITS, "leaf_count")}
    lists |= {name: np.array(fields[name].split(), float) for name in ("threshold", "leaf_value")}
    leaves = len(lists["leaf_value"])
    for name, values in lists.items():
        require(len(values) == leaves - (not name.startswith("leaf")), f"{name} is cut short")
    children = np.array([lists["left_child"], lists["right_child"]])
    every = [*range(-leaves, 0), *range(1, leaves - 1)] if leaves > 1 else []
    is_later = (children < 0) | (children > np.arange(leaves - 1))
    require(sorted(children.ravel()) == every and is_later.all(), "the splits are not a tree")
    require(np.isin(lists["split_feature"], range(features)).all(), "a feature is unknown")
    require(np.isin(lists["decision_type"], (0, 2, 8, 10)).all(), "a split is not by size")
    require(not np.isnan(lists["threshold"]).any(), "a threshold is not a number")
    lines = [f"{name}={' '.join(map(repr, values.tolist()))}" for name, values in lists.items()]
    return "\n".join([f"num_leaves={leaves}", "num_cat=0", *lines])
