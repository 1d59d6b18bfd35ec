"""Version 0.2.0, taken from this repository's history, as a baseline."""

import compileall
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import CACHE

COMMIT = "36c2601"


def environment():
    """Variables under which Python imports the release."""
    folder = CACHE / f"release-{COMMIT}"
    if not (folder / "src").exists():
        folder.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(
            ["git", "archive", COMMIT, "src"], cwd=Path(__file__).parents[1]
        )
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        compileall.compile_dir(folder, quiet=1)  # as an installed package is
    return {"PYTHONPATH": str(folder / "src")}


def command(*arguments):
    words = [sys.executable, "-m", "tapereader", *map(str, arguments), "--quiet"]
    subprocess.run(words, env=os.environ | environment(), stdout=subprocess.DEVNULL, check=True)
