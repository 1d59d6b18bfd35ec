"""Telling whether a table's column `target` is the contest's, and how it is written."""

import math
from collections.abc import Iterable

import numpy as np

from tapereader.market.index import Index
from tapereader.market.prices import returns
from tapereader.market.rows import AuctionRows
from tapereader.market.target import HORIZON, ColumnValue, Target, WapMove, is_binary

# A column is the wap move if, once scaled, it typically differs from it by less than this share.
_SAME_MOVE_WITHIN = 0.25
_FEWEST_ROWS = 20
# A move has the sign of the stock's own return at least this much more often than not.
_LEAST_AGREEMENT = 0.15
# Sizes and prices keep one sign, and may lean a little with the return. So a column of one sign
# must agree with it about as well as a real move does.
_LEAST_AGREEMENT_OF_ONE_SIGN = 0.5
# In basis points. Real moves average zero only to within this, however many there are.
_LEAST_ERROR = 0.1
# In standard errors. No run of real days strays this far from zero by both means.
_SURE_AT = 3.5


def stated_target(rows: AuctionRows) -> Target | None:
    """What the column `target` holds: the wap move in some unit, or else a value of its own.

    Between two stocks of one instant the index's return drops out, whatever the index was. The
    answer is None where there are too few such pairs to tell.
    """
    stated, own = _stated_and_own(rows)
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
    return _wap_move(power if math.isclose(scale, power, rel_tol=0.05) else scale, rows)


def likeliest_target(rows: AuctionRows) -> Target:
    """For one stock alone: the wap move, unless the signs of its `target` say otherwise."""
    stated, own = _stated_and_own(rows)
    known = stated[~np.isnan(stated)]
    if len(known) < _FEWEST_ROWS:
        return WapMove()
    if known.any() and is_binary(known):
        return ColumnValue(column="target")
    has_one_sign = abs(np.sign(known).sum()) > np.count_nonzero(known) / 2
    moves = stated - np.median(known) if has_one_sign else stated
    both_moved = np.abs(moves * own) > 0
    if both_moved.sum() < _FEWEST_ROWS:
        return ColumnValue(column="target") if has_one_sign else WapMove()
    ratios = moves[both_moved] / own[both_moved]
    agreement = np.sign(ratios).mean()
    if abs(agreement) < (_LEAST_AGREEMENT_OF_ONE_SIGN if has_one_sign else _LEAST_AGREEMENT):
        return ColumnValue(column="target")
    scale = 100.0 ** round(math.log(np.median(np.abs(ratios)), 100))
    return _wap_move(math.copysign(scale, agreement), rows)


def stated_offset(days: Iterable[AuctionRows], scale: float) -> float:
    """What the column `target` holds where nothing moved, if `scale` is one basis point.

    The column averages that number, and so does the column less the stock's own return. The first
    strays with the stocks and the second with the index, so both must show it.
    """
    minutes = np.hstack([_means_by_minute(rows, scale) for rows in days])
    if minutes.shape[1] < 2:
        return 0.0
    means = minutes.mean(axis=1)
    errors = minutes.std(axis=1, ddof=1) / math.sqrt(minutes.shape[1])
    errors = errors.clip(min=_LEAST_ERROR * abs(scale))
    if (np.abs(means) < _SURE_AT * errors).any() or means.prod() < 0:
        return 0.0
    mean, error = float(means[errors.argmin()]), float(errors.min())
    return _roundest(mean, 2 * error)


def exact_offset(rows: AuctionRows, scale: float, index: Index) -> float:
    """The same, where the rows hold the whole of `index`, whose moves sum to zero."""
    means = rows.instant_mean(rows.numbers("target"), index.of_rows(rows))
    return _roundest(float(np.nanmedian(means)), _LEAST_ERROR * abs(scale))


def is_raw(rows: AuctionRows, scale: float, offset: float) -> bool:
    """Whether the column `target` is the stock's own return, with no index taken from it."""
    stated, own = _stated_and_own(rows)
    known = ~np.isnan(stated + own)
    gaps = np.abs((stated[known] - offset) / scale - own[known])
    return bool(known.any() and np.median(gaps) < _LEAST_ERROR)


def _roundest(value: float, within: float) -> float:
    """People add round numbers, so this takes the roundest that the data allows.

    >>> _roundest(4.87, 0.2), _roundest(4.87, 0.05), _roundest(0.03, 0.1)
    (5.0, 4.9, 0.0)
    """
    digits = -math.ceil(math.log10(max(abs(value), within))) - 1
    while abs(round(value, digits) - value) > within:
        digits += 1
    return round(value, digits)


def _stated_and_own(rows: AuctionRows) -> tuple[np.ndarray, np.ndarray]:
    return rows.numbers("target"), returns(rows, rows.numbers("wap"), HORIZON)


def _means_by_minute(rows: AuctionRows, scale: float) -> np.ndarray:
    """Of the column, and of it less the stock's own return, for moves that do not overlap."""
    stated, own = _stated_and_own(rows)
    kept = ~np.isnan(stated + own) & (rows.second % HORIZON == 0)
    _, minute = np.unique([rows.day[kept], rows.second[kept]], axis=1, return_inverse=True)
    sums = [np.bincount(minute.ravel(), values[kept]) for values in (stated, stated - scale * own)]
    return np.array(sums) / np.bincount(minute.ravel())


def _wap_move(scale: float, rows: AuctionRows) -> WapMove:
    return WapMove(scale=scale, stated=scale, offset=stated_offset([rows], scale))
