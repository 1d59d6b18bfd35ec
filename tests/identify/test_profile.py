"""A model refuses windows that cannot mean what training's did, and warns of a changed market."""

import warnings

import numpy as np
import polars as pl
import pytest

import tapereader as tr

PRICES, SIZES = pl.col("price", "bid", "ask"), pl.col("bid_size", "ask_size", "flux")


def renumbered(events):
    """As a careful user would: prices from the new first bid, and orders from 0."""
    events = events.with_columns(order_id=pl.int_range(pl.len()).over("obs_id"), old="order_id")
    firsts = pl.col("order_id").min().over("obs_id", "old")
    return events.with_columns(PRICES - pl.col("bid").first().over("obs_id"), order_id=firsts)


DAMAGE = {
    "cents": (lambda e: e.with_columns(PRICES * 100), "as in cents"),
    "one day in cents": (
        lambda e: e.with_columns(PRICES * pl.when(date=9).then(100).otherwise(1)),
        "as in cents",
    ),
    "relative prices": (lambda e: e.with_columns(PRICES / 100), "spreads far below the tick"),
    "lots": (lambda e: e.with_columns(SIZES / 100), "counted in lots"),
    "quotes in lots": (lambda e: e.with_columns(pl.col("^.*_size$") // 100), "bid_size and ask"),
    "dollars": (lambda e: e.with_columns(SIZES * 71.37), "far above the lot"),
    "newest first": (lambda e: e.reverse(), "out of time order"),
    "newest first, renumbered": (lambda e: renumbered(e.reverse()), "out of time order"),
    "no sizes": (lambda e: e.with_columns(bid_size=0), "bid_size that never changes"),
    "no orders": (lambda e: e.with_columns(order_id=0), "order_id that never changes"),
    "no prices": (lambda e: e.with_columns(price=0), "price that never changes"),
    "no bids": (lambda e: e.with_columns(bid=0), "bid that never changes"),
    "no quotes": (lambda e: e.with_columns(bid=0, ask=0), "always equals the ask"),
    "no sides": (lambda e: e.with_columns(side=pl.lit("B")), "side that never changes"),
    "no trades": (lambda e: e.with_columns(trade=False), "trade that never changes"),
}


@pytest.mark.parametrize(("damage", "cause"), DAMAGE.values(), ids=DAMAGE)
def test_windows_that_mean_something_else_are_refused(classifier, later, damage, cause):
    with pytest.raises(tr.InputError, match=cause):
        classifier.predict(damage(later))


def test_one_window_is_enough_and_every_use_of_a_model_checks(classifier, later):
    cents = later.with_columns(PRICES * 100)
    for use in (
        lambda: classifier.predict_proba(cents.head(100)),
        lambda: classifier.embed(cents),
        lambda: tr.evaluate_identify(cents, model=classifier),
        lambda: tr.similar_stocks(cents, classifier),
        lambda: tr.explain_identify(cents, classifier),
    ):
        with pytest.raises(tr.InputError, match="as in cents"):
            use()


def test_training_refuses_events_out_of_order_and_takes_any_unit(later):
    classifier = tr.StockClassifier(settings={"batches": 2, "members": 1})
    with pytest.raises(tr.InputError, match="out of time order"):
        classifier.fit(later.reverse())
    other_units = later.with_columns(PRICES * 100, SIZES / 7919)
    assert len(classifier.fit(other_units).predict(other_units)) == 240
    with pytest.raises(tr.InputError, match="spreads far below the tick of 1"):
        classifier.predict(later.with_columns(SIZES / 7919))


def test_the_contests_oddities_and_quiet_days_raise_nothing(classifier, later):
    row = pl.int_range(pl.len())
    odd = later.with_columns(
        price=pl.when(row % 997 == 5).then(199_976.0).otherwise("price"),
        ask=pl.when(row % 263 == 5).then(pl.col("bid") - 0.01).otherwise("ask"),
        bid_size=pl.when(row % 5003 == 5).then(-1).otherwise("bid_size"),
    )
    with warnings.catch_warnings(action="error"):
        assert np.mean(classifier.predict(odd) == classifier.predict(later)) > 0.97
        for start in range(0, 3000, 100):
            classifier.predict(odd.slice(start, 100))


@pytest.mark.filterwarnings("ignore::tapereader.errors.DataWarning")
def test_a_stock_whose_quotes_never_move_is_no_error(classifier, later):
    assert len(classifier.predict(later.with_columns(bid=0.0, ask=0.01))) == 240


def test_a_changed_market_is_a_warning_with_the_input_and_its_size(classifier, later):
    deeper = later.with_columns(pl.col("^.*_size$") * 3)
    with pytest.warns(tr.DataWarning, match="queue size has gone from .* shares.*identify update"):
        classifier.predict(deeper)
    with pytest.warns(tr.DataWarning, match="queue size"):
        (drift,) = tr.evaluate_identify(deeper, model=classifier).tables["drift"].to_dicts()
    assert drift["now"] / drift["in_training"] == pytest.approx(3, rel=0.1)


def test_short_windows_get_honest_probabilities(classifier, later):
    for length in (3, 10):
        events = later.filter(pl.int_range(pl.len()) % 100 < length)
        confidence = classifier.predict_proba(events).max(axis=1).mean()
        assert confidence == pytest.approx(classifier.score(events), abs=0.1)


def test_labels_that_cannot_be_learnt_are_warned_of(earlier, quick):
    direction = (pl.col("bid") + pl.col("ask")).last() > (pl.col("bid") + pl.col("ask")).first()
    labelled = earlier.with_columns(stock=direction.over("obs_id").cast(pl.Int8))
    with pytest.warns(tr.DataWarning, match="no better than the commonest.*direction"):
        tr.StockClassifier(settings=quick | {"members": 1}).fit(labelled)


@pytest.mark.filterwarnings("ignore::tapereader.errors.DataWarning")
def test_models_of_real_windows_take_each_others_windows(shared):
    quotes = tr.read_windows(shared / "windows/X_test.csv", shared / "windows/y_test.csv")
    trades = tr.read_windows(shared / "trades/windows.parquet").between("2024-09-05")
    for training in (quotes, trades):
        classifier = tr.StockClassifier(settings={"batches": 2, "members": 1}).fit(training)
        for windows in (quotes, trades):
            for stock in np.unique(windows.labels):
                own = windows.take(windows.labels == stock)
                assert len(classifier.predict(own)) == len(own)
