"""Blocks of windows into what networks read: (window, event, column) arrays."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from tapereader.identify.features.summaries import LIVES, QUEUES, SIZES, SPREAD, TRADES, VENUES
from tapereader.identify.features.tokens import (
    SAME_PRICE,
    SAME_SIZE,
    SAME_VENUE,
    Token,
    describe_events,
    follow_orders,
    replace_queues,
)
from tapereader.identify.features.units import Units
from tapereader.tables.windows import WindowBlock


@dataclass(frozen=True)
class Encoding:
    columns: int
    dtype: type
    write: Callable[[WindowBlock, Units, np.ndarray], None]
    aspects: dict[str, list[int]]  # the columns that each aspect of trading shows in
    # Columns whose bits belong to different aspects: each aspect's column, and its bits there.
    shared_bits: dict[str, tuple[int, int]] = field(default_factory=dict)

    def __call__(self, block: WindowBlock, units: Units) -> np.ndarray:
        inputs: np.ndarray = np.zeros((*block.price.shape, self.columns), self.dtype)
        self.write(block, units, inputs)
        return inputs

    def swapped(self, inputs: np.ndarray, donors: np.ndarray, aspect: str) -> np.ndarray:
        """`inputs`, with one aspect of trading taken from `donors`."""
        swapped, columns = inputs.copy(), self.aspects[aspect]
        swapped[..., columns] = donors[..., columns]
        if aspect in self.shared_bits:
            column, bits = self.shared_bits[aspect]
            swapped[..., column] ^= (inputs[..., column] ^ donors[..., column]) & bits
        return swapped


def _write_tokens(block: WindowBlock, units: Units, tokens: np.ndarray) -> None:
    codes = units.venue_codes(block.venue), block.action, block.side, block.trade
    amounts = block.price, block.bid, block.ask, block.bid_size, block.ask_size, block.flux
    describe_events(*codes, *amounts, np.array(units.ticks), units.lot, tokens)
    follow_orders(block.order_id, tokens)
    if units.queue_tokens:
        replace_queues(tokens, units.queue_tokens)


def _write_numbers(block: WindowBlock, units: Units, numbers: np.ndarray) -> None:
    codes = [units.venue_codes(block.venue), block.action, block.trade]
    sizes = [block.bid_size, block.ask_size, block.flux]
    logs = [np.sign(size) * np.log1p(np.abs(size)) for size in sizes]
    # No price is this far out; the bound keeps an absurd one from overflowing into NaN.
    prices = [
        (price - block.bid[:, :1]).clip(-1e15, 1e15)
        for price in (block.bid, block.ask, block.price)
    ]
    for column, values in enumerate([*codes, *prices, *logs]):
        numbers[..., column] = values


TOKENS = Encoding(
    len(Token),
    np.uint8,
    _write_tokens,
    {
        SPREAD: [Token.TICK, Token.DEPTH, Token.SPREAD, Token.MOVE, Token.STEP],
        SIZES: [Token.SIZE, Token.ROUNDNESS],
        TRADES: [Token.KIND],
        VENUES: [Token.VENUE],
        QUEUES: [Token.QUEUE, Token.OTHER_QUEUE],
        LIVES: [Token.AGE, Token.LIFE, Token.FATE],
    },
    {
        SPREAD: (Token.LIKENESS, SAME_PRICE),
        SIZES: (Token.LIKENESS, SAME_SIZE),
        VENUES: (Token.LIKENESS, SAME_VENUE),
    },
)
NUMBERS = Encoding(
    9,
    np.float32,
    _write_numbers,
    {SPREAD: [3, 4, 5], SIZES: [8], TRADES: [1, 2], VENUES: [0], QUEUES: [6, 7], LIVES: []},
)
