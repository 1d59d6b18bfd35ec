"""Parquet and Feather files through Arrow, a chunk at a time. Importing this loads pyarrow."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.ipc
import pyarrow.parquet

from tapereader.errors import InputError
from tapereader.io import files
from tapereader.runtime.resources import task_cores

_TABLES_WAITING = 2
_ROWS_WORTH_THREADS = 2000


@contextmanager
def opened(path: str, coded: Sequence[str] = ()) -> Iterator[Any]:
    """A `ParquetFile`, any damage to which is an error that names it.

    The text columns among `coded` are read as dictionaries.
    """
    with _undamaged(path, "Parquet") as file:
        about = pyarrow.parquet.read_metadata(file)
        present = [name for name in coded if name in about.schema.names]
        yield pyarrow.parquet.ParquetFile(file, metadata=about, read_dictionary=present)


@contextmanager
def _undamaged(path: str, form: str) -> Iterator[Any]:
    with files.open_binary(path) as file, ExitStack() as stack:
        try:
            if not files.is_remote(path):  # Arrow's own file needs no copy and no GIL
                file = stack.enter_context(pa.OSFile(path))
            yield file
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise InputError(f"{path} is cut short or is not {form}: {error}") from None


@dataclass(frozen=True)
class RowGroups:
    """A file's columns, each group's rows, and a function that reads some, on any thread."""

    names: list[str]
    schema: Any
    sizes: list[int]
    read: Callable[[list[int], list[str] | None], Any]

    def gathered(self, rows: int) -> Iterator[tuple[list[int], int]]:
        """Lists of groups, and their rows: at least that many `rows`, but for the last."""
        groups, count = [], 0
        for group, size in enumerate(self.sizes):
            groups.append(group)
            count += size
            if count >= rows:
                yield groups, count
                groups, count = [], 0
        if groups:
            yield groups, count


def row_groups(path: str, form: str) -> RowGroups:
    groups = _parquet_groups(path) if form == "parquet" else _feather_groups(path)
    for name, count in Counter(groups.names).items():
        if count > 1:
            raise InputError(f"{path} has two columns named {name}.")
    return groups


def _parquet_groups(path: str) -> RowGroups:
    def read(groups: list[int], columns: list[str] | None) -> Any:
        use_threads = about.num_rows > _ROWS_WORTH_THREADS and task_cores() > 1
        with _undamaged(path, "Parquet") as file:
            reader = pyarrow.parquet.ParquetFile(file, metadata=about, pre_buffer=False)
            return _valid(reader.read_row_groups(groups, columns, use_threads))

    with _undamaged(path, "Parquet") as file:
        reader = pyarrow.parquet.ParquetFile(file)
        about = reader.metadata
        sizes = [about.row_group(group).num_rows for group in range(about.num_row_groups)]
        schema = reader.schema_arrow
        return RowGroups(schema.names, schema, sizes, read)


def _feather_groups(path: str) -> RowGroups:
    def read(groups: list[int], columns: list[str] | None) -> Any:
        with _undamaged(path, "Feather") as file:
            table = pa.Table.from_batches(map(pyarrow.ipc.open_file(file).get_batch, groups))
            return _valid(table if columns is None else table.select(columns))

    with _undamaged(path, "Feather") as file:
        reader = pyarrow.ipc.open_file(file)
        sizes = [len(reader.get_batch(group)) for group in range(reader.num_record_batches)]
        return RowGroups(reader.schema.names, reader.schema, sizes, read)


def as_frame(table: Any) -> pl.DataFrame:
    return pl.DataFrame(_valid(table))


def can_join(schemas: Sequence[Any]) -> bool:
    """Not with dictionaries, as each file has its own codes, which may not hold them all."""
    first = schemas[0]
    is_plain = not any(
        pa.types.is_dictionary(kind) or pa.types.is_nested(kind) for kind in first.types
    )
    return is_plain and all(map(first.equals, schemas))


def joined_frame(tables: list[Any], path: str) -> pl.DataFrame:
    """What `RowGroups.read` gave, joined in Arrow because Polars is slow to take each piece."""
    try:
        return pl.DataFrame(pa.concat_tables(tables).combine_chunks() if tables[1:] else tables[0])
    except (pa.ArrowException, UnicodeDecodeError) as error:
        raise InputError(f"{path} has a column that cannot be read: {error}") from None


def _valid(table: Any) -> Any:
    # Polars trusts Arrow data, and would crash on the broken text of a damaged file.
    table.validate(full=True)
    return table.replace_schema_metadata()


def batches(path: str, rows: int, coded: Sequence[str]) -> Iterator[Any]:
    with opened(path, coded) as file:
        yield from file.iter_batches(rows)


def frames(path: str, rows: int) -> Iterator[pl.DataFrame]:
    with opened(path) as file:
        yield from map(as_frame, file.iter_batches(rows))


def write(
    tables: Iterable[Any],
    path: Path,
    group_rows: int,
    footer: Callable[[int], Mapping[bytes, str]] = lambda rows: {},
    encodings: Mapping[str, str] | None = None,
) -> int:
    """Write Arrow tables on a second thread, as it costs more than making them. Gives the rows.

    `encodings` gives some columns one of Parquet's encodings in place of compression.
    """
    encodings = encodings or {}
    rest = iter(tables)
    waiting, rows = deque[Future[None]](), 0
    first = next(rest)
    schema = first.schema
    coded = [field.name for field in schema if pa.types.is_dictionary(field.type)]
    with (
        pyarrow.parquet.ParquetWriter(
            path,
            schema,
            # On measured values, dictionaries and statistics rarely pay, and triple the time.
            use_dictionary=coded
            + [field.name for field in schema if field.type == pa.large_string()],
            write_statistics=[name for name in schema.names if name in ("date", "date_id")],
            column_encoding=dict(encodings) or None,
            compression={name: "none" if name in encodings else "snappy" for name in schema.names}
            if encodings
            else "snappy",
            write_batch_size=1 << 15,
            store_schema=not coded,  # so that dictionaries are read back as plain text
        ) as writer,
        ThreadPoolExecutor(1) as thread,
    ):
        for table in chain([first], rest):
            table = table if table.schema == schema else table.cast(schema)
            waiting.append(thread.submit(writer.write, table, group_rows))
            rows += len(table)
            if len(waiting) > _TABLES_WAITING:
                waiting.popleft().result()
        for written in waiting:
            written.result()
        writer.add_key_value_metadata(footer(rows))
    return rows
