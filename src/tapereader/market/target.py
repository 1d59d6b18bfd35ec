"""What a model forecasts: how its outcomes are made, their unit, and the baseline to beat."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import ClassVar, Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tapereader.market.index import Index
from tapereader.market.prices import (
    is_untraded,
    mid_prices,
    returns,
)
from tapereader.market.rows import AuctionRows

HORIZON = 60  # seconds, as in the contest
OUTCOMES = ("target", "cross_price", "cross_size")  # columns that are unknown at their instant
# Most of a move that can be forecast happens in its first third, and most of its noise after.
_EARLY_SHARE = 1 / 3

DayReader = Callable[[], Iterable[AuctionRows]]
Columns = dict[str, np.ndarray]


class Target(Struct, frozen=True, kw_only=True, tag_field="kind"):
    """Learners fit labels: each row's outcome less its `start`, divided by `scale`.

    A `directional` target changes sign when buying and selling swap places, and a `relative` one
    sums to zero over the index. A `closing` one has one outcome for all of a stock's day. The
    errors of a `logarithmic` one are ratios, and the forecast of a `binary` one is a mean, where
    any other is a median. `exit` is where a trade on the forecast would end, if it is of a price.
    """

    directional: ClassVar[bool] = False
    relative: ClassVar[bool] = False
    closing: ClassVar[bool] = False
    logarithmic: ClassVar[bool] = False
    binary: ClassVar[bool] = False
    exit: ClassVar[Literal["quotes", "cross"] | None] = None
    baseline_name: ClassVar[str] = "a zero forecast"
    scale: float = 1.0

    @property
    def name(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def description(self) -> str:
        """What is forecast, within a sentence."""
        return self.name

    @property
    def unit(self) -> str:
        """Of outcomes and errors."""
        return "basis points"

    @property
    def forecast_unit(self) -> str:
        """Of forecasts as users get them."""
        return "dollars" if self.logarithmic else self.unit

    @property
    def basis_point(self) -> float:
        """One basis point in that unit, for a forecast of a price."""
        return 1.0

    @property
    def horizon(self) -> int | None:
        """The seconds from a row to its outcome, if those are fixed."""
        return None

    @property
    def stated(self) -> float | None:
        """One basis point as the column `target` writes it, if the outcomes build on that move."""
        return None

    @property
    def outcome_columns(self) -> tuple[str, ...]:
        """The columns, unknown at a row's instant, that its outcome is read from."""
        return ()

    @property
    def required_columns(self) -> tuple[str, ...]:
        """The columns without which a table has no outcomes."""
        return self.outcome_columns

    def uses_index(self, columns: Collection[str]) -> bool:
        """Whether the outcomes of a table with these columns are worked out with index weights."""
        return False

    @property
    def outcome_source(self) -> str:
        """Where outcomes come from, unless they use the index."""
        if self.outcome_columns:
            return f"read from the table's column {self.outcome_columns[0]}"
        return "worked out from the table's rows"

    def stand_ins(self, rows: AuctionRows) -> np.ndarray:
        """What people put in the outcome's column for want of a real cross, from the last row."""
        return np.full(len(rows.day), np.nan)

    def outcomes(self, rows: AuctionRows, index: Index) -> np.ndarray:
        """What came to pass for each row, or NaN where that is unknown. Never for features."""
        return np.where(is_untraded(rows), np.nan, self._outcomes(rows, index))

    def baseline(self, rows: AuctionRows) -> np.ndarray:
        """The forecast to beat."""
        return np.zeros(len(rows.day))

    def start(self, rows: AuctionRows) -> np.ndarray:
        """What the learners add to, or NaN where they have nothing to go on."""
        return self.baseline(rows)

    def fitted(self, days: DayReader, index: Index) -> Target:
        """This target, with its scale and baseline learnt from training days."""
        return self

    def judged(self, seconds: np.ndarray, gains: np.ndarray) -> Target:
        """This target, told how much of the baseline's error the learners saved on unseen rows."""
        return self

    def labels(self, rows: AuctionRows, index: Index) -> np.ndarray:
        return (self.outcomes(rows, index) - self.start(rows)) / self.scale

    def late_noise(self, rows: AuctionRows, index: Index) -> np.ndarray:
        """A part of each label that can hardly be forecast, which training may discount."""
        return np.zeros(len(rows.day))

    def forecasts(self, rows: AuctionRows, labels: np.ndarray) -> np.ndarray:
        """Forecasts of the outcomes, from forecasts of the labels."""
        return self.start(rows) + self.scale * labels

    def shown(self, outcomes: np.ndarray) -> np.ndarray:
        """Outcomes or forecasts as users read and write them."""
        return outcomes

    def measured(self, shown: np.ndarray) -> np.ndarray:
        """The inverse of `shown`."""
        return shown

    def extra_columns(self, rows: AuctionRows, shown: Columns) -> Columns:
        """The `forecast` and its quantiles in a desk's unit, for rows with `opening_wap`."""
        return {}

    def _outcomes(self, rows: AuctionRows, index: Index) -> np.ndarray:
        raise NotImplementedError


