"""Reading a desk's orders, and the fills that it reports for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from tapereader.errors import InputError
from tapereader.io.tabular.chunks import as_paths
from tapereader.io.tabular.columns import Column, Layout
from tapereader.io.tabular.dates import Calendar, read_days
from tapereader.io.tabular.frames import Data
from tapereader.io.tabular.ids import id_text, typed_ids
from tapereader.io.tabular.small_tables import SmallTable, read_small_table

MOC, MARKET = "moc", "market"
MOST_SHARES = 10**9
MOST_ORDERS_A_DAY = 50_000
# A cross can print well after 16:00, and a desk may have traded earlier in the day.
_DAY_IN_SECONDS = 24 * 3600

_SHARES = Column("whole", low=-MOST_SHARES, high=MOST_SHARES)
_DATE = Column("day", required=False)
_ORDER_LAYOUT = {
    "symbol": Column("id"),
    "shares": _SHARES,
    "side": Column("text", required=False),
    "order_id": Column("id", required=False, gaps=True),
    "date": _DATE,
    "max_share": Column("number", required=False, gaps=True, low=0, high=1),
}
_FILL_LAYOUT = {
    "fill_id": Column("id"),
    "order_id": Column("id"),
    "seconds_in_bucket": Column("number", low=-_DAY_IN_SECONDS, high=_DAY_IN_SECONDS),
    "kind": Column("choice", choices=(MARKET, MOC)),
    "shares": _SHARES,
    "price": Column("number", gaps=True, low=0, empty=(0,)),
    "date": _DATE,
}
_OTHER_NAMES = {
    "symbol": ("stock_id", "ticker", "stock"),
    "shares": ("quantity", "qty", "order_qty"),
    "side": ("buy_sell", "b_s", "action", "direction"),
    "date": ("date_id", "trade_date", "day"),
    "order_id": ("order", "cl_ord_id"),
}
_ORDER_NAMES = _OTHER_NAMES | {"order_id": (*_OTHER_NAMES["order_id"], "id")}
# The numbers are FIX's codes for the side, and a sign.
_BUYS = ("buy", "b", "cover", "buy to cover", "buy cover", "bc", "btc", "1")
_SELLS = ("sell", "s", "short", "sell short", "short sell", "ss", "sell long", "sl", "2", "5", "-1")
_IS_BUY = dict.fromkeys(_BUYS, True) | dict.fromkeys(_SELLS, False)


@dataclass(frozen=True)
class DeskTable:
    """Checked `rows`, in their source's order. Without a `calendar`, every `day` is null."""

    rows: pl.DataFrame
    calendar: Calendar | None
    source: SmallTable

    def refuse(self, is_bad: pl.Series, cause: str) -> None:
        """Name the first bad row, if any is. `cause` may quote that row's cells, as {symbol}."""
        if is_bad.any():
            row = int(is_bad.arg_true()[0])
            cells = self.rows.row(row, named=True)
            raise InputError(f"{self.source.where(row)}: {cause.format_map(cells)}")

    def require_days_like(self, calendar: Calendar) -> None:
        if self.calendar:
            calendar.require_like(self.calendar, self.source.name)


def read_orders(data: Data, max_share: float, may_be_empty: bool = False) -> DeskTable:
    """Rows of `order_id`, `day`, `symbol`, `is_buy`, `shares` and `max_share`.

    Ids are null where the source has none.

    >>> orders = {"Ticker": ["A", "B"], "Side": ["B", "SHORT"], "Qty": ["1,200", "-50"]}
    >>> read_orders(orders, 0.1).rows.select("symbol", "is_buy", "shares").rows()
    [('A', True, 1200), ('B', False, 50)]
    """
    source = _read(data, _ORDER_LAYOUT, _ORDER_NAMES, may_be_empty)
    calendar, days = _days(source)
    rows = pl.DataFrame(
        {
            "order_id": _order_ids(source, data),
            "day": days,
            "symbol": source.rows["symbol"],
            "is_buy": _sides(source),
            "shares": source.rows["shares"].abs(),
            "max_share": _cells(source, "max_share", pl.Float64).fill_nan(None),
        }
    )
    orders = DeskTable(
        rows.with_columns(pl.col("max_share").fill_null(max_share)), calendar, source
    )
    if rows["order_id"].is_not_null().any():
        orders.refuse(rows["order_id"].is_null(), "order_id is empty, and other orders have one.")
        is_again = ~rows.select(pl.struct("day", "order_id").is_first_distinct()).to_series()
        orders.refuse(is_again, "an earlier order of that day has the order_id {order_id} too.")
    check_order_count(max(days.value_counts()["count"], default=0), source.name)
    return orders


