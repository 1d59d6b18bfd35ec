"""Figures and tables on labelled windows, which the models that predicted them did not train on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from tapereader.errors import InputError, suggest
from tapereader.identify.evaluation.outcomes import Outcomes
from tapereader.identify.labels import places_among
from tapereader.identify.scores import BINS, calibration_gaps, confidence_bins
from tapereader.io.tabular.ids import id_order, typed_ids
from tapereader.tables import Windows
from tapereader.validation.uncertainty import resampled_interval

PERIODS = 10
FEWEST_DAYS = 10
STRETCHES = 40
# A column of numbers with more values than this is grouped by its fifths.
MOST_GROUPS = 24
_FIFTH = (pl.col("value").rank("min").cast(pl.Int64) - 1) * 5 // pl.len()
_GROUPS = {"by": str, "group": str, "windows": int} | dict.fromkeys(
    ["accuracy", "accuracy_low", "accuracy_high"], float
)


@dataclass(frozen=True)
class WindowScores:
    figures: dict[str, Any]
    tables: dict[str, pl.DataFrame]
    rows: pl.DataFrame  # as in `Outcomes`, with `unit`, the day or stretch that is resampled
    index: pl.DataFrame
    seed: int

    def gain_over(self, other: Self) -> tuple[float, float, float]:
        """In accuracy, paired window by window, and its interval."""
        gains = self.rows["correct"].to_numpy().astype(float) - other.rows["correct"].to_numpy()
        return gains.mean(), *_interval(self.rows, gains, self.seed)

    def by_group(self, column: str) -> pl.DataFrame:
        """Accuracy for each value of one of the windows' columns, or for each `hour`."""
        values = (
            self.index[column] if column in self.index else (self.index["time"] // 3600).cast(int)
        )
        if values.dtype.is_numeric() and values.n_unique() > MOST_GROUPS:
            fifths = (
                values.to_frame("value")
                .select(low=pl.min("value").over(_FIFTH), high=pl.max("value").over(_FIFTH))
                .select(pl.all().round_sig_figs(6))
            )
            names = fifths.select(pl.format("{} to {}", "low", "high")).to_series()
        else:
            names = values.cast(pl.String)
        ordered = self.rows.with_columns(value=values, group=names).sort(
            "value", maintain_order=True
        )
        groups = []
        for rows in ordered.partition_by("group", maintain_order=True):
            low, high = np.clip(_interval(rows, rows["correct"].to_numpy(), self.seed), 0, 1)
            groups.append((column, rows["group"][0], len(rows), rows["correct"].mean(), low, high))
        return pl.DataFrame(groups, _GROUPS, orient="row").fill_nan(None)


def check_groupings(windows: Windows, by: Sequence[str]) -> None:
    choices = windows.index.columns + (["hour"] if "time" in windows.index.columns else [])
    unknown = [column for column in by if column not in choices]
    if unknown:
        hint = suggest(unknown[0], choices)
        raise InputError(f'{windows.name} has no column "{unknown[0]}" to score by. {hint}')


def scorecard(parts: list[Outcomes], seed: int) -> WindowScores:
    """The tables that describe a model are those of the last."""
    rows = pl.concat(part.rows for part in parts)
    rows = rows.with_columns(unit=_resampled_units(rows))
    correct, stated = rows["correct"].to_numpy(), rows.drop_nulls("confidence")
    gaps = calibration_gaps(stated["confidence"].to_numpy(), stated["correct"].to_numpy())
    loss = rows["loss"].mean()
    figures = {
        "windows": len(rows),
        "accuracy": float(correct.mean()),
        "accuracy_interval": np.clip(_interval(rows, correct, seed), 0, 1).tolist(),
        "confidence": rows["confidence"].mean(),
        "top3_accuracy": rows["top3"].mean(),
        "log_loss": np.nan if loss is None else loss,
        "calibration_error": float(gaps.mean()) if len(gaps) else np.nan,
        "calibration_error_interval": np.clip(_interval(stated, gaps, seed), 0, 1).tolist(),
        "commonest_stock_accuracy": float(
            rows["stock"].unique_counts().to_numpy().max() / len(rows)
        ),
        "unseen_stock_windows": int(rows["is_unseen"].sum()),
    }
    tables = {
        **_by_stock(rows),
        "calibration": _calibration(stated),
        "over_time": _over_time(rows.drop_nulls("since")),
        **parts[-1].tables,
    }
    if rows["fold"].n_unique() > 1:
        tables["folds"] = rows.group_by("fold", maintain_order=True).agg(
            first_day=pl.min("date"),
            last_day=pl.max("date"),
            windows=pl.len(),
            accuracy=pl.mean("correct"),
            log_loss=pl.mean("loss"),
        )
    return WindowScores(figures, tables, rows, pl.concat(part.index for part in parts), seed)


def _resampled_units(rows: pl.DataFrame) -> np.ndarray:
    """Days, or else stretches of neighbouring windows, whose errors come together."""
    if "date" in rows and rows["date"].n_unique() >= FEWEST_DAYS:
        return rows["date"].rank("dense").to_numpy() - 1
    ranks = rows["seconds"].to_numpy().argsort(kind="stable").argsort()
    return ranks * min(STRETCHES, len(rows)) // len(rows)


def _interval(rows: pl.DataFrame, values: np.ndarray, seed: int) -> tuple[float, float]:
    """Of the mean of a value for each row."""
    units = np.unique(rows["unit"].to_numpy(), return_inverse=True)[1]
    return resampled_interval(np.bincount(units, values), np.bincount(units), seed)


def _by_stock(rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    names = sorted({*rows["stock"].unique(), *rows["named"].unique()}, key=id_order)
    pairs = rows.with_columns(
        stock=places_among(names, rows["stock"]), named=places_among(names, rows["named"])
    )
    confusion = (
        pairs.group_by("stock", "named")
        .agg(windows=pl.len())
        .with_columns(share=pl.col("windows") / pl.col("windows").sum().over("stock"))
        .sort("stock", "named")
    )
    mistaken = pl.col("named").filter(~pl.col("correct")).mode().min()
    precision = pairs.group_by(stock="named").agg(precision=pl.col("correct").mean())
    recall = (
        pairs.group_by("stock")
        .agg(windows=pl.len(), recall=pl.col("correct").mean(), mistaken_for=mistaken)
        .join(precision, on="stock", how="left")
        .select("stock", "windows", "recall", "precision", "mistaken_for")
        .sort("stock")
    )
    ids = pl.col("^(stock|named|mistaken_for)$").replace_strict(range(len(names)), typed_ids(names))
    return {"per_stock": recall.with_columns(ids), "confusion": confusion.with_columns(ids)}


def _calibration(rows: pl.DataFrame) -> pl.DataFrame:
    bins = confidence_bins(rows["confidence"].to_numpy())
    return (
        rows.group_by(low=pl.Series(bins / BINS), high=pl.Series((bins + 1) / BINS))
        .agg(pl.len().alias("windows"), pl.col("confidence").mean(), accuracy=pl.mean("correct"))
        .sort("low")
    )


def _over_time(rows: pl.DataFrame) -> pl.DataFrame:
    """Accuracy in up to ten equal spans of time since training; no rows if that is unknown."""
    seconds = rows["since"].to_numpy()
    unit, size = ("days", 86_400) if np.abs(seconds).max(initial=0) > 86_400 else ("hours", 3600)
    since = pl.col("since")
    periods = min(PERIODS, 1 + len(seconds) // 50)
    period = (since - since.min()) / (since.max() - since.min() + 1e-9) * periods
    return (
        rows.with_columns(since=seconds / size)
        .group_by(period=period.floor().clip(0, periods - 1))
        .agg(since_training=since.mean(), windows=pl.len(), accuracy=pl.mean("correct"))
        .sort("period")
        .select("since_training", pl.lit(unit).alias("unit"), "windows", "accuracy")
    )
