"""Which rows a model has learnt, known by their key and also by their content."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import polars as pl
from safetensors.numpy import save

from tapereader.io.stored_values import finite_arrays, require
from tapereader.tables import SnapshotBlock

_HASHED = ("matched_size", "imbalance_size", "bid_size", "ask_size")
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Learnt:
    """An entry for each stock's day: its first and last seconds learnt, and those two rows' hashes.

    `stock` is a place in the model's list of stocks.
    """

    day: np.ndarray
    stock: np.ndarray
    first: np.ndarray
    last: np.ndarray
    first_hash: np.ndarray
    last_hash: np.ndarray

    @classmethod
    def of(cls, block: SnapshotBlock, is_learnt: np.ndarray, places: dict[str, int]) -> Learnt:
        rows = np.flatnonzero(is_learnt)
        stock = block.per_stock(places, -1).astype(np.int32)
        keys = _keys(block.day, stock)[rows]
        first = rows[np.unique(keys, return_index=True)[1]]
        last = rows[::-1][np.unique(keys[::-1], return_index=True)[1]]
        seconds, hashes = block.second.astype(np.int16), _hashes(block)
        ends = seconds[first], seconds[last], hashes[first], hashes[last]
        return cls(block.day[first], stock[first], *ends)

    @classmethod
    def joined(cls, parts: Iterable[Learnt]) -> Learnt:
        arrays = zip(*(part._arrays.values() for part in parts), strict=True)
        return cls(*map(np.concatenate, arrays))

    def rows_in(self, block: SnapshotBlock, places: dict[str, int]) -> np.ndarray:
        """Which of the block's rows were learnt, under their own key or under another."""
        keys = _keys(block.day, block.per_stock(places, -1))
        rows = pl.DataFrame(
            {"key": keys, "hash": _hashes(block), "own": _keys(block.day, block.stock)}
        )
        by_key, by_hash = self._tables
        matches = [rows.join(by_key, "key"), rows.join(by_hash, "hash")]
        learnt = pl.concat(it.select("own", "first", "last") for it in matches)
        spans = learnt.group_by("own").agg(pl.min("first"), pl.max("last"))
        ends = rows.join(spans, "own", "left", maintain_order="left")
        first, last = (ends[end].cast(pl.Float64).to_numpy() for end in ("first", "last"))
        return (first <= block.second) & (block.second <= last)

    def to_bytes(self) -> bytes:
        return save(self._arrays)

    @classmethod
    def from_bytes(cls, content: bytes) -> Learnt:
        learnt = cls(**finite_arrays(content))
        kinds = [(it.dtype.name, it.shape) for it in learnt._arrays.values()]
        wanted = [(kind, (len(learnt.day),)) for kind in ("int32", "int16", "uint64") for _ in "ab"]
        require(kinds == wanted, "the record of the rows learnt is damaged")
        return learnt

    @property
    def _arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _tables(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        ends = {"first": self.first, "last": self.last}
        by_hash = pl.concat(
            pl.DataFrame({"hash": it} | ends) for it in (self.first_hash, self.last_hash)
        )
        by_key = pl.DataFrame({"key": _keys(self.day, self.stock)} | ends)
        return by_key, by_hash.filter(pl.col("hash") != 0)


def _keys(day: np.ndarray, stock: np.ndarray) -> np.ndarray:
    return (day.astype(np.int64) << 32) + stock.astype(np.int64)


def _hashes(block: SnapshotBlock) -> np.ndarray:
    """Of each row's second and sizes, as float32, so that narrowing a table changes nothing.

    It is 0 for a row with nothing matched, as an idle stock can look the same on two days.
    """
    hashes = block.second.astype(np.uint64)
    for name in _HASHED:
        bits = np.nan_to_num(block.numbers(name)).astype(np.float32).view(np.uint32)
        hashes = (hashes ^ (hashes >> np.uint64(29)) ^ bits) * _ODD_MULTIPLIER
    return np.where(block.numbers("matched_size") > 0, hashes, np.uint64(0))
