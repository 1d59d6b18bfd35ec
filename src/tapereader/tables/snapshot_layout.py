"""The columns of auction snapshots, and what each may hold."""

from dataclasses import replace

from tapereader.io.tabular.columns import Column
from tapereader.market.spec import CLOSE
from tapereader.tables import origin

MOST_STOCKS = 100_000

KEY = ("stock_id", "date_id", "seconds_in_bucket")
MARKET = (
    *("imbalance_size", "imbalance_buy_sell_flag", "reference_price", "matched_size"),
    *("far_price", "near_price", "bid_price", "bid_size", "ask_price", "ask_size", "wap"),
)
PRICES = ("wap", "bid_price", "ask_price", "reference_price", "near_price", "far_price")
KEY_LAYOUT = {
    "stock_id": Column("id"),
    "date_id": Column("day"),
    "seconds_in_bucket": Column("whole", low=0, high=CLOSE),
}
# People fill empty prices with zero, which no price is.
_PRICE = Column("number", gaps=True, low=0, empty=(0,))
_SIZE = Column("number", gaps=True, low=0)
LAYOUT = {
    **KEY_LAYOUT,
    **{name: _SIZE if name.endswith("size") else _PRICE for name in MARKET},
    "imbalance_size": replace(_SIZE, hint="Its side belongs in imbalance_buy_sell_flag"),
    "imbalance_buy_sell_flag": Column("number", gaps=True, low=-1, high=1),
    "target": Column("number", required=False, gaps=True, truths=True),
    "cross_price": replace(_PRICE, required=False),
    "cross_size": replace(_SIZE, required=False),
    "weight": replace(_SIZE, required=False),
    "opening_wap": replace(_PRICE, required=False),
    "stale": Column("truth", required=False, gaps=True),
    "halted": Column("truth", required=False, gaps=True),
    "row_id": Column("text", required=False),
    "conversion": Column("text", required=False),
    **origin.COLUMNS,
}
MEASURED = tuple(name for name, column in LAYOUT.items() if column.kind == "number")
