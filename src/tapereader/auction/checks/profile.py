"""The training profile: each input's usual size, stock by stock, and how far it ever strayed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from tapereader.auction.checks.memory import DayMemory
from tapereader.market.spec import CLOSE
from tapereader.tables import SnapshotBlock, Snapshots

_DAYS_SAMPLED = 24
_TENS = np.arange(0, CLOSE + 1, 10)
SIZES = ("bid_size", "ask_size", "matched_size")
_JUDGED = (*SIZES, "spread")
_MARKET_INPUTS = (*_JUDGED, "imbalance_size")  # which is too wild to judge a row by
# The levels that every table has. The two quoted sizes are one, as each alone is mostly noise.
MARKET_LEVELS = ("the quoted size", "spread", "matched_size")
_TOGETHER = "the sizes together"
# Quotes jump about from one instant to the next, so their levels are means of about a minute.
_HALF_LIFE = 60


class Levels(NamedTuple):
    """Logarithms of ratios to the stock's usual, with a value for each row; NaN if there is none.

    `sizes` has a line for each of `SIZES`, and `inputs` one for each of the profile's `names`.
    `together` is how far all three sizes have moved in one direction. The last two say how far
    `inputs` and `together` lie beyond anything that the stock showed in training.
    """

    sizes: np.ndarray
    inputs: np.ndarray
    together: np.ndarray
    is_known: np.ndarray
    inputs_past_training: np.ndarray
    together_past_training: np.ndarray


@dataclass(frozen=True)
class Profile:
    """`usual` has each input's median size for each stock, zeros and gaps aside.

    `by_second` has the usual logarithm of each market input's ratio to that, for every ten seconds
    of the auction. `reach` has each level's lowest and highest value for each stock. `empty_at`
    has, for each of the user's columns, the seconds at which it was ever empty for every stock.
    `label` is the median size of the labels, and `step` and `cutoff` are the model's.
    """

    usual: dict[str, dict[str, float]]
    by_second: dict[str, list[float]]
    reach: dict[str, dict[str, tuple[float, float]]]
    empty_at: dict[str, list[int]]
    label: float
    step: int
    cutoff: int

    @classmethod
    def of(cls, table: Snapshots, own: Sequence[str], label: float) -> Profile:
        block, spec = sampled(table), table.spec
        sizes = dict(zip((*_MARKET_INPUTS, *own), _sizes(block, own, spec.cutoff), strict=True))
        medians = (
            pl.DataFrame(sizes, nan_to_null=True)
            .group_by(pl.Series("__stock", block.stock), maintain_order=True)
            .median()
        )
        stocks = [block.stock_names[code] for code in medians["__stock"]]
        usual = {
            name: {stock: size for stock, size in zip(stocks, medians[name], strict=True) if size}
            for name in sizes
        }
        empty_at: dict[str, list[int]] = {name: [] for name in own}
        profile = cls(usual, {}, {}, empty_at, label, spec.step, spec.cutoff)
        ratios = np.log(profile._ratios(block, profile._places(block)))
        by_second = zip(_JUDGED, (_by_second(block, values) for values in ratios), strict=False)
        return replace(profile, by_second=dict(by_second))

    @property
    def names(self) -> tuple[str, ...]:
        """Of the levels of the inputs."""
        return (*MARKET_LEVELS, *self.empty_at)

    def extended(self, table: Snapshots) -> Profile:
        """With the reach of these days too, so that no row learnt is ever past training."""
        arrays = self._arrays
        lowest, highest = arrays.reach_low.copy(), arrays.reach_high.copy()
        empty_at = {name: set(seconds) for name, seconds in self.empty_at.items()}
        for block in table.blocks():
            memory = DayMemory()
            memory.move_to(block)
            levels, places = self.levels(block, memory), self._places(block)
            for line, values in enumerate([*levels.inputs, levels.together]):
                values = np.nan_to_num(values)
                np.minimum.at(lowest[line], places, values)
                np.maximum.at(highest[line], places, values)
            for name, seconds in empty_at.items():
                seconds.update(np.unique(block.second[is_all_empty(block, name)]).tolist())
        reach = {
            name: {stock: (low[at], high[at]) for stock, at in arrays.places.items()}
            for name, low, high in zip(
                (*self.names, _TOGETHER), lowest.tolist(), highest.tolist(), strict=True
            )
        }
        seconds_empty = {name: sorted(seconds) for name, seconds in empty_at.items()}
        return replace(self, reach=reach, empty_at=seconds_empty)

    def levels(self, block: SnapshotBlock, memory: DayMemory) -> Levels:
        places = self._places(block)
        ratios = np.log(self._ratios(block, places))
        usual_now = self._arrays.by_second.take(block.second // 10, 1)
        bid, ask, matched, spread = ratios[: len(_JUDGED)] - usual_now
        sizes = ratios[: len(SIZES)]
        kept = 0.5 ** (self.step / _HALF_LIFE)
        quotes = memory.average("quotes", np.array([(bid + ask) / 2, spread]), kept)
        inputs = np.concatenate([quotes, [matched], ratios[len(_MARKET_INPUTS) :]])
        together = np.maximum(sizes.min(axis=0), 0) + np.minimum(sizes.max(axis=0), 0)
        every = np.concatenate([inputs, [together]])
        lowest, highest = self._arrays.reach_low, self._arrays.reach_high
        past = np.maximum(lowest.take(places, 1) - every, every - highest.take(places, 1))
        return Levels(sizes, inputs, together, places >= 0, past[:-1], past[-1])

    def drift(self, block: SnapshotBlock) -> dict[str, float]:
        """Each input's median ratio to its usual size."""
        ratios = zip(self._inputs, self._ratios(block, self._places(block)), strict=True)
        known = {name: values[~np.isnan(values)] for name, values in ratios}
        return {name: float(np.median(values)) for name, values in known.items() if len(values)}

    @property
    def _inputs(self) -> tuple[str, ...]:
        return (*_MARKET_INPUTS, *self.empty_at)

    def _places(self, block: SnapshotBlock) -> np.ndarray:
        return block.per_stock(self._arrays.places, -1).astype(np.intp)

    def _ratios(self, block: SnapshotBlock, places: np.ndarray) -> np.ndarray:
        """Each row's size over its stock's usual; for a new stock, over the nearest of any."""
        sizes = _sizes(block, self.empty_at, self.cutoff)
        smallest, largest = self._arrays.smallest, self._arrays.largest
        return sizes / np.minimum(
            np.maximum(sizes, smallest.take(places, 1)), largest.take(places, 1)
        )

    @cached_property
    def _arrays(self) -> _Arrays:
        stocks = list(dict.fromkeys(stock for sizes in self.usual.values() for stock in sizes))
        columns = [*stocks, None]
        smallest, largest = [], []
        for name in self._inputs:
            sizes: dict = self.usual.get(name, {})
            least, most = min(sizes.values(), default=np.nan), max(sizes.values(), default=np.nan)
            smallest.append([sizes.get(stock, least) for stock in columns])
            largest.append([sizes.get(stock, most) for stock in columns])
        reaches: list[dict] = [self.reach.get(name, {}) for name in (*self.names, _TOGETHER)]
        reach = np.array([[own.get(stock, (0.0, 0.0)) for stock in columns] for own in reaches])
        places = {stock: place for place, stock in enumerate(stocks)}
        by_second = [self.by_second.get(name, [0.0] * len(_TENS)) for name in _JUDGED]
        return _Arrays(
            places,
            np.array(smallest),
            np.array(largest),
            reach[..., 0],
            reach[..., 1],
            np.array(by_second),
        )


