import numpy as np
import polars as pl
from scipy.spatial.distance import pdist

import tapereader as tr


def test_half_of_a_stock_under_another_name_is_its_nearest(classifier, later):
    twin = (pl.col("stock") == 2) & (pl.col("obs_id") % 2 == 0)
    result = tr.similar_stocks(
        later.with_columns(stock=pl.when(twin).then(99).otherwise("stock")), classifier
    )
    nearest = dict(result.tables["similar"].filter(rank=1).select("stock", "neighbour").rows())
    assert (nearest[2], nearest[99]) == (99, 2)
    assert result.tables["drift"].filter(stock=99).select("drift", "nearest_trained").row(0) == (
        None,
        2,
    )
    places = result.tables["map"].select("x", "y").to_numpy()
    assert pdist(places).min() == np.linalg.norm(places[2] - places[4])


def test_distances_are_between_mean_embeddings(classifier, earlier):
    vectors, stocks = classifier.embed(earlier), earlier["stock"].to_numpy()[::100]
    distances = pdist([vectors[stocks == stock].mean(axis=0) for stock in range(4)])
    pairs = tr.similar_stocks(earlier, classifier).tables["similar"].sort("stock", "neighbour")
    found = pairs.filter(pl.col("stock") < pl.col("neighbour"))["distance"]
    assert np.allclose(found, distances / np.sqrt(np.mean(distances**2)), atol=1e-4)


def test_drift_is_nil_in_training_and_grows_with_time(classifier):
    periods = [tr.simulate_events(4, 8, first_day=day) for day in (0, 8, 150)]
    same, soon, late = (
        tr.similar_stocks(p, classifier).tables["drift"]["drift"].mean() for p in periods
    )
    assert same == 0 < soon < late / 2


def test_unlabelled_windows_are_grouped_by_the_models_answer(classifier, later):
    result = tr.similar_stocks(later.drop("stock"), classifier)
    assert np.array_equal(result.tables["drift"]["windows"], np.bincount(classifier.predict(later)))
    assert "understates drift" in result.notes[1]


def test_the_training_windows_are_said_not_to_have_drifted(classifier, earlier):
    assert "No stock has drifted" in tr.similar_stocks(earlier, classifier).headline


def test_a_stray_window_makes_no_headline(classifier, later):
    stray = tr.simulate_events(4, 1, 1, first_day=900).filter(stock=3)
    result = tr.similar_stocks(pl.concat([later.filter(pl.col("stock") < 3), stray]), classifier)
    assert result.tables["drift"]["drift"].is_null().to_list() == [False, False, False, True]
    assert " 3 " not in result.headline
    assert "No stock has the 10 windows" in tr.similar_stocks(stray, classifier).headline


def test_a_pair_is_named_only_if_it_stands_out(classifier, later):
    def halved(*stocks):
        is_twin = pl.col("stock").is_in(stocks) & (pl.col("obs_id") % 2 == 0)
        return tr.similar_stocks(later.with_columns(pl.col("stock") + 10 * is_twin), classifier)

    assert halved(2).headline.startswith("Stocks 2 and 12 trade most alike")
    both = halved(1, 2)
    assert "too close to rank" in both.headline and "trade most alike" not in both.headline
    pairs = both.tables["similar"]
    assert (
        (pairs["distance_low"] < pairs["distance"]) & (pairs["distance"] < pairs["distance_high"])
    ).all()
