"""Telling whether a table's column `target` is the contest's, and in which unit."""

import math

import numpy as np

from tapereader.market.rows import AuctionRows
from tapereader.market.target import HORIZON, ColumnValue, Target, WapMove, returns

# A column is the wap move if, once scaled, it typically differs from it by less than this share.
_SAME_MOVE_WITHIN = 0.25
_FEWEST_ROWS = 20
# A move has the sign of the stock's own return at least this much more often than not.
_LEAST_AGREEMENT = 0.15


def stated_target(rows: AuctionRows) -> Target | None:
    """What the column `target` holds: the wap move in some unit, or else a value of its own.

    Between two stocks of one instant the index's return drops out, whatever the index was. The
    answer is None where there are too few such pairs to tell.
    """
    stated, own = rows.numbers("target"), returns(rows, rows.numbers("wap"), HORIZON)
    known = ~np.isnan(stated + own)
    instants = np.stack([rows.day[known], rows.second[known]])
    is_pair = ~np.diff(instants).any(axis=0) & (np.diff(own[known]) != 0)
    given, implied = np.diff(stated[known])[is_pair], np.diff(own[known])[is_pair]
    if len(given) < _FEWEST_ROWS:
        return None
    scale = float(np.median(given / implied))
    if np.median(np.abs(given - scale * implied)) >= _SAME_MOVE_WITHIN * np.median(np.abs(given)):
        return ColumnValue(column="target")
    power = math.copysign(10.0 ** round(math.log10(abs(scale))), scale)
    return _wap_move(power if math.isclose(scale, power, rel_tol=0.05) else scale)


def likeliest_target(rows: AuctionRows) -> Target:
    """For one stock alone: the wap move, unless the signs of its `target` say otherwise."""
    stated, own = rows.numbers("target"), returns(rows, rows.numbers("wap"), HORIZON)
    signs = np.sign(stated[np.abs(stated) > 0])
    if len(signs) >= _FEWEST_ROWS and abs(signs.mean()) > 0.5:
        return ColumnValue(column="target")
    if (both := np.abs(stated * own) > 0).sum() < _FEWEST_ROWS:
        return WapMove()
    ratios = stated[both] / own[both]
    if abs(agreement := np.sign(ratios).mean()) < _LEAST_AGREEMENT:
        return ColumnValue(column="target")
    scale = 100.0 ** round(math.log(np.median(np.abs(ratios)), 100))
    return _wap_move(math.copysign(scale, agreement))


def _wap_move(scale: float) -> WapMove:
    return WapMove(scale=scale, stated=scale)
