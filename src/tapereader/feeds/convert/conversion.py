"""Vendors' files into a table of windows or snapshots, day by day."""

import datetime as dt
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from tapereader.errors import InputError
from tapereader.feeds.book.order_book import Book
from tapereader.feeds.convert import jobs
from tapereader.feeds.convert.folder import Folder, fingerprint
from tapereader.feeds.convert.jobs import Part
from tapereader.feeds.convert.summary import summarise
from tapereader.feeds.convert.tasks import AuctionTask, EventsTask, Outcome, Task
from tapereader.feeds.tape import Tape
from tapereader.feeds.updates import Block, Stocks
from tapereader.feeds.vendors.discovery import find_sources
from tapereader.io import outputs
from tapereader.io.files import PathLike
from tapereader.io.tabular.chunks import as_paths
from tapereader.io.tabular.writing import check_table_path, is_table_path
from tapereader.market import calendar
from tapereader.market.index import read_index
from tapereader.market.symbols import is_path, read_symbols
from tapereader.result import Result
from tapereader.runtime.compute import Compute
from tapereader.runtime.progress import bar
from tapereader.runtime.resources import total_memory

Day = dt.date | str | None
Symbols = str | os.PathLike[str] | Iterable[str] | None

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
    date: Day = None,
    from_day: Day = None,
    until_day: Day = None,
    threads: int | None = None,
    cluster: Any = None,
) -> Result:
    """Cut LOBSTER, ITCH or Databento `mbo` files into windows of `length` order-book events.

    `out` is one file if it has a table's suffix, else a folder of Parquet, where a rerun skips the
    days already done. Windows run back to back through `hours`, such as "09:30-12:00" or "all"
    (regular hours by default); `per_day` instead draws that many for each stock at random times.
    `date` is for an ITCH file whose name has none.
    """
    task = EventsTask(read_symbols(symbols), length, per_day, hours, seed)
    parts = plan(task, as_paths(sources), date, from_day, until_day)
    outputs.refuse_overwrite(out, [*as_paths(sources), *_named_files(symbols)])
    return _convert(task, parts, out, Compute(threads, cluster=cluster))


def convert_auction(
    sources: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    symbols: Symbols = None,
    index: Any = None,
    delay: float = 1.0,
    date: Day = None,
    from_day: Day = None,
    until_day: Day = None,
    threads: int | None = None,
    cluster: Any = None,
) -> Result:
    """Take closing-auction snapshots and targets from ITCH, or Databento's imbalances and quotes.

    `index` is a table or dict of symbols and weights, one symbol such as "QQQ", or "none" for raw
    returns; by default it is the converted stocks at equal weights. Each snapshot is cut `delay`
    seconds after its instant. The other arguments are as in `convert_events`.
    """
    task = AuctionTask(read_symbols(symbols), read_index(index), float(delay))
    parts = plan(task, as_paths(sources), date, from_day, until_day)
    outputs.refuse_overwrite(out, [*as_paths(sources), *_named_files(symbols, index)])
    return _convert(task, parts, out, Compute(threads, cluster=cluster))


def plan(task: Task, paths: list[str], date: Day, from_day: Day, until_day: Day) -> list[Part]:
    """The days that the files hold for a task, checked before any is read."""
    if not paths:
        raise InputError("name at least one file or folder to read.")
    first = calendar.parse_date(from_day, "the first day") if from_day else dt.date.min
    last = calendar.parse_date(until_day, "the last day") if until_day else dt.date.max
    sources = task.usable(find_sources(paths, calendar.parse_date(date, "date") if date else None))
    every = jobs.plan_parts(sources, task.hours_of)
    if not every:
        raise InputError(f"{', '.join(paths)} {task.nothing_in_hours}.")
    parts = [part for part in every if first <= part.day <= last]
    if not parts:
        raise InputError(
            f"{', '.join(paths)} has no day in that range: its days run from {every[0].day} to "
            f"{every[-1].day}."
        )
    for part in parts:
        task.check(part)
    return parts


def _named_files(*options: Any) -> list[PathLike]:
    return [option for option in options if is_path(option)]


