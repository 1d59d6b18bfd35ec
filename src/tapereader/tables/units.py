"""Rows in the models' units: prices over the stock's opening wap, and sizes in dollars."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tapereader.errors import InputError
from tapereader.tables.snapshot_block import SnapshotBlock
from tapereader.tables.snapshot_layout import PRICES

SIZES = ("dollars", "shares")
# A divided wap is 1 at second 0. This leaves room for dividing by the mid instead.
OPENING_WITHIN = 1.05
# No market moves by half in ten minutes, though one thin stock can.
LARGEST_MOVE = 1.5
# The price at which each size's shares are valued.
_VALUED_AT = {
    "bid_size": "bid_price",
    "ask_size": "ask_price",
    "matched_size": "reference_price",
    "imbalance_size": "reference_price",
    "cross_size": "cross_price",
}


@dataclass(frozen=True)
class Openings:
    """What a day has shown so far of the unit of its prices.

    Its first prices say whether it is `in_dollars`. `waps` has the first wap of each stock whose
    prices are in dollars.
    """

    in_dollars: bool | None = None
    waps: Mapping[str, float] = field(default_factory=dict)

    def after(self, block: SnapshotBlock, day: slice) -> tuple[Openings, np.ndarray | None]:
        """With the day's next rows; and each one's opening wap, or None if none is in dollars.

        That is 0 for a row that came divided, and NaN before its stock's first wap.
        """
        wap, second, stock = block.numbers("wap")[day], block.second[day], block.stock[day]
        in_dollars, since = self.in_dollars, 0
        if in_dollars is None:
            prices = np.where(wap > 0, wap, block.numbers("reference_price")[day])
            if not (prices > 0).any():
                return self, None
            since = second[prices > 0][0]
            in_dollars = _are_dollars(prices[(second == since) & (prices > 0)], since)
        is_dollars = wap > 0 if in_dollars else (second == 0) & is_far(wap, OPENING_WITHIN)
        if not (in_dollars or self.waps or is_dollars.any()):
            return Openings(False), None
        stated = block.numbers("opening_wap")[day]
        with np.errstate(invalid="ignore", divide="ignore"):
            # Prices that were divided by something else, such as a close, are nearer to 1.
            opening = np.where(abs(np.log(wap / stated)) <= abs(np.log(wap)), stated, wap)
        waps, first_second = dict(self.waps), np.zeros(len(block.stocks))
        rows = np.flatnonzero(is_dollars)
        for row in rows[np.unique(stock[rows], return_index=True)[1]].tolist():
            name = block.stock_names[stock[row]]
            if name not in waps:
                waps[name], first_second[stock[row]] = float(opening[row]), second[row]
        otherwise = np.nan if in_dollars else 0.0
        openings = np.array([waps.get(name, otherwise) for name in block.stock_names])[stock]
        openings[second < first_second[stock]] = np.nan
        openings[second < since] = 0.0
        return Openings(in_dollars, waps), openings


def is_far(prices: np.ndarray, factor: float) -> np.ndarray:
    """Whether each is further from 1 than by that factor."""
    return (prices > factor) | (prices < 1 / factor)


def days_in_our_units(block: SnapshotBlock, sizes: str) -> SnapshotBlock:
    """`in_our_units`, for whole days."""
    openings = np.zeros(len(block))
    if is_far(block.numbers("wap"), OPENING_WITHIN).any():
        for day in block.day_spans():
            _, own = Openings().after(block, day)
            openings[day] = 0.0 if own is None else own
    return in_our_units(block, openings if openings.any() else None, sizes)


def in_our_units(block: SnapshotBlock, openings: np.ndarray | None, sizes: str) -> SnapshotBlock:
    """The rows with their prices divided by `openings`, and their `sizes` turned into dollars."""
    columns = _sizes_in_dollars(block, openings) if sizes == "shares" else {}
    if openings is not None:
        divisors, stated = np.where(openings == 0, 1.0, openings), block.numbers("opening_wap")
        for name in filter(block.has, (*PRICES, "cross_price")):
            columns[name] = block.numbers(name) / divisors
        columns["opening_wap"] = np.where((openings == 0) | (stated > 0), stated, openings)
    return block.with_numbers(columns)


def _are_dollars(prices: np.ndarray, second: int) -> bool:
    """Whether a day's first prices are. Most that were divided are exactly 1 at second 0."""
    if second > 0:
        return bool(is_far(prices, LARGEST_MOVE).mean() > 0.5)
    return bool(is_far(prices, OPENING_WITHIN).any() and np.mean(prices == 1) <= 0.5)


def _sizes_in_dollars(block: SnapshotBlock, openings: np.ndarray | None) -> dict[str, np.ndarray]:
    wap, to_dollars = block.numbers("wap"), block.numbers("opening_wap")
    if openings is not None:
        stated = to_dollars / np.where(openings == 0, 1.0, openings)
        to_dollars = np.where((openings == 0) | (stated > 0), stated, 1.0)
    unvalued = np.flatnonzero((wap > 0) & np.isnan(to_dollars))
    if len(unvalued):
        raise InputError(
            f"{block.where(unvalued[0])}: sizes in shares need prices in dollars, or a value in "
            "the column opening_wap."
        )
    columns = {}
    for size in filter(block.has, _VALUED_AT):
        prices = block.numbers(_VALUED_AT[size])
        columns[size] = block.numbers(size) * np.where(prices > 0, prices, wap) * to_dollars
    return columns
