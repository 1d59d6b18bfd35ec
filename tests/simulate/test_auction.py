import numpy as np
import polars as pl
import pytest

import tapereader as tr
from tapereader.simulate.auction import true_weights


@pytest.fixture(scope="module")
def rows():
    return tr.simulate_auction(stocks=100, days=12, seed=1)


def test_a_seed_fixes_each_day_whatever_follows(rows):
    assert tr.simulate_auction(100, 2, seed=1).equals(rows.filter(pl.col("date_id") < 2))
    assert not tr.simulate_auction(100, 2, seed=2).equals(rows.filter(pl.col("date_id") < 2))


def test_rows_have_the_real_tables_scale_and_gaps(rows):
    assert 7 < rows["target"].std() < 11
    assert rows.filter(pl.col("seconds_in_bucket") < 300)["near_price"].count() == 0
    assert 0 < rows.filter(pl.col("seconds_in_bucket") >= 300)["far_price"].null_count() < 1000
    assert rows["stock_id"].n_unique() < 100
    assert (rows.filter(seconds_in_bucket=0)["wap"] == 1).all()


def test_wap_and_target_follow_their_definitions(rows):
    frame = rows.to_pandas()
    bids, asks = frame.bid_size / frame.bid_price, frame.ask_size / frame.ask_price
    wap = (frame.bid_price * asks + frame.ask_price * bids) / (bids + asks)
    np.testing.assert_allclose(wap, frame.wap, atol=5e-6)
    ratio = frame.groupby(["date_id", "stock_id"]).wap.shift(-6) / frame.wap
    weight = true_weights(100, 1)[frame.stock_id] * ratio.notna()
    index = (ratio * weight).groupby(frame.time_id).transform("sum") / weight.groupby(
        frame.time_id
    ).transform("sum")
    assert (1e4 * (ratio - index) - frame.target).abs().max() < 1e-5


def test_the_signal_can_be_turned_off(rows):
    def correlation(frame):
        return frame.select(pl.corr("target", "imbalance_buy_sell_flag")).item()

    assert correlation(rows) > 0.03
    assert abs(correlation(tr.simulate_auction(100, 12, seed=1, signal=0))) < 0.02


def test_the_cross_follows_from_the_last_instant():
    last = (
        tr.simulate_auction(50, 20, last_second=600).filter(seconds_in_bucket=600).drop_nulls("wap")
    )
    moves = [last[name] / last["wap"] - 1 for name in ("cross_price", "near_price")]
    assert np.corrcoef(*moves)[0, 1] > 0.7
    assert (
        (last["cross_size"] - last["matched_size"])
        .is_between(-0.01, last["imbalance_size"] + 0.01)
        .all()
    )


def test_a_finer_step_keeps_the_size_of_moves():
    sizes = [tr.simulate_auction(50, 4, step=step)["target"].abs().mean() for step in (10, 2)]
    assert 0.75 < sizes[1] / sizes[0] < 1.33
