import datetime as dt

import pytest

from tapereader import InputError
from tapereader.execution.orders import read_fills, read_orders

CLEAN = [("AAPL", True, 12_000), ("BRK.B", False, 500)]


def orders_in(tmp_path, text):
    (tmp_path / "orders.csv").write_text(text)
    return read_orders(tmp_path / "orders.csv", 0.1).rows


@pytest.mark.parametrize(
    "text",
    [
        "symbol,side,shares\nAAPL,buy,12000\nBRK.B,sell,500\n",
        'Orders for today\n\nTicker,Side,Qty\nAAPL,B,"12,000"\n,,\nBRK.B,SHORT,500\n',
        "symbol;side;shares\nAAPL;Buy to Cover;12 000\nBRK.B;Sell_Short;-500\n",
        "symbol,shares\nAAPL,+12000\nBRK.B,(500)\n",
        "symbol,side,quantity\nAAPL,1,12000.0\nBRK.B,-1,500.0\n",
    ],
)
def test_orders_are_read_as_people_save_them(tmp_path, text):
    assert orders_in(tmp_path, text)["symbol", "is_buy", "shares"].rows() == CLEAN


def test_an_order_may_have_its_own_cap_and_date(tmp_path):
    text = "symbol,side,shares,Max Share,Date\nA,b,1,5%,1/15/2024\nB,s,1,,1/2/2024\n"
    days = [(dt.date(2024, 1, day) - dt.date(1970, 1, 1)).days for day in (15, 2)]
    assert orders_in(tmp_path, text)["max_share", "day"].rows() == [(0.05, days[0]), (0.1, days[1])]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("symbol,side,shares\nA,b,1\nB,hold,1\n", 'line 3: side is "hold", not buy or sell'),
        ("symbol,side,shares\nA,buy,-5\n", 'line 2: side is "buy", but shares is -5'),
        ("symbol,side,shares\nA,b,1\nB,,1\n", "line 3: side is empty"),
        ("symbol,shares\nA,5\n", "has no column side, and no negative shares"),
        ("symbol,side,shares\nA,b,1.5\n", "line 2: shares .* not a whole number"),
        ("symbol,side,shares\nA,b,12.000\n", "line 2: shares .* thousands or for decimals"),
        ("symbol,side,shares,max_share\nA,b,1,10\n", "line 2: max_share .* outside 0 to 1"),
        ("order_id,symbol,side,shares\n7,A,b,1\n7,B,b,1\n", "line 3: .* has the order_id 7 too"),
        ("order_id,symbol,side,shares\n7,A,b,1\n,B,b,1\n", "line 3: order_id is empty"),
    ],
)
def test_a_bad_order_is_refused_by_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        orders_in(tmp_path, text)


@pytest.mark.parametrize("ids", [[7, 8], ["7", "8"], ["007", "x"]])
def test_a_frames_ids_keep_their_type(ids):
    orders = {"order_id": ids, "symbol": ["A", "B"], "shares": [1, -1]}
    assert read_orders(orders, 0.1).rows["order_id"].to_list() == ids


def test_only_a_fill_of_no_shares_may_lack_its_price():
    fill = {"fill_id": 1, "order_id": 2, "seconds_in_bucket": 600, "kind": "MOC", "price": None}
    assert read_fills([fill | {"shares": 0}]).rows["is_moc", "shares"].rows() == [(True, 0)]
    with pytest.raises(InputError, match="row 0: 5 shares have no price"):
        read_fills([fill | {"shares": 5}])
