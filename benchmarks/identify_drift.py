"""The stock classifier through real drift: `python -m benchmarks.identify_drift STUDY...`.

The windows are trades of 14 stocks from 24 June to 9 September 2024. Settings were chosen on the
cuts other than "reported". Trained models are kept in the cache, and shared between studies.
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
from tapereader.identify.evaluation.scorecard import outcomes, scorecard
from tapereader.identify.profile import Measurements
from tapereader.identify.training.adaptation import adapt_model
from tapereader.io.checkpoints import Checkpoint
from tapereader.runtime.compute import Compute

# The first and last days of training, and then of scoring.
CUTS = {
    "reported": (None, "08-05", "08-26", None),
    "earlier": (None, "07-19", "08-05", "08-23"),
    "reversed": ("08-12", None, None, "07-19"),
    "no drift": (None, "07-12", "07-15", "07-26"),
}
SHIFTS = {"spread": 2, "sizes": 3, "trades": 4, "venues": 4, "queues": 8, "lives": 2.5}


@cache
def trades():
    return tr.read_windows(pl.read_parquet(SHARED / "trades/windows.parquet"))


def days(first, last):
    return trades().between(*(it and f"2024-{it}" for it in (first, last)))


def fitted(name, windows, seed):
    """A default model and its CPU seconds, trained once for each version of the training code."""
    code = Path(tr.__file__).with_name("identify")
    files = [code / it for it in ("recipes.py", "training/fitting.py", "training/loop.py")]
    version = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]
    folder = CACHE / f"identify-{name}-{seed}-{version}"
    if not (seconds := Path(f"{folder}.seconds")).exists():
        started = time.process_time()
        tr.StockClassifier(seed=seed, threads=1).fit(windows, save_to=folder)
        seconds.write_text(str(time.process_time() - started))
    return tr.load(folder, threads=1), float(seconds.read_text())


def scores(model, windows):
    figures = scorecard([outcomes(model, windows, Compute(1))], seed=0).figures
    return {"accuracy": figures["accuracy"], "calibration_error": figures["calibration_error"]}


def adapting(case, model, training, later):
    before = scores(model, later)
    adapted = adapt_model(model, training, later, None, Compute(1), Checkpoint())
    after = {f"adapted_{name}": value for name, value in scores(adapted, later).items()}
    gain = after["adapted_accuracy"] - before["accuracy"]
    declined = adapted.history.adapted_to is None
    return {"case": case} | before | after | {"gain": gain, "declined": declined}


def extra_trees(units, training, scored, seed):
    """The rival: trees on each window's summaries."""

    def summaries(windows):
        measured = Measurements(windows, units)
        for block in windows.blocks():
            measured.add(block)
        return measured.summaries

    trees = ExtraTreesClassifier(200, min_samples_leaf=2, random_state=seed)
    return trees.fit(summaries(training), training.labels).score(summaries(scored), scored.labels)


def drift(seed, cuts):
    for cut in cuts:
        training, later = days(*CUTS[cut][:2]), days(*CUTS[cut][2:])
        model = fitted(cut, training, seed)[0].model_
        rival = {"extra_trees": extra_trees(model.units, training, later, seed)}
        yield adapting(cut, model, training, later) | rival
        if cut == "reported":
            soon = days("08-06", "08-23")
            rival = {"extra_trees": extra_trees(model.units, training, soon, seed)}
            yield {"case": "reported, 6 to 23 August"} | scores(model, soon) | rival


def mixes(seed, cuts):
    """Later windows of one stock, or with most stocks absent. Each seed draws other stocks."""
    for cut in cuts:
        training, later = days(*CUTS[cut][:2]), days(*CUTS[cut][2:])
        model = fitted(cut, training, seed)[0].model_
        names, counts = np.unique(later.labels, return_counts=True)
        random = np.random.default_rng(seed)
        for case, chosen in (
            ("one stock", random.choice(names[counts >= 50], 1)),
            ("4 of 14 stocks", random.choice(names, 4, replace=False)),
        ):
            yield adapting(
                f"{cut}, {case}", model, training, later.take(np.isin(later.labels, chosen))
            )


def update(seed, cuts):
    new, later = days("08-06", "08-23"), days("08-26", None)
    anew, seconds = fitted("anew", days(None, "08-23"), seed)
    yield {"case": "trained anew", "cpu_seconds": seconds} | scores(anew.model_, later)
    classifier, started = fitted("reported", days(None, "08-05"), seed)[0], time.process_time()
    model, seconds = classifier.update(new).model_, time.process_time() - started
    yield {"case": "updated", "cpu_seconds": seconds} | scores(model, later)


def unknown(seed, cuts):
    """Four stocks are held out of training, and then added by an update."""
    training, soon = days(None, "08-05"), days("08-06", "08-19")
    absent = np.random.default_rng(seed).choice(np.unique(training.labels), 4, replace=False)
    classifier = fitted("ten", training.take(~np.isin(training.labels, absent)), seed)[0]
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
    model = fitted("simulated", training, seed)[0].model_
    for shift in [{}, *({kind: factor} for kind, factor in SHIFTS.items())]:
        later = tr.simulate_events(12, 10, 10, seed=2, first_day=25, shift=shift)
        yield adapting(f"simulated, shift {shift}", model, training, tr.read_windows(later))


STUDIES = {study.__name__: study for study in (drift, mixes, update, unknown, shifts)}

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
        with pl.Config(
            tbl_rows=-1,
            tbl_cols=-1,
            tbl_formatting="MARKDOWN",
            float_precision=3,
            tbl_width_chars=200,
        ):
            print(
                pl.DataFrame(rows)
                .drop("stocks", strict=False)
                .group_by("case", maintain_order=True)
                .mean()
            )
