"""The feeds that a service reads for itself: files at a chosen speed, and Databento's gateway."""

import datetime as dt
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from tapereader.errors import InputError
from tapereader.live.feed.forecasts import feed_task, forecast_feed
from tapereader.market import calendar
from tapereader.market.spec import CLOSE, AuctionSpec
from tapereader.serve import clock, logs
from tapereader.serve.metrics import Metrics
from tapereader.serve.settings import Settings
from tapereader.serve.shared_session import SharedSession, Stopped

KEY_VARIABLE = "DATABENTO_API_KEY"
_SCHEMAS = ("mbp-1", "imbalance", "statistics")
_HEARTBEAT_SECONDS = 5  # the least that the gateway allows
# A late start replays this long before the auction, in which nearly every stock's quotes change.
_LEAD_SECONDS = 15 * 60
_OVERLAP_SECONDS = calendar.MAX_DISORDER // calendar.SECOND
_RENEWAL = dt.time(3)  # Nasdaq's feed is silent until 04:00
_FIRST_PAUSE, _LONGEST_PAUSE = 1, 15  # seconds between attempts to connect


class Replay:
    """Keeps the auction's pace. The hours before each auction pass as fast as they can be read."""

    def __init__(
        self, session: SharedSession, settings: Settings, stopping: threading.Event
    ) -> None:
        self._frames = forecast_feed(session, settings.files, **settings.feed_options)
        self._session, self._stopping = session, stopping
        self._speed = settings.replay_speed or 1.0

    def follow(self) -> None:
        spec, day, began = spec_of(self._session), None, 0.0
        for _ in self._frames:
            last = self._session.last
            second = int(last.second[0])
            if last.day[0] != day:
                day, began = last.day[0], time.monotonic() - second / self._speed
            following = second + spec.step if second < spec.seconds[-1] else CLOSE
            if self._stopping.wait(began + following / self._speed - time.monotonic()):
                return
        logs.note("feed", "the replay has ended. The service stays up until it is stopped.")

    def close(self) -> None:
        """Files need no word that the service has stopped."""


class Databento:
    """Subscribes at once, so that a wrong key shows at once, and anew whenever the link ends.

    It ends the link itself each night, to subscribe to the symbols of the newest models.
    """

    def __init__(
        self,
        session: SharedSession,
        settings: Settings,
        stopping: threading.Event,
        metrics: Metrics,
        on_link: Callable[[bool], None],
    ) -> None:
        self._session, self._settings, self._stopping = session, settings, stopping
        self._metrics, self._on_link = metrics, on_link
        self._client: Any = None
        self._frames: Iterator[object] | None = self._subscribed()

    def follow(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            began = time.time()
            renewal = threading.Timer(next_renewal(began) - began, self.close)
            renewal.daemon = True
            renewal.start()
            try:
                frames, self._frames = self._frames or self._subscribed(), None
                self._on_link(True)
                for _ in frames:
                    pass  # the session itself has each instant answered
                logs.note("feed", "the link to Databento has ended, and is made anew.")
            except Stopped:
                return
            except Exception as error:
                # Whatever went wrong today, tomorrow's forecasts must still come.
                self._metrics.error("feed", f"the feed failed, and is subscribed to anew: {error}")
            finally:
                renewal.cancel()
                self.close()
            self._on_link(False)
            has_lasted = time.time() - began > 4 * _LONGEST_PAUSE
            pause = _FIRST_PAUSE if has_lasted else pause
            if self._stopping.wait(pause):
                return
            pause = min(2 * pause, _LONGEST_PAUSE)

    def close(self) -> None:
        if self._client:
            with suppress(ValueError):  # it is not connected
                self._client.stop()

    def _subscribed(self) -> Iterator[object]:
        import databento

        session, options = self._session, self._settings.feed_options
        dataset = str(self._settings.dataset)
        asked = {name: options.get(name) for name in ("symbols", "index", "delay")}
        wanted = feed_task(session, **asked).wanted
        symbols = sorted(wanted) if wanted else "ALL_SYMBOLS"
        now = time.time()
        start = replay_start(now, self._last_kept())
        since = None if start is None else start * calendar.SECOND
        try:
            self._client = client = databento.Live(heartbeat_interval_s=_HEARTBEAT_SECONDS)
            for schema in _SCHEMAS:
                client.subscribe(dataset, schema, symbols=symbols, start=since)
            # A halt may have begun at any time of the day.
            midnight = calendar.midnight(clock.new_york_date(now))
            client.subscribe(dataset, "status", symbols=symbols, start=midnight)
        except (databento.BentoError, ValueError) as error:
            raise InputError(f"Databento's {dataset} cannot be subscribed to: {error}") from None
        logs.note("feed", f"subscribed to Databento's {dataset}.")
        return forecast_feed(session, client, **options)

    def _last_kept(self) -> float | None:
        """The time of the last instant, if the records before it are in the state folder."""
        with self._session.turn():
            if not (self._session.state and self._session.has_begun):
                return None
            last = clock.Moment.of(self._session.last, time.time())
        # A finished day's records are removed.
        is_unfinished = last.second < spec_of(self._session).seconds[-1]
        return last.born if last.is_live and is_unfinished else None


Feed = Replay | Databento


def databento_key() -> str:
    key = os.environ.get(KEY_VARIABLE, "")
    if not key.strip():
        raise InputError(f"--databento needs your API key in {KEY_VARIABLE}.")
    return key


def spec_of(session: SharedSession) -> AuctionSpec:
    """That of the model whose day lasts longest, as a feed's snapshots have."""
    specs = [model.given.spec for model in session.models.values()]
    return max(specs, key=lambda spec: spec.last_second)


def replay_start(now: float, last_kept: float | None) -> int | None:
    """From when the gateway must replay, so that today's close has no gap. None if it need not."""
    if last_kept is not None:
        return int(last_kept) - _OVERLAP_SECONDS
    today = clock.new_york_date(now)
    start = clock.auction_start(today) - _LEAD_SECONDS
    return start if calendar.is_trading_day(today) and start < now else None


def next_renewal(now: float) -> float:
    today = clock.new_york_date(now)
    nights = [today + dt.timedelta(days) for days in (0, 1)]
    times = [dt.datetime.combine(day, _RENEWAL, calendar.NEW_YORK).timestamp() for day in nights]
    return min(renewal for renewal in times if renewal > now)
