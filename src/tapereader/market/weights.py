"""A table of index weights, as both converting and training take it."""

import math
import re
from collections.abc import Collection, Mapping
from typing import Any

from tapereader.errors import InputError
from tapereader.io.tabular.chunks import data_name
from tapereader.market.holdings import read_holdings
from tapereader.market.tickers import plain_ticker, spelt_like

_TOTAL = re.compile(r"\b(total|sum)s?\b", re.IGNORECASE)
_TICKERS_LIKE_TOTALS = ("SUM",)


def weights_by_date(
    given: Any, preferred: str, stocks: Collection[str] | None = None
) -> dict[Any, dict[str, float]]:
    """From a file, frame or dict: each stock's weight, by its date as written, or else by None.

    Members are spelt as `member_names` says. One of the data's `stocks` is never taken for a total.

    >>> weights_by_date({"Ticker": ["A", "B"], "weight": ["75%", "0.25"]}, "symbol")
    {None: {'A': 0.75, 'B': 0.25}}
    """
    if isinstance(given, Mapping) and "weight" not in given:
        given = {preferred: [str(stock) for stock in given], "weight": list(given.values())}
    weights: dict[Any, dict[str, float]] = {}
    holdings = read_holdings(given, preferred)
    names = member_names(holdings["symbol"].unique().to_list(), stocks)
    for symbol, weight, date in holdings.iter_rows():
        stock = names[symbol]
        if stock in weights.setdefault(date, {}):
            on_date = "" if date is None else f" on {date}"
            raise InputError(f"{data_name(given)} has two weights for stock {stock}{on_date}.")
        weights[date][stock] = float(weight)
    real = _TICKERS_LIKE_TOTALS if stocks is None else stocks
    return {date: _without_total(members, real) for date, members in weights.items()}


def member_names(symbols: Collection[str], stocks: Collection[str] | None) -> dict[str, str]:
    """Each symbol as a table's `stocks` spell it or, for a feed, as Nasdaq does."""
    if stocks is None:
        return {symbol: plain_ticker(symbol) for symbol in symbols}
    return spelt_like(symbols, stocks)


def _without_total(members: dict[str, float], real: Collection[str]) -> dict[str, float]:
    """A spreadsheet's row of totals would otherwise count as half of the index."""
    half = sum(members.values()) / 2
    return {
        stock: weight
        for stock, weight in members.items()
        if not (_TOTAL.search(stock) and math.isclose(weight, half, rel_tol=0.02)) or stock in real
    }