def check_order_count(orders: int, source: str) -> None:
    if orders > MOST_ORDERS_A_DAY:
        raise InputError(
            f"{source} has {orders:,} orders for one day; the limit is {MOST_ORDERS_A_DAY:,}."
        )


def read_fills(data: Data, may_be_empty: bool = False) -> DeskTable:
    """Rows of `fill_id`, `order_id`, `day`, `second`, `is_moc`, `shares` and `price`."""
    source = _read(data, _FILL_LAYOUT, _OTHER_NAMES, may_be_empty)
    calendar, days = _days(source)
    rows = source.rows.select(
        "fill_id",
        "order_id",
        day=days,
        second="seconds_in_bucket",
        is_moc=pl.col("kind") == _FILL_LAYOUT["kind"].choices.index(MOC),
        shares=pl.col("shares").abs(),
        price=pl.col("price").fill_nan(None),
    )
    fills = DeskTable(rows, calendar, source)
    fills.refuse(rows["price"].is_null() & (rows["shares"] > 0), "{shares} shares have no price.")
    return fills


def _read(
    data: Data, layout: Layout, other_names: Mapping[str, Sequence[str]], may_be_empty: bool
) -> SmallTable:
    # An empty list, as a message may hold, has no row to name its columns.
    if isinstance(data, list | pl.DataFrame) and not len(data):
        data = pl.DataFrame(schema=dict.fromkeys(layout, pl.String))
    return read_small_table(data, layout, other_names, may_be_empty)


def _cells(source: SmallTable, name: str, dtype: type[pl.DataType]) -> pl.Series:
    """An optional column, which is empty if the source lacks it."""
    if name in source.rows:
        return source.rows[name]
    return pl.repeat(None, len(source.rows), dtype=dtype, eager=True)


def _days(source: SmallTable) -> tuple[Calendar | None, pl.Series]:
    written = _cells(source, "date", pl.Int64)
    if written.is_null().all():
        return None, written.cast(pl.Int64).alias("day")
    # Errors quote a date, so its first row will do.
    first_rows = {value: row for row, value in reversed(list(enumerate(written)))}
    calendar, days = read_days(first_rows, lambda value: f"{source.where(first_rows[value])}: date")
    return calendar, written.replace_strict(days, return_dtype=pl.Int64).alias("day")


def _order_ids(source: SmallTable, data: Data) -> pl.Series:
    """As integers if they all are, unless a frame gave them as text: children must join with it."""
    ids = _cells(source, "order_id", pl.String)
    given = (part.cells("order_id") for part in source.sections if "order_id" in part.places)
    is_text = not as_paths(data) and any(cells.dtype == pl.String for cells in given)
    return ids if is_text else typed_ids(ids)


def _sides(source: SmallTable) -> pl.Series:
    """Whether each order buys, by its side or else by its sign."""
    shares, written = source.rows["shares"], id_text(_cells(source, "side", pl.String))
    words = written.str.to_lowercase().str.replace_all(r"([a-z])[\s_-]+", "$1 ")
    stated = words.replace_strict(_IS_BUY, default=None, return_dtype=pl.Boolean)
    table = DeskTable(pl.DataFrame({"side": written, "shares": shares}), None, source)
    table.refuse(stated.is_null() & words.is_not_null(), 'side is "{side}", not buy or sell.')
    table.refuse(stated & (shares < 0), 'side is "{side}", but shares is {shares}, as for a sale.')
    # Without a negative number, nothing shows that the shares are signed, and these may be sales.
    if not (shares < 0).any():
        if len(shares) and "side" not in source.rows:
            raise InputError(f"{source.name} has no column side, and no negative shares to sell.")
        table.refuse(stated.is_null() & (shares > 0), "side is empty.")
    return stated.fill_null(shares >= 0)
