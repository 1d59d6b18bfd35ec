import datetime as dt

import databento
import databento_dbn as dbn
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tapereader import DataWarning, InputError, convert_auction, convert_events, read_windows
from tests.feeds.builders import billionths, mbo, rounds, save_dbn, utc

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")


def converted(sources, tmp_path, **options):
    convert_events(sources, tmp_path / "out.parquet", **options)
    return pl.read_parquet(tmp_path / "out.parquet")


def level(sequence, action, side, price, size, bid, ask, *, publisher=2, day=dt.date(2024, 3, 5)):
    time = utc(36_000 + sequence, day)
    return dbn.MBP1Msg(
        **{"publisher_id": publisher, "instrument_id": 1, "ts_event": time, "ts_recv": time},
        **{"price": billionths(price), "size": size, "depth": 0, "sequence": sequence},
        **{"action": dbn.Action(action), "side": dbn.Side(side)},
        levels=dbn.BidAskPair(billionths(bid[0]), billionths(ask[0]), bid[1], ask[1]),
    )


LEVELS = [
    level(1, "A", "B", 9, 50, (9, 150), (10, 100)),
    level(2, "T", "B", 10, 30, (9, 150), (10, 100)),
    level(2, "C", "A", 10, 30, (9, 150), (10, 70)),
    level(3, "T", "N", 9.5, 5, (9, 150), (10, 70)),
    level(4, "C", "A", 10, 70, (9, 150), (12, 10)),
    level(4, "A", "A", 11, 70, (9, 150), (11, 70)),
]


@pytest.mark.parametrize("is_export", [False, True])
def test_mbp_gives_adds_cancels_and_executions_but_no_hidden_trades(tmp_path, is_export):
    path = save_dbn(tmp_path / "a.dbn", "mbp-1", LEVELS)
    if is_export:
        databento.DBNStore.from_file(path).to_csv(path := tmp_path / "a.csv")
    rows = converted(path, tmp_path, length=4)
    assert rows.select("order_id", "action", "side", "flux", "trade", "ask", "ask_size").rows() == [
        (0, "A", "B", 50, False, 1, 100),
        (1, "U", "A", -30, True, 1, 70),
        (2, "D", "A", -70, False, 2, 70),
        (3, "A", "A", 70, False, 2, 70),
    ]
    assert set(rows["depth"]) == {"mbp-1"}


def test_real_tbbo_gives_the_reference_windows(shared, tmp_path):
    ours = converted(shared / "trades/raw", tmp_path)
    expected = pl.read_parquet(shared / "trades/windows.parquet").filter(
        pl.col("date").is_in(ours["date"].unique().to_list())
    )
    columns = ["stock", "date", "order_id", "action", "bid", "ask", "bid_size", "flux", "trade"]
    assert ours["date"].n_unique() == 9
    assert set(ours["depth"]) == {"tbbo"}
    ours, expected = (it.sort("date", "stock", maintain_order=True) for it in (ours, expected))
    # The reference breaks ties between the two sides in floating point.
    same = ours["side"] == expected["side"]
    assert_frame_equal(
        ours.filter(same).select(columns), expected.filter(same).select(columns), check_dtypes=False
    )
    assert (
        ours.filter(~same)
        .select((2 * pl.col("price") - pl.col("bid") - pl.col("ask")).abs() < 1e-9)
        .to_series()
        .all()
    )


def test_a_tbbo_export_is_told_by_its_content(shared, tmp_path):
    path = shared / "trades/raw/dbeq-basic-20240703.tbbo.dbn.zst"
    databento.DBNStore.from_file(path).to_csv(tmp_path / "quotes.csv")
    assert_frame_equal(converted(tmp_path / "quotes.csv", tmp_path), converted(path, tmp_path))
    with pytest.raises(InputError, match="has the schema tbbo"):
        convert_auction(tmp_path / "quotes.csv", tmp_path / "out")


