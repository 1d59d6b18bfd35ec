"""Ticker changes, and the one answer to which company a ticker means on a day."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from math import inf
from typing import TypeAlias, TypeVar

from tapereader.errors import InputError
from tapereader.io.tabular.columns import Column
from tapereader.io.tabular.dates import Calendar, as_date, day_number, read_days
from tapereader.io.tabular.frames import Data
from tapereader.io.tabular.small_tables import read_small_table
from tapereader.market.index import Index
from tapereader.market.symbols import Universe
from tapereader.market.tickers import Spellings, plain_ticker

AliasesLike: TypeAlias = "Aliases | Data"
Value = TypeVar("Value")
Moves = Mapping[str, str]
_LAYOUT = {"old": Column("id"), "new": Column("id"), "date": Column("day")}
_OTHER_NAMES = {
    "old": ("old symbol", "old ticker"),
    "new": ("new symbol", "new ticker"),
    "date": ("date_id", "effective date"),
}


@dataclass(frozen=True)
class Aliases:
    """For each day on which some stocks first trade under a new ticker: the new one, by the old.

    A day's changes happen at once, so one stock may take the ticker that another gives up.
    """

    changes: dict[int, dict[str, str]] = field(default_factory=dict)

    @cached_property
    def tickers(self) -> frozenset[str]:
        """Those of any change, old or new."""
        changes = self.changes.values()
        return frozenset(ticker for moves in changes for move in moves.items() for ticker in move)

    def renamed(self, tickers: Iterable[str], since: float, until: float = inf) -> list[str]:
        """What the stocks of day `since` are called on day `until`, or after every change.

        >>> Aliases({5: {"FB": "META"}}).renamed(["AAPL", "FB"], since=4, until=5)
        ['AAPL', 'META']
        """
        return _followed(tickers, self._between(since, until))

    def companies(self, tickers: Iterable[str], day: int | None) -> list[str]:
        """The companies that a list of that `day` means, each by its ticker after every change.

        A ticker means the company that has it on that day, or else the next to take it. Without a
        day, it means the last company to have it. A list never names one company twice.

        >>> reused = Aliases({3: {"META": "METV"}, 5: {"FB": "META"}})
        >>> [reused.companies(["META"], day) for day in (2, 4, None)]
        [['METV'], ['META'], ['META']]
        >>> reused.companies(["FB", "META"], None)
        ['META', 'METV']
        """
        # On the day of a change, a list may still have the old ticker.
        since, until = (-inf, inf) if day is None else (day - 1, day)
        spelt = [self._spellings.find(ticker) or ticker for ticker in tickers]
        return self.renamed(self.formerly(spelt, since, until), since)

    def formerly(self, tickers: Iterable[str], since: float, until: float = inf) -> list[str]:
        """The reverse of `renamed`: what the stocks of day `until` were called on day `since`."""
        changes = reversed(self._between(since, until))
        return _followed(tickers, [{new: old for old, new in moves.items()} for moves in changes])

    def by_date(self, lists: Mapping[date, Mapping[str, Value]]) -> dict[date, Mapping[str, Value]]:
        """Lists of stocks in each day's own tickers: a further list starts when a member's changes.

        A list that holds from `date.min` has no date.
        """
        changes = {as_date(day): moves for day, moves in self.changes.items()}
        dated: dict[date, Mapping[str, Value]] = {}
        members: Mapping[str, Value] = {}
        for day in sorted({*lists, *changes}):
            if day in lists:
                members, number = lists[day], None if day == date.min else day_number(day)
                tickers = self.formerly(self.companies(members, number), day_number(day))
            else:
                tickers = _followed(members, [changes[day]])
            if day in lists or tickers != list(members):
                dated[day] = members = dict(zip(tickers, members.values(), strict=True))
        return dated

    def in_index(self, index: Index) -> Index:
        """The index in each day's tickers. It may have been through some of the changes before."""
        if not self.changes or index.is_equal or index.is_none:
            return index
        if date.min not in index.weights:
            return replace(index, weights=self.by_date(self._without_renamings(index.weights)))
        undated = index.undated or index.latest
        return replace(index, weights=self.by_date({date.min: undated}), undated=undated)

    def in_universe(self, universe: Universe | None) -> Universe | None:
        if universe is None:
            return None
        listed = {day: dict.fromkeys(symbols) for day, symbols in universe.lists.items()}
        lists = {day: frozenset(symbols) for day, symbols in self.by_date(listed).items()}
        return replace(universe, lists=lists)

    def merged(self, other: Aliases) -> Aliases:
        changes = {}
        for day in sorted({*self.changes, *other.changes}):
            changes[day] = self.changes.get(day, {}) | other.changes.get(day, {})
            if day in self.changes and day in other.changes:
                _refuse_twice(changes[day].values(), "the model, with the new changes,", "one day")
        return Aliases(changes)

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self.tickers)

    def _between(self, since: float, until: float) -> list[Moves]:
        return [self.changes[day] for day in sorted(self.changes) if since < day <= until]

    def _without_renamings(
        self, lists: Mapping[date, Mapping[str, float]]
    ) -> dict[date, Mapping[str, float]]:
        """Less the lists that `by_date` added, which would hide a change that came to us later."""
        given: dict[date, Mapping[str, float]] = {}
        before: Mapping[str, float] = {}
        for day, members in sorted(lists.items()):
            moves = self.changes.get(day_number(day), {})
            made = {old: new for old, new in moves.items() if new in members}
            renamed = dict(zip(_followed(before, [made]), before.values(), strict=True))
            if not made or renamed != members:
                given[day] = members
            before = members
        return given


