"""Windows of order-book events: CFM's table, with optional labels and times."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from tapereader.errors import InputError
from tapereader.io.tabular.chunks import Chunk, RecentChunks
from tapereader.io.tabular.columns import Column
from tapereader.io.tabular.dates import Calendar, Day
from tapereader.io.tabular.frames import FrameKind
from tapereader.io.tabular.ids import id_text
from tapereader.runtime.compute import Answer, Compute
from tapereader.runtime.progress import bar
from tapereader.tables import origin
from tapereader.tables.origin import Origin

LONGEST_WINDOW = 10_000
BLOCK_EVENTS = 1 << 15
_CODE = Column("whole", low=0, high=2**31 - 1)
EVENTS = {
    "venue": _CODE,
    "order_id": Column("whole", low=-(2**53), high=2**53),
    "action": Column("choice", choices=("A", "D", "U")),
    "side": Column("choice", choices=("A", "B")),
    "trade": Column("truth"),
    **dict.fromkeys(("price", "bid", "ask", "bid_size", "ask_size", "flux"), Column("number")),
}
LAYOUT = {
    "obs_id": Column("id"),
    **EVENTS,
    "stock": Column("id", required=False),
    "date": Column("day", required=False),
    "time": Column("clock", required=False),
    **origin.COLUMNS,
}


@dataclass(frozen=True)
class WindowBlock:
    """Some windows' events, as (windows, length) arrays; `positions` are their places."""

    positions: NDArray[np.int64]
    venue: NDArray[np.int32]
    order_id: NDArray[np.int32]
    action: NDArray[np.int8]
    side: NDArray[np.int8]
    trade: NDArray[np.bool_]
    price: NDArray[np.float64]
    bid: NDArray[np.float64]
    ask: NDArray[np.float64]
    bid_size: NDArray[np.float64]
    ask_size: NDArray[np.float64]
    flux: NDArray[np.float64]

    def first(self, length: int) -> WindowBlock:
        """The same windows, ending after `length` events."""
        arrays: dict[str, Any] = {name: getattr(self, name)[:, :length].copy() for name in EVENTS}
        arrays["order_id"] = _small_order_ids(arrays["order_id"])
        return WindowBlock(self.positions, **arrays)


