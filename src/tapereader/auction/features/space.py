"""A set of features together with what they learnt from training days."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
import polars as pl

from tapereader.auction.features.custom import (
    DayFunction,
    bound_arguments,
    function_name,
)
from tapereader.auction.features.default import default_features
from tapereader.auction.features.formulas import EARLIER, Formula, Program, column
from tapereader.auction.features.history import History, Medians
from tapereader.auction.features.published import published_features
from tapereader.auction.features.statistics import stock_statistics
from tapereader.auction.index_recovery import find_index
from tapereader.errors import InputError, suggest
from tapereader.io.stored_values import require, restored
from tapereader.io.tabular.chunks import stacked
from tapereader.io.tabular.dates import as_date
from tapereader.io.tabular.frames import FrameKind
from tapereader.market.day_types import DAY_TYPES, day_types
from tapereader.market.index import Index, IndexLike
from tapereader.market.spec import AuctionSpec
from tapereader.market.target import OUTCOMES
from tapereader.runtime.compute import Compute
from tapereader.tables import SnapshotBlock, Snapshots, day_batches
from tapereader.tables.snapshots import KEY

Made = dict[str, np.ndarray]  # the columns that the user's function made
_OWN = "own:"


@dataclass(frozen=True)
class FeatureSet:
    """The published features of some `version`, or the default ones of some `groups`."""

    is_published: bool
    version: int
    groups: tuple[str, ...]


@dataclass(frozen=True)
class FeatureSpace:
    built_in: FeatureSet
    spec: AuctionSpec
    index: Index
    statistics: dict[str, dict[str, float]]
    columns: tuple[str, ...]
    function: DayFunction | None
    history: History = field(default_factory=History)

    @classmethod
    def fitted(
        cls,
        table: Snapshots,
        built_in: FeatureSet,
        compute: Compute,
        index: IndexLike | None = None,
        columns: Sequence[str] = (),
        function: Callable[[Any], Any] | None = None,
        outcomes: tuple[str, ...] = OUTCOMES,
        learns: bool = True,
    ) -> FeatureSpace:
        """`outcomes` are the columns that no feature may read."""
        if built_in.is_published and not learns:
            raise InputError(
                "the published features include each stock's statistics, which would come from "
                "later days too. Name the days to take them from, with fit_on or --fit-until."
            )
        columns = (columns,) if isinstance(columns, str) else tuple(columns)
        for name in columns:
            if name in (*outcomes, *KEY):
                raise InputError(f"{name} cannot be one of your feature columns.")
            if name not in table.columns:
                raise InputError(
                    f"{table.name} has no column {name}. {suggest(name, table.columns)}"
                )
        own = None if function is None else DayFunction.probed(function, table, outcomes)
        if own and (leaks := own.leaks(table)):
            raise InputError(
                f"the feature function {own.name} looks ahead: {', '.join(leaks)} changed when "
                "later rows of the day were taken away. Use only rows up to each instant."
            )
        taken = list(_formulas(built_in)[0])
        for name in (*columns, *(own.columns if own else ())):
            if name in taken:
                raise InputError(f"there is already a feature named {name}. Rename yours.")
            taken.append(name)
        statistics = stock_statistics(table, compute) if built_in.is_published else {}
        return cls(built_in, table.spec, find_index(table, index, learns), statistics, columns, own)

    @property
    def own_names(self) -> tuple[str, ...]:
        return (*self.columns, *(self.function.columns if self.function else ()))

    @cached_property
    def program(self) -> Program:
        return _program(self.built_in, self.own_names, self.spec)

    @property
    def names(self) -> list[str]:
        return self.program.names

    @cached_property
    def directional(self) -> np.ndarray:
        """Which features change sign when buying and selling swap places."""
        return np.isin(self.names, _formulas(self.built_in)[1])

    @property
    def reads_history(self) -> bool:
        return bool(self._summaries_read)

    @cached_property
    def is_of_earlier_days(self) -> np.ndarray:
        """Which features read the summaries of earlier days."""
        formulas = _formulas(self.built_in)[0]
        return np.array([name in formulas and formulas[name].reads_history for name in self.names])

    def seeing(self, table: Snapshots, compute: Compute) -> FeatureSpace:
        """With the table's days in its history, for each of them to read the earlier ones."""
        if not self.reads_history:
            return self
        return replace(
            self, history=self.history.merged(*compute.map(_history_of, day_batches(table)))
        )

    def medians_before(self, day: int) -> Medians:
        return self.history.before(day, list(self._summaries_read.values()))

    def check_columns(self, block: SnapshotBlock) -> None:
        for name in self.columns:
            if not block.has(name):
                raise InputError(f"{block.name} has no column {name}, which the model uses.")

    def made_for(self, block: SnapshotBlock) -> Made:
        return self.function.of_block(block) if self.function else {}

    def matrix(
        self,
        block: SnapshotBlock,
        out: np.ndarray | None = None,
        at: int = 0,
        made: Made | None = None,
    ) -> np.ndarray:
        """The block's features as float32, a row for each. `out` takes them from column `at`.

        `made` spares calling the user's function, if `made_for` has done so already.
        """
        program, edges = self.program, block.instant_edges
        inputs = self._inputs(
            block, self.made_for(block) if made is None else made, self.medians_before
        )
        if out is None:
            out = np.empty((len(self.names), len(block)), np.float32)
        for day in block.day_spans():
            slots, stocks = block.slots(day)
            first, last = np.searchsorted(edges, [day.start, day.stop])
            memory = program.blank_day(stocks)
            program.run(inputs, block.second, edges[first : last + 1], slots, memory, out, at)
        return out

    def next_instant(
        self, block: SnapshotBlock, day: DaySoFar, made: Made | None = None
    ) -> np.ndarray:
        """The features of one instant's rows, which then join `day`.

        `made` stands in for the columns of the user's function.
        """
        rows = day.rows
        if self.function and made is None:
            rows = [stacked([*rows, self.function.visible_rows(block)])]
            made = {name: it[-len(block) :] for name, it in self.function.of_day(rows[0]).items()}
        inputs = self._inputs(block, made or {}, day.medians_before)
        # Nothing can fail from here on, so a refused instant leaves the day as it was.
        day.rows = rows
        slots = day.slots_of(block.stock_names)
        out = np.empty((len(self.names), len(block)), np.float32)
        self.program.run(inputs, block.second, block.instant_edges, slots, day.memory, out)
        return out

    def to_dict(self) -> dict[str, Any]:
        own = self.function
        return {
            "names": self.names,
            "spec": asdict(self.spec),
            "index": _stored_index(self.index),
            "statistics": self.statistics,
            "columns": self.columns,
            "function": own
            and {
                "name": own.name,
                "takes": own.kind.library,
                "makes": own.columns,
                "hidden": own.hidden,
                "bound": bound_arguments(own.function),
            },
        }

    @classmethod
    def from_dict(
        cls, stored: dict[str, Any], built_in: FeatureSet, function: Callable | None, source: str
    ) -> FeatureSpace:
        wanted, own = stored["function"], None
        if wanted and (function is None or function_name(function) != wanted["name"]):
            raise InputError(
                f"{source} was trained with the feature function {wanted['name']}, and keeps only "
                f"its name. Pass it again: tr.load(path, function={wanted['name']}), or "
                f"--function FILE.py:{wanted['name']}."
            )
        if function is not None:
            if not wanted:
                raise InputError(f"{source} was trained without a feature function.")
            bound = bound_arguments(function)
            if wanted.get("bound", bound) != bound:
                raise InputError(
                    f"{source} was trained with {wanted['name']}({wanted['bound']}), and is given "
                    f"{wanted['name']}({bound})."
                )
            hidden = restored(tuple[str, ...], wanted.get("hidden", OUTCOMES))
            own = DayFunction(function, FrameKind(wanted["takes"]), hidden, tuple(wanted["makes"]))
        spec = restored(AuctionSpec, stored.get("spec", {}))
        index, columns = _restored_index(stored["index"]), restored(list[str], stored["columns"])
        statistics = restored(dict[str, dict[str, float]], stored["statistics"])
        space = cls(built_in, spec, index, statistics, tuple(columns), own)
        if space.names != stored["names"]:
            raise InputError(f"{source} uses features that this tapereader does not have.")
        return space

    @cached_property
    def _summaries_read(self) -> dict[int, tuple[str, int]]:
        """By place among the program's inputs: which summary, over how many days."""
        named = (
            name.split(":") if name.startswith(EARLIER) else None for name in self.program.inputs
        )
        return {place: (it[1], int(it[2])) for place, it in enumerate(named) if it}

    def _inputs(
        self, block: SnapshotBlock, made: Made, medians_before: Callable[[int], Medians]
    ) -> np.ndarray:
        self.check_columns(block)
        inputs = np.empty((len(self.program.inputs), len(block)))
        for day in block.day_spans() if self.reads_history else ():
            by_stock = medians_before(int(block.day[day.start])).of_stocks(block.stock_names)
            inputs[list(self._summaries_read), day] = by_stock[:, block.stock[day]]
        for values, name in zip(inputs, self.program.inputs, strict=True):
            if name.startswith(EARLIER):
                continue
            if name.startswith(_OWN):
                own = name.removeprefix(_OWN)
                values[:] = made[own] if own in made else block.numbers(own)
            elif name in self.statistics:
                values[:] = block.per_stock(self.statistics[name])
            elif name == "stock_weights":
                values[:] = self.index.of_rows(block)
            elif name == "seconds_in_bucket":
                values[:] = block.second
            elif name in ("dow", "dom", *DAY_TYPES):
                for day in block.day_spans():
                    values[day] = _place_in_calendar(
                        name, block.calendar.dated, int(block.day[day.start])
                    )
            else:
                values[:] = block.numbers(name)
        return inputs


