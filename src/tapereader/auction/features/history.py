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
from tapereader.market.prices import BASIS_POINTS, is_untraded
from tapereader.tables import SnapshotBlock

LONGEST_WINDOW = 20  # days
# Calendar days after which a summary is forgotten: as the day before, and as one of several.
_STALE_AS_YESTERDAY, _STALE_AS_USUAL = 5, 366
# Summaries read the same seconds whatever a model's clock, as a session's models share them.
_STEP, _LAST_SECOND = 10, 540
_LATE_FROM = 290  # the second from which `late_growth` counts
_CLOSING_FROM = 480  # a day that stops before this second has no closing size

WantedSummaries = tuple[tuple[str, int], ...]  # summaries, each with a number of days


class _Grids:
    """A block's columns, with a row for each stock's day and a column for each instant.

    Stale and halted rows are left empty.
    """

    def __init__(self, block: SnapshotBlock) -> None:
        keys = (block.day.astype(np.int64) << 32) + block.stock
        keys, stock_day = np.unique(keys, return_inverse=True)
        self.day, self.stock, self._block = keys >> 32, keys & 0xFFFFFFFF, block
        is_read = (block.second % _STEP == 0) & (block.second <= _LAST_SECOND)
        self._rows = np.flatnonzero(is_read & ~is_untraded(block))
        self._cells = stock_day[self._rows], block.second[self._rows] // _STEP

    def __getitem__(self, name: str) -> np.ndarray:
        grid = np.full((len(self.day), _LAST_SECOND // _STEP + 1), np.nan)
        grid[self._cells] = self._block.numbers(name)[self._rows]
        return grid

    @cached_property
    def closing_size(self) -> np.ndarray:
        return _last(self["matched_size"])


def _mean(grid: np.ndarray) -> np.ndarray:
    return np.nansum(grid, axis=1) / np.count_nonzero(~np.isnan(grid), axis=1)


def _last(grid: np.ndarray) -> np.ndarray:
    """The latest value, for a day that reached the auction's last phase."""
    backwards = grid[:, _CLOSING_FROM // _STEP :][:, ::-1]
    return backwards[np.arange(len(grid)), np.isnan(backwards).argmin(axis=1)]


def _tick(grids: _Grids) -> np.ndarray:
    changes = np.hstack([np.diff(grids["bid_price"]), np.diff(grids["ask_price"])])
    steps = BASIS_POINTS * np.abs(changes)
    # Anything under a twentieth of a basis point is rounding.
    return np.where(steps > 0.05, steps, np.inf).min(axis=1)


# Sizes and the closing price are in dollars, and other prices in basis points.
SUMMARIES: dict[str, Callable[[_Grids], np.ndarray]] = {
    "spread": lambda grids: BASIS_POINTS * _mean(grids["ask_price"] - grids["bid_price"]),
    "tick": _tick,
    "volatility": lambda grids: BASIS_POINTS * _mean(np.abs(np.diff(grids["wap"]))),
    "quoted_size": lambda grids: _mean(grids["bid_size"] + grids["ask_size"]),
    "imbalance_size": lambda grids: _mean(grids["imbalance_size"]),
    "opening_size": lambda grids: grids["matched_size"][:, 0],
    "closing_size": lambda grids: grids.closing_size,
    "growth": lambda grids: grids.closing_size / grids["matched_size"][:, 0],
    "late_growth": lambda grids: grids.closing_size / grids["matched_size"][:, _LATE_FROM // _STEP],
    "closing_price": lambda grids: _last(grids["wap"] * grids["opening_wap"]),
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
        days = {}
        for day in np.unique(grids.day).tolist():
            on_day = grids.day == day
            days[day] = _Day(tuple(names[on_day]), values[:, on_day])
        return cls(days)

    def extended(self, block: SnapshotBlock) -> History:
        """With the summaries of a block of finished days."""
        return self.merged(History.of(block))

    def merged(self, *others: History) -> History:
        """Where two have the same stock's day, the later one's counts."""
        days = dict(self.days)
        for other in others:
            for day, new in other.days.items():
                old = days.get(day, new)
                stocks = tuple(dict.fromkeys([*new.stocks, *old.stocks]))
                only_in_old = _columns(old, stocks[len(new.stocks) :])
                days[day] = _Day(stocks, np.hstack([new.values, only_in_old]))
        return History(dict(sorted(days.items())))

    def latest(self) -> History:
        """Only the days that a later day can read."""
        return History(dict(list(self.days.items())[-LONGEST_WINDOW:]))

    def before(self, day: int, wanted: WantedSummaries, aliases: Aliases) -> Medians:
        """Each wanted summary's median over that many days before `day`, by that day's tickers."""
        known = list(self.days)
        window = known[: bisect_left(known, day)][-LONGEST_WINDOW:]
        window = [earlier for earlier in window if day - earlier <= _STALE_AS_USUAL]
        renamed = []
        for earlier in window:
            stocks, values = self.days[earlier]
            renamed.append(_Day(tuple(aliases.renamed(stocks, earlier, day)), values))
        universes = dict.fromkeys(summaries.stocks for summaries in renamed)
        stocks = tuple(dict.fromkeys(stock for universe in universes for stock in universe))
        medians = np.full((len(wanted), len(stocks) + 1), np.nan)
        if window:
            values = np.stack([_columns(summaries, stocks) for summaries in renamed], axis=-1)
            has_yesterday = day - window[-1] <= _STALE_AS_YESTERDAY
            for length in {days for _, days in wanted if days > 1 or has_yesterday}:
                rows = [row for row, (_, days) in enumerate(wanted) if days == length]
                places = [list(SUMMARIES).index(wanted[row][0]) for row in rows]
                medians[rows, :-1] = _median(values[places, :, -length:])
        return Medians({stock: place for place, stock in enumerate(stocks)}, medians)

    def to_bytes(self) -> bytes:
        days = {
            day: (stocks, values.astype("<f4").tobytes())
            for day, (stocks, values) in self.days.items()
        }
        return msgspec.msgpack.encode((list(SUMMARIES), days))

    @classmethod
    def from_bytes(cls, content: bytes) -> History:
        stored = tuple[list[str], dict[int, tuple[tuple[str, ...], bytes]]]
        names, days = msgspec.msgpack.decode(content, type=stored)
        require(set(names) <= set(SUMMARIES), "its summaries of earlier days are of another kind")
        places = [list(SUMMARIES).index(name) for name in names]
        restored = {}
        for day, (stocks, packed) in sorted(days.items()):
            # A summary that the file does not name is unknown.
            values = np.full((len(SUMMARIES), len(stocks)), np.nan, np.float32)
            values[places] = np.frombuffer(packed, "<f4").reshape(len(names), len(stocks))
            restored[day] = _Day(stocks, values)
        return cls(restored)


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
    ranked = np.sort(values)
    count = np.count_nonzero(~np.isnan(values), axis=-1, keepdims=True)
    below = np.take_along_axis(ranked, (count - 1) // 2, -1)
    above = np.take_along_axis(ranked, count // 2, -1)
    return (below[..., 0].astype(np.float64) + above[..., 0]) / 2
