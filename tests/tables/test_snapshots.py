import datetime as dt
import gzip
import pickle
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tapereader as tr
from tapereader.tables import snapshots
from tests.tables.conftest import assert_same


@pytest.fixture
def read(tmp_path):
    def read(text, name="train.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tr.read_snapshots(tmp_path / name).to_frame()

    return read


def with_cell(rows, line, name, cell):
    lines = rows.write_csv().splitlines()
    cells = lines[line - 1].split(",")
    cells[rows.columns.index(name)] = cell
    return "\n".join([*lines[: line - 1], ",".join(cells), *lines[line:]])


SAVED_AS = {
    "semicolons and decimal commas": lambda it: it.write_csv(separator=";", decimal_comma=True),
    "quoted decimal commas": lambda it: it.write_csv(decimal_comma=True),
    "tabs": lambda it: it.write_csv(separator="\t"),
    "byte-order mark and CRLF": lambda it: it.write_csv(include_bom=True, line_terminator="\r\n"),
    "CR": lambda it: it.write_csv(line_terminator="\r"),
    "headers in words": lambda it: it.rename(
        lambda n: f" {n.replace('_', ' ').title()} "
    ).write_csv(),
    "title": lambda it: "Closing auction; stock_id list\n\n" + it.write_csv(),
    "empty rows": lambda it: it.write_csv().replace("\n", "\n\n" + "," * 15 + "\n", 9) + "\n\n",
    "pandas' index": lambda it: it.to_pandas().to_csv(),
    "3.0 for 3": lambda it: it.cast({pl.Int64: pl.Float64}).write_csv(),
    "NA": lambda it: it.write_csv(null_value="NA"),
    "NaN": lambda it: it.write_csv(null_value="NaN"),
    "all quoted": lambda it: it.write_csv(quote_style="always"),
    "spaces after commas": lambda it: it.drop("row_id").write_csv().replace(",", ", "),
    "thousands marks": lambda it: it.with_columns(
        pl.Series("matched_size", [f"{size:,}" for size in it["matched_size"]])
    ).write_csv(),
    "spaces between thousands, and true minus signs": lambda it: (
        it.with_columns(
            pl.Series("matched_size", [f"{n:,}".replace(",", "\xa0") for n in it["matched_size"]])
        )
        .write_csv(separator=";")
        .replace(".", ",")
        .replace("-", "−")
    ),
    "NumPy's exponents": lambda it: (
        it.drop("row_id").cast(pl.Float64).to_pandas().to_csv(index=False, float_format="%.18e")
    ),
    "extra column with line breaks": lambda it: it.with_columns(note=pl.lit('a\n"b",')).write_csv(),
    "columns reversed": lambda it: it.select(reversed(it.columns)).write_csv(),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_rows(rows, read, small_chunks, way):
    assert_same(read(SAVED_AS[way](rows)), rows.drop("row_id"))


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%y", "%d %b %Y", "%B %d, %Y", "%F 00:00:00"],
)
def test_dates_in_other_spellings(rows, read, small_chunks, spelling):
    dated = rows.with_columns(date_id=pl.lit(dt.date(2024, 1, 10)) + pl.duration(days="date_id"))
    assert_same(
        read(dated.with_columns(pl.col("date_id").dt.strftime(spelling)).write_csv()), dated
    )


def test_compact_dates_follow_the_calendar_and_come_back_as_numbers(rows):
    table = tr.read_snapshots(rows.with_columns(pl.col("date_id") + 20240110))
    assert table.between("2024-01-13", None).to_frame()["date_id"].unique().to_list() == [20240113]


def test_dates_that_read_two_ways_are_refused(rows, read):
    text = rows.with_columns(date_id=pl.format("0{}/02/2024", pl.col("date_id") + 1)).write_csv()
    with pytest.raises(tr.InputError, match=r"line 2.*could be 2024-02-01 or 2024-01-02"):
        read(text)


def test_ids_match_by_their_text(rows, read):
    text = rows.with_columns(pl.col("stock_id").replace_strict({0: "NA", 1: "0700", 2: "7.0"}))
    assert read(text.write_csv())["stock_id"][:3].to_list() == ["NA", "0700", "7"]


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".csv.zst", ".tsv", ".parquet"])
def test_values_survive_reading_narrowing_and_writing(
    rows, tmp_path, small_chunks, monkeypatch, suffix
):
    exact = rows.with_columns(
        bid_size=600000.41, ask_size=100.5, stock_id=pl.col("stock_id") + 2_000_000_000
    )
    table = tr.read_snapshots(exact)
    tr.write_table(table.to_frame().iter_slices(150), tmp_path / f"out{suffix}")
    assert_same(tr.read_snapshots(tmp_path / f"out{suffix}").to_frame(), exact)
    monkeypatch.undo()
    held = tr.read_snapshots(tmp_path / f"out{suffix}")
    assert held.block().cells["ask_size"].dtype == pl.Float32
    assert_same(held.to_frame(), exact)


