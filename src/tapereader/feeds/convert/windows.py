"""A day's events into windows with CFM's columns."""

from collections import namedtuple
from collections.abc import Collection, Iterator
from datetime import date
from hashlib import blake2b
from typing import Any

import numpy as np
import pyarrow as pa

from tapereader.feeds.convert.arrow import numbers, table_of, texts
from tapereader.feeds.intrinsics import borrowed, prefetch
from tapereader.feeds.updates import BREAK, DOLLAR, EVENT, HALTED, NEVER, FeedStocks, grown
from tapereader.io.tabular.dates import day_number
from tapereader.market.calendar import SECOND, midnight
from tapereader.runtime.jit import formula, kernel
from tapereader.runtime.resources import require_memory
from tapereader.tables.order_ids import number_orders

ROWS_PER_TABLE = 1 << 17
LOOK_AHEAD = 16  # events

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
PLAN = np.dtype(
    [(name, "i8") for name in ("midnight", "start", "end", "pause", "draw_until", "windows")]
)

# The kernel's output: columns with a value for each event of each window, then for each window.
EVENT_COLUMNS = {
    **{"venue": "i4", "order_id": "i8", "action": "i4", "side": "i4"},
    **{"price": "f8", "bid": "f8", "ask": "f8", "bid_size": "i8", "ask_size": "i8"},
    **{"trade": "?", "flux": "i8", "depth": "i4", "event_time": "f8"},
}
WINDOW_COLUMNS = {"base_price": "f8", "stock": "i4", "is_spare": "?"}
WindowArrays: Any = namedtuple("WindowArrays", [*EVENT_COLUMNS, *WINDOW_COLUMNS])  # type: ignore[misc]
_WRITTEN_AS_CUT = ("price", "bid", "ask", "bid_size", "ask_size", "trade", "flux")
# Venues number their orders apart. Adding this for each venue keeps equal ids distinct.
VENUE_OFFSET = np.uint64(0x9E3779B97F4A7C15)


