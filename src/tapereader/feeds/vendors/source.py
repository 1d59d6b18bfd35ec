"""A vendor's file: what it holds, and its bytes, decompressed on a second thread."""

import zlib
from collections import deque
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import IO, Literal
from zipfile import BadZipFile, ZipFile

from tapereader.errors import InputError
from tapereader.io.files import decompressed, exists, open_binary, open_decompressed, reading
from tapereader.market.calendar import DAY

CHUNK = 1 << 21
CHUNKS_AHEAD = 4
HEAD_BYTES = 1 << 12
ZIP_DAMAGE = (BadZipFile, EOFError, OSError, RuntimeError, UnicodeError, zlib.error)

# "orders" go through the book, and "events" come with their quotes. "quotes" only set the best
# quotes, while "levels" and "trades" are the same records read as events.
FileRole = Literal[
    "orders",
    "events",
    "quotes",
    "levels",
    "trades",
    "imbalances",
    "everything",
    "status",
    "crosses",
    "definitions",
]
# These add to a day that other files hold.
EXTRAS = ("status", "crosses")


@dataclass(frozen=True)
class File:
    """A path or URL, or one member of the zip that is there."""

    path: str
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.path}, {self.member}" if self.member else self.path

    @property
    def name(self) -> str:
        return (self.member or self.path).replace("\\", "/").rpartition("/")[2]

    @cached_property
    def head(self) -> bytes:
        """The first bytes, by which formats are told."""
        with self.open() as stream:
            return stream.read(HEAD_BYTES)

    def sibling(self, name: str) -> "File":
        if self.member:
            return File(self.path, self.member.removesuffix(self.name) + name)
        return File(self.path.removesuffix(self.name) + name)

    def exists(self) -> bool:
        return self in members(self.path) if self.member else exists(self.path)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if self.member is None:
            with reading(self.path), open_decompressed(self.path) as stream:
                yield stream
            return
        try:
            with (
                open_binary(self.path) as archive,
                ZipFile(archive).open(self.member) as member,
                decompressed(member, str(self)) as stream,
            ):
                yield stream
        except ZIP_DAMAGE as error:
            raise InputError(f"{self} is cut short or damaged: {error}") from None

    def chunks(self, size: int = CHUNK, skip: int = 0) -> Iterator[bytes]:
        """The decompressed bytes, read a bounded way ahead on another thread."""
        with self.open() as stream:
            stream.read(skip)
            reader = ThreadPoolExecutor(1)
            try:
                ahead = deque(reader.submit(stream.read, size) for _ in range(CHUNKS_AHEAD))
                while chunk := ahead.popleft().result():
                    ahead.append(reader.submit(stream.read, size))
                    yield chunk
            finally:
                reader.shutdown(cancel_futures=True)


def members(path: str) -> list[File]:
    """The files in a zip, less hidden ones."""
    with open_binary(path) as file:
        try:
            found = [File(path, name) for name in ZipFile(file).namelist()]
        except ZIP_DAMAGE as error:
            raise InputError(f"{path} is cut short or damaged: {error}") from None
    return [member for member in found if member.name and not member.name.startswith(".")]


@dataclass(frozen=True)
class Source:
    """What a look at the start of a file tells."""

    file: File
    vendor: str
    role: FileRole
    start: int  # UTC nanoseconds
    end: int  # exclusive
    venue: int
    depth: str = "full"
    end_is_promised: bool = False  # the vendor says that nothing is missing up to `end`
    symbols: frozenset[str] | None = None  # None for all that the venue has
    simulated: bool = False
    companions: tuple[File, ...] = ()  # LOBSTER's book, or what names Databento's instruments
    schema: str = ""  # Databento's name for its quotes
    degraded_days: frozenset[date] = frozenset()  # the vendor knows of gaps in these
    # Each UTC day and instrument id with records, where `symbols` cannot tell two files apart.
    instruments: frozenset[tuple[int, int]] | None = None

    @property
    def has_quotes(self) -> bool:
        return self.role != "imbalances" and self.role not in EXTRAS

    def shares_a_day(self, other: "Source") -> bool:
        return max(self.start, other.start) // DAY <= (min(self.end, other.end) - 1) // DAY

    def overlaps(self, other: "Source") -> bool:
        return self.venue == other.venue and max(self.start, other.start) < min(self.end, other.end)

    def shares_instruments(self, other: "Source") -> bool:
        if self.instruments is None or other.instruments is None:
            return self.holds_any(other.symbols)
        return not self.instruments.isdisjoint(other.instruments)

    def holds_any(self, symbols: Collection[str] | None) -> bool:
        return symbols is None or self.symbols is None or not self.symbols.isdisjoint(symbols)
