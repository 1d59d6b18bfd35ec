"""Running the planner and the rules that it is compared with over a batch of recorded days."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from tapereader.auction.forecasts import Forecasts
from tapereader.auction.model import AuctionModel
from tapereader.auction.plan.costs import even_slices, nearest_quotes, value_at_quotes
from tapereader.execution.market import NO_ROW, Outlook, Quotes
from tapereader.execution.planner import Planner
from tapereader.execution.sharing import OrderSet
from tapereader.market.spec import AuctionSpec
from tapereader.tables import SnapshotBlock
from tapereader.tables.snapshot_block import packed_key

PLAN, USUAL, ALL_IN_CROSS, EVEN = "plan", "usual_rule", "all_in_cross", "even_slices"
# The plan's shares in the cross with the usual rule's slices, which splits the saving in two.
SIZE_ONLY = "size_only"


class Replayed(NamedTuple):
    """`orders` are as given, with what became of each. `children` name them by their `place`."""

    orders: pl.DataFrame
    children: pl.DataFrame


@dataclass(frozen=True)
class _Day:
    """What the planner did. `market` and `can_trade` have a row for each instant."""

    moc: np.ndarray
    market: np.ndarray
    can_trade: np.ndarray
    likely_cross: np.ndarray
    low_cross: np.ndarray
    fallbacks: np.ndarray


def replay_batch(
    sized: Forecasts,
    spec: AuctionSpec,
    known_stocks: Collection[str],
    timing: AuctionModel | None,
    orders: pl.DataFrame,
    risk: float,
) -> Replayed:
    """All of the days move through their instants together, as no order affects another day."""
    block = sized.block
    orders = orders.filter(pl.col("day").is_in(np.unique(block.day).tolist()))
    day, stock = orders["day"].to_numpy(), orders["stock"].to_numpy()
    order_set = order_set_of(orders)
    # The clock is the model's: where the table ends is not known at its earlier instants.
    seconds = np.arange(0, max(spec.last_second, block.second.max()) + 1, spec.step)
    rows = _rows_at(block, day, seconds, stock)
    quotes = Quotes.of(block, sized.quality).of_rows(rows)
    is_known = np.array([name in known_stocks for name in block.stock_names])[block.stock]
    outlook = Outlook.of(sized, timing.forecasts(block) if timing else None, risk, is_known)
    cross_second = orders["cross_second"].to_numpy()
    is_open = _is_open(block, day, seconds, spec)

    planner = Planner(order_set, spec, cross_second)
    done = _planned(planner, order_set, seconds, is_open, quotes, outlook.of_rows(rows))
    # The rules slice over the plan's own instants, and go past them only if a halt leaves none.
    in_hours = done.can_trade & (seconds <= spec.last_second)[:, None]
    in_hours |= done.can_trade & ~in_hours.any(axis=0)
    priced = nearest_quotes(quotes)
    # Where no earlier cross is known, these shares leave about as much outside as the decile does.
    matched = priced.matched_shares[np.searchsorted(seconds, cross_second), np.arange(len(orders))]
    usual_cross = orders["usual_cross"].fill_null(pl.Series(matched)).to_numpy()
    facts = _facts(order_set, done, in_hours, priced, usual_cross)
    facts["has_rows"] = (rows != NO_ROW).any(axis=0)
    children = _children(done, orders["place"].to_numpy(), seconds, cross_second)
    return Replayed(orders.hstack(pl.DataFrame(facts, nan_to_null=True)), children)


def order_set_of(orders: pl.DataFrame) -> OrderSet:
    """From a frame of orders that have a `day` and a `stock`."""
    stock_day = orders.select(pl.struct("day", "stock").rank("dense").cast(pl.Int64)).to_series()
    columns = (stock_day, orders["is_buy"], orders["shares"], orders["max_share"])
    return OrderSet(*(column.to_numpy() for column in columns))


def _rows_at(
    block: SnapshotBlock, day: np.ndarray, seconds: np.ndarray, stock: np.ndarray
) -> np.ndarray:
    """For each second and order, the block's row of the order's stock, or `NO_ROW`."""
    keys = packed_key(block.day, block.second, block.stock)
    wanted = packed_key(np.tile(day, (len(seconds), 1)), seconds[:, None], stock)
    found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[found] == wanted, found, NO_ROW)


def _is_open(
    block: SnapshotBlock, day: np.ndarray, seconds: np.ndarray, spec: AuctionSpec
) -> np.ndarray:
    """For each second and order, whether the planner is called, as a live session would call it.

    Where a day's rows end early, it goes on without them, so that the orders are finished.
    """
    is_open = np.zeros((len(seconds), len(day)), bool)
    for rows in block.day_spans():
        recorded = block.second[rows]
        is_beyond = (seconds > recorded[-1]) & (seconds <= spec.last_second)
        is_open[:, day == block.day[rows.start]] = (np.isin(seconds, recorded) | is_beyond)[:, None]
    return is_open


def _planned(
    planner: Planner,
    orders: OrderSet,
    seconds: np.ndarray,
    is_open: np.ndarray,
    quotes: Quotes,
    outlook: Outlook,
) -> _Day:
    moc, fallbacks = np.zeros((2, len(orders)), np.int64)
    likely, low = np.full((2, len(orders)), np.nan)
    market, can_trade = np.zeros(is_open.shape, np.int64), np.zeros(is_open.shape, bool)
    left = orders.shares.copy()
    for instant, second in enumerate(seconds.tolist()):
        planner.watch(quotes[instant])
        to_plan = np.where(is_open[instant], left, 0)
        step = planner.step(second, quotes[instant], outlook[instant], to_plan, moc)
        moc += step.moc
        left -= step.moc + step.market
        market[instant], can_trade[instant] = step.market, planner.can_trade & is_open[instant]
        fallbacks |= step.fallbacks
        is_due = second == planner.cross_second
        likely[is_due], low[is_due] = step.likely_cross[is_due], step.low_cross[is_due]
    return _Day(moc, market, can_trade, likely, low, fallbacks)


def _facts(
    orders: OrderSet, done: _Day, can_trade: np.ndarray, priced: Quotes, usual_cross: np.ndarray
) -> dict[str, np.ndarray]:
    """For each order and rule: its shares in the cross, and the dollars traded at the quotes."""
    nothing = np.zeros(len(orders), np.int64)
    sent_to_cross = {
        USUAL: orders.within_caps(usual_cross, orders.shares, nothing),
        ALL_IN_CROSS: orders.shares,
        EVEN: nothing,
        SIZE_ONLY: done.moc,
    }
    facts = {
        "fallbacks": done.fallbacks,
        "likely_cross": done.likely_cross,
        "low_cross": done.low_cross,
        "arrival": priced.mid[0],
        "market_shares": done.market.sum(axis=0),
        f"{PLAN}_moc": done.moc,
        f"{PLAN}_traded": value_at_quotes(orders, priced, done.market),
    }
    for rule, moc in sent_to_cross.items():
        slices = even_slices(orders.shares - moc, can_trade)
        facts |= {f"{rule}_moc": moc, f"{rule}_traded": value_at_quotes(orders, priced, slices)}
    return facts


def _children(
    done: _Day, places: np.ndarray, seconds: np.ndarray, cross_second: np.ndarray
) -> pl.DataFrame:
    to_cross = np.flatnonzero(done.moc)
    instant, to_market = np.nonzero(done.market)
    return pl.DataFrame(
        {
            "place": places[np.concatenate([to_cross, to_market])],
            "seconds_in_bucket": np.concatenate([cross_second[to_cross], seconds[instant]]),
            "is_moc": np.repeat([True, False], [len(to_cross), len(to_market)]),
            "shares": np.concatenate([done.moc[to_cross], done.market[instant, to_market]]),
        }
    )
