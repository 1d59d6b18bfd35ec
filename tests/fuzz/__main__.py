"""Each damaged input must give a result or an InputError, quickly and in little memory.

NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(mktemp -d) python -m tests.fuzz [ROUNDS [SEED [PART...]]]
"""

import faulthandler
import importlib
import json
import random
import resource
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

from tapereader import InputError

PARTS = ("feeds", "tables", "live", "models")
SECONDS, MEMORY = 30, 3 << 30


def fuzz(part, rounds, seed):
    """A part's `trials` are functions of a random generator and an empty folder, by name."""
    outcomes, module = Counter(), importlib.import_module(f"tests.fuzz.{part}")
    with tempfile.TemporaryDirectory() as folder:
        for name, trial in module.trials(Path(folder)).items():
            for number in range(rounds):
                faulthandler.dump_traceback_later(SECONDS, exit=True)
                try:
                    with tempfile.TemporaryDirectory() as scratch:
                        trial(random.Random(f"{seed} {name} {number}"), Path(scratch))
                    outcomes[f"{name} taken"] += 1
                except InputError:
                    outcomes[f"{name} refused"] += 1
                except BaseException:
                    print(name, number, traceback.format_exc(-3), file=sys.stderr)
                    outcomes["crashed"] += 1
    faulthandler.cancel_dump_traceback_later()
    return outcomes


def main(rounds=40, seed=0, *parts):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    faulthandler.enable()
    with warnings.catch_warnings(record=True):  # a filter would not do, as libraries add their own
        print(json.dumps({part: fuzz(part, int(rounds), seed) for part in parts or PARTS}))


if __name__ == "__main__":
    main(*sys.argv[1:])
