"""The training profile: each input's usual size, stock by stock, and how often it was empty."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from tapereader.errors import DataWarning, InputError
from tapereader.market.spec import NASDAQ
from tapereader.tables import SnapshotBlock, Snapshots
from tapereader.tables.snapshots import MARKET

_DAYS_SAMPLED = 24
_QUOTED_SIZES, _AUCTION_SIZES = ("bid_size", "ask_size"), ("matched_size", "imbalance_size")
_SPREAD = "spread"
# The lowest and highest ratios to the usual size that a market explains. Auctions on the day of
# an index's rebalancing can be a hundred times their usual size; quotes are far steadier.
_MARKET_RANGES = {
    **dict.fromkeys(_QUOTED_SIZES, (1 / 12, 12.0)),
    **dict.fromkeys(_AUCTION_SIZES, (1 / 40, 300.0)),
    _SPREAD: (0.0, np.inf),
}
_OWN_RANGE = (1 / 50, 50.0)
_WORTH_A_WARNING = 4.0
# One stock can do anything for a day, and a few quotes anything for an instant.
_FEWEST_STOCK_DAYS, _FEWEST_ROWS = 3, 10
_STOCK_DAYS_OF_ZEROS = 30
# Near and far prices begin at the cutoff. A feed may be a little late with them.
_INDICATIVE, _INDICATIVE_FROM = ("near_price", "far_price"), NASDAQ.cutoff + 30


@dataclass(frozen=True)
class Profile:
    """`usual` has each measured input's median size for each stock, zeros and gaps aside.

    `filled` is each input's share of rows with a value, and `nonzero` its share of rows with one
    other than zero. `label` is the median size of the labels.
    """

    usual: dict[str, dict[str, float]]
    filled: dict[str, float]
    nonzero: dict[str, float]
    label: float

    @classmethod
    def of(cls, table: Snapshots, own: Sequence[str], label: float) -> Profile:
        block = sampled(table)
        sizes = {name: _sizes(block, name) for name in (*_MARKET_RANGES, *own)}
        medians = (
            pl.DataFrame(sizes, nan_to_null=True)
            .group_by(pl.Series("__stock", block.stock), maintain_order=True)
            .median()
        )
        stocks = [block.stock_names[code] for code in medians["__stock"]]
        usual = {
            name: {stock: it for stock, it in zip(stocks, medians[name], strict=True) if it}
            for name in sizes
        }
        due = {name: block.numbers(name)[_is_due(block, name)] for name in (*MARKET, *own)}
        due = {name: values for name, values in due.items() if len(values)}
        filled = {name: float(np.mean(~np.isnan(it))) for name, it in due.items()}
        nonzero = {name: float(np.mean(np.abs(it) > 0)) for name, it in due.items()}
        return cls({name: it for name, it in usual.items() if it}, filled, nonzero, label)

    def check(self, block: SnapshotBlock) -> None:
        """Refuse a day, or an instant, with a dead column or with other units."""
        days = block.day_spans()
        spans = [(day, block.slots(day)[1]) for day in days]
        if len(days) > 1:
            spans.append((slice(0, len(block)), sum(stocks for _, stocks in spans)))
        spans = [
            (span, stock_days) for span, stock_days in spans if stock_days >= _FEWEST_STOCK_DAYS
        ]
        for name in (name for name, filled in self.filled.items() if filled > 0.5):
            has_value = np.abs(block.numbers(name)) > 0
            for span, stock_days in spans:
                if not has_value[span].any():
                    self._refuse_if_dead(block, name, span, stock_days)
        for name, ratios in self._ratios(block):
            lowest, highest = _MARKET_RANGES.get(name, _OWN_RANGE)
            for span, _ in spans:
                if (ratio := _median(ratios[span])) < lowest or ratio > highest:
                    raise InputError(
                        f"{_where(block, span)}: {name} is {_times(ratio)} what the model trained "
                        "on, so it must be in another unit."
                        + " Sizes are in dollars."
                        * (name in MARKET)
                    )

    def drift(self, block: SnapshotBlock) -> dict[str, float]:
        """Each measured input's median ratio to its usual size."""
        medians = {name: _median(ratios) for name, ratios in self._ratios(block)}
        return {name: ratio for name, ratio in medians.items() if not np.isnan(ratio)}

    def _refuse_if_dead(
        self, block: SnapshotBlock, name: str, span: slice, stock_days: int
    ) -> None:
        values = block.numbers(name)[span][_is_due(block, name)[span]]
        is_empty = np.isnan(values).all()
        is_unlikely = self.nonzero[name] > 0.5 and stock_days >= _STOCK_DAYS_OF_ZEROS
        if len(values) >= _FEWEST_ROWS and (is_empty or is_unlikely):
            raise InputError(
                f"{_where(block, span)}: {name} is {'empty' if is_empty else 'zero'} on every row, "
                f"and {self.nonzero[name]:.0%} of the training rows had a value."
            )

    def _ratios(self, block: SnapshotBlock) -> Iterator[tuple[str, np.ndarray]]:
        """Each row's size over its stock's usual; for a new stock, over the nearest of any."""
        places, ranges = self._ranges
        rows = np.array([places.get(stock, -1) for stock in block.stock_names])[block.stock]
        for name, (lowest, highest) in zip(self.usual, ranges, strict=True):
            sizes = _sizes(block, name)
            yield name, sizes / np.minimum(np.maximum(sizes, lowest[rows]), highest[rows])

    @cached_property
    def _ranges(self) -> tuple[dict[str, int], np.ndarray]:
        stocks = list(dict.fromkeys(stock for it in self.usual.values() for stock in it))
        ranges = [
            [[it.get(stock, end) for stock in (*stocks, "")] for end in _ends(it.values())]
            for it in self.usual.values()
        ]
        shape = len(self.usual), 2, len(stocks) + 1
        return {stock: place for place, stock in enumerate(stocks)}, np.reshape(ranges, shape)


