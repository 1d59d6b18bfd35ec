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


def test_a_member_in_another_case_is_refused_and_not_left_out():
    rows = tr.simulate_auction(2, 1).to_pandas().replace({"stock_id": {0: "AAPL", 1: "MSFT"}})
    with pytest.raises(tr.InputError, match="has aapl and the data has AAPL"):
        tr.auction_features(rows, index={"aapl": 1, "MSFT": 1})
    with pytest.raises(tr.InputError, match="has aapl, and exchanges write AAPL"):
        read_index({"aapl": 1, "MSFT": 1})


def test_only_the_column_that_names_the_stocks_must_be_full():
    rows = {"stock_id": [1, 2], "ticker": ["A", None], "weight": [3, 1]}
    assert weights_by_date(rows, "stock_id") == {None: {"1": 3, "2": 1}}
    with pytest.raises(tr.InputError, match="row 1: ticker is empty"):
        weights_by_date(rows, "symbol")
