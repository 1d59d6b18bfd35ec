"""Each event as a row of small integers that say what a trader would notice about it.

Prices count ticks, sizes count lots, and everything is seen from the order's own side, so that a
rising market reads like a falling one. To add a token, add its line to `Token` and `VALUES`,
write it in `describe_events` or `follow_orders`, and list it in `augmentation.TOKEN_GROUPS`
and in the aspects of `encoding.TOKENS`.
"""

from enum import IntEnum
from functools import cache

import numpy as np

from tapereader.runtime.jit import formula, kernel


class Token(IntEnum):
    KIND = 0  # add, cancel, shrink, grow, fill or part fill
    VENUE = 1
    TICK = 2  # which of the known tick sizes the window has, and whether the price is off it
    DEPTH = 3  # ticks behind the best quote before the event; below the middle is inside it
    SPREAD = 4
    MOVE = 5  # of the order's own best quote
    STEP = 6  # ticks from the side's last order
    SIZE = 7
    ROUNDNESS = 8  # of the size and of its side's queue
    QUEUE = 9  # shares at the order's own best quote
    OTHER_QUEUE = 10
    LIKENESS = 11  # which of side, venue, size and price are the last event's
    AGE = 12  # events since this order's last
    LIFE = 13  # events until its next
    FATE = 14  # that next event's kind, or a replace


MOST_VENUES, MOST_TICKS, SIZES, QUEUES = 63, 16, 100, 66
VALUES = {
    Token.KIND: 6,
    Token.VENUE: MOST_VENUES + 1,
    Token.TICK: 2 * MOST_TICKS,
    Token.DEPTH: 57,
    Token.SPREAD: 57,
    Token.MOVE: 57,
    Token.STEP: 57,
    Token.SIZE: SIZES,
    Token.ROUNDNESS: 15,
    Token.QUEUE: QUEUES,
    Token.OTHER_QUEUE: QUEUES,
    Token.LIKENESS: 16,
    Token.AGE: 29,
    Token.LIFE: 29,
    Token.FATE: 8,
}
# How many neighbouring values of a token that measures an amount start out alike.
BLUR = {
    **dict.fromkeys([Token.DEPTH, Token.SPREAD, Token.MOVE, Token.STEP], 2.0),
    **dict.fromkeys([Token.AGE, Token.LIFE], 2.0),
    **dict.fromkeys([Token.SIZE, Token.QUEUE, Token.OTHER_QUEUE], 3.0),
}
# One table holds every token's embeddings, a row for each value.
TABLE_ROWS = sum(VALUES.values())
TABLE_STARTS = np.cumsum([0, *(VALUES[token] for token in Token)])[:-1]
SIZES_PER_DOUBLING, QUEUES_PER_DOUBLING = 6, 3
# What each queue token stands for, in doublings above one lot.
QUEUE_LEVELS = np.arange(QUEUES) / QUEUES_PER_DOUBLING - 7
# A roundness token below this is that of a size in whole lots.
NOT_IN_LOTS = 6
FARTHEST = 28
ADD, CANCEL, SHRINK, GROW, FILL, PART_FILL, REPLACE = range(7)
SAME_SIDE, SAME_VENUE, SAME_SIZE, SAME_PRICE = 1, 2, 4, 8
BID = 1


@cache
def blurring() -> np.ndarray:
    """Mixes the table's rows of nearby amounts, so that a rare size learns from its neighbours."""
    mixing = np.eye(TABLE_ROWS, dtype=np.float32)
    for token, reach in BLUR.items():
        values = np.arange(VALUES[token])
        near = np.exp(-(((values - values[:, None]) / reach) ** 2) / 2)
        # Tails this faint change nothing, and would be slow denormal numbers in float32.
        near[near < 1e-12] = 0
        own = slice(TABLE_STARTS[token], TABLE_STARTS[token] + len(values))
        mixing[own, own] = 0.5 * mixing[own, own] + near / np.linalg.norm(near, axis=1)[:, None]
    return mixing


def replace_queues(tokens: np.ndarray, replacements: list[int]) -> None:
    """Change each token of both queues, in place, to the one at its place in `replacements`."""
    table = np.array(replacements, np.uint8)
    for token in (Token.QUEUE, Token.OTHER_QUEUE):
        tokens[..., token] = table[tokens[..., token]]


@formula
def count_token(count: float) -> int:
    """Exact up to 5, and then three values to a doubling."""
    if count < 5.5:
        return int(count + 0.5)
    return int(min(5.5 + 3 * np.log2(count / 5), FARTHEST))


@formula
def signed_token(count: float) -> int:
    return FARTHEST + (count_token(count) if count >= 0 else -count_token(-count))


@formula
def lots_token(lots: float, per_doubling: int, values: int) -> int:
    """A log scale that starts at 1/128 of a lot."""
    return int(min(per_doubling * np.log2(max(lots * 128, 1.0)) + 0.5, values - 1))


