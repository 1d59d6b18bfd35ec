import datetime as dt
import json
from itertools import pairwise

import databento
import databento_dbn as dbn
import numpy as np
import polars as pl
import pytest
from databento.common.publishers import Publisher

from tapereader import DataWarning, InputError, convert_auction, convert_events
from tapereader.feeds import updates as u
from tapereader.feeds.vendors.venues import VENUE_OF
from tests.feeds.builders import (
    DAY,
    depth,
    imbalance,
    mbo,
    read_updates,
    replay,
    rounds,
    save_dbn,
    top,
    utc,
)

NEXT_DAY = DAY + dt.timedelta(1)


def quoted(**ids):
    return [
        mbo("10:00:00", "A", "B", 1, 100, 9, 1, **ids),
        mbo("10:00:00", "A", "A", 2, 100, 10, 2, **ids),
    ]


def busy(**ids):
    return quoted(**ids) + [mbo(36_001 + n, "A", "B", 10 + n, 1, 8, 3 + n, **ids) for n in range(3)]


def events_after_quotes(tmp_path, *records):
    return replay(save_dbn(tmp_path / "a.dbn", "mbo", [*quoted(), *records]))[1][2:]


def test_cancel_and_add_of_one_sequence_are_a_replace(tmp_path):
    replace = [mbo("10:00:01", "C", "A", 2, 100, 10, 5), mbo("10:00:01", "A", "A", 3, 100, 11, 5)]
    apart = [mbo("10:00:02", "C", "A", 3, 100, 11, 6), mbo("10:00:02", "A", "A", 4, 100, 12, 7)]
    assert [event[-1] for event in events_after_quotes(tmp_path, *replace, *apart)] == [
        11,
        11,
        0,
        12,
    ]


def test_modifies(tmp_path):
    assert events_after_quotes(
        tmp_path,
        mbo("10:00:01", "M", "B", 1, 100, 9),
        mbo("10:00:02", "M", "B", 1, 130, 9),
        mbo("10:00:03", "F", "B", 1, 50, 9),
        mbo("10:00:03", "M", "B", 1, 80, 9),
        mbo("10:00:04", "M", "B", 1, 60, 9.5),
    ) == [
        ("U", "B", 9, 30, False, 9, 10),
        ("U", "B", 9, -50, True, 9, 10),
        ("D", "B", 9, -80, False, 9.5, 10),
        ("A", "B", 9.5, 60, False, 9.5, 10),
    ]


def test_a_fill_that_changes_nothing_does_not_make_a_later_cancel_a_trade(tmp_path):
    records = mbo("10:00:01", "F", "B", 1, 50, 9), mbo("10:00:02", "C", "B", 1, 100, 9)
    assert events_after_quotes(tmp_path, *records)[0][:5] == ("D", "B", 9, -100, False)


def test_snapshot_records_build_the_book_and_are_no_events(tmp_path):
    records = mbo("10:00:01", "A", "B", 5, 1, 9.5, flags=32), mbo("10:00:02", "A", "B", 6, 1, 8)
    assert events_after_quotes(tmp_path, *records) == [("A", "B", 8, 1, False, 9.5, 10)]


def test_top_of_book_records_replace_their_side(tmp_path):
    records = [mbo(36_000 + n, "A", "B", 0, 5, price, flags=64) for n, price in enumerate((9, 8))]
    assert depth(replay(save_dbn(tmp_path / "a.dbn", "mbo", records))[0], u.BID) == [
        (8 * 10**9, 5, 1)
    ]


def test_venues_merge_under_one_best_quote_and_clear_apart(tmp_path):
    nyse = {"publisher": 9, "instrument": 44}
    theirs = [
        mbo("10:00:01", "A", "B", 1, 7, 9.5, **nyse),
        mbo("10:00:03", "R", "N", 0, 0, None, **nyse),
    ]
    ours = [*quoted(), mbo("10:00:02", "C", "B", 1, 1, 9), mbo("10:00:04", "C", "B", 1, 1, 9)]
    book, events = replay(
        save_dbn(tmp_path / "nyse.dbn", "mbo", theirs, [("BRK B", 44, DAY)]),
        save_dbn(tmp_path / "nasdaq.dbn", "mbo", ours, [("BRK.B", 1, DAY)]),
    )
    assert book.stocks.symbols == ["BRK.B"]
    assert [event[5] for event in events if event[0] != "!"] == [9, 9, 9.5, 9.5, 9]


