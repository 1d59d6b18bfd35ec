"""`evaluate --by`: groups of rows by imbalance, spread, kind of day, quality, or any column."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from tapereader.auction.candidates.forecast_columns import ForecastColumns
from tapereader.errors import InputError, suggest
from tapereader.io.tabular.columns import own_numbers
from tapereader.io.tabular.dates import as_date
from tapereader.io.tabular.ids import id_text
from tapereader.market.prices import BASIS_POINTS, mid_prices
from tapereader.tables import SnapshotBlock, Snapshots
from tapereader.tables.quality import QUALITY_NAMES
from tapereader.tables.snapshot_layout import KEY

BUILT_IN = ("imbalance", "spread", "calendar", "quality")
MOST_GROUPS = 1000
# Numbers with more distinct values than this are cut into quintiles.
_MOST_LEVELS, _QUANTILES = 60, (0.2, 0.4, 0.6, 0.8)
_MOST_SAMPLED = 1_000_000
_UNITS = {"imbalance": "% of matched", "spread": " bp"}
_EMPTY = "(empty)"


@dataclass(frozen=True)
class Grouping:
    """A row's code is its quality, its place among `edges` or `labels`, or else 0,
    as for every kind of day.

    `labels` names each code. Sums are kept for each code on each day, so days can be resampled.
    """

    name: str
    labels: tuple[str, ...] = ()
    edges: tuple[float, ...] | None = None
    is_of_forecasts: bool = False

    @classmethod
    def of(cls, name: str, table: Snapshots) -> Grouping:
        known = (*BUILT_IN, *table.columns)
        if name not in known:
            raise InputError(f'nothing to group by is named "{name}". {suggest(name, known)}')
        if name == "quality" and name not in table.columns:
            return cls(name, tuple(QUALITY_NAMES), is_of_forecasts=True)
        if name == "calendar":
            if not table.calendar.dated:
                raise InputError(f"{table.name} has day numbers, and a calendar needs dates.")
            return cls(name)
        levels, sample = _levels_and_sample(name, table)
        is_measure = name in _UNITS or (len(levels) > _MOST_LEVELS and name not in KEY)
        if is_measure and sample is not None:
            return cls._of_quintiles(name, sample)
        if len(levels) > MOST_GROUPS:
            raise InputError(f"{name} has more than {MOST_GROUPS:,} values, the limit of groups.")
        return cls(name, (*sorted(levels, key=_in_order), _EMPTY))

    @classmethod
    def _of_quintiles(cls, name: str, sample: np.ndarray) -> Grouping:
        cuts = np.quantile(sample, _QUANTILES) if len(sample) else np.zeros(1)
        # Rounded to about a hundredth of their range, so that a label is short and still exact.
        digits = 2 - int(np.log10(np.ptp(cuts) or np.abs(cuts).max() or 1) // 1)
        edges = sorted({round(cut, digits) + 0.0 for cut in cuts.tolist()})
        texts, unit = [f"{edge:,.{max(digits, 0)}f}" for edge in edges], _UNITS.get(name, "")
        between = [f"{low} to {high}{unit}" for low, high in pairwise(texts)]
        labels = (f"up to {texts[0]}{unit}", *between, f"over {texts[-1]}{unit}", _EMPTY)
        return cls(name, labels, tuple(edges))

    @property
    def key(self) -> str:
        """Its name among the sums, which a column's own name could clash with."""
        return f"by {self.name}"

    def keys(self, forecasts: ForecastColumns) -> np.ndarray:
        """One number for each row's day and code."""
        block = forecasts.block
        codes: np.ndarray | int = 0
        if self.is_of_forecasts:
            codes = forecasts.quality
        elif self.edges is not None:
            values = _numbers(_cells(self.name, block), block)
            codes = np.where(
                np.isnan(values), len(self.edges) + 1, np.searchsorted(self.edges, values)
            )
        elif self.labels:
            places = {label: code for code, label in enumerate(self.labels)}
            texts = id_text(_cells(self.name, block)).fill_null(_EMPTY)
            codes = texts.replace_strict(places, return_dtype=pl.Int64).to_numpy()
        return block.day.astype(np.int64) * (MOST_GROUPS + 1) + codes

    def split(self, sums: pl.DataFrame) -> dict[str, pl.DataFrame]:
        """Each group's daily sums. A day may be of several kinds, such as a quarter's end."""
        day, code = np.divmod(sums[self.key].to_numpy(), MOST_GROUPS + 1)
        if self.labels:
            members = {label: code == place for place, label in enumerate(self.labels)}
        else:
            members = _kinds_of_day(day)
        return {label: sums.filter(own) for label, own in members.items() if own.any()}


def _kinds_of_day(days: np.ndarray) -> dict[str, np.ndarray]:
    # Imported here, as the holidays take a while to load.
    from tapereader.market.day_types import DAY_TYPES, day_types

    types = [day_types(as_date(day)) for day in days]
    kinds = {name: np.array([flags[name] for flags in types], bool) for name in DAY_TYPES}
    return {"ordinary": ~np.any(list(kinds.values()), axis=0), **kinds}


def _cells(name: str, block: SnapshotBlock) -> pl.Series:
    with np.errstate(divide="ignore", invalid="ignore"):
        if name == "imbalance":
            return pl.Series(100 * block.numbers("imbalance_size") / block.numbers("matched_size"))
        if name == "spread":
            spread = block.numbers("ask_price") - block.numbers("bid_price")
            return pl.Series(BASIS_POINTS * spread / mid_prices(block))
    return (block.keys() if name in KEY else block.cells)[name]


def _numbers(cells: pl.Series, block: SnapshotBlock) -> np.ndarray:
    return own_numbers(cells, block.where).cast(pl.Float64).to_numpy()


def _levels_and_sample(name: str, table: Snapshots) -> tuple[set[str], np.ndarray | None]:
    """The distinct values, until they pass the limit, and a sample of them if all are numbers."""
    levels, samples, is_numeric = set[str](), [], True
    share, random = _MOST_SAMPLED / len(table), np.random.default_rng(0)
    for block in table.blocks():
        cells = _cells(name, block)
        if cells.dtype.is_nested():
            raise InputError(f"{name} holds {cells.dtype}, not plain values to group by.")
        if len(levels) <= MOST_GROUPS:
            levels.update(id_text(cells.unique()).drop_nulls())
        try:
            values = _numbers(cells, block)
        except InputError:
            is_numeric = False
            continue
        samples.append(values[np.isfinite(values) & (random.random(len(values)) < share)])
    return levels, np.concatenate(samples) if is_numeric else None


def _in_order(level: str) -> tuple[float, str]:
    try:
        return float(level), level
    except ValueError:
        return np.inf, level
