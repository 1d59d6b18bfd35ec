import copy
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge

import tapereader as tr
from tapereader.auction import retraining

DAY = pl.col("date_id")
TINY = {"trees": 4, "row_networks": 0, "tree_models": 1}


def doubled(day):
    return {"doubled": 2 * day["wap"]}


CHOICES = {
    "features": {
        "seed": 7,
        "target": "mid",
        "horizon": 30,
        "index": {stock: stock + 1.0 for stock in range(4)},
        "columns": ["own"],
        "function": doubled,
        "formulas": {"idea": tr.column("wap").change(30)},
        "daily": {"stock_id": [0, 1, 2, 3], "beta": [0.5, 1.0, 1.5, 2.0]},
    },
    "size": {"target": "close_size"},
    "estimator": {"estimator": Ridge(3.0), "index": "none", "target": "target"},
}


@pytest.fixture(scope="module")
def table():
    return tr.simulate_auction(4, 12).with_columns(own=pl.col("bid_size").log())


@pytest.fixture(scope="module")
def first(table):
    return tr.AuctionForecaster(settings=TINY).fit(table.filter(DAY < 5))


def trained_anew(model):
    return [score.day for score in model.model_.scores if score.trained_anew]


@pytest.mark.parametrize("choices", CHOICES.values(), ids=CHOICES)
def test_with_enough_new_a_saved_model_becomes_the_one_trained_anew(table, choices, tmp_path):
    fitted = tr.AuctionForecaster(settings=TINY, **choices).fit(table.filter(DAY < 5))
    fitted.save(tmp_path / "model")
    given = {"function": choices.get("function"), "estimator": fitted.estimator_}
    model, known = tr.load(tmp_path / "model", **given), table.filter(DAY < 10)
    model.update(table.filter(DAY < 7)).save(tmp_path / "model")
    model.update(known).save(tmp_path / "model")
    model, later = (
        tr.load(tmp_path / "model", **given | {"estimator": model.estimator_}),
        table[-440:],
    )
    expected = clone(fitted).fit(known)
    np.testing.assert_array_equal(model.predict_interval(later), expected.predict_interval(later))
    status = model.status()
    assert (model.version_, status["scored_days"], status["kept_versions"]) == (3, 5, [1, 2])
    assert model.describe()["rows"] == expected.describe()["rows"]
    assert tr.rollback(tmp_path / "model") == 2


def test_it_waits_for_a_week_and_a_share_of_new_rows_each_time(first, table, monkeypatch):
    monkeypatch.setattr(retraining, "_FEWEST_NEW_DAYS", 2)
    monkeypatch.setattr(retraining, "_NEW_SHARE", 0.3)
    model = copy.copy(first)
    for day in range(5, 12):
        model.update(table.filter(day >= DAY))
    assert trained_anew(model) == [6, 9]


@pytest.mark.parametrize("lacking", [DAY < 5, DAY < 2, (DAY < 5) & (pl.col("stock_id") < 2)])
def test_without_the_earlier_rows_it_only_refits(first, table, lacking):
    model = copy.copy(first).update(table.filter(~lacking))
    assert (trained_anew(model), model.describe()["rows"]) == ([], len(table))


def test_a_day_that_was_spoilt_after_it_was_learnt_is_not_trained_on(first, table):
    spoilt = table.with_columns(pl.col("target") * pl.when(DAY == 1).then(100).otherwise(1))
    model = copy.copy(first).update(spoilt)
    assert (trained_anew(model), model.describe()["rows"]) == ([11], len(table) - 220)


def test_if_training_is_refused_the_new_days_are_still_learnt(first, table, monkeypatch):
    def refuse(*arguments):
        raise tr.InputError("too little memory.")

    monkeypatch.setattr(retraining, "fit", refuse)
    with pytest.warns(tr.DataWarning, match="could not train anew.*too little memory"):
        model = copy.copy(first).update(table)
    assert (trained_anew(model), model.describe()["days"]) == ([], 12)


def test_scores_against_an_earlier_baseline_raise_no_alarm(first, table):
    model = copy.copy(first).update(table.filter(DAY == 5))
    [score] = model.model_.scores

    def status(earlier_baseline, latest=0.001):
        gains = [0.03, 0.04] * 10 + [latest, 2 * latest] * 5
        scores = [
            replace(score, day=day, error=(1 - gain) * score.baseline_error)
            for day, gain in enumerate(gains)
        ]
        scores[:20] = [replace(old, baseline=earlier_baseline) for old in scores[:20]]
        model.model_ = replace(model.model_, scores=tuple(scores))
        return model.status()

    assert status(score.baseline)["decayed"]
    quiet = status("the mid")
    assert (quiet["decayed"], quiet["scored_days"], quiet["days"]) == (False, 30, 10)
    assert quiet["gain"] == pytest.approx(0.0015)
    assert "another baseline, so train it anew" in status("the mid", latest=-0.01).headline


def test_a_yes_or_no_target_is_scored_by_squared_error(table):
    table = table.with_columns(leans=pl.col("bid_size") > 2 * pl.col("ask_size"))
    model = tr.AuctionForecaster(settings=TINY, target="leans").fit(table.filter(DAY < 5))
    day = table.filter(DAY == 5)
    brier = np.mean((model.predict(day) - day["leans"].to_numpy()) ** 2)
    status = model.update(day).status()
    assert (status["brier"], status["mae"]) == (pytest.approx(brier), None)
