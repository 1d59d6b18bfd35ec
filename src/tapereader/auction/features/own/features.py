"""All that the user adds to our features, checked together and stored together."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tapereader.auction.features.formulas import GROUP, Formula, column
from tapereader.auction.features.own.daily import DailyLike, DailyTable, DailyValues, group_numbers
from tapereader.auction.features.own.daily_reading import DailyNeeds, name_unmatched, read_daily
from tapereader.auction.features.own.formula_steps import (
    Steps,
    columns_read,
    formula_of,
    groups_read,
    steps_of,
)
from tapereader.auction.features.own.function import DayFunction
from tapereader.errors import InputError, suggest
from tapereader.io.model_folder import StoredModel
from tapereader.io.stored_values import restored
from tapereader.io.tabular.chunks import data_name
from tapereader.io.tabular.dates import Calendar
from tapereader.market.aliases import Aliases, AliasesLike, read_aliases
from tapereader.market.target import OUTCOMES
from tapereader.runtime.progress import log
from tapereader.tables import SnapshotBlock, Snapshots
from tapereader.tables.snapshot_layout import KEY, MARKET

Made = dict[str, np.ndarray]  # the columns that the user's function made
NamedSteps = tuple[tuple[str, Steps], ...]
_OWN = "own:"
_OURS = (*MARKET, "seconds_in_bucket", "stock_weights")
_DAILY_FILE = "daily.parquet"


@dataclass(frozen=True)
class OwnChoices:
    """The user's additions as they were given: `AuctionForecaster`'s parameters of these names."""

    columns: Sequence[str] = ()
    function: Callable[[Any], Any] | None = None
    formulas: Mapping[str, Formula] | None = None
    daily: DailyLike | None = None
    aliases: AliasesLike | None = None

    def table_columns(self) -> list[str] | None:
        """Those that the snapshots may be asked for. None is all, as a function may read any."""
        if self.function is not None:
            return None
        own = OwnFeatures(_names(self.columns), formulas=_named_steps(self.formulas))
        read = (name for _, steps in own.formulas for name in columns_read(steps))
        return [*own.columns, *read, *own.groups]


@dataclass(frozen=True)
class OwnFeatures:
    columns: tuple[str, ...] = ()
    function: DayFunction | None = None
    formulas: NamedSteps = ()
    daily: DailyTable | None = None
    aliases: Aliases = field(default_factory=Aliases)

    @classmethod
    def checked(cls, given: OwnChoices, table: Snapshots, outcomes: tuple[str, ...]) -> OwnFeatures:
        """`outcomes` are the columns that no feature may read."""
        function = None
        if given.function is not None:
            function = DayFunction.probed(given.function, table, outcomes)
            function.refuse_leaks(table)
        stocks = table.stocks.cast(pl.String).to_list()
        aliases = read_aliases(given.aliases, table.calendar, stocks)
        own = cls(_names(given.columns), function, _named_steps(given.formulas), None, aliases)
        if given.daily is not None:
            own = own._with_daily(given.daily, table, stocks)
        own.refuse_reading(outcomes)
        for name in own.table_columns:
            if name not in table.columns:
                choices = [*table.columns, *own._elsewhere]
                raise InputError(f"{table.name} has no column {name}. {suggest(name, choices)}")
        if own.daily:
            own.warn_if_lacking(table.on_days(table.days[-1:]).block())
        return own

    def _with_daily(self, data: DailyLike, table: Snapshots, stocks: list[str]) -> OwnFeatures:
        """Any of `columns` that the snapshots lack choose among the daily table's."""
        chosen = [name for name in self.columns if name not in table.columns]
        numbers = [name for name in self.inputs if name not in table.columns]
        needs = DailyNeeds(chosen, numbers, groups=self.groups)
        daily = read_daily(data, table.calendar, needs, {*stocks, *self.aliases.tickers})
        name_unmatched(daily, stocks, self.aliases, table.name)
        # Text that no formula groups by, such as a company's name, is not needed again.
        unused = sorted(set(daily.columns) - {*daily.numeric, *self.groups})
        if unused:
            log.info("note: no formula groups by the daily text in %s.", ", ".join(unused))
        columns = (name for name in self.columns if name not in chosen or name not in daily.numeric)
        return replace(self, columns=tuple(columns), daily=daily.without(unused))

    @cached_property
    def plain(self) -> tuple[str, ...]:
        """The columns that are features as they stand."""
        made = self.function.columns if self.function else ()
        return (*self.columns, *made, *(self.daily.numeric if self.daily else ()))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (*self.plain, *(name for name, _ in self.formulas))

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The user's columns that are read as numbers, wherever they come from."""
        read = (name for _, steps in self.formulas for name in columns_read(steps))
        return tuple(dict.fromkeys([*self.plain, *(name for name in read if name not in _OURS)]))

    @cached_property
    def groups(self) -> tuple[str, ...]:
        read = (name for _, steps in self.formulas for name in groups_read(steps))
        return tuple(dict.fromkeys(read))

    @cached_property
    def table_columns(self) -> tuple[str, ...]:
        """Those that the snapshots must have."""
        read = (name for name in (*self.inputs, *self.groups) if name not in self._elsewhere)
        return tuple(dict.fromkeys([*self.columns, *read]))

    def extended(
        self,
        daily: DailyLike | None,
        aliases: AliasesLike | None,
        calendar: Calendar,
        stocks: Collection[str] = (),
    ) -> OwnFeatures:
        """With newer rows of the daily table, and further changes of ticker, spelt as `stocks`."""
        changes = read_aliases(aliases, calendar, {*stocks, *self.aliases.tickers})
        own = replace(self, aliases=self.aliases.merged(changes))
        if daily is None:
            return own
        if self.daily is None:
            raise InputError("the model was trained without a daily table.")
        table = self.daily
        texts = [name for name in table.columns if name not in table.numeric]
        needs = DailyNeeds(table.columns, table.numeric, texts)
        newer = read_daily(daily, calendar, needs, table.rows["stock_id"].unique().to_list())
        return replace(own, daily=table.merged(newer, data_name(daily)))

    def refuse_reading(self, outcomes: tuple[str, ...] = OUTCOMES) -> None:
        for name in (*self.inputs, *self.groups):
            if name in (*outcomes, *KEY):
                raise InputError(f"{name} cannot be one of your feature columns, or in a formula.")

    def warn_if_lacking(self, block: SnapshotBlock) -> None:
        if self._daily_values:
            self._daily_values.warn_if_lacking(block)

    def values(self, block: SnapshotBlock, made: Made) -> dict[str, np.ndarray]:
        """Each of `inputs`."""
        found = self.program_inputs(block, made)
        return {name: found[_OWN + name] for name in self.inputs}

    def program_inputs(self, block: SnapshotBlock, made: Made) -> dict[str, np.ndarray]:
        """`inputs` and `groups`, under the names by which `own_formulas` reads them."""
        daily = self._daily_values
        rows = daily.rows_of(block) if daily else None
        found = {}
        for name in self.inputs:
            if daily and name in daily.table.numeric:
                found[_OWN + name] = daily.numbers(name)[rows]
            else:
                found[_OWN + name] = made[name] if name in made else block.numbers(name)
        for name in self.groups:
            if daily and name in daily.table.columns:
                found[GROUP + name] = daily.groups(name)[rows]
            else:
                cells = pl.Series(made[name]) if name in made else block.cells[name]
                found[GROUP + name] = group_numbers(cells)
        return found

    def to_stored(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        entries = {
            "columns": self.columns,
            "function": self.function and self.function.to_dict(),
            "formulas": dict(self.formulas),
            "aliases": {str(day): moves for day, moves in self.aliases.changes.items()},
        }
        return entries, {_DAILY_FILE: self.daily.to_bytes()} if self.daily else {}

    @classmethod
    def from_stored(cls, stored: StoredModel, function: Callable[[Any], Any] | None) -> OwnFeatures:
        about, daily = stored.metadata["features"], stored.files.get(_DAILY_FILE)
        steps = restored(dict[str, Steps], about["formulas"])
        own = cls(
            restored(tuple[str, ...], about["columns"]),
            DayFunction.given_again(about["function"], function, stored.path),
            _named_steps({name: formula_of(own) for name, own in steps.items()}),
            None if daily is None else DailyTable.from_bytes(daily),
            restored(Aliases, {"changes": about["aliases"]}),
        )
        own.refuse_reading()
        return own

    @cached_property
    def _daily_values(self) -> DailyValues | None:
        return DailyValues(self.daily, self.aliases) if self.daily else None

    @cached_property
    def _elsewhere(self) -> tuple[str, ...]:
        """The columns that come from the function or the daily table."""
        made = self.function.columns if self.function else ()
        return (*made, *(self.daily.columns if self.daily else ()))


def own_formulas(plain: tuple[str, ...], formulas: NamedSteps) -> dict[str, Formula]:
    """The user's features. Their columns are kept apart from any input of ours of the same name."""

    def input_named(name: str) -> Formula:
        return column(name if name in _OURS else _OWN + name)

    features = {name: column(_OWN + name) for name in plain}
    return features | {name: formula_of(steps, input_named) for name, steps in formulas}


def _names(columns: Sequence[str]) -> tuple[str, ...]:
    return (columns,) if isinstance(columns, str) else tuple(columns)


def _named_steps(formulas: Mapping[str, Formula] | None) -> NamedSteps:
    if formulas is None:
        return ()
    if not isinstance(formulas, Mapping) or not all(
        isinstance(name, str) and isinstance(value, Formula) for name, value in formulas.items()
    ):
        raise InputError(
            'formulas must name each formula: {"my_idea": tr.column("wap").change(30)}.'
        )
    return tuple((name, steps_of(formula)) for name, formula in formulas.items())
