"""Live records as one unbroken stream: each record once, in time order, and every loss marked.

A seam is where a feed starts again: after a restart, a reconnect or a new subscription. Records
that a replay repeats after it are dropped. If it repeats none, some may have been lost.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from datetime import datetime, timedelta
from itertools import chain
from typing import Any

import numpy as np
from databento_dbn import ErrorCode, ErrorMsg, Metadata, SystemCode

from tapereader.errors import InputError
from tapereader.feeds.freshness import MEMORY
from tapereader.feeds.updates import FeedChunk
from tapereader.feeds.vendors.databento import records
from tapereader.feeds.vendors.databento.decoder import SKIPPED_RECORDS, Decoder, mapped_symbol
from tapereader.feeds.vendors.source import CHUNK
from tapereader.live.feed.arrivals import Arrivals, arrivals
from tapereader.live.feed.blocks import (
    NEW_LINK,
    QUOTES,
    RecordBlock,
    each_record,
    is_notice,
    time_of,
)
from tapereader.live.feed.record_log import NAMES, RecordLog
from tapereader.market import calendar
from tapereader.market.calendar import MAX_DISORDER, SECOND

_WORTH_A_BLOCK = 1 << 13  # bytes: fewer records are quicker to visit one by one
# No process restarts within this, and no instrument's records are so far out of order.
_MOMENT = SECOND // 2
# By record type: the bytes that a replay repeats, as the gateway may append its time of sending.
_LENGTH: list[int] = records.LAYOUT["length"].tolist()


class RecordStream:
    """`failure` is what the feed raised, if it did. The stream then ends with what had come."""

    def __init__(self, feed: Iterable[Any], decoder: Decoder, log: RecordLog | None) -> None:
        self.failure: Exception | None = None
        self._feed, self._decoder, self._log = feed, decoder, log
        self._clock = self._midnight = self._next_midnight = self._seam = 0
        self._is_seam_open = self._is_reconnect = self._is_slow = self._has_notice = False
        self._pauses: deque[tuple[int, int]] = deque()
        self._symbols: dict[bytes, str] = {}  # by instrument
        # By type, publisher and instrument: the latest time, and the records that bore it.
        self._latest: dict[bytes, tuple[int, list[bytes]]] = {}

    def chunks(self, next_cut: Callable[[int], int]) -> Iterator[FeedChunk]:
        """Chunks of records, handed on as soon as one is past `next_cut(clock)`."""
        with closing(self._until_failure()) as arriving:
            # A recording names its instruments first, and the log's records need those names too.
            first = next(arriving, None)
            if isinstance(first, Metadata):
                self._decoder.symbology.add_mappings(first.mappings)
            yield from self._restored()
            waiting, due = bytearray(), 0
            for data in chain([first] if first else [], arriving):
                if isinstance(data, Metadata):
                    self._decoder.symbology.add_mappings(data.mappings)
                    self._open_seam()
                    continue
                waiting += self._new_records(data)
                if self._log:
                    self._log.flush()
                if waiting and (self._has_notice or self._clock > due or len(waiting) > CHUNK):
                    chunk = self._decoder.decode(bytes(waiting), whole=True)
                    waiting, due, self._has_notice = bytearray(), next_cut(chunk.clock), False
                    yield chunk
        yield self._decoder.decode(bytes(waiting), whole=True)

    def _until_failure(self) -> Arrivals:
        try:
            yield from arrivals(self._feed)
        except Exception as error:
            self.failure = error

    def _new_records(self, data: bytes) -> bytes:
        if len(data) >= _WORTH_A_BLOCK:
            block = RecordBlock.of(data)
            if len(block.data) == len(data) and self._are_ordinary(block.times):
                self._remember(block)
                if self._log:
                    self._log.write(data)
                return data
        kept = []
        for record in each_record(data):
            time = time_of(record)
            kept.append(self._admitted(record, time) if time else self._notice(record))
        return b"".join(kept)

    def _are_ordinary(self, times: np.ndarray) -> bool:
        """Whether `_admitted` would pass all these records as they are, within the same day."""
        clocks = np.maximum.accumulate(times).clip(min=self._clock)
        is_in_order = (times > self._seam) & (times >= clocks - _MOMENT)
        return not self._is_seam_open and clocks[-1] < self._next_midnight and is_in_order.all()

    def _notice(self, record: bytes) -> bytes:
        self._has_notice = True
        if record == NEW_LINK:
            self._is_reconnect = self._clock > 0
            self._open_seam()
            return b""
        if self._is_named_again(record) or is_notice(record, SystemCode.SUBSCRIPTION_ACK):
            self._open_seam()
        if record[1] == records.ERROR or is_notice(record, SystemCode.SLOW_READER_WARNING):
            self._is_slow = True
        if self._log:
            (self._log.write_name if record[1] in NAMES else self._log.write)(record)
        return record

    def _is_named_again(self, record: bytes) -> bool:
        """A new subscription repeats its mappings. One that changes is only the next day's."""
        if record[1] != records.SYMBOL_MAPPING:
            return False
        instrument, before = record[4:8], self._symbols.get(record[4:8])
        self._symbols[instrument] = mapped_symbol(record)
        return self._symbols[instrument] == before

    def _admitted(self, record: bytes, time: int) -> bytes:
        """The record, or nothing if it is a repeat, after a mark of any loss before it."""
        key = record[1:8]
        latest, same = self._latest.get(key) or (0, [])
        if time <= latest and self._is_repeat(record, time, latest, same):
            self._is_seam_open &= record[1] not in QUOTES
            return b""
        if time < self._clock - MAX_DISORDER and not self._may_come_late(record, time):
            return b""
        if time > latest:
            self._latest[key] = time, [record]
        else:
            same.append(record)
        mark = self._close_seam(time) if self._is_seam_open and time >= self._seam else b""
        if self._clock < time < calendar.LAST_TIME:
            self._move_clock(time)
        if self._log:
            self._log.write(record)
        return mark + record

    def _is_repeat(self, record: bytes, time: int, latest: int, same: list[bytes]) -> bool:
        if time > self._seam and time < latest - _MOMENT:
            self._open_seam()
        if time > self._seam:
            return False
        body = slice(1, _LENGTH[record[1]])
        return time < latest or any(record[body] == other[body] for other in same)

    def _may_come_late(self, record: bytes, time: int) -> bool:
        """For a record that is far behind the clock, and is no repeat."""
        if time <= self._seam:
            return time >= self._midnight  # a replay that reaches further back than we had
        is_snapshot = record[1] == records.MBO and record[36] & records.SNAPSHOT_FLAG
        if is_snapshot or record[1] not in (*QUOTES, records.IMBALANCE):
            return True
        if self._is_slow:
            return False  # its channel has fallen behind the other, and its silence is a gap
        raise InputError(
            f"the feed went back from {_clock_text(self._clock)} to {_clock_text(time)}, as when "
            "one schema comes after another. Merge the records by ts_recv, or pass the files or "
            "Databento's live client itself."
        )

    def _open_seam(self) -> None:
        if self._clock:
            self._seam, self._is_seam_open = self._clock, True

    def _close_seam(self, time: int) -> bytes:
        """Judge the pause at a seam by those before it. A loss is marked as the gateway would."""
        usual = max((pause for end, pause in self._pauses if end > self._seam - MEMORY), default=0)
        is_loss = self._is_reconnect or time - self._seam > max(2 * usual, _MOMENT)
        self._is_seam_open = self._is_reconnect = False
        if not is_loss or time >= self._next_midnight:
            return b""
        text = f"it was down from {_clock_text(self._seam)} to {_clock_text(time)}, with no replay"
        mark = bytes(ErrorMsg(time, text, True, ErrorCode.from_int(SKIPPED_RECORDS)))
        if self._log:
            self._log.write(mark)
        return mark

    def _move_clock(self, time: int) -> None:
        if self._clock and time - self._clock > _MOMENT // 2:
            self._pauses.append((time, time - self._clock))
            while self._pauses[0][0] < time - MEMORY:
                self._pauses.popleft()
        self._clock = time
        if time >= self._next_midnight:
            day = calendar.local_date(time)
            self._midnight = calendar.midnight(day)
            self._next_midnight = calendar.midnight(day + timedelta(1))
            self._is_slow = False
            if self._log:
                self._log.start_day(day)

    def _restored(self) -> Iterator[FeedChunk]:
        for block in self._log.read() if self._log else ():
            self._remember(block)
            yield self._decoder.decode(block.data, whole=True)
        self._open_seam()

    def _remember(self, block: RecordBlock) -> None:
        """What `_admitted` would have kept of these records, without visiting each."""
        places = np.flatnonzero(block.times)
        if not len(places):
            return
        words = np.lib.stride_tricks.sliding_window_view(np.frombuffer(block.data, np.uint8), 8)
        times, headers = block.times[places], words[block.starts[places]].view("<i8").ravel()
        _, instrument = np.unique(headers, return_inverse=True)
        latest = np.zeros(instrument.max() + 1, np.int64)
        np.maximum.at(latest, instrument, times)
        for record in map(block.record, places[times == latest[instrument]].tolist()):
            time, key = time_of(record), record[1:8]
            before, same = self._latest.get(key, (0, []))
            if time >= before:
                self._latest[key] = time, [record, *same] if time == before else [record]
        clocks = np.maximum.accumulate(np.r_[self._clock, times])
        for place in [*np.flatnonzero(np.diff(clocks) > _MOMENT // 2), len(times) - 1]:
            self._clock = int(clocks[place])
            self._move_clock(int(clocks[place + 1]))


def _clock_text(time: int) -> str:
    return f"{datetime.fromtimestamp(time // SECOND, calendar.NEW_YORK):%H:%M:%S}"
