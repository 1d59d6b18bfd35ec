import datetime as dt
import json

import databento_dbn as dbn
import exchange_calendars
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tapereader import DataWarning, InputError, convert_auction, read_snapshots, simulate_feed
from tapereader.market import calendar
from tests.feeds.builders import Itch, imbalance, save_dbn, top, utc


def converted(feed, tmp_path, name="03052024.NASDAQ_ITCH50", **options):
    result = convert_auction(feed.end().save(tmp_path, name), tmp_path / "out.parquet", **options)
    return pl.read_parquet(tmp_path / "out.parquet"), result


def market():
    """AAA rises 2% and the fund 1% in the first minute. BBB stays, and loses its ask at 15:55."""
    feed = Itch("AAA", "BBB", "FUND")
    for number, symbol in enumerate(feed.symbols):
        feed.of(symbol).quote(10 * number, 99, 101)
    feed.at("15:50:00.3").of("AAA").imbalance(10, 1, "B", 100).of("BBB").imbalance(10, 1, "S", 100)
    feed.at("15:50:30").of("AAA").replace(1, 2, 100, 105).of("FUND").replace(21, 22, 100, 103)
    return feed.at("15:55:00").of("BBB").delete(11)


def test_a_row_holds_the_values_of_the_specification(tmp_path):
    feed = Itch("AAA").quote(1, 10, 12, bid_shares=300, ask_shares=100)
    feed.at("15:50:00.3").imbalance(1000, 200, "S", 11, near=11.5, far=23)
    feed.at("16:00:00.2").cross(2000, 11.5).at("16:00:01").cross(7, 9, kind="H")
    rows, _ = converted(feed, tmp_path, index="none")
    assert rows["seconds_in_bucket"].to_list() == list(range(0, 541, 10))
    assert rows.row(0, named=True) == {
        **{"stock_id": "AAA", "date_id": dt.date(2024, 3, 5), "seconds_in_bucket": 0},
        **{"imbalance_size": 2200, "imbalance_buy_sell_flag": -1, "matched_size": 11_000},
        **{"reference_price": 11 / 11.5, "far_price": 2, "near_price": 1},
        **{"bid_price": 10 / 11.5, "bid_size": 3000, "ask_price": 12 / 11.5, "ask_size": 1200},
        **{"wap": 1, "target": 0, "opening_wap": 11.5},
        **{"cross_price": 1, "cross_size": 23_000, "stale": False, "halted": False},
        "conversion": '{"symbols": null, "index": "none", "delay": 1.0}',
        **{"source": "itch", "depth": "full", "simulated": False},
    }
    assert len(read_snapshots(tmp_path / "out.parquet")) == 55


def test_a_snapshot_holds_all_up_to_its_cut_and_nothing_after(tmp_path):
    feed = Itch("AAA").quote(1, 10, 12).at("15:50:01").imbalance(1, 1, "B", 10)
    feed.at("15:50:01.000000001").imbalance(2, 1, "B", 10).add(3, "B", 100, 11)
    feed.at("15:50:11").imbalance(9, 9, "B", 10, cross="A").at("15:50:15").imbalance(0, 0, "O", 0)
    rows, _ = converted(feed, tmp_path, index="none")
    columns = rows.select("matched_size", "bid_size", "imbalance_buy_sell_flag", "reference_price")
    assert columns.rows()[:3] == [
        (10, 1000, 1, 10 / 11),
        (20, 1100, 1, 10 / 11),
        (None, 1100, 0, None),
    ]
    assert converted(feed, tmp_path, index="none", delay=2)[0]["matched_size"][0] == 20


def test_the_last_target_stops_at_the_close(tmp_path):
    feed = Itch("AAA").quote(1, 99, 101).at("15:50:00").imbalance(1, 1, "B", 100)
    feed.at("15:59:59.9").replace(2, 3, 100, 103).at("16:00:00.2").replace(3, 4, 100, 200)
    assert converted(feed, tmp_path, index="none")[0]["target"][-2:].to_list() == pytest.approx(
        [0, 100]
    )


def test_a_half_day_closes_at_one(tmp_path):
    feed = Itch("AAA").quote(1, 99, 101).at("12:50:00.3").imbalance(7, 1, "B", 100)
    feed.at("13:30:00").delete(1)
    assert (
        converted(feed, tmp_path, "S112924-v50.txt", index="none")[0]["wap"].to_list() == [1] * 55
    )


