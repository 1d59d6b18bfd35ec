from itertools import permutations

import numpy as np
import polars as pl
import pytest

from tapereader.identify.matching import best_assignment


@pytest.mark.parametrize(("groups", "stocks"), [(1, 2), (2, 2), (3, 5), (5, 5)])
def test_assignments_and_margins_are_those_of_trying_every_one(groups, stocks):
    every = np.array(list(permutations(range(stocks), groups)))
    for seed in range(10):
        scores = np.random.default_rng(seed).normal(size=(groups, stocks))
        totals = scores[np.arange(groups), every].sum(axis=1)
        best = every[totals.argmax()]
        margins = [totals.max() - totals[every[:, n] != best[n]].max() for n in range(groups)]
        found = best_assignment(scores)
        assert found[0].tolist() == best.tolist()
        assert found[1] == pytest.approx(margins)


def test_a_group_that_looks_like_a_taken_stock_gets_its_own(classifier, later):
    # Desk "c" has a few windows of stock 2, and more of stock 3, whose own desk is plainer.
    is_borrowed = (pl.col("stock") == 3) & (pl.col("date") < 10)
    desk = pl.when(is_borrowed).then(2).otherwise("stock").replace_strict(range(4), list("abcd"))
    events = later.filter((pl.col("stock") != 2) | (pl.col("obs_id") % 4 == 0)).with_columns(
        desk=desk
    )
    alone = classifier.predict_table(events, group_by="desk").sort("desk")
    matched = classifier.predict_table(events, group_by="desk", match=True).sort("desk")
    assert alone["stock"].to_list() == [0, 1, 3, 3]
    assert matched["stock"].to_list() == [0, 1, 2, 3]
    assert matched["margin"][2] == pytest.approx(matched["margin"].min())
