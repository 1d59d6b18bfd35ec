"""Tables in files and folders as people keep them."""

import datetime as dt
import gzip
import pickle

import fsspec
import polars as pl
import pytest

import tapereader as tr
from tests.tables.conftest import assert_same


def test_links_are_followed_every_table_is_read_and_the_rest_is_named(rows, tmp_path):
    days, folder, elsewhere = rows.partition_by("date_id"), tmp_path / "days", tmp_path / "far"
    for place in (folder, elsewhere):
        place.mkdir()
    days[0].write_csv(folder / "a.txt", separator="\t")
    days[1].write_ipc(folder / "b.feather")
    days[2].write_parquet(folder / "c.parquet.gzip", compression="gzip")
    days[3].write_parquet(elsewhere / "000000_0")
    (folder / "linked").symlink_to(elsewhere)
    (elsewhere / "back").symlink_to(folder)
    (folder / "notes.txt").write_text("From the desk.")
    (folder / "old.xlsx").write_bytes(b"PK\3\4")
    with pytest.warns(tr.DataWarning, match=r"not read.*: notes\.txt, old\.xlsx\.$"):
        assert_same(tr.read_snapshots(folder).to_frame(), rows)


def test_a_dead_link_is_refused(rows, tmp_path):
    rows.write_csv(tmp_path / "a.csv")
    (tmp_path / "later").symlink_to(tmp_path / "unmounted")
    with pytest.raises(tr.InputError, match=r"later is a link to .*unmounted, which does not"):
        tr.read_snapshots(tmp_path)


@pytest.mark.parametrize("name", ["a.parquet.gzip", "a.parquet.gz", "a.feather", "a.arrow"])
def test_parquet_and_feather_are_read_under_any_name(rows, tmp_path, small_chunks, name):
    if "parquet" in name:
        rows.to_pandas().to_parquet(tmp_path / name, compression="gzip", row_group_size=70)
    else:
        rows.to_pandas().to_feather(tmp_path / name, chunksize=70)
    assert_same(tr.read_snapshots(tmp_path / name).to_frame(), rows)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xlsx", b"PK\3\4", "an Excel workbook"),
        ("a.csv", b"\xd0\xcf\x11\xe0\xa1", "an Excel workbook"),
        ("a.csv", "stock_id,date_id".encode("utf-16"), "UTF-16"),
        ("a.csv", "stock_id,date_id".encode("utf-16-le"), "UTF-16"),
        ("a.feather", b"ARROW1", "cut short or is not Feather"),
    ],
)
def test_other_formats_are_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(tr.InputError, match=f"{name} is {cause}"):
        tr.read_snapshots(tmp_path / name)


@pytest.mark.parametrize("as_time", [False, True])
def test_a_partitioned_folder_reads_as_polars_reads_it(rows, tmp_path, small_chunks, as_time):
    days = pl.lit(dt.date(2024, 1, 10)) + pl.duration(days="date_id")
    named = rows.with_columns(
        pl.col("stock_id").replace_strict({0: "BRK/B", 1: "A B", 2: "C"}), date_id=days, desk=7
    )
    frame = named.to_pandas()
    frame["date_id"] = frame["date_id"] if as_time else frame["date_id"].dt.date
    frame.to_parquet(folder := tmp_path / "seed=3", partition_cols=["desk", "date_id", "stock_id"])
    ours = tr.read_snapshots(folder).to_frame()
    assert_same(ours.sort("row_id"), named.sort("row_id"))
    assert ours["desk"].dtype.is_integer() and "seed" not in ours


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_a_file_that_is_replaced_while_its_table_is_open_is_refused(
    rows, tmp_path, small_chunks, suffix
):
    tr.write_table(rows, path := tmp_path / f"rows{suffix}")
    table = tr.read_snapshots(path)
    tr.write_table(rows.reverse(), path)
    with pytest.raises(tr.InputError, match="changed while it was in use"):
        table.to_frame()


def test_a_users_numbers_stay_numbers_through_csv(rows, tmp_path):
    own = rows.with_columns(signal=-0.000166, code=pl.lit("0700"), sum=pl.lit("-1+2"))
    own.write_csv(tmp_path / "a.csv")
    frame = tr.read_snapshots(tmp_path / "a.csv").to_frame()
    assert frame.select("signal", "code").row(0) == (-0.000166, "0700")
    tr.write_table(frame.cast({"signal": pl.String}), tmp_path / "b.csv")
    assert (tmp_path / "b.csv").read_text().splitlines()[1].endswith(",-0.000166,0700,'-1+2")


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".csv.gz"])
def test_many_small_files_are_checked_together_and_still_named(rows, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("tapereader.io.tabular.chunks.HELD_BYTES", 0)
    for number, part in enumerate(rows.iter_slices(30)):
        tr.write_table(part, tmp_path / f"{number:02}{suffix}")
    assert_same(pickle.loads(pickle.dumps(tr.read_snapshots(tmp_path))).to_frame(), rows)
    unit, first = ("row", 1) if suffix == ".parquet" else ("line", 2)
    tr.write_table(rows[[35]], tmp_path / f"22{suffix}")
    both = rf"01{suffix} has two rows .*{unit} {first + 5}, and .*22{suffix}, {unit} {first}\)"
    with pytest.raises(tr.InputError, match=both):
        tr.read_snapshots(tmp_path)


def test_files_with_different_decimal_marks_are_not_checked_as_one(rows, tmp_path):
    first, second = rows.head(3).with_columns(bid_size=pl.lit("1,250")), rows[3:6]
    first.write_csv(tmp_path / "a.csv", separator=";")
    (tmp_path / "b.csv.gz").write_bytes(
        gzip.compress(second.write_csv(separator=";", decimal_comma=True).encode())
    )
    sizes = tr.read_snapshots(tmp_path).to_frame()["bid_size"].to_list()
    assert sizes == [1250] * 3 + second["bid_size"].to_list()


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_unused_columns_can_be_left_unread(rows, tmp_path, small_chunks, suffix):
    tr.write_table(rows.with_columns(used=1.5, unused=2.5), path := tmp_path / f"a{suffix}")
    assert tr.read_snapshots(path, ["used"]).to_frame().columns == [*rows.columns, "used"]


def test_a_folder_made_in_the_s3_console(s3, rows):
    store = fsspec.filesystem("s3")
    for key in ("days/", "days/later/"):
        store.call_s3("put_object", Bucket="bucket", Key=key, Body=b"")
    tr.write_table(rows, f"{s3}/days/a.parquet")
    for folder in ("days", "days/"):
        assert_same(tr.read_snapshots(f"{s3}/{folder}").to_frame(), rows)
