"""What the tests of feeds share."""

import datetime as dt
import warnings

import databento_dbn as dbn
import polars as pl

import tapereader as tr
from tests.feeds.builders import utc

DAY = dt.date(2024, 1, 10)


def between(records, first="00:00:00", last="23:59:59", kind=object):
    """Those of 10 January from one time until before another."""
    start, end = utc(first, DAY), utc(last, DAY)
    return [it for it in records if start <= it.ts_index < end and isinstance(it, kind)]


def snapshot(records, clock):
    """What the gateway sends for a snapshot: each stock's book cleared, then its resting orders."""
    books = {}
    for order in between(records, last=clock, kind=dbn.MBOMsg):
        book, action = books.setdefault(order.instrument_id, {}), str(order.action)
        if action in "AM":
            book[order.order_id] = [order.price, order.size, order.side]
        elif action == "C":
            book[order.order_id][1] -= order.size
    time = utc(clock, DAY)

    def record(instrument, action, order_id=0, price=0, size=0, side=dbn.Side.NONE):
        action = dbn.Action(action)
        return dbn.MBOMsg(2, instrument, time, order_id, price, size, action, side, time, 32 | 8)

    sent = []
    for instrument, book in books.items():
        sent.append(record(instrument, "R"))
        sent += [record(instrument, "A", name, *it) for name, it in book.items() if it[1]]
    return sent


def followed(session, source, **options):
    """The feed's forecasts, and the text of its warnings. `quality` repeats the model's own."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", tr.DataWarning)
        warnings.filterwarnings("ignore", ".* are marked unusual")
        frames = list(tr.forecast_feed(session, source, **options))
    told = [str(it.message) for it in caught if it.category is tr.DataWarning]
    return pl.concat(frames) if frames else pl.DataFrame(), "\n".join(told)


def seconds(frame, where):
    return frame.filter(where)["seconds_in_bucket"].unique().sort().to_list()