class DaySoFar:
    """What the step remembers of a live day. It makes room for stocks as they join."""

    def __init__(self, space: FeatureSpace) -> None:
        self._program = space.program
        self.medians_before = cache(space.medians_before)
        self._slots: dict[str, int] = {}
        self.memory = self._program.blank_day(0)
        self.rows: list[pl.DataFrame] = []

    def __len__(self) -> int:
        return len(self._slots)

    def slots_of(self, stocks: list[str]) -> np.ndarray:
        slots = [self._slots.setdefault(stock, len(self._slots)) for stock in stocks]
        if len(self._slots) > (room := self.memory.shape[2]):
            memory = self._program.blank_day(len(self._slots) * 9 // 8 + 8)
            memory[:, :, :room] = self.memory
            self.memory = memory
        return np.array(slots, np.uint32)


def _history_of(batch: Snapshots) -> History:
    return History.of(batch.block())


@lru_cache(maxsize=4096)
def _place_in_calendar(name: str, is_dated: bool, day: int) -> int:
    if not is_dated:
        return {"dow": day % 5, "dom": day % 20}.get(name, 0)
    date = as_date(day)
    return (
        {"dow": date.weekday(), "dom": date.day}[name]
        if name not in DAY_TYPES
        else day_types(date)[name]
    )


def _stored_index(index: Index) -> dict[str, Any]:
    by_date = {} if index.is_fixed else {str(day): it for day, it in index.weights.items()}
    return asdict(index) | {"weights": index.latest, "by_date": by_date}


def _restored_index(stored: dict[str, Any]) -> Index:
    weights = stored.get("by_date") or {str(date.min): stored["weights"]}
    require(all(weights.values()), "the index has no weights")
    return restored(Index, stored | {"weights": weights})


@lru_cache(maxsize=16)
def _formulas(built_in: FeatureSet) -> tuple[dict[str, Formula], list[str]]:
    """The features, and the names of those that have a direction."""
    if built_in.is_published:
        return published_features(built_in.version), []
    directional, even = default_features(built_in.groups)
    return directional | even, list(directional)


@lru_cache(maxsize=16)
def _program(built_in: FeatureSet, own: tuple[str, ...], spec: AuctionSpec) -> Program:
    return Program(_formulas(built_in)[0] | {name: column(_OWN + name) for name in own}, spec)
