"""The user's function from a day's rows to new columns."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.io.stored_values import restored
from tapereader.io.tabular.frames import FrameKind, to_polars
from tapereader.market.target import OUTCOMES
from tapereader.tables import Data, SnapshotBlock, Snapshots, read_snapshots
from tapereader.tables.snapshot_layout import KEY, LAYOUT

_DAYS_TRIED = 4


def _visible_rows(block: SnapshotBlock, hidden: tuple[str, ...]) -> pl.DataFrame:
    """What a function sees: never an outcome, and extra columns as numbers where they are."""
    rows = block.frame().drop(hidden, strict=False)
    for cells in rows:
        if cells.name not in LAYOUT and cells.dtype == pl.String:
            try:
                rows = rows.with_columns(pl.Series(cells.name, block.numbers(cells.name)))
            except InputError:
                continue
    return rows


@dataclass(frozen=True)
class DayFunction:
    """The user's `function`, its kind of frame, and the columns that it is denied and makes."""

    function: Callable[[Any], Any]
    kind: FrameKind
    hidden: tuple[str, ...]
    columns: tuple[str, ...] = ()

    @classmethod
    def probed(
        cls, function: Callable[[Any], Any], table: Snapshots, hidden: tuple[str, ...] = OUTCOMES
    ) -> DayFunction:
        """Try `function` on the last day, with its annotated kind of frame or else the table's."""
        if not callable(function):
            raise InputError(f"the feature function is {function!r}, which cannot be called.")
        rows = _visible_rows(table.on_days(table.days[-1:]).block(), hidden)
        first = str(next(iter(inspect.signature(function).parameters.values()), ""))
        named = re.search(r"\b(?:(pandas|pd)|(polars|pl))\.", first)
        kinds = [table.kind, FrameKind("pandas"), FrameKind("polars")]
        failures = []
        for kind in [kinds[named.lastindex or 0]] if named else dict.fromkeys(kinds):
            try:
                return cls(function, kind, hidden, tuple(cls(function, kind, hidden).of_day(rows)))
            except InputError as failure:
                failures.append(failure)
        # An AttributeError most likely only shows that the frame was of the other kind.
        raise min(failures, key=lambda failure: isinstance(failure.__cause__, AttributeError))

    @classmethod
    def given_again(
        cls, wanted: dict[str, Any] | None, function: Callable[[Any], Any] | None, source: str
    ) -> DayFunction | None:
        """`function`, if it is the one of which a model folder has kept `to_dict`."""
        if not wanted:
            if function is not None:
                raise InputError(f"{source} was trained without a feature function.")
            return None
        if function is None or function_name(function) != wanted["name"]:
            raise InputError(
                f"{source} was trained with the feature function {wanted['name']}, and keeps only "
                f"its name. Pass it again: tr.load(path, function={wanted['name']}), or "
                f"--function FILE.py:{wanted['name']}."
            )
        bound = bound_arguments(function)
        if wanted.get("bound", bound) != bound:
            raise InputError(
                f"{source} was trained with {wanted['name']}({wanted['bound']}), and is given "
                f"{wanted['name']}({bound})."
            )
        hidden = restored(tuple[str, ...], wanted["hidden"])
        return cls(function, FrameKind(wanted["takes"]), hidden, tuple(wanted["makes"]))

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "takes": self.kind.library,
            "makes": self.columns,
            "hidden": self.hidden,
            "bound": bound_arguments(self.function),
        }

    @property
    def name(self) -> str:
        return function_name(self.function)

    def visible_rows(self, block: SnapshotBlock) -> pl.DataFrame:
        return _visible_rows(block, self.hidden)

    def of_day(self, rows: pl.DataFrame) -> dict[str, np.ndarray]:
        """The new columns for one day's rows, which are sorted by second and stock."""
        try:
            made = self.function(self.kind.convert(rows))
        except Exception as error:
            asked = [name for name in self.hidden if name in str(error)]
            hint = f" It is never given the {asked[0]}." if asked else ""
            cause = f"{type(error).__name__}: {(str(error).splitlines() or [''])[0]}"
            raise InputError(f"the feature function {self.name} failed: {cause}.{hint}") from error
        frame = self._aligned(made, rows)
        new = {cells.name: cells for cells in frame if cells.name not in rows.columns}
        if not new or (self.columns and set(new) != set(self.columns)):
            raise InputError(
                f"the feature function {self.name} made the new columns {list(new)}; it must make "
                f"{list(self.columns) or 'at least one'}."
            )
        for name, cells in new.items():
            if not (cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null)):
                raise InputError(
                    f"{self.name} made the column {name} of {cells.dtype}, not numbers."
                )
        return {name: cells.cast(pl.Float64).to_numpy() for name, cells in new.items()}

    def of_block(self, block: SnapshotBlock) -> dict[str, np.ndarray]:
        rows = self.visible_rows(block)
        days = [self.of_day(rows[day]) for day in block.day_spans()]
        return {name: np.concatenate([day[name] for day in days]) for name in self.columns}

    def leaks(self, table: Snapshots) -> list[str]:
        """The columns whose earlier values change when later rows are taken away."""
        leaking: set[str] = set()
        places = np.linspace(len(table.days) - 1, 0, _DAYS_TRIED).round().astype(int)
        for turn, day in enumerate(dict.fromkeys(table.days[places])):
            block = table.on_days([day]).block()
            rows = self.visible_rows(block)
            whole = self.of_day(rows)
            # Every instant of one day, and a different few of each other day.
            for end in block.instant_edges[1:-1][turn :: 7 if turn else 1]:
                for name, values in self.of_day(rows.head(end)).items():
                    if not np.allclose(values, whole[name][:end], 1e-7, 0, equal_nan=True):
                        leaking.add(name)
        return [name for name in self.columns if name in leaking]

    def refuse_leaks(self, table: Snapshots) -> None:
        leaks = self.leaks(table)
        if leaks:
            raise InputError(
                f"the feature function {self.name} looks ahead: {', '.join(leaks)} changed when "
                "later rows of the day were taken away. Use only rows up to each instant."
            )

    def _aligned(self, made: Any, rows: pl.DataFrame) -> pl.DataFrame:
        """What the function returned, as a frame in the order of `rows`."""
        if isinstance(made, Mapping):
            made = {str(name): np.asarray(_by_index(cells)) for name, cells in made.items()}
        elif hasattr(made, "to_frame"):
            made = made.to_frame(made.name or self.name)
        elif isinstance(made, np.ndarray) and made.ndim == 1:
            made = {self.name: made}
        frame = to_polars(_by_index(made), f"what {self.name} returned")
        if len(frame) != len(rows):
            raise InputError(f"{self.name} returned {len(frame)} rows for a day of {len(rows)}.")
        key = [name for name in KEY if name != "date_id"]
        if set(key) <= set(frame.columns):
            frame = frame.cast({name: rows[name].dtype for name in key})
            return rows.select(key).join(frame, on=key, how="left", maintain_order="left")
        return frame