def test_trading_days_and_closes_agree_with_an_exchange_calendar():
    closes = exchange_calendars.get_calendar("XNYS", start="2007-01-01", end="2035-12-31").closes
    assert [calendar.close(day.date()) for day in closes.index] == [close.value for close in closes]
    days = pl.date_range(closes.index[0].date(), closes.index[-1].date(), eager=True)
    assert list(filter(calendar.is_trading_day, days)) == [day.date() for day in closes.index]


@pytest.mark.parametrize(
    ("index", "first_targets", "weights"),
    [
        ("none", [200, 0], None),
        ("FUND", [100, -100], None),
        ({"AAA": 3, "BBB": 1, "GONE": 4}, [50, -150], [0.75, 0.25]),
    ],
)
def test_targets_are_measured_against_the_index(tmp_path, index, first_targets, weights):
    rows, _ = converted(market(), tmp_path, symbols=["AAA", "BBB"], index=index)
    assert set(rows["stock_id"]) == {"AAA", "BBB"}
    assert rows["target"][:2].to_list() == pytest.approx(first_targets)
    assert (rows["weight"][:2].to_list() if "weight" in rows else None) == weights


def test_symbols_and_members_match_in_any_spelling_and_absent_ones_are_named(tmp_path):
    feed = Itch("AAA", "BRK.B")
    for number, symbol in enumerate(feed.symbols):
        feed.of(symbol).at("10:00:00").quote(10 * number, 9, 11)
        feed.at("15:50:00.3").imbalance(10, 1, "B", 10)
    (tmp_path / "index.csv").write_text("symbol,weight\nAAA UW,2\nBRK-B,6\nGONE,2\n")
    lines = ["Symbol|Security Name|ETF", "AAA|A, Inc.|N", "BRK-B|B|N", "OTHER|C|N"]
    (tmp_path / "list.txt").write_text("\n".join([*lines, "File Creation Time: 0305202421:30||"]))
    path, options = feed.end().save(tmp_path), {"index": "index.csv", "symbols": "list.txt"}
    options = {name: tmp_path / file for name, file in options.items()}
    for skipped in (0, 1):
        with pytest.warns(DataWarning) as caught:
            result = convert_auction(path, tmp_path / "out", **options)
        assert [str(warning.message) for warning in caught] == [
            f"OTHER: absent from every day of {path}.",
            f"{path} has no stock for 20% of the index: GONE (20%).",
        ]
        assert result["days_skipped"] == skipped
    assert result.tables["left out by day"]["stock"].to_list() == ["OTHER"]
    rows = pl.read_parquet(tmp_path / "out")
    assert rows.select("stock_id", "weight").rows()[:2] == [("AAA", 0.25), ("BRK.B", 0.75)]


def test_weights_are_renormalised_over_the_members_present(tmp_path):
    rows, _ = converted(market(), tmp_path, index={"AAA": 3, "BBB": 1})
    late = rows.filter(seconds_in_bucket=300).select("weight", "target", "ask_price")
    assert late.rows() == [(1, 0, 1.05), (0, None, None)]


def test_an_index_file_holds_from_its_latest_date(tmp_path):
    lines = ["Date;Ticker;Weight", "2024-01-02;AAA;1", "2024-03-01;FUND;0,5", "2024-04-01;BBB;1"]
    (tmp_path / "index.csv").write_text("\n".join(lines))
    rows, _ = converted(market(), tmp_path, index=tmp_path / "index.csv")
    assert rows["target"][:2].to_list() == pytest.approx([100, -100])


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({}, "has 2 stocks, and an index at equal weights needs 20"),
        ({"index": "QQQ"}, "no quotes on 2024-03-05 for the index: QQQ"),
        ({"index": "weights.csv"}, "weights.csv does not exist"),
        ({"index": {"AAA": -1}}, "weight is"),
        ({"index": "none", "symbols": "AAA,CCC"}, "CCC: absent from every day"),
        ({"delay": 10}, "delay is 10"),
        ({"step": 3}, "the step is 3 s"),
        ({"last_second": 600}, "the last second is 600"),
    ],
)
def test_unusable_options_are_refused(tmp_path, options, complaint):
    with pytest.raises(InputError, match=complaint):
        converted(market(), tmp_path, **options)
    assert not (tmp_path / "out.parquet").exists()


