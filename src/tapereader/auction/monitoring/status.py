"""`auction status`: how a model did on each day before learning it, and how its inputs moved."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from tapereader.auction.candidates.wording import days_text
from tapereader.auction.checks.day_scores import DayScore, scores_since_training
from tapereader.auction.checks.skipped import Skipped, skipped_sentences
from tapereader.auction.monitoring.alarm import WINDOWS, find_decay
from tapereader.auction.monitoring.track_record import TrackRecord
from tapereader.io.files import PathLike
from tapereader.io.tabular.dates import Calendar
from tapereader.market.target import Target
from tapereader.report.layout import PageLayout
from tapereader.result import Result
from tapereader.validation.sums import ratio
from tapereader.validation.uncertainty import resampled_interval
from tapereader.version import __version__

ROLLING_DAYS = 20
# One day, such as an index's rebalancing, is no drift.
_DRIFT_DAYS = 5
_DRIFT_WORTH_A_NOTE = 2.0
_SUMS = {"rows": int, "error": float, "baseline_error": float, "covered": int}
_GAIN = 1 - ratio("error", "baseline_error")


def status_of(model: TrackRecord, name: PathLike, versions: Sequence[int] = ()) -> Result:
    """`versions` are the previous ones that the model's folder keeps."""
    target, calendar = model.target, model.record.calendar
    every_day, decay = daily_sums(model.scores), decay_text(model)
    days = every_day.filter(baseline=model.baseline)
    rolling = {"days": min(len(days), ROLLING_DAYS), **pooled(days.tail(ROLLING_DAYS), target)}
    periods = [
        {"period": "latest", **rolling},
        {"period": "all", "days": len(days), **pooled(days, target)},
    ]
    drift = _drift(model)
    tables = {
        "scores": pl.DataFrame(periods).cast({pl.Null: pl.Float64})[: 2 if len(days) else 0],
        "drift": _latest_drift(drift),
        "by_day": _by_day(model, every_day),
        "drift_by_day": drift.with_columns(calendar.written(drift["day"])),
        "skipped": skipped_table(model.record.skipped, calendar),
    }
    record = {
        "model": str(name),
        "recipe": model.recipe_name,
        "target": target.name,
        "unit": target.unit,
        "baseline": model.baseline,
        "model_version": model.version,
        "last_day": model.last_day,
        "simulated": model.record.origin.simulated,
    }
    summary = {"decayed": decay is not None, **rolling, "scored_days": len(every_day), **record}
    summary["kept_versions"] = list(versions)
    return Result(
        "auction status",
        _headline(model, name, rolling, decay),
        summary | {part: tables[part].to_dicts() for part in ("skipped", "drift", "by_day")},
        tables,
        tuple(part for part in ("scores", "drift") if len(tables[part])),
        _notes(model, tables["drift"], versions, len(every_day) - len(days)),
        record | {"version": __version__},
        _layout,
    )


def daily_sums(scores: Sequence[DayScore]) -> pl.DataFrame:
    """A row for each day, in order. A day that was learnt in parts was scored in parts."""
    schema = {"day": int, "baseline": str, **_SUMS}
    rows = [[getattr(score, name) for name in schema] for score in scores]
    days = pl.DataFrame(rows, schema, orient="row").group_by("day", "baseline").sum()
    return days.sort("day", "baseline")


def pooled(days: pl.DataFrame, target: Target) -> dict[str, Any]:
    """The scores of these days together, and the gain's interval."""
    scores = days.select(pl.sum(*_SUMS)).select(**_scores(target)).row(0, named=True)
    saved = days["baseline_error"] - days["error"]
    scores["gain_low"], scores["gain_high"] = resampled_interval(saved, days["baseline_error"])
    return scores


def decay_text(model: TrackRecord) -> str | None:
    """Why the alarm is raised, if it is. Days count equally, so no wild one can decide it."""
    days = daily_sums(model.scores).filter(baseline=model.baseline)
    decay = find_decay(days.select(_GAIN).to_series().drop_nulls().to_numpy())
    if decay is None:
        return None
    level = f"{decay.floor:.2%}, half of what its earlier days showed" if decay.floor else "zero"
    text = (
        f"Its mean daily gain over the last {decay.days} scored days is {decay.gain:+.2%}, "
        f"which is clearly below {level}."
    )
    if any(score.baseline != model.baseline for score in scores_since_training(model.scores)):
        text += " It was trained to beat another baseline, so train it anew."
    return text


