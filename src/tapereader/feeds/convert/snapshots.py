"""The ten minutes before a close into snapshots with Optiver's columns, for files and live."""

from collections.abc import Collection, Iterator
from datetime import date

import numpy as np
import polars as pl

from tapereader.feeds.book.order_book import Book
from tapereader.feeds.tape import Tape
from tapereader.feeds.updates import DOLLAR, IMBALANCE, NO_PRICE, grown
from tapereader.market import calendar
from tapereader.market.index import Index
from tapereader.market.spec import AuctionSpec
from tapereader.market.target import HORIZON
from tapereader.runtime.jit import lean_kernel


def cut_times(day: date, delay: float, spec: AuctionSpec) -> list[int]:
    """`delay` seconds after each instant and each target's end, and never after the close."""
    first = calendar.auction_start(day) + round(delay * calendar.SECOND)
    seconds = range(0, spec.last_second + HORIZON + 1, spec.step)
    return [min(first + second * calendar.SECOND, calendar.close(day)) for second in seconds]


class SnapshotBuilder:
    """One day's snapshots. A row holds nothing from after its cut, except its target.

    A stock has rows if it had a bid and an ask at second 0, from its first closing imbalance on.
    Unless it was asked for by name, that imbalance must have a reference price.
    """

    def __init__(
        self,
        book: Book,
        day: date,
        symbols: Collection[str] | None,
        index: Index,
        delay: float,
        spec: AuctionSpec,
    ) -> None:
        self.book, self.day, self.symbols, self.index = book, day, symbols, index
        self.spec, self.cuts = spec, 0
        self._times = cut_times(day, delay, spec)
        self._latest = np.zeros(0, IMBALANCE)
        self._members = index.weights_on(day)
        for symbol in self._members or ():
            book.stocks.number(symbol)

    @property
    def is_whole(self) -> bool:
        """Whether the feed went on to the last target's end."""
        return self.cuts == len(self._times)

    def follow(self, tape: Tape, quotes_end: int = calendar.LAST_TIME) -> Iterator[int]:
        """Read up to each cut that the feed reaches, and yield its number."""
        self._read(tape, self._times[0] - calendar.MINUTE)
        self.book.wake()  # now, so that the first instant does not wait for it
        for cut, time in enumerate(self._times):
            self._read(tape, time)
            if not tape.reaches(time) or time > quotes_end:
                return
            if cut == 0:
                self._choose_stocks()
            self._quotes[:, :, cut] = self.book.best()[:, :, self._stocks]
            self._imbalances[cut] = self._latest[self._stocks]
            # Nasdaq also sends empty imbalances, for stocks that it holds no auction in.
            has_auction = _dollars(self._imbalances[cut]["reference"]) > 0
            joins = self._imbalances[cut]["time"] > 0 if self.symbols else has_auction
            self._has_row[cut] = self._has_row[cut - 1] | (joins & self._is_forecast)
            self.cuts = cut + 1
            yield cut

    def rows(self, cut: int) -> pl.DataFrame:
        """One instant's rows, as soon as it is cut."""
        return self._frame(slice(cut, cut + 1), with_target=False)

    def table(self) -> pl.DataFrame:
        """Every instant so far, with the targets that are known."""
        if not self.cuts:
            self._choose_stocks()
        return self._frame(slice(0, min(self.cuts, len(self.spec.seconds))), with_target=True)

    def reasons(self) -> dict[str, str | None]:
        """Each wanted stock that the day's feed had, and why it has no rows, if it has none."""
        self._latest = grown(self._latest, len(self.book.stocks))
        symbols = self.book.stocks.symbols
        is_seen = self.book.active() | (self._latest["time"][: len(symbols)] > 0)
        found: dict[str, str | None] = {
            symbols[stock]: "no bid and ask at second 0"
            for stock in np.flatnonzero(is_seen)
            if self.symbols is None or symbols[stock] in self.symbols
        }
        has_rows = self._has_row[min(self.cuts, len(self.spec.seconds)) - 1]
        for column in np.flatnonzero(self._is_forecast):
            found[self._names[column]] = None if has_rows[column] else "no closing imbalance"
        return found

    def members_present(self) -> int:
        """How many of the index's members had a bid and an ask at some cut."""
        return int(((self._wap(slice(None)) > 0).any(axis=0) & (self._weights > 0)).sum())

    def _read(self, tape: Tape, time: int) -> None:
        for chunk in tape.until(time):
            self.book.apply(chunk.updates)
            self._latest = grown(self._latest, len(self.book.stocks))
            _keep_latest(chunk.imbalances, self._latest)
        self._latest = grown(self._latest, len(self.book.stocks))

    def _choose_stocks(self) -> None:
        """Fix the day's stocks, in the order of their symbols, whatever the feed's order was."""
        symbols, members = self.book.stocks.symbols, self._members or {}
        opening = _wap(self.book.best())
        kept = [n for n, symbol in enumerate(symbols) if opening[n] > 0 or symbol in members]
        self._stocks = np.array(sorted(kept, key=symbols.__getitem__), np.int64)
        self._names = [symbols[stock] for stock in self._stocks]
        self._opening = opening[self._stocks]
        wanted = [self.symbols is None or name in self.symbols for name in self._names]
        self._is_forecast = np.array(wanted, bool) & (self._opening > 0)
        self._weights = np.array([members.get(name, 0.0) for name in self._names])
        shape = len(self._times), len(kept)
        self._quotes = np.zeros((2, 2, *shape), np.int64)  # side, then price and shares
        self._imbalances, self._has_row = np.zeros(shape, IMBALANCE), np.zeros(shape, np.bool_)

    def _wap(self, cuts: slice) -> np.ndarray:
        return _wap(self._quotes[:, :, cuts])

    def _shares_of_index(self, cuts: slice, present: np.ndarray) -> np.ndarray:
        """The index's weights at each instant, renormalised over the members present."""
        weights = (self._has_row[cuts] if self._members is None else self._weights) * present
        total = weights.sum(axis=1, keepdims=True)
        return weights / np.where(total > 0, total, np.nan)

    def _targets(self, cuts: slice) -> np.ndarray:
        ahead = self.spec.instants(HORIZON)
        ratio = self._wap(slice(cuts.start + ahead, cuts.stop + ahead)) / self._wap(cuts)
        if self.index.is_none:
            return 10_000 * (ratio - 1)
        weights = self._shares_of_index(cuts, ~np.isnan(ratio))
        return 10_000 * (ratio - (weights * np.nan_to_num(ratio)).sum(axis=1, keepdims=True))

    def _frame(self, cuts: slice, with_target: bool) -> pl.DataFrame:
        has_row = self._has_row[cuts]
        instant, column = has_row.nonzero()
        imbalance, opening = self._imbalances[cuts][has_row], self._opening[column]
        (ask, ask_shares), (bid, bid_shares) = self._quotes[:, :, cuts][:, :, has_row]
        reference, wap = _dollars(imbalance["reference"]), self._wap(cuts)
        columns = {
            "stock_id": pl.Series(self._names, dtype=pl.String).gather(column),
            "date_id": np.full(len(column), self.day, "datetime64[D]"),
            "seconds_in_bucket": self.spec.step * (cuts.start + instant),
            "imbalance_size": imbalance["unpaired"] * reference,
            "imbalance_buy_sell_flag": imbalance["direction"].copy(),
            "reference_price": reference / opening,
            "matched_size": imbalance["paired"] * reference,
            "far_price": _dollars(imbalance["far"]) / opening,
            "near_price": _dollars(imbalance["near"]) / opening,
            "bid_price": _dollars(bid) / opening,
            "bid_size": bid_shares * _dollars(bid),
            "ask_price": _dollars(ask) / opening,
            "ask_size": ask_shares * _dollars(ask),
            "wap": wap[has_row] / opening,
        }
        if with_target:
            columns["target"] = self._targets(cuts)[has_row]
        if self.index.covers(self.symbols):
            columns["weight"] = np.nan_to_num(self._shares_of_index(cuts, wap > 0))[has_row]
        return pl.DataFrame(columns | {"opening_wap": opening}, nan_to_null=True)


def _dollars(price: np.ndarray) -> np.ndarray:
    return np.where((price > 0) & (price != NO_PRICE), price / DOLLAR, np.nan)


def _wap(quotes: np.ndarray) -> np.ndarray:
    """In dollars; NaN where a side is empty."""
    (ask, ask_shares), (bid, bid_shares) = quotes
    return (_dollars(bid) * ask_shares + _dollars(ask) * bid_shares) / (bid_shares + ask_shares)


@lean_kernel
def _keep_latest(imbalances: np.ndarray, latest: np.ndarray) -> None:
    """Several venues may hold an auction in one stock: follow the one that pairs most shares."""
    for index in range(len(imbalances)):
        new = imbalances[index]
        old = latest[new.stock]
        if old.time == 0 or new.venue == old.venue or not new.paired <= old.paired:
            latest[new.stock] = new
