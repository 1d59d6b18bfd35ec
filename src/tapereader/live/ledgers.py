"""A live session's orders and fills, by the day that they are for."""

from __future__ import annotations

import hashlib
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from tapereader.errors import DataWarning, InputError
from tapereader.execution.ledger import Entry, Fill, Ledger, Order, Undated, numbered
from tapereader.execution.orders import DeskTable, check_order_count
from tapereader.live.days import DAYS_AWAITED
from tapereader.live.journal import Journal
from tapereader.market.tickers import named

# Stands for the day of orders without a date, until the next instant says which day that is.
_NEXT = None


class Ledgers:
    """Each entry is recorded before it takes effect, and a refused message leaves none.

    `today` is the day of the last instant, and `is_trading` says that more of it is to come.
    """

    def __init__(self, journal: Journal | None) -> None:
        self._journal = journal
        recorded = journal.ledger_entries() if journal else {}
        self._by_day = {day: Ledger(entries) for day, entries in recorded.items()}
        self.today: int | None = None
        self.is_trading = False

    def __bool__(self) -> bool:
        return bool(self._by_day)

    def of(self, day: int | None) -> Ledger:
        return self._by_day.get(day) or Ledger()

    @property
    def waiting(self) -> Ledger:
        return self.of(_NEXT)

    @property
    def next_day(self) -> int | None:
        """The first day to come that has dated orders, if any has."""
        dated = (day for day in self._by_day if day is not _NEXT)
        return min((day for day in dated if self.today is None or day > self.today), default=None)

    def add(self, table: DeskTable) -> dict[str, Any]:
        """Count the orders `added`, `changed` and `repeated`, and name those too `late`."""
        counts, late = Counter[str](), list[str]()
        new: dict[int | None, list[Entry]] = {}
        for (day,), rows in table.rows.with_row_index().group_by("day", maintain_order=True):
            peers = self._peers(day)
            given = [Order(*row) for row in rows.drop("index", "day").rows()]
            orders = numbered(given, rows["index"], peers)
            marks = [_mark_of(table)] if day is _NEXT else []
            changes = [_change(order, peers) for order in orders]
            if set(changes) == {"repeated"} or self._was_for_another_day(marks, peers):
                counts["repeated"] += len(orders)
            elif day is not _NEXT and self.today is not None and day < self.today:
                late += [f"{order.key} ({order.symbol})" for order in orders]
            else:
                _check(orders, peers, table, rows["index"].to_list())
                counts.update(changes)
                new[day] = [*orders, *marks]
        for day, entries in new.items():
            self.enter(day, entries)
        if late:
            _warn(f"{table.source.name}: not planned, as its day is over: order {named(late)}.")
        return _counted(counts) | {"late": late}

    def fill(self, table: DeskTable, step: int) -> dict[str, Any]:
        """Count the fills `added`, `changed` and `repeated`. Instants are `step` seconds apart."""
        latest: dict[tuple[int | None, str], Fill] = {}
        likely_days = [self.today, _NEXT, self.next_day]
        for number, row in enumerate(table.rows.iter_rows(named=True)):
            days = [row["day"]] if table.calendar else likely_days
            days = [day for day in days if day in self._by_day]
            days = [day for day in days if row["order_id"] in self._by_day[day].places]
            if not days:
                where = table.source.where(number)
                raise InputError(f"{where}: no order of the day has the id {row['order_id']}.")
            second = int(row["second"] // step * step)
            fill = Fill(row["fill_id"], row["order_id"], second, row["is_moc"], row["shares"])
            latest[days[0], fill.fill_id] = fill
        counts, new = Counter[str](), defaultdict(list)
        for (day, fill_id), fill in latest.items():
            earlier = self._by_day[day].fills.get(fill_id)
            if earlier == fill:
                counts["repeated"] += 1
            else:
                counts["changed" if earlier else "added"] += 1
                new[day].append(fill)
        for day, fills in new.items():
            self.enter(day, fills)
        return _counted(counts)

    def enter(self, day: int | None, entries: Sequence[Entry]) -> None:
        if self._journal:
            self._journal.append_entries(day, entries)
        ledger = self._by_day.setdefault(day, Ledger())
        for entry in entries:
            ledger.enter(entry)

    def give_today_the_waiting(self) -> None:
        """After a kill halfway, doing this again changes nothing."""
        if _NEXT not in self._by_day:
            return
        waiting, today = self.waiting, self.of(self.today)
        clashing = {order.key for order in waiting.orders if today.clashes_with(order)}
        if clashing:
            _warn(f"not planned, as a dated order has its id: order {named(sorted(clashing))}.")
        orders = [order for order in waiting.versions if order.key not in clashing]
        fills = [fill for fill in waiting.fills.values() if fill.order_id not in clashing]
        self.enter(self.today, [*orders, *fills, *waiting.undated])
        self._forget(_NEXT)

    def forget_long_before(self, today: int) -> None:
        earlier = sorted(day for day in self._by_day if day is not _NEXT and day < today)
        for day in earlier[:-DAYS_AWAITED]:
            self._forget(day)

    def _forget(self, day: int | None) -> None:
        if self._journal:
            self._journal.remove_entries(day)
        del self._by_day[day]

    def _peers(self, day: int | None) -> list[Ledger]:
        """The ledgers that orders for that day are likely to join."""
        if day is not _NEXT:
            return [self.of(day)]
        likely_day = self.today if self.is_trading else self.next_day
        return [self.of(day) for day in dict.fromkeys([likely_day, _NEXT])]

    def _was_for_another_day(self, marks: list[Undated], peers: list[Ledger]) -> bool:
        """A restart reads the same file of orders again, which must not trade them twice."""
        others = [ledger for ledger in self._by_day.values() if ledger not in peers]
        is_old = any(mark in ledger.undated for mark in marks for ledger in others)
        if is_old:
            _warn("these orders were for an earlier day. To trade them again, give them a date.")
        return is_old


def _mark_of(table: DeskTable) -> Undated:
    text = table.rows.drop("max_share").write_csv()
    return Undated(hashlib.sha256(text.encode()).hexdigest())


def _change(order: Order, peers: list[Ledger]) -> str:
    if any(order in ledger.versions for ledger in peers):
        return "repeated"
    return "changed" if any(order.key in ledger.places for ledger in peers) else "added"


def _check(orders: list[Order], peers: list[Ledger], table: DeskTable, rows: list[int]) -> None:
    keys = {order.key for order in orders}.union(*(ledger.places for ledger in peers))
    check_order_count(len(keys), "the session")
    clashing = [
        f"{table.source.where(row)}: order {order.key}"
        for row, order in zip(rows, orders, strict=True)
        if any(ledger.clashes_with(order) for ledger in peers)
    ]
    if clashing:
        raise InputError(
            f"{clashing[0]} came before, for another stock or side. Give this one a new order_id, "
            "or its date."
        )


def _counted(counts: Counter[str]) -> dict[str, Any]:
    return {name: counts[name] for name in ("added", "changed", "repeated")}


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=4)
