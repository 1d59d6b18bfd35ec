import datetime as dt
import gzip
import struct
from collections import Counter

import itch_book
import numpy as np
import polars as pl
import pytest
from itch.parser import MessageParser

from tapereader import DataWarning, InputError, convert_auction, convert_events
from tapereader.feeds import updates as u
from tapereader.feeds.vendors import itch
from tapereader.feeds.vendors.discovery import find_sources
from tests.feeds.builders import ITCH_NAME, Itch, read_updates, replay, utc


def test_priced_execution_takes_shares_at_the_orders_own_price_printable_or_not(tmp_path):
    feed = Itch("AAA").quote(1, 9, 10).put("C", "QIQcI", 2, 30, 1, b"N", 95_000)
    feed.put("P", "QcI8sIQ", 0, b"B", 500, feed.name, 95_000, 2).cancel(1, 10)
    assert replay(feed.save(tmp_path))[1][2:] == [
        ("U", "A", 10, -30, True, 9, 10),
        ("U", "B", 9, -10, False, 9, 10),
    ]


def test_unknown_types_and_orders_are_counted_and_test_symbols_left_out(tmp_path):
    feed = Itch("AAA", "ZVZZT").quote(1, 9, 10).put("z", "Q", 0).delete(77).replace(78, 79, 5, 9.5)
    feed.add(3, "B", 1, 8).of("ZVZZT").quote(5, 9, 10).add(7, "B", 1, 8)
    with pytest.warns(DataWarning, match="never added"):
        result = convert_events(feed.save(tmp_path), tmp_path / "out", length=2)
    counts = [
        result[name] for name in ("messages", "unknown_messages", "unknown_orders", "test_symbols")
    ]
    assert counts == [11, 1, 2, 1]
    assert pl.read_parquet(tmp_path / "out").select("stock", "bid").rows() == [("AAA", 0)] * 2


