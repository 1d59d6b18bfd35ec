import pytest

import tapereader as tr

QUICK = {
    "default": {"trees": 25, "learning_rate": 0.3},
    "ensemble": {"trees": 25, "learning_rate": 0.3, "epochs": 1, "width": 12},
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


@pytest.fixture(scope="session")
def models(earlier):
    return {name: tr.AuctionForecaster(name, it).fit(earlier) for name, it in QUICK.items()}


@pytest.fixture(params=list(QUICK))
def model(request, models):
    return models[request.param]


@pytest.fixture
def default(models):
    return models["default"]
