"""Figures and tables on labelled windows, which the models that predicted them did not train on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from tapereader.identify.evaluation.similarity import Centres, stock_map
from tapereader.identify.labels import known_stocks, numbered_stocks, places_among
from tapereader.identify.model import Model, time_since_training
from tapereader.identify.profile import Measurements
from tapereader.identify.scores import BINS, calibration_gaps, confidence_bins
from tapereader.io.tabular.ids import id_order, id_text, typed_ids
from tapereader.runtime.compute import Compute
from tapereader.tables import Windows
from tapereader.validation.uncertainty import resampled_interval

PERIODS = 10
FEWEST_DAYS = 10
STRETCHES = 40


@dataclass(frozen=True)
class Scorecard:
    figures: dict[str, Any]
    tables: dict[str, pl.DataFrame]
    correct: np.ndarray  # for each window
    interval: Callable[[np.ndarray], tuple[float, float]]  # of the mean of a value for each window

    def gain_over(self, other: Self) -> tuple[float, float, float]:
        """In accuracy, paired window by window, and its interval."""
        gains = self.correct.astype(float) - other.correct
        return gains.mean(), *self.interval(gains)


@dataclass(frozen=True)
class Outcomes:
    """What one model made of some windows. `rows` has one for each window."""

    rows: pl.DataFrame
    tables: dict[str, pl.DataFrame]


def outcomes(model: Model, windows: Windows, compute: Compute, fold: int = 1) -> Outcomes:
    """Windows of a stock that the model does not know count as wrong, and have no log loss."""
    (names, stocks), truth = numbered_stocks(windows), known_stocks(model.stocks, windows)
    predicted, rank = np.empty((2, len(windows)), np.int64)
    confidence, loss = np.empty((2, len(windows)))
    centres, measured = Centres(len(names), model), Measurements(windows, model.units)
    for positions, logits, embeddings in model.measured_outputs(measured, compute):
        logs = model.log_probabilities(logits, windows.length)
        of_truth = logs[np.arange(len(logs)), truth[positions]]
        predicted[positions], confidence[positions] = logs.argmax(axis=1), np.exp(logs.max(axis=1))
        loss[positions], rank[positions] = -of_truth, (logs > of_truth[:, None]).sum(axis=1)
        centres.add(stocks[positions], embeddings)
    nowhere, since = np.full(len(windows), np.nan), time_since_training(model.history, windows)
    columns = {
        "fold": np.full(len(windows), fold),
        "stock": id_text(windows.index["stock"]),
        "named": pl.Series(model.stocks).gather(predicted),
        "correct": predicted == truth,
        "top3": (truth >= 0) & (rank < 3),
        "confidence": confidence,
        "loss": np.where(truth >= 0, loss, np.nan),
        "since": nowhere if since is None else since,
        "seconds": nowhere if windows.times is None else windows.times,
    }
    rows = pl.DataFrame(columns, nan_to_null=True)
    if "date" in windows.index.columns:
        rows = rows.with_columns(date=windows.index["date"])
    tables = {"training_curve": model.curve, "map": stock_map(model, names, centres)}
    if model.profile and model.is_comparable(windows):
        tables["changes"] = model.profile.changes(measured.summaries, truth, measured.columns)
    return Outcomes(rows, tables)


def scorecard(parts: list[Outcomes], seed: int) -> Scorecard:
    """The tables that describe a model are those of the last."""
    rows = pl.concat(part.rows for part in parts)
    correct, interval = rows["correct"].to_numpy(), _bootstrap(rows, seed)
    gaps = calibration_gaps(rows["confidence"].to_numpy(), correct)
    figures = {
        "windows": len(rows),
        "accuracy": float(correct.mean()),
        "accuracy_interval": np.clip(interval(correct), 0, 1).tolist(),
        "top3_accuracy": rows["top3"].mean(),
        "log_loss": np.nan if (loss := rows["loss"].mean()) is None else loss,
        "calibration_error": float(gaps.mean()),
        "calibration_error_interval": np.clip(interval(gaps), 0, 1).tolist(),
        "commonest_stock_accuracy": float(
            rows["stock"].unique_counts().to_numpy().max() / len(rows)
        ),
        "unseen_stock_windows": rows["loss"].null_count(),
    }
    tables = {
        **_by_stock(rows),
        "calibration": _calibration(rows),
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
    return Scorecard(figures, tables, correct, interval)


def _bootstrap(rows: pl.DataFrame, seed: int) -> Callable[[np.ndarray], tuple[float, float]]:
    """Resamples days, or else stretches of neighbouring windows, whose errors come together."""
    if "date" in rows and rows["date"].n_unique() >= FEWEST_DAYS:
        units = rows["date"].rank("dense").to_numpy() - 1
    else:
        times = rows["seconds"].fill_null(0).to_numpy()
        units = times.argsort(kind="stable").argsort() * min(STRETCHES, len(times)) // len(times)
    return lambda values: resampled_interval(np.bincount(units, values), np.bincount(units), seed)


def _by_stock(rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    names = sorted({*rows["stock"].unique(), *rows["named"].unique()}, key=id_order)
    pairs = rows.with_columns(**{it: places_among(names, rows[it]) for it in ("stock", "named")})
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
