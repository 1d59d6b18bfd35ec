"""Posted rows, through a real server."""

import datetime as dt
import json
import socket
import threading
import time

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from websockets.exceptions import ConnectionClosed

import tapereader as tr
from tapereader.errors import InputError
from tapereader.live.messages import encode
from tapereader.live.session import LiveSession
from tapereader.serve import app, clients, service
from tests.live.driving import OUTCOMES, forecasts_in
from tests.serve.clients import HOST, TOKENS, messages, received, serving, wait_until
from tests.serve.conftest import DAYS, STOCKS, TARGETS


def test_three_models_give_batchs_numbers_to_the_sender_and_to_every_client(trio, close):
    sent = messages(close)
    with (
        serving(trio, {"interval": 0.8, "quantiles": [0.1]}) as caller,
        caller.socket() as program,
        caller.socket(token=TOKENS.viewer) as viewer,
    ):
        answers = caller.answers(sent[:30])
        for message in sent[30:]:
            program.send(message)
        heard = received(program, len(sent))
        assert received(viewer, len(sent)) == heard
        assert caller.metric("latency_seconds_count") == len(sent)
        assert caller.metric("rows_total", model="size", quality="ok") == sum(
            row["quality"] == "ok" for answer in heard for row in answer["size"]["forecasts"]
        )
    assert heard[:30] == answers
    for name, model in trio.items():
        batch = model.predict_frame(close, interval=0.8, quantiles=[0.1])
        rows = pl.DataFrame([row for answer in heard for row in answer[name]["forecasts"]])
        for column in ("stock_id", "forecast", "low", "high", "q10", "quality"):
            assert rows[column].to_list() == batch[column].to_list()


def test_an_answer_says_its_units_its_time_and_its_age(trio, close):
    with serving(trio) as caller:
        began = time.time()
        [answer] = caller.answers(messages(close)[:1])
        ended = time.time()
    units = {name: answer[name]["units"]["forecast"] for name in trio}
    assert units == {"move": "basis points", "close": "basis points", "size": "dollars"}
    assert (answer["close"]["units"]["price"], answer["size"]["units"]["shares"]) == (
        "dollars",
        "shares",
    )
    own = answer["size"]
    assert (own["target_name"], own["time"]) == ("close_size", "2024-03-12T15:50:00-04:00")
    assert began - 0.001 <= dt.datetime.fromisoformat(own["answered_at"]).timestamp() <= ended
    assert 0 < own["input_age_seconds"] <= ended - began


def test_health_is_503_until_warm_and_then_gives_the_last_instant_and_its_age(trio, close):
    may_load = threading.Event()

    def load():
        may_load.wait(60)
        return trio["move"]

    with serving(load, warm=False) as caller:
        statuses = caller.health().status, caller.post(messages(close)[0]).status
        may_load.set()
        assert statuses == (503, 503)
        wait_until(lambda: caller.health().status == 200)
        before = caller.health().json
        assert (before["last_instant"], before["age_seconds"]) == (None, None)
        caller.answers(messages(close)[:2])
        time.sleep(0.05)
        caller.answers(messages(close)[1:2])
        after = caller.health().json
    assert after["last_instant"]["date_id"] == "2024-03-12"
    assert after["last_instant"]["seconds_in_bucket"] == 10
    assert after["age_seconds"] >= 0.05, "an instant is no younger for being sent again"


def test_a_bad_message_gets_its_cause_and_costs_nothing_else(trio, close, monkeypatch):
    monkeypatch.setattr(app, "LONGEST_LINE", 1 << 20)
    sent, long = messages(close), " " * (1 << 20) + "[]"
    causes = {"": "not JSON", "{": "not JSON", "7": "a message is", sent[0]: "came late"}
    causes |= {'{"rows": [{"stock_id": "A"}]}': "no column", long: "longer than 1 MiB"}
    with serving(trio["move"]) as caller, caller.socket() as sender, caller.socket() as other:
        answers = caller.answers(sent[:2])
        received(sender, 2)
        for message, cause in causes.items():
            reply = caller.post(message)
            assert reply.status == (413 if message == long else 400)
            assert cause in reply.json["error"]
            sender.send(message)
            assert received(sender) == [reply.json]
        answers += caller.answers(sent[2:4])
        assert received(other, 4) == answers
        assert caller.metric("errors_total", kind="bad_message") == 10
        assert caller.metric("errors_total", kind="too_large") == 2
    assert forecasts_in(answers) == trio["move"].predict(close)[: 4 * len(STOCKS)].tolist()


def test_a_failure_inside_is_logged_without_secrets_and_the_next_try_is_answered(
    trio, close, monkeypatch, capsys
):
    def fail(*_):
        raise OSError(f"no space for {TOKENS.program}")

    with serving(trio["move"]) as caller:
        with monkeypatch.context() as patched:
            patched.setattr(LiveSession, "take", fail)
            assert caller.post(messages(close)[0]).status == 500
        caller.answers(messages(close)[:1])
    log = capsys.readouterr().err
    [line] = [line for line in map(json.loads, log.splitlines()) if line["level"] == "error"]
    assert line["message"].endswith("no space for [secret]") and TOKENS.program not in log


