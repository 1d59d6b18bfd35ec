import databento
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tapereader import InputError, convert_auction, convert_events, simulate_feed
from tests.feeds.builders import utc

NOON = utc("12:00:00") - 63 * 86_400 * 10**9  # of 2 January
SPLITS = {
    "instrument": lambda record: record.instrument_id,
    "time": lambda record: record.ts_recv > NOON,
    "both": lambda record: (record.instrument_id, record.ts_recv > NOON),
}


@pytest.fixture(scope="module")
def feed(tmp_path_factory):
    return simulate_feed(tmp_path_factory.mktemp("feed"), "dbn", stocks=3, days=1, events=600)


def split(paths, folder, part_of):
    """As Databento's own tool does: every part keeps the whole file's metadata."""
    folder.mkdir()
    for path in paths:
        store, parts = databento.DBNStore.from_file(path), {}
        for record in store:
            parts.setdefault(part_of(record), [bytes(store.metadata)]).append(bytes(record))
        for number, records in enumerate(parts.values()):
            (folder / f"{number}.{store.schema}.dbn").write_bytes(b"".join(records))
    return folder


def tables(sources, folder):
    convert_events(sources, folder / "events.parquet")
    convert_auction(sources, folder / "auction.parquet", index="none")
    return [pl.read_parquet(folder / f"{name}.parquet") for name in ("events", "auction")]


@pytest.mark.parametrize("by", SPLITS)
def test_the_parts_of_a_split_file_give_the_whole_files_tables(feed, tmp_path, by):
    parts = split(feed, tmp_path / "parts", SPLITS[by])
    assert len(list(parts.glob("*.mbo.dbn"))) == {"instrument": 3, "time": 2, "both": 6}[by]
    for ours, expected in zip(tables(parts, tmp_path), tables(feed, tmp_path), strict=True):
        assert_frame_equal(ours, expected, check_exact=True)


@pytest.mark.parametrize("by", ["instrument", "time"])
def test_a_part_beside_the_whole_file_is_refused(feed, tmp_path, by):
    parts = split(feed[:1], tmp_path / "parts", SPLITS[by])
    with pytest.raises(InputError, match="both hold one exchange's quotes"):
        convert_events([feed[0], parts / "1.mbo.dbn"], tmp_path / "out")
