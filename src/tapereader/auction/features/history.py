"""Summaries of each stock's days. Day d reads only the days before d, so none can look ahead."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np

from tapereader.io.stored_values import require
from tapereader.market.aliases import Aliases
from tapereader.market.spec import NASDAQ
from tapereader.market.target import BASIS_POINTS
from tapereader.tables import SnapshotBlock

LONGEST_WINDOW = 20  # days
# Calendar days after which a summary is forgotten: as the day before, and as one of several.
_STALE_AS_YESTERDAY, _STALE_AS_USUAL = 5, 366
# Summaries read the contest's rows on any clock, so that they mean the same on all.
_STEP, _INSTANTS = NASDAQ.step, len(NASDAQ.seconds)
_LAST_PHASE = NASDAQ.instants(NASDAQ.rule_changes[-1])
_CUTOFF = NASDAQ.instants(NASDAQ.cutoff)


class _Grids:
    """A block's columns, with a row for each stock's day and a column for each instant."""

    def __init__(self, block: SnapshotBlock) -> None:
        keys = (block.day.astype(np.int64) << 32) + block.stock
        keys, stock_day = np.unique(keys, return_inverse=True)
        self.day, self.stock, self._block = keys >> 32, keys & 0xFFFFFFFF, block
        is_read = (block.second % _STEP == 0) & (block.second <= NASDAQ.last_second)
        self._rows = np.flatnonzero(is_read & ~block.stale)
        self._cells = stock_day[self._rows], block.second[self._rows] // _STEP

    def __getitem__(self, name: str) -> np.ndarray:
        grid = np.full((len(self.day), _INSTANTS), np.nan)
        grid[self._cells] = self._block.numbers(name)[self._rows]
        return grid

    @cached_property
    def closing_size(self) -> np.ndarray:
        return _last(self["matched_size"])


def _mean(grid: np.ndarray) -> np.ndarray:
    return np.nansum(grid, axis=1) / (grid == grid).sum(axis=1)


def _last(grid: np.ndarray) -> np.ndarray:
    """The latest value, for a day that reached the auction's last phase."""
    backwards = grid[:, : _LAST_PHASE - 1 : -1]
    return backwards[np.arange(len(grid)), (backwards == backwards).argmax(axis=1)]


def _tick(grids: _Grids) -> np.ndarray:
    steps = BASIS_POINTS * np.abs(
        np.hstack([np.diff(grids[it]) for it in ("bid_price", "ask_price")])
    )
    # Anything under a twentieth of a basis point is rounding.
    return np.where(steps > 0.05, steps, np.inf).min(axis=1)


# Prices are in basis points and sizes in dollars.
SUMMARIES: dict[str, Callable[[_Grids], np.ndarray]] = {
    "spread": lambda it: BASIS_POINTS * _mean(it["ask_price"] - it["bid_price"]),
    "tick": _tick,
    "volatility": lambda it: BASIS_POINTS * _mean(np.abs(np.diff(it["wap"]))),
    "quoted_size": lambda it: _mean(it["bid_size"] + it["ask_size"]),
    "imbalance_size": lambda it: _mean(it["imbalance_size"]),
    "opening_size": lambda it: it["matched_size"][:, 0],
    "closing_size": lambda it: it.closing_size,
    "growth": lambda it: it.closing_size / it["matched_size"][:, 0],
    "late_growth": lambda it: it.closing_size / it["matched_size"][:, _CUTOFF - 1],
}


class _Day(NamedTuple):
    stocks: tuple[str, ...]
    values: np.ndarray  # float32, with a row for each summary and a column for each stock