def test_stocks_join_at_their_first_imbalance_and_others_are_left_out_with_reasons(tmp_path):
    feed = Itch("LATE", "QUIET", "THIN").quote(1, 9, 10).of("QUIET").quote(3, 9, 10)
    feed.of("THIN").add(5, "B", 1, 9).at("15:52:00").add(6, "S", 1, 10).imbalance(1, 1, "B", 9)
    feed.at("15:55:00.3").of("LATE").imbalance(1, 1, "B", 9)
    rows, result = converted(feed, tmp_path, index="none")
    assert rows.select("stock_id", "seconds_in_bucket").rows() == [
        ("LATE", it) for it in range(300, 541, 10)
    ]
    assert result.tables["left out by day"].select("stock", "reason").rows() == [
        ("QUIET", "no closing imbalance"),
        ("THIN", "no bid and ask at second 0"),
    ]


def test_a_stock_without_an_auction_has_rows_only_if_asked_for(tmp_path):
    feed = market().of("FUND").imbalance(0, 0, "O", 0)
    assert set(converted(feed, tmp_path, index="none")[0]["stock_id"]) == {"AAA", "BBB"}
    assert len(converted(feed, tmp_path, index="none", symbols="FUND")[0]) == 25


def test_a_stub_quote_that_moves_the_whole_index_is_warned_of(tmp_path):
    feed = Itch(*"ABCDEFGHIJKLMNOPQRST").at("15:50:00")
    for symbol in feed.symbols:
        feed.of(symbol).quote(1, 9, 11).imbalance(1, 1, "B", 10)
    with pytest.warns(DataWarning, match="at 6 instants a few stocks' quotes move the index"):
        converted(feed.at("15:55:00").replace(2, 3, 100, 199_999), tmp_path)


def test_a_step_of_one_second_runs_to_599_and_holds_the_default_rows(tmp_path):
    paths = simulate_feed(tmp_path / "raw", stocks=20, days=1, events=200, step=1)
    convert_auction(paths, tmp_path / "default")
    convert_auction(paths, tmp_path / "fine", step=1, last_second=599)
    default, fine = (pl.read_parquet(tmp_path / name) for name in ("default", "fine"))
    assert fine["seconds_in_bucket"].unique().to_list() == list(range(600))
    assert_frame_equal(fine.filter(pl.col("seconds_in_bucket").is_in(range(0, 541, 10))), default)
    assert fine.filter(stock_id="SIM00")["matched_size"].n_unique() == 30 + 300
    assert fine["target"].null_count() == 0


def test_a_halted_stock_has_no_quotes_or_targets_and_leaves_the_index(tmp_path):
    feed = market().at("15:52:05").of("AAA").state("H").replace(2, 3, 100, 500)
    rows, result = converted(feed, tmp_path, index={"AAA": 1, "BBB": 1})
    halted, other = rows.filter(stock_id="AAA"), rows.filter(stock_id="BBB")
    assert (halted["wap"].count(), halted["matched_size"].count(), halted["target"].count()) == (
        13,
        13,
        7,
    )
    assert other.select("target", "weight").rows()[12:14] == [(0, 0.5), (0, 1)]
    assert result["halted_stocks"] == 1
    assert halted["halted"].to_list() == [False] * 13 + [True] * 42
    assert not other["halted"].any()


def test_a_stock_listed_elsewhere_has_no_closing_outcomes_even_if_asked_for(tmp_path):
    feed = Itch("AAA", "NYSE", elsewhere=["NYSE"])
    for number, symbol in enumerate(feed.symbols):
        feed.of(symbol).at("10:00:00").quote(10 * number, 9, 11)
        feed.at("15:50:00.3").imbalance(10, 1, "B", 10).at("16:00:00.2").cross(50, 12)
    with pytest.warns(DataWarning, match=r"listed on another exchange \(1 stock-days\)"):
        rows, _ = converted(feed, tmp_path, index="none", symbols="AAA,NYSE")
    outcomes = rows.select("stock_id", "target", "cross_price", "cross_size").unique()
    assert sorted(outcomes.rows()) == [("AAA", 0, 1.2, 600), ("NYSE", 0, None, None)]


def test_no_target_spans_a_halt_that_ends(tmp_path):
    feed = market().at("15:52:03").of("AAA").state("P").at("15:52:06").state("T")
    rows = converted(feed, tmp_path, index="none")[0].filter(stock_id="AAA")
    assert rows.filter(pl.col("target").is_null())["seconds_in_bucket"].to_list() == [
        *range(70, 121, 10)
    ]


