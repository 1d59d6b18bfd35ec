"""Made-up holdings in the layouts that fund issuers publish."""

from datetime import date
from pathlib import Path

import pytest

import tapereader as tr
from tapereader.market.holdings import symbols_by_date
from tapereader.market.symbols import read_universe
from tapereader.market.weights import weights_by_date

CASES = Path(__file__).parent / "cases"
FILES = {
    "a fund's ticker and a date on every row": """\
Fund Ticker,Security Identifier,Holding Ticker,Shares/Par Value,Weight,Name,Class of Shares,Date
FUND,000000001,QRST ,"1,100,000",60.000,Company 1,Common Stock,05/08/2023
FUND,000000002,CASH ,"1,200,000",39.900,Company 2,Common Stock,05/08/2023
FUND,CASHUSD00,-CASH- ,"12,000",0.100,Cash/Receivables,,05/08/2023
Total,,,,100.000,,,
""",
    "notes above and below, cash and futures": """\
Some Fund ETF
Fund Holdings as of,"May 08, 2023"
Stock,"-"
\xa0
Ticker,Name,Sector,Asset Class,Market Value,Weight (%)
"QRST","COMPANY 1","Widgets","Equity","600.00","60.00"
"CASH","COMPANY 2","Financials","Equity","399.00","39.90"
"XMMF","TREASURY FUND","Cash and/or Derivatives","Money Market","2.00","0.20"
"USD","USD CASH","Cash and/or Derivatives","Cash","-1.00","-0.10"
"NQM3","E-MINI JUN 23","Cash and/or Derivatives","Futures","0.00","0.00"
\xa0
"Holdings are subject to change, and are not advice.
All rights reserved."
""",
    "a title that says ticker, and notes with commas": """\
Ticker Symbol:,FUND,,
Name,Ticker,Identifier,% of Net Assets
COMPANY 1,QRST,000000001,60%
COMPANY 2,CASH,000000002,39.9%
US DOLLAR,-,999USDZ92,0.1%
,,,
Before you invest, consider the risks, the charges, the expenses, and more.
Source: the issuer
""",
}


@pytest.mark.parametrize("layout", FILES)
def test_an_issuers_file_gives_its_stocks_as_an_index_and_as_symbols(tmp_path, layout):
    (path := tmp_path / "holdings.csv").write_text(FILES[layout], encoding="utf-8")
    weights = weights_by_date(path, "symbol")[None]
    assert list(weights) == ["QRST", "CASH"]
    assert weights["QRST"] / weights["CASH"] == pytest.approx(60 / 39.9)
    assert symbols_by_date(path) == {None: ["QRST", "CASH"]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# ours\nAAPL\nBRK B\n\n", {None: ["AAPL", "BRK B"]}),
        ("AAPL, MSFT;NA", {None: ["AAPL", "MSFT", "NA"]}),
        ("date,Symbol\n2024-01-02,A\n2024-01-03,B", {"2024-01-02": ["A"], "2024-01-03": ["B"]}),
    ],
)
def test_a_list_of_symbols_needs_no_header_or_weights(tmp_path, text, expected):
    (tmp_path / "list.txt").write_text(text)
    assert symbols_by_date(tmp_path / "list.txt") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Code,Part\nAAPL,0.5\nMSFT,0.5", "no header with a column named symbol"),
        ("Ticker,Name,Weight\nAAPL,Apple Inc of Cupertino,\n", "line 2: Weight is empty"),
        ("Ticker,Name,Weight\nAAPL,Apple,1\nMSFT,Micro", "line 3 has 2 cells"),
        ("Ticker,Weight\nAAPL,-1\n", 'line 2: Weight is "-1", which is negative'),
        ("Ticker,Weight,Weight\nAAPL,1,2\n", "two columns named Weight"),
        ("Ticker,Weight\n", "has no rows"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "index.csv").write_text(text)
    with pytest.raises(tr.InputError, match=message):
        weights_by_date(tmp_path / "index.csv", "symbol")


