import datetime as dt
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import fsspec
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tapereader import (
    DataWarning,
    InputError,
    convert_auction,
    convert_events,
    read_snapshots,
    read_windows,
    simulate_feed,
)
from tests.feeds.builders import ITCH_NAME, Itch, save_lobster

HOLDINGS = """Fund Ticker,Holding Ticker,Shares/Par Value,Weight,Name,Date
FUND,SIM0 ,"1,100,000",60.000,Company 1,05/08/2024
FUND,SIM2 ,"1,200,000",40.000,Company 2,05/08/2024
"""


@pytest.fixture
def days(tmp_path):
    return [Path(it) for it in simulate_feed(tmp_path / "raw", stocks=3, days=3, events=600)]


def written(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.iterdir()}


def test_a_rerun_converts_only_days_whose_source_or_options_changed(days, tmp_path):
    out = tmp_path / "out"
    first, before = convert_events(tmp_path / "raw", out), written(out)
    assert sorted(before) == [f"2024-01-0{day}.parquet" for day in (2, 3, 4)]
    os.utime(days[1], (0, 0))
    second = convert_events(tmp_path / "raw", out)
    assert [name for name, time in written(out).items() if time != before[name]] == [
        "2024-01-03.parquet"
    ]
    assert second.summary == first.summary | {"days_skipped": 2}
    assert convert_events(tmp_path / "raw", out, length=50, replace=True)["days_skipped"] == 0
    assert read_windows(out).length == 50


def test_one_file_holds_the_folders_days_with_windows_numbered_through(days, tmp_path):
    windows = convert_events(days, tmp_path / "out")["windows"]
    convert_events(days, tmp_path / "out.csv.gz")
    joined = pl.read_csv(tmp_path / "out.csv.gz", try_parse_dates=True, infer_schema_length=None)
    assert joined["obs_id"][::100].to_list() == list(range(windows))
    assert_frame_equal(
        joined.drop("obs_id"), pl.read_parquet(tmp_path / "out").drop("obs_id"), check_dtypes=False
    )
    assert sorted(written(tmp_path)) == ["out", "out.csv.gz", "raw"]


def test_window_ids_are_unique_in_a_folder_and_survive_a_rerun(days, tmp_path):
    def ids():
        return pl.read_parquet(tmp_path / "out").select("obs_id", "stock", "date").unique()

    def lobster(ticker):
        save_lobster(tmp_path / "raw", [(36_000, 1, 1, 1, 9, 1)] * 4, [(10, 1, 9, 1)] * 4, ticker)

    # These two tickers choose the same block of ids.
    lobster("AGV")
    convert_events(tmp_path / "raw", tmp_path / "out", length=2)
    before = ids()
    lobster("ADH")
    for path in (tmp_path / "raw").iterdir():
        os.utime(path, (0, 0))
    result = convert_events(tmp_path / "raw", tmp_path / "out", length=2)
    assert (result["days_skipped"], ids()["obs_id"].n_unique()) == (0, result["windows"])
    assert set(before.rows()) < set(ids().rows())
    assert ids()["obs_id"].min() == 19_724 * 10**11


@pytest.mark.parametrize("name", ["out", "out.parquet"])
def test_finished_days_survive_a_cut_file(days, tmp_path, name):
    whole = days[2].read_bytes()
    days[2].write_bytes(whole[:-100])
    with pytest.raises(InputError, match=f"{days[2].name} is cut short"):
        convert_auction(days, tmp_path / name, index="none", threads=1)
    assert not (tmp_path / "out.parquet").exists()
    days[2].write_bytes(whole)
    assert convert_auction(days, tmp_path / name, index="none")["days_skipped"] == 2


def test_a_mistyped_symbol_loses_no_day(days, tmp_path):
    convert_events(days, tmp_path / "out")
    before = written(tmp_path / "out")
    with pytest.raises(InputError, match="SIMO: absent from every day of"):
        convert_events(days, tmp_path / "out", symbols="SIMO", replace=True)
    assert written(tmp_path / "out") == before


@pytest.mark.parametrize(
    "text", ["SIM0\nSIM2\n", "SIM0, SIM2", "Name,Symbol\nA,SIM0\nB,SIM2\n", HOLDINGS]
)
def test_symbols_and_days_can_be_chosen(days, tmp_path, text):
    (tmp_path / "symbols").write_text(text)
    convert_events(days, tmp_path / "out", symbols=tmp_path / "symbols", from_day="2024-01-04")
    chosen = pl.read_parquet(tmp_path / "out").select("date", "stock").unique()
    assert sorted(chosen.rows()) == [(dt.date(2024, 1, 4), "SIM0"), (dt.date(2024, 1, 4), "SIM2")]


