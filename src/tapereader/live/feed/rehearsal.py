"""A made-up close, followed before the real feed is, so that nothing is compiled at 15:50."""

from datetime import date
from functools import cache
from types import SimpleNamespace
from typing import Any

import databento_dbn as dbn

from tapereader.feeds.convert.tasks import AuctionTask
from tapereader.feeds.updates import DOLLAR
from tapereader.live.feed.days import ClosedDay, follow_records
from tapereader.market import calendar
from tapereader.market.calendar import SECOND
from tapereader.market.index import read_index
from tapereader.market.spec import CLOSE, AuctionSpec
from tapereader.market.symbols import read_universe
from tapereader.tables.instants import read_instant

_DAY, _SYMBOL = date(2024, 1, 2), "AAA"
_IDS: dict[str, Any] = {"publisher_id": 2, "instrument_id": 1}  # Nasdaq's


class _Replayed(list[Any]):
    """Records that pass for a live client's replay, so that its merging is compiled too."""

    subscription_requests = ((SimpleNamespace(schema="mbo", start=0),),)
    symbology_map = {1: _SYMBOL}  # noqa: RUF012 (never changed)


@cache
def rehearse() -> None:
    start = calendar.auction_start(_DAY)
    records: list[Any] = [_order(start - SECOND, "B", 9), _order(start - SECOND, "A", 11)]
    records += [_imbalance(start + second * SECOND) for second in range(0, CLOSE + 20, 10)]
    task = AuctionTask(read_universe([_SYMBOL]), read_index("none"), 1, AuctionSpec(last_second=10))
    for step in follow_records(task, _Replayed(records), None):
        if not isinstance(step, ClosedDay):
            read_instant(step)


def _order(time: int, side: str, dollars: int) -> dbn.MBOMsg:
    return dbn.MBOMsg(
        **_IDS,
        ts_event=time,
        ts_recv=time,
        order_id=dollars,
        price=dollars * DOLLAR,
        size=100,
        action=dbn.Action.from_str("A"),
        side=dbn.Side.from_str(side),
    )


def _imbalance(time: int) -> dbn.ImbalanceMsg:
    return dbn.ImbalanceMsg(
        **_IDS,
        ts_event=time,
        ts_recv=time,
        ref_price=10 * DOLLAR,
        auction_time=0,
        cont_book_clr_price=0,
        auct_interest_clr_price=0,
        paired_qty=100,
        total_imbalance_qty=100,
        auction_type="C",
        side=dbn.Side.from_str("B"),
        significant_imbalance="~",
    )
