import copy
import datetime as dt
import logging

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import tapereader as tr
from tapereader.auction.recipes import recipe_named
from tapereader.io.tabular import chunks
from tapereader.simulate.auction import true_weights
from tapereader.tables import snapshots
from tapereader.validation.uncertainty import resampled_interval

PRICES_AND_SIZES = pl.col("^(bid|ask|near|far|reference|matched|imbalance)_(price|size)$", "wap")


def test_every_recipe_finds_the_planted_signal(model, later):
    error = (later["target"] - model.predict(later)).abs().mean()
    assert model.score(later) == pytest.approx(1 - error / later["target"].abs().mean())
    assert model.score(later) > 0.01


def test_a_saved_model_gives_the_same_forecasts(model, later, tmp_path):
    model.save(tmp_path / "model")
    loaded = tr.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_interval(later), model.predict_interval(later))
    assert recipe_named(loaded.recipe, loaded.settings) == model.model_.recipe


def test_a_seed_reproduces_a_run_and_another_does_not(model, earlier, later):
    again = clone(model).set_params(threads=1).fit(earlier).predict(later)
    np.testing.assert_allclose(again, model.predict(later), 0, 1e-4 * (model.recipe == "ensemble"))
    assert not np.allclose(clone(model).set_params(seed=1).fit(earlier).predict(later), again)


def test_row_order_column_order_and_kind_of_frame_do_not_matter(model, later):
    order = np.random.default_rng(0).permutation(len(later))
    shuffled = (
        later[order].select(reversed(later.columns)).cast({"stock_id": pl.String}).to_pandas()
    )
    np.testing.assert_array_equal(model.predict(shuffled), model.predict(later)[order])


def test_block_size_does_not_matter(default, earlier, later, monkeypatch):
    model = clone(default).set_params(index=default.index_weights_)
    expected = model.fit(earlier).predict(later)
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 500)
    monkeypatch.setattr(snapshots, "BLOCK_ROWS", 1500)
    assert len(snapshots.day_batches(tr.read_snapshots(earlier))) > 5
    np.testing.assert_array_equal(model.fit(earlier).predict(later), expected)


@settings(max_examples=10)
@given(day=st.integers(13, 15), instant=st.integers(0, 54), seed=st.integers(0, 99))
def test_later_rows_and_targets_change_no_earlier_forecast(model, later, day, instant, seed):
    random = np.random.default_rng(seed)
    after = later["time_id"] > day * 55 + instant
    noise = pl.Series(np.where(after, random.lognormal(0, 0.003, len(later)), 1))
    changed = later.with_columns(PRICES_AND_SIZES * noise, target=random.normal(size=len(later)))
    changed = changed.filter(~after | pl.Series(random.random(len(later)) < 0.8))
    count = (~after).sum()
    tolerance = 1e-5 * (model.recipe == "ensemble")
    for ask in (model.predict, model.predict_interval):
        np.testing.assert_allclose(ask(changed)[:count], ask(later)[:count], 0, tolerance)


def test_training_sees_nothing_of_the_days_left_out(model, rows, later):
    spoilt = rows.with_columns(
        pl.when(pl.col("date_id") >= 13).then(PRICES_AND_SIZES * 1.02).otherwise(PRICES_AND_SIZES)
    )
    refitted = clone(model).fit(tr.read_snapshots(spoilt).between(0, 12))
    np.testing.assert_array_equal(refitted.predict(later), model.predict(later))


def test_empty_values_unseen_in_training_give_finite_forecasts(model, later):
    holed = later.with_columns(pl.when(pl.col("stock_id") > 2).then(PRICES_AND_SIZES))
    assert np.isfinite(model.predict_interval(holed)).all()


def test_unseen_stocks_are_counted_and_knowing_none_is_a_warning(model, later, caplog):
    with caplog.at_level(logging.INFO, "tapereader"):
        some = model.predict(later.with_columns(pl.col("stock_id").replace(3, 2_000_000_000)))
    assert np.isfinite(some).all() and "not seen 1 of the 12" in caplog.text
    with pytest.warns(tr.DataWarning, match="KNOWS NONE"):
        assert np.isfinite(
            model.predict(later.with_columns(stock_id="T" + later["stock_id"].cast(str)))
        ).all()


def test_forecasts_are_centred_only_on_a_whole_index(default, earlier, later):
    def centres(model, frame):
        weight = frame["stock_id"].replace_strict(dict(enumerate(true_weights(12, 3))))
        weighted = frame.select("time_id", weighted=weight * model.predict(frame))
        return weighted.group_by("time_id").sum()["weighted"].abs()

    assert centres(default, later).max() < 1e-5
    assert centres(default, later.filter(pl.col("stock_id") < 3)).mean() > 0.02
    part = clone(default).fit(earlier.filter(pl.col("stock_id") < 6))
    assert centres(part, later).mean() > 0.02


def test_tickers_and_dates_come_back_as_they_went_in(rows):
    tickers = dict(enumerate(["NA", "0700", "=1+1", *"ABCDEFGHI"]))
    frame = rows.with_columns(
        pl.col("stock_id").replace_strict(tickers),
        date_id=pl.lit(dt.date(2024, 1, 1)) + pl.duration(days="date_id"),
    )
    answer = tr.AuctionForecaster(settings={"trees": 5}).fit(frame).predict_frame(frame, 0.8)
    assert answer.columns == [
        "stock_id",
        "date_id",
        "seconds_in_bucket",
        "row_id",
        "forecast",
        "low",
        "high",
        "quality",
        "target_name",
    ]
    assert answer[:, :4].equals(frame.select(answer.columns[:4]))


