"""A real Dask scheduler and two worker processes on loopback, and a local S3 server."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import polars as pl
import pytest
from distributed import Client, get_task_stream

import tapereader as tr
from tapereader.io import files
from tapereader.runtime import compute, resources
from tapereader.tables import day_batches, snapshots

pytestmark = pytest.mark.slow

TREES = {"trees": 10, "leaves": 8}
NETWORKS_AGREE_WITHIN = 1e-3


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def dask(stack, *arguments):
    command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    command += ["--dashboard-address", "127.0.0.1:0"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    stack.callback(process.wait)
    stack.callback(process.kill)
    return process


@pytest.fixture(scope="module")
def cluster():
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:
        dask(stack, "scheduler", "--port", str(port))
        for _ in range(2):
            dask(stack, "worker", address, "--nthreads", "1", "--no-nanny")
        with Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield client


@pytest.fixture(scope="module")
def rows():
    return tr.simulate_auction(stocks=10, days=12, signal=2)


@pytest.fixture
def days(cluster, rows, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "BLOCK_ROWS", 1200)
    cluster.run(lambda: setattr(snapshots, "BLOCK_ROWS", 1200))
    (tmp_path / "days").mkdir()
    for (day,), own in rows.group_by("date_id"):
        own.write_parquet(tmp_path / f"days/{day:02}.parquet")
    return tmp_path / "days"


@contextmanager
def tasks_run(client):
    """Yield a list, which holds the cluster's finished tasks once the block ends."""
    tasks = []
    with get_task_stream(client) as stream:
        yield tasks
    tasks += stream.data


def test_each_item_is_one_task_and_local_work_is_none(cluster):
    for where, expected in ((None, 0), (cluster, 3)):
        with tasks_run(cluster) as tasks:
            assert list(compute.Compute(cluster=where).map(abs, [-1, -2, -3])) == [1, 2, 3]
        assert len(tasks) == expected


@pytest.mark.parametrize(
    "command",
    [
        "auction predict {days} --model {model} --out {model}.csv",
        "auction features {days} --out {model}.csv",
        "auction evaluate {days} --model {model}",
        "auction evaluate {days} --folds 1 --set trees=5 --checkpoints {model}.kept",
    ],
)
def test_a_command_that_is_given_a_cluster_uses_it(cluster, days, run, tmp_path, command):
    model = tmp_path / "model"
    tr.AuctionForecaster(settings=TREES).fit(tr.read_snapshots(days).between(0, 5)).save(model)
    words = command.format(days=days, model=model).split()
    with tasks_run(cluster) as tasks:
        assert run(*words, "--cluster", cluster.scheduler.address).code == 0
    assert tasks


def test_scoring_gives_a_cluster_a_task_for_each_batch_of_days_or_fold(cluster, days):
    table = tr.read_snapshots(days)
    model = tr.AuctionForecaster(settings=TREES).fit(table.between(0, 5))
    assert len(day_batches(table.between(6, 11))) == 3
    # A model takes two tasks for each batch: one summarises its days, and one forecasts them.
    for work, expected in (
        (lambda: tr.evaluate_auction(table, model=model, cluster=cluster), 6),
        (lambda: tr.evaluate_auction(table, {"a": model, "b": model}, cluster=cluster), 12),
        (lambda: tr.backtest_auction(table, model, policy="timing", cluster=cluster), 6),
        (lambda: tr.evaluate_auction(table, folds=2, settings=TREES, cluster=cluster), 2),
    ):
        with tasks_run(cluster) as tasks:
            work()
        assert len(tasks) == expected


def test_identify_trains_and_scores_on_a_cluster(cluster):
    earlier, later = (tr.simulate_events(3, 2, first_day=day) for day in (0, 2))
    classifier = tr.StockClassifier(settings={"batches": 5, "members": 2}, cluster=cluster)
    with tasks_run(cluster) as tasks:
        classifier.fit(earlier)
    assert len(tasks) >= 4  # two members, each trained and then fine-tuned
    with tasks_run(cluster) as tasks:
        scored = tr.evaluate_identify(later, model=classifier, cluster=cluster)
    assert (len(tasks), scored["accuracy"]) == (1, classifier.score(later))
    assert len(classifier.set_params(device="cuda").predict(later)) == 120


def test_features_and_folds_equal_a_local_run(cluster, days, run, tmp_path):
    outputs = []
    for where in ([], ["--cluster", cluster.scheduler.address]):
        assert run("auction", "features", days, "--out", tmp_path / "f.parquet", *where).code == 0
        scored = run(
            *("auction", "evaluate", days, "--json", "--set", "trees=10", "--refit-every", 2),
            *("--folds", 2, "--checkpoints", tmp_path / "kept", *where),
        )
        outputs.append((pl.read_parquet(tmp_path / "f.parquet"), json.loads(scored.out)))
    assert outputs[0][0].equals(outputs[1][0])
    assert outputs[0][1]["default"]["by_day"] == outputs[1][1]["default"]["by_day"]


