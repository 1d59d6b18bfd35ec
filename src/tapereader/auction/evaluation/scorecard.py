"""From an evaluation's folds to a `Result`: scores, intervals, comparisons, and a headline."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from tapereader.auction.backtest.earnings import LEFT_OUT, earned_text, earnings
from tapereader.auction.backtest.policies import policies_for
from tapereader.auction.candidates import wording
from tapereader.auction.candidates.forecast_table import ForecastTable
from tapereader.auction.candidates.lineup import Lineup
from tapereader.auction.evaluation import report_layout
from tapereader.auction.evaluation.folds import Outcome
from tapereader.auction.evaluation.groupings import Grouping
from tapereader.auction.evaluation.scores import deciles, overall, scores
from tapereader.auction.evaluation.survey import Survey
from tapereader.errors import InputError
from tapereader.market.target import Target
from tapereader.result import Result
from tapereader.validation.folds import Folds
from tapereader.validation.sums import GroupSums
from tapereader.validation.uncertainty import resampled_interval

_COMPARISON = {"recipe": str, "against": str, "mae_difference": float, "low": float, "high": float}
_IN_SUMMARY = ("comparison", "trading", "groups", "by_fold", "by_day", "by_second", "by_stock")
_SHOWN_OF_A_GROUP = ("recipe", "by", "group", "days", "rows", "gain", "gain_low", "gain_high")
# Index weights that were recovered from other days move the outcomes by much less than this.
_SAME_OUTCOMES_WITHIN = 0.01


@dataclass(frozen=True)
class Scorecard:
    lineup: Lineup
    target: Target
    outcomes: dict[tuple[str, int], Outcome]
    plan: Folds
    survey: Survey
    groupings: tuple[Grouping, ...]
    record: dict[str, Any]

    @cached_property
    def folds(self) -> dict[str, list[Outcome]]:
        return {
            name: [outcome for (own, _), outcome in self.outcomes.items() if own == name]
            for name in self.lineup.candidates
        }

    @cached_property
    def sums(self) -> dict[str, GroupSums]:
        return {name: GroupSums.merged([it.sums for it in own]) for name, own in self.folds.items()}

    @cached_property
    def figures(self) -> dict[str, dict[str, Any]]:
        return {name: overall(it["day"], self.record["seed"]) for name, it in self.sums.items()}

    @cached_property
    def stand_in(self) -> bool:
        return wording.has_stand_in_crosses(self.target, self.lineup.table)

    @property
    def first(self) -> str:
        return next(iter(self.folds))

    def result(self) -> Result:
        table, target = self.lineup.table, self.target
        if not all(len(it["day"]) for it in self.sums.values()):
            raise InputError(f"no row of {table.name} has both a target and every forecast.")
        if self.figures[self.first]["gain"] is None:
            raise InputError(f"every target of {table.name} equals its baseline: nothing can gain.")
        tables, weights = self._tables(), self.folds[self.first][-1].weights
        source = weights["source"][0] if len(weights) else "none"
        about = {
            "target": target.name,
            "horizon": target.horizon,
            "unit": target.unit,
            "simulated": self.record["simulated"],
            "stand_in_crosses": self.stand_in,
        }
        summary = {
            name: figures | about | {part: _own_rows(tables[part], name) for part in _IN_SUMMARY}
            for name, figures in self.figures.items()
        }
        if self.groupings:
            tables["groups"] = tables["groups"].select(_SHOWN_OF_A_GROUP)
        outcomes = wording.outcomes_text(target, source, table)
        record = self.record | {name: about[name] for name in ("target", "horizon", "unit")}
        record |= {"baseline": target.baseline_name, "outcomes": outcomes, "index": source}
        return Result(
            "auction evaluation",
            self._headline(tables),
            summary[self.first] if self.lineup.is_single else summary,
            tables,
            tuple(it for it in ("scores", "comparison", "trading", "groups") if len(tables[it])),
            self._notes(outcomes, has_trades=len(tables["trading"]) > 0),
            record | {"cutoff": table.spec.cutoff},
            report_layout,
        )

    def _tables(self) -> dict[str, pl.DataFrame]:
        def stacked(part: Callable[[str], pl.DataFrame]) -> pl.DataFrame:
            return pl.concat(_labelled(name, part(name)) for name in self.folds)

        return {
            "scores": stacked(lambda name: pl.DataFrame([self.figures[name]])),
            "comparison": self._comparison(),
            "trading": stacked(self._trading),
            "groups": stacked(self._groups),
            "by_fold": stacked(self._by_fold),
            "by_day": stacked(self._by_day),
            "by_second": stacked(self._by_second),
            "by_stock": stacked(self._by_stock),
            "deciles": stacked(lambda name: deciles(self.sums[name], self.target)),
            "importance": stacked(lambda name: self.folds[name][-1].importance),
            "timeline": self._timeline(),
            "weights": self.folds[self.first][-1].weights.drop("source"),
            "gaps": self.survey.gaps_by_day,
            "empty_values": self.survey.empty_values,
        }

    def _comparison(self) -> pl.DataFrame:
        """Each candidate's MAE less each later one's, paired by day. Below zero is better."""
        rows = []
        for name, other in combinations(self.sums, 2):
            own, others = self.sums[name]["day"], self.sums[other]["day"]
            if self.target.horizon and not _same_outcomes(own, others):
                raise InputError(
                    f"{name} and {other} measure moves against different indexes, so they cannot "
                    "be compared. Give them one at a time."
                )
            difference = (own["error"] - others["error"]).to_numpy()
            interval = resampled_interval(difference, own["rows"], self.record["seed"])
            rows.append((name, other, difference.sum() / own["rows"].sum(), *interval))
        return pl.DataFrame(rows, _COMPARISON, orient="row")

    def _trading(self, name: str) -> pl.DataFrame:
        policies = [it.name for it in policies_for(self.target)]
        seed = self.record["seed"]
        return pl.DataFrame(
            [{"policy": it, **earnings(self.sums[name][it], seed)} for it in policies]
        )

    def _groups(self, name: str) -> pl.DataFrame:
        rows = [
            {"by": grouping.name, "group": label, **overall(days, self.record["seed"])}
            for grouping in self.groupings
            for label, days in grouping.split(self.sums[name][grouping.key]).items()
        ]
        return pl.DataFrame(rows, infer_schema_length=None)

    def _by_fold(self, name: str) -> pl.DataFrame:
        own = enumerate(self.folds[name], 1)
        return pl.DataFrame([{"fold": number, **overall(it.sums["day"])} for number, it in own])

    def _by_day(self, name: str) -> pl.DataFrame:
        days = self.sums[name]["day"]
        error, baseline, rows = (days[it].to_numpy() for it in ("error", "baseline_error", "rows"))
        with np.errstate(divide="ignore", invalid="ignore"):
            cumulative = [
                pl.Series("cumulative_gain", 1 - error.cumsum() / baseline.cumsum()),
                pl.Series("cumulative_saving", ((baseline - error) / rows).cumsum()),
            ]
        written = self.lineup.table.calendar.written(days["day"])
        return pl.DataFrame([written, *scores(days), *cumulative])

    def _by_second(self, name: str) -> pl.DataFrame:
        seconds = self.sums[name]["second"]
        return pl.DataFrame([seconds["second"], *scores(seconds)])

    def _by_stock(self, name: str) -> pl.DataFrame:
        stocks = self.sums[name]["stock"]
        ids = self.lineup.table.stocks.gather(stocks["stock"]).alias("stock_id")
        return pl.DataFrame([ids, *scores(stocks)])

    def _timeline(self) -> pl.DataFrame:
        """Each fold's runs of consecutive training and scored days."""
        every, runs = np.unique(np.concatenate([days for fold in self.plan for days in fold])), []
        for fold, sides in enumerate(self.plan, 1):
            for role, days in zip(("trained", "scored"), sides, strict=True):
                breaks = np.flatnonzero(np.diff(np.searchsorted(every, days)) > 1) + 1
                runs += [
                    (fold, role, int(run[0]), int(run[-1]), len(run))
                    for run in np.split(days, breaks)
                    if len(run)
                ]
        frame = pl.DataFrame(runs, ["fold", "role", "first", "last", "days"], orient="row")
        calendar = self.lineup.table.calendar
        return frame.with_columns(calendar.written(frame[end]) for end in ("first", "last"))

    def _headline(self, tables: dict[str, pl.DataFrame]) -> str:
        name, it, target = self.first, self.figures[self.first], self.target
        days = wording.days_text(it["days"], self.record["simulated"])
        days += " that it had not seen" * (not isinstance(self.lineup.first.model, ForecastTable))
        gain = it["gain"]
        sure = "one day is too few to say how sure that is"
        if not np.isnan(it["gain_low"]):
            sure = f"95% interval: {it['gain_low']:.2%} to {it['gain_high']:.2%}"
        sentences = [
            f"Forecasting {target.description}{' (a stand-in)' * self.stand_in} "
            f"on {days}, {wording.name_text(name)} is {abs(gain):.2%} "
            f"{'better' if gain >= 0 else 'worse'} than {target.baseline_name} ({sure}).",
            f"Its MAE is {it['mae']:.5g}, in {target.unit}.",
        ]
        if trades := _own_rows(tables["trading"], name):
            earned = "; ".join(earned_text(it["policy"], it) for it in trades)
            sentences.append(f"At the quotes and before fees, {earned}.")
        for _, other, difference, low, high in tables["comparison"].filter(recipe=name).rows():
            verdict = "better" if high < 0 else "worse" if low > 0 else "not clearly different"
            interval = "" if np.isnan(low) else f" ({low:+.3g} to {high:+.3g})"
            sentences.append(
                f"Against {other} it is {verdict}: {difference:+.3g} in MAE{interval}."
            )
        return " ".join(sentences)

    def _notes(self, outcomes: str, has_trades: bool) -> tuple[str, ...]:
        notes = [*self.lineup.notes, *[wording.STAND_IN_NOTE] * self.stand_in]
        if any(isinstance(it.model, ForecastTable) for it in self.lineup.candidates.values()):
            gaps = self.survey.gaps_by_day
            known = int((gaps["rows"] - gaps["empty_targets"]).sum())
            if unscored := known - self.figures[self.first]["rows"]:
                notes.append(
                    f"{unscored:,} rows with an outcome lack a forecast, and are left out."
                )
        notes += ["The data is simulated."] * self.record["simulated"]
        notes.append(f"Outcomes are {outcomes}. Intervals are 95%, from resampling days.")
        if has_trades:
            notes.append(f"Trading results are in basis points of the mid, not hedged. {LEFT_OUT}")
        return tuple(notes)


def _labelled(name: str, table: pl.DataFrame) -> pl.DataFrame:
    """A score that no row has is still a column of numbers."""
    columns = (it.cast(pl.Float64) if it.dtype == pl.Null else it for it in table)
    return pl.DataFrame([pl.Series("recipe", [name] * len(table), pl.String), *columns])


def _own_rows(table: pl.DataFrame, name: str) -> list[dict[str, Any]]:
    return [row for row in table.to_dicts() if row.pop("recipe") == name]


def _same_outcomes(days: pl.DataFrame, others: pl.DataFrame) -> bool:
    if not days["day"].equals(others["day"]):
        return False
    gap = (days["outcome"] - others["outcome"]).abs().sum()
    return float(gap) <= _SAME_OUTCOMES_WITHIN * float(days["zero_error"].sum())
