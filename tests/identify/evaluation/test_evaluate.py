import copy

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from sklearn import metrics
from sklearn.calibration import calibration_curve

import tapereader as tr
from tapereader.identify.scores import best_temperature, calibration_gaps
from tapereader.identify.training import splits

TINY = {"batches": 3, "batch_size": 16, "width": 8}


def test_figures_and_tables_match_scikit_learns(classifier, later, truth):
    result = tr.evaluate_identify(later, model=classifier)
    probabilities, named = classifier.predict_proba(later), classifier.predict(later)
    assert result["accuracy"] == pytest.approx(metrics.accuracy_score(truth, named))
    assert result["log_loss"] == pytest.approx(metrics.log_loss(truth, probabilities))
    assert result["top3_accuracy"] == metrics.top_k_accuracy_score(truth, probabilities, k=3)
    low, high = result["accuracy_interval"]
    assert low < result["accuracy"] < high < low + 0.2
    tables, confusion = result.tables, np.zeros((4, 4))
    assert np.allclose(
        tables["per_stock"]["recall"], metrics.recall_score(truth, named, average=None)
    )
    confusion[tables["confusion"]["stock"], tables["confusion"]["named"]] = tables["confusion"][
        "windows"
    ]
    assert np.array_equal(confusion, metrics.confusion_matrix(truth, named))
    accuracy, confidence = calibration_curve(named == truth, probabilities.max(axis=1), n_bins=10)
    assert np.allclose(
        tables["calibration"].select("accuracy", "confidence"), np.c_[accuracy, confidence]
    )
    gap = np.average(np.abs(accuracy - confidence), weights=tables["calibration"]["windows"])
    assert result["calibration_error"] == pytest.approx(gap)
    over_time = tables["over_time"]
    assert (over_time["windows"].sum(), over_time["unit"][0]) == (240, "days")
    assert 0 < over_time["since_training"].min() < over_time["since_training"].max() < 3


def test_training_windows_are_left_out_whatever_their_names(classifier, earlier, later):
    renamed = earlier.head(3000).with_columns(
        pl.col("obs_id") + 10**6, pl.col("price").cast(pl.Float32)
    )
    both = pl.concat([renamed, later], how="vertical_relaxed").drop("date", "time")
    result = tr.evaluate_identify(both, model=classifier)
    assert (result["windows"], result["left_out"]) == (240, 30)
    assert "Left out 30 windows" in result.notes[0]
    assert result["accuracy"] == classifier.score(later)


def test_training_events_cut_into_other_windows_are_recognised(classifier, earlier):
    recut = earlier.slice(37, 5000).with_columns(obs_id=pl.int_range(5000) // 100, stock=0)
    with pytest.raises(tr.InputError, match="trained on all 50 windows"):
        tr.evaluate_identify(recut, model=classifier)


def test_stocks_never_trained_on_count_as_wrong(classifier):
    events = tr.simulate_events(stocks=8, days=1, first_day=8)
    result = tr.evaluate_identify(events, model=classifier)
    assert result["unseen_stock_windows"] == 80
    assert result["accuracy"] == classifier.score(events.filter(pl.col("stock") < 4)) / 2
    with pytest.warns(tr.DataWarning, match="knows none"):
        tr.evaluate_identify(events.filter(stock=7), model=classifier)


def test_recipes_share_one_split_by_time(earlier):
    result = tr.evaluate_identify(earlier, recipes=["default", "published"], settings=TINY)
    assert [figures["windows"] for figures in result.summary.values()] == [160, 160]
    assert (result.tables["over_time"]["since_training"] > 0).all()
    gain = result["default"]["accuracy"] - result["published"]["accuracy"]
    assert result.tables["comparison"]["gain"].item() == pytest.approx(gain)


@pytest.mark.filterwarnings("error:.*has drifted")
@pytest.mark.parametrize(("split", "words"), [(None, "thinnest books"), ("random", "overstates")])
def test_without_times_the_result_says_what_it_is_worth(earlier, split, words):
    result = tr.evaluate_identify(earlier.drop("date", "time"), settings=TINY, split=split)
    assert words in result.notes[0]
    assert result.headline.endswith("This is no estimate of accuracy in a later period.")
    assert result.tables["drift"].is_empty()
    assert result.tables["over_time"].is_empty()


def test_a_split_by_time_needs_times(earlier):
    with pytest.raises(tr.InputError, match="cannot be split by time"):
        tr.evaluate_identify(earlier.drop("date", "time"), split="time")


def test_a_split_by_time_holds_out_whole_late_days_in_any_row_order(earlier):
    windows = tr.read_windows(earlier).take(np.random.default_rng(0).permutation(640))
    held = splits.latest(windows, 0.25)
    assert np.array_equal(held, windows.index["date"] >= 6)


def test_the_regime_is_each_stocks_own_thinnest_books(window):
    rows = [(0, "A", "B", 0.0, 0.0, 0.01, 100)]
    sizes = [900, 100, 500, 700, 9000, 7000, 5000, 8000]
    events = pl.concat(window(rows, obs_id=n, bid_size=size) for n, size in enumerate(sizes))
    held = splits.held_out(tr.read_windows(events), np.arange(8) // 4, "regime", 0.25, seed=0)
    assert np.flatnonzero(held).tolist() == [1, 6]


def test_a_planted_temperature_is_found_and_mends_calibration():
    random = np.random.default_rng(0)
    logits = 2 * random.standard_normal((5000, 5))
    stocks = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    assert best_temperature(3 * logits, stocks) == pytest.approx(3, rel=0.05)
    correct = logits.argmax(axis=1) == stocks
    assert calibration_gaps(softmax(logits, axis=1).max(axis=1), correct).mean() < 0.03
    assert calibration_gaps(softmax(3 * logits, axis=1).max(axis=1), correct).mean() > 0.15


def test_walking_forward_scores_each_block_after_the_days_before_it(earlier):
    result = tr.evaluate_identify(earlier, settings=TINY, folds=2, test_days=2, gap=1)
    folds = result.tables["folds"]
    assert folds.select("first_day", "last_day", "windows").rows() == [(4, 5, 160), (6, 7, 160)]
    alone = tr.StockClassifier(settings=TINY).fit(earlier.filter(pl.col("date") < 3))
    assert folds["accuracy"][0] == alone.score(earlier.filter(pl.col("date").is_between(4, 5)))
    assert result["default"]["accuracy"] == pytest.approx(folds["accuracy"].mean())


def test_refitting_learns_from_a_day_only_after_scoring_it(classifier):
    days = [tr.simulate_events(4, 1, first_day=day) for day in (200, 201)]
    result = tr.evaluate_identify(pl.concat(days), model=classifier, refit_every=1)
    by_hand = classifier.score(days[0]), copy.copy(classifier).update(days[0]).score(days[1])
    assert result["accuracy"] == pytest.approx(np.mean(by_hand))
    assert result["accuracy"] > classifier.score(pl.concat(days))


def test_times_that_start_again_are_not_taken_for_one_day(earlier):
    days = tr.evaluate_identify(earlier.drop("date"), settings=TINY)
    assert days["default"]["split"] == "regime"
    assert "several days" in days.notes[1] and "later windows" not in days.headline
    with pytest.raises(tr.InputError, match="Add a date column"):
        tr.evaluate_identify(earlier.drop("date"), split="time")
    day = tr.evaluate_identify(earlier.filter(date=0).drop("date"), settings=TINY)
    assert day["default"]["split"] == "time" and "assumed to be from one day" in day.notes[0]


@pytest.mark.parametrize(
    "option", [{"folds": 2}, {"mix": "equal"}, {"checkpoints": "kept"}, {"split": "time"}]
)
def test_an_option_that_a_saved_model_cannot_use_is_refused(classifier, later, option):
    with pytest.raises(tr.InputError, match=f"takes no {next(iter(option))}"):
        tr.evaluate_identify(later, model=classifier, **option)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"by": "dates"}, 'Did you mean "date"'),
        ({"forecasts": {"obs_id": [1], "guess": [2]}}, "no column stock"),
        ({"forecasts": {"obs_id": [640, 640], "stock": [1, 2]}}, "repeats the obs_id 640"),
        ({"forecasts": {"obs_id": [640], "stock": ["AAPL"]}}, "names no stock of"),
        ({"forecasts": {"obs_id": [640, 641], "stock": ["a", "A"]}}, "only in letter case"),
        ({"mix": "equal"}, "takes no mix"),
        ({"mix": "9=1", "adapt": True}, 'the mix has "9"'),
        ({"split": "random", "folds": 2}, "takes no folds"),
        ({"split": "random", "refit_every": 1}, "later days"),
    ],
)
def test_options_that_do_not_go_together_are_refused(later, options, cause):
    with pytest.raises(tr.InputError, match=cause):
        tr.evaluate_identify(later, **options)