def test_an_exchange_has_one_number_in_every_dataset():
    numbers = {}
    for publisher in Publisher:
        numbers.setdefault(publisher.venue.value, set()).add(int(VENUE_OF[publisher.to_int()]))
    assert numbers["XNAS"] == {0}
    exchanges = [
        "XNAS",
        "XBOS",
        "XPSX",
        "BATS",
        "BATY",
        "EDGA",
        "EDGX",
        "XNYS",
        "XCIS",
        "XASE",
        "XCHI",
        "MEMX",
        "EPRL",
        "IEXG",
        "ARCX",
    ]
    assert all(len(numbers[exchange]) == 1 for exchange in exchanges)
    assert len(set().union(*map(numbers.get, exchanges))) == len(exchanges)


def test_a_long_file_splits_into_days_whose_instruments_swap(tmp_path):
    names = [("AAA", 1, DAY), ("BBB", 2, DAY), ("AAA", 2, NEXT_DAY), ("BBB", 1, NEXT_DAY)]
    path = save_dbn(tmp_path / "a.dbn", "mbo", busy() + busy(day=NEXT_DAY), names)
    result = convert_events(path, tmp_path / "out", length=4, symbols="AAA,BBB")
    rows = pl.read_parquet(tmp_path / "out").select("date", "stock", "time", "bid_size")
    assert rows.unique(maintain_order=True).rows() == [
        (DAY, "AAA", 36_000, 100),
        (NEXT_DAY, "BBB", 36_000, 100),
    ]
    assert result["left_out"] == {"absent from the day's feed": 2}


def test_a_window_never_spans_a_halt_in_the_status_schema(tmp_path):
    def status(clock, action):
        return dbn.StatusMsg(2, 1, utc(clock), utc(clock), action=action)

    later = [mbo(36_010 + n, "A", "B", 20 + n, 1, 8) for n in range(3)]
    halt = [status(36_001.5, dbn.StatusAction.HALT), status(36_009, dbn.StatusAction.TRADING)]
    sources = [
        save_dbn(tmp_path / "a.dbn", "mbo", busy() + later),
        save_dbn(tmp_path / "s.dbn", "status", halt),
    ]
    convert_events(sources, tmp_path / "out", length=3)
    assert pl.read_parquet(tmp_path / "out")["time"].to_list() == [36_010] * 3


def test_a_request_for_all_symbols_needs_symbology(tmp_path):
    path, out = save_dbn(tmp_path / "a.dbn", "mbo", busy(), names=[]), tmp_path / "out"
    with pytest.raises(InputError, match="record 1: nothing names instrument 1"):
        convert_events(path, out, length=2)
    result = {"AAA": [{"d0": str(DAY), "d1": str(NEXT_DAY), "s": "1"}]}
    (tmp_path / "symbology.json").write_text(json.dumps({"result": result}))
    convert_events(path, out, length=2)
    assert set(pl.read_parquet(out)["stock"]) == {"AAA"}