def test_a_client_that_stops_reading_is_dropped_and_delays_no_one(trio, close, monkeypatch):
    monkeypatch.setattr(clients, "MOST_UNSENT_BYTES", 1 << 20)
    # Answers repeat each row's id, so these soon fill the system's buffers.
    long_ids = close.with_columns(row_id=pl.lit("x" * 50_000))
    narrow = socket.socket()
    narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    with serving(trio["move"]) as caller:
        narrow.connect((HOST, caller.port))
        with caller.socket(sock=narrow, max_queue=1) as deaf, caller.socket() as reader:
            answers = []
            for message in messages(long_ids):
                answers += caller.answers([message])
                assert received(reader) == answers[-1:]
            assert caller.metric("errors_total", kind="slow_client") == 1
            assert caller.metric("clients", role="program") == 1
            with pytest.raises(ConnectionClosed, match="too far behind"):
                received(deaf, len(answers))
    assert forecasts_in(answers) == trio["move"].predict(close).tolist()


def test_a_post_that_is_never_finished_delays_no_one(trio, close):
    start = f"POST /messages HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {TOKENS.program}\r\n"
    first = messages(close)[0]
    with serving(trio["move"]) as caller:
        with socket.create_connection((HOST, caller.port)) as stalled:
            stalled.sendall(f"{start}Content-Length: 99999\r\n\r\n{first}".encode())
            assert caller.post("{").status == 400
        time.sleep(0.05)
        assert caller.health().json["last_instant"] is None


def test_the_day_so_far_follows_a_catch_up_and_begins_anew_each_day(trio, market, close):
    so_far = close.filter(pl.col("seconds_in_bucket") <= 100).drop(OUTCOMES)
    with serving(trio["size"]) as caller:
        caller.answers([messages(close)[10], encode("catch_up", so_far)])
        past = caller.past_of("BBB")
        caller.answers(messages(market.filter(date_id=DAYS[7]))[:1])
        assert caller.past_of("BBB")["seconds"] == [0]
    batch = trio["size"].predict_frame(so_far, interval=0.8).filter(stock_id="BBB")
    assert past["seconds"] == list(range(0, 110, 10))
    for name in ("forecast", "low", "high"):
        np.testing.assert_allclose(past["columns"][f"0.{name}"], batch[name], rtol=1e-6)


@pytest.mark.parametrize("looks_in_time", [False, True])
def test_the_nights_model_serves_the_next_day_and_not_this_one(
    trio, market, close, tmp_path, monkeypatch, looks_in_time
):
    monkeypatch.setattr(service, "LOOK_EVERY_SECONDS", 0.02 if looks_in_time else 60)
    trio["size"].save(tmp_path)
    loads = []

    def load():
        loads.append(tr.load(tmp_path))
        return loads[-1]

    today, tomorrow = messages(close), market.filter(date_id=DAYS[7])
    with serving(load, model_files=[str(tmp_path)]) as caller:
        answers = caller.answers(today[:30])
        updated = tr.load(tmp_path).update(close)
        updated.save(tmp_path)
        answers += caller.answers(today[30:])
        wait_until(lambda: len(loads) == 1 + looks_in_time)
        later = caller.answers(messages(tomorrow)[:5])
        assert caller.metric("model_version", model="close_size") == 2
    assert [answer["model_version"] for answer in answers + later] == [1] * 55 + [2] * 5
    assert forecasts_in(answers) == trio["size"].predict(close).tolist()
    assert forecasts_in(later) == updated.predict(tomorrow)[: 5 * len(STOCKS)].tolist()


def test_a_damaged_model_is_reported_and_the_old_one_goes_on(trio, close, tmp_path):
    trio["move"].save(tmp_path)
    with serving(lambda: tr.load(tmp_path), model_files=[str(tmp_path)]) as caller:
        (tmp_path / "manifest.json").write_text("{")
        answers = caller.answers(messages(close)[:2])
        assert caller.metric("errors_total", kind="reload") == 1
    assert forecasts_in(answers) == trio["move"].predict(close)[: 2 * len(STOCKS)].tolist()


def test_the_record_is_scored_as_the_models_are(trio, market, close, tmp_path):
    with serving(trio, {"interval": 0.8}, record=str(tmp_path)) as caller:
        caller.answers([*messages(close), messages(close)[-1]])
    rows = market.filter(pl.col("date_id") <= DAYS[6])
    for name, model in trio.items():
        recorded = tr.evaluate_auction(rows, forecasts=tmp_path, target=TARGETS[name])
        batch = tr.evaluate_auction(rows, forecasts=model.predict_frame(close, interval=0.8))
        scores = [result.tables["comparison"].select(cs.numeric()) for result in (recorded, batch)]
        assert_frame_equal(*scores)


def test_orders_from_a_file_that_changes_get_the_replays_children(
    trio, close, tmp_path, monkeypatch
):
    monkeypatch.setattr(service, "LOOK_EVERY_SECONDS", 0.02)
    path = tmp_path / "orders.csv"
    path.write_text("symbol,side,shares\nAAA,buy,900000\n")
    with serving(trio, {"orders": path}, orders=str(path)) as caller:
        with caller.socket("/screen") as screen:
            path.write_text("symbol,side,shares\nAAA,buy,900000\nBBB,sell,70\n")
            wait_until(lambda: len(received(screen)[0].get("orders", ())) == 2)
        answers = caller.answers(messages(close))
    planned = tr.plan_orders(close, path, [trio["size"], trio["move"]]).tables["children"]
    served = [child for answer in answers for child in answer["orders"]]
    assert served == json.loads(planned.write_json())


def test_a_port_that_is_taken_is_named(trio):
    with serving(trio["move"]) as caller, pytest.raises(InputError, match=f"port {caller.port} "):
        serving(trio["move"], port=caller.port).__enter__()
