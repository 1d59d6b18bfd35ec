"""The service's memory over 100 days of 200 stocks, with three models and 20 screens open."""

import asyncio
import tempfile

import numpy as np
import psutil

from benchmarks.service import closes, model_folders, served


def run(quick):
    asyncio.run(_follow(model_folders(quick), days=5 if quick else 100))


async def _follow(folders, days):
    print("| days through one service | median latency | memory |\n|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as state:
        async with served(folders, "--state", state) as service:
            seconds = []
            for number, (instants, outcomes) in enumerate(closes(200, days), 1):
                seconds += [await service.post("rows", instant) for instant in instants]
                await service.post("targets", outcomes)
                if number % (days // 5) == 0:
                    memory = psutil.Process(service.pid).memory_info().rss / 1e6
                    print(f"| {number} | {1000 * np.median(seconds):.2f} ms | {memory:,.0f} MB |")
                    seconds.clear()
