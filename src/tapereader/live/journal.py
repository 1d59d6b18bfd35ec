"""A live session's state on disk, from which a killed process continues where it stopped.

The folder holds the messages of the latest days, a file a day; older days that a model has yet
to learn; and the summaries of finished days. One model keeps its refits there too, and each of
several has a folder inside it.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock, Timeout

from tapereader.errors import InputError
from tapereader.io import files, outputs
from tapereader.live.days import DAYS_AWAITED, KeptDay
from tapereader.live.model import History, LiveModel
from tapereader.runtime.progress import log
from tapereader.tables import read_snapshots, write_table

_MARKER, _HISTORY = "session.json", "history.msgpack"
_FORMAT = {"format_version": 2}
_SEVERAL = _FORMAT | {"several_models": True}


class Journal:
    def __init__(self, folder: files.PathLike, has_several_models: bool) -> None:
        if files.is_remote(folder):
            raise InputError(f"{folder} is not on this machine, as a state folder must be.")
        self.folder, self._has_several = Path(folder), has_several_models
        marker = _read_marker(self.folder)
        if marker is None:
            if self.folder.is_file() or any(it.name[0] != "." for it in self.folder.glob("*")):
                raise InputError(
                    f"{folder} is not empty and holds no session. Choose another folder."
                )
            _write_marker(self.folder, _SEVERAL if has_several_models else _FORMAT)
        elif (marker == _SEVERAL) != has_several_models:
            held = "one model" if has_several_models else "several models"
            raise InputError(f"{folder} holds the state of {held}. Choose another folder.")
        self._lock = FileLock(self.folder / ".lock", thread_local=False)
        try:
            self._lock.acquire(timeout=2)
        except Timeout:
            raise InputError(f"{folder} is in use by another live session.") from None

    @property
    def is_open(self) -> bool:
        return self._lock.is_locked

    def close(self) -> None:
        self._lock.release()

    def store(self, name: str, model: LiveModel) -> ModelStore:
        inner = f"for_{quote(name, safe='')}" if self._has_several else ""
        return ModelStore(self.folder / inner, model)

    def append(self, day: int, line: str) -> None:
        """Record a message that the session accepted, before it is answered."""
        path = self._path(day)
        is_new = not path.exists()
        with path.open("ab") as file:
            file.write(line.encode() + b"\n")
        if is_new:
            for _, forgotten in _numbered(self.folder, "day")[: -DAYS_AWAITED - 1]:
                forgotten.unlink()

    def remove(self, day: int) -> None:
        self._path(day).unlink(missing_ok=True)

    def days(self, count: int) -> Iterator[list[bytes]]:
        """The messages of each of the latest days, in order."""
        for _, path in _numbered(self.folder, "day")[-count:]:
            *lines, unfinished = (text := path.read_bytes()).split(b"\n")
            # A kill can leave half a line, which was never answered.
            os.truncate(path, len(text) - len(unfinished))
            yield lines

    def archive(self, days: Iterable[KeptDay], before: int) -> None:
        """Of the days still to be learnt, keep as tables those whose messages are about to go."""
        wanted = {self.folder / f"revealed_{day.number}.parquet": day for day in days}
        for path, day in wanted.items():
            if day.number < before and not path.exists():
                write_table(day.rows(), path)
        for _, path in _numbered(self.folder, "revealed"):
            if path not in wanted:
                path.unlink()

    def archived(self) -> Iterator[KeptDay]:
        for _, path in _numbered(self.folder, "revealed"):
            block = read_snapshots(path).block()
            day, rows = KeptDay((block,)), block.frame()
            if "target" in rows:
                targets = day.rows().select("stock_id", "seconds_in_bucket", target=rows["target"])
                day = replace(day, outcomes=targets)
            yield day

    def save_history(self, history: History) -> None:
        with outputs.atomic_file(self.folder / _HISTORY) as temporary:
            temporary.write_bytes(history.to_bytes())

    def history(self, blank: History) -> History:
        path = self.folder / _HISTORY
        try:
            return blank.from_bytes(path.read_bytes()) if path.exists() else blank
        except ValueError as error:
            raise InputError(f"{path} is damaged: {error}.") from None

    def _path(self, day: int) -> Path:
        return self.folder / f"day_{day}.jsonl"


class ModelStore:
    """One model's part of the state: its refits, which served which day, and the days refused."""

    def __init__(self, folder: Path, model: LiveModel) -> None:
        self._folder, self._first = folder, model
        # The first release wrote the serving version in the name of the day's messages.
        earlier = [it for it in _numbered(folder, "day") if len(it) == 3]
        marker = _read_marker(folder) or {}
        is_other = marker.get("model", digest := model.digest) != digest
        if is_other and not self._succeeds(marker):
            raise InputError(
                f"{folder} holds the state of another model. Use that model, one that has since "
                "learnt later days, or a new folder."
            )
        for day, version, path in earlier:
            (folder / f"serving_{day}_model_{version}").touch()
            path.rename(folder / f"day_{day}.jsonl")
        if is_other:
            self._supersede()
        identity = _FORMAT | {"model": digest, "target": model.target, "days": list(model.days)}
        if marker != identity:
            _write_marker(folder, identity)

    def newest(self) -> LiveModel:
        versions = [version for version, _ in _numbered(self._folder, "model")]
        return self._model(max([self._first.version, *versions]))

    def serving(self) -> dict[int, LiveModel]:
        """By day, for the last two."""
        return {day: self._model(it) for day, it, _ in _numbered(self._folder, "serving")}

    def refused(self) -> set[int]:
        return {day for day, _ in _numbered(self._folder, "refused")}

    def save(self, model: LiveModel) -> None:
        model.save(self._folder / f"model_{model.version}")

    def discard_after(self, model: LiveModel) -> None:
        for version, path in reversed(_numbered(self._folder, "model")):
            if version > model.version:
                self._remove(path)

    def set_serving(self, models: dict[int, LiveModel]) -> None:
        """Note which model serves each day, and remove the refits that are older than all."""
        self._set_marks("serving", [f"{day}_model_{it.version}" for day, it in models.items()])
        for version, path in _numbered(self._folder, "model"):
            if version < min(it.version for it in models.values()):
                self._remove(path)

    def set_refused(self, days: Collection[int]) -> None:
        self._set_marks("refused", days)

    def _set_marks(self, kind: str, names: Iterable[object]) -> None:
        wanted = {self._folder / f"{kind}_{name}" for name in names}
        present = set(self._folder.glob(f"{kind}_*"))
        for path in wanted - present:
            path.touch()
        for path in present - wanted:
            path.unlink()

    def _model(self, version: int) -> LiveModel:
        if version == self._first.version:
            return self._first
        return self._first.reopened(self._folder / f"model_{version}")

    def _remove(self, model: Path) -> None:
        """In one step, so that a kill leaves no half of a model."""
        with outputs.scratch(model) as hidden:
            model.rename(hidden)

    def _succeeds(self, marker: dict[str, Any]) -> bool:
        """Whether the model has learnt more than the marker's, as after a nightly update."""
        model = self._first
        if "days" not in marker:
            return any(day <= max(model.days) for day, *_ in _numbered(self._folder, "day"))
        has_more = bool(set(model.days) - set(marker["days"]))
        is_as_late = max(model.days) >= max(marker["days"])
        return model.target == marker["target"] and has_more and is_as_late

    def _supersede(self) -> None:
        """The given model takes over from the earlier one and its refits."""
        self._set_marks("serving", ())
        self._set_marks("refused", ())
        kept = self._folder / "superseded_model"
        for version, path in _numbered(self._folder, "model"):
            # The user may have named one of these very folders as the model.
            if version == self._first.version and self._is_first(path):
                continue
            shutil.rmtree(kept, ignore_errors=True)
            path.rename(kept)
        log.info("note: %s continues with the newer model.", self._folder)

    def _is_first(self, path: Path) -> bool:
        return self._first.reopened(path).digest == self._first.digest


def _numbered(folder: Path, kind: str) -> list[tuple[Any, ...]]:
    """The entries of that kind in order, each as the numbers in its name and then its path."""
    paths = folder.glob(f"{kind}_[-0-9]*")
    return sorted((*map(int, path.stem.split("_")[1::2]), path) for path in paths)


def _read_marker(folder: Path) -> dict[str, Any] | None:
    if not (path := folder / _MARKER).is_file():
        return None
    try:
        marker = dict(json.loads(path.read_bytes()))
        is_known = marker["format_version"] <= _FORMAT["format_version"]
    except (KeyError, TypeError, ValueError):
        is_known = False
    if not is_known:
        raise InputError(f"{path} is damaged, or was written by a newer tapereader.")
    return marker


def _write_marker(folder: Path, marker: dict[str, Any]) -> None:
    with outputs.atomic_file(folder / _MARKER) as temporary:
        temporary.write_text(json.dumps(marker))
