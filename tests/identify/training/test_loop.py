from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

import tapereader as tr
from tapereader.identify.networks.ensemble import Ensemble
from tapereader.identify.networks.registry import build_network
from tapereader.identify.recipes import RECIPES
from tapereader.identify.training import loop
from tapereader.identify.training.augmentation import cropped, drifted
from tapereader.identify.training.encoded import encode_all
from tapereader.identify.training.fitting import planned_batches, recency_weights
from tapereader.io.checkpoints import Checkpoint
from tapereader.runtime.compute import Compute


class Killed(Exception):
    pass


@pytest.fixture
def steps(monkeypatch):
    """Counts batches, checkpoints after each, and dies at `steps.fatal`."""
    step = loop._MemberRun.loss

    def counted(run, batch):
        counted.count += 1
        if counted.count == counted.fatal:
            raise Killed
        return step(run, batch)

    counted.count = counted.fatal = 0
    monkeypatch.setattr(loop._MemberRun, "loss", counted)
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", -1)
    return counted


@pytest.fixture(scope="module")
def few():
    return tr.read_windows(tr.simulate_events(stocks=3, days=4, per_day=5, length=30))


SHORT = {"batches": 10, "batch_size": 8, "members": 2, "width": 8, "catch_up": 0.5}


@pytest.mark.parametrize("fatal", [4, 16, 28])
def test_a_killed_run_resumes_to_the_same_model(few, steps, fatal, tmp_path):
    unbroken = tr.StockClassifier(settings=SHORT, threads=1).fit(few)
    steps.count, steps.fatal = 0, fatal
    with pytest.raises(Killed):
        tr.StockClassifier(settings=SHORT, threads=1).fit(few, checkpoints=tmp_path / "work")
    resumed = tr.StockClassifier(settings=SHORT, threads=1).fit(few, checkpoints=tmp_path / "work")
    assert steps.count == 2 * (10 + 5) + 1
    assert np.array_equal(resumed.predict_proba(few), unbroken.predict_proba(few))
    assert resumed.curve_.equals(unbroken.curve_)
    assert not (tmp_path / "work").exists()


@pytest.mark.parametrize("change", ["data", "damage"])
def test_a_checkpoint_of_other_data_or_a_damaged_one_is_not_used(few, steps, change, tmp_path):
    steps.fatal = 8
    with pytest.raises(Killed):
        tr.StockClassifier(settings=SHORT, threads=1).fit(few, checkpoints=tmp_path)
    if change == "data":
        few = tr.simulate_events(stocks=3, days=4, per_day=5, length=30, seed=1)
    else:
        next(tmp_path.iterdir()).write_bytes(b"cut")
    tr.StockClassifier(settings=SHORT, threads=1).fit(few, checkpoints=tmp_path)
    assert steps.count == 8 + 30


def test_a_killed_evaluation_keeps_its_finished_recipes(few, steps, tmp_path):
    settings = {"batches": 4, "batch_size": 8, "catch_up": 0}
    request = {"recipes": ["default", "published"], "settings": settings, "checkpoints": tmp_path}
    steps.fatal = 6
    with pytest.raises(Killed):
        tr.evaluate_identify(few, **request)
    assert list(tr.evaluate_identify(few, **request).summary) == ["default", "published"]
    assert steps.count == 4 + 4 + 1


def test_training_stops_and_goes_back_when_held_out_windows_get_worse(classifier, earlier):
    model, windows = classifier.model_, tr.read_windows(earlier)
    inputs = encode_all(windows, model.units, model.recipe, Compute()).inputs
    stocks, held = windows.labels.astype(np.int64), np.arange(len(windows)) >= 400
    wrong = np.where(held, stocks, (stocks + 1) % 4)
    plan = loop.TrainingStage(
        "unlearning", model.recipe, model.config, inputs, wrong, ~held, 100, 0
    )
    plan = replace(plan, rate_share=0.1, validation=np.flatnonzero(held))
    members, curve = loop.train(plan, model.members, Compute(), Checkpoint())
    first = np.array([row[2:] for row in curve if row[1] == 0])
    assert first[-1, 0] < 100
    kept = Ensemble(model.config, members[:1], Compute())(inputs[held])[0]
    assert np.mean(kept.argmax(axis=1) == stocks[held]) == first[first[:, 2].argmin(), 3]


def test_training_grows_more_slowly_than_the_data():
    sizes = [(500, 3), (160_800, 24), (1_000_000, 500)]
    small, contest, large = (planned_batches(RECIPES["default"], *size) for size in sizes)
    assert 100 < small < contest < large < 6 * contest
    assert planned_batches(RECIPES["published"], 500, 3) == 10_000


@pytest.mark.slow
def test_members_trained_on_a_cluster_match_local_ones(earlier, later):
    distributed = pytest.importorskip("distributed")
    local = tr.StockClassifier(settings=SHORT, threads=1).fit(earlier)
    with distributed.Client(processes=False, n_workers=2, dashboard_address=None) as client:
        shared = tr.StockClassifier(settings=SHORT, threads=1, cluster=client).fit(earlier)
    assert np.allclose(shared.predict_proba(later), local.predict_proba(later), atol=1e-4)


def test_recent_windows_are_favoured_but_each_stock_keeps_its_share(earlier):
    windows = tr.read_windows(earlier.filter((pl.col("stock") > 0) | (pl.col("date") < 2)))
    stocks = windows.labels.astype(np.int64)
    weights = recency_weights(windows, stocks, RECIPES["default"])
    assert np.allclose(np.bincount(stocks, weights), [40, 160, 160, 160])
    assert (np.diff(weights[stocks == 1]) > 0).all()
    assert (recency_weights(windows, stocks, RECIPES["published"]) == 1).all()


@pytest.mark.parametrize("recipe", RECIPES.values())
def test_networks_keep_every_tensor_on_a_device_other_than_the_cpu(recipe, monkeypatch):
    # The meta device has shapes but no numbers, and no autocast to switch off.
    monkeypatch.setattr(torch, "autocast", lambda *arguments, **options: nullcontext())
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *arguments: False)
    inputs = torch.from_numpy(np.zeros((5, 20, recipe.encoding.columns), recipe.encoding.dtype)).to(
        "meta"
    )
    batch = cropped(inputs, torch.arange(3), 0.5, torch.Generator())
    batch = drifted(batch, recipe.drift, torch.Generator()) if recipe.drift else batch
    logits, _ = build_network(recipe.config(venues=6, stocks=4)).to("meta")(batch)
    assert (logits.device.type, logits.shape) == ("meta", (3, 4))
