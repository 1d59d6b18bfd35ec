"""How far outcomes fall below and above their forecasts, as learnt from unseen days' errors.

An error is counted in scales, of which `intervals.py` gives each row one. Its quantile is a shape
that all rows of a phase share, times a factor for the stock and one for the size of the imbalance.
Each has a factor for the low side and another for the high side, as a closing size can be far
larger than expected but hardly far smaller.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from tapereader.io.stored_values import require, restored

LEVELS = np.linspace(0, 1, 401)[1:-1]
BANDS = 3  # of imbalance
# A group's own errors count for half when they come from this many days.
DAYS_TO_TRUST = 30
# New days count in full until a shape rests on this many, and then replace old ones.
_DAYS_REMEMBERED = 60
_TAIL = 0.1  # the share of outcomes that the factors keep beyond each side
# How fast that share falls with a factor's logarithm: 0.16 for Laplace's errors, 0.22 for normal.
_TAIL_SLOPE = 0.2
# Where a tail's errors are all zero, no factor changes its share, and one would drift for ever.
_LARGEST_FACTOR = 5
# Laplace's errors of mean size 1 stand in until there are real ones.
_FIRST_SHAPE = np.sign(0.5 - LEVELS) * np.log(2 * np.minimum(LEVELS, 1 - LEVELS))


class Phase(IntEnum):
    """Kinds of rows whose errors have another shape."""

    BEFORE_CUTOFF = 0
    AFTER_CUTOFF = 1
    FROM_EARLIER_DAYS = 2


@dataclass(frozen=True)
class Groups:
    """Each row's phase, its band of imbalance, and its stock as a place in `stocks`."""

    phase: np.ndarray
    band: np.ndarray
    stock: np.ndarray
    stocks: Sequence[str]


@dataclass(frozen=True)
class Errors:
    """Rows' outcomes less their forecasts, in scales, with those rows' days and groups."""

    values: np.ndarray
    day: np.ndarray
    groups: Groups

    @classmethod
    def joined(cls, parts: Sequence[Errors]) -> Errors:
        """The known errors of some parts of one table."""
        columns = [
            (part.values, part.day, part.groups.phase, part.groups.band, part.groups.stock)
            for part in parts
        ]
        values, *keys = map(np.concatenate, zip(*columns, strict=True))
        known = np.isfinite(values)
        day, phase, band, stock = (key[known] for key in keys)
        return cls(values[known], day, Groups(phase, band, stock, parts[0].groups.stocks))


