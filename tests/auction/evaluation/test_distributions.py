"""Quantiles and probabilities, against scikit-learn's scores and plain pandas."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import brier_score_loss, mean_pinball_loss

import tapereader as tr

SCORES = ("pinball_loss", "pinball_q10", "below_q10", "below_q97.5", "brier", "brier_skill")


@pytest.fixture(scope="module")
def scored(later):
    forecast = 0.3 * pl.col("target") + np.random.default_rng(0).normal(0, 2, len(later))
    return later.with_columns(
        **{"forecast": forecast, "q10": forecast - 7, "q97.5": forecast + 9},
        p_up=1 / (1 + (-forecast / 3).exp()),
        side=pl.col("stock_id") % 2,
    )


def plain_scores(frame):
    losses = [
        mean_pinball_loss(frame.target, frame[name], alpha=level)
        for name, level in (("q10", 0.1), ("q97.5", 0.975))
    ]
    rose = frame.target > 0
    brier = brier_score_loss(rose, frame.p_up)
    return [
        np.mean(losses),
        losses[0],
        (frame.target < frame.q10).mean(),
        (frame.target < frame["q97.5"]).mean(),
        brier,
        1 - brier / brier_score_loss(rose, np.full(len(rose), rose.mean())),
    ]


def test_a_tables_quantiles_and_p_up_are_scored_in_every_grouping(scored):
    result, frame = tr.evaluate_auction(scored, forecasts=scored, by="side"), scored.to_pandas()
    for ours, part in (
        (result.summary, frame),
        (result["by_fold"][0], frame),
        (result["by_day"][1], frame.query("date_id == 14")),
        (result["by_second"][30], frame.query("seconds_in_bucket == 300")),
        (result["by_stock"][5], frame.query("stock_id == 5")),
        (result["groups"][1], frame.query("side == 1")),
    ):
        assert [ours[name] for name in SCORES] == pytest.approx(plain_scores(part))
    assert f"{result['below_q10']:.0%} of outcomes fell below the quantile q10" in result.headline


@pytest.mark.parametrize("rarity", [1, 0.001])
def test_calibration_is_by_decile_of_the_probability(scored, rarity):
    rows = scored.with_columns(pl.col("p_up") * rarity)
    frame = rows.to_pandas().assign(rose=lambda frame: frame.target > 0)
    expected = frame.groupby(pd.qcut(frame.p_up, 10))[["p_up", "rose"]].mean()
    found = tr.evaluate_auction(rows, forecasts=rows).tables["calibration"]
    assert found["decile"].to_list() == list(range(1, 11))
    np.testing.assert_allclose(found["mean_probability"], expected.p_up, rtol=0.01)
    np.testing.assert_allclose(found["share"], expected.rose, atol=0.02)


def test_a_model_scores_as_the_quantiles_and_p_up_that_it_gives(default, later, tmp_path):
    asked = {"quantiles": [0.1, 0.975], "probability": True}
    result = tr.evaluate_auction(later, model=default, out=tmp_path / "out.csv", **asked)
    frame = default.predict_frame(later, **asked).with_columns(later["target"]).to_pandas()
    assert [result[name] for name in SCORES] == pytest.approx(plain_scores(frame))
    again = tr.evaluate_auction(later, forecasts=tmp_path / "out.csv")
    assert [again[name] for name in SCORES] == pytest.approx(plain_scores(frame))
    assert tr.evaluate_auction(later, model=default)["below_q10"] == result["below_q10"]


def test_each_of_several_forecasts_has_its_own_quantiles(scored, run, tmp_path):
    key = scored.select("stock_id", "date_id", "seconds_in_bucket")
    both = key.with_columns(
        forecast_a=scored["forecast"], Q10_a=scored["q10"], forecast_b=0.0, p_up_b=0.5
    )
    both.write_csv(tmp_path / "both.csv")
    scored.write_parquet(tmp_path / "rows.parquet")
    command = (
        "auction",
        "evaluate",
        tmp_path / "rows.parquet",
        "--forecasts",
        tmp_path / "both.csv",
    )
    summary = json.loads(run(*command, "--json").out)
    assert summary["a"]["below_q10"] == pytest.approx((scored["target"] < scored["q10"]).mean())
    assert (summary["a"]["brier"], summary["b"]["brier"]) == (None, 0.25)
    assert summary["b"]["pinball_loss"] is None
    assert "has no column q50" in run(*command, "--quantiles", "0.5").err


def test_a_yes_or_no_target_is_scored_by_brier_against_its_share_in_training(rows):
    rows = rows.with_columns(jump=pl.col("target") > 10)
    chance = 0.02 + 0.3 * (pl.col("target") > 5)
    forecasts = rows.filter(pl.col("date_id") >= 13).with_columns(forecast=chance)
    result = tr.evaluate_auction(rows, forecasts=forecasts, target="jump")
    share = rows.filter(pl.col("date_id") < 13)["jump"].mean()
    brier = brier_score_loss(forecasts["jump"], forecasts["forecast"])
    baseline = brier_score_loss(forecasts["jump"], np.full(len(forecasts), share))
    assert (result["brier"], result["baseline_brier"]) == pytest.approx((brier, baseline))
    assert result["gain"] == result["brier_skill"] == pytest.approx(1 - brier / baseline)
    assert (result["mae"], result["hit_rate"], result["band_coverage"]) == (None, None, None)
    assert [row["mean_probability"] for row in result["calibration"]] == pytest.approx([0.02, 0.32])
    assert "Brier score" in result.headline and "Brier score" in result.to_html()
    with pytest.raises(tr.InputError, match="which no probability of jump is"):
        tr.evaluate_auction(rows, forecasts=rows.with_columns(forecast=1.5), target="jump")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"p_up": 1.2}, {}, 'p_up is "1.2", which is outside 0 to 1'),
        ({"q10": pl.lit("low")}, {}, 'q10 is "low", which is not a number'),
        ({}, {"quantiles": [10]}, "a quantile is 10"),
        ({"forecast": 1e6}, {"target": "close_size", "probability": True}, "no chance of a rise"),
    ],
)
@pytest.mark.filterwarnings("ignore::tapereader.DataWarning")
def test_what_cannot_be_a_distribution_is_refused(later, scored, change, options, message):
    with pytest.raises(tr.InputError, match=message):
        tr.evaluate_auction(later, forecasts=scored.with_columns(**change), **options)
