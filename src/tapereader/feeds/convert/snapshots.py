"""The ten minutes before a close into snapshots with Optiver's columns, for files and live."""

from collections.abc import Collection, Iterator
from datetime import date

import numpy as np
import polars as pl

from tapereader.feeds.book.order_book import OrderBook
from tapereader.feeds.freshness import IMBALANCE_ROUND, SILENCE_LIMIT, Freshness, Gap
from tapereader.feeds.tape import Tape
from tapereader.feeds.updates import CROSS, DOLLAR, HALTED, IMBALANCE, NO_PRICE, grown
from tapereader.market import calendar
from tapereader.market.index import Index
from tapereader.market.spec import AuctionSpec
from tapereader.market.target import HORIZON
from tapereader.runtime.jit import kernel

# Nasdaq crosses most stocks within seconds, but may extend a paused stock's auction.
LATEST_CROSS = 10 * calendar.MINUTE

# What is known of a stock now. Each cut keeps a copy, with the quotes.
_STATUS = [("halts", "i4"), ("is_halted", "?")]
STATE = np.dtype([*_STATUS, ("cross_price", "i8"), ("cross_shares", "i8"), ("has_crossed", "?")])
CELL = np.dtype([*_STATUS, ("refreshed", "i8"), ("has_row", "?")], align=True)
COLUMN = np.dtype(
    [
        ("stock", "i8"),
        ("weight", "f8"),
        ("opening", "f8"),  # the wap that prices are divided by; NaN until there is one
        ("is_wanted", "?"),
        ("is_late", "?"),  # its quotes at second 0 are unknown, so `opening` is a later wap
    ],
    align=True,
)


def cut_times(day: date, delay: float, spec: AuctionSpec) -> list[int]:
    """`delay` seconds after each instant and each target's end, and never after the close."""
    first = calendar.auction_start(day) + round(delay * calendar.SECOND)
    seconds = range(0, spec.last_second + HORIZON + 1, spec.step)
    return [min(first + second * calendar.SECOND, calendar.close(day)) for second in seconds]


