import copy
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tapereader as tr
from benchmarks.plain.backtest import with_later_quotes
from tapereader.auction.evaluation.folds import Fold

QUICK = {"trees": 8}


def plain_scores(frame):
    by_instant = frame.groupby(["date_id", "seconds_in_bucket"])
    top, bottom = (
        frame.loc[rows] for rows in (by_instant.forecast.idxmax(), by_instant.forecast.idxmin())
    )

    def in_bp(leg, difference):
        return (1e4 * difference / leg.mid).mean()

    mae, zero = (frame.target - frame.forecast).abs().mean(), frame.target.abs().mean()
    return {
        "rows": len(frame),
        "mae": mae,
        "zero_mae": zero,
        "baseline_mae": zero,
        "slope": np.polyfit(frame.forecast, frame.target, 1)[0],
        "gain": 1 - mae / zero,
        "hit_rate": (np.sign(frame.target) == np.sign(frame.forecast)).mean(),
        "rank_correlation": by_instant.apply(
            lambda it: it.target.corr(it.forecast, "spearman")
        ).mean(),
        "top_less_bottom": in_bp(top, top.later_mid - top.mid)
        - in_bp(bottom, bottom.later_mid - bottom.mid),
        "after_spread": in_bp(top, top.later_bid - top.ask_price)
        + in_bp(bottom, bottom.bid_price - bottom.later_ask),
    }


def test_scores_equal_plain_pandas_overall_and_by_group(default, rows, later):
    result = tr.evaluate_auction(rows, model=default)
    frame = with_later_quotes(later.to_pandas().assign(forecast=default.predict(later)), 60)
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
        "many": tr.AuctionForecaster(settings={"trees": 40, "row_networks": 0}),
        "one": tr.AuctionForecaster(settings={"trees": 1, "row_networks": 0}),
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


def test_the_waps_drift_back_to_the_mid_is_no_profit(later):
    """The quotes never move, so a perfect forecast of the wap earns nothing, less two spreads."""
    lean = pl.Series(np.random.default_rng(0).uniform(-4e-4, 4e-4, len(later)))
    rows = later.drop("target").with_columns(bid_price=0.9995, ask_price=1.0005, wap=1 + lean)
    result = tr.evaluate_auction(rows, forecasts=rows.with_columns(forecast=-1e4 * lean))
    assert result["gain"] > 0.15
    assert (result["top_less_bottom"], result["after_spread"]) == pytest.approx((0, -20))
    assert result.tables["deciles"]["realised"].to_list() == [0] * 10
    assert result.tables["deciles"]["half_spread"].to_list() == pytest.approx([5] * 10)


def test_the_report_says_where_the_outcomes_came_from(default, later):
    own, worked_out = (
        tr.evaluate_auction(it, model=default) for it in (later, later.drop("target"))
    )
    assert own.record["outcomes"] == "the table's own targets"
    assert "prices, with index weights recovered by regression" in worked_out.record["outcomes"]
    assert all(it.record["outcomes"] in " ".join(it.notes) for it in (own, worked_out))


def test_the_closing_size_is_scored_in_logarithms_against_its_usual_growth(rows, tmp_path):
    options = {"target": "close_size", "test_days": 3, "out": tmp_path / "out.csv"}
    result = tr.evaluate_auction(rows.drop("target"), settings=QUICK, **options)
    frame, saved = rows.to_pandas(), pd.read_csv(tmp_path / "out.csv")
    growth = np.log(frame.cross_size / frame.matched_size)
    usual = growth[frame.date_id < 13].groupby(frame.seconds_in_bucket).median()
    baseline_mae = (growth - frame.seconds_in_bucket.map(usual))[frame.date_id >= 13].abs().mean()
    mae = np.log(saved.forecast / saved.target).abs().mean()
    it = result["default"]
    assert (it["mae"], it["baseline_mae"]) == pytest.approx((mae, baseline_mae))
    assert (it["target"], it["gain"]) == ("close_size", pytest.approx(1 - mae / baseline_mae))
    assert (it["after_spread"], it["trading"]) == (None, [])
    assert "the closing size" in result.headline and "logarithms of dollars" in result.headline


def test_only_days_with_the_targets_own_outcomes_are_split(rows):
    rows = rows.with_columns(pl.when(pl.col("date_id") < 12).then("cross_price"))
    result = tr.evaluate_auction(rows, target="close_price", test_days=2, settings=QUICK)
    assert [it["day"] for it in result["default"]["by_day"]] == [10, 11]
    assert "trading into the cross earned" in result.headline


def test_fitted_models_in_a_dict_are_scored_as_they_are(models, rows, later):
    result = tr.evaluate_auction(rows, models)
    for name, model in models.items():
        assert result[name]["mae"] == pytest.approx(
            (later["target"] - model.predict(later)).abs().mean()
        )
    assert result.tables["importance"]["recipe"].unique(maintain_order=True).to_list() == [*models]
    with pytest.raises(tr.InputError, match="all fitted, or all still to be trained"):
        tr.evaluate_auction(rows, models | {"new": tr.AuctionForecaster()})


def test_loaded_models_are_named_by_their_folders(default, rows, tmp_path):
    for name in ("old", "new"):
        default.save(tmp_path / name)
    result = tr.evaluate_auction(rows, model=[tr.load(tmp_path / it) for it in ("old", "new")])
    assert list(result.summary) == ["old", "new"]


def test_models_of_different_questions_are_not_compared(earlier, later):
    def fitted(**params):
        return tr.AuctionForecaster(settings={"trees": 1}, horizon=30, **params).fit(earlier)

    relative = fitted()
    with pytest.raises(tr.InputError, match="b forecasts the mid's move over the next 30 s"):
        tr.evaluate_auction(later, model={"a": relative, "b": fitted(target="mid")})
    with pytest.raises(tr.InputError, match="against different indexes"):
        tr.evaluate_auction(later, model={"a": relative, "b": fitted(index="none")})


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"thread": 1}, 'no parameter "thread". Did you mean "threads"?'),
        ({"settings": QUICK}, "give no settings"),
        ({"index": "none"}, "give no index"),
        ({"folds": 2}, "give no folds"),
        ({"horizon": 30}, "give no other target or horizon"),
        ({"threads": 0}, "threads is 0"),
    ],
)
def test_a_keyword_beside_a_model_is_used_or_refused(default, later, keywords, message):
    with pytest.raises(tr.InputError, match=message):
        tr.evaluate_auction(later, model=default, **keywords)


def test_a_forecaster_or_a_name_in_the_wrong_place_is_refused(default, later):
    with pytest.raises(tr.InputError, match="give a fitted forecaster as model="):
        tr.evaluate_auction(later, default)
    with pytest.raises(tr.InputError, match='"mine" must name an AuctionForecaster'):
        tr.evaluate_auction(later, {"mine": "default"})