@pytest.mark.parametrize(
    ("recipe", "settings", "tolerance"),
    [
        ("published", {"validation": "kfold", "folds": 3, "learning_rate": 0.5, "patience": 2}, 0),
        ("ensemble", {"epochs": 1, "width": 12}, NETWORKS_AGREE_WITHIN),
    ],
)
def test_members_and_refits_equal_a_local_run(cluster, days, recipe, settings, tolerance):
    table = tr.read_snapshots(days)
    here, there = (
        tr.AuctionForecaster(recipe, TREES | settings, cluster=where)
        .fit(table.between(0, 8))
        .update(table.between(9, 10))
        .predict(table)
        for where in (None, cluster)
    )
    np.testing.assert_allclose(there, here, rtol=0, atol=tolerance)


def test_identify_equals_a_local_run(cluster):
    events = tr.simulate_events(stocks=3, days=4, per_day=10, length=30)
    here, there = (
        tr.StockClassifier(settings={"batches": 6, "members": 2}, threads=1, cluster=where)
        .fit(events)
        .predict_proba(events)
        for where in (None, cluster)
    )
    np.testing.assert_allclose(there, here, rtol=0, atol=NETWORKS_AGREE_WITHIN)


def test_workers_read_their_own_data(cluster, days):
    table = tr.read_snapshots(days)
    (days / "03.parquet").unlink()
    assert len(table.on_days([3]).block()) == 550
    with pytest.raises(tr.InputError, match=r"03\.parquet does not exist"):
        list(compute.Compute(cluster=cluster).map(tr.Snapshots.block, day_batches(table)))


def test_each_task_gets_only_its_share_of_the_cores(cluster):
    everywhere = resources.available_cores()
    for mapper, tasks in ((compute.Compute(cluster=cluster), 2), (compute.Compute(), everywhere)):
        cores = mapper.map(lambda _: compute.Compute().cores, range(4))
        assert set(cores) == {max(1, everywhere // tasks)}


def test_killing_a_worker_midway_changes_nothing(cluster, days):
    pids, killed = cluster.run(os.getpid), []

    def kill_one_at_work():
        deadline = time.monotonic() + 60
        while not killed and time.monotonic() < deadline:
            for worker in [worker for worker, tasks in cluster.processing().items() if tasks][:1]:
                os.kill(pids[worker], 9)
                killed.append(worker)

    killer = threading.Thread(target=kill_one_at_work)
    killer.start()
    there = tr.evaluate_auction(days, settings=TREES, cluster=cluster)
    killer.join()
    assert killed and len(cluster.nthreads()) == 1
    assert (
        there["default"]["by_day"] == tr.evaluate_auction(days, settings=TREES)["default"]["by_day"]
    )


def test_an_unreachable_cluster_is_a_clear_error(days, run, tmp_path, monkeypatch):
    monkeypatch.setattr("tapereader.runtime.cluster.CONNECT_SECONDS", 0.3)
    address = f"tcp://127.0.0.1:{free_port()}"
    outcome = run("auction", "train", days, "--model", tmp_path / "model", "--cluster", address)
    assert outcome.code == 2 and f"no Dask scheduler answers at {address}" in outcome.err


def test_tables_models_and_forecasts_on_s3(s3, rows, run):
    tr.write_table(rows.filter(pl.col("date_id") < 6), f"{s3}/days/early.parquet")
    tr.write_table(rows.filter(pl.col("date_id") >= 6), f"{s3}/days/late.csv")
    assert (
        run("auction", "train", f"{s3}/days", "--model", f"{s3}/model", "--set", "trees=5").code
        == 0
    )
    assert (
        run(
            "auction", "predict", f"{s3}/days", "--model", f"{s3}/model", "--out", f"{s3}/f.parquet"
        ).code
        == 0
    )
    local = tr.AuctionForecaster(settings={"trees": 5}).fit(rows).predict(rows)
    np.testing.assert_array_equal(
        pl.read_parquet(files.read_bytes(f"{s3}/f.parquet"))["forecast"], local
    )
    assert (
        "does not exist"
        in run("auction", "weights", f"{s3}/absent.csv", "--out", f"{s3}/w.csv").err
    )


def test_work_that_cannot_fit_is_refused_with_its_size(rows, monkeypatch):
    monkeypatch.setattr(resources, "total_memory", lambda: 1e8)
    with pytest.raises(
        tr.InputError, match=r"Training on 6,600 rows needs about 0\.\d GB.*has 0\.1 GB"
    ):
        tr.AuctionForecaster().fit(rows)
