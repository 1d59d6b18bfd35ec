import json

import polars as pl
import pytest

from tapereader import simulate_feed


@pytest.fixture
def raw(tmp_path):
    simulate_feed(tmp_path / "raw", "dbn", stocks=3, days=2, events=1000)
    return tmp_path / "raw"


def test_events_ends_with_its_counts_and_a_rerun_skips(run, raw, tmp_path):
    command = "convert", "events", raw, "--out", tmp_path / "out", "--symbols", "SIM0,SIM1"
    options = "--length", 20, "--per-day", 2, "--hours", "10:00-15:00"
    first = run(*command, *options)
    assert "holds 8 windows of 2 stocks on 2 days, from a simulated feed" in " ".join(
        first.out.split()
    )
    assert all(word in first.out for word in ("messages", "unknown orders", "crossed"))
    assert pl.read_parquet(tmp_path / "out")["time"].is_between(36_000, 54_000).all()
    assert json.loads(run(*command, *options, "--json").out)["days_skipped"] == 2


def test_auction_writes_one_file_against_one_symbol(run, raw, tmp_path):
    out = tmp_path / "out.csv"
    assert (
        run(
            "convert", "auction", raw, "--out", out, "--index", "SIM2", "--until", "2 Jan 2024"
        ).code
        == 0
    )
    rows = pl.read_csv(out, infer_schema_length=None)
    assert set(rows["date_id"]) == {"2024-01-02"}
    assert set(rows.filter(stock_id="SIM2")["target"]) == {0}


def test_bad_input_exits_2_with_one_line(run, raw, tmp_path):
    outcome = run("convert", "auction", raw, "--out", tmp_path / "out")
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert "an index at equal weights needs 20" in outcome.err
    assert not (tmp_path / "out").exists()


def test_the_simulate_command_writes_the_librarys_files(run, raw, tmp_path):
    options = f"--out {tmp_path / 'again'} --format dbn --stocks 3 --days 2 --events 1000"
    assert "Wrote 10 files" in run("simulate", "feed", *options.split()).out
    assert all(
        (tmp_path / "again" / it.name).read_bytes() == it.read_bytes() for it in raw.iterdir()
    )