def function_name(function: Callable[[Any], Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)


def bound_arguments(function: Callable[[Any], Any]) -> str:
    """What a `functools.partial` holds, as text that is the same in every process."""
    if not isinstance(function, partial):
        return ""
    named = [f"{name}={_constant(value)}" for name, value in sorted(function.keywords.items())]
    return ", ".join([function_name(function.func), *map(_constant, function.args), *named])


def _constant(value: Any) -> str:
    if isinstance(value, Mapping):
        return (
            f"{{{', '.join(sorted(f'{_constant(k)}: {_constant(v)}' for k, v in value.items()))}}}"
        )
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(_constant, value)))}}}"
    if isinstance(value, list | tuple | np.ndarray):
        return f"[{', '.join(map(_constant, value))}]"
    return str(value) if np.isscalar(value) or value is None else function_name(value)


def find_leaks(function: Callable[[Any], Any], table: Data | Snapshots) -> list[str]:
    """The names of the columns of a feature `function` that look ahead.

    The function is run again on days of `table` that are cut short. A column looks ahead if its
    earlier values change.
    """
    snapshots = read_snapshots(table)
    return DayFunction.probed(function, snapshots).leaks(snapshots)


def _by_index(made: Any) -> Any:
    """pandas remembers each row's place in its index, even after sorting or grouping."""
    if FrameKind.of(made).library != "pandas":
        return made
    by_place = made.index.get_level_values(-1)
    if by_place.is_unique and by_place.dtype.kind == "i":
        return made.set_axis(by_place.rename(None)).sort_index()
    return made