def test_intervals_cover_their_share_and_widen_for_wilder_stocks():
    table = tr.simulate_auction(stocks=30, days=40, seed=5)
    later = table.filter(pl.col("date_id") >= 25)
    model = tr.AuctionForecaster(settings={"trees": 20}).fit(table.filter(pl.col("date_id") < 25))
    for interval in (0.5, 0.8):
        low, high = model.predict_interval(later, interval).T
        # The five held-out days that size the intervals are calmer or wilder by chance.
        assert later["target"].is_between(low, high).mean() == pytest.approx(interval, abs=0.05)
    by_stock = (
        later.with_columns(width=high - low)
        .group_by("stock_id")
        .agg(pl.col("target", "width").abs().mean())
    )
    assert by_stock.select(pl.corr("target", "width")).item() > 0.9


def test_without_a_signal_default_is_close_to_zero_and_not_significantly_better():
    daily_gains = []
    for stocks, days in ((13, 3), (60, 3), (20, 30)):
        table = tr.read_snapshots(tr.simulate_auction(stocks, days + 20, seed=11, signal=0))
        model = tr.AuctionForecaster().fit(table.between(0, days - 1))
        result = tr.evaluate_auction(table, model=model)
        assert abs(result["gain"]) < 0.002
        daily_gains += [day["gain"] for day in result["by_day"]]
    # Pooled, as one 95% interval in forty lies above zero by chance.
    assert resampled_interval(daily_gains, np.ones(len(daily_gains)))[0] < 0


def test_update_learns_a_change_and_leaves_the_first_model_alone(model, later):
    flipped = tr.simulate_auction(stocks=12, days=22, seed=3, signal=-3).drop("source")
    before, last_days = model.predict(later), flipped.filter(pl.col("date_id") > 14)
    updated = copy.copy(model).update(flipped.filter(pl.col("date_id").is_in([13, 14])))
    assert updated.score(last_days) > model.score(last_days) + 0.01
    assert (updated.version_, updated.model_.days[-1]) == (2, 14)
    np.testing.assert_array_equal(model.predict(later), before)


def test_many_updates_keep_the_model_bounded(default, later):
    model = copy.copy(default)
    for day in range(20, 50):
        model.update(later.filter(date_id=13).with_columns(pl.col("ask_size") + day, date_id=day))
    assert all(len(it) <= 2.5 * it.first_size for it in model.model_.learners[0].members)


def test_the_smallest_table_trains_and_a_pointless_one_is_refused(rows):
    two_rows = rows.filter(pl.col("date_id") < 2, stock_id=0, seconds_in_bucket=0)
    assert np.isfinite(tr.AuctionForecaster().fit(two_rows).predict_interval(two_rows)).all()
    with pytest.raises(tr.InputError, match="nothing to learn"):
        tr.AuctionForecaster().fit(rows.filter(stock_id=0).drop("target"))


def test_update_refuses_days_already_learnt(default, earlier):
    with pytest.raises(tr.InputError, match="already trained on every day"):
        copy.copy(default).update(earlier)


@pytest.mark.parametrize(
    ("version", "trees", "validation"),
    [(0, 5000, "purged"), (1, 7000, "purged"), (2, 6300, "purged"), (3, 6300, "kfold")],
)
def test_the_four_published_versions(version, trees, validation):
    recipe = recipe_named("published", {"version": str(version)})
    assert (recipe.trees, recipe.validation, recipe.leaves, recipe.depth) == (
        trees,
        validation,
        256,
        11,
    )


@pytest.mark.parametrize(
    ("arguments", "days", "message"),
    [
        (("published",), 16, "needs at least 30 days, and there are 16"),
        (("default",), 1, "at least 2 days"),
        (
            ("default", {"tress": 5}),
            16,
            'no setting "tress" in recipe "default". Did you mean "trees"',
        ),
        (("default", {"trees": "many"}), 16, "not a whole number"),
        (("default", {"bins": 1000}), 16, "at most 255"),
        (("defualt",), 16, 'Did you mean "default"'),
    ],
)
def test_bad_requests_are_refused(rows, arguments, days, message):
    with pytest.raises(tr.InputError, match=message):
        tr.AuctionForecaster(*arguments).fit(rows.filter(pl.col("date_id") < days))


def test_contributions_add_up_to_the_forecast(earlier, later):
    model = tr.AuctionForecaster(settings={"trees": 10, "centre": False}).fit(earlier)
    result = model.explain(later, stock="4", day=14, second=310)
    row = later.with_row_index().filter(stock_id=4, date_id=14, seconds_in_bucket=310)["index"][0]
    total = result.tables["contributions"]["contribution"].sum() + result["base"]
    assert total == pytest.approx(model.predict(later)[row]) == result["forecast"]


def test_explain_finds_the_column_that_matters(earlier, later):
    hinted = [it.with_columns(hint=pl.col("target").sign()) for it in (earlier, later)]
    model = tr.AuctionForecaster(settings={"trees": 20}, columns=["hint"]).fit(hinted[0])
    for data in (None, hinted[1]):
        assert model.explain(data)["importance"][0]["feature"] == "hint"
