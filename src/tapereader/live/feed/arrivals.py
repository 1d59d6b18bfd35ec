"""Records as they come from Databento's live client, or from any iterable, as bytes."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Any

from databento_dbn import Metadata, SystemCode

from tapereader.errors import InputError
from tapereader.feeds.vendors.databento import records
from tapereader.feeds.vendors.databento.records import ERROR, IMBALANCE, SYSTEM

QUOTES = frozenset((records.MBO, records.MBP_1, records.MBP_10, records.BBO_1S))
# By record type: the offset of ts_recv, or zero.
TIME_AT: list[int] = records.LAYOUT["time_at"].tolist()
_CODE_AT = 319


def time_of(record: bytes) -> int:
    """Its ts_recv, or a heartbeat's time. Zero for a record that does not move the clock."""
    at = TIME_AT[record[1]] or 8 * is_heartbeat(record)
    return int.from_bytes(record[at : at + 8], "little") if at else 0


def is_heartbeat(record: bytes) -> bool:
    return record[1] == SYSTEM and record.startswith(b"Heartbeat\0", records.HEADER_BYTES)


def is_notice(record: bytes, code: int) -> bool:
    return record[1] == SYSTEM and record[_CODE_AT : _CODE_AT + 1] == bytes([code])


def link_of(feed: Any) -> object:
    """What changes when the live client connects anew."""
    return getattr(feed, "session_id", None)


def arrivals(feed: Iterable[Any]) -> Iterator[bytes | Metadata]:
    """The feed's records, with the live client's replay of several schemas put in time order."""
    batches = getattr(feed, "subscription_requests", ())
    replayed = {it.schema for batch in batches for it in batch if it.start is not None}
    arriving = map(_as_bytes, feed)
    if replayed:
        yield from _merged_replay(arriving, len(replayed), feed)
    yield from arriving


def _as_bytes(record: Any) -> bytes | Metadata:
    if isinstance(record, Metadata):
        return record
    if not hasattr(record, "rtype"):
        raise InputError(f"the feed gave a {type(record).__name__}, not a DBN record.")
    return bytes(record)


def _merged_replay(
    arriving: Iterator[bytes | Metadata], schemas: int, client: Any
) -> Iterator[bytes | Metadata]:
    """The gateway replays each schema at its own pace, so hold them until all have caught up."""
    held: dict[int, bytearray] = {}
    link, heartbeat = link_of(client), []
    for record in arriving:
        if isinstance(record, Metadata):
            yield record
            continue
        quotes = next((it for kind, it in held.items() if kind in QUOTES), None)
        if TIME_AT[record[1]]:
            held.setdefault(record[1], bytearray()).extend(record)
        elif record[1] == ERROR and quotes:
            quotes.extend(record)  # it may say that those after it were skipped
        elif is_heartbeat(record):
            # It bears the present time, and means that nothing is waiting to be sent.
            if quotes and IMBALANCE in held:
                heartbeat = [record]
                break
        elif is_notice(record, SystemCode.SUBSCRIPTION_ACK) and link_of(client) != link:
            # The client does not ask for the replay again after it has reconnected.
            raise InputError("the link was lost during the replay. Subscribe again.")
        else:
            yield record
            schemas -= is_notice(record, SystemCode.REPLAY_COMPLETED)
            if not schemas:
                break
    merged = heapq.merge(*map(_timed, held.values()), key=itemgetter(0))
    yield from map(itemgetter(1), merged)
    yield from heartbeat


def _timed(data: bytearray) -> Iterator[tuple[int, bytes]]:
    start = time = 0
    while start < len(data):
        record = bytes(data[start : start + 4 * data[start]])
        start, time = start + len(record), time_of(record) or time
        yield time, record