def test_a_flickering_quote_is_not_taken_for_a_training_window(later):
    def flickering(events):
        """Events 25 to 74 of every window add and delete one lot, at the same queues."""
        place = pl.int_range(pl.len()) % 100
        is_add = place % 2 == 0
        flicker = {
            "action": pl.when(is_add).then(pl.lit("A")).otherwise(pl.lit("D")),
            "side": pl.lit("B"),
            "flux": pl.when(is_add).then(100).otherwise(-100),
            "bid_size": pl.when(is_add).then(200).otherwise(100),
            "ask_size": pl.lit(100),
            "order_id": 100 + place // 2,
        }
        return events.with_columns(
            pl.when(place.is_between(25, 74)).then(value).otherwise(name).alias(name)
            for name, value in flicker.items()
        )

    events = flickering(later.head(16_000).cast({"action": pl.String, "side": pl.String}))
    classifier = tr.StockClassifier(settings=TINY).fit(events.filter(date=8))
    assert tr.evaluate_identify(events, model=classifier)["left_out"] == 80


def test_models_and_files_of_answers_are_scored_on_the_same_windows(classifier, later, tmp_path):
    answers = classifier.predict_table(later, probabilities=True).tail(200).reverse()
    guesses = later[::100].select("obs_id", eqt_code_cat=0)
    result = tr.evaluate_identify(
        later,
        model={"ours": classifier},
        forecasts={"copy": answers, "zeros": guesses},
        by=["date", "hour", "time"],
        out=tmp_path / "out.csv",
    )
    for figure in ("windows", "accuracy", "confidence", "log_loss", "top3_accuracy"):
        assert result["copy"][figure] == pytest.approx(result["ours"][figure])
    assert result["zeros"]["accuracy"] == (later["stock"].tail(20_000) == 0).mean()
    assert result["zeros"]["confidence"] is None
    assert "Left out 40 windows that have no forecast." in result.notes
    saved = pl.read_csv(tmp_path / "out.csv").to_pandas()
    by_day = (saved["label"] == saved["stock_ours"]).groupby(saved["date"]).mean()
    groups = result.tables["groups"].filter(recipe="ours")
    assert np.allclose(groups.filter(by="date")["accuracy"], by_day)
    assert groups.filter(by="time")["windows"].to_list() == [40] * 5
    assert "zeros" in result.to_html()


def test_top_three_among_three_stocks_is_neither_given_nor_shown(later):
    result = tr.evaluate_identify(later.filter(pl.col("stock") < 3), settings=TINY)
    assert result["default"]["top3_accuracy"] is None
    assert "top3" not in str(result) + result.to_html()
