"""Tables to CSV or Parquet, streamed, and whole or not at all."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from tapereader.errors import InputError
from tapereader.io import files, outputs
from tapereader.io.files import PathLike
from tapereader.io.tabular.chunks import CHUNK_ROWS
from tapereader.io.tabular.frames import Rows, to_polars
from tapereader.io.tabular.number_text import unnamed
from tapereader.io.tabular.table_files import PARQUET
from tapereader.runtime.host import refuse_if_forked

SUFFIXES = (*PARQUET, ".csv", ".csv.gz", ".csv.zst", ".tsv")


def is_table_path(path: PathLike) -> bool:
    return str(path).lower().endswith(SUFFIXES)


def check_table_path(path: PathLike) -> None:
    """Refuse a path that `write_table` would refuse. Call it before long work."""
    if not files.is_remote(path) and Path(path).is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if not is_table_path(path):
        raise InputError(f"{path} must end in one of {', '.join(SUFFIXES)}.")


def write_table(frames: Rows | Iterable[pl.DataFrame], path: PathLike) -> int:
    """Write a frame, or Polars frames one after another, and return the number of rows.

    The suffix of `path` chooses the format.
    """
    refuse_if_forked()
    check_table_path(path)
    chunks: Iterator[Any] = iter(
        frames if isinstance(frames, Iterator | list) else [to_polars(frames)]
    )
    name = str(path).lower()
    with outputs.atomic_file(path) as temporary:
        first = next(chunks, None)
        if first is None:
            raise InputError(f"there are no rows to write to {path}.")
        if name.endswith(PARQUET):
            return _write_parquet(first, chunks, temporary)
        return _write_csv(chain([first], chunks), name, temporary)


def _write_parquet(first: pl.DataFrame, rest: Iterator[pl.DataFrame], path: Path) -> int:
    later = list(islice(rest, 1))
    if not later and len(first) <= CHUNK_ROWS:
        # Polars is loaded already, but cannot add to a file, or raise OSError for a full disk.
        content = io.BytesIO()
        first.write_parquet(content, compression="snappy")
        path.write_bytes(content.getbuffer())
        return len(first)
    from tapereader.io.tabular import parquet

    tables = (frame.to_arrow() for frame in chain([first], later, rest))
    return parquet.write(tables, path, CHUNK_ROWS)


def _write_csv(frames: Iterable[pl.DataFrame], name: str, path: Path) -> int:
    rows = 0
    with ExitStack() as stack:
        file: Any = stack.enter_context(path.open("wb"))
        compression: Any = {".gz": "gzip", ".zst": "zstd"}.get(Path(name).suffix, "uncompressed")
        for number, frame in enumerate(frames):
            spreadsheet_safe(frame).write_csv(
                file,
                include_header=number == 0,
                separator="\t" if name.endswith(".tsv") else ",",
                compression=compression,
                check_extension=False,
            )
            rows += len(frame)
    return rows


def spreadsheet_safe(frame: pl.DataFrame) -> pl.DataFrame:
    """Empty cells for NaN, and an apostrophe before text that a spreadsheet would calculate."""
    return pl.DataFrame([_safe_cells(cells) for cells in frame])


def _safe_cells(cells: pl.Series) -> pl.Series:
    name = f"'{cells.name}" if cells.name.startswith(tuple("=+@-\t\r")) else cells.name
    cells = unnamed(cells)
    if cells.dtype in (pl.Float32, pl.Float64):
        cells = cells.fill_nan(None)
    elif cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        escaped = cells.cast(pl.String).str.replace(r"^([=+@\t\r-])", "'$1")
        # A user's column of numbers is text if it came from CSV, and a negative one is no formula.
        cells = escaped.str.replace(r"^'(-(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)$", "$1")
    return cells.alias(name)