@dataclass(frozen=True, eq=False)
class History:
    """Each day's summaries, in order of day. Never changed in place."""

    days: dict[int, _Day] = field(default_factory=dict)

    @classmethod
    def of(cls, block: SnapshotBlock) -> History:
        grids = _Grids(block)
        with np.errstate(all="ignore"):
            values = np.array([summary(grids) for summary in SUMMARIES.values()], np.float32)
        values[~np.isfinite(values)] = np.nan
        names = np.array(block.stock_names, object)[grids.stock]
        own = {int(day): grids.day == day for day in np.unique(grids.day)}
        return cls({day: _Day(tuple(names[it]), values[:, it]) for day, it in own.items()})

    def extended(self, block: SnapshotBlock) -> History:
        """With the summaries of a block of finished days."""
        return self.merged(History.of(block))

    def merged(self, *others: History) -> History:
        """Where two have the same stock's day, the later one's counts."""
        days = dict(self.days)
        for day, new in (item for other in others for item in other.days.items()):
            old = days.get(day, new)
            stocks = tuple(dict.fromkeys([*new.stocks, *old.stocks]))
            absent = _columns(old, stocks[len(new.stocks) :])
            days[day] = _Day(stocks, np.hstack([new.values, absent]))
        return History(dict(sorted(days.items())))

    def latest(self) -> History:
        """Only the days that a later day can read."""
        return History(dict(list(self.days.items())[-LONGEST_WINDOW:]))

    def before(self, day: int, wanted: Sequence[tuple[str, int]], aliases: Aliases) -> Medians:
        """Each wanted summary's median over that many days before `day`, by that day's tickers."""
        known = list(self.days)
        window = known[: bisect_left(known, day)][-LONGEST_WINDOW:]
        window = [it for it in window if day - it <= _STALE_AS_USUAL]
        earlier = [
            _Day(tuple(aliases.renamed(self.days[it].stocks, it, day)), self.days[it].values)
            for it in window
        ]
        lists = dict.fromkeys(it.stocks for it in earlier)
        stocks = tuple(dict.fromkeys(stock for listed in lists for stock in listed))
        medians = np.full((len(wanted), len(stocks) + 1), np.nan)
        if window:
            values = np.stack([_columns(it, stocks) for it in earlier], axis=-1)
            for days in {days for _, days in wanted}:
                if days > 1 or day - window[-1] <= _STALE_AS_YESTERDAY:
                    rows = [row for row, it in enumerate(wanted) if it[1] == days]
                    summaries = [list(SUMMARIES).index(wanted[row][0]) for row in rows]
                    medians[rows, :-1] = _median(values[summaries, :, -days:])
        return Medians({stock: place for place, stock in enumerate(stocks)}, medians)

    def to_bytes(self) -> bytes:
        days = {
            day: (it.stocks, it.values.astype("<f4").tobytes()) for day, it in self.days.items()
        }
        return msgspec.msgpack.encode((list(SUMMARIES), days))

    @classmethod
    def from_bytes(cls, content: bytes) -> History:
        stored = tuple[list[str], dict[int, tuple[tuple[str, ...], bytes]]]
        names, days = msgspec.msgpack.decode(content, type=stored)
        require(names == list(SUMMARIES), "its summaries of earlier days are of another kind")
        return cls(
            {
                day: _Day(stocks, np.frombuffer(values, "<f4").reshape(len(names), len(stocks)))
                for day, (stocks, values) in sorted(days.items())
            }
        )


class Medians(NamedTuple):
    """A row for each summary wanted. The last column is empty, for a stock with no history."""

    places: dict[str, int]
    values: np.ndarray

    def of_stocks(self, stocks: Sequence[str]) -> np.ndarray:
        return self.values[:, [self.places.get(stock, -1) for stock in stocks]]


def _columns(day: _Day, stocks: tuple[str, ...]) -> np.ndarray:
    if stocks == day.stocks:
        return day.values
    places = {stock: place for place, stock in enumerate(day.stocks)}
    padded = np.hstack([day.values, np.full((len(day.values), 1), np.nan, np.float32)])
    return padded[:, [places.get(stock, -1) for stock in stocks]]


def _median(values: np.ndarray) -> np.ndarray:
    """Along the last axis, skipping NaN. NumPy's own is many times slower on short rows."""
    ranked, count = np.sort(values), (values == values).sum(axis=-1, keepdims=True)
    below, above = (np.take_along_axis(ranked, it, -1) for it in ((count - 1) // 2, count // 2))
    return (below[..., 0].astype(np.float64) + above[..., 0]) / 2