@dataclass(frozen=True)
class Calibration:
    """`shapes` has each phase's quantiles at `LEVELS`, and `days` says how many it rests on.

    `by_band` and `by_stock` hold logarithms of factors, by group, phase and side.
    """

    shapes: np.ndarray
    days: np.ndarray
    by_band: np.ndarray
    by_stock: np.ndarray
    stocks: tuple[str, ...]

    @classmethod
    def blank(cls) -> Calibration:
        phases = len(Phase)
        shapes, days = np.tile(_FIRST_SHAPE, (phases, 1)), np.ones(phases, np.int64)
        return cls(shapes, days, np.zeros((BANDS, phases, 2)), np.zeros((0, phases, 2)), ())

    def shape_at(self, level: float) -> np.ndarray:
        """For each phase, that quantile less the median, which the forecast stands for."""
        return np.array([np.interp(level, LEVELS, shape) for shape in self._centred_shapes])

    def factors(self, groups: Groups) -> np.ndarray:
        """A row for the low side and one for the high side."""
        stock = self._places_of(groups.stocks)[groups.stock]
        by_stock = self._with_new_stock[stock, groups.phase]
        return np.exp(by_stock + self.by_band[groups.band, groups.phase]).T

    def having_seen(self, errors: Errors, symmetric: bool) -> Calibration:
        """After more errors on unseen days. `symmetric` shapes learn each error's negative too."""
        groups = errors.groups
        present = [groups.stocks[stock] for stock in np.unique(groups.stock)]
        stocks = tuple(dict.fromkeys([*self.stocks, *present]))
        by_stock = np.pad(self.by_stock, [(0, len(stocks) - len(self.stocks)), (0, 0), (0, 0)])
        new = replace(self._reshaped(errors, symmetric), stocks=stocks, by_stock=by_stock)
        new = replace(new, by_band=new._corrected(new.by_band, groups.band, errors))
        stock = new._places_of(groups.stocks)[groups.stock]
        return replace(new, by_stock=new._corrected(new.by_stock, stock, errors))

    def to_stored(self) -> dict[str, Any]:
        return {
            "shapes": self.shapes.tolist(),
            "days": self.days.tolist(),
            "by_band": self.by_band.tolist(),
            "by_stock": dict(zip(self.stocks, self.by_stock.tolist(), strict=True)),
        }

    @classmethod
    def from_stored(cls, entry: dict[str, Any]) -> Calibration:
        phases = len(Phase)
        by_stock = restored(dict[str, list[list[float]]], entry["by_stock"])
        calibration = cls(
            np.reshape(restored(list[list[float]], entry["shapes"]), (phases, len(LEVELS))),
            np.reshape(restored(list[int], entry["days"]), phases),
            np.reshape(restored(list[list[list[float]]], entry["by_band"]), (BANDS, phases, 2)),
            np.reshape(list(by_stock.values()), (len(by_stock), phases, 2)),
            tuple(by_stock),
        )
        logs = np.concatenate([calibration.by_band, calibration.by_stock])
        is_sound = (np.diff(calibration.shapes) >= 0).all() and (calibration.days >= 0).all()
        require(is_sound and np.abs(logs).max() < _LARGEST_FACTOR, "the intervals are damaged")
        return calibration

    def _reshaped(self, errors: Errors, symmetric: bool) -> Calibration:
        low, high = self.factors(errors.groups)
        values = errors.values / np.where(errors.values < 0, low, high)
        shapes, days = self.shapes.copy(), self.days.copy()
        for phase in np.unique(errors.groups.phase):
            rows = errors.groups.phase == phase
            own = np.concatenate([values[rows], -values[rows]]) if symmetric else values[rows]
            new_days = len(np.unique(errors.day[rows]))
            share = new_days / (new_days + min(days[phase], _DAYS_REMEMBERED))
            shapes[phase] = _mixed(shapes[phase], np.quantile(own, LEVELS), share)
            days[phase] += new_days
        return replace(self, shapes=shapes, days=days)

    def _corrected(self, logs: np.ndarray, group: np.ndarray, errors: Errors) -> np.ndarray:
        """`logs`, moved toward leaving the right share of each group's errors beyond each side."""
        phase, cells = errors.groups.phase, len(logs) * len(Phase)
        low, high = self.factors(errors.groups)
        is_below = errors.values < low * self.shape_at(_TAIL)[phase]
        is_above = errors.values > high * self.shape_at(1 - _TAIL)[phase]
        cell = group * len(Phase) + phase
        rows = np.maximum(np.bincount(cell, minlength=cells), 1)
        beyond = [np.bincount(cell, side, cells) / rows for side in (is_below, is_above)]
        # A day's rows err together, so days are the evidence.
        cell_days = np.unique(errors.day.astype(np.int64) * cells + cell)
        days = np.bincount(cell_days % cells, minlength=cells)
        steps = days / (days + DAYS_TO_TRUST) * (np.array(beyond) - _TAIL) / _TAIL_SLOPE
        limit = np.log(_LARGEST_FACTOR)
        return (logs + steps.T.reshape(logs.shape)).clip(-limit, limit)

    def _places_of(self, stocks: Sequence[str]) -> np.ndarray:
        """-1 for a stock with no errors yet."""
        places = self._places
        return np.array([places.get(stock, -1) for stock in stocks], np.int64)

    @cached_property
    def _centred_shapes(self) -> list[np.ndarray]:
        return [shape - np.interp(0.5, LEVELS, shape) for shape in self.shapes]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {stock: place for place, stock in enumerate(self.stocks)}

    @cached_property
    def _with_new_stock(self) -> np.ndarray:
        return np.concatenate([self.by_stock, np.zeros((1, len(Phase), 2))])


def _mixed(old: np.ndarray, new: np.ndarray, share: float) -> np.ndarray:
    """The quantiles of a mixture, `share` of which has the quantiles `new`.

    A mean of the two would be too narrow, as it forgets how one day's errors differ from the next.
    """
    points = np.sort(np.concatenate([old, new]))
    below_old, below_new = (np.interp(points, shape, LEVELS, 0, 1) for shape in (old, new))
    mixed = np.interp(LEVELS, (1 - share) * below_old + share * below_new, points)
    return np.maximum.accumulate(mixed)
