import lightgbm
import numpy as np
import pytest

from tapereader.auction.learners.trees.forest import Forest
from tapereader.auction.learners.trees.shapley import shapley_values


def trained(seed=0, categorical=(), **parameters):
    random = np.random.default_rng(seed)
    X = random.normal(size=(3000, 8)).astype(np.float32)
    X[:, 0], X[:, 1] = random.integers(0, 70, len(X)), np.round(X[:, 1])
    y = X[:, 2] * X[:, 3] + (X[:, 0] % 3 == 0) + (X[:, 1] == 0) + random.normal(size=len(X))
    # Only the odd columns have empty values in training.
    X[(random.random(X.shape) < 0.1) & (np.arange(8) % 2 == 1)] = np.nan
    parameters |= {"verbosity": -1, "num_threads": 1, "min_data_per_group": 10}
    dataset = lightgbm.Dataset(X, y, categorical_feature=list(categorical))
    return lightgbm.train(parameters, dataset, 20), X


@pytest.mark.parametrize(
    "parameters",
    [
        {"num_leaves": 2},
        {"num_leaves": 300, "min_data_in_leaf": 2},
        {"objective": "l1"},
        {"min_data_in_leaf": 2000},
    ],
)
def test_equals_lightgbm_on_empty_and_zero_values(parameters):
    booster, X = trained(**parameters)
    random = np.random.default_rng(1)
    for odd in (np.nan, 0.0, -0.0, -1.0, -0.5, 1e-40, 500.0, 3e38):
        X[random.random(X.shape) < 0.04] = odd
    forest = Forest(booster.model_to_string())
    for rows in (X, X[:1], X[:129]):
        np.testing.assert_array_equal(forest.predict(rows.T), booster.predict(rows))


def test_values_on_either_side_of_each_threshold_go_lightgbms_way():
    booster, X = trained()
    splits = booster.trees_to_dataframe().dropna(subset="threshold").query("abs(threshold) < 1e30")
    columns = splits["split_feature"].str.removeprefix("Column_").astype(int).to_numpy()
    nearest = splits["threshold"].to_numpy(np.float32)
    forest, rows = Forest(booster.model_to_string()), X[: len(splits)]
    for values in (nearest, np.nextafter(nearest, 9), np.nextafter(nearest, -9)):
        rows[np.arange(len(rows)), columns] = values
        np.testing.assert_array_equal(forest.predict(rows.T), booster.predict(rows))


@pytest.mark.parametrize("field", ["split_feature", "left_child", "num_leaves", "leaf_value"])
def test_trees_that_point_outside_themselves_are_refused(field):
    text = trained()[0].model_to_string().replace(f"\n{field}=", f"\n{field}=99", 1)
    if field == "leaf_value":
        text = text.replace("\nleaf_value=", "\nleaf_value=1 ", 1)
    with pytest.raises(ValueError):
        Forest(text)


@pytest.mark.parametrize("leaf_rows", [5, 10_000])
def test_shapley_values_equal_lightgbms_even_for_a_tree_of_one_leaf(leaf_rows):
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 4)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + 1
    X[::7, 1] = np.nan
    parameters = {"min_data_in_leaf": leaf_rows, "feature_pre_filter": False, "verbosity": -1}
    booster = lightgbm.train(parameters, lightgbm.Dataset(X, y, params=parameters), 5)
    ours = shapley_values(Forest(booster.model_to_string()), X.T)
    np.testing.assert_array_equal(ours.T, booster.predict(X, pred_contrib=True))


def test_splits_by_category_are_refused():
    with pytest.raises(ValueError, match="by category"):
        Forest(trained(categorical=[0])[0].model_to_string())
