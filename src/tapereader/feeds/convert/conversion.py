"""Vendors' files into a table of windows or snapshots, day by day."""

import dataclasses
import datetime as dt
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from tapereader.errors import InputError
from tapereader.feeds.book.order_book import OrderBook
from tapereader.feeds.convert.folder import Folder, fingerprint
from tapereader.feeds.convert.jobs import Job, batches, plan_jobs, read_batch, read_to_midnight
from tapereader.feeds.convert.summary import summarise
from tapereader.feeds.convert.tasks import AuctionTask, ConversionTask, DayStats, EventsTask
from tapereader.feeds.tape import Tape
from tapereader.feeds.updates import FeedChunk, FeedStocks
from tapereader.feeds.vendors.discovery import find_sources
from tapereader.io import outputs
from tapereader.io.files import PathLike
from tapereader.io.tabular.chunks import as_paths
from tapereader.io.tabular.writing import check_table_path, is_table_path
from tapereader.market import calendar
from tapereader.market.index import read_index
from tapereader.market.spec import NASDAQ, AuctionSpec
from tapereader.market.symbols import Symbols, is_path, read_universe
from tapereader.result import Result
from tapereader.runtime.compute import Compute
from tapereader.runtime.progress import bar
from tapereader.runtime.resources import total_memory

DateLike = dt.date | str | None

_LARGE_DAY_BYTES = 1 << 26
_MEMORY_FOR_A_DAY = 2e9


def convert_events(
    sources: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    symbols: Symbols = None,
    length: int = 100,
    per_day: int | None = None,
    hours: str | None = None,
    seed: int = 0,
    date: DateLike = None,
    from_day: DateLike = None,
    until_day: DateLike = None,
    replace: bool = False,
    threads: int | None = None,
    cluster: Any = None,
) -> Result:
    """Cut LOBSTER, ITCH or Databento files into windows of order-book events.

    Args:
        sources: The vendor's files, or folders of them.
        out: One file if it has a table's suffix. Otherwise a folder of Parquet files, in which a
            rerun skips the days already done.
        symbols: The symbols to convert, as a list, as text such as "AAPL,MSFT", or in a file. None
            converts all.
        length: The number of events in a window.
        per_day: Draw this many windows for each stock and day, at random times. None cuts windows
            back to back.
        hours: The part of the day to use, in New York time, such as "09:30-12:00" or "all". None
            uses regular trading hours.
        seed: The random seed for `per_day`.
        date: The day of an ITCH file whose name has none.
        from_day: The first day to convert.
        until_day: The last day to convert, inclusive.
        replace: Allow days in the folder to be converted again with other options or symbols.
        threads: The most cores to use. None uses every core that the process may.
        cluster: A Dask scheduler's address, or a `distributed.Client`, to share the work with.
            With None, the work stays on this machine.
    """
    task = EventsTask(read_universe(symbols), length, per_day, hours, seed)
    jobs = plan(task, as_paths(sources), date, from_day, until_day)
    outputs.refuse_overwrite(out, [*as_paths(sources), *_named_files(symbols)])
    return _convert(task, jobs, out, replace, Compute(threads, cluster=cluster))


def convert_auction(
    sources: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    symbols: Symbols = None,
    index: Any = None,
    delay: float = 1.0,
    step: int = NASDAQ.step,
    last_second: int = NASDAQ.last_second,
    date: DateLike = None,
    from_day: DateLike = None,
    until_day: DateLike = None,
    replace: bool = False,
    threads: int | None = None,
    cluster: Any = None,
) -> Result:
    """Make closing-auction snapshots, with their targets, from ITCH or Databento files.

    Args:
        sources: The vendor's files, or folders of them.
        out: One file if it has a table's suffix. Otherwise a folder of Parquet files, in which a
            rerun skips the days already done.
        symbols: The symbols to convert, as a list, as text such as "AAPL,MSFT", or in a file. None
            converts all.
        index: What targets are measured against: a table or dict of symbols and weights, one symbol
            such as "QQQ", or "none" for raw returns. None weights the converted stocks equally.
        delay: A snapshot includes messages up to this many seconds after its instant.
        step: The seconds from one instant to the next: 1, 2, 5 or 10.
        last_second: The last second that has a row, up to 599.
        date: The day of an ITCH file whose name has none.
        from_day: The first day to convert.
        until_day: The last day to convert, inclusive.
        replace: Allow days in the folder to be converted again with other options or symbols.
        threads: The most cores to use. None uses every core that the process may.
        cluster: A Dask scheduler's address, or a `distributed.Client`, to share the work with.
            With None, the work stays on this machine.
    """
    spec = AuctionSpec(step=step, last_second=last_second)
    task = AuctionTask(read_universe(symbols), read_index(index), float(delay), spec)
    jobs = plan(task, as_paths(sources), date, from_day, until_day)
    outputs.refuse_overwrite(out, [*as_paths(sources), *_named_files(symbols, index)])
    return _convert(task, jobs, out, replace, Compute(threads, cluster=cluster))


