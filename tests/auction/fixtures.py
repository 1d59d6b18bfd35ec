from collections.abc import Mapping
from functools import cache

import pytest

import tapereader as tr

QUICK = {
    "default": {"trees": 25, "learning_rate": 0.3},
    "ensemble": {"trees": 25, "learning_rate": 0.3, "epochs": 1, "width": 12, "row_networks": 2},
    "published": {
        "trees": 40,
        "leaves": 8,
        "learning_rate": 0.1,
        "leaf_rows": 150,
        "validation": "kfold",
        "folds": 3,
    },
}


@pytest.fixture(scope="session")
def rows():
    """16 simulated days of 12 stocks that make up a whole index."""
    return tr.simulate_auction(stocks=12, days=16, seed=3, signal=3).drop("source")


@pytest.fixture(scope="session")
def earlier(rows):
    return rows.filter(rows["date_id"] < 13)


@pytest.fixture(scope="session")
def later(rows):
    return rows.filter(rows["date_id"] >= 13)


class TrainedWhenAsked(Mapping):
    def __init__(self, rows):
        self._trained = cache(lambda recipe: tr.AuctionForecaster(recipe, QUICK[recipe]).fit(rows))

    def __getitem__(self, recipe):
        return self._trained(recipe)

    def __iter__(self):
        return iter(QUICK)

    def __len__(self):
        return len(QUICK)


@pytest.fixture(scope="session")
def models(earlier):
    """A model of each recipe, by name. No test may change one."""
    return TrainedWhenAsked(earlier)


@pytest.fixture(params=list(QUICK))
def model(request, models):
    return models[request.param]


@pytest.fixture
def default(models):
    return models["default"]