class _Arrays(NamedTuple):
    """A profile as arrays, with a column for each stock and a last one for any other."""

    places: dict[str, int]
    smallest: np.ndarray
    largest: np.ndarray
    reach_low: np.ndarray
    reach_high: np.ndarray
    by_second: np.ndarray


def sampled(table: Snapshots, days: int = _DAYS_SAMPLED, rows: int = 300_000) -> SnapshotBlock:
    """Up to that many days and about that many rows, spread evenly and ending with the last day."""
    count = int(np.clip(rows * len(table.days) // len(table), 2, days))
    places = np.linspace(len(table.days) - 1, 0, count).round().astype(int)
    return table.on_days(np.unique(table.days[places])).block()


def is_all_empty(block: SnapshotBlock, name: str) -> np.ndarray:
    """For each row, whether no stock of its instant has a value in that column."""
    is_empty = np.isnan(block.numbers(name))
    return np.logical_and.reduceat(is_empty, block.instant_edges[:-1])[block.instant]


def _by_second(block: SnapshotBlock, values: np.ndarray) -> list[float]:
    """The median, over days, of an instant's mean value, at each of `_TENS`."""
    means = block.instant_mean(values, np.ones(len(block)))
    tens = block.second[~np.isnan(means)] // 10 * 10
    seen, means = np.unique(tens), means[~np.isnan(means)]
    medians = [np.median(means[tens == second]) for second in seen]
    return np.interp(_TENS, seen, medians).tolist() if medians else [0.0] * len(_TENS)


def _sizes(block: SnapshotBlock, own: Iterable[str], cutoff: int) -> np.ndarray:
    """Each input's magnitudes, with NaN for those that say nothing about its usual size."""
    spread = block.numbers("ask_price") - block.numbers("bid_price")
    # Imbalances are traded away once the cutoff has passed.
    imbalance = block.numbers("imbalance_size") * (block.second < cutoff)
    own_sizes = (np.abs(block.numbers(name)) for name in own)
    sizes = np.array([*map(block.numbers, SIZES), spread, imbalance, *own_sizes])
    sizes[sizes <= 0] = np.nan
    return sizes
