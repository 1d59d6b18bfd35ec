import polars as pl
import pytest

import tapereader as tr
from tapereader.io.tabular import chunks, csv_files
from tapereader.tables import snapshots
from tapereader.tables.snapshot_layout import KEY, MARKET

COLUMNS = [*KEY, *MARKET, "target", "row_id"]


@pytest.fixture(scope="module")
def rows():
    simulated = tr.simulate_auction(stocks=3, days=4)
    return simulated.select(name for name in simulated.columns if name in COLUMNS)


@pytest.fixture
def small_chunks(monkeypatch):
    """Many chunks, none of them kept in memory."""
    monkeypatch.setattr(csv_files, "CHUNK_BYTES", 5000)
    monkeypatch.setattr(csv_files, "LONGEST_LINE", 1000)
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 100)
    monkeypatch.setattr(chunks, "HELD_BYTES", 0)
    monkeypatch.setattr(snapshots, "BLOCK_ROWS", 200)


def assert_same(ours, rows):
    assert ours.select(rows.columns).cast(dict(rows.schema)).equals(rows)


def changed(rows, where, names, change):
    return rows.with_columns(
        pl.when(where).then(change(pl.col(name))).otherwise(name).alias(name) for name in names
    )
