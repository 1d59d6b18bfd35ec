"""The output folder: a Parquet file for each day, whose footer says how it was made.

A day's rows and that note appear together or not at all, so a kill leaves no day half done.
"""

import json
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from tapereader.errors import DataWarning, InputError
from tapereader.feeds.convert.arrow import numbers, with_constants
from tapereader.feeds.convert.jobs import Job
from tapereader.feeds.convert.tasks import DayStats, Task
from tapereader.io import files, outputs
from tapereader.io.tabular import parquet
from tapereader.io.tabular.chunks import CHUNK_ROWS, PARQUET
from tapereader.io.tabular.writing import write_table

_NOTE = b"tapereader"
# Part of every digest. It is not the package's version, so that an upgrade redoes no day.
_DIGEST_SALT = "0.1.0"
_TEXTS = ("action", "side", "stock", "stock_id", "source", "depth")
_DAY_FILE = re.compile(r"\d{4}-\d\d-\d\d(_[^/]+)?\.parquet")


@dataclass(frozen=True)
class Folder:
    path: str
    shape: str  # what all days of one table must share
    options: str  # a digest of all that decides a day's rows, beside its sources
    is_scratch: bool = False  # its days only wait to be joined into one file

    @classmethod
    def at(cls, path: files.PathLike, task: Task) -> "Folder":
        place = str(path).rstrip("/") if files.is_remote(path) else str(Path(path).absolute())
        options = json.dumps([_DIGEST_SALT, task.options()], sort_keys=True)
        return cls(place, task.shape, sha256(options.encode()).hexdigest())

    @classmethod
    def beside(cls, table: files.PathLike, task: Task) -> "Folder":
        """A hidden folder for the days of one file, which outlives a failure."""
        name = Path(table).name
        return replace(
            cls.at(f"{str(table).removesuffix(name)}.{name}.days", task), is_scratch=True
        )

    def claim(self, jobs: Sequence[Job] = ()) -> dict[str, DayStats]:
        """Refuse a folder that is not ours or not alike. Gives the jobs that are already done."""
        notes = self._notes()
        done = {
            job.name: _stats(note)
            for job in jobs
            if (note := notes.get(job.name))
            and (note["options"], note["sources"]) == (self.options, fingerprint(job))
        }
        if not self.is_scratch:
            self._check_alike(notes, [job for job in jobs if job.name not in done])
        return done

    def _check_alike(self, notes: Mapping[str, Any], redone: Sequence[Job]) -> None:
        names = {job.name for job in redone}
        for name, note in notes.items():
            is_same_kind = note["shape"].split()[0] == self.shape.split()[0]
            if note["shape"] != self.shape and not (name in names and is_same_kind):
                raise InputError(f"{self.path} holds {note['shape']}. Name another folder.")
        if any(notes[name]["options"] != self.options for name in set(notes) - names):
            warnings.warn(
                f"{self.path} also holds days converted with other options.", DataWarning, 2
            )
        for job in (job for job in redone if job.name in notes):
            if lost := set(notes[job.name]["sources"]) - set(fingerprint(job)):
                warnings.warn(f"replacing {job.name}, made from {min(lost)}.", DataWarning, 2)

    def holds(self, name: str) -> bool:
        return files.exists(self._table(name))

    def write(
        self,
        name: str,
        tables: Iterable[Any],
        origin: Mapping[str, str | bool],
        stats: DayStats,
        sources: Mapping[str, Any],
    ) -> None:
        """Write a day's Arrow tables, which fill in `stats` as they are made.

        A day without rows makes no file.
        """

        def footer(rows: int) -> dict[bytes, str]:
            stats.counts["rows"] = rows
            stocks: dict[str, list[str]] = {}
            for symbol, reason in stats.stocks.items():
                stocks.setdefault(reason or "", []).append(symbol)
            note = {
                "shape": self.shape,
                "options": self.options,
                "sources": {} if stats.draw_again_until else sources,
                "counts": stats.counts,
                "stocks": stocks,
            }
            return {_NOTE: json.dumps(note)}

        filled = (with_constants(table, origin) for table in tables if len(table))
        if (first := next(filled, None)) is not None:
            with outputs.atomic_file(self._table(name)) as temporary:
                parquet.write(chain([first], filled), temporary, CHUNK_ROWS, footer)

    def discard(self, jobs: Iterable[Job]) -> None:
        """Remove what an earlier run made of the same files, for days that now have no rows."""
        for job in jobs:
            note = _read_note(self._table(job.name))
            if note and set(note["sources"]) == set(fingerprint(job)):
                outputs.remove(self._table(job.name))

    def join(self, names: Sequence[str], out: files.PathLike) -> None:
        """Write the days as one table, with windows numbered through, and remove the folder."""
        if not str(out).lower().endswith(PARQUET):
            write_table(map(parquet.as_frame, self._tables(names)), out)
        else:
            with outputs.atomic_file(out) as temporary:
                if len(names) == 1 and not files.is_remote(out):
                    Path(self._table(names[0])).replace(temporary)
                else:
                    parquet.write(self._tables(names), temporary, CHUNK_ROWS)
        outputs.remove(self.path)

    def _notes(self) -> dict[str, dict[str, Any]]:
        if (paths := files.files_under(self.path) if files.exists(self.path) else []) is None:
            raise InputError(f"{self.path} is a file. Name a folder, or a table to write.")
        notes = {}
        for path in paths:
            name = path.removeprefix(f"{self.path}/")
            note = _read_note(path) if _DAY_FILE.fullmatch(name) else None
            if not note:
                raise InputError(
                    f"{self.path} holds {name}, which is damaged or was not made by convert. "
                    "Name a new or empty folder, or remove that file."
                )
            notes[name.removesuffix(".parquet")] = note
        return notes

    def _tables(self, names: Sequence[str]) -> Iterator[Any]:
        windows = 0
        for name in names:
            earlier = windows
            for table in parquet.batches(self._table(name), CHUNK_ROWS, coded=_TEXTS):
                if "obs_id" in table.schema.names:
                    ids = np.from_dlpack(table["obs_id"]) + earlier
                    table = table.set_column(0, table.field(0), numbers(ids))
                    windows = int(ids[-1]) + 1
                yield table

    def _table(self, name: str) -> str:
        return f"{self.path}/{name}.parquet"


def fingerprint(job: Job) -> dict[str, list[Any]]:
    """What the job's files are now: their sizes and times, or their storage's checksums."""
    found: dict[str, list[Any]] = {}
    for file in (it for source in job.sources for it in (source.file, *source.companions)):
        found.setdefault(file.name, []).extend(files.size_and_stamp(file.path))
    return found


def _read_note(path: str) -> dict[str, Any] | None:
    """The note of a file that `Folder.write` made; None for any other file."""
    try:
        with parquet.opened(path) as file:
            return dict(json.loads(file.metadata.metadata[_NOTE]))
    except (KeyError, TypeError, ValueError):
        return None


def _stats(note: Mapping[str, Any]) -> DayStats:
    reasons = {name: why or None for why, names in note["stocks"].items() for name in names}
    return DayStats(Counter(note["counts"]), reasons)
