"""The published recipe's per-stock statistics, exact, in one pass and in flat memory."""

import tempfile
import warnings
from typing import IO

import numpy as np

from tapereader.compute import Compute
from tapereader.tables import Snapshots

_COLUMNS = ("bid_size", "ask_size", "bid_price", "ask_price")
_IN_MEMORY_BYTES = 192 << 20
_ROW_BYTES = 8 * len(_COLUMNS)


def stock_statistics(table: Snapshots, compute: Compute) -> dict[str, dict[str, float]]:
    """For each statistic, its value for each stock that has one, and a number for each stock."""
    names = table.stocks.cast(str).to_list()
    found: dict[str, dict[str, float]] = {}
    # A median needs all of a stock's values, so they wait in a file, grouped by stock.
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
        starts, sizes = [], []
        for quotes, counts in compute.map(_by_stock, table.portions()):
            starts.append(file.tell() + (np.cumsum(counts) - counts) * _ROW_BYTES)
            sizes.append(counts * _ROW_BYTES)
            file.write(quotes.data)
        places = np.transpose([starts, sizes])
        present = np.flatnonzero(places[:, :, 1].any(axis=1))
        every_quotes = (_gathered(file, places[stock]) for stock in present)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            results = Compute(compute.threads).map(_statistics, every_quotes)
            for stock, statistics in zip(present, results, strict=True):
                for name, value in statistics.items():
                    found.setdefault(name, {})[names[stock]] = float(value)
    found = {name: {s: v for s, v in values.items() if v == v} for name, values in found.items()}
    # Numbered stocks keep their numbers. Tickers get their places among the training stocks.
    numbered = all(names[stock].isdecimal() for stock in present)
    found["stock_id"] = {
        names[stock]: float(names[stock] if numbered else place)
        for place, stock in enumerate(present)
    }
    return found


def _by_stock(portion: Snapshots) -> tuple[np.ndarray, np.ndarray]:
    block = portion.block()
    codes = block.stock.astype(np.uint16) if len(block.stocks) < 1 << 16 else block.stock
    order = np.argsort(codes, kind="stable")
    quotes = np.column_stack([block.numbers(name) for name in _COLUMNS]).take(order, axis=0)
    return quotes, np.bincount(block.stock, minlength=len(block.stocks))


def _gathered(file: IO[bytes], places: np.ndarray) -> np.ndarray:
    parts = []
    for start, size in places.tolist():
        file.seek(start)
        parts.append(file.read(size))
    return np.frombuffer(b"".join(parts)).reshape(-1, len(_COLUMNS))


def _statistics(quotes: np.ndarray) -> dict[str, float]:
    ranked = np.sort(quotes.T.copy())
    bid_size, ask_size, bid, ask = (
        values[: np.searchsorted(values, np.nan)] if values[0] == values[0] else values[:1]
        for values in ranked
    )

    def median(values: np.ndarray) -> float:
        return (values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2

    return {
        "global_median_size": median(bid_size) + median(ask_size),
        "global_std_size": bid_size.std(ddof=1) + ask_size.std(ddof=1),
        "global_ptp_size": bid_size[-1] - bid_size[0],
        "global_median_price": median(bid) + median(ask),
        "global_std_price": bid.std(ddof=1) + ask.std(ddof=1),
        "global_ptp_price": bid[-1] - ask[0],
    }