def test_real_fields_agree_with_itchfeed(shared):
    path = shared / "itch/aapl_2020-01-30.itch"
    expected = []
    for message in MessageParser().parse_stream(path.read_bytes()):
        letter = message.message_type.decode()
        if letter in "AF":
            expected.append((message.order_reference_number, message.shares, message.price))
        elif letter == "U":
            expected.append((message.new_order_reference_number, message.shares, message.price))
    updates = read_updates(path)[0]
    adds = updates[updates["kind"] == u.ADD]
    assert len(expected) == 4767
    assert (
        list(zip(adds["order_id"], adds["size"], adds["price"] // 10**5, strict=True)) == expected
    )


def test_real_imbalance_fields_agree_with_both_packages(shared, tmp_path):
    """The sample's imbalances are the opening's, so their cross type is rewritten."""
    data = (shared / "itch/each_type_2023-08-22.itch").read_bytes()
    real = [it for it in MessageParser().parse_stream(data) if it.message_type == b"I"]
    path = tmp_path / ITCH_NAME
    path.write_bytes(b"".join(b"\0\x32" + bytes(it)[:48] + b"C" + bytes(it)[49:] for it in real))
    blocks = itch.read(find_sources([str(path)], None)[0], u.FeedStocks(), Counter(), 1 << 20)
    ours = np.concatenate([block.imbalances for block in blocks])
    theirs = next(itch_book.open(str(path), price_type="fixed").batches(tables=("noii",))).noii
    assert len(ours) == 5
    for name, in_itchfeed, in_itch_book in [
        ("paired", "paired_shares", "paired"),
        ("unpaired", "imbalance_shares", "imbalance"),
        ("reference", "current_reference_price", "ref_px"),
        ("near", "near_price", "near_px"),
        ("far", "far_price", "far_px"),
    ]:
        values = (np.nan_to_num(ours[name]) // (1 if "paired" in name else 10**5)).tolist()
        assert values == [getattr(it, in_itchfeed) for it in real] == theirs[in_itch_book].tolist()


def test_real_best_quotes_agree_with_itch_book(shared):
    path = shared / "itch/aapl_2020-01-30.itch"
    updates, book, _ = read_updates(path)
    events = book.apply(updates, np.zeros(1, np.int64))
    events = events[events["action"] < u.BREAK]
    ours = np.column_stack(
        [events["bid"] // 10**5, events["bid_size"], events["ask"] // 10**5, events["ask_size"]]
    )
    feed = itch_book.open(str(path), date=dt.date(2020, 1, 30), price_type="fixed")
    bbo = next(feed.batches(tables=("bbo",))).bbo
    theirs = np.column_stack([bbo[name] for name in ("bid_px", "bid_sz", "ask_px", "ask_sz")])
    assert len(theirs) > 1000
    np.testing.assert_array_equal(ours[np.diff(ours, axis=0, prepend=0).any(axis=1)], theirs)


def test_real_file_with_zero_prefixes(shared, tmp_path):
    result = convert_events(
        shared / "itch/ex20101224.TEST_ITCH_50.gz", tmp_path / "out", hours="all"
    )
    assert (result["messages"], result["unknown_orders"], result["stocks"]) == (12_012, 117, 3)


def test_real_cut_file_is_refused(shared, tmp_path):
    with pytest.raises(InputError, match=r"cut_short\.itch, byte 1,048,574: .* cut short"):
        convert_events(shared / "itch/cut_short.itch", tmp_path / "out", date="2020-01-30")


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda it: it.messages.append(b"\0\0z" + bytes(20)), "byte 117: .*unknown type 'z'"),
        (lambda it: it.put("D", "I", 1), "byte 117: a message of type D has 15 bytes, not 19"),
        (lambda it: it.at("09:00:00").delete(1), "byte 117: the time .* runs backwards"),
        (lambda it: it.at(90_000).delete(1), "byte 117: the time is past midnight"),
        (
            lambda it: it.put("A", "QcI8sI", 9, b"B", 1, b"BBB     ", 1),
            "BBB has the stock locate of",
        ),
        (lambda it: it.messages.append(struct.pack(">Hc", 19, b"D")), "byte 117: .*cut short"),
    ],
)
def test_damage_is_named_with_its_place(tmp_path, damage, complaint):
    feed = Itch("AAA").quote(1, 9, 10)
    damage(feed)
    with pytest.raises(InputError, match=f"{ITCH_NAME}.*{complaint}"):
        convert_events(feed.save(tmp_path), tmp_path / "out.csv")
    assert not (tmp_path / "out.csv").exists()


def test_gzip_cut_after_the_close_is_still_refused(tmp_path):
    feed = Itch("AAA").quote(1, 9, 10).at("15:50:00.3").imbalance(1, 1, "B", 9).end()
    path = feed.save(tmp_path, f"{ITCH_NAME}.gz")
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(InputError, match="cut short or damaged"):
        convert_auction(path, tmp_path / "out", index="none")


def test_decompression_bomb_is_refused_at_once(tmp_path):
    path = Itch("AAA").save(tmp_path, f"{ITCH_NAME}.gz")
    path.write_bytes(path.read_bytes() + gzip.compress(bytes(1 << 24)) * 1000)
    with pytest.raises(InputError, match="byte 41"):
        convert_events(path, tmp_path / "out")


def test_the_date_comes_from_the_name_or_the_option(tmp_path):
    path = Itch("AAA").quote(1, 9, 10).delete(1).save(tmp_path, "day.bin")
    with pytest.raises(InputError, match="Give --date"):
        find_sources([str(path)], None)
    assert find_sources([str(path)], dt.date(2024, 3, 5))[0].start == utc(0)


def test_nasdaq_and_bx_files_merge_as_two_venues(tmp_path):
    Itch("AAA").quote(1, 9, 10).at("10:00:02").delete(1).save(tmp_path)
    Itch("BBB", "AAA").of("AAA").at("10:00:01").add(1, "B", 5, 9.5).save(
        tmp_path, "20240305.BX_ITCH_50"
    )
    convert_events(tmp_path, tmp_path.with_suffix(".parquet"), length=3)
    rows = pl.read_parquet(tmp_path.with_suffix(".parquet")).select("venue", "order_id", "bid")
    assert rows.rows() == [(0, 0, 0.0), (3, 1, 0.5), (0, 2, 0.5)]
