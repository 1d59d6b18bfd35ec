"""The two conversions of one day: into windows of events, and into auction snapshots."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from datetime import date
from itertools import product
from typing import Any, ClassVar

import numpy as np
import polars as pl

from tapereader.errors import InputError, require_range
from tapereader.feeds.book.order_book import Book
from tapereader.feeds.convert.jobs import Job
from tapereader.feeds.convert.snapshots import SnapshotBuilder
from tapereader.feeds.convert.windows import WindowCutter
from tapereader.feeds.tape import Tape
from tapereader.feeds.vendors.source import Source
from tapereader.market import calendar
from tapereader.market.index import Index
from tapereader.market.spec import NASDAQ, AuctionSpec
from tapereader.tables.windows import LONGEST_WINDOW

MOST_PER_DAY = 1_000_000
JUMP = 50  # basis points between an equal-weight index and its median stock
_STOCK_FEEDS_END = 20 * calendar.HOUR


@dataclass
class DayStats:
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
        require_range("length", self.length, 2, LONGEST_WINDOW)
        if self.per_day is not None:
            require_range("per_day", self.per_day, 1, MOST_PER_DAY)
        self.hours_of(date(2000, 1, 3))

    @property
    def wanted(self) -> frozenset[str] | None:
        return self.symbols

    @property
    def shape(self) -> str:
        return f"windows of {self.length} events"

    def options(self) -> dict[str, Any]:
        return asdict(self) | {"symbols": self.symbols and sorted(self.symbols)}

    def hours_of(self, day: date) -> tuple[int, int]:
        return calendar.hours_of(day, self.hours)

    def usable(self, sources: Sequence[Source]) -> list[Source]:
        has_orders = [it for it in sources if it.role == "events" or it.depth == "full"]
        if not has_orders:
            raise InputError(
                f"{_names(sources)} holds {sources[0].role}, not "
                "single orders. Events need Databento's schema mbo, ITCH or LOBSTER."
            )
        return has_orders + [source for source in sources if source.role == "status"]

    def check(self, jobs: Sequence[Job]) -> None:
        """Any day with orders will do."""

    def tables(self, job: Job, tape: Tape, book: Book, stats: DayStats) -> Iterator[Any]:
        start, end = hours = self.hours_of(job.day)
        last_known = job.last_event or max(source.end for source in job.sources)
        if job.starts_empty:
            last_known = min(last_known, calendar.midnight(job.day) + _STOCK_FEEDS_END)
        draw_until = min(end, last_known)
        cutter = WindowCutter(
            book.stocks, job.day, hours, self.length, self.per_day, self.seed, draw_until
        )
        last_event = 0
        for chunk in tape.until(end - 1):
            yield from cutter.add(book.apply(chunk.updates, cutter.due))
            yield from cutter.add(chunk.events)
            for records in filter(len, (chunk.updates, chunk.events)):
                last_event = max(last_event, int(records["time"][-1]))
        yield from cutter.finish()

        seen, windows = cutter.seen | book.active(), cutter.windows
        stats.stocks = {
            book.stocks.symbols[stock]: None if windows[stock] else "too few events for a window"
            for stock in np.flatnonzero(seen)
        }
        missing = int((self.per_day - windows[seen]).sum()) if self.per_day else 0
        stats.counts.update(
            windows=int(windows.sum()), crossed=cutter.crossed, draws_without_window=missing
        )
        ends_early = start < last_event < draw_until - (draw_until - start) // 20
        if missing and ends_early and job.can_draw_again:
            stats.draw_again_until = last_event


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
    spec: AuctionSpec = NASDAQ

    def __post_init__(self) -> None:
        if not 0 <= self.delay < 10:
            raise InputError(f"delay is {self.delay}; it must be from 0 to under 10 seconds.")

    @property
    def wanted(self) -> frozenset[str] | None:
        return self.symbols and self.symbols | self.index.members

    @property
    def shape(self) -> str:
        return f"snapshots of {'raw returns' if self.index.is_none else 'returns against an index'}"

    def options(self) -> dict[str, Any]:
        weights = {str(day): dict(members) for day, members in self.index.weights.items()}
        index = {"weights": weights, "is_none": self.index.is_none}
        symbols = self.symbols and sorted(self.symbols)
        return {"symbols": symbols, "index": index, "delay": self.delay}

    def hours_of(self, day: date) -> tuple[int, int]:
        return calendar.auction_start(day), calendar.close(day) + 1

    def usable(self, sources: Sequence[Source]) -> list[Source]:
        for source in sources:
            if source.role == "events":
                raise InputError(
                    f"{source.file} is {source.vendor.upper()}'s, which has no closing imbalances. "
                    "Snapshots need ITCH, or Databento's imbalance schema and quotes."
                )
        return [source for source in sources if source.role != "status"]

    def check(self, jobs: Sequence[Job]) -> None:
        needs = {
            "closing imbalances": ({"imbalances", "everything"}, "imbalance"),
            "quotes": ({"orders", "quotes", "everything"}, "mbo, mbp-1 or bbo-1s"),
        }
        for job, (what, (roles, schema)) in product(jobs, needs.items()):
            if not any(source.role in roles for source in job.sources):
                raise InputError(
                    f"{_names(job.sources)} has no {what} for {job.day}. Give that day's file of "
                    f"the schema {schema} too, or choose days with --from and --until."
                )

    def builder(self, day: date, book: Book) -> SnapshotBuilder:
        return SnapshotBuilder(book, day, self.symbols, self.index, self.delay, self.spec)

    def tables(self, job: Job, tape: Tape, book: Book, stats: DayStats) -> Iterator[Any]:
        builder = self.builder(job.day, book)
        for _ in builder.follow(tape, job.quotes_end):
            pass
        yield self.table(builder, stats, _names(job.sources)).to_arrow()

    def table(self, builder: SnapshotBuilder, stats: DayStats, name: str) -> pl.DataFrame:
        table = builder.table()
        stats.stocks = builder.reasons()
        if len(table):
            self.index.check_size(table["stock_id"].n_unique(), f"{name}, {builder.day},")
            if self.index.members and not builder.members_present():
                members = ", ".join(sorted(self.index.members)[:5])
                raise InputError(f"{name} has no quotes on {builder.day} for the index: {members}.")
            typical = table.group_by("seconds_in_bucket").agg(pl.col("target").median())["target"]
            stats.counts.update(
                index_jumps=int((typical.abs() > JUMP).sum()) if self.index.is_equal else 0,
                crossed=int((table["bid_price"] > table["ask_price"]).sum()),
                days_ending_before_close=int(not builder.is_whole),
                index_members_absent=len(self.index.weights_on(builder.day) or ())
                - builder.members_present(),
            )
        return table

    def check_imbalances(self, batch: Sequence[Job], closing_imbalances: int) -> None:
        """Refuse files that were read whole and held none, for any symbol."""
        holders = [
            it for job in batch for it in job.sources if it.role in ("imbalances", "everything")
        ]
        if not closing_imbalances and all(source.holds_any(self.wanted) for source in holders):
            raise InputError(
                f"{_names(holders)} has no closing imbalances (cross type C) on {batch[0].day}. "
                "Does it reach the ten minutes before the close?"
            )


Task = EventsTask | AuctionTask


def _names(sources: Sequence[Source]) -> str:
    names = list(dict.fromkeys(str(source.file) for source in sources))
    return names[0] if len(names) == 1 else f"{names[0]} (with {len(names) - 1} more)"
