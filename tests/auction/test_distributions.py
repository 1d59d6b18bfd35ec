"""Quantiles, chances and the closing targets, as users get them."""

import datetime as dt
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tapereader as tr
from benchmarks.real import dates, real_table

pytestmark = pytest.mark.filterwarnings("ignore::tapereader.DataWarning")

QUICK = {"trees": 20, "learning_rate": 0.3, "row_networks": 1, "width": 16, "epochs": 2}
IMBALANCE = [
    *("imbalance_size", "imbalance_buy_sell_flag", "matched_size"),
    *("reference_price", "near_price", "far_price"),
]
LEVELS = [0.005, 0.1, 0.499, 0.5, 0.501, 0.9, 0.995]
second = pl.col("seconds_in_bucket")
mid = (pl.col("bid_price") + pl.col("ask_price")) / 2
close = 1e4 * (pl.col("cross_price") / mid - 1)
reference = 1e4 * (pl.col("reference_price") / mid - 1)


def real_days(first, last):
    return real_table().filter(pl.col("date_id").is_between(dates()[first], dates()[last]))


def answered(model, rows, **extras):
    answers = model.predict_frame(rows, **extras)
    return rows.hstack(answers.drop(rows.columns, strict=False))


def emptied(rows, where):
    return rows.with_columns(pl.when(~where).then(pl.col(IMBALANCE)))


@pytest.fixture(scope="module")
def price_model(shared):
    return tr.AuctionForecaster(settings=QUICK, target="close_price").fit(real_days(100, 219))


@pytest.fixture(scope="module")
def size_model(shared):
    return tr.AuctionForecaster(settings=QUICK, target="close_size").fit(real_days(100, 219))


@pytest.fixture(scope="module")
def unseen(shared):
    return real_days(220, 279)


def test_the_real_close_is_forecast_better_than_by_the_reference_price(price_model, unseen):
    rows = answered(price_model, unseen)
    ours, free = (close - pl.col("forecast")).abs().mean(), (close - reference).abs().mean()
    assert rows.group_by(second < 300).agg(is_better=ours < free)["is_better"].all()


def test_a_close_is_forecast_in_whole_cents_or_at_the_reference_price(price_model, unseen):
    rows = answered(price_model, unseen, interval=0.8)
    is_whole = (pl.col("price") - pl.col("price").round(2)).abs() < 1e-9
    assert rows.select((is_whole | ((pl.col("forecast") - reference).abs() < 1e-9)).all()).item()
    low = rows.select(mid * pl.col("opening_wap") * (1 + pl.col("low") / 1e4)).to_series()
    np.testing.assert_allclose(rows["price_low"], low)


def test_the_forecast_is_the_reference_price_where_held_out_days_showed_no_gain(earlier, later):
    """The reference price is the close itself for two minutes, and then far above it."""
    wrong = pl.col("cross_price") + pl.when(second < 120).then(0).otherwise(0.002)
    training, rows = (days.with_columns(reference_price=wrong) for days in (earlier, later))
    model = tr.AuctionForecaster(settings=QUICK, target="close_price").fit(training)
    rows = answered(model, rows).select(second, gap=pl.col("forecast") - reference)
    assert rows.filter(second < 120)["gap"].abs().max() < 1e-9
    assert rows.filter(second >= 120)["gap"].median() < -2


def test_the_chance_of_a_rise_beats_the_share_of_rises(price_model, unseen):
    rows = answered(price_model, unseen, probability=True).filter(second >= 300)
    rose = rows.select(close > 0).to_series().to_numpy()
    assert np.mean((rows["p_up"].to_numpy() - rose) ** 2) < 0.99 * rose.var()
    assert rows["p_up"].is_between(0, 1, "none").all()


@pytest.mark.parametrize("name", ["price_model", "size_model"])
def test_quantiles_never_cross_and_the_median_is_the_forecast(name, unseen, request):
    rows = emptied(unseen.head(7000), second.is_between(0, 20) | second.is_between(200, 330))
    answers = request.getfixturevalue(name).predict_frame(rows, quantiles=LEVELS)
    for lower, higher in pairwise(f"q{100 * level:g}" for level in LEVELS):
        assert (answers[lower] <= answers[higher]).all(ignore_nulls=False)
    np.testing.assert_array_equal(answers["q50"], answers["forecast"])


def test_the_low_decile_of_the_size_holds_for_each_stock_and_comes_in_shares(size_model, unseen):
    rows = answered(size_model, unseen, quantiles=[0.1]).filter(second < 300)
    below = (pl.col("cross_size") < pl.col("q10")).mean()
    # Over 60 days, chance alone moves this share by a point or two.
    assert 0.05 < rows.select(below).item() < 0.15
    assert rows.group_by("stock_id").agg(below=below)["below"].max() < 0.2
    price = rows.select(mid * pl.col("opening_wap")).to_series()
    np.testing.assert_allclose(rows["shares"] * price, rows["forecast"])
    np.testing.assert_allclose(rows["shares_q10"] * price, rows["q10"])