class WindowCutter:
    """Cuts windows back to back from `start`, or `per_day` of them at random times.

    Times are uniform from a stock's first event within the hours to `draw_until`. A window opens
    at the first event after its time, or after the window before. Late times may find too few
    events, so a few spare windows are cut too, and fill in for those.

    `depths` label the events of orders, and of price levels. Only `symbols` get windows, whose
    `obs_id` counts from `first_window`. None spans `pause`, at which the book is emptied.
    """

    def __init__(
        self,
        stocks: FeedStocks,
        day: date,
        hours: tuple[int, int],
        length: int,
        per_day: int | None,
        seed: int,
        draw_until: int,
        depths: tuple[str, str],
        symbols: Collection[str] | None,
        first_window: int,
        pause: int,
    ) -> None:
        self.stocks, self.day, self.length, self.per_day = stocks, day, length, per_day
        self._seed, self._depths, self._symbols = seed, depths, symbols
        self._plan = np.array(
            [(midnight(day), *hours, pause, draw_until if per_day else 0, 0)], PLAN
        )
        self._progress = np.zeros(0, PROGRESS)
        self._open = np.zeros((0, length), EVENT)
        self._known = self.crossed = 0
        self._next_window = first_window
        self._columns, self._spares = self._new_columns(), list[Any]()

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

    def add(self, *batches: np.ndarray) -> list[Any]:
        """Take the next events, and give the Arrow tables that they fill."""
        self._meet_stocks()
        tables = []
        for events in batches:
            done = 0
            while done < len(events):
                done += _cut(events[done:], self._plan, self._progress, self._open, self._columns)
                if self._plan["windows"][0] == len(self._columns.stock):
                    tables.append(self._take_table())
        return tables

    def finish(self) -> Iterator[Any]:
        """The remaining windows. Those still open are dropped."""
        self._meet_stocks()
        yield self._take_table()
        surplus = self._progress["windows"] - (self.per_day or 0)
        for spares in self._spares:
            needed = np.zeros(len(spares.stock), np.bool_)
            for place, stock in enumerate(spares.stock.tolist()):
                needed[place] = surplus[stock] <= 0
                surplus[stock] -= 1
            yield self._table(_select(spares, needed))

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
        if self._symbols is not None:
            names = self.stocks.symbols[self._known :]
            self._progress["due"][self._known : count] = [
                0 if name in self._symbols else NEVER for name in names
            ]
        self._known = count

    def _new_columns(self) -> Any:
        windows = max(ROWS_PER_TABLE // self.length, 1)
        events = [np.empty((windows, self.length), kind) for kind in EVENT_COLUMNS.values()]
        return WindowArrays(*events, *(np.empty(windows, kind) for kind in WINDOW_COLUMNS.values()))

    def _take_table(self) -> Any:
        filled = _select(self._columns, slice(self._plan["windows"][0]))
        self._columns, self._plan["windows"] = self._new_columns(), 0
        if filled.is_spare.any():
            self._spares.append(_select(filled, filled.is_spare))
            filled = _select(filled, ~filled.is_spare)
        return self._table(filled)

    def _table(self, columns: Any) -> Any:
        ids = self._next_window + np.arange(len(columns.stock))
        self._next_window += len(ids)
        self.crossed += int(np.count_nonzero(columns.bid > columns.ask))
        day = np.full(columns.bid.size, day_number(self.day), np.int32)
        table = {
            "obs_id": numbers(ids.repeat(self.length)),
            "venue": numbers(columns.venue),
            "order_id": numbers(number_orders(columns.order_id)),
            "action": texts(columns.action, ["A", "D", "U"]),
            "side": texts(columns.side, ["A", "B"]),
            **{name: numbers(getattr(columns, name)) for name in _WRITTEN_AS_CUT},
            "stock": texts(columns.stock.repeat(self.length), self.stocks.symbols),
            "date": numbers(day, pa.date32()),
            "time": numbers(columns.event_time[:, 0].repeat(self.length)),
            "event_time": numbers(columns.event_time),
            "base_price": numbers(columns.base_price.repeat(self.length)),
            "depth": texts(columns.depth, self._depths),
        }
        return table_of(table)


def _select(columns: Any, windows: np.ndarray | slice) -> Any:
    return WindowArrays(*(column[windows] for column in columns))


@formula
def _uniform(progress: Any) -> float:
    """The next number of a SplitMix64 generator, in [0, 1)."""
    progress.random += np.uint64(0x9E3779B97F4A7C15)
    bits = progress.random
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@formula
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


@formula
def _write(window: np.ndarray, out: Any, plan: Any) -> None:
    """Write the next window, with prices less its first bid."""
    row, origin = plan.windows, window[0].bid
    out.base_price[row], out.stock[row] = origin / DOLLAR, window[0].stock
    for position in range(len(window)):
        event, at = window[position], (row, position)
        # No two events of price levels are known to be of one order.
        order = ~np.uint64(position) if event.is_level else event.order_id
        out.venue[at], out.order_id[at] = event.venue, order + VENUE_OFFSET * event.venue
        out.depth[at], out.event_time[at] = event.is_level, (event.time - plan.midnight) / SECOND
        out.action[at], out.side[at], out.trade[at] = event.action, event.side, event.trade
        out.bid_size[at], out.ask_size[at] = event.bid_size, event.ask_size
        out.flux[at], out.price[at] = event.flux, (event.price - origin) / DOLLAR
        out.bid[at], out.ask[at] = (event.bid - origin) / DOLLAR, (event.ask - origin) / DOLLAR


@kernel
def _cut(
    events: np.ndarray, plans: np.ndarray, progresses: np.ndarray, unfinished: np.ndarray, out: Any
) -> int:
    """Add events to their stocks' windows until the output is full; how many were taken."""
    unfinished = borrowed(unfinished)
    slots = unfinished.reshape(-1)
    plan, length = plans[0], unfinished.shape[1]
    for index in range(len(events)):
        # With many stocks, the open windows do not fit in the cache.
        later = events[min(index + LOOK_AHEAD, len(events) - 1)].stock
        prefetch(slots, later * length + progresses[later].filled)
        prefetch(slots, later * length + progresses[later].filled + 1)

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
        window = unfinished[event.stock]
        if event.time > plan.pause and window[0].time <= plan.pause:
            progress.filled = 0
        window[progress.filled] = event
        progress.filled += 1
        if progress.filled == length:
            _write(window, out, plan)
            out.is_spare[plan.windows] = progress.is_spare
            progress.filled, progress.windows = 0, progress.windows + 1
            plan.windows += 1
            if plan.draw_until:
                _draw(progress, plan)
            if plan.windows == len(out.stock):
                return index + 1
    return len(events)
