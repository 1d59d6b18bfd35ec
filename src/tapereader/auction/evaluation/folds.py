"""One fold of an evaluation: train, then forecast later days, refitting as they are revealed."""

from __future__ import annotations

import io
from dataclasses import dataclass

import numpy as np
import polars as pl

from tapereader.auction.candidates.candidate import (
    Candidate,
    ModelCandidate,
    days_before,
    warn_of_first,
)
from tapereader.auction.evaluation.scorer import Scorer, Scoring
from tapereader.auction.evaluation.scores import overall
from tapereader.auction.model import AuctionModel
from tapereader.auction.targets import check_targets
from tapereader.errors import InputError
from tapereader.io.checkpoints import Arrays, Checkpoint
from tapereader.market.index import Index
from tapereader.runtime.compute import Compute
from tapereader.tables import Snapshots
from tapereader.validation.sums import GroupSums

_FRAMES = ("importance", "weights", "forecasts", "warnings")


@dataclass(frozen=True)
class FoldResult:
    """A fold's sums, what its model learnt, its forecasts if they were asked for, and warnings."""

    sums: GroupSums
    importance: pl.DataFrame
    weights: pl.DataFrame
    forecasts: pl.DataFrame
    warnings: pl.DataFrame

    def to_arrays(self) -> Arrays:
        frames = self.sums.frames | {name: getattr(self, name) for name in _FRAMES}
        return {
            name: np.frombuffer(frame.write_ipc(None).getvalue(), np.uint8)
            for name, frame in frames.items()
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> FoldResult:
        frames = {name: pl.read_ipc(io.BytesIO(array.tobytes())) for name, array in arrays.items()}
        own = {name: frames.pop(name) for name in _FRAMES}
        return cls(GroupSums(frames), **own)


@dataclass(frozen=True)
class AuctionFold:
    """`known` holds the scored days, and the earlier ones whose summaries they read."""

    candidate: Candidate
    training: Snapshots
    scored: Snapshots
    known: Snapshots
    scoring: Scoring
    refit_every: int | None = None

    def run(self) -> FoldResult:
        candidate = self.candidate.trained(self.training)
        days, step = self.scored.days, self.refit_every or len(self.scored.days)
        answers = []
        for start in range(0, len(days), step):
            stretch = self.scored.on_days(days[start : start + step])
            candidate = candidate.knowing(days_before(self.known, stretch))
            scorer = Scorer(self.scoring, candidate.target, candidate.index, stretch.spec)
            extras = self.scoring.extras_for(candidate.target)
            new = list(candidate.map(scorer.of_batch, stretch, extras))
            answers += new
            if start + step < len(days) and any(len(batch.sums["day"]) for batch in new):
                candidate = candidate.updated(stretch)
        return FoldResult(
            GroupSums.merged([batch.sums for batch in answers]),
            candidate.importance(),
            _weights(candidate.index),
            pl.concat(batch.forecasts for batch in answers),
            pl.DataFrame({"text": [batch.warning for batch in answers]}, {"text": pl.String}),
        )

    def checkpoint(self, kept: Checkpoint) -> Checkpoint:
        """Its place among those `kept` of the same data."""
        causes = self.candidate.causes(self.scored)
        if not causes:
            return Checkpoint()
        days = (self.training.days, self.scored.days, self.known.days)
        return kept.of(*causes, *days, self.refit_every, *self.scoring.causes)


def gain_of(model: AuctionModel, table: Snapshots, compute: Compute) -> float:
    """On the days of `table` that the model has not learnt."""
    target, scored = model.task.target, model.unseen_days(table)
    check_targets(target, scored)
    candidate = ModelCandidate(model, compute=compute)
    fold = AuctionFold(candidate, table.on_days([]), scored, table, Scoring(target.binary))
    result = fold.run()
    warn_of_first(result.warnings["text"])
    gain = overall(result.sums["day"], target)["gain"]
    if gain is None:
        raise InputError(f"{table.name} has no targets to score.")
    return gain


def _weights(index: Index) -> pl.DataFrame:
    weights = index.latest if index.weights else {}
    columns = {"stock_id": list(weights), "weight": list(weights.values())}
    frame = pl.DataFrame(columns, {"stock_id": pl.String, "weight": pl.Float64})
    return frame.with_columns(source=pl.lit(index.source))
