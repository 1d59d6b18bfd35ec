import copy

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import ExtraTreeRegressor

import tapereader as tr


def catboost():
    from catboost import CatBoostRegressor

    return CatBoostRegressor(
        20, 0.3, 3, border_count=16, thread_count=1, verbose=False, allow_writing_files=False
    )


@pytest.fixture(scope="module", params=[Ridge, catboost])
def own(request, earlier):
    return tr.AuctionForecaster(estimator=request.param(), settings={"trees": 20}).fit(earlier)


@pytest.fixture(scope="module")
def ridge(earlier):
    return tr.AuctionForecaster(estimator=Ridge(1000), target="mid").fit(earlier)


def live_forecasts(session, rows):
    instants = rows.drop("target").partition_by("date_id", "seconds_in_bucket")
    return np.concatenate([session.update(it) for it in instants])


def test_an_estimator_goes_from_fit_to_report_and_live(own, later, tmp_path):
    result = tr.evaluate_auction(later, model=own)
    result.save_report(tmp_path / "report.html")
    assert result["gain"] > 0
    today = later.filter(date_id=13)
    assert np.array_equal(live_forecasts(own.live(), today), own.predict(today))
    low, high = own.predict_interval(later).T
    assert np.mean((low < later["target"].to_numpy()) & (later["target"].to_numpy() < high)) > 0.7
    assert tr.backtest_auction(later, model=own, policy="timing")["orders"] > 0


def test_loading_asks_for_the_fitted_estimator_and_refuses_another(own, ridge, later, tmp_path):
    own.save(tmp_path / "model")
    loaded = tr.load(tmp_path / "model", estimator=copy.deepcopy(own.estimator_))
    assert np.array_equal(loaded.predict(later), own.predict(later))
    with pytest.raises(tr.InputError, match=r"tr.load\(path, estimator="):
        tr.load(tmp_path / "model")
    for other in (own.estimator, ridge.estimator_):
        with pytest.raises(tr.InputError, match="does not answer as that one did"):
            tr.load(tmp_path / "model", estimator=other)


def test_live_refits_and_a_restart_leave_the_estimator_as_it_was(ridge, later, tmp_path):
    first, second = later.filter(date_id=13), later.filter(date_id=14)
    updated = copy.copy(ridge).update(first)
    assert updated.estimator_ is ridge.estimator_
    assert not np.array_equal(updated.predict(second), ridge.predict(second))
    with ridge.live(refit_every=1, state=tmp_path) as session:
        live_forecasts(session, first)
        session.reveal(first)
    with ridge.live(refit_every=1, state=tmp_path) as session:
        assert np.array_equal(live_forecasts(session, second), updated.predict(second))


def test_a_linear_estimator_is_explained_in_full(ridge, later):
    ridge = clone(ridge).set_params(settings={"centre": False}).fit(later)
    result = ridge.explain(later, stock=3, day=14, second=400)
    assert abs(result["rest"]) < 1e-4 * abs(result["forecast"]) + 1e-4
    assert sum(it["share"] for it in ridge.explain()["importance"]) == pytest.approx(1)
    assert ridge.describe()["estimator"] == "Ridge"


def test_folds_train_copies_which_the_seed_decides(earlier):
    tree = ExtraTreeRegressor(max_depth=3)
    a, b = (tr.evaluate_auction(earlier, estimator=tree, folds=1) for _ in range(2))
    assert a.tables["scores"].equals(b.tables["scores"])
    assert not hasattr(tree, "tree_") and tree.random_state is None


def test_clones_do_not_share_an_estimator():
    model = tr.AuctionForecaster(estimator=Ridge(1))
    assert clone(model).set_params(estimator__alpha=5).estimator.alpha == 5
    assert model.estimator.alpha == 1


@pytest.mark.parametrize("estimator", [Ridge, "ridge", LogisticRegression()])
def test_what_is_not_a_regressor_is_refused(earlier, estimator):
    with pytest.raises(tr.InputError, match="Give a scikit-learn regressor"):
        tr.AuctionForecaster(estimator=estimator).fit(earlier)
