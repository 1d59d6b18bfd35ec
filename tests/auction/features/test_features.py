import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tapereader as tr
from benchmarks.plain.default_features import pandas_default_features
from benchmarks.plain.features import pandas_features, pandas_statistics
from benchmarks.plain.polars_features import polars_features


def assert_equals_pandas(frame, weights):
    ours = tr.auction_features(frame, "published", fit_on=frame, index=weights.to_dict())
    frame = frame.replace({name: {0: np.nan} for name in ("wap", "ask_price", "reference_price")})
    plain = pandas_features(frame, weights / weights.sum(), pandas_statistics(frame))
    assert sorted(ours.columns) == sorted(plain.columns) and ours.shape[1] == 183
    for name in ours.columns:
        # A moment of nearly equal prices is itself a difference of rounding-sized terms.
        near_zero = 1e-6 if name.endswith(("skew", "kurt")) else 1e-15
        np.testing.assert_allclose(ours[name], plain[name], 2e-7, near_zero, err_msg=name)


def published(frame):
    return tr.auction_features(frame, "published", fit_on=frame)


def test_real_days_equal_pandas(shared):
    weights = pd.read_csv(shared / "optiver/weights.csv", index_col="stock_id")["weight"]
    assert_equals_pandas(pd.read_csv(shared / "optiver/whole_days.csv.gz"), weights)


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_rows_with_gaps_zeros_and_empty_values_equal_pandas(later, seed):
    random = np.random.default_rng(seed)
    frame = later.to_pandas().sample(frac=0.8, random_state=seed)
    for name in ("bid_size", "imbalance_size", "wap", "ask_price", "reference_price"):
        frame.loc[random.random(len(frame)) < 0.05, name] = np.nan
        frame.loc[random.random(len(frame)) < 0.03, name] = 0.0
    assert_equals_pandas(frame, pd.Series(np.arange(1.0, 13)))


def test_the_polars_baseline_computes_the_same_features(later):
    weights = pl.DataFrame({"stock_id": range(12), "weight": 1 / 12})
    ours = tr.auction_features(
        later.sort("date_id", "stock_id"), "published", fit_on=later, index=weights
    )
    plain = polars_features(later, weights)
    for name in ours.columns:
        np.testing.assert_allclose(ours[name], plain[name], 1e-6, 1e-6, err_msg=name)


def test_versions_0_and_1_have_147_features(later):
    assert (
        tr.auction_features(later, "published", fit_on=later, settings={"version": 0}).width == 147
    )


def test_lags_go_by_the_clock_when_a_stock_misses_an_instant(later):
    day = later.filter(date_id=13, stock_id=0).filter(pl.col("seconds_in_bucket") != 120)
    at_130 = published(day).filter(seconds_in_bucket=130)
    assert np.isnan(at_130["wap_shift_1"][0])
    assert at_130["wap_shift_2"][0] == np.float32(day.filter(seconds_in_bucket=110)["wap"][0])


def test_a_triple_whose_lower_two_tie_is_empty(later):
    row = later.head(1).with_columns(
        ask_price=1.000026, bid_price=0.999812, reference_price=0.999812
    )
    assert np.isnan(published(row)["ask_price_bid_price_reference_price_imb2"][0])


def test_a_rolling_value_is_exact_again_once_an_outlier_has_left(later):
    day = later.filter(date_id=13, stock_id=0)
    spiked = day.with_columns(day["wap"].clone().scatter(3, 1e15))
    clean, after = (tr.auction_features(it)["wap_volatility"].to_numpy() for it in (day, spiked))
    assert after[10] > 1e12 and (after[22:] == clean[22:]).all()


def test_dates_give_the_calendar_weekday_and_day_of_month(later):
    features = published(later.head(12).with_columns(date_id=dt.date(2024, 2, 29)))
    assert features.select("dow", "dom").row(0) == (3, 29)


