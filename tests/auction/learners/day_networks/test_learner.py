import pickle

import pytest
import torch

import tapereader as tr
from tapereader.runtime.compute import Compute


def test_a_worker_puts_the_weights_on_its_own_device(models, later, monkeypatch):
    """The client has no GPU, and has already forecast. PyTorch's `meta` is the worker's GPU."""
    model, block = models["ensemble"].model_, tr.read_snapshots(later.head(24)).block()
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
    received = pickle.loads(sent)
    with pytest.raises(Reached) as reached:
        received.predict(block, features)
    assert reached.value.args == ("meta", "meta")
