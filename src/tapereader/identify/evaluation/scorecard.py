"""One model's figures and tables on labelled windows that it did not train on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from tapereader.identify.evaluation.similarity import Centres, stock_map
from tapereader.identify.labels import numbered_stocks, places_among
from tapereader.identify.model import Model, clock_of
from tapereader.identify.scores import BINS, calibration_gaps, confidence_bins
from tapereader.io.tabular.ids import id_order, typed_ids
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


def score(model: Model, windows: Windows, compute: Compute, seed: int) -> Scorecard:
    """Windows of a stock that the model does not know count as wrong, and have no log loss."""
    names, stocks = numbered_stocks(windows)
    truth = places_among(model.stocks, windows.index["stock"])
    predicted, rank = np.empty((2, len(windows)), np.int64)
    confidence, loss = np.empty((2, len(windows)))
    centres = Centres(len(names), model)
    for positions, logits, embeddings in model.outputs(windows, compute):
        logs = model.log_probabilities(logits)
        of_truth = logs[np.arange(len(logs)), truth[positions]]
        predicted[positions], confidence[positions] = logs.argmax(axis=1), np.exp(logs.max(axis=1))
        loss[positions], rank[positions] = -of_truth, (logs > of_truth[:, None]).sum(axis=1)
        centres.add(stocks[positions], embeddings)
    known, correct, interval = truth >= 0, predicted == truth, _bootstrap(windows, seed)
    gaps = calibration_gaps(confidence, correct)
    figures = {
        "windows": len(windows),
        "accuracy": float(correct.mean()),
        "accuracy_interval": np.clip(interval(correct), 0, 1).tolist(),
        "top3_accuracy": float(np.mean(known & (rank < 3))),
        "log_loss": float(loss[known].mean()) if known.any() else np.nan,
        "calibration_error": float(gaps.mean()),
        "calibration_error_interval": np.clip(interval(gaps), 0, 1).tolist(),
        "commonest_stock_accuracy": float(np.bincount(stocks).max() / len(windows)),
        "unseen_stock_windows": int((~known).sum()),
    }
    outcomes = pl.DataFrame({"confidence": confidence, "correct": correct})
    tables = {
        **_by_stock(model, windows, predicted, outcomes),
        "calibration": _calibration(outcomes),
        "over_time": _over_time(model, windows, outcomes),
        "training_curve": model.curve,
        "map": stock_map(model, names, centres),
    }
    return Scorecard(figures, tables, correct, interval)


def _bootstrap(windows: Windows, seed: int) -> Callable[[np.ndarray], tuple[float, float]]:
    """Resamples days, or else stretches of neighbouring windows, whose errors come together."""
    if "date" in windows.index.columns and windows.index["date"].n_unique() >= FEWEST_DAYS:
        units = windows.index["date"].rank("dense").to_numpy() - 1
    else:
        times = np.zeros(len(windows)) if windows.times is None else windows.times
        units = times.argsort(kind="stable").argsort() * min(STRETCHES, len(times)) // len(times)
    return lambda values: resampled_interval(np.bincount(units, values), np.bincount(units), seed)


def time_since_training(model: Model, windows: Windows) -> np.ndarray | None:
    """Seconds from the last training window to each of these, if both keep the same clock."""
    last, times = model.history.last_time, windows.times
    # Dates and day numbers differ, but seconds are seconds in any type.
    clocks = {
        tuple("time" if it.startswith("time") else it for it in clock)
        for clock in (clock_of(windows), model.history.clock)
    }
    if last is None or times is None or len(clocks) > 1:
        return None
    return times - last


def _by_stock(
    model: Model, windows: Windows, predicted: np.ndarray, outcomes: pl.DataFrame
) -> dict[str, pl.DataFrame]:
    names = sorted({*model.stocks, *numbered_stocks(windows)[0]}, key=id_order)
    pairs = outcomes.with_columns(
        stock=places_among(names, windows.index["stock"]),
        named=places_among(names, pl.Series(model.stocks))[predicted],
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


def _calibration(outcomes: pl.DataFrame) -> pl.DataFrame:
    bins = confidence_bins(outcomes["confidence"].to_numpy())
    return (
        outcomes.group_by(low=pl.Series(bins / BINS), high=pl.Series((bins + 1) / BINS))
        .agg(pl.len().alias("windows"), pl.col("confidence").mean(), accuracy=pl.mean("correct"))
        .sort("low")
    )


def _over_time(model: Model, windows: Windows, outcomes: pl.DataFrame) -> pl.DataFrame:
    """Accuracy in up to ten equal spans of time since training; no rows if that is unknown."""
    seconds = time_since_training(model, windows)
    if seconds is None:
        seconds, outcomes = np.empty(0), outcomes.clear()
    unit, size = ("days", 86_400) if np.abs(seconds).max(initial=0) > 86_400 else ("hours", 3600)
    since = pl.col("since")
    periods = min(PERIODS, 1 + len(seconds) // 50)
    period = (since - since.min()) / (since.max() - since.min() + 1e-9) * periods
    return (
        outcomes.with_columns(since=seconds / size)
        .group_by(period=period.floor().clip(0, periods - 1))
        .agg(since_training=since.mean(), windows=pl.len(), accuracy=pl.mean("correct"))
        .sort("period")
        .select("since_training", pl.lit(unit).alias("unit"), "windows", "accuracy")
    )
