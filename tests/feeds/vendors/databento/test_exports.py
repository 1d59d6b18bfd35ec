import databento
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tapereader import InputError, convert_auction, convert_events, simulate_feed
from tests.feeds.builders import read_updates, utc

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")


@pytest.fixture(scope="module")
def feed(tmp_path_factory):
    paths = simulate_feed(tmp_path_factory.mktemp("feed"), "dbn", stocks=2, days=1, events=600)
    return dict(zip(("mbo", "imbalance"), paths, strict=False))


def tables(sources, folder):
    convert_events(sources, folder / "events.parquet")
    convert_auction(sources, folder / "auction.parquet", index="none")
    return [
        pl.read_parquet(folder / f"{name}.parquet").drop("simulated")
        for name in ("events", "auction")
    ]


def by_symbol(store, path):
    store.to_df().sort_values("symbol", kind="stable").to_csv(path)


def without_zone(store, zone):
    return store.to_df(tz=zone).tz_localize(None)


def as_a_european_spreadsheet(store, path):
    text = store.to_df().reset_index().rename(columns=str.upper).to_csv(sep=";", decimal=",")
    path.write_bytes(b"\xef\xbb\xbfMy export\r\n\r\n" + text.replace("\n", "\r\n").encode())


EXPORTS = {
    "csv": lambda store, path: store.to_csv(path),
    "raw.csv": lambda store, path: store.to_csv(path, pretty_px=False, pretty_ts=False),
    "csv.zst": lambda store, path: store.to_csv(path, compression="zstd"),
    "local.csv": lambda store, path: store.to_df(tz="America/New_York").to_csv(path),
    "utc.csv": lambda store, path: without_zone(store, "UTC").to_csv(path),
    "sorted.csv": by_symbol,
    "european.csv": as_a_european_spreadsheet,
    "parquet": lambda store, path: store.to_parquet(path),
    "raw.parquet": lambda store, path: store.to_parquet(path, price_type="fixed", pretty_ts=False),
}


@pytest.mark.parametrize("kind", EXPORTS)
def test_exports_give_the_tables_of_their_dbn(feed, tmp_path, kind):
    for schema, path in feed.items():
        EXPORTS[kind](databento.DBNStore.from_file(path), tmp_path / f"{schema}.{kind}")
    exported = tables([tmp_path / f"{schema}.{kind}" for schema in feed], tmp_path)
    for ours, expected in zip(exported, tables(list(feed.values()), tmp_path), strict=True):
        assert_frame_equal(ours, expected, check_exact=True)


@pytest.mark.parametrize(
    ("column", "value", "complaint"),
    [
        ("price", "ten", 'line 4: price is "ten"'),
        ("ts_recv", "1.7E+18", 'line 4: ts_recv is "1.7E\\+18"'),
        ("order_id", "6.41E+12", 'line 4: order_id is "6.41E\\+12"'),
        ("action", "Z", 'line 4: action is "Z"'),
        ("size", None, "has no column size"),
        ("order_id", None, "its schema is not mbo"),
    ],
)
def test_bad_cells_are_named(feed, tmp_path, column, value, complaint):
    path = tmp_path / "mbo.csv"
    databento.DBNStore.from_file(feed["mbo"]).to_csv(path)
    rows = pl.read_csv(path, infer_schema=False)
    rows = rows.with_columns(rows[column].scatter(2, value)) if value else rows.drop(column)
    rows.write_csv(path)
    with pytest.raises(InputError, match=rf"mbo\.csv.*{complaint}"):
        convert_events(path, tmp_path / "out")


@pytest.mark.parametrize("zone", ["America/New_York", "America/Chicago"])
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_local_times_without_an_offset_are_refused_by_name(feed, tmp_path, zone, form):
    rows = without_zone(databento.DBNStore.from_file(feed["mbo"]), zone)
    getattr(rows, f"to_{form}")(tmp_path / f"mbo.{form}")
    with pytest.raises(InputError, match=f"mbo.{form}: ts_recv has no time zone"):
        convert_events(tmp_path / f"mbo.{form}", tmp_path / "out")


def test_times_keep_every_digit_in_every_spelling(tmp_path):
    spellings = {
        "2024-03-05T15:00:00.123456789Z": 123_456_789,
        "2024-03-05T15:00:00.5Z": 500_000_000,
        "2024-03-05 10:00:00.600001-05:00": 600_001_000,
        "2024-03-05 15:00:01": 10**9,
        "1709650801000000007": 10**9 + 7,
    }
    header = "ts_recv,ts_event,publisher_id,action,side,price,size,order_id,flags,sequence,symbol"
    lines = [f"{time},{time},2,A,B,10,1,{2**64 - 1},0,0,NA" for time in spellings]
    (tmp_path / "mbo.csv").write_text("\n".join([header, *lines]))
    updates, book, _ = read_updates(tmp_path / "mbo.csv")
    assert (updates["time"] - utc("10:00:00")).tolist() == list(spellings.values())
    assert updates[["order_id", "price"]][0].item() == (2**64 - 1, 10**10)
    assert book.stocks.symbols == ["NA"]
