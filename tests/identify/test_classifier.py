import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn.base import clone, is_classifier
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimators_unfitted

import tapereader as tr
from tapereader.runtime import compute, resources


def test_later_windows_are_named_far_above_chance(classifier, later, truth):
    assert (classifier.predict(later) == truth).mean() == classifier.score(later) > 0.6
    assert np.allclose(classifier.predict_proba(later).sum(axis=1), 1)


def test_default_is_accurate_and_calibrated_on_later_real_windows(real_windows):
    training, later = real_windows
    classifier = tr.StockClassifier().fit(training)
    result = tr.evaluate_identify(later, model=classifier)
    assert result["windows"] == 471
    assert result["accuracy"] > 0.82
    assert result["calibration_error_interval"][0] < 0.06


def test_a_windows_result_does_not_depend_on_the_others(classifier, later):
    alone = classifier.predict_proba(later.slice(700, 100))
    assert np.allclose(alone, classifier.predict_proba(later)[7], atol=1e-5)


def test_column_order_and_labels_do_not_change_a_result(classifier, later):
    changed = later.select(reversed(later.columns)).with_columns(stock=0).drop("date", "time")
    assert np.array_equal(classifier.predict_proba(changed), classifier.predict_proba(later))


@pytest.mark.parametrize("recipe", ["default", "published"])
def test_the_hosts_pytorch_modes_change_nothing_and_are_left_alone(recipe, later, tmp_path):
    def probabilities():
        settings = {"batches": 3, "batch_size": 8, "rounds": 1}
        tr.StockClassifier(recipe, settings, threads=1).fit(
            few, adapt_to=few, save_to=tmp_path / "m"
        )
        return tr.load(tmp_path / "m").predict_proba(few)

    few = later.head(8000)
    expected, before = probabilities(), (torch.get_num_threads(), torch.get_rng_state().tolist())
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            assert np.array_equal(probabilities(), expected)
    finally:
        torch.set_default_dtype(torch.float32)
    assert (torch.get_num_threads(), torch.get_rng_state().tolist()) == before


def test_a_seed_reproduces_a_model_though_its_members_train_side_by_side(later, monkeypatch):
    tiny, few = (
        tr.StockClassifier(settings={"batches": 4, "members": 2, "width": 8}),
        later.head(8000),
    )
    expected = tiny.fit(few).predict_proba(few)
    other = clone(tiny).set_params(seed=1).fit(few)
    assert not np.allclose(other.predict_proba(few), expected, atol=1e-3)
    assert is_classifier(other)
    monkeypatch.setattr(compute, "task_cores", lambda: 2)
    assert np.array_equal(clone(tiny).fit(few).predict_proba(few), expected)


@pytest.mark.parametrize("recipe", ["default", "published"])
def test_a_saved_model_answers_alike_even_for_new_venues_and_lengths(recipe, earlier, tmp_path):
    settings = {"batch_size": 16, "batches": 3, "members": 2}
    trained = tr.StockClassifier(recipe, settings, seed=4).fit(
        earlier.head(8000), save_to=tmp_path / "model"
    )
    loaded = tr.load(tmp_path / "model")
    strange = tr.simulate_events(4, 1, length=7).with_columns(venue=pl.col("venue") * 400_000_000)
    assert np.array_equal(loaded.predict_proba(strange), trained.predict_proba(strange))
    assert np.isfinite(loaded.embed(strange)).all()
    assert loaded.get_params() == trained.get_params()


def test_tickers_and_the_callers_kind_of_frame_come_back(later):
    names = {0: "NA", 1: "0700", 2: "7", 3: "=1+1"}
    named = later.with_columns(pl.col("stock").replace_strict(names)).to_pandas()
    classifier = tr.StockClassifier(settings={"batches": 2}).fit(named)
    table = classifier.predict_table(later.head(100).to_pandas(), top=4)
    assert isinstance(table, pd.DataFrame)
    assert set(table.filter(like="stock").iloc[0]) == set(names.values())


def test_top_and_all_probabilities_agree_with_predict_proba(classifier, later):
    table = classifier.predict_table(later, top=9, probabilities=True)
    probabilities = classifier.predict_proba(later)
    assert np.array_equal(table.select("^p_.*$"), probabilities)
    assert np.array_equal(table.select("^probability.*$"), -np.sort(-probabilities))
    assert np.array_equal(table.select("^stock.*$"), np.argsort(-probabilities))


def test_groups_pool_their_windows(classifier, later):
    desks = later.with_columns(desk=pl.format("desk {}", "stock"))
    pooled = classifier.predict_table(desks, group_by="desk").sort("desk")
    assert pooled.select("windows", "stock").rows() == [(60, stock) for stock in range(4)]
    singly = classifier.predict_table(later, group_by="obs_id")
    assert np.allclose(singly["probability"], classifier.predict_table(later)["probability"])


def test_stocks_never_trained_on_are_more_often_unknown(classifier):
    events = tr.simulate_events(stocks=12, days=2, first_day=8)
    unknown = (classifier.predict_table(events, unknown=True)["stock"] == "unknown").to_numpy()
    new = events["stock"].to_numpy()[::100] >= 4
    assert unknown[~new].mean() < 0.15
    assert unknown[new].mean() > 2 * unknown[~new].mean()


@pytest.mark.filterwarnings("ignore::tapereader.errors.DataWarning")
def test_a_book_far_deeper_than_any_trained_on_is_unknown(classifier, later):
    table = classifier.predict_table(later.with_columns(pl.col("^.*_size$") * 40), unknown=True)
    assert (table["stock"] == "unknown").mean() > 0.9 and table["novelty"].median() > 1


def test_another_origin_warns(classifier, later):
    with pytest.warns(tr.DataWarning, match="trained on simulated data and is given lobster"):
        classifier.predict(later.with_columns(source=pl.lit("lobster")))


