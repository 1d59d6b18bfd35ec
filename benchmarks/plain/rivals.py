"""XGBoost and CatBoost with settings that suit a noisy target, each given so many CPU seconds.

They need `pip install xgboost-cpu catboost`. Each stops early on the latest fifth of the rows, and
is then grown anew on all of them, as far as its time allows.
"""

import time

import numpy as np

_MOST_TREES, _PATIENCE = 2000, 100
_KNEE = 2.5  # basis points, as in our own trees' Huber loss


def xgboost(X, y, seconds, seed):
    import xgboost

    class Deadline(xgboost.callback.TrainingCallback):
        def __init__(self, share):
            self.end = time.process_time() + share * seconds

        def after_iteration(self, *_):
            return time.process_time() > self.end

    settings = {"objective": "reg:pseudohubererror", "huber_slope": _KNEE, "base_score": 0}
    settings |= {"learning_rate": 0.03, "max_depth": 6, "max_bin": 64, "min_child_weight": 30}
    settings |= {"subsample": 0.5, "colsample_bytree": 0.25, "reg_lambda": 50, "random_state": seed}
    cut = len(y) * 4 // 5
    first = xgboost.XGBRegressor(
        n_estimators=_MOST_TREES,
        early_stopping_rounds=_PATIENCE,
        eval_metric="mae",
        callbacks=[Deadline(0.5)],
        **settings,
    ).fit(X[:cut], y[:cut], eval_set=[(X[cut:], y[cut:])], verbose=False)
    trees = round(1.25 * (first.best_iteration + 1))
    return xgboost.XGBRegressor(n_estimators=trees, callbacks=[Deadline(0.5)], **settings).fit(X, y)


def catboost(X, y, seconds, seed):
    import catboost

    class Deadline:
        def __init__(self, share):
            self.end = time.process_time() + share * seconds

        def after_iteration(self, _):
            return time.process_time() < self.end

    settings = {"loss_function": f"Huber:delta={_KNEE}", "learning_rate": 0.1, "depth": 6}
    settings |= {"border_count": 63, "rsm": 0.25, "l2_leaf_reg": 50, "random_seed": seed}
    settings |= {"leaf_estimation_method": "Gradient", "leaf_estimation_iterations": 1}
    settings |= {"verbose": False, "allow_writing_files": False}
    cut = len(y) * 4 // 5
    first = catboost.CatBoostRegressor(iterations=_MOST_TREES, eval_metric="MAE", **settings)
    first.fit(
        X[:cut],
        y[:cut],
        eval_set=(X[cut:], y[cut:]),
        early_stopping_rounds=_PATIENCE,
        callbacks=[Deadline(0.5)],
    )
    trees = int(np.ceil(1.25 * (first.get_best_iteration() + 1)))
    return catboost.CatBoostRegressor(iterations=trees, **settings).fit(
        X, y, callbacks=[Deadline(0.5)]
    )


RIVALS = {"XGBoost": xgboost, "CatBoost": catboost}
