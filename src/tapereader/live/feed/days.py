"""A feed followed as it arrives: each instant's rows when it is cut, then the day with outcomes."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from datetime import date, timedelta
from typing import Any, NamedTuple

import polars as pl

from tapereader.errors import DataWarning, InputError
from tapereader.feeds.book.order_book import OrderBook
from tapereader.feeds.convert import jobs, summary
from tapereader.feeds.convert.snapshots import SnapshotBuilder
from tapereader.feeds.convert.tasks import AuctionTask, DayStats
from tapereader.feeds.tape import Tape
from tapereader.feeds.updates import FeedStocks
from tapereader.feeds.vendors.databento import dbn
from tapereader.feeds.vendors.databento.decoder import Decoder
from tapereader.feeds.vendors.databento.symbology import Symbology
from tapereader.live.feed.arrivals import NAME
from tapereader.live.feed.record_log import RecordLog
from tapereader.live.feed.stream import RecordStream
from tapereader.market import calendar

_NOT_YET = "no closing imbalance"
DayOrigin = dict[str, str | bool]


class ClosedDay(NamedTuple):
    day: date
    table: pl.DataFrame
    origin: DayOrigin
    stats: DayStats


FeedSteps = Generator[pl.DataFrame | ClosedDay, None, None]


def follow_files(task: AuctionTask, days: list[jobs.Job]) -> FeedSteps:
    for run in jobs.batches(days):
        counts, book = Counter[str](), OrderBook(FeedStocks(task.wanted))
        with closing(Tape(jobs.read_batch(run, book.stocks, counts))) as tape:
            for job in run:
                jobs.read_to_midnight(job, tape, book)
                builder = task.builder(job.day, book)
                if job.is_degraded:
                    builder.freshness.lose_the_day()
                    summary.warn_of(Counter(degraded_days=1))
                yield from _follow_day(task, builder, tape, job.origin, job.quotes_end)
            # Damage may show only at the end of a file.
            jobs.read_to_midnight(run[-1], tape, book, days_later=1)
        task.check_imbalances(run, counts)


def follow_records(task: AuctionTask, feed: Iterable[Any], log: RecordLog | None) -> FeedSteps:
    """An error that the feed raises, as for a lost link, is passed on once the day is closed."""
    # A DBNStore keeps its symbols in its metadata. The live client sends them as records.
    metadata = getattr(feed, "metadata", None)
    symbology = dbn.symbology_of(metadata) if metadata else Symbology()
    stocks, counts = FeedStocks(task.wanted), Counter[str]()
    decoder = Decoder(NAME, symbology, stocks, counts)

    def origin() -> DayOrigin:
        simulated = bool(metadata and metadata.dataset == dbn.SIMULATED_DATASET)
        depth = "full" if decoder.has_orders else "1"
        return {"source": "databento", "depth": depth, "simulated": simulated}

    def next_cut(now: int) -> int:
        step = task.spec.step * calendar.SECOND
        return now + min((phase - now) % step for phase in (0, round(task.delay * calendar.SECOND)))

    stream = RecordStream(feed, decoder, log)
    with closing(Tape(stream.chunks(next_cut))) as tape:
        day_before = 0
        while _reaches_past(tape, day_before):
            day = calendar.local_date(tape.next_time)
            yield from _follow_day(task, task.builder(day, OrderBook(stocks)), tape, origin)
            if counts["imbalances_of_other_venues"] and not counts["closing_imbalances"]:
                raise InputError(
                    f"{NAME} has another exchange's closing imbalances, whose auction has other "
                    "rules and fields. Snapshots need Nasdaq's, from the dataset XNAS.ITCH."
                )
            if log and not tape.ended:
                log.forget(day)
            day_before = max(calendar.midnight(day + timedelta(1)), day_before + calendar.HOUR)
    if stream.failure:
        raise stream.failure


def _reaches_past(tape: Tape, time: int) -> bool:
    for _ in tape.until(time):
        pass
    return tape.clock > time


def _follow_day(
    task: AuctionTask,
    builder: SnapshotBuilder,
    tape: Tape,
    origin: Callable[[], DayOrigin],
    quotes_end: int = calendar.LAST_TIME,
) -> FeedSteps:
    watch = _Watch(task, builder)
    for cut in builder.follow(tape, quotes_end):
        if cut >= len(task.spec.seconds):
            continue  # it only ends a target
        rows = builder.rows(cut)
        if len(rows):
            watch.instant(rows)
            yield rows.with_columns(pl.lit(value).alias(name) for name, value in origin().items())
    stats, table = DayStats(), builder.table()
    try:
        task.check_index(builder, table, NAME)
    except InputError as error:
        # Its rows and crosses are still good, and tomorrow's forecasts must still come.
        _warn(f"no targets are revealed or saved: {error}")
        table = table.with_columns(target=pl.lit(None, pl.Float64))
    table = task.finished(builder, table, stats)
    stats.counts["rows"] = len(table)
    watch.close(stats, set(table["stock_id"]))
    if len(table):
        yield ClosedDay(builder.day, table, origin(), stats)


class _Watch:
    """Says what is wrong with a day as soon as it shows, and once."""

    def __init__(self, task: AuctionTask, builder: SnapshotBuilder) -> None:
        self._task, self._builder = task, builder
        self._has_begun = self._is_stale = False
        self._told: set[str] = set()

    def instant(self, rows: pl.DataFrame) -> None:
        builder, when = self._builder, f"second {rows['seconds_in_bucket'][0]}"
        late = set(rows["stock_id"].filter(rows["incomplete"]))
        if not self._has_begun:
            self._warn_of_unknown_orders()
            if builder.symbols:
                reasons = builder.reasons()
                quoted = {stock for stock, why in reasons.items() if why in (None, _NOT_YET)}
                late |= self._wanted_but_not(quoted)
                self._warn_of_other_listings()
        late -= self._told
        if late:
            _warn(
                f"{len(late):,} stocks, such as {min(late)}, had no known bid and ask at second 0 "
                f"of {builder.day}. Any forecasts of theirs are flagged incomplete, and they have "
                "no targets. Subscribe earlier, or ask for a replay or a snapshot."
            )
        is_stale = bool(rows["stale"].any())
        if is_stale and not self._is_stale:
            _warn(f"{NAME} has a gap, so at {when} of {builder.day} forecasts are flagged stale.")
        self._has_begun, self._is_stale, self._told = True, is_stale, self._told | late

    def close(self, stats: DayStats, stocks: set[str]) -> None:
        builder = self._builder
        if not self._has_begun:
            self._warn_of_unknown_orders()
        summary.warn_of(stats.counts)
        if stocks:
            self._task.warn_of_absent_members({builder.day: stats}, NAME)
        lacking = self._wanted_but_not(stocks) if builder.symbols else set(stats.stocks) - stocks
        lacking -= self._told
        if lacking and stats.stocks and (builder.symbols or not stocks):
            reason = stats.stocks.get(min(lacking), "absent from the feed")
            _warn(
                f"{len(lacking):,} stocks had no forecast on {builder.day}, such as "
                f"{min(lacking)}: {reason}."
            )

    def _wanted_but_not(self, stocks: set[str]) -> set[str]:
        universe = self._task.universe
        return set(universe.absent(stocks, self._builder.day) if universe else ())

    def _warn_of_other_listings(self) -> None:
        elsewhere = self._builder.listed_elsewhere()
        if elsewhere:
            _warn(
                f"{len(elsewhere):,} stocks, such as {elsewhere[0]}, are listed on another "
                "exchange. Their imbalances are of Nasdaq's small cross, which is not their close."
            )

    def _warn_of_unknown_orders(self) -> None:
        unknown, updates = self._builder.book.take_unknown_orders(), self._builder.updates
        summary.warn_of_unknown_orders(Counter(unknown_orders=unknown, book_updates=updates), NAME)


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=3)
