"""From an evaluation's folds to a `Result`: scores, intervals, comparisons, and one sentence."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from tapereader.auction.evaluation import report_layout
from tapereader.auction.evaluation.folds import Outcome, Survey
from tapereader.auction.evaluation.scores import Tally
from tapereader.errors import InputError
from tapereader.result import Result
from tapereader.tables import Snapshots
from tapereader.validation.folds import Folds
from tapereader.validation.uncertainty import resampled_interval

_COMPARISON = {"recipe": pl.String, "against": pl.String}
_COMPARISON_FIGURES = ("mae_difference", "low", "high")


def scorecard(
    outcomes: dict[tuple[str, int], Outcome],
    plan: Folds,
    table: Snapshots,
    survey: Survey,
    record: dict[str, Any],
    notes: list[str],
    is_flat: bool,
) -> Result:
    """With `is_flat`, the summary is the one model's own, and not an object under its name."""
    folds: dict[str, list[Outcome]] = {}
    for (name, _), outcome in outcomes.items():
        folds.setdefault(name, []).append(outcome)
    tallies = {name: Tally.merged([it.tally for it in own]) for name, own in folds.items()}
    first = next(iter(tallies))
    if not len(tallies[first].sums["day"]):
        raise InputError(f"{table.name} has no targets to score on the days chosen.")

    def stacked(part: Callable[[str], pl.DataFrame]) -> pl.DataFrame:
        return pl.concat(
            part(name).select(pl.lit(name).alias("recipe"), pl.all()) for name in folds
        )

    overall = {name: _overall(tally, record["seed"]) for name, tally in tallies.items()}
    comparison = _comparison(tallies, record["seed"])
    weights = folds[first][-1].weights
    tables = {
        "scores": stacked(lambda name: pl.DataFrame([overall[name]]).cast({pl.Null: pl.Float64})),
        "comparison": comparison,
        "by_fold": stacked(lambda name: _by_fold(folds[name])),
        "by_day": stacked(lambda name: _by_day(tallies[name], table)),
        "by_second": stacked(lambda name: tallies[name].scores_by("second")),
        "by_stock": stacked(lambda name: _by_stock(tallies[name], table)),
        "deciles": stacked(lambda name: tallies[name].deciles()),
        "importance": stacked(lambda name: folds[name][-1].importance),
        "timeline": _timeline(plan, table),
        "weights": weights.drop("source"),
        "gaps": survey.gaps_by_day,
        "empty_values": survey.empty_values,
    }
    summary: dict[str, Any] = {}
    for name, figures in overall.items():
        own = {
            part: tables[part].filter(recipe=name).drop("recipe").to_dicts()
            for part in ("comparison", "by_fold", "by_day", "by_second", "by_stock")
        }
        summary[name] = figures | {"simulated": record["simulated"]} | own
    if record["simulated"]:
        notes = [*notes, "The data is simulated."]
    return Result(
        "auction evaluation",
        _headline(overall, comparison, record["simulated"]),
        summary[first] if is_flat else summary,
        tables,
        ("scores", "comparison") if len(comparison) else ("scores",),
        (
            *notes,
            "Errors and returns are in basis points. Intervals are 95%, from resampling days.",
        ),
        record | {"index": weights["source"][0]},
        report_layout,
    )


def _overall(tally: Tally, seed: int) -> dict[str, Any]:
    days, scores = tally.sums["day"], tally.overall()
    low, high = resampled_interval(days["move"] - days["error"], days["move"], seed)
    leading = {name: scores.pop(name) for name in ("rows", "mae", "zero_mae", "gain")}
    return {"days": len(days), **leading, "gain_low": low, "gain_high": high, **scores}


def _comparison(tallies: dict[str, Tally], seed: int) -> pl.DataFrame:
    """Each recipe's MAE less each later one's, paired by day. Below zero is better."""
    names, rows = list(tallies), []
    for place, name in enumerate(names):
        for other in names[place + 1 :]:
            days = tallies[name].sums["day"]
            difference = (days["error"] - tallies[other].sums["day"]["error"]).to_numpy()
            interval = resampled_interval(difference, days["rows"], seed)
            rows.append((name, other, difference.sum() / days["rows"].sum(), *interval))
    schema = _COMPARISON | dict.fromkeys(_COMPARISON_FIGURES, pl.Float64)
    return pl.DataFrame(rows, schema, orient="row")


def _by_fold(outcomes: list[Outcome]) -> pl.DataFrame:
    rows = [{"fold": number, **it.tally.overall()} for number, it in enumerate(outcomes, 1)]
    return pl.DataFrame(rows).cast({pl.Null: pl.Float64})


def _by_day(tally: Tally, table: Snapshots) -> pl.DataFrame:
    sums = tally.sums["day"]
    return tally.scores_by("day").with_columns(
        table.calendar.written(sums["day"]),
        cumulative_gain=1 - sums["error"].cum_sum() / sums["move"].cum_sum(),
        cumulative_saving=((sums["move"] - sums["error"]) / sums["rows"]).cum_sum(),
    )


def _by_stock(tally: Tally, table: Snapshots) -> pl.DataFrame:
    scores = tally.scores_by("stock")
    return scores.select(
        table.stocks.gather(scores["stock"]).alias("stock_id"), pl.exclude("stock")
    )


def _timeline(plan: Folds, table: Snapshots) -> pl.DataFrame:
    """Each fold's runs of consecutive training and scored days."""
    every, runs = np.unique(np.concatenate([days for fold in plan for days in fold])), []
    for fold, sides in enumerate(plan, 1):
        for role, days in zip(("trained", "scored"), sides, strict=True):
            breaks = np.flatnonzero(np.diff(np.searchsorted(every, days)) > 1) + 1
            runs += [
                (fold, role, int(run[0]), int(run[-1]), len(run)) for run in np.split(days, breaks)
            ]
    frame = pl.DataFrame(runs, ["fold", "role", "first", "last", "days"], orient="row")
    return frame.with_columns(table.calendar.written(frame[end]) for end in ("first", "last"))


def _headline(overall: dict[str, dict[str, Any]], comparison: pl.DataFrame, simulated: bool) -> str:
    name, it = next(iter(overall.items()))
    days = f"{it['days']:,} {'simulated ' * simulated}day{'s' * (it['days'] != 1)}"
    gain = it["gain"] or 0.0
    sure = "one day is too few to say how sure that is"
    if not np.isnan(it["gain_low"]):
        sure = f"95% interval of the gain: {it['gain_low']:.2%} to {it['gain_high']:.2%}"
    sentence = (
        f"On {days} that it had not seen, {name} has an MAE of {it['mae']:.4f}, "
        f"{abs(gain):.2%} {'better' if gain >= 0 else 'worse'} than a zero forecast ({sure})."
    )
    for _, other, difference, low, high in comparison.filter(recipe=name).rows():
        verdict = "better" if high < 0 else "worse" if low > 0 else "not clearly different"
        interval = "" if np.isnan(low) else f" ({low:+.4f} to {high:+.4f})"
        sentence += f" Against {other} it is {verdict}: {difference:+.4f} in MAE{interval}."
    return sentence
