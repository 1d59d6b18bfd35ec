"""The gateway's replay put in time order, as it sends each schema at a pace of its own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import timedelta
from typing import NamedTuple

import numpy as np
from databento_dbn import Metadata, SystemCode

from tapereader.errors import InputError
from tapereader.feeds.vendors.databento.decoder import MAPPING_BYTES, mapped_symbol
from tapereader.feeds.vendors.databento.records import ERROR, IMBALANCE, SYMBOL_MAPPING
from tapereader.live.feed.blocks import (
    NEW_LINK,
    QUOTES,
    RecordBlock,
    is_heartbeat,
    is_notice,
    time_of,
)
from tapereader.live.feed.spool import Spool
from tapereader.market import calendar
from tapereader.market.calendar import LAST_TIME, MAX_DISORDER

_START_AT = 160  # a mapping's start_ts


def in_time_order(arriving: Iterator[bytes | Metadata], schemas: int) -> Iterator[bytes | Metadata]:
    """Hold the records until that many schemas have caught up, then merge them. It stops there."""
    with closing(_Replay(schemas)) as replay:
        rest = b""
        for data in arriving:
            if isinstance(data, Metadata):
                yield data
                continue
            notices, rest = replay.hold(RecordBlock.of(data))
            yield from notices
            if replay.is_over:
                break
        yield from _merged(replay.lanes())
        if rest:
            yield rest


class _Naming(NamedTuple):
    mapping: bytes
    after: int  # the latest record's time when the gateway first sent it


class _Replay:
    """The records of each type in a spool of their own, and each instrument's symbols."""

    def __init__(self, schemas: int) -> None:
        self._schemas_behind = schemas
        self._spools: dict[int, Spool] = defaultdict(Spool)
        self._first = LAST_TIME
        self._latest: dict[int, int] = {}  # by record type
        # By instrument and symbol. The symbol that was sent last comes last.
        self._namings: dict[bytes, dict[str, _Naming]] = defaultdict(dict)

    @property
    def is_over(self) -> bool:
        return self._schemas_behind == 0

    def hold(self, block: RecordBlock) -> tuple[list[bytes], bytes]:
        """Gives the notices that need not wait, and any records from after the replay's end."""
        notices, done, types = [], 0, block.types
        for place in np.flatnonzero(block.times == 0).tolist():
            self._hold_timed(block, types, np.arange(done, place))
            record, done = block.record(place), place + 1
            if not self._holds(record):
                notices.append(record)
            if self.is_over:
                return notices, block.data[block.starts[place] :]
        self._hold_timed(block, types, np.arange(done, len(types)))
        return notices, b""

    def lanes(self) -> list[Iterator[RecordBlock]]:
        """Each in time order. Mappings come first, as they must at equal times."""
        return [iter([self._mappings()]), *map(_blocks, self._spools.values())]

    def close(self) -> None:
        for spool in self._spools.values():
            spool.close()

    @property
    def _last(self) -> int:
        return max(self._latest.values(), default=0)

    def _hold_timed(self, block: RecordBlock, types: np.ndarray, places: np.ndarray) -> None:
        for record_type in set(types[places].tolist()):
            own = places[types[places] == record_type]
            self._spools[record_type].write(block.gathered(own))
            self._first = min(self._first, int(block.times[own[0]]))
            self._latest[record_type] = int(block.times[own[-1]])

    def _holds(self, record: bytes) -> bool:
        """Take a record without a time of its own, unless it may go ahead of the others."""
        if record == NEW_LINK:
            # The client does not ask for the replay again after it has reconnected.
            raise InputError("the link was lost during the replay. Subscribe again.")
        quote_type = next((kind for kind in self._spools if kind in QUOTES), None)
        if record[1] == SYMBOL_MAPPING:
            namings, symbol = self._namings[record[4:8]], mapped_symbol(record)
            namings[symbol] = namings.pop(symbol, _Naming(record, self._last))
        elif record[1] == ERROR and quote_type:
            self._spools[quote_type].write(record)  # it may say that those after it were skipped
        elif is_notice(record, SystemCode.REPLAY_COMPLETED):
            self._schemas_behind -= 1
        elif is_heartbeat(record):
            # It bears the present time, so it shows whether both channels have caught up.
            behind = min(self._latest.get(kind or 0, 0) for kind in (quote_type, IMBALANCE))
            if time_of(record) - behind < MAX_DISORDER:
                self._schemas_behind = 0
        else:
            return False
        return True

    def _mappings(self) -> RecordBlock:
        """An instrument's first symbol holds from the start, and its last from when it changed."""
        timed = []
        for namings in self._namings.values():
            *earlier, last = namings.values()
            if earlier:
                timed.append((0, earlier[-1].mapping))
            timed.append((self._time_of_change(last) if earlier else 0, last.mapping))
        timed.sort(key=lambda pair: pair[0])
        block = RecordBlock.of(b"".join(mapping for _, mapping in timed))
        return block._replace(times=np.array([time for time, _ in timed], np.int64))

    def _time_of_change(self, naming: _Naming) -> int:
        """Ids change between trading days, and a replay of 24 hours has one evening at most.

        A mapping's place among the records cannot say more, as they may be of a slower schema.
        """
        if len(naming.mapping) >= MAPPING_BYTES:
            stated = int.from_bytes(naming.mapping[_START_AT : _START_AT + 8], "little")
            if self._first < stated < LAST_TIME:
                return stated
        day = calendar.local_date(self._last)
        for evening in map(calendar.evening_pause, (day, day - timedelta(1))):
            if self._first < evening <= self._last:
                return evening
        return naming.after + 1


def _blocks(spool: Spool) -> Iterator[RecordBlock]:
    """With times that never run back, so that merging keeps each record's place in its lane."""
    clock = 0
    while data := spool.read():
        block = RecordBlock.of(data)
        times = np.maximum.accumulate(block.times).clip(min=clock)
        clock = times[-1]
        yield block._replace(times=times)


def _merged(lanes: Sequence[Iterator[RecordBlock]]) -> Iterator[bytes]:
    heads = {lane: RecordBlock.of(b"") for lane in lanes}
    while True:
        for lane in list(heads):
            if not len(heads[lane].times):
                heads[lane] = next(lane, heads[lane])
            if not len(heads[lane].times):
                del heads[lane]
        if not heads:
            return
        # No lane has anything earlier still to come.
        horizon = min(head.times[-1] for head in heads.values())
        data, times = [], []
        for lane, head in heads.items():
            count = head.times.searchsorted(horizon, side="right")
            data.append(head.gathered(np.arange(count)))
            times.append(head.times[:count])
            heads[lane] = RecordBlock(head.data, head.starts[count:], head.times[count:])
        yield RecordBlock.of(b"".join(data)).gathered(np.concatenate(times).argsort(kind="stable"))
