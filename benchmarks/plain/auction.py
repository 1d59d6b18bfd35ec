"""The auction job as a notebook does it: pandas, the published features, and LightGBM.

python -m benchmarks.plain.auction JOB DATA FOLD OUT, where `main` names the jobs.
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
    "verbosity": -1,
}
FOLDS = 5
# The folds may grow 6,300 trees each. On 300 real days of 13 stocks, they stop at 298 to 643.
TREES_A_FOLD = 400
KEPT_INSTANTS = 21
EXPLAINED_DAYS, EXPLAINED_ROWS_A_DAY = 10, 100  # as many as ours
NEW_TREES = 20  # that an update adds to each fold


def features(rows):
    stocks = rows["stock_id"].unique()
    return pandas_features(rows, pd.Series(1 / len(stocks), stocks), pandas_statistics(rows))


def training_seconds(path, trees_timed, trees_a_fold):
    """The recipe's time, extrapolated from the first trees of one fold."""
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
    lightgbm.train(PARAMETERS, train, trees_timed, [valid])
    a_fold = binned - prepared + (time.perf_counter() - binned) * trees_a_fold / trees_timed
    return prepared - started + FOLDS * a_fold


def grow_fold(data, trees, out):
    """Save one fold's model, grown with the recipe's own settings on every row of `data`."""
    import lightgbm

    rows = pd.read_parquet(data).dropna(subset="target")
    dataset = lightgbm.Dataset(features(rows), rows["target"].to_numpy())
    lightgbm.train(PARAMETERS, dataset, trees).save_model(out)


def load(fold):
    """The same model for each fold, which takes as long to run as five different ones."""
    import lightgbm

    return [lightgbm.Booster(model_file=fold) for _ in range(FOLDS)]


def predict(rows, boosters):
    X = features(rows).to_numpy()
    return np.mean([booster.predict(X) for booster in boosters], axis=0).clip(-64, 64)


def evaluate(rows, boosters):
    return scores(rows.assign(forecast=predict(rows, boosters)))


def scores(rows):
    """The rank correlation, and the mean errors by day, second and stock."""
    rows = rows.assign(error=(rows["target"] - rows["forecast"]).abs())
    ranks = rows.groupby("time_id")[["forecast", "target"]].rank(pct=True)
    groupings = ("date_id", "seconds_in_bucket", "stock_id")
    return ranks.corr(), [rows.groupby(by)["error"].mean() for by in groupings]


def explain(rows, boosters):
    """Each feature's mean Shapley value on a sample of rows. One fold stands for all five."""
    days = rows["date_id"].drop_duplicates().sample(frac=1, random_state=0)[:EXPLAINED_DAYS]
    X = features(rows[rows["date_id"].isin(days)])
    sample = X.sample(EXPLAINED_ROWS_A_DAY * len(days), random_state=0).to_numpy()
    shares = np.abs(boosters[0].predict(sample, pred_contrib=True)[:, :-1]).mean(axis=0)
    return pd.Series(shares, X.columns).sort_values(ascending=False)


def update(rows, boosters):
    """Each fold, with a few more trees grown on the new days."""
    import lightgbm

    known = rows["target"].notna().to_numpy()
    X, y = features(rows)[known], rows["target"].to_numpy()[known]
    return [
        lightgbm.train(PARAMETERS, lightgbm.Dataset(X, y), NEW_TREES, init_model=booster)
        for booster in boosters
    ]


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


def live_latencies(fold, table):
    """The seconds that `live` takes for each instant of a pandas frame."""
    forecast, seconds = live(load(fold), pandas_statistics(table)), []
    for _, instant in table.groupby("time_id"):
        started = time.perf_counter()
        forecast(instant)
        seconds.append(time.perf_counter() - started)
    return seconds


def live_day(instants, boosters):
    return list(map(live(boosters), instants))


def main(job, data, fold, out):
    if job == "live":
        forecast = live(load(fold))
        for line in sys.stdin:
            rows = pd.DataFrame(json.loads(line)["rows"])
            rows = rows.astype({"far_price": float, "near_price": float})
            print(json.dumps(forecast(rows).tolist()), flush=True)
        return
    rows = pd.read_csv(data)
    if job == "features":
        features(rows).to_parquet(out)
    elif job == "predict":
        rows[["row_id"]].assign(target=predict(rows, load(fold))).to_csv(out)
    elif job == "evaluate":
        print(evaluate(rows, load(fold)))
    elif job == "explain":
        print(explain(rows, load(fold)))
    elif job == "update":
        for number, booster in enumerate(update(rows, load(fold))):
            booster.save_model(f"{out}-{number}")
    else:
        from benchmarks.plain.report import page

        by_day, by_second, by_stock = evaluate(rows, load(fold))[1]
        charts = [(by_day, "line"), (by_second, "line"), (by_stock, "barh")]
        Path(out).write_text(page(charts, [by_stock.to_frame()]))


if __name__ == "__main__":
    main(*sys.argv[1:])
