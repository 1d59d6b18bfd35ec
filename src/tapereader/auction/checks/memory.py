"""Each stock's last known values within a day. Batch and live follow them with the same step."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from tapereader.runtime.jit import kernel
from tapereader.tables import SnapshotBlock


class DayMemory:
    """Batch gives a new one whole days. A live day gives its own one instant after another."""

    def __init__(self) -> None:
        self._slots: dict[int, dict[str, int]] = {}  # by day and stock
        self._count = 0
        self._series: dict[str, np.ndarray] = {}
        self._rows = np.empty(0, np.int64)

    def move_to(self, block: SnapshotBlock) -> None:
        """Make these the rows that `follow` is given the values of."""
        self._rows, by_code = np.empty(len(block), np.int64), np.empty(len(block.stocks), np.int64)
        for day in block.day_spans():
            slots = self._slots.setdefault(int(block.day[day.start]), defaultdict(self._new_slot))
            codes = np.bincount(block.stock[day]).nonzero()[0]
            by_code[codes] = [slots[block.stock_names[code]] for code in codes.tolist()]
            self._rows[day] = by_code[block.stock[day]]

    def follow(self, name: str, values: np.ndarray, kept: float = 0.0) -> np.ndarray:
        """Each row's `values`, or where one is empty, its stock's last.

        `values` has a line for each series. That share of the last is `kept` and added to a new
        value, which gives a sum that forgets.
        """
        last = self._series.get(name, np.empty((len(values), 0)))
        if last.shape[1] < self._count:
            room = np.full((len(values), self._count - last.shape[1]), np.nan)
            last = self._series[name] = np.hstack([last, room])
        followed = values.copy()
        _follow(followed, self._rows, last, kept)
        return followed

    def average(self, name: str, values: np.ndarray, kept: float) -> np.ndarray:
        """Each row's mean of its stock's `values` so far, with the older ones fading."""
        ones = 1 + 0 * values  # and NaN where a value is empty
        sums = self.follow(name, np.concatenate([values, ones]), kept)
        return sums[: len(values)] / sums[len(values) :]

    def _new_slot(self) -> int:
        self._count += 1
        return self._count - 1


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
