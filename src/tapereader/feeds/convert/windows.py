"""A day's events into windows with CFM's columns."""

from collections.abc import Iterator
from datetime import date
from hashlib import blake2b
from typing import Any

import numpy as np
import pyarrow as pa

from tapereader.feeds.convert.arrow import numbers, table_of, texts
from tapereader.feeds.intrinsics import scatter
from tapereader.feeds.updates import BREAK, DOLLAR, EVENT, HALTED, NEVER, Stocks, grown
from tapereader.market.calendar import SECOND, midnight
from tapereader.runtime.jit import lean_formula, lean_kernel
from tapereader.runtime.resources import require_memory

ROWS_PER_TABLE = 1 << 17

PROGRESS = np.dtype(
    [
        ("filled", "i8"),  # events in the open window
        ("due", "i8"),  # the next window opens at the first event from this time on
        ("draws", "i8"),  # times still to draw
        ("spares", "i8"),  # how many of them are spare
        ("random", "u8"),
        ("windows", "i8"),
        ("seen", "?"),
        ("halted", "?"),
        ("is_spare", "?"),
    ],
    align=True,
)
PLAN = np.dtype([(name, "i8") for name in ("start", "end", "draw_until", "windows")])
HEAD = np.dtype([("time", "i8"), ("stock", "i8"), ("is_spare", "?")], align=True)

# The kernel writes each column as a row of one of two arrays.
WHOLE_COLUMNS = ("venue", "order_id", "action", "side", "bid_size", "ask_size", "trade", "flux")
VENUE, ORDER_ID, ACTION, SIDE, BID_SIZE, ASK_SIZE, TRADE, FLUX = range(len(WHOLE_COLUMNS))
PRICE_COLUMNS = ("price", "bid", "ask")
PRICE, BID_PRICE, ASK_PRICE = range(len(PRICE_COLUMNS))


