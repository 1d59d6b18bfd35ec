"""A feed followed as it arrives: each instant's rows when it is cut, then the day with targets."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from datetime import date, timedelta
from typing import Any, NamedTuple

import polars as pl

from tapereader.errors import DataWarning, InputError
from tapereader.feeds.book.order_book import Book
from tapereader.feeds.convert import jobs
from tapereader.feeds.convert.conversion import Day, plan
from tapereader.feeds.convert.tasks import AuctionTask, DayStats
from tapereader.feeds.tape import Tape
from tapereader.feeds.updates import Stocks
from tapereader.feeds.vendors.databento import dbn
from tapereader.feeds.vendors.databento.decoder import Decoder
from tapereader.feeds.vendors.databento.symbology import Symbology
from tapereader.io.tabular.chunks import as_paths
from tapereader.market import calendar


class ClosedDay(NamedTuple):
    day: date
    table: pl.DataFrame
    origin: dict[str, str | bool]
    stats: DayStats


def follow(task: AuctionTask, source: Any, day: Day = None) -> Iterator[pl.DataFrame | ClosedDay]:
    """Follow ITCH or Databento files, or an iterable of Databento's records."""
    if isinstance(source, str | os.PathLike) or as_paths(source):
        return _follow_files(task, plan(task, as_paths(source), day, None, None))
    if not isinstance(source, Iterable):
        raise InputError(f"the feed is a {type(source).__name__}, not files or Databento records.")
    return _follow_records(task, source)


def _follow_files(task: AuctionTask, days: list[jobs.Job]) -> Iterator[pl.DataFrame | ClosedDay]:
    for run in jobs.batches(days):
        counts, book = Counter[str](), Book(Stocks(task.wanted))
        with closing(Tape(jobs.read_batch(run, book.stocks, counts))) as tape:
            for job in run:
                book = jobs.book_at_midnight(job, tape, book)
                yield from _follow_day(task, job.day, tape, book, job.origin, job.quotes_end)
            # Damage may show only at the end of a file.
            jobs.book_at_midnight(run[-1], tape, book, days_later=1)
        task.check_imbalances(run, counts)


def _follow_records(task: AuctionTask, feed: Iterable[Any]) -> Iterator[pl.DataFrame | ClosedDay]:
    # A DBNStore keeps its symbols in its metadata. The live client sends them as records.
    metadata = getattr(feed, "metadata", None)
    symbology = dbn.symbology_of(metadata) if metadata else Symbology()
    stocks = Stocks(task.wanted)
    decoder = Decoder("the feed", symbology, stocks, Counter())

    def origin() -> dict[str, str | bool]:
        simulated = bool(metadata and metadata.dataset == dbn.SIMULATED_DATASET)
        depth = "full" if decoder.has_orders else "1"
        return {"source": "databento", "depth": depth, "simulated": simulated}

    def next_cut(now: int) -> int:
        step = task.spec.step * calendar.SECOND
        return now + min((phase - now) % step for phase in (0, round(task.delay * calendar.SECOND)))

    tape, day_before = Tape(dbn.live_chunks(feed, decoder, next_cut)), 0
    while True:
        for _ in tape.until(day_before):
            pass
        if tape.clock <= day_before:
            return
        day = calendar.local_date(tape.clock)
        yield from _follow_day(task, day, tape, Book(stocks), origin, calendar.LAST_TIME)
        day_before = max(calendar.midnight(day + timedelta(1)), day_before + calendar.HOUR)


def _follow_day(
    task: AuctionTask,
    day: date,
    tape: Tape,
    book: Book,
    origin: Callable[[], dict[str, str | bool]],
    quotes_end: int,
) -> Iterator[pl.DataFrame | ClosedDay]:
    builder, stats = task.builder(day, book), DayStats()
    for cut in builder.follow(tape, quotes_end):
        if cut < len(task.spec.seconds) and len(rows := builder.rows(cut)):
            yield rows.with_columns(pl.lit(value).alias(name) for name, value in origin().items())
    try:
        table = task.table(builder, stats, "the feed")
    except InputError as error:
        # A day without an index has no targets, but tomorrow's forecasts must still come.
        warnings.warn(f"no targets are revealed or saved: {error}", DataWarning, stacklevel=2)
        return
    lacking = sorted(set(builder.symbols or stats.stocks) - set(table["stock_id"]))
    if lacking and stats.stocks and (builder.symbols or not len(table)):
        reason = stats.stocks.get(lacking[0], "absent from the feed")
        message = (
            f"{len(lacking):,} stocks had no forecast on {day}, such as {lacking[0]}: {reason}."
        )
        warnings.warn(message, DataWarning, stacklevel=2)
    if len(table):
        yield ClosedDay(day, table, origin(), stats)
