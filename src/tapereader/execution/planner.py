"""The planner's one step: what is known at an instant goes in, and child orders come out."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntFlag, auto
from functools import cache

import numpy as np

from tapereader.errors import InputError
from tapereader.execution.market import Outlook, Quotes
from tapereader.execution.sharing import OrderSet
from tapereader.io.tabular.dates import Calendar, as_date
from tapereader.market.extras import HIGHEST_QUANTILE, LOWEST_QUANTILE
from tapereader.market.prices import BASIS_POINTS
from tapereader.market.spec import AuctionSpec
from tapereader.tables.quality import Quality

# With time to spare, an order pays at most this many of the day's mean spreads. That is under the
# half spread which a trade usually costs, so it waits for a tight quote or a helpful forecast.
_PATIENT_PRICE = 0.3
# It pays this much more for each mean quoted size that it must trade per instant. A ladder rises
# by a whole spread per size, but the quotes still to come are about twice as deep as those so far.
_PRICE_OF_HASTE = 0.5
_NEVER = -1


class Fallback(IntFlag):
    """Why an order is not planned in the ordinary way. `FALLBACK_NOTES` says what is done."""

    NO_ROWS = auto()
    HALTED = auto()
    NO_QUOTE = auto()
    OLD_VALUES = auto()
    NO_FORECAST = auto()
    NO_CROSS = auto()


FALLBACK_NOTES = {
    Fallback.NO_ROWS: "no rows for its stock yet: it waits",
    Fallback.HALTED: "halted: it waits",
    Fallback.NO_QUOTE: "quote missing or stale: even slices",
    Fallback.OLD_VALUES: "row missing or stale: the cross is forecast from earlier values",
    Fallback.NO_FORECAST: "no forecast, or a stock unknown to the model: "
    "the cap applies to the shares already matched",
    Fallback.NO_CROSS: "none of it could go to the cross",
}


@cache
def fallback_note(fallbacks: int) -> str | None:
    """
    >>> fallback_note(Fallback.HALTED | Fallback.NO_CROSS), fallback_note(0)
    ('halted: it waits; none of it could go to the cross', None)
    """
    return "; ".join(FALLBACK_NOTES[cause] for cause in Fallback(fallbacks)) or None


@dataclass(frozen=True)
class Limits:
    """An order may pass `max_share` of the cross, unless it has its own, with a chance `risk`."""

    max_share: float = 0.1
    risk: float = 0.1

    def __post_init__(self) -> None:
        if not 0 <= self.max_share <= 1:
            raise InputError(
                f"max_share is {self.max_share:g}; it must be from 0 to 1, as in 0.1 for a tenth."
            )
        if not LOWEST_QUANTILE <= self.risk <= HIGHEST_QUANTILE:
            raise InputError(
                f"risk is {self.risk:g}; it must be from {LOWEST_QUANTILE} to {HIGHEST_QUANTILE}."
            )


def cross_second_of(spec: AuctionSpec, calendar: Calendar, day: int, delay: float) -> int:
    """The second of that day at which shares are sent to the cross, or one that never comes."""
    last = spec.on(as_date(day) if calendar.dated else None).last_before_cutoff(delay)
    return _NEVER if last is None else min(last, spec.last_second)


@dataclass(frozen=True)
class Decision:
    """For each order: the shares to send now, and what the planner made of the instant.

    `expected_in_cross` is what the cross has been sent, or before the cutoff is likely to take.
    `likely_cross` and `low_cross` are the whole cross's size in shares.
    """

    moc: np.ndarray
    market: np.ndarray
    expected_in_cross: np.ndarray
    likely_cross: np.ndarray
    low_cross: np.ndarray
    fallbacks: np.ndarray


class Planner:
    """Plans some orders through a day. Of the market, it keeps only what `watch` has shown it.

    Every array has an entry for each order, and so may `cross_second`.
    """

    def __init__(self, orders: OrderSet, spec: AuctionSpec, cross_second: np.ndarray | int) -> None:
        self._orders, self._spec, self.cross_second = orders, spec, cross_second
        self._quotes_seen, self._spread_sum, self._depth_sum = np.zeros((3, len(orders)))
        self._price, self._matched_shares, self._quality = np.full((3, len(orders)), np.nan)

    def watch(self, quotes: Quotes) -> None:
        """Take note of the next instant."""
        self._quotes_seen += ~np.isnan(quotes.bid)
        self._spread_sum += np.nan_to_num(quotes.spread)
        self._depth_sum += np.nan_to_num(quotes.bid_shares + quotes.ask_shares) / 2
        self._price = _first_known(quotes.mid, _first_known(quotes.reference, self._price))
        self._matched_shares = _first_known(quotes.matched_shares, self._matched_shares)
        self._quality = _first_known(quotes.quality, self._quality)

    @property
    def can_trade(self) -> np.ndarray:
        """Whether each order's stock has had a row, and was not halted in its last."""
        return ~np.isnan(self._quality) & (self._quality != Quality.HALTED)

    def step(
        self, second: int, quotes: Quotes, outlook: Outlook, left: np.ndarray, in_cross: np.ndarray
    ) -> Decision:
        """The child orders of the instant last watched, for orders with these shares `left`."""
        orders, can_trade = self._orders, self.can_trade
        has_forecast = ~np.isnan(outlook.low_cross / self._price)
        # A cross seldom ends below what is already matched.
        likely = _first_known(outlook.likely_cross / self._price, self._matched_shares)
        low = _first_known(outlook.low_cross / self._price, self._matched_shares)
        is_early, is_due = second < self.cross_second, second == self.cross_second
        cross = np.where(is_early, likely, np.where(is_due, low, 0))
        for_cross = orders.within_caps(cross, np.where(can_trade, left, 0), in_cross)
        outside = np.where(can_trade, left - for_cross, 0)
        wanted = self._to_trade(second, quotes, outlook.move, orders.by_side.total(outside))

        expected = in_cross + for_cross
        is_sizing = can_trade & (second <= self.cross_second)
        is_doubtful = quotes.quality >= Quality.MISSING
        is_shut_out = (second >= self.cross_second) & (expected == 0) & (orders.max_share > 0)
        causes = {
            Fallback.NO_ROWS: np.isnan(self._quality),
            Fallback.HALTED: self._quality == Quality.HALTED,
            Fallback.NO_QUOTE: can_trade & np.isnan(quotes.bid),
            Fallback.OLD_VALUES: is_sizing & is_doubtful & has_forecast,
            Fallback.NO_FORECAST: is_sizing & ~has_forecast,
            Fallback.NO_CROSS: is_shut_out,
        }
        fallbacks = np.zeros(len(orders), np.int64)
        for cause, applies in causes.items():
            fallbacks[applies & (left > 0)] |= cause.value
        moc, market = np.where(is_due, for_cross, 0), orders.by_side.share_out(wanted, outside)
        return Decision(moc, market, expected, likely, low, fallbacks)

    def _to_trade(
        self, second: int, quotes: Quotes, move: np.ndarray, outside: np.ndarray
    ) -> np.ndarray:
        """How many shares to take from the quotes now, of those `outside` the cross on that side.

        It takes each rung of the ladder that costs less than waiting is likely to.
        """
        instants_left = (self._spec.last_second - second) // self._spec.step
        if instants_left <= 0:
            return outside
        seen = np.where(self._quotes_seen > 0, self._quotes_seen, np.nan)
        mean_spread, mean_depth = self._spread_sum / seen, self._depth_sum / seen
        # One more size, as even a single share needs an instant, and these are running out.
        sizes_per_instant = (outside / mean_depth + 1) / instants_left
        cost_of_waiting = mean_spread * (_PATIENT_PRICE + _PRICE_OF_HASTE * sizes_per_instant)
        cost_of_waiting += self._orders.sign * np.nan_to_num(move) / BASIS_POINTS * quotes.mid
        # The first rung costs half a spread against the mid, and each further one a spread more.
        rungs = np.floor(cost_of_waiting / quotes.spread + 0.5)
        # Sizes come in dollars, so a whole number of shares can fall a little short of itself.
        shares = rungs * np.maximum(np.rint(quotes.shares_for(self._orders.is_buy)), 1)
        return _first_known(shares, np.rint(outside / (instants_left + 1)))


def _first_known(values: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), otherwise, values)
