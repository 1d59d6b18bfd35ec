"""The planner at work on a live day's orders, an instant at a time."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tapereader.execution.ledger import Ledger, Sent
from tapereader.execution.market import NO_ROW, Outlook, Quotes
from tapereader.execution.orders import MARKET, MOC
from tapereader.execution.planner import Planner, fallback_note
from tapereader.execution.sharing import OrderSet
from tapereader.market.spec import AuctionSpec
from tapereader.market.tickers import Spellings
from tapereader.tables import Day, SnapshotBlock


class Seen(NamedTuple):
    """An instant's rows, and the quality of each."""

    block: SnapshotBlock
    quality: np.ndarray


class DayPlan:
    """A ledger's orders, matched with the stocks of the day's instants, to which `seen` grows.

    It holds nothing that cannot be worked out again from those two, so it is never recorded.
    """

    def __init__(
        self, ledger: Ledger, seen: list[Seen], spec: AuctionSpec, cross_second: int
    ) -> None:
        self._ledger, self._seen, self._versions = ledger, seen, len(ledger.versions)
        self.cross_second = cross_second
        self._stock_ids: dict[str, int | str] = {}
        for block, _ in seen:
            if self._has_new_stock(block):
                self._stock_ids |= zip(block.stock_names, block.stocks.to_list(), strict=True)
        orders, spellings = ledger.orders, Spellings(self._stock_ids)
        self._names = [spellings.find(order.symbol) for order in orders]
        codes = {name: code for code, name in enumerate(dict.fromkeys(self._names))}
        self._awaits_a_stock = None in codes
        self._orders = OrderSet(
            np.array([codes[name] for name in self._names]),
            np.array([order.is_buy for order in orders]),
            np.array([order.shares for order in orders]),
            np.array([order.max_share for order in orders]),
        )
        self._planner, self._watched = Planner(self._orders, spec, cross_second), 0
        self._last_rows: tuple[list[str], np.ndarray] | None = None

    def is_for(self, ledger: Ledger, seen: list[Seen]) -> bool:
        """Whether it still fits: no order has changed, and none may have found its stock."""
        if ledger is not self._ledger or seen is not self._seen:
            return False
        may_be_found = self._awaits_a_stock and self._has_new_stock(seen[-1].block)
        return len(ledger.versions) == self._versions and not may_be_found

    def step(self, outlook: Outlook) -> Sent:
        """For the last instant, of whose rows the `outlook` is."""
        for block, quality in self._seen[self._watched :]:
            self._quotes = Quotes.of(block, quality).of_rows(self._rows_in(block))
            self._planner.watch(self._quotes)
        self._watched, block = len(self._seen), self._seen[-1].block
        second, own_outlook = int(block.second[0]), outlook.of_rows(self._rows_in(block))
        in_cross = self._ledger.in_cross
        left = np.maximum(self._orders.shares - self._ledger.traded - in_cross, 0)
        step = self._planner.step(second, self._quotes, own_outlook, left, in_cross)
        columns = (step.moc, step.market, step.expected_in_cross, step.fallbacks)
        return Sent(second, *(column.tolist() for column in columns))

    def children(self, sent: Sent, date_id: Day) -> list[dict[str, Any]]:
        return [
            {
                "order_id": order.order_id,
                "stock_id": self._stock_ids[name] if name else order.symbol,
                "date_id": date_id,
                "seconds_in_bucket": sent.second,
                "kind": kind,
                "shares": shares,
            }
            for kind, by_order in ((MOC, sent.moc), (MARKET, sent.market))
            for shares, order, name in zip(by_order, self._ledger.orders, self._names, strict=False)
            if shares
        ]

    def _has_new_stock(self, block: SnapshotBlock) -> bool:
        return not self._stock_ids.keys() >= set(block.stock_names)

    def _rows_in(self, block: SnapshotBlock) -> np.ndarray:
        """Each order's row. Most instants bring the same stocks as the last."""
        if self._last_rows is None or self._last_rows[0] != block.stock_names:
            places: dict[str | None, int] = {
                name: row for row, name in enumerate(block.stock_names)
            }
            rows = np.array([places.get(name, NO_ROW) for name in self._names])
            self._last_rows = block.stock_names, rows
        return self._last_rows[1]


def progress_of(ledger: Ledger, is_fixed: bool) -> pl.DataFrame:
    """How far each order has come. `is_fixed` says that the cross takes no more."""
    orders, sent = ledger.orders, ledger.last_sent
    shares = np.array([order.shares for order in orders], np.int64)
    expected, fallbacks = np.zeros((2, len(orders)), np.int64)
    if sent:
        expected[: len(sent.moc)], fallbacks[: len(sent.moc)] = (
            sent.expected_in_cross,
            sent.fallbacks,
        )
    return pl.DataFrame(
        {
            "order_id": pl.Series([order.key for order in orders], dtype=pl.String),
            "symbol": pl.Series([order.symbol for order in orders], dtype=pl.String),
            "side": pl.Series(
                ["buy" if order.is_buy else "sell" for order in orders], dtype=pl.String
            ),
            "shares": shares,
            "traded": ledger.traded.copy(),
            "in_cross": ledger.in_cross.copy(),
            "expected_in_cross": ledger.in_cross.copy() if is_fixed else expected,
            "is_fixed": np.full(len(orders), is_fixed),
            "left": shares - ledger.traded - ledger.in_cross,
            "note": pl.Series(list(map(fallback_note, fallbacks.tolist())), dtype=pl.String),
        }
    )
