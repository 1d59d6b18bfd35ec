"""A model refuses windows that cannot mean what training's did, and warns of a changed market."""

import copy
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
}
DEAD = {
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
    for events in (damage(later), damage(later).drop("stock")):
        with pytest.raises(tr.InputError, match=cause):
            classifier.predict(events)


@pytest.mark.filterwarnings("ignore:.*has drifted")
@pytest.mark.parametrize(("damage", "cause"), DEAD.values(), ids=DEAD)
def test_a_dead_column_is_answered_with_a_warning(classifier, later, damage, cause):
    with pytest.warns(tr.DataWarning, match=cause):
        assert len(classifier.predict(damage(later))) == 240


@pytest.mark.filterwarnings("ignore:.*has drifted")
def test_every_use_of_a_model_checks_and_can_be_told_to_warn(classifier, earlier, later):
    lenient = copy.copy(classifier).set_params(checks="warn")
    cents = later.filter(date=8).with_columns(PRICES * 100)
    for use in (
        lambda model: model.embed(cents),
        lambda model: model.predict(earlier.head(8000).with_columns(PRICES * 100)),
        lambda model: tr.evaluate_identify(cents, model=model),
        lambda model: tr.similar_stocks(cents, model),
        lambda model: tr.explain_identify(cents, model, since_training=True),
    ):
        with pytest.raises(tr.InputError, match="as in cents"):
            use(classifier)
        with pytest.warns(tr.DataWarning, match="as in cents"):
            use(lenient)


# What the prices and sizes of an odd stock are multiplied by.
ODD = {"at $500,000": (5000, 0.01), "at a penny": (0.01, 1000), "in lots of 10": (1, 0.02)}


def with_odd_stocks(events):
    """Stocks 0 to 2 become the odd ones."""
    prices, sizes = (
        pl.col("stock").replace_strict(range(3), factors, default=1, return_dtype=pl.Float64)
        for factors in np.array(list(ODD.values())).T
    )
    return events.with_columns(PRICES * prices, (SIZES * sizes).ceil())


@pytest.fixture(scope="module")
def odd_market():
    """Training windows of 24 stocks, three of them odd; later ones; and a model."""
    training, later = (with_odd_stocks(tr.simulate_events(24, 1, 24, 0, 40, day)) for day in (0, 1))
    classifier = tr.StockClassifier(settings={"batches": 2, "width": 8}, threads=1)
    with warnings.catch_warnings(action="ignore"):
        return training, later, classifier.fit(training)


@pytest.mark.filterwarnings("ignore:.*has drifted")
@pytest.mark.filterwarnings("error:.*The answers may be wrong")
def test_a_classifier_accepts_any_subset_of_its_training_windows(odd_market):
    training, _, classifier = odd_market
    labelled, unlabelled = tr.read_windows(training), tr.read_windows(training.drop("stock"))
    stocks, random = labelled.labels.astype(int), np.random.default_rng(0)
    subsets = [stocks == odd for odd in range(3)] + [stocks < 3]
    for _ in range(12):
        chosen = random.choice(6, random.integers(1, 5), replace=False)
        subsets.append(
            np.isin(stocks, chosen) & (random.random(len(stocks)) < random.uniform(0.2, 1))
        )
    for subset in subsets:
        for windows in (labelled, unlabelled):
            assert len(classifier.predict(windows.take(subset))) == subset.sum()


@pytest.mark.filterwarnings("ignore:.*has drifted")
@pytest.mark.filterwarnings("error:.*The answers may be wrong")
@pytest.mark.parametrize("stock", range(3), ids=ODD)
def test_an_odd_stock_alone_is_answered_and_learnt(odd_market, stock):
    _, later, classifier = odd_market
    alone = later.filter(stock=stock)
    assert len(classifier.predict(alone.drop("stock"))) == 24
    assert copy.copy(classifier).update(alone).version_ == 2


def test_odd_stocks_in_training_do_not_hide_prices_in_cents(odd_market):
    _, later, classifier = odd_market
    for events in (later, later.drop("stock")):
        with pytest.raises(tr.InputError, match="as in cents"):
            classifier.predict(events.with_columns(PRICES * 100))


@pytest.mark.filterwarnings("ignore:.*has drifted")
def test_one_stock_whose_lot_has_shrunk_since_training_is_answered(classifier, later):
    for stock in range(4):
        alone = later.filter(stock=stock).with_columns(SIZES / 100)
        for events in (alone, alone.drop("stock")):
            with pytest.warns(tr.DataWarning, match="counted in lots"):
                assert len(classifier.predict(events)) == 60


@pytest.mark.filterwarnings("ignore::tapereader.errors.DataWarning")
def test_training_refuses_events_out_of_order_and_takes_any_unit(later):
    classifier = tr.StockClassifier(settings={"batches": 2})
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
        tr.StockClassifier(settings=quick | {"batches": 20}).fit(labelled)


@pytest.mark.filterwarnings("ignore::tapereader.errors.DataWarning")
def test_models_of_real_windows_take_each_others_windows(shared, real_windows):
    quotes = real_windows[1][::3]
    trades = tr.read_windows(shared / "trades/windows.parquet").between("2024-09-05")
    for training in (quotes, trades):
        classifier = tr.StockClassifier(settings={"batches": 2}).fit(training)
        for windows in (quotes, trades):
            for stock in np.unique(windows.labels):
                own = windows.take(windows.labels == stock)
                assert len(classifier.predict(own)) == len(own)
