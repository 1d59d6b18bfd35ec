"""Latency and memory over 500 days of one live session, with and without refits."""

import numpy as np
import psutil

import tapereader as tr
from benchmarks.harness import latencies
from benchmarks.inputs import SEED
from tapereader.market.target import OUTCOMES
from tapereader.simulate.auction import auction_days


def run(quick):
    days, stocks = (20, 50) if quick else (500, 200)
    model = tr.AuctionForecaster().fit(tr.simulate_auction(stocks, 30, SEED))
    for refit_every in (None, 20):
        _session(model, days, stocks, refit_every)


def _session(model, days, stocks, refit_every):
    session, seconds = model.live(refit_every=refit_every), []
    print(f"| days through one session, {refit_every=} | median latency | memory |\n|--:|--:|--:|")
    for number, day in enumerate(auction_days(stocks, days, SEED), 1):
        seconds += latencies(session.update, day.drop(OUTCOMES).partition_by("time_id"))
        session.reveal(day.select("stock_id", "date_id", "seconds_in_bucket", "target"))
        session.wait()
        if number % (days // 5) == 0:
            memory = psutil.Process().memory_info().rss / 1e6
            print(f"| {number} | {1000 * np.median(seconds):.2f} ms | {memory:,.0f} MB |")
            seconds.clear()
    print()
