import pickle

import pandas as pd
import polars as pl
import pytest

import tapereader as tr
from tapereader.io.tabular.columns import BadCells, Column, typed
from tapereader.io.tabular.small_tables import read_small_table

LAYOUT = {
    "symbol": Column("id"),
    "side": Column("choice", choices=("buy", "sell")),
    "shares": Column("whole"),
    "price": Column("number", required=False, gaps=True),
}
ORDERS = [("AAA", 0, 1200, 10.5), ("NA", 1, -50, None)]


def read(tmp_path, text, **options):
    (path := tmp_path / "orders.csv").write_bytes(
        text if isinstance(text, bytes) else text.encode()
    )
    return read_small_table(path, LAYOUT, {"symbol": ["ticker"]}, **options)


@pytest.mark.parametrize(
    "text",
    [
        "symbol,side,shares,price\nAAA,buy,1200,10.5\nNA,sell,-50,\n",
        'Ticker, Side, Shares, Price ($)\nAAA, BUY, "1,200", $10.50\nNA, Sell, (50), #DIV/0!',
        "\ufeffOur orders\r\n\r\nSYMBOL;SIDE;SHARES;PRICE\r\nAAA;buy;1.200;10,50 €\r\n;;;\r\n"
        "NA;sell;\N{MINUS SIGN}50;-\r\n",
        "symbol|side|shares|price\rAAA|buy|+1 200|10.5\rNA|sell|-50.0|N/A\rMade at: 15:45|||\r",
        "symbol\tside\tshares\tprice\t\nAAA\tbuy\t1200\t10.5\nNA\tsell\t-50\t\t\n",
        "symbol,side,shares,price\nAAA,buy,1200,10.5\nsymbol,side,shares,price\nNA,sell,-50,\n",
        "symbol,side,shares,price\nAAA,buy,1200,10.5\n\nSells\nside,shares,symbol\nsell,-50,NA\n",
        b'x,x,symbol,side,shares,price\n\xe9,"1,2",AAA,buy,"1,200",10.5\n"a\nb",?,NA,sell,-50,\n',
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_rows(tmp_path, text):
    assert read(tmp_path, text).rows.rows() == ORDERS


def test_frames_and_parquet_give_the_same_rows(tmp_path):
    rows = {"Symbol": ["AAA", None, "NA"], "side": ["buy", None, "sell"]}
    frame = pd.DataFrame(rows | {"shares": [1200, None, -50], "price": [10.5, None, None]})
    frame.to_parquet(tmp_path / "orders.parquet")
    for data in (frame, tmp_path / "orders.parquet", [frame[:1], frame[1:]]):
        assert read_small_table(data, LAYOUT).rows.fill_nan(None).rows() == ORDERS


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("A,buy,1\n\nB,buy,12x\n", 'line 4: shares is "12x", which is not a number'),
        ('A,buy,"$1,000.50"\n', r'line 2: shares is "\$1,000.50", which is not a whole number'),
        ("A,buy,1.000\n", 'line 2: shares is "1.000", in which the mark could stand for'),
        ("A,buy,#REF!\n", 'line 2: shares is "#REF!"'),
        ("a,buy,as many as we can\n", "line 2: shares"),
        ("A,buy,1\nB,se", "line 3 has 2 cells, and the header has 3"),
        ("A,buy,1,000\n", "line 2 has 4 cells"),
        ('A,buy,1\n"see our note, below\nB,buy,2\n', "quote that is never closed, after line 2"),
        ("", "has no rows"),
    ],
)
def test_a_faulty_row_is_refused_with_its_line(tmp_path, rows, message):
    with pytest.raises(tr.InputError, match=message):
        read(tmp_path, f"symbol,side,shares\n{rows}")


def test_a_missing_column_or_header_is_named(tmp_path):
    with pytest.raises(tr.InputError, match="has no column shares"):
        read(tmp_path, "symbol,side\nA,buy\n")
    with pytest.raises(tr.InputError, match="no header with a column named symbol or ticker"):
        read(tmp_path, "A,buy,1\n")


def test_a_table_may_be_allowed_to_be_empty(tmp_path):
    rows = read(tmp_path, "symbol,side,shares\n", may_be_empty=True).rows
    assert (rows.columns, len(rows)) == (["symbol", "side", "shares"], 0)


def test_a_row_is_found_in_its_file(tmp_path):
    table = read(tmp_path, "Orders\nsymbol,side,shares\nA,buy,1\n\n# the rest\nB,buy,2\n")
    assert table.where(1).endswith("orders.csv, line 6")


def test_an_error_marks_every_bad_cell():
    with pytest.raises(BadCells) as raised:
        typed(pl.Series("size", [1.0, -1, None, -2]), Column("number", gaps=True, low=0), str)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.column, error.cause) == ("size", "negative")
    assert error.rows.to_list() == [False, True, False, True]


def test_true_and_false_are_numbers_only_where_a_column_says_so():
    cells = pl.Series("target", ["TRUE", " false", None, "0.5"])
    assert typed(cells, Column("number", gaps=True, truths=True), str).to_list() == [
        1,
        0,
        None,
        0.5,
    ]
    with pytest.raises(BadCells, match='target is "TRUE", which is not a number'):
        typed(cells, Column("number", gaps=True), str)


def test_a_long_table_gives_what_a_short_one_does(tmp_path):
    rows = 'AAA,buy,"1,200",$10.50\nNA,sell,(50),\n' * 1500
    table = read(tmp_path, f"symbol,side,shares,price\n{rows}Total,,\n")
    assert table.rows.rows() == ORDERS * 1500
    assert table.where(2999).endswith("line 3001")