def test_two_windows_are_enough_to_train_on():
    events = tr.simulate_events(stocks=2, days=1, per_day=1, length=2)
    classifier = tr.StockClassifier(settings={"batches": 2}).fit(events)
    assert np.isfinite(classifier.predict_proba(events)).all()


def test_training_that_cannot_fit_is_refused_with_its_size(earlier, monkeypatch):
    monkeypatch.setattr(resources, "total_memory", lambda: 5e8)
    with pytest.raises(tr.InputError, match=r"Training on 640 windows needs about 0\.8 GB"):
        tr.StockClassifier().fit(earlier)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c, e: clone(c).fit(e.drop("stock")), "no stock column"),
        (lambda c, e: clone(c).fit(e.filter(stock=1)), "needs from 2"),
        (lambda c, e: clone(c).fit(e, mix="equal"), "none are given"),
        (lambda c, e: clone(c).fit(e, adapt_to=e.head(50)), "one length"),
        (lambda c, e: clone(c).predict(e), "not fitted"),
        (lambda c, e: c.predict_table(e, group_by="dates"), 'Did you mean "date"'),
        (lambda c, e: c.predict_table(e, top=2, submission=True), "only obs_id"),
        (lambda c, e: c.predict_table(e, match=True), "needs group-by"),
        (lambda c, e: c.predict_table(e, group_by="obs_id", match=True), "at most 4"),
        (lambda c, e: clone(c).set_params(checks="warning").fit(e), 'Did you mean "warn"'),
        (lambda c, e: c.predict_table(e, top=0), "at least 1"),
    ],
)
def test_bad_requests_are_named(classifier, later, call, message):
    with pytest.raises(tr.InputError, match=message):
        call(classifier, later)


def test_what_was_fitted_is_saved_whatever_is_set_afterwards(classifier, later, tmp_path):
    changed = copy.copy(classifier).set_params(recipe="published", seed=9, settings__members=3)
    changed.save(tmp_path / "model")
    assert tr.load(tmp_path / "model", threads=1).get_params() == classifier.get_params()
    assert "The default recipe" in tr.evaluate_identify(later, model=changed).headline


def test_answers_can_be_joined_back_where_days_repeat_ids(classifier, later):
    repeating = later.with_columns(pl.col("obs_id") % 80)
    table = classifier.predict_table(repeating.drop("stock").to_pandas())
    joined = table.merge(
        repeating.to_pandas(), on=["obs_id", "date", "time"], suffixes=("", "_true")
    )
    assert (len(table), len(joined)) == (240, 24_000)
    assert (joined["stock"] == joined["stock_true"]).mean() == classifier.score(later)
    with pytest.raises(tr.InputError, match="repeats an obs_id"):
        classifier.predict_table(repeating, submission=True)


def test_labels_that_differ_from_the_models_only_in_case_are_refused(later):
    named = later.with_columns(pl.format("T{}", "stock").alias("stock"))
    classifier = tr.StockClassifier(settings={"batches": 2}).fit(named)
    with pytest.raises(tr.InputError, match='"T0" and "t0" differ only in letter case'):
        classifier.score(named.with_columns(pl.col("stock").str.to_lowercase()))


def test_scikit_learns_searches_and_ensembles_take_it(later, truth):
    windows, tiny = tr.read_windows(later), tr.StockClassifier(settings={"width": 8})
    search = GridSearchCV(tiny, {"settings__batches": [1, 30]}, cv=2).fit(windows, truth)
    assert search.best_params_ == {"settings__batches": 30}
    vote = VotingClassifier([("only", search.best_estimator_)], voting="soft").fit(windows, truth)
    assert np.array_equal(vote.predict(windows), search.predict(windows))


def test_probabilities_soften_with_the_days_from_training_until_an_update(classifier, later):
    def log_odds(model, day):
        probabilities = model.predict_proba(later.head(100).with_columns(date=day))[0]
        return np.log(probabilities[0] / probabilities[1])

    fresh = log_odds(classifier, 8)
    # Training ends on day 7, so the root of the weeks since is 1.5 near day 23, and 2 from day 35.
    ratios = [fresh / log_odds(classifier, day) for day in (13, 23, 40, 400, -400)]
    assert ratios == pytest.approx([1, 1.5, 2, 2, 2], abs=0.02)
    updated = copy.copy(classifier).update(later.with_columns(date=399))
    assert log_odds(updated, 400) == log_odds(updated, 8)


def test_the_converters_times_and_prices_change_no_answer(classifier, later, tmp_path):
    timed = later.with_columns(event_time=pl.col("time") + pl.int_range(pl.len()), base_price=9.5)
    later.filter(date=8).write_parquet(tmp_path / "8.parquet")
    timed.filter(pl.col("date") > 8).write_csv(tmp_path / "9.csv")
    assert np.allclose(classifier.predict_proba(tmp_path), classifier.predict_proba(later))


def test_embeddings_feed_a_pipeline_and_come_as_the_frame_asked_for(classifier, later, truth):
    assert np.array_equal(classifier.transform(later), classifier.embed(later))
    tiny = tr.StockClassifier(settings={"batches": 20, "width": 8})
    pipeline = make_pipeline(clone(tiny.set_output(transform="pandas")), LogisticRegression())
    assert pipeline.fit(later.to_pandas(), truth).score(later.to_pandas(), truth) > 0.5
    frame = pipeline[0].transform(later)
    assert isinstance(frame, pd.DataFrame)
    assert (frame.shape, frame.columns[-1]) == ((240, 96), "e95")


def test_an_unfitted_classifier_raises_scikit_learns_error():
    check_estimators_unfitted("StockClassifier", tr.StockClassifier())
