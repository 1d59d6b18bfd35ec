import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

import tapereader as tr
from tapereader.auction.features.own.daily import ALWAYS, DailyTable

TINY = {"trees": 5, "row_networks": 0}


def daily_table(days):
    rows = [(stock, day, 100.0 * stock + day) for stock in range(12) for day in days]
    return pl.DataFrame(rows, ["stock_id", "date", "volume"], orient="row")


def by_day(rows, name, stock, **params):
    values = tr.auction_features(rows, **params)[name].fill_nan(None)
    return values.filter((rows["stock_id"] == stock) & (rows["seconds_in_bucket"] == 0)).to_list()


def test_a_days_row_is_first_used_on_the_next_day_and_holds_until_another(later):
    assert by_day(later, "volume", 2, daily=daily_table([13, 15])) == [None, 213, 213]


def test_known_from_uses_a_row_on_its_own_day(later):
    daily = daily_table([13, 15]).rename({"date": "known_from"})
    assert by_day(later, "volume", 2, daily=daily) == [213, 213, 215]


def test_fridays_row_is_used_on_monday(later):
    rows = later.filter(date_id=13, stock_id=1).with_columns(date_id=dt.date(2024, 1, 8))
    daily = {"Ticker": [1, 1], "Date": ["2024-01-05", "2024-01-08"], "volume": [5, 8]}
    assert by_day(rows, "volume", 1, daily=daily) == [5]


def test_a_spreadsheets_title_semicolons_and_decimal_commas_are_read(later, tmp_path):
    rows = "".join(f"{stock};13;1,5\n" for stock in range(12))
    (path := tmp_path / "daily.csv").write_text(f"Our betas\nSymbol;Date;beta\n{rows}")
    assert by_day(later, "beta", 2, daily=path) == [None, 1.5, 1.5]


@pytest.mark.parametrize("volume", ["47.800", "47\N{NO-BREAK SPACE}800"])
def test_thousands_marks_are_read_beside_decimal_commas(later, tmp_path, volume):
    rows = "".join(f"{stock};1,5;{volume}\n" for stock in range(12))
    (path := tmp_path / "daily.csv").write_text(f"symbol;beta;volume\n{rows}", encoding="utf-8")
    assert by_day(later, "volume", 2, daily=path) == [47_800] * 3


def test_a_ticker_in_several_spellings_is_one_stock(later):
    rows = later.filter(stock_id=1).with_columns(stock_id=pl.lit("BRK.B"))
    daily = {"symbol": ["BRK-B", "brk.b", "BRK/B UN"], "date": [12, 13, 14], "volume": [5, 8, 9]}
    assert by_day(rows, "volume", "BRK.B", daily=daily) == [5, 8, 9]


def test_stocks_without_a_row_are_named(later, caplog):
    with caplog.at_level("INFO", "tapereader"):
        tr.auction_features(later, daily=daily_table([12]).filter(pl.col("stock_id") % 7 > 0))
    assert "no row on day 15 for 0, 7." in caplog.text


def test_a_misspelt_parameter_is_named(later):
    with pytest.raises(tr.InputError, match='Did you mean "daily"'):
        tr.auction_features(later, dayly=daily_table([13]))


def test_fixed_values_and_groups_come_from_a_file(later, tmp_path):
    (path := tmp_path / "daily.csv").write_text(
        "symbol,name,sector,beta\n0,Ab,tech,1\n1,Cd,tech,2\n2,Ef,,7\n3,Gh,oil,\n"
    )
    params = {"daily": path, "formulas": {"mean": tr.column("beta").mean_across(by="sector")}}
    with pytest.warns(tr.DataWarning, match="no row yet for most stocks"):
        means = [by_day(later, "mean", stock, **params)[0] for stock in range(5)]
    assert means == [1.5, 1.5, None, None, None]


