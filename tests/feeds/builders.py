"""Small feed files, packed field by field from the specifications, without the package's code."""

import datetime as dt
import gzip
import struct
from collections import Counter
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import databento_dbn as dbn
import numpy as np

from tapereader.feeds.book.order_book import OrderBook
from tapereader.feeds.convert import jobs
from tapereader.feeds.updates import FeedStocks
from tapereader.feeds.vendors.discovery import find_sources

DAY = dt.date(2024, 3, 5)
HOUR = 3600 * 10**9
ITCH_NAME = "03052024.NASDAQ_ITCH50"


def nanoseconds(clock):
    """After midnight, from "15:50:00.3" or from seconds."""
    if not isinstance(clock, str):
        return round(clock * 1e9)
    hours, minutes, seconds = clock.split(":")
    return (int(hours) * 3600 + int(minutes) * 60) * 10**9 + round(float(seconds) * 1e9)


def utc(clock, day=DAY):
    midnight = dt.datetime.combine(day, dt.time(), ZoneInfo("America/New_York"))
    return int(midnight.timestamp()) * 10**9 + nanoseconds(clock)


class Itch:
    """Appends messages at the time `now`, about the stock that was last chosen."""

    def __init__(self, *symbols, elsewhere=()):
        self.messages, self.symbols, self.now = [], list(symbols), "03:00:00"
        self.closing = []
        for symbol in symbols:
            authenticity = b"T" if symbol == "ZVZZT" else b"P"
            body = (
                b"N " if symbol in elsewhere else b"QN",
                100,
                b"NCZ ",
                authenticity,
                b"NN1N",
                0,
                b"N",
            )
            self.of(symbol).put("R", "8s2sI4sc4sIc", self.name, *body)
        self.of(symbols[0]).at("10:00:00")

    def of(self, symbol):
        self.name, self.locate = symbol.ljust(8).encode(), self.symbols.index(symbol) + 1
        return self

    def at(self, clock):
        self.now = clock
        return self

    def put(self, letter, layout, *fields):
        time = nanoseconds(self.now).to_bytes(6)
        body = struct.pack(f">cHH6s{layout}", letter.encode(), self.locate, 0, time, *fields)
        self.messages.append(struct.pack(">H", len(body)) + body)
        return self

    def add(self, order, side, shares, price):
        return self.put("A", "QcI8sI", order, side.encode(), shares, self.name, round(price * 1e4))

    def quote(self, order, bid, ask, bid_shares=100, ask_shares=100):
        return self.add(order, "B", bid_shares, bid).add(order + 1, "S", ask_shares, ask)

    def execute(self, order, shares):
        return self.put("E", "QIQ", order, shares, 1)

    def cancel(self, order, shares):
        return self.put("X", "QI", order, shares)

    def delete(self, order):
        return self.put("D", "Q", order)

    def replace(self, order, new_order, shares, price):
        return self.put("U", "QQII", order, new_order, shares, round(price * 1e4))

    def state(self, letter):
        return self.put("H", "8scc4s", self.name, letter.encode(), b" ", b"    ")

    def imbalance(self, paired, unpaired, direction, reference, near=0, far=0, cross="C"):
        prices = (round(price * 1e4) for price in (far, near, reference))
        fields = (paired, unpaired, direction.encode(), self.name, *prices, cross.encode(), b" ")
        if cross == "C":
            self.closing.append((self.name.decode().strip(), nanoseconds(self.now), fields))
        return self.put("I", "QQc8sIIIcc", *fields)

    def cross(self, shares, price, kind="C"):
        return self.put("Q", "Q8sIQc", shares, self.name, round(price * 1e4), 1, kind.encode())

    def end(self):
        """Close the day, with each stock's last imbalance repeated on Nasdaq's schedule."""
        closing, self.closing = self.closing, []
        for number, (symbol, time, fields) in enumerate(closing):
            later = (it[1] for it in closing[number + 1 :] if it[0] == symbol)
            close = -(-(time + 1) // HOUR) * HOUR
            for again in range(time + 10**10, min([*later, close]), 10**10):
                self.of(symbol).at(again / 1e9).put("I", "QQc8sIIIcc", *fields)
        self.messages.sort(key=lambda message: message[7:13])
        return self.at("20:00:00").put("S", "c", b"C")

    def save(self, folder, name=ITCH_NAME):
        data = b"".join(self.messages)
        (folder / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return folder / name


def billionths(price):
    return dbn.UNDEF_PRICE if price is None else round(price * 1e9)


def mbo(clock, action, side, order, size, price, sequence=0, flags=0, *, day=DAY, **ids):
    time = utc(clock, day)
    return dbn.MBOMsg(
        publisher_id=ids.get("publisher", 2),
        instrument_id=ids.get("instrument", 1),
        ts_event=time - 1000,
        ts_recv=time,
        order_id=order,
        price=billionths(price),
        size=size,
        action=dbn.Action(action),
        side=dbn.Side(side),
        flags=flags,
        sequence=sequence,
    )


def top(clock, bid, ask, *, schema="mbp-1", last_trade=None, day=DAY, instrument=1):
    time = utc(clock, day)
    fields = {
        **{"publisher_id": 2, "instrument_id": instrument, "ts_recv": time, "price": 0, "size": 0},
        **{"ts_event": utc(last_trade, day) if last_trade else time, "side": dbn.Side("N")},
        "levels": dbn.BidAskPair(billionths(bid), billionths(ask), 100, 100),
    }
    if schema == "bbo-1s":
        return dbn.BBOMsg(rtype=dbn.RType.BBO_1S, **fields)
    return dbn.MBP1Msg(action=dbn.Action("A"), depth=0, **fields)


def imbalance(clock, paired, unpaired, side, reference, kind="C", *, day=DAY, **ids):
    return dbn.ImbalanceMsg(
        publisher_id=ids.get("publisher", 2),
        instrument_id=ids.get("instrument", 1),
        ts_event=utc(clock, day),
        ts_recv=utc(clock, day),
        ref_price=billionths(reference),
        auction_time=0,
        cont_book_clr_price=0,
        auct_interest_clr_price=dbn.UNDEF_PRICE,
        paired_qty=paired,
        total_imbalance_qty=unpaired,
        auction_type=kind,
        side=dbn.Side(side),
        significant_imbalance="~",
    )


def rounds(*values, **options):
    """The same closing imbalance every ten seconds."""
    return [imbalance(57_000.4 + second, *values, **options) for second in range(0, 600, 10)]


def mapping(instrument, symbol):
    raw = dbn.SType.RAW_SYMBOL
    return dbn.SymbolMappingMsg(
        0, instrument, 2**62, raw, "ALL_SYMBOLS", raw, symbol, 0, dbn.UNDEF_TIMESTAMP
    )


def save_dbn(path, schema, records, names=(("AAA", 1, DAY),), start=None, end=None):
    """`names` holds (symbol, instrument, day). The file covers those days unless told otherwise."""
    days = [day for *_, day in names] or [DAY]
    spans = {}
    for symbol, instrument, day in names:
        span = SimpleNamespace(
            start_date=day, end_date=day + dt.timedelta(1), symbol=str(instrument)
        )
        spans.setdefault(symbol, []).append(span)
    first, last = (
        (day - dt.date(1970, 1, 1)).days * 86_400 * 10**9 for day in (min(days), max(days))
    )
    metadata = dbn.Metadata(
        dataset="XNAS.ITCH",
        start=start or first,
        end=end or last + 86_400 * 10**9,
        stype_in=dbn.SType.RAW_SYMBOL,
        stype_out=dbn.SType.INSTRUMENT_ID,
        schema=schema and dbn.Schema(schema),
        mappings=[SimpleNamespace(raw_symbol=name, intervals=it) for name, it in spans.items()],
    )
    path.write_bytes(bytes(metadata) + b"".join(map(bytes, records)))
    return path


def save_lobster(folder, messages, quotes, ticker="AAA"):
    for part, rows in (("message", messages), ("orderbook", quotes)):
        text = "".join(",".join(map(str, row)) + "\n" for row in rows)
        (folder / f"{ticker}_2024-03-05_34200000_57600000_{part}_1.csv").write_text(text)
    return folder


def read_updates(*paths):
    """The files' merged updates, an empty book for them, and the readers' counts."""
    part = jobs.Job("", DAY, tuple(find_sources([str(path) for path in paths], None)))
    stocks, counts = FeedStocks(), Counter()
    updates = np.concatenate([block.updates for block in jobs.read_batch([part], stocks, counts)])
    return updates, OrderBook(stocks), counts


def replay(*paths):
    """The book after the files, and the events: (action, side, price, flux, trade, bid, ask)."""
    updates, book, _ = read_updates(*paths)
    events = book.apply(updates, np.zeros(len(book.stocks), np.int64))
    return book, [
        (
            *("ADU!!!"[event["action"]], "AB-"[event["side"]], event["price"] / 1e9),
            *(event["flux"], event["trade"], event["bid"] / 1e9, event["ask"] / 1e9),
        )
        for event in events
    ]


def depth(book, side):
    """The price, shares and number of orders of the first stock's levels, best first."""
    book.wake()
    start, _, count = book._ladders[side].tolist()
    levels = book._levels[start : start + count][::-1].tolist()
    start, capacity, *_ = book._tables[0].tolist()
    orders = book._orders[start : start + capacity]
    counts = Counter(orders["price"][(orders["size"] > 0) & (orders["side"] == side)].tolist())
    sign = 2 * side - 1
    return [(sign * rank, size, counts[sign * rank]) for rank, size in levels]
