"""The auction job as a notebook does it: pandas, the published features, and LightGBM.

python -m benchmarks.plain.auction features|predict|evaluate|report|live DATA BOOSTERS OUT
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.plain.features import pandas_features, pandas_statistics

PARAMETERS = {
    "objective": "mae",
    "num_leaves": 256,
    "max_depth": 11,
    "learning_rate": 0.00871,
    "bagging_fraction": 0.7,
    "bagging_freq": 1,
    "feature_fraction": 0.7,
    "force_col_wise": True,
    "verbosity": -1,
}
FOLDS = 5
# The folds may grow 6,300 trees each. This is about where they stop on 300 real days of 13 stocks.
TREES_A_FOLD = 400
KEPT_INSTANTS = 21


def features(rows):
    stocks = rows["stock_id"].unique()
    return pandas_features(rows, pd.Series(1 / len(stocks), stocks), pandas_statistics(rows))


def training_seconds(path, trees_timed, trees_a_fold):
    """The recipe's time, extrapolated from the first trees of one fold, and that fold's model."""
    import lightgbm

    started = time.perf_counter()
    rows = pd.read_csv(path)
    X, known = features(rows), rows["target"].notna()
    held_out = rows["date_id"] >= rows["date_id"].quantile(1 - 1 / FOLDS)
    y, prepared = rows.pop("target"), time.perf_counter()
    del rows
    train = lightgbm.Dataset(
        X[known & ~held_out], y[known & ~held_out], params=PARAMETERS
    ).construct()
    valid = train.create_valid(X[known & held_out], y[known & held_out]).construct()
    binned = time.perf_counter()
    booster = lightgbm.train(PARAMETERS, train, trees_timed, [valid])
    a_fold = binned - prepared + (time.perf_counter() - binned) * trees_a_fold / trees_timed
    return prepared - started + FOLDS * a_fold, booster


def shaped_booster(X, y, trees):
    """A model of the recipe's shape. Few rows and coarse bins keep it quick to make, and small."""
    import lightgbm

    parameters = PARAMETERS | {"max_bin": 15, "feature_fraction": 0.1}
    return lightgbm.train(parameters, lightgbm.Dataset(X[:11_000], y[:11_000]), trees)


def load(boosters):
    import lightgbm

    return [lightgbm.Booster(model_file=path) for path in sorted(Path(boosters).glob("*.txt"))]


def predict(rows, boosters):
    X = features(rows).to_numpy()
    return np.mean([booster.predict(X) for booster in boosters], axis=0).clip(-64, 64)


def evaluate(rows, boosters):
    """The rank correlation, and the mean errors by day, second and stock."""
    rows = rows.assign(forecast=predict(rows, boosters))
    rows["error"] = (rows["target"] - rows["forecast"]).abs()
    ranks = rows.groupby("time_id")[["forecast", "target"]].rank(pct=True)
    groupings = ("date_id", "seconds_in_bucket", "stock_id")
    return ranks.corr(), [rows.groupby(by)["error"].mean() for by in groupings]


def live(boosters, statistics=None):
    """A function from an instant's rows to their forecasts, by way of the last few instants."""
    recent, names = [], boosters[0].feature_name()

    def forecast(instant):
        nonlocal statistics
        statistics = statistics or pandas_statistics(instant)
        recent[:] = [*recent, instant][-KEPT_INSTANTS:]
        weights = pd.Series(1 / len(instant), instant["stock_id"])
        X = pandas_features(pd.concat(recent), weights, statistics).iloc[-len(instant) :]
        values = X[names].to_numpy()
        return np.mean([booster.predict(values) for booster in boosters], 0).clip(-64, 64)

    return forecast


def main(job, data, boosters, out):
    if job == "live":
        forecast = live(load(boosters))
        for line in sys.stdin:
            rows = pd.DataFrame(json.loads(line)["rows"])
            rows = rows.astype({"far_price": float, "near_price": float})
            print(json.dumps(forecast(rows).tolist()), flush=True)
        return
    rows = pd.read_csv(data)
    if job == "features":
        features(rows).to_parquet(out)
    elif job == "predict":
        rows[["row_id"]].assign(target=predict(rows, load(boosters))).to_csv(out)
    elif job == "evaluate":
        print(evaluate(rows, load(boosters)))
    else:
        from benchmarks.plain.report import page

        by_day, by_second, by_stock = evaluate(rows, load(boosters))[1]
        charts = [(by_day, "line"), (by_second, "line"), (by_stock, "barh")]
        Path(out).write_text(page(charts, [by_stock.to_frame()]))


if __name__ == "__main__":
    main(*sys.argv[1:])
