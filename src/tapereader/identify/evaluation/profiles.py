"""What tells stocks apart at a glance: spread, order sizes, trade frequency and venues."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from tapereader.identify.evaluation import report_layout
from tapereader.identify.labels import numbered_stocks
from tapereader.io.tabular.ids import typed_ids
from tapereader.result import Result
from tapereader.runtime.compute import Compute
from tapereader.tables import WindowBlock, Windows, map_blocks, read_windows
from tapereader.version import __version__

# Sizes and spreads are counted by value, to this many digits, so that memory stays flat.
DIGITS = 4
_COUNTED = ("spread", "size", "venue", "traded")
QUANTILES = {"p10": 0.1, "p25": 0.25, "median": 0.5, "p75": 0.75, "p90": 0.9}


def profile_stocks(data: Any, labels: Any = None) -> Result:
    """Each stock's spread, order sizes, trade frequency and venue shares.

    Windows without labels are profiled together, as the stock "all".
    """
    windows = read_windows(data, labels)
    tables = profile_tables(windows, Compute(pl.thread_pool_size()))
    profiles = tables["profiles"]
    narrow, wide = profiles.sort("mean_spread")[[0, -1]].iter_rows(named=True)
    trades = profiles["trade_share"].to_numpy()
    headline = (
        f"Across {len(profiles):,} stocks, the mean spread runs from {narrow['mean_spread']:.3g} "
        f"({narrow['stock']}) to {wide['mean_spread']:.3g} ({wide['stock']}), and trades are from "
        f"{trades.min():.1%} to {trades.max():.1%} of events."
        if len(profiles) > 1
        else f"The mean spread is {wide['mean_spread']:.3g}, and trades are "
        f"{wide['trade_share']:.1%} of events."
    )
    venues = tables["venues"].pivot("venue", index="stock", values="event_share").fill_null(0)
    shares = {
        stock: dict(zip(venues.columns[1:], row, strict=True)) for stock, *row in venues.rows()
    }
    stocks = [row | {"venue_shares": shares[row["stock"]]} for row in profiles.to_dicts()]
    return Result(
        layout=report_layout,
        kind="identify profile",
        headline=headline,
        summary={"windows": len(windows), "stocks": stocks},
        tables=tables | {"venue_shares": venues},
        shown=("profiles", "venue_shares"),
        notes=("The data is simulated.",) if windows.origin.simulated else (),
        record=data_record(windows),
    )


def data_record(windows: Windows) -> dict[str, Any]:
    return {
        "data": windows.name,
        "windows": len(windows),
        "length": windows.length,
        "simulated": windows.origin.simulated,
        "version": __version__,
    }


def profile_tables(windows: Windows, compute: Compute) -> dict[str, pl.DataFrame]:
    """The tables profiles, spreads, order_sizes and venues."""
    names, stocks = ["all"], np.zeros(len(windows), np.int64)
    if "stock" in windows.index.columns:
        names, stocks = numbered_stocks(windows)
    sums, counts = np.empty((len(windows), 5)), {name: _Counts() for name in _COUNTED}
    tallies = map_blocks(windows, partial(_tally, stocks), compute, "Profiling")
    for positions, own_sums, own_counts in tallies:
        sums[positions] = own_sums
        for name, own in zip(_COUNTED, own_counts, strict=True):
            counts[name].add(*own)
    each = np.bincount(stocks)
    spread, size, orders, depth, trades = (np.bincount(stocks, column) for column in sums.T)
    events, ids = each * windows.length, typed_ids(names).alias("stock")
    spreads = _distribution(ids, counts["spread"], spread, events)
    sizes = _distribution(ids, counts["size"], size, orders)
    profiles = {
        "stock": ids,
        "windows": each,
        "mean_spread": spreads["mean"],
        "median_order": sizes["median"],
        "mean_order": sizes["mean"],
        "mean_quote_size": depth / events,
        "trade_share": trades / events,
    }
    return {
        "profiles": pl.DataFrame(profiles),
        "spreads": spreads,
        "order_sizes": sizes,
        "venues": _venues(ids, counts["venue"], counts["traded"], events, trades),
    }


class _Counts:
    """How often each key came. A key is a stock's number and then 32 bits of a value."""

    def __init__(self) -> None:
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, keys: np.ndarray, counts: np.ndarray) -> None:
        self._parts.append((keys, counts))
        if sum(len(keys) for keys, _ in self._parts[1:]) > len(self._parts[0][0]) + 100_000:
            self._parts = [self.merged()]

    def merged(self) -> tuple[np.ndarray, np.ndarray]:
        keys, counts = map(np.concatenate, zip(*self._parts, strict=True))
        distinct, places = np.unique(keys, return_inverse=True)
        return distinct, np.bincount(places, counts, len(distinct))


