import json
from datetime import date

import numpy as np
import polars as pl
import pytest

import tapereader as tr
from benchmarks.plain import backtest as plain

POLICIES = ("taker", "timing", "cross")
SECOND, STOCK, DAY = pl.col("seconds_in_bucket"), pl.col("stock_id"), pl.col("date_id")


def random_forecasts(rows, size=8.0):
    return rows.with_columns(forecast=np.random.default_rng(0).normal(0, size, len(rows)))


def backtest(rows, policy, **options):
    return tr.backtest_auction(rows, forecasts=rows, policy=policy, **options)


@pytest.fixture(scope="module")
def gappy(later):
    """With absent rows, empty quotes, empty and zero forecasts, and a stock without a cross."""
    rows, place = random_forecasts(later).sample(fraction=0.95, seed=0), pl.int_range(pl.len())
    return rows.with_columns(
        pl.when(place % 37 > 0).then(pl.col("bid_price", "ask_price", "wap")),
        pl.when(place % 41 > 0).then(pl.col("forecast") * (place % 43 > 0)),
        pl.when(STOCK != 3).then("cross_price"),
    )


@pytest.mark.parametrize(
    ("policy", "options"),
    [
        *((policy, {}) for policy in POLICIES),
        ("taker", {"horizon": 20, "fee_bp": 0.7}),
        ("taker", {"threshold": 0.3, "fee_bp": 0.2}),
        ("timing", {"horizon": 120, "threshold": 4, "fee_bp": 1}),
        ("cross", {"fee_bp": 0.5}),
        ("cross", {"threshold": 0}),
    ],
)
def test_each_policy_equals_plain_pandas(gappy, policy, options):
    result, frame = backtest(gappy, policy, **options), gappy.to_pandas()
    placed = plain.orders(frame, policy, **options)
    mid = (frame.bid_price + frame.ask_price) / 2
    rule = frame.assign(forecast=(1e4 * (frame.wap - mid) / mid).where(frame.forecast.notna()))
    assert result["unresolved"] > 0
    for ours, part in (
        (result.summary, placed),
        (result["wap_mid_rule"], plain.orders(rule, policy, **options)),
        (result["by_day"][1], placed.query("date_id == 14")),
        (result["by_second"][7], placed.query("seconds_in_bucket == 70")),
        (result["by_stock"][5], placed.query("stock_id == 5")),
    ):
        expected = plain.figures(part)
        assert {name: ours[name] for name in expected} == pytest.approx(expected)
    assert result["by_day"][-1]["cumulative_dollars"] == pytest.approx(result["dollars"])


@pytest.fixture
def one_view(later):
    """One forecast of +30 bp at quotes of 0.9995 and 1.0005, which are 20 bp higher afterwards."""
    rise = (SECOND > 0) * 0.002
    return later.filter(date_id=13, stock_id=0).with_columns(
        bid_price=0.9995 + rise,
        ask_price=1.0005 + rise,
        wap=1 + rise,
        bid_size=10_000,
        ask_size=20_000,
        cross_price=1.001,
        forecast=pl.when(SECOND == 0).then(30.0),
    )


@pytest.mark.parametrize(
    ("policy", "orders", "bp", "dollars"),
    [("taker", 1, 8, 16), ("timing", 2, 10, 30), ("cross", 1, 3, 6)],
)
def test_one_forecast_earns_what_the_quotes_say(one_view, policy, orders, bp, dollars):
    target = "close_price" if policy == "cross" else "mid"
    result = backtest(one_view.drop("target"), policy, fee_bp=1, target=target)
    found = (result["orders"], result["bp_per_order"], result["dollars"])
    assert found == pytest.approx((orders, bp, dollars))
    assert json.loads(result.to_json())["bp_low"] is None


@pytest.mark.parametrize(
    "spoilt",
    [
        lambda at: {"stale": at},
        lambda at: {"halted": at},
        lambda at: {"quality": pl.when(at).then(pl.lit("stale"))},
        lambda at: {"bid_price": pl.col("bid_price") + at * 0.002},
    ],
    ids=["stale", "halted", "said by the forecasts", "crossed"],
)
def test_nothing_fills_at_a_quote_that_nobody_could_trade(one_view, spoilt):
    for second, expected in ((0, (0, 0)), (60, (0, 1)), (70, (1, 0))):
        rows = one_view.drop("target").with_columns(**spoilt(SECOND.eq(second)))
        result = backtest(rows, "taker")
        assert (result["orders"], result["unresolved"]) == expected


def test_orders_stop_at_the_cutoff_and_a_horizon_before_the_last_second(later):
    rows = random_forecasts(later).filter(SECOND <= 500, (DAY > 13) | (SECOND <= 480))
    for policy, last in (("cross", 290), ("taker", 440), ("timing", 440)):
        by_second = backtest(rows, policy, threshold=0).tables["by_second"]
        assert by_second.filter(pl.col("orders") > 0)["second"].max() == last
    # The first day ends early, which nobody knew when its last two instants placed their orders.
    assert backtest(rows, "taker", threshold=0)["unresolved"] == 2 * 12


