"""What the screen shows: the day's instants so far, each as a sheet of numbers by stock."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tapereader.auction.forecasts import Forecasts
from tapereader.market.extras import Extras
from tapereader.market.prices import mid_prices
from tapereader.tables.quality import Quality

_SHOWN = ("forecast", "low", "high", "price", "price_low", "price_high")
_DIGITS = 7  # cents on a price of $99,999


@dataclass(frozen=True)
class Sheet:
    """One instant. A model's columns are named by its place among the models, as in "0.low"."""

    second: int
    stocks: list[str]
    columns: dict[str, np.ndarray]
    quality: np.ndarray

    @classmethod
    def of(cls, forecasts: Mapping[str, Forecasts], interval: float) -> Self:
        first = next(iter(forecasts.values()))
        rows = first.known
        columns = {
            "imbalance": rows.numbers("imbalance_size") * rows.numbers("imbalance_buy_sell_flag"),
            "matched": rows.numbers("matched_size"),
            "mid": mid_prices(rows) * rows.numbers("opening_wap"),
        }
        for place, own in enumerate(forecasts.values()):
            numbers = own.numbers(Extras(interval))
            columns |= {f"{place}.{name}": numbers[name] for name in _SHOWN if name in numbers}
        worst = np.max([own.quality for own in forecasts.values()], axis=0)
        return cls(int(first.block.second[0]), rows.stock_names, columns, worst)


class Board:
    """`edition` changes whenever the day's sheets are not just the earlier ones and one more."""

    def __init__(self) -> None:
        self._sheets: list[Sheet] = []
        self._edition = ""

    def start_day(self, sheets: list[Sheet]) -> None:
        self._sheets, self._edition = sheets, secrets.token_hex(4)

    def add(self, sheet: Sheet) -> None:
        """The last instant may come again, and is then already here."""
        if not self._sheets or sheet.second > self._sheets[-1].second:
            self._sheets.append(sheet)

    @property
    def is_stale(self) -> bool:
        """Whether rows still come, but say for most stocks that their feed has frozen."""
        return bool(self._sheets and np.mean(self._sheets[-1].quality == Quality.STALE) > 0.5)

    def latest(self) -> dict[str, Any]:
        sheet = self._sheets[-1]
        return {
            "edition": self._edition,
            "number": len(self._sheets),
            "second": sheet.second,
            "stocks": sheet.stocks,
            "quality": sheet.quality.tolist(),
            "columns": {name: _rounded(values) for name, values in sheet.columns.items()},
        }

    def past_of(self, stock: str) -> dict[str, Any]:
        """One stock's day, empty at the instants that it lacked."""
        names = self._sheets[-1].columns if self._sheets else ()
        columns = {name: np.full(len(self._sheets), np.nan) for name in names}
        for place, sheet in enumerate(self._sheets):
            if stock in sheet.stocks:
                row = sheet.stocks.index(stock)
                for name in columns.keys() & sheet.columns.keys():
                    columns[name][place] = sheet.columns[name][row]
        return {
            "edition": self._edition,
            "stock": stock,
            "seconds": [sheet.second for sheet in self._sheets],
            "columns": {name: _rounded(values) for name, values in columns.items()},
        }


def _rounded(values: np.ndarray) -> list[float]:
    """To the digits that a screen can use, which halves their text.

    >>> _rounded(np.array([123.456789, -0.000123456789, 0, 123456789]))
    [123.4568, -0.0001234568, 0.0, 123456789.0]
    """
    with np.errstate(all="ignore"):
        decimals = _DIGITS - np.ceil(np.log10(np.abs(values)))
        scale = 10.0 ** decimals.clip(0, 22)  # the last power of ten that a float holds exactly
        return (np.round(values * scale) / scale).tolist()
