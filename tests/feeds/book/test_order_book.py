from collections import Counter

import numpy as np
import polars as pl
import pytest

from tapereader import InputError
from tapereader.feeds import updates as u
from tapereader.feeds.book.order_book import OrderBook
from tapereader.feeds.book.regions import MAX_LEVELS
from tapereader.feeds.updates import ASK, BID, DOLLAR
from tests.feeds.builders import Itch, depth, mbo, read_updates, replay, save_dbn


def test_delete_removes_only_the_shares_left(tmp_path):
    feed = Itch("AAA").add(1, "B", 100, 10).add(2, "B", 50, 10).execute(1, 30).delete(1)
    book, events = replay(feed.save(tmp_path))
    assert depth(book, BID) == [(10 * DOLLAR, 50, 1)]
    assert [event[:5] for event in events[2:]] == [
        ("U", "B", 10, -30, True),
        ("D", "B", 10, -70, False),
    ]


def test_execution_shrinks_the_order_it_names_though_not_first_in_its_queue(tmp_path):
    feed = Itch("AAA").add(1, "S", 100, 10).add(2, "S", 50, 10).execute(2, 20).delete(1)
    assert depth(replay(feed.save(tmp_path))[0], ASK) == [(10 * DOLLAR, 30, 1)]


def test_databento_trade_fill_cancel_is_one_event(tmp_path):
    records = [mbo("10:00:00", "A", "B", 7, 100, 10, 1)]
    records += [
        mbo("10:00:01", action, "B", 7 * (action != "T"), 30, 10, 2, 128) for action in "TFC"
    ]
    book, events = replay(save_dbn(tmp_path / "a.dbn", "mbo", records))
    assert depth(book, BID) == [(10 * DOLLAR, 70, 1)]
    assert [event[:5] for event in events[1:]] == [("U", "B", 10, -30, True)]


def test_itch_replace_of_a_sell_is_a_sell_and_both_halves_show_the_quotes_after(tmp_path):
    book, events = replay(Itch("AAA").quote(1, 9, 10).replace(2, 3, 40, 11).save(tmp_path))
    assert depth(book, ASK) == [(11 * DOLLAR, 40, 1)]
    assert events[2:] == [("D", "A", 10, -100, False, 9, 11), ("A", "A", 11, 40, False, 9, 11)]


def test_undefined_price_is_never_a_quote(tmp_path):
    records = [mbo("10:00:00", "A", side, order, 5, None) for order, side in enumerate("AB")]
    records += [mbo("10:00:01", "A", "B", 8, 5, 10), mbo("10:00:02", "M", "B", 8, 5, None)]
    book, _ = replay(save_dbn(tmp_path / "a.dbn", "mbo", records))
    assert depth(book, BID) == depth(book, ASK) == []


def test_real_itch_gives_the_expected_book(shared):
    path = shared / "itch/aapl_2020-01-30.itch"
    expected = pl.read_csv(shared / "itch/aapl_2020-01-30_expected_book.csv")
    data, at, updates_after = path.read_bytes(), 0, [0]
    while at < len(data):
        made = 2 if data[at + 2] == ord("U") else data[at + 2] in b"AFECXDH"
        updates_after.append(updates_after[-1] + made)
        at += 2 + int.from_bytes(data[at : at + 2])
    assert sorted(expected["after_messages"].unique()) == [1001, 10_000]
    for (messages,), levels in expected.group_by("after_messages"):
        updates, book, _ = read_updates(path)
        book.apply(updates[: updates_after[messages]])
        found = sorted(("SB"[side], *level) for side in (ASK, BID) for level in depth(book, side))
        stated = sorted((side, round(px * 1e9), *sizes) for _, side, px, *sizes in levels.rows())
        width = 3 if levels["orders"].has_nulls() else 4  # the first book has no order counts
        assert [level[:width] for level in found] == [level[:width] for level in stated]


