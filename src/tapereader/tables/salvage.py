"""Reading the days that can be read, for a nightly job that one bad file must not stop."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from tapereader.errors import InputError
from tapereader.io import files
from tapereader.io.tabular.chunks import as_paths, data_name, scan, stacked
from tapereader.io.tabular.columns import ROW
from tapereader.io.tabular.frames import Data
from tapereader.io.tabular.table_files import table_files
from tapereader.tables.snapshot_layout import LAYOUT
from tapereader.tables.snapshots import Snapshots

SnapshotReader = Callable[[Any], Snapshots]
# Files that clash, by a repeated row or another step, mostly lie side by side. Trying each beside
# only this many spares reading the whole folder again for every bad one.
_NEIGHBOURS = 20
_DATE_IN_A_NAME = re.compile(r"(?<!\d)\d{4}-?\d\d-?\d\d(?!\d)")


@dataclass(frozen=True)
class Unreadable:
    """A day of `source` that the reader refused. `date_id` is as written, or None if unknown."""

    source: str
    date_id: Any
    cause: str


@dataclass(frozen=True)
class Salvage:
    """What could be read of the files or folders in `paths`, or of a frame, and what could not."""

    name: str
    table: Snapshots | None
    unreadable: tuple[Unreadable, ...] = ()
    paths: tuple[str, ...] = ()


@contextmanager
def salvaged(data: Data | Snapshots, read: SnapshotReader) -> Iterator[Salvage]:
    """The days of `data` that `read` accepts. The table can be used only inside the block.

    Data of which nothing can be read is refused as usual, unless it is just one day.
    """
    paths = tuple(as_paths(data))
    try:
        table = read(data)
    except InputError as error:
        if any(Path(path).is_fifo() for path in paths):
            raise  # a pipe can be read only once
        refusal = error
    else:
        yield Salvage(table.name, table, paths=paths)
        return
    name = data_name(data)
    with tempfile.TemporaryDirectory() as scratch:
        sifter = _Sifter(read, Path(scratch))
        if paths:
            parts = [_Part(file, file) for path in paths for file in _files_of(path)]
        else:
            parts = sifter.days_of(data, name)
        accepted = sifter.accepted(sifter.accepted(parts, _NEIGHBOURS), neighbours=None)
        days = {part.date_id for part in sifter.unreadable}
        if not sifter.unreadable or (not accepted and (len(days) > 1 or None in days)):
            raise refusal
        readable = replace(read([part.file for part in accepted]), name=name) if accepted else None
        yield Salvage(name, readable, tuple(sifter.unreadable), paths)


@dataclass(frozen=True)
class _Part:
    """One of the user's files, or a `file` of ours that holds one day of their `source`."""

    file: str
    source: str
    date_id: Any = None


@dataclass
class _Sifter:
    read: SnapshotReader
    scratch: Path
    unreadable: list[Unreadable] = field(default_factory=list)

    def accepted(self, parts: list[_Part], neighbours: int | None) -> list[_Part]:
        """Those that can be read beside that many earlier ones, found by halving the others."""
        accepted: list[_Part] = []
        waiting = [parts] if parts else []
        while waiting:
            group = waiting.pop()
            earlier = accepted[-neighbours:] if neighbours else accepted
            try:
                self.read([part.file for part in (*earlier, *group)])
            except InputError as error:
                smaller = group if len(group) > 1 else self._split_or_refuse(group[0], str(error))
                half = len(smaller) // 2
                waiting += [smaller[half:], smaller[:half]] if smaller else []
            else:
                accepted += group
        return accepted

    def days_of(self, data: Any, source: str) -> list[_Part]:
        """A file for each day, with its cells as they came; none if the days cannot be told."""
        folder, parts = Path(tempfile.mkdtemp(dir=self.scratch)), dict[Any, _Part]()
        layout = {"date_id": LAYOUT["date_id"]}
        try:
            for rows in scan(data, layout, lambda chunk, rows: rows.drop(ROW)):
                for (date_id,), day in rows.partition_by("date_id", as_dict=True).items():
                    if date_id in parts:
                        day = stacked([pl.read_parquet(parts[date_id].file), day])
                    else:
                        parts[date_id] = _Part(f"{folder}/{len(parts)}.parquet", source, date_id)
                    day.write_parquet(parts[date_id].file)
        except InputError:
            return []
        return list(parts.values())

    def _split_or_refuse(self, part: _Part, cause: str) -> list[_Part]:
        if part.date_id is not None:
            cause = cause.replace(part.file, f"day {part.date_id} of {part.source}")
            self.unreadable.append(Unreadable(part.source, part.date_id, cause))
            return []
        days = self.days_of(part.file, part.source)
        if len(days) > 1:
            return days
        dates = [day.date_id for day in days] or _DATE_IN_A_NAME.findall(Path(part.file).name)
        self.unreadable.append(Unreadable(part.source, dates[0] if dates else None, cause))
        return []


def _files_of(path: str) -> list[str]:
    if files.files_under(path) is None:
        return [path]
    return [file for file, _ in table_files(path, LAYOUT)]
