"""Signs that windows do not mean what a model takes them to: other units, order, or dead columns.

A market may change in any way, so none of these rests on the size of a change alone. Each is
something that real windows in the model's units almost never show.
"""

from collections.abc import Mapping

import numpy as np

from tapereader.errors import InputError
from tapereader.identify.features.units import Units, smallest_steps
from tapereader.tables.windows import WindowBlock, Windows

ADD, DELETE = 0, 1
# With fewer events, chance alone can give a window most of these symptoms.
FEWEST_EVENTS = 10
# A symptom that training almost never had is an error in this share of all windows, or of a day's.
RARE, TELLING_SHARE, FEWEST_IN_A_DAY = 0.05, 1 / 3, 20
# A real column can be constant for a while. It is dead once this many windows should have varied.
FEWEST_VARYING = 50

_IN_UNITS = "Give them in the units of training, or train a model on them."
CAUSES = {
    "order": "have their events out of time order. Put each window's oldest event first.",
    "locked": "have a bid that always equals the ask. Are those columns empty?",
    "coarse": f"have prices in steps far above the {{tick:g}} tick, as in cents. {_IN_UNITS}",
    "fine": f"have spreads far below the tick of {{tick:g}}. {_IN_UNITS}",
    "small": f"have a flux far below the lot of {{lot:g}}, as if counted in lots. {_IN_UNITS}",
    "large": f"have a flux far above the lot of {{lot:g}}, in another unit. {_IN_UNITS}",
    "queues": f"have bid_size and ask_size far below the lot of {{lot:g}}, as in lots. {_IN_UNITS}",
}
# One window is suspect if it has only zeros in one of these.
_AMOUNTS = ("bid_size", "ask_size", "flux", "order_id")
# These may well be constant in a window. A quote may be for hours, if the other one is too.
_STEADY = ("price", "bid", "ask", "action", "side", "trade")
_OTHER_QUOTE = {"bid": "ask", "ask": "bid"}
SYMPTOMS = (*_AMOUNTS, *CAUSES, *_STEADY)


def symptoms(block: WindowBlock, units: Units, ages: np.ndarray) -> np.ndarray:
    """Which of `SYMPTOMS` each window has. A column's name stands for its being constant."""
    if block.flux.shape[1] < FEWEST_EVENTS:
        return np.zeros((len(ages), len(SYMPTOMS)), bool)
    found = {name: (getattr(block, name) == 0).all(axis=1) for name in _AMOUNTS}
    for name in _STEADY:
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
    coarse = (spreads > 10 * units.ticks[-1]).mean(axis=1) > 0.5
    prices = (
        np.hstack([it[coarse] for it in (block.price, block.bid, block.ask)])
        - block.bid[coarse, :1]
    )
    on_a_grid = _is_whole(prices / (50 * units.ticks[0])).mean(axis=1) > 0.9
    coarse[coarse] = on_a_grid & (smallest_steps(prices, spreads[coarse]) > units.ticks[-1])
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


def refuse_symptoms(
    windows: Windows, found: np.ndarray, usual: Mapping[str, float], units: Units
) -> None:
    """Raise if `windows` show a symptom that is not explained by its `usual` share in training."""
    days = np.zeros(len(windows), np.int64)
    if "date" in windows.index.columns:
        days = windows.index["date"].rank("dense").to_numpy() - 1
    sizes = np.bincount(days)
    for name, shown in zip(SYMPTOMS, found.T, strict=True):
        if name not in usual or not shown.any():
            continue
        if name in _STEADY:
            expected = len(shown) * (1 - usual[name])
            if name in _OTHER_QUOTE:
                expected = min(expected, np.sum(~found[:, SYMPTOMS.index(_OTHER_QUOTE[name])]))
            is_telling = shown.all() and expected >= FEWEST_VARYING
        else:
            shares = (np.bincount(days, shown) / sizes)[sizes >= FEWEST_IN_A_DAY]
            is_telling = usual[name] < RARE and shares.max(initial=shown.mean()) >= TELLING_SHARE
        if is_telling:
            dead = f"have a {name} that never changes, though it did in training. Is it empty?"
            cause = CAUSES.get(name, dead).format(tick=units.ticks[0], lot=units.lot)
            first = windows.index["obs_id"][int(shown.argmax())]
            count = f"{shown.sum():,} of {len(shown):,} windows"
            raise InputError(f"{windows.name}: {count}, such as {first}, {cause}")
