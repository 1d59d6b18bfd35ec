import logging
import shutil
import zipfile
from pathlib import Path

import databento
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tapereader import InputError, convert_auction, convert_events, simulate_feed
from tests.feeds.builders import mbo, save_dbn, top

CASES = Path(__file__).parent / "cases"

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")


def converted(sources, tmp_path, convert=convert_events, **options):
    convert(sources, tmp_path / "out.parquet", **options)
    return pl.read_parquet(tmp_path / "out.parquet")


@pytest.mark.parametrize("case", ["lobster-closing-cross", "lobster-short-names"])
def test_lobster_is_read_from_its_own_folders(tmp_path, case):
    shutil.copytree(CASES / case, tmp_path / "raw/_data_dwn_32_302__QRST_2023-05-09_2023-05-09_1")
    assert converted(tmp_path / "raw", tmp_path, length=10)["obs_id"].n_unique() == 4


def test_nasdaqs_newer_names_tell_its_other_venues(tmp_path):
    rows = converted(CASES / "bx-name", tmp_path, length=10)
    assert (rows["obs_id"].n_unique(), set(rows["venue"])) == (8, {0, 3})


def test_an_export_with_shuffled_ties_is_read_as_delivered(tmp_path):
    delivered = converted(CASES / "sorted-export/delivered.csv", tmp_path, length=2)
    assert delivered["trade"].sum() == 4
    assert_frame_equal(converted(CASES / "sorted-export/sorted.csv", tmp_path, length=2), delivered)


def test_shuffled_ties_of_another_exchange_are_refused(tmp_path):
    text = (CASES / "sorted-export/sorted.csv").read_text().replace(",160,2,", ",160,9,")
    (tmp_path / "nyse.csv").write_text(text)
    with pytest.raises(InputError, match="order 510 is filled after it is cancelled"):
        converted(tmp_path / "nyse.csv", tmp_path)


@pytest.mark.parametrize("name", ["dbeq-basic-20240403.mbo", "esh4-glbx-mdp3-20231225.mbo"])
def test_real_exports_of_other_exchanges_keep_their_order(shared, tmp_path, name):
    path = shared / f"databento/{name}.dbn.zst"
    databento.DBNStore.from_file(path).to_csv(tmp_path / "mbo.csv")
    assert_frame_equal(
        *(converted(it, tmp_path, hours="all") for it in (path, tmp_path / "mbo.csv"))
    )


def test_a_batch_zip_is_read_alone_or_beside_its_files(tmp_path):
    archive = (
        shutil.copytree(CASES / "batch-zip", tmp_path / "raw") / "XNAS-20230512-ABCDEFGHJK.zip"
    )
    alone = converted(archive, tmp_path, length=10)
    assert alone["date"].n_unique() == 2
    zipfile.ZipFile(archive).extractall(tmp_path / "raw")
    assert_frame_equal(converted(tmp_path / "raw", tmp_path, length=10), alone)


@pytest.mark.parametrize("form", ["zip", "csv"])
def test_every_schema_of_a_day_is_read_from_a_zip_or_from_exports(tmp_path, form):
    options = {"stocks": 3, "days": 1, "events": 300, "halts": 1, "listed_elsewhere": 1}
    paths = [Path(it) for it in simulate_feed(tmp_path / "raw", "dbn", **options)]
    (folder := tmp_path / "given").mkdir()
    for path in paths:
        if form == "csv":
            databento.DBNStore.from_file(path).to_csv(folder / f"{path.name}.csv")
            continue
        with zipfile.ZipFile(folder / "batch.zip", "a") as archive:
            archive.write(path, path.name)
    given, expected = (
        converted(it, tmp_path, convert_auction, index="none").drop("simulated")
        for it in (folder, paths)
    )
    assert (expected["stock_id"].n_unique(), expected["cross_size"].count() > 0) == (2, True)
    assert_frame_equal(given, expected)


def test_other_schemas_in_the_folder_are_skipped_with_a_note(tmp_path, caplog):
    (raw := tmp_path / "raw").mkdir()
    orders = [mbo(36_000 + n, "A", "BA"[n % 2], n, 1, 9 + n % 2) for n in range(3)]
    save_dbn(raw / "a.mbo.dbn", "mbo", orders)
    save_dbn(raw / "a.mbp-1.dbn", "mbp-1", [top(36_000, 9, 10)])
    save_dbn(raw / "a.trades.dbn", "trades", orders)
    (raw / "a.ohlcv.csv").write_text("ts_event,rtype,publisher_id,instrument_id,open\n1,33,2,1,9\n")
    with caplog.at_level(logging.INFO, "tapereader"):
        assert converted(raw, tmp_path, length=2)["depth"].to_list() == ["full"] * 2
    assert all(f"a.{schema}." in caplog.text for schema in ("mbp-1", "trades", "ohlcv"))