class WindowCutter:
    """Cuts windows back to back from `start`, or `per_day` of them at random times.

    Times are uniform from a stock's first event within the hours to `draw_until`. A window opens
    at the first event after its time, or after the window before. Late times may find too few
    events, so a few spare windows are cut too, and fill in for those.
    """

    def __init__(
        self,
        stocks: Stocks,
        day: date,
        hours: tuple[int, int],
        length: int,
        per_day: int | None,
        seed: int,
        draw_until: int,
    ) -> None:
        self.stocks, self.day, self.length, self.per_day = stocks, day, length, per_day
        self._seed = seed
        self._plan = np.array([(*hours, draw_until if per_day else 0, 0)], PLAN)
        self._progress = np.zeros(0, PROGRESS)
        self._open = np.zeros((0, length), EVENT)
        self._known = self._written = self.crossed = 0
        capacity = max(ROWS_PER_TABLE // length, 1)
        self._heads = np.empty(capacity, HEAD)
        self._wholes = np.empty((len(WHOLE_COLUMNS), capacity * length), np.int64)
        self._prices = np.empty((len(PRICE_COLUMNS), capacity * length))
        self._numbering = np.empty(1 << (4 * length).bit_length(), np.int32)
        self._spares: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    @property
    def due(self) -> np.ndarray:
        """The time from which each stock's events are needed."""
        self._meet_stocks()
        return np.maximum(self._progress["due"], self._plan["start"])

    @property
    def seen(self) -> np.ndarray:
        """Whether each stock has had an event."""
        self._meet_stocks()
        return self._progress["seen"][: self._known]

    @property
    def windows(self) -> np.ndarray:
        """How many windows each stock has, after `finish`."""
        return np.minimum(self._progress["windows"][: self._known], self.per_day or NEVER)

    def add(self, events: np.ndarray) -> Iterator[Any]:
        """Take the next events, and yield the Arrow tables that they fill."""
        self._meet_stocks()
        done = 0
        while done < len(events):
            output = (self._heads, self._wholes, self._prices, self._numbering)
            done += _cut(events[done:], self._plan, self._progress, self._open, *output)
            if self._plan["windows"][0] == len(self._heads):
                yield self._take_table()

    def finish(self) -> Iterator[Any]:
        """The remaining windows. Those still open are dropped."""
        self._meet_stocks()
        yield self._take_table()
        surplus = self._progress["windows"] - (self.per_day or 0)
        for heads, wholes, prices in self._spares:
            needed = np.empty(len(heads), np.bool_)
            for place, stock in enumerate(heads["stock"].tolist()):
                needed[place] = surplus[stock] <= 0
                surplus[stock] -= 1
            yield self._table(heads, wholes, prices, np.flatnonzero(needed))

    def _meet_stocks(self) -> None:
        count = len(self.stocks)
        if count == self._known:
            return
        if count > len(self._open):
            require_memory(count * self.length * EVENT.itemsize, "The open windows of all stocks")
        self._progress, self._open = grown(self._progress, count), grown(self._open, count)
        if self.per_day:
            # A stock's times do not depend on which other stocks are converted.
            keys = (
                f"{self._seed} {self.day} {name}" for name in self.stocks.symbols[self._known :]
            )
            seeds = b"".join(blake2b(key.encode(), digest_size=8).digest() for key in keys)
            new = self._progress[self._known : count]
            new["random"], new["spares"] = np.frombuffer(seeds, "<u8"), 2 + self.per_day // 16
            new["draws"] = self.per_day + new["spares"]
        self._known = count

    def _take_table(self) -> Any:
        heads = self._heads[: self._plan["windows"][0]]
        self._plan["windows"] = 0
        wholes, prices = (
            it.reshape(len(it), -1, self.length) for it in (self._wholes, self._prices)
        )
        if len(spare := np.flatnonzero(heads["is_spare"])):
            self._spares.append((heads[spare], wholes.take(spare, 1), prices.take(spare, 1)))
        return self._table(heads, wholes, prices, np.flatnonzero(~heads["is_spare"]))

    def _table(
        self, heads: np.ndarray, wholes: np.ndarray, prices: np.ndarray, chosen: np.ndarray
    ) -> Any:
        def of_window(values: np.ndarray) -> np.ndarray:
            return values.repeat(self.length)

        def column(name: str, dtype: type | None = None) -> np.ndarray:
            names, rows = (
                (PRICE_COLUMNS, prices) if name in PRICE_COLUMNS else (WHOLE_COLUMNS, wholes)
            )
            values = rows[names.index(name)].take(chosen, 0).ravel()
            return values.astype(dtype) if dtype else values

        first, self._written = self._written, self._written + len(chosen)
        bid, ask, heads = column("bid"), column("ask"), heads[chosen]
        self.crossed += int(np.count_nonzero(bid > ask))
        day = np.full(len(bid), np.datetime64(self.day).astype(int), np.int32)
        return table_of(
            {
                "obs_id": numbers(of_window(np.arange(first, self._written))),
                "venue": numbers(column("venue", np.int32)),
                "order_id": numbers(column("order_id", np.int32)),
                "action": texts(column("action"), ["A", "D", "U"]),
                "side": texts(column("side"), ["A", "B"]),
                "price": numbers(column("price")),
                "bid": numbers(bid),
                "ask": numbers(ask),
                **{name: numbers(column(name)) for name in ("bid_size", "ask_size")},
                "trade": numbers(column("trade", np.bool_)),
                "flux": numbers(column("flux")),
                "stock": texts(of_window(heads["stock"]), self.stocks.symbols),
                "date": numbers(day, pa.date32()),
                "time": numbers(of_window((heads["time"] - midnight(self.day)) / SECOND)),
            }
        )


@lean_formula
def _uniform(progress: Any) -> float:
    """The next number of a SplitMix64 generator, in [0, 1)."""
    progress.random += np.uint64(0x9E3779B97F4A7C15)
    bits = progress.random
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@lean_formula
def _draw(progress: Any, plan: Any) -> None:
    """The earliest of the remaining uniform times, so that none has to be stored."""
    if progress.draws == 0:
        progress.due = NEVER
        return
    share = 1 - _uniform(progress) ** (1 / progress.draws)
    progress.due += int(max(plan.draw_until - progress.due, 0) * share)
    progress.is_spare = _uniform(progress) * progress.draws < progress.spares
    progress.draws -= 1
    progress.spares -= progress.is_spare


@lean_formula
def _write(
    window: np.ndarray, first_row: int, wholes: np.ndarray, prices: np.ndarray, slots: np.ndarray
) -> None:
    """Write a window's rows: prices less its first bid, and orders numbered as they appear."""
    for slot in range(len(slots)):
        slots[slot] = -1
    orders, origin, mask = 0, window[0].bid, len(slots) - 1
    for position in range(len(window)):
        event, row = window[position], first_row + position
        slot = scatter(event.order_id) & mask
        while slots[slot] >= 0 and (
            window[slots[slot]].order_id != event.order_id
            or window[slots[slot]].venue != event.venue
        ):
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            slots[slot], wholes[ORDER_ID, row] = position, orders
            orders += 1
        else:
            wholes[ORDER_ID, row] = wholes[ORDER_ID, first_row + slots[slot]]
        wholes[VENUE, row], wholes[ACTION, row] = event.venue, event.action
        wholes[SIDE, row], wholes[TRADE, row] = event.side, event.trade
        wholes[BID_SIZE, row], wholes[ASK_SIZE, row] = event.bid_size, event.ask_size
        wholes[FLUX, row], prices[PRICE, row] = event.flux, (event.price - origin) / DOLLAR
        prices[BID_PRICE, row] = (event.bid - origin) / DOLLAR
        prices[ASK_PRICE, row] = (event.ask - origin) / DOLLAR


@lean_kernel
def _cut(
    events: np.ndarray,
    plans: np.ndarray,
    progresses: np.ndarray,
    open_windows: np.ndarray,
    heads: np.ndarray,
    wholes: np.ndarray,
    prices: np.ndarray,
    numbering: np.ndarray,
) -> int:
    """Add events to their stocks' windows until the output is full; how many were taken."""
    plan, length = plans[0], open_windows.shape[1]
    for index in range(len(events)):
        event = events[index]
        progress = progresses[event.stock]
        if event.action >= BREAK:
            if event.action == BREAK or event.action == HALTED:
                progress.filled = 0
            if event.action != BREAK:
                progress.halted = event.action == HALTED
            continue
        progress.seen = True
        is_one_sided = event.bid_size == 0 or event.ask_size == 0
        if is_one_sided or progress.halted or not plan.start <= event.time < plan.end:
            continue
        if plan.draw_until and progress.due == 0:
            progress.due = event.time
            _draw(progress, plan)
        if event.time < progress.due:
            continue
        window = open_windows[event.stock]
        window[progress.filled] = event
        progress.filled += 1
        if progress.filled == length:
            head = heads[plan.windows]
            head.time, head.stock, head.is_spare = window[0].time, event.stock, progress.is_spare
            _write(window, plan.windows * length, wholes, prices, numbering)
            progress.filled, progress.windows = 0, progress.windows + 1
            plan.windows += 1
            if plan.draw_until:
                _draw(progress, plan)
            if plan.windows == len(heads):
                return index + 1
    return len(events)
