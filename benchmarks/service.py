"""From posting an instant to having its answer, with three models and 20 screens open.

The service is the real command, in a process of its own. The session alone is timed here, on the
same instants in turn, from a frame in memory to its array of forecasts.
"""

import asyncio
import gc
import http.client
import os
import re
import subprocess
import sys
import time
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import numpy as np
import polars as pl
from websockets.asyncio.client import connect

import tapereader as tr
from benchmarks.harness import CACHE, latencies
from benchmarks.inputs import SEED
from tapereader.live.messages import encode
from tapereader.market.target import OUTCOMES
from tapereader.simulate.auction import auction_days

SCREENS = 20
TARGETS = ("mid", "close_price", "close_size")
_HOST, _TOKEN = "127.0.0.1", "made-up-for-the-benchmark"
_BEARER = {"Authorization": f"Bearer {_TOKEN}"}


def run(quick):
    folders = model_folders(quick)
    print("| stocks | percentile | the session alone | the service | more | target |")
    print("|--:|--:|--:|--:|--:|---|")
    for stocks, days in ((200, 1),) if quick else ((200, 20), (3000, 4)):
        alone, served = 1000 * np.array(asyncio.run(_timed(folders, stocks, days)))
        for level in (50, 99):
            base, ours = np.percentile(alone, level), np.percentile(served, level)
            if stocks == 200:
                target, is_met = "2 ms more", ours - base < 2
            else:
                target, is_met = "100 ms in all", ours < 100
            verdict = f"under {target}, {'met' if is_met else 'MISSED'}" if level == 99 else ""
            figures = " | ".join(f"{ms:.2f} ms" for ms in (base, ours, ours - base))
            print(f"| {stocks:,} | {level} | {figures} | {verdict} |", flush=True)


def model_folders(quick):
    """A default model of each target, trained once."""
    stocks = 20 if quick else 100
    folders = [CACHE / f"service-{stocks}" / target for target in TARGETS]
    for folder in folders:
        if not folder.exists():
            history = tr.simulate_auction(stocks, 20, SEED)
            tr.AuctionForecaster(target=folder.name).fit(history).save(folder)
    return folders


def closes(stocks, days):
    """Each day's instants and outcomes. A simulated day lacks a few stocks, so more are made."""
    for made in auction_days(stocks + stocks // 10, days, SEED + 1):
        day = made.filter(pl.col("stock_id").rank("dense") <= stocks)
        outcomes = day.select("stock_id", "date_id", "seconds_in_bucket", *OUTCOMES)
        yield day.drop(OUTCOMES).partition_by("seconds_in_bucket"), outcomes


@dataclass
class Served:
    pid: int
    connection: http.client.HTTPConnection
    screens: list

    async def post(self, kind, rows):
        """The seconds until the whole answer had come. It returns once every screen has drawn."""
        message = encode(kind, rows).encode()
        started = time.perf_counter()
        self.connection.request("POST", "/messages", message, _BEARER)
        reply = self.connection.getresponse()
        answer = reply.read()
        seconds = time.perf_counter() - started
        if reply.status != 200:
            raise RuntimeError(answer)
        for screen in self.screens:
            await _next_sheet(screen)
        return seconds


@asynccontextmanager
async def served(folders, *options):
    models = [word for folder in folders for word in ("--model", folder)]
    command = [sys.executable, "-m", "tapereader", "auction", "serve", "--port", "0", *models]
    async with AsyncExitStack() as stack:
        process = subprocess.Popen(
            [*command, *options],
            env=os.environ | {"TAPEREADER_TOKEN": _TOKEN},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        stack.enter_context(process)
        stack.callback(process.terminate)
        port = int(re.search(r":(\d+)/", process.stdout.readline())[1])
        address = f"ws://{_HOST}:{port}/screen"
        screens = []
        for _ in range(SCREENS):
            opening = connect(address, additional_headers=_BEARER, proxy=None, max_size=None)
            screens.append(await stack.enter_async_context(opening))
            await _next_sheet(screens[-1])
        yield Served(process.pid, http.client.HTTPConnection(_HOST, port), screens)


async def _next_sheet(screen):
    """Pass over the ticks of its clock."""
    while b'"sheet":' not in (await screen.recv(decode=False))[:1000]:
        pass


async def _timed(folders, stocks, days):
    session = tr.LiveSession({folder.name: tr.load(folder) for folder in folders})
    session.warm_up()
    gc.freeze()  # as the command does
    alone, through_service = [], []
    async with served(folders) as service:
        for instants, outcomes in closes(stocks, days):
            for instant in instants:
                alone += latencies(session.update, [instant])
                through_service.append(await service.post("rows", instant))
            session.reveal(outcomes)
            await service.post("targets", outcomes)
    return alone, through_service
