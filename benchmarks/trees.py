"""Our tree kernel alone, beside `Booster.predict` and tl2cgen on the very same trees.

All have one thread, and must give the same forecasts. Times are medians.
"""

import shutil
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd

from benchmarks.harness import Row, baseline, latencies
from benchmarks.inputs import HISTORY_DAYS, auction_file, published_fold
from benchmarks.plain import trees as plain
from benchmarks.plain.auction import features
from tapereader.auction.learners.trees.forest import Forest

# A quarter of a fold, since gcc takes minutes over a whole one.
TREES = 100
STOCKS = 200


def run(quick):
    fold = published_fold(5 if quick else TREES)
    forest, rivals = Forest(fold.read_text()), _rivals(fold)
    table = pd.read_parquet(auction_file(1 if quick else 5, first_day=HISTORY_DAYS))
    matrix = features(table).to_numpy()[: len(table) // STOCKS * STOCKS]
    cases = {
        # A different instant each time, or the processor would learn the rivals' branches.
        f"one instant of {STOCKS} rows": np.split(matrix, len(matrix) // STOCKS),
        f"a batch of {len(matrix):,} rows": [matrix] * 3,
    }
    rows = []
    for case, inputs in cases.items():
        columns = [np.ascontiguousarray(it.T) for it in inputs]
        expected = np.concatenate([forest.predict(it) for it in columns])
        ours = np.median(latencies(forest.predict, columns))
        for rival, times in rivals.items():
            forecasts, seconds = baseline(times, inputs)
            np.testing.assert_allclose(forecasts, expected, rtol=0, atol=1e-9, err_msg=rival)
            rows.append(
                Row(f"{len(forest)} trees, {case}, against {rival}", np.median(seconds), ours, 1)
            )
    return rows


def _rivals(fold):
    rivals = {"Booster.predict": partial(plain.booster_times, fold)}
    if not (find_spec("tl2cgen") and find_spec("treelite") and shutil.which("gcc")):
        print('Skipped tl2cgen, which needs gcc and: pip install -e ".[benchmarks]"\n')
        return rivals
    for name, quantize in (("tl2cgen", False), ("tl2cgen, quantized", True)):
        library = fold.with_name(f"{fold.stem}{'-quantized' * quantize}.so")
        if not library.exists() or library.stat().st_mtime < fold.stat().st_mtime:
            baseline(plain.compile_library, fold, library, quantize)
        rivals[name] = partial(plain.compiled_times, library)
    return rivals