def assert_default_equals_pandas(frame, weights):
    ours = tr.auction_features(frame, index=weights.to_dict())
    plain = pandas_default_features(frame, weights)
    assert sorted(ours.columns) == sorted(plain.columns)
    for name in ours.columns:
        np.testing.assert_allclose(ours[name], plain[name], 1e-6, 1e-7, err_msg=name)


def test_every_default_feature_equals_pandas_through_gaps_and_zeros():
    random = np.random.default_rng(0)
    frame = tr.simulate_auction(stocks=5, days=23).to_pandas().sample(frac=0.9, random_state=0)
    for name in ("bid_size", "matched_size", "imbalance_size", "wap", "reference_price"):
        frame.loc[random.random(len(frame)) < 0.03, name] = np.nan
    frame.loc[random.random(len(frame)) < 0.03, ["bid_size", "ask_size", "matched_size"]] = 0.0
    assert_default_equals_pandas(frame, pd.Series(np.arange(1.0, 6)))


def test_every_default_feature_equals_pandas_on_real_days(shared):
    weights = pd.read_csv(shared / "optiver/weights.csv", index_col="stock_id")["weight"]
    frame = pd.read_csv(shared / "optiver/whole_days.csv.gz").query("date_id >= 478")
    assert_default_equals_pandas(frame, weights)


def test_directional_features_flip_in_the_mirror_and_even_ones_do_not(default, later):
    later = later.drop("opening_wap")  # as only today's prices are turned
    prices = {
        name: 2 - pl.col(name) for name in ("wap", "reference_price", "near_price", "far_price")
    }
    mirrored = later.with_columns(
        **prices,
        bid_price=2 - pl.col("ask_price"),
        ask_price=2 - pl.col("bid_price"),
        bid_size="ask_size",
        ask_size="bid_size",
        imbalance_buy_sell_flag=-pl.col("imbalance_buy_sell_flag"),
    )
    weights = default.index_weights_
    straight, turned = (tr.auction_features(it, index=weights) for it in (later, mirrored))
    for name, flips in zip(straight.columns, default.model_.space.directional, strict=True):
        np.testing.assert_allclose(
            turned[name], straight[name] * (-1 if flips else 1), 1e-4, 1e-4, err_msg=name
        )


@given(second=st.integers(0, 53), recipe=st.sampled_from(["default", "published"]))
def test_no_feature_changes_when_later_rows_are_removed(later, second, recipe):
    maker = tr.AuctionFeatures(recipe).fit(later)
    kept = later["time_id"] <= 14 * 55 + second
    np.testing.assert_array_equal(
        maker.transform(later.filter(kept)), maker.transform(later).filter(kept)
    )


def test_statistics_come_from_fit_on_alone(earlier, later):
    features = tr.auction_features(later, "published", fit_on=earlier)
    own = earlier.filter(stock_id=0)
    assert features["global_median_size"][0] == np.float32(
        own["bid_size"].median() + own["ask_size"].median()
    )


def test_features_come_back_in_the_callers_kind_and_index(later):
    frame = later.to_pandas().sample(frac=1, random_state=0)
    assert tr.auction_features(frame).index.equals(frame.index)
    assert type(tr.auction_features(later.to_arrow())) is type(later.to_arrow())


def test_blocks_hold_the_same_features(later):
    maker = tr.AuctionFeatures().fit(later)
    keys, features = (pl.concat(parts) for parts in zip(*maker.blocks(later), strict=True))
    assert keys["row_id"].equals(later["row_id"]) and features.equals(maker.transform(later))


def test_features_and_splitters_work_in_a_scikit_learn_pipeline(rows):
    frame = rows.to_pandas()
    pipeline = make_pipeline(tr.AuctionFeatures(), SimpleImputer(), StandardScaler(), Ridge(1e4))
    scores = cross_val_score(pipeline, frame, frame["target"], cv=tr.WalkForward(2), scoring="r2")
    assert len(scores) == 2 and (scores > 0.02).all()
