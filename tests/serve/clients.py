"""Real clients of a service on this machine, and ways to start one."""

import http.client
import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect

from tapereader.live.messages import encode
from tapereader.serve.access import Tokens
from tapereader.serve.service import Service
from tapereader.serve.settings import Settings
from tests.live.driving import instants

TOKENS = Tokens("a-token-made-up-for-tests")
HOST = "127.0.0.1"


@dataclass
class Reply:
    status: int
    headers: dict
    text: str

    @property
    def json(self):
        return json.loads(self.text)


@dataclass
class Caller:
    port: int

    def request(self, method, path, body=None, token=TOKENS.program, **headers):
        connection = http.client.HTTPConnection(HOST, self.port, timeout=60)
        try:
            connection.request(method, path, body, _bearer(token) | headers)
            reply = connection.getresponse()
            return Reply(reply.status, dict(reply.getheaders()), reply.read().decode())
        finally:
            connection.close()

    def post(self, message, **options):
        return self.request("POST", "/messages", message.encode(), **options)

    def answers(self, messages):
        replies = [self.post(message) for message in messages]
        assert [reply.text for reply in replies if reply.status != 200] == []
        return [reply.json for reply in replies]

    def socket(self, path="/ws", token=TOKENS.program, headers=None, **options):
        address, headers = f"ws://{HOST}:{self.port}{path}", _bearer(token) | (headers or {})
        return connect(address, additional_headers=headers, proxy=None, max_size=None, **options)

    def health(self):
        return self.request("GET", "/health", token=None)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.request("GET", "/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        wanted = f"tapereader_{name}", labels
        [value] = [sample.value for sample in samples if (sample.name, sample.labels) == wanted]
        return value

    def past_of(self, stock):
        return self.request("GET", f"/screen/stock?id={stock}").json

    @property
    def screen_address(self):
        return f"http://{HOST}:{self.port}/?token={TOKENS.viewer}"


def messages(rows):
    return [encode("rows", instant) for instant in instants(rows)]


def received(socket, count=1):
    return [json.loads(socket.recv(60)) for _ in range(count)]


def wait_until(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.02)


@contextmanager
def serving(models, session_options=None, warm=True, tokens=TOKENS, **settings):
    """A service on a thread. `models` may be a function that loads them."""
    load = models if callable(models) else lambda: models
    service = Service(load, session_options or {}, Settings(**{"port": 0} | settings), tokens)
    with ThreadPoolExecutor(1) as pool:
        running, caller = pool.submit(service.run), Caller(service.port)
        try:
            if warm:
                wait_until(lambda: running.done() or caller.health().status == 200)
            yield caller
        finally:
            service.stop()
            running.result()


@contextmanager
def command(*arguments, log, token=TOKENS.program):
    """`auction serve` as a process. Yields it, a caller, and what it printed."""
    environment = {name: text for name, text in os.environ.items() if name != "TAPEREADER_TOKEN"}
    words = [sys.executable, "-m", "tapereader", "auction", "serve", "--port", "0"]
    with (
        log.open("a") as errors,
        subprocess.Popen(
            [*words, *map(str, arguments)],
            env=environment | ({"TAPEREADER_TOKEN": token} if token else {}),
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        ) as process,
    ):
        try:
            printed = ""
            while "Screen" not in printed:
                line = process.stdout.readline()
                assert line, log.read_text()
                printed += line
            caller = Caller(int(re.search(r":(\d+)/", printed)[1]))
            wait_until(lambda: caller.health().status == 200)
            yield process, caller, printed
        finally:
            process.kill()


def _bearer(token):
    return {} if token is None else {"Authorization": f"Bearer {token}"}
