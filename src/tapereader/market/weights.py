"""A table of index weights, as both converting and training take it."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from tapereader.errors import InputError
from tapereader.io.tabular.chunks import data_name, read_whole
from tapereader.io.tabular.columns import Column
from tapereader.io.tabular.ids import id_text

SYMBOL_NAMES = ("symbol", "ticker", "stock", "stock_id")
_DATE_NAMES = ("date", "date_id")
_TOTAL = re.compile(r"\b(total|sum)s?\b", re.IGNORECASE)
_LAYOUT = {
    **dict.fromkeys(SYMBOL_NAMES, Column("id", required=False, gaps=True)),
    **dict.fromkeys(_DATE_NAMES, Column("day", required=False, gaps=True)),
    "weight": Column("number", low=0, percent=True),
}


def weights_by_date(
    given: Any, preferred: str, spelt: Callable[[str], str] = str
) -> dict[Any, dict[str, float]]:
    """From a file, frame or dict: each stock's weight, by its date as written, or else by None.

    The stocks are in the column `preferred`, or else in another of `SYMBOL_NAMES`.

    >>> weights_by_date({"Ticker": ["A", "B"], "weight": ["75%", "0.25"]}, "symbol")
    {None: {'A': 0.75, 'B': 0.25}}
    """
    if isinstance(given, Mapping) and "weight" not in given:
        given = {preferred: [str(stock) for stock in given], "weight": list(given.values())}
    source, rows = data_name(given), read_whole(given, _LAYOUT)
    if not (column := next((name for name in (preferred, *SYMBOL_NAMES) if name in rows), None)):
        raise InputError(f"{source} has no column {preferred}.")
    dated = [name for name in _DATE_NAMES if name in rows and rows[name].count()][:1]
    # Only now is it known which columns may have no gap. Reading again names the line.
    if gappy := [name for name in (column, *dated) if rows[name].has_nulls()]:
        read_whole(given, _LAYOUT | {gappy[0]: replace(_LAYOUT[gappy[0]], gaps=False)})
    dates = rows[dated[0]] if dated else [None] * len(rows)
    stocks = map(spelt, id_text(rows[column]))
    weights: dict[Any, dict[str, float]] = {}
    for date, stock, weight in zip(dates, stocks, rows["weight"], strict=True):
        if stock in weights.setdefault(date, {}):
            on_date = "" if date is None else f" on {date}"
            raise InputError(f"{source} has two weights for stock {stock}{on_date}.")
        weights[date][stock] = float(weight)
    return {date: _without_total(members) for date, members in weights.items()}


def _without_total(members: dict[str, float]) -> dict[str, float]:
    """A spreadsheet's row of totals would otherwise count as half of the index."""
    half = sum(members.values()) / 2
    return {
        stock: weight
        for stock, weight in members.items()
        if not (_TOTAL.search(stock) and math.isclose(weight, half, rel_tol=0.02))
    }
