"""Each stock's last known values within a day. Batch and live follow them with the same step."""

from __future__ import annotations

import numpy as np

from tapereader.runtime.jit import kernel
from tapereader.tables import SnapshotBlock


class DayMemory:
    """Batch gives a new one whole days. A live day gives its own one instant after another."""

    def __init__(self) -> None:
        self._slots: dict[tuple[int, str], int] = {}
        self._series: dict[str, np.ndarray] = {}
        self._rows = np.empty(0, np.int64)

    def move_to(self, block: SnapshotBlock) -> None:
        """Make these the rows that `follow` is given the values of."""
        self._rows = np.empty(len(block), np.int64)
        slots, by_code = self._slots, np.empty(len(block.stocks), np.int64)
        for day in block.day_spans():
            number, codes = int(block.day[day.start]), np.flatnonzero(np.bincount(block.stock[day]))
            keys = [(number, block.stock_names[code]) for code in codes.tolist()]
            by_code[codes] = [slots.setdefault(key, len(slots)) for key in keys]
            self._rows[day] = by_code[block.stock[day]]

    def follow(self, name: str, values: np.ndarray, kept: float = 0.0) -> np.ndarray:
        """Each row's `values`, or where one is empty, its stock's last.

        `values` has a line for each series. That share of the last is `kept` and added to a new
        value, which gives a sum that forgets.
        """
        last = self._series.get(name, np.empty((len(values), 0)))
        if last.shape[1] < len(self._slots):
            room = np.full((len(values), len(self._slots) - last.shape[1]), np.nan)
            last = self._series[name] = np.hstack([last, room])
        followed = np.array(values, np.float64, order="C")
        _follow(followed, self._rows, last, kept)
        return followed

    def average(self, name: str, values: np.ndarray, kept: float) -> np.ndarray:
        """Each row's mean of its stock's `values` so far, with the older ones fading."""
        ones = np.where(np.isnan(values), np.nan, 1.0)
        sums = self.follow(name, np.vstack([values, ones]), kept)
        return sums[: len(values)] / sums[len(values) :]


@kernel
def _follow(values: np.ndarray, slots: np.ndarray, last: np.ndarray, kept: float) -> None:
    for series in range(len(values)):
        for row in range(len(slots)):
            new, old = values[series, row], last[series, slots[row]]
            if np.isnan(new):
                new = old
            elif kept and not np.isnan(old):
                new += kept * old
            values[series, row] = last[series, slots[row]] = new
