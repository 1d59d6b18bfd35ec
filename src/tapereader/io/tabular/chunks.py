"""Any DATA as checked chunks, each of which can be read again from where it came.

That is what keeps memory flat, and what lets a cluster's workers read their own share.
"""

import os
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, starmap
from typing import Any

import polars as pl

from tapereader.errors import InputError
from tapereader.io.tabular.columns import ROW, Layout, checked, narrowed, renamed
from tapereader.io.tabular.frames import to_polars
from tapereader.io.tabular.raw_chunks import (
    Location,
    Place,
    Spill,
    Unread,
    Wanted,
    arrow_chunks,
    csv_chunks,
)
from tapereader.io.tabular.small_files import batched, decoded
from tapereader.io.tabular.table_files import table_files
from tapereader.runtime.compute import Answer, Compute

CHUNK_ROWS = 1 << 18
# Chunks stay in memory up to this many bytes a table. Later ones are read again when needed.
HELD_BYTES = 96 << 20
_READING_THREADS = 4


@dataclass(eq=False)
class Chunk:
    """Some rows of a table. `offset` counts the rows of all earlier chunks.

    `text_ids` says that the source has types, and gave its stock ids as text.
    """

    location: Location
    layout: Layout
    text_ids: bool = False
    offset: int = 0
    held: pl.DataFrame | None = field(default=None, repr=False)

    @property
    def is_text(self) -> bool:
        return self.location.places[0].unit == "line"

    def where(self, row: int) -> str:
        return str(self.location.place(row))

    def check(self, raw: pl.DataFrame) -> pl.DataFrame:
        return checked(raw, self.layout, self.where)

    def load(self) -> pl.DataFrame:
        if self.held is not None:
            return self.held
        assert self.location.read is not None
        return self.check(self.location.read())

    def holding(self, rows: pl.DataFrame) -> "Chunk":
        """A chunk of rows that exist only in memory, such as this table's once they are sorted."""
        return replace(self, location=replace(self.location, read=None, shared=False), held=rows)

    def __getstate__(self) -> dict[str, Any]:
        return (
            vars(self) | {"held": None} if self.location.shared else vars(self.holding(self.load()))
        )


class RecentChunks:
    """Loads chunks, remembering the last few, as neighbouring blocks share one."""

    def __init__(self) -> None:
        self._recent: dict[Chunk, pl.DataFrame] = {}
        self._lock = threading.Lock()

    def load(self, chunk: Chunk) -> pl.DataFrame:
        if chunk.held is not None:
            return chunk.held
        with self._lock:
            if chunk not in self._recent:
                self._recent = dict(list(self._recent.items())[-2:]) | {chunk: chunk.load()}
            return self._recent[chunk]

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return RecentChunks, ()


def data_name(data: Any) -> str:
    """What messages and reports call `data`."""
    paths = as_paths(data)
    if not paths:
        return "the frame"
    return paths[0] if len(paths) == 1 else f"{paths[0]} and {len(paths) - 1} more"


def as_paths(data: Any) -> list[str]:
    """The paths that `data` names; none if it is a frame."""
    items = data if isinstance(data, list | tuple) else [data]
    paths = all(isinstance(item, str | os.PathLike) for item in items)
    return [os.fspath(item) for item in items] if paths else []


def scan(
    data: Any,
    layout: Layout,
    summarise: Callable[[Chunk, pl.DataFrame], Answer],
    extras: Collection[str] | None = None,
) -> Iterator[Answer]:
    """Check each chunk of `data` that has rows, and yield what `summarise` makes of them.

    `extras` names the user's own columns to keep. A chunk may span small files.
    """
    room, offset = HELD_BYTES, 0
    wanted = Wanted(layout, extras)

    def check_batch(batch: list[Unread]) -> list[tuple[Chunk, int, Answer]]:
        return list(filter(None, starmap(check, decoded(batch, wanted))))

    def check(location: Location, raw: pl.DataFrame) -> tuple[Chunk, int, Answer] | None:
        chunk = Chunk(location, layout)
        rows = chunk.check(raw)
        if not chunk.is_text and "stock_id" in raw:
            chunk.text_ids = not raw["stock_id"].dtype.is_numeric()
        if chunk.location.read is None:
            chunk.held = rows  # the caller's own memory, which narrowing would only add to
        elif room > 0:
            chunk.held = pl.DataFrame(
                narrowed(cells) if cells.name in layout else cells for cells in rows
            )
        return (chunk, len(rows), summarise(chunk, rows)) if len(rows) else None

    compute = Compute(min(pl.thread_pool_size(), _READING_THREADS))
    for chunk, rows, summary in chain.from_iterable(
        compute.map(check_batch, _batches(data, wanted))
    ):
        if chunk.location.read and chunk.held is not None:
            room -= int(chunk.held.estimated_size())
            chunk.held = chunk.held if room > 0 else None
        chunk.offset, offset = offset, offset + rows
        yield summary
    if not offset:
        raise InputError(f"{data_name(data)} has no rows.")


def read_whole(data: Any, layout: Layout) -> pl.DataFrame:
    """A small table, such as labels or index weights, checked and in one frame."""
    return stacked([*scan(data, layout, lambda chunk, rows: rows.drop(ROW))])


def stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Chunks one after another, though their columns differ in order, width or presence."""
    if len(frames) == 1:
        return frames[0]
    first = frames[0]
    if all(frame.columns == first.columns and frame.dtypes == first.dtypes for frame in frames):
        return pl.concat(frames)
    # Joined under numbers, as Polars would take a name such as ^a.*$ for a pattern.
    names = dict.fromkeys(name for frame in frames for name in frame.columns)
    numbers = {name: str(number) for number, name in enumerate(names)}
    frames = [_named(frame, [numbers[name] for name in frame.columns]) for frame in frames]
    # Polars cannot join Enums whose categories differ, so those become text.
    enums = {column for frame in frames for column in frame.schema.items() if column[1] == pl.Enum}
    clashing = [name for name, count in Counter(name for name, _ in enums).items() if count > 1]
    if clashing:
        frames = [
            rows.cast({name: pl.String for name in clashing if name in rows}) for rows in frames
        ]
    return _named(pl.concat(frames, how="diagonal_relaxed"), list(names))


def _named(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    copy = frame.clone()
    copy.columns = names
    return copy


def _batches(data: Any, wanted: Wanted) -> Iterator[list[Unread]]:
    paths = as_paths(data)
    if paths:
        return batched(_file_chunks(paths, wanted), CHUNK_ROWS // 4)
    return ([chunk] for chunk in _frame_chunks(data, wanted))


def _frame_chunks(data: Any, wanted: Wanted) -> Iterator[Unread]:
    several = isinstance(data, list | tuple) and data and not isinstance(data[0], dict)
    for number, item in enumerate(data if several else [data], 1):
        source = f"frame {number}" if several else "the frame"
        frame = wanted.of(renamed(to_polars(item, source), wanted.layout, source))
        for first in range(0, len(frame), CHUNK_ROWS):
            rows = frame.slice(first, CHUNK_ROWS)
            yield Unread(Location([Place(source, "row", first)]), len(rows), rows.clone)


def _file_chunks(paths: list[str], wanted: Wanted) -> Iterator[Unread]:
    spill = Spill()
    for path in paths:
        for file, form in table_files(path, wanted.layout):
            if form == "text":
                yield from csv_chunks(file, wanted, spill)
            else:
                yield from arrow_chunks(file, form, path, wanted, CHUNK_ROWS // 2)
