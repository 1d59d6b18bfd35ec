"""Which sources make which days, and reading a run of days as one tape."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from itertools import combinations

from tapereader.errors import InputError
from tapereader.feeds.book.order_book import Book
from tapereader.feeds.tape import Tape, merged
from tapereader.feeds.updates import Block, Stocks
from tapereader.feeds.vendors import itch
from tapereader.feeds.vendors.databento import dbn, exports
from tapereader.feeds.vendors.source import CHUNK, Source
from tapereader.feeds.vendors.venues import IS_STOCK_EXCHANGE
from tapereader.market import calendar

# A file up to this long is read again for the second New York day that it touches.
_ONE_DAYS_FILE = 36 * calendar.HOUR
_LONGEST_SPAN = 40 * 366 * calendar.DAY
_SMALLEST_CHUNK = 1 << 15


@dataclass(frozen=True)
class Part:
    """One output file: a day, or one LOBSTER stock's day."""

    name: str
    day: date
    sources: tuple[Source, ...]
    can_draw_again: bool = False  # it can be read again without reading other days
    last_event: int | None = None  # known on that second reading

    @property
    def starts_empty(self) -> bool:
        """Stock exchanges drop all orders overnight. Futures keep theirs."""
        return all(IS_STOCK_EXCHANGE[source.venue] for source in self.sources)

    @property
    def _quoting(self) -> list[Source]:
        return [source for source in self.sources if source.role not in ("imbalances", "status")]

    @property
    def quotes_end(self) -> int:
        """Where the quotes are known to stop. Past it, imbalances would meet a stale book."""
        return max(it.end if it.end_is_promised else calendar.LAST_TIME for it in self._quoting)

    def origin(self) -> dict[str, str | bool]:
        return {
            "source": self.sources[0].vendor,
            "depth": "+".join(sorted({source.depth for source in self._quoting})),
            "simulated": any(source.simulated for source in self.sources),
        }


def plan_parts(sources: Sequence[Source], hours: Callable[[date], tuple[int, int]]) -> list[Part]:
    """A part for each day on which some source overlaps `hours(day)`, in order."""
    touching: dict[tuple[date, str], list[Source]] = defaultdict(list)
    for source in sources:
        if source.end - source.start > _LONGEST_SPAN:
            raise InputError(f"{source.file} spans over 40 years, so its times are corrupt.")
        first, last = calendar.local_date(source.start), calendar.local_date(source.end - 1)
        suffix = f"_{min(source.symbols or ())}" if source.format == "lobster" else ""
        for day in (first + timedelta(days) for days in range((last - first).days + 2)):
            # A futures book is rebuilt from the snapshot that Databento adds at midnight UTC.
            warm_up = (
                0 if IS_STOCK_EXCHANGE[source.venue] else calendar.midnight(day) % calendar.DAY
            )
            if source.start < hours(day)[1] and source.end > calendar.midnight(day) - warm_up:
                touching[day, suffix].append(source)
    parts = [
        Part(f"{day}{suffix}", day, tuple(sorted(found, key=_order)))
        for (day, suffix), found in sorted(touching.items())
        if any(source.role != "status" and source.end > hours(day)[0] for source in found)
    ]
    parts = [part for part in parts if not _is_incidental(part)] or parts
    for part in parts:
        _refuse_twins(part)
    return parts


def _is_incidental(part: Part) -> bool:
    """Databento's files touch days that they are not about: holidays, and the evening before."""
    if part.sources[0].vendor != "databento" or not part.starts_empty:
        return False
    is_evening = all(source.start > calendar.close(part.day) for source in part.sources)
    return is_evening or not calendar.is_trading_day(part.day)


def _order(source: Source) -> tuple[bool, int, int, str]:
    # At one time, a halt or resumption comes before the orders.
    return source.role != "status", source.start, source.venue, source.file.name


def _refuse_twins(part: Part) -> None:
    """Two files with the same quotes would count each share twice."""
    for one, other in combinations(part.sources, 2):
        if one.vendor != other.vendor:
            raise InputError(
                f"{one.file} and {other.file} both hold {part.day}, from different vendors. "
                "Convert them apart."
            )
        if (
            one.venue == other.venue
            and not {one.role, other.role} & {"imbalances", "status"}
            and max(one.start, other.start) < min(one.end, other.end)
            and not (one.symbols and other.symbols and one.symbols.isdisjoint(other.symbols))
        ):
            raise InputError(
                f"{one.file} and {other.file} both hold one exchange's quotes for the same symbols "
                f"on {part.day}. Give only one of them."
            )


def runs(parts: Sequence[Part]) -> list[list[Part]]:
    """Group the days that share a long file, so that it is read once."""
    grouped: list[list[Part]] = []
    before: set[Source] = set()
    for part in parts:
        shared = before.intersection(part.sources)
        is_long = any(source.end - source.start > _ONE_DAYS_FILE for source in shared)
        if not is_long and len(shared) < len(part.sources):
            grouped.append([])
        grouped[-1].append(part)
        before = set(part.sources)
    return grouped


def holds_any(source: Source, symbols: Collection[str] | None) -> bool:
    return symbols is None or source.symbols is None or not source.symbols.isdisjoint(symbols)


def read_blocks(run: Sequence[Part], stocks: Stocks, counts: Counter[str]) -> Iterator[Block]:
    """The merged blocks of the run's sources. A file without a wanted symbol is not opened."""
    # Many files that are open at once share one file's worth of buffers.
    chunk = max(CHUNK // max(len(part.sources) for part in run), _SMALLEST_CHUNK)
    readers: dict[str, Callable[..., Iterator[Block]]] = {
        "itch": itch.blocks,
        "dbn": partial(dbn.blocks, chunk=chunk),
        "export": exports.blocks,
    }
    sources = sorted({source for part in run for source in part.sources}, key=_order)
    return merged(
        [
            (source.start, partial(readers[source.format], source, stocks, counts))
            for source in sources
            if holds_any(source, stocks.wanted)
        ]
    )


def book_at_midnight(part: Part, tape: Tape, book: Book, days_later: int = 0) -> Book:
    """Read up to the start of a part's day, and give the book that the day starts with."""
    for block in tape.until(calendar.midnight(part.day + timedelta(days_later)) - 1):
        if not part.starts_empty:
            book.apply(block.updates)
    return Book(book.stocks) if part.starts_empty else book
