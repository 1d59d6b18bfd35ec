"""The output folder: a Parquet file for each day, whose footer says how it was made.

A day's rows and that note appear together or not at all, so a kill leaves no day half done.
"""

import json
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from tapereader.errors import DataWarning, InputError
from tapereader.feeds.convert import window_ids
from tapereader.feeds.convert.arrow import numbers, with_constants
from tapereader.feeds.convert.jobs import Job
from tapereader.feeds.convert.tasks import ConversionTask, DayStats
from tapereader.feeds.vendors.source import EXTRAS
from tapereader.io import files, outputs
from tapereader.io.tabular import parquet
from tapereader.io.tabular.chunks import CHUNK_ROWS
from tapereader.io.tabular.table_files import PARQUET
from tapereader.io.tabular.writing import write_table

_NOTE = b"tapereader"
# Of a day's columns. 3 added halted, event_time and base_price; earlier notes state no format.
_FORMAT = 3
_TEXTS = ("action", "side", "stock", "stock_id", "source", "depth")
# Compressing these columns of windows takes longer than encoding them, and saves no more room.
_ENCODINGS = {
    "order_id": "DELTA_BINARY_PACKED",
    "flux": "DELTA_BINARY_PACKED",
    "event_time": "PLAIN",
}
_DAY_FILE = re.compile(r"\d{4}-\d\d-\d\d(_[^/]+)?\.parquet")


@dataclass(frozen=True)
class Folder:
    """No day is lost from it, or changed for other options, unless `replaces` is set."""

    path: str
    task: ConversionTask
    replaces: bool = False
    is_scratch: bool = False  # its days only wait to be joined into one file

    @classmethod
    def at(cls, path: files.PathLike, task: ConversionTask, replaces: bool = False) -> "Folder":
        place = str(path).rstrip("/") if files.is_remote(path) else str(Path(path).absolute())
        return cls(place, task, replaces)

    @classmethod
    def beside(cls, table: files.PathLike, task: ConversionTask) -> "Folder":
        """A hidden folder for the days of one file, which outlives a failure."""
        name = Path(table).name
        hidden = cls.at(f"{str(table).removesuffix(name)}.{name}.days", task)
        return cls(hidden.path, task, replaces=True, is_scratch=True)

    def claim(self, jobs: Sequence[Job] = ()) -> tuple[dict[str, DayStats], list[Job]]:
        """Refuse a folder that is not ours or not alike. Gives the jobs done, and those to do."""
        notes, shape = self._notes(), self.task.shape
        done = {
            job.name: _stats(notes[job.name])
            for job in jobs
            if job.name in notes and self._is_done(job, notes[job.name])
        }
        pending = [job for job in jobs if job.name not in done]
        if self.is_scratch:
            return done, pending
        redone = {job.name: job for job in pending if job.name in notes}
        for name, note in notes.items():
            is_same_kind = note["shape"].split()[0] == shape.split()[0]
            if note["shape"] != shape and not (name in redone and is_same_kind):
                raise InputError(f"{self.path} holds {note['shape']}. Name another folder.")
        for name, job in redone.items():
            self.check_options(name)
            lost = set(notes[name]["sources"]) - set(fingerprint(job))
            if lost and not self.replaces:
                raise self._refusal(name, f"was made from {min(lost)}, which is not given now")
        if not all(self._has_options(name, notes[name]) for name in set(notes) - set(redone)):
            warnings.warn(
                f"{self.path} also holds days converted with other options.", DataWarning, 2
            )
        return done, _numbered(pending, notes)

    def check_options(self, name: str) -> None:
        """Refuse to replace a day that was made with other options."""
        note = self._note(name)
        if note and not self.replaces and not self._has_options(name, note):
            raise self._refusal(name, "was converted with other options or symbols")

    def loss(self, name: str, stats: DayStats) -> str | None:
        """What a day that is here would lose if the day of `stats` took its place."""
        note = self._note(name)
        if not note or self.replaces or note.get("is_draft"):
            return None
        lost = [stock for stock in note["stocks"].get("", ()) if stats.stocks.get(stock, "absent")]
        if lost:
            return f"has {len(lost):,} stocks that it would lose, such as {min(lost)}"
        if self.task.kind == "auction":
            for what, count in self._outcomes(name, note).items():
                if count > stats.counts[what]:
                    return f"has {count:,} {what}, and would keep {stats.counts[what]:,}"
        return None

    def gains_from(self, name: str, stats: DayStats) -> bool:
        """Whether the snapshots of `stats` have more rows or outcomes than the day that is here."""
        note = self._note(name)
        if not note or self.replaces:
            return True
        held = {"rows": note["counts"].get("rows", 0), **self._outcomes(name, note)}
        return any(stats.counts[what] > count for what, count in held.items())

    def _outcomes(self, name: str, note: Mapping[str, Any]) -> dict[str, int]:
        # The first release did not count its targets.
        with parquet.opened(self._table(name)) as file:
            targets = parquet.as_frame(file.read(["target"]))["target"].count()
        return {"targets": targets, "crosses": note["counts"].get("crosses", 0)}

    def _refusal(self, name: str, why: str) -> InputError:
        return InputError(f"{self._table(name)} {why}. Name another folder, or give --replace.")

    def _has_options(self, name: str, note: Mapping[str, Any]) -> bool:
        if note["shape"] != self.task.shape:
            return False
        if "settings" not in note:
            return bool(note["options"] == _first_release_digest(self.task))
        try:
            return bool(note["settings"] == self.task.options(_day(name)))
        except InputError:  # today's index or symbols do not reach back to that day
            return False

    def _is_done(self, job: Job, note: Mapping[str, Any]) -> bool:
        if self.replaces and note.get("format") != _FORMAT:
            return False
        sources = fingerprint(job)
        if "settings" not in note:
            # The first release read fewer kinds of file, and that alone is no reason to redo a day.
            needed = {source.file.name for source in job.sources if source.role not in EXTRAS}
            needed |= set(note["sources"])
            sources = {name: about for name, about in sources.items() if name in needed}
        return self._has_options(job.name, note) and note["sources"] == sources

    def _note(self, name: str) -> dict[str, Any] | None:
        return _read_note(self._table(name)) if files.exists(self._table(name)) else None

    def write(
        self,
        name: str,
        tables: Iterable[Any],
        origin: Mapping[str, str | bool],
        stats: DayStats,
        sources: Mapping[str, Any],
        first_window: int = 0,
    ) -> None:
        """Write a day's Arrow tables, which fill in `stats` as they are made.

        A day without rows makes no file.
        """

        def footer(rows: int) -> dict[bytes, str]:
            loss = self.loss(name, stats)
            if loss:
                raise self._refusal(name, loss)
            window_ids.check_room(name, stats.counts["windows"] if first_window else 0)
            stats.counts["rows"] = rows
            stocks: dict[str, list[str]] = {}
            for symbol, reason in stats.stocks.items():
                stocks.setdefault(reason or "", []).append(symbol)
            note = {
                "format": _FORMAT,
                "first_window": first_window,
                "shape": self.task.shape,
                "settings": self.task.options(_day(name)),
                "is_draft": bool(stats.draw_again_until),
                "sources": {} if stats.draw_again_until else sources,
                "counts": stats.counts,
                "stocks": stocks,
                "absent_members": stats.absent_members,
            }
            return {_NOTE: json.dumps(note)}

        filled = (with_constants(table, origin) for table in tables if len(table))
        first = next(filled, None)
        if first is not None:
            with outputs.atomic_file(self._table(name)) as temporary:
                parquet.write(
                    chain([first], filled), temporary, CHUNK_ROWS, footer, self._encodings
                )

    def discard(self, jobs: Iterable[Job]) -> None:
        """Remove what an earlier run made of the same files, for days that now have no rows."""
        for job in jobs:
            note = self._note(job.name)
            if note and self.replaces and set(note["sources"]) == set(fingerprint(job)):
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
                    parquet.write(
                        self._tables(names), temporary, CHUNK_ROWS, encodings=self._encodings
                    )
        outputs.remove(self.path)

    def _notes(self) -> dict[str, dict[str, Any]]:
        paths = files.files_under(self.path) if files.exists(self.path) else []
        if paths is None:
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

    @property
    def _encodings(self) -> dict[str, str]:
        return _ENCODINGS if self.task.kind == "events" else {}

    def _table(self, name: str) -> str:
        return f"{self.path}/{name}.parquet"


