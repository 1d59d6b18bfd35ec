"""An export's records back in the order in which Databento delivered them."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.feeds.updates import joined, taken
from tapereader.feeds.vendors.databento.records import SNAPSHOT_FLAG
from tapereader.feeds.vendors.source import File
from tapereader.feeds.vendors.venues import VENUE_OF, XBOS, XNAS, XPSX
from tapereader.io.tabular.chunks import CHUNK_ROWS
from tapereader.market.calendar import MAX_DISORDER
from tapereader.runtime.resources import require_memory

# One message of Nasdaq's becomes a trade, a fill and a cancel, or a cancel and an add.
_NASDAQ_ORDER = b"TFCMAN"
_RANK = np.zeros(256, np.int64)
_RANK[list(_NASDAQ_ORDER)] = range(len(_NASDAQ_ORDER))


def by_time(file: File, chunks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Sort an export that holds one symbol after another."""
    held, size = [], 0
    for chunk in chunks:
        held.append(chunk)
        size += chunk.nbytes
        require_memory(3 * size, f"Sorting {file} by ts_recv")
    every = joined(held)
    order = pl.DataFrame({name: every[name] for name in ("publisher_id", "instrument_id")})
    step = pl.col("time").diff().over(order.columns)
    order = order.with_columns(time=every["ts_recv"].astype(np.int64))
    late = order.select((step < -MAX_DISORDER).arg_true())
    if len(late):
        raise InputError(
            f"{file}, row {late[0, 0] + 1:,}: ts_recv runs backwards within one symbol. "
            "Keep each symbol's rows in the order that Databento delivers them."
        )
    places = every["ts_recv"].argsort(kind="stable")
    for first in range(0, len(places), CHUNK_ROWS):
        yield taken(every, places[first : first + CHUNK_ROWS])


def with_ties_restored(file: File, chunks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Undo a sort that shuffled the records of one ts_recv, as pandas' default sort does."""
    held: list[np.ndarray] = []
    for chunk in chunks:
        records = joined([*held, chunk])
        starts = np.flatnonzero(np.diff(records["ts_recv"])) + 1
        last_tie = starts[-1] if len(starts) else 0
        held = [records[last_tie:]]
        yield _restored(file, records[:last_tie])
    yield from (_restored(file, records) for records in held)


def _restored(file: File, records: np.ndarray) -> np.ndarray:
    action, publisher = records["action"].copy().view(np.uint8), records["publisher_id"]
    sequence = records["sequence"].astype(np.int64)
    is_nasdaq = np.isin(VENUE_OF[publisher], (XNAS, XBOS, XPSX)) & (sequence > 0)
    place = sequence * len(_NASDAQ_ORDER) + _RANK[action] * is_nasdaq
    is_snapshot = records["flags"] & SNAPSHOT_FLAG > 0
    place[is_snapshot] = np.where(action[is_snapshot] == ord("R"), -2, -1)
    tie = np.cumsum(np.diff(records["ts_recv"], prepend=records["ts_recv"][:1]) != 0)
    is_shuffled = (np.diff(tie) == 0) & (np.diff(publisher) == 0) & (np.diff(place) < 0)
    order = np.arange(len(records))
    if is_shuffled.any():
        rows = np.flatnonzero(np.isin(tie, tie[1:][is_shuffled]))
        order[rows] = rows[np.lexsort((place[rows], publisher[rows], tie[rows]))]
        records = taken(records, order)
    if "order_id" in (records.dtype.names or ()) and not is_nasdaq.all():
        _refuse_late_fills(file, taken(records, ~is_nasdaq[order]))
    return records


def _refuse_late_fills(file: File, records: np.ndarray) -> None:
    """Other exchanges' messages have no fixed order of records, so a shuffle cannot be undone."""
    names = ("ts_recv", "publisher_id", "order_id")
    action = records["action"].copy().view(np.uint8)
    rows = pl.DataFrame({name: records[name] for name in names}).with_columns(action=action)
    orders = rows.filter(pl.col("action").is_in(list(b"FC"))).group_by(names)
    ends = orders.agg(first=pl.col("action").first(), last=pl.col("action").last())
    late = ends.filter(first=ord("C"), last=ord("F"))
    if len(late):
        raise InputError(
            f"{file}: order {late['order_id'].min()!s} is filled after it is cancelled, so the "
            'rows of one ts_recv were shuffled. Export it again, and sort with kind="stable".'
        )
