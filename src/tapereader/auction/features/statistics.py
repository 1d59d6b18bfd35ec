"""The published recipe's per-stock statistics, exact, in one pass and in flat memory."""

import math
import tempfile
from typing import Any, NamedTuple

import numpy as np

from tapereader.runtime.compute import Compute
from tapereader.tables import Snapshots, day_batches

_COLUMNS = ("bid_size", "ask_size", "bid_price", "ask_price")
_IN_MEMORY_BYTES = 192 << 20
_BATCH_ROWS = 1 << 16
_ROW_BYTES = 8 * len(_COLUMNS)


def stock_statistics(table: Snapshots, compute: Compute) -> dict[str, dict[str, float]]:
    """For each statistic, its value for each stock that has one, and a number for each stock."""
    names = table.stocks.cast(str).to_list()
    found: dict[str, dict[str, float]] = {}
    # A median needs all of a stock's values, so they wait in a file, grouped by stock.
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
        starts, sizes = [], []
        for quotes, counts in compute.map(_by_stock, day_batches(table)):
            starts.append(file.tell() + (np.cumsum(counts) - counts) * _ROW_BYTES)
            sizes.append(counts * _ROW_BYTES)
            file.write(quotes.data)
        places = np.transpose([starts, sizes])
        present = np.flatnonzero(places[:, :, 1].any(axis=1))
        rows = places[present, :, 1].sum(axis=1) // _ROW_BYTES
        batches = np.array_split(
            present, math.ceil(len(present) / max(1, _BATCH_ROWS // rows.max()))
        )
        every_quotes = (_gathered(file, places[stocks]) for stocks in batches)
        results = Compute(compute.threads).map(_statistics, every_quotes)
        for stocks, statistics in zip(batches, results, strict=True):
            own_names = [names[stock] for stock in stocks]
            for name, values in statistics.items():
                found.setdefault(name, {}).update(zip(own_names, values.tolist(), strict=True))
    found = {name: {s: v for s, v in values.items() if v == v} for name, values in found.items()}
    # Numbered stocks keep their numbers. Tickers get their places among the training stocks.
    numbered = all(names[stock].isdecimal() for stock in present)
    found["stock_id"] = {
        names[stock]: float(names[stock] if numbered else place)
        for place, stock in enumerate(present)
    }
    return found


def _by_stock(batch: Snapshots) -> tuple[np.ndarray, np.ndarray]:
    block = batch.block()
    codes = block.stock.astype(np.uint16) if len(block.stocks) < 1 << 16 else block.stock
    order = np.argsort(codes, kind="stable")
    quotes = np.column_stack([block.numbers(name) for name in _COLUMNS]).take(order, axis=0)
    return quotes, np.bincount(block.stock, minlength=len(block.stocks))


def _gathered(file: Any, places: np.ndarray) -> np.ndarray:
    """Some stocks' quotes by stock, row and column. Shorter stocks are padded with NaN."""
    rows = places[:, :, 1].sum(axis=1).max() // _ROW_BYTES
    quotes = np.empty((len(places), rows, len(_COLUMNS)))
    for own, parts in zip(quotes, places.tolist(), strict=True):
        room, filled = own.data.cast("B"), 0
        for start, size in parts:
            file.seek(start)
            filled += file.readinto(room[filled : filled + size])
        own[filled // _ROW_BYTES :] = np.nan
    return quotes


def _statistics(quotes: np.ndarray) -> dict[str, np.ndarray]:
    bid_size, ask_size, bid, ask = map(_Summary.of, np.moveaxis(quotes, -1, 0))
    return {
        "global_median_size": bid_size.median + ask_size.median,
        "global_std_size": bid_size.deviation + ask_size.deviation,
        "global_ptp_size": bid_size.highest - bid_size.lowest,
        "global_median_price": bid.median + ask.median,
        "global_std_price": bid.deviation + ask.deviation,
        "global_ptp_price": bid.highest - ask.lowest,
    }


class _Summary(NamedTuple):
    """Of each stock's values, skipping empty ones. NaN where there are too few."""

    lowest: np.ndarray
    median: np.ndarray
    highest: np.ndarray
    deviation: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "_Summary":
        ranked = np.sort(values)
        is_empty = np.isnan(ranked)
        count = ranked.shape[1] - np.count_nonzero(is_empty, axis=1)
        places = [0 * count, (count - 1) // 2, count // 2, count - 1]
        lowest, below, above, highest = ranked[np.arange(len(ranked)), places]
        ranked[is_empty] = 0
        ranked -= ranked.sum(axis=1, keepdims=True) / np.maximum(count, 1)[:, None]
        ranked[is_empty] = 0
        variance = np.square(ranked, out=ranked).sum(axis=1) / np.where(
            count > 1, count - 1, np.nan
        )
        return cls(lowest, (below + above) / 2, highest, np.sqrt(variance))