def warn_of_drift(source: str, ratios: dict[str, float]) -> None:
    changes = [
        f"{name} is {_times(ratio)}"
        for name, ratio in ratios.items()
        if not 1 / _WORTH_A_WARNING < ratio < _WORTH_A_WARNING
    ]
    if changes:
        warnings.warn(
            f"in {source}, {' and '.join(changes)} what the model trained on, so its forecasts "
            "may be worse. If the change lasts, train anew.",
            DataWarning,
            stacklevel=4,
        )


def sampled(table: Snapshots, days: int = _DAYS_SAMPLED, rows: int = 300_000) -> SnapshotBlock:
    """Up to that many days and about that many rows, spread evenly and ending with the last day."""
    count = int(np.clip(rows * len(table.days) // len(table), 2, days))
    places = np.linspace(len(table.days) - 1, 0, count).round().astype(int)
    return table.on_days(np.unique(table.days[places])).block()


def _sizes(block: SnapshotBlock, name: str) -> np.ndarray:
    """Magnitudes, with NaN for those that say nothing about the unit."""
    if name == _SPREAD:
        sizes = block.numbers("ask_price") - block.numbers("bid_price")
    else:
        sizes = np.abs(block.numbers(name))
    # Imbalances are traded away once the cutoff has passed.
    is_telling = block.second < NASDAQ.cutoff if name == "imbalance_size" else True
    return np.where(is_telling & (sizes > 0), sizes, np.nan)


def _is_due(block: SnapshotBlock, name: str) -> np.ndarray:
    """The rows that should have a value: those of a stock with quotes, or with an auction."""
    matched = block.numbers("matched_size")
    if name in _INDICATIVE:
        return (matched > 0) & (block.second >= _INDICATIVE_FROM)
    if name == "reference_price":
        return matched > 0
    return ~np.isnan(np.fmax(block.numbers("bid_price"), matched))


def _where(block: SnapshotBlock, span: slice) -> str:
    first, last = (block.calendar.text(block.day[row]) for row in (span.start, span.stop - 1))
    return (
        f"{block.name}, day {first}" if first == last else f"{block.name}, days {first} to {last}"
    )


def _median(values: np.ndarray) -> float:
    """NaN for too few values. Sorting is several times as quick as NumPy's median on an instant."""
    count = np.count_nonzero(values == values)
    return float(np.sort(values)[count // 2]) if count >= _FEWEST_ROWS else np.nan


def _ends(values: Iterable[float]) -> tuple[float, float]:
    ranked = sorted(values)
    return ranked[0], ranked[-1]


def _times(ratio: float) -> str:
    return f"{ratio:,.0f} times" if ratio >= 1 else f"1/{1 / ratio:,.0f} of"
