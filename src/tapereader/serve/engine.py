"""The session's side of the service: a message or a feed's instant in, a stamped answer out."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import msgspec
import polars as pl

from tapereader.auction.forecasts import Forecasts
from tapereader.auction.targets import target_labels
from tapereader.errors import InputError
from tapereader.live import json_lines
from tapereader.live.messages import decode
from tapereader.market.target import Target
from tapereader.serve import logs
from tapereader.serve.board import Sheet
from tapereader.serve.clock import Moment
from tapereader.serve.metrics import Metrics
from tapereader.serve.record import Record
from tapereader.serve.settings import Settings
from tapereader.serve.shared_session import SharedSession

_WITH_ROWS = ("rows", "catch_up")
_USUAL_INTERVAL = 0.8
# In days. A service that resumes a close this recent was live, and awaits the market's next.
_LONGEST_BREAK = 7


@dataclass(frozen=True)
class Instant:
    """An instant's forecasts by model, and the `interval` that the screen shows beside them.

    `day_so_far` is given when the instant does not simply follow the last.
    """

    moment: Moment
    forecasts: dict[str, Forecasts]
    versions: dict[str, int]
    interval: float
    day_so_far: list[Sheet] | None


@dataclass(frozen=True)
class Update:
    """What has changed. The session will alter none of it, so any thread may read it."""

    answer: str | None
    instant: Instant | None
    orders: pl.DataFrame | None
    children: Sequence[dict[str, Any]] = ()


class Engine:
    def __init__(self, session: SharedSession, settings: Settings, metrics: Metrics) -> None:
        self._session, self._settings, self._metrics = session, settings, metrics
        self._record = Record(settings.record) if settings.record else None
        self._last: Moment | None = None

    def answer(self, message: bytes, arrived: float) -> Update:
        """Raises InputError for a bad message, which changes nothing."""
        kind, rows = decode(message)
        if kind in _WITH_ROWS and self._settings.has_feed:
            raise InputError("this service reads a feed, so it takes no posted rows.")
        with self._session.turn():
            answer = json_lines.answer_to(self._session, kind, rows)
            if kind in _WITH_ROWS:
                return self._with_forecasts(answer, arrived)
            return Update(encoded(answer), None, self._orders())

    def answer_feed(self) -> Update:
        """For the instant that a feed is giving the session, within its turn."""
        return self._with_forecasts(json_lines.answer_of(self._session), self._session.arrived)

    def at_start(self) -> Update:
        """The day so far, if the session has resumed one."""
        with self._session.turn():
            has_begun = self._session.has_begun
            instant = self._instant(time.time(), _LONGEST_BREAK) if has_begun else None
            return Update(None, instant, self._orders())

    def add_orders(self, path: str) -> Update:
        with self._session.turn():
            self._session.orders.add(path)
            return Update(None, None, self._orders())

    def _with_forecasts(self, answer: dict[str, Any], arrived: float) -> Update:
        instant, orders = self._instant(arrived, live_days=1), self._orders()
        if self._record:
            self._add_to(self._record, instant)
        now = time.time()
        stamp = {
            "time": instant.moment.time,
            "answered_at": logs.utc_text(now),
            "input_age_seconds": instant.moment.age(now),
        }
        for name, forecasts in instant.forecasts.items():
            own = answer[name] if self._session.is_named else answer
            own["units"] = _units(forecasts.target, own["forecasts"][0])
            own |= stamp
        update = Update(encoded(answer), instant, orders, answer.get("orders", ()))
        self._metrics.latency.observe(time.time() - arrived)
        return update

    def _instant(self, arrived: float, live_days: int) -> Instant:
        session, before = self._session, self._last
        moment = Moment.of(session.last, arrived, 0 if self._settings.files else live_days)
        is_same_day = before is not None and before.day == moment.day
        if before and is_same_day and before.second == moment.second:
            moment = before  # the same inputs are no younger for being sent again
        interval = session.extras.interval or _USUAL_INTERVAL
        day_so_far: list[Sheet] | None = None if is_same_day else []
        if session.is_day_rewritten or (moment.second and not is_same_day):
            day_so_far = [
                Sheet.of(cast(Mapping[str, Forecasts], forecasts), interval)
                for _, forecasts in session.day_so_far()
            ]
        self._last = moment
        return Instant(
            moment,
            {name: cast(Forecasts, model.last) for name, model in session.models.items()},
            {name: model.version for name, model in session.models.items()},
            interval,
            day_so_far,
        )

    def _orders(self) -> pl.DataFrame | None:
        orders = self._session.orders
        return orders.progress() if orders.is_used else None

    def _add_to(self, record: Record, instant: Instant) -> None:
        """A record that cannot be written must not cost the desk its forecasts."""
        session, moment = self._session, instant.moment
        rows = session.last.keys()
        for name, forecasts in instant.forecasts.items():
            labels = target_labels(forecasts.target, session[name].given.index)
            own = forecasts.frame(session.extras).with_columns(**labels)
            suffix = f"_{name}" if session.is_named else ""
            rows = rows.hstack([column.alias(column.name + suffix) for column in own])
        try:
            record.add(moment.day_text, moment.second, rows)
        except OSError as error:
            self._metrics.error("record", f"second {moment.second} is not recorded: {error}.")


def encoded(message: Any) -> str:
    """As JSON, with null for NaN."""
    return msgspec.json.encode(message).decode()


def _units(target: Target, row: dict[str, Any]) -> dict[str, str]:
    """Of each number in a row of the answer."""
    patterns = {
        r"forecast|low|high|q[\d.]+": target.forecast_unit,
        r"price(_.+)?|opening_wap": "dollars",
        r"shares(_.+)?": "shares",
        r"p_up": "probability",
    }
    return {
        name: unit
        for name in row
        for pattern, unit in patterns.items()
        if re.fullmatch(pattern, name)
    }
