import copy

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone

import tapereader as tr
from tapereader.auction.targets import choose_target, labelled
from tapereader.market.index import read_index
from tapereader.market.stated_target import likeliest_target, stated_target
from tapereader.market.target import ColumnValue, WapMove


def found_in(rows):
    block = tr.read_snapshots(rows).block()
    return stated_target(block) or likeliest_target(block)


@pytest.mark.parametrize("scale", [1, 0.01, 0.0001, -1])
@pytest.mark.parametrize("stocks", [12, 2, 1])
def test_the_wap_move_is_recognised_in_any_unit(rows, scale, stocks):
    some = rows.filter(pl.col("stock_id") >= 12 - stocks).with_columns(pl.col("target") * scale)
    assert found_in(some) == WapMove(scale=scale, stated=scale)


@pytest.mark.parametrize("stocks", [12, 1])
@pytest.mark.parametrize(
    "other",
    [pl.col("matched_size").log(), pl.col("target").abs(), pl.col("target").shuffle(seed=0)],
)
def test_any_other_quantity_is_a_value_of_its_own(rows, other, stocks):
    some = rows.filter(pl.col("stock_id") >= 12 - stocks).with_columns(target=other)
    assert found_in(some) == ColumnValue(column="target")


def test_real_targets_are_the_wap_move_in_basis_points(shared):
    for name in ("history.parquet", "whole_days.csv.gz"):
        table = tr.read_snapshots(shared / "optiver" / name)
        for day in table.days[:: len(table.days) // 7][:-1]:
            assert stated_target(table.on_days([day]).block()) == WapMove()


def test_a_target_in_percent_gives_the_same_forecasts_in_percent(default, earlier, later, tmp_path):
    clone(default).fit(earlier.drop("target"), earlier["target"] / 100).save(tmp_path / "model")
    model = tr.load(tmp_path / "model")
    np.testing.assert_allclose(
        100 * model.predict_interval(later), default.predict_interval(later), atol=1e-3
    )
    assert model.score(later, later["target"] / 100) == pytest.approx(default.score(later), 1e-3)


def test_another_quantity_is_learnt_and_updated_as_itself(rows):
    sizes = rows.with_columns(target=pl.col("matched_size").log())
    table, last = tr.read_snapshots(sizes), sizes.filter(date_id=15)
    model = tr.AuctionForecaster().fit(table.between(0, 12)).update(table.between(13, 14))
    assert np.corrcoef(model.predict(last), last["target"])[0, 1] > 0.95
    median = sizes.filter(pl.col("date_id") < 13)["target"].median()
    error, baseline = ((last["target"] - it).abs().mean() for it in (model.predict(last), median))
    assert model.score(last) == pytest.approx(1 - error / baseline) and error < baseline / 4
    with pytest.warns(tr.DataWarning, match=r"from another quantity.* wap move in basis points"):
        copy.copy(model).update(rows.filter(date_id=15))
    with pytest.raises(tr.InputError, match="has no column target"):
        model.score(last.drop("target"))


def test_targets_in_another_unit_are_not_learnt(default, later):
    model = copy.copy(default)
    with pytest.warns(tr.DataWarning, match=r"in basis points, and the targets .* 0\.01 basis"):
        model.update(later.with_columns(pl.col("target") * 100))
    assert model.version_ == default.version_


@pytest.mark.parametrize(("scale", "offset"), [(0.0001, 1), (0.01, 100), (1, -20)])
def test_a_move_with_an_offset_is_recognised(rows, scale, offset):
    shifted = rows.with_columns(pl.col("target") * scale + offset)
    assert found_in(shifted) == WapMove(scale=scale, stated=scale, offset=offset)


def test_one_stocks_gross_return_is_recognised(rows):
    gross = rows.filter(stock_id=11).with_columns(target=1 + pl.col("target") / 1e4)
    assert found_in(gross) == WapMove(scale=0.0001, stated=0.0001, offset=1)


def test_a_falling_markets_raw_moves_have_no_offset(rows):
    falling = rows.with_columns(pl.col("wap") * (1 - pl.col("seconds_in_bucket") / 20_000))
    move = pl.col("wap").shift(-6).over("stock_id", "date_id") / pl.col("wap") - 1
    assert found_in(falling.with_columns(target=1e4 * move)) == WapMove()


def test_targets_with_another_offset_are_refused(default, later):
    with pytest.raises(
        tr.InputError, match=r"targets around 0, and those of .* lie around (99|100)"
    ):
        default.score(later.with_columns(pl.col("target") + 100.5))


@pytest.mark.parametrize("name", ["wap", "mid"])
def test_no_index_means_raw_moves_although_the_table_has_targets(later, name):
    table, none = tr.read_snapshots(later), read_index("none")
    price = pl.col("wap") if name == "wap" else pl.col("bid_price") + pl.col("ask_price")
    raw = later.select(1e4 * (price.shift(-6).over("stock_id", "date_id") / price - 1))
    outcomes = choose_target(table, none, name, None).outcomes(table.block(), none)
    np.testing.assert_allclose(outcomes, raw.to_series().to_numpy(), atol=1e-7)


@pytest.mark.parametrize("stocks", [12, 1])
@pytest.mark.parametrize("name", ["wap", "up"])
def test_a_target_of_zeros_and_ones_is_a_chance(rows, name, stocks):
    some = rows.filter(pl.col("stock_id") >= 12 - stocks).with_columns(up=pl.col("target") > 3)
    table = labelled(some, some["up"] if name == "wap" else None, name)
    target = choose_target(table, read_index(None), name, None)
    assert target.binary and target.share == pytest.approx(some["up"].mean())
    assert target.forecasts(table.block(), np.full(len(some), 9.0)).max() == 1


@pytest.mark.parametrize(("scale", "offset"), [(0.0001, 1), (1, 5)])
def test_a_target_with_an_offset_gives_the_same_forecasts_with_that_offset(
    default, earlier, later, scale, offset
):
    model = clone(default).fit(earlier, earlier["target"] * scale + offset)
    assert model.index_weights_ == pytest.approx(default.index_weights_, abs=1e-6)
    moves = (model.predict_interval(later) - offset) / scale
    np.testing.assert_allclose(moves, default.predict_interval(later), atol=1e-2)
    gain = model.score(later, later["target"] * scale + offset)
    assert gain == pytest.approx(default.score(later), rel=1e-2)


def test_a_pandas_y_of_true_and_false_may_have_gaps(later):
    y = (later["target"].to_pandas() > 0).astype("boolean").mask(lambda y: y.index == 1)
    found = labelled(later.to_pandas(), y, "wap").block().numbers("target")
    np.testing.assert_array_equal(found, y.astype(float))