@pytest.mark.parametrize(("first", "last", "error"), [(0, 0, 0.5), (110, 400, 0.25)])
def test_a_size_without_imbalance_fields_is_the_stocks_own_and_says_how_unsure(
    size_model, unseen, first, last, error
):
    is_empty = second.is_between(first, last)
    rows = answered(size_model, emptied(unseen, is_empty), interval=0.8).filter(is_empty)
    assert set(rows["quality"]) == {"missing"}
    assert (rows["forecast"] / rows["cross_size"]).log().abs().mean() < error
    assert (rows["cross_size"] < rows["low"]).mean() < 0.13
    assert 0.72 < rows["cross_size"].is_between(rows["low"], rows["high"]).mean() < 0.95


def test_a_size_is_empty_when_nothing_is_known_of_the_stock(size_model, unseen):
    rows = emptied(unseen.head(12), pl.lit(True)).with_columns(pl.col("stock_id") + "X")
    answers = size_model.predict_frame(rows, 0.8)
    assert answers.select("forecast", "low", "high", "shares").null_count().row(0) == (12,) * 4


def test_the_size_follows_an_auction_of_400_times_the_usual(size_model):
    sizes = pl.col("matched_size", "imbalance_size", "cross_size")
    rows = answered(size_model, real_days(220, 220).with_columns(sizes * 400))
    assert (rows["forecast"] / rows["cross_size"]).is_between(1 / 3, 3).all()
    assert (rows["forecast"] / rows["cross_size"]).median() == pytest.approx(1, abs=0.25)


def test_a_size_model_of_the_last_release_also_forecasts_from_earlier_days():
    stored = Path(__file__).parents[1] / "models" / "format-2"
    rows = tr.read_snapshots(stored / "auction.parquet").to_frame()
    sizes = pl.col("matched_size", "imbalance_size", "bid_size", "ask_size")
    # For three weeks, stock 0's auctions are five times what they were.
    larger = rows.with_columns(sizes * pl.when(stock_id=0).then(5).otherwise(1))
    weeks = [larger.with_columns(date_id=day) for day in range(7, 27)]
    blank = emptied(rows.filter(second == 0), pl.lit(True)).with_columns(date_id=27)
    answers = tr.load(stored / "auction-close_size").predict_frame(pl.concat([*weeks, blank]), 0.8)
    answers, closing = answers.tail(4), larger.filter(second == 540)["matched_size"]
    np.testing.assert_allclose(answers["forecast"], closing, rtol=1e-6)
    assert (answers["high"] / answers["low"]).is_between(2, 5).all()


def test_a_quarterly_expiry_is_expected_to_be_large_before_any_imbalance(size_model):
    def expected(day):
        rows = real_days(220, 220).filter(second == 0).with_columns(date_id=day)
        return size_model.predict(emptied(rows, pl.lit(True)))

    assert np.median(expected(dt.date(2022, 6, 17)) / expected(dt.date(2022, 6, 16))) > 1.5


@pytest.mark.parametrize("name", ["price_model", "size_model"])
def test_live_gives_the_columns_of_batch_through_gaps(name, request):
    model = request.getfixturevalue(name)
    extras = {"quantiles": [0.1, 0.9], "probability": name == "price_model"}
    is_empty = (pl.col("stock_id") < "M") & ((second < 20) | second.is_between(280, 310))
    rows = emptied(real_days(220, 220), is_empty)
    batch = model.predict_frame(rows, **extras)
    with model.live(**extras) as session:
        for instant in rows.partition_by("seconds_in_bucket"):
            session.update(instant)
            expected = batch.filter(second == instant["seconds_in_bucket"][0])
            for column, values in session.columns().items():
                np.testing.assert_array_equal(values, expected[column], column)


@pytest.mark.parametrize("share", [0.5, 0.07, 0.001])
def test_a_yes_or_no_column_is_forecast_as_its_chance(rows, share):
    leans_to_buy = pl.col("bid_size") > pl.col("ask_size")
    chance = pl.when(leans_to_buy).then(1.6 * share).otherwise(0.4 * share)
    draws = pl.Series(np.random.default_rng(0).random(len(rows)))
    rows = rows.with_columns(chance=chance, event=draws < chance)
    model = tr.AuctionForecaster(settings=QUICK, target="event")
    answers = answered(
        model.fit(rows.filter(pl.col("date_id") < 13)), rows.tail(1980), interval=0.9
    )
    assert answers["forecast"].mean() == pytest.approx(answers["chance"].mean(), rel=0.5)
    assert answers["low"].min() >= 0 and answers["high"].max() <= 1
    if share > 0.01:  # a dozen events teach nothing
        error = (answers["forecast"] - answers["chance"]).abs().mean()
        assert error < 0.7 * (answers["chance"] - share).abs().mean()