def test_with_random_signs_timing_saves_nothing_and_the_others_lose():
    rows = tr.simulate_auction(stocks=100, days=16)
    timing, taker, cross = (
        backtest(random_forecasts(rows), it) for it in ("timing", "taker", "cross")
    )
    assert timing["bp_low"] < 0 < timing["bp_high"] < 0.2
    assert taker["bp_high"] < 0 and cross["bp_high"] < 0


def test_the_interval_comes_from_days_and_not_from_orders(rows):
    rows = random_forecasts(rows)
    result = backtest(rows, "timing")
    days = plain.orders(rows.to_pandas(), "timing").groupby("date_id").bp.mean()
    assert result["bp_high"] - result["bp_per_order"] == pytest.approx(2.131 * days.sem(), rel=0.1)


def test_a_model_trades_only_on_days_that_it_has_not_seen(default, rows, later):
    result = tr.backtest_auction(rows, default, policy="timing")
    expected = backtest(later.with_columns(forecast=default.predict(later)), "timing")
    assert result["by_day"] == expected["by_day"] and result["days"] == 3
    assert tr.evaluate_auction(rows, model=default)["trading"][0]["dollars"] == result["dollars"]


def test_forecasts_in_percent_pass_the_same_threshold(later):
    rows = random_forecasts(later)
    in_percent = rows.with_columns(pl.col("target", "forecast") / 100)
    assert backtest(in_percent, "taker")["orders"] == backtest(rows, "taker")["orders"] > 0


def test_stand_in_crosses_are_labelled(later):
    rows = random_forecasts(later)
    last = (pl.col("wap") * (1 + pl.col("target") / 1e4)).filter(SECOND == 540).first()
    made_up = backtest(rows.with_columns(cross_price=last.over(STOCK, DAY)), "cross")
    assert made_up["stand_in_crosses"] and "with stand-in crosses" in made_up.headline
    assert not backtest(rows, "cross")["stand_in_crosses"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": "taker", "horizon": 25}, "multiple of 10, and at most its last second, 540"),
        ({"policy": "timing", "horizon": 600}, "multiple of 10, and at most its last second, 540"),
        ({"policy": "cross", "horizon": 60}, "give no horizon"),
        ({"policy": "taker", "threshold": -1}, "0 or more"),
        ({"policy": "taker", "fee_bp": float("nan")}, "the fee is nan"),
        ({"policy": "taker", "target": "close_price"}, "needs forecasts of a move"),
        ({"policy": "taker", "fees": 1}, 'no parameter "fees"'),
    ],
)
def test_options_that_make_no_sense_are_refused(later, options, message):
    with pytest.raises(tr.InputError, match=message):
        backtest(random_forecasts(later), **options)


def test_the_cross_needs_its_column(later):
    with pytest.raises(tr.InputError, match="has no column cross_price"):
        backtest(random_forecasts(later).drop("cross_price"), "cross")


def test_the_time_of_the_cut_decides_what_is_before_the_cutoff(later):
    first = later.filter(date_id=13, stock_id=0, seconds_in_bucket=0).drop("row_id", "target")
    seconds = pl.DataFrame({"seconds_in_bucket": range(310)})
    rows = first.drop("seconds_in_bucket").join(seconds, how="cross")
    rows = rows.with_columns(pl.col("bid_size") + SECOND, forecast=5.0)
    for delay, last in ((0, 299), (2, 297)):
        cut = rows.with_columns(conversion=pl.lit(json.dumps({"step": 1, "delay": delay})))
        by_second = backtest(cut, "cross", threshold=0).tables["by_second"]
        assert by_second.filter(pl.col("orders") > 0)["second"].max() == last


def test_each_day_trades_under_the_rules_of_its_date(later):
    dates = {13: date(2018, 10, 26), 14: date(2018, 10, 29), 15: date(2024, 6, 3)}
    rows = random_forecasts(later).with_columns(DAY.replace_strict(dates))
    result = backtest(rows, "cross", threshold=0)
    assert [day["orders"] for day in result["by_day"]] == [0, 30 * 12, 30 * 12]
    assert any(note.startswith("On 1 day, Nasdaq's rules") for note in result.notes)


def test_the_cross_is_also_traded_on_the_reference_price_and_dollars_are_a_ceiling(later):
    rows = random_forecasts(later)
    mid = (pl.col("bid_price") + pl.col("ask_price")) / 2
    rule = rows.with_columns(forecast=1e4 * (pl.col("reference_price") - mid) / mid).to_pandas()
    result, expected = (
        backtest(rows, "cross", threshold=0.1),
        plain.orders(rule, "cross", threshold=0.1),
    )
    assert result["reference_mid_rule"]["bp_per_order"] == pytest.approx(expected.bp.mean())
    assert "which is a ceiling" in result.headline
    assert backtest(rows, "timing")["reference_mid_rule"] is None
