"""Ticker changes, by which a stock keeps its history and its weight under a new name."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import TypeAlias, TypeVar

from tapereader.errors import InputError
from tapereader.io.tabular.chunks import data_name, read_whole
from tapereader.io.tabular.columns import Column
from tapereader.io.tabular.dates import Calendar, as_date, read_days
from tapereader.io.tabular.frames import Data
from tapereader.io.tabular.ids import id_text
from tapereader.market.index import Index
from tapereader.market.symbols import Universe

AliasesLike: TypeAlias = "Aliases | Data"
Value = TypeVar("Value")
_LAYOUT = {"old": Column("id"), "new": Column("id"), "date": Column("day")}


@dataclass(frozen=True)
class Aliases:
    """For each day on which some stocks first trade under a new ticker: the new one, by the old."""

    changes: dict[int, dict[str, str]] = field(default_factory=dict)

    def renamed(self, tickers: Iterable[str], since: int, until: float = float("inf")) -> list[str]:
        """What the stocks of day `since` are called on day `until`, or after every change.

        >>> Aliases({5: {"FB": "META"}}).renamed(["AAPL", "FB"], since=4, until=5)
        ['AAPL', 'META']
        """
        tickers = list(tickers)
        for day in sorted(self.changes):
            if since < day <= until:
                tickers = _moved(tickers, self.changes[day])
        return tickers

    def by_date(self, lists: Mapping[date, Mapping[str, Value]]) -> dict[date, Mapping[str, Value]]:
        """Dated lists of stocks, with a further list from each day on which a member is renamed.

        A list that holds from `date.min` has no date to tell by, and may use either ticker.
        """
        dated, latest = dict(lists), dict[str, Value]()
        if date.min in dated:
            tickers = list(dated[date.min])
            for _, moves in sorted(self.changes.items(), reverse=True):
                tickers = _moved(tickers, {new: old for old, new in moves.items()})
            dated[date.min] = dict(zip(tickers, dated[date.min].values(), strict=True))
        changes = {as_date(day): moves for day, moves in self.changes.items()}
        for day in sorted({*dated, *changes}):
            if day in dated:
                latest = dict(dated[day])
            if (tickers := _moved(list(latest), changes.get(day, {}))) != list(latest):
                dated[day] = latest = dict(zip(tickers, latest.values(), strict=True))
        return dict(sorted(dated.items()))

    def in_index(self, index: Index) -> Index:
        if not self.changes or index.is_equal or index.is_none:
            return index
        return replace(index, weights=self.by_date(index.weights))

    def in_universe(self, universe: Universe | None) -> Universe | None:
        if universe is None:
            return None
        lists = self.by_date({day: dict.fromkeys(it) for day, it in universe.lists.items()})
        return Universe({day: frozenset(it) for day, it in lists.items()})

    def merged(self, other: Aliases) -> Aliases:
        days = sorted({*self.changes, *other.changes})
        return Aliases({it: self.changes.get(it, {}) | other.changes.get(it, {}) for it in days})


def read_aliases(data: AliasesLike | None, calendar: Calendar) -> Aliases:
    """From a table of `old`, `new` and `date`, for snapshots whose days follow `calendar`."""
    if data is None or isinstance(data, Aliases):
        return data or Aliases()
    name, rows = data_name(data), read_whole(data, _LAYOUT)
    written, days = read_days(rows["date"].unique(), lambda _: f"a date in {name}")
    calendar.require_like(written, name)
    changes: dict[int, dict[str, str]] = {}
    for old, new, day in dict.fromkeys(
        zip(
            id_text(rows["old"]),
            id_text(rows["new"]),
            map(days.__getitem__, rows["date"]),
            strict=True,
        )
    ):
        moves = changes.setdefault(day, {})
        for twice in {old, new} & {*moves, *moves.values()}:
            raise InputError(
                f"{name} has {twice} in two changes of day {calendar.text(day)}. A ticker may "
                "change once a day, and a merger is not a change of ticker."
            )
        moves[old] = new
    return Aliases(dict(sorted(changes.items())))


def _moved(tickers: list[str], moves: Mapping[str, str]) -> list[str]:
    """A list that has both tickers of a change has two stocks, and keeps them as they are."""
    taken = set(tickers)
    return [it if moves.get(it, it) in taken else moves[it] for it in tickers]
