"""A simulated day as Databento delivers Nasdaq's: a file for each schema."""

from collections.abc import Iterator
from datetime import timedelta
from types import SimpleNamespace
from typing import Any

import databento_dbn as dbn
import numpy as np

from tapereader.feeds.updates import taken
from tapereader.feeds.vendors.databento.dbn import SIMULATED_DATASET
from tapereader.feeds.vendors.databento.fields import FIELDS
from tapereader.feeds.vendors.databento.records import CLOSE_PRICE, HALTED
from tapereader.feeds.vendors.itch import TICK
from tapereader.market import calendar
from tapereader.simulate.messages import FeedDay

NASDAQ_PUBLISHER = 2
LATENCY = 20_000  # nanoseconds from ts_event to ts_recv, which is the time that ITCH gets
# The records of an add, a cancel, a delete, an execution and a replace.
_ACTIONS = np.frombuffer(b"A  C  C  TFCCA ", "S1").reshape(5, 3)


def mbo_bytes(feed: FeedDay) -> Iterator[bytes]:
    yield _metadata(feed, dbn.Schema.MBO)
    sequence = 1
    for orders, *_ in feed.slices():
        actions = _ACTIONS[orders["kind"]]
        message, step = (actions != b" ").nonzero()
        rows, action = taken(orders, message), actions[message, step]
        records = _records(dbn.RType.MBO, feed, rows)
        is_new, is_trade = (action == b"A") & (step == 1), action == b"T"
        records["order_id"] = np.where(is_new, rows["new_id"], rows["order_id"]) * ~is_trade
        records["price"] = np.where(is_new, rows["new_price"], rows["price"]) * np.int64(TICK)
        records["size"] = np.where(is_new, rows["new_shares"], rows["shares"])
        # A trade has the side of the order that takes.
        records["action"], records["side"] = action, np.where(rows["is_bid"] ^ is_trade, b"B", b"A")
        records["flags"] = dbn.F_LAST * (np.diff(message, append=len(orders)) > 0)
        records["sequence"], records["ts_in_delta"] = sequence + message, LATENCY
        sequence += len(orders)
        yield records.tobytes()


def imbalance_bytes(feed: FeedDay) -> Iterator[bytes]:
    yield _metadata(feed, dbn.Schema.IMBALANCE)
    rows = feed.imbalances
    records = _records(dbn.RType.IMBALANCE, feed, rows)
    prices = {
        "ref_price": "reference",
        "cont_book_clr_price": "near",
        "auct_interest_clr_price": "far",
    }
    for name, ours in prices.items():
        records[name] = rows[ours] * np.int64(TICK)
    records["paired_qty"], records["total_imbalance_qty"] = rows["paired"], rows["unpaired"]
    records["side"] = np.array([b"N", b"B", b"A"])[rows["direction"]]
    records[["auction_type", "unpaired_side", "significant_imbalance"]] = (b"C", b"N", b"~")
    yield records.tobytes()


def statistics_bytes(feed: FeedDay) -> Iterator[bytes]:
    yield _metadata(feed, dbn.Schema.STATISTICS)
    records = _records(dbn.RType.STATISTICS, feed, feed.crosses)
    records["price"], records["quantity"] = (
        feed.crosses["price"] * np.int64(TICK),
        feed.crosses["shares"],
    )
    records["stat_type"], records["ts_ref"] = CLOSE_PRICE, dbn.UNDEF_TIMESTAMP
    records["update_action"] = 1  # new
    yield records.tobytes()


def status_bytes(feed: FeedDay) -> Iterator[bytes]:
    yield _metadata(feed, dbn.Schema.STATUS)
    records = _records(dbn.RType.STATUS, feed, feed.halts)
    records["action"] = HALTED
    records[["is_trading", "is_quoting", "is_short_sell_restricted"]] = (b"N", b"N", b"~")
    yield records.tobytes()


def definition_bytes(feed: FeedDay) -> Iterator[bytes]:
    yield _metadata(feed, dbn.Schema.DEFINITION)
    rows = np.zeros(len(feed.symbols), [("time", "i8"), ("stock", "i8")])
    rows["time"], rows["stock"] = 3 * calendar.HOUR, np.arange(len(rows))
    records = _records(dbn.RType.INSTRUMENT_DEF, feed, rows)
    records["raw_symbol"], records["exchange"] = (
        feed.symbols,
        np.where(feed.is_on_nasdaq, "XNAS", "XNYS"),
    )
    letters = [
        "instrument_class",
        "match_algorithm",
        "security_update_action",
        "user_defined_instrument",
    ]
    records[letters] = (b"K", b"F", b"A", b"N")
    yield records.tobytes()


def _instrument(feed: FeedDay, stock: Any) -> Any:
    """Nasdaq's ids change from day to day, so these do too."""
    return 1 + (stock + feed.day.toordinal() % len(feed.symbols)) % len(feed.symbols)


def _records(record_type: Any, feed: FeedDay, rows: np.ndarray) -> np.ndarray:
    records = np.zeros(len(rows), FIELDS[record_type.value])
    records["length"], records["rtype"] = records.itemsize // 4, record_type.value
    records["publisher_id"] = NASDAQ_PUBLISHER
    records["instrument_id"] = _instrument(feed, rows["stock"].astype(np.int64))
    records["ts_recv"] = calendar.midnight(feed.day) + rows["time"]
    records["ts_event"] = records["ts_recv"] - LATENCY
    return records


def _metadata(feed: FeedDay, schema: Any) -> bytes:
    start = calendar.midnight(feed.day) // calendar.DAY * calendar.DAY
    span = {"start_date": feed.day, "end_date": feed.day + timedelta(1)}
    mappings: Any = [
        SimpleNamespace(
            raw_symbol=symbol,
            intervals=[SimpleNamespace(symbol=str(_instrument(feed, stock)), **span)],
        )
        for stock, symbol in enumerate(feed.symbols)
    ]
    metadata = dbn.Metadata(
        dataset=SIMULATED_DATASET,
        start=start,
        end=start + calendar.DAY,
        stype_in=dbn.SType("raw_symbol"),
        stype_out=dbn.SType("instrument_id"),
        schema=schema,
        symbols=list(feed.symbols),
        mappings=mappings,
    )
    return bytes(metadata)
