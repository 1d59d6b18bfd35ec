"""The stock classifier beside a plain `nn.GRU` loop, on simulated windows of CFM's shape.

`python -m benchmarks.identify` adds the contest's full size, from CSV on disk to a saved model.
"""

import tempfile
from functools import partial

import pandas as pd

import tapereader as tr
from benchmarks.harness import (
    SHARED,
    Loaded,
    Row,
    baseline,
    baseline_seconds,
    best,
    in_shell,
    in_turns,
    show,
)
from benchmarks.inputs import events_file
from benchmarks.plain import identify as plain


def tuned_batch_seconds(windows: tr.Windows, batches: int) -> float:
    """From two whole fits of different lengths, so that reading and encoding cancel."""
    models = (
        tr.StockClassifier("published", {"batches": n}, device="cpu") for n in (1, 1 + batches)
    )
    short, long = in_turns(*(partial(it.fit, windows) for it in models))
    return (long - short) / batches


def training_command(*data):
    """Seconds and peak MB of training the default recipe from the shell."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["-m", "tapereader", "identify", "train", *data, "--model", f"{folder}/model"]
        return in_shell(*command, "--device", "cpu", "--quiet")


def run(quick: bool) -> list[Row]:
    events = events_file(20, 3)
    batch = baseline(plain.batch_seconds, events, 2 if quick else 5)
    tuned = tuned_batch_seconds(tr.read_windows(events), 4 if quick else 15)
    rows = [Row("one GRU batch of 1,000 windows", batch, tuned, 2)]

    later = events_file(20, 10 if quick else 170, ".parquet", first_day=3)
    classifier = tr.StockClassifier(settings={"batches": 5}, device="cpu").fit(events)
    theirs = baseline_seconds(plain.predict, Loaded(pd.read_parquet, later), Loaded(plain.network))
    frame = pd.read_parquet(later)
    ours = best(partial(classifier.predict_proba, frame))
    name = f"predict {len(frame) // 100:,} windows from pandas with default"
    rows.append(Row(name, theirs, ours, 1))

    if SHARED.is_dir() and not quick:
        data = SHARED / "windows/X_train.csv", "--labels", SHARED / "windows/y_train.csv"
        name = "train default on real windows from the shell, against 300 plain batches"
        rows.append(Row(name, 300 * batch, training_command(*data)[0], 4))
    return rows


def contest_size() -> list[Row]:
    """The plain loop's 10,000 batches are extrapolated from five."""
    seconds, peak = training_command(events_file(20))
    batch = baseline(plain.batch_seconds, events_file(20, 3), 5)
    return [
        Row(
            "train default on 160,800 windows of CSV, against 10,000 plain batches",
            10_000 * batch,
            seconds,
            6,
        ),
        Row("its peak memory, against the 3 GB allowed", 3000, peak, 1, unit="MB"),
    ]


if __name__ == "__main__":
    show(contest_size())
