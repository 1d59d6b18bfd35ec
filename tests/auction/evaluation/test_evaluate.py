import copy
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tapereader as tr
from tapereader.auction.evaluation.folds import Fold

QUICK = {"trees": 8}


def plain_scores(frame):
    by_instant = frame.groupby(["date_id", "seconds_in_bucket"])
    frame = frame.assign(spread=1e4 * (frame.ask_price - frame.bid_price) / frame.wap)
    top, bottom = (
        frame.loc[rows] for rows in (by_instant.forecast.idxmax(), by_instant.forecast.idxmin())
    )
    mae, zero = (frame.target - frame.forecast).abs().mean(), frame.target.abs().mean()
    return {
        "rows": len(frame),
        "mae": mae,
        "zero_mae": zero,
        "gain": 1 - mae / zero,
        "hit_rate": (np.sign(frame.target) == np.sign(frame.forecast)).mean(),
        "rank_correlation": by_instant.apply(
            lambda it: it.target.corr(it.forecast, "spearman")
        ).mean(),
        "top_less_bottom": top.target.mean() - bottom.target.mean(),
        "after_spread": (top.target - top.spread).mean() - (bottom.target + bottom.spread).mean(),
    }


def test_scores_equal_plain_pandas_overall_and_by_group(default, rows, later):
    result = tr.evaluate_auction(rows, model=default)
    frame = later.to_pandas().assign(forecast=default.predict(later))
    for ours, part in (
        (result.summary, frame),
        (result["by_day"][1], frame.query("date_id == 14")),
        (result["by_second"][30], frame.query("seconds_in_bucket == 300")),
    ):
        expected = plain_scores(part)
        assert {name: ours[name] for name in expected} == pytest.approx(expected)
    own = frame.query("stock_id == 5")
    assert result["by_stock"][5]["mae"] == pytest.approx((own.target - own.forecast).abs().mean())
    assert "13 days that the model trained on were left out." in result.notes
    assert json.loads(result.to_json())["rows"] == len(later)


def test_a_model_is_never_scored_on_its_training_days(default, earlier):
    with pytest.raises(tr.InputError, match="already trained on every day"):
        tr.evaluate_auction(earlier, model=default)


def test_saved_forecasts_come_from_models_of_earlier_days_only(rows, tmp_path):
    tr.evaluate_auction(rows, folds=2, test_days=3, settings=QUICK, out=tmp_path / "out.parquet")
    saved = pl.read_parquet(tmp_path / "out.parquet")
    assert saved.group_by("fold").agg(pl.col("date_id").min()).sort("fold")[
        "date_id"
    ].to_list() == [10, 13]
    model = tr.AuctionForecaster(settings=QUICK).fit(rows.filter(pl.col("date_id") < 10))
    scored = rows.filter(pl.col("date_id").is_between(10, 12))
    np.testing.assert_array_equal(saved.filter(fold=1)["forecast"], model.predict(scored))


def test_refitting_uses_each_day_only_after_scoring_it(default, later, tmp_path):
    tr.evaluate_auction(later, model=default, refit_every=2, out=tmp_path / "out.csv")
    first, last = later.filter(pl.col("date_id") < 15), later.filter(date_id=15)
    expected = [*default.predict(first), *copy.copy(default).update(first).predict(last)]
    np.testing.assert_array_equal(pl.read_csv(tmp_path / "out.csv")["forecast"], expected)
    assert default.version_ == 1


def test_two_recipes_are_compared_day_by_day(rows):
    models = {
        "many": tr.AuctionForecaster(settings={"trees": 40}),
        "one": tr.AuctionForecaster(settings={"trees": 1}),
    }
    result = tr.evaluate_auction(rows, models, test_days=6)
    (paired,) = result["many"]["comparison"]
    assert paired["mae_difference"] == pytest.approx(result["many"]["mae"] - result["one"]["mae"])
    days = [pd.DataFrame(result[name]["by_day"])["mae"] for name in models]
    reach = 2.571 * (days[0] - days[1]).sem()
    assert paired["high"] - paired["mae_difference"] == pytest.approx(reach, rel=0.1)
    assert paired["high"] < 0 and "Against one it is better" in result.headline


@pytest.mark.parametrize("split", ["purged", "kfold"])
def test_splits_that_train_on_later_days_say_so(rows, split):
    result = tr.evaluate_auction(rows, split=split, folds=2, settings=QUICK)
    assert any("later than days scored" in note for note in result.notes)
    with pytest.raises(tr.InputError, match="refitting needs every training day to come before"):
        tr.evaluate_auction(rows, split=split, folds=2, refit_every=1)


def test_an_interrupted_evaluation_resumes_with_its_finished_folds(rows, tmp_path, monkeypatch):
    options = {"folds": 3, "settings": QUICK, "checkpoints": tmp_path / "kept"}
    expected, run, started = tr.evaluate_auction(rows, **options), Fold.run, []

    def dying(fold):
        started.append(fold.scored.days[0])
        if len(started) == 3:
            raise KeyboardInterrupt
        return run(fold)

    monkeypatch.setattr(Fold, "run", dying)
    with pytest.raises(KeyboardInterrupt):
        tr.evaluate_auction(rows, **options)
    changed = tr.evaluate_auction(rows.with_columns(pl.col("target") * 2), **options)
    assert changed["default"]["zero_mae"] == pytest.approx(2 * expected["default"]["zero_mae"])
    assert tr.evaluate_auction(rows, **options).summary == expected.summary
    assert started == [10, 12, 14, 10, 12, 14, 14]
    assert not (tmp_path / "kept").exists()
