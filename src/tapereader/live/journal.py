"""A live session's state on disk, from which a killed process continues where it stopped.

The folder holds the messages of the latest days, a file a day; older days that a model has yet
to learn; the summaries of finished days; and any orders, a file a day. One model keeps its refits
there too, and each of several has a folder inside it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

import msgspec
import polars as pl
from filelock import FileLock, Timeout

from tapereader.errors import InputError
from tapereader.execution.ledger import Entry
from tapereader.io import files, outputs
from tapereader.live.days import DAYS_AWAITED, SECOND, KeptDay
from tapereader.live.messages import encode, recorded_day
from tapereader.live.model import LiveModel, Summaries
from tapereader.live.model_store import ModelStore
from tapereader.live.state_folder import numbered, read_marker, write_marker
from tapereader.tables import read_snapshots, write_table

_SUMMARIES = "history.msgpack"
_SEVERAL = {"several_models": True}


class Journal:
    def __init__(self, folder: files.PathLike, has_several_models: bool) -> None:
        if files.is_remote(folder):
            raise InputError(f"{folder} is not on this machine, as a state folder must be.")
        self.folder, self._has_several = Path(folder), has_several_models
        self._lengths: dict[Path, int] = {}  # of each file of lines, up to its last recorded line
        marker = read_marker(self.folder)
        if marker is None:
            if self.folder.is_file() or any(self.folder.glob("[!.]*")):
                raise InputError(
                    f"{folder} is not empty and holds no session. Choose another folder."
                )
            write_marker(self.folder, _SEVERAL if has_several_models else {})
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

    def store(self, name: str, model: LiveModel, takes_over: bool = False) -> ModelStore:
        inner = f"for_{quote(name, safe='')}" if self._has_several else ""
        return ModelStore(self.folder / inner, model, takes_over)

    def append(self, day: int, kind: str, rows: pl.DataFrame) -> None:
        """Record a message before the session takes it. One that fails leaves no trace."""
        self._append(self._path(day), encode(kind, rows).encode())

    def remove(self, day: int) -> None:
        self._remove(self._path(day))

    def days(self, count: int, sizes: str) -> list[KeptDay]:
        """The latest days, in order."""
        days: list[KeptDay] = []
        for _, path in reversed(numbered(self.folder, "day")):
            if len(days) == count:
                break
            lines = self._lines(path)
            if lines:
                days.append(recorded_day(lines, sizes))
        return days[::-1]

    def append_entries(self, day: int | None, entries: Sequence[Entry]) -> None:
        """Record all of these or none. A `day` of None is for orders that have none yet."""
        self._append(self._ledger_path(day), msgspec.json.encode(entries))

    def remove_entries(self, day: int | None) -> None:
        self._remove(self._ledger_path(day))

    def ledger_entries(self) -> dict[int | None, list[Entry]]:
        by_day: dict[int | None, list[Entry]] = {}
        for day in [None, *(number for number, _ in numbered(self.folder, "orders"))]:
            path = self._ledger_path(day)
            try:
                for line in self._lines(path) if path.exists() else ():
                    by_day.setdefault(day, []).extend(msgspec.json.decode(line, type=list[Entry]))
            except msgspec.DecodeError as error:
                raise InputError(f"{path} is damaged: {error}.") from None
        return by_day

    def archive(self, unlearnt: Iterable[KeptDay], before: int) -> None:
        """Of the days still to be learnt, keep as tables those whose messages are about to go."""
        wanted = {self.folder / f"revealed_{day.number}.parquet": day for day in unlearnt}
        for path, day in wanted.items():
            if day.number < before and not path.exists():
                write_table(day.block().frame(), path)
        for _, path in numbered(self.folder, "revealed"):
            if path not in wanted:
                path.unlink()

    def forget_oldest(self) -> None:
        for number, _ in numbered(self.folder, "day")[: -DAYS_AWAITED - 1]:
            self.remove(number)

    def unlearnt_days(self) -> Iterator[KeptDay]:
        for _, path in numbered(self.folder, "revealed"):
            block, targets = read_snapshots(path).block(), None
            if block.has("target"):
                targets = block.frame().select(pl.col("stock_id").cast(pl.String), SECOND, "target")
            yield KeptDay(given=(block,), blocks=(block,), outcomes=targets)

    def save_summaries(self, summaries: Summaries) -> None:
        with outputs.atomic_file(self.folder / _SUMMARIES) as temporary:
            temporary.write_bytes(summaries.to_bytes())

    def summaries(self, blank: Summaries) -> Summaries:
        path = self.folder / _SUMMARIES
        try:
            return blank.from_bytes(path.read_bytes()) if path.exists() else blank
        except ValueError as error:
            raise InputError(f"{path} is damaged: {error}.") from None

    def _path(self, day: int) -> Path:
        return self.folder / f"day_{day}.jsonl"

    def _ledger_path(self, day: int | None) -> Path:
        return self.folder / f"orders_{'undated' if day is None else day}.jsonl"

    def _lines(self, path: Path) -> list[bytes]:
        # A kill can leave half a line, which was never answered.
        *lines, _ = path.read_bytes().split(b"\n")
        self._lengths[path] = sum(len(line) + 1 for line in lines)
        return lines

    def _append(self, path: Path, line: bytes) -> None:
        length = self._lengths.get(path, 0)
        with path.open("ab") as file:
            if file.tell() != length:  # an earlier write failed, or was cut short by a kill
                file.truncate(length)
            file.write(line + b"\n")
        self._lengths[path] = length + len(line) + 1

    def _remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        self._lengths.pop(path, None)
