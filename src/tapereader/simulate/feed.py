"""Raw feeds of a simulated exchange, from the first order to the closing imbalances."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from itertools import count, islice
from pathlib import Path

import numpy as np
import polars as pl
from isal import isal_zlib

from tapereader.errors import InputError, require_range, suggest
from tapereader.feeds.updates import joined, taken
from tapereader.io import files, outputs
from tapereader.market import calendar
from tapereader.market.spec import CLOSE, NASDAQ, AuctionSpec
from tapereader.runtime.compute import Compute
from tapereader.runtime.progress import bar
from tapereader.runtime.resources import require_memory
from tapereader.simulate import dbn, itch, market, matching, messages
from tapereader.simulate.auction import auction_days
from tapereader.simulate.behaviour import Stock
from tapereader.simulate.messages import ADD, CANCEL, DELETE, EXECUTE, REPLACE, FeedDay

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FORMATS = ("itch", "dbn")
FIRST_DATE = date(2024, 1, 2)
PREFIX = "simulated-"
_BYTES_PER_EVENT = 125
CHANNELS = ("both", "quotes", "imbalances")


@dataclass(frozen=True)
class Scenario:
    """All that decides a day's messages, beside its number and its auction."""

    stocks: list[Stock]
    events: list[int]  # by stock
    spec: AuctionSpec
    halts: int = 0
    listed_elsewhere: int = 0
    gap: tuple[float, float] | None = None
    gap_in: str = "both"


def simulate_feed(
    out_folder: files.PathLike,
    format: str = "itch",
    stocks: int = 24,
    days: int = 5,
    seed: int = 0,
    events: int = 5_000,
    signal: float = 1.0,
    threads: int | None = None,
    *,
    step: int = NASDAQ.step,
    halts: int = 0,
    listed_elsewhere: int = 0,
    gap: tuple[float, float] | None = None,
    gap_in: str = "both",
) -> list[str]:
    """Write a simulated exchange's raw files, and return their paths.

    Both formats hold the same days for a seed. In the last ten minutes, each stock has one bid and
    one ask, which follow `simulate_auction`, as its imbalances do.

    Args:
        out_folder: The folder to write.
        format: "itch" for one gzipped file a day, or "dbn" for a file a day of each schema.
        stocks: The number of stocks.
        days: The number of trading days.
        seed: The random seed.
        events: Each stock's order-book events, from the open until ten minutes before the close.
        signal: Scales how much can be forecast. At 0 nothing can, and below 0 the signal is
            reversed.
        threads: The most cores to use. None uses every core that the process may.
        step: The seconds between new quotes and imbalance values in the auction.
        halts: The number of stocks that are halted during each auction.
        listed_elsewhere: The number of stocks that NYSE lists. They are the last ones.
        gap: Two seconds of the auction, between which messages are lost.
        gap_in: Which messages are lost: "quotes", "imbalances" or "both".
    """
    if format not in FORMATS:
        raise InputError(f'no format "{format}". {suggest(format, FORMATS)}')
    require_range("stocks", stocks, 2, 20_000)
    require_range("days", days, 1, 10_000)
    require_range("seed", seed, 0, 2**63)
    require_range("events", events, 200, 10**8)
    require_range("halts", halts, 0, stocks)
    require_range("listed_elsewhere", listed_elsewhere, 0, stocks)
    if gap and not gap[0] < gap[1]:
        raise InputError(
            f"the gap is from second {gap[0]} to {gap[1]}; it must end after it starts."
        )
    if gap_in not in CHANNELS:
        raise InputError(f'gap_in is "{gap_in}". {suggest(gap_in, CHANNELS)}')
    spec = AuctionSpec(step=step, last_second=CLOSE)
    compute = Compute(threads)
    require_memory(stocks * events * _BYTES_PER_EVENT * min(compute.cores, days), "That feed")
    folder = str(out_folder).rstrip("/")
    if not files.is_remote(folder) and Path(folder).is_file():
        raise InputError(f"{folder} is a file. Name a folder.")
    auctions = enumerate(auction_days(stocks, days, seed, signal, spec))
    universe = [Stock(number, seed) for number in range(stocks)]
    scenario = Scenario(universe, [events] * stocks, spec, halts, listed_elsewhere, gap, gap_in)
    write_day = partial(_write_day, folder, format, scenario)
    paths = []
    with bar("Simulating", days) as advance:
        for written in compute.map(write_day, auctions):
            paths += written
            advance()
    return paths