def test_a_definition_file_names_instruments(tmp_path):
    definition = np.zeros(1, np.dtype(dbn.InstrumentDefMsg._dtypes))
    fields = ["length", "rtype", "publisher_id", "instrument_id", "ts_recv", "raw_symbol"]
    definition[fields] = (definition.itemsize // 4, 19, 2, 1, utc("04:00:00"), b"CCC")
    sources = [
        save_dbn(tmp_path / "a.dbn", "mbo", busy(), names=[]),
        save_dbn(tmp_path / "d.dbn", "definition", [definition.tobytes()], names=[]),
    ]
    convert_events(sources, tmp_path / "out", length=2)
    assert set(pl.read_parquet(tmp_path / "out")["stock"]) == {"CCC"}


def test_bbo_is_cut_by_ts_recv_and_not_by_its_last_trade(tmp_path):
    quotes = [top("15:49:00", 9, 11, schema="bbo-1s")]
    quotes += [top("15:50:02", 10, 12, schema="bbo-1s", last_trade="15:49:30")]
    sources = [
        save_dbn(tmp_path / "q.dbn", "bbo-1s", quotes),
        save_dbn(tmp_path / "i.dbn", "imbalance", rounds(10, 5, "A", 10)),
    ]
    convert_auction(sources, tmp_path / "out", index="none")
    rows = pl.read_parquet(tmp_path / "out")
    assert rows["wap"].to_list() == [1.0] + [1.1] * 54
    columns = (
        "imbalance_size",
        "imbalance_buy_sell_flag",
        "matched_size",
        "near_price",
        "far_price",
        "depth",
    )
    assert rows.select(columns).row(0) == (50, -1, 100, None, None, "1")


def test_snapshots_stop_where_the_request_for_quotes_did(tmp_path):
    sources = [
        save_dbn(tmp_path / "q.dbn", "mbp-1", [top("15:49:00", 9, 11)], end=utc("15:52:00")),
        save_dbn(tmp_path / "i.dbn", "imbalance", rounds(10, 5, "B", 10)),
    ]
    assert convert_auction(sources, tmp_path / "out", index="none")["days_ending_before_close"] == 1
    assert pl.read_parquet(tmp_path / "out")["target"].to_list() == [0] * 6 + [None] * 6


def test_nyses_imbalances_are_skipped_or_refused_by_name(tmp_path):
    sources = [
        save_dbn(tmp_path / "q.dbn", "mbo", quoted()),
        save_dbn(tmp_path / "n.dbn", "imbalance", rounds(900, 5, "B", 10, publisher=9)),
        save_dbn(tmp_path / "i.dbn", "imbalance", rounds(1, 0, "N", 10)),
    ]
    with pytest.raises(InputError, match=r"n\.dbn has the closing imbalances of NYSE"):
        convert_auction(sources[:2], tmp_path / "out", index="none")
    with pytest.warns(DataWarning, match="does not say which market lists its stocks"):
        result = convert_auction(sources, tmp_path / "out", index="none")
    assert result["imbalances_of_other_venues"] == 60
    assert set(pl.read_parquet(tmp_path / "out")["matched_size"]) == {10}


def test_a_damaged_definition_file_is_named(tmp_path):
    sources = [
        save_dbn(tmp_path / "a.dbn", "mbo", busy(), names=[]),
        save_dbn(tmp_path / "d.dbn", "definition", [bytes([130, 19, 2, 0]) + bytes(99)], names=[]),
    ]
    with pytest.raises(InputError, match=r"d\.dbn is cut short or corrupt"):
        convert_events(sources, tmp_path / "out")


def test_test_symbols_are_dropped_unless_asked_for(tmp_path):
    names = [("AAA", 1, DAY), ("ZVZZT", 2, DAY)]
    records = sorted(busy() + busy(instrument=2), key=lambda record: record.ts_recv)
    path, out = save_dbn(tmp_path / "a.dbn", "mbo", records, names), tmp_path / "out.csv"
    result = convert_events(path, out, length=4)
    assert (result["stocks"], result["test_symbols"]) == (1, 1)
    assert convert_events(path, out, length=4, symbols="ZVZZT")["windows"] == 1


@pytest.mark.parametrize("message", [dbn.StatMsgV1, dbn.StatMsg])
def test_the_cross_is_nasdaqs_close_price_statistic(tmp_path, message):
    def statistic(clock, kind, price, shares, publisher=2):
        time = utc(clock)
        return message(publisher, 1, time, time, dbn.UNDEF_TIMESTAMP, price * 10**9, shares, kind)

    close, opening = dbn.StatType.CLOSE_PRICE, dbn.StatType.OPENING_PRICE
    statistics = [statistic("09:30:00", opening, 8, 5), statistic("16:00:00.3", close, 19, 300)]
    statistics.append(statistic("16:00:02", close, 7, 7, publisher=9))
    sources = [
        save_dbn(tmp_path / "q.dbn", "mbo", quoted()),
        save_dbn(tmp_path / "i.dbn", "imbalance", rounds(1, 0, "N", 10)),
        save_dbn(tmp_path / "s.dbn", "statistics", statistics),
    ]
    convert_auction(sources, tmp_path / "out", index="none", symbols="AAA")
    crosses = pl.read_parquet(tmp_path / "out").select("cross_price", "cross_size")
    assert crosses.unique().rows() == [(2, 5700)]


@pytest.mark.parametrize(
    ("convert", "schemas", "complaint"),
    [
        (convert_events, ["trades"], "has the schema trades"),
        (convert_events, ["bbo-1s"], "holds bbo-1s, not events"),
        (convert_events, ["mbo", "mbo"], "both hold one exchange's quotes"),
        (convert_auction, ["mbo"], "has no closing imbalances for 2024-03-05"),
        (convert_auction, ["imbalance"], "has no quotes for 2024-03-05"),
        (convert_auction, ["imbalance", "mbo"], r"has no closing imbalances \(cross type C\)"),
    ],
)
def test_wrong_schemas_are_named(tmp_path, convert, schemas, complaint):
    opening = [imbalance("09:28:00", 1, 1, "B", 9, "O")]
    records = {"imbalance": opening, "bbo-1s": [top("10:00:00", 9, 10, schema="bbo-1s")]}
    sources = [
        save_dbn(tmp_path / f"{n}.dbn", it, records.get(it, busy())) for n, it in enumerate(schemas)
    ]
    with pytest.raises(InputError, match=rf"0\.dbn.*{complaint}"):
        convert(sources, tmp_path / "out")


def test_cut_and_disordered_files_name_the_record(tmp_path):
    path = save_dbn(tmp_path / "a.dbn", "mbo", busy())
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"a\.dbn, record 5: .*cut short"):
        convert_events(path, tmp_path / "out")
    save_dbn(path, "mbo", [*busy(), mbo("09:00:00", "C", "B", 1, 1, 9)])
    with pytest.raises(InputError, match=r"a\.dbn, record 6: ts_recv runs backwards"):
        convert_events(path, tmp_path / "out")