class Move(Target, frozen=True):
    """A price's move over the horizon, less the index's.

    With `stated`, it builds on the table's own column `target`, which holds the wap move with one
    basis point written as `stated`. That column knows the true index, and the day's last minute.
    It writes no move at all as `offset`, such as the 1 of a gross return.
    """

    directional = True
    exit = "quotes"
    horizon: int = HORIZON
    stated: float | None = 1.0
    offset: float = 0.0

    @property
    def description(self) -> str:
        return f"the {self.name}'s move over the next {self.horizon} s"

    @property
    def basis_point(self) -> float:
        return self.scale

    @property
    def outcome_columns(self) -> tuple[str, ...]:
        return ("target",) if self.stated else ()

    @property
    def required_columns(self) -> tuple[str, ...]:
        return ()

    def uses_index(self, columns: Collection[str]) -> bool:
        return not (self.stated and "target" in columns)

    @property
    def outcome_source(self) -> str:
        return "the table's own targets"

    def prices(self, rows: AuctionRows) -> np.ndarray:
        raise NotImplementedError

    def late_noise(self, rows: AuctionRows, index: Index) -> np.ndarray:
        early_seconds = 10 * max(1, round(self.horizon * _EARLY_SHARE / 10))
        whole, early = (
            index.excess(rows, returns(rows, self.prices(rows), seconds))
            for seconds in (self.horizon, min(early_seconds, self.horizon))
        )
        return np.nan_to_num(whole - early)

    def _outcomes(self, rows: AuctionRows, index: Index) -> np.ndarray:
        if self.stated and rows.has("target"):
            wap_move = (rows.numbers("target") - self.offset) * (self.scale / self.stated)
            return wap_move + self._beyond_wap(rows)
        return self.scale * index.excess(rows, returns(rows, self.prices(rows), self.horizon))

    def _beyond_wap(self, rows: AuctionRows) -> np.ndarray | float:
        return 0.0


class WapMove(Move, frozen=True, tag="wap"):
    """The contest's target. It is answered in the unit, and with the offset, that it came in."""

    relative = True

    @property
    def unit(self) -> str:
        units = {1: "basis points", 0.01: "percent", 0.0001: "fractions of the price"}
        return units.get(self.scale, f"units of {1 / self.scale:.3g} basis points")

    def prices(self, rows: AuctionRows) -> np.ndarray:
        return rows.numbers("wap")

    def shown(self, outcomes: np.ndarray) -> np.ndarray:
        return outcomes + self.offset

    def measured(self, shown: np.ndarray) -> np.ndarray:
        return shown - self.offset


class MidMove(Move, frozen=True, tag="mid"):
    @property
    def outcome_source(self) -> str:
        return "the table's own targets, plus the mid's return, less the wap's"

    def prices(self, rows: AuctionRows) -> np.ndarray:
        return mid_prices(rows)

    def _beyond_wap(self, rows: AuctionRows) -> np.ndarray:
        mid_move = returns(rows, mid_prices(rows), HORIZON)
        return mid_move - returns(rows, rows.numbers("wap"), HORIZON)


class OwnColumn(Target, frozen=True):
    """Outcomes that the user gives in a column."""

    column: str

    @property
    def name(self) -> str:
        return self.column

    @property
    def description(self) -> str:
        return f"the column {self.column}"

    @property
    def outcome_columns(self) -> tuple[str, ...]:
        return (self.column,)

    def _outcomes(self, rows: AuctionRows, index: Index) -> np.ndarray:
        return rows.numbers(self.column)


class ColumnValue(OwnColumn, frozen=True, tag="column"):
    """Any value of the user's."""

    baseline_name = "the median in training"
    median: float = 0.0

    @property
    def unit(self) -> str:
        return f"the unit of {self.column}"

    def baseline(self, rows: AuctionRows) -> np.ndarray:
        return np.full(len(rows.day), self.median)

    def fitted(self, days: DayReader, index: Index) -> Target:
        values = np.concatenate([self.outcomes(rows, index) for rows in days()])
        known = values[~np.isnan(values)]
        if not len(known):
            return self
        if is_binary(known):
            share = float(known.mean())
            return ColumnChance(column=self.column, share=share, scale=float(known.std()) or 1.0)
        median = float(np.median(known))
        return replace(self, median=median, scale=typical_size(known - median))


class ColumnChance(OwnColumn, frozen=True, tag="chance"):
    """The chance that a column of only 0 and 1 is 1. `share` of the training rows were."""

    binary = True
    baseline_name = "its share in training"
    share: float = 0.5

    @property
    def unit(self) -> str:
        return "probability"

    def baseline(self, rows: AuctionRows) -> np.ndarray:
        return np.full(len(rows.day), self.share)

    def forecasts(self, rows: AuctionRows, labels: np.ndarray) -> np.ndarray:
        return super().forecasts(rows, labels).clip(0, 1)


def is_binary(values: np.ndarray) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def typical_size(gaps: np.ndarray) -> float:
    """The median size of those that are not zero."""
    return float(np.median(np.abs(gaps[gaps != 0]))) if gaps.any() else 1.0
