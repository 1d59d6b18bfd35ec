"""What a fit's errors teach: where its forecasts help, and the distribution around them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tapereader.auction.calibration import Errors
from tapereader.auction.earlier_size import fit_size
from tapereader.auction.intervals import Intervals, RiseCurve, Scales, unmatched_share
from tapereader.auction.learners.learner import Learner
from tapereader.auction.learners.training_data import TrainingData
from tapereader.market.closing import CloseSize
from tapereader.market.target import Target
from tapereader.runtime.compute import Compute

# Drawn from the days that the learners saw, and as many from those that they did not.
_SAMPLED_ROWS = 60_000


class _Sample(NamedTuple):
    """Some labelled rows. `errors` and `moves`, the forecasts, are in the unit of labels.

    `gains` say how much nearer the outcome each forecast was than the baseline.
    """

    features: np.ndarray
    errors: np.ndarray
    moves: np.ndarray
    rose: np.ndarray
    gains: np.ndarray
    unmatched: np.ndarray
    day: np.ndarray
    second: np.ndarray
    stock: np.ndarray

    @classmethod
    def of(cls, data: TrainingData, learners: Sequence[Learner], seed: int) -> _Sample:
        target, parts = data.task.target, []
        blocks = data.undiscounted().sampled_blocks(_SAMPLED_ROWS, seed)
        for block, features, labels, rows in blocks:
            learnt = np.sum([learner.predict(block, features) for learner in learners], axis=0)
            outcomes = data.task.outcomes(block)
            ours, baseline = target.forecasts(block, learnt), target.baseline(block)
            whole = cls(
                features=features,
                errors=np.sign(target.scale) * (labels - learnt),
                moves=(target.start(block) + target.scale * learnt) / abs(target.scale),
                rose=outcomes > 0,
                gains=np.abs(outcomes - baseline) - np.abs(outcomes - ours),
                unmatched=unmatched_share(block),
                day=block.day,
                second=block.second,
                stock=block.stock,
            )
            parts.append(cls._make(values.take(rows, axis=-1) for values in whole))
        return cls.joined(parts)

    @classmethod
    def joined(cls, parts: Sequence[_Sample]) -> _Sample:
        return cls._make(map(np.hstack, zip(*parts, strict=True)))


def learn_from_errors(
    learners: Sequence[Learner], data: TrainingData, seed: int, compute: Compute
) -> tuple[Target, Intervals]:
    """The target as a model keeps it, and its intervals. `learners` never saw the held-out days.

    Errors on the days that they saw say which rows are wild. Those on the others say how wild.
    """
    from tapereader.auction.learners.trees.boosting import scale_model

    target, space = data.task.target, data.task.space
    seen, unseen = (_Sample.of(days, learners, seed) for days in data.folds()[-1])
    if target.closing:
        # A stock's day has one outcome, which its summaries would let the trees learn by heart.
        visible = np.where(space.is_of_earlier_days[:, None], np.float32(0), seen.features)
    else:
        visible = seen.features
    forest = scale_model(visible, seen.errors, seed, compute)
    rows = _Sample.joined([seen, unseen])
    scales = Scales.fitted(forest, rows.errors, rows.features, rows.second)
    scale = scales(rows.features, rows.second)
    is_unseen = np.arange(len(scale)) >= len(seen.errors)

    intervals = Intervals.uncalibrated(scales, rows.unmatched)
    stocks = data.table.stocks.cast(str).to_list()
    groups = intervals.groups(rows.second >= space.spec.cutoff, rows.unmatched, rows.stock, stocks)
    errors = [Errors(np.where(is_unseen, rows.errors / scale, np.nan), rows.day, groups)]
    if isinstance(target, CloseSize):
        target, from_earlier_days = fit_size(target, space, data.table)
        errors.append(from_earlier_days)
    intervals = intervals.calibrated(Errors.joined(errors), target.directional)
    if target.directional:
        rise = RiseCurve.fitted(rows.moves / scale, rows.rose, groups.phase, rows.day, is_unseen)
        intervals = replace(intervals, rise=rise)
    return target.judged(unseen.second, unseen.gains), intervals
