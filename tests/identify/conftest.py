import numpy as np
import polars as pl
import pytest

import tapereader as tr
from tapereader.runtime import compute

QUICK = {"batches": 60, "width": 16, "rounds": 2}


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    """Threads that share so small a network only spin, and take cores from the other tests."""
    monkeypatch.setattr(compute, "task_cores", lambda: 1)


@pytest.fixture(scope="session")
def quick():
    return QUICK


@pytest.fixture(scope="session")
def earlier():
    return tr.simulate_events(stocks=4, days=8)


@pytest.fixture(scope="session")
def later():
    return tr.simulate_events(stocks=4, days=3, first_day=8)


@pytest.fixture(scope="session")
def classifier(earlier):
    return tr.StockClassifier(settings=QUICK, threads=1).fit(earlier)


@pytest.fixture(scope="session")
def real_windows(shared):
    """The morning's windows of three stocks, and the next two hours'."""
    folder = shared / "windows"
    return [
        tr.read_windows(folder / f"X_{part}.csv", folder / f"y_{part}.csv")
        for part in ("train", "test")
    ]


@pytest.fixture(scope="session")
def truth(later):
    return later["stock"].to_numpy()[::100]


@pytest.fixture
def window():
    """Makes one window from (order, action, side, price, bid, ask, flux) rows."""

    def window(rows, **columns):
        names = ["order_id", "action", "side", "price", "bid", "ask", "flux"]
        usual = {"obs_id": 0, "venue": 0, "bid_size": 100, "ask_size": 300, "trade": False}
        given = {name: np.resize(value, len(rows)) for name, value in (usual | columns).items()}
        return pl.DataFrame(rows, names, orient="row").with_columns(**given)

    return window