def test_another_column_may_settle_the_decimal_mark_of_the_weights(tmp_path):
    (tmp_path / "index.csv").write_text("Ticker;Price;Weight\nA;12,5;1,250\nB;7;2\n")
    assert weights_by_date(tmp_path / "index.csv", "symbol") == {None: {"A": 1.25, "B": 2}}


def test_a_company_without_a_ticker_is_named():
    fund = {"ticker": ["A", None], "name": ["A Inc", "Private Ltd"], "weight": [9, 1]}
    with pytest.warns(tr.DataWarning, match="left out 1 holdings .*: Private Ltd"):
        assert weights_by_date(fund, "symbol") == {None: {"A": 9}}


def test_the_ticker_sum_stays_where_the_data_has_that_stock():
    fund = {"A": 0.3, "B": 0.2, "SUM": 0.5}
    assert weights_by_date(fund, "symbol", stocks=["A", "B", "SUM"]) == {None: fund}
    assert weights_by_date(fund, "symbol", stocks=["A", "B"]) == {None: {"A": 0.3, "B": 0.2}}


def test_a_market_after_a_ticker_is_dropped():
    weights = weights_by_date(CASES / "exchange_suffix.csv", "symbol")[None]
    assert weights == {f"SIM{number:02}": 0.08 for number in range(12)} | {"SIM01": 0.12}


def test_a_weight_below_a_bound_is_half_of_it():
    weights = weights_by_date(CASES / "tiny_weight.csv", "symbol")[None]
    assert weights == {"SIM00": 0.6, "SIM01": 0.39, "SIM02": 0.00005}


def test_dashes_are_no_ticker():
    with pytest.warns(tr.DataWarning, match="without a ticker: Delta Inc., Epsilon Inc"):
        weights = weights_by_date(CASES / "no_ticker.csv", "symbol")[None]
    assert weights == {"SIM00": 0.6, "SIM01": 0.39}


EQUITY, BILL = "Ticker,Name,Weight\nSIM00,Alpha,60%\nSIM01,Beta,39%\n", "B,Bill,1%\n"


@pytest.mark.parametrize(
    "text",
    [
        (CASES / "sections.csv").read_text(),
        f"Cash Cows ETF\n{EQUITY}\nBONDS\n{BILL}",
        f"{EQUITY}Fixed income,,\n{BILL}",
        f"Short-term reserves\nTicker,Name,Weight\n{BILL}\nEquities\n{EQUITY}",
        f"{EQUITY}\nTicker,Coupon,Weight\nB,0,1%\n",
        "Ticker,Asset Class,Weight\nSIM00,Stock,0.6\nB,Fixed Income,0.01\nSIM01,Stock,0.39\n",
    ],
    ids=["an issuer's", "capitals", "no gap", "stocks last", "no title", "a class"],
)
def test_bonds_and_cash_are_no_stocks(tmp_path, text):
    (path := tmp_path / "holdings.csv").write_text(text)
    assert weights_by_date(path, "symbol") == {None: {"SIM00": 0.6, "SIM01": 0.39}}
    assert symbols_by_date(path) == {None: ["SIM00", "SIM01"]}


def test_nasdaqs_own_list_is_read_without_its_footer():
    universe = read_universe(CASES / "nasdaqlisted.txt")
    assert universe.symbols == {"SIM00", "SIM01"}
    assert not universe.is_typed
    assert universe.absent(["SIM00", "SIM07"]) == ["SIM01"]


def test_a_feed_is_asked_for_a_class_and_for_nasdaqs_own_preferred_share():
    universe = read_universe("BRK/B,BAC-B,aapl")
    assert {"BRK.B", "BAC-B", "AAPL"} <= universe.on(date(2024, 1, 2))
    assert universe.absent(["BRK.B", "BAC-B"]) == ["AAPL"]


def test_a_column_of_lists_stops_nothing_unless_it_is_needed():
    fund = {"symbol": ["A"], "name": [["A Inc"]], "weight": [2]}
    assert weights_by_date(fund, "symbol") == {None: {"A": 2}}
    with pytest.raises(tr.InputError, match="weight holds List"):
        weights_by_date(fund | {"weight": [[2]]}, "symbol")
