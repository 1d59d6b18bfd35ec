"""One simulated stock's raw order flow for a day, from traders who meet in a matching book."""

from typing import Any, NamedTuple

import numpy as np

from tapereader.runtime.jit import formula, kernel
from tapereader.simulate.behaviour import VENUES, Stock
from tapereader.simulate.matching import (
    ASK,
    BID,
    LEVELS,
    NONE,
    Book,
    add,
    away,
    empty_book,
    execute,
    first_on_venue,
    has_quote,
    reduce,
    write_quotes,
)

OPEN, CLOSE = 34_200.0, 57_600.0
LOT = 100
LONGEST_LIFE = 2048
STUB_PROBABILITY = 2e-4
CROSSING_PROBABILITY = 4e-3
# Where the traders' idea of the price wanders each arrival, in spreads, and its pull to the mid.
VOLATILITY, PULL = 0.2, 0.03

Trader = Any  # one record of `behaviour.TRADER`
EXPIRY = np.dtype([("kind", "i4"), ("next_due", "i4")])


class Expiries(NamedTuple):
    """When orders end: the first slot due at each coming arrival, and each slot's successor."""

    first_due: np.ndarray
    orders: np.ndarray
    free: np.ndarray  # a stack of free slots, with its height at 0


def order_flow(
    stock: Stock,
    day: int,
    events: int,
    venues: int = VENUES,
    start: float = OPEN,
    end: float = CLOSE,
) -> np.ndarray:
    """`events` changes to a book that starts empty, as an array of `matching.EVENT` records.

    Times run from `start` to `end`, in seconds after midnight, and are densest near both. A replace
    is a delete and then an add, at one time and with the quotes after both. No venue's own book
    ever locks or crosses; the quotes of several venues together sometimes do.

    >>> flow = order_flow(Stock(0), day=0, events=1000, venues=1)
    >>> len(flow), bool((flow["bid"] < flow["ask"])[100:].all())
    (1000, True)
    """
    behaviour = stock.behaviour(day, venues)
    random = np.random.default_rng([stock.seed, 4, stock.number, day])
    slots = LONGEST_LIFE
    book, level = empty_book(behaviour.price, slots, events)
    expiries = Expiries(
        np.full(LONGEST_LIFE, NONE, np.int32),
        np.zeros(slots, EXPIRY),
        np.append(slots, np.arange(slots)),
    )
    _trade(
        book, expiries, behaviour.periods, behaviour.traders, behaviour.price, float(level), random
    )
    _stamp_times(book.tape, start, end, random)
    return book.tape


@formula
def draw(cumulative: np.ndarray, random: np.random.Generator) -> int:
    chance, choice = random.random(), 0
    while cumulative[choice] <= chance:
        choice += 1
    return choice


@formula
def exponential(random: np.random.Generator) -> float:
    return -np.log(1 - random.random())


@formula
def order_size(trader: Trader, price: float, random: np.random.Generator) -> int:
    if random.random() < trader.fixed:
        return max(1, int(trader.clip / price))
    if random.random() < trader.odd:
        return 1 + int((LOT - 1) * random.random() ** 2)
    if random.random() < trader.block:
        return LOT * (2 + int(trader.lots * exponential(random)))
    return LOT


@formula
def passive_level(
    book: Book,
    trader: Trader,
    side: int,
    fair: float,
    spread: float,
    random: np.random.Generator,
) -> int:
    """Where a trader posts: at or inside the best quote if that is cheap enough, else behind."""
    best, outward = book.top[0].best, away(side)
    if has_quote(book, side) and random.random() < STUB_PROBABILITY:
        return 0 if side == BID else LEVELS - 1
    behind = spread / 2 + trader.depth * max(spread, 1.0) * exponential(random)
    level = int(fair + outward * behind + 0.5)
    if 0 < best[side] < LEVELS - 1 and (best[side] - fair) * outward > 0.3 * spread - 0.5:
        if random.random() < trader.improve:
            level = best[side] - outward
        elif random.random() < trader.join:
            level = best[side]
    level = min(max(level, 2 - side), LEVELS - 2 - side)
    return min(level, best[ASK] - 1) if side == BID else max(level, best[BID] + 1)


@formula
def may_cross(book: Book, side: int, venue: int) -> bool:
    """Whether an order a tick through the other side's best would meet none of its venue's."""
    best, other = book.top[0].best, 1 - side
    if not 2 < best[BID] < best[ASK] < LEVELS - 3:
        return False
    at_best = first_on_venue(book, other, best[other], venue)
    return at_best == NONE and first_on_venue(book, other, best[other] + away(other), venue) == NONE


