"""The clients' side of the service: what it last knew, and telling everyone.

All of it runs on the event loop's thread, so it needs no lock and never waits for the session.
"""

import asyncio
import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from tapereader.market.spec import AuctionSpec
from tapereader.serve import logs
from tapereader.serve.access import Role
from tapereader.serve.board import Board, Sheet
from tapereader.serve.clients import Client, Clients
from tapereader.serve.clock import AuctionClock, Moment, new_york_date
from tapereader.serve.engine import Instant, Update, encoded
from tapereader.serve.metrics import Metrics
from tapereader.tables import Origin
from tapereader.tables.quality import QUALITY_NAMES

# Instants are cut on whole seconds, and should not meet the screens' clocks there.
_TICK_LAG = 0.2
# Too short to see, and enough for a program on this machine to read its answer first.
_SCREENS_WAIT = 0.005


class Hub:
    def __init__(self, speed: float | None, metrics: Metrics) -> None:
        self.clients, self.board = Clients(metrics), Board()
        self.clock = AuctionClock(AuctionSpec(), speed)
        self.is_feed_down = False
        self._metrics = metrics
        self._last: Moment | None = None
        self._about: dict[str, Any] = {}
        self._orders: pl.DataFrame | None = None
        self._children: Sequence[dict[str, Any]] = ()

    def publish(self, update: Update, sender: Client | None = None) -> None:
        if update.answer:
            self.clients.post_answer(update.answer, sender)
        if update.instant:
            self._last = update.instant.moment
        # After the tasks that have just been woken, so that the screen's work delays no answer.
        asyncio.get_running_loop().call_soon(self._show, update)

    def status(self) -> dict[str, Any]:
        now, last = time.time(), self._last
        reading = self.clock.read(last, now)
        is_stale = reading.state == "running" and self.board.is_stale
        return {
            "state": "frozen" if is_stale else reading.state,
            "clock": reading.clock,
            "second": reading.second,
            "cutoff": self._cutoff(),
            "age": last.age(now) if last else None,
            "speed": self.clock.speed,
            "is_live": reading.is_live,
            "is_today": last is not None and (not last.is_live or last.date == new_york_date(now)),
            "is_stale": is_stale,
            "is_feed_down": self.is_feed_down,
        }

    def health(self) -> dict[str, Any]:
        """It needs no token, so it names no stock and no model."""
        status, last = self.status(), self._last
        instant = last and {
            "date_id": last.date_id,
            "seconds_in_bucket": last.second,
            "time": last.time,
        }
        state = "disconnected" if self.is_feed_down else status["state"]
        return {"feed": state, "last_instant": instant, "age_seconds": status["age"]}

    def measure(self) -> None:
        """Bring up to date the gauges that change with the time."""
        status = self.status()
        self._metrics.input_age.set(math.nan if status["age"] is None else status["age"])
        self._metrics.frozen.set(status["state"] == "frozen" or self.is_feed_down)
        for role in Role:
            self._metrics.clients.labels(role).set(self.clients.count(role))

    def screen(self) -> str:
        """All that a screen shows, but for the chosen stock's past."""
        sheet = self._about | self.board.latest() if self._about else None
        orders = [] if self._orders is None else self._orders.to_dicts()
        shown = {"sheet": sheet, "orders": orders, "children": self._children}
        return encoded({"status": self.status(), **shown})

    async def tick(self) -> None:
        """Move the screens' clocks on each second. A screen that misses a few raises its alarm."""
        was_frozen = False
        while True:
            await asyncio.sleep(1 - (time.time() - _TICK_LAG) % 1)
            status = self.status()
            self.clients.post_to_screens(encoded({"status": status}))
            is_frozen = status["state"] == "frozen"
            if is_frozen and not was_frozen:
                logs.warn("frozen", "an instant is overdue, or most of its rows are stale.")
            was_frozen = is_frozen

    def _show(self, update: Update) -> None:
        self._orders = update.orders
        if update.instant:
            self._add(update.instant)
            self._children = update.children
        if update.instant and update.answer:
            self._count(update.instant)
        if self.clients.has_screens:
            asyncio.get_running_loop().call_later(_SCREENS_WAIT, self._refresh_screens)

    def _refresh_screens(self) -> None:
        self.clients.post_to_screens(self.screen())

    def _add(self, instant: Instant) -> None:
        moment = instant.moment
        if instant.day_so_far is not None:
            self.board.start_day(instant.day_so_far)
            self._about = self._described(instant)
            logs.note("day", f"serving day {moment.day_text} from second {moment.second}.")
            for name, forecasts in instant.forecasts.items():
                label = name or forecasts.target.name
                self._metrics.version.labels(label).set(instant.versions[name])
        self.board.add(Sheet.of(instant.forecasts, instant.interval))

    def _described(self, instant: Instant) -> dict[str, Any]:
        """What holds for a whole day."""
        moment, rows = instant.moment, next(iter(instant.forecasts.values())).block
        models = [
            {
                "name": name,
                "target": forecasts.target.name,
                "unit": forecasts.target.forecast_unit,
                "horizon": forecasts.target.horizon,
                "version": instant.versions[name],
            }
            for name, forecasts in instant.forecasts.items()
        ]
        return {
            "day": moment.day_text if moment.date else f"day {moment.day}",
            "start": moment.start_of_auction,
            "cutoff": self._cutoff(),
            "interval": instant.interval,
            "is_simulated": Origin.of(rows.cells).simulated,
            "models": models,
        }

    def _count(self, instant: Instant) -> None:
        for name, forecasts in instant.forecasts.items():
            counts = np.bincount(forecasts.quality, minlength=len(QUALITY_NAMES)).tolist()
            for quality, count in zip(QUALITY_NAMES, counts, strict=True):
                self._metrics.rows.labels(name or forecasts.target.name, quality).inc(count)

    def _cutoff(self) -> int:
        return self.clock.spec.on(self._last.date if self._last else None).cutoff
