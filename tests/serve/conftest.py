import datetime as dt

import polars as pl
import pytest

import tapereader as tr
from tests.live.feed.conftest import day, exchange, unbroken  # noqa: F401

HOSTILE = '<img src=x onerror="document.title=1">&amp;'
STOCKS = ["AAA", "BBB", "CCC", "DDD", "=1+1", HOSTILE]
DAYS = [dt.date(2024, 3, number) for number in (4, 5, 6, 7, 8, 11, 12, 13)]
TARGETS = {"move": "mid", "close": "close_price", "size": "close_size"}


@pytest.fixture(scope="session")
def market():
    """Eight dated days of six stocks, two of which have awkward names."""
    rows = tr.simulate_auction(stocks=len(STOCKS), days=len(DAYS), seed=5, signal=3)
    return rows.drop("row_id", "time_id").with_columns(
        pl.col("stock_id").replace_strict(dict(enumerate(STOCKS))),
        pl.col("date_id").replace_strict(dict(enumerate(DAYS))),
    )


@pytest.fixture(scope="session")
def close(market):
    """The first day that the models have not learnt."""
    return market.filter(date_id=DAYS[6])


@pytest.fixture(scope="session")
def trio(market):
    """A model of each of a desk's three targets."""
    earlier, settings = market.filter(pl.col("date_id") < DAYS[6]), {"trees": 5, "leaf_rows": 20}
    return {
        name: tr.AuctionForecaster(settings=settings, target=target).fit(earlier)
        for name, target in TARGETS.items()
    }
