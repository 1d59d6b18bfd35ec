import datetime as dt
import logging

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tapereader as tr
from tapereader.auction.index_recovery import find_index
from tapereader.market.target import WapMove
from tapereader.simulate.auction import true_weights


def index_of(frame, given=None):
    return find_index(tr.read_snapshots(frame), given)


def test_real_weights_are_recovered(shared):
    found = tr.index_weights(shared / "optiver/whole_days.csv.gz")
    expected = pl.read_csv(shared / "optiver/weights.csv")
    assert found["stock_id"].equals(expected["stock_id"])
    assert (found["weight"] - expected["weight"]).abs().max() < 0.0005


def test_part_of_a_real_index_is_explained_and_gets_equal_weights(shared, caplog):
    table = tr.read_snapshots(shared / "optiver/history.parquet")
    with pytest.raises(tr.InputError, match=r"cannot be recovered.*only part of the index"):
        tr.index_weights(table)
    with caplog.at_level(logging.INFO, "tapereader"):
        index = find_index(table)
    assert (index.source, index.whole, set(index.latest.values())) == ("equal", False, {1 / 13})
    assert "equal weights" in caplog.text


@pytest.mark.parametrize("stocks", [100, 180])
def test_even_most_of_a_real_index_is_not_taken_for_all_of_it(shared, stocks):
    frame = pl.read_csv(shared / "optiver/whole_days.csv.gz", infer_schema_length=None)
    assert not index_of(frame.filter(pl.col("stock_id") < stocks)).whole


def test_simulated_weights_are_recovered(rows):
    np.testing.assert_allclose(tr.index_weights(rows)["weight"], true_weights(12, 3), atol=1e-6)


def test_fewer_instants_than_stocks_are_refused():
    with pytest.raises(tr.InputError, match="it has 55"):
        tr.index_weights(tr.simulate_auction(stocks=80, days=1))


def test_a_file_comes_before_a_column_and_a_column_before_the_regression(rows):
    weighted = rows.with_columns(weight=1 / 12)
    sources = [index_of(weighted, {0: 1, 1: 3}), index_of(weighted), index_of(rows)]
    assert [it.source for it in sources] == ["file", "column", "regression"]
    assert sources[0].latest == {"0": 0.25, "1": 0.75}
    assert [it.whole for it in sources] == [False, False, True]
    assert index_of(rows, dict(enumerate(true_weights(12, 3)))).whole


def test_targets_come_from_wap_where_a_table_has_none(shared):
    frame = pd.read_csv(shared / "optiver/whole_days.csv.gz").query("date_id == 478")
    table = tr.read_snapshots(frame.drop(columns="target"))
    targets = WapMove().outcomes(table.block(), find_index(table, shared / "optiver/weights.csv"))
    known = frame["seconds_in_bucket"].to_numpy() <= 480
    assert np.isnan(targets[~known]).all()
    assert np.abs(targets - frame["target"])[known].max() < 0.03


def test_a_table_without_targets_trains(earlier, later):
    model = tr.AuctionForecaster(index=dict(enumerate(true_weights(12, 3)))).fit(
        earlier.drop("target")
    )
    assert model.score(later) > 0.02


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"ZZZ": 1}, "no weight to any stock"),
        ({0: -1}, "negative"),
        (pl.DataFrame({"stock_id": [1, 1], "weight": [1, 2]}), "two weights for stock 1"),
    ],
)
def test_bad_weights_are_refused(rows, given, message):
    with pytest.raises(tr.InputError, match=message):
        index_of(rows, given)


def test_dated_weights_hold_from_their_dates_and_are_saved(earlier, tmp_path):
    dated = earlier.with_columns(date_id=pl.lit(dt.date(2024, 1, 1)) + pl.duration(days="date_id"))
    weights = {
        "date": ["2024-01-01", "2024-01-01", "2024-01-05"],
        "stock_id": [0, 1, 1],
        "weight": [3, 1, 2],
    }
    tr.AuctionForecaster(settings={"trees": 2}, index=weights).fit(dated).save(tmp_path / "model")
    block = tr.read_snapshots(dated.filter(stock_id=1, seconds_in_bucket=0)).block()
    index = tr.load(tmp_path / "model").model_.space.index
    assert index.of_rows(block).tolist() == [0.25] * 4 + [1.0] * 9
    with pytest.raises(tr.InputError, match="has weights by date, and the frame has day numbers"):
        index_of(earlier, weights)
