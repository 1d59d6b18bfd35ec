"""A cluster of threads in this process, whose workers come late."""

import threading
import time

import pytest
from distributed import Client, LocalCluster, get_worker

import tapereader as tr
from tapereader.runtime import cluster
from tapereader.runtime.compute import Compute


@pytest.fixture
def empty():
    settings = {"processes": False, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=0, **settings) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


def worker_name(number):
    time.sleep(0.15)
    return number, get_worker().name


@pytest.mark.slow
def test_an_adaptive_cluster_starts_from_no_workers(empty):
    empty.cluster.adapt(minimum=0, maximum=1, interval="50ms")
    assert list(Compute(cluster=empty).map(abs, [-1, -2, -3])) == [1, 2, 3]


@pytest.mark.slow
def test_workers_that_join_later_are_all_used(empty):
    empty.cluster.scale(1)
    threading.Timer(0.3, empty.cluster.scale, [8]).start()
    numbers, names = zip(*Compute(cluster=empty).map(worker_name, range(70)), strict=True)
    assert numbers == tuple(range(70)) and len(set(names)) == 8


@pytest.mark.slow
def test_a_cluster_that_never_gets_a_worker_is_an_error(empty, monkeypatch):
    monkeypatch.setattr(cluster, "SECONDS_WITHOUT_WORKERS", 0.1)
    with pytest.raises(tr.InputError, match="has no workers"):
        list(Compute(cluster=empty).map(abs, [1]))


@pytest.mark.slow
def test_a_client_without_a_gpu_may_name_its_workers_one(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert Compute(device="cuda", cluster="tcp://127.0.0.1:1").torch_device().type == "cpu"
    with pytest.raises(tr.InputError, match='no "cuda" device'):
        Compute(device="cuda").torch_device()