def test_a_model_keeps_its_table_and_takes_newer_rows_in_batch_and_live(earlier, later, tmp_path):
    tr.AuctionForecaster(settings=TINY, daily=daily_table(range(8))).fit(
        earlier.filter(pl.col("date_id") < 9)
    ).save(tmp_path)
    instant = later.filter(date_id=15, seconds_in_bucket=0)
    with pytest.warns(tr.DataWarning, match="no recent rows for day 15"):
        (session := tr.load(tmp_path).live()).update(instant)
    assert session.features[1, -1] == 107
    model = tr.load(tmp_path, daily=daily_table([14, 15]))
    assert np.array_equal((session := model.live()).update(instant), model.predict(instant))
    assert session.features[1, -1] == 114
    with pytest.raises(tr.InputError, match="no column volume, which the model uses"):
        model.extend(daily=daily_table([14]).rename({"volume": "size"}))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("stock_id,beta\n1,2\n1,3\n", "two rows for stock 1"),
        ("stock_id;beta\n1;1,250\n", 'line 2: beta is "1,250", in which the mark could'),
        ("stock_id,known_from,beta\n1,13 16:30 PST,2\n", "line 2: known_from is .* cannot be read"),
        ("stock_id,date,beta\n1,2024-01-02,2\n", "has dates, and the snapshots have day numbers"),
        ("stock_id,cross_size\n1,2\n", "Rename it"),
        ("company,beta\n1,2\n", "no header with a column named stock_id or symbol"),
        ("stock_id,spread\n" + "".join(f"{it},2\n" for it in range(12)), "already a feature"),
    ],
)
def test_a_bad_table_is_refused(later, tmp_path, text, cause):
    (path := tmp_path / "daily.csv").write_text(text)
    with pytest.raises(tr.InputError, match=cause):
        tr.auction_features(later, daily=path)


def on_dates(later, *dates):
    day = later.filter(date_id=13, stock_id=1)
    return pl.concat(day.with_columns(date_id=dt.date.fromisoformat(date)) for date in dates)


def first_seen(rows, daily):
    """The day and second of the first row that sees the value 9."""
    seen = rows.filter(tr.auction_features(rows, daily=daily)["news"] == 9)
    return str(seen["date_id"][0]), seen["seconds_in_bucket"][0]


@pytest.mark.parametrize(
    ("known_from", "expected"),
    [
        ("2024-03-07 16:30:00-05:00", ("2024-03-08", 0)),
        ("2024-03-07", ("2024-03-07", 0)),
        ("2024-03-07 15:50", ("2024-03-07", 0)),
        ("2024-03-07 15:50:00.001", ("2024-03-07", 10)),
        ("2024-03-07T20:53:01Z", ("2024-03-07", 190)),
        ("Mar 7, 2024 3:55 PM ET", ("2024-03-07", 300)),
        ("2024-03-08T05:52:00+09:00", ("2024-03-07", 120)),
        ("2024-07-03 16:52:00+0000", ("2024-07-03", 120)),  # a half day, in summer time
        ("2024-07-03 13:30", ("2024-07-05", 0)),
        (dt.datetime(2024, 3, 7, 16, 30), ("2024-03-08", 0)),
        (dt.datetime(2024, 3, 7, 14, 54, tzinfo=ZoneInfo("America/Chicago")), ("2024-03-07", 240)),
    ],
)
def test_a_value_is_first_used_at_the_first_instant_after_its_time(later, known_from, expected):
    rows = on_dates(later, "2024-03-07", "2024-03-08", "2024-07-03", "2024-07-05")
    assert first_seen(rows, {"symbol": [1], "known_from": [known_from], "news": [9]}) == expected


def test_the_time_may_have_its_own_column_beside_the_date_that_the_news_is_about(later):
    daily = {"symbol": [1], "date": ["2023-12-31"], "known_from": ["2024-03-07"], "Time": ["16:30"]}
    rows = on_dates(later, "2024-03-07", "2024-03-08")
    assert first_seen(rows, daily | {"news": [9]}) == ("2024-03-08", 0)


