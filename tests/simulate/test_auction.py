import numpy as np
import polars as pl
import pytest

import tapereader as tr
from tapereader.simulate.auction import true_weights

SIZES = ("cross_size", "imbalance_size", "matched_size")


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


def test_quotes_and_closes_are_whole_cents(rows):
    for name in ("bid_price", "ask_price", "reference_price", "cross_price"):
        cents = 100 * rows[name] * rows["opening_wap"]
        assert (cents - cents.round()).abs().max() < 0.06


def test_the_close_is_often_the_reference_price(rows):
    last = rows.filter(seconds_in_bucket=540)
    assert 0.11 < (last["cross_price"] == last["reference_price"]).mean() < 0.25


def test_the_wap_returns_to_the_mid(rows):
    frame = rows.to_pandas()
    above_mid = frame.wap - (frame.bid_price + frame.ask_price) / 2
    move = frame.groupby(["date_id", "stock_id"]).wap.shift(-6) - frame.wap
    assert -0.7 < move.cov(above_mid) / above_mid.var() < -0.3


def test_a_stocks_closing_size_persists_and_its_first_imbalance_foretells_growth():
    first = tr.simulate_auction(20, 120, last_second=0).to_pandas()
    sizes = np.log(first.pivot(index="date_id", columns="stock_id", values="cross_size"))
    surprises = sizes - sizes.mean()
    assert sizes.mean().std() > surprises.std().mean()
    assert 0.3 < surprises.corrwith(surprises.shift()).mean() < 0.55
    growth, imbalance = (first[name] / first.matched_size for name in SIZES[:2])
    assert 0.35 < growth.rank().corr(imbalance.rank()) < 0.6


def test_a_finer_step_keeps_the_size_of_moves():
    sizes = [tr.simulate_auction(50, 4, step=step)["target"].abs().mean() for step in (10, 2)]
    assert 0.75 < sizes[1] / sizes[0] < 1.33


@pytest.fixture(scope="module")
def usual():
    return tr.simulate_auction(12, 3)


def day_one(usual, **options):
    """Day 1 without and with the options, which must leave the other days as they were."""
    unusual, is_chosen = tr.simulate_auction(12, 3, **options), pl.col("date_id") == 1
    assert unusual.filter(~is_chosen).select(usual.columns).equals(usual.filter(~is_chosen))
    return usual.filter(is_chosen), unusual.filter(is_chosen)


def test_a_crash_has_thin_wide_quotes_and_large_moves(usual):
    measures = {
        "depth": (pl.col("bid_size") + pl.col("ask_size")).mean(),
        "spread": (pl.col("ask_price") - pl.col("bid_price")).mean(),
        "move": pl.col("target").abs().mean(),
    }
    before, after = (day.select(**measures) for day in day_one(usual, crash_days=[1]))
    depth, spread, move = (after / before).row(0)
    assert depth == pytest.approx(1 / 8, rel=0.02)
    assert 2 < spread < 4.5 < move < 5.5


def test_a_rebalance_multiplies_auctions_and_leaves_quotes(usual):
    before, after = day_one(usual, rebalance_days=[1])
    factors = after["cross_size"] / before["cross_size"]
    assert (factors.min(), factors.max()) == pytest.approx((4, 400))
    assert after.drop(SIZES).equals(before.drop(SIZES))


def test_a_halted_stock_has_marked_empty_rows_and_no_target_that_needs_them(usual):
    before, after = day_one(usual, halt_days=[1])
    halted = after.filter("halted")
    assert halted["seconds_in_bucket"].to_list() == list(range(200, 400, 10))
    assert halted["wap"].count() == halted["matched_size"].count() == 0
    no_target = after.filter(pl.col("target").is_null())
    assert no_target["seconds_in_bucket"].to_list() == list(range(140, 400, 10))
    assert no_target["stock_id"].n_unique() == 1
    assert "halted" not in before


def test_a_split_lowers_one_price_for_good_and_leaves_sizes_in_dollars(usual):
    split = tr.simulate_auction(12, 3, split_days=[1])
    changed = split.with_columns(ratio=usual["opening_wap"] / split["opening_wap"]).filter(
        pl.col("ratio") != 1
    )
    assert changed.select("stock_id", "date_id").n_unique() == 2
    assert changed["date_id"].unique().sort().to_list() == [1, 2]
    np.testing.assert_allclose(changed["ratio"], 4, rtol=1e-6)
    assert split["cross_size"].equals(usual["cross_size"])


def test_a_day_that_is_not_simulated_is_refused():
    with pytest.raises(tr.InputError, match="a crash day is 3; it must be from 0 to 2"):
        tr.simulate_auction(4, 3, crash_days=[3])