def fingerprint(job: Job) -> dict[str, list[Any]]:
    """What the job's files are now: their sizes and times, or their storage's checksums."""
    found: dict[str, list[Any]] = {}
    for source in job.sources:
        for file in (source.file, *source.companions):
            found.setdefault(file.name, []).extend(files.size_and_stamp(file.path))
    return found


def _numbered(jobs: Sequence[Job], notes: Mapping[str, Mapping[str, Any]]) -> list[Job]:
    """The jobs with their first obs_id. A file that is converted again keeps its own."""
    known = {name: note["first_window"] for name, note in notes.items() if "first_window" in note}
    first = window_ids.first_ids([job.name for job in jobs], known)
    return [replace(job, first_window=first[job.name]) for job in jobs]


def _day(name: str) -> date:
    return date.fromisoformat(name[:10])


def _first_release_digest(task: ConversionTask) -> str:
    """Its notes hold only this of the options."""
    return sha256(json.dumps(["0.1.0", task.options(None)], sort_keys=True).encode()).hexdigest()


def _read_note(path: str) -> dict[str, Any] | None:
    """The note of a file that `Folder.write` made; None for any other file."""
    try:
        with parquet.opened(path) as file:
            return dict(json.loads(file.metadata.metadata[_NOTE]))
    except (KeyError, TypeError, ValueError):
        return None


def _stats(note: Mapping[str, Any]) -> DayStats:
    reasons = {name: why or None for why, names in note["stocks"].items() for name in names}
    return DayStats(Counter(note["counts"]), reasons, note.get("absent_members", []))
