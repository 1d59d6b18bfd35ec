"""`auction status`: how a model did on each day before learning it, and how its inputs moved."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from tapereader.auction.candidates.wording import days_text, target_text
from tapereader.auction.checks.day_scores import DayScore
from tapereader.auction.monitoring.alarm import WINDOWS, find_decay
from tapereader.auction.monitoring.history import History
from tapereader.io.files import PathLike
from tapereader.report.layout import Layout
from tapereader.result import Result
from tapereader.validation.sums import ratio
from tapereader.validation.uncertainty import resampled_interval
from tapereader.version import __version__

ROLLING_DAYS = 20
# One day, such as an index's rebalancing, is no drift.
_DRIFT_DAYS = 5
_DRIFT_WORTH_A_NOTE = 2.0
_SUMS = {"day": int, "rows": int, "error": float, "baseline_error": float, "covered": int}
_SCORES = {
    "rows": pl.col("rows"),
    "mae": ratio("error", "rows"),
    "baseline_mae": ratio("baseline_error", "rows"),
    "gain": 1 - ratio("error", "baseline_error"),
    "band_coverage": ratio("covered", "rows"),
}


def model_status(model: History, name: PathLike, versions: Sequence[int] = ()) -> Result:
    """`versions` are the previous ones that the model's folder keeps."""
    target, simulated = model.target, model.record.origin.simulated
    days, decay = daily_sums(model.scores), decay_text(model.scores)
    rolling = {"days": min(len(days), ROLLING_DAYS), **pooled(days.tail(ROLLING_DAYS))}
    periods = [
        {"period": "latest", **rolling},
        {"period": "all", "days": len(days), **pooled(days)},
    ]
    drift = _drift(model)
    tables = {
        "scores": pl.DataFrame(periods).cast({pl.Null: pl.Float64})[: 2 if len(days) else 0],
        "drift": _latest_drift(drift),
        "by_day": _by_day(model, days),
        "drift_by_day": drift.with_columns(model.record.calendar.written(drift["day"])),
    }
    record = {
        "model": str(name),
        "recipe": model.recipe_name,
        "target": target.name,
        "unit": target.unit,
        "model_version": model.version,
        "last_day": model.last_day,
        "simulated": simulated,
    }
    summary = {"decayed": decay is not None, **rolling, "scored_days": len(days), **record}
    summary["kept_versions"] = list(versions)
    return Result(
        "auction status",
        _headline(model, name, rolling, decay),
        summary | {part: tables[part].to_dicts() for part in ("drift", "by_day")},
        tables,
        tuple(part for part in ("scores", "drift") if len(tables[part])),
        _notes(model, tables["drift"], versions),
        record | {"version": __version__},
        _layout,
    )


def daily_sums(scores: Sequence[DayScore]) -> pl.DataFrame:
    """A row for each day, in order. A day that was learnt in parts was scored in parts."""
    rows = [[getattr(it, name) for name in _SUMS] for it in scores]
    return pl.DataFrame(rows, _SUMS, orient="row").group_by("day").sum().sort("day")


def pooled(days: pl.DataFrame) -> dict[str, Any]:
    """The scores of these days together, and the gain's interval."""
    scores = days.sum().select(**_SCORES).row(0, named=True)
    saved = days["baseline_error"] - days["error"]
    scores["gain_low"], scores["gain_high"] = resampled_interval(saved, days["baseline_error"])
    return scores


def decay_text(scores: Sequence[DayScore]) -> str | None:
    """Why the alarm is raised, if it is. Days count equally, so no wild one can decide it."""
    gains = daily_sums(scores).select(_SCORES["gain"]).to_series().drop_nulls()
    if (decay := find_decay(gains.to_numpy())) is None:
        return None
    level = f"{decay.floor:.2%}, half of what its earlier days showed" if decay.floor else "zero"
    return (
        f"Its mean daily gain over the last {decay.days} scored days is {decay.gain:+.2%}, "
        f"which is clearly below {level}."
    )


def _by_day(model: History, days: pl.DataFrame) -> pl.DataFrame:
    windows = (pooled(days[:end].tail(ROLLING_DAYS)) for end in range(1, len(days) + 1))
    rolling = pl.DataFrame(
        [(it["gain"], it["gain_low"], it["gain_high"]) for it in windows],
        dict.fromkeys(("rolling_gain", "rolling_gain_low", "rolling_gain_high"), float),
        orient="row",
    )
    scores = days.select(model.record.calendar.written(days["day"]), **_SCORES)
    return scores.hstack(rolling.fill_nan(None))


def _drift(model: History) -> pl.DataFrame:
    """Each input's size on each scored day, as a multiple of its usual size in training."""
    rows = [(it.day, name, value) for it in model.scores for name, value in it.drift.items()]
    drift = pl.DataFrame(rows, {"day": int, "input": str, "times_usual": float}, orient="row")
    return (
        drift.group_by("day", "input", maintain_order=True).mean().sort("day", maintain_order=True)
    )


def _latest_drift(drift: pl.DataFrame) -> pl.DataFrame:
    values = pl.col("times_usual")
    return drift.group_by("input", maintain_order=True).agg(
        values.tail(_DRIFT_DAYS).median(), on_last_day=values.last()
    )


def _headline(model: History, name: PathLike, rolling: dict[str, Any], decay: str | None) -> str:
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
        f"{subject} {verdict} Forecasting {target_text(target)} on its last "
        f"{days_text(rolling['days'], model.record.origin.simulated)}, its gain over "
        f"{target.baseline_name} was {rolling['gain'] or 0:+.2%}{interval}."
    )


def _notes(model: History, drift: pl.DataFrame, versions: Sequence[int]) -> tuple[str, ...]:
    notes = [
        f"Of late, {name} is {value:.2g} times its usual size in training."
        for name, value, _ in drift.rows()
        if not 1 / _DRIFT_WORTH_A_NOTE < value < _DRIFT_WORTH_A_NOTE
    ]
    if model.record.profile is None:
        notes.append("This model kept no profile of its inputs. Train it anew to see their drift.")
    if versions:
        notes.append(f"auction rollback can restore version {', '.join(map(str, versions))}.")
    return (*notes, f"The last day learnt is {model.last_day}. Errors are in {model.target.unit}.")


def _layout(result: Result) -> Layout:
    # Imported here, so that Matplotlib loads only when a report is asked for.
    from tapereader.auction.monitoring.pages import status_page

    return status_page(result)
