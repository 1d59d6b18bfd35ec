"""A day's Parquet file: written on a second thread, with a note of ours in its footer.

Writing costs more than converting, so columns go to Arrow without copies, text as dictionaries.
"""

import json
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet

from tapereader import files
from tapereader.errors import InputError

NOTE = b"tapereader"
_BATCHES_WAITING = 3


def numbers(values: np.ndarray, kind: Any = None) -> Any:
    """An Arrow array without gaps. `pa.array` would import pandas."""
    is_truth = values.dtype == np.bool_
    data = np.packbits(values, bitorder="little") if is_truth else np.ascontiguousarray(values)
    kind = kind or pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, values.size, [None, pa.py_buffer(data)], null_count=0)


def texts(codes: np.ndarray, names: Sequence[str]) -> Any:
    dictionary = pl.Series(names, dtype=pl.String).to_arrow(compat_level=pl.CompatLevel.oldest())
    return pa.DictionaryArray.from_arrays(numbers(codes.astype(np.int32)), dictionary, safe=False)


def table_of(columns: Mapping[str, Any]) -> Any:
    """A table whose columns are declared free of gaps, which are quicker to write."""
    schema = pa.schema(pa.field(name, it.type, nullable=False) for name, it in columns.items())
    return pa.Table.from_arrays(list(columns.values()), schema=schema)


def write(
    path: str,
    tables: Iterable[Any],
    constants: Mapping[str, str | bool],
    note: Callable[[int], Mapping[str, Any]],
) -> int:
    """Write tables with some constant columns added, then `note(rows)`. No rows make no file."""
    filled = (_with_constants(table, constants) for table in tables if len(table))
    if (first := next(filled, None)) is None:
        return 0
    rows, waiting = 0, deque[Future[None]]()
    with (
        files.atomic_file(path) as temporary,
        pyarrow.parquet.ParquetWriter(
            temporary,
            first.schema,
            use_dictionary=[it.name for it in first.schema if pa.types.is_dictionary(it.type)],
            write_statistics=False,
            write_batch_size=1 << 15,
            store_schema=False,  # so that dictionaries are read back as plain text
        ) as writer,
        ThreadPoolExecutor(1) as thread,
    ):
        for table in chain([first], filled):
            waiting.append(thread.submit(writer.write_table, table))
            rows += len(table)
            if len(waiting) > _BATCHES_WAITING:
                waiting.popleft().result()
        for written in waiting:
            written.result()
        writer.add_key_value_metadata({NOTE: json.dumps(note(rows))})
    return rows


def read_note(path: str) -> dict[str, Any] | None:
    """The note of a file that `write` made; None for any other file."""
    try:
        with files.open_binary(path) as file:
            return dict(json.loads(pyarrow.parquet.read_metadata(file).metadata[NOTE]))
    except (InputError, KeyError, OSError, TypeError, ValueError):
        return None


def _with_constants(table: Any, constants: Mapping[str, str | bool]) -> Any:
    for name, value in constants.items():
        if isinstance(value, str):
            column = texts(np.zeros(len(table), np.int8), [value])
        else:
            column = numbers(np.full(len(table), value))
        table = table.append_column(pa.field(name, column.type, nullable=False), column)
    return table
