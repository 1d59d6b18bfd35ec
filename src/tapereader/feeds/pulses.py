"""A sample of each channel's message times, from which `freshness` tells whether it is alive.

Decoders take it before they drop unwanted symbols, so that a quiet stock is not a dead feed.
"""

from typing import Any

import numpy as np

from tapereader.feeds.updates import IMBALANCE_PULSE
from tapereader.market.calendar import SECOND
from tapereader.runtime.jit import formula

# Pulses in a second: enough to tell a busy channel from a thin one, whether its messages come in
# bursts or flow on from the second before.
MOST_IN_A_BURST, MOST_IN_A_FLOW = 24, 4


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
        flows_on = time < cursor.second_end[channel] + SECOND and cursor.pulses_left[channel] == 0
        cursor.pulses_left[channel] = MOST_IN_A_FLOW if flows_on else MOST_IN_A_BURST
        cursor.second_end[channel], cursor.heard[channel] = (time // SECOND + 1) * SECOND, 0
    if cursor.pulses_left[channel]:
        bit = 1 << (instrument & 63)
        if not cursor.heard[channel] & bit:
            cursor.heard[channel] |= bit
            cursor.pulses_left[channel] -= 1
            signal(cursor, signals, kind, time)
