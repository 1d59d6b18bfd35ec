"""One fold of an evaluation: train, then forecast later days, refitting as they are revealed."""

from __future__ import annotations

import hashlib
import io
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from tapereader.auction.evaluation.explanation import importance
from tapereader.auction.evaluation.scores import COVERAGE, GROUPINGS, Tally
from tapereader.auction.model import AuctionModel
from tapereader.auction.prediction import map_days
from tapereader.auction.targets import check_targets
from tapereader.auction.training import TrainingPlan, fit, update
from tapereader.errors import InputError
from tapereader.io.checkpoints import Arrays
from tapereader.runtime.compute import Compute
from tapereader.tables import Snapshots

INPUT_ROW = "__row"


@dataclass(frozen=True)
class Outcome:
    """A fold's sums, what its model learnt, and its forecasts if they were asked for."""

    tally: Tally
    importance: pl.DataFrame
    weights: pl.DataFrame
    forecasts: pl.DataFrame

    def to_arrays(self) -> Arrays:
        frames = self.tally.sums | {k: v for k, v in vars(self).items() if k != "tally"}
        return {
            name: np.frombuffer(it.write_ipc(None).getvalue(), np.uint8)
            for name, it in frames.items()
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Outcome:
        frames = {name: pl.read_ipc(io.BytesIO(array.tobytes())) for name, array in arrays.items()}
        return cls(Tally({by: frames.pop(by) for by in GROUPINGS}), **frames)


@dataclass(frozen=True)
class Candidate:
    """What is scored: a trained model, or a plan by which each fold trains its own."""

    model: AuctionModel | TrainingPlan
    compute: Compute

    def as_candidate(self) -> Candidate:
        return self


@dataclass(frozen=True)
class Fold:
    candidate: Candidate
    training: Snapshots
    scored: Snapshots
    refit_every: int | None
    keeps_forecasts: bool

    def run(self) -> Outcome:
        model, compute = self.candidate.model, self.candidate.compute
        if isinstance(model, TrainingPlan):
            model = fit(model, self.training, compute)
        days, step = self.scored.days, self.refit_every or len(self.scored.days)
        answers, work = [], partial(_scored_batch, keep=self.keeps_forecasts)
        for start in range(0, len(days), step):
            stretch = self.scored.on_days(days[start : start + step])
            new = list(map_days(model, work, stretch, compute, "Scoring"))
            answers += new
            if start + step < len(days) and any(len(tally.sums["day"]) for tally, _ in new):
                model = update(model, stretch, compute)
        index = model.space.index
        weights = {"stock_id": list(index.latest), "weight": list(index.latest.values())}
        return Outcome(
            Tally.merged([tally for tally, _ in answers]),
            importance(model),
            pl.DataFrame(weights).with_columns(source=pl.lit(index.source)),
            pl.concat(frame for _, frame in answers),
        )


def gain_of(model: AuctionModel, table: Snapshots, compute: Compute) -> float:
    check_targets(model.task.target, table)
    answers = map_days(model, partial(_scored_batch, keep=False), table, compute, "Scoring")
    if (gain := Tally.merged([tally for tally, _ in answers]).overall()["gain"]) is None:
        raise InputError(f"{table.name} has no targets to score.")
    return gain


def _scored_batch(model: AuctionModel, batch: Snapshots, keep: bool) -> tuple[Tally, pl.DataFrame]:
    block = batch.block()
    features, targets = model.space.matrix(block), model.task.outcomes(block)
    forecasts, baseline = model.forecast(block, features), model.task.target.baseline(block)
    half_width = model.half_width(block, features, COVERAGE)
    kept = pl.DataFrame()
    if keep:
        columns = {INPUT_ROW: block.rows, "target": targets, "forecast": forecasts}
        kept = block.keys().hstack(pl.DataFrame(columns, nan_to_null=True))
    return Tally.of(block, targets - baseline, forecasts - baseline, half_width), kept


@dataclass(frozen=True)
class Survey:
    """One pass over a table: its days with targets, its gaps, and a digest of its contents."""

    days_with_targets: np.ndarray
    gaps_by_day: pl.DataFrame
    empty_values: pl.DataFrame
    digest: str

    @classmethod
    def of(cls, table: Snapshots) -> Survey:
        digest, days = hashlib.sha256(str(table.stocks.to_list()).encode()), []
        empties: dict[str, int] = {}
        # Where a table has no targets, they come from wap.
        basis = "target" if "target" in table.columns else "wap"
        for block in table.blocks():
            for part in (block.day, block.second, block.stock, block.cells.hash_rows().to_numpy()):
                digest.update(part.tobytes())
            for cells in block.cells.select(pl.selectors.numeric()):
                empty = int(np.isnan(block.numbers(cells.name)).sum())
                empties[cells.name] = empties.get(cells.name, 0) + empty
            known = ~np.isnan(block.numbers(basis))
            for day in block.day_spans():
                counts = [
                    np.count_nonzero(np.bincount(it[day])) for it in (block.stock, block.second)
                ]
                days.append((block.day[day.start], day.stop - day.start, *counts, known[day].sum()))
        by_day = pl.DataFrame(
            np.array(days, np.int64), ["day", "rows", "stocks", "instants", "known"]
        )
        gaps = by_day.select(
            table.calendar.written(by_day["day"]),
            "rows",
            "stocks",
            absent_stocks=len(table.stocks) - pl.col("stocks"),
            absent_rows=pl.col("stocks") * pl.col("instants").max() - pl.col("rows"),
            empty_targets=pl.col("rows") - pl.col("known"),
        )
        counts_by_column = pl.DataFrame({"column": list(empties), "empty": list(empties.values())})
        return cls(
            by_day.filter(pl.col("known") > 0)["day"].to_numpy(),
            gaps,
            counts_by_column.with_columns(share=pl.col("empty") / len(table)),
            digest.hexdigest(),
        )