def test_real_databento_export_gives_the_expected_ten_levels(shared):
    records = pl.read_csv(shared / "databento/arl_mbo.csv").filter(pl.col("action") != "T")
    expected = pl.read_csv(shared / "databento/arl_expected_mbp10.csv", infer_schema_length=None)
    updates, book, _ = read_updates(shared / "databento/arl_mbo.csv")
    assert len(updates) == len(records)
    done, points = 0, expected.unique("sequence", keep="last", maintain_order=True)
    assert len(points) > 3000
    for row in points.iter_rows(named=True):
        end = records["sequence"].search_sorted(row["sequence"], "right")
        book.apply(updates[done:end])
        done = end
        for side, name in ((ASK, "ask"), (BID, "bid")):
            levels = [[row[f"{name}_{it}_0{n}"] for it in ("px", "sz", "ct")] for n in range(10)]
            assert depth(book, side)[:10] == [
                (round(px * 1e9), sz, ct) for px, sz, ct in levels if sz
            ]


def plain_quotes(updates):
    """The best quotes after each update, from a dict of orders."""
    orders, quotes = {}, []
    for _, order, price, size, stock, venue, kind, side, *_ in updates.tolist():
        held = orders.setdefault(stock, {})
        if kind == u.CLEAR:
            orders[stock] = held = {key: it for key, it in held.items() if key[0] != venue}
        elif kind != u.REDUCE:
            held[venue, order] = (side, price, size)
        elif (old := held.pop((venue, order), None)) and old[2] > size:
            held[venue, order] = (*old[:2], old[2] - size)
        levels = [Counter(), Counter()]
        for level_side, level_price, shares in held.values():
            levels[level_side][level_price] += shares
        bid, ask = max(levels[BID], default=0), min(levels[ASK], default=0)
        quotes.append((bid, levels[BID][bid], ask, levels[ASK][ask]))
    return quotes


@pytest.mark.parametrize("seed", range(4))
def test_random_updates_agree_with_a_plain_book_whenever_stocks_are_watched(seed):
    random, count = np.random.default_rng(seed), 4000
    updates = np.zeros(count, u.UPDATE)
    updates["time"] = np.arange(count)
    updates["kind"] = random.choice(
        [u.ADD, u.REDUCE, u.MODIFY, u.CLEAR], count, p=[0.4, 0.45, 0.148, 0.002]
    )
    updates["order_id"] = random.integers(2**63, size=120)[random.integers(120, size=count)]
    for name, low, high in [
        ("price", 1, 200),
        ("size", 1, 9),
        ("stock", 0, 2),
        ("venue", 0, 2),
        ("side", 0, 2),
    ]:
        updates[name] = random.integers(low, high, count)
    stocks = u.FeedStocks()
    assert [stocks.number(symbol) for symbol in "AB"] == [0, 1]
    book, expected, compared = OrderBook(stocks), plain_quotes(updates), 0
    for first in range(0, count, 500):
        watched_from = first + random.integers(700, size=2)
        for event in book.apply(updates[first : first + 500], watched_from):
            if event["action"] < u.BREAK:
                assert (
                    event[["bid", "bid_size", "ask", "ask_size"]].item() == expected[event["time"]]
                )
                compared += 1
    assert compared > 500


def test_too_many_levels_are_refused():
    updates, stocks = np.zeros(MAX_LEVELS + 1, u.UPDATE), u.FeedStocks()
    updates["order_id"] = updates["price"] = np.arange(len(updates))
    updates["size"], updates["side"], updates["stock"] = 1, BID, stocks.number("DEEP")
    with pytest.raises(InputError, match="DEEP has more than 131,072 price levels"):
        OrderBook(stocks).apply(updates, np.zeros(1, np.int64))


@pytest.mark.parametrize(
    ("kind", "action"), [(u.CLEAR, u.BREAK), (u.HALT, u.HALTED), (u.RESUME, u.RESUMED)]
)
def test_a_marker_keeps_nothing_of_the_event_that_had_its_row(tmp_path, kind, action):
    updates, book, _ = read_updates(Itch("AAA").quote(1, 9, 10).save(tmp_path))
    watched = np.zeros(1, np.int64)
    book.apply(updates, watched)[:] = np.ones(1, u.EVENT)
    marker = np.zeros(1, u.UPDATE)
    marker["time"], marker["kind"] = 5, kind
    assert book.apply(marker, watched).tolist() == [
        (5, 0, 0, 0, 0, 0, 0, 0, 0, 0, action, u.NO_SIDE, False, False)
    ]