def plan(
    task: ConversionTask, paths: list[str], date: DateLike, from_day: DateLike, until_day: DateLike
) -> list[Job]:
    """The days that the files hold for a task, checked before any is read."""
    if not paths:
        raise InputError("name at least one file or folder to read.")
    first = calendar.parse_date(from_day, "the first day") if from_day else dt.date.min
    last = calendar.parse_date(until_day, "the last day") if until_day else dt.date.max
    sources = task.usable(find_sources(paths, calendar.parse_date(date, "date") if date else None))
    every = plan_jobs(sources, task.hours_of)
    if not every:
        raise InputError(f"{', '.join(paths)} {task.nothing_in_hours}.")
    jobs = [job for job in every if first <= job.day <= last]
    if not jobs:
        raise InputError(
            f"{', '.join(paths)} has no day in that range: its days run from {every[0].day} to "
            f"{every[-1].day}."
        )
    task.check(jobs)
    return jobs


def _named_files(*options: Any) -> list[PathLike]:
    return [option for option in options if is_path(option)]


def _convert(
    task: ConversionTask, jobs: list[Job], out: PathLike, replace: bool, compute: Compute
) -> Result:
    is_one_file = is_table_path(out)
    if is_one_file:
        check_table_path(out)
    folder = Folder.beside(out, task) if is_one_file else Folder.at(out, task, replace)
    earlier, pending = folder.claim(jobs)
    stats = dict(earlier)
    with bar("Converting", len(pending)) as advance:
        is_local = compute.cluster is None
        convert_batch = partial(_convert_batch, task, folder, advance if is_local else _ignore)
        for finished in _sized_for(compute, pending).map(convert_batch, batches(pending)):
            stats |= finished
            advance(0 if is_local else len(finished))
    result = summarise(task, jobs, stats, skipped=set(earlier), out=str(out))
    folder.discard(job for job in jobs if not stats[job.name].counts["rows"])
    if is_one_file:
        folder.join([job.name for job in jobs if stats[job.name].counts["rows"]], out)
    return result


def _sized_for(compute: Compute, jobs: list[Job]) -> Compute:
    """A large day keeps two cores busy, one of them decompressing, and needs memory of its own."""
    if not jobs or jobs[0].sources[0].role == "events":
        return compute
    if sum(about[0] for about in fingerprint(jobs[0]).values()) < _LARGE_DAY_BYTES:
        return compute
    days = min(compute.cores // 2, total_memory() / (2 * _MEMORY_FOR_A_DAY))
    return dataclasses.replace(compute, threads=max(int(days), 1))


def _convert_batch(
    task: ConversionTask, folder: Folder, advance: Callable[[float], None], batch: list[Job]
) -> dict[str, DayStats]:
    """Convert days that are read in one pass."""
    stats = {job.name: DayStats() for job in batch}
    counts, book = Counter[str](), OrderBook(FeedStocks(task.wanted))
    with closing(
        Tape(_with_progress(read_batch(batch, book.stocks, counts), batch, advance))
    ) as tape:
        for job, sources in zip(batch, list(map(fingerprint, batch)), strict=True):
            job = dataclasses.replace(job, can_draw_again=len(batch) == 1 and not job.last_event)
            read_to_midnight(job, tape, book)
            tables = _day_tables(task, job, tape, book, stats[job.name], counts)
            folder.write(job.name, tables, job.origin(), stats[job.name], sources, job.first_window)
    last_event = stats[job.name].draw_again_until
    if last_event:
        return _convert_batch(
            task, folder, _ignore, [dataclasses.replace(job, last_event=last_event)]
        )
    if isinstance(task, AuctionTask):
        task.check_imbalances(batch, sum((day.counts for day in stats.values()), Counter[str]()))
    return stats


def _day_tables(
    task: ConversionTask,
    job: Job,
    tape: Tape,
    book: OrderBook,
    stats: DayStats,
    counts: Counter[str],
) -> Iterator[Any]:
    book.take_unknown_orders()  # those of the hours before belong to no day
    yield from task.tables(job, tape, book, stats)
    counts["unknown_orders"] += book.take_unknown_orders()
    # Read the day to its end before its file appears, as damage may show only in a checksum there.
    read_to_midnight(job, tape, book, days_later=1)
    stats.counts.update(counts)
    counts.clear()


def _with_progress(
    chunks: Iterator[FeedChunk], batch: list[Job], advance: Callable[[float], None]
) -> Iterator[FeedChunk]:
    """Count each day as done in step with the feed's clock, through regular hours."""
    starts, ends = np.transpose([calendar.hours_of(job.day, None) for job in batch])
    done = 0.0
    try:
        for chunk in chunks:
            before, done = done, ((chunk.clock - starts) / (ends - starts)).clip(0, 1).sum()
            advance(done - before)
            yield chunk
    finally:
        advance(len(batch) - done)


def _ignore(progress: float) -> None:
    pass