def test_a_model_of_orders_warns_of_levels(tmp_path):
    orders = [mbo(36_000 + n, "A", "BA"[n % 2], n, 1, 9 + n % 2) for n in range(5)]
    origins = []
    for schema, records in (("mbo", orders), ("mbp-1", LEVELS)):
        convert_events(save_dbn(tmp_path / "a.dbn", schema, records), tmp_path / schema, length=4)
        origins.append(read_windows(tmp_path / schema).origin)
    with pytest.warns(DataWarning, match="depth mbp-1"):
        origins[0].warn_if_other(origins[1])


@pytest.mark.filterwarnings("error::tapereader.DataWarning")
def test_real_mbp_10_has_the_best_quotes_of_its_mbo(shared, tmp_path):
    day = dt.date(2025, 7, 17)
    closing = save_dbn(
        tmp_path / "i.dbn", "imbalance", rounds(9, 1, "B", 13, day=day), [("ARL", 1, day)]
    )
    quotes, snapshots = [], []
    for name in ("arl_mbo.csv", "arl_expected_mbp10.csv"):
        rows = converted(shared / "databento" / name, tmp_path, length=2)
        changes = rows.select(
            "bid_size", "ask_size", spread=(pl.col("ask") - pl.col("bid")).round(6)
        )
        quotes.append(changes.filter(pl.struct(pl.all()).rle_id().is_first_distinct()))
        options = {"index": "none", "symbols": "ARL", "step": 1}
        convert_auction([shared / "databento" / name, closing], tmp_path / "s.parquet", **options)
        snapshots.append(pl.read_parquet(tmp_path / "s.parquet").drop("depth"))
    # The day's very last event is in a whole window only in the one file.
    assert len(quotes[0]) == 724
    assert_frame_equal(quotes[0], quotes[1][:-1])
    assert_frame_equal(*snapshots)


def test_real_top_of_book_venues_are_labelled_and_keep_their_trades(shared, tmp_path):
    result = convert_events(
        shared / "databento/dbeq-basic-20240403.mbo.dbn.zst",
        tmp_path / "out",
        length=2,
        hours="all",
    )
    rows = pl.read_parquet(tmp_path / "out")
    assert sorted(rows.select("venue", "depth").unique().rows()) == [
        (10, "top"),
        (12, "full"),
        (38, "top"),
    ]
    # The file has 1,124 trades. A few fall while a side is empty, or in no whole window.
    assert 1100 < rows["trade"].sum() <= 1124
    assert "gaps" not in result.summary


def test_a_best_quote_that_moves_is_one_change_of_level(tmp_path):
    sides = [("A", 5, 11), ("B", 5, 9), ("B", 7, 10), ("B", 9, 10), ("B", 5, 9)]
    records = [
        mbo(36_000 + n, "A", side, 0, size, price, flags=64)
        for n, (side, size, price) in enumerate(sides)
    ]
    records.append(mbo(36_009, "T", "N", 0, 2, 11))
    rows = converted(save_dbn(tmp_path / "a.dbn", "mbo", records), tmp_path, length=5)
    assert rows.select("order_id", "action", "side", "price", "flux", "trade").rows() == [
        (0, "A", "B", 0, 5, False),
        (1, "A", "B", 1, 7, False),
        (2, "U", "B", 1, 2, False),
        (3, "D", "B", 1, -9, False),
        (4, "U", "A", 2, -2, True),
    ]


def test_a_consolidated_feed_has_no_weekend(tmp_path):
    days = [dt.date(2024, 3, 8), dt.date(2024, 3, 11)]
    quotes = [
        level(n, "A", "B", 9, 1, (9, 1), (10, 1), publisher=95, day=day)
        for day in days
        for n in (1, 2)
    ]
    names = [("AAA", 1, day) for day in days]
    closing = [it for day in days for it in rounds(9, 1, "B", 9, day=day)]
    sources = [
        save_dbn(tmp_path / "q.dbn", "mbp-1", quotes, names),
        save_dbn(tmp_path / "i.dbn", "imbalance", closing, names),
    ]
    assert convert_auction(sources, tmp_path / "out", index="none", symbols="AAA")["rows"] == 110
