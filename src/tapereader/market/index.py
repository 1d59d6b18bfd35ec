"""The index that targets are measured against."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Literal, TypeAlias

import numpy as np

from tapereader.errors import InputError
from tapereader.io.tabular.chunks import data_name
from tapereader.io.tabular.dates import as_date, read_days
from tapereader.io.tabular.frames import Data
from tapereader.market.rows import AuctionRows
from tapereader.market.symbols import is_path, read_symbols, ticker
from tapereader.market.weights import weights_by_date

FEWEST_AT_EQUAL_WEIGHTS = 20
IndexLike: TypeAlias = "Index | Data | Mapping[int, float]"
Source = Literal["file", "column", "regression", "equal", "none"]


@dataclass(frozen=True)
class Index:
    """Weights by the date from which they hold, and where they came from.

    Fixed weights hold from `date.min`. With no weights, the stocks themselves count equally. The
    source "none" asks for raw returns.

    `whole` says that a table holds every member, and `usual_share` how much of the weight its last
    instants hold, which is less than all where former members are still listed.
    """

    weights: Mapping[date, Mapping[str, float]]
    source: Source = "file"
    whole: bool = False
    usual_share: float = 1.0

    @classmethod
    def fixed(cls, weights: Mapping[str, float], source: Source = "file") -> Index:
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
        if not self.weights:
            return None
        if day < min(self.weights):
            raise InputError(
                f"the index has no weights for {day}: they start on {min(self.weights)}."
            )
        return self.weights[max(start for start in self.weights if start <= day)]

    def listed(self, rows: AuctionRows, unlisted: float = 0.0) -> np.ndarray:
        """Each row's weight in the list that holds on its day."""
        if self.is_fixed:
            return rows.per_stock(self.latest, unlisted)
        weights = np.empty(len(rows.day))
        for day in np.unique(rows.day):
            members = self.weights_on(as_date(day)) or {}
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

    def check_size(self, stocks: int, where: str) -> None:
        if self.is_equal and stocks < FEWEST_AT_EQUAL_WEIGHTS:
            raise InputError(
                f"{where} has {stocks} stocks, and an index at equal weights needs "
                f"{FEWEST_AT_EQUAL_WEIGHTS}. Give --index a file of symbols and weights, one "
                'symbol such as QQQ, or "none" for raw returns.'
            )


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
        return Index.fixed(dict.fromkeys(sorted(read_symbols(index) or ()), 1.0))
    column, spelt = ("symbol", ticker) if stocks is None else ("stock_id", str)
    name, weights = data_name(index), weights_by_date(index, column, spelt, stocks)
    if not all(any(members.values()) for members in weights.values()):
        raise InputError(f"{name}: the weights are all zero.")
    _check_letter_case(set().union(*weights.values()), stocks, name)
    if list(weights) == [None]:
        return Index.fixed(weights[None])
    calendar, days = read_days(weights, lambda _: f"a date in {name}")
    if not calendar.dated:
        raise InputError(f"{name} holds day numbers. Give dates such as 2024-01-31.")
    if len(set(days.values())) < len(days):
        raise InputError(f"{name} spells one date in two ways. Write dates as YYYY-MM-DD.")
    return Index({as_date(days[written]): members for written, members in weights.items()})


def _check_letter_case(members: set[str], stocks: Collection[str] | None, name: str) -> None:
    """A member in another case than its stock's would silently drop out of the index."""
    if stocks is None:
        for symbol in sorted(it for it in members if it.isalpha() and it.islower()):
            raise InputError(f"{name} has {symbol}, and exchanges write {symbol.upper()}.")
        return
    unweighted = {stock.casefold(): stock for stock in set(stocks) - members}
    for member in sorted(members - set(stocks)):
        if stock := unweighted.get(member.casefold()):
            raise InputError(f"{name} has {member} and the data has {stock}. Spell them alike.")
