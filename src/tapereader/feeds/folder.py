"""The output folder: a Parquet file for each day, and a record of how each was made.

A day is done once its record exists. The record is removed before the day's file is replaced and
written after, so a kill at any moment leaves a day either done and whole, or to be redone.
"""

import json
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import date
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from tapereader import files
from tapereader.errors import DataWarning, InputError
from tapereader.feeds.jobs import Part
from tapereader.feeds.tasks import EventsTask, Outcome, Task
from tapereader.tables.pieces import PIECE_ROWS
from tapereader.tables.writing import write_table
from tapereader.version import __version__

RECORDS = "_converted"


@dataclass(frozen=True)
class Folder:
    path: str
    task: Task

    @classmethod
    def at(cls, path: files.PathLike, task: Task) -> "Folder":
        return cls(
            str(path).rstrip("/") if files.is_remote(path) else str(Path(path).absolute()), task
        )

    def claim(self, redone: Sequence[str] = ()) -> None:
        """Refuse a folder that is not ours, or whose other days are another kind of table."""
        with files.reading(self.path):
            store = files.filesystem(self.path)
            if store.isfile(self.path):
                raise InputError(f"{self.path} is a file. Name a folder, or a table to write.")
            names = [entry.rpartition("/")[2] for entry in store.find(self.path)]
            is_ours = store.exists(self._marker)
        if not is_ours and any(not name.startswith(".") for name in names):
            raise InputError(f"{self.path} holds other files. Name a new or empty folder.")
        kept = {name.removesuffix(".parquet") for name in names if name.endswith(".parquet")}
        others = [record for name in sorted(kept - set(redone)) if (record := self._record(name))]
        kind = json.loads(files.read_bytes(self._marker))["kind"] if is_ours and kept else None
        if kind not in (None, self.task.kind):
            raise InputError(
                f"{self.path} holds the output of convert {kind}. Name another folder."
            )
        if any(record["shape"] != self._shape for record in others):
            raise InputError(
                f"{self.path} holds other days with {others[0]['shape']}. Name another folder."
            )
        if any(record["options"] != self._options for record in others):
            message = f"{self.path} also holds days that were converted with other options."
            warnings.warn(message, DataWarning, stacklevel=2)
        _write_json(self._marker, {"kind": self.task.kind})

    def fingerprint(self, part: Part) -> dict[str, Any]:
        """What the part's files are now: their sizes and times, or their storage's checksums."""
        found = {}
        for file in (it for source in part.sources for it in (source.file, *source.companions)):
            with files.reading(file.path):
                about = files.filesystem(file.path).info(file.path)
            found[file.name] = [about["size"], str(about.get("ETag") or about.get("mtime"))]
        return found

    def done(self, part: Part) -> Outcome | None:
        """The outcome of an earlier run, if it had the same sources and options."""
        record = self._record(part.name)
        made_from = record and (record["options"], record["sources"], record["bytes"])
        if not record or made_from != (
            self._options,
            self.fingerprint(part),
            self._size(part.name),
        ):
            return None
        reasons = {name: why or None for why, names in record["stocks"].items() for name in names}
        return Outcome(Counter(record["counts"]), reasons)

    def holds(self, name: str) -> bool:
        return self._size(name) > 0

    def write(self, name: str, frames: Iterator[pl.DataFrame], origin: Mapping[str, Any]) -> int:
        """Write a day's rows, and say how many. A day without rows has no file."""
        filled = (with_origin(frame, origin) for frame in frames if len(frame))
        first = next(filled, None)
        self._remove(self._record_path(name))
        if first is None:
            self._remove(self._table(name))
            return 0
        return write_table(chain([first], filled), self._table(name))

    def finish(self, name: str, outcome: Outcome, sources: Mapping[str, Any]) -> None:
        stocks: dict[str, list[str]] = {}
        for symbol, reason in outcome.stocks.items():
            stocks.setdefault(reason or "", []).append(symbol)
        record = {"options": self._options, "shape": self._shape, "sources": sources}
        record |= {"bytes": self._size(name), "counts": outcome.counts, "stocks": stocks}
        _write_json(self._record_path(name), record)

    def join(self, names: Sequence[str], out: files.PathLike) -> None:
        """Write the days as one table, with windows numbered through, and remove the folder."""
        if len(names) == 1 and str(out).endswith(".parquet") and not files.is_remote(out):
            with files.atomic_file(out) as temporary:
                Path(self._table(names[0])).replace(temporary)
        else:
            write_table(self._frames(names), out)
        self.remove()

    def remove(self) -> None:
        self._remove(self.path)

    def _frames(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        import pyarrow.parquet

        windows = 0
        for name in names:
            earlier = windows
            with files.open_binary(self._table(name)) as file:
                for batch in pyarrow.parquet.ParquetFile(file).iter_batches(PIECE_ROWS):
                    frame = pl.DataFrame(batch)
                    if "obs_id" in frame:
                        frame = frame.with_columns(pl.col("obs_id") + earlier)
                        windows = frame["obs_id"][-1] + 1
                    yield frame

    @property
    def _options(self) -> str:
        options = json.dumps([__version__, _plain(asdict(self.task))], sort_keys=True)
        return sha256(options.encode()).hexdigest()

    @property
    def _shape(self) -> str:
        """What all of a table's days must share."""
        if isinstance(self.task, EventsTask):
            return f"windows of {self.task.length} events"
        return "raw returns as targets" if self.task.index.is_none else "targets against an index"

    @property
    def _marker(self) -> str:
        return f"{self.path}/{RECORDS}/table.json"

    def _table(self, name: str) -> str:
        return f"{self.path}/{name}.parquet"

    def _record_path(self, name: str) -> str:
        return f"{self.path}/{RECORDS}/{name}.json"

    def _record(self, name: str) -> dict[str, Any] | None:
        with suppress(InputError, ValueError):
            record = json.loads(files.read_bytes(self._record_path(name)))
            if {"options", "shape", "sources", "bytes", "counts", "stocks"} <= set(record):
                return dict(record)
        return None

    def _size(self, name: str) -> int:
        with suppress(FileNotFoundError):
            return int(files.filesystem(self.path).size(self._table(name)))
        return 0

    def _remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            files.filesystem(path).rm(path, recursive=True)


def with_origin(rows: pl.DataFrame, origin: Mapping[str, Any]) -> pl.DataFrame:
    return rows.with_columns(pl.lit(value).alias(name) for name, value in origin.items())


def _plain(value: Any) -> Any:
    """Options as JSON holds them, in one order."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, frozenset):
        return sorted(value)
    return str(value) if isinstance(value, date) else value


def _write_json(path: str, content: Mapping[str, Any]) -> None:
    with files.atomic_file(path) as temporary:
        temporary.write_text(json.dumps(content))
