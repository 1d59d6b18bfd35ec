import zipfile

import numpy as np
import polars as pl
import pytest

import tapereader as tr
from tapereader.io.tabular import csv_files
from tapereader.io.tabular.writing import write_table
from tapereader.market.weights import weights_by_date

ODD_NAMES = ["-ret", "+1d", "^a.*$", "*"]


@pytest.fixture(scope="module")
def rows():
    return tr.simulate_auction(stocks=3, days=4)


def zipped(path, text):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("table.csv", text)
    return path


def test_millions_of_blank_lines_are_never_parsed(rows, tmp_path, monkeypatch):
    lines, parse, parsed = rows.write_csv().splitlines(keepends=True), csv_files.parse, []

    def counting(text, *arguments):
        parsed.append(text.count(b"\n"))
        return parse(text, *arguments)

    monkeypatch.setattr(csv_files, "parse", counting)
    text = "".join(lines[:301]) + "\n" * 16_000_000 + "".join(lines[301:])
    assert tr.read_snapshots(zipped(tmp_path / "a.zip", text)).to_frame()["wap"].equals(rows["wap"])
    assert sum(parsed) < 400_000
    with pytest.raises(tr.InputError, match='line 16000662: seconds_in_bucket is "x"'):
        tr.read_snapshots(zipped(tmp_path / "b.zip", text + "0,3,x" + "," * (rows.width - 3)))


def test_short_lines_are_cut_into_pieces_outside_quotes_and_can_be_read_again(
    rows, tmp_path, monkeypatch
):
    monkeypatch.setattr(csv_files, "_MOST_LINES", 10)
    monkeypatch.setattr(csv_files, "_PIECE_BYTES", 5000)
    monkeypatch.setattr("tapereader.io.tabular.chunks.HELD_BYTES", 0)
    noted = rows.with_columns(note=pl.lit("a" + "\n" * 200 + "b"))
    (tmp_path / "a.csv").write_text(noted[:9].write_csv() + "\n" * 20_000)
    with (tmp_path / "a.csv").open("a") as file:
        file.write(noted[9:].write_csv(include_header=False))
    assert (
        tr.read_snapshots(tmp_path / "a.csv").to_frame()["wap", "note"].equals(noted["wap", "note"])
    )


def test_a_small_table_passes_over_blank_lines_too(tmp_path):
    path = zipped(tmp_path / "a.zip", "symbol,weight\nA,1\n" + "\n" * 1_000_000 + "B,3\n")
    assert weights_by_date(path, "symbol") == {None: {"A": 1, "B": 3}}


@pytest.mark.parametrize("file", ["a.csv", "a.parquet"])
def test_columns_of_any_name_are_written_and_read_again(rows, tmp_path, file):
    values = [pl.Series(name, np.arange(len(rows)) - 2.5 * n) for n, name in enumerate(ODD_NAMES)]
    write_table(rows.hstack(values), tmp_path / file)
    both = [tmp_path / file, tmp_path / "later.csv"]
    write_table(rows.with_columns(pl.col("date_id") + 4).hstack(values), both[1])
    frame = tr.read_snapshots(tmp_path / file).to_frame()
    features = tr.auction_features(both, columns=ODD_NAMES)
    for cells in values:
        assert frame[cells.name].to_list() == cells.to_list()
        assert features[cells.name].to_list() == cells.to_list() * 2


def test_a_daily_tables_columns_may_have_any_name(rows, tmp_path):
    text = "symbol,'-ret,+1d,^a.*$,*,^b$\n0,1,2,$3,4,x\n,,,,,note\n1,5,6,7,8,x\n2,0,0,0,0,y\n"
    (tmp_path / "daily.csv").write_text(text)
    formulas = {"mean": tr.column("^a.*$").mean_across(by="^b$")}
    features = tr.auction_features(rows, daily=tmp_path / "daily.csv", formulas=formulas)
    assert [features[name][0] for name in (*ODD_NAMES, "mean")] == [1, 2, 3, 4, 5]
