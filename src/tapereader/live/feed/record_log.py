"""The day's records on disk, from which a restarted feed rebuilds its book and its snapshots."""

from __future__ import annotations

import os
from collections.abc import Iterator
from datetime import date
from io import FileIO
from pathlib import Path

import numpy as np

from tapereader.errors import InputError
from tapereader.feeds.vendors.databento.records import HEADER_BYTES
from tapereader.feeds.vendors.source import CHUNK
from tapereader.io import outputs
from tapereader.runtime.jit import kernel


class RecordLog:
    """Each record reaches the operating system as it comes, so that a kill loses none."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._names_path = folder, folder / "feed_names.records"
        self._names: dict[bytes, bytes] = {}
        self._day = date.min
        self._file: FileIO | None = None

    def read(self) -> Iterator[tuple[bytes, np.ndarray]]:
        """All that an earlier process wrote, as whole records and the offset of each."""
        if self._names_path.exists():
            for data, starts in _chunks(self._names_path):
                for start in starts.tolist():
                    self._note_name(data[start : start + 4 * data[start]])
                yield data, starts
        for path in self._days().values():
            yield from _chunks(path)

    def start_day(self, day: date) -> None:
        self.close()
        self._day, self._file = day, FileIO(self._folder / f"feed_{day}.records", "ab")

    def write(self, record: bytes) -> None:
        if self._file:
            self._file.write(record)

    def write_name(self, record: bytes) -> None:
        """A symbol mapping or a definition, which holds beyond its day."""
        self._note_name(record)
        with self._names_path.open("ab") as file:
            file.write(record)

    def forget(self, last_day: date) -> None:
        """Those days have been revealed and saved, so their records are no longer needed."""
        if self._day <= last_day:
            self.close()
        for day, path in self._days().items():
            if day <= last_day:
                path.unlink()
        with outputs.atomic_file(self._names_path) as temporary:
            temporary.write_bytes(b"".join(self._names.values()))

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def _days(self) -> dict[date, Path]:
        paths = sorted(self._folder.glob("feed_????-??-??.records"))
        return {date.fromisoformat(path.stem.removeprefix("feed_")): path for path in paths}

    def _note_name(self, record: bytes) -> None:
        self._names[record[1:8]] = record  # by type, publisher and instrument


def _chunks(path: Path) -> Iterator[tuple[bytes, np.ndarray]]:
    whole, rest = 0, b""
    with path.open("rb") as file:
        while more := file.read(CHUNK):
            data = rest + more
            edges = _record_edges(np.frombuffer(data, np.uint8))
            whole, rest = whole + edges[-1], data[edges[-1] :]
            if rest and 4 * rest[0] < HEADER_BYTES:
                raise InputError(f"{path} is damaged. Remove it, and ask the feed for a replay.")
            yield data[: edges[-1]], edges[:-1]
    # A kill can leave half a record.
    os.truncate(path, whole)


@kernel
def _record_edges(data: np.ndarray) -> np.ndarray:
    """Where each whole record starts, and where the last one ends."""
    edges, count = np.zeros(len(data) // HEADER_BYTES + 1, np.int64), 0
    while edges[count] < len(data):
        length = 4 * np.int64(data[edges[count]])
        if length < HEADER_BYTES or edges[count] + length > len(data):
            break
        edges[count + 1] = edges[count] + length
        count += 1
    return edges[: count + 1]
