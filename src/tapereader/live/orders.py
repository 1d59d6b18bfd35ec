"""A live session's orders, planned at each instant by the planner that replays use."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.execution.day_plan import DayPlan, progress_of
from tapereader.execution.ledger import Ledger, Sent
from tapereader.execution.market import Outlook, model_roles, require_dollars
from tapereader.execution.orders import DeskTable, read_fills, read_orders
from tapereader.execution.planner import Limits, cross_second_of, fallback_note
from tapereader.live.journal import Journal
from tapereader.live.ledgers import Ledgers
from tapereader.live.model_session import ModelSession
from tapereader.tables import Data, SnapshotBlock
from tapereader.tables.cutoff import delay_of

# An answer has these beside the models' names.
_ANSWER_KEYS = ("orders", "order_notes")

_Taker = Callable[[Ledgers, DeskTable], dict[str, Any]]


class LiveOrders:
    """What `session.orders` gives.

    `delay` is how long after its second an instant is cut. None takes the size model's.
    """

    def __init__(self, limits: Limits) -> None:
        self.limits, self.is_used = limits, False
        self.delay: float | None = None
        self._models: Mapping[str, ModelSession] = {}
        self._ledgers = Ledgers(None)
        self._plan: DayPlan | None = None
        self._now: SnapshotBlock | None = None
        # What came before the first instant, which a state folder may yet have to take.
        self._early: list[tuple[_Taker, DeskTable]] = []

    def add(self, orders: Data) -> dict[str, Any]:
        """Add or change orders, which are as in `plan_orders`, and say how many were new.

        Those without a date are for the day of the next instant.
        """
        table = read_orders(orders, self.limits.max_share, may_be_empty=True)
        return self._take(Ledgers.add, table)

    def fill(self, fills: Data) -> dict[str, Any]:
        """Correct what is done by the desk's fills, and say how many were new."""
        step = self._size.current.spec.step
        return self._take(partial(Ledgers.fill, step=step), read_fills(fills, may_be_empty=True))

    @property
    def children(self) -> list[dict[str, Any]]:
        """The last instant's child orders, as the rows of `plan_orders`."""
        return self._children(dates_as_text=False)

    @property
    def notes(self) -> list[dict[str, Any]]:
        """The `order_id` and `note` of each order that fell back on a rule at the last instant."""
        by_order = self._sent.fallbacks if self._sent else []
        return [
            {"order_id": order.order_id, "note": fallback_note(fallbacks)}
            for order, fallbacks in zip(self._today.orders, by_order, strict=False)
            if fallbacks
        ]

    def answer(self) -> dict[str, Any]:
        """What the answer to an instant adds, in JSON's own types."""
        if not self.is_used:
            return {}
        return {"orders": self._children(dates_as_text=True), "order_notes": self.notes}

    def progress(self) -> pl.DataFrame:
        """A row for each order of the day. After the close, those of the next day if it has any."""
        ledgers = self._ledgers
        coming = ledgers.waiting.orders
        if ledgers.is_trading:
            new = Ledger(order for order in coming if order.key not in self._today.places)
            is_fixed = self.is_used and self._second >= self._cross_second()
            return pl.concat([progress_of(ledger, is_fixed) for ledger in (self._today, new)])
        if coming:
            return progress_of(ledgers.waiting, is_fixed=False)
        if self._today.orders:
            return progress_of(self._today, is_fixed=True)
        return progress_of(ledgers.of(ledgers.next_day), is_fixed=False)

    def run_with(self, models: Mapping[str, ModelSession], journal: Journal | None) -> None:
        """Plan by these models, from where the last process to use the journal stopped."""
        ledgers, seen = Ledgers(journal), next(iter(models.values())).seen
        if seen:
            _move(ledgers, seen[-1].block, models)
        for take, table in self._early:
            take(ledgers, table)
        self._models, self._ledgers, self._plan = models, ledgers, None
        self._now, self._early = seen[-1].block if seen else None, []
        self.is_used |= bool(ledgers)

    def check(self, instant: SnapshotBlock) -> None:
        """Refuse an instant on which its day's orders could not be planned."""
        has_orders = self._ledgers.waiting.orders or self._ledgers.of(int(instant.day[0])).orders
        if has_orders and (instant.numbers("wap") > 0).any():
            require_dollars(instant.cells.columns, instant.name)

    def follow(self, instant: SnapshotBlock) -> None:
        """Plan the instant that the models have just forecast, unless that is done already."""
        ledgers, day, second = self._ledgers, int(instant.day[0]), int(instant.second[0])
        is_new_day, is_new_second = day != ledgers.today, second != self._second
        self._now, self._early = instant, []
        _move(ledgers, instant, self._models)
        if is_new_day:
            ledgers.forget_long_before(day)
        # An instant that comes again may be yesterday's last, which is not what orders wait for.
        if is_new_day or is_new_second:
            ledgers.give_today_the_waiting()
        if self._today.orders and not self._sent:
            size, timing = self._size_and_timing()
            known = size.current.stocks
            is_known = np.array([name in known for name in instant.stock_names])
            moves = timing.last if timing else None
            plan = self._day_plan()
            risk = self.limits.risk if second == plan.cross_second else None
            ledgers.enter(day, [plan.step(Outlook.of(size.last, moves, risk, is_known))])

    def _take(self, take: _Taker, table: DeskTable) -> dict[str, Any]:
        table.require_days_like(self._size.current.calendar)
        counts = take(self._ledgers, table)
        self.is_used = True
        if self._now is None:
            self._early.append((take, table))
        return counts

    def _children(self, dates_as_text: bool) -> list[dict[str, Any]]:
        sent = self._sent
        if not (sent and self._now):
            return []
        date_id = self._now.calendar.written(pl.Series(self._now.day[:1]))[0]
        if dates_as_text and isinstance(date_id, date):
            date_id = str(date_id)
        return self._day_plan().children(sent, date_id)

    def _size_and_timing(self) -> tuple[ModelSession, ModelSession | None]:
        clashing = [name for name in _ANSWER_KEYS if name in self._models]
        if clashing:
            raise InputError(f'a model is named "{clashing[0]}", which answers need. Rename it.')
        targets = {name: model.given.target for name, model in self._models.items()}
        sizing, timing = model_roles(targets)
        return self._models[sizing], None if timing is None else self._models[timing]

    @property
    def _size(self) -> ModelSession:
        return self._size_and_timing()[0]

    @property
    def _today(self) -> Ledger:
        return self._ledgers.of(self._ledgers.today) if self._now else Ledger()

    @property
    def _second(self) -> int:
        return int(self._now.second[0]) if self._now else -1

    @property
    def _sent(self) -> Sent | None:
        """What was planned at the last instant, if anything was."""
        sent = self._today.last_sent
        return sent if sent and sent.second == self._second else None

    def _cross_second(self) -> int:
        assert self._now
        model = self._size.current
        delay = delay_of(model.origin) if self.delay is None else self.delay
        return cross_second_of(model.spec, self._now.calendar, int(self._now.day[0]), delay)

    def _day_plan(self) -> DayPlan:
        ledger, size = self._today, self._size
        if self._plan is None or not self._plan.is_for(ledger, size.seen):
            self._plan = DayPlan(ledger, size.seen, size.current.spec, self._cross_second())
        return self._plan


def _move(ledgers: Ledgers, instant: SnapshotBlock, models: Mapping[str, ModelSession]) -> None:
    last_second = max(model.current.spec.last_second for model in models.values())
    ledgers.today, ledgers.is_trading = int(instant.day[0]), bool(instant.second[0] < last_second)
