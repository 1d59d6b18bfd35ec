"""Files cut into chunks of unchecked rows, each of which can be read again from where it came."""

import os
import platform
import tempfile
import threading
import weakref
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.io import files
from tapereader.io.tabular import csv_files
from tapereader.io.tabular.columns import Layout, column_names, renamed
from tapereader.io.tabular.table_files import Format, partition_values
from tapereader.runtime.compute import Answer

Read = Callable[[], pl.DataFrame]


class Place(NamedTuple):
    source: str
    unit: str  # "line" or "row"
    number: int

    def __str__(self) -> str:
        return f"{self.source}, {self.unit} {self.number}"


@dataclass(frozen=True)
class Location:
    """Where a chunk's rows come from: the `places` at which each of its files `starts` in it.

    `read` gives them again, and `shared` says that it works wherever the same storage is seen.
    """

    places: Sequence[Place]
    read: Read | None = None
    shared: bool = False
    starts: Sequence[int] = (0,)

    def place(self, row: int) -> Place:
        file = bisect_right(self.starts, row) - 1
        first = self.places[file]
        return first._replace(number=first.number + row - self.starts[file])


RawChunk = tuple[Location, pl.DataFrame]


@dataclass(frozen=True)
class Unread:
    """About that many `rows`, found but not yet decoded, so that any thread can `decode` them."""

    location: Location
    rows: int
    decode: Read
    lines: "TextLines | None" = None
    arrow: "ArrowPart | None" = None


class TextLines(NamedTuple):
    """A CSV chunk's `text`, and a function to `fetch` it again."""

    header: csv_files.Header
    text: bytes
    fetch: Callable[[], bytes]


class ArrowPart(NamedTuple):
    """A Parquet or Feather chunk's `schema`, its folders' `constants`, and its Arrow `table`."""

    schema: Any
    constants: dict[str, Any]
    table: Callable[[], Any]


@dataclass(frozen=True)
class Wanted:
    """Our columns, and those of the user's own that are in `extras`, or all if that is None."""

    layout: Layout
    extras: Collection[str] | None = None

    def has(self, name: str) -> bool:
        return self.extras is None or name in self.layout or name in self.extras

    def of(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame if self.extras is None else frame[list(filter(self.has, frame.columns))]


@dataclass(frozen=True)
class _Version:
    """A file as it was when it was checked, to tell if it is replaced while its table is in use."""

    path: str
    size: int
    stamp: str
    host: str = field(default_factory=platform.node)

    @classmethod
    def of(cls, path: str) -> "_Version":
        anywhere = path if files.is_remote(path) else str(Path(path).absolute())
        return cls(anywhere, *files.size_and_stamp(path))

    def read(self, reader: Callable[..., Answer], *arguments: Any) -> Answer:
        return self.unless_changed(partial(reader, self.path, *arguments))

    def unless_changed(self, read: Callable[[], Answer]) -> Answer:
        try:
            return read()
        finally:
            size, stamp = files.size_and_stamp(self.path)
            # Another machine may have its own copy, with its own time of change.
            is_same_storage = self.host == platform.node() or files.is_remote(self.path)
            if size != self.size or (is_same_storage and stamp != self.stamp):
                raise InputError(f"{self.path} changed while it was in use. Read it again.")


class Spill:
    """Unpacked text in a temporary file, since an archive cannot be read again from its middle."""

    def __init__(self) -> None:
        self._file: IO[bytes] = tempfile.SpooledTemporaryFile(2 * csv_files.CHUNK_BYTES)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def add(self, text: bytes) -> Callable[[], bytes]:
        with self._lock:
            return partial(self._fetch, self._file.seek(0, os.SEEK_END), self._file.write(text))

    def _fetch(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)


def csv_chunks(path: str, wanted: Wanted, spill: Spill) -> Iterator[Unread]:
    version = _Version.of(path)
    with files.open_decompressed(path) as file:
        start = file.read(csv_files.LONGEST_LINE)
        header = csv_files.find_header(start, wanted.layout, path)
        in_place = not path.lower().endswith(files.COMPRESSED) and file.seekable()
        offset = header.size
        is_on_disk = in_place and not files.is_remote(path)
        for lines, text in csv_files.chunks(file, start, header, path, is_on_disk):
            place = Place(path, "line", lines[0])
            offset += len(text)
            if csv_files.is_blank(text):
                continue
            fetch = (
                partial(version.read, _read_bytes, offset - len(text), len(text))
                if in_place
                else spill.add(text)
            )
            location = Location(
                [place], partial(read_lines, header, wanted, place, [fetch]), in_place
            )
            decode = partial(parse_lines, header, wanted, place, [text])
            yield Unread(location, len(lines), decode, TextLines(header, text, fetch))


def parse_lines(
    header: csv_files.Header, wanted: Wanted, place: Place, texts: Iterable[bytes]
) -> pl.DataFrame:
    """The rows of `texts`, the first of which starts at `place`."""
    end = header.line_end
    text = b"".join(lines if lines.endswith(end) else lines + end for lines in texts)
    return wanted.of(csv_files.parse(text, header, wanted.layout, place.source, place.number))


def read_lines(
    header: csv_files.Header, wanted: Wanted, place: Place, fetches: list[Callable[[], bytes]]
) -> pl.DataFrame:
    return parse_lines(header, wanted, place, (fetch() for fetch in fetches))


def _read_bytes(path: str, offset: int, size: int) -> bytes:
    with files.open_binary(path) as file:
        file.seek(offset)
        return file.read(size)


def arrow_chunks(path: str, form: Format, root: str, wanted: Wanted, rows: int) -> Iterator[Unread]:
    """A Parquet or Feather file, found under `root`, in chunks of at least that many `rows`."""
    from tapereader.io.tabular import parquet

    version, first = _Version.of(path), 1
    # Above `root`, a folder such as seed=3 is the user's own, unless it names one of our columns.
    above = partition_values(version.path)
    constants = {name: value for name, value in above.items() if name in wanted.layout}
    constants |= partition_values(path[len(root) :])
    file = parquet.row_groups(path, form)
    constants = {name: value for name, value in constants.items() if name not in file.names}
    names = column_names([*file.names, *constants], wanted.layout, path)
    kept = [written for written, name in zip(file.names, names, strict=False) if wanted.has(name)]
    for groups, count in file.gathered(rows):
        part = groups, None if wanted.extras is None else kept
        now = ArrowPart(
            file.schema, constants, partial(version.unless_changed, partial(file.read, *part))
        )
        later = ArrowPart(None, constants, partial(version.read, _read_arrow, form, *part))
        read = partial(arrow_rows, wanted, path, [later])
        location = Location([Place(path, "row", first)], read, shared=True)
        yield Unread(location, count, partial(arrow_rows, wanted, path, [now]), arrow=now)
        first += count


def _read_arrow(path: str, form: Format, groups: list[int], columns: list[str] | None) -> Any:
    from tapereader.io.tabular import parquet

    return parquet.row_groups(path, form).read(groups, columns)


def arrow_rows(wanted: Wanted, path: str, parts: list[ArrowPart]) -> pl.DataFrame:
    """The rows of `parts`, which are alike in their types. The first is from `path`."""
    from tapereader.io.tabular import parquet

    tables = [part.table() for part in parts]
    frame = parquet.joined_frame(tables, path)
    names = parts[0].constants
    if names:
        owners = np.arange(len(parts)).repeat([len(table) for table in tables])
        frame = frame.with_columns(
            pl.Series(name, [part.constants[name] for part in parts])[owners] for name in names
        )
    return wanted.of(renamed(frame, wanted.layout, path))
