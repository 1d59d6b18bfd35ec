"""The day's records on disk, from which a restarted feed rebuilds its book and its snapshots."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import IO

import numpy as np

from tapereader.errors import InputError
from tapereader.feeds.vendors.databento.records import DEFINITION, SYMBOL_MAPPING
from tapereader.feeds.vendors.source import CHUNK
from tapereader.io import outputs
from tapereader.live.feed.blocks import RecordBlock

NAMES = (SYMBOL_MAPPING, DEFINITION)


class RecordLog:
    """A file for each day, which begins with the mappings and definitions then in force.

    Later ones keep their place among its records, as an id may mean another stock the next day.
    Between days, a file of names keeps them.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._names_path = folder, folder / "feed_names.records"
        self._names: dict[bytes, bytes] = {}
        self._day = date.min
        self._file: IO[bytes] | None = None

    def read(self) -> Iterator[RecordBlock]:
        """All that an earlier process wrote."""
        for path in filter(Path.exists, [self._names_path, *self._days().values()]):
            for block in _blocks(path):
                for place in np.flatnonzero(np.isin(block.types, NAMES)).tolist():
                    self._note_name(block.record(place))
                yield block

    def start_day(self, day: date) -> None:
        self.close()
        self._day, self._file = day, (self._folder / f"feed_{day}.records").open("ab")
        if not self._file.tell():
            self.write(b"".join(self._names.values()))

    def write(self, records: bytes) -> None:
        if self._file:
            self._file.write(records)

    def write_name(self, record: bytes) -> None:
        """A symbol mapping or a definition, which holds beyond its day."""
        self._note_name(record)
        if self._file:
            self._file.write(record)
        else:
            with self._names_path.open("ab") as file:
                file.write(record)

    def flush(self) -> None:
        """Hand what was written to the operating system, so that a kill loses none of it."""
        if self._file:
            self._file.flush()

    def forget(self, last_day: date) -> None:
        """Those days have been revealed and saved, so their records are no longer needed."""
        if self._day <= last_day:
            self.close()
        with outputs.atomic_file(self._names_path) as temporary:
            temporary.write_bytes(b"".join(self._names.values()))
        for day, path in self._days().items():
            if day <= last_day:
                path.unlink()

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def _days(self) -> dict[date, Path]:
        paths = sorted(self._folder.glob("feed_????-??-??.records"))
        return {date.fromisoformat(path.stem.removeprefix("feed_")): path for path in paths}

    def _note_name(self, record: bytes) -> None:
        self._names[record[1:8]] = record  # by type, publisher and instrument


def _blocks(path: Path) -> Iterator[RecordBlock]:
    whole, rest = 0, b""
    with path.open("r+b") as file:
        while more := file.read(CHUNK):
            data = rest + more
            block = RecordBlock.of(data)
            whole, rest = whole + len(block.data), data[len(block.data) :]
            if rest and len(rest) >= 4 * rest[0]:
                raise InputError(f"{path} is damaged. Remove it, and ask the feed for a replay.")
            yield block
        file.truncate(whole)  # a kill can leave half a record
