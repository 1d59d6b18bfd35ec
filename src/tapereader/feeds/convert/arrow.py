"""Arrow columns that share NumPy's memory, with text as dictionaries, which are quick to write."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa


def numbers(values: np.ndarray, kind: Any = None) -> Any:
    """An Arrow array without gaps. `pa.array` would import pandas."""
    is_truth = values.dtype == np.bool_
    data = np.packbits(values, bitorder="little") if is_truth else np.ascontiguousarray(values)
    kind = kind or pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, values.size, [None, pa.py_buffer(data)], null_count=0)


def texts(codes: np.ndarray, names: Sequence[str]) -> Any:
    """`codes` are 32-bit positions in `names`."""
    dictionary = pl.Series(names, dtype=pl.String).to_arrow(compat_level=pl.CompatLevel.oldest())
    return pa.DictionaryArray.from_arrays(numbers(codes), dictionary, safe=False)


def table_of(columns: Mapping[str, Any]) -> Any:
    """A table whose columns are declared free of gaps, which are quicker to write."""
    fields = [pa.field(name, column.type, nullable=False) for name, column in columns.items()]
    return pa.Table.from_arrays(list(columns.values()), schema=pa.schema(fields))


def with_constants(table: Any, constants: Mapping[str, str | bool]) -> Any:
    """The table with these columns last. One that it has already keeps its values."""
    for name, value in constants.items():
        if name in table.schema.names:
            column, table = table[name], table.drop_columns(name)
        elif isinstance(value, str):
            column = texts(np.zeros(len(table), np.int32), [value])
        else:
            column = numbers(np.full(len(table), value))
        table = table.append_column(pa.field(name, column.type, nullable=False), column)
    return table
