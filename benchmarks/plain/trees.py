"""Two usual ways to run a LightGBM model: its own predictor, and C code compiled by tl2cgen.

Each has one thread, and its inputs ready in the layout that it likes. Each returns the forecasts of
all the inputs, and the seconds that each input took.
"""

import os
import time
from functools import partial

import numpy as np


def booster_times(model, inputs):
    import lightgbm

    predict = partial(lightgbm.Booster(model_file=model).predict, num_threads=1)
    return _timed(predict, [np.ascontiguousarray(it) for it in inputs])


def compiled_times(library, inputs):
    import tl2cgen

    matrices = [tl2cgen.DMatrix(np.ascontiguousarray(it, np.float64)) for it in inputs]
    return _timed(tl2cgen.Predictor(library, nthread=1).predict, matrices)


def compile_library(model, library, quantize):
    """`quantize` has the code compare bins instead of numbers, which is sometimes faster."""
    import tl2cgen
    import treelite

    trees = treelite.frontend.load_lightgbm_model(model)
    params = {"parallel_comp": 4 * os.cpu_count(), "quantize": int(quantize)}
    tl2cgen.export_lib(trees, "gcc", library, params)


def _timed(predict, inputs):
    forecasts, seconds = [], []
    for rows in inputs:
        started = time.perf_counter()
        forecasts.append(predict(rows))
        seconds.append(time.perf_counter() - started)
    return np.concatenate(forecasts).ravel(), seconds
