"""A live session's state on disk, from which a killed process continues where it stopped.

The folder holds the messages of the days still needed, a file a day; revealed days that no model
has learnt from yet; and refitted models, each with the number of its version.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock, Timeout

from tapereader.errors import InputError
from tapereader.io import files, outputs
from tapereader.live.model import LiveModel
from tapereader.tables import read_snapshots, write_table

# A day whose targets have not come after this many later days is forgotten.
DAYS_AWAITED = 5
_FORMAT_VERSION = 1
_MARKER = "session.json"


class Journal:
    def __init__(self, folder: files.PathLike, model: LiveModel) -> None:
        if files.is_remote(folder):
            raise InputError(f"{folder} is not on this machine, as a state folder must be.")
        self._folder, self._first = Path(folder), model
        self._claim({"format_version": _FORMAT_VERSION, "model": model.digest})
        self._lock = FileLock(self._folder / ".lock", thread_local=False)
        try:
            self._lock.acquire(timeout=2)
        except Timeout:
            raise InputError(f"{folder} is in use by another live session.") from None

    def close(self) -> None:
        self._lock.release()

    def append(self, day: int, version: int, line: str) -> None:
        """Record a message that the session accepted, before it is answered."""
        path = self._folder / f"day_{day}_model_{version}.jsonl"
        is_new = not path.exists()
        with path.open("ab") as file:
            file.write(line.encode() + b"\n")
        if is_new:
            for *_, stale in self._numbered("day")[: -DAYS_AWAITED - 1]:
                stale.unlink()
            self._drop_old_models(version)

    def days(self) -> Iterator[tuple[int, int, list[bytes]]]:
        """Each recorded day in order, the version of the model that served it, and its messages."""
        for day, version, path in self._numbered("day"):
            *lines, unfinished = (text := path.read_bytes()).split(b"\n")
            # A kill can leave half a line, which was never answered.
            os.truncate(path, len(text) - len(unfinished))
            yield day, version, lines

    def save_revealed(self, day: int, rows: pl.DataFrame) -> None:
        write_table(rows, self._folder / f"revealed_{day}.parquet")

    def revealed(self, model: LiveModel) -> Iterator[tuple[int, pl.DataFrame]]:
        """The revealed days that `model` has not learnt from."""
        for day, path in self._numbered("revealed"):
            if day not in model.days:
                yield day, read_snapshots(path).to_frame()

    def save_model(self, model: LiveModel) -> None:
        model.save(self._folder / f"model_{model.version}")
        for day, learnt in self._numbered("revealed"):
            if day in model.days:
                learnt.unlink()

    def model(self, version: int | None = None) -> LiveModel:
        """That version of the model, or else the newest."""
        version = version or max([self._first.version, *(it for it, _ in self._numbered("model"))])
        if version == self._first.version:
            return self._first
        return self._first.reopened(self._folder / f"model_{version}")

    def _drop_old_models(self, serving: int) -> None:
        # Yesterday's stays until today has a whole line, in case a restart has to replay it.
        needed = min([serving, *(version for _, version, _ in self._numbered("day")[-2:])])
        for version, path in self._numbered("model"):
            if version < needed:
                shutil.rmtree(path)

    def _numbered(self, kind: str) -> list[tuple[Any, ...]]:
        """The entries of that kind in order, each as the numbers in its name and then its path."""
        paths = self._folder.glob(f"{kind}_*")
        return sorted((*map(int, path.stem.split("_")[1::2]), path) for path in paths)

    def _claim(self, identity: dict[str, Any]) -> None:
        marker = self._folder / _MARKER
        if marker.is_file():
            if marker.read_text() != json.dumps(identity):
                raise InputError(
                    f"{self._folder} holds the state of another model. Use that, or a new folder."
                )
            return
        if self._folder.is_file() or any(it.name[0] != "." for it in self._folder.glob("*")):
            raise InputError(
                f"{self._folder} is not empty and holds no session. Choose another folder."
            )
        with outputs.atomic_file(marker) as temporary:
            temporary.write_text(json.dumps(identity))
