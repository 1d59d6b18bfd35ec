"""A hundred nightly updates beside training anew, on the real table.

python -m benchmarks.updates [--first 40 100] [--ends 200 235 270 300] [--seeds 0 1 2]

Each run fits on the first days, and is then given the folder so far on each of 100 nights. The
days after that score it, beside a model trained anew on the same days. `--alone` adds one that
was given only each night's new day. Costs are CPU seconds on one thread.
"""

import argparse
import copy
import time
import warnings
from itertools import product

import numpy as np
from sklearn.base import clone

import tapereader as tr
from benchmarks.real import real_table

NIGHTS = 100
ENDS = [200, 235, 270, 300]  # the day after the last night, in each fold


def cpu_seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def run(table, first_days, end, seed, target, alone):
    """Gains in percent on the days from `end` on, and a night's cost as a share of training's."""
    start, later = end - NIGHTS - first_days, table.between(end)
    first = tr.AuctionForecaster(seed=seed, threads=1, target=target)
    first_fit = cpu_seconds(first.fit, table.between(start, start + first_days - 1))
    nightly, refitted, anew = copy.copy(first), copy.copy(first), clone(first)
    nights = range(end - NIGHTS, end)
    night = np.mean([cpu_seconds(nightly.update, table.between(start, day)) for day in nights])
    last_fit = cpu_seconds(anew.fit, table.between(start, end - 1))
    for day in nights if alone else ():
        refitted.update(table.between(day, day))
    return {
        "first fit": 100 * first.score(later),
        "new days alone": 100 * refitted.score(later) if alone else np.nan,
        "updated": 100 * nightly.score(later),
        "anew": 100 * anew.score(later),
        "a night, s": night,
        # Training grows steadily dearer, so this is its mean over the hundred nights.
        "training, s": (first_fit + last_fit) / 2,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", nargs="+", type=int, default=[40, 100])
    parser.add_argument("--ends", nargs="+", type=int, default=ENDS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--target", default="wap")
    parser.add_argument("--alone", action="store_true", help="also update with new days alone")
    asked = parser.parse_args()
    warnings.simplefilter("ignore", tr.DataWarning)  # of unusual rows, night after night
    real = tr.read_snapshots(real_table(dated=False))
    # So that no run pays for loading libraries.
    tr.AuctionForecaster(threads=1).fit(real.between(0, 2)).update(real.between(3, 3))
    for first_days in asked.first:
        runs = []
        for seed, end in product(asked.seeds, asked.ends):
            runs.append(run(real, first_days, end, seed, asked.target, asked.alone))
            figures = ", ".join(f"{name} {value:.3f}" for name, value in runs[-1].items())
            print(f"{first_days} days, to day {end}, seed {seed}: {figures}", flush=True)
        means = ", ".join(f"{name} {np.mean([own[name] for own in runs]):.3f}" for name in runs[0])
        print(f"{first_days} days, mean of {len(runs)}: {means}\n", flush=True)
