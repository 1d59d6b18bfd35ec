"""Today's default recipes beside version 0.2.0's, each with a model of its own training.

python -m benchmarks.speedups [identify] [auction] [contest] [instant]

Commands take turns, and their times include start-up. The contest's size is run once, and takes
a quarter of an hour, so only its name runs it.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import tapereader as tr
from benchmarks import release
from benchmarks.harness import Row, in_shell, in_turns, show
from benchmarks.inputs import auction_file, events_file

CONTEST_DAYS = 481


def environments():
    return {"released": release.environment(), "ours": {}}


def both(folder, *words, rounds=3):
    """The seconds of the release and of ours, where `folder` holds the model of each."""

    def command(name, env):
        in_shell("-m", "tapereader", *words, "--model", folder / name, "--quiet", env=env)

    commands = (partial(command, name, env) for name, env in environments().items())
    return in_turns(*commands, rounds=rounds)


def warm_up(folder, job, data):
    """So that no timed run compiles."""
    both(folder, job, "train", data, rounds=1)
    both(folder, job, "predict", data, "--out", folder / "out.parquet", rounds=1)


def identify(folder, quick):
    warm_up(folder, "identify", events_file(1, 2))
    training = both(folder, "identify", "train", events_file(20, 3), rounds=1)
    yield Row("identify train, 1,440 windows", *training, 1)
    for days in (1,) if quick else (1, 40, 335):
        data, out = events_file(20, days, first_day=3), folder / "out.parquet"
        seconds = both(folder, "identify", "predict", data, "--out", out)
        yield Row(f"identify predict, {480 * days:,} windows", *seconds, 2 * (days >= 40))


def auction(folder, quick, days=60, rounds=2):
    days = 3 if quick else days
    data, later = auction_file(days, ".csv"), auction_file(20, first_day=days)
    warm_up(folder, "auction", auction_file(2, ".csv"))
    training = both(folder, "auction", "train", data, rounds=rounds)
    gains = " and ".join(f"{tr.load(folder / name).score(later):.3%}" for name in environments())
    yield Row(f"auction train, {days} days, to gains of {gains}", *training, 1.5)
    out = folder / "out.parquet"
    predicting = both(folder, "auction", "predict", data, "--out", out, rounds=rounds + 1)
    yield Row(f"auction predict, {days} days", *predicting, 1.5)


def contest(folder, quick):
    return auction(folder, quick, CONTEST_DAYS, rounds=1)


def instant(folder, quick):
    days = 3 if quick else 30
    both(folder, "auction", "train", auction_file(days), rounds=1)
    data = auction_file(8, first_day=days)

    def median(name, env, library):
        words = [sys.executable, "-m", "benchmarks.instants", folder / name, data, library]
        return float(subprocess.check_output(words, env=os.environ | env))

    for library in ("pandas", "polars"):
        turns = [[median(*own, library) for own in environments().items()] for _ in range(3)]
        seconds = map(min, zip(*turns, strict=True))
        yield Row(f"the median live instant of 200 stocks, from {library}", *seconds, 1.5)


def run(quick, parts=(identify, auction, instant)):
    rows = []
    for part in parts:
        with tempfile.TemporaryDirectory() as scratch:
            rows += part(Path(scratch), quick)
    return rows


if __name__ == "__main__":
    named = [part for part in (identify, auction, contest, instant) if part.__name__ in sys.argv]
    show(run(False, named) if named else run(False), "version 0.2.0")
