"""The two conversions of one day: into windows of events, and into auction snapshots."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import date
from itertools import product
from typing import Any, ClassVar

import numpy as np
import polars as pl

from tapereader.errors import InputError, require_range
from tapereader.feeds.book.order_book import OrderBook
from tapereader.feeds.convert.jobs import Job, chunks_until
from tapereader.feeds.convert.snapshots import SnapshotBuilder
from tapereader.feeds.convert.windows import WindowCutter
from tapereader.feeds.freshness import Freshness
from tapereader.feeds.tape import Tape
from tapereader.feeds.vendors import selection, venues
from tapereader.feeds.vendors.selection import names
from tapereader.feeds.vendors.source import Source
from tapereader.io.tabular.dates import day_number
from tapereader.market import calendar
from tapereader.market.index import Index
from tapereader.market.spec import CLOSE, NASDAQ, AuctionSpec
from tapereader.market.symbols import Universe
from tapereader.tables.windows import LONGEST_WINDOW

MOST_PER_DAY = 1_000_000
TOP_OF_BOOK = "top"  # the depth of a venue that sends only its best quotes among others' orders
JUMP = 50  # basis points between an equal-weight index and its median stock
_STOCK_FEEDS_END = 20 * calendar.HOUR


@dataclass
class DayStats:
    """What became of a day. `stocks` gives the reason for each stock that has no rows."""

    counts: Counter[str] = field(default_factory=Counter)
    stocks: dict[str, str | None] = field(default_factory=dict)
    absent_members: list[str] = field(default_factory=list)  # of the index, with no quotes
    # Set where random times fell after the day's last event, and a second try can do better.
    draw_again_until: int | None = None


@dataclass(frozen=True)
class EventsTask:
    kind: ClassVar[str] = "events"
    nothing_in_hours: ClassVar[str] = "has no events within the hours. Try --hours all"
    advice: ClassVar[str] = "Try --hours all, or a shorter --length."

    universe: Universe | None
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
        return _symbols(self.universe)

    @property
    def shape(self) -> str:
        return f"windows of {self.length} events"

    def options(self, day: date | None) -> dict[str, Any]:
        """All that decides a day's rows, beside its sources. Without a day, those of all days."""
        options = {"length": self.length, "per_day": self.per_day, "hours": self.hours}
        return options | {"seed": self.seed, "symbols": _listed(self.universe, day)}

    def hours_of(self, day: date) -> tuple[int, int]:
        return calendar.hours_of(day, self.hours)

    def usable(self, sources: Sequence[Source]) -> list[Source]:
        return selection.for_events(sources)

    def check(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            self.options(job.day)

    def tables(self, job: Job, tape: Tape, book: OrderBook, stats: DayStats) -> Iterator[Any]:
        start, end = hours = self.hours_of(job.day)
        last_known = job.last_event or max(source.end for source in job.sources)
        if job.is_of_stock_exchanges and job.day < calendar.NIGHT_SESSIONS_FROM:
            last_known = min(last_known, calendar.midnight(job.day) + _STOCK_FEEDS_END)
        draw_until = min(end, last_known)
        depth, symbols = str(job.origin()["depth"]), _symbols(self.universe, job.day)
        depths = depth, TOP_OF_BOOK if depth == "full" else depth
        cutter = WindowCutter(
            book.stocks,
            job.day,
            hours,
            self.length,
            self.per_day,
            self.seed,
            draw_until,
            depths,
            symbols,
            job.first_window,
            calendar.evening_pause(job.day) if job.is_of_stock_exchanges else calendar.LAST_TIME,
        )
        freshness, last_event = Freshness(book, job.day, None, job.is_of_stock_exchanges), 0
        uncut: list[np.ndarray] = []
        with ThreadPoolExecutor(1) as thread:
            for chunk in chunks_until(end - 1, job, tape, book):
                # The last chunk's events are cut while the book takes this one.
                due, cutting = cutter.due, thread.submit(cutter.add, *uncut)
                events = book.apply(chunk.updates, due)
                freshness.observe(chunk)
                uncut = [freshness.screened(events), chunk.events]
                stats.counts["book_updates"] += len(chunk.updates)
                for records in filter(len, (chunk.updates, chunk.events)):
                    last_event = max(last_event, int(records["time"][-1]))
                yield from cutting.result()
        yield from cutter.add(*uncut)
        yield from cutter.finish()

        seen, windows = cutter.seen | book.active(), cutter.windows
        if symbols is not None:
            seen &= np.array([name in symbols for name in book.stocks.symbols], np.bool_)
        stats.stocks = {
            book.stocks.symbols[stock]: None if windows[stock] else "too few events for a window"
            for stock in np.flatnonzero(seen)
        }
        missing = int((self.per_day - windows[seen]).sum()) if self.per_day else 0
        stats.counts.update(
            windows=int(windows.sum()),
            crossed=cutter.crossed,
            draws_without_window=missing,
            gaps=len(freshness.quote_gaps()),
            events_after_gaps=freshness.events_dropped,
            degraded_days=int(job.is_degraded),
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

    universe: Universe | None
    index: Index
    delay: float
    spec: AuctionSpec = NASDAQ

    def __post_init__(self) -> None:
        if not 0 <= self.delay < 10:
            raise InputError(f"delay is {self.delay}; it must be from 0 to under 10 seconds.")
        require_range("the last second", self.spec.last_second, 0, CLOSE - 1)

    @property
    def wanted(self) -> frozenset[str] | None:
        return self.universe.symbols | self.index.members if self.universe else None

    @property
    def shape(self) -> str:
        returns = "raw returns" if self.index.is_none else "returns against an index"
        clock = f", every {self.spec.step} s to second {self.spec.seconds[-1]}"
        return f"snapshots of {returns}{'' if self.spec.seconds == NASDAQ.seconds else clock}"

    def options(self, day: date | None) -> dict[str, Any]:
        """All that decides a day's rows, beside its sources and shape. Without a day, of all days.

        For one day, these are keywords of `forecast_feed`.
        """
        index: Any
        if day is None:
            weights = {str(start): dict(members) for start, members in self.index.weights.items()}
            index = {"weights": weights, "is_none": self.index.is_none}
        else:
            index = "none" if self.index.is_none else dict(self.index.weights_on(day) or {}) or None
        return {"symbols": _listed(self.universe, day), "index": index, "delay": self.delay}

    def hours_of(self, day: date) -> tuple[int, int]:
        return calendar.auction_start(day), calendar.close(day) + 1

    def usable(self, sources: Sequence[Source]) -> list[Source]:
        return selection.for_snapshots(sources)

    def check(self, jobs: Sequence[Job]) -> None:
        needs = {
            "closing imbalances": ({"imbalances", "everything"}, "imbalance"),
            "quotes": ({"orders", "quotes", "everything"}, "mbo, mbp-1 or bbo-1s"),
        }
        for job, (what, (roles, schema)) in product(jobs, needs.items()):
            if not any(source.role in roles for source in job.sources):
                raise InputError(
                    f"{names(job.sources)} has no {what} for {job.day}. Give that day's file of "
                    f"the schema {schema} too, or choose days with --from and --until."
                )
        for job in jobs:
            self.options(job.day)

    def builder(self, day: date, book: OrderBook) -> SnapshotBuilder:
        symbols = _symbols(self.universe, day)
        return SnapshotBuilder(book, day, symbols, self.index, self.delay, self.spec)

    def tables(self, job: Job, tape: Tape, book: OrderBook, stats: DayStats) -> Iterator[Any]:
        builder = self.builder(job.day, book)
        if job.is_degraded:
            builder.freshness.lose_the_day()
            stats.counts["degraded_days"] += 1
        for _ in builder.follow(tape, job.quotes_end):
            pass
        table = builder.table()
        self.check_index(builder, table, names(job.sources))
        yield self.finished(builder, table, stats).to_arrow()

    def check_index(self, builder: SnapshotBuilder, table: pl.DataFrame, name: str) -> None:
        """Refuse a day whose targets have no index to be measured against."""
        if not len(table):
            return
        self.index.check_size(table["stock_id"].n_unique(), f"{name}, {builder.day},")
        members = self.index.weights_on(builder.day) or ()
        if members and not builder.members_present():
            some = ", ".join(sorted(members)[:5])
            raise InputError(f"{name} has no quotes on {builder.day} for the index: {some}.")

    def finished(
        self, builder: SnapshotBuilder, table: pl.DataFrame, stats: DayStats
    ) -> pl.DataFrame:
        """The builder's table with a note of its options. `stats` gets the day's counts."""
        stats.stocks = builder.reasons()
        if not len(table):
            return table
        stocks = table["stock_id"].unique()
        members = self.index.weights_on(builder.day) or ()
        stats.absent_members = sorted(set(members) - set(builder.members_present()))
        typical = table.group_by("seconds_in_bucket").agg(pl.col("target").median())["target"]
        unlisted = () if self.universe else set(stocks) - set(builder.book.stocks.is_on_nasdaq)
        stats.counts.update(
            book_updates=builder.updates,
            targets=table["target"].count(),
            crosses=table.filter(pl.col("cross_size").is_not_null())["stock_id"].n_unique(),
            gaps=len(builder.gaps()),
            stale_rows=int(table["stale"].sum()),
            halted_stocks=builder.halted_stocks(),
            stocks_of_unknown_listing=len(unlisted),
            stocks_listed_elsewhere=len(builder.listed_elsewhere()),
            index_jumps=int((typical.abs() > JUMP).sum()) if self.index.is_equal else 0,
            crossed=int((table["bid_price"] > table["ask_price"]).sum()),
            days_ending_before_close=int(not builder.is_whole),
            index_members_absent=len(stats.absent_members),
        )
        # Once a day, so that it costs nothing and survives any format. A model remembers it.
        conversion = pl.Series("conversion", [json.dumps(self.options(builder.day))])
        return table.with_columns(conversion.extend_constant(None, len(table) - 1))

    def warn_of_absent_members(self, days: Mapping[date, DayStats], name: str) -> None:
        """Name the index's members that had quotes on none of these days."""
        present: set[str] = set()
        for day, stats in days.items():
            present |= set(self.index.weights_on(day) or ()) - set(stats.absent_members)
        self.index.warn_of_absent(present, map(day_number, days), name)

    def check_imbalances(self, batch: Sequence[Job], counts: Counter[str]) -> None:
        """Refuse files that were read whole and held none of Nasdaq's, for any symbol."""
        sources = (source for job in batch for source in job.sources)
        holders = [source for source in sources if source.role in ("imbalances", "everything")]
        were_read = all(source.holds_any(self.wanted) for source in holders)
        if counts["closing_imbalances"] or not were_read:
            return
        if counts["imbalances_of_other_venues"]:
            others = " and ".join(sorted({venues.name_of(source.venue) for source in holders}))
            raise InputError(
                f"{names(holders)} has the closing imbalances of {others}, whose auction has "
                "other rules and fields. Snapshots need Nasdaq's, from the dataset XNAS.ITCH."
            )
        raise InputError(
            f"{names(holders)} has no closing imbalances (cross type C) on {batch[0].day}. "
            "Does it reach the ten minutes before the close?"
        )


ConversionTask = EventsTask | AuctionTask


def _symbols(universe: Universe | None, day: date | None = None) -> frozenset[str] | None:
    if universe is None:
        return None
    return universe.on(day) if day else universe.symbols


def _listed(universe: Universe | None, day: date | None) -> list[str] | None:
    return sorted(_symbols(universe, day) or ()) or None
