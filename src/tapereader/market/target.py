"""What a model forecasts: how its outcomes are made, their unit, and the baseline to beat."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import ClassVar, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tapereader.market.index import Index
from tapereader.market.rows import Rows

HORIZON = 60  # seconds, as in the contest
BASIS_POINTS = 10_000
# Most of a move that can be forecast happens in its first 20 s, and most of its noise after.
_EARLY_SECONDS = 20
# A column is the wap move if, once scaled, it typically differs from it by less than this share.
_SAME_MOVE_WITHIN = 0.25
_FEWEST_ROWS = 20
# A move has the sign of the stock's own return at least this much more often than not.
_LEAST_AGREEMENT = 0.15

Days = Callable[[], Iterable[Rows]]


class Target(Struct, frozen=True, kw_only=True, tag_field="kind"):
    """Learners fit labels: each row's outcome less its baseline, divided by `scale`.

    A `directional` target changes sign when buying and selling swap places, and a `relative` one
    sums to zero over the index. Training may use either fact, and assumes nothing else.
    """

    directional: ClassVar[bool] = False
    relative: ClassVar[bool] = False
    scale: float = 1.0

    @property
    def name(self) -> str:
        raise NotImplementedError

    @property
    def unit(self) -> str:
        raise NotImplementedError

    def outcomes(self, rows: Rows, index: Index) -> np.ndarray:
        """What came to pass for each row, or NaN where that is unknown. Never for features."""
        raise NotImplementedError

    def baseline(self, rows: Rows) -> np.ndarray:
        """The forecast to beat."""
        return np.zeros(len(rows.day))

    def fitted(self, days: Days, index: Index) -> Self:
        """This target, with its scale and baseline learnt from training days."""
        return self

    def labels(self, rows: Rows, index: Index) -> np.ndarray:
        return (self.outcomes(rows, index) - self.baseline(rows)) / self.scale

    def late_noise(self, rows: Rows, index: Index) -> np.ndarray:
        """A part of each label that can hardly be forecast, which training may discount."""
        return np.zeros(len(rows.day))

    def forecasts(self, rows: Rows, labels: np.ndarray) -> np.ndarray:
        """Forecasts of the outcomes, from forecasts of the labels."""
        return self.baseline(rows) + self.scale * labels


class WapMove(Target, frozen=True, tag="wap"):
    """The contest's target: the wap's move against the index. `scale` is its size of 1 bp."""

    directional = relative = True
    horizon: int = HORIZON

    @property
    def name(self) -> str:
        return "wap"

    @property
    def unit(self) -> str:
        units = {1: "basis points", 0.01: "percent", 0.0001: "fractions of the price"}
        return units.get(self.scale, f"units of {1 / self.scale:.3g} basis points")

    def outcomes(self, rows: Rows, index: Index) -> np.ndarray:
        if rows.has("target"):
            return rows.numbers("target")
        return self.scale * index.excess(rows, returns(rows, rows.numbers("wap"), self.horizon))

    def late_noise(self, rows: Rows, index: Index) -> np.ndarray:
        wap = rows.numbers("wap")
        whole, early = (
            index.excess(rows, returns(rows, wap, seconds))
            for seconds in (self.horizon, _EARLY_SECONDS)
        )
        return np.nan_to_num(whole - early)


class ColumnValue(Target, frozen=True, tag="column"):
    """Any value of the user's. Its baseline is its median in training."""

    column: str
    median: float = 0.0

    @property
    def name(self) -> str:
        return self.column

    @property
    def unit(self) -> str:
        return f"the unit of {self.column}"

    def outcomes(self, rows: Rows, index: Index) -> np.ndarray:
        return rows.numbers(self.column)

    def baseline(self, rows: Rows) -> np.ndarray:
        return np.full(len(rows.day), self.median)

    def fitted(self, days: Days, index: Index) -> Self:
        values = np.concatenate([self.outcomes(rows, index) for rows in days()])
        if not len(known := values[~np.isnan(values)]):
            return self
        gaps = np.abs(known - np.median(known))
        scale = np.median(gaps[gaps > 0]) if gaps.any() else 1.0
        return replace(self, median=float(np.median(known)), scale=float(scale))


AnyTarget = WapMove | ColumnValue


def returns(rows: Rows, prices: np.ndarray, seconds: int) -> np.ndarray:
    """Each stock's return over the next seconds, in basis points."""
    prices = np.where(prices > 0, prices, np.nan)
    return BASIS_POINTS * (rows.later(prices, seconds) / prices - 1)


def stated_target(rows: Rows) -> AnyTarget | None:
    """What the column `target` holds: the wap move in some unit, or else a value of its own.

    Between two stocks of one instant the index's return drops out, whatever the index was. The
    answer is None where there are too few such pairs to tell.
    """
    stated, own = rows.numbers("target"), returns(rows, rows.numbers("wap"), HORIZON)
    known = ~np.isnan(stated + own)
    instants = np.stack([rows.day[known], rows.second[known]])
    is_pair = ~np.diff(instants).any(axis=0) & (np.diff(own[known]) != 0)
    given, implied = np.diff(stated[known])[is_pair], np.diff(own[known])[is_pair]
    if len(given) < _FEWEST_ROWS:
        return None
    scale = float(np.median(given / implied))
    if np.median(np.abs(given - scale * implied)) >= _SAME_MOVE_WITHIN * np.median(np.abs(given)):
        return ColumnValue(column="target")
    power = math.copysign(10.0 ** round(math.log10(abs(scale))), scale)
    return WapMove(scale=power if math.isclose(scale, power, rel_tol=0.05) else scale)


def likeliest_target(rows: Rows) -> AnyTarget:
    """For one stock alone: the wap move, unless the signs of its `target` say otherwise."""
    stated, own = rows.numbers("target"), returns(rows, rows.numbers("wap"), HORIZON)
    signs = np.sign(stated[np.abs(stated) > 0])
    if len(signs) >= _FEWEST_ROWS and abs(signs.mean()) > 0.5:
        return ColumnValue(column="target")
    if (both := np.abs(stated * own) > 0).sum() < _FEWEST_ROWS:
        return WapMove()
    ratios = stated[both] / own[both]
    if abs(agreement := np.sign(ratios).mean()) < _LEAST_AGREEMENT:
        return ColumnValue(column="target")
    scale = 100.0 ** round(math.log(np.median(np.abs(ratios)), 100))
    return WapMove(scale=math.copysign(scale, agreement))
