from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tapereader as tr

QUICK = {"trees": 10, "epochs": 1, "width": 12}


def running_high(day):
    return pd.DataFrame({"below_high": day.groupby("stock_id")["wap"].cummax() - day["wap"]})


def running_high_in_polars(day):
    return day.sort("stock_id").with_columns(
        below_high=pl.col("wap").cum_max().over("stock_id", order_by="seconds_in_bucket")
        - pl.col("wap")
    )


def running_high_resorted(day):
    return running_high(day.sort_values(["stock_id", "seconds_in_bucket"]))


def peeking(day):
    wap = day.groupby("stock_id")["wap"]
    return {
        "honest": wap.diff(),
        "next": wap.shift(-1),
        "days_mean": wap.transform("mean"),
        "only_at_290": wap.shift(-1).where(day["seconds_in_bucket"] == 290),
    }


@pytest.mark.parametrize("function", [running_high, running_high_in_polars, running_high_resorted])
def test_a_functions_columns_line_up_with_their_rows(later, function):
    shuffled = later.sample(fraction=1, shuffle=True, seed=0)
    high = pl.col("wap").cum_max().over("stock_id", "date_id", order_by="seconds_in_bucket")
    expected = shuffled.select(high - pl.col("wap")).to_series().cast(pl.Float32)
    assert (tr.auction_features(shuffled, function=function)["below_high"] == expected).all()


def test_find_leaks_names_each_column_that_looked_ahead(later):
    assert tr.find_leaks(peeking, later) == ["next", "days_mean", "only_at_290"]
    assert tr.find_leaks(running_high, later) == []


def test_fit_refuses_a_leak(earlier):
    with pytest.raises(tr.InputError, match="peeking looks ahead: next, days_mean, only_at_290"):
        tr.AuctionForecaster(function=peeking).fit(earlier)


def test_a_function_never_sees_the_target(earlier):
    with pytest.raises(tr.InputError, match="never given the target"):
        tr.AuctionForecaster(function=lambda day: {"cheat": day["target"]}).fit(earlier.to_pandas())


@pytest.mark.parametrize("recipe", ["default", "ensemble"])
def test_own_ideas_serve_fit_predict_and_live_alike(earlier, later, tmp_path, recipe):
    earlier, later = (it.with_columns(news=pl.col("bid_size") % 7) for it in (earlier, later))
    model = tr.AuctionForecaster(recipe, QUICK, columns=["news"], function=running_high).fit(
        earlier
    )
    assert model.feature_names_[-2:] == ["news", "below_high"]
    model.save(tmp_path / "model")
    session, day = (
        tr.load(tmp_path / "model", function=running_high).live(),
        later.filter(date_id=13),
    )
    session.warm_up()
    live = np.concatenate([session.update(instant) for instant in day.partition_by("time_id")])
    np.testing.assert_allclose(live, model.predict(day), 0, 1e-4 * (recipe == "ensemble"))
    with pytest.raises(tr.InputError, match="no column news"):
        model.predict(later.drop("news"))
    for function in (None, peeking):
        with pytest.raises(tr.InputError, match="trained with the feature function running_high"):
            tr.load(tmp_path / "model", function=function)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"columns": ["target"]}, "cannot be one of your feature columns"),
        ({"columns": ["wapp"]}, 'Did you mean "wap"'),
        (
            {"columns": ["row_id"]},
            'stock 0, day 0, second 0: row_id is "0_0_0", which is not a number',
        ),
        ({"function": lambda day: {"spread": day["wap"]}}, "already a feature named spread"),
        ({"function": lambda day: {"short": [1, 2]}}, "returned 2 rows for a day of 660"),
        ({"function": lambda day: day}, "must make at least one"),
    ],
)
def test_bad_ideas_are_refused(earlier, params, message):
    with pytest.raises(tr.InputError, match=message):
        tr.AuctionForecaster(settings=QUICK, **params).fit(earlier)


def test_training_calls_the_function_once_for_each_whole_day_after_trying_it():
    rows, calls = tr.simulate_auction(stocks=4, days=12), Counter()

    def spread(day: pl.DataFrame):
        calls[day["date_id"][0]] += len(day) == 4 * 55
        return day.select(wide=pl.col("ask_price") - pl.col("bid_price"))

    tr.AuctionForecaster(settings={"trees": 3}, function=spread).fit(rows)
    # Four of the days are also tried for leaks.
    assert sorted(calls.values())[:8] == [1] * 8