def feed_day(scenario: Scenario, number: int, auction: pl.DataFrame) -> FeedDay:
    """One day's messages, given that day's rows of the simulated auction table."""
    stocks, events, spec = scenario.stocks, np.array(scenario.events), scenario.spec
    dates = (FIRST_DATE + timedelta(days) for days in count())
    day = next(islice(filter(calendar.is_trading_day, dates), number, None))
    random = np.random.default_rng([stocks[0].seed, 7, number])
    auction_start = calendar.auction_start(day) - calendar.midnight(day)
    flows, prices = [], np.empty(len(stocks))
    for stock in stocks:
        end = auction_start / calendar.SECOND - 3
        tape = market.order_flow(stock, number, scenario.events[stock.number], venues=1, end=end)
        prices[stock.number] = np.median(tape["price"][-100:])
        flows.append(_continuous(tape, stock.number, auction_start - 2 * calendar.SECOND))
    grid = _grid(auction, len(stocks), spec)
    instants = auction_start + np.indices(grid["wap"].shape)[0] * spec.step * calendar.SECOND
    flows.append(_closing_quotes(grid, prices, events + 1, instants, random))
    orders = joined(flows, by_time=True)
    del flows
    orders = _numbered(orders, events + 1 + 2 * len(instants))
    imbalances = _imbalances(grid, prices, auction_start, spec, random)
    crosses = _crosses(grid, prices, auction_start + CLOSE * calendar.SECOND, random)
    halts = np.zeros(scenario.halts, messages.HALT_MESSAGE)
    halts["stock"] = random.choice(len(stocks), len(halts), replace=False)
    # Halts fall well inside the auction, so that a stock has rows before and after.
    halts["time"] = auction_start + np.sort(random.uniform(90, 510, len(halts))) * calendar.SECOND

    def published(rows: np.ndarray, channel: str) -> np.ndarray:
        halted_from = np.full(len(stocks), calendar.DAY)
        halted_from[halts["stock"]] = halts["time"]
        is_kept = rows["time"] < halted_from[rows["stock"]]
        if scenario.gap and scenario.gap_in in ("both", channel):
            start, end = (auction_start + second * calendar.SECOND for second in scenario.gap)
            is_kept &= (rows["time"] < start) | (rows["time"] >= end)
        return rows if is_kept.all() else taken(rows, is_kept)

    return FeedDay(
        day,
        [f"SIM{stock.number:0{len(str(len(stocks) - 1))}}" for stock in stocks],
        np.arange(len(stocks)) < len(stocks) - scenario.listed_elsewhere,
        published(orders, "quotes"),
        published(imbalances, "imbalances"),
        halts,
        published(crosses, "crosses"),
    )


def _write_day(
    folder: str, format: str, scenario: Scenario, auction: tuple[int, pl.DataFrame]
) -> list[str]:
    feed = feed_day(scenario, *auction)
    stem = f"{folder}/{PREFIX}{feed.day}"
    if format == "itch":
        return [_write(f"{stem}.itch.gz", itch.itch_bytes(feed))]
    schemas = {
        "mbo": dbn.mbo_bytes,
        "imbalance": dbn.imbalance_bytes,
        "statistics": dbn.statistics_bytes,
        "definition": dbn.definition_bytes,
        "status": dbn.status_bytes,
    }
    return [_write(f"{stem}.{schema}.dbn.zst", pack(feed)) for schema, pack in schemas.items()]


def _write(path: str, chunks: Iterable[bytes]) -> str:
    gzip_framing = 16 + isal_zlib.MAX_WBITS
    is_gzip = path.endswith(".gz")
    packer = isal_zlib.compressobj(wbits=gzip_framing) if is_gzip else zstd.ZstdCompressor()
    with outputs.atomic_file(path) as temporary, temporary.open("wb") as file:
        file.writelines(map(packer.compress, chunks))
        file.write(packer.flush())
    return path


def _continuous(tape: np.ndarray, stock: int, end: int) -> np.ndarray:
    """A stock's order flow as messages, and at `end` a delete for each order that is left."""
    is_add = tape["action"] == matching.ADD
    rows = np.zeros(len(tape), messages.ORDER_MESSAGE)
    for name in ("time", "order_id", "price", "shares"):
        rows[name] = tape[name]
    rows["stock"], rows["is_bid"] = stock, tape["side"] == matching.BID
    rows["kind"] = np.select(
        [is_add, tape["trade"], tape["action"] == matching.DELETE], [ADD, EXECUTE, DELETE], CANCEL
    )
    shares_left = np.bincount(tape["order_id"], np.where(is_add, tape["shares"], -tape["shares"]))
    left = taken(rows, is_add & (shares_left[tape["order_id"]] > 0))
    left["time"], left["kind"], left["shares"] = end, DELETE, shares_left[left["order_id"]]
    new = np.flatnonzero(tape["replaces"])
    rows["kind"][new - 1] = REPLACE
    fields = ["order_id", "price", "shares"]
    rows[["new_id", "new_price", "new_shares"]][new - 1] = rows[fields][new]
    return joined([taken(rows, ~tape["replaces"]), left])


def _grid(auction: pl.DataFrame, stocks: int, spec: AuctionSpec) -> dict[str, np.ndarray]:
    """Each column by instant and stock."""
    place = auction["seconds_in_bucket"].to_numpy() // spec.step, auction["stock_id"].to_numpy()
    grid = {}
    for cells in auction.select(pl.col(pl.Float64), flag="imbalance_buy_sell_flag"):
        grid[cells.name] = np.full((len(spec.seconds), stocks), np.nan)
        grid[cells.name][place] = cells.to_numpy()
    return grid


