"""A set of features together with what they learnt from training days."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
import polars as pl

from tapereader.auction.features.default import default_features
from tapereader.auction.features.formulas import EARLIER, Formula
from tapereader.auction.features.history import History, Medians, WantedSummaries
from tapereader.auction.features.own.daily import DailyLike
from tapereader.auction.features.own.features import (
    Made,
    NamedSteps,
    OwnChoices,
    OwnFeatures,
    own_formulas,
)
from tapereader.auction.features.own.function import DayFunction
from tapereader.auction.features.program import Program
from tapereader.auction.features.published import published_features
from tapereader.auction.features.statistics import stock_statistics
from tapereader.auction.index_recovery import find_index
from tapereader.errors import InputError
from tapereader.io.model_folder import StoredModel
from tapereader.io.stored_values import require, restored
from tapereader.io.tabular.chunks import stacked
from tapereader.io.tabular.dates import Calendar, as_date
from tapereader.market.aliases import AliasesLike
from tapereader.market.day_types import DAY_TYPES, day_types
from tapereader.market.index import Index, IndexLike
from tapereader.market.spec import AuctionSpec
from tapereader.runtime.compute import Compute
from tapereader.tables import SnapshotBlock, Snapshots, day_batches

_HISTORY_FILE = "history.msgpack"

_STOCK_DAYS_KEPT = 50_000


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
    own: OwnFeatures
    history: History = field(default_factory=History)

    @classmethod
    def fitted(
        cls,
        table: Snapshots,
        built_in: FeatureSet,
        compute: Compute,
        index: IndexLike | None,
        choices: OwnChoices,
        outcomes: tuple[str, ...],
        learns: bool,
    ) -> FeatureSpace:
        """`outcomes` are the columns that no feature may read."""
        if built_in.is_published and not learns:
            raise InputError(
                "the published features include each stock's statistics, which would come from "
                "later days too. Name the days to take them from, with fit_on or --fit-until."
            )
        own = OwnFeatures.checked(choices, table, outcomes)
        taken = list(_formulas(built_in, table.spec)[0])
        for name in own.names:
            if name in taken:
                raise InputError(f"there is already a feature named {name}. Rename yours.")
            taken.append(name)
        statistics = stock_statistics(table, compute) if built_in.is_published else {}
        return cls(
            built_in, table.spec, find_index(table, index, learns, own.aliases), statistics, own
        )

    def extended(
        self, daily: DailyLike | None, aliases: AliasesLike | None, calendar: Calendar
    ) -> FeatureSpace:
        """With newer rows of the daily table, and further changes of ticker."""
        own = self.own.extended(daily, aliases, calendar, self.index.members)
        return replace(self, own=own, index=own.aliases.in_index(self.index))

    @property
    def own_names(self) -> tuple[str, ...]:
        return self.own.names

    @property
    def function(self) -> DayFunction | None:
        return self.own.function

    @cached_property
    def program(self) -> Program:
        return _program(self.built_in, self.own.plain, self.own.formulas, self.spec)

    @property
    def names(self) -> list[str]:
        return self.program.names

    @cached_property
    def clock(self) -> int:
        """The place among the features of the row's second."""
        return self.names.index("seconds_in_bucket")

    @cached_property
    def directional(self) -> np.ndarray:
        """Which features change sign when buying and selling swap places."""
        return np.isin(self.names, _formulas(self.built_in, self.spec)[1])

    @property
    def reads_history(self) -> bool:
        return bool(self._summaries_read)

    @cached_property
    def is_of_earlier_days(self) -> np.ndarray:
        """Which of our own features read the summaries of earlier days."""
        formulas = _formulas(self.built_in, self.spec)[0]
        return np.array([name in formulas and formulas[name].reads_history for name in self.names])

    def seeing(self, table: Snapshots, compute: Compute) -> FeatureSpace:
        """With the table's days in its history, for each of them to read the earlier ones."""
        if not self.reads_history:
            return self
        return replace(
            self, history=self.history.merged(*compute.map(_history_of, day_batches(table)))
        )

    def medians_before(self, day: int, wanted: WantedSummaries | None = None) -> Medians:
        """Of the summaries that the features read, unless others are `wanted`."""
        # Training passes over a day many times, and with few stocks this would be a tenth of it.
        medians = self._medians_kept.get((day, wanted))
        if medians is None:
            summaries = wanted or tuple(self._summaries_read.values())
            medians = self.history.before(day, summaries, self.own.aliases)
            if len(self._medians_kept) * len(medians.places) < _STOCK_DAYS_KEPT:
                self._medians_kept[day, wanted] = medians
        return medians

    @cached_property
    def _medians_kept(self) -> dict[tuple[int, WantedSummaries | None], Medians]:
        return {}

    def check_columns(self, block: SnapshotBlock) -> None:
        for name in self.own.table_columns:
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
            memory = program.day_memory(stocks)
            memory.fill(np.nan)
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
            whole_day = self.function.of_day(rows[0])
            made = {name: values[-len(block) :] for name, values in whole_day.items()}
        inputs = self._inputs(block, made or {}, day.medians_before)
        # Nothing can fail from here on, so a refused instant leaves the day as it was.
        day.rows = rows
        slots = day.slots_of(block.stock_names)
        day.reach(int(block.second[0]) // self.spec.step)
        out = np.empty((len(self.names), len(block)), np.float32)
        self.program.run(inputs, block.second, block.instant_edges, slots, day.memory, out)
        return out

    def to_stored(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        own, files = self.own.to_stored()
        if self.reads_history:
            files[_HISTORY_FILE] = self.history.latest().to_bytes()
        entries = {
            "names": self.names,
            "spec": asdict(self.spec),
            "index": _stored_index(self.index),
            "statistics": self.statistics,
        }
        return {"features": entries | own}, files

    @classmethod
    def from_stored(
        cls, stored: StoredModel, built_in: FeatureSet, function: Callable[[Any], Any] | None
    ) -> FeatureSpace:
        about = stored.metadata["features"]
        space = cls(
            built_in,
            restored(AuctionSpec, about["spec"]),
            _restored_index(about["index"]),
            restored(dict[str, dict[str, float]], about["statistics"]),
            OwnFeatures.from_stored(stored, function),
        )
        if space.names != about["names"]:
            raise InputError(f"{stored.path} uses features that this tapereader does not have.")
        if not space.reads_history:
            return space
        return replace(space, history=History.from_bytes(stored.files[_HISTORY_FILE]))

    @cached_property
    def _statistics_by_ticker(self) -> dict[str, dict[str, float]]:
        """Under each ticker that a stock has had."""
        statistics = {}
        for name, values in self.statistics.items():
            under_each_ticker = self.own.aliases.by_date({date.min: values}).values()
            statistics[name] = dict(ChainMap(*map(dict, under_each_ticker)))
        return statistics

    @cached_property
    def _summaries_read(self) -> dict[int, tuple[str, int]]:
        """By place among the program's inputs: which summary, over how many days."""
        read = {}
        for place, name in enumerate(self.program.inputs):
            if name.startswith(EARLIER):
                summary, days = name.removeprefix(EARLIER).split(":")
                read[place] = summary, int(days)
        return read

    def _inputs(
        self, block: SnapshotBlock, made: Made, medians_before: Callable[[int], Medians]
    ) -> np.ndarray:
        self.check_columns(block)
        inputs = np.empty((len(self.program.inputs), len(block)))
        own = self.own.program_inputs(block, made)
        if self.reads_history:
            for day in block.day_spans():
                by_stock = medians_before(int(block.day[day.start])).of_stocks(block.stock_names)
                inputs[list(self._summaries_read), day] = by_stock[:, block.stock[day]]
        for values, name in zip(inputs, self.program.inputs, strict=True):
            if name.startswith(EARLIER):
                continue
            if name in own:
                values[:] = own[name]
            elif name in self.statistics:
                values[:] = block.per_stock(self._statistics_by_ticker[name])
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
        self.memory, self._reached = self._program.day_memory(0), 0
        self.rows: list[pl.DataFrame] = []

    def __len__(self) -> int:
        return len(self._slots)

    def slots_of(self, stocks: list[str]) -> np.ndarray:
        slots = [self._slots.setdefault(stock, len(self._slots)) for stock in stocks]
        room = self.memory.shape[2]
        if len(self._slots) > room:
            memory = self._program.day_memory(len(self._slots) * 9 // 8 + 8)
            memory[: self._reached, :, :room] = self.memory[: self._reached]
            memory[: self._reached, :, room:] = np.nan
            self.memory = memory
        return np.array(slots, np.uint32)

    def reach(self, instant: int) -> None:
        """Blank the memory up to that instant. Blanking a whole day would delay its first."""
        self.memory[self._reached : instant + 1] = np.nan
        self._reached = max(self._reached, instant + 1)


def _history_of(batch: Snapshots) -> History:
    return History.of(batch.block())


@lru_cache(maxsize=4096)
def _place_in_calendar(name: str, is_dated: bool, day: int) -> int:
    if not is_dated:
        return {"dow": day % 5, "dom": day % 20}.get(name, 0)
    when = as_date(day)
    if name in DAY_TYPES:
        return day_types(when)[name]
    return when.weekday() if name == "dow" else when.day


def _stored_index(index: Index) -> dict[str, Any]:
    by_date = {str(day): weights for day, weights in index.weights.items()}
    return asdict(index) | {"weights": index.latest, "by_date": by_date}


def _restored_index(stored: dict[str, Any]) -> Index:
    weights = stored["by_date"]
    require(all(weights.values()), "the index has no weights")
    return restored(Index, stored | {"weights": weights})


@lru_cache(maxsize=16)
def _formulas(built_in: FeatureSet, spec: AuctionSpec) -> tuple[dict[str, Formula], list[str]]:
    """The features, and the names of those that have a direction."""
    if built_in.is_published:
        return published_features(built_in.version), []
    directional, even = default_features(built_in.groups, spec)
    return directional | even, list(directional)


@lru_cache(maxsize=16)
def _program(
    built_in: FeatureSet, plain: tuple[str, ...], formulas: NamedSteps, spec: AuctionSpec
) -> Program:
    return Program(_formulas(built_in, spec)[0] | own_formulas(plain, formulas), spec)
