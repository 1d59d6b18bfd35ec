from datetime import date
from itertools import permutations

import numpy as np
import polars as pl
import pytest

import tapereader as tr
from tapereader.io.tabular.dates import as_date
from tapereader.market.aliases import Aliases
from tapereader.market.index import Index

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


REUSED = [("META", "METV", 2), ("FB", "META", 4)]


def table_of(changes):
    return pl.DataFrame(changes, ["old", "new", "date"], orient="row")


def rows_under(unchanged, tickers):
    """Stocks S0 and S1, under the tickers that `tickers` gives for each day."""
    rows = unchanged.filter(pl.col("stock_id") < "S2", seconds_in_bucket=0)
    names = [tickers[day][int(stock[1])] for stock, day in rows["stock_id", "date_id"].rows()]
    return rows.with_columns(stock_id=pl.Series(names))


@pytest.mark.parametrize(
    ("changes", "tickers", "listed"),
    [
        (REUSED, ["FB A"] * 4 + ["META A"] * 2, ["META", "A"]),
        (REUSED[::-1], ["FB A"] * 4 + ["META A"] * 2, ["FB", "a"]),
        (REUSED, ["FB META"] * 2 + ["FB METV"] * 2 + ["META METV"] * 2, ["META", "METV"]),
        (REUSED, ["FB META"] * 2 + ["FB METV"] * 2 + ["META METV"] * 2, ["FB", "META"]),
        (REUSED, ["FB META"] * 2 + ["FB METV"] * 2 + ["META METV"] * 2, ["FB US", "METV US"]),
        ([("B", "C", 3), ("A", "B", 3)], ["A B"] * 3 + ["B C"] * 3, ["B", "C"]),
        ([("B", "A", 3), ("A", "B", 3)], ["A B"] * 3 + ["B A"] * 3, ["B", "A"]),
        ([("B", "C", 4), ("A", "B", 2)], ["A X"] * 2 + ["B X"] * 2 + ["C X"] * 2, ["B", "X"]),
        ([("B", "A", 4), ("A", "B", 2)], ["A X"] * 2 + ["B X"] * 2 + ["A X"] * 2, ["B", "X"]),
        ([("A-B", "C/B", 3)], ["A.B X"] * 3 + ["C.B X"] * 3, ["A B", "X"]),
    ],
)
def test_an_index_and_a_daily_table_mean_the_same_companies(unchanged, changes, tickers, listed):
    rows = rows_under(unchanged, [pair.split() for pair in tickers])
    found = tr.auction_features(
        rows,
        aliases=table_of(changes),
        index=dict(zip(listed, [3, 1], strict=True)),
        daily={"symbol": listed, "beta": [3, 1]},
        formulas={"weight_found": tr.column("stock_weights")},
    )
    assert found["beta"].to_list() == [3, 1] * 6
    assert found["weight_found"].to_list() == [0.75, 0.25] * 6


@pytest.mark.parametrize("column", ["date", "known_from"])
def test_dated_rows_use_the_tickers_of_their_own_day(unchanged, column):
    tickers = [["FB", "META"]] * 3 + [["META", "METV"]] * 3
    values = [(tickers[day][stock], day, 10 * stock + day) for day in range(6) for stock in (0, 1)]
    found = tr.auction_features(
        rows_under(unchanged, tickers),
        aliases=table_of([("META", "METV", 3), ("FB", "META", 3)]),
        daily=pl.DataFrame(values, ["symbol", column, "volume"], orient="row"),
    )
    expected = [0, 10, 1, 11, 2, 12, 3, 13, 4, 14, 5, 15]
    expected = [None, None, *expected[:-2]] if column == "date" else expected
    assert found["volume"].fill_nan(None).to_list() == expected


@pytest.mark.parametrize(
    ("lists", "first"),
    [
        ({date.min: {"META": 1.0, "A": 2.0}}, date.min),
        ({as_date(0): {"FB": 1.0, "A": 2.0}}, as_date(0)),
        ({as_date(3): {"META": 1.0, "A": 2.0}}, as_date(3)),
    ],
    ids=["no date", "its day's tickers", "later tickers"],
)
def test_changes_may_reach_an_index_in_any_order(lists, first):
    changes = [{2: {"META": "METV"}}, {4: {"FB": "META"}}, {6: {"A": "B"}}]
    expected = {first: {"FB": 1, "A": 2}, as_date(4): {"META": 1, "A": 2}}
    expected[as_date(6)] = {"META": 1, "B": 2}
    for order in permutations(changes):
        index, aliases = Index(lists), Aliases()
        for change in order:
            aliases = aliases.merged(Aliases(change))
            index = aliases.in_index(index)
        assert index.weights == aliases.in_index(index).weights == expected
