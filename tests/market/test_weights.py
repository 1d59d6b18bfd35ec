from dataclasses import replace

import pytest

import tapereader as tr
from tapereader.market.index import read_index
from tapereader.market.weights import weights_by_date


@pytest.mark.parametrize(
    "text",
    [
        "Ticker,Name,Weight\nAAPL,Apple,0.75\nMSFT,Microsoft,0.25\nTotal,,1\n",
        "Holdings\n\nsymbol,weight\nAAPL,75%\nMSFT,25.0 %\n",
        "stock_id;weight\nAAPL;75,00%\nMSFT;25,00%\nGrand total;100,01%\n",
    ],
)
def test_a_list_of_holdings_as_people_save_it(tmp_path, text):
    (tmp_path / "index.csv").write_text(text)
    assert weights_by_date(tmp_path / "index.csv", "symbol") == {None: {"AAPL": 0.75, "MSFT": 0.25}}


def test_a_stock_named_total_stays():
    assert weights_by_date({"TOTAL": 1, "B": 9}, "symbol") == {None: {"TOTAL": 1, "B": 9}}


@pytest.mark.parametrize("written", ["BRK-B", "brk.b", "BRK/B UN", "BRK B US Equity", "NYSE:BRK.B"])
@pytest.mark.parametrize("stock", ["BRK.B", "BRK-B", "BRK B"])
def test_a_member_is_found_however_either_table_spells_it(written, stock):
    weights = {"aapl": 1, written: 3}
    assert read_index(weights, ["AAPL", stock]).latest == {"AAPL": 1, stock: 3}
    assert read_index(weights).latest == {"AAPL": 1, "BRK.B": 3}
    assert set(read_index(f"aapl,{written}", ["AAPL", stock]).latest) == {"AAPL", stock}


def test_a_member_that_joins_later_is_found_by_its_spelling_then():
    rows = tr.simulate_auction(2, 1).to_pandas().replace({"stock_id": {0: "AAPL", 1: "BRK.B"}})
    block = tr.read_snapshots(rows).block()
    index = read_index({"AAPL": 1, "BRK-B": 3}, ["AAPL"])
    assert index.listed(block)[:2].tolist() == [1, 3]
    # A stored model of format 2 was trained without that weight.
    assert replace(index, any_spelling=False).listed(block)[:2].tolist() == [1, 0]


def test_other_companies_are_not_taken_for_a_spelling():
    weights = dict.fromkeys(["MSA", "BRK-A", "SHOP CN", "BFB"], 1)
    found = read_index(weights, ["MS-A", "BRK.B", "SHOP", "BF.B"])
    assert list(found.latest) == ["MSA", "BRK-A", "SHOP CN", "BF.B"]


def test_one_stock_in_two_spellings_is_refused():
    with pytest.raises(tr.InputError, match=r"two weights for stock BRK\.B"):
        read_index({"BRK-B": 1, "BRK/B": 1}, ["BRK.B"])


def test_members_that_match_nothing_are_named_with_their_weights():
    index = read_index({"A": 70, "X": 5, "Y UW": 25, "Z": 0}, ["A", "B"])
    message = r"days.csv has no stock for 30% of the index: Y UW \(25%\), X \(5%\)\.$"
    with pytest.warns(tr.DataWarning, match=message):
        index.warn_of_absent(["A", "B"], [0, 1], "days.csv")


def test_only_the_column_that_names_the_stocks_must_be_full():
    rows = {"stock_id": [1, 2], "ticker": ["A", None], "weight": [3, 1]}
    assert weights_by_date(rows, "stock_id") == {None: {"1": 3, "2": 1}}
    with pytest.raises(tr.InputError, match="row 1: ticker is empty"):
        weights_by_date(rows, "symbol")
