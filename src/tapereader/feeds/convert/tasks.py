"""The two conversions of one day: into windows of events, and into auction snapshots."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, ClassVar

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.feeds.book.order_book import Book
from tapereader.feeds.convert.jobs import Part, holds_any
from tapereader.feeds.convert.snapshots import CUTS, SnapshotBuilder
from tapereader.feeds.convert.windows import WindowCutter
from tapereader.feeds.tape import Tape
from tapereader.feeds.vendors import lobster
from tapereader.feeds.vendors.source import Source
from tapereader.market import calendar
from tapereader.market.index import Index
from tapereader.tables.windows import LONGEST_WINDOW

MOST_PER_DAY = 1_000_000
JUMP = 50  # basis points between an equal-weight index and its median stock
_STOCK_FEEDS_END = 20 * calendar.HOUR


@dataclass
class Outcome:
    """What became of a day. `stocks` gives the reason for each stock that has no rows."""

    counts: Counter[str] = field(default_factory=Counter)
    stocks: dict[str, str | None] = field(default_factory=dict)
    # Set where random times fell after the day's last event, and a second try can do better.
    draw_again_until: int | None = None


@dataclass(frozen=True)
class EventsTask:
    kind: ClassVar[str] = "events"
    nothing_in_hours: ClassVar[str] = "has no events within the hours. Try --hours all"
    advice: ClassVar[str] = "Try --hours all, or a shorter --length."

    symbols: frozenset[str] | None
    length: int
    per_day: int | None
    hours: str | None
    seed: int

    def __post_init__(self) -> None:
        if not 2 <= self.length <= LONGEST_WINDOW:
            raise InputError(f"length is {self.length}; it must be from 2 to {LONGEST_WINDOW:,}.")
        if self.per_day is not None and not 1 <= self.per_day <= MOST_PER_DAY:
            raise InputError(f"per_day is {self.per_day}; it must be from 1 to {MOST_PER_DAY:,}.")
        self.hours_of(date(2000, 1, 3))

    @property
    def wanted(self) -> frozenset[str] | None:
        return self.symbols

    @property
    def shape(self) -> str:
        return f"windows of {self.length} events"

    def hours_of(self, day: date) -> tuple[int, int]:
        return calendar.hours_of(day, self.hours)

    def usable(self, sources: Sequence[Source]) -> list[Source]:
        has_orders = [it for it in sources if it.format == "lobster" or it.depth == "full"]
        if not has_orders:
            raise InputError(
                f"{_names(sources)} holds {sources[0].role if sources else 'definitions'}, not "
                "single orders. Events need Databento's schema mbo, ITCH or LOBSTER."
            )
        return has_orders + [source for source in sources if source.role == "status"]

    def check(self, part: Part) -> None:
        """Any day with orders will do."""

    def tables(self, part: Part, tape: Tape, book: Book, outcome: Outcome) -> Iterator[Any]:
        start, end = hours = self.hours_of(part.day)
        last_known = part.last_event or max(source.end for source in part.sources)
        if part.starts_empty:
            last_known = min(last_known, calendar.midnight(part.day) + _STOCK_FEEDS_END)
        draw_until = min(end, last_known)
        cutter = WindowCutter(
            book.stocks, part.day, hours, self.length, self.per_day, self.seed, draw_until
        )
        last_event = 0
        for times, events in self._events(part, tape, book, cutter, outcome):
            yield from cutter.add(events)
            last_event = int(times[-1]) if len(times) else last_event
        yield from cutter.finish()

        seen, windows = cutter.seen | book.active(), cutter.windows
        outcome.stocks = {
            book.stocks.symbols[stock]: None if windows[stock] else "too few events for a window"
            for stock in np.flatnonzero(seen)
        }
        missing = int((self.per_day - windows[seen]).sum()) if self.per_day else 0
        outcome.counts.update(
            windows=int(windows.sum()), crossed=cutter.crossed, draws_without_window=missing
        )
        ends_early = start < last_event < draw_until - (draw_until - start) // 20
        if missing and ends_early and part.can_draw_again:
            outcome.draw_again_until = last_event

    def _events(
        self, part: Part, tape: Tape, book: Book, cutter: WindowCutter, outcome: Outcome
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Block by block, the times of all changes, and the events that the cutter needs."""
        if part.sources[0].format == "lobster":
            for source in filter(lambda source: holds_any(source, self.symbols), part.sources):
                for events in lobster.events(source, part.day, book.stocks, outcome.counts):
                    yield events["time"], events
        for block in tape.until(self.hours_of(part.day)[1] - 1):
            yield block.updates["time"], book.apply(block.updates, cutter.due)