@formula
def is_whole(x: float, tolerance: float) -> bool:
    return abs(x - np.rint(x)) < tolerance


@formula
def roundness(lots: float, queue: float) -> int:
    if is_whole(lots, 1e-6):
        size = 0 if lots < 1.5 else 1
    else:
        size = 2 if is_whole(lots * 4, 1e-6) else 3 if is_whole(lots * 10, 1e-6) else 4
    return 3 * size + (0 if queue == lots else 1 if is_whole(queue, 1e-6) else 2)


@formula
def kind_token(action: int, trade: bool, flux: float) -> int:
    if action == 0:
        return ADD
    if action == 1:
        return FILL if trade else CANCEL
    return PART_FILL if trade else GROW if flux > 0 else SHRINK


@formula
def tick_of(price: np.ndarray, bid: np.ndarray, ask: np.ndarray, ticks: np.ndarray) -> int:
    """The largest of `ticks`, which ascend, that nearly all of a window's prices are steps of."""
    for choice in range(len(ticks) - 1, 0, -1):
        fits = 0
        for e in range(len(price)):
            fits += is_whole((price[e] - bid[0]) / ticks[choice], 0.02) and is_whole(
                (ask[e] - bid[e]) / ticks[choice], 0.02
            )
        if fits >= 0.9 * len(price):
            return choice
    return 0


@kernel
def describe_events(
    venue: np.ndarray,
    action: np.ndarray,
    side: np.ndarray,
    trade: np.ndarray,
    price: np.ndarray,
    bid: np.ndarray,
    ask: np.ndarray,
    bid_size: np.ndarray,
    ask_size: np.ndarray,
    flux: np.ndarray,
    ticks: np.ndarray,
    lot: float,
    tokens: np.ndarray,
) -> None:
    """Write the tokens that need only the event and those just before it."""
    last_price = np.empty(2)
    for w in range(len(tokens)):
        choice = tick_of(price[w], bid[w], ask[w], ticks)
        tick = ticks[choice]
        last_price[0], last_price[BID] = ask[w, 0], bid[w, 0]
        for e in range(tokens.shape[1]):
            token, before, own = tokens[w, e], max(e - 1, 0), side[w, e]
            if own == BID:
                outward, best, best_before = -1 / tick, bid[w, e], bid[w, before]
                queue, other_queue = bid_size[w, e] / lot, ask_size[w, e] / lot
            else:
                outward, best, best_before = 1 / tick, ask[w, e], ask[w, before]
                queue, other_queue = ask_size[w, e] / lot, bid_size[w, e] / lot
            depth, lots = (price[w, e] - best_before) * outward, abs(flux[w, e]) / lot
            token[Token.KIND] = kind_token(action[w, e], trade[w, e], flux[w, e])
            token[Token.VENUE] = venue[w, e]
            token[Token.TICK] = 2 * choice + (abs(depth) < 50 and not is_whole(depth, 0.2))
            token[Token.DEPTH] = signed_token(depth)
            token[Token.SPREAD] = signed_token((ask[w, e] - bid[w, e]) / tick)
            token[Token.MOVE] = signed_token((best - best_before) * outward)
            token[Token.STEP] = signed_token((price[w, e] - last_price[own]) * outward)
            token[Token.SIZE] = lots_token(lots, SIZES_PER_DOUBLING, SIZES)
            token[Token.ROUNDNESS] = roundness(lots, queue)
            token[Token.QUEUE] = lots_token(queue, QUEUES_PER_DOUBLING, QUEUES)
            token[Token.OTHER_QUEUE] = lots_token(other_queue, QUEUES_PER_DOUBLING, QUEUES)
            token[Token.LIKENESS] = (e > 0) * (
                SAME_SIDE * (own == side[w, before])
                + SAME_VENUE * (venue[w, e] == venue[w, before])
                + SAME_SIZE * (abs(flux[w, e]) == abs(flux[w, before]))
                + SAME_PRICE * (price[w, e] == price[w, before])
            )
            last_price[own] = price[w, e]


@kernel
def follow_orders(order_id: np.ndarray, tokens: np.ndarray) -> None:
    """Write each order's life. Order ids are below the windows' length."""
    length = tokens.shape[1]
    last_seen = np.empty(length, np.int64)
    for w in range(len(tokens)):
        last_seen[:] = -1
        for later in range(length):
            earlier = last_seen[order_id[w, later]]
            last_seen[order_id[w, later]] = later
            if earlier < 0:
                continue
            tokens[w, earlier, Token.LIFE] = count_token(later - earlier)
            tokens[w, later, Token.AGE] = count_token(later - earlier)
            fate = tokens[w, later, Token.KIND]
            if fate == CANCEL and later + 1 < length and tokens[w, later + 1, Token.KIND] == ADD:
                wanted = SAME_SIDE | SAME_VENUE
                if tokens[w, later + 1, Token.LIKENESS] & wanted == wanted:
                    fate = REPLACE
            tokens[w, earlier, Token.FATE] = 1 + fate
