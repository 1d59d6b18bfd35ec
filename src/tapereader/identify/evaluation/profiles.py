"""What tells stocks apart at a glance: spread, order sizes, trade frequency and venues."""

from __future__ import annotations

from functools import partial

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tapereader.identify.evaluation.results import finished
from tapereader.identify.features.summaries import log_amounts
from tapereader.identify.features.units import Units, find_units
from tapereader.identify.labels import numbered_stocks
from tapereader.io.tabular.ids import typed_ids
from tapereader.result import Result
from tapereader.runtime.compute import Compute
from tapereader.tables import Data, WindowBlock, Windows, map_blocks, read_windows

# Distinct keys, and how often each came. A key is a stock's number, then 32 bits of a value.
Counts = tuple[np.ndarray, np.ndarray]
# Amounts are counted without float32's last bits, so that memory stays flat. Four digits remain.
DROPPED_BITS, DIGITS = 8, 4
BLOCKS_BETWEEN_MERGES = 100
# The ticks and the lot are plain from this many windows of each stock.
WINDOWS_FOR_UNITS = 20
QUANTILES = {"p10": 0.1, "p25": 0.25, "median": 0.5, "p75": 0.75, "p90": 0.9}


def profile_stocks(data: Data | Windows, labels: Data | ArrayLike | None = None) -> Result:
    """Each stock's spread, order sizes, trade frequency and venue shares.

    Windows without labels are profiled together, as the stock "all".
    """
    windows = read_windows(data, labels)
    tables = profile_tables(windows, Compute(pl.thread_pool_size()))
    profiles = tables["profiles"]
    narrow, wide = profiles.sort("mean_spread")[[0, -1]].iter_rows(named=True)
    fewest, most = profiles["trade_share"].sort()[[0, -1]]
    headline = f"The mean spread is {wide['mean_spread']:.3g}"
    trades = f", and trades are {most:.1%} of events" if 0 < most < 1 else ""
    if len(profiles) > 1:
        headline = (
            f"Across {len(profiles):,} stocks, the mean spread runs from "
            f"{narrow['mean_spread']:.3g} ({narrow['stock']}) to {wide['mean_spread']:.3g} "
            f"({wide['stock']})"
        )
    if fewest < most:
        trades = f", and trades are from {fewest:.1%} to {most:.1%} of events"
    venues = tables["venues"].pivot("venue", index="stock", values="event_share").fill_null(0)
    shares = zip(profiles.to_dicts(), venues.drop("stock").to_dicts(), strict=True)
    stocks = [row | {"venue_shares": own} for row, own in shares]
    result = Result(
        kind="identify profile",
        headline=f"{headline}{trades}.",
        summary={"windows": len(windows), "stocks": stocks},
        tables=tables | {"venue_shares": venues},
        shown=("profiles", "venue_shares") if venues.width > 2 else ("profiles",),
        notes=("Means of amounts are geometric, so a few wild values hardly move them.",),
    )
    return finished(result, windows)


def profile_tables(windows: Windows, compute: Compute) -> dict[str, pl.DataFrame]:
    """The tables profiles, spreads, order_sizes and venues."""
    names, stocks = ["all"], np.zeros(len(windows), np.int64)
    if "stock" in windows.index.columns:
        names, stocks = numbered_stocks(windows)
    first = pl.int_range(pl.len()).over("stock") < WINDOWS_FOR_UNITS
    sample = pl.DataFrame({"stock": stocks}).select(first).to_series().to_numpy()
    units = find_units(windows.take(sample), stocks[sample])
    sums, parts = np.empty((len(windows), 4)), []
    tallies = map_blocks(windows, partial(_tally, stocks, units), compute, "Profiling")
    for positions, own_sums, counts in tallies:
        sums[positions] = own_sums
        parts.append(counts)
        if len(parts) > BLOCKS_BETWEEN_MERGES:
            parts = [list(map(_merged, *parts))]
    spreads, sizes, venues, trade_venues = map(_merged, *parts)
    trades, *logs = (np.bincount(stocks, column) for column in sums.T)
    spread, size, queue = np.exp2(logs / np.bincount(stocks))
    events, ids = np.bincount(stocks) * windows.length, typed_ids(names).alias("stock")
    tables = {
        "spreads": _distribution(ids, spread * units.ticks[0], spreads, events),
        "order_sizes": _distribution(ids, size, sizes, events),
        "venues": _venues(ids, venues, trade_venues, events, trades),
    }
    profiles = {
        "stock": ids,
        "windows": np.bincount(stocks),
        "mean_spread": tables["spreads"]["mean"],
        "median_order": tables["order_sizes"]["median"],
        "mean_order": size,
        "mean_quote_size": queue,
        "trade_share": trades / events,
    }
    return {"profiles": pl.DataFrame(profiles)} | tables


def _tally(
    stocks: np.ndarray, units: Units, block: WindowBlock
) -> tuple[np.ndarray, np.ndarray, list[Counts]]:
    """The block's positions, each window's trades and `log_amounts`, and its counts of values."""
    stock = stocks[block.positions, None].astype(np.int64) << 32
    sums = np.column_stack([block.trade.sum(axis=1), *log_amounts(block, units)])
    spreads, sizes = (
        stock + (amounts.astype(np.float32).view(np.uint32) >> DROPPED_BITS << DROPPED_BITS)
        for amounts in (block.ask - block.bid, np.abs(block.flux))
    )
    venues = (stock + block.venue).ravel()
    keys = spreads, sizes, venues, venues.compress(block.trade.ravel())
    return block.positions, sums, [np.unique(own, return_counts=True) for own in keys]


def _merged(*parts: Counts) -> Counts:
    keys, counts = map(np.concatenate, zip(*parts, strict=True))
    distinct, places = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(places, counts, len(distinct))


def _distribution(
    ids: pl.Series, means: np.ndarray, counts: Counts, events: np.ndarray
) -> pl.DataFrame:
    amounts = counts[0].astype(np.uint32).view(np.float32)
    order = np.lexsort((amounts, counts[0] >> 32))
    values = pl.Series(amounts[order], dtype=pl.Float64).round_sig_figs(DIGITS)
    reached, before = np.cumsum(counts[1][order]), np.cumsum(events) - events
    columns = {
        name: values.gather(np.searchsorted(reached, before + np.ceil((level * events).round(6))))
        for name, level in QUANTILES.items()
    }
    return pl.DataFrame({"stock": ids, "mean": means} | columns)


def _venues(
    ids: pl.Series, every: Counts, traded: Counts, events: np.ndarray, trades: np.ndarray
) -> pl.DataFrame:
    stock, own_trades = every[0] >> 32, np.zeros(len(every[0]))
    own_trades[np.searchsorted(every[0], traded[0])] = traded[1]
    columns = {
        "stock": ids.gather(stock),
        "venue": every[0].astype(np.int32),
        "event_share": every[1] / events[stock],
        "trade_share": _shares(own_trades, trades[stock]),
    }
    return pl.DataFrame(columns, nan_to_null=True)


def _shares(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    return parts / np.where(wholes > 0, wholes, np.nan)
