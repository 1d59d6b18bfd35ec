"""The auction's everyday paths, from the shell and from Python, each beside the plain way.

Ours is the default recipe. The plain way is the published one with 400 trees a fold, about where
its folds stop on 300 real days of 13 stocks; its training time is extrapolated from 15 trees.
"""

import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import polars as pl

import tapereader as tr
from benchmarks.harness import Row, best_of, in_shell
from benchmarks.inputs import auction_file
from benchmarks.plain import auction as plain


def run(quick):
    with tempfile.TemporaryDirectory() as scratch:
        folder, history = Path(scratch), auction_file(3 if quick else 10, ".csv", first_day=0)
        rows = [_training(history, folder)]
        _plain_model(history, folder, 5 if quick else plain.TREES_A_FOLD)
        for size, days in (("1 day", 1), ("20 days", 20))[: 1 if quick else 2]:
            data = auction_file(days, ".csv", first_day=10)
            rows += _from_the_shell(size, data, folder, cold=days == 1 and not quick)
            rows += _from_python(size, data, folder)
        return rows


def _training(history, folder):
    plain_seconds, _ = plain.training_seconds(history, 15, plain.TREES_A_FOLD)
    ours, _ = in_shell(
        "-m", "tapereader", "auction", "train", history, "--model", folder / "model", "--quiet"
    )
    return Row("train, 10 days, shell", plain_seconds, ours, 2)


def _plain_model(history, folder, trees):
    rows = pd.read_csv(history).dropna(subset="target")
    booster = plain.shaped_booster(plain.features(rows), rows["target"], trees)
    for fold in range(plain.FOLDS):
        booster.save_model(folder / f"fold{fold}.txt")


def _from_the_shell(size, data, folder, cold):
    model = ["--model", folder / "model"]
    jobs = {
        "features": ["--recipe", "published", "--out", folder / "out.parquet"],
        "predict": [*model, "--submission", "--out", folder / "out.csv"],
        "evaluate": model,
    }
    for job, options in jobs.items():
        ours = ["-m", "tapereader", "auction", job, data, *options, "--quiet"]
        theirs, _ = in_shell("-m", "benchmarks.plain.auction", job, data, folder, folder / "plain")
        yield Row(f"{job}, {size}, shell", theirs, best_of(partial(in_shell, *ours), 2), 2)
        if cold:
            first, _ = in_shell(*ours, env={"NUMBA_CACHE_DIR": str(folder / f"cache-{job}")})
            yield Row(f"{job}, {size}, shell, first run after installing", theirs, first, 1)


def _from_python(size, data, folder):
    model, boosters, frame = tr.load(folder / "model"), plain.load(folder), pd.read_csv(data)
    yield Row(
        f"read, {size}, Python",
        *(best_of(partial(it, data)) for it in (pd.read_csv, tr.read_snapshots)),
        2,
    )
    jobs = {
        "features": (plain.features, partial(tr.auction_features, recipe="published")),
        "predict": (partial(plain.predict, boosters=boosters), model.predict),
        "evaluate": (
            partial(plain.evaluate, boosters=boosters),
            partial(tr.evaluate_auction, model=model),
        ),
    }
    for job, (theirs, ours) in jobs.items():
        plain_seconds = best_of(partial(theirs, frame), 1)
        for kind, rows in (("pandas", frame), ("Polars", pl.from_pandas(frame))):
            yield Row(
                f"{job}, {size}, {kind} frame", plain_seconds, best_of(partial(ours, rows), 2), 2
            )
