"""What child orders cost, and the usual rule's children, in plain pandas."""

import pandas as pd

STOCK_DAY = ["stock_id", "date_id"]
KEY = [*STOCK_DAY, "seconds_in_bucket"]


def crosses(rows):
    """Each stock's days, with the close in dollars and the cross in shares."""
    days = rows.groupby(STOCK_DAY)[["cross_price", "cross_size", "opening_wap"]].first()
    days["close"] = days.cross_price * days.opening_wap
    days["cross_shares"] = days.cross_size / days.close
    return days[["close", "cross_shares"]].dropna().reset_index()


def of_last_crosses(rows, quantile, fewest=1):
    """`crosses`, with that quantile of the stock's 20 crosses before the day as `usual`."""
    days = crosses(rows)
    days["usual"] = days.groupby("stock_id").cross_shares.transform(
        lambda shares: shares.shift().rolling(20, min_periods=fewest).quantile(quantile)
    )
    return days


def ladder_price(shares, quote, worse, quoted_shares):
    """The mean price of shares that take one quoted size after another."""
    paid, left = 0.0, shares
    while left > 0:
        taken = min(left, quoted_shares)
        paid, left, quote = paid + taken * quote, left - taken, quote + worse
    return paid / shares


def costs(rows, orders, children):
    """Each order with its `cost` and `arrival_cost` in dollars, its `value`, `moc` and `breach`.

    `orders` have `order_id`, `stock_id`, `date_id`, `side`, `shares` and one `max_share` a stock.
    """
    fills = children.merge(orders[["order_id", "date_id", "side"]]).merge(rows, on=KEY)
    fills["together"] = fills.groupby([*KEY, "side", "kind"]).shares.transform("sum")

    def price(fill):
        if fill.kind == "moc":
            return fill.cross_price * fill.opening_wap
        bid, ask = fill.bid_price * fill.opening_wap, fill.ask_price * fill.opening_wap
        if fill.side == "buy":
            return ladder_price(fill.together, ask, ask - bid, fill.ask_size / ask)
        return ladder_price(fill.together, bid, bid - ask, fill.bid_size / bid)

    fills["paid"] = fills.shares * [price(fill) for fill in fills.itertuples()]
    fills["moc"] = fills.shares.where(fills.kind == "moc", 0)
    done = fills.groupby(["order_id", "date_id"])[["paid", "moc"]].sum().reset_index()
    first = rows[rows.seconds_in_bucket == 0]
    first = first[STOCK_DAY].assign(mid=(first.bid_price + first.ask_price) / 2 * first.opening_wap)
    scored = orders.merge(done).merge(crosses(rows)).merge(first)
    sign = scored.side.map({"buy": 1, "sell": -1})
    scored["value"] = scored.shares * scored.close
    scored["cost"] = sign * (scored.paid - scored.value)
    scored["arrival_cost"] = sign * (scored.paid - scored.shares * scored.mid)
    in_cross = scored.groupby(STOCK_DAY).moc.transform("sum")
    scored["breach"] = in_cross > scored.max_share * scored.cross_shares
    return scored


def usual_children(rows, orders):
    """The usual rule's child orders, for one order a stock and day."""
    children, seconds = [], sorted(rows.seconds_in_bucket.unique())
    for order in orders.merge(of_last_crosses(rows, 0.1)).itertuples():
        moc = min(order.shares, int(order.max_share * order.usual))
        key, rest = (order.order_id, order.stock_id, order.date_id), order.shares - moc
        children.append((*key, 290, "moc", moc))
        for slices, second in enumerate(seconds):
            shares = rest * (slices + 1) // len(seconds) - rest * slices // len(seconds)
            children.append((*key, second, "market", shares))
    return pd.DataFrame(children, columns=["order_id", *KEY, "kind", "shares"]).query("shares > 0")
