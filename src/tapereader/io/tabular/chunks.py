"""Any DATA as checked chunks, each of which can be read again from where it came.

That is what keeps memory flat, and what lets a cluster's workers read their own share.
"""

import os
import re
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any

import polars as pl

from tapereader.errors import InputError
from tapereader.io import files
from tapereader.io.tabular import csv_files
from tapereader.io.tabular.columns import ROW, Layout, checked, column_names, narrowed
from tapereader.io.tabular.frames import to_polars
from tapereader.runtime.compute import Answer, Compute

CHUNK_ROWS = 1 << 18
# Chunks stay in memory up to this many bytes a table. Later ones are read again when needed.
HELD_BYTES = 96 << 20
_CHECKING_THREADS = 4
PARQUET = (".parquet", ".pq")
TEXT = (".csv", ".tsv")


@dataclass(eq=False)
class Chunk:
    """Some rows of one source.

    `first` is its first line or row there, and `offset` counts the rows of all earlier chunks.
    `shared` says that `read` works on any machine that sees the same storage, and `text_ids`
    that the source has types and gave its stock ids as text.
    """

    source: str
    unit: str
    first: int
    layout: Layout
    read: Callable[[], pl.DataFrame] | None
    shared: bool = False
    text_ids: bool = False
    offset: int = 0
    held: pl.DataFrame | None = field(default=None, repr=False)

    def where(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.first + row}"

    def check(self, raw: pl.DataFrame) -> pl.DataFrame:
        return checked(raw, self.layout, self.where)

    def load(self) -> pl.DataFrame:
        if self.held is not None:
            return self.held
        assert self.read is not None
        return self.check(self.read())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"held": None} if self.shared else {"held": self.load(), "read": None})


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
    data: Any, layout: Layout, summarise: Callable[[Chunk, pl.DataFrame], Answer]
) -> Iterator[Answer]:
    """Check each chunk of `data` that has rows, and yield what `summarise` makes of them."""
    room, offset = HELD_BYTES, 0

    def check(job: tuple[Chunk, pl.DataFrame]) -> tuple[Chunk, int, Answer] | None:
        chunk, raw = job
        rows = chunk.check(raw)
        if chunk.unit == "row" and "stock_id" in raw:
            chunk.text_ids = not raw["stock_id"].dtype.is_numeric()
        if chunk.read is None:
            chunk.held = rows  # the caller's own memory, which narrowing would only add to
        elif room > 0:
            chunk.held = pl.DataFrame(narrowed(it) if it.name in layout else it for it in rows)
        return (chunk, len(rows), summarise(chunk, rows)) if len(rows) else None

    # One chunk is checked while the next is read.
    compute = Compute(min(pl.thread_pool_size(), _CHECKING_THREADS))
    for chunk, rows, summary in filter(None, compute.map(check, _raw_chunks(data, layout))):
        if chunk.read and chunk.held is not None:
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
    return frames[0] if len(frames) == 1 else pl.concat(frames, how="diagonal_relaxed")


def _raw_chunks(data: Any, layout: Layout) -> Iterator[tuple[Chunk, pl.DataFrame]]:
    if not (paths := as_paths(data)):
        several = isinstance(data, list | tuple) and data and not isinstance(data[0], dict)
        for number, item in enumerate(data if several else [data], 1):
            source = f"frame {number}" if several else "the frame"
            frame = renamed(to_polars(item, source), layout, source)
            for first in range(0, len(frame), CHUNK_ROWS):
                yield Chunk(source, "row", first, layout, None), frame.slice(first, CHUNK_ROWS)
    for path in paths:
        for file in _table_files(path):
            parquet = file.lower().endswith(PARQUET)
            yield from (_parquet_chunks if parquet else _csv_chunks)(file, layout)


def _table_files(path: str) -> list[str]:
    if (found := files.files_under(path)) is None:
        return [path]
    packed = tuple(text + archive for text in TEXT for archive in files.COMPRESSED)
    if tables := [file for file in found if file.lower().endswith(PARQUET + TEXT + packed)]:
        return tables
    raise InputError(f"{path} holds no CSV or Parquet file.")


def renamed(frame: pl.DataFrame, layout: Layout, source: str) -> pl.DataFrame:
    names = column_names(frame.columns, layout, source)
    if names == frame.columns:
        return frame
    return pl.DataFrame(cells.alias(name) for cells, name in zip(frame, names, strict=True))


def _anywhere(path: str) -> str:
    return path if files.is_remote(path) else str(Path(path).absolute())


def _parquet_chunks(path: str, layout: Layout) -> Iterator[tuple[Chunk, pl.DataFrame]]:
    from tapereader.io.tabular import parquet

    with parquet.opened(path) as file:
        first, rows, groups = 1, 0, list[int]()
        for group in range(file.num_row_groups):
            groups.append(group)
            rows += file.metadata.row_group(group).num_rows
            if rows >= CHUNK_ROWS // 2 or group == file.num_row_groups - 1:
                read = partial(_read_parquet, _anywhere(path), groups, layout)
                raw = _named(parquet.as_frame(file.read_row_groups(groups)), path, layout)
                yield Chunk(path, "row", first, layout, read, shared=True), raw
                first, rows, groups = first + rows, 0, []


def _read_parquet(path: str, groups: list[int], layout: Layout) -> pl.DataFrame:
    from tapereader.io.tabular import parquet

    with parquet.opened(path) as file:
        return _named(parquet.as_frame(file.read_row_groups(groups)), path, layout)


def _named(frame: pl.DataFrame, path: str, layout: Layout) -> pl.DataFrame:
    # A partitioned folder keeps a column in its names, as in date_id=3/part.parquet.
    for name, value in re.findall(r"/(\w+)=([^/]+)(?=/)", _anywhere(path)):
        if name in layout and name not in frame.columns:
            frame = frame.with_columns(pl.lit(value).alias(name))
    return renamed(frame, layout, path)


def _csv_chunks(path: str, layout: Layout) -> Iterator[tuple[Chunk, pl.DataFrame]]:
    with files.open_decompressed(path) as file:
        start = file.read(csv_files.LONGEST_LINE)
        header = csv_files.find_header(start, layout, path)
        in_place = not path.lower().endswith(files.COMPRESSED) and file.seekable()
        spill, offset = None if in_place else _Spill(), header.size
        for line, text, raw in csv_files.chunks(file, start, header, layout, path):
            fetch = (
                spill.add(text) if spill else partial(_bytes_at, _anywhere(path), offset, len(text))
            )
            parse = partial(csv_files.parse, header=header, layout=layout, source=path, line=line)
            yield (
                Chunk(
                    path, "line", line, layout, partial(_fetch_and_parse, fetch, parse), in_place
                ),
                raw,
            )
            offset += len(text)


def _fetch_and_parse(
    fetch: Callable[[], bytes], parse: Callable[[bytes], pl.DataFrame]
) -> pl.DataFrame:
    return parse(fetch())


def _bytes_at(path: str, offset: int, size: int) -> bytes:
    with files.open_binary(path) as file:
        file.seek(offset)
        if len(text := file.read(size)) != size:
            raise InputError(f"{path} changed while it was in use.")
        return text


class _Spill:
    """Unpacked text in a temporary file, since an archive cannot be read again from its middle."""

    def __init__(self) -> None:
        self._file: IO[bytes] = tempfile.SpooledTemporaryFile(2 * csv_files.CHUNK_BYTES)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def add(self, text: bytes) -> Callable[[], bytes]:
        offset = self._file.seek(0, os.SEEK_END)
        return partial(self._fetch, offset, self._file.write(text))

    def _fetch(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)
