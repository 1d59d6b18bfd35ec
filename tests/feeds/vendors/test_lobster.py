import shutil
import zipfile

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.plain import lobster as plain
from tapereader import InputError, convert_auction, convert_events
from tapereader.feeds.vendors import lobster_csv
from tests.feeds.builders import save_lobster

QUOTE = (101_000, 7, 100_000, 9)
ADDS = [(36_000 + n, 1, n, 100, 100_000, 1) for n in range(4)]


def converted(source, tmp_path, **options):
    out = tmp_path.with_suffix(".parquet")
    convert_events(source, out, **options)
    return pl.read_parquet(out)


@pytest.mark.parametrize(("name", "hours"), [("train", "09:30-12:00"), ("test", "12:00-14:00")])
def test_real_level_1_gives_the_reference_windows(shared, tmp_path, name, hours):
    ours = converted(shared / "lobster/level1", tmp_path, hours=hours)
    expected = pl.read_csv(shared / f"windows/X_{name}.csv", infer_schema_length=None)
    assert_frame_equal(
        ours.select(expected.columns), expected, check_dtypes=False, check_exact=True
    )
    labels = pl.read_csv(shared / f"windows/y_{name}.csv")["eqt_code_cat"]
    assert ours["stock"][::100].to_list() == [("AAPL", "AMZN", "GOOG")[label] for label in labels]
    assert ours.select("source", "depth").unique().rows() == [("lobster", "1")]


def test_real_zip_in_small_blocks_agrees_with_pandas(shared, tmp_path, monkeypatch):
    monkeypatch.setattr(lobster_csv, "CHUNK", 100_003)
    zipfile.ZipFile(shared / "lobster/GOOG_2012-06-21_5.zip").extractall(tmp_path)
    expected = pl.from_pandas(plain.windows(tmp_path))
    ours = converted(shared / "lobster/GOOG_2012-06-21_5.zip", tmp_path)
    assert_frame_equal(ours.select(expected.columns), expected, check_dtypes=False, rel_tol=1e-12)


def test_real_file_that_stops_early_still_gives_its_draws(shared, tmp_path):
    message = next((shared / "lobster").glob("MSFT*message*"))
    assert converted(message, tmp_path, per_day=2, length=10)["obs_id"].n_unique() == 2


def test_each_type_maps_to_its_event(tmp_path):
    kinds = [
        (1, 5, 100),
        (2, 5, 10),
        (4, 5, 20),
        (5, 0, 1),
        (6, 0, 1),
        (9, 0, 1),
        (4, 5, 70),
        (4, 8, 3),
        (3, 9, 4),
    ]
    messages = [(36_000, *kind, 101_000, -1, "MPID") for kind in kinds]
    rows = converted(save_lobster(tmp_path, messages, [QUOTE] * 9), tmp_path, length=6)
    assert rows.select("action", "flux", "trade", "order_id").rows() == [
        *(("A", 100, False, 0), ("U", -10, False, 0), ("U", -20, True, 0)),
        *(("D", -70, True, 0), ("D", -3, True, 1), ("D", -4, False, 2)),
    ]
    assert rows.select("side", "price", "ask", "bid_size").unique().rows() == [("A", 0.1, 0.1, 9)]


def test_halts_and_empty_sides_are_in_no_window(tmp_path):
    halt, quoting, resume = ((36_000, 7, 0, 0, price, -1) for price in (-1, 0, 1))
    add = [(36_000, 1, shares, shares, 100_000, 1) for shares in range(1, 7)]
    messages = [add[0], halt, add[1], quoting, add[2], resume, *add[3:]]
    quotes = [QUOTE] * 7 + [(9_999_999_999, 0, 100_000, 9), QUOTE]
    assert converted(save_lobster(tmp_path, messages, quotes), tmp_path, length=2)[
        "flux"
    ].to_list() == [4, 6]


def test_resaved_files_read_the_same(tmp_path):
    clean = converted(save_lobster(tmp_path, ADDS, [QUOTE] * 4), tmp_path, length=2)
    for path in tmp_path.iterdir():
        text = path.read_bytes().replace(b",100000", b', "100000.0"').replace(b"\n", b"\r\n,,\r\n")
        text = text.replace(b"101000,", b"1.01e+05 ,")
        path.write_bytes(b"\xef\xbb\xbf" + text.strip())
    assert_frame_equal(converted(tmp_path, tmp_path, length=2), clean)


