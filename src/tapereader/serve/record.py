"""The forecasts that were served, as CSV files that `evaluate --forecasts` reads."""

import os
from pathlib import Path

import polars as pl

from tapereader.errors import InputError
from tapereader.io import files, outputs
from tapereader.io.tabular.writing import spreadsheet_safe


class Record:
    """A folder, in which each file is named after the day and the second with which it begins.

    A restart begins a new file, as its options may give other columns. An instant that is answered
    twice is recorded once, as it was first served.
    """

    def __init__(self, folder: files.PathLike) -> None:
        if files.is_remote(folder):
            raise InputError(f"{folder} is not on this machine, as a record's folder must be.")
        self._folder = Path(folder)
        # Refuses now a folder that cannot be written.
        with outputs.scratch(self._folder / "record"):
            pass
        self._undo_unfinished()
        self._day: str | None = None
        self._seconds: set[int] = set()
        self._file: Path | None = None
        self._columns: list[str] = []

    def add(self, day: str, second: int, forecasts: pl.DataFrame) -> None:
        if day != self._day:
            self._undo_unfinished()
            self._day, self._seconds, self._file = day, self._recorded_seconds(day), None
        if second in self._seconds:
            return
        if self._file is None or forecasts.columns != self._columns:
            self._file = self._folder / f"{day}_{second:03}.csv"
            self._columns = forecasts.columns
        try:
            _append(self._file, spreadsheet_safe(forecasts))
        except OSError:
            self._day = None  # so that the next instant first undoes this one
            raise
        self._seconds.add(second)

    def _recorded_seconds(self, day: str) -> set[int]:
        paths = self._folder.glob(f"{day}_[0-9][0-9][0-9].csv")
        texts = (pl.read_csv(path.read_bytes(), infer_schema=False) for path in paths)
        return {int(second) for rows in texts for second in rows["seconds_in_bucket"].unique()}

    def _undo_unfinished(self) -> None:
        for mark in self._folder.glob(".*.csv.*.unfinished"):
            name, _, size = mark.stem[1:].rpartition(".")
            if int(size):
                os.truncate(self._folder / name, int(size))
            else:
                (self._folder / name).unlink(missing_ok=True)
            mark.unlink()


def _append(path: Path, rows: pl.DataFrame) -> None:
    """A kill or a full disk can cut this short. The mark that is left says where to cut back to."""
    size = path.stat().st_size if path.exists() else 0
    mark = path.with_name(f".{path.name}.{size}.unfinished")
    mark.touch()
    with path.open("ab") as file:
        file.write(rows.write_csv(include_header=not size).encode())
    mark.unlink()
