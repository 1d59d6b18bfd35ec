import numpy as np
import polars as pl
import pytest

import tapereader as tr
from tapereader.market.aliases import Aliases

TINY = {"trees": 5, "row_networks": 0}
CHANGE = {"old": ["S2"], "new": ["S2X"], "date": [4]}
WEIGHTS = {f"S{number}": number + 1.0 for number in range(5)}


@pytest.fixture(scope="module")
def unchanged():
    rows = tr.simulate_auction(stocks=5, days=6)
    return rows.with_columns(stock_id=pl.format("S{}", "stock_id"))


@pytest.fixture(scope="module")
def changed(unchanged):
    is_new = (pl.col("stock_id") == "S2") & (pl.col("date_id") >= 4)
    return unchanged.with_columns(
        stock_id=pl.when(is_new).then(pl.lit("S2X")).otherwise("stock_id")
    )


@pytest.mark.parametrize("ticker", ["S2", "S2X"])
def test_a_renamed_stock_keeps_its_history_weight_and_daily_values(unchanged, changed, ticker):
    def features(rows, weights, **params):
        daily = {"stock_id": list(weights), "beta": list(weights.values())}
        return tr.auction_features(rows, index=weights, daily=daily, **params)

    expected = features(unchanged, WEIGHTS)
    listed = {ticker if name == "S2" else name: it for name, it in WEIGHTS.items()}
    np.testing.assert_allclose(features(changed, listed, aliases=CHANGE), expected, 1e-6, 1e-9)
    assert not np.allclose(features(changed, listed), expected, equal_nan=True)


def test_a_trained_model_takes_a_change_and_keeps_it(unchanged, changed, tmp_path):
    model = tr.AuctionForecaster(settings=TINY, index=WEIGHTS)
    model.fit(unchanged.filter(pl.col("date_id") < 4)).save(tmp_path / "old")
    tr.load(tmp_path / "old", aliases=CHANGE).save(tmp_path / "new")
    loaded, today = tr.load(tmp_path / "new", aliases=CHANGE), changed.filter(date_id=4)
    session = loaded.live()
    live = np.concatenate([session.update(it) for it in today.partition_by("seconds_in_bucket")])
    np.testing.assert_allclose(live, model.predict(unchanged.filter(date_id=4)), 1e-9)
    assert loaded.index_weights_["S2X"] == model.index_weights_["S2"]


def test_a_renamed_stock_is_neither_new_nor_counted_twice(changed, caplog):
    model = tr.AuctionForecaster(settings=TINY, index=WEIGHTS, aliases=CHANGE)
    model.fit(changed.filter(pl.col("date_id") < 4))
    with caplog.at_level("INFO", "tapereader"):
        model.predict(changed.filter(date_id=4))
    assert "has not seen" not in caplog.text
    assert model.update(changed.filter(date_id=4)).describe()["stocks"] == len(WEIGHTS)


def test_a_ticker_that_is_used_again_is_another_stock():
    aliases = Aliases({3: {"META": "METV"}, 5: {"FB": "META"}})
    assert aliases.renamed(["FB", "META"], since=2) == ["META", "METV"]
    assert aliases.renamed(["FB", "META"], since=6) == ["FB", "META"]


def test_two_stocks_cannot_become_one(changed):
    merger = {"old": ["S1", "S2"], "new": ["S9", "S9"], "date": [4, 4]}
    with pytest.raises(tr.InputError, match="S9 in two changes of day 4"):
        tr.auction_features(changed, aliases=merger)
