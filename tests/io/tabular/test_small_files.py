import numpy as np
import pandas as pd
import polars as pl
import pytest

import tapereader as tr
from tapereader.io.tabular import chunks, csv_files
from tapereader.io.tabular.columns import Column

LAYOUT = {"id": Column("id"), "size": Column("number")}


def folder_of(path, *texts):
    for number, text in enumerate(texts):
        (path / f"{number:03}.csv").write_text(text)
    return path


@pytest.fixture(params=["held", "read again"])
def read(request, monkeypatch):
    monkeypatch.setattr(chunks, "HELD_BYTES", 1 << 20 if request.param == "held" else 0)
    return lambda path: pl.concat(
        it.load().select("id", "size") for it in chunks.scan(path, LAYOUT, lambda chunk, _: chunk)
    ).rows()


def test_files_are_parsed_once_whatever_they_end_with(tmp_path, read, monkeypatch):
    parse, calls = csv_files.parse, []
    monkeypatch.setattr(csv_files, "parse", lambda *given: calls.append(1) or parse(*given))
    folder_of(tmp_path, "id,size\n1,10", "id,size\n2,20\n\n", "id,size\n", "id,size\n3,30\n")
    assert read(tmp_path) == [(1, 10), (2, 20), (3, 30)]
    assert len(calls) == 1 + (chunks.HELD_BYTES == 0)


def test_each_file_settles_its_own_decimal_mark(tmp_path, read):
    folder_of(tmp_path, "id;size\n1;1,5\n", "id;size\n2;2.500\n")
    assert read(tmp_path) == [(1, 1.5), (2, 2.5)]


def test_a_quote_left_open_does_not_swallow_the_next_file(tmp_path, read):
    folder_of(tmp_path, 'id,size,note\n1,10,"a\n', 'id,size,note\n2,20,b"\n')
    with pytest.raises(tr.InputError, match=r"000\.csv, line 2"):
        read(tmp_path)


@pytest.mark.parametrize("row", ["4,oops", "4,40,7", "4,"])
def test_a_fault_names_its_own_file_and_line(tmp_path, read, row):
    folder_of(tmp_path, "id,size\n1,10\n\n2,20", f"id,size\n3,30\n{row}\n")
    with pytest.raises(tr.InputError, match=r"001\.csv, line 3"):
        read(tmp_path)


@pytest.mark.parametrize("write", [pl.DataFrame.write_csv, pl.DataFrame.write_parquet])
def test_a_file_for_each_window_may_call_each_window_0(tmp_path, write):
    events = tr.simulate_events(stocks=1, days=1, per_day=6, length=20)
    for number, window in enumerate(events.with_columns(obs_id=0).iter_slices(20)):
        write(window, tmp_path / f"{number}.{write.__name__[6:]}")
    (block,) = tr.read_windows(tmp_path).blocks()
    np.testing.assert_array_equal(block.flux, events["flux"].to_numpy().reshape(6, 20))


def test_a_wide_files_text_is_not_gathered_for_its_few_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_files, "CHUNK_BYTES", 10_000)
    monkeypatch.setattr(csv_files, "LONGEST_LINE", 2000)
    folder_of(tmp_path, "id,size,note\n" + f"1,10,{'x' * 994}\n" * 100)
    sizes = list(chunks.scan(tmp_path, LAYOUT, lambda _, rows: len(rows), extras=()))
    assert sum(sizes) == 100 and max(sizes) <= 12


def parquet_folder(path, **frames):
    for folder, frame in frames.items():
        (path / folder).mkdir()
        pd.DataFrame(frame).to_parquet(path / folder / "part.parquet")
    return path


def test_each_parquet_file_keeps_the_value_in_its_folders_name(tmp_path, read):
    sizes = {"id=1": [10, 11], "id=2": np.array([], int), "id=3": [30]}
    parquet_folder(tmp_path, **{name: {"size": it} for name, it in sizes.items()})
    assert read(tmp_path) == [(1, 10), (1, 11), (3, 30)]


@pytest.mark.parametrize("first, second", [([1.5], [2.5]), ([1.5], ["2.5"]), (["1,5"], ["2.500"])])
def test_each_parquet_file_has_its_own_types_and_decimal_mark(tmp_path, read, first, second):
    parquet_folder(tmp_path, a={"id": [1], "size": first}, b={"id": [2], "size": second})
    assert read(tmp_path) == [(1, 1.5), (2, 2.5)]


def test_parquet_files_may_have_more_categories_together_than_their_codes_hold(tmp_path):
    notes = [f"note {it}" for it in range(200)]
    halves = [{"id": 1, "size": 1, "note": pd.Categorical(it)} for it in (notes[:100], notes[100:])]
    parquet_folder(tmp_path, a=halves[0], b=halves[1])
    assert chunks.read_whole(tmp_path, LAYOUT)["note"].to_list() == notes


def test_a_fault_names_its_own_parquet_file_and_row(tmp_path, read):
    parquet_folder(tmp_path, a={"id": 1, "size": [1.0, 2.0]}, b={"id": 2, "size": [3.0, None]})
    with pytest.raises(tr.InputError, match=r"b/part\.parquet, row 2: size is empty"):
        read(tmp_path)


def test_each_parquet_file_may_have_its_own_enum(tmp_path):
    for note in "ab":
        rows = pl.DataFrame({"id": 1, "size": 1, "note": pl.Series([note], dtype=pl.Enum([note]))})
        rows.write_parquet(tmp_path / f"{note}.parquet")
    assert chunks.read_whole(tmp_path, LAYOUT)["note"].to_list() == ["a", "b"]
