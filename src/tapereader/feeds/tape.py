"""Several sources as one stream in time order, read up to one time after another."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from operator import itemgetter

import numpy as np

from tapereader.feeds.updates import IMBALANCE, UPDATE, Block
from tapereader.market.calendar import LAST_TIME, SECOND

NOTHING = Block(np.zeros(0, UPDATE), np.zeros(0, IMBALANCE), 0)
MERGE_ROWS = 1 << 16


def split(block: Block, time: int) -> tuple[Block, Block]:
    """What is in the block up to and including a time, and what is after it."""
    updates, imbalances = (bisect_right(rows, time, key=itemgetter("time")) for rows in block[:2])
    return (
        Block(block.updates[:updates], block.imbalances[:imbalances], min(time, block.clock)),
        Block(block.updates[updates:], block.imbalances[imbalances:], block.clock),
    )


def _joined(arrays: Sequence[np.ndarray], sort: bool = False) -> np.ndarray:
    filled = [array for array in arrays if len(array)]
    if len(filled) < 2:
        return filled[0] if filled else arrays[0]
    dtype = filled[0].dtype
    # NumPy copies records field by field, and plain bytes at once.
    rows = np.concatenate([array.view(f"V{dtype.itemsize}") for array in filled])
    if sort:
        rows = rows.take(rows.view(dtype)["time"].argsort(kind="stable"))
    return rows.view(dtype)


def _join(blocks: Sequence[Block], clock: int, sort: bool = False) -> Block:
    updates = _joined([block.updates for block in blocks], sort)
    return Block(updates, _joined([block.imbalances for block in blocks], sort), clock)


def merged(streams: Sequence[tuple[int, Callable[[], Iterator[Block]]]]) -> Iterator[Block]:
    """Merge streams, each given as its start and a way to open it. Earlier ones win ties."""
    if len(streams) == 1:
        yield from streams[0][1]()
        return
    unopened = deque(sorted(streams, key=itemgetter(0)))
    reading: list[tuple[Iterator[Block] | None, Block]] = []
    safe = clock = 0
    while unopened or reading:
        while unopened and (not reading or unopened[0][0] <= safe):
            reading.append((unopened.popleft()[1](), NOTHING))
        for position, (stream, held) in enumerate(reading):
            is_low = len(held.updates) + len(held.imbalances) < MERGE_ROWS // 8 // len(reading)
            if stream and (is_low or held.clock <= safe):
                block = next(stream, None)
                reading[position] = (
                    (stream, _join([held, block], block.clock)) if block else (None, held)
                )
                clock = max(clock, reading[position][1].clock)
        # Every record before this time has been read, so it can go out.
        clocks = [held.clock for stream, held in reading if stream]
        safe = min([*clocks, unopened[0][0] if unopened else LAST_TIME])
        parts = [(stream, *split(held, safe - 1)) for stream, held in reading]
        reading = [
            (stream, rest)
            for stream, _, rest in parts
            if stream or len(rest.updates) or len(rest.imbalances)
        ]
        yield _join([ready for _, ready, _ in parts], min(safe, clock), sort=True)


class Tape:
    """A stream of blocks that is read up to one time after another."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self._blocks = iter(blocks)
        self._held = NOTHING
        self.ended = False

    @property
    def clock(self) -> int:
        return self._held.clock

    def until(self, time: int) -> Iterator[Block]:
        """Everything up to and including a time. Reads no further than it needs to know that."""
        while self.clock <= time and not self.ended:
            block, self._held = self._held, NOTHING._replace(clock=self.clock)
            if len(block.updates) or len(block.imbalances):
                yield block
            following = next(self._blocks, None)
            self.ended = following is None
            self._held = following or self._held
        block, self._held = split(self._held, time)
        if len(block.updates) or len(block.imbalances):
            yield block

    def reaches(self, time: int) -> bool:
        """After `until(time)`: whether the feed got that far, to the second, or ended before."""
        return -(-self.clock // SECOND) * SECOND >= time

    def close(self) -> None:
        if isinstance(self._blocks, Generator):
            self._blocks.close()
