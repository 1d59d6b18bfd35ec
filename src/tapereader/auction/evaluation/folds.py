"""One fold of an evaluation: train, then forecast later days, refitting as they are revealed."""

from __future__ import annotations

import io
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tapereader.auction.backtest.fills import Fills
from tapereader.auction.backtest.policies import policies_for
from tapereader.auction.candidates.candidate import Candidate, Forecasts
from tapereader.auction.checks.day_scores import COVERAGE
from tapereader.auction.evaluation.explanation import importance
from tapereader.auction.evaluation.groupings import Grouping
from tapereader.auction.evaluation.scores import overall, score_sums
from tapereader.auction.model import AuctionModel
from tapereader.auction.targets import check_targets
from tapereader.auction.training import TrainingPlan, fit
from tapereader.auction.updating import update
from tapereader.errors import InputError
from tapereader.io.checkpoints import Arrays
from tapereader.market.index import Index
from tapereader.market.spec import AuctionSpec
from tapereader.market.target import Target
from tapereader.runtime.compute import Compute
from tapereader.tables import Snapshots
from tapereader.validation.sums import GroupSums

INPUT_ROW = "__row"
_FRAMES = ("importance", "weights", "forecasts")
_SHARES = {"feature": pl.String, "share": pl.Float64}


@dataclass(frozen=True)
class Outcome:
    """A fold's sums, what its model learnt, and its forecasts if they were asked for.

    Under each policy's name, `sums` also has the daily sums of acting on the forecasts by it.
    """

    sums: GroupSums
    importance: pl.DataFrame
    weights: pl.DataFrame
    forecasts: pl.DataFrame

    def to_arrays(self) -> Arrays:
        frames = self.sums.frames | {name: getattr(self, name) for name in _FRAMES}
        return {
            name: np.frombuffer(it.write_ipc(None).getvalue(), np.uint8)
            for name, it in frames.items()
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Outcome:
        frames = {name: pl.read_ipc(io.BytesIO(array.tobytes())) for name, array in arrays.items()}
        own = {name: frames.pop(name) for name in _FRAMES}
        return cls(GroupSums(frames), **own)


@dataclass(frozen=True)
class Fold:
    candidate: Candidate
    training: Snapshots
    scored: Snapshots
    refit_every: int | None = None
    groupings: tuple[Grouping, ...] = ()
    keeps_forecasts: bool = False

    def run(self) -> Outcome:
        candidate, compute = self.candidate, self.candidate.compute
        if isinstance(candidate.model, TrainingPlan):
            candidate = replace(candidate, model=fit(candidate.model, self.training, compute))
        scorer = _Scorer(
            candidate.target,
            candidate.index,
            self.scored.spec,
            self.groupings,
            self.keeps_forecasts,
        )
        days, step = self.scored.days, self.refit_every or len(self.scored.days)
        answers = []
        for start in range(0, len(days), step):
            stretch = self.scored.on_days(days[start : start + step])
            new = list(candidate.map(scorer.of_batch, stretch, COVERAGE))
            answers += new
            is_due = start + step < len(days) and any(len(sums["day"]) for sums, _ in new)
            if is_due and isinstance(candidate.model, AuctionModel):
                candidate = replace(candidate, model=update(candidate.model, stretch, compute))
        model = candidate.model
        return Outcome(
            GroupSums.merged([sums for sums, _ in answers]),
            importance(model) if isinstance(model, AuctionModel) else pl.DataFrame(schema=_SHARES),
            _weights(candidate.index),
            pl.concat(frame for _, frame in answers),
        )


def gain_of(model: AuctionModel, table: Snapshots, compute: Compute) -> float:
    check_targets(model.task.target, table)
    outcome = Fold(Candidate(model, compute), table.on_days([]), table).run()
    if (gain := overall(outcome.sums["day"])["gain"]) is None:
        raise InputError(f"{table.name} has no targets to score.")
    return gain


@dataclass(frozen=True)
class _Scorer:
    target: Target
    index: Index
    spec: AuctionSpec
    groupings: tuple[Grouping, ...]
    keeps_forecasts: bool

    def of_batch(self, forecasts: Forecasts) -> tuple[GroupSums, pl.DataFrame]:
        block, target = forecasts.block, self.target
        outcomes, fills = (
            target.outcomes(block, self.index),
            Fills.of_target(block, self.spec, target),
        )
        groups = {it.key: it.keys(block) for it in self.groupings}
        frames = score_sums(forecasts, outcomes, target.baseline(block), fills, groups).frames
        if fills is not None:
            in_bp = forecasts.values / target.basis_point
            for policy in policies_for(target):
                results = policy.results(block, fills, in_bp)
                frames |= GroupSums.of({policy.name: block.day}, results).frames
        kept = pl.DataFrame()
        if self.keeps_forecasts:
            shown = {"target": target.shown(outcomes), "forecast": target.shown(forecasts.values)}
            columns = pl.DataFrame({INPUT_ROW: block.rows, **shown}, nan_to_null=True)
            kept = block.keys().hstack(columns)
        return GroupSums(frames), kept


def _weights(index: Index) -> pl.DataFrame:
    weights = index.latest if index.weights else {}
    columns = {"stock_id": list(weights), "weight": list(weights.values())}
    frame = pl.DataFrame(columns, {"stock_id": pl.String, "weight": pl.Float64})
    return frame.with_columns(source=pl.lit(index.source))