def read_aliases(
    data: AliasesLike | None, calendar: Calendar, stocks: Collection[str] = ()
) -> Aliases:
    """From a table of `old`, `new` and `date`, spelt as the data's `stocks` are."""
    if data is None or isinstance(data, Aliases):
        return data or Aliases()
    table = read_small_table(data, _LAYOUT, _OTHER_NAMES)
    written, days = read_days(table.rows["date"].unique(), lambda _: f"a date in {table.name}")
    calendar.require_like(written, table.name)
    spellings = Spellings(stocks)
    # A ticker that is yet to come is in no data. Where all stocks are plain, so it will be.
    is_plain = bool(stocks) and all(plain_ticker(stock) == stock for stock in stocks)

    def spelt(ticker: str) -> str:
        return spellings.find(ticker) or (plain_ticker(ticker) if is_plain else ticker)

    changes: dict[int, set[tuple[str, str]]] = {}
    for old, new, day in table.rows.iter_rows():
        changes.setdefault(days[day], set()).add((spelt(old), spelt(new)))
    for day, moves in changes.items():
        for tickers in zip(*moves, strict=True):
            _refuse_twice(tickers, table.name, f"day {calendar.text(day)}")
    return Aliases({day: dict(sorted(changes[day])) for day in sorted(changes)})


def _refuse_twice(tickers: Iterable[str], source: str, day: str) -> None:
    twice = sorted(ticker for ticker, count in Counter(tickers).items() if count > 1)
    if twice:
        raise InputError(
            f"{source} has {twice[0]} in two changes of {day}. A ticker may change once a day, "
            "and a merger is not a change of ticker."
        )


def _followed(tickers: Iterable[str], changes: list[Moves]) -> list[str]:
    """A list that has both tickers of a change has two stocks, and keeps them as they are."""
    tickers = list(tickers)
    if not changes:
        return tickers
    first_names = {ticker: ticker for ticker in tickers}
    for moves in changes:
        moving = {old: new for old, new in moves.items() if old in first_names}
        # Where one stock must stay, so must the one that would have taken its ticker.
        for _ in range(len(moving)):
            staying = {new for new in moving.values() if new in first_names} - moving.keys()
            if not staying:
                break
            moving = {old: new for old, new in moving.items() if new not in staying}
        first_names.update({new: first_names.pop(old) for old, new in moving.items()})
    last_names = {first: last for last, first in first_names.items()}
    return [last_names.get(ticker, ticker) for ticker in tickers]
