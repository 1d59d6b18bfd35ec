import datetime as dt

import numpy as np
import polars as pl
import pytest

import tapereader as tr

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


def test_a_ticker_in_two_letter_cases_gets_a_warning(later):
    rows = later.filter(stock_id=1).with_columns(stock_id=pl.lit("AAPL"))
    daily = {"symbol": ["AAPL", "aapl"], "date": [12, 13], "volume": [5, 8]}
    with pytest.warns(tr.DataWarning, match="both AAPL and aapl"):
        tr.auction_features(rows, daily=daily)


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
        ("stock_id,beta\n1,2\n2,3\n3,oops\n", 'line 4: beta is "oops"'),
        ("stock_id,date,beta\n1,2024-01-02,2\n", "has dates, and the snapshots have day numbers"),
        ("stock_id,cross_size\n1,2\n", "Rename it"),
        ("company,beta\n1,2\n", "no header with the columns stock_id or symbol"),
        ("stock_id,short\n1,2%\n", 'short is "2%", which is not a number'),
        ("stock_id,spread\n" + "".join(f"{it},2\n" for it in range(12)), "already a feature"),
    ],
)
def test_a_bad_table_is_refused(later, tmp_path, text, cause):
    (path := tmp_path / "daily.csv").write_text(text)
    with pytest.raises(tr.InputError, match=cause):
        tr.auction_features(later, daily=path)