@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_dbn_version_agrees_with_databento(shared, version):
    path = shared / f"databento/test_data.mbo.v{version}.dbn.zst"
    updates, book, _ = read_updates(path)
    theirs = [
        (it.ts_recv, it.order_id, it.price, it.size) for it in databento.DBNStore.from_file(path)
    ]
    assert updates[["time", "order_id", "price", "size"]].tolist() == theirs
    assert book.stocks.symbols == ["ESH1"]
    path = shared / f"databento/test_data.mbp-1.v{version}.dbn.zst"
    levels = [it.levels[0] for it in databento.DBNStore.from_file(path)]
    theirs = [pair for it in levels for pair in ((it.bid_px, it.bid_sz), (it.ask_px, it.ask_sz))]
    assert read_updates(path)[0][["price", "size"]].tolist() == theirs


def test_real_futures_start_from_their_snapshot_and_trade_what_was_filled(shared, tmp_path):
    path = shared / "databento/esh4-glbx-mdp3-20231225.mbo.dbn.zst"
    result = convert_events(path, tmp_path / "out", hours="18:00-19:00")
    assert (result["messages"], result["unknown_orders"]) == (68_792, 0)
    rows = pl.read_parquet(tmp_path / "out")
    assert (rows["ask"] - rows["bid"]).median() == 0.25
    # Counted from the records: 6,307 fills are followed by their order's cancel or modify.
    assert 6000 < sum(event[4] for event in replay(path)[1] if event[0] != "!") <= 6307


@pytest.mark.parametrize("span", [(utc("10:00:00"), utc("10:00:03")), (1, 2), (1, 2**64 - 1)])
def test_metadata_may_end_at_the_last_record_or_say_nothing_true(tmp_path, span):
    path = save_dbn(tmp_path / "a.dbn", "mbo", busy(), start=span[0], end=span[1])
    assert convert_events(path, tmp_path / "out", length=4)["windows"] == 1


