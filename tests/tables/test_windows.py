import numpy as np
import pandas as pd
import polars as pl
import pytest

import tapereader as tr
from tapereader.io.tabular import chunks, csv_files
from tapereader.tables import window_reading, windows


@pytest.fixture(scope="module")
def events():
    return tr.simulate_events(stocks=3, days=2, per_day=4, length=20)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(csv_files, "CHUNK_BYTES", 50_000)
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 70)
    monkeypatch.setattr(windows, "BLOCK_EVENTS", 200)


def gathered(table, name):
    values = np.empty((len(table), table.length))
    for block in table.blocks():
        values[block.positions] = getattr(block, name)
    return values


def test_real_windows_equal_pandas(shared, monkeypatch):
    monkeypatch.setattr(windows, "BLOCK_EVENTS", 20_000)
    files = [shared / f"windows/{name}_train.csv" for name in "Xy"]
    table, (plain, labels) = tr.read_windows(*files), map(pd.read_csv, files)
    plain = plain.assign(
        action=plain["action"].map("ADU".index), side=plain["side"].map("AB".index)
    )
    for name in windows.EVENTS:
        np.testing.assert_array_equal(gathered(table, name).ravel(), plain[name])
    assert table.labels.tolist() == labels["eqt_code_cat"].astype(str).tolist()


def test_take_renumbers_windows(events):
    table = tr.read_windows(events)
    np.testing.assert_array_equal(
        gathered(table.take([9, 2, 20]), "flux"), gathered(table, "flux")[[9, 2, 20]]
    )


def test_interleaved_windows_keep_their_own_order(events):
    mixed = events.with_columns(turn=pl.int_range(pl.len()).over("obs_id")).sort("turn", "obs_id")
    np.testing.assert_array_equal(
        gathered(tr.read_windows(mixed), "price").ravel(), events["price"]
    )


def test_files_may_repeat_ids_or_cut_through_a_window(events):
    assert len(tr.read_windows([events, events])) == 48
    cut = tr.read_windows([events[:130], events[130:]])
    np.testing.assert_array_equal(gathered(cut, "flux").ravel(), events["flux"])


@pytest.mark.parametrize("truths", [("True", "False"), ("1", "0"), ("TRUE", "false")])
def test_spellings_of_truth_and_letters(events, truths):
    spelt = events.with_columns(
        pl.col("trade").replace_strict(dict(zip((True, False), truths, strict=True))),
        pl.col("action", "side").cast(pl.String).str.to_lowercase(),
    )
    for name in ("trade", "action", "side"):
        np.testing.assert_array_equal(
            *(gathered(tr.read_windows(it), name) for it in (spelt, events))
        )


def test_exchange_order_ids_are_renumbered(events):
    table = tr.read_windows(
        events.with_columns(order_id=10**12 - 7 * pl.col("order_id").cast(pl.Int64))
    )
    np.testing.assert_array_equal(gathered(table, "order_id").ravel(), events["order_id"])


def test_clock_times_read_as_seconds(events):
    table = tr.read_windows(events.drop("date").with_columns(time=pl.lit("09:30:01.5")))
    assert set(table.times) == {34201.5}


def test_labels_match_by_id_in_any_order(events):
    labels = events.select("obs_id", eqt_code_cat="stock").unique().sort("obs_id", descending=True)
    table = tr.read_windows(events.drop("stock"), labels.cast({"obs_id": pl.Float64}))
    assert table.labels.tolist() == tr.read_windows(events).labels.tolist()


def test_bad_windows_and_labels_are_refused(events):
    labels = events.select("obs_id", "stock").unique(maintain_order=True)
    for data, given, message in (
        (
            pl.concat([events[:45], events[46:]]),
            None,
            "row 40: window 2 has 19 events, and the others have 20",
        ),
        (
            events.with_columns(action=pl.lit("X")),
            None,
            'row 0: action is "X", which is not one of A, D, U',
        ),
        (events.with_columns(price=None), None, "row 0: price is empty"),
        (
            events.with_columns(stock=pl.int_range(pl.len())),
            None,
            "window 0 does not have one stock",
        ),
        (events, labels[1:], "has no label for window 0"),
        (events[20:], labels, "labels window 0, which the frame lacks"),
        (events, pl.concat([labels, labels[3]]), "two labels for window 3"),
        (events, [1, 2], "2 labels for 24 windows"),
    ):
        with pytest.raises(tr.InputError, match=message):
            tr.read_windows(data, given)


def test_windows_past_the_limit_are_refused(events, monkeypatch):
    monkeypatch.setattr(window_reading, "LONGEST_WINDOW", 19)
    with pytest.raises(tr.InputError, match="the limit is 19"):
        tr.read_windows(events)


@pytest.mark.parametrize(
    "row", ["{},{}\n  \n".format, "{:.18e},{:.18e}\n".format, '"{}.0"," {}"\r\n'.format]
)
def test_a_labels_file_as_people_save_it(events, tmp_path, row):
    labels = events.select("obs_id", "stock").unique(maintain_order=True)
    (tmp_path / "y.csv").write_text("Obs ID,Label\n" + "".join(row(*it) for it in labels.rows()))
    table = tr.read_windows(events.drop("stock"), tmp_path / "y.csv")
    assert table.index["stock"].to_list() == labels["stock"].to_list()


def test_a_rare_spelling_far_into_a_column_is_read_too(monkeypatch):
    monkeypatch.undo()
    events = tr.simulate_events(stocks=2, days=1)
    last = pl.int_range(pl.len()) == len(events) - 1
    spelt = events.with_columns(action=pl.when(last).then(pl.lit(" u ")).otherwise(pl.lit("A")))
    assert gathered(tr.read_windows(spelt), "action").ravel()[-2:].tolist() == [0, 2]
