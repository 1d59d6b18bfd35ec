"""The one tree predictor, for batch and live: LightGBM's text format, evaluated without LightGBM.

LightGBM grows a tree by splitting one leaf at a time: at split i, the left side keeps the leaf's
number and the right side becomes leaf i + 1. Replaying the splits over a tile of rows needs no
branch and no pointer chasing. With features cut into bins of one byte, the compiler turns each
split into a few vector instructions for the whole tile.
"""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from tapereader.io.stored_values import LARGEST
from tapereader.runtime.jit import kernel

_TILE = 256
_EMPTY_BIN = 255
# The bits of LightGBM's decision_type.
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_EMPTY, _NAN_IS_EMPTY = 1, 2, 4, 8
_ZERO = np.float32(1e-35)
_FIELD = re.compile(r"\n(\w+)=(.*)")


class _Model(NamedTuple):
    """One model's trees end to end. Tree t has splits `starts[t]:starts[t + 1]`, and one leaf more.

    Feature f's bins are divided at `cuts[cut_edges[f]:cut_edges[f + 1]]`. A split sends a row of
    leaf `old` to leaf `new` if its bin is from `low` to `low + span`.
    """

    cut_edges: np.ndarray
    cuts: np.ndarray
    starts: np.ndarray
    feature: np.ndarray
    low: np.ndarray
    span: np.ndarray
    old: np.ndarray
    new: np.ndarray
    value: np.ndarray


class Forest:
    """A LightGBM regression model. `predict` gives LightGBM's own numbers, bit for bit."""

    def __init__(self, text: str) -> None:
        parsed = _Text(text)
        self.text, self.features, self._model = text, parsed.features, parsed.model()
        self.gains = np.bincount(self._model.feature, parsed.numbers("split_gain"), self.features)

    def __len__(self) -> int:
        return len(self._model.starts) - 1

    def predict(self, columns: np.ndarray) -> np.ndarray:
        """`columns` has a row for each feature."""
        if len(columns) != self.features:
            raise ValueError(f"the trees read {self.features} features, not {len(columns)}")
        sums = np.empty(columns.shape[1])
        _add_trees(np.ascontiguousarray(columns, np.float32), *self._model, sums)
        return sums


def tree_fields(text: str) -> list[dict[str, str]]:
    trees = text.partition("end of trees")[0].split("\nTree=")[1:]
    return [dict(_FIELD.findall(tree)) for tree in trees]


class _Text:
    """A model's text, checked so that nothing in it can send the kernel outside an array."""

    def __init__(self, text: str) -> None:
        header = text.partition("\nTree=")[0]
        self.features = int(dict(_FIELD.findall(header))["max_feature_idx"]) + 1
        self._trees = tree_fields(text)
        if not 0 < self.features < 1 << 16:
            raise ValueError(f"the trees read {self.features} features")

    def numbers(self, name: str, kind: type = np.float64) -> np.ndarray:
        text = " ".join(tree[name] for tree in self._trees)
        return np.fromstring(text.strip(), kind, sep=" ")

    def model(self) -> _Model:
        splits = self.numbers("num_leaves", np.int64) - 1
        starts = np.concatenate([[0], np.cumsum(splits)])
        feature, left, decision = (
            self.numbers(name, np.int64)
            for name in ("split_feature", "left_child", "decision_type")
        )
        threshold, value = self.numbers("threshold"), self.numbers("leaf_value")
        sizes = {len(feature), len(left), len(decision), len(threshold), len(value) - len(splits)}
        if len(splits) != len(self._trees) or (splits < 0).any() or sizes != {starts[-1]}:
            raise ValueError("the trees' lists do not match their sizes")
        if ((feature < 0) | (feature >= self.features)).any():
            raise ValueError("a split reads an unknown feature")
        if (decision & (_CATEGORICAL | _ZERO_IS_EMPTY)).any():
            raise ValueError("a split is by category, or treats zero as empty")
        if not (np.abs(value) < LARGEST).all():
            raise ValueError("a leaf's value is not a number, or is absurd")

        cut_edges, cuts, rank = _bins(feature, threshold, self.features)
        # Where training saw no empty value, LightGBM reads one as 0.
        empty_left = np.where(
            decision & _NAN_IS_EMPTY, decision & _DEFAULT_LEFT > 0, threshold >= 0
        )
        low = rank + 1
        leaf_type = np.uint8 if splits.max(initial=0) < 256 else np.uint32
        new = np.arange(len(left)) - np.repeat(starts[:-1], splits) + 1
        return _Model(
            cut_edges=cut_edges,
            cuts=cuts,
            starts=starts,
            feature=feature.astype(np.uint32),
            low=low.astype(np.uint8),
            span=(_EMPTY_BIN - empty_left - low).astype(np.uint8),
            old=_divided_leaves(left, starts).astype(leaf_type),
            new=new.astype(leaf_type),
            value=value,
        )


