import json
import os
import subprocess
import sys
from pathlib import Path


def test_damaged_feeds_convert_or_are_refused_without_reading_outside_an_array(tmp_path):
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.feeds.fuzz", "40"]
    child = subprocess.run(
        command, cwd=Path(__file__).parents[2], env=checked, capture_output=True, text=True
    )
    assert child.returncode == 0, child.stderr
    outcomes = json.loads(child.stdout)
    assert "crashed" not in outcomes, child.stderr
    assert all(outcomes[f"{name} converted"] for name in ("itch", "dbn", "lobster", "csv"))
