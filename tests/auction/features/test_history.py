import datetime as dt

import numpy as np
import polars as pl
import pytest

import tapereader as tr

STOCK_DAY = ["stock_id", "date_id"]


def test_typical_values_equal_plain_pandas():
    rows = tr.simulate_auction(3, 26).filter((pl.col("stock_id") > 0) | (pl.col("date_id") != 22))
    frame = rows.to_pandas().assign(spread=lambda it: 1e4 * (it.ask_price - it.bid_price))
    by_day = frame.groupby(STOCK_DAY).agg(spread=("spread", "mean"), size=("matched_size", "last"))
    by_day = by_day.unstack("stock_id")
    typical, yesterday = by_day.shift().rolling(20, min_periods=1).median(), by_day.shift()

    def on_rows(values):
        return values.to_numpy()[frame.date_id, frame.stock_id]

    ours = tr.auction_features(rows)
    for name, expected in {
        "typical_spread": on_rows(typical["spread"]),
        "matched_to_typical": np.log(frame.matched_size / on_rows(typical["size"])),
        "yesterday_size_to_typical": np.log(on_rows(yesterday["size"] / typical["size"])),
    }.items():
        np.testing.assert_allclose(ours[name], expected, 1e-5, 1e-5, err_msg=name)


def test_a_model_of_later_days_reads_none_of_them_for_an_earlier_day(rows):
    table = tr.read_snapshots(rows)
    maker = tr.AuctionFeatures().fit(table.between(8, 15))
    assert maker.transform(table.between(3, 3))["typical_spread"].is_nan().all()
    np.testing.assert_array_equal(
        maker.transform(table.between(0, 3))["typical_spread"],
        tr.auction_features(table.between(0, 3))["typical_spread"],
    )


def test_the_table_and_an_update_roll_the_summaries_forward_alike(default, rows, later, tmp_path):
    tr.AuctionForecaster(settings=default.settings).fit(rows.head(13 * 660)).update(
        later.filter(pl.col("date_id") < 15)
    ).save(tmp_path / "model")
    model = tr.load(tmp_path / "model")
    np.testing.assert_array_equal(
        model.predict(later.filter(date_id=15)), model.predict(rows)[-660:]
    )


@pytest.mark.parametrize("change", [pl.col("date_id") + 2000, pl.col("stock_id") + 50])
@pytest.mark.filterwarnings("ignore:THE MODEL KNOWS NONE")
def test_a_long_break_or_a_new_stock_still_gets_sound_forecasts(default, later, change):
    rows = later.with_columns(change)
    alone = np.concatenate([default.predict(day) for day in rows.partition_by("date_id")])
    gain = 1 - (later["target"] - alone).abs().mean() / later["target"].abs().mean()
    assert gain > default.score(later) / 2


def test_special_days_are_features_only_where_dates_are_known(later):
    days = {13: dt.date(2024, 3, 15), 14: dt.date(2024, 3, 28), 15: dt.date(2024, 11, 29)}
    dated = later.with_columns(pl.col("date_id").replace_strict(days))
    names = ["month_end", "quarter_end", "option_expiry", "half_day"]
    assert tr.auction_features(dated)[::660, names].rows() == [
        (0, 0, 1, 0),
        (1, 1, 0, 0),
        (1, 0, 0, 1),
    ]
    assert "month_end" not in tr.auction_features(later)


@pytest.mark.parametrize("mark", ["stale", "halted"])
def test_summaries_leave_out_stale_and_halted_rows(later, mark):
    is_marked = (pl.col("date_id") == 13) & pl.col("seconds_in_bucket").is_between(100, 200)
    wide = pl.when(is_marked).then(pl.col("ask_price") + 0.01).otherwise("ask_price")
    marked = later.with_columns(is_marked.alias(mark), ask_price=wide)
    ours, without = (
        tr.auction_features(rows)["typical_spread"].tail(660)
        for rows in (marked, later.filter(~is_marked))
    )
    np.testing.assert_array_equal(ours, without)


def test_a_split_is_no_return(later):
    def returns(price_ratio):
        is_changed = (pl.col("stock_id") == 0) & (pl.col("date_id") == 15)
        price = pl.col("opening_wap") * pl.when(is_changed).then(price_ratio).otherwise(1)
        equal = dict.fromkeys(range(12), 1.0)
        features = tr.auction_features(later.with_columns(opening_wap=price), index=equal)
        return features["relative_day_return"][-12]

    assert returns(1.05) - returns(1) == pytest.approx(1e4 * np.log(1.05) * 11 / 12, rel=1e-3)
    assert returns(1 / 2) == returns(4 / 5) == returns(10) == 0
