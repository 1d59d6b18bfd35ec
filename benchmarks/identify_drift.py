"""The stock classifier through real drift: `python -m benchmarks.identify_drift STUDY...`.

The windows are trades of 14 stocks from 24 June to 9 September 2024. Settings were chosen on the
earlier cuts, which end by 23 August, though the later ones were seen on the way.
Trained models are kept in the cache, and shared by studies.
"""

import argparse
import copy
import hashlib
import time
import warnings
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import roc_auc_score

import tapereader as tr
from benchmarks.harness import CACHE, SHARED
from tapereader.identify.profile import Measurements
from tapereader.identify.training.adaptation import adapt_model
from tapereader.io.checkpoints import Checkpoint
from tapereader.runtime.compute import Compute

# The first and last days of training, and then of scoring.
CUTS = {
    "earlier, forward": (None, "07-19", "08-05", "08-23"),
    "earlier, far forward": (None, "07-12", "08-12", "08-23"),
    "earlier, reversed": ("08-05", "08-23", None, "07-19"),
    "earlier, no drift": (None, "07-12", "07-15", "07-26"),
    "later, forward": (None, "08-05", "08-26", None),
    "later, far forward": (None, "07-19", "08-26", None),
    "later, reversed": ("08-12", None, None, "07-26"),
    "later, no drift": (None, "08-23", "08-26", None),
}
SHIFTS = {"spread": 2, "sizes": 3, "trades": 4, "venues": 4, "queues": 8, "lives": 2.5}


@cache
def trades():
    return tr.read_windows(pl.read_parquet(SHARED / "trades/windows.parquet"))


def days(first, last):
    return trades().between(*(day and f"2024-{day}" for day in (first, last)))


def fitted(windows, seed, recipe="default"):
    """A model and its CPU seconds, trained once for each version of the training code."""
    code = Path(tr.__file__).with_name("identify")
    files = [code / name for name in ("recipes.py", "training/fitting.py", "training/loop.py")]
    key = b"".join(file.read_bytes() for file in files) + windows.times.tobytes()
    folder = CACHE / f"identify-{recipe}-{seed}-{hashlib.sha256(key).hexdigest()[:8]}"
    seconds = Path(f"{folder}.seconds")
    if not seconds.exists():
        started = time.process_time()
        classifier = tr.StockClassifier(recipe, seed=seed, threads=1)
        classifier.fit(windows, checkpoints=CACHE / "checkpoints", save_to=folder)
        seconds.write_text(str(time.process_time() - started))
    return tr.load(folder, threads=1), float(seconds.read_text())


def scores(model, windows, name="accuracy"):
    """Accuracy, and how far mean confidence is above it."""
    probabilities = model.probabilities(windows, Compute(1))
    accuracy = np.mean(np.array(model.stocks)[probabilities.argmax(axis=1)] == windows.labels)
    return {name: accuracy, f"{name}_excess": probabilities.max(axis=1).mean() - accuracy}


def adapting(model, training, later, name="adapted", mix=None):
    return scores(adapt_model(model, training, later, mix, Compute(1), Checkpoint()), later, name)


def extra_trees(units, training, scored, seed):
    """The rival: trees on each window's summaries."""

    def summaries(windows):
        measured = Measurements(windows, units)
        for block in windows.blocks():
            measured.add(block)
        return measured.summaries

    trees = ExtraTreesClassifier(200, min_samples_leaf=2, random_state=seed)
    return trees.fit(summaries(training), training.labels).score(summaries(scored), scored.labels)


def mixes(cut, seed):
    """The cut's scored windows in four mixes of stocks. Each cut and seed draws its own."""
    later, random = days(*CUTS[cut][2:]), np.random.default_rng([seed, *cut.encode()])
    _, stocks, counts = np.unique(later.labels, return_inverse=True, return_counts=True)
    kept = {
        "as it is": np.ones(len(counts)),
        "evened out": np.median(counts) / 2 / counts,
        "redrawn": 5.0 ** -random.integers(2, size=len(counts)),
        "half absent": random.permutation(len(counts)) % 2,
    }
    return {mix: later.take(random.random(len(later)) < own[stocks]) for mix, own in kept.items()}


def scenarios(seed, cuts):
    for cut in cuts:
        training = days(*CUTS[cut][:2])
        model = fitted(training, seed)[0].model_
        for mix, later in mixes(cut, seed).items():
            true_mix = np.array([np.mean(later.labels == stock) for stock in model.stocks])
            yield (
                {"case": f"{cut}, {mix}"}
                | scores(model, later)
                | adapting(model, training, later)
                | adapting(model, training, later, "told", true_mix)
            )


