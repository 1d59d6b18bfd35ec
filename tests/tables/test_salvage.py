import datetime as dt

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tapereader as tr
from tapereader.tables.salvage import salvaged

DAY = pl.col("date_id")
NEGATIVE = pl.col("bid_size") * pl.when(date_id=2, seconds_in_bucket=10).then(-1).otherwise(1)


@pytest.fixture(scope="module")
def days():
    return tr.simulate_auction(3, 5, last_second=50).drop("row_id", "time_id")


def salvage(data):
    """The rows that could be read, and the parts that could not."""
    with salvaged(data, tr.read_snapshots) as found:
        return found.table and found.table.block().frame(), found.unreadable


@pytest.mark.parametrize("form", ["frame", "pandas", "csv", "parquet", "files", "partitioned"])
def test_one_bad_cell_costs_only_its_day(days, form, tmp_path):
    spoilt = days.with_columns(NEGATIVE)
    data = {"frame": spoilt, "pandas": spoilt.to_pandas()}.get(form, tmp_path)
    if form in ("csv", "parquet"):
        tr.write_table(spoilt.sample(fraction=1, shuffle=True, seed=0), tmp_path / f"all.{form}")
    elif form == "files":
        for (day,), rows in spoilt.group_by(DAY):
            rows.write_csv(tmp_path / f"{day}.csv")
    elif form == "partitioned":
        spoilt.write_parquet(tmp_path, partition_by="date_id")
    rows, [bad] = salvage(data)
    expected = tr.read_snapshots(days.filter(DAY != 2)).block().frame()
    assert_frame_equal(rows.cast(expected.schema), expected, check_column_order=False)
    assert int(bad.date_id) == 2
    assert "bid_size is" in bad.cause and bad.source in bad.cause


def test_a_file_that_cannot_be_opened_is_dated_by_its_name(days, tmp_path):
    days.write_parquet(tmp_path / "good.parquet")
    for name in ("2024-01-05.parquet", "other.parquet"):
        (tmp_path / name).write_bytes(b"PAR1 cut short")
    rows, unreadable = salvage(tmp_path)
    assert len(rows) == len(days)
    assert [part.date_id for part in unreadable] == ["2024-01-05", None]


def test_of_two_files_that_clash_the_later_is_left_out(days, tmp_path, monkeypatch):
    monkeypatch.setattr("tapereader.tables.salvage._NEIGHBOURS", 1)
    for name, day in zip("abcde", (0, 1, 2, 3, 0), strict=True):
        days.filter(day == DAY).write_parquet(tmp_path / f"{name}.parquet")
    (tmp_path / "d2.parquet").write_bytes(b"")
    rows, [_, repeat] = salvage(tmp_path)
    assert rows["date_id"].unique().to_list() == [0, 1, 2, 3]
    assert repeat.source.endswith("e.parquet") and "two rows" in repeat.cause


def test_dates_that_only_their_neighbours_settle_are_still_read(days, tmp_path):
    for (day,), rows in days.with_columns(NEGATIVE).group_by(DAY):
        date = dt.date(2024, 1, 31) + dt.timedelta(day)
        rows.with_columns(date_id=pl.lit(f"{date:%d/%m/%Y}")).write_csv(tmp_path / f"{day}.csv")
    rows, unreadable = salvage(tmp_path)
    assert (rows["date_id"].n_unique(), len(unreadable)) == (4, 1)


def test_a_table_of_the_wrong_kind_is_refused_as_usual(days, tmp_path):
    days.drop("wap").write_csv(tmp_path / "wrong.csv")
    for data, cause in ((tmp_path, "has no column wap"), (tmp_path / "none.csv", "none.csv")):
        with pytest.raises(tr.InputError, match=cause):
            salvage(data)
