"""Which sources make which days, and reading a batch of days as one tape."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import combinations

from tapereader.errors import InputError
from tapereader.feeds.book.order_book import OrderBook
from tapereader.feeds.tape import Tape, merged
from tapereader.feeds.updates import FeedChunk, FeedStocks
from tapereader.feeds.vendors.discovery import READERS
from tapereader.feeds.vendors.source import CHUNK, EXTRAS, Source
from tapereader.feeds.vendors.venues import IS_STOCK_EXCHANGE
from tapereader.market import calendar
from tapereader.market.calendar import LAST_TIME

# A file up to this long is read again for the second New York day that it touches.
_ONE_DAYS_FILE = 36 * calendar.HOUR
_LONGEST_SPAN = 40 * 366 * calendar.DAY
_SMALLEST_CHUNK = 1 << 15


@dataclass(frozen=True)
class Job:
    """One output file: a day, or one LOBSTER stock's day."""

    name: str
    day: date
    sources: tuple[Source, ...]
    can_draw_again: bool = False  # it can be read again without reading other days
    last_event: int | None = None  # known on that second reading
    first_window: int = 0  # its obs_id

    @property
    def is_of_stock_exchanges(self) -> bool:
        """They drop all orders each evening. Futures keep theirs."""
        return all(IS_STOCK_EXCHANGE[source.venue] for source in self.sources)

    @property
    def _quoting(self) -> list[Source]:
        return [source for source in self.sources if source.has_quotes]

    @property
    def quotes_end(self) -> int:
        """Where the quotes are known to stop. Past it, imbalances would meet a stale book."""
        ends = (source.end if source.end_is_promised else LAST_TIME for source in self._quoting)
        return max(ends)

    @property
    def is_degraded(self) -> bool:
        """Whether the vendor knows of gaps in the day."""
        return any(self.day in source.degraded_days for source in self.sources)

    def origin(self) -> dict[str, str | bool]:
        return {
            "source": self.sources[0].vendor,
            "depth": "+".join(sorted({source.depth for source in self._quoting})),
            "simulated": any(source.simulated for source in self.sources),
        }


def plan_jobs(sources: Sequence[Source], hours: Callable[[date], tuple[int, int]]) -> list[Job]:
    """A job for each day on which some source overlaps `hours(day)`, in order."""
    touching: dict[tuple[date, str], list[Source]] = defaultdict(list)
    for source in sources:
        if source.end - source.start > _LONGEST_SPAN:
            raise InputError(f"{source.file} spans over 40 years, so its times are corrupt.")
        first, last = calendar.local_date(source.start), calendar.local_date(source.end - 1)
        suffix = f"_{min(source.symbols or ())}" if source.role == "events" else ""
        for day in (first + timedelta(days) for days in range((last - first).days + 2)):
            start, end = hours(day)
            margin = calendar.HOUR if source.role == "crosses" else 0
            if source.start < end + margin and source.end > _book_start(source, day, start):
                touching[day, suffix].append(source)
    jobs = [
        Job(f"{day}{suffix}", day, tuple(sorted(found, key=_order)))
        for (day, suffix), found in sorted(touching.items())
        if any(source.role not in EXTRAS and source.end > hours(day)[0] for source in found)
    ]
    jobs = [job for job in jobs if not _is_incidental(job, hours(job.day)[1])] or jobs
    for job in jobs:
        _refuse_twins(job)
    return jobs


def _book_start(source: Source, day: date, start: int) -> int:
    """The time from which a source is needed, to know the book at `start`."""
    midnight = calendar.midnight(day)
    if not IS_STOCK_EXCHANGE[source.venue]:
        # A futures book is rebuilt from the snapshot that Databento adds at midnight UTC.
        return midnight - midnight % calendar.DAY
    is_at_night = day >= calendar.NIGHT_SESSIONS_FROM and start < midnight + calendar.NIGHT_END
    if is_at_night and source.role != "events":
        return calendar.evening_pause(day - timedelta(1))
    return midnight


def _is_incidental(job: Job, end: int) -> bool:
    """Databento's files touch days that they are not about: holidays, and the evening before."""
    if job.sources[0].vendor != "databento" or not job.is_of_stock_exchanges:
        return False
    has_night = job.day >= calendar.NIGHT_SESSIONS_FROM and end > calendar.evening_pause(job.day)
    if has_night and calendar.is_trading_day(job.day + timedelta(1)):
        return False
    is_evening = all(source.start > calendar.close(job.day) for source in job.sources)
    return is_evening or not calendar.is_trading_day(job.day)


def _order(source: Source) -> tuple[bool, int, int, str]:
    # At one time, a halt or resumption comes before the orders.
    return source.role != "status", source.start, source.venue, source.file.name


def _refuse_twins(job: Job) -> None:
    """Two files with the same quotes would count each share twice."""
    for one, other in combinations(job.sources, 2):
        if one.vendor != other.vendor:
            raise InputError(
                f"{one.file} and {other.file} both hold {job.day}, from different vendors. "
                "Convert them apart."
            )
        have_quotes = one.has_quotes and other.has_quotes
        if have_quotes and one.overlaps(other) and one.shares_instruments(other):
            is_copy = (one.symbols, one.instruments) == (other.symbols, other.instruments)
            advice = "Give only one of them." if is_copy else "Give each symbol's quotes only once."
            raise InputError(
                f"{one.file} and {other.file} both hold one exchange's quotes for the same symbols "
                f"on {job.day}. {advice}"
            )


def batches(jobs: Sequence[Job]) -> list[list[Job]]:
    """Group the days that share a long file, so that it is read once."""
    grouped: list[list[Job]] = []
    before: set[Source] = set()
    for job in jobs:
        shared = before.intersection(job.sources)
        is_long = any(source.end - source.start > _ONE_DAYS_FILE for source in shared)
        if not is_long and len(shared) < len(job.sources):
            grouped.append([])
        grouped[-1].append(job)
        before = set(job.sources)
    return grouped


def read_batch(
    batch: Sequence[Job], stocks: FeedStocks, counts: Counter[str]
) -> Iterator[FeedChunk]:
    """The merged chunks of the batch's sources. A file without a wanted symbol is not opened."""
    # Many files that are open at once share one file's worth of buffers.
    large = max(sum(source.has_quotes for source in job.sources) for job in batch)
    size = max(CHUNK // max(large, 1), _SMALLEST_CHUNK)
    sources = sorted({source for job in batch for source in job.sources}, key=_order)
    wanted = [source for source in sources if source.holds_any(stocks.wanted)]
    streams = [READERS[source.vendor].read(source, stocks, counts, size) for source in wanted]
    return merged([(source.start, stream) for source, stream in zip(wanted, streams, strict=True)])


def chunks_until(time: int, job: Job, tape: Tape, book: OrderBook) -> Iterator[FeedChunk]:
    """The tape's chunks for the book to take. It is emptied where they pass an evening's pause."""
    day = calendar.local_date(time)
    if job.is_of_stock_exchanges and time > calendar.evening_pause(day):
        yield from tape.until(calendar.evening_pause(day))
        book.begin_session(day)
    yield from tape.until(time)


def read_to_midnight(job: Job, tape: Tape, book: OrderBook, days_later: int = 0) -> None:
    """Read up to the start of a job's day, and leave the book as that day finds it."""
    day = job.day + timedelta(days_later)
    if job.is_of_stock_exchanges:
        for _ in tape.until(calendar.evening_pause(day - timedelta(1))):
            pass  # no order of theirs outlives the pause
    for chunk in chunks_until(calendar.midnight(day) - 1, job, tape, book):
        book.apply(chunk.updates)
