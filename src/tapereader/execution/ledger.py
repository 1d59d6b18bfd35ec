"""A day's orders in a live session, and how much of each is done."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter

import numpy as np
from msgspec import Struct
from msgspec.structs import replace


class Order(Struct, frozen=True, tag=True):
    order_id: int | str | None
    symbol: str
    is_buy: bool
    shares: int
    max_share: float

    @property
    def key(self) -> str:
        """The id as fills give it."""
        return str(self.order_id)


class Fill(Struct, frozen=True, tag=True):
    """`second` is that of the instant in which it fell."""

    fill_id: str
    order_id: str
    second: int
    is_moc: bool
    shares: int


class Sent(Struct, frozen=True, tag=True):
    """The planner's step at one instant. Each list has an entry for each order of that time."""

    second: int
    moc: list[int]
    market: list[int]
    expected_in_cross: list[int]
    fallbacks: list[int]


class Undated(Struct, frozen=True, tag=True):
    """Marks that a list of orders without dates, with this digest, was taken for the day."""

    digest: str


Entry = Order | Fill | Sent | Undated
# A child order, as its order's place, whether it is for the cross, and its second.
_Child = tuple[int, bool, int]


class Ledger:
    """Made by its entries alone, so that entering them again restores it.

    A child order counts as done in full, until fills for it say otherwise. That errs towards
    sending too little, never too much.
    """

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.orders: list[Order] = []
        self.places: dict[str, int] = {}
        self.fills: dict[str, Fill] = {}
        # Every version of every order, so that an old message sent again undoes no change.
        self.versions: dict[Order, None] = {}
        self.undated: list[Undated] = []
        self.last_sent: Sent | None = None
        self._done = np.zeros((2, 0), np.int64)  # at the quotes, and in the cross
        self._sent: dict[tuple[bool, int], np.ndarray] = {}
        self._moc_second: int | None = None
        self._child_of: dict[str, _Child | None] = {}
        self._fills_of: Counter[_Child] = Counter()
        for entry in entries:
            self.enter(entry)

    @property
    def traded(self) -> np.ndarray:
        return self._done[0, : len(self.orders)]

    @property
    def in_cross(self) -> np.ndarray:
        return self._done[1, : len(self.orders)]

    def clashes_with(self, order: Order) -> bool:
        """Whether its id is taken by an order of another stock or side, which it cannot change."""
        known = self.orders[self.places[order.key]] if order.key in self.places else order
        return (known.symbol, known.is_buy) != (order.symbol, order.is_buy)

    def enter(self, entry: Entry) -> None:
        if isinstance(entry, Order):
            self._enter_order(entry)
        elif isinstance(entry, Fill):
            self._enter_fill(entry)
        elif isinstance(entry, Sent):
            self._enter_sent(entry)
        else:
            self.undated.append(entry)

    def _enter_order(self, order: Order) -> None:
        if order in self.versions:
            return
        self.versions[order] = None
        if order.key in self.places:
            self.orders[self.places[order.key]] = order
            return
        self.places[order.key] = len(self.orders)
        self.orders.append(order)
        if len(self.orders) > self._done.shape[1]:
            self._done = np.pad(self._done, ((0, 0), (0, len(self.orders))))

    def _enter_sent(self, sent: Sent) -> None:
        for is_moc, shares in ((False, np.array(sent.market)), (True, np.array(sent.moc))):
            if shares.any():
                self._sent[is_moc, sent.second] = shares
                self._done[int(is_moc), : len(shares)] += shares
        if (True, sent.second) in self._sent:
            self._moc_second = sent.second
        self.last_sent = sent

    def _enter_fill(self, fill: Fill) -> None:
        earlier = self.fills.get(fill.fill_id)
        if earlier:
            self._count(earlier, -1)
        # A fill that came before a child was sent is not of that child, however it is corrected.
        if earlier is None or replace(earlier, shares=fill.shares) != fill:
            self._child_of[fill.fill_id] = self._child_answered(fill)
        self.fills[fill.fill_id] = fill
        self._count(fill, +1)

    def _child_answered(self, fill: Fill) -> _Child | None:
        """That of its instant. The cross prints long after its child was sent."""
        place, second = self.places[fill.order_id], fill.second
        if fill.is_moc and self._moc_second is not None:
            second = min(second, self._moc_second)
        is_sent = place < len(self._sent.get((fill.is_moc, second), ()))
        return (place, fill.is_moc, second) if is_sent else None

    def _count(self, fill: Fill, sign: int) -> None:
        """Add a fill to what is done, or take it away. A child counts only while it has none."""
        place, child = self.places[fill.order_id], self._child_of[fill.fill_id]
        shares = fill.shares
        if child:
            had_fills = self._fills_of[child] > 0
            self._fills_of[child] += sign
            if had_fills != (self._fills_of[child] > 0):
                shares -= self._sent[child[1:]][place]
        self._done[int(fill.is_moc), place] += sign * shares


def numbered(
    orders: Sequence[Order], rows: Iterable[int], ledgers: Iterable[Ledger]
) -> list[Order]:
    """Orders without ids, given those that the same orders have in `ledgers`.

    A new one is numbered by its row, from 1, unless a higher number has been given out.

    >>> first = Order(None, "AAPL", True, 100, 0.1)
    >>> known = Ledger(numbered([first], [0], []))
    >>> again = numbered([replace(first, shares=5), first, first], [0, 1, 6], [known])
    >>> [order.order_id for order in again]
    [2, 1, 7]
    """
    if orders[0].order_id is not None:
        return list(orders)
    known = [order for ledger in ledgers for order in ledger.versions]
    terms = attrgetter("symbol", "is_buy", "shares")
    ids_by_terms = defaultdict(list)
    for order_id, own in reversed(dict.fromkeys((old.order_id, terms(old)) for old in known)):
        ids_by_terms[own].append(order_id)
    highest = max((int(old.key) for old in known if old.key.isdecimal()), default=0)
    with_ids = []
    for order, row in zip(orders, rows, strict=True):
        if ids_by_terms[terms(order)]:
            order_id = ids_by_terms[terms(order)].pop()
        else:
            order_id = highest = max(row, highest) + 1
        with_ids.append(replace(order, order_id=order_id))
    return with_ids
