"""`auction serve` as a process, and its options."""

import json
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import polars as pl
import pytest
from websockets.exceptions import ConnectionClosed

from tapereader import cli
from tapereader.cli import demo
from tapereader.cli.shutdown import graceful_stops
from tests.live.driving import forecasts_in
from tests.serve.clients import TOKENS, Caller, command, messages, received, wait_until


def test_a_kill_at_1556_changes_no_number_and_sigterm_stops_it_cleanly(trio, close, tmp_path):
    trio["size"].save(tmp_path / "model")
    options = [f"--{name}={tmp_path / name}" for name in ("model", "state", "record")]
    sent, log, batch = messages(close), tmp_path / "log", trio["size"].predict_frame(close)

    with command(*options, log=log) as (process, caller, printed):
        assert printed == f"Screen: {caller.screen_address}\n"
        before = caller.answers(sent[:37])
        process.kill()

    with command(*options, log=log, token=None) as (process, caller, printed):
        made, viewer = re.fullmatch(r"Token: (\w+)\nScreen: \S+token=(\w+)\n", printed).groups()
        assert caller.health().json["last_instant"]["time"] == "2024-03-12T15:56:00-04:00"
        past = caller.request("GET", "/screen/stock?id=AAA", token=viewer).json
        assert caller.post(sent[36]).status == 401
        again, *after = (caller.post(message, token=made).json for message in sent[36:])
        with caller.socket(token=viewer) as socket:
            process.send_signal(signal.SIGTERM)
            with pytest.raises(ConnectionClosed, match="1012"):
                socket.recv(60)
        assert process.wait(60) == 0

    assert again["forecasts"] == before[-1]["forecasts"]
    assert forecasts_in(before + after) == batch["forecast"].to_list()
    own = batch.filter(stock_id="AAA")["forecast"]
    np.testing.assert_allclose(past["columns"]["0.forecast"], own[:37], rtol=1e-6)
    recorded = pl.read_csv(tmp_path / "record" / "*.csv")
    assert sorted(recorded["forecast"]) == sorted(batch["forecast"])
    events = [json.loads(line)["event"] for line in log.read_text().splitlines()]
    assert events.count("ready") == 2 and events[-1] == "stop"
    assert not any(token in log.read_text() for token in (TOKENS.program, made, viewer))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--speed 2", "--speed needs --feed"),
        ("--feed a --speed 0", "above 0"),
        ("--feed a --speed nan", "above 0"),
        ("--feed a --databento XNAS.ITCH", "Choose one"),
        ("--databento XNAS.ITCH", "needs your API key in DATABENTO_API_KEY"),
        ("--symbols A", "need --feed"),
        ("--state a --record a/b", "inside the input folder"),
        ("--host=", "--host is empty"),
        ("", "absent does not exist"),
    ],
)
def test_options_that_cannot_work_get_one_error(run, monkeypatch, tmp_path, options, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DATABENTO_API_KEY", raising=False)
    outcome = run("auction", "serve", "--model", "absent", "--port", "0", *options.split())
    assert (outcome.code, outcome.out) == (2, "")
    [line] = outcome.err.splitlines()
    assert cause in line


@pytest.mark.slow
@pytest.mark.usefixtures("run")  # which puts the log back as it was
def test_the_demo_replays_an_unseen_close_with_its_orders(tmp_path, monkeypatch, capsys):
    wanted = re.compile(r"convert|train .* --target")
    steps = [step for step in demo.JOBS["auction"] if callable(step) or wanted.search(step)]
    monkeypatch.setattr(demo, "JOBS", {"auction": steps})
    monkeypatch.setattr(demo, "STORY", {})
    monkeypatch.setattr(demo, "FEED", "simulate feed --out raw --stocks 20 --days 42 --events 200")
    monkeypatch.setenv("TAPEREADER_TOKEN", TOKENS.program)
    with ThreadPoolExecutor(1) as pool:
        running, printed = pool.submit(cli.run, ["demo", "--serve", "--out", str(tmp_path)]), ""
        try:
            while "Screen: " not in printed:
                assert not wait([running], 0.1).done
                printed += capsys.readouterr().out
            caller = Caller(int(re.search(r":(\d+)/\?token", printed)[1]))
            wait_until(lambda: caller.health().json["last_instant"])
            with caller.socket("/screen") as screen:
                [shown] = received(screen)
        finally:
            for stop in list(graceful_stops):
                stop()
    assert running.result() == 0
    assert (shown["sheet"]["day"], shown["sheet"]["is_simulated"]) == ("2024-03-01", True)
    assert (len(shown["sheet"]["models"]), len(shown["orders"])) == (3, 20)


def test_without_the_extra_it_says_what_to_install(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert 'pip install ".[serve]"' in run("auction", "serve", "--model", "a").err
