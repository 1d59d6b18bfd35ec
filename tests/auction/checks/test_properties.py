"""What must hold on any market's days: simulated ones of every kind, and all the real ones.

A model accepts its own training rows. Live gives batch's numbers. No day stops a session or an
update.
"""

import numpy as np
import polars as pl
import pytest

import tapereader as tr
from tests.live.driving import live_frame

SECOND, DAY, STOCK = pl.col("seconds_in_bucket"), pl.col("date_id"), pl.col("stock_id")
WAP, STOCK_DAY = pl.col("wap"), ["stock_id", "date_id"]
TINY = {"trees": 3, "epochs": 0.1}
KINDS_OF_DAY = ["crash_days", "rebalance_days", "split_days", "halt_days"]
OWN_COLUMNS = {
    "return_60": (WAP / WAP.shift(6) - 1).over(STOCK_DAY),
    "return_since_start": WAP - 1,
    "seconds_left": 540 - SECOND,
    "weekday": DAY % 5,
    "market_return": 0.01 ** (DAY % 4),
    "is_buying": pl.col("imbalance_buy_sell_flag") > 0,
    "only_one_stock": pl.when(STOCK == 0).then(2.5),
    "volume": 50.0 ** (DAY % 3) * (STOCK + 1),
}

pytestmark = pytest.mark.filterwarnings("ignore::tapereader.DataWarning")


def assert_live_as_batch(model, rows, **options):
    session = model.live(interval=0.8, **options)
    live = pl.concat(live_frame(session, day, reveal=True) for day in rows.partition_by("date_id"))
    batch = model.predict_frame(rows, 0.8)
    assert live.equals(batch.select(live.columns))
    assert "invalid" not in batch["quality"]
    assert batch["forecast"].is_null().equals(batch["quality"] == "halted")
    return batch


@pytest.mark.parametrize("seed", range(6))
def test_the_three_properties_over_universes_columns_and_kinds_of_day(seed):
    random = np.random.default_rng(seed)
    stocks = [2, 3, 4, 7, 12, 25][seed]
    odd_days = {kind: [random.integers(1, 6), random.integers(6, 8)] for kind in KINDS_OF_DAY}
    # Two kinds are new to the model, and it has trained on the others.
    for kind in random.choice(KINDS_OF_DAY, 2, replace=False):
        del odd_days[kind][0]
    columns = [name for place, name in enumerate(OWN_COLUMNS) if (place + seed) % 2]
    rows = tr.simulate_auction(stocks, 8, seed, **odd_days).with_columns(**OWN_COLUMNS)
    earlier, later = rows.filter(DAY < 6), rows.filter(DAY >= 6)
    target = ["wap", "close_size", "close_price"][seed % 3]
    model = tr.AuctionForecaster(settings=TINY, columns=columns, target=target).fit(earlier)

    for count in (1, 3, stocks):
        some = random.choice(stocks, min(count, stocks), replace=False)
        subset = earlier.filter(STOCK.is_in(some))
        assert len(model.predict(subset)) == len(subset)
    some = random.choice(stocks, min(3, stocks), replace=False)
    assert_live_as_batch(model, earlier.filter(STOCK.is_in(some), date_id=int(random.integers(6))))
    assert_live_as_batch(model, later)
    assert model.update(later).model_.days == tuple(range(8))


@pytest.fixture(scope="module")
def real(shared):
    names = ("history.parquet", "whole_days.csv.gz")
    return [tr.read_snapshots(shared / "optiver" / name).to_frame() for name in names]


def test_every_real_day_is_answered_and_learnt(real):
    history, _ = real
    model = tr.AuctionForecaster(settings=TINY).fit(history.filter(DAY < 20))
    for rows in real:
        frame = model.predict_frame(rows)
        assert set(frame["quality"]) == {"ok", "unusual"} and not frame["forecast"].has_nulls()
        assert (frame["quality"] == "unusual").mean() < 0.1
    # The largest auction of the table, at an index's rebalancing.
    assert "unusual" in assert_live_as_batch(model, history.filter(date_id=346))["quality"]
    assert model.update(history).model_.days == tuple(range(380))


@pytest.mark.slow
def test_live_gives_batchs_numbers_on_every_real_day(real):
    history, _ = real
    model = tr.AuctionForecaster(settings=TINY).fit(history.filter(DAY < 20))
    assert_live_as_batch(model, history)


def test_another_real_universe_is_unusual_and_another_unit_is_caught(real, shared):
    _, whole = real
    by_size = whole.group_by(STOCK).agg(pl.median("matched_size")).sort("matched_size")["stock_id"]
    smallest = whole.filter(STOCK.is_in(by_size[:20].to_list()))
    model = tr.AuctionForecaster(settings=TINY).fit(smallest)
    largest = whole.filter(STOCK.is_in(by_size[-5:].to_list()), date_id=478)
    microcaps = smallest.filter(date_id=478).with_columns(STOCK + 1000, pl.col("^.*_size$") / 300)
    for rows in (largest, microcaps):
        assert (assert_live_as_batch(model, rows)["quality"] == "unusual").mean() > 0.95
    closes = pl.read_csv(shared / "optiver/closes.csv").select(*STOCK_DAY, "opening_wap")
    day = smallest.filter(date_id=478).join(closes, STOCK_DAY)
    for unit in (100, 1 / 1000, 1 / pl.col("opening_wap")):
        with pytest.raises(tr.InputError, match="another unit"):
            model.predict(day.with_columns(pl.col("^.*_size$") * unit))
