"""Databento's records as bytes: one at a time, or a block of whole records at once."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from databento_dbn import SystemMsg

from tapereader.feeds.intrinsics import little64
from tapereader.feeds.vendors.databento import records
from tapereader.feeds.vendors.databento.records import HEADER_BYTES, SYSTEM
from tapereader.runtime.jit import kernel

QUOTES = frozenset((records.MBO, records.MBP_1, records.MBP_10, records.BBO_1S))
# We put this among the records where the live client has connected anew.
NEW_LINK = bytes(SystemMsg(0, "Connected anew"))
# By record type: the offset of ts_recv, or zero.
_TIME_AT: list[int] = records.LAYOUT["time_at"].tolist()
_CODE_AT = 319


def time_of(record: bytes) -> int:
    """Its ts_recv, or a heartbeat's time. Zero for a record that does not move the clock."""
    at = 8 if is_heartbeat(record) else _TIME_AT[record[1]]
    return int.from_bytes(record[at : at + 8], "little") if at else 0


def is_heartbeat(record: bytes) -> bool:
    return record[1] == SYSTEM and record.startswith(b"Heartbeat\0", HEADER_BYTES)


def is_notice(record: bytes, code: int) -> bool:
    return record[1] == SYSTEM and record[_CODE_AT : _CODE_AT + 1] == bytes([code])


def each_record(data: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(data):
        # A length of zero is corrupt. The decoder says so, once it is given the rest.
        end = start + 4 * data[start] if data[start] else len(data)
        yield data[start:end]
        start = end


class RecordBlock(NamedTuple):
    """Where each record of `data` starts, and its ts_recv, which is zero if it has none."""

    data: bytes
    starts: np.ndarray
    times: np.ndarray

    @classmethod
    def of(cls, data: bytes) -> RecordBlock:
        """The whole records that the bytes begin with."""
        starts, times, end = _index(np.frombuffer(data, np.uint8), records.LAYOUT)
        return cls(data[:end], starts, times)

    @property
    def types(self) -> np.ndarray:
        return np.frombuffer(self.data, np.uint8)[self.starts + 1]

    def record(self, place: int) -> bytes:
        start = self.starts[place]
        return self.data[start : start + 4 * self.data[start]]

    def gathered(self, places: np.ndarray) -> bytes:
        """The records at those places, one after another."""
        return _gather(np.frombuffer(self.data, np.uint8), self.starts[places]).tobytes()


@kernel
def _index(data: np.ndarray, layouts: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    starts = np.empty(len(data) // HEADER_BYTES, np.int64)
    times = np.empty(len(starts), np.int64)
    count = at = 0
    while at + HEADER_BYTES <= len(data):
        length, layout = 4 * int(data[at]), layouts[data[at + 1]]
        if length < max(layout.length, HEADER_BYTES) or at + length > len(data):
            break
        starts[count] = at
        times[count] = little64(data, at + layout.time_at) if layout.time_at else 0
        count, at = count + 1, at + length
    return starts[:count], times[:count], at


@kernel
def _gather(data: np.ndarray, starts: np.ndarray) -> np.ndarray:
    size = 0
    for start in starts:
        size += 4 * int(data[start])
    gathered, at = np.empty(size, np.uint8), 0
    for start in starts:
        for byte in range(start, start + 4 * int(data[start])):
            gathered[at] = data[byte]
            at += 1
    return gathered
