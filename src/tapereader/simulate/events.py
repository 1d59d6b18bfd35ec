"""Windows of simulated order-book events, in CFM's shape."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from tapereader.errors import require_range
from tapereader.runtime.host import refuse_if_forked
from tapereader.runtime.resources import require_memory
from tapereader.simulate.behaviour import Stock
from tapereader.simulate.market import order_flow
from tapereader.simulate.matching import ADD, STUB_ASK, STUB_BID
from tapereader.tables.order_ids import number_orders
from tapereader.tables.windows import LONGEST_WINDOW

# Events that fill the empty book before the first window, and that pass between windows on average.
WARM_UP, PAUSE = 600, 50
MOST_STOCKS, MOST_DAYS, MOST_EVENTS = 100_000, 100_000, 50_000_000
# CFM's 24 million rows hold eight negative bid sizes.
GLITCH_PROBABILITY = 8 / 24_240_000


def simulate_events(
    stocks: int = 24,
    days: int = 20,
    per_day: int = 20,
    seed: int = 0,
    length: int = 100,
    first_day: int = 0,
    shift: Mapping[str, float] | None = None,
) -> pl.DataFrame:
    """A Polars frame of simulated windows, with `stock`, `date`, `time` and `source`.

    CFM's training files have the size of 335 days, and their test files of the next 170.

    Args:
        stocks: The number of stocks.
        days: The number of trading days.
        per_day: The number of windows for each stock and day.
        seed: The random seed.
        length: The number of events in a window.
        first_day: The day to start on. The same seed with a later day gives the same stocks after
            they have drifted.
        shift: Factors that change how every stock trades, such as `{"spread": 2}`. The kinds are
            spread, sizes, trades, venues, queues and lives. A factor scales the simulator's
            parameter, so the measured change may be smaller.

    >>> simulate_events(stocks=3, days=2, per_day=5).shape
    (3000, 16)
    """
    return pl.concat(event_days(stocks, days, per_day, seed, length, first_day, shift))


def event_days(
    stocks: int,
    days: int,
    per_day: int = 20,
    seed: int = 0,
    length: int = 100,
    first_day: int = 0,
    shift: Mapping[str, float] | None = None,
) -> Iterator[pl.DataFrame]:
    """The rows of `simulate_events`, a day at a time."""
    refuse_if_forked()
    require_range("stocks", stocks, 1, MOST_STOCKS)
    require_range("days", days, 1, MOST_DAYS)
    require_range("length", length, 2, LONGEST_WINDOW)
    require_range("per_day", per_day, 1, MOST_EVENTS // max(length, PAUSE))
    require_range("seed", seed, 0, 2**128)
    require_range("first_day", first_day, 0, MOST_DAYS)
    require_memory(400 * stocks * per_day * length, "One day of these windows")
    market = [Stock(number, seed, shift) for number in range(stocks)]
    return (_day(market, day, per_day, length) for day in range(first_day, first_day + days))


def _day(market: list[Stock], day: int, per_day: int, length: int) -> pl.DataFrame:
    random = np.random.default_rng([market[0].seed, 5, day])
    windows = np.concatenate([_windows(stock, day, per_day, length) for stock in market])
    # Time order, so that neither obs_id nor a window's place gives its stock away.
    order = np.argsort(windows["time"][:, 0], kind="stable")
    windows = windows[order]
    events = windows.reshape(-1)
    first_bid = windows["bid"][:, :1]
    glitch = random.random(len(events)) < GLITCH_PROBABILITY

    def dollars(name: str) -> np.ndarray:
        return (windows[name] - first_bid).ravel() / 10_000

    return pl.DataFrame(
        {
            "obs_id": (day * len(windows) + np.arange(len(windows))).repeat(length),
            "venue": events["venue"].copy(),
            "order_id": number_orders(windows["order_id"].astype(np.int64)).ravel(),
            "action": pl.Series(["A", "D", "U"]).gather(events["action"].astype(np.uint32)),
            "side": pl.Series(["A", "B"]).gather(events["side"].astype(np.uint32)),
            "price": dollars("price"),
            "bid": dollars("bid"),
            "ask": dollars("ask"),
            "bid_size": np.where(glitch, -1, events["bid_size"]),
            "ask_size": events["ask_size"].copy(),
            "trade": events["trade"].copy(),
            "flux": np.where(events["action"] == ADD, events["shares"], -events["shares"]),
            "stock": (order // per_day).astype(np.int32).repeat(length),
        }
    ).with_columns(
        date=pl.lit(day, pl.Int32),
        time=pl.Series((windows["time"][:, 0] // 10**6 / 1000).repeat(length)),
        source=pl.lit("simulated"),
    )


def _windows(stock: Stock, day: int, count: int, length: int) -> np.ndarray:
    """Windows at random times of one stock's day, none overlapping another."""
    random = np.random.default_rng([stock.seed, 6, stock.number, day])
    needed = count * (length + PAUSE)
    starts = np.sort(random.integers(count * PAUSE, size=count)) + np.arange(count) * length
    spare = WARM_UP
    while True:
        flow = order_flow(stock, day, spare + needed)
        quoted = (flow["bid"] > STUB_BID) & (flow["ask"] > 0) & (flow["ask"] < STUB_ASK)
        rows = np.flatnonzero(quoted)[-needed:]
        if len(rows) >= starts[-1] + length:
            return flow[rows[starts[:, None] + np.arange(length)]]
        # A long day can have more events with an empty side than were spare.
        spare += needed // 10 + spare