def _convert(task: Task, parts: list[Part], out: PathLike, compute: Compute) -> Result:
    if is_one_file := is_table_path(out):
        check_table_path(out)
    folder = Folder.beside(out, task) if is_one_file else Folder.at(out, task)
    earlier = folder.claim(parts)
    pending = [part for part in parts if part.name not in earlier]
    outcomes = dict(earlier)
    with bar("Converting", len(pending)) as advance:
        is_local = compute.cluster is None
        convert_run = partial(_convert_run, task, folder, advance if is_local else None)
        for finished in _sized_for(compute, pending).map(convert_run, jobs.runs(pending)):
            outcomes |= finished
            advance(0 if is_local else len(finished))
    result = summarise(task, parts, outcomes, skipped=set(earlier), out=str(out))
    folder.discard(part for part in parts if not outcomes[part.name].counts["rows"])
    if is_one_file:
        folder.join([part.name for part in parts if outcomes[part.name].counts["rows"]], out)
    return result


def _sized_for(compute: Compute, parts: list[Part]) -> Compute:
    """A large day keeps two cores busy, one of them decompressing, and needs memory of its own."""
    if not parts or parts[0].sources[0].format == "lobster":
        return compute
    if sum(about[0] for about in fingerprint(parts[0]).values()) < _LARGE_DAY_BYTES:
        return compute
    days = min(compute.cores // 2, total_memory() / (2 * _MEMORY_FOR_A_DAY))
    return replace(compute, threads=max(int(days), 1))


def _convert_run(
    task: Task, folder: Folder, advance: Callable[[float], None] | None, run: list[Part]
) -> dict[str, Outcome]:
    """Convert days that are read in one pass."""
    if len(run) > 1:
        return _read_run(task, folder, run, _Progress(advance))
    outcomes = _read_run(task, folder, [replace(run[0], can_draw_again=True)], _Progress(advance))
    if last_event := outcomes[run[0].name].draw_again_until:
        return _read_run(task, folder, [replace(run[0], last_event=last_event)], _Progress(None))
    return outcomes


def _read_run(
    task: Task, folder: Folder, run: list[Part], progress: "_Progress"
) -> dict[str, Outcome]:
    counts, book = Counter[str](), Book(Stocks(task.wanted))
    is_lobster = run[0].sources[0].format == "lobster"
    blocks = iter(()) if is_lobster else jobs.read_blocks(run, book.stocks, counts)
    outcomes = {part.name: Outcome() for part in run}
    with closing(Tape(progress.watch(blocks))) as tape:
        for part, sources in zip(run, list(map(fingerprint, run)), strict=True):
            progress.day, outcome = part.day, outcomes[part.name]
            book = jobs.book_at_midnight(part, tape, book)
            tables = _day_tables(task, part, tape, book, outcome, counts)
            folder.write(part.name, tables, part.origin(), outcome, sources)
            progress.finish_day()
    if isinstance(task, AuctionTask):
        task.check_imbalances(run, sum(it.counts["closing_imbalances"] for it in outcomes.values()))
    return outcomes


def _day_tables(
    task: Task, part: Part, tape: Tape, book: Book, outcome: Outcome, counts: Counter[str]
) -> Iterator[Any]:
    unknown_before = book.unknown_orders
    yield from task.tables(part, tape, book, outcome)
    counts["unknown_orders"] += book.unknown_orders - unknown_before
    # Read the day to its end before its file appears, as damage may show only in a checksum there.
    jobs.book_at_midnight(part, tape, book, days_later=1)
    outcome.counts.update(counts)
    counts.clear()


class _Progress:
    """Counts a day as done in step with the feed's clock, through regular hours."""

    def __init__(self, advance: Callable[[float], None] | None) -> None:
        self.day, self._share = dt.date(2000, 1, 3), 0.0
        self._advance = advance or (lambda _: None)

    def watch(self, blocks: Iterator[Block]) -> Iterator[Block]:
        for block in blocks:
            start, end = calendar.hours_of(self.day, None)
            share = min(max((block.clock - start) / (end - start), self._share), 1.0)
            self._advance(share - self._share)
            self._share = share
            yield block

    def finish_day(self) -> None:
        self._advance(1 - self._share)
        self._share = 0.0