def summarise_scenarios(table):
    """`won` is what adapting gains, as a share of what it gains when told the true mix."""
    gain = pl.col("adapted") - pl.col("accuracy")
    return table.group_by(
        cuts=pl.col("case").str.extract(r"^(\w+)"),
        drift=~pl.col("case").str.contains("no drift"),
        maintain_order=True,
    ).agg(
        pl.mean("accuracy", "adapted", "told"),
        pl.col("accuracy_excess", "adapted_excess").abs().mean(),
        won=gain.mean() / (pl.col("told") - pl.col("accuracy")).mean(),
        worst_gain=gain.min(),
    )


def rivals(seed, cuts):
    """Extra trees beside the default, and how many stocks' pseudonyms are named rightly."""
    for cut in cuts:
        training, later = days(*CUTS[cut][:2]), days(*CUTS[cut][2:])
        classifier = fitted(training, seed)[0]
        row = {"case": cut} | scores(classifier.model_, later)
        row["extra_trees"] = extra_trees(classifier.model_.units, training, later, seed)
        for name, match in (("groups_named", False), ("groups_matched", True)):
            table = classifier.predict_table(later, group_by="stock", match=match)
            row[name] = (table["group"] == table["stock"]).sum()
        yield row


def published(seed, cuts):
    """The GRU's whole 10,000 batches, which take 40 minutes of one core."""
    model, seconds = fitted(days(*CUTS["later, forward"][:2]), seed, "published")
    for mix, later in mixes("later, forward", seed).items():
        yield {"case": mix, "cpu_seconds": seconds} | scores(model.model_, later)


def update(seed, cuts):
    new, later = days("08-06", "08-23"), days("08-26", None)
    anew, seconds = fitted(days(None, "08-23"), seed)
    yield {"case": "trained anew", "cpu_seconds": seconds} | scores(anew.model_, later)
    classifier, started = fitted(days(None, "08-05"), seed)[0], time.process_time()
    model, seconds = classifier.update(new).model_, time.process_time() - started
    yield {"case": "updated", "cpu_seconds": seconds} | scores(model, later)


def unknown(seed, cuts):
    """Four stocks are held out of training, and then added by an update."""
    training, soon = days(None, "08-05"), days("08-06", "08-19")
    absent = np.random.default_rng(seed).choice(np.unique(training.labels), 4, replace=False)
    classifier = fitted(training.take(~np.isin(training.labels, absent)), seed)[0]
    table, is_new = classifier.predict_table(soon, unknown=True), np.isin(soon.labels, absent)
    flagged, later = (table["stock"] == "unknown").to_numpy(), days("08-20", None)
    first_release = copy.copy(classifier)  # which went by the highest logit
    first_release.model_ = replace(classifier.model_, references=None, profile=None)
    by_logit = first_release.predict_table(soon, unknown=True)["novelty"]
    yield {
        "case": "4 of 14 stocks held out",
        "stocks": "+".join(absent),
        "auc": roc_auc_score(is_new, table["novelty"]),
        "auc_of_highest_logit": roc_auc_score(is_new, by_logit),
        "new_flagged": flagged[is_new].mean(),
        "known_flagged": flagged[~is_new].mean(),
        "new_after_update": classifier.update(soon).score(
            later.take(np.isin(later.labels, absent))
        ),
    }


def shifts(seed, cuts):
    """Simulated: twelve stocks, just after training, with the whole market shifted in one way."""
    training = tr.read_windows(tr.simulate_events(12, 25, 10, seed=2))
    model = fitted(training, seed)[0].model_
    for shift in [{}, *({kind: factor} for kind, factor in SHIFTS.items())]:
        later = tr.simulate_events(12, 10, 10, seed=2, first_day=25, shift=shift)
        later = tr.read_windows(later)
        yield {"case": f"shift {shift}"} | scores(model, later) | adapting(model, training, later)


STUDIES = {
    study.__name__: study for study in (scenarios, rivals, published, update, unknown, shifts)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=STUDIES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--cuts", nargs="+", choices=CUTS, default=list(CUTS))
    options = parser.parse_args()
    warnings.simplefilter("ignore", tr.DataWarning)
    CACHE.mkdir(exist_ok=True)
    for study in options.studies:
        rows = []
        for seed in options.seeds:
            for row in STUDIES[study](seed, options.cuts):
                rows.append(row)
                figures = (f"{k} {v:.3f}" if isinstance(v, float) else v for k, v in row.items())
                print(f"seed {seed}:", *figures, flush=True)
        table = pl.DataFrame(rows).drop("stocks", strict=False)
        with pl.Config(
            tbl_rows=-1,
            tbl_cols=-1,
            tbl_formatting="MARKDOWN",
            float_precision=3,
            fmt_str_lengths=50,
            tbl_width_chars=200,
        ):
            print(table.group_by("case", maintain_order=True).mean())
            if study == "scenarios":
                print(summarise_scenarios(table))
