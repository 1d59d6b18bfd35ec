"""A simulated ITCH day whose books are about as deep, and stocks as unevenly busy, as real ones."""

import shutil

import numpy as np
from isal import igzip

from benchmarks.harness import CACHE, in_child
from tapereader.feeds.updates import joined
from tapereader.market import calendar
from tapereader.market.spec import CLOSE, AuctionSpec
from tapereader.simulate import itch, messages
from tapereader.simulate.auction import auction_days
from tapereader.simulate.behaviour import Stock
from tapereader.simulate.feed import Scenario, feed_day

NAME = "01022024.NASDAQ_ITCH50"
EVENTS_PER_RESTING_ORDER = 30


def folders(stocks, events):
    """The day with about that many events in all, gzipped and plain."""
    folder = CACHE / f"deep-itch-{stocks}-{events}"
    if not folder.exists():
        in_child(_write, stocks, events, folder)
    return {"gzipped": folder / "gzipped", "plain": folder / "plain"}


def _write(stocks, events, folder):
    # Zipf's law, with a flat head: the busiest of 3,000 stocks has 2% of the events.
    share = 1 / (np.arange(stocks) + 10)
    counts = np.maximum(events * share / share.sum(), 200).astype(int)
    spec = AuctionSpec(last_second=CLOSE)
    scenario = Scenario([Stock(number) for number in range(stocks)], counts.tolist(), spec)
    feed = feed_day(scenario, 0, next(auction_days(stocks, 1, spec=spec)))
    feed = feed._replace(orders=joined([_resting(feed.orders, counts), feed.orders]))

    unfinished = folder.with_name(f"{folder.name}-unfinished")
    shutil.rmtree(unfinished, ignore_errors=True)
    for kind in ("gzipped", "plain"):
        (unfinished / kind).mkdir(parents=True)
    with (
        (unfinished / "plain" / NAME).open("wb") as plain,
        igzip.open(unfinished / "gzipped" / f"{NAME}.gz", "wb") as gzipped,
    ):
        for data in itch.itch_bytes(feed):
            plain.write(data)
            gzipped.write(data)
    unfinished.rename(folder)


def _resting(orders, counts):
    """Orders that come at the open and stay all day, over thousands of price levels."""
    random = np.random.default_rng(0)
    prices = np.zeros(len(counts))
    sample = orders[:: max(len(orders) // (200 * len(counts)), 1)]
    usual = sample[(sample["price"] > 10_000) & (sample["price"] < 10**8)]
    prices[usual["stock"]] = usual["price"]
    stock = random.permutation(
        np.repeat(np.arange(len(counts)), counts // EVENTS_PER_RESTING_ORDER)
    )
    rows = np.zeros(len(stock), messages.ORDER_MESSAGE)
    rows["time"] = calendar.OPEN - len(rows) + np.arange(len(rows))
    rows["order_id"] = orders["order_id"].max() + orders["new_id"].max() + 1 + np.arange(len(rows))
    rows["stock"], rows["kind"], rows["shares"] = stock, messages.ADD, 100
    rows["is_bid"] = random.random(len(rows)) < 0.5
    away = np.where(rows["is_bid"], -1, 1) * random.uniform(0.3, 0.9, len(rows))
    rows["price"] = 100 * np.rint(prices[stock] * np.exp(away) / 100)
    return rows