def skipped_table(skipped: Sequence[Skipped], calendar: Calendar) -> pl.DataFrame:
    rows = [(entry.day, entry.file, entry.cause) for entry in skipped]
    table = pl.DataFrame(rows, {"day": int, "file": str, "cause": str}, orient="row")
    return table.with_columns(calendar.written(table["day"]))


def _scores(target: Target) -> dict[str, pl.Expr]:
    error = "brier" if target.binary else "mae"
    return {
        "rows": pl.col("rows"),
        **dict.fromkeys(("mae", "baseline_mae"), pl.lit(None, pl.Float64)),
        error: ratio("error", "rows"),
        f"baseline_{error}": ratio("baseline_error", "rows"),
        "gain": _GAIN,
        "band_coverage": ratio("covered", "rows"),
    }


def _by_day(model: TrackRecord, days: pl.DataFrame) -> pl.DataFrame:
    rows = []
    for end, baseline in enumerate(days["baseline"], 1):
        window = pooled(days[:end].filter(baseline=baseline).tail(ROLLING_DAYS), model.target)
        rows.append((window["gain"], window["gain_low"], window["gain_high"]))
    names = ("rolling_gain", "rolling_gain_low", "rolling_gain_high")
    rolling = pl.DataFrame(rows, dict.fromkeys(names, float), orient="row")
    scores = days.select(model.record.calendar.written(days["day"]), **_scores(model.target))
    return scores.hstack(rolling.fill_nan(None))


def _drift(model: TrackRecord) -> pl.DataFrame:
    """Each input's size on each scored day, as a multiple of its usual size in training."""
    rows = [(score.day, *moved) for score in model.scores for moved in score.drift.items()]
    drift = pl.DataFrame(rows, {"day": int, "input": str, "times_usual": float}, orient="row")
    return (
        drift.group_by("day", "input", maintain_order=True).mean().sort("day", maintain_order=True)
    )


def _latest_drift(drift: pl.DataFrame) -> pl.DataFrame:
    values = pl.col("times_usual")
    return drift.group_by("input", maintain_order=True).agg(
        values.tail(_DRIFT_DAYS).median(), on_last_day=values.last()
    )


def _headline(
    model: TrackRecord, name: PathLike, rolling: dict[str, Any], decay: str | None
) -> str:
    target, subject = model.target, f"{name}, version {model.version},"
    if not rolling["days"]:
        return (
            f"{subject} has no scores yet. Each update scores its new days before it learns them."
        )
    verdict = f"HAS DECAYED. {decay}" if decay else "shows no decay."
    if rolling["days"] < min(WINDOWS):
        verdict = f"has too few scored days to judge, which takes {min(WINDOWS)}."
    interval = ""
    if not np.isnan(rolling["gain_low"]):
        interval = f" (95% interval: {rolling['gain_low']:.2%} to {rolling['gain_high']:.2%})"
    return (
        f"{subject} {verdict} Forecasting {target.description} on its last "
        f"{days_text(rolling['days'], model.record.origin.simulated)}, its gain over "
        f"{model.baseline} was {rolling['gain'] or 0:+.2%}{interval}."
    )


def _notes(
    model: TrackRecord, drift: pl.DataFrame, versions: Sequence[int], set_aside: int
) -> tuple[str, ...]:
    notes = skipped_sentences(model.record.skipped, model.record.calendar)
    if set_aside:
        notes.append(
            f"Its scores on {days_text(set_aside, False)} were against another baseline. They are "
            "kept by day, and count toward neither the totals nor the alarm."
        )
    notes += [
        f"Of late, {name} is {value:.2g} times its usual size in training."
        for name, value, _ in drift.rows()
        if not 1 / _DRIFT_WORTH_A_NOTE < value < _DRIFT_WORTH_A_NOTE
    ]
    if model.record.profile is None:
        notes.append("This model kept no profile of its inputs. Train it anew to see their drift.")
    if versions:
        notes.append(f"auction rollback can restore version {', '.join(map(str, versions))}.")
    return (*notes, f"The last day learnt is {model.last_day}. Errors are in {model.target.unit}.")


def _layout(result: Result) -> PageLayout:
    # Imported here, so that Matplotlib loads only when a report is asked for.
    from tapereader.auction.monitoring.pages import status_page

    return status_page(result)
