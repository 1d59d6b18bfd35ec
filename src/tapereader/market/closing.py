"""The targets of the closing cross: its price and its size."""

from __future__ import annotations

from typing import Annotated

import numpy as np
from msgspec import Meta, field
from msgspec.structs import replace

from tapereader.market.index import Index
from tapereader.market.prices import (
    BASIS_POINTS,
    mid_in_dollars,
    mid_prices,
    positive,
    returns,
    to_whole_cents,
)
from tapereader.market.rows import AuctionRows
from tapereader.market.spec import CLOSE
from tapereader.market.target import HORIZON, Columns, DayReader, Target, typical_size

_WINDOW = 120  # seconds over which leaving the reference price is judged
_WINDOWS = CLOSE // _WINDOW + 1


class ClosePrice(Target, frozen=True, tag="close_price"):
    """The closing cross's price against the present mid.

    Forecasts start from the reference price if `from_reference`, and otherwise from the mid. They
    stay at that start in the two-minute windows `held`, and end on whole cents if `in_cents`.
    """

    directional = True
    closing = True
    exit = "cross"
    baseline_name = "the reference price"
    from_reference: bool = False
    in_cents: bool = False
    held: tuple[Annotated[int, Meta(ge=0, lt=_WINDOWS)], ...] = ()

    @property
    def description(self) -> str:
        return "the closing price against the mid"

    @property
    def outcome_columns(self) -> tuple[str, ...]:
        return ("cross_price",)

    def stand_ins(self, rows: AuctionRows) -> np.ndarray:
        return rows.numbers("wap") * (1 + rows.numbers("target") / BASIS_POINTS)

    def baseline(self, rows: AuctionRows) -> np.ndarray:
        reference = positive(rows.numbers("reference_price"))
        return np.nan_to_num(BASIS_POINTS * (reference / mid_prices(rows) - 1))

    def start(self, rows: AuctionRows) -> np.ndarray:
        return self.baseline(rows) if self.from_reference else np.zeros(len(rows.day))

    def fitted(self, days: DayReader, index: Index) -> Target:
        closes = whole = 0
        for rows in days():
            cents = 100 * rows.numbers("cross_price") * rows.numbers("opening_wap")
            cents = cents[cents >= 100]
            closes += len(cents)
            # By chance, a tenth of all prices are this near a whole cent.
            whole += int(np.count_nonzero(np.abs(cents - cents.round()) < 0.05))
        return replace(self, from_reference=True, in_cents=whole > closes / 2)

    def judged(self, seconds: np.ndarray, gains: np.ndarray) -> Target:
        by_window = np.bincount(seconds // _WINDOW, gains, minlength=_WINDOWS)
        return replace(self, held=tuple(np.flatnonzero(by_window <= 0).tolist()))

    def forecasts(self, rows: AuctionRows, labels: np.ndarray) -> np.ndarray:
        """The median of a price that moves by cents is a whole cent, not a point between two."""
        start = self.start(rows)
        moves = start + self.scale * labels
        if self.in_cents:
            moves = to_whole_cents(rows, moves)
        is_held = np.zeros(_WINDOWS, bool)
        is_held[list(self.held)] = True
        return np.where(is_held[rows.second // _WINDOW], start, moves)

    def late_noise(self, rows: AuctionRows, index: Index) -> np.ndarray:
        """The whole market's move to the close, and the stock's own after its next minute."""
        outcomes = self.outcomes(rows, index)
        own = index.excess(rows, outcomes)
        early = index.excess(rows, returns(rows, mid_prices(rows), HORIZON))
        return np.nan_to_num(outcomes - np.where(np.isnan(early), own, early))

    def extra_columns(self, rows: AuctionRows, shown: Columns) -> Columns:
        mid = mid_in_dollars(rows)
        return {
            _named("price", name): mid * (1 + moves / BASIS_POINTS) for name, moves in shown.items()
        }

    def _outcomes(self, rows: AuctionRows, index: Index) -> np.ndarray:
        return BASIS_POINTS * (positive(rows.numbers("cross_price")) / mid_prices(rows) - 1)


class CloseSize(Target, frozen=True, tag="close_size"):
    """The logarithm of the closing cross's size in dollars.

    `growth` is the median of that less the logarithm of the matched size, at each second. Where
    nothing is matched, the baseline is the median outcome, `usual`, and a model forecasts from the
    stock's earlier days, with the weights `from_earlier_days`.
    """

    closing = True
    logarithmic = True
    baseline_name = "the matched size with its usual growth"
    growth: dict[int, float] = field(default_factory=dict)
    usual: float = 0.0
    from_earlier_days: dict[str, float] = field(default_factory=dict)

    @property
    def description(self) -> str:
        return "the closing size"

    @property
    def unit(self) -> str:
        return "natural logarithms of dollars"

    @property
    def outcome_columns(self) -> tuple[str, ...]:
        return ("cross_size",)

    def stand_ins(self, rows: AuctionRows) -> np.ndarray:
        return rows.numbers("matched_size")

    def baseline(self, rows: AuctionRows) -> np.ndarray:
        return np.nan_to_num(self.start(rows), nan=self.usual)

    def start(self, rows: AuctionRows) -> np.ndarray:
        growth = np.interp(rows.second, list(self.growth), list(self.growth.values()))
        return self.measured(rows.numbers("matched_size")) + growth

    def fitted(self, days: DayReader, index: Index) -> Target:
        columns = [
            (rows.second, self.outcomes(rows, index), self.measured(rows.numbers("matched_size")))
            for rows in days()
        ]
        second, final, matched = map(np.concatenate, zip(*columns, strict=True))
        known = ~np.isnan(final - matched)
        if not known.any():
            return replace(self, growth={0: 0.0})
        second, growth = second[known], (final - matched)[known]
        medians = {int(at): float(np.median(growth[second == at])) for at in np.unique(second)}
        gaps = growth - np.interp(second, list(medians), list(medians.values()))
        return replace(
            self, growth=medians, usual=float(np.nanmedian(final)), scale=typical_size(gaps)
        )

    def shown(self, outcomes: np.ndarray) -> np.ndarray:
        return np.exp(outcomes)

    def measured(self, shown: np.ndarray) -> np.ndarray:
        return np.log(positive(shown))

    def extra_columns(self, rows: AuctionRows, shown: Columns) -> Columns:
        """In shares, at the present mid."""
        price = mid_in_dollars(rows)
        return {_named("shares", name): dollars / price for name, dollars in shown.items()}

    def _outcomes(self, rows: AuctionRows, index: Index) -> np.ndarray:
        return self.measured(rows.numbers("cross_size"))


def _named(unit: str, column: str) -> str:
    return unit if column == "forecast" else f"{unit}_{column}"