@formula
def lifetime(trader: Trader, random: np.random.Generator) -> int:
    """Log-logistic: most orders are brief and a few last very long."""
    chance = random.random()
    return 1 + int(min(trader.life * (chance / (1 - chance)) ** 0.7, LONGEST_LIFE - 2))


@formula
def schedule(expiries: Expiries, slot: int, arrival: int) -> None:
    expiries.orders[slot].next_due = expiries.first_due[arrival % LONGEST_LIFE]
    expiries.first_due[arrival % LONGEST_LIFE] = slot


@formula
def expire_orders(
    book: Book,
    expiries: Expiries,
    traders: np.ndarray,
    arrival: int,
    fair: float,
    spread: float,
    random: np.random.Generator,
) -> None:
    """Shrink, replace or cancel each order whose time has come."""
    now = arrival % LONGEST_LIFE
    while expiries.first_due[now] != NONE:
        slot = expiries.first_due[now]
        expiries.first_due[now] = expiries.orders[slot].next_due
        order, trader = book.orders[slot], traders[expiries.orders[slot].kind]
        shares = order.shares
        shrinks = shares > 1 and random.random() < trader.shrink
        if shares:
            cut = LOT if shares > LOT else shares // 2
            reduce(book, slot, cut if shrinks else shares, False)
            if not shrinks and random.random() < trader.replace:
                level = passive_level(book, trader, order.side, fair, spread, random)
                add(book, slot, order.venue, order.side, level, shares)
                row = book.top[0].events - 1
                if row < len(book.tape):
                    book.tape[row].replaces = True
                    write_quotes(book, row - 1)
        if order.shares:
            schedule(expiries, slot, arrival + lifetime(trader, random))
        else:
            expiries.free[0] += 1
            expiries.free[expiries.free[0]] = slot


@kernel
def _trade(
    book: Book,
    expiries: Expiries,
    periods: np.ndarray,
    traders: np.ndarray,
    price: float,
    fair: float,
    random: np.random.Generator,
) -> None:
    """Fill the tape. At each arrival someone takes or posts, and then orders that are due end."""
    top = book.top[0]
    arrival = side = kind = shares = 0
    mirrored = False
    while top.events < len(book.tape):
        now = top.events * len(periods) // len(book.tape)
        period = periods[now]
        quoted = top.best[BID] > 0 and top.best[ASK] < LEVELS - 1
        fair += VOLATILITY * period.spread * np.sqrt(12) * (random.random() - 0.5)
        if quoted:
            fair += PULL * ((top.best[BID] + top.best[ASK]) / 2 - fair)
        if not mirrored:
            if random.random() > period.herding:
                side = int(2 * random.random())
            kind, chance = 0, random.random()
            while traders[now, kind].share <= chance:
                kind += 1
            shares = order_size(traders[now, kind], price, random)
        trader = traders[now, kind]
        venue = draw(trader.venues, random)
        if quoted and random.random() < period.taking:
            execute(book, side, venue, shares)
            fair += away(side) * period.spread / 4
        elif expiries.free[0]:
            slot = expiries.free[expiries.free[0]]
            expiries.free[0] -= 1
            level = passive_level(book, trader, side, fair, period.spread, random)
            life = lifetime(trader, random)
            if random.random() < CROSSING_PROBABILITY and may_cross(book, side, venue):
                level, life = top.best[1 - side] - away(side), 3
            add(book, slot, venue, side, level, shares)
            expiries.orders[slot].kind = kind
            schedule(expiries, slot, arrival + life)
        mirrored = random.random() < trader.mirror
        arrival += 1
        expire_orders(book, expiries, traders[now], arrival, fair, period.spread, random)


def _stamp_times(tape: np.ndarray, start: float, end: float, random: np.random.Generator) -> None:
    gaps = random.standard_exponential(len(tape), np.float32) ** 2
    gaps *= 1 - 2.4 * np.linspace(-0.5, 0.5, len(tape), dtype=np.float32) ** 2
    gaps[tape["replaces"]] = 0
    elapsed = gaps.cumsum(dtype=np.float64)
    elapsed *= (end - start) * 1e9 / (elapsed[-1] + 1)
    tape["time"] = elapsed + start * 1e9
