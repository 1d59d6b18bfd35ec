"""Training the published auction recipe from the shell, beside pandas and LightGBM.

Both grow the same number of trees in each of five folds, first alone and then beside a process
that keeps one core busy.
"""

import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.harness import Row, in_shell, in_turns
from benchmarks.inputs import auction_file


def run(quick):
    trees, data = (2 if quick else 30), auction_file(30, ".csv")
    with tempfile.TemporaryDirectory() as model:
        words = ["auction", "train", data, "--recipe", "published", "--model", model, "--quiet"]
        plain = partial(in_shell, "-m", "benchmarks.plain.published", data, trees)
        ours = partial(in_shell, "-m", "tapereader", *words, "--set", f"trees={trees}")
        alone = in_turns(plain, ours, rounds=1)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                [crowded] = in_turns(ours, rounds=1)
            finally:
                busy.kill()
    print(f"Beside a busy process, ours takes {crowded / alone[1]:.2f} times as long as alone.\n")
    return [Row(f"five folds of {trees} trees, 30 days of 200 stocks", *alone, 1.5)]
