"""Blocks of windows into what networks read: (window, event, column) arrays."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tapereader.identify.features.tokens import Token, describe_events, follow_orders
from tapereader.identify.features.units import Units
from tapereader.tables.windows import WindowBlock


@dataclass(frozen=True)
class Encoding:
    columns: int
    dtype: type
    write: Callable[[WindowBlock, Units, np.ndarray], None]

    def __call__(self, block: WindowBlock, units: Units) -> np.ndarray:
        inputs: np.ndarray = np.zeros((*block.price.shape, self.columns), self.dtype)
        self.write(block, units, inputs)
        return inputs


def _write_tokens(block: WindowBlock, units: Units, tokens: np.ndarray) -> None:
    codes = units.venue_codes(block.venue), block.action, block.side, block.trade
    amounts = block.price, block.bid, block.ask, block.bid_size, block.ask_size, block.flux
    describe_events(*codes, *amounts, np.array(units.ticks), units.lot, tokens)
    follow_orders(block.order_id, tokens)


def _write_numbers(block: WindowBlock, units: Units, numbers: np.ndarray) -> None:
    codes = [units.venue_codes(block.venue), block.action, block.trade]
    sizes = [block.bid_size, block.ask_size, block.flux]
    logs = [np.sign(size) * np.log1p(np.abs(size)) for size in sizes]
    # No price is this far out; the bound keeps an absurd one from overflowing into NaN.
    prices = [price.clip(-1e15, 1e15) for price in (block.bid, block.ask, block.price)]
    for column, values in enumerate([*codes, *prices, *logs]):
        numbers[..., column] = values


TOKENS = Encoding(len(Token), np.uint8, _write_tokens)
NUMBERS = Encoding(9, np.float32, _write_numbers)