def test_outputs_never_replace_inputs_or_other_folders(days, tmp_path):
    with pytest.raises(InputError, match="would replace the input"):
        convert_events(days, tmp_path / "raw")
    (tmp_path / "mine").mkdir()
    pl.DataFrame({"a": [1]}).write_parquet(tmp_path / "mine/2024-01-02.parquet")
    with pytest.raises(InputError, match="was not made by convert"):
        convert_events(days, tmp_path / "mine")
    convert_events(days, tmp_path / "out")
    with pytest.raises(InputError, match="holds windows of 100 events"):
        convert_auction(days, tmp_path / "out", index="none")
    with pytest.raises(InputError, match="holds windows of 100 events"):
        convert_events(days[0], tmp_path / "out", length=50)
    with pytest.warns(DataWarning, match="other options"):
        convert_events(days[0], tmp_path / "out", per_day=1, replace=True)


def test_a_model_of_full_itch_warns_of_lobster_level_1(days, tmp_path):
    (tmp_path / "lobster").mkdir()
    save_lobster(tmp_path / "lobster", [(36_000, 1, 1, 1, 9, 1)] * 2, [(10, 1, 9, 1)] * 2)
    origins = []
    for source in ("raw", "lobster"):
        convert_events(tmp_path / source, tmp_path / f"{source}.csv", length=2)
        origins.append(read_windows(tmp_path / f"{source}.csv").origin)
    with pytest.warns(
        DataWarning, match=r"simulated itch data \(depth full\).*lobster data \(depth 1\)"
    ):
        origins[0].warn_if_other(origins[1])


def test_a_killed_run_leaves_whole_days_and_a_rerun_finishes(tmp_path):
    raw, out = tmp_path / "raw", tmp_path / "out"
    simulate_feed(raw, stocks=10, days=12, events=3000)
    convert_events(raw, tmp_path / "expected")
    child = subprocess.Popen(
        [sys.executable, "-m", "tapereader", "convert", "events", raw, "--out", out]
    )
    while child.poll() is None and len(list(out.glob("2*.parquet"))) < 2:
        time.sleep(0.002)
    child.kill()
    child.wait()
    assert convert_events(raw, out)["days_skipped"] >= 2
    assert_frame_equal(pl.read_parquet(out / "2*"), pl.read_parquet(tmp_path / "expected"))


def test_a_cluster_gives_the_same_days(days, tmp_path):
    from distributed import Client

    local = convert_auction(days, tmp_path / "here", index="none")
    options = {
        "n_workers": 1,
        "threads_per_worker": 2,
        "dashboard_address": None,
        "host": "127.0.0.1",
    }
    with Client(**options) as client:
        shared = convert_auction(days, tmp_path / "there", index="none", cluster=client)
    assert shared["messages"] == local["messages"]
    assert_frame_equal(pl.read_parquet(tmp_path / "there"), pl.read_parquet(tmp_path / "here"))


def test_sources_and_outputs_on_s3(days, tmp_path, s3):
    store = fsspec.filesystem("s3", use_listings_cache=False)
    for path in days:
        store.put_file(str(path), f"{s3}/raw/{path.name}")
    convert_events(days, tmp_path / "here.parquet")
    convert_events(f"{s3}/raw", f"{s3}/out")
    assert convert_events(f"{s3}/raw", f"{s3}/out")["days_skipped"] == 3
    convert_events(f"{s3}/raw", f"{s3}/one.parquet")
    there = pl.read_parquet(store.cat_file(f"{s3}/one.parquet"))
    assert_frame_equal(there, pl.read_parquet(tmp_path / "here.parquet"))
    assert len(read_windows(f"{s3}/out")) == len(there) // 100
    assert not store.find(f"{s3}/.one.parquet.days")


def test_a_day_that_no_longer_has_rows_is_removed(tmp_path):
    (raw := tmp_path / "raw").mkdir()
    for ticker in ("AAA", "BBB"):
        save_lobster(raw, [(36_000, 1, 1, 1, 9, 1)] * 2, [(10, 1, 9, 1)] * 2, ticker)
    for symbols in ("AAA,BBB", "BBB"):
        convert_events(raw, tmp_path / "out", length=2, symbols=symbols, replace=True)
    assert list(written(tmp_path / "out")) == ["2024-03-05_BBB.parquet"]


