import gzip
from collections import Counter
from pathlib import Path

import databento
import itch_book
import numpy as np
import polars as pl
import pytest
from itch.parser import MessageParser
from polars.testing import assert_frame_equal

from tapereader import InputError, convert_auction, convert_events, simulate_auction, simulate_feed
from tapereader.simulate.auction import true_weights
from tapereader.simulate.feed import FIRST_DATE

SIZE = {"stocks": 20, "days": 2, "seed": 3}


@pytest.fixture(scope="module")
def feeds(tmp_path_factory):
    return {
        format: simulate_feed(tmp_path_factory.mktemp(format), format, events=1500, **SIZE)
        for format in ("itch", "dbn")
    }


@pytest.mark.parametrize(
    ("convert", "options"),
    [(convert_events, {}), (convert_events, {"per_day": 3}), (convert_auction, {})],
)
def test_itch_and_dbn_give_the_same_tables(feeds, tmp_path, convert, options):
    results = [convert(paths, tmp_path / format, **options) for format, paths in feeds.items()]
    assert [(it["unknown_orders"], it["crossed"], it["simulated"]) for it in results] == [
        (0, 0, True)
    ] * 2
    from_itch, from_dbn = (pl.read_parquet(tmp_path / format).drop("source") for format in feeds)
    assert from_itch["stock" if convert is convert_events else "stock_id"].n_unique() == 20
    assert_frame_equal(from_itch, from_dbn, check_exact=True)


def test_the_close_follows_the_simulated_auction(feeds, tmp_path):
    weights = {f"SIM{number:02}": weight for number, weight in enumerate(true_weights(20, seed=3))}
    convert_auction(feeds["itch"], tmp_path / "out", index=weights)
    ours = pl.read_parquet(tmp_path / "out").with_columns(
        pl.col("stock_id").str.tail(2).cast(int), pl.col("date_id").rank("dense") - 1
    )
    key = ["stock_id", "date_id", "seconds_in_bucket"]
    both = ours.join(
        simulate_auction(**SIZE).cast(dict.fromkeys(key, int)), key, suffix="_meant"
    ).drop_nulls("target_meant")
    assert len(both) > 2000
    assert (both["imbalance_buy_sell_flag"] == both["imbalance_buy_sell_flag_meant"]).all()
    assert (both["wap"] - both["wap_meant"]).abs().quantile(0.99) < 2e-5
    assert (both["matched_size"] / both["matched_size_meant"]).median() == pytest.approx(
        1, abs=1e-3
    )
    assert (both["cross_size"] / both["cross_size_meant"] - 1).abs().max() < 1e-3
    assert (both["target"] - both["target_meant"]).abs().quantile(0.99) < 0.3


def test_itchfeed_reads_every_message_as_written(feeds):
    data = gzip.decompress(Path(feeds["itch"][0]).read_bytes())
    messages = list(MessageParser().parse_stream(data))
    assert b"".join(len(bytes(it)).to_bytes(2) + bytes(it) for it in messages) == data
    assert set(Counter(it.message_type.decode() for it in messages)) == set("SRHAXDEUIQ")
    lateness = {it.timestamp % 10**9 / 1e9 for it in messages if it.message_type == b"I"}
    assert 0.2 <= min(lateness) < max(lateness) <= 0.6
    assert {it.cross_type for it in messages if it.message_type == b"I"} == {b"C"}


def test_snapshots_agree_with_itch_books_quotes_and_imbalances(feeds, tmp_path):
    convert_auction(feeds["itch"][0], tmp_path / "out")
    cut = pl.datetime(2024, 1, 2, 20, 50, 1, time_unit="ns", time_zone="UTC")
    rows = pl.read_parquet(tmp_path / "out").with_columns(
        ts_event=cut + pl.duration(seconds="seconds_in_bucket", time_unit="ns"),
        locate=pl.col("stock_id").str.tail(2).cast(pl.UInt16) + 1,
    )
    feed = itch_book.open(feeds["itch"][0], date=FIRST_DATE)
    (batch,) = feed.batches(tables=("bbo", "noii"))
    for table in (batch.bbo, batch.noii):
        rows = rows.join_asof(
            itch_book.to_polars(table), on="ts_event", by="locate", check_sortedness=False
        )
    pairs = {
        "bid_price": "bid_px",
        "ask_price": "ask_px",
        "reference_price": "ref_px",
        "near_price": "near_px",
        "far_price": "far_px",
    }
    for ours, theirs in pairs.items():
        np.testing.assert_allclose(rows[ours] * rows["opening_wap"], rows[theirs], rtol=1e-12)
    sizes = {
        "bid_size": ("bid_sz", "bid_px"),
        "matched_size": ("paired", "ref_px"),
        "imbalance_size": ("imbalance", "ref_px"),
    }
    for ours, (shares, price) in sizes.items():
        np.testing.assert_allclose(rows[ours], rows[shares] * rows[price], rtol=1e-12)
    assert (
        rows["direction"].replace_strict({"B": 1, "S": -1, "N": 0})
        == rows["imbalance_buy_sell_flag"]
    ).all()


def test_databento_reads_the_dbn(feeds):
    store = databento.DBNStore.from_file(feeds["dbn"][0])
    actions = Counter(str(record.action) for record in store)
    assert len(store.symbols) == 20
    assert set(actions) == set("ACTF")
    assert actions["T"] == actions["F"]


def test_a_seed_gives_the_same_bytes(feeds, tmp_path):
    again = simulate_feed(tmp_path, events=1500, **SIZE)
    assert [Path(it).read_bytes() for it in again] == [
        Path(it).read_bytes() for it in feeds["itch"]
    ]


@pytest.mark.parametrize(
    "options", [{"format": "lobster"}, {"stocks": 0}, {"events": 1}, {"halts": 99}, {"gap_in": "x"}]
)
def test_bad_options_are_named(tmp_path, options):
    with pytest.raises(InputError, match=next(iter(options))):
        simulate_feed(tmp_path, **options)


def test_halts_and_stocks_listed_elsewhere_are_alike_in_both_formats(tmp_path):
    tables = []
    for format in ("itch", "dbn"):
        options = {"stocks": 22, "days": 1, "events": 200, "halts": 3, "listed_elsewhere": 2}
        result = convert_auction(
            simulate_feed(tmp_path / "raw", format, **options), tmp_path / format
        )
        assert result["left_out"] == {"listed elsewhere": 2}
        assert result["crosses"] == 20 - result["halted_stocks"] < 20
        tables.append(pl.read_parquet(tmp_path / format).drop("source"))
    assert_frame_equal(*tables, check_exact=True)


def test_itchfeed_reads_the_crosses_that_are_converted(feeds, tmp_path):
    convert_auction(feeds["itch"][0], tmp_path / "out")
    rows = pl.read_parquet(tmp_path / "out").filter(seconds_in_bucket=0)
    messages = MessageParser().parse_stream(gzip.decompress(Path(feeds["itch"][0]).read_bytes()))
    prices, shares = np.transpose(
        [(it.cross_price / 1e4, it.shares) for it in messages if it.message_type == b"Q"]
    )
    np.testing.assert_allclose(rows["cross_price"] * rows["opening_wap"], prices)
    np.testing.assert_allclose(rows["cross_size"], prices * shares)
