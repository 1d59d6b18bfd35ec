"""From an evaluation's folds to a `Result`: scores, intervals, comparisons, and notes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from tapereader.auction.backtest.earnings import LEFT_OUT, earnings
from tapereader.auction.backtest.policies import policies_for
from tapereader.auction.candidates import wording
from tapereader.auction.candidates.lineup import Lineup
from tapereader.auction.evaluation import report_layout
from tapereader.auction.evaluation.calibration import calibration
from tapereader.auction.evaluation.folds import FoldResult
from tapereader.auction.evaluation.groupings import Grouping
from tapereader.auction.evaluation.headline import Headline
from tapereader.auction.evaluation.recent_medians import FEWEST_RECENT_DAYS, RECENT_DAYS
from tapereader.auction.evaluation.scores import deciles, overall, scores
from tapereader.auction.evaluation.survey import TableSurvey
from tapereader.auction.evaluation.typical import WITHIN, with_typical_errors
from tapereader.errors import InputError
from tapereader.market.target import Target
from tapereader.report.cells import clock_time
from tapereader.result import Result
from tapereader.tables.cutoff import rules_on
from tapereader.tables.quality import QUALITY_NAMES, Quality
from tapereader.validation.folds import Folds
from tapereader.validation.sums import GroupSums
from tapereader.validation.uncertainty import resampled_interval

PERIODS = ("before_cutoff", "after_cutoff")
_COMPARISON = {"recipe": str, "against": str} | dict.fromkeys(
    ("mae_difference", "brier_difference", "low", "high"), float
)
_IN_SUMMARY = (
    *("comparison", "trading", "groups", "calibration", "quality"),
    *("by_fold", "by_day", "by_minute", "by_second", "by_stock"),
)
_OF_A_GROUP = (
    *("recipe", "by", "group", "days", "rows", "gain", "gain_low", "gain_high"),
    *("brier_skill", "pinball_loss", "^below_.*$"),
)
# Index weights that were recovered from other days move the outcomes by much less than this.
_SAME_OUTCOMES_WITHIN = 0.01


@dataclass(frozen=True)
class AuctionScorecard:
    lineup: Lineup
    folds: Mapping[str, list[FoldResult]]
    plan: Folds
    survey: TableSurvey
    groupings: tuple[Grouping, ...]
    record: dict[str, Any]

    @cached_property
    def sums(self) -> dict[str, GroupSums]:
        return {
            name: GroupSums.merged([fold.sums for fold in own]) for name, own in self.folds.items()
        }

    @cached_property
    def figures(self) -> dict[str, dict[str, Any]]:
        return {name: self._overall(own["day"]) for name, own in self.sums.items()}

    @cached_property
    def stand_in(self) -> bool:
        return wording.has_stand_in_crosses(self.target, self.lineup.table)

    @property
    def first(self) -> str:
        return next(iter(self.folds))

    @property
    def target(self) -> Target:
        return self.lineup.target

    @property
    def is_size(self) -> bool:
        return self.target.closing and self.target.logarithmic

    def result(self) -> Result:
        table, target = self.lineup.table, self.target
        if not all(len(own["day"]) for own in self.sums.values()):
            raise InputError(f"no row of {table.name} has both a target and every forecast.")
        if self.figures[self.first]["gain"] is None:
            raise InputError(f"every target of {table.name} equals its baseline: nothing can gain.")
        tables, weights = self._tables(), self.folds[self.first][-1].weights
        source = weights["source"][0] if len(weights) else "none"
        asked = {"target": target.name, "horizon": target.horizon, "unit": target.unit}
        summary = {name: self._summary(name, asked, tables) for name in self.folds}
        if self.groupings:
            tables["groups"] = tables["groups"].select(_OF_A_GROUP)
        outcomes = wording.outcomes_text(target, source, table)
        record = self.record | asked | {"baseline": target.baseline_name, "outcomes": outcomes}
        record |= {"index": source, "cutoff": rules_on(table, int(table.days[-1]))[0].cutoff}
        leading = ("by_minute", "by_period") if target.closing else ("scores",)
        shown = (*leading, "comparison", "trading", "groups")
        return Result(
            "auction evaluation",
            self._headline(summary[self.first]),
            summary[self.first] if self.lineup.is_single else summary,
            tables,
            tuple(name for name in shown if len(tables[name])),
            self._notes(outcomes),
            record,
            report_layout,
        )

    def _summary(
        self, name: str, asked: dict[str, Any], tables: dict[str, pl.DataFrame]
    ) -> dict[str, Any]:
        periods = {row.pop("period"): row for row in _own_rows(tables["by_period"], name)}
        return {
            **self.figures[name],
            **asked,
            "simulated": self.record["simulated"],
            "stand_in_crosses": self.stand_in,
            **{period: periods.get(period) for period in PERIODS},
            **{part: _own_rows(tables[part], name) for part in _IN_SUMMARY},
        }

    def _overall(self, days: pl.DataFrame) -> dict[str, Any]:
        return overall(days, self.target, self.record["seed"])

    def _tables(self) -> dict[str, pl.DataFrame]:
        def stacked(part: Callable[[str], pl.DataFrame]) -> pl.DataFrame:
            return pl.concat([_labelled(name, part(name)) for name in self.folds], how="diagonal")

        return {
            "scores": stacked(lambda name: pl.DataFrame([self.figures[name]])),
            "by_period": stacked(self._by_period),
            "comparison": self._comparison(),
            "trading": stacked(self._trading),
            "groups": stacked(self._groups),
            "calibration": stacked(self._calibration),
            "quality": stacked(self._quality),
            "by_fold": stacked(self._by_fold),
            "by_day": stacked(self._by_day),
            "by_minute": stacked(self._by_minute),
            "by_second": stacked(lambda name: self._by_clock(name, 1)),
            "by_stock": stacked(self._by_stock),
            "deciles": stacked(lambda name: deciles(self.sums[name], self.target)),
            "importance": stacked(lambda name: self.folds[name][-1].importance),
            "timeline": self._timeline(),
            "weights": self.folds[self.first][-1].weights.drop("source"),
            "gaps": self.survey.gaps_by_day,
            "empty_values": self.survey.empty_values,
        }

    def _comparison(self) -> pl.DataFrame:
        """Each candidate's error less each later one's, paired by day. Below zero is better."""
        rows = []
        for name, other in combinations(self.sums, 2):
            days = self.sums[name]["day"].join(self.sums[other]["day"], on="day").sort("day")
            if self.target.horizon and not _same_outcomes(days):
                raise InputError(
                    f"{name} and {other} measure moves against different indexes, so they cannot "
                    "be compared. Give them one at a time."
                )
            # One model may leave a row empty that another knows enough to forecast.
            others = days["error_right"] * (days["rows"] / days["rows_right"])
            gaps = (days["error"] - others).to_numpy()
            gap = gaps.sum() / days["rows"].sum()
            interval = resampled_interval(gaps, days["rows"], self.record["seed"])
            rows.append(
                (name, other, *((None, gap) if self.target.binary else (gap, None)), *interval)
            )
        return pl.DataFrame(rows, _COMPARISON, orient="row")

    def _trading(self, name: str) -> pl.DataFrame:
        rows = [
            {"policy": policy.name, **earnings(self.sums[name][policy.name], self.record["seed"])}
            for policy in policies_for(self.target)
        ]
        return pl.DataFrame(rows)

    def _groups(self, name: str) -> pl.DataFrame:
        rows = [
            {"by": grouping.name, "group": label, **self._overall(days)}
            for grouping in self.groupings
            for label, days in grouping.split(self.sums[name][grouping.key]).items()
        ]
        return pl.DataFrame(rows, infer_schema_length=None)

    def _periods(self, name: str, key: str) -> dict[str, pl.DataFrame]:
        """The sums under a key that is odd after the cutoff. Only a closing target has periods."""
        sums = self.sums[name].frames.get(key)
        if sums is None:
            return {}
        periods = PERIODS if self.target.closing else ("all",)
        parts = {
            period: sums.filter(pl.col(key) % 2 == late) for late, period in enumerate(periods)
        }
        return {period: part for period, part in parts.items() if len(part)}

    def _by_period(self, name: str) -> pl.DataFrame:
        periods = self._periods(name, "period").items()
        return pl.DataFrame([{"period": period, **self._overall(days)} for period, days in periods])

    def _calibration(self, name: str) -> pl.DataFrame:
        rows = [
            {"period": period, **row}
            for period, bins in self._periods(name, "calibration").items()
            for row in calibration(bins).to_dicts()
        ]
        return pl.DataFrame(rows)

    def _quality(self, name: str) -> pl.DataFrame:
        counts = self.sums[name]["quality"]
        words = pl.Series("quality", QUALITY_NAMES[counts["quality"].to_numpy()], pl.String)
        return counts.select(words, "rows", "scored")

    def _by_fold(self, name: str) -> pl.DataFrame:
        rows = [
            {"fold": number, **overall(fold.sums["day"], self.target)}
            for number, fold in enumerate(self.folds[name], 1)
        ]
        return pl.DataFrame(rows)

    def _by_day(self, name: str) -> pl.DataFrame:
        days = self.sums[name]["day"]
        error, baseline, rows = days.select("error", "baseline_error", "rows").to_numpy().T
        with np.errstate(divide="ignore", invalid="ignore"):
            cumulative = [
                pl.Series("cumulative_gain", 1 - error.cumsum() / baseline.cumsum()),
                pl.Series("cumulative_saving", ((baseline - error) / rows).cumsum()),
            ]
        written = self.lineup.table.calendar.written(days["day"])
        return pl.DataFrame([written, *scores(days, self.target), *cumulative])

    def _by_minute(self, name: str) -> pl.DataFrame:
        """Only the errors that a desk reads."""
        own, errors = self._by_clock(name, 60), ["mae", "baseline_mae", "^.*_cents$"]
        times = pl.Series("time", [clock_time(second) for second in own["second"]])
        return own.select(times, "rows", "gain", *(WITHIN.values() if self.is_size else errors))

    def _by_clock(self, name: str, span: int) -> pl.DataFrame:
        """A row for each `span` of seconds, under the first of them."""
        seconds = self.sums[name]["second"].with_columns(pl.col("second") // span * span)
        sums = seconds.group_by("second", maintain_order=True).sum()
        own = pl.DataFrame([sums["second"], *scores(sums, self.target)])
        return with_typical_errors(own, self.sums[name], span) if self.is_size else own

    def _by_stock(self, name: str) -> pl.DataFrame:
        stocks = self.sums[name]["stock"]
        ids = self.lineup.table.stocks.gather(stocks["stock"]).alias("stock_id")
        return pl.DataFrame([ids, *scores(stocks, self.target)])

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

    def _headline(self, summary: dict[str, Any]) -> str:
        table = self.lineup.table
        days = wording.days_text(summary["days"], self.record["simulated"])
        if self.lineup.first.recipe is not None:
            days += " that it had not seen"
        cutoffs = {rules_on(table, int(day))[0].cutoff for day in table.days[[0, -1]]}
        cutoff = "the cutoff" if len(cutoffs) > 1 else f"the {clock_time(*cutoffs)} cutoff"
        in_time = self.sums[self.first]["second"]["before_cutoff"].to_numpy() > 0
        places = np.flatnonzero(in_time if in_time.any() else ~in_time)
        moments = [summary["by_second"][place] for place in np.unique(places[[0, -1]])]
        name = wording.name_text(self.first)
        return str(Headline(name, self.target, days, cutoff, summary, moments))

    def _notes(self, outcomes: str) -> tuple[str, ...]:
        notes = [*self.lineup.notes, *self._unscored_notes()]
        if self.is_size:
            notes += self._recent_notes()
        notes += wording.data_notes(self.record["simulated"], self.stand_in)
        notes.append(f"Outcomes are {outcomes}. Intervals are 95%, from resampling days.")
        if self.target.exit is not None:
            notes.append(f"Trading results are in basis points of the mid, not hedged. {LEFT_OUT}")
        return tuple(notes)

    def _unscored_notes(self) -> list[str]:
        counts, notes = self.sums[self.first]["quality"], []
        if self.survey.last_with_target < self.lineup.table.spec.last_second:
            notes.append(wording.unlearnt_note(self.survey.last_with_target))
        untraded = counts.filter(pl.col("quality") >= Quality.STALE, pl.col("known") == 0)
        for quality, rows in untraded.select("quality", "rows").rows():
            notes.append(f"{rows:,} {QUALITY_NAMES[quality]} rows have no outcome to score.")
        unforecast = int((counts["known"] - counts["scored"]).sum())
        if unforecast:
            notes.append(f"{unforecast:,} rows with an outcome lack a forecast, and are left out.")
        if len({figures["rows"] for figures in self.figures.values()}) > 1:
            notes.append("The candidates leave different rows empty. Each is scored on its own.")
        return notes

    def _recent_notes(self) -> list[str]:
        days = self.sums[self.first]["day"]
        lacking = int((days["rows"] - days["recent_rows"]).sum())
        if not lacking:
            return []
        return [
            f"{lacking:,} rows have no {RECENT_DAYS}-day median to compare with, as the data holds "
            f"fewer than {FEWEST_RECENT_DAYS} of their stock's earlier crosses."
        ]


def _labelled(name: str, table: pl.DataFrame) -> pl.DataFrame:
    """A score that no row has is still a column of numbers."""
    recipe = pl.Series("recipe", [name] * len(table), pl.String)
    return pl.DataFrame([recipe, *table.cast({pl.Null: pl.Float64})])


def _own_rows(table: pl.DataFrame, name: str) -> list[dict[str, Any]]:
    return table.filter(recipe=name).drop("recipe").to_dicts()


def _same_outcomes(days: pl.DataFrame) -> bool:
    """By two candidates' sums side by side, on the days on which they scored as many rows."""
    days = days.filter(pl.col("rows") == pl.col("rows_right"))
    gap = (days["outcome"] - days["outcome_right"]).abs().sum()
    return float(gap) <= _SAME_OUTCOMES_WITHIN * float(days["zero_error"].sum())
