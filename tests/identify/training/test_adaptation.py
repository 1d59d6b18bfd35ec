import warnings
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone

import tapereader as tr
from tapereader.identify.features.encoding import TOKENS
from tapereader.identify.features.tokens import Token
from tapereader.identify.training.adaptation import smoothed
from tapereader.identify.training.mix import balanced, read_mix


def test_adapting_recovers_accuracy_lost_to_drift_without_reading_labels():
    earlier = tr.simulate_events(stocks=6, days=30)
    later = tr.simulate_events(stocks=6, days=20, first_day=75)
    classifier = tr.StockClassifier(settings={"batches": 400, "members": 1, "width": 24})
    before = classifier.fit(earlier).score(later)
    mislabelled = later.with_columns((pl.col("stock") + 1) % 6)
    assert 1 - classifier.fit(earlier, adapt_to=mislabelled).score(later) < 0.8 * (1 - before)


def test_only_a_stated_mix_moves_the_shares(earlier, later, quick):
    def share_of_stock_0(**how):
        classifier = tr.StockClassifier(settings=quick | {"members": 1, "batches": 150})
        return np.mean(classifier.fit(earlier, adapt_to=lopsided, **how).predict(lopsided) == 0)

    lopsided = later.filter((pl.col("stock") == 0) | (pl.col("obs_id") % 10 == 0))
    unstated = share_of_stock_0()
    assert unstated == pytest.approx((lopsided["stock"] == 0).mean(), abs=0.1)
    assert share_of_stock_0(mix="equal") < unstated - 0.1


def test_balancing_reaches_the_shares():
    probabilities = np.random.default_rng(0).dirichlet([5, 1, 1], 200)
    result = balanced(probabilities, np.array([0.2, 0.8, 0.0]))
    assert np.allclose(result.mean(axis=0), [0.2, 0.8, 0])
    assert np.allclose(result.sum(axis=1), 1)


def test_a_window_takes_its_neighbours_stock():
    embeddings = np.repeat(np.eye(2, dtype=np.float32), 6, axis=0)
    probabilities = np.repeat(np.eye(2), 6, axis=0)
    probabilities[0] = 0.1, 0.9
    assert smoothed(probabilities, embeddings, 4).argmax(axis=1).tolist() == [0] * 6 + [1] * 6


@pytest.mark.parametrize("mix", ["even", "A=1,B=x", "A=-1,B=2", "A=0", "Z=1", {}])
def test_a_bad_mix_is_refused(mix):
    with pytest.raises(tr.InputError, match="the mix"):
        read_mix(mix, ["A", "B"])


def deepened(events):
    return events.with_columns(pl.col("bid_size", "ask_size") * 4)


def test_a_shift_of_every_queue_is_found_removed_and_saved(earlier, later, quick, tmp_path):
    classifier = tr.StockClassifier(settings=quick | {"members": 1})
    classifier.fit(earlier, adapt_to=deepened(later), save_to=tmp_path / "model")
    loaded = tr.load(tmp_path / "model")
    assert loaded.model_.units.queue_shift == 6  # three steps to a doubling
    with warnings.catch_warnings(action="error"):
        assert loaded.score(deepened(later)) > 0.85
    units, queues = loaded.model_.units, []
    for events, own in ((deepened(later), units), (later, replace(units, queue_shift=0))):
        queues.append(TOKENS(next(tr.read_windows(events).blocks()), own)[..., Token.QUEUE])
    assert np.array_equal(*queues)


def test_adapting_to_one_stock_declines_unless_the_mix_is_stated(earlier, later, classifier):
    alone, fresh = deepened(later.filter(stock=2)), clone(classifier)
    with pytest.warns(tr.DataWarning, match="not adapted.*cannot be told from a change of stock"):
        fresh.fit(earlier, adapt_to=alone)
    assert np.array_equal(fresh.predict_proba(later), classifier.predict_proba(later))
    assert fresh.fit(earlier, adapt_to=alone, mix={2: 1}).score(alone) > 0.95
