"""Signs that windows do not mean what a model takes them to: other units, order, or dead columns.

A market may change in any way, so none of these rests on the size of a change alone. Each is
something that real windows in the model's units almost never show.
"""

import numpy as np

from tapereader.identify.features.units import Units, smallest_steps
from tapereader.tables.windows import WindowBlock

ADD, DELETE = 0, 1
# With fewer events, chance alone can give a window most of these symptoms.
FEWEST_EVENTS = 10

PRICE_UNITS, SIZE_UNITS = ("coarse", "fine"), ("small", "large", "queues")
CAUSES = {
    "order": "have their events out of time order. Put each window's oldest event first.",
    "locked": "have a bid that always equals the ask. Are those columns empty?",
    "coarse": "have prices in steps far above the {tick:g} tick, as in cents.",
    "fine": "have spreads far below the tick of {tick:g}.",
    "small": "have a flux far below the lot of {lot:g}, as if counted in lots.",
    "large": "have a flux far above the lot of {lot:g}, in another unit.",
    "queues": "have bid_size and ask_size far below the lot of {lot:g}, as in lots.",
}
# One window is suspect if it has only zeros in one of these.
_AMOUNTS = ("bid_size", "ask_size", "flux", "order_id")
# These may well be constant in a window.
STEADY = ("price", "bid", "ask", "action", "side", "trade")
SYMPTOMS = (*_AMOUNTS, *CAUSES, *STEADY)


def symptoms(block: WindowBlock, units: Units, ages: np.ndarray) -> np.ndarray:
    """Which of `SYMPTOMS` each window has. A column's name stands for its being constant."""
    if block.flux.shape[1] < FEWEST_EVENTS:
        return np.zeros((len(ages), len(SYMPTOMS)), bool)
    found = {name: (getattr(block, name) == 0).all(axis=1) for name in _AMOUNTS}
    for name in STEADY:
        found[name] = (getattr(block, name) == getattr(block, name)[:, :1]).all(axis=1)
    found["trade"] = ~block.trade.any(axis=1)
    found["order"] = _is_out_of_order(block, ages)
    found |= _price_symptoms(block, units) | _size_symptoms(block, units.lot)
    return np.column_stack([found[name] for name in SYMPTOMS])


def _is_out_of_order(block: WindowBlock, ages: np.ndarray) -> np.ndarray:
    """Whether orders are deleted before they are added, or the window starts at its end."""
    before = np.take_along_axis(block.action, np.arange(ages.shape[1]) - ages, axis=1)
    apart = ages > 1  # a replace may delete an order and add it again at once
    backward = (apart & (before == DELETE) & (block.action == ADD)).sum(axis=1)
    forward = (apart & (before == ADD) & (block.action == DELETE)).sum(axis=1)
    ends_at_zero = (block.order_id[:, -1] == 0) & (block.bid[:, -1] == 0)
    return (backward > 2 + forward / 2) | (ends_at_zero & (block.order_id[:, 0] != 0))


def _price_symptoms(block: WindowBlock, units: Units) -> dict[str, np.ndarray]:
    spreads = block.ask - block.bid
    fine = ((spreads > 0) & (spreads < units.ticks[0] / 4)).mean(axis=1) > 0.5
    # Only windows of wide spreads are looked at closely, which is nearly none.
    coarse = (spreads > 10 * units.usual_tick).mean(axis=1) > 0.5
    prices = np.hstack([block.price[coarse], block.bid[coarse], block.ask[coarse]])
    prices -= block.bid[coarse, :1]
    on_a_grid = _is_whole(prices / (50 * units.usual_tick)).mean(axis=1) > 0.9
    coarse[coarse] = on_a_grid & (smallest_steps(prices, spreads[coarse]) > units.usual_tick)
    return {"coarse": coarse, "fine": fine, "locked": ~spreads.any(axis=1)}


def _size_symptoms(block: WindowBlock, lot: float) -> dict[str, np.ndarray]:
    lots, queues = np.abs(block.flux) / lot, np.maximum(block.bid_size, block.ask_size) / lot
    no_round_lots = (_is_whole(lots) & (lots > 0)).mean(axis=1) < 0.03
    large = (lots > 10).mean(axis=1) > 0.5
    in_hundreds = _is_whole(lots[large] / 100).mean(axis=1) > 0.2
    large[large] = no_round_lots[large] | in_hundreds
    return {
        "small": no_round_lots & ((lots < 0.05).mean(axis=1) > 0.7),
        "large": large,
        "queues": (queues < 0.3).mean(axis=1) > 0.9,
    }


def _is_whole(values: np.ndarray) -> np.ndarray:
    return np.abs(values - np.rint(values)) < 1e-4
