import copy
import warnings

import numpy as np
import polars as pl
import pytest

import tapereader as tr

SIZES = pl.col("^.*_size$")
OTHER_UNITS = [
    (SIZES * 100, r"day 13: bid_size is \d+ times"),
    (SIZES / 1000, r"day 13: bid_size is 1/[\d,]+ of"),
    (pl.col("matched_size") / 1e6, r"matched_size is 1/[\d,]+ of"),
    (pl.lit(None, pl.Float64).alias("ask_size"), "day 13: ask_size is empty on every row"),
    (pl.lit(None, pl.Float64).alias("matched_size"), "matched_size is empty on every row"),
]


@pytest.mark.parametrize(("change", "message"), OTHER_UNITS)
def test_other_units_and_dead_columns_are_refused_everywhere(default, later, change, message):
    rows = later.filter(date_id=13).with_columns(change)
    for use in (
        default.predict,
        copy.copy(default).update,
        lambda it: tr.evaluate_auction(it, model=default),
        lambda it: default.live().update(it.head(12)),
    ):
        with pytest.raises(tr.InputError, match=message):
            use(rows)


def test_one_day_in_another_unit_is_found_among_many(default, rows):
    spoilt = rows.with_columns(SIZES * pl.when(date_id=6).then(100).otherwise(1))
    with pytest.raises(tr.InputError, match="day 6: bid_size is"):
        default.predict(spoilt)


def test_a_column_of_zeros_is_dead(default, later):
    with pytest.raises(tr.InputError, match="days 13 to 15: imbalance_buy_sell_flag is zero"):
        default.predict(later.with_columns(imbalance_buy_sell_flag=0))


def test_a_users_column_is_compared_too(earlier, later):
    def volume(rows, unit):
        return rows.with_columns(volume=unit * (pl.col("stock_id") + 5.0))

    model = tr.AuctionForecaster(settings={"trees": 2}, columns=["volume"]).fit(volume(earlier, 1))
    with pytest.raises(tr.InputError, match="volume is 1,000 times what the model trained on"):
        model.predict(volume(later, 1000))


def test_a_changed_market_is_a_warning_that_names_the_input_and_the_change(default, earlier):
    with pytest.warns(tr.DataWarning, match="matched_size is 1[2-4] times what the model trained"):
        forecasts = default.predict(earlier.with_columns(pl.col("matched_size") * 13))
    assert np.isfinite(forecasts).all()


def test_rows_on_another_step_are_refused_and_later_seconds_are_a_warning(default):
    with pytest.raises(
        tr.InputError, match="rows every 5 s, and the model trained on rows every 10"
    ):
        default.predict(fine := tr.simulate_auction(12, 1, 3, step=5).drop("source"))
    with pytest.raises(tr.InputError, match="second 5: the model reads rows every 10 s"):
        default.live().update(fine.filter(seconds_in_bucket=5))
    with pytest.warns(tr.DataWarning, match="rows past second 540"):
        default.predict(tr.simulate_auction(12, 1, 3, last_second=599).drop("source"))


def test_a_model_of_finer_rows_reads_its_lags_in_seconds(tmp_path):
    fine = tr.simulate_auction(4, 3, step=2)
    coarse = pl.col("seconds_in_bucket") % 10 == 0
    settings = {"groups": "returns,flow,book,phase,index"}
    on_fine, on_coarse = (
        tr.auction_features(it, settings=settings) for it in (fine, fine.filter(coarse))
    )
    np.testing.assert_array_equal(on_fine.filter(coarse), on_coarse)
    tr.AuctionForecaster(settings={"trees": 2}).fit(fine).save(tmp_path / "model")
    with pytest.raises(tr.InputError, match="Convert with --step 2"):
        tr.load(tmp_path / "model").predict(fine.filter(coarse))


def test_few_of_the_stocks_or_of_the_index_are_warnings(default, earlier, later):
    with pytest.warns(tr.DataWarning, match="has 1 of the 12 stocks trained on"):
        default.predict(later.filter(stock_id=3))
    with pytest.warns(tr.DataWarning, match="weight to only 1 of the 12 stocks"):
        tr.AuctionFeatures(index={3: 1}).fit(earlier)


def test_real_days_raise_no_false_alarm(shared):
    history = tr.read_snapshots(shared / "optiver/history.parquet")
    whole = tr.read_snapshots(shared / "optiver/whole_days.csv.gz")
    quick = {"trees": 2, "epochs": 0.1}
    few = tr.AuctionForecaster(settings=quick).fit(history.between(0, 19))
    many = tr.AuctionForecaster(settings=quick).fit(whole.between(0, 1))
    with warnings.catch_warnings():
        warnings.simplefilter("error", tr.DataWarning)
        assert np.isfinite(few.predict(history)).all() and np.isfinite(few.predict(whole)).all()
        assert np.isfinite(many.predict(whole)).all()
    with pytest.warns(tr.DataWarning, match=r"matched_size is \d+ times"):
        largest = history.between(346, 346)
        session, frame = few.live(), largest.to_frame().drop("target")
        live = [session.update(it) for it in frame.partition_by("seconds_in_bucket")]
        np.testing.assert_array_equal(np.concatenate(live), few.predict(largest))
