"""The closing price and size: by period, by the clock, and beside what is free."""

from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tapereader as tr
from benchmarks.real import real_table

DAY, SECOND = pl.col("date_id"), pl.col("seconds_in_bucket")
MID = (pl.col("bid_price") + pl.col("ask_price")) / 2


def in_bp(price):
    return 1e4 * (pl.col(price) / MID - 1)


@pytest.fixture(scope="module")
def prices(later):
    """Forecasts that are halfway from the reference price to the close."""
    reference = pl.when(pl.col("stock_id") != 4).then("reference_price")
    rows = later.with_columns(reference, opening_wap=10.0 * (1 + pl.col("stock_id")))
    return rows.with_columns(
        forecast=(in_bp("reference_price").fill_null(0) + in_bp("cross_price")) / 2,
        target_name=pl.lit("close_price"),
    )


@pytest.fixture(scope="module")
def sizes(rows):
    too_large = pl.when(SECOND == 0).then(1.13).when(SECOND < 300).then(1.07).otherwise(1.01)
    forecasts = rows.filter(DAY >= 13).with_columns(forecast=pl.col("cross_size") * too_large)
    return forecasts.with_columns(target_name=pl.lit("close_size"))


def test_the_close_is_scored_against_the_reference_price_before_and_after_the_cutoff(prices):
    result = tr.evaluate_auction(prices, forecasts=prices)
    reference = pl.coalesce("reference_price", MID)
    missed = (pl.col("cross_price") - reference).abs()
    for period, part in (("before_cutoff", SECOND < 300), ("after_cutoff", SECOND >= 300)):
        own, rows = result[period], prices.filter(part)
        in_basis_points, in_cents = rows.select(
            a=(1e4 * missed / MID).mean(), b=(100 * missed * pl.col("opening_wap")).mean()
        ).row(0)
        assert (own["rows"], own["gain"]) == (len(rows), pytest.approx(0.5))
        assert own["baseline_mae"] == pytest.approx(in_basis_points)
        assert own["mae_cents"] == pytest.approx(in_cents / 2)
    assert result.headline.startswith(
        "Forecasting the closing price against the mid before the 15:55 cutoff on 3 days, the "
        "table given is 50.00% better than the reference price"
    )
    assert "cents at 15:50" in result.headline


def test_the_reference_price_itself_gains_nothing(prices):
    same = prices.with_columns(forecast=in_bp("reference_price").fill_null(0))
    result = tr.evaluate_auction(same.drop("opening_wap"), forecasts=same)
    assert result["gain"] == pytest.approx(0, abs=1e-9)
    assert "is no better than the reference price" in result.headline
    assert "% at 15:50" in result.headline


def test_the_size_is_told_in_percent_beside_the_last_20_days_median(rows, sizes):
    result = tr.evaluate_auction(rows, forecasts=sizes, first=13)
    crosses = np.log(rows.to_pandas().pivot_table("cross_size", "date_id", "stock_id"))
    missed = (crosses - crosses.rolling(20, min_periods=1).median().shift()).abs().loc[13:]
    assert result["recent_median_mae"] == pytest.approx(missed.to_numpy().mean())
    assert result["recent_median_gain"] == pytest.approx(1 - result["mae"] / missed.mean(axis=None))
    assert result.headline.startswith(
        "Forecasting the closing size before the 15:55 cutoff on 3 days, the table given is "
        "typically within 13% at 15:50 and 7.0% at 15:54:50. The last 20 days' median is within"
    )
    typical = np.expm1(np.quantile(missed, 0.5, method="lower"))
    assert result["by_second"][0]["recent_median_within"] == pytest.approx(typical, rel=0.01)
    minute = result["by_minute"][1]
    assert (minute["time"], minute["within"]) == ("15:51", pytest.approx(0.07, rel=0.01))


def test_a_median_of_too_few_days_is_not_compared_with(later, sizes):
    result = tr.evaluate_auction(later, forecasts=sizes)
    assert result["recent_median_mae"] is None and "median" not in result.headline
    assert any("no 20-day median" in note for note in result.notes)


def test_days_on_which_every_row_is_after_the_cutoff_say_so(prices):
    dates = pl.lit(date(2018, 6, 1)).dt.add_business_days(DAY.cast(pl.Int32))
    rows = prices.with_columns(date_id=dates)
    result = tr.evaluate_auction(rows, forecasts=rows)
    assert (result["before_cutoff"], result["after_cutoff"]["rows"]) == (None, len(rows))
    assert "after the 15:50 cutoff" in result.headline
    assert result["trading"][0]["orders"] == 0


def test_real_closes_are_scored_against_the_real_reference_price(shared):
    rows = real_table().tail(3000).with_columns(forecast=0.0, target_name=pl.lit("close_price"))
    result = tr.evaluate_auction(rows, forecasts=rows)
    late = rows.filter(SECOND >= 300).to_pandas()
    mid = (late.bid_price + late.ask_price) / 2
    errors = [
        ((late.cross_price - price) / mid).abs().mean() for price in (mid, late.reference_price)
    ]
    assert result["after_cutoff"]["gain"] == pytest.approx(1 - errors[0] / errors[1])
    assert result["after_cutoff"]["gain"] < 0 and not result["stand_in_crosses"]


def test_a_released_model_of_the_close_is_scored_against_the_reference_price_too():
    folder = Path(__file__).parents[2] / "models" / "format-2"
    model, rows = (
        tr.load(folder / "auction-close_price"),
        pl.read_parquet(folder / "auction.parquet"),
    )
    result = tr.evaluate_auction(rows, model=model)
    scored = rows.filter(DAY.is_in([day["day"] for day in result["by_day"]]))
    missed = (in_bp("cross_price") - in_bp("reference_price").fill_null(0)).abs().mean()
    assert result["baseline_mae"] == pytest.approx(scored.select(missed).item())


def test_with_nothing_matched_yet_the_baseline_is_the_recent_median(rows, sizes):
    blind = rows.with_columns(pl.when((DAY < 13) | (SECOND > 0)).then("matched_size"))
    first, second, *_ = tr.evaluate_auction(blind, forecasts=sizes)["by_second"]
    assert first["baseline_mae"] == pytest.approx(first["recent_median_mae"])
    assert second["baseline_mae"] != pytest.approx(second["recent_median_mae"])
