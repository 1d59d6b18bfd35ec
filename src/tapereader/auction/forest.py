"""The one tree predictor, for batch and live: LightGBM's text format, evaluated without LightGBM.

LightGBM grows a tree by splitting one leaf at a time: at split i, the left side keeps the leaf's
number and the right side becomes leaf i + 1. Replaying the splits over a tile of rows needs no
branch and no pointer chasing, so the compiler turns each split into a few vector instructions.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tapereader.jit import formula, kernel

_TILE = 128
# The bits of LightGBM's decision_type.
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_EMPTY, _NAN_IS_EMPTY = 1, 2, 4, 8
# How the kernel treats a split.
_EMPTY_LEFT, _EMPTY_RIGHT, _BY_CATEGORY = 0, 1, 2
_ZERO = np.float32(1e-35)
_FIELD = re.compile(r"^(\w+)=(.*)$", re.MULTILINE)


class _Arrays(NamedTuple):
    """All trees end to end. Tree t has splits `starts[t]:starts[t + 1]`, and one leaf more."""

    starts: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    kind: np.ndarray
    leaf: np.ndarray
    value: np.ndarray
    category_edges: np.ndarray
    category_bits: np.ndarray


class Forest:
    """LightGBM regression models, weighted. One at weight 1 gives LightGBM's own numbers."""

    def __init__(self, texts: Sequence[str], weights: Sequence[float]) -> None:
        self._fields: list[dict[str, str]] = []
        widths, tree_weights = set(), []
        for text, weight in zip(texts, weights, strict=True):
            header, *trees = text.partition("end of trees")[0].split("\nTree=")
            widths.add(int(dict(_FIELD.findall(header))["max_feature_idx"]) + 1)
            if weight:
                self._fields += [dict(_FIELD.findall(tree)) for tree in trees]
                tree_weights += [weight] * len(trees)
        (self.features,) = widths
        self._arrays = self._flattened(np.array(tree_weights))
        gains = self._numbers("split_gain") * np.repeat(tree_weights, np.diff(self._arrays.starts))
        self.gains = np.bincount(self._arrays.feature, np.abs(gains), self.features)
        del self._fields

    def __len__(self) -> int:
        return len(self._arrays.starts) - 1

    def predict(self, columns: np.ndarray) -> np.ndarray:
        """`columns` is float32, with a row for each feature."""
        if len(columns) < self.features:
            raise ValueError(f"the trees read {self.features} features, not {len(columns)}")
        sums = np.zeros(columns.shape[1])
        _add_trees(np.ascontiguousarray(columns[: self.features], np.float32), *self._arrays, sums)
        return sums

    def _numbers(self, name: str, kind: type = np.float64) -> np.ndarray:
        words = " ".join(fields.get(name, "") for fields in self._fields).split()
        return np.array(words, np.float64).astype(kind)

    def _flattened(self, weights: np.ndarray) -> _Arrays:
        splits = self._numbers("num_leaves", np.int64) - 1
        starts = np.concatenate([[0], np.cumsum(splits)])
        feature, left = (
            self._numbers("split_feature", np.int64),
            self._numbers("left_child", np.int64),
        )
        decision, exact = self._numbers("decision_type", np.int64), self._numbers("threshold")
        value = self._numbers("leaf_value")
        sizes = {len(feature), len(left), len(decision), len(exact), len(value) - len(splits)}
        if (splits < 0).any() or sizes != {starts[-1]} or not np.isfinite(value).all():
            raise ValueError("the trees' lists do not match their sizes")
        if ((feature < 0) | (feature >= self.features) | (decision & _ZERO_IS_EMPTY > 0)).any():
            raise ValueError("a split reads an unknown feature, or treats zero as empty")

        # A float32 is at most a threshold exactly when it is at most the float32 just below it.
        with np.errstate(over="ignore"):
            threshold = exact.astype(np.float32)
        threshold = np.where(threshold > exact, np.nextafter(threshold, -np.inf), threshold)
        # LightGBM reads anything this close to zero as zero.
        edge = np.where(exact < 0, np.nextafter(-_ZERO, -_ZERO * 2), _ZERO)
        threshold = np.where(np.abs(threshold) <= _ZERO, edge, threshold)
        # Where training saw no empty value, LightGBM reads one as 0.
        empty_left = np.where(decision & _NAN_IS_EMPTY, decision & _DEFAULT_LEFT > 0, exact >= 0)
        kind = np.where(empty_left, _EMPTY_LEFT, _EMPTY_RIGHT)
        kind[decision & _CATEGORICAL > 0] = _BY_CATEGORY
        return _Arrays(
            *(starts, feature.astype(np.uint32), threshold, kind.astype(np.int8)),
            *(_split_leaves(left, starts), value * np.repeat(weights, splits + 1)),
            *(self._categories(kind, exact, splits)),
        )

    def _categories(
        self, kind: np.ndarray, exact: np.ndarray, splits: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each split, its run of words in one bit set of the categories that go left."""
        tree_of = np.repeat(np.arange(len(splits)), splits)
        words: list[int] = []
        lengths = np.zeros(len(kind), np.int64)
        for split in np.flatnonzero(kind == _BY_CATEGORY):
            fields, number = self._fields[tree_of[split]], int(exact[split])
            first, last = map(int, fields["cat_boundaries"].split()[number : number + 2])
            own = [int(word) for word in fields["cat_threshold"].split()[first:last]]
            words, lengths[split] = words + own, len(own)
        return np.concatenate([[0], np.cumsum(lengths)]), np.array(words, np.uint32)


def _split_leaves(left: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The leaf that each split divided: the one reached by going left all the way."""
    offset, end = (np.repeat(edge, np.diff(starts)) for edge in (starts[:-1], starts[1:]))
    place = np.arange(len(left))
    if ((left >= 0) & ((left + offset <= place) | (left + offset >= end))).any():
        raise ValueError("a split's child is not a later split of its tree")
    reached = left.copy()
    while len(inner := np.flatnonzero(reached >= 0)):
        reached[inner] = left[reached[inner] + offset[inner]]
    return (~reached).astype(np.int32)


@formula
def _in_categories(value: float, bits: np.ndarray, first: int, last: int) -> bool:
    if not -1 < value < 32 * (last - first):
        return False
    return bits[first + int(value) // 32] >> (int(value) % 32) & 1 == 1


@kernel
def _add_trees(
    columns: np.ndarray,
    starts: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    kind: np.ndarray,
    leaf: np.ndarray,
    value: np.ndarray,
    category_edges: np.ndarray,
    category_bits: np.ndarray,
    sums: np.ndarray,
) -> None:
    tile = np.zeros((len(columns), _TILE), np.float32)
    at = np.empty(_TILE, np.int32)
    total = np.empty(_TILE)
    for first in range(0, len(sums), _TILE):
        rows = min(_TILE, len(sums) - first)
        for f in range(len(columns)):
            source = columns[f, first : first + rows]
            for row in range(rows):
                tile[f, row] = source[row]
        total[:] = 0
        for tree in range(len(starts) - 1):
            at[:] = 0
            for split in range(starts[tree], starts[tree + 1]):
                f, limit, old = feature[split], threshold[split], leaf[split]
                new = np.int32(split - starts[tree] + 1)
                if kind[split] == _EMPTY_LEFT:
                    for row in range(_TILE):
                        at[row] = new if (at[row] == old) & (tile[f, row] > limit) else at[row]
                elif kind[split] == _EMPTY_RIGHT:
                    for row in range(_TILE):
                        at[row] = at[row] if (at[row] != old) | (tile[f, row] <= limit) else new
                else:
                    low, high = category_edges[split], category_edges[split + 1]
                    for row in range(rows):
                        if at[row] == old and not _in_categories(
                            tile[f, row], category_bits, low, high
                        ):
                            at[row] = new
            values = value[starts[tree] + tree :]
            for row in range(rows):
                total[row] += values[np.uint32(at[row])]
        for row in range(rows):
            sums[first + row] = total[row]
