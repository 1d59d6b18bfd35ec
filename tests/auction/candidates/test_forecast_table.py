from datetime import date

import numpy as np
import polars as pl
import pytest

import tapereader as tr

FIGURES = ("rows", "mae", "gain", "slope", "after_spread", "by_day")


@pytest.fixture(scope="module")
def forecasts(models, later):
    return models["default"].predict_frame(later, 0.8, [0.1, 0.5, 0.9], probability=True)


def test_a_models_forecasts_score_as_it_does_in_any_order_and_kind(default, rows, forecasts):
    expected = tr.evaluate_auction(rows, model=default)
    shuffled = forecasts.sample(fraction=1, shuffle=True, seed=0).cast({"stock_id": pl.String})
    for given in (shuffled, shuffled.to_pandas(), shuffled.to_dict(as_series=False)):
        result = tr.evaluate_auction(rows, forecasts=given)
        assert [result[it] for it in FIGURES] == [expected[it] for it in FIGURES]


@pytest.mark.parametrize(
    "asked", [{}, {"target": "mid", "horizon": 30}, {"target": "close_size"}], ids=str
)
def test_our_own_file_says_what_it_forecasts(rows, tmp_path, asked):
    out = tmp_path / "out.csv"
    expected = tr.evaluate_auction(
        rows, test_days=3, settings={"trees": 3, "row_networks": 0}, out=out, **asked
    )
    result = tr.evaluate_auction(rows, forecasts=out)
    for name in ("target", "horizon", "rows", "mae", "baseline_mae"):
        assert result[name] == pytest.approx(expected["default"][name])
    if asked:
        with pytest.raises(tr.InputError, match="cannot count as wap"):
            tr.evaluate_auction(rows, forecasts=out, target="wap")


def test_a_file_from_predict_says_what_it_forecasts(earlier, later, tmp_path):
    quick = {"trees": 3, "row_networks": 0}
    model = tr.AuctionForecaster(settings=quick, target="mid", horizon=30).fit(earlier)
    model.write_forecasts(later, tmp_path / "out.csv")
    result = tr.evaluate_auction(later, forecasts=tmp_path / "out.csv")
    assert (result["target"], result["horizon"]) == ("mid", 30)


def test_a_typed_comparison_may_have_capitals_and_spaces(later, tmp_path):
    (path := tmp_path / "typed.csv").write_text(
        "Stock Id, Date Id, Seconds In Bucket, Target Name, Forecast Old, FORECAST_NEW\n"
        "0, 13, 0, mid, 1.5, -0.5\n1, 13, 0, mid, -2, 1\n"
    )
    summary = tr.evaluate_auction(later, forecasts=path).summary
    assert {name: it["target"] for name, it in summary.items()} == {"Old": "mid", "NEW": "mid"}


def test_a_file_of_several_models_is_compared_again(models, rows, tmp_path):
    expected = tr.evaluate_auction(rows, model=models, out=tmp_path / "out.parquet")
    result = tr.evaluate_auction(rows, forecasts=tmp_path / "out.parquet")
    assert result.tables["comparison"].equals(expected.tables["comparison"])


def test_all_sides_are_scored_on_the_rows_that_all_forecast(default, rows, forecasts):
    some = forecasts.filter(pl.col("stock_id") < 4, pl.col("date_id") > 13)
    result = tr.evaluate_auction(rows, model=default, forecasts=some)
    assert result["default"]["rows"] == result["forecasts"]["rows"] == 4 * 2 * 55
    assert result["default"]["comparison"][0]["mae_difference"] == 0
    assert "880 rows with an outcome lack a forecast, and are left out." in result.notes


def test_dates_match_however_they_are_spelt(later, forecasts):
    dates = pl.lit(date(2024, 1, 2)).dt.add_business_days(pl.col("date_id").cast(pl.Int32))
    spelt = forecasts.with_columns(date_id=dates.dt.strftime("%Y%m%d").cast(pl.Int64))
    assert tr.evaluate_auction(later.with_columns(date_id=dates), forecasts=spelt)["rows"] == 1980
    with pytest.raises(tr.InputError, match="has dates and the frame has day numbers"):
        tr.evaluate_auction(later, forecasts=spelt)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: pl.concat([it, it[:1]]), "two forecasts for stock 0, day 13, second 0"),
        (lambda it: it.with_columns(pl.col("date_id") + 50), "Its first is for stock 0, day 63"),
        (lambda it: it.with_columns(forecast=pl.lit("up")), 'forecast is "up", which is not a'),
        (lambda it: it.with_columns(forecast=np.nan), "every forecast in the frame is empty"),
        (
            lambda it: it.drop("target_name").with_columns(price=101.5),
            "Say what it forecasts with --target",
        ),
        (lambda it: it.with_columns(target_name=pl.lit("close_size")), "which no close_size is"),
    ],
)
def test_forecasts_that_cannot_be_matched_are_refused(later, forecasts, change, message):
    with pytest.raises(tr.InputError, match=message):
        tr.evaluate_auction(later, forecasts=change(forecasts))


def test_forecasts_in_another_unit_get_a_warning(later, forecasts):
    with pytest.warns(tr.DataWarning, match="times the size of the outcomes"):
        tr.evaluate_auction(later, forecasts=forecasts.with_columns(pl.col("forecast") / 1e4))


def test_a_stock_that_the_data_lacks_is_named(later, forecasts):
    with pytest.warns(tr.DataWarning, match="1 stocks that the frame lacks, such as 3"):
        result = tr.evaluate_auction(later.filter(pl.col("stock_id") != 3), forecasts=forecasts)
    assert result["rows"] == 11 * 3 * 55


def test_an_index_is_used_only_where_outcomes_are_worked_out(later, forecasts):
    with pytest.raises(tr.InputError, match="give no index"):
        tr.evaluate_auction(later, forecasts=forecasts, index={0: 1.0})
    raw = tr.evaluate_auction(later.drop("target"), forecasts=forecasts, index="none")
    wap = pl.col("wap")
    moves = later.select(1e4 * (wap.shift(-6) / wap - 1).over("stock_id", "date_id")).to_series()
    assert raw["zero_mae"] == pytest.approx(moves.abs().mean())


@pytest.mark.parametrize(
    "asked",
    [{"target": "close_price"}, {"target": "mid", "horizon": 30}, {"index": "none"}],
    ids=str,
)
def test_a_frame_of_forecasts_is_scored_on_its_models_own_target(earlier, later, asked):
    model = tr.AuctionForecaster(settings={"trees": 3, "row_networks": 0}, **asked).fit(earlier)
    expected = tr.evaluate_auction(later, model=model)
    result = tr.evaluate_auction(later, forecasts=model.predict_frame(later))
    for name in ("target", "horizon", "rows", "mae", "gain"):
        assert result[name] == pytest.approx(expected[name], abs=1e-5)


def test_one_target_can_be_chosen_from_a_record_of_several(later):
    record = later.with_columns(
        forecast_move=1.0,
        target_name_move=pl.lit("mid"),
        forecast_size="matched_size",
        target_name_size=pl.lit("close_size"),
    )
    with pytest.raises(tr.InputError, match="cannot be compared"):
        tr.evaluate_auction(later, forecasts=record)
    result = tr.evaluate_auction(later, forecasts=record, target="close_size")
    assert result["mae"] == pytest.approx(
        np.log(later["cross_size"] / later["matched_size"]).abs().mean()
    )