@pytest.mark.parametrize("release", ["format-1", "format-2"])
@pytest.mark.parametrize(
    ("convert", "name", "options"),
    [
        (convert_events, "events", {"length": 2, "symbols": "BBB"}),
        (convert_auction, "auction", {"index": {"AAA": 1, "BBB": 3}}),
    ],
)
def test_a_folder_of_an_earlier_release_is_resumed(tmp_path, release, convert, name, options):
    shutil.copytree(Path(__file__).parent / release / name, tmp_path / name)
    shutil.copy(Path(__file__).parent / "format-1" / ITCH_NAME, tmp_path)
    os.utime(tmp_path / ITCH_NAME, (0, 0))
    shutil.copy(tmp_path / ITCH_NAME, tmp_path / "03062024.NASDAQ_ITCH50")
    before = written(tmp_path / name)
    result = convert(sorted(tmp_path.glob("*ITCH50")), tmp_path / name, **options)
    assert (result["days"], result["days_skipped"]) == (2, 1)
    assert before.items() < written(tmp_path / name).items()
    read = read_windows if name == "events" else read_snapshots
    assert len(read(tmp_path / name)) == (2 if name == "events" else 220)
    convert(sorted(tmp_path.glob("*ITCH50")), tmp_path / name, replace=True, **options)
    assert pl.read_parquet(tmp_path / name)["event_time" if name == "events" else "halted"].count()


@pytest.mark.parametrize("format", ["itch", "dbn"])
def test_no_row_depends_on_what_a_buffer_held_before(tmp_path, monkeypatch, format):
    paths = simulate_feed(tmp_path / "raw", format, stocks=2, days=1, events=600)

    def tables(byte):
        def filled(shape, dtype=float):
            array = np.zeros(shape, dtype)
            array.view(np.uint8)[:] = byte
            return array

        monkeypatch.setattr(np, "empty", filled)
        convert_events(paths, tmp_path / "events.parquet", per_day=2)
        convert_auction(paths, tmp_path / "auction.parquet", index="none")
        return [pl.read_parquet(path) for path in sorted(tmp_path.glob("*.parquet"))]

    convert_events(paths, tmp_path / "compiled")
    convert_auction(paths, tmp_path / "compiled too", index="none")
    for zeros, ones in zip(tables(0), tables(255), strict=True):
        assert_frame_equal(zeros, ones, check_exact=True)


@pytest.mark.parametrize("options", [{"symbols": "SIM0"}, {"delay": 2}, {"step": 5}])
def test_other_options_replace_days_only_when_asked(days, tmp_path, options):
    convert_auction(days, tmp_path / "out", index="none")
    before = written(tmp_path / "out")
    with pytest.raises(InputError, match=r"other options or symbols.*--replace"):
        convert_auction(days, tmp_path / "out", index="none", **options)
    assert written(tmp_path / "out") == before
    convert_auction(days, tmp_path / "out", index="none", replace=True, **options)
    assert not written(tmp_path / "out").items() & before.items()


@pytest.mark.parametrize(
    ("change", "complaint"),
    [({"stocks": 2}, "has 1 stocks that it would lose"), ({"gap": (100, 200)}, "has 165 targets")],
)
def test_a_poorer_file_of_the_same_name_replaces_no_day(days, tmp_path, change, complaint):
    convert_auction(days, tmp_path / "out", index="none")
    before = written(tmp_path / "out")
    simulate_feed(tmp_path / "raw", **{"stocks": 3, "days": 1, "events": 600} | change)
    with pytest.raises(InputError, match=complaint):
        convert_auction(days, tmp_path / "out", index="none")
    assert written(tmp_path / "out") == before


def test_lists_that_grow_by_a_later_date_redo_no_day(days, tmp_path):
    path, lines = tmp_path / "index.csv", "date,symbol,weight\n2024-01-02,SIM0,1\n"
    for text, last in ((lines, "2024-01-03"), (f"{lines}2024-01-04,SIM1,1\n", "2024-01-04")):
        path.write_text(text)
        result = convert_auction(days, tmp_path / "out", symbols=path, index=path, until_day=last)
        convert_events(days, tmp_path / "windows", symbols=path, until_day=last)
    assert (result["days"], result["days_skipped"]) == (3, 2)
    stocks = pl.read_parquet(tmp_path / "windows").select("date", "stock").unique().sort("date")
    assert stocks["stock"].to_list() == ["SIM0", "SIM0", "SIM1"]


def test_unknown_orders_are_a_share_of_the_messages_read(tmp_path):
    feed = Itch("AAA").quote(1, 9, 10).add(3, "B", 1, 9).delete(77).at("11:00:00")
    for order in range(10, 500):
        feed.add(order, "B", 1, 8)
    with pytest.warns(DataWarning, match="1 messages of .* name orders that it never added"):
        convert_events(feed.end().save(tmp_path), tmp_path / "out", length=2, hours="09:30-10:30")