MESSAGE_NAMES = ("Time", "Type", "Order_ID", "Size", "Price", "Direction")
QUOTE_NAMES = ("Ask_Price_1", "Ask_Size_1", "Bid_Price_1", "Bid_Size_1")
SAVED = {
    "names": lambda names, rows: [names, *rows],
    "a title": lambda names, rows: [("AAA, level 1",), (), names, *rows],
    "pandas' numbers": lambda names, rows: [range(len(names)), *rows],
    "an index": lambda names, rows: [("", *names), *((n, *row) for n, row in enumerate(rows))],
}


@pytest.mark.parametrize(("separator", "newline"), [(",", "\n"), (";", "\r\n"), ("\t", "\r")])
@pytest.mark.parametrize("form", SAVED)
def test_files_saved_with_column_names_give_the_clean_result(tmp_path, form, separator, newline):
    save_lobster(tmp_path, SAVED[form](MESSAGE_NAMES, ADDS), SAVED[form](QUOTE_NAMES, [QUOTE] * 4))
    for path in tmp_path.iterdir():
        path.write_text(path.read_text().replace(",", separator), newline=newline)
    rows = converted(tmp_path, tmp_path, length=2)
    assert rows.select("event_time", "base_price", "flux", "bid_size", "ask_size").rows() == [
        (time, 10, 100, 9, 7) for time in range(36_000, 36_004)
    ]


@pytest.mark.parametrize(
    ("messages", "quotes", "complaint"),
    [
        (ADDS, [QUOTE] * 3, r"message_1.csv has 4 rows but .*orderbook_1.csv has 3"),
        (ADDS, [QUOTE] * 6, r"message_1.csv has 4 rows but .*orderbook_1.csv has 6"),
        (ADDS, [QUOTE] * 3 + [QUOTE[:2]], r"orderbook_1.csv, line 4: bid price is missing"),
        ([ADDS[0], (36_001, 1, 2, "x", 1, 1)], [QUOTE] * 2, r'line 2: shares cannot be "x"'),
        ([(36_001, 1, 2, 5, 10.25, 1)], [QUOTE], r'line 1: price cannot be "10.25"'),
        ([MESSAGE_NAMES, (36_001, 1, 2, "x", 1, 1)], [QUOTE], r'line 2: shares cannot be "x"'),
        (ADDS[:1], [QUOTE_NAMES[2:] + QUOTE_NAMES[:2], QUOTE], '"ask_price_1" is column 3'),
        (ADDS[:1], [('"101,000"', 7, '"100,000"', 9)], "has 101,000. Save its numbers without"),
        (ADDS[:1], [("101.000", 7, "100.000", 9)], "has 101.000. Save its numbers without"),
        (ADDS[::-3], [QUOTE] * 2, "row 2: time runs back"),
    ],
)
def test_bad_pairs_are_named(tmp_path, messages, quotes, complaint):
    with pytest.raises(InputError, match=complaint):
        converted(save_lobster(tmp_path, messages, quotes), tmp_path)


def test_a_file_without_its_partner_is_named(tmp_path):
    next(save_lobster(tmp_path, ADDS, [QUOTE] * 4).glob("*orderbook*")).unlink()
    with pytest.raises(InputError, match=r"without its partner, AAA_2024-03-05_.*_orderbook_1.csv"):
        converted(tmp_path, tmp_path)


def test_two_levels_of_one_day_are_refused(tmp_path):
    for path in list(save_lobster(tmp_path, ADDS, [QUOTE] * 4).iterdir()):
        shutil.copy(path, str(path).replace("_1.csv", "_5.csv"))
    with pytest.raises(InputError, match="Give only one of them"):
        converted(tmp_path, tmp_path)


def test_lobster_has_no_auction(tmp_path):
    with pytest.raises(InputError, match="LOBSTER's, which has no closing imbalances"):
        convert_auction(save_lobster(tmp_path, ADDS, [QUOTE] * 4), tmp_path.with_suffix(".csv"))
