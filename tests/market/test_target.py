"""Each target against plain pandas, and from training to live."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tapereader as tr
from tapereader.auction.targets import choose_target
from tapereader.market.index import Index

TARGETS = [("wap", 30), ("mid", None), ("close_price", None), ("close_size", None), ("mine", None)]
QUICK = {"trees": 8, "row_networks": 1, "epochs": 2}
EQUAL = Index.fixed({str(stock): 1 / 12 for stock in range(12)})


def with_mine(rows):
    return rows.with_columns(mine=pl.col("target").abs() + pl.col("stock_id"), opening_wap=50.0)


def outcomes(rows, name, horizon=None):
    table = tr.read_snapshots(rows)
    return choose_target(table, EQUAL, name, horizon).outcomes(table.block(), EQUAL)


@pytest.fixture(scope="module", params=TARGETS, ids=lambda it: it[0])
def trained(request, earlier, tmp_path_factory):
    (name, horizon), folder = request.param, tmp_path_factory.mktemp("target") / "model"
    model = tr.AuctionForecaster(settings=QUICK, target=name, horizon=horizon)
    model.fit(with_mine(earlier)).save(folder)
    loaded = tr.load(folder)
    assert (loaded.target, loaded.horizon) == (name, horizon)
    return loaded


def test_outcomes_equal_plain_pandas(later):
    frame = later.to_pandas().assign(mid=lambda it: (it.bid_price + it.ask_price) / 2)

    def own(price, instants):
        return 1e4 * (
            frame.groupby(["stock_id", "date_id"])[price].shift(-instants) / frame[price] - 1
        )

    def excess(moves):
        return moves - moves.groupby(frame.time_id).transform("mean")

    for ours, expected in (
        (outcomes(later, "wap", 30), excess(own("wap", 3))),
        (outcomes(later, "mid"), frame.target + own("mid", 6) - own("wap", 6)),
        (outcomes(later.drop("target"), "mid"), excess(own("mid", 6))),
        (outcomes(later, "mid", 120), excess(own("mid", 12))),
        (outcomes(later, "close_price"), 1e4 * (frame.cross_price / frame.mid - 1)),
        (outcomes(later, "close_size"), np.log(frame.cross_size)),
    ):
        np.testing.assert_allclose(ours, expected, atol=1e-7)


def test_the_closing_sizes_baseline_grows_todays_matched_size_as_usual(earlier, later):
    target = choose_target(tr.read_snapshots(earlier), EQUAL, "close_size", None)
    at_100 = pl.col("seconds_in_bucket") == 100
    growth = earlier.filter(at_100).select((pl.col("cross_size") / pl.col("matched_size")).log())
    rows = later.filter(at_100)
    np.testing.assert_allclose(
        target.baseline(tr.read_snapshots(rows).block()),
        np.log(rows["matched_size"]) + growth.median().item(),
    )


@pytest.mark.parametrize("flag", ["stale", "halted"])
def test_no_move_touches_a_stale_or_halted_row(later, flag):
    day = later.filter(date_id=13).drop("target")
    moves = outcomes(day.with_columns((pl.col("seconds_in_bucket") == 200).alias(flag)), "mid")
    empty = day.filter(np.isnan(moves))["seconds_in_bucket"].unique().sort().to_list()
    assert empty == [*range(140, 210, 10), *range(490, 550, 10)]


@settings(max_examples=4)
@given(day=st.integers(13, 15), instant=st.integers(0, 54))
def test_no_later_row_and_no_outcome_moves_a_forecast(trained, later, day, instant):
    rows = with_mine(later)
    is_later = pl.col("time_id") > day * 55 + instant
    market = pl.col("^(bid|ask|near|far|reference|matched|imbalance)_(price|size)$", "wap")
    changed = rows.with_columns(
        market * pl.when(is_later).then(1.003).otherwise(1),
        pl.col("target", "mine", "cross_price", "cross_size") * 1.01,
    )
    count = len(rows.filter(~is_later))
    np.testing.assert_array_equal(
        trained.predict_interval(changed)[:count], trained.predict_interval(rows)[:count]
    )


def test_live_equals_batch_over_several_days(trained, later):
    rows, session = with_mine(later), trained.live()
    live = [session.update(it) for it in rows.drop("target").partition_by("time_id")]
    np.testing.assert_array_equal(np.concatenate(live), trained.predict(rows))


def test_an_update_learns_the_models_own_target(trained, later, tmp_path):
    trained.save(tmp_path / "copy")
    rows = with_mine(later)
    updated = tr.load(tmp_path / "copy").update(rows.filter(pl.col("date_id") < 15))
    last = rows.filter(date_id=15)
    assert updated.score(last) == pytest.approx(trained.score(last), abs=0.05)
    assert updated.describe()["target"] == trained.target


def test_the_close_comes_in_dollars(earlier, later):
    rows, quick = with_mine(later), {"trees": 3, "row_networks": 0}
    price, size = (
        tr.AuctionForecaster(settings=quick, target=name).fit(earlier).predict_frame(rows, 0.8)
        for name in ("close_price", "close_size")
    )
    mid = 50 * (rows["bid_price"] + rows["ask_price"]) / 2
    np.testing.assert_allclose(price["price"], mid * (1 + price["forecast"] / 1e4))
    assert (size["forecast"] / rows["cross_size"]).median() == pytest.approx(1, abs=0.05)
    np.testing.assert_allclose(size["shares_high"], size["high"] / mid)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "close_price"}, 'no column cross_price, which target "close_price" needs'),
        ({"target": "mdi"}, 'no target "mdi", and no such column. Did you mean "mid"'),
        ({"target": "close_size", "horizon": 30}, "has no horizon"),
        ({"horizon": 25}, "must be a multiple of 10, from 10 to 540"),
        ({"target": "time_id", "columns": ["time_id"]}, "cannot be one of your feature columns"),
    ],
)
def test_a_target_that_cannot_be_made_is_refused(earlier, options, message):
    with pytest.raises(tr.InputError, match=message):
        tr.AuctionForecaster(**options).fit(earlier.drop("cross_price"))
