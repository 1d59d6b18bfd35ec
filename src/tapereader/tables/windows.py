"""Windows of order-book events: CFM's table, with optional labels and times."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from tapereader.compute import Answer, Compute, require_memory
from tapereader.errors import InputError
from tapereader.forks import fork_safe
from tapereader.progress import bar
from tapereader.tables import origin
from tapereader.tables.columns import ROW, Column, plain_name, typed
from tapereader.tables.dates import Calendar, read_days
from tapereader.tables.frames import FrameKind, to_polars
from tapereader.tables.ids import id_text, typed_ids
from tapereader.tables.origin import Origin
from tapereader.tables.pieces import (
    Piece,
    RecentPieces,
    as_paths,
    data_name,
    read_whole,
    scan,
    stacked,
)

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
_LABEL_NAMES = ("eqt_code_cat", "stock", "label")
_LABELS = {"obs_id": Column("id"), **dict.fromkeys(_LABEL_NAMES, Column("id", required=False))}
_PIECE, _START, _LENGTH, _SOURCE = "__piece", "__start", "__length", "__source"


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


@dataclass(frozen=True, eq=False, repr=False)
class Windows:
    """Checked windows. `index` has a row for each: its obs_id, label, time and extra columns."""

    name: str
    length: int
    index: pl.DataFrame
    origin: Origin
    _kind: FrameKind
    _starts: NDArray[np.int64]
    _pieces: list[Piece]
    _edges: NDArray[np.int64]
    _recent: RecentPieces = field(default_factory=RecentPieces)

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
        """Seconds that put the windows in time order, if they have a date or a time."""
        seconds = {"date": 86400.0, "time": 1.0}
        parts = [
            self.index[name].to_physical().cast(pl.Float64).to_numpy() * unit
            for name, unit in seconds.items()
            if name in self.index.columns
        ]
        return np.sum(parts, axis=0) if parts else None

    def take(self, positions: ArrayLike) -> Windows:
        chosen = np.arange(len(self))[np.asarray(positions) if np.size(positions) else slice(0)]
        return replace(self, index=self.index[chosen], _starts=self._starts[chosen])

    def between(self, first: Any = None, last: Any = None) -> Windows:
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
        return map(self._block, self._portions())

    def map_blocks(
        self, work: Callable[[WindowBlock], Answer], compute: Compute, label: str
    ) -> Iterator[Answer]:
        """`work`'s answer for each block in order, on this machine, under a progress bar."""
        portions, local = self._portions(), Compute(compute.threads)
        with bar(label, len(portions)) as advance:
            for answer in local.map(lambda positions: work(self._block(positions)), portions):
                yield answer
                advance()

    def like_input(self, frame: pl.DataFrame) -> Any:
        return self._kind.convert(frame)

    def _portions(self) -> list[NDArray[np.int64]]:
        order, size = np.argsort(self._starts, kind="stable"), max(1, BLOCK_EVENTS // self.length)
        return np.array_split(order, math.ceil(len(order) / size)) if len(order) else []

    def _block(self, positions: NDArray[np.int64]) -> WindowBlock:
        rows = (self._starts[positions, None] + np.arange(self.length)).ravel()
        types = {"venue": np.int32, "action": np.int8, "side": np.int8, "trade": np.bool_}
        arrays: dict[str, Any] = {name: np.empty(len(rows), types.get(name)) for name in EVENTS}
        lowest, highest = np.searchsorted(self._edges, rows[[0, -1]], side="right") - 1
        for number in range(lowest, highest + 1):
            start, end = self._edges[number : number + 2]
            if len(inside := np.flatnonzero((rows >= start) & (rows < end))):
                events, wanted = self._recent.load(self._pieces[number]), rows[inside] - start
                into, out_of = _as_slice(inside), _as_slice(wanted)
                for name, array in arrays.items():
                    array[into] = events[name].to_numpy()[out_of]
        arrays = {name: array.reshape(-1, self.length) for name, array in arrays.items()}
        arrays["order_id"] = _small_order_ids(arrays["order_id"])
        return WindowBlock(positions, **arrays)


def _as_slice(places: NDArray[np.int64]) -> Any:
    """A slice where `places` count up by one, as copying through one is much faster."""
    return slice(places[0], places[-1] + 1) if (np.diff(places) == 1).all() else places


def _small_order_ids(ids: NDArray[np.float64]) -> NDArray[np.int32]:
    """Number each window's orders below its length, if they carry the exchange's own ids."""
    for window in np.flatnonzero((ids.min(axis=1) < 0) | (ids.max(axis=1) >= ids.shape[1])):
        _, firsts, inverse = np.unique(ids[window], return_index=True, return_inverse=True)
        ids[window] = np.argsort(np.argsort(firsts))[inverse]
    return ids.astype(np.int32)


@fork_safe
def read_windows(data: Any, labels: Any = None) -> Windows:
    """Read and check event windows from files, folders or a frame.

    `labels` is a file or frame with obs_id and eqt_code_cat (or stock), or one label a window.
    """
    windows = data if isinstance(data, Windows) else _read(data)
    if labels is None:
        return windows
    return replace(windows, index=windows.index.with_columns(stock=_labels_of(windows, labels)))


def _read(data: Any) -> Windows:
    pieces: list[Piece] = []
    runs, edges, known = [], [0], Origin()
    for piece, rows in scan(data, LAYOUT):
        runs.append(_runs(rows, piece, len(pieces), edges[-1]))
        pieces.append(piece)
        edges.append(edges[-1] + len(rows))
        known = known.including(rows)
    starts = stacked(runs)
    if "date" in starts.columns:
        starts = _with_dates(starts, runs, pieces)
    index, key = _merged(starts, [_SOURCE, "obs_id"]), [_SOURCE, "obs_id"]
    if index[_LENGTH].n_unique() > 1 and _merged(starts, ["obs_id"])[_LENGTH].n_unique() == 1:
        # One table was cut into files in the middle of its windows.
        index, key = _merged(starts, ["obs_id"]), ["obs_id"]
    length = _check_index(index, pieces)
    if starts.select(pl.struct(key).rle_id().max()).item() + 1 > len(index):
        pieces, edges = [_gathered(pieces, starts, key)], [0, edges[-1]]
        index = index.with_columns((pl.int_range(len(index)) * length).alias(_START))
    public = index.drop(ROW, _PIECE, _START, _LENGTH, _SOURCE, *origin.COLUMNS, strict=False)
    ids = [typed_ids(public[name]) for name in ("obs_id", "stock") if name in public.columns]
    return Windows(
        name=data_name(data),
        length=length,
        index=public.with_columns(ids),
        origin=known,
        _kind=FrameKind.of(data),
        _starts=index[_START].to_numpy(),
        _pieces=pieces,
        _edges=np.array(edges),
    )


def _runs(rows: pl.DataFrame, piece: Piece, number: int, offset: int) -> pl.DataFrame:
    """One row for each run of events with the same obs_id and label."""
    changes = pl.col(name for name in ("obs_id", "stock") if name in rows.columns)
    firsts = rows.select(pl.any_horizontal(changes.ne_missing(changes.shift())).arg_true())
    starts = firsts.to_numpy().ravel().astype(np.int64)
    return rows.drop(*EVENTS)[starts].with_columns(
        pl.Series(_START, starts + offset),
        pl.Series(_LENGTH, np.diff(starts, append=len(rows))),
        pl.lit(number).alias(_PIECE),
        pl.lit(piece.source).alias(_SOURCE),
    )


def _merged(runs: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    """One row a window. A window with two labels gets none, for `_check_index` to refuse."""
    one_label = pl.when(pl.col("stock").n_unique() == 1).then(pl.col("stock").first())
    return runs.group_by(key, maintain_order=True).agg(
        *([one_label] if "stock" in runs.columns else []),
        pl.exclude(_LENGTH, "stock").first(),
        pl.col(_LENGTH).sum(),
    )


def _where(window: dict[str, Any], pieces: list[Piece]) -> str:
    return pieces[window[_PIECE]].where(window[ROW])


def _check_index(index: pl.DataFrame, pieces: list[Piece]) -> int:
    length = int(index[_LENGTH].mode().max())  # type: ignore[arg-type]
    faults = [
        (pl.col(_LENGTH) != length, "has {events} events, and the others have " + str(length)),
        (pl.col(_LENGTH) > LONGEST_WINDOW, f"has {{events}} events; the limit is {LONGEST_WINDOW}"),
    ]
    if "stock" in index.columns:
        faults.append((pl.col("stock").is_null(), "does not have one stock throughout"))
    if "time" in index.columns:
        faults.append((pl.col("time").is_null(), "has no time, though others have"))
    for is_faulty, fault in faults:
        for window in index.filter(is_faulty).head(1).iter_rows(named=True):
            cause = fault.format(events=window[_LENGTH])
            raise InputError(f"{_where(window, pieces)}: window {window['obs_id']} {cause}.")
    return length


def _with_dates(
    starts: pl.DataFrame, runs: list[pl.DataFrame], pieces: list[Piece]
) -> pl.DataFrame:
    if undated := [piece for piece, run in zip(pieces, runs, strict=True) if "date" not in run]:
        raise InputError(f"{undated[0].source} has no column date, though other files have.")
    text = pl.concat([run["date"].cast(pl.String) for run in runs])
    calendar, days = read_days(
        text.unique(maintain_order=True),
        lambda value: _where(starts.filter(text == value).row(0, named=True), pieces) + ": date",
    )
    numbers = text.replace_strict(days, return_dtype=pl.Int32)
    return starts.with_columns(date=numbers.cast(pl.Date if calendar.dated else pl.Int64))


def _gathered(pieces: list[Piece], runs: pl.DataFrame, key: list[str]) -> Piece:
    """Interleaved windows, loaded and put one after another."""
    require_memory(150 * runs[_LENGTH].to_numpy().sum(), "Sorting interleaved windows")
    firsts = runs.select(pl.col(_START).min().over(key)).to_numpy().ravel()
    order = np.argsort(np.repeat(firsts, runs[_LENGTH].to_numpy()), kind="stable")
    events = stacked([piece.load().select(*EVENTS) for piece in pieces])[order]
    return replace(pieces[0], read=None, shared=False, held=events.rechunk())


def _labels_of(windows: Windows, labels: Any) -> pl.Series:
    is_table = hasattr(labels, "columns") or isinstance(labels, dict)
    one_path = len(as_paths(labels)) == 1 and not isinstance(labels, list | tuple)
    if is_table and "obs_id" not in map(plain_name, (frame := to_polars(labels)).columns):
        labels, is_table = frame[:, 0] if frame.width == 1 else frame, frame.width > 1
    if not (is_table or one_path):
        given = pl.Series("label", np.asarray(labels).tolist(), strict=False)
        if len(given) != len(windows):
            raise InputError(f"there are {len(given)} labels for {len(windows)} windows.")
        return typed(given, Column("id"), lambda row: f"the labels, row {row}")
    source, table = data_name(labels), read_whole(labels, _LABELS)
    if not (name := next((name for name in _LABEL_NAMES if name in table.columns), None)):
        raise InputError(f"{source} has no column {' or '.join(_LABEL_NAMES)}.")
    wanted, offered = id_text(windows.index["obs_id"]), id_text(table["obs_id"])
    for ids, fault in (
        (offered.filter(offered.is_duplicated()), "{source} has two labels for window {id}."),
        (
            wanted.filter(wanted.is_duplicated()),
            "{data} has two windows {id} for {source} to label.",
        ),
        (
            wanted.filter(~wanted.is_in(offered.implode())),
            "{source} has no label for window {id} of {data}.",
        ),
        (
            offered.filter(~offered.is_in(wanted.implode())),
            "{source} labels window {id}, which {data} lacks.",
        ),
    ):
        if len(ids):
            raise InputError(fault.format(source=source, data=windows.name, id=ids[0]))
    return typed_ids(wanted.replace_strict(offered, id_text(table[name])))
