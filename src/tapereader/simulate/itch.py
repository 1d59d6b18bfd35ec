"""A simulated day as Nasdaq TotalView-ITCH 5.0."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tapereader.feeds.updates import taken
from tapereader.feeds.vendors.itch import SIMULATED_SYMBOL
from tapereader.market import calendar
from tapereader.simulate.messages import ADD, CANCEL, DELETE, EXECUTE, REPLACE, FeedDay

_HEADER = [("length", ">u2"), ("type", "S1"), ("locate", ">u2"), ("tracking", ">u2")]
_HEADER += [("time_high", ">u2"), ("time_low", ">u4")]
_ORDER, _SHARES, _PRICE = ("order", ">u8"), ("shares", ">u4"), ("price", ">u4")
_BODIES = {
    "S": [("event", "S1")],
    "R": [("stock", "S8"), ("status", "S2"), ("lot", ">u4"), ("kind", "S4")],
    "H": [("stock", "S8"), ("state", "S6")],
    "A": [_ORDER, ("side", "S1"), _SHARES, ("stock", "S8"), _PRICE],
    "X": [_ORDER, _SHARES],
    "D": [_ORDER],
    "E": [_ORDER, _SHARES, ("match", ">u8")],
    "U": [_ORDER, ("new_order", ">u8"), _SHARES, _PRICE],
    "Q": [("shares", ">u8"), ("stock", "S8"), _PRICE, ("match", ">u8"), ("cross", "S1")],
    "I": [("paired", ">u8"), ("unpaired", ">u8"), ("direction", "S1"), ("stock", "S8")],
}
_BODIES["R"] += [("authenticity", "S1"), ("flags", "S4"), ("leverage", ">u4"), ("inverse", "S1")]
_BODIES["I"] += [("far", ">u4"), ("near", ">u4"), ("reference", ">u4"), ("cross", "S2")]

Messages = tuple[np.ndarray, np.ndarray]  # their times, and their records


def itch_bytes(feed: FeedDay) -> Iterator[bytes]:
    """The day's messages, each behind its length, a stretch at a time."""
    padded = np.array([symbol.ljust(8) for symbol in feed.symbols], "S8")
    close = calendar.close(feed.day) - calendar.midnight(feed.day)
    # Start of messages, of system hours and of market hours; then their ends, in reverse.
    evening = close + 4 * calendar.HOUR
    times = [3 * calendar.HOUR, 4 * calendar.HOUR, calendar.OPEN, close + 1, evening, evening]
    system = _messages("S", np.array(times), -1, event=list("OSQMEC"))
    yield _in_order([(system[0][:3], system[1][:3]), *_directory(padded, feed.is_on_nasdaq)])
    matches = 0
    for orders, imbalances, halts in feed.slices():
        halted = _messages(
            "H", halts["time"], halts["stock"], stock=padded[halts["stock"]], state="H LUDP"
        )
        yield _in_order(
            [*_orders(orders, padded, matches), _imbalances(imbalances, padded), halted]
        )
        matches += len(orders)
    yield _in_order([(system[0][3:], system[1][3:]), _crosses(feed.crosses, padded, matches)])


def _messages(letter: str, times: np.ndarray, number: Any, **fields: Any) -> Messages:
    records = np.zeros(len(times), _HEADER + _BODIES[letter])
    records["length"], records["type"], records["locate"] = records.itemsize - 2, letter, number + 1
    records["time_high"], records["time_low"] = times >> 32, times & 0xFFFF_FFFF
    for name, values in fields.items():
        records[name] = values
    return times, records


def _directory(padded: np.ndarray, is_on_nasdaq: np.ndarray) -> list[Messages]:
    stocks = np.insert(padded, 0, SIMULATED_SYMBOL)
    numbers, times = np.roll(np.arange(len(stocks)), 1), np.full(len(stocks), 3 * calendar.HOUR + 1)
    authenticity = np.where(stocks == SIMULATED_SYMBOL, "T", "P")
    status = np.where(np.insert(is_on_nasdaq, 0, True), "QN", "N ")
    common = {"status": status, "lot": 100, "kind": "NCZ ", "flags": "NN1N", "inverse": "N"}
    return [
        _messages("R", times, numbers, stock=stocks, authenticity=authenticity, **common),
        _messages("H", times, numbers, stock=stocks, state="T     "),
    ]


def _orders(orders: np.ndarray, padded: np.ndarray, matches: int) -> Iterator[Messages]:
    for kind, letter in {ADD: "A", CANCEL: "X", DELETE: "D", EXECUTE: "E", REPLACE: "U"}.items():
        places = np.flatnonzero(orders["kind"] == kind)
        rows = taken(orders, places)
        prefix = "new_" if kind == REPLACE else ""
        fields = {
            "order": rows["order_id"],
            "new_order": rows["new_id"],
            "side": np.where(rows["is_bid"], b"B", b"S"),
            "stock": padded[rows["stock"]],
            "shares": rows[f"{prefix}shares"],
            "price": rows[f"{prefix}price"],
            "match": matches + places,
        }
        fields = {name: fields[name] for name, _ in _BODIES[letter]}
        yield _messages(letter, rows["time"], rows["stock"], **fields)


def _imbalances(rows: np.ndarray, padded: np.ndarray) -> Messages:
    fields = {name: rows[name] for name in ("paired", "unpaired", "far", "near", "reference")}
    fields["direction"] = np.array([b"N", b"B", b"S"])[rows["direction"]]
    # The cross type, then how far the near price is from the reference: here, never computed.
    return _messages(
        "I", rows["time"], rows["stock"], stock=padded[rows["stock"]], cross="C ", **fields
    )


def _crosses(rows: np.ndarray, padded: np.ndarray, matches: int) -> Messages:
    fields = {"shares": rows["shares"], "price": rows["price"], "stock": padded[rows["stock"]]}
    numbers = matches + np.arange(len(rows))
    return _messages("Q", rows["time"], rows["stock"], match=numbers, cross="C", **fields)


def _in_order(groups: Sequence[Messages]) -> bytes:
    """Messages of several lengths, by time. Order messages never share a time."""
    times = np.concatenate([times for times, _ in groups])
    lengths = np.concatenate([np.full(len(rows), rows.itemsize, np.int8) for _, rows in groups])
    width, order = lengths.max(), times.argsort(kind="stable")
    padded = np.concatenate(
        [rows.view(f"S{rows.itemsize}").astype(f"S{width}") for _, rows in groups]
    )
    table = padded[order].view(np.uint8).reshape(-1, width)
    return table[np.arange(width, dtype=np.int8) < lengths[order, None]].tobytes()
