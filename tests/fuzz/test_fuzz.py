import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_damaged_input_is_taken_or_refused_without_reading_outside_an_array(tmp_path):
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.fuzz", "15"]
    child = subprocess.run(
        command, cwd=Path(__file__).parents[2], env=checked, capture_output=True, text=True
    )
    assert child.returncode == 0 and not child.stderr, child.stderr
    for part, outcomes in json.loads(child.stdout).items():
        # A fuzzer whose every input is refused at the door, or none is, tests little.
        taken = sum(count for name, count in outcomes.items() if name.endswith("taken"))
        assert 0.05 < taken / sum(outcomes.values()) < 0.95, part
