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
_STORED_TYPES = ("int32", "int32", "int16", "int16", "uint64", "uint64")


@dataclass(frozen=True)
class Learnt:
    """An entry for each unbroken run of a stock's rows: its first and last seconds, and hashes.

    `stock` is a place in the model's list of stocks.
    """

    day: np.ndarray
    stock: np.ndarray
    first: np.ndarray
    last: np.ndarray
    first_hash: np.ndarray
    last_hash: np.ndarray

    @classmethod
    def of(
        cls, block: SnapshotBlock, is_learnt: np.ndarray, places: dict[str, int], step: int
    ) -> Learnt:
        stock = block.per_stock(places, -1).astype(np.int32)
        keys, rows = _keys(block.day, stock, block.second), np.flatnonzero(is_learnt)
        rows = rows[np.argsort(keys[rows])]
        starts_a_run = np.ones(len(rows), bool)
        starts_a_run[1:] = np.diff(keys[rows]) != step
        first, last = rows[starts_a_run], rows[np.roll(starts_a_run, -1)]
        seconds, hashes = block.second.astype(np.int16), _hashes(block)
        ends = seconds[first], seconds[last], hashes[first], hashes[last]
        return cls(block.day[first], stock[first], *ends)

    @classmethod
    def joined(cls, parts: Iterable[Learnt]) -> Learnt:
        arrays = zip(*(part._arrays.values() for part in parts), strict=True)
        return cls(*map(np.concatenate, arrays))

    def has_keys_of(self, block: SnapshotBlock, places: dict[str, int]) -> np.ndarray:
        """Which of the block's rows were learnt under their own stock, day and second."""
        stock = block.per_stock(places, len(places))
        return _within(_keys(block.day, stock, block.second), *self._runs)

    def has_copies_of(self, block: SnapshotBlock) -> np.ndarray:
        """Which of the block's rows were learnt, under whatever day and stock.

        A thin stock's sizes can be the same on two days. So a day is a copy only if more than one
        row matches, and most of the stocks that it or the original has.
        """
        rows = pl.DataFrame({"hash": _hashes(block), "day": block.day, "stock": block.stock})
        rows = rows.filter(pl.col("hash") != 0)
        given = rows.group_by("day").agg(stocks_given=pl.n_unique("stock"))
        fewer_stocks = pl.min_horizontal("stocks_given", "stocks_learnt")
        pair = ("day", "original")
        runs = (
            rows.join(self._ends, "hash")
            .join(given, "day")
            .filter(
                pl.n_unique("hash").over(pair) > 1,
                2 * pl.n_unique("stock").over(pair) > fewer_stocks,
            )
        )
        day, stock = runs["day"].to_numpy(), runs["stock"].to_numpy()
        first, last = (_keys(day, stock, runs[end].to_numpy()) for end in ("first", "last"))
        return _within(_keys(block.day, block.stock, block.second), *_in_order(first, last))

    def to_bytes(self) -> bytes:
        return save(self._arrays)

    @classmethod
    def from_bytes(cls, content: bytes) -> Learnt:
        learnt = cls(**finite_arrays(content))
        kinds = [(array.dtype.name, array.shape) for array in learnt._arrays.values()]
        wanted = [(kind, (len(learnt.day),)) for kind in _STORED_TYPES]
        require(kinds == wanted, "the record of the rows learnt is damaged")
        return learnt

    @property
    def _arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _runs(self) -> tuple[np.ndarray, np.ndarray]:
        return _in_order(*(_keys(self.day, self.stock, end) for end in (self.first, self.last)))

    @cached_property
    def _ends(self) -> pl.DataFrame:
        run = {"original": self.day, "stock": self.stock, "first": self.first, "last": self.last}
        ends = pl.concat(
            pl.DataFrame({"hash": hashes} | run) for hashes in (self.first_hash, self.last_hash)
        )
        stocks_learnt = pl.n_unique("stock").over("original")
        ends = ends.filter(pl.col("hash") != 0).with_columns(stocks_learnt=stocks_learnt)
        return ends.drop("stock")


def _keys(day: np.ndarray, stock: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One number that sorts rows by day, stock and second."""
    return (day.astype(np.int64) << 32) + (stock.astype(np.int64) << 10) + second


def _in_order(first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Runs by their first key, each with the furthest key that it or an earlier one reaches."""
    order = np.argsort(first)
    return first[order], np.maximum.accumulate(last[order])


def _within(keys: np.ndarray, first: np.ndarray, furthest: np.ndarray) -> np.ndarray:
    if not len(first):
        return np.zeros(len(keys), bool)
    run = np.searchsorted(first, keys, side="right") - 1
    return (run >= 0) & (keys <= furthest[run])


def _hashes(block: SnapshotBlock) -> np.ndarray:
    """Of each row's second and sizes, as float32, so that narrowing a table changes nothing.

    It is 0 for a row with nothing matched, as an idle stock can look the same on two days.
    """
    hashes = block.second.astype(np.uint64)
    for name in _HASHED:
        bits = np.nan_to_num(block.numbers(name)).astype(np.float32).view(np.uint32)
        hashes = (hashes ^ (hashes >> np.uint64(29)) ^ bits) * _ODD_MULTIPLIER
    return np.where(block.numbers("matched_size") > 0, hashes, np.uint64(0))