def _tally(stocks: np.ndarray, block: WindowBlock) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """The block's positions, five sums for each of its windows, and the keys of `_COUNTED`."""
    stock = stocks[block.positions, None].astype(np.int64) << 32
    spread, is_added = block.ask - block.bid, block.action == 0
    size = np.abs(block.flux) * is_added
    depth = (block.bid_size + block.ask_size) / 2
    sums = np.transpose([it.sum(axis=1) for it in (spread, size, is_added, depth, block.trade)])
    venues = stock + block.venue
    keys = [
        stock + spread.astype(np.float32).view(np.uint32),
        np.compress(is_added.ravel(), stock + size.astype(np.float32).view(np.uint32)),
        venues,
        np.compress(block.trade.ravel(), venues),
    ]
    counted = [np.unique(own, return_counts=True) for own in keys]
    return block.positions, sums, [(_rounded(k), n) for k, n in counted[:2]] + counted[2:]


def _amounts(keys: np.ndarray) -> np.ndarray:
    return keys.astype(np.uint32).view(np.float32).astype(np.float64)


def _to_digits(values: np.ndarray) -> np.ndarray:
    """
    >>> _to_digits(np.array([0.0, -0.0123456, 123456.0])).tolist()
    [0.0, -0.01235, 123500.0]
    """
    places = DIGITS - 1 - np.floor(np.log10(np.where(values == 0, 1, np.abs(values))))
    # Only whole powers of ten are exact, so a large value is divided and a small one multiplied.
    up, down = 10 ** places.clip(min=0), 10 ** (-places).clip(min=0)
    return np.rint(values * up / down) * down / up


def _rounded(keys: np.ndarray) -> np.ndarray:
    return (keys >> 32 << 32) + _to_digits(_amounts(keys)).astype(np.float32).view(np.uint32)


def _distribution(
    ids: pl.Series, counted: _Counts, sums: np.ndarray, totals: np.ndarray
) -> pl.DataFrame:
    keys, counts = counted.merged()
    order = np.lexsort((_amounts(keys), keys >> 32))
    values, reached = np.append(_to_digits(_amounts(keys))[order], np.nan), np.cumsum(counts[order])
    before = np.cumsum(totals) - totals
    columns: dict[str, Any] = {"stock": ids, "mean": _shares(sums, totals)}
    for name, level in QUANTILES.items():
        places = np.searchsorted(reached, before + np.ceil((level * totals).round(6)))
        columns[name] = np.where(totals > 0, values[places], np.nan)
    return pl.DataFrame(columns, nan_to_null=True)


def _venues(
    ids: pl.Series, every: _Counts, traded: _Counts, events: np.ndarray, trades: np.ndarray
) -> pl.DataFrame:
    (keys, counts), (traded_keys, traded_counts) = every.merged(), traded.merged()
    stock, own_trades = keys >> 32, np.zeros(len(keys))
    own_trades[np.searchsorted(keys, traded_keys)] = traded_counts
    columns = {
        "stock": ids.gather(stock),
        "venue": keys.astype(np.int32),
        "event_share": counts / events[stock],
        "trade_share": _shares(own_trades, trades[stock]),
    }
    return pl.DataFrame(columns, nan_to_null=True)


def _shares(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    return parts / np.where(wholes > 0, wholes, np.nan)