class SnapshotBuilder:
    """One day's snapshots. A row holds nothing from after its cut, except its outcomes.

    A stock has rows if it had a bid and an ask at second 0, from its first closing imbalance on.
    Unless it was asked for by name, that imbalance must have a reference price, and the feed must
    not say that the stock is listed elsewhere. Arrays have a row for each cut, and a column for
    each stock that may have rows or is in the index.
    """

    def __init__(
        self,
        book: OrderBook,
        day: date,
        symbols: Collection[str] | None,
        index: Index,
        delay: float,
        spec: AuctionSpec,
    ) -> None:
        self.book, self.day, self.symbols, self.index, self.spec = book, day, symbols, index, spec
        self.freshness = Freshness(book, day, spec)
        self.cuts = self.updates = 0
        self._times = np.array(cut_times(day, delay, spec))
        self._now = self._stocks_met = 0
        self._latest, self._state = np.zeros(0, IMBALANCE), np.zeros(0, STATE)
        self._members = index.weights_on(day)
        for symbol in self._members or ():
            book.stocks.number(symbol)
        self._had_orders = False
        self._names, self._columns = pl.Series([], dtype=pl.String), np.zeros(0, COLUMN)
        shape = len(self._times), 0
        self._quotes = np.zeros((2, 2, *shape), np.int64)  # side, then price and shares
        self._imbalances, self._cells = np.zeros(shape, IMBALANCE), np.zeros(shape, CELL)

    @property
    def is_whole(self) -> bool:
        """Whether the feed went on to the last target's end."""
        return self.cuts == len(self._times)

    def follow(self, tape: Tape, quotes_end: int = calendar.LAST_TIME) -> Iterator[int]:
        """Read up to each cut that the feed reaches, and yield its number. Then read the cross."""
        self._read(tape, int(self._times[0]) - calendar.MINUTE)
        self.book.wake()  # now, so that the first instant does not wait for it
        for cut, time in enumerate(self._times.tolist()):
            self._read(tape, time)
            if not tape.reaches(time) or time > quotes_end:
                return
            self._now, self.cuts = time, cut + 1
            self._take(cut)
            yield cut
        close = calendar.close(self.day)
        self._read(tape, close + SILENCE_LIMIT)
        # Past the close, a feed that has ended counts as silent.
        end = min(tape.clock, quotes_end)
        self._now = close + SILENCE_LIMIT if end > close - calendar.SECOND else end
        crossed = self._state["has_crossed"][self._columns["stock"]][self._cells["has_row"][-1]]
        if crossed.any() and not crossed.all():
            self._read(tape, close + LATEST_CROSS)

    def rows(self, cut: int) -> pl.DataFrame:
        """One instant's rows, as soon as it is cut.

        `stale` says what is known by then. `incomplete` marks the stocks whose quotes at second 0
        were never seen, as when a live feed starts late. They are not in `table`.
        """
        cuts = slice(cut, cut + 1)
        has_row = self._cells["has_row"][cuts]
        is_late = np.broadcast_to(self._columns["is_late"], has_row.shape)
        flags = {
            "stale": self._stale_quotes(cuts) | self._stale_imbalances(cuts),
            "halted": self._cells["is_halted"][cuts],
            "incomplete": is_late,
        }
        return self._frame(cuts, has_row, {}, flags)

    def table(self) -> pl.DataFrame:
        """Every instant so far, with the outcomes that are known. `stale` covers each whole gap."""
        cuts = slice(0, min(self.cuts, len(self.spec.seconds)))
        has_row = self._cells["has_row"][cuts] & ~self._columns["is_late"]
        stale_quotes = self._stale_quotes(slice(None))
        stale = stale_quotes | self._stale_imbalances(slice(None))
        state = self._state[self._columns["stock"]]
        is_close = (state["cross_shares"] > 0) & ~self._is_listed_elsewhere()
        price = np.where(is_close, _dollars(state["cross_price"]), np.nan)
        last = {
            "cross_price": np.broadcast_to(price / self._columns["opening"], has_row.shape),
            "cross_size": np.broadcast_to(price * state["cross_shares"], has_row.shape),
            "stale": stale[cuts],
            "halted": self._cells["is_halted"][cuts],
        }
        target = self._targets(has_row, stale, stale_quotes)
        return self._frame(cuts, has_row, {"target": target}, last)

    def gaps(self) -> list[Gap]:
        """Those in either channel that bear on the cuts so far."""
        refreshed = self._cells["refreshed"][0, self._is_counted].min(initial=self._times[0])
        quotes = [gap for gap in self.freshness.quote_gaps(self._now) if gap.end > refreshed]
        every = {*quotes, *self.freshness.imbalance_gaps(self._now)}
        return sorted(gap for gap in every if gap.start < self._times[-1])

    def reasons(self) -> dict[str, str | None]:
        """Each wanted stock that the day's feed had, and why it has no rows, if it has none."""
        symbols = self.book.stocks.symbols
        has_imbalance = grown(self._latest, len(symbols))["time"][: len(symbols)] > 0
        is_seen = self.book.active() | has_imbalance
        seen = [symbols[stock] for stock in np.flatnonzero(is_seen)]
        found: dict[str, str | None] = {
            symbol: "no bid and ask at second 0" if self._is_wanted(symbol) else "listed elsewhere"
            for symbol in seen
            if self.symbols is None or symbol in self.symbols
        }
        columns, cells = self._columns, self._cells
        has_rows = cells["has_row"][: len(self.spec.seconds)].sum(axis=0)
        is_open = (columns["opening"] > 0) & ~columns["is_late"]
        for column, name in enumerate(self._names):
            if columns["is_wanted"][column] and is_open[column]:
                found[name] = None if has_rows[column] else "no closing imbalance"
            elif name in found and cells["is_halted"][0, column]:
                found[name] = "halted at second 0"
        return found

    def halted_stocks(self) -> int:
        """How many stocks with rows were halted at some time in the auction."""
        cells = self._cells[: self.cuts]
        was_halted = (cells["halts"] > cells["halts"][:1]).any(axis=0)
        return int((was_halted & cells["has_row"].any(axis=0)).sum())

    def listed_elsewhere(self) -> list[str]:
        """The stocks with rows whose close is another exchange's auction, not Nasdaq's cross."""
        has_rows = self._cells["has_row"].any(axis=0)
        return self._names.filter(has_rows & self._is_listed_elsewhere()).to_list()

    def members_present(self) -> list[str]:
        """Those of the index's members that had a bid and an ask at some cut."""
        members = np.flatnonzero(self._columns["weight"] > 0)
        was_quoted = (_wap(self._quotes[..., members]) > 0).any(axis=0)
        return self._names.gather(members[was_quoted]).to_list()

    def _is_listed_elsewhere(self) -> np.ndarray:
        is_on_nasdaq = self.book.stocks.is_on_nasdaq
        return np.array([not is_on_nasdaq.get(name, True) for name in self._names], np.bool_)

    def _is_wanted(self, symbol: str) -> bool:
        if self.symbols is None:
            return self.book.stocks.is_on_nasdaq.get(symbol, True)
        return symbol in self.symbols

    def _read(self, tape: Tape, time: int) -> None:
        for chunk in tape.until(time):
            marks = self.book.apply(chunk.updates)
            self.freshness.observe(chunk)
            self.updates += len(chunk.updates)
            self._cover_stocks()
            _keep_latest(chunk.imbalances, marks, chunk.signals, self._latest, self._state)
        self._cover_stocks()

    def _cover_stocks(self) -> None:
        self._latest = grown(self._latest, len(self.book.stocks))
        self._state = grown(self._state, len(self.book.stocks))

    def _take(self, cut: int) -> None:
        self._add_columns()
        columns, cells = self._columns, self._cells[cut]
        stocks = columns["stock"]
        cells[["halts", "is_halted"]] = self._state[["halts", "is_halted"]][stocks]
        cells["refreshed"] = self.freshness.refreshed[stocks]
        self._quotes[:, :, cut] = self.book.best()[:, :, stocks] * ~cells["is_halted"]
        self._imbalances[cut] = imbalances = self._latest[stocks]

        wap = _wap(self._quotes[:, :, cut])
        if cut == 0:
            # A book of orders that is empty is known to be. Top-of-book feeds say nothing until a
            # stock moves.
            self._had_orders = self.freshness.has_orders
            is_known = self.book.active()[stocks] | self._had_orders
            columns["is_late"] = ~(wap > 0) & (~is_known | self._stale_quotes(slice(0, 1))[0])
        opens = np.isnan(columns["opening"]) & (columns["is_late"] | (cut == 0))
        columns["opening"][opens] = wap[opens]
        # Nasdaq also sends empty imbalances, for stocks that it holds no auction in.
        joins = imbalances["time"] > 0 if self.symbols else _dollars(imbalances["reference"]) > 0
        joins &= columns["is_wanted"] & (columns["opening"] > 0)
        cells["has_row"] = self._cells["has_row"][cut - 1] | joins

    def _add_columns(self) -> None:
        """Make room for the stocks that the feed has named since the last cut."""
        symbols, members = self.book.stocks.symbols, self._members or {}
        met, self._stocks_met = self._stocks_met, len(symbols)
        new = [
            (stock, members.get(symbol, 0.0), np.nan, self._is_wanted(symbol), not self._had_orders)
            for stock, symbol in enumerate(symbols[met:], met)
            if self._is_wanted(symbol) or symbol in members
        ]
        if not new:
            return
        columns = np.concatenate([self._columns, np.array(new, COLUMN)])
        # In the order of their symbols, whatever the feed's order was.
        names = pl.Series([symbols[stock] for stock in columns["stock"]], dtype=pl.String)
        order = names.arg_sort().to_numpy()
        self._names, self._columns = names.gather(order), columns[order]
        kept = np.argsort(order)[: len(columns) - len(new)]
        self._quotes, self._imbalances, self._cells = (
            _widened(array, kept, len(columns))
            for array in (self._quotes, self._imbalances, self._cells)
        )

    def _stale_quotes(self, cuts: slice) -> np.ndarray:
        gaps = self.freshness.quote_gaps(self._now)
        return _is_stale(self._times[cuts], self._cells["refreshed"][cuts], gaps)

    def _stale_imbalances(self, cuts: slice) -> np.ndarray:
        gaps = self.freshness.imbalance_gaps(self._now)
        return _is_stale(self._times[cuts], self._imbalances["time"][cuts], gaps)

    @property
    def _is_counted(self) -> np.ndarray:
        return (self._columns["opening"] > 0) | (self._columns["weight"] > 0)

    def _total(self, values: np.ndarray) -> np.ndarray:
        """Each instant's sum, whose rounding does not depend on what else the feed has named."""
        return values.compress(self._is_counted, axis=1).sum(axis=1, keepdims=True)

    def _shares_of_index(self, has_row: np.ndarray, present: np.ndarray) -> np.ndarray:
        """The index's weights at each instant, renormalised over the members present."""
        weights = (has_row if self._members is None else self._columns["weight"]) * present
        total = self._total(weights)
        return weights / np.where(total > 0, total, np.nan)

    def _targets(
        self, has_row: np.ndarray, stale: np.ndarray, stale_quotes: np.ndarray
    ) -> np.ndarray:
        """Empty where a gap or a halt touches the stock, or where a gap touches the index."""
        ahead = self.spec.instants(HORIZON)
        now, later = slice(0, len(has_row)), slice(ahead, len(has_row) + ahead)
        wap, halts = _wap(self._quotes), self._cells["halts"]
        ratio = np.where(halts[now] == halts[later], wap[later] / wap[now], np.nan)
        is_touched = stale[now] | stale_quotes[later]
        for gap in self.gaps():
            is_touched[(gap.start < self._times[later]) & (self._times[now] < gap.end)] = True
        if self.index.is_none:
            return np.where(is_touched, np.nan, 10_000 * (ratio - 1))

        columns = self._columns
        if self._members is None:
            is_member = has_row
            # A gap can hide who the members are: at second 0, or until all have sent an imbalance.
            is_touched |= (
                stale_quotes[0] & columns["is_late"] & self._cells["has_row"].any(axis=0)
            ).any()
            for gap in self.freshness.imbalance_gaps(self._now):
                is_touched[abs(self._times[now] - gap.end) <= IMBALANCE_ROUND] = True
        else:
            is_member = (columns["weight"] > 0) & self.book.active()[columns["stock"]]
        is_touched |= (is_member & (stale_quotes[now] | stale_quotes[later])).any(axis=1)[:, None]
        weights = self._shares_of_index(has_row, ~np.isnan(ratio))
        index = self._total(weights * np.nan_to_num(ratio))
        return np.where(is_touched, np.nan, 10_000 * (ratio - index))

    def _frame(
        self,
        cuts: slice,
        has_row: np.ndarray,
        target: dict[str, np.ndarray],
        last: dict[str, np.ndarray],
    ) -> pl.DataFrame:
        instant, column = has_row.nonzero()
        imbalance, opening = self._imbalances[cuts][has_row], self._columns["opening"][column]
        imbalance[self._cells["is_halted"][cuts][has_row]] = 0
        (ask, ask_shares), (bid, bid_shares) = self._quotes[:, :, cuts][:, :, has_row]
        reference, wap = _dollars(imbalance["reference"]), _wap(self._quotes[:, :, cuts])
        columns = {
            "stock_id": self._names.gather(column),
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
        columns |= {name: values[has_row] for name, values in target.items()}
        if self.index.covers(self.symbols):
            columns["weight"] = np.nan_to_num(self._shares_of_index(has_row, wap > 0))[has_row]
        columns["opening_wap"] = opening
        columns |= {name: values[has_row] for name, values in last.items()}
        return pl.DataFrame(columns, nan_to_null=True)


def _widened(array: np.ndarray, places: np.ndarray, width: int) -> np.ndarray:
    wider = np.zeros((*array.shape[:-1], width), array.dtype)
    wider[..., places] = array
    return wider


def _is_stale(times: np.ndarray, refreshed: np.ndarray, gaps: list[Gap]) -> np.ndarray:
    """By cut and stock: whether a gap has begun, and the stock has not been refreshed since."""
    stale = np.zeros(refreshed.shape, np.bool_)
    for gap in gaps:
        stale |= (times > gap.start)[:, None] & (refreshed < gap.end)
    return stale


def _dollars(price: np.ndarray) -> np.ndarray:
    return np.where((price > 0) & (price != NO_PRICE), price / DOLLAR, np.nan)


def _wap(quotes: np.ndarray) -> np.ndarray:
    """In dollars; NaN where a side is empty."""
    (ask, ask_shares), (bid, bid_shares) = quotes
    return (_dollars(bid) * ask_shares + _dollars(ask) * bid_shares) / (bid_shares + ask_shares)


@kernel
def _keep_latest(
    imbalances: np.ndarray,
    marks: np.ndarray,
    signals: np.ndarray,
    latest: np.ndarray,
    state: np.ndarray,
) -> None:
    """Keep each stock's last imbalance and its cross, and follow the book's marks of halts."""
    for index in range(len(imbalances)):
        latest[imbalances[index].stock] = imbalances[index]
    for index in range(len(marks)):
        mark = marks[index]
        if mark.action >= HALTED:
            state[mark.stock].is_halted = mark.action == HALTED
            state[mark.stock].halts += mark.action == HALTED
    for index in range(len(signals)):
        cross = signals[index]
        # Before any closing imbalance, the same record may restate yesterday's close.
        if cross.kind == CROSS and latest[cross.stock].time > 0:
            stock = state[cross.stock]
            stock.cross_price, stock.cross_shares = cross.price, cross.shares
            stock.has_crossed = True