@dataclass(frozen=True)
class AuctionTask:
    kind: ClassVar[str] = "auction"
    nothing_in_hours: ClassVar[str] = (
        "has no closing imbalances: nothing in it is from the ten minutes before a close"
    )
    advice: ClassVar[str] = (
        "A stock needs closing imbalances, and quotes ten minutes before the close."
    )

    symbols: frozenset[str] | None
    index: Index
    delay: float

    def __post_init__(self) -> None:
        if not 0 <= self.delay < 10:
            raise InputError(f"delay is {self.delay}; it must be from 0 to under 10 seconds.")

    @property
    def wanted(self) -> frozenset[str] | None:
        return self.symbols and self.symbols | self.index.members

    @property
    def shape(self) -> str:
        return f"snapshots of {'raw returns' if self.index.is_none else 'returns against an index'}"

    def hours_of(self, day: date) -> tuple[int, int]:
        return calendar.close(day) - 10 * calendar.MINUTE, calendar.close(day) + 1

    def usable(self, sources: Sequence[Source]) -> list[Source]:
        for source in sources:
            if source.format == "lobster":
                raise InputError(
                    f"{source.file} is LOBSTER's, which has no closing imbalances. Snapshots need "
                    "ITCH, or Databento's imbalance schema and quotes."
                )
        return [source for source in sources if source.role != "status"]

    def check(self, part: Part) -> None:
        roles = {source.role for source in part.sources}
        if not roles & {"imbalances", "everything"}:
            raise InputError(
                f"{_names(part.sources)} has no closing imbalances for {part.day}. Give that day's "
                "file of the schema imbalance too, or choose days with --from and --until."
            )
        if roles == {"imbalances"}:
            raise InputError(
                f"{_names(part.sources)} has no quotes for {part.day}. Give that day's file of the "
                "schema mbo, mbp-1 or bbo-1s too, or choose days with --from and --until."
            )

    def builder(self, day: date, book: Book) -> SnapshotBuilder:
        return SnapshotBuilder(book, day, self.symbols, self.index, self.delay)

    def tables(self, part: Part, tape: Tape, book: Book, outcome: Outcome) -> Iterator[Any]:
        builder = self.builder(part.day, book)
        for _ in builder.follow(tape, part.quotes_end):
            pass
        yield self.table(builder, outcome, _names(part.sources)).to_arrow()

    def table(self, builder: SnapshotBuilder, outcome: Outcome, name: str) -> pl.DataFrame:
        table = builder.table()
        outcome.stocks = builder.reasons()
        if len(table):
            self.index.check_size(table["stock_id"].n_unique(), f"{name}, {builder.day},")
            if self.index.members and not builder.members_present():
                members = ", ".join(sorted(self.index.members)[:5])
                raise InputError(f"{name} has no quotes on {builder.day} for the index: {members}.")
            typical = table.group_by("seconds_in_bucket").agg(pl.col("target").median())["target"]
            outcome.counts.update(
                index_jumps=int((typical.abs() > JUMP).sum()) if self.index.is_equal else 0,
                crossed=int((table["bid_price"] > table["ask_price"]).sum()),
                days_ending_before_close=int(builder.cuts < CUTS),
                index_members_absent=len(self.index.weights_on(builder.day) or ())
                - builder.members_present(),
            )
        return table

    def check_imbalances(self, run: Sequence[Part], closing_imbalances: int) -> None:
        """Refuse files that were read whole and held none, for any symbol."""
        holders = [
            it for part in run for it in part.sources if it.role in ("imbalances", "everything")
        ]
        if not closing_imbalances and all(holds_any(source, self.wanted) for source in holders):
            raise InputError(
                f"{_names(holders)} has no closing imbalances (cross type C) on {run[0].day}. "
                "Does it reach the ten minutes before the close?"
            )


Task = EventsTask | AuctionTask


def _names(sources: Sequence[Source]) -> str:
    names = list(dict.fromkeys(str(source.file) for source in sources)) or ["the source"]
    return names[0] if len(names) == 1 else f"{names[0]} (with {len(names) - 1} more)"
