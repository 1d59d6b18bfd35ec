"""What only a real process shows: imports, signals, pipes, caches and a full disk."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

import tapereader as tr

COMMAND = [sys.executable, "-m", "tapereader"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("process")
    rows = tr.simulate_auction(stocks=8, days=6)
    rows.write_csv(folder / "rows.csv")
    tr.AuctionForecaster(settings={"trees": 10}).fit(rows).save(folder / "model")
    return folder


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=120,
        **options,
    )


def imported(*arguments, **options):
    lines = python("-X", "importtime", *arguments, check=True, **options).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_help_and_import_load_nothing_heavy():
    for arguments in (["-c", "import tapereader"], ["-m", "tapereader", "auction", "--help"]):
        modules = imported(*arguments)
        assert "tapereader" in modules
        assert not modules & {"torch", "lightgbm", "numba", "polars", "numpy", "sklearn"}


def test_a_second_prediction_compiles_nothing_and_needs_no_lightgbm(folder, tmp_path):
    predict = [
        "-m",
        "tapereader",
        "auction",
        "predict",
        "rows.csv",
        "--model",
        "model",
        "--out",
        tmp_path / "f.csv",
    ]
    assert not imported(*predict, cwd=folder) & {"torch", "lightgbm", "sklearn", "pandas"}
    second = python(*predict, cwd=folder, env=os.environ | {"NUMBA_DEBUG_CACHE": "1"}).stdout
    assert "data loaded" in second and "data saved" not in second


def test_naming_stocks_needs_no_pytorch_or_scikit_learn(tmp_path):
    saved = Path(__file__).parents[1] / "models" / "format-1"
    command = ["-m", "tapereader", "identify", "predict", saved / "identify.parquet"]
    command += ["--model", saved / "identify-default", "--device", "cpu"]
    assert not imported(*command, "--out", tmp_path / "names.csv") & {"torch", "sklearn", "pandas"}


def test_two_trainings_into_one_folder_leave_one_whole_model_and_do_not_spin(folder, tmp_path):
    command = [*COMMAND, "auction", "train", folder / "rows.csv", "--model", tmp_path / "model"]
    settings = {k: v for k, v in os.environ.items() if k != "GOMP_SPINCOUNT"}
    settings["OMP_DISPLAY_ENV"] = "verbose"
    runs = [
        subprocess.Popen(
            [*command, "--seed", seed], env=settings, stderr=subprocess.PIPE, text=True
        )
        for seed in "12"
    ]
    for run in runs:
        assert "GOMP_SPINCOUNT = '1000'" in run.communicate(timeout=120)[1] and run.returncode == 0
    assert len(tr.load(tmp_path / "model").predict(folder / "rows.csv")) == 2640


def test_a_file_that_the_users_function_leaves_open_is_flushed(folder, tmp_path):
    (tmp_path / "own.py").write_text(
        "log = open('log.txt', 'w')\n"
        "def double(day):\n    log.write('.')\n    return {'twice': day['wap'] * 2}"
    )
    options = "--function", "own.py:double", "--out", "out.csv"
    python(*COMMAND[1:], "auction", "features", folder / "rows.csv", *options, cwd=tmp_path)
    assert (tmp_path / "log.txt").read_text().startswith("...")


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path):
    tr.simulate_events(2, 1).with_columns(stock=pl.lit("é")).write_csv(tmp_path / "a.csv")
    plain = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert (
        "\\xe9" in python(*COMMAND[1:], "identify", "profile", tmp_path / "a.csv", env=plain).stdout
    )


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "__pycache__").write_text("in the way")
    (tmp_path / "own.py").write_text(
        "from tapereader.runtime.jit import kernel\n"
        "@kernel\ndef double(x): return 2 * x\nprint(double(4))"
    )
    for cache, is_kept in ((tmp_path / "home", True), (tmp_path / "own.py", False)):
        settings = {"XDG_CACHE_HOME": str(cache), "NUMBA_CACHE_DIR": ""}
        assert python(tmp_path / "own.py", env=os.environ | settings).stdout == "8\n"
        assert bool(list(cache.rglob("*.nbi"))) == is_kept


def test_a_killed_live_process_continues_with_the_same_forecasts(folder, tmp_path):
    lines = python("-m", "tapereader", "auction", "replay", folder / "rows.csv", "--from", 5).stdout
    instants, forecasts = lines.splitlines(keepends=True)[:55], []
    live = [
        *COMMAND,
        "auction",
        "live",
        "--model",
        folder / "model",
        "--state",
        tmp_path,
        "--quiet",
    ]
    for part in (instants[:23], instants[23:]):
        with subprocess.Popen(
            live, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:
            for line in part:
                process.stdin.write(line)
                process.stdin.flush()
                forecasts += [
                    row["forecast"] for row in json.loads(process.stdout.readline())["forecasts"]
                ]
            process.kill()
    day = tr.read_snapshots(folder / "rows.csv").between(5, 5)
    assert forecasts == tr.load(folder / "model").predict(day).tolist()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_write_leaves_the_earlier_output_whole(tmp_path, run, stop):
    out = tmp_path / "rows.csv"
    out.write_text("earlier")
    command = [*COMMAND, "simulate", "auction", "--days", "9999", "--out", out]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not any(it.stat().st_size for it in tmp_path.glob(".*")) and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert out.read_text() == "earlier"
    if stop == signal.SIGINT:
        assert process.returncode == 130 and list(tmp_path.iterdir()) == [out]
    assert run("simulate", "auction", "--days", 1, "--stocks", 2, "--out", out).code == 0
    assert len(pl.read_csv(out)) == 110


@pytest.mark.parametrize(("name", "days"), [("a.csv", 2), ("a.parquet", 1), ("a.parquet", 2)])
def test_a_full_disk_is_one_error_and_loses_nothing(tmp_path, name, days):
    (tmp_path / name).write_text("earlier")
    outcome = python(
        *("-m", "tapereader", "simulate", "auction", "--days", days, "--out", tmp_path / name),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    assert (
        outcome.returncode == 1 and outcome.stderr.startswith("error: ") and name in outcome.stderr
    )
    assert [it.read_text() for it in tmp_path.iterdir()] == ["earlier"]


def test_a_closed_pipe_is_not_a_traceback(folder):
    command = [*COMMAND, "auction", "replay", folder / "rows.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
