"""Callers' frames in, and the same kind of frame back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.io.files import PathLike
from tapereader.runtime.host import refuse_if_forked

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

# In quotes, so that neither pandas nor Arrow is loaded to say it.
Frame: TypeAlias = "pl.DataFrame | pd.DataFrame | pa.Table"
Rows: TypeAlias = "Frame | pl.LazyFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]]"
Data: TypeAlias = "PathLike | Rows | Sequence[PathLike] | Sequence[Frame]"


@dataclass(frozen=True)
class FrameKind:
    """The library that a caller's frame came from, and its pandas index. Files count as Polars."""

    library: Literal["polars", "pandas", "pyarrow"] = "polars"
    index: Any = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, data: Any) -> FrameKind:
        packages = {kind.__module__.partition(".")[0] for kind in type(data).__mro__}
        if "pandas" in packages:
            return cls("pandas", data.index)
        return cls("pyarrow" if "pyarrow" in packages else "polars")

    def __reduce__(self) -> tuple[type, tuple[str]]:
        # Only the caller's own process has a use for its index.
        return FrameKind, (self.library,)

    def convert(self, frame: pl.DataFrame, keep_index: bool = False) -> Any:
        """`keep_index` is for a frame that has a row for each of the caller's."""
        if self.library != "pandas":
            return frame.to_arrow() if self.library == "pyarrow" else frame
        rows = frame.to_pandas()
        if keep_index and self.index is not None:
            # pandas will not sort or join by a name that is both a column's and the index's.
            names = [None if name in frame.columns else name for name in self.index.names]
            rows.index = self.index.set_names(names)
        return rows

    def from_matrix(self, columns: np.ndarray, names: list[str]) -> Any:
        """A frame over `columns`, one per name, sharing its memory. NaN marks an empty value."""
        if self.library == "pandas":
            import pandas as pd

            same_rows = self.index is not None and len(self.index) == columns.shape[1]
            return pd.DataFrame(columns.T, self.index if same_rows else None, names, copy=False)
        return self.convert(pl.DataFrame(dict(zip(names, columns, strict=True))))


def to_polars(data: Any, source: str = "the frame") -> pl.DataFrame:
    """A pandas, Polars or Arrow frame, a dict of columns, or a list of dicts."""
    refuse_if_forked()
    if isinstance(data, pl.DataFrame):
        return data
    if isinstance(data, pl.LazyFrame):
        return data.collect()
    if FrameKind.of(data).library == "pandas" and hasattr(data, "columns"):
        return _from_pandas(data, source)
    records = isinstance(data, list) and all(isinstance(row, Mapping) for row in data)
    if not (records or isinstance(data, Mapping) or hasattr(data, "__arrow_c_stream__")):
        raise InputError(
            f"expected a path, or a pandas, Polars or Arrow frame, but got {type(data).__name__}."
        )
    try:
        return pl.DataFrame(data, strict=False, infer_schema_length=None)
    except (pl.exceptions.PolarsError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{source} is not a table: {str(error).splitlines()[0]}") from None


def _from_pandas(frame: Any, source: str) -> pl.DataFrame:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    names = frame.columns.tolist()
    if len(set(names)) < len(names):
        name = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"{source} has two columns named {name}.")
    # pandas looks each column's name up again, which is quickest for numbers.
    columns, numbered = [], frame.set_axis(range(len(names)), axis="columns")
    for name, (_, cells) in zip(names, numbered.items(), strict=True):
        if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iufb":
            columns.append(pl.Series(str(name), cells.to_numpy()))
        else:
            # Objects may mix numbers with text, which the checks can only name as text.
            plain = cells.astype("string") if cells.dtype == object else cells
            columns.append(pl.Series(str(name), plain))
    return pl.DataFrame(columns)
