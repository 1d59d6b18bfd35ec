"""Prices in dollars and sizes in shares give what the contest's units give, in batch and live."""

import copy

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tapereader as tr
from tapereader.tables.snapshot_layout import PRICES
from tests.live.driving import KEY, live_frame
from tests.tables.conftest import changed

SECOND, DAY, STOCK = pl.col("seconds_in_bucket"), pl.col("date_id"), pl.col("stock_id")


@pytest.fixture(scope="module")
def table():
    """Stock 0 trades at about $1, where a price in dollars looks like a divided one."""
    opening = pl.when(STOCK == 0).then(1.02).otherwise("opening_wap")
    return tr.simulate_auction(4, 7).with_columns(opening_wap=opening)


def in_dollars(rows):
    return rows.with_columns(pl.col(*PRICES, "cross_price") * pl.col("opening_wap")).drop(
        "opening_wap"
    )


def in_shares(rows):
    return rows.with_columns(
        pl.col("bid_size") / pl.col("bid_price"),
        pl.col("ask_size") / pl.col("ask_price"),
        pl.col("matched_size", "imbalance_size") / pl.col("reference_price"),
        pl.col("cross_size") / pl.col("cross_price"),
    )


def assert_reads_as(given, expected, **options):
    read = tr.read_snapshots(given, **options).to_frame().select(expected.columns)
    assert_frame_equal(read, expected, check_dtypes=False, rel_tol=1e-12, abs_tol=0)


def test_dollars_are_divided_by_the_opening_wap_which_is_kept(table, small_chunks):
    assert_reads_as(in_dollars(table), table)
    by_stock = table.sort("stock_id", maintain_order=True)
    assert_reads_as(in_dollars(by_stock), by_stock)
    assert "opening_wap" in tr.read_snapshots(in_dollars(table)).columns


@pytest.mark.parametrize("where", [DAY == 2, STOCK == 1])
def test_one_day_or_one_stock_may_be_in_dollars(table, where):
    mixed = changed(table, where, [*PRICES, "cross_price"], lambda cells: cells * 57)
    expected = table.with_columns(opening_wap=pl.when(where).then(57.0))
    assert_reads_as(mixed.drop("opening_wap"), expected)


def test_a_late_start_in_dollars_takes_the_stated_opening_or_the_first_wap(table):
    late = table.filter(SECOND >= 100)
    assert_reads_as(in_dollars(late).with_columns(late["opening_wap"]), late)
    read = tr.read_snapshots(in_dollars(late)).to_frame()
    assert read.filter(SECOND == 100)["wap"].unique().to_list() == [1]


def test_prices_over_another_base_keep_their_stated_opening(table):
    rebased = table.with_columns(pl.col(*PRICES, "cross_price") * 0.9).filter(STOCK > 0)
    assert_reads_as(rebased, table.filter(STOCK > 0))


def test_no_price_is_divided_by_a_later_wap(table):
    rows = changed(in_dollars(table), (STOCK == 1) & (SECOND < 30), ["wap"], lambda cells: None)
    read = tr.read_snapshots(rows).to_frame().filter(STOCK == 1, DAY == 0)
    assert read["reference_price"].is_null().to_list() == [True] * 3 + [False] * 52
    assert read["wap"][3] == 1


def test_shares_are_valued_at_their_own_prices(table):
    assert_reads_as(in_shares(in_dollars(table)), table, sizes="shares")
    divided = in_shares(table).with_columns(pl.col("^.*_size$") / pl.col("opening_wap"))
    assert_reads_as(divided, table, sizes="shares")
    with pytest.raises(tr.InputError, match="second 0: sizes in shares need prices in dollars"):
        tr.read_snapshots(divided.drop("opening_wap"), sizes="shares").to_frame()
    with pytest.raises(tr.InputError, match=r'sizes cannot be "share"\. Did you mean "shares"'):
        tr.read_snapshots(table, sizes="share")


@pytest.mark.filterwarnings("ignore::tapereader.DataWarning")
@pytest.mark.parametrize("target", ["close_price", "close_size"])
def test_live_in_dollars_and_shares_equals_batch_through_a_restart_and_a_refit(
    table, target, tmp_path
):
    given = in_shares(in_dollars(table))
    model = tr.AuctionForecaster(settings={"trees": 3}, target=target, sizes="shares")
    model.fit(given.filter(DAY < 5))
    first, second = given.filter(DAY >= 5).partition_by("date_id")
    with model.live(1, tmp_path) as session:
        morning = session.catch_up(first[:40].drop("cross_price", "cross_size").reverse())[::-1]
    with model.live(1, tmp_path) as session:
        rest = live_frame(session, first[40:])["forecast"]
        session.reveal(first.select(*KEY, "target", "cross_price", "cross_size"))
        session.wait()
        tomorrow = live_frame(session, second[:20])
    np.testing.assert_array_equal([*morning, *rest], model.predict(first))
    batch = copy.copy(model).update(first).predict_frame(second[:20])
    assert session.version == 2 and tomorrow.equals(batch.select(tomorrow.columns))


def test_the_commands_take_sizes_in_shares(table, run, tmp_path):
    table.write_parquet(tmp_path / "dollars.parquet")
    in_shares(in_dollars(table)).write_csv(tmp_path / "shares.csv")
    model = ("--model", tmp_path / "model")
    run("auction", "train", tmp_path / "dollars.parquet", *model, "--set", "trees=3")
    forecasts = []
    for data, sizes in (("dollars.parquet", "dollars"), ("shares.csv", "shares")):
        out = ("--out", tmp_path / "out.csv")
        assert run("auction", "predict", tmp_path / data, *model, *out, "--sizes", sizes).code == 0
        forecasts.append(pl.read_csv(tmp_path / "out.csv")["forecast"])
    assert (forecasts[0] - forecasts[1]).abs().median() < 1e-6