def _closing_quotes(
    grid: dict[str, np.ndarray],
    prices: np.ndarray,
    first_ids: np.ndarray,
    instants: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """One bid and one ask for each stock, replaced just before each instant."""
    bid = np.rint(grid["bid_price"] * prices)
    ask = np.maximum(np.rint(grid["ask_price"] * prices), bid + 1)
    times = instants - random.integers(1, calendar.SECOND, bid.shape)
    stock, cut = (~np.isnan(bid + ask + grid["bid_size"] + grid["ask_size"])).T.nonzero()
    is_first = np.diff(stock, prepend=-1) > 0
    rising = np.diff(bid[cut, stock], prepend=0) > 0
    sides = []
    for is_bid, price, value in ((True, bid, grid["bid_size"]), (False, ask, grid["ask_size"])):
        rows = np.zeros(len(cut), messages.ORDER_MESSAGE)
        rows["stock"], rows["is_bid"] = stock, is_bid
        rows["kind"] = np.where(is_first, ADD, REPLACE)
        # The side that is moving away goes first, so that the two never cross.
        rows["time"] = times[cut, stock] + (rising == is_bid)
        shares = np.maximum(np.rint(1e4 * value[cut, stock] / price[cut, stock]), 1)
        new = {
            "id": first_ids[stock] + 2 * cut + is_bid,
            "price": price[cut, stock],
            "shares": shares,
        }
        for (name, values), old_name in zip(
            new.items(), ("order_id", "price", "shares"), strict=True
        ):
            rows[f"new_{name}"] = values
            rows[old_name] = np.where(is_first, values, np.roll(values, 1))
        sides.append(rows)
    return joined(sides)


def _imbalances(
    grid: dict[str, np.ndarray],
    prices: np.ndarray,
    start: int,
    spec: AuctionSpec,
    random: np.random.Generator,
) -> np.ndarray:
    """As Nasdaq's: every 10 s, then each second, and a fraction of a second late."""
    late = random.integers(calendar.SECOND // 5, 3 * calendar.SECOND // 5, grid["wap"].shape)
    seconds = np.r_[0 : spec.rule_changes[0] : 10, spec.rule_changes[0] : CLOSE]
    grid = {name: values[seconds // spec.step] for name, values in grid.items()}
    reference = grid["reference_price"] * prices
    is_known = ~np.isnan(reference)
    columns = {
        "time": start + seconds[:, None] * calendar.SECOND + late[seconds // spec.step],
        "stock": np.indices(reference.shape)[1],
        "direction": grid["flag"],
        "reference": reference,
        "near": grid["near_price"] * prices,
        "far": grid["far_price"] * prices,
        "paired": 1e4 * grid["matched_size"] / reference,
        "unpaired": 1e4 * grid["imbalance_size"] / reference,
    }
    rows = np.zeros(is_known.sum(), messages.IMBALANCE_MESSAGE)
    for name, values in columns.items():
        whole = np.rint(np.nan_to_num(values[is_known]))
        rows[name] = whole if name == "time" else whole.clip(-1, 2 * 10**9)
    return taken(rows, rows["time"].argsort(kind="stable"))


def _crosses(
    grid: dict[str, np.ndarray], prices: np.ndarray, close: int, random: np.random.Generator
) -> np.ndarray:
    """Each stock's cross, within a second of the close."""
    price = np.rint(grid["cross_price"][-1] * prices)
    stocks = np.flatnonzero(price > 0)
    rows = np.zeros(len(stocks), messages.CROSS_MESSAGE)
    rows["time"] = close + np.sort(
        random.integers(calendar.SECOND // 10, calendar.SECOND, len(rows))
    )
    rows["stock"], rows["price"] = stocks, price[stocks]
    rows["shares"] = np.rint(1e4 * grid["cross_size"][-1, stocks] / price[stocks])
    return rows


def _numbered(orders: np.ndarray, ids_per_stock: np.ndarray) -> np.ndarray:
    """Give each message a time of its own, and number all stocks' orders as they arrive."""
    steps = np.arange(len(orders))
    orders["time"] = np.maximum.accumulate(orders["time"] - steps) + steps
    base = (ids_per_stock.cumsum() - ids_per_stock)[orders["stock"]]
    is_replace = orders["kind"] == REPLACE
    arriving = (base + np.where(is_replace, orders["new_id"], orders["order_id"]))[
        is_replace | (orders["kind"] == ADD)
    ]
    numbers = np.zeros(ids_per_stock.sum(), np.uint32)
    numbers[arriving] = np.arange(1, len(arriving) + 1)
    for name in ("order_id", "new_id"):
        orders[name] = numbers[base + orders[name]]
    return orders
