import copy
import warnings

import numpy as np
import polars as pl
import pytest

import tapereader as tr
from tapereader.identify.features.tokens import QUEUE_LEVELS
from tapereader.identify.training.adaptation import adapt_model, smoothed
from tapereader.identify.training.market_shift import queue_tokens
from tapereader.identify.training.mix import balanced, read_mix
from tapereader.io.checkpoints import Checkpoint
from tapereader.runtime.compute import Compute


@pytest.fixture
def adapted(classifier, earlier):
    """Adapts the shared classifier, which spares training it again."""

    def adapted(later, mix=None):
        shares = None if mix is None else read_mix(mix, classifier.model_.stocks)
        windows, result = map(tr.read_windows, (earlier, later)), copy.copy(classifier)
        result.model_ = adapt_model(classifier.model_, *windows, shares, Compute(1), Checkpoint())
        return result

    return adapted


@pytest.mark.filterwarnings("ignore::tapereader.errors.DataWarning")
def test_adapting_recovers_accuracy_lost_to_drift_without_reading_labels():
    earlier = tr.read_windows(tr.simulate_events(stocks=6, days=30))
    later = tr.read_windows(tr.simulate_events(stocks=6, days=20, first_day=75))
    classifier = tr.StockClassifier(settings={"batches": 300, "width": 16})
    before = classifier.fit(earlier).score(later)
    mislabelled = tr.read_windows(later, (later.labels.astype(int) + 1) % 6)
    arguments = earlier, mislabelled, None, Compute(1), Checkpoint()
    classifier.model_ = adapt_model(classifier.model_, *arguments)
    assert 1 - classifier.score(later) < 0.8 * (1 - before)
    confidence = classifier.predict_proba(later).max(axis=1).mean()
    assert confidence == pytest.approx(classifier.score(later), abs=0.15)


def test_only_a_stated_mix_moves_the_shares(adapted, later):
    lopsided = later.filter((pl.col("stock") == 0) | (pl.col("obs_id") % 10 == 0))
    unstated, stated = (
        np.mean(adapted(lopsided, mix).predict(lopsided) == 0) for mix in (None, "equal")
    )
    assert unstated == pytest.approx((lopsided["stock"] == 0).mean(), abs=0.1)
    assert stated < unstated - 0.1


@pytest.mark.parametrize("mix", [[1, 1, 1, 1], [1, 1, 5, 5], [5, 1, 1, 1], [1, 0, 1, 5]])
@pytest.mark.parametrize("shift", [0, 1, -1])
def test_a_shift_of_queues_is_told_from_a_change_of_mix(mix, shift):
    random, means = np.random.default_rng(0), np.array([1.0, 2.0, 4.0, 7.0])
    stocks, later = np.arange(800) % 4, np.repeat(np.arange(4), 100 * np.array(mix))
    trained, levels = random.normal(means[stocks], 0.3), random.normal(means[later] + shift, 0.3)
    tokens = queue_tokens(trained, stocks, levels, np.full(4, 0.25), is_stated=False)
    assert QUEUE_LEVELS[33] - QUEUE_LEVELS[tokens[33]] == pytest.approx(shift)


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


def test_a_shift_of_every_queue_is_found_removed_and_saved(adapted, later, tmp_path):
    adapted(deepened(later)).save(tmp_path / "model")
    loaded = tr.load(tmp_path / "model")
    assert loaded.model_.units.queue_tokens[30] == 24  # three steps to a doubling
    with warnings.catch_warnings(action="error"):
        assert loaded.score(deepened(later)) > 0.85


def test_adapting_to_one_stock_declines_unless_the_mix_is_stated(adapted, later, classifier):
    alone = deepened(later.filter(stock=2))
    with pytest.warns(tr.DataWarning, match="not adapted.*cannot be told from a change of stock"):
        assert adapted(alone).model_ is classifier.model_
    assert adapted(alone, {2: 1}).score(alone) > 0.95
