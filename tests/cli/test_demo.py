import os
import re
import signal
import subprocess
import sys
import time

import polars as pl
import psutil
import pytest

from tapereader.cli import demo


@pytest.fixture
def quick(monkeypatch):
    """A demo whose steps only simulate a little."""
    step = "simulate auction --stocks 2 --days 1 --out {}.csv"
    monkeypatch.setattr(demo, "FEED", step.format("feed"))
    monkeypatch.setattr(demo, "JOBS", {"auction": (step.format("first"), step.format("second"))})
    monkeypatch.setattr(demo, "STORY", {"The first": step.format("first")})


@pytest.mark.slow
def test_the_demo_goes_from_a_raw_feed_to_its_reports(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    outcome, folder = run("demo"), tmp_path / "tapereader-demo"
    assert outcome.code == 0, outcome.err
    assert "warning" not in outcome.err
    assert all(len(line) <= 80 for line in (outcome.out + outcome.err).splitlines())
    said = " ".join(outcome.out.split())
    assert "All of this data is simulated" in said
    assert re.findall(r"^\d\. (.*)", outcome.out, re.MULTILINE) == list(demo.STORY)
    assert float(re.search(r"better than a zero forecast \(95% interval: (\S+)%", said)[1]) > 0
    assert float(re.search(r"accuracy of ([\d.]+)%", said)[1]) > 50
    assert "the closing size" in said
    for job in ("auction", "close_size", "identify", "plan"):
        assert f"Report: tapereader-demo/{job}.html" in said
        assert ">Simulated data<" in (folder / f"{job}.html").read_text(encoding="utf-8")
    assert "Against the usual rule, the plan saved" in said
    orders, children = (pl.read_csv(folder / f"{name}.csv") for name in ("orders", "children"))
    assert len(orders) == 24 * 20 and children["shares"].sum() == orders["shares"].sum()
    assert "on 3,840 later windows" in said
    suggested = re.findall(r"^ +tapereader (.*)", outcome.out.replace("\\\n", ""), re.MULTILINE)
    assert len(suggested) == 6
    for command in suggested:
        assert "does not exist" in run(*command.split()).err


def test_a_rerun_works_and_keeps_the_users_own_files(run, tmp_path, quick):
    assert run("demo", "--out", tmp_path).code == 0
    (tmp_path / "mine.txt").write_text("kept")
    (tmp_path / "second.csv").unlink()
    assert run("demo", "--out", tmp_path).code == 0
    assert (tmp_path / "second.csv").exists()
    assert (tmp_path / "mine.txt").read_text() == "kept"


@pytest.mark.parametrize("name", [".", "auction.html"])
def test_an_unrelated_folder_or_a_file_is_refused_untouched(run, tmp_path, name):
    (tmp_path / "auction.html").write_text("mine")
    outcome = run("demo", "--out", tmp_path / name)
    assert (outcome.code, outcome.out) == (2, "")
    assert "Choose another with --out" in outcome.err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_failed_step_stops_the_demo_with_its_own_error(run, tmp_path, quick, monkeypatch):
    monkeypatch.setattr(demo, "FEED", "convert events absent --out windows")
    outcome = run("demo", "--out", tmp_path)
    assert (outcome.code, outcome.out) == (1, "")
    assert "absent does not exist" in outcome.err
    assert not (tmp_path / "first.csv").exists()


@pytest.mark.parametrize("to_group", [True, False])
def test_ctrl_c_leaves_no_child_running(tmp_path, to_group):
    command = [sys.executable, "-m", "tapereader", "demo", "--out", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as parent:
        children = []
        while not children:
            assert parent.poll() is None
            time.sleep(0.05)
            children = psutil.Process(parent.pid).children()
        (os.killpg if to_group else os.kill)(parent.pid, signal.SIGINT)
        errors = parent.communicate(timeout=30)[1].decode()
    survivors = [child for child in children if child.is_running()]
    for child in survivors:
        child.kill()
    assert (parent.returncode, survivors) == (130, [])
    assert errors.endswith("Stopped.\n")
    assert "Traceback" not in errors
