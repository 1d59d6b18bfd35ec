"""What the planner is shown: quotes and forecasts, in dollars and shares."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from tapereader.errors import InputError
from tapereader.tables import SnapshotBlock
from tapereader.tables.quality import Quality

SIZE_TARGET, TIMING_TARGET = "close_size", "mid"
NO_ROW = -1
# The risk is a limit, and a quantile is only right on average: over some months of real days,
# twice its share of crosses fell below it.
_PART_OF_RISK = 0.5


class ModelForecasts(Protocol):
    """One model's forecasts for a block's rows, on the scale of its errors."""

    @property
    def block(self) -> SnapshotBlock: ...

    @property
    def values(self) -> np.ndarray: ...

    @property
    def quality(self) -> np.ndarray: ...

    def quantile(self, level: float) -> np.ndarray: ...


@dataclass(frozen=True)
class _Columns:
    """Arrays of one shape, which are NaN where a value is unknown."""

    def of_rows(self, rows: np.ndarray) -> Self:
        """The values of these rows, and NaN for each that is `NO_ROW`."""
        return type(self)(*(np.append(values, np.nan)[rows] for values in vars(self).values()))

    def __getitem__(self, place: int) -> Self:
        return type(self)(*(values[place] for values in vars(self).values()))


@dataclass(frozen=True)
class Quotes(_Columns):
    """Prices in dollars and sizes in shares. A quote is there only if one could trade at it."""

    bid: np.ndarray
    ask: np.ndarray
    bid_shares: np.ndarray
    ask_shares: np.ndarray
    reference: np.ndarray
    matched_shares: np.ndarray
    quality: np.ndarray

    @classmethod
    def of(cls, block: SnapshotBlock, quality: np.ndarray) -> Quotes:
        opening_wap = np.where(quality <= Quality.MISSING, block.numbers("opening_wap"), np.nan)
        bid, ask, reference = (
            opening_wap * block.numbers(f"{name}_price") for name in ("bid", "ask", "reference")
        )
        bid_size, ask_size = block.numbers("bid_size"), block.numbers("ask_size")
        # A locked quote would let any number of shares trade for nothing.
        is_firm = (bid < ask) & (bid_size > 0) & (ask_size > 0)
        bid, ask = np.where(is_firm, bid, np.nan), np.where(is_firm, ask, np.nan)
        matched = block.numbers("matched_size") / reference
        return cls(bid, ask, bid_size / bid, ask_size / ask, reference, matched, quality)

    @property
    def mid(self) -> np.ndarray:
        return (self.bid + self.ask) / 2

    @property
    def spread(self) -> np.ndarray:
        return self.ask - self.bid

    def shares_for(self, is_buy: np.ndarray) -> np.ndarray:
        """The quoted size that an order of each side trades against."""
        return np.where(is_buy, self.ask_shares, self.bid_shares)


@dataclass(frozen=True)
class Outlook(_Columns):
    """The cross's likely and low size in dollars, and the mid's next move in basis points."""

    likely_cross: np.ndarray
    low_cross: np.ndarray
    move: np.ndarray

    @classmethod
    def of(
        cls,
        size: ModelForecasts,
        timing: ModelForecasts | None,
        risk: float | None,
        is_known: np.ndarray,
    ) -> Outlook:
        """`is_known` says, for each row, whether the size model has learnt its stock.

        Nothing has shown that its quantiles hold for any other. A `risk` of None spares the work
        of the quantile, for rows at which nothing is sent to the cross.
        """
        logarithms = size.values if risk is None else size.quantile(_PART_OF_RISK * risk)
        low = np.where(is_known, np.exp(logarithms), np.nan)
        return cls(np.exp(size.values), low, timing.values if timing else np.zeros(len(low)))


def model_roles(targets: Mapping[str, str]) -> tuple[str, str | None]:
    """Given models' targets by name: the model that sizes the cross, and any that times trades.

    >>> model_roles({"a": "mid", "b": "close_size"})
    ('b', 'a')
    """
    sizing, timing = (_only_model_of(wanted, targets) for wanted in (SIZE_TARGET, TIMING_TARGET))
    if sizing is None:
        raise InputError(
            f"a plan needs a model of {SIZE_TARGET}, and was given {_listed(targets.values())}. "
            f"Train one with --target {SIZE_TARGET}."
        )
    return sizing, timing


def require_dollars(columns: Iterable[str], source: str) -> None:
    if "opening_wap" not in columns:
        raise InputError(
            f"{source} has no column opening_wap, which a plan needs to count shares. Add each "
            "stock's wap at second 0 in dollars, or give the prices in dollars."
        )


def _only_model_of(wanted: str, targets: Mapping[str, str]) -> str | None:
    names = [name for name, target in targets.items() if target == wanted]
    if len(names) > 1:
        raise InputError(f"{names[0]} and {names[1]} both forecast {wanted}. A plan takes one.")
    return names[0] if names else None


def _listed(targets: Iterable[str]) -> str:
    return " and ".join(f"one of {target}" for target in targets) or "none"