def test_live_sees_a_value_at_the_same_second_as_batch(earlier, later, tmp_path):
    start = {"stock_id": range(12), "known_from": ["0"] * 12, "news": [0] * 12}
    model = tr.AuctionForecaster(settings=TINY, daily=start)
    model.fit(earlier.filter(pl.col("date_id") < 4))
    times = ["13 15:50:11", "13 07:00", "13 16:30"]
    model.extend(daily={"Stock_ID": [1] * 3, "known_from": times, "News": [2, 1, 3]}).save(tmp_path)
    model, seen = tr.load(tmp_path), []
    today = later.filter(pl.col("seconds_in_bucket") < 40, date_id=13)
    session, forecasts = model.live(), []
    for instant in today.partition_by("seconds_in_bucket"):
        forecasts.append(session.update(instant))
        seen.append(session.features[1, -1])
    assert seen == [1, 1, 2, 2]
    assert np.array_equal(np.concatenate(forecasts), model.predict(today))


SCREENER = """Symbol,Name,Last Sale,% Change,Market Cap,P/E,Founded,Source
0,Alpha Inc.,$10.50,0.5%,$1.2B,#DIV/0!,1950,a filing
1,"Beta, Inc.","$1,020.00",-1.25%,$300M,(4.5),2010 (1920),a filing
"""


def features_of(later, tmp_path, **params):
    (path := tmp_path / "screener.csv").write_text(SCREENER)
    rows = later.filter(pl.col("stock_id") < 2, date_id=13, seconds_in_bucket=0)
    ours = tr.auction_features(rows).columns
    found = tr.auction_features(rows, daily=path, **params).drop(ours).fill_nan(None)
    return found.to_dict(as_series=False)


def test_amounts_are_read_and_a_column_with_an_odd_cell_is_text(later, tmp_path):
    with pytest.warns(tr.DataWarning, match=r'line 3: Founded is "2010 \(1920\)".* is text'):
        found = features_of(later, tmp_path)
    assert found == {
        "Last Sale": [10.5, 1020],
        "% Change": pytest.approx([0.005, -0.0125]),
        "Market Cap": [1.2e9, 3e8],
        "P/E": [None, -4.5],
    }


@pytest.mark.filterwarnings("error")
def test_columns_can_be_chosen_and_must_then_be_numbers(later, tmp_path):
    assert features_of(later, tmp_path, columns=["Last Sale"]) == {"Last Sale": [10.5, 1020]}
    with pytest.raises(tr.InputError, match=r"line 3: Founded is .*, which is not a number"):
        features_of(later, tmp_path, columns=["Founded"])
    with pytest.raises(tr.InputError, match="can only group by text"):
        features_of(later, tmp_path, formulas={"twice": 2 * tr.column("Name")})


@pytest.mark.filterwarnings("ignore:the daily table has no row")
def test_a_table_of_format_2_is_read_as_it_was_trained_until_it_gets_newer_rows(later):
    def stored(days):
        return DailyTable(pl.DataFrame({"stock_id": ["1"], "known_from": days, "beta": [5.0]}))

    assert by_day(later, "beta", 1, daily=stored([14])) == [None, 5, 5]
    newer = DailyTable(stored([15]).timed_rows.with_columns(beta=6.0))
    assert by_day(later, "beta", 1, daily=stored([14]).merged(newer, "")) == [None, 5, 6]
    reused = {"old": ["1", "9"], "new": ["99", "1"], "date": [2, 4]}
    assert by_day(later, "beta", 1, daily=stored([ALWAYS]), aliases=reused) == [None] * 3


def test_symbols_that_match_nothing_are_named_beside_the_stocks_left_without_a_row(later):
    daily = {"symbol": [*map(str, range(11)), "011"], "beta": range(12)}
    with pytest.warns(tr.DataWarning, match="no row for 11, and the frame has no stock 011"):
        tr.auction_features(later, daily=daily)
