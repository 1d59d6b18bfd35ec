"""Tables and live instants whose cells are valid, but mean something else than they should."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tapereader as tr
from tapereader.tables import row_for_row
from tapereader.tables.instants import REASON, read_instant
from tapereader.tables.snapshot_layout import PRICES
from tests.tables.conftest import assert_same, changed

SECOND, DAY, STOCK = pl.col("seconds_in_bucket"), pl.col("date_id"), pl.col("stock_id")
READERS = pytest.mark.parametrize("read", [tr.read_snapshots, read_instant])


@pytest.fixture(scope="module")
def instant():
    return tr.simulate_auction(stocks=40, days=1).filter(seconds_in_bucket=400)


@pytest.mark.parametrize("names", [["bid_price", "ask_price"], ["far_price"], ["cross_price"]])
@pytest.mark.parametrize("change", [lambda it: it * 57, lambda it: it / 100])
def test_prices_in_another_unit_than_the_wap_are_impossible(instant, names, change):
    rows = changed(instant, True, names, change)
    with pytest.raises(tr.InputError, match=f"second 400: {names[0]} is about .* times the wap"):
        tr.read_snapshots(rows)
    block = read_instant(rows)
    assert block.cells[REASON].str.contains("times the wap for most stocks").all()
    assert np.isnan(block.numbers(names[0])).all()


def test_most_of_three_stocks_crossed_are_found_across_chunks_and_one_is_not(rows, small_chunks):
    by_stock, at = rows.sort("stock_id"), (DAY == 2) & (SECOND == 70)
    one, two = (
        changed(by_stock, at & (count > STOCK), ["bid_price"], lambda bid: bid + 0.1)
        for count in (1, 2)
    )
    assert len(tr.read_snapshots(one)) == len(tr.read_snapshots(two.with_columns(halted=at))) == 660
    with pytest.raises(tr.InputError, match="day 2, second 70: bid_price is above ask_price"):
        tr.read_snapshots(two)


@READERS
def test_one_stocks_wild_quotes_and_a_stock_without_any_are_ordinary(instant, read):
    odd = changed(instant, STOCK == 0, ["far_price", "ask_price"], lambda it: it * 437.95)
    odd = changed(odd, STOCK == 1, PRICES, lambda it: None)
    assert (len(read(odd)), len(read(odd.head(1))), len(read(odd.head(2)))) == (len(odd), 1, 2)


def test_a_signed_imbalance_is_impossible(instant):
    rows = instant.with_columns(pl.col("imbalance_size") * pl.col("imbalance_buy_sell_flag"))
    with pytest.raises(tr.InputError, match=r"imbalance_size is .*negative. Its side belongs in"):
        tr.read_snapshots(rows)
    reasons = read_instant(rows).cells[REASON]
    assert reasons.is_not_null().equals(rows["imbalance_size"] < 0)


@READERS
@pytest.mark.parametrize("filler", [None, 0.0, np.nan])
def test_rows_without_any_price_are_read(instant, read, filler):
    assert len(
        read(instant.with_columns(**dict.fromkeys(PRICES, pl.lit(filler, pl.Float64))))
    ) == len(instant)


def test_a_zero_price_is_empty(rows):
    filled = rows.with_columns(pl.col("far_price", "near_price").fill_null(0))
    assert_same(tr.read_snapshots(filled).to_frame(), rows)
    assert np.isnan(read_instant(filled.head(3)).numbers("far_price")).all()


@pytest.mark.parametrize("widened", [None, "float64", "text"])
def test_prices_that_were_float16_are_impossible(instant, widened):
    narrow = instant.to_pandas().astype(dict.fromkeys(PRICES, "float16"))
    for name in PRICES if widened else ():
        cells = narrow[name].to_numpy()
        narrow[name] = (cells.astype(str) if widened == "text" else cells).astype(float)
    with pytest.raises(tr.InputError, match="float16"):
        tr.read_snapshots(narrow)
    assert read_instant(narrow).cells[REASON].str.contains("float16").sum() > 30


@pytest.mark.filterwarnings("ignore:overflow")
def test_sizes_that_overflowed_float16_are_refused_and_float32_is_not(rows):
    with pytest.raises(tr.InputError, match=r'row 0: matched_size is "inf".*float16'):
        tr.read_snapshots(rows.to_pandas().astype({"matched_size": "float16"}))
    narrow = rows.cast({pl.Float64: pl.Float32, "imbalance_buy_sell_flag": pl.Float16})
    assert len(tr.read_snapshots(narrow)) == 660


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ([1.5, np.inf, -np.inf], [1.5, np.nan, np.nan]),
        (["1,5", "inf", "NA"], [1.5, np.nan, np.nan]),
        (["True", " false", None], [1, 0, np.nan]),
    ],
)
def test_a_users_column_is_numbers_in_which_infinity_is_empty(rows, own, expected):
    block = read_instant(rows.head(3).with_columns(own=pl.Series(own)))
    np.testing.assert_array_equal(block.numbers("own"), expected)


def test_text_in_a_users_column_is_named_with_its_row(rows):
    block = read_instant(rows.head(2).with_columns(own=pl.Series(["1", "many"])))
    with pytest.raises(tr.InputError, match='stock 1, day 0, second 0: own is "many"'):
        block.numbers("own")


@pytest.mark.parametrize("step", [1, 2, 5, 10])
def test_a_table_knows_its_step_and_last_second(rows, small_chunks, step):
    spec = tr.read_snapshots(rows.with_columns(SECOND // 10 * step)).spec
    assert (spec.step, spec.last_second) == (step, 54 * step)


def test_rows_that_come_faster_later_in_the_auction_have_the_finer_step(rows):
    faster = pl.when(SECOND < 100).then(SECOND).otherwise(90 + SECOND // 10)
    assert tr.read_snapshots(rows.with_columns(seconds_in_bucket=faster)).spec.step == 1


def test_stray_or_shifted_seconds_are_not_a_finer_step(rows):
    with pytest.raises(tr.InputError, match=r"row 3: seconds_in_bucket is 15.*multiple of 10"):
        tr.read_snapshots(changed(rows, SECOND == 10, ["seconds_in_bucket"], lambda it: it + 5))
    with pytest.raises(tr.InputError, match=r"row 0: seconds_in_bucket is 1,.*multiple of 10"):
        tr.read_snapshots(rows.with_columns(SECOND + 1))
    assert read_instant(rows.head(3).with_columns(SECOND + 7)).second.tolist() == [7, 7, 7]


def test_days_of_different_steps_are_refused(rows):
    with pytest.raises(tr.InputError, match="day 0 has rows every 10 s, and other days every 1 s"):
        tr.read_snapshots(changed(rows, DAY > 0, ["seconds_in_bucket"], lambda it: it // 10))


@pytest.mark.parametrize("name", ["cross_price", "cross_size"])
@pytest.mark.parametrize("second", [0, 330, 540])
def test_a_stock_has_one_cross_a_day(rows, small_chunks, name, second):
    crossed = rows.with_columns(cross_price=1 + DAY / 100 + STOCK / 1000, cross_size=STOCK + 1.0)
    one_row = (DAY == 1) & (STOCK == 2) & (second == SECOND)
    assert len(tr.read_snapshots(changed(crossed, one_row, [name], lambda it: None))) == 660
    odd = changed(crossed, one_row, [name], lambda it: it + 0.001)
    for frame in (odd, odd.sample(fraction=1, shuffle=True, seed=0)):
        with pytest.raises(tr.InputError, match=f"stock 2, day 1: {name} is both"):
            tr.read_snapshots(frame)


def test_a_table_keeps_its_latest_days_conversion_and_its_stale_rows(rows):
    note = pl.when((SECOND == 0) & (STOCK == 0)).then(pl.format('{{"delay": {}}}', DAY))
    newer = rows.filter(DAY > 0).with_columns(conversion=note, stale=SECOND == 540)
    table = tr.read_snapshots([newer.reverse(), rows.filter(DAY == 0)])
    assert table.origin.conversion == '{"delay": 3}'
    assert table.between(0, 1).origin.conversion == '{"delay": 1}'
    assert [block.stale.sum() for block in (table.block(), table.between(0, 0).block())] == [9, 0]


@pytest.mark.parametrize("kind", [dict, pl.DataFrame, lambda it: pd.DataFrame(it, copy=False)])
def test_an_instant_keeps_its_own_copy_of_a_callers_arrays(instant, kind):
    arrays = {it.name: it.to_numpy().copy() for it in instant if it.dtype.is_numeric()}
    block = read_instant(kind(arrays))
    before = block.frame().to_dict(as_series=False)
    for array in arrays.values():
        array[:] = 0
    assert block.frame().to_dict(as_series=False) == before


@pytest.mark.parametrize("seed", [None, 0])
def test_answers_keep_a_pandas_index_and_so_line_up_on_assignment(rows, seed):
    frame = rows.to_pandas().set_axis(np.arange(660)[::-1] * 2)
    frame = frame if seed is None else frame.sample(frac=1, random_state=seed)
    for given in (frame, frame.set_index(["date_id", "stock_id", "seconds_in_bucket"])):
        later = given[frame["date_id"].to_numpy() >= 2]
        table = tr.read_snapshots(given).between(2, None)
        answers = row_for_row(table, pl.DataFrame({"answer": later["wap"].to_numpy()}))
        assert later.assign(answer=answers["answer"]).eval("answer == wap").all()
        assert table.to_frame().sort_values("date_id", kind="stable").index.isin(later.index).all()


def test_no_real_table_or_instant_raises_an_alarm(shared):
    names = ("history.parquet", "whole_days.csv.gz", "example_test_files/test.csv")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        tables = [tr.read_snapshots(shared / "optiver" / name) for name in names]
    assert {(it.spec.step, it.spec.last_second) for it in tables} == {(10, 540)}
    history = tables[0].to_frame()
    odd = history.filter(~pl.col("far_price").is_between(0.7, 1.4) | pl.col("wap").is_null())
    for stock, day, second in odd.select(STOCK, DAY, SECOND).rows():
        instant = history.filter(day == DAY, second == SECOND)
        assert len(read_instant(instant)) > 9
        assert len(read_instant(instant.filter(stock == STOCK))) == 1