def _bins(
    feature: np.ndarray, threshold: np.ndarray, features: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each feature's distinct thresholds in order, and each split's rank among its feature's."""
    # A float32 is at most a threshold exactly when it is at most the float32 just below it.
    with np.errstate(over="ignore"):
        cut = threshold.astype(np.float32)
    cut = np.where(cut > threshold, np.nextafter(cut, -np.inf), cut)
    # LightGBM reads anything this close to zero as zero.
    edge = np.where(threshold < 0, np.nextafter(-_ZERO, -2 * _ZERO), _ZERO)
    values, place = np.unique(np.where(np.abs(cut) <= _ZERO, edge, cut), return_inverse=True)
    pairs, pair = np.unique(feature << 32 | place, return_inverse=True)
    edges = np.searchsorted(pairs >> 32, np.arange(features + 1))
    if np.diff(edges).max() >= _EMPTY_BIN:
        raise ValueError(f"a feature has more than {_EMPTY_BIN} bins")
    return edges, values[pairs & 0xFFFFFFFF], pair - edges[feature]


def _divided_leaves(left: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The leaf that each split divided: the one reached by going left all the way."""
    offset, end = (np.repeat(edge, np.diff(starts)) for edge in (starts[:-1], starts[1:]))
    if ((left >= 0) & ((left + offset <= np.arange(len(left))) | (left + offset >= end))).any():
        raise ValueError("a split's child is not a later split of its tree")
    reached = left.copy()
    while (reached >= 0).any():
        inner = np.flatnonzero(reached >= 0)
        reached[inner] = left[reached[inner] + offset[inner]]
    return ~reached


@kernel
def _add_trees(
    columns: np.ndarray,
    cut_edges: np.ndarray,
    cuts: np.ndarray,
    starts: np.ndarray,
    feature: np.ndarray,
    low: np.ndarray,
    span: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    value: np.ndarray,
    sums: np.ndarray,
) -> None:
    bins = np.empty((len(columns), _TILE), np.uint8)
    cells, below = np.empty(_TILE, np.float32), np.empty(_TILE, np.int32)
    at, total = np.empty(_TILE, old.dtype), np.empty(_TILE, np.float64)
    for first in range(0, len(sums), _TILE):
        rows = min(_TILE, len(sums) - first)
        for f in range(len(columns)):
            for row in range(rows):
                cells[row] = columns[f, np.uint64(first + row)]
            for row in range(_TILE):
                below[row] = 0 if cells[row] == cells[row] else _EMPTY_BIN
            for place in range(cut_edges[f], cut_edges[f + 1]):
                cut = cuts[place]
                for row in range(_TILE):
                    below[row] += np.int32(cells[row] > cut)
            for row in range(_TILE):
                bins[f, row] = below[row]
        for row in range(_TILE):
            total[row] = 0
        for tree in range(len(starts) - 1):
            for row in range(_TILE):
                at[row] = 0
            for split in range(np.uint64(starts[tree]), np.uint64(starts[tree + 1])):
                read, left, right = feature[split], old[split], new[split]
                lowest, reach = low[split], span[split]
                for row in range(_TILE):
                    goes = (at[row] == left) & (np.uint8(bins[read, row] - lowest) <= reach)
                    at[row] = right if goes else at[row]
            leaves = np.uint64(starts[tree] + tree)
            for row in range(rows):
                total[row] += value[leaves + at[row]]
        for row in range(rows):
            sums[first + row] = total[row]
