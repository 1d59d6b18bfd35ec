"""Awkward inputs beside the same rows in a tidy file, from the shell."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import CACHE, amount, in_shell, in_turns
from benchmarks.inputs import HISTORY_DAYS, SEED, auction_file, events_file, kept

UNUSED_COLUMNS = 300


def run(quick):
    print("| work | tidy | awkward | times as much | aim |\n|---|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as scratch:
        _unused_columns(Path(scratch), 3 if quick else 20)
        _small_files(Path(scratch), 200 if quick else 10_000)


def _unused_columns(scratch, days):
    for kind in ("Parquet", "CSV"):
        suffix = f".{kind.lower()}"
        wide = kept(f"auction-wide-{days}{suffix}", _widened(auction_file(days)))
        peaks = (
            _command("auction", "train", it, "--model", scratch / "model")[1]
            for it in (auction_file(days, suffix), wide)
        )
        name = f"auction train, {days} days of {kind} with {UNUSED_COLUMNS} unused columns"
        _show(name, *peaks, "MB", 1.2)


def _widened(path):
    random, names = np.random.default_rng(SEED), [f"own_{it}" for it in range(UNUSED_COLUMNS)]
    for day in pl.read_parquet(path).partition_by("date_id"):
        numbers = random.normal(size=(len(day), len(names))).round(3)
        yield day.hstack(pl.from_numpy(numbers, names))


def _small_files(scratch, files):
    """A file for each stock and day, or for each window. Not all 200 stocks list every day."""
    rows = auction_file(-(-files // 180), ".csv", first_day=HISTORY_DAYS)
    windows = events_file(20, -(-files // 480), first_day=3)
    jobs = [
        ("auction", rows, ["date_id", "stock_id"], [auction_file(HISTORY_DAYS)]),
        ("identify", windows, ["obs_id"], [events_file(20, 3), "--set", "batches=20"]),
    ]
    for job, data, key, training in jobs:
        model, out = scratch / job, scratch / "out.parquet"
        _command(job, "train", *training, "--model", model)
        for kind in ("CSV", "Parquet"):
            predict = partial(_command, job, "predict", "--model", model, "--out", out)
            paths = _scattered(data, key, files, kind.lower())
            seconds = in_turns(*(partial(predict, it) for it in paths))
            _show(f"{job} predict, {files:,} {kind} files", *seconds, "s", 3)


def _scattered(data, key, files, kind):
    """One file, and a folder of the same rows with a file for each value of `key`."""
    folder = CACHE / f"{data.stem}-in-{files}-{kind}-files"
    if not folder.exists():
        parts = pl.read_csv(data, infer_schema_length=None).partition_by(key)[:files]
        write = getattr(pl.DataFrame, f"write_{kind}")
        unfinished = folder.with_name(f"{folder.name}-unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        (unfinished / "many").mkdir(parents=True)
        write(pl.concat(parts), unfinished / f"one.{kind}")
        for number, part in enumerate(parts):
            write(part, unfinished / "many" / f"{number:05}.{kind}")
        unfinished.rename(folder)
    return folder / f"one.{kind}", folder / "many"


def _command(*arguments):
    return in_shell("-m", "tapereader", *arguments, "--quiet")


def _show(name, tidy, awkward, unit, most):
    verdict = f"at most {most:g}, {'met' if awkward / tidy <= most else 'MISSED'}"
    cells = name, amount(tidy, unit), amount(awkward, unit), f"{awkward / tidy:.2f}", verdict
    print(f"| {' | '.join(cells)} |", flush=True)
