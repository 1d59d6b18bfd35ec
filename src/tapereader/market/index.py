"""The index that targets are measured against."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from tapereader.errors import DataWarning, InputError
from tapereader.io.tabular.chunks import data_name
from tapereader.io.tabular.dates import as_date, read_days
from tapereader.io.tabular.frames import Data
from tapereader.market.rows import AuctionRows
from tapereader.market.symbols import is_path, typed_symbols
from tapereader.market.tickers import ByAnySpelling, Spellings, named
from tapereader.market.weights import member_names, weights_by_date

FEWEST_AT_EQUAL_WEIGHTS = 20
IndexLike: TypeAlias = "Index | Data | Mapping[int, float]"
WeightSource = Literal["file", "column", "regression", "equal", "none"]


@dataclass(frozen=True)
class Index:
    """Weights by the date from which they hold, and where they came from.

    Fixed weights hold from `date.min`. With no weights, the stocks themselves count equally. The
    source "none" asks for raw returns.

    `whole` says that a table holds every member, and `usual_share` how much of the weight its last
    instants hold, which is less than all where former members are still listed.

    With `any_spelling`, a stock finds its weight however its ticker is spelt. `undated` keeps fixed
    weights as they were given, once ticker changes have dated them.
    """

    weights: Mapping[date, Mapping[str, float]]
    source: WeightSource = "file"
    whole: bool = False
    usual_share: float = 1.0
    any_spelling: bool = False
    undated: Mapping[str, float] | None = None

    @classmethod
    def fixed(cls, weights: Mapping[str, float], source: WeightSource = "file") -> Index:
        return cls({date.min: weights}, source)

    @property
    def is_none(self) -> bool:
        return self.source == "none"

    @property
    def is_equal(self) -> bool:
        return self.source == "equal"

    @property
    def is_fixed(self) -> bool:
        return self.weights.keys() <= {date.min}

    @property
    def latest(self) -> Mapping[str, float]:
        return self.weights[max(self.weights)]

    @property
    def members(self) -> frozenset[str]:
        return frozenset().union(*self.weights.values())

    def weights_on(self, day: date) -> Mapping[str, float] | None:
        return self.weights[self._start_for(day)] if self.weights else None

    def listed(self, rows: AuctionRows, unlisted: float = 0.0) -> np.ndarray:
        """Each row's weight in the list that holds on its day."""
        if self.is_fixed:
            return rows.per_stock(self._members_from(date.min), unlisted)
        weights = np.empty(len(rows.day))
        for day in np.unique(rows.day):
            members = self._members_from(self._start_for(as_date(day)))
            np.copyto(weights, rows.per_stock(members, unlisted), where=rows.day == day)
        return weights

    def of_rows(self, rows: AuctionRows) -> np.ndarray:
        """Each row's weight. A stock that is not known to be a member has none."""
        weights = self.listed(rows, 1 / len(self.latest) if self.is_equal or self.is_none else 0.0)
        if self.source == "column":
            stated = rows.numbers("weight")
            return np.where(np.isnan(stated), weights, stated)
        return weights

    def excess(self, rows: AuctionRows, returns: np.ndarray) -> np.ndarray:
        """Each row's return less the index's at the same instant."""
        return returns if self.is_none else returns - rows.instant_mean(returns, self.of_rows(rows))

    def covers(self, symbols: Collection[str] | None) -> bool:
        """Whether the stocks forecast can have weights in it. An outside ETF gives them none."""
        return self.is_equal or bool(self.members & frozenset(symbols or self.members))

    def warn_of_absent(self, stocks: Collection[str], days: Iterable[int], source: str) -> None:
        """Name the members of those `days` that match none of the `stocks` of `source`."""
        if self.source != "file":
            return
        spellings, most = Spellings(stocks), 0.0
        absent: dict[str, float] = {}
        dates = [date.min] if self.is_fixed else map(as_date, days)
        starts = {self._start_for(day) for day in dates if day >= min(self.weights)}
        for members in (self.weights[start] for start in sorted(starts)):
            total = sum(members.values())
            shares = {
                member: weight / total
                for member, weight in members.items()
                if weight and not spellings.find(member)
            }
            absent, most = absent | shares, max(most, sum(shares.values()))
        if absent:
            largest = sorted(absent, key=absent.__getitem__, reverse=True)
            members_named = named([f"{member} ({100 * absent[member]:.3g}%)" for member in largest])
            warnings.warn(
                f"{source} has no stock for {100 * most:.3g}% of the index: {members_named}.",
                DataWarning,
                stacklevel=3,
            )

    def check_size(self, stocks: int, where: str) -> None:
        if self.is_equal and stocks < FEWEST_AT_EQUAL_WEIGHTS:
            raise InputError(
                f"{where} has {stocks} stocks, and an index at equal weights needs "
                f"{FEWEST_AT_EQUAL_WEIGHTS}. Give --index a file of symbols and weights, one "
                'symbol such as QQQ, or "none" for raw returns.'
            )

    def _start_for(self, day: date) -> date:
        if day < min(self.weights):
            raise InputError(
                f"the index has no weights for {day}: they start on {min(self.weights)}."
            )
        return max(start for start in self.weights if start <= day)

    def _members_from(self, start: date) -> Mapping[str, float]:
        if not self.any_spelling:
            return self.weights[start]
        if start not in self._spelt:
            self._spelt[start] = ByAnySpelling(self.weights[start])
        return self._spelt[start]

    @cached_property
    def _spelt(self) -> dict[date, ByAnySpelling]:
        return {}


def read_index(index: IndexLike | None, stocks: Collection[str] | None = None) -> Index:
    """From None, "none", symbols, a dict of weights, or a table of stock, weight and date.

    The members are spelt as a table's `stocks` are, or else as exchanges spell their symbols.
    """
    if isinstance(index, Index):
        return index
    if index is None:
        return Index({}, "equal")
    if isinstance(index, str) and index.lower() == "none":
        return Index({}, "none")
    if isinstance(index, str) and not is_path(index):
        members = member_names(typed_symbols(index), stocks).values()
        return Index({date.min: dict.fromkeys(sorted(members), 1.0)}, any_spelling=True)
    column = "symbol" if stocks is None else "stock_id"
    name, weights = data_name(index), weights_by_date(index, column, stocks)
    if not all(any(members.values()) for members in weights.values()):
        raise InputError(f"{name}: the weights are all zero.")
    if list(weights) == [None]:
        return Index({date.min: weights[None]}, any_spelling=True)
    calendar, days = read_days(weights, lambda _: f"a date in {name}")
    if not calendar.dated:
        raise InputError(f"{name} holds day numbers. Give dates such as 2024-01-31.")
    if len(set(days.values())) < len(days):
        raise InputError(f"{name} spells one date in two ways. Write dates as YYYY-MM-DD.")
    by_date = {as_date(days[written]): members for written, members in weights.items()}
    return Index(by_date, any_spelling=True)
