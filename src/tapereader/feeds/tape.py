"""Several sources as one stream in time order, read up to one time after another."""

from bisect import bisect_right
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from operator import itemgetter

from tapereader.feeds.updates import FeedChunk, joined
from tapereader.market.calendar import LAST_TIME, SECOND

MERGE_ROWS = 1 << 16


def split(chunk: FeedChunk, time: int) -> tuple[FeedChunk, FeedChunk]:
    """What is in the chunk up to and including a time, and what is after it."""
    ends = [(rows, bisect_right(rows, time, key=itemgetter("time"))) for rows in chunk[1:]]
    return (
        FeedChunk(min(time, chunk.clock), *(rows[:end] for rows, end in ends)),
        FeedChunk(chunk.clock, *(rows[end:] for rows, end in ends)),
    )


def _join(chunks: Sequence[FeedChunk], clock: int, by_time: bool = False) -> FeedChunk:
    kinds = zip(*(chunk[1:] for chunk in chunks), strict=True)
    return FeedChunk(clock, *(joined(arrays, by_time) for arrays in kinds))


def merged(streams: Sequence[tuple[int, Iterator[FeedChunk]]]) -> Iterator[FeedChunk]:
    """Merge streams, each given with its start and not opened before it. Earlier ones win ties."""
    if len(streams) == 1:
        yield from streams[0][1]
        return
    unopened = deque(sorted(streams, key=itemgetter(0)))
    reading: list[tuple[Iterator[FeedChunk] | None, FeedChunk]] = []
    safe = clock = 0
    while unopened or reading:
        while unopened and (not reading or unopened[0][0] <= safe):
            reading.append((unopened.popleft()[1], FeedChunk(0)))
        for position, (stream, held) in enumerate(reading):
            is_low = held.size < MERGE_ROWS // 8 // len(reading)
            if stream and (is_low or held.clock <= safe):
                chunk = next(stream, None)
                reading[position] = (
                    (stream, _join([held, chunk], chunk.clock)) if chunk else (None, held)
                )
                clock = max(clock, reading[position][1].clock)
        # Every record before this time has been read, so it can go out.
        clocks = [held.clock for stream, held in reading if stream]
        safe = min([*clocks, unopened[0][0] if unopened else LAST_TIME])
        splits = [(stream, *split(held, safe - 1)) for stream, held in reading]
        reading = [(stream, rest) for stream, _, rest in splits if stream or rest.size]
        yield _join([ready for _, ready, _ in splits], min(safe, clock), by_time=True)


class Tape:
    """A stream of chunks that is read up to one time after another."""

    def __init__(self, chunks: Iterable[FeedChunk]) -> None:
        self._blocks = iter(chunks)
        self._held = FeedChunk(0)
        self.ended = False

    @property
    def clock(self) -> int:
        return self._held.clock

    @property
    def next_time(self) -> int:
        """That of the first record that is read but not yet given out, or else the clock."""
        firsts = [int(rows["time"][0]) for rows in self._held[1:] if len(rows)]
        return min(firsts, default=self.clock)

    def until(self, time: int) -> Iterator[FeedChunk]:
        """Everything up to and including a time. Reads no further than it needs to know that."""
        while self.clock <= time and not self.ended:
            chunk, self._held = self._held, FeedChunk(self.clock)
            if chunk.size:
                yield chunk
            following = next(self._blocks, None)
            self.ended = following is None
            self._held = following or self._held
        chunk, self._held = split(self._held, time)
        if chunk.size:
            yield chunk

    def reaches(self, time: int) -> bool:
        """After `until(time)`: whether the feed got that far, to the second, or ended before."""
        return -(-self.clock // SECOND) * SECOND >= time

    def close(self) -> None:
        if isinstance(self._blocks, Generator):
            self._blocks.close()
