import copy
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tapereader as tr
from tapereader.io.versions import kept_versions, rollback

pytestmark = pytest.mark.filterwarnings("ignore::tapereader.errors.DataWarning")


@pytest.fixture
def mine(classifier):
    return copy.copy(classifier)


def test_new_days_win_back_accuracy_lost_to_drift(mine):
    new, later = (tr.simulate_events(4, days, first_day=day) for days, day in [(6, 200), (2, 206)])
    before = mine.score(later)
    assert 1 - mine.update(new).score(later) < 0.5 * (1 - before)
    with pytest.raises(tr.InputError, match="trained on all 480"):
        tr.evaluate_identify(new, model=mine)
    assert tr.evaluate_identify(later, model=mine).tables["over_time"]["since_training"].max() < 2


def test_a_new_stock_alone_is_learnt_and_the_others_are_kept(mine, later, tmp_path):
    events = tr.simulate_events(5, 11).filter(stock=4).with_columns(stock=pl.lit("NEW"))
    before = mine.score(later)
    mine.update(events.filter(pl.col("date") < 8)).save(tmp_path / "model")
    loaded = tr.load(tmp_path / "model")
    assert loaded.classes_.tolist() == ["0", "1", "2", "3", "NEW"]
    assert loaded.score(events.filter(pl.col("date") >= 8)) > 0.75
    assert loaded.score(later) > before - 0.07
    assert np.array_equal(loaded.predict_proba(later), mine.predict_proba(later))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda e: e.with_columns(pl.col("price", "bid", "ask") * 100), "as in cents"),
        (lambda e: e.with_columns((pl.col("stock") + 1) % 4), "no better than chance"),
        (lambda e: e.head(50), "one length"),
        (lambda e: e.drop("stock"), "no stock column"),
        (lambda e: tr.simulate_events(stocks=4, days=2), "already learnt from every window"),
    ],
)
def test_a_refused_update_leaves_the_model_as_it_was(classifier, mine, later, change, cause):
    with pytest.raises(tr.InputError, match=cause):
        mine.update(change(later))
    assert mine.model_ is classifier.model_


def test_a_real_model_refuses_simulated_windows(earlier, later):
    real = tr.StockClassifier(settings={"batches": 2}).fit(earlier.drop("source"))
    with pytest.raises(tr.InputError, match="is simulated"):
        real.update(later)


def test_of_two_updates_at_once_the_second_is_refused(mine, later, tmp_path):
    mine.save(tmp_path / "model")
    first, second = (tr.load(tmp_path / "model").update(later.filter(date=day)) for day in (8, 9))
    first.save(tmp_path / "model")
    with pytest.raises(tr.InputError, match="changed by another run"):
        second.save(tmp_path / "model")


@pytest.mark.parametrize("recipe", ["default", "published"])
def test_the_first_releases_models_can_be_updated(recipe, run, tmp_path):
    saved, model = Path(__file__).parents[2] / "models" / "format-1", tmp_path / "model"
    shutil.copytree(saved / f"identify-{recipe}", model)
    tr.simulate_events(4, 1, 10, length=20, first_day=4).write_parquet(tmp_path / "new.parquet")
    done = run("identify", "update", tmp_path / "new.parquet", "--model", model)
    assert "40 windows and 1 new stock" in done.out
    old, updated = tr.load(saved / f"identify-{recipe}"), tr.load(model)
    assert updated.classes_.tolist() == [0, 1, 2, 3]
    new = tr.read_windows(tmp_path / "new.parquet")
    # The new stock is learnt: its windows get more of its probability than the others' do.
    of_new_stock = updated.predict_proba(new)[:, 3]
    assert of_new_stock[new.labels == "3"].mean() > 1.2 * of_new_stock[new.labels != "3"].mean()
    assert updated.score(new) > old.score(new)
    assert updated.predict_table(new, unknown=True)["novelty"].median() < 1
    rollback(model)
    assert np.array_equal(tr.load(model).predict_proba(new), old.predict_proba(new))


def test_saving_an_update_keeps_a_version_that_rollback_restores(mine, later, tmp_path):
    model = tmp_path / "model"
    mine.save(model)
    answers = [mine.predict_proba(later)]
    for day in (8, 9):
        mine.update(later.filter(date=day)).save(model)
        answers.append(mine.predict_proba(later))
    assert (mine.version_, kept_versions(model)) == (3, [1, 2])
    for wanted, version in ((None, 2), (3, 3), (1, 1)):
        assert rollback(model, wanted) == version
        assert np.array_equal(tr.load(model).predict_proba(later), answers[version - 1])
    tr.StockClassifier(settings={"batches": 2}).fit(later, save_to=model)
    assert kept_versions(model) == []
    with pytest.raises(tr.InputError, match="has since been replaced"):
        rollback(model, 2)