def test_a_dated_list_gives_each_day_its_own_symbols(tmp_path):
    paths = simulate_feed(tmp_path / "raw", stocks=3, days=3, events=200)
    lines = [
        "2024-01-02,SIM0",
        "2024-01-02,SIM1",
        "2024-01-04,SIM1",
        "2024-01-04,SIM2",
        "2024-01-04,GONE",
    ]
    (tmp_path / "list.csv").write_text("\n".join(["date,symbol", *lines]))
    convert_auction(paths, tmp_path / "out", symbols=tmp_path / "list.csv", index="none")
    rows = pl.read_parquet(tmp_path / "out")
    days = rows.group_by("date_id").agg(pl.col("stock_id").unique().sort()).sort("date_id")
    assert days["stock_id"].to_list() == [["SIM0", "SIM1"], ["SIM0", "SIM1"], ["SIM1", "SIM2"]]
    assert json.loads(rows["conversion"].drop_nulls()[-1])["symbols"] == ["GONE", "SIM1", "SIM2"]


def as_itch(messages, elsewhere, folder):
    feed = Itch(*messages["symbol"].unique().sort(), elsewhere=elsewhere)
    for symbol in feed.symbols:
        feed.of(symbol).quote(1, 9, 11)
    for row in messages.iter_rows(named=True):
        values = row["paired_qty"], row["total_imbalance_qty"], row["side"].replace("A", "S")
        feed.at(row["time"]).of(row["symbol"]).imbalance(*values, row["ref_price"])
    feed.closing = []
    return feed.end().save(folder)


def as_dbn(messages, elsewhere, folder):
    numbers = {symbol: number for number, symbol in enumerate(messages["symbol"].unique(), 1)}
    definitions = np.zeros(len(numbers), np.dtype(dbn.InstrumentDefMsg._dtypes))
    fields = [
        "length",
        "rtype",
        "publisher_id",
        "instrument_id",
        "ts_recv",
        "raw_symbol",
        "exchange",
    ]
    definitions[fields] = [
        (130, 19, 2, number, utc("04:00:00"), symbol, "XNYS" if symbol in elsewhere else "XNAS")
        for symbol, number in numbers.items()
    ]
    columns = messages.select(
        "time", "paired_qty", "total_imbalance_qty", "side", "ref_price", "symbol"
    )
    records = {
        "definition": [definitions.tobytes()],
        "mbp-1": [top("10:00:00", 9, 11, instrument=number) for number in numbers.values()],
        "imbalance": [imbalance(*row[:-1], instrument=numbers[row[-1]]) for row in columns.rows()],
    }
    names = [(symbol, number, dt.date(2024, 3, 5)) for symbol, number in numbers.items()]
    return [save_dbn(folder / f"{it}.dbn", it, records[it], names) for it in records]


@pytest.mark.parametrize("wrapped", [as_itch, as_dbn])
def test_real_closing_imbalances_keep_their_values(shared, tmp_path, wrapped):
    days = pl.read_csv(shared / "imbalances/nasdaq_5_days.csv")
    usual = days.filter(pl.col("n") < 330).group_by("symbol").agg((pl.col("ref_price") > 0).mean())
    on_nasdaq = set(usual.filter(pl.col("ref_price") > 0.95)["symbol"]) - {"XOM"}
    day = days.filter(pl.col("ref_price") > 0, pl.col("n") < 300, symbol="XOM")["date"][0]
    second = pl.when(pl.col("n") < 30).then(10 * pl.col("n")).otherwise(270 + pl.col("n"))
    messages = (
        days.filter(date=day).with_columns(second=second, time=57_000.3 + second).sort("time")
    )
    tables = []
    for sent in (messages, messages.filter(pl.col("second") < 600)):
        sources = wrapped(sent, set(days["symbol"]) - on_nasdaq, tmp_path)
        convert_auction(sources, tmp_path / "out.parquet", index="none", step=1, last_second=599)
        tables.append(pl.read_parquet(tmp_path / "out.parquet"))
    assert messages["second"].max() >= 600
    assert_frame_equal(*tables)
    assert (set(tables[0]["stock_id"]), len(on_nasdaq)) == (on_nasdaq, 8)
    both = tables[0].join(
        messages, left_on=["stock_id", "seconds_in_bucket"], right_on=["symbol", "second"]
    )
    assert (len(both), both["stale"].sum()) == (8 * 330, 0)
    for ours, shares in (("matched_size", "paired_qty"), ("imbalance_size", "total_imbalance_qty")):
        np.testing.assert_allclose(both[ours], both[shares] * both["ref_price"], rtol=1e-12)
    assert (
        both["imbalance_buy_sell_flag"] == both["side"].replace_strict({"B": 1, "A": -1, "N": 0})
    ).all()
