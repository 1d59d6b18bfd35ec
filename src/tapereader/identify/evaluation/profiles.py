"""What tells stocks apart at a glance: spread, order sizes, trade frequency and venues."""

from __future__ import annotations

from functools import partial

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tapereader.identify.evaluation.results import finished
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
# A mean leaves out values this many times a stock's 90th percentile, such as those of stub quotes.
WILD = 100
QUANTILES = {"p10": 0.1, "p25": 0.25, "median": 0.5, "p75": 0.75, "p90": 0.9}


def profile_stocks(data: Data | Windows, labels: Data | ArrayLike | None = None) -> Result:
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
    shares = zip(profiles.to_dicts(), venues.drop("stock").to_dicts(), strict=True)
    stocks = [row | {"venue_shares": own} for row, own in shares]
    result = Result(
        kind="identify profile",
        headline=headline,
        summary={"windows": len(windows), "stocks": stocks},
        tables=tables | {"venue_shares": venues},
        shown=("profiles", "venue_shares"),
    )
    return finished(result, windows)


def profile_tables(windows: Windows, compute: Compute) -> dict[str, pl.DataFrame]:
    """The tables profiles, spreads, order_sizes and venues."""
    names, stocks = ["all"], np.zeros(len(windows), np.int64)
    if "stock" in windows.index.columns:
        names, stocks = numbered_stocks(windows)
    sums, parts = np.empty((len(windows), 3)), []
    tallies = map_blocks(windows, partial(_tally, stocks), compute, "Profiling")
    for positions, own_sums, counts in tallies:
        sums[positions] = own_sums
        parts.append(counts)
        if len(parts) > BLOCKS_BETWEEN_MERGES:
            parts = [list(map(_merged, *parts))]
    spreads, sizes, venues, trade_venues = map(_merged, *parts)
    orders, trades = (np.bincount(stocks, column) for column in sums.T[:2])
    events, ids = np.bincount(stocks) * windows.length, typed_ids(names).alias("stock")
    tables = {
        "spreads": _distribution(ids, spreads, events),
        "order_sizes": _distribution(ids, sizes, orders),
        "venues": _venues(ids, venues, trade_venues, events, trades),
    }
    profiles = {
        "stock": ids,
        "windows": np.bincount(stocks),
        "mean_spread": tables["spreads"]["mean"],
        "median_order": tables["order_sizes"]["median"],
        "mean_order": tables["order_sizes"]["mean"],
        "mean_quote_size": _mean_depths(stocks, sums[:, 2]),
        "trade_share": trades / events,
    }
    return {"profiles": pl.DataFrame(profiles)} | tables


def _tally(stocks: np.ndarray, block: WindowBlock) -> tuple[np.ndarray, np.ndarray, list[Counts]]:
    """The block's positions, three sums for each of its windows, and its counts of values."""
    stock = stocks[block.positions, None].astype(np.int64) << 32
    spread, is_added = block.ask - block.bid, block.action == 0
    size, depth = np.abs(block.flux), (block.bid_size + block.ask_size) / (2 * spread.shape[1])
    sums = np.transpose([it.sum(axis=1) for it in (is_added, block.trade, depth)])
    spreads, sizes = (
        stock + (amounts.astype(np.float32).view(np.uint32) >> DROPPED_BITS << DROPPED_BITS)
        for amounts in (spread, size)
    )
    venues = (stock + block.venue).ravel()
    keys = spreads, sizes.compress(is_added.ravel()), venues, venues.compress(block.trade.ravel())
    return block.positions, sums, [np.unique(own, return_counts=True) for own in keys]


def _merged(*parts: Counts) -> Counts:
    keys, counts = map(np.concatenate, zip(*parts, strict=True))
    distinct, places = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(places, counts, len(distinct))


def _mean_depths(stocks: np.ndarray, depths: np.ndarray) -> pl.Series:
    depth = pl.col("depth")
    mean = depth.filter(depth.abs() <= WILD * depth.abs().median()).mean()
    by_stock = pl.DataFrame({"stock": stocks, "depth": depths}).group_by("stock").agg(mean)
    return by_stock.sort("stock")["depth"]


def _distribution(ids: pl.Series, counts: Counts, n: np.ndarray) -> pl.DataFrame:
    amounts = counts[0].astype(np.uint32).view(np.float32)
    order = np.lexsort((amounts, counts[0] >> 32))
    values = pl.Series(np.append(amounts[order], np.nan)).round_sig_figs(DIGITS).to_numpy()
    stock, each = counts[0][order] >> 32, counts[1][order]
    reached, columns = np.cumsum(each), {}
    for name, level in QUANTILES.items():
        places = np.searchsorted(reached, np.cumsum(n) - n + np.ceil((level * n).round(6)))
        columns[name] = np.where(n > 0, values[places], np.nan)
    limits = WILD * np.where(columns["p90"] > 0, columns["p90"], np.inf)
    kept = each * (np.abs(values[:-1]) <= limits[stock])
    mean = _shares(*(np.bincount(stock, it, len(n)) for it in (kept * values[:-1], kept)))
    return pl.DataFrame({"stock": ids, "mean": mean} | columns, nan_to_null=True)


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
