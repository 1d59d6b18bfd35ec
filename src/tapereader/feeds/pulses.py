"""A sample of each channel's message times, from which `freshness` tells whether it is alive.

Decoders take it before they drop unwanted symbols, so that a quiet stock is not a dead feed.
"""

from typing import Any

import numpy as np

from tapereader.feeds.updates import IMBALANCE_PULSE
from tapereader.market.calendar import SECOND
from tapereader.runtime.jit import formula

MOST_PER_SECOND = 24  # enough to tell a busy channel from a thin one


@formula
def signal(cursor: Any, signals: np.ndarray, kind: int, time: int) -> Any:
    """Write a signal, and give its row for a cross to fill in."""
    row = signals[cursor.signals]
    row.time, row.kind, row.stock, row.price, row.shares = time, kind, 0, 0, 0
    cursor.signals += 1
    return row


@formula
def pulse(cursor: Any, signals: np.ndarray, kind: int, time: int, instrument: int) -> None:
    """Note a message, if it is its instrument's first in this second."""
    channel = 1 if kind == IMBALANCE_PULSE else 0
    if time >= cursor.second_end[channel]:
        cursor.second_end[channel] = (time // SECOND + 1) * SECOND
        cursor.heard[channel] = cursor.pulses[channel] = 0
    if cursor.pulses[channel] < MOST_PER_SECOND:
        bit = 1 << (instrument & 63)
        if not cursor.heard[channel] & bit:
            cursor.heard[channel] |= bit
            cursor.pulses[channel] += 1
            signal(cursor, signals, kind, time)
