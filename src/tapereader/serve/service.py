"""A service's life: listen, warm up, follow the feed and the night's files, and stop.

The event loop has a thread of its own, and only ever moves text. The session is driven by the
thread that answers messages and by the feed's, in turns. The calling thread loads the models.
"""

import asyncio
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from ipaddress import ip_address
from typing import Any

import uvicorn

from tapereader.errors import InputError
from tapereader.live.session import Models
from tapereader.serve import logs, sources
from tapereader.serve.access import Gate, Tokens
from tapereader.serve.app import MOST_BYTES_READ, App
from tapereader.serve.clock import AuctionClock, auction_start, new_york_date
from tapereader.serve.engine import Engine, Update
from tapereader.serve.hub import Hub
from tapereader.serve.metrics import Metrics
from tapereader.serve.reloading import Watch
from tapereader.serve.settings import Settings
from tapereader.serve.shared_session import SharedSession, Stopped

LOOK_EVERY_SECONDS = 5
_SECONDS_TO_FINISH = 3  # for answers under way, once the service is stopping
_UNACKNOWLEDGED_MS = 60_000


class Service:
    """It holds its port from the start, and serves from `run` until `stop`.

    `load_models` is called again whenever their files change. `session_options` are keywords of
    `LiveSession`.
    """

    def __init__(
        self,
        load_models: Callable[[], Models],
        session_options: Mapping[str, Any],
        settings: Settings,
        tokens: Tokens,
    ) -> None:
        self._load_models, self._session_options = load_models, session_options
        self._settings, self._tokens = settings, tokens
        if settings.dataset is not None:
            sources.databento_key()
        self._listener = _listen(settings.host, settings.port)
        self.port = self._listener.getsockname()[1]
        self._metrics = Metrics()
        self._hub = Hub(settings.replay_speed, self._metrics)
        self._app = App(Gate(tokens, self.port), self._hub, self._metrics)
        self._loop = asyncio.new_event_loop()
        self._stopping = threading.Event()
        self._failure: Exception | None = None
        self._model_files = Watch(settings.model_files)
        self._order_files = Watch([settings.orders] if settings.orders else [])

    @property
    def screen_address(self) -> str:
        host = self._settings.host
        host = socket.gethostname() if host in ("0.0.0.0", "::") else host
        host = f"[{host}]" if ":" in host else host
        return f"http://{host}:{self.port}/?token={self._tokens.viewer}"

    def stop(self) -> None:
        """From any thread."""
        self._stopping.set()

    def run(self, on_ready: Callable[[], None] = lambda: None) -> None:
        """Serve until stopped. `on_ready` is called once the service is warm."""
        secrets = [self._tokens.program, self._tokens.viewer, os.getenv(sources.KEY_VARIABLE, "")]
        with logs.json_logs(secrets), self._web_server():
            session = SharedSession(self._load_models(), **self._session_options)
            feed = None
            try:
                engine = self._warmed(session)
                feed = self._feed(session, engine)
                self._open(engine)
                on_ready()
                if feed:
                    # A daemon, as a feed can be inside one call for minutes.
                    threading.Thread(target=self._follow, args=(feed,), daemon=True).start()
                self._watch_files(session, engine)
                logs.note("stop", "stopping.")
            finally:
                self.stop()
                # The session first, so that it does not take the link's end for the day's.
                session.close()
                if feed:
                    feed.close()
        if self._failure:
            raise self._failure

    @contextmanager
    def _web_server(self) -> Iterator[None]:
        config = uvicorn.Config(
            self._app,
            interface="asgi3",
            http="httptools",
            ws="websockets-sansio",
            ws_max_size=MOST_BYTES_READ,
            # Compressing an answer for each client would take longer than making it.
            ws_per_message_deflate=False,
            # Longer than between two instants, so that a program need not connect for each.
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
            log_config=None,
            access_log=False,
            server_header=False,
        )
        server = uvicorn.Server(config)

        def serve() -> None:
            try:
                with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                    runner.run(server.serve([self._listener]))
            finally:
                self.stop()

        thread = threading.Thread(target=serve, name="tapereader-clients", daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()

    def _warmed(self, session: SharedSession) -> Engine:
        engine = Engine(session, self._settings, self._metrics)
        session.warm_up()
        session.before_new_day = partial(self._take_up_changed_models, session)
        self._hub.clock = AuctionClock(sources.spec_of(session), self._settings.replay_speed)
        for name, model in session.models.items():
            self._metrics.version.labels(name or model.given.target).set(model.version)
        # The calendar loads its holidays when first asked, which must not fall among forecasts.
        auction_start(new_york_date(time.time()))
        self._publish(engine.at_start())
        return engine

    def _open(self, engine: Engine) -> None:
        self._app.engine = engine
        logs.note("ready", f"Ready, on port {self.port} of {self._settings.host}.")
        if not ip_address(self._listener.getsockname()[0]).is_loopback:
            logs.warn("ready", "other machines can connect, and tokens travel without TLS.")

    def _feed(self, session: SharedSession, engine: Engine) -> sources.Feed | None:
        settings, stopping = self._settings, self._stopping
        if not settings.has_feed:
            return None
        session.after_instant = lambda: self._publish(engine.answer_feed())
        if settings.files:
            return sources.Replay(session, settings, stopping)
        return sources.Databento(session, settings, stopping, self._metrics, self._set_link)

    def _set_link(self, is_up: bool) -> None:
        self._hub.is_feed_down = not is_up

    def _follow(self, feed: sources.Feed) -> None:
        try:
            feed.follow()
        except Stopped:
            pass
        except Exception as error:
            self._failure = error
            self.stop()

    def _publish(self, update: Update) -> None:
        with suppress(RuntimeError):  # the loop has closed, as the service is stopping
            self._loop.call_soon_threadsafe(self._hub.publish, update)

    def _watch_files(self, session: SharedSession, engine: Engine) -> None:
        while not self._stopping.wait(LOOK_EVERY_SECONDS):
            self._read_changed_orders(engine)
            # Loading models during the auction would hold up its forecasts.
            if self._hub.status()["state"] in ("waiting", "closed"):
                self._take_up_changed_models(session)

    def _take_up_changed_models(self, session: SharedSession) -> None:
        """They serve from the next day's first instant, which waits here if they are loading."""
        with session.turn():
            if not self._model_files.has_changed():
                return
            try:
                session.take_up(self._load_models())
                session.warm_up()
            except (InputError, OSError) as error:
                self._metrics.error("reload", f"the models stay as they were: {error}")
            else:
                logs.note("reload", "the models' files have changed, and serve from the next day.")

    def _read_changed_orders(self, engine: Engine) -> None:
        if self._settings.orders and self._order_files.has_changed():
            try:
                self._publish(engine.add_orders(self._settings.orders))
            except (InputError, OSError) as error:
                self._metrics.error("reload", f"the orders stay as they were: {error}")
            else:
                logs.note("reload", f"{self._settings.orders} has changed, and was read again.")


def _listen(host: str, port: int) -> socket.socket:
    if not host:
        raise InputError("--host is empty. To listen on every address, give 0.0.0.0.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"the service cannot listen on port {port} of {host}: {error.strerror or error}. "
            "Choose another --host or --port."
        ) from None
    # Connections inherit these. The first sends an answer's last bytes at once, and the second
    # frees the connection of a client that has stopped reading.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNACKNOWLEDGED_MS)
    return listener
