import json
import os
import shutil
import subprocess
import sys
import time

import polars as pl
import pytest

import tapereader as tr
from tapereader.runtime import compute

QUICK = ["--set", "batches=30", "--set", "width=16"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """CFM's four files, a dated table, and a model of the first two."""
    folder = tmp_path_factory.mktemp("identify")
    events = tr.simulate_events(stocks=3, days=8).drop("source")
    events.write_parquet(folder / "dated.parquet")
    for name, part in [("train", pl.col("date") < 6), ("test", pl.col("date") >= 6)]:
        rows = events.filter(part)
        rows.drop("stock", "date", "time").write_csv(folder / f"X_{name}.csv")
        rows[::100].select("obs_id", eqt_code_cat="stock").write_csv(folder / f"y_{name}.csv")
    classifier = tr.StockClassifier(settings={"batches": 30, "width": 16}, threads=1)
    classifier.fit(folder / "X_train.csv", folder / "y_train.csv", save_to=folder / "model")
    return folder


@pytest.fixture
def identify(run, files, tmp_path, monkeypatch):
    monkeypatch.chdir(files)
    monkeypatch.setattr(compute, "task_cores", lambda: 1)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return lambda words, *more: run("identify", *words.split(), *more)


def test_train_predict_and_evaluate_agree_with_python(identify, tmp_path):
    model, out = tmp_path / "model", tmp_path / "submission.csv"
    trained = identify("train X_train.csv --labels y_train.csv --json --model", model, *QUICK)
    assert json.loads(trained.out) == tr.load("model").describe().summary
    predicted = identify("predict X_test.csv --submission --model", model, "--out", out)
    confidence = tr.load("model").predict_proba("X_test.csv").max(axis=1).mean()
    assert f"mean confidence is {confidence:.1%}" in predicted.out
    submission, truth = pl.read_csv(out), pl.read_csv("y_test.csv")
    assert submission.columns == ["obs_id", "eqt_code_cat"]
    assert submission["obs_id"].equals(truth["obs_id"])
    assert submission["eqt_code_cat"].to_list() == tr.load("model").predict("X_test.csv").tolist()
    scored = json.loads(
        identify("evaluate X_test.csv --labels y_test.csv --json --model", model).out
    )
    assert scored["windows"] == 120
    assert scored["accuracy"] == (submission["eqt_code_cat"] == truth["eqt_code_cat"]).mean()
    words = "evaluate X_test.csv --labels y_test.csv --json --model model --model"
    compared = json.loads(identify(words, model, "--forecasts", out).out)
    assert list(compared) == ["model", str(model), str(out)]
    assert {figures["accuracy"] for figures in compared.values()} == {scored["accuracy"]}


@pytest.mark.parametrize(
    ("words", "columns", "rows"),
    [
        ("predict X_test.csv", "obs_id stock probability", 120),
        (
            "predict X_test.csv --top 2 --unknown",
            "obs_id stock probability stock_2 probability_2 novelty",
            120,
        ),
        (
            "predict dated.parquet --probabilities --from 7",
            "obs_id date time stock probability p_0 p_1 p_2",
            60,
        ),
        ("predict dated.parquet --group-by stock", "group windows stock probability", 3),
        (
            "predict dated.parquet --group-by date --from 6 --match",
            "date windows stock probability margin",
            2,
        ),
        ("evaluate dated.parquet", "obs_id date time label fold stock probability", 120),
        (
            "embed dated.parquet --from 6",
            "obs_id date time stock " + " ".join(f"e{n}" for n in range(96)),
            120,
        ),
    ],
)
def test_written_tables_have_their_columns(identify, tmp_path, words, columns, rows):
    assert identify(words, "--model", "model", "--out", tmp_path / "out.csv").code == 0
    table = pl.read_csv(tmp_path / "out.csv", infer_schema=False)
    assert (table.columns, len(table)) == (columns.split(), rows)


def test_recipes_are_scored_under_their_names(identify):
    words = "evaluate dated.parquet --recipe default --recipe published --adapt --json"
    figures = json.loads(identify(words, "--set", "batches=2", "--set", "batch_size=8").out)
    assert {name: one["split"] for name, one in figures.items()} == {
        "default": "time",
        "published": "time",
    }


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("profile X_train.csv --labels y_train.csv", "mean_spread"),
        ("similar X_test.csv --labels y_test.csv --model model", "distance_interval"),
        ("evaluate dated.parquet --model model", "Left out 360 windows"),
    ],
)
def test_results_read_at_80_columns(identify, words, expected):
    printed = identify(words).out
    assert expected in " ".join(printed.split())
    assert max(map(len, printed.splitlines())) <= 80


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train X_train.csv --model new", "no stock column"),
        ("train X_train.csv --labels y_test.csv --model new", "no label for window 0"),
        ("train dated.parquet --model new --set batchs=3", 'Did you mean "batches"'),
        ("train dated.parquet --model new --adapt-to X_test.csv --mix 5=1", 'the mix has "5"'),
        ("train dated.parquet --model new --recipe published --set drift=1", "token network"),
        ("train dated.parquet --model .", "would replace the input"),
        ("predict X_test.csv --model model --out X_test.csv", "would replace the input"),
        ("predict X_test.csv --model model --out new.csv --device tpu", 'no device "tpu"'),
        ("evaluate X_train.csv --labels y_train.csv --model model", "trained on all 360"),
        ("evaluate dated.parquet --model model --recipe default", "takes no recipe"),
        ("evaluate dated.parquet --split tim", 'Did you mean "time"'),
    ],
)
def test_bad_input_gets_one_error_and_writes_nothing(identify, files, words, message):
    before = set(files.iterdir())
    outcome = identify(words)
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err
    assert set(files.iterdir()) == before


