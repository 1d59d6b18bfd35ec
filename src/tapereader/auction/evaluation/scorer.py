"""Scoring one batch of days, and keeping its forecasts where the caller wants them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from tapereader.auction.backtest.fills import Fills
from tapereader.auction.backtest.policies import policies_for
from tapereader.auction.candidates.forecast_columns import ForecastColumns
from tapereader.auction.checks.day_scores import COVERAGE
from tapereader.auction.evaluation import terms
from tapereader.auction.evaluation.calibration import calibration_sums
from tapereader.auction.evaluation.groupings import Grouping
from tapereader.auction.evaluation.recent_medians import RecentMedians
from tapereader.auction.evaluation.typical import error_counts
from tapereader.market.extras import NO_EXTRAS, Extras, quantile_name
from tapereader.market.index import Index
from tapereader.market.spec import AuctionSpec
from tapereader.market.target import Target
from tapereader.validation.sums import GroupSums

INPUT_ROW = "__row"
USUAL_QUANTILES = (0.1, 0.5, 0.9)


@dataclass(frozen=True)
class Scoring:
    """What is the same for every candidate and fold. `asked` holds the caller's extras."""

    binary: bool
    asked: Extras = NO_EXTRAS
    groupings: tuple[Grouping, ...] = ()
    keeps_forecasts: bool = False
    recent: RecentMedians | None = None

    def extras_for(self, target: Target) -> Extras:
        """All that a model can say of its outcomes' distribution is scored, asked for or not."""
        if self.binary:
            return NO_EXTRAS
        return Extras(COVERAGE, self.asked.quantiles or USUAL_QUANTILES, target.directional)

    def on_days(self, days: Iterable[int]) -> Scoring:
        return replace(self, recent=self.recent and self.recent.on_days(days))

    @property
    def causes(self) -> tuple[object, ...]:
        """All of this that a checkpoint depends on."""
        medians = self.recent.days.values() if self.recent else ()
        return self.binary, self.asked, self.groupings, self.keeps_forecasts, *medians


class ScoredBatch(NamedTuple):
    sums: GroupSums
    forecasts: pl.DataFrame
    warning: str | None


@dataclass(frozen=True)
class Scorer:
    """`target` and `index` are the candidate's own."""

    scoring: Scoring
    target: Target
    index: Index
    spec: AuctionSpec

    def of_batch(self, forecasts: ForecastColumns) -> ScoredBatch:
        """Beside the scores' sums are those of calibration, of each quality, and of each policy."""
        block, target = forecasts.block, self.target
        forecasts = replace(forecasts, baseline=self._baseline(forecasts))
        outcomes = target.outcomes(block, self.index)
        kept = ~np.isnan(outcomes + forecasts.values + forecasts.baseline)
        fills = Fills.of(forecasts, self.spec, target.horizon) if target.exit else None
        is_late = ~forecasts.before_cutoff & target.closing
        groups = {grouping.key: grouping.keys(forecasts) for grouping in self.scoring.groupings}
        if target.closing:
            groups["period"] = 2 * block.day.astype(np.int64) + is_late
        found = self._terms(forecasts, outcomes)
        sums = terms.score_sums(forecasts, kept, found, fills, groups)
        if self.scoring.recent is not None:
            sums |= error_counts(block.second, found, kept)
        probabilities = forecasts.values if self.scoring.binary else forecasts.p_up
        if probabilities is not None:
            sums |= calibration_sums(probabilities[kept], outcomes[kept] > 0, is_late[kept])
        counts = {"rows": np.ones(len(block), bool), "known": ~np.isnan(outcomes), "scored": kept}
        sums |= GroupSums.of({"quality": forecasts.quality.astype(np.int64)}, counts)
        if fills is not None:
            for policy in policies_for(target):
                results = policy.results(block, fills, forecasts.values / target.basis_point)
                sums |= GroupSums.of({policy.name: block.day}, results)
        keeps = self.scoring.keeps_forecasts
        frame = self._frame(forecasts, outcomes) if keeps else pl.DataFrame()
        return ScoredBatch(sums, frame, forecasts.warning)

    def _baseline(self, forecasts: ForecastColumns) -> np.ndarray:
        """Where a row tells it nothing, the stock's recent median: one size for all is no rival."""
        baseline, block, recent = forecasts.baseline, forecasts.block, self.scoring.recent
        if recent is not None:
            baseline = np.where(np.isnan(baseline), recent.of_rows(block), baseline)
        is_empty = np.isnan(baseline)
        return (
            np.where(is_empty, self.target.baseline(block), baseline)
            if is_empty.any()
            else baseline
        )

    def _terms(self, forecasts: ForecastColumns, outcomes: np.ndarray) -> terms.Terms:
        found = terms.error_terms(forecasts, outcomes, self.scoring.binary)
        found |= terms.distribution_terms(forecasts, outcomes)
        if self.target.exit is not None:
            found |= terms.cent_terms(forecasts, found, self.target.basis_point)
        if self.scoring.recent is not None:
            medians = self.scoring.recent.of_rows(forecasts.block)
            found |= terms.recent_terms(medians, outcomes, found)
        return found

    def _frame(self, forecasts: ForecastColumns, outcomes: np.ndarray) -> pl.DataFrame:
        block, asked = forecasts.block, self.scoring.asked
        measured = {"target": outcomes, "forecast": forecasts.values}
        measured |= {quantile_name(level): forecasts.quantiles[level] for level in asked.quantiles}
        columns = {name: self.target.shown(values) for name, values in measured.items()}
        if asked.probability and forecasts.p_up is not None:
            columns["p_up"] = forecasts.p_up
        columns |= {"quality": forecasts.quality, INPUT_ROW: block.rows}
        return block.keys().hstack(pl.DataFrame(columns, nan_to_null=True))