def test_a_long_imbalance_file_goes_with_daily_quotes_across_a_holiday_weekend(tmp_path):
    friday, saturday, tuesday = (dt.date(2024, 1, day) for day in (12, 13, 16))
    (raw := tmp_path / "raw").mkdir()
    for day in (friday, tuesday):
        save_dbn(raw / f"{day}.dbn", "mbo", quoted(day=day), [("AAA", 1, day)])
    evening = [mbo("19:30:00", "C", "B", 1, 100, 9, day=friday)]
    save_dbn(raw / "saturday.dbn", "mbo", evening, [("AAA", 1, saturday)])
    closing = [it for day in (friday, tuesday) for it in rounds(1, 1, "B", 9, day=day)]
    save_dbn(raw / "month.dbn", "imbalance", closing, [("AAA", 1, friday), ("AAA", 1, tuesday)])
    assert convert_auction(raw, tmp_path / "out", index="none")["rows"] == 110
    assert convert_auction(raw, tmp_path / "out", index="none")["days_skipped"] == 2


def test_adding_a_utc_day_leaves_the_day_before_alone(tmp_path):
    first = save_dbn(tmp_path / "first.dbn", "mbo", busy())
    evening = [mbo("19:30:00", "A", side, 90 + n, 1, 9 + n % 2) for n, side in enumerate("BABAB")]
    second = save_dbn(
        tmp_path / "second.dbn", "mbo", evening + busy(day=NEXT_DAY), [("AAA", 1, NEXT_DAY)]
    )
    for source in (first, second):
        convert_events(source, tmp_path / "out", length=4, hours="all")
    assert pl.read_parquet(tmp_path / "out")["time"].to_list() == [36_000] * 8


def test_a_later_version_of_dbn_is_refused_by_name(tmp_path):
    path = save_dbn(tmp_path / "mbo.dbn", "mbo", busy())
    path.write_bytes(b"DBN\x04" + path.read_bytes()[4:])
    with pytest.raises(InputError, match=r"mbo\.dbn is of DBN version 4, and only versions 1 to 3"):
        convert_events(path, tmp_path / "out")


@pytest.mark.parametrize("cut_at", [None, "19:00:00", "23:59:59"])
def test_a_night_sessions_orders_outlive_midnight_and_the_days_do_not(tmp_path, cut_at):
    sunday, monday, tuesday = (dt.date(2026, 12, day) for day in (13, 14, 15))
    orders = [
        ("21:00:00", "B", 7, sunday),
        ("21:00:01", "A", 20, sunday),
        ("23:00:00", "B", 6, sunday),
        ("01:00:00", "B", 5, monday),
        ("10:00:00", "B", 9, monday),
        ("11:00:00", "B", 5, monday),  # no window joins this to the night's first events
        ("21:00:00", "B", 3, monday),
        ("21:00:01", "A", 30, monday),
        ("22:00:00", "B", 2, monday),
        ("00:30:00", "B", 1, tuesday),
        ("03:00:00", "A", 29, tuesday),
    ]
    records = [
        mbo(clock, "A", side, number, 100, price, number, day=day)
        for number, (clock, side, price, day) in enumerate(orders, 1)
    ]
    names = [("AAA", 1, day) for day in (sunday, monday, tuesday)]
    edges = [utc("19:00:00", sunday), utc("19:00:00", tuesday)]
    if cut_at:
        edges.insert(1, utc(cut_at, monday))
    for start, end in pairwise(edges):
        held = [record for record in records if start <= record.ts_recv < end]
        save_dbn(tmp_path / f"{start}.dbn", "mbo", held, names, start, end)
    convert_events(sorted(tmp_path.glob("*.dbn")), tmp_path / "out", length=2, hours="all")
    windows = pl.read_parquet(tmp_path / "out").group_by("obs_id", maintain_order=True).last()
    ask = pl.col("base_price") + pl.col("ask")
    assert windows.select("date", pl.col("time") // 3600, "base_price", ask=ask).rows() == [
        (sunday, 21, 7, 20),
        (monday, 1, 7, 20),
        (monday, 21, 3, 30),
        (tuesday, 0, 3, 29),
    ]