@dataclass(frozen=True, eq=False, repr=False)
class Windows:
    """A checked table of event windows. `read_windows` makes one.

    Its `index` is a frame with a row for each window: its `obs_id`, label, time and extra columns.
    """

    name: str
    length: int
    index: pl.DataFrame
    origin: Origin
    _kind: FrameKind
    _starts: NDArray[np.int64]
    _chunks: list[Chunk]
    _edges: NDArray[np.int64]
    _recent: RecentChunks = field(default_factory=RecentChunks)

    def __len__(self) -> int:
        return len(self.index)

    def __repr__(self) -> str:
        return f"<Windows: {len(self):,} of {self.length} events, from {self.name}>"

    @property
    def labels(self) -> NDArray[np.str_] | None:
        if "stock" not in self.index.columns:
            return None
        return id_text(self.index["stock"]).to_numpy().astype(str)

    @property
    def times(self) -> NDArray[np.float64] | None:
        """Seconds that put the windows in time order, if they have dates or one day's times."""
        if "date" not in self.index.columns and not self._could_be_one_day():
            return None
        seconds = {"date": 86400.0, "time": 1.0}
        parts = [
            self.index[name].to_physical().cast(pl.Float64).to_numpy() * unit
            for name, unit in seconds.items()
            if name in self.index.columns
        ]
        return np.sum(parts, axis=0) if parts else None

    @property
    def shape(self) -> tuple[int]:
        """With indexing, this lets scikit-learn's searches and cross-validation split windows."""
        return (len(self),)

    def __getitem__(self, positions: ArrayLike | slice) -> Windows:
        return self.take(np.atleast_1d(np.arange(len(self))[positions]))  # type: ignore[index]

    def take(self, positions: ArrayLike) -> Windows:
        chosen = np.arange(len(self))[np.asarray(positions) if np.size(positions) else slice(0)]
        return replace(self, index=self.index[chosen], _starts=self._starts[chosen])

    def between(self, first: Day | None = None, last: Day | None = None) -> Windows:
        """The windows dated from `first` to `last`, inclusive."""
        if first is None and last is None:
            return self
        if "date" not in self.index.columns:
            raise InputError(f"{self.name} has no date column, so days cannot be chosen.")
        calendar = Calendar("date" if self.index["date"].dtype == pl.Date else "number")
        kept = calendar.within(self.index["date"].to_physical().to_numpy(), first, last, self.name)
        return self.take(kept)

    def blocks(self) -> Iterator[WindowBlock]:
        """Every window once, in the order in which they are stored."""
        return map(self._block, self._batches())

    def like_input(self, frame: pl.DataFrame) -> Any:
        return self._kind.convert(frame)

    def _could_be_one_day(self) -> bool:
        """Whether each stock's times run one way, as stored or by obs_id. Days start them anew."""
        if "time" not in self.index.columns:
            return False
        steps = pl.col("time").diff().over("stock" if "stock" in self.index.columns else pl.lit(0))
        orders = self.index[np.argsort(self._starts)], self.index.sort("obs_id")
        return any(rows.select((steps >= 0).all() | (steps <= 0).all()).item() for rows in orders)

    def _batches(self) -> list[NDArray[np.int64]]:
        order, size = np.argsort(self._starts, kind="stable"), max(1, BLOCK_EVENTS // self.length)
        return np.array_split(order, math.ceil(len(order) / size)) if len(order) else []

    def _block(self, positions: NDArray[np.int64]) -> WindowBlock:
        types = {"venue": np.int32, "action": np.int8, "side": np.int8, "trade": np.bool_}
        shape = len(positions), self.length
        arrays: dict[str, Any] = {name: np.empty(shape, types.get(name)) for name in EVENTS}
        for chunk, into, out_of in self._shares(self._starts[positions]):
            events = self._recent.load(chunk)
            for name, array in arrays.items():
                array.ravel()[into] = events[name][out_of].to_numpy()
        arrays["order_id"] = _small_order_ids(arrays["order_id"])
        return WindowBlock(positions, **arrays)

    def _shares(self, starts: NDArray[np.int64]) -> Iterator[tuple[Chunk, Any, Any]]:
        """Each chunk that has some of these windows' events, their places, and theirs in it."""
        first, last = int(starts[0]), int(starts[-1]) + self.length
        is_one_run = (np.diff(starts) == self.length).all()
        rows = starts if is_one_run else (starts[:, None] + np.arange(self.length)).ravel()
        lowest, highest = np.searchsorted(self._edges, [first, last - 1], side="right") - 1
        for number in range(lowest, highest + 1):
            chunk, (start, end) = self._chunks[number], self._edges[number : number + 2].tolist()
            if is_one_run:
                low, high = max(first, start), min(last, end)
                yield chunk, slice(low - first, high - first), slice(low - start, high - start)
                continue
            inside = np.flatnonzero((rows >= start) & (rows < end))
            if len(inside):
                yield chunk, inside, rows[inside] - start


def map_blocks(
    windows: Windows, work: Callable[[WindowBlock], Answer], compute: Compute, label: str
) -> Iterator[Answer]:
    """`work`'s answer for each block in order, on this machine, under a progress bar."""
    batches, local = windows._batches(), Compute(compute.threads)
    with bar(label, len(batches)) as advance:
        for answer in local.map(lambda positions: work(windows._block(positions)), batches):
            yield answer
            advance()


def _small_order_ids(ids: NDArray[Any]) -> NDArray[np.int32]:
    """Number each window's orders below its length, if they carry the exchange's own ids."""
    is_large = (ids.min(axis=1) < 0) | (ids.max(axis=1) >= ids.shape[1])
    if is_large.any():
        from tapereader.tables.order_ids import number_orders

        ids[is_large] = number_orders(ids[is_large].astype(np.int64))
    return ids.astype(np.int32)