def test_text_that_a_spreadsheet_would_calculate_stays_text_and_reads_back(rows, tmp_path):
    named = rows.with_columns(pl.col("stock_id").replace_strict({0: "=1+1", 1: "@A", 2: "-B"}))
    tr.write_table(named, tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["stock_id"][:3].tolist() == ["'=1+1", "'@A", "'-B"]
    assert_same(tr.read_snapshots(tmp_path / "out.csv").to_frame(), named)


def test_a_folder_of_files_in_different_formats_and_column_orders(rows, tmp_path):
    first, second, third, fourth = rows.partition_by("date_id")
    first.select(reversed(rows.columns)).write_csv(tmp_path / "a.csv")
    second.cast({"stock_id": pl.Float64}).write_parquet(tmp_path / "b.parquet")
    with zipfile.ZipFile(tmp_path / "c.csv.zip", "w") as archive:
        archive.writestr("c.csv", third.write_csv())
    (tmp_path / "date_id=3").mkdir()
    fourth.drop("date_id").write_parquet(tmp_path / "date_id=3/part.parquet")
    assert_same(tr.read_snapshots(tmp_path).to_frame(), rows)


@given(
    seed=st.integers(0, 999), order=st.sampled_from(["day", "stock_id", "days reversed", "none"])
)
def test_blocks_hold_whole_sorted_days_and_their_row_numbers(
    rows, tmp_path_factory, small_chunks, seed, order
):
    frame = rows.sample(fraction=0.9, shuffle=True, seed=seed)
    if order != "none":
        frame = frame.sort(order if order in rows else "date_id", descending="reversed" in order)
    frame.write_csv(path := tmp_path_factory.mktemp("blocks") / "rows.csv")
    chosen = np.random.default_rng(seed).choice(4, 3, replace=False)
    table = tr.read_snapshots(path).on_days(chosen)
    expected = frame.filter(pl.col("date_id").is_in(chosen.tolist()))
    for batch in snapshots.day_batches(table):
        block = pickle.loads(pickle.dumps(batch)).block()
        assert_same(block.frame(), frame[block.rows])
        assert_same(block.frame(), expected[snapshots.row_positions(table)(block.rows)])
        assert_same(
            block.frame(),
            frame.filter(pl.col("date_id").is_in(batch.days.tolist())).sort(
                "date_id", "seconds_in_bucket", "stock_id"
            ),
        )
    assert_same(table.to_frame(), expected)


@pytest.mark.parametrize(
    ("name", "cell", "message"),
    [
        ("bid_price", "n/a?", 'line 407: bid_price is "n/a\\?", which is not a number'),
        ("bid_price", '"1,5"', "line .*decimal commas"),
        ("wap", "1.5 200", "line 407: wap .*not a number"),
        ("wap", "inf", "line 407: wap .*outside"),
        ("stock_id", "", "line 407: stock_id is empty"),
        ("date_id", "soon", 'line 407: date_id is "soon", which is not a day number or a date'),
        ("seconds_in_bucket", "15", "line 407: seconds_in_bucket .*not a multiple of 10"),
        ("seconds_in_bucket", "57000", "line 407: .*outside 0 to 600"),
        ("imbalance_buy_sell_flag", "2", "line 407: .*outside -1 to 1"),
        ("wap", "1,1", "line 407 has 17 cells, and the header has 16"),
        ("row_id", '"open', "line 407 is not valid CSV|unclosed quote"),
    ],
)
def test_a_bad_cell_is_named_with_its_line(rows, read, small_chunks, name, cell, message):
    with pytest.raises(tr.InputError, match=message):
        read(with_cell(rows, 407, name, cell))


@pytest.mark.parametrize("place", [87, 88, 120, 660])
def test_a_repeated_key_names_both_lines(rows, read, small_chunks, place):
    text = pl.concat([rows[:place], rows[86], rows[place:]]).write_csv()
    message = rf"train.csv has two rows for stock 2, day 0, second 280 \(lines 88 and {place + 2}\)"
    with pytest.raises(tr.InputError, match=message):
        read(text)


def test_a_row_repeated_at_any_edge_between_chunks_is_found(rows, small_chunks):
    for place in (99, 100, 164, 199):
        with pytest.raises(tr.InputError, match=f"rows {place} and {place + 1}"):
            tr.read_snapshots(pl.concat([rows[: place + 1], rows[place:]]))


def test_empty_cut_and_foreign_files_are_refused(rows, read, tmp_path):
    text = rows.write_csv().encode()
    rows.write_parquet(tmp_path / "whole.parquet")
    for content, name, message in (
        (b"", "a.csv", "a.csv is empty"),
        (text.splitlines()[0], "a.csv", "a.csv has no rows"),
        (text[:-40], "a.csv", "line 661 has 1. cells.*cut short"),
        (gzip.compress(text)[:-200], "a.csv.gz", "a.csv.gz is cut short"),
        ((tmp_path / "whole.parquet").read_bytes()[:-9], "a.parquet", "a.parquet is cut short"),
        (rows.drop("wap").write_csv(), "a.csv", "a.csv has no column wap"),
        (rows.with_columns(WAP="wap").write_csv(), "a.csv", "two columns named wap"),
        (text.decode().encode("utf-16"), "a.csv", "must be UTF-8"),
        (text.replace(b"3_540_2", b"\xe9"), "a.csv", "line 661 is not UTF-8"),
    ):
        with pytest.raises(tr.InputError, match=message):
            read(content, name)
    with pytest.raises(tr.InputError, match=r"absent\.csv does not exist"):
        tr.read_snapshots(tmp_path / "absent.csv")


def test_frames_of_each_kind_come_back_in_that_kind(rows):
    indexed = rows.to_pandas().set_index(["stock_id", "date_id"])
    for frame in (
        rows,
        rows.to_pandas(),
        rows.to_arrow(),
        indexed,
        rows.to_pandas().convert_dtypes(),
    ):
        back = tr.read_snapshots(frame).to_frame()
        assert type(back) is type(frame)
        assert_same(pl.DataFrame(back), rows)


def test_text_among_a_frames_numbers_is_named(rows):
    frame = rows.to_pandas().astype({"wap": object})
    frame.loc[5, "wap"] = "oops"
    with pytest.raises(tr.InputError, match='the frame, row 5: wap is "oops"'):
        tr.read_snapshots(frame)


@pytest.mark.parametrize(("comma", "expected"), [(True, 1.25), (False, 1250)])
def test_a_users_column_follows_its_files_decimal_mark(rows, tmp_path, comma, expected):
    own = rows.with_columns(own=pl.lit("1,250"))
    own.write_csv(tmp_path / "a.csv", separator=";", decimal_comma=comma)
    assert set(tr.auction_features(tmp_path / "a.csv", columns=["own"])["own"]) == {expected}


def test_a_column_that_the_first_file_lacks_reaches_a_parquet_file(rows, tmp_path, small_chunks):
    table = tr.read_snapshots([rows[:330].drop("row_id"), rows[330:]])
    tr.AuctionFeatures().fit(table).write(table, tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet")["row_id"][330:].equals(rows["row_id"][330:])


def test_tickers_that_differ_only_in_letter_case_stay_apart_with_a_warning(rows):
    named = rows.with_columns(pl.col("stock_id").replace_strict({0: "AAPL", 1: "aapl", 2: "B"}))
    with pytest.warns(tr.DataWarning, match="both AAPL and aapl"):
        assert len(tr.read_snapshots(named).stocks) == 3
