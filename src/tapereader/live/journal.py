"""A live session's state on disk, from which a killed process continues where it stopped.

The folder holds the messages of the days still needed, a file a day; revealed days that no model
has learnt from yet; and refitted models, each with the number of its version.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock, Timeout

from tapereader.auction.model import Fitted
from tapereader.errors import InputError
from tapereader.io import files, model_folder, outputs
from tapereader.live.refitting import DAYS_AWAITED
from tapereader.tables import read_snapshots, write_table

_MARKER = "session.json"


class Journal:
    def __init__(self, folder: files.PathLike, fitted: Fitted) -> None:
        if files.is_remote(folder):
            raise InputError(f"{folder} is not on this machine, as a state folder must be.")
        self._folder, self._first = Path(folder), fitted
        metadata, contents = fitted.to_stored()
        digest = hashlib.sha256(json.dumps(metadata).encode() + b"".join(contents.values()))
        self._claim({"format_version": model_folder.FORMAT_VERSION, "model": digest.hexdigest()})
        self._lock = FileLock(self._folder / ".lock", thread_local=False)
        try:
            self._lock.acquire(timeout=2)
        except Timeout:
            raise InputError(f"{folder} is in use by another live session.") from None

    def close(self) -> None:
        self._lock.release()

    def append(self, day: int, version: int, line: bytes) -> None:
        """Record a message that the session accepted, before it is answered."""
        path = self._folder / f"day_{day}_model_{version}.jsonl"
        is_new = not path.exists()
        with path.open("ab") as file:
            file.write(line.strip() + b"\n")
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

    def revealed(self, fitted: Fitted) -> Iterator[tuple[int, pl.DataFrame]]:
        """The revealed days that `fitted` has not learnt from."""
        for day, path in self._numbered("revealed"):
            if day not in fitted.days:
                yield day, read_snapshots(path).to_frame()

    def save_model(self, fitted: Fitted, identity: dict[str, Any]) -> None:
        metadata, contents = fitted.to_stored()
        path = self._folder / f"model_{fitted.version}"
        model_folder.write_model(path, "auction", identity | metadata, contents)
        for day, learnt in self._numbered("revealed"):
            if day in fitted.days:
                learnt.unlink()

    def model(self, version: int | None = None) -> Fitted:
        """That version of the model, or else the newest."""
        version = version or max([self._first.version, *(it for it, _ in self._numbered("model"))])
        if version == self._first.version:
            return self._first
        own = self._first.space.function
        stored = model_folder.read_model(self._folder / f"model_{version}")
        return Fitted.from_stored(stored, own.function if own else None)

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
