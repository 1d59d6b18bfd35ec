"""The auction's estimators among scikit-learn's tools and pandas' frames."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.ensemble import VotingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimators_unfitted

import tapereader as tr

QUICK = {"trees": 3, "epochs": 0.2}


def test_a_voting_regressor_averages_forecasters(earlier, later):
    rows, members = (
        earlier.to_pandas(),
        [tr.AuctionForecaster(settings=QUICK, seed=n) for n in (0, 1)],
    )
    voter = VotingRegressor(list(zip("ab", members, strict=True)))
    forecasts = voter.fit(rows.drop(columns="target"), rows["target"]).predict(later.to_pandas())
    np.testing.assert_allclose(forecasts, sum(it.fit(earlier).predict(later) for it in members) / 2)


def test_a_grid_searches_one_setting(earlier):
    grid = {"settings__leaves": [2, 5]}
    search = GridSearchCV(tr.AuctionForecaster(settings=QUICK), grid, cv=tr.WalkForward(1))
    best = search.fit(earlier.to_pandas()).best_estimator_
    assert best.settings == QUICK | {"leaves": search.best_params_["settings__leaves"]}
    assert len(set(search.cv_results_["mean_test_score"])) == 2


def test_set_output_chooses_the_kind_of_frame(earlier):
    features = tr.AuctionFeatures().set_output(transform="pandas").fit_transform(earlier)
    assert isinstance(features, pd.DataFrame) and "quote_lean" in features


def test_answers_keep_a_pandas_index(default, later):
    rows = later.to_pandas().sample(frac=1, random_state=0).rename(lambda n: 7 * n + 3)
    rows["forecast"] = default.predict_frame(rows)["forecast"]
    np.testing.assert_array_equal(rows["forecast"], default.predict(rows))


def test_targets_in_another_order_are_joined_by_index_or_refused(default, earlier, later):
    rows = earlier.to_pandas().rename(lambda n: n + 5)
    model = clone(default).fit(rows, rows["target"].sort_values())
    np.testing.assert_array_equal(model.predict(later), default.predict(later))
    with pytest.raises(tr.InputError, match=r"Pass y\.loc"):
        model.fit(earlier.to_pandas()[::-1], earlier.to_pandas()["target"])


def test_an_infinite_value_of_the_users_is_empty(earlier):
    rows = earlier.with_columns(mine=1 / pl.col("seconds_in_bucket"))
    features = tr.auction_features(
        rows, columns=["mine"], function=lambda day: {"made": -1 / day["seconds_in_bucket"]}
    )
    assert np.isnan(features["mine", "made"][0].to_numpy()).all()
    assert features["mine", "made"].row(12) == pytest.approx((0.1, -0.1))


def test_features_without_fit_on_take_nothing_from_later_days(rows, earlier):
    whole, early = (tr.auction_features(it) for it in (rows, earlier))
    np.testing.assert_array_equal(whole.head(len(earlier)), early)
    equal = tr.auction_features(earlier, index=dict.fromkeys(range(12), 1))
    np.testing.assert_allclose(early, equal, rtol=1e-6)
    with pytest.raises(tr.InputError, match="with fit_on or --fit-until"):
        tr.auction_features(rows, "published")


def test_an_unfitted_estimator_raises_what_scikit_learn_expects(later):
    check_estimators_unfitted("AuctionForecaster", tr.AuctionForecaster())
    with pytest.raises(NotFittedError, match="not fitted"):
        tr.AuctionFeatures().transform(later)


def test_a_clone_keeps_the_kind_of_output_and_is_not_fitted(later):
    twin = clone(tr.AuctionFeatures().set_output(transform="pandas").fit(later))
    assert not hasattr(twin, "space_")
    assert isinstance(twin.fit_transform(later), pd.DataFrame)
