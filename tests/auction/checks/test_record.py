import copy
import logging
from functools import partial

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone

import tapereader as tr

SECOND = pl.col("seconds_in_bucket")


def test_days_without_targets_can_be_learnt_later(default, rows):
    early = rows.with_columns(pl.when(pl.col("date_id") < 13).then("target"))
    model = clone(default).fit(early)
    assert model.describe()["last_day"] == "12"
    assert model.update(rows).describe()["rows"] == len(rows)


@pytest.mark.parametrize(
    "half", [SECOND < 270, pl.col("stock_id") < 6, ~SECOND.is_between(100, 200)]
)
def test_the_rest_of_a_day_is_learnt_once(default, later, half, tmp_path):
    day = later.filter(date_id=13)
    copy.copy(default).update(day.with_columns(pl.when(half).then("target"))).save(tmp_path / "m")
    model = tr.load(tmp_path / "m")
    assert model.describe()["rows"] == 13 * 660 + len(day.filter(half))
    assert model.update(day).describe()["rows"] == 14 * 660
    with pytest.raises(tr.InputError, match="already trained on every day"):
        model.update(day)


@pytest.mark.parametrize(
    "disguise",
    [pl.col("stock_id"), pl.col("stock_id") + 50, pl.col(pl.Float64).cast(pl.Float32)],
)
def test_training_rows_under_other_day_numbers_are_known(default, rows, later, disguise):
    renumbered = rows.with_columns(disguise).with_columns(pl.col("date_id") + 1000)
    assert default.unseen_days(renumbered).days.tolist() == [1013, 1014, 1015]
    seen = renumbered.filter(pl.col("date_id") < 1013)
    for use in (default.score, copy.copy(default).update):
        with pytest.raises(tr.InputError, match="already trained on every day"):
            use(seen)


@pytest.mark.parametrize("stocks", [2, 12])
def test_a_thin_stock_with_the_same_sizes_each_day_is_no_copy(rows, stocks):
    sizes = ("bid_size", "ask_size", "matched_size", "imbalance_size")
    thin = rows.filter(pl.col("stock_id") < stocks, pl.col("date_id") < 4).with_columns(
        pl.when(stock_id=0).then(5000.0).otherwise(size).alias(size) for size in sizes
    )
    model = tr.AuctionForecaster(settings={"trees": 2, "row_networks": 0})
    model.fit(thin.filter(pl.col("date_id") < 3))
    assert model.unseen_days(thin).days.tolist() == [3]
    assert model.update(thin).status()["rows"] == 55 * stocks
    assert model.describe()["rows"] == len(thin)


def test_simulated_rows_never_enter_a_real_model(default, later):
    model = copy.copy(default)
    with pytest.raises(tr.InputError, match="is simulated, and the model trained on data that is"):
        model.update(later.with_columns(source=pl.lit("simulated")))
    assert model.version_ == 1


def test_one_days_targets_in_another_unit_are_not_learnt_among_good_days(default, later):
    spoilt = later.with_columns(pl.col("target") * pl.when(date_id=14).then(100).otherwise(1))
    with pytest.warns(tr.DataWarning, match="did not learn day 14: the model learnt from"):
        assert copy.copy(default).update(spoilt).model_.days[-2:] == (13, 15)


@pytest.mark.parametrize(("column", "wild"), [("target", 1e9), ("wap", 150.0), ("bid_size", 1e20)])
def test_one_wild_row_moves_no_model(default, earlier, later, column, wild):
    def spoilt(rows):
        return rows.with_columns(rows[column].clone().scatter(400, wild))

    fitted = clone(default).fit(spoilt(earlier))
    assert fitted.index_source_ == "regression"
    assert fitted.score(later) == pytest.approx(default.score(later), abs=0.01)
    new, last = later.filter(pl.col("date_id") < 15), later.filter(date_id=15)
    clean, wilder = (copy.copy(default).update(days) for days in (new, spoilt(new)))
    assert wilder.score(last) == pytest.approx(clean.score(last), abs=0.003)
    for pair in ((default, fitted), (clean, wilder)):
        one, other = (np.ptp(model.predict_interval(last), axis=1).mean() for model in pair)
        assert other == pytest.approx(one, rel=0.1)  # seeds alone differ by 5%


def test_of_two_updates_at_once_the_second_is_refused(default, later, tmp_path):
    copy.copy(default).save(tmp_path / "model")
    one, other = tr.load(tmp_path / "model"), tr.load(tmp_path / "model")
    one.update(later.filter(date_id=13)).save(tmp_path / "model")
    with pytest.raises(tr.InputError, match="changed"):
        other.update(later.filter(date_id=14)).save(tmp_path / "model")
    one.update(later.filter(date_id=14)).save(tmp_path / "model")
    assert tr.load(tmp_path / "model").describe()["days"] == 15


def test_what_was_fitted_is_saved_whatever_the_parameters_say_since(default, later, tmp_path):
    copy.copy(default).set_params(recipe="published", seed=9).save(tmp_path / "model")
    assert tr.load(tmp_path / "model").identity == {"recipe": "default", "seed": 0}


def scaled(day, factor):
    return {"scaled": day["wap"] * factor}


def test_another_partial_is_refused_on_loading(earlier, tmp_path):
    function = partial(scaled, factor=2)
    tr.AuctionForecaster(settings={"trees": 2}, function=function).fit(earlier).save(tmp_path / "m")
    assert tr.load(tmp_path / "m", partial(scaled, factor=2)).feature_names_[-1] == "scaled"
    with pytest.raises(tr.InputError, match=r"factor=2\), and is given partial\(scaled, factor=3"):
        tr.load(tmp_path / "m", partial(scaled, factor=3))


def test_targets_made_from_wap_are_noted(default, earlier, caplog):
    with caplog.at_level(logging.INFO, "tapereader"):
        clone(default).fit(earlier.drop("target"))
    assert "has no column target, so moves come from its prices" in caplog.text
