"""The published auction recipe's five purged folds, as a notebook trains them.

python -m benchmarks.plain.published DATA TREES
"""

import sys

import lightgbm
import numpy as np
import pandas as pd

from benchmarks.plain.auction import FOLDS, PARAMETERS, features

GAP, PATIENCE = 2, 100


def train(path, trees):
    rows = pd.read_csv(path)
    X, y, days = features(rows), rows["target"], rows["date_id"]
    for block in np.array_split(days.unique(), FOLDS):
        start, end = block[0], block[-1] + 1
        is_usable = y.notna() & ((days - start).abs() > GAP) & ((days - end).abs() > GAP)
        is_held = days.isin(block)
        training = lightgbm.Dataset(X[is_usable & ~is_held], y[is_usable & ~is_held])
        held_out = training.create_valid(X[is_usable & is_held], y[is_usable & is_held])
        stopping = lightgbm.early_stopping(PATIENCE, verbose=False)
        lightgbm.train(PARAMETERS, training, trees, [held_out], callbacks=[stopping])


if __name__ == "__main__":
    train(sys.argv[1], int(sys.argv[2]))
