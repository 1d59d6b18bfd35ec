import pytest

import tapereader as tr
from tapereader.market.tickers import named, plain_ticker, warn_of_twins


@pytest.mark.parametrize("symbol", ["US", "UW", "N", "BRK.A", "RY.TO", "SHOP CN", "0700", "1.5"])
def test_a_plain_or_foreign_ticker_stays_as_it_is(symbol):
    assert plain_ticker(symbol) == symbol


def test_two_spellings_in_one_table_are_named():
    with pytest.warns(tr.DataWarning, match=r"days.csv has both BRK-B and BRK\.B"):
        warn_of_twins(["BRK.B", "BRK.A", "BRK-B"], "days.csv")


def test_a_long_list_is_cut_short_in_a_message():
    assert named(list("ABCDEFGHIJKL")) == "A, B, C, D, E, F, G, H, I, J and 2 more"
