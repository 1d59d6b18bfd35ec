"""Feeds that the service reads for itself."""

import socket
import threading
import time
from contextlib import contextmanager
from functools import partial

import databento
import polars as pl
import pytest
from databento_dbn import SystemCode

from tapereader.errors import InputError
from tapereader.serve import sources
from tests.live.driving import forecasts_in
from tests.live.feed.gateway import DATASET, KEY, Link, notice
from tests.live.feed.helpers import between
from tests.serve.clients import HOST, messages, received, serving, wait_until


def served_second(caller):
    return (caller.health().json["last_instant"] or {}).get("seconds_in_bucket")


def test_a_replay_keeps_its_pace_refuses_posted_rows_and_gives_batchs_numbers(exchange, tmp_path):
    began, options = time.monotonic(), {"files": exchange.on(10, 11), "speed": 1200}
    with serving(exchange.model, record=str(tmp_path), **options) as caller:
        refusal = caller.post(messages(exchange.converted)[0])
        wait_until(lambda: caller.metric("latency_seconds_count") == 110)
        seconds = time.monotonic() - began
        assert caller.health().json["feed"] == "closed"
    assert (refusal.status, "reads a feed" in refusal.text) == (400, True)
    assert seconds >= (600 + 540) / 1200
    recorded = pl.read_csv(tmp_path / "*.csv")
    assert recorded["forecast"].to_list() == exchange.model.predict(exchange.converted).tolist()


def test_a_replay_that_is_stopped_continues_from_its_state(exchange, unbroken, tmp_path):
    state = {"state": tmp_path / "state"}
    options = {"files": exchange.on(10), "record": str(tmp_path / "record")}
    with serving(exchange.model, state, speed=1, **options) as caller:
        wait_until(lambda: served_second(caller) == 0)
    with serving(exchange.model, state, speed=1e6, **options) as caller:
        wait_until(lambda: served_second(caller) == 540)
        assert caller.past_of("SIM0")["seconds"] == list(range(0, 550, 10))
    assert pl.read_csv(tmp_path / "record" / "*.csv")["forecast"].equals(unbroken["forecast"])


@contextmanager
def gateway(monkeypatch, *sessions):
    """Databento's client reaches only this stand-in. Each session is called with a link."""

    def serve():
        for number, session in enumerate(sessions):
            with server.accept()[0] as connection:
                session(connection, number)

    with socket.create_server((HOST, 0)) as server:
        server.settimeout(60)
        place = {"gateway": HOST, "port": server.getsockname()[1]}
        monkeypatch.setattr(databento, "Live", partial(databento.Live, **place))
        monkeypatch.setenv("DATABENTO_API_KEY", KEY)
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield
        thread.join(60)


def test_a_lost_link_to_databento_is_made_anew_and_its_replay_leaves_no_gap(
    exchange, day, unbroken, monkeypatch, capsys
):
    names, records = day
    may_go_on, subscriptions = threading.Semaphore(0), []

    def send(until, connection, number):
        link = Link(connection, number)
        subscriptions.extend(link.subscriptions)
        may_go_on.acquire(timeout=60)
        link.begin(names)
        ends = [
            notice(SystemCode.REPLAY_COMPLETED) for asked in link.subscriptions if "start" in asked
        ]
        link.send([*between(records, last="15:52:00"), *ends, *between(records, "15:52:00", until)])
        may_go_on.acquire(timeout=60)
        link.reset()

    monkeypatch.setattr(sources, "_FIRST_PAUSE", 0.2)
    with (
        gateway(monkeypatch, partial(send, "15:56:05"), partial(send, "23:00:00")),
        serving(exchange.model, dataset=DATASET) as caller,
        caller.socket() as client,
    ):
        may_go_on.release()
        answers = received(client, 36)
        may_go_on.release(2)
        answers += received(client, 19)
        assert caller.metric("errors_total", kind="feed") == 1
        may_go_on.release()
        wait_until(lambda: caller.health().json["feed"] == "disconnected")
    assert forecasts_in(answers) == unbroken["forecast"].to_list()
    schemas = [fields["schema"] for fields in subscriptions]
    assert schemas == ["mbp-1", "imbalance", "statistics", "status"] * 2
    assert subscriptions[0]["symbols"] == "SIM0,SIM1,SIM2,SIM3,SIM4,SIM5"
    assert KEY not in capsys.readouterr().err


def test_a_key_that_databento_refuses_stops_the_service_at_the_start(exchange, monkeypatch):
    def refuse(connection, _):
        connection.sendall(b"lsg_version=0.0.0\ncram=a-challenge\n")
        connection.recv(4096)
        connection.sendall(b"success=0|error=Authentication failed.\n")

    with (
        gateway(monkeypatch, refuse),
        pytest.raises(InputError, match="cannot be subscribed to: Authentication failed"),
        serving(exchange.model, warm=False, dataset=DATASET),
    ):
        pass
