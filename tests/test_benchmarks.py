"""A baseline runs apart from us."""

import os
import subprocess

import pytest

from benchmarks.harness import Loaded, baseline


def test_a_baseline_does_not_inherit_a_setting_made_since_the_start(monkeypatch):
    monkeypatch.setenv("GOMP_SPINCOUNT", "17")
    assert baseline(os.getenv, "GOMP_SPINCOUNT") != "17"


def test_a_loaded_argument_is_made_in_the_baselines_own_process():
    assert baseline(int, Loaded(os.getpid)) != os.getpid()


def test_a_baseline_that_imports_tapereader_is_refused(capfd):
    with pytest.raises(subprocess.CalledProcessError):
        baseline(exec, "import tapereader", {})
    assert "imported tapereader" in capfd.readouterr().err