@pytest.mark.slow
def test_training_resumes_after_a_real_kill(identify, tmp_path):
    words = (
        f"train dated.parquet --model {tmp_path}/model --set batches=80 --set width=8 --threads 1"
    )
    command = [sys.executable, "-m", "tapereader", "identify", *words.split()]
    with subprocess.Popen(command, env=os.environ) as child:
        while child.poll() is None and not list(tmp_path.rglob("*.checkpoint")):
            time.sleep(0.01)
        child.kill()
    assert not (tmp_path / "model").exists()
    assert "resuming from a checkpoint" in identify(words).err
    assert tr.load(tmp_path / "model").classes_.tolist() == [0, 1, 2]
    assert not list(tmp_path.rglob("*.checkpoint"))


def test_an_update_saved_elsewhere_leaves_the_model_as_it_was(identify, tmp_path):
    assert (
        identify("update X_test.csv --labels y_test.csv --model model --out", tmp_path / "new").code
        == 0
    )
    windows = [tr.load(folder).model_.history.windows for folder in ("model", tmp_path / "new")]
    assert windows == [360, 480]


def test_a_nightly_update_may_find_nothing_new_and_can_be_rolled_back(identify, tmp_path):
    model = shutil.copytree("model", tmp_path / "model")
    nights = [identify("update dated.parquet --json --model", model) for _ in range(2)]
    assert [night.code for night in nights] == [0, 0]
    figures = [json.loads(night.out) for night in nights]
    assert [(own["new_windows"], own["model_version"]) for own in figures] == [(120, 2), (0, 2)]
    assert "is now version 1" in identify("rollback --model", model).out
    assert tr.load(model).model_.history.windows == 360


def test_checks_warn_turns_a_refusal_into_a_warning(identify, tmp_path):
    cents = pl.read_csv("X_test.csv").with_columns(pl.col("price", "bid", "ask") * 100)
    cents.write_csv(tmp_path / "cents.csv")
    words = f"predict {tmp_path}/cents.csv --model model --out {tmp_path}/out.csv --checks"
    refused, warned = identify(words, "refuse"), identify(words, "warn")
    assert (refused.code, warned.code) == (2, 0)
    assert "as in cents" in refused.err and "as in cents" in warned.err
