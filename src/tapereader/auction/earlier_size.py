"""A closing size from the stock's earlier days and the calendar, for rows with nothing matched.

The forecast is the logarithm of the stock's typical closing size, plus a weighted sum of signals.
"""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from tapereader.auction.calibration import Errors, Groups, Phase
from tapereader.auction.features.history import LONGEST_WINDOW
from tapereader.auction.features.space import FeatureSpace
from tapereader.auction.task import Task
from tapereader.io.tabular.dates import as_date
from tapereader.market.closing import CloseSize
from tapereader.market.day_types import DAY_TYPES, day_types
from tapereader.tables import SnapshotBlock, Snapshots

# The scale of these forecasts' errors, which is their mean size on real days. Calibration says
# what multiple of it holds for other data.
SCALE = 0.4
_SIGNALS = ("constant", "last_week", "yesterday", *DAY_TYPES)
_SUMMARIES = tuple(("closing_size", days) for days in (LONGEST_WINDOW, 5, 1))
# Each weight is drawn toward zero as if by this many more stock-days.
_PRIOR_STOCK_DAYS = 2


def fill_from_earlier_days(forecasts: np.ndarray, task: Task, block: SnapshotBlock) -> None:
    """Put a forecast in each empty place. Those of a stock with no earlier day stay empty."""
    target, is_empty = task.target, np.isnan(forecasts)
    if not (isinstance(target, CloseSize) and is_empty.any()):
        return
    sizes, signals = _inputs(task.space, block)
    # Not a matrix product, whose last digit would depend on the other rows.
    for name, values in zip(_SIGNALS, signals, strict=True):
        sizes += target.from_earlier_days.get(name, 0.0) * values
    forecasts[is_empty] = sizes[is_empty]


def fit_size(target: CloseSize, space: FeatureSpace, table: Snapshots) -> tuple[CloseSize, Errors]:
    """The target with its weights, and their errors. So few weights need no held-out days."""
    parts = []
    for block in table.blocks():
        typical, signals = _inputs(space, block)
        gaps = target.outcomes(block, space.index) - typical
        known = np.flatnonzero(~np.isnan(gaps))
        stock_days = block.day[known].astype(np.int64) * len(block.stocks) + block.stock[known]
        rows = known[np.unique(stock_days, return_index=True)[1]]
        parts.append((gaps[rows], signals[:, rows], block.day[rows], block.stock[rows]))
    gaps, signals, day, stock = map(np.hstack, zip(*parts, strict=True))
    weights = _median_regression(signals, gaps)
    phase = np.full(len(gaps), Phase.FROM_EARLIER_DAYS)
    groups = Groups(phase, np.zeros_like(phase), stock, block.stock_names)
    named = dict(zip(_SIGNALS, weights.tolist(), strict=True))
    errors = Errors((gaps - weights @ signals) / SCALE, day, groups)
    return replace(target, from_earlier_days=named), errors


def _inputs(space: FeatureSpace, block: SnapshotBlock) -> tuple[np.ndarray, np.ndarray]:
    """The logarithm of each row's typical closing size, and a row for each signal."""
    typical, signals = np.empty(len(block)), np.zeros((len(_SIGNALS), len(block)))
    signals[0] = 1
    for rows in block.day_spans():
        day = int(block.day[rows.start])
        medians = space.medians_before(day, _SUMMARIES)
        sizes = medians.of_stocks(block.stock_names)[:, block.stock[rows]]
        logs = np.log(np.where(sizes > 0, sizes, np.nan))
        typical[rows] = logs[0]
        signals[1:3, rows] = np.nan_to_num(logs[1:] - logs[0])
        if block.calendar.dated:
            kinds = day_types(as_date(day))
            signals[3:, rows] = [[kinds[name]] for name in DAY_TYPES]
    return typical, signals


def _median_regression(signals: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """By least squares, over and again, with each row counting by 1 / its last error."""
    trust, ridge = np.ones(len(gaps)), _PRIOR_STOCK_DAYS / SCALE * np.eye(len(signals))
    for _ in range(15):
        weighted = signals * trust
        weights = np.linalg.solve(weighted @ signals.T + ridge, weighted @ gaps)
        trust = 1 / np.maximum(np.abs(gaps - weights @ signals), SCALE / 10)
    return weights
