import copy
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tapereader as tr
from benchmarks.plain.backtest import with_later_quotes
from tapereader.auction.evaluation.folds import AuctionFold

QUICK = {"trees": 8, "row_networks": 0}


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
    expected, run, started = tr.evaluate_auction(rows, **options), AuctionFold.run, []

    def dying(fold):
        started.append(fold.scored.days[0])
        if len(started) == 3:
            raise KeyboardInterrupt
        return run(fold)

    monkeypatch.setattr(AuctionFold, "run", dying)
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
    assert "the closing size" in result.headline and it["unit"] == "natural logarithms of dollars"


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
        tr.evaluate_auction(rows, {**models, "new": tr.AuctionForecaster()})


def test_loaded_models_are_named_by_their_folders(default, rows, tmp_path):
    for name in ("old", "new"):
        default.save(tmp_path / name)
    result = tr.evaluate_auction(rows, model=[tr.load(tmp_path / it) for it in ("old", "new")])
    assert list(result.summary) == ["old", "new"]


def test_models_of_different_questions_are_not_compared(earlier, later):
    def fitted(**params):
        return tr.AuctionForecaster(settings=QUICK, horizon=30, **params).fit(earlier)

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


def test_halted_and_stale_rows_are_counted_and_not_scored(default, later):
    stock, second = pl.col("stock_id"), pl.col("seconds_in_bucket")
    rows = later.with_columns(
        pl.when((stock != 3) | (second != 100)).then("imbalance_size"),
        halted=(stock == 1) & (second >= 500),
        stale=(stock == 2) & (second == 0),
    )
    result = tr.evaluate_auction(rows, model=default, by="quality")
    counts = {row["quality"]: (row["rows"], row["scored"]) for row in result["quality"]}
    assert [counts[name] for name in ("halted", "stale", "missing")] == [(15, 0), (3, 0), (3, 3)]
    assert result["rows"] == len(rows) - 18
    assert "15 halted rows have no outcome to score." in result.notes
    forecasts = default.predict_frame(rows)
    errors = (
        (rows["target"] - forecasts["forecast"]).abs().filter(forecasts["quality"] == "missing")
    )
    for own in (result, tr.evaluate_auction(rows, forecasts=forecasts, by="quality")):
        groups = {row["group"]: row["mae"] for row in own["groups"]}
        assert groups["missing"] == pytest.approx(errors.mean()) and "halted" not in groups


def test_from_chooses_the_days_to_score_and_not_what_is_known(default, later, run, tmp_path):
    default.save(model := tmp_path / "model")
    later.write_parquet(data := tmp_path / "rows.parquet")

    def figures(*command):
        return json.loads(run("auction", *command, data, "--model", model, "--json").out)

    last_day = later.with_columns(forecast=default.predict(later)).filter(date_id=15)
    assert not np.allclose(last_day["forecast"], default.predict(last_day))
    error = (last_day["target"] - last_day["forecast"]).abs().mean()
    assert figures("evaluate", "--from", 15)["mae"] == pytest.approx(error)
    backtest = ("backtest", "--policy", "timing")
    assert (
        figures(*backtest, "--from", 15)["dollars"] == figures(*backtest)["by_day"][-1]["dollars"]
    )
    one = figures("explain", "--from", 15, "--stock", 0, "--day", 15, "--second", 0)
    assert one["forecast"] == pytest.approx(last_day["forecast"][0])


def test_the_days_of_a_gap_are_known_although_they_are_not_learnt(rows, tmp_path):
    tr.evaluate_auction(rows, test_days=1, gap=2, settings=QUICK, out=tmp_path / "out.parquet")
    model = tr.AuctionForecaster(settings=QUICK).fit(rows.filter(pl.col("date_id") < 13))
    saved = pl.read_parquet(tmp_path / "out.parquet")
    np.testing.assert_array_equal(saved["forecast"], model.predict(rows)[-len(saved) :])


def test_the_days_left_out_are_told_once(default, rows, run, tmp_path):
    default.save(tmp_path / "model")
    rows.write_parquet(tmp_path / "rows.parquet")
    said = run("auction", "evaluate", tmp_path / "rows.parquet", "--model", tmp_path / "model")
    assert (said.out + said.err).count("13 days") == 1


def test_unusual_rows_get_one_warning_however_many_models_meet_them(default, later):
    thin = later.with_columns(pl.col("bid_size", "ask_size") / 50)
    with pytest.warns(tr.DataWarning) as caught:
        tr.evaluate_auction(thin, model={"a": default, "b": default})
    assert sum("marked unusual" in str(warning.message) for warning in caught) == 1


def test_rows_that_never_have_an_outcome_are_named(earlier, later):
    model = tr.AuctionForecaster(target="mid", settings={"trees": 2, "row_networks": 0}).fit(
        earlier
    )

    def says_so(result):
        return any(note.startswith("Rows after 15:58 have no outcome") for note in result.notes)

    assert says_so(tr.evaluate_auction(later, model=model)) and says_so(model.describe())
    assert says_so(tr.backtest_auction(later, model, policy="timing", horizon=10))
    assert not says_so(tr.backtest_auction(later, model, policy="timing"))
    assert says_so(model.explain(later, stock=0, day=13, second=490))


def test_sizes_in_shares_and_in_another_unit_are_scored_when_the_caller_says(default, later):
    prices = {"bid": "bid_price", "ask": "ask_price", "cross": "cross_price"}
    prices |= dict.fromkeys(("matched", "imbalance"), "reference_price")
    in_shares = later.with_columns(
        (pl.col(f"{size}_size") / 500 / pl.col(price) for size, price in prices.items()),
        opening_wap=500.0,
    )
    expected = tr.evaluate_auction(later.with_columns(opening_wap=500.0), model=default)["mae"]
    assert tr.evaluate_auction(in_shares, model=default, sizes="shares")["mae"] == pytest.approx(
        expected, rel=1e-4
    )
    with pytest.raises(tr.InputError, match="unit"):
        tr.backtest_auction(in_shares, default, policy="timing")
    with pytest.warns(tr.DataWarning):
        assert tr.backtest_auction(in_shares, default, policy="timing", checks="warn")["orders"]
