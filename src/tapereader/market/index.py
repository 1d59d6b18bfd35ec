"""The index that targets are measured against."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

from tapereader.errors import InputError
from tapereader.io.tabular.chunks import data_name
from tapereader.io.tabular.dates import as_date, read_days
from tapereader.market.symbols import is_path, read_symbols, ticker
from tapereader.market.weights import weights_by_date

FEWEST_AT_EQUAL_WEIGHTS = 20


@dataclass(frozen=True)
class Index:
    """Weights by the date from which they hold. With none, the stocks themselves, equally."""

    weights: Mapping[date, Mapping[str, float]]
    is_none: bool = False

    @property
    def is_equal(self) -> bool:
        return not self.weights and not self.is_none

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


def read_index(index: Any) -> Index:
    """From None, "none", symbols, a dict of weights, or a table of symbol, weight and date."""
    if index is None or (isinstance(index, str) and index.lower() == "none"):
        return Index({}, is_none=index is not None)
    if isinstance(index, str) and not is_path(index):
        return Index({date.min: dict.fromkeys(sorted(read_symbols(index) or ()), 1.0)})
    name, weights = data_name(index), weights_by_date(index, "symbol", ticker)
    if not all(any(members.values()) for members in weights.values()):
        raise InputError(f"{name}: the weights are all zero.")
    for symbol in (it for members in weights.values() for it in members):
        if symbol.isalpha() and symbol.islower():
            raise InputError(f"{name} has {symbol}, and exchanges write {symbol.upper()}.")
    if list(weights) == [None]:
        return Index({date.min: weights[None]})
    calendar, days = read_days(weights, lambda _: f"a date in {name}")
    if not calendar.dated:
        raise InputError(f"{name} holds day numbers. Give dates such as 2024-01-31.")
    if len(set(days.values())) < len(days):
        raise InputError(f"{name} spells one date in two ways. Write dates as YYYY-MM-DD.")
    return Index({as_date(days[written]): members for written, members in weights.items()})
