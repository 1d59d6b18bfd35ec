import pickle
from pathlib import Path

import pytest
import torch

import tapereader as tr
from tapereader.runtime.compute import Compute

STORED = Path(__file__).parents[3] / "models" / "format-2"


def test_a_worker_puts_the_weights_on_its_own_device(monkeypatch):
    """The client has no GPU, and has already forecast. PyTorch's `meta` is the worker's GPU."""
    model = tr.load(STORED / "auction-ensemble").model_
    block = tr.read_snapshots(STORED / "auction.parquet").block()
    learner, features = model.learners[-1].running_on(Compute(1)), model.space.matrix(block)
    learner.predict(block, features)
    sent = pickle.dumps(learner)  # as Dask sends it

    class Reached(Exception):
        pass

    def report_devices(network, rows):
        raise Reached(network.input.weight.device.type, rows.device.type)

    monkeypatch.setattr(Compute, "torch_device", lambda compute: torch.device("meta"))
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda device: False)
    monkeypatch.setattr(type(learner.members[0]), "scaled", report_devices)
    with pytest.raises(Reached) as reached:
        pickle.loads(sent).predict(block, features)
    assert reached.value.args == ("meta", "meta")
