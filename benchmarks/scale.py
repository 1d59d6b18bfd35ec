"""Time and peak memory from files on disk, at multiples of the contests' sizes.

python -m benchmarks.scale [PART...] [--sizes TIMES...]. Ten times needs 35 GB of disk.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import baseline, in_shell, measured
from benchmarks.inputs import auction_file, events_file
from benchmarks.plain.auction import training_seconds

CONTEST_DAYS, CONTEST_WINDOWS_A_DAY = 481, 20


def auction(sizes=(0.1, 1, 10)):
    """From CSV. Training stops at the contest's size, whose model then predicts every size."""
    paths = {times: auction_file(round(CONTEST_DAYS * times), ".csv") for times in sizes}
    _job("auction", paths, "read_snapshots", with_features=True)


def identify(sizes=(0.1, 1, 10)):
    """As `auction`."""
    paths = {times: events_file(round(CONTEST_WINDOWS_A_DAY * times)) for times in sizes}
    _job("identify", paths, "read_windows", with_features=False)


def train_auction(sizes=(3,)):
    """From Parquet."""
    _training("auction", {it: auction_file(round(CONTEST_DAYS * it)) for it in sizes})


def train_identify(sizes=(3,)):
    """From Parquet."""
    per_day = {it: round(CONTEST_WINDOWS_A_DAY * it) for it in sizes}
    _training("identify", {it: events_file(per_day[it], suffix=".parquet") for it in sizes})


def published(sizes=(1,)):
    """The published recipe's 5 × 6,300 trees, extrapolated from 30. Early stopping would cut it."""
    for times in sizes:
        data = auction_file(round(CONTEST_DAYS * times), ".csv")
        _show(
            "the published way, at most",
            times,
            *baseline(measured, training_seconds, data, 30, 6300),
        )


def _job(job, paths, reader, with_features):
    with tempfile.TemporaryDirectory() as scratch:
        model, out = Path(scratch, "model"), Path(scratch, "out.parquet")
        trained = {times: path for times, path in paths.items() if times <= max(1, min(paths))}
        _rows(f"{job} train", trained, partial(_command, job, "train", "--model", model))
        _rows(f"{job} read", paths, partial(_reading, reader))
        if with_features:
            _rows(f"{job} features", paths, partial(_command, job, "features", "--out", out))
        predict = partial(_command, job, "predict", "--model", model, "--out", out)
        _rows(f"{job} predict", paths, predict)


def _training(job, paths):
    with tempfile.TemporaryDirectory() as scratch:
        train = partial(_command, job, "train", "--model", Path(scratch, "model"))
        _rows(f"{job} train, from Parquet", paths, train)


def _command(*arguments, env=None):
    return in_shell("-m", "tapereader", *arguments, "--quiet", env=env)


def _reading(function, path):
    return in_shell("-c", f"import tapereader as tr; tr.{function}({str(path)!r})")


def _rows(name, paths, measure):
    for times, path in paths.items():
        _show(name, times, *measure(path))


def _show(name, times, seconds, mb):
    print(f"| {name} | {times:g}× | {seconds:,.1f} s | {mb:,.0f} MB |", flush=True)


PARTS = {it.__name__: it for it in (auction, identify, train_auction, train_identify, published)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--sizes", nargs="+", type=float, help="by default, each part's own")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part {', '.join(unknown)}. Choose from {', '.join(PARTS)}.")
    print("| work | size | time | peak memory |\n|---|--:|--:|--:|")
    for name in arguments.parts or PARTS:
        if arguments.sizes:
            PARTS[name](sorted(arguments.sizes))
        else:
            PARTS[name]()
