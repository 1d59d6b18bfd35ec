import datetime as dt

import exchange_calendars
import polars as pl
import pytest

from tapereader import DataWarning, InputError, convert_auction, read_snapshots
from tapereader.market import calendar
from tests.feeds.builders import Itch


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
    rows, _ = converted(feed, tmp_path, index="none")
    assert rows["seconds_in_bucket"].to_list() == list(range(0, 541, 10))
    assert rows.row(0, named=True) == {
        **{"stock_id": "AAA", "date_id": dt.date(2024, 3, 5), "seconds_in_bucket": 0},
        **{"imbalance_size": 2200, "imbalance_buy_sell_flag": -1, "matched_size": 11_000},
        **{"reference_price": 11 / 11.5, "far_price": 2, "near_price": 1},
        **{"bid_price": 10 / 11.5, "bid_size": 3000, "ask_price": 12 / 11.5, "ask_size": 1200},
        **{"wap": 1, "target": 0, "opening_wap": 11.5},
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
