"""One model's figures and tables on labelled windows that it did not train on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tapereader.identify.evaluation.similarity import Centres, Space
from tapereader.identify.labels import numbered_stocks, places_among
from tapereader.identify.model import Model, clock_of
from tapereader.identify.scores import BINS, calibration_error, confidence_bins, log_softmax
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
    right: np.ndarray  # for each window


def score(model: Model, windows: Windows, compute: Compute, seed: int) -> Scorecard:
    """Windows of a stock that the model does not know count as wrong, and have no log loss."""
    names, stocks = numbered_stocks(windows)
    truth = places_among(model.stocks, windows.index["stock"])
    named, rank = np.empty((2, len(windows)), np.int64)
    confidence, loss = np.empty((2, len(windows)))
    centres = Centres(len(names), model)
    for positions, logits, embeddings in model.outputs(windows, compute):
        logs = log_softmax(logits.astype(np.float64) / model.temperature)
        of_truth = logs[np.arange(len(logs)), truth[positions]]
        named[positions], confidence[positions] = logs.argmax(axis=1), np.exp(logs.max(axis=1))
        loss[positions], rank[positions] = -of_truth, (logs > of_truth[:, None]).sum(axis=1)
        centres.add(stocks[positions], embeddings)
    known, right, units = truth >= 0, named == truth, resampling_units(windows)
    error, *error_interval = calibration_error(confidence, right, units, seed)
    figures = {
        "windows": len(windows),
        "accuracy": float(right.mean()),
        "accuracy_interval": np.clip(mean_interval(right, units, seed), 0, 1).tolist(),
        "top3_accuracy": float(np.mean(known & (rank < 3))),
        "log_loss": float(loss[known].mean()) if known.any() else np.nan,
        "calibration_error": error,
        "calibration_error_interval": error_interval,
        "commonest_stock_accuracy": float(np.bincount(stocks).max() / len(windows)),
        "unseen_stock_windows": int((~known).sum()),
    }
    outcomes = pl.DataFrame({"confidence": confidence, "right": right})
    tables = {
        **_by_stock(model, windows, named, outcomes),
        "calibration": _calibration(outcomes),
        "over_time": _over_time(model, windows, outcomes),
        "training_curve": model.curve,
        "map": Space(model).stock_map(names, centres),
    }
    return Scorecard(figures, tables, right)


def resampling_units(windows: Windows) -> np.ndarray:
    """Days, or else stretches of neighbouring windows, whose errors tend to come together."""
    index = windows.index
    if "date" in index.columns and index["date"].n_unique() >= FEWEST_DAYS:
        return index["date"].rank("dense").to_numpy().astype(np.int64) - 1
    places = np.arange(len(windows))
    if windows.times is not None:
        places[np.argsort(windows.times, kind="stable")] = np.arange(len(windows))
    return places * min(STRETCHES, len(windows)) // len(windows)


def mean_interval(values: np.ndarray, units: np.ndarray, seed: int) -> tuple[float, float]:
    return resampled_interval(np.bincount(units, values), np.bincount(units), seed)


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
    model: Model, windows: Windows, named: np.ndarray, outcomes: pl.DataFrame
) -> dict[str, pl.DataFrame]:
    names = sorted({*model.stocks, *numbered_stocks(windows)[0]}, key=id_order)
    pairs = outcomes.with_columns(
        stock=places_among(names, windows.index["stock"]),
        named=places_among(names, pl.Series(model.stocks))[named],
    )
    confusion = (
        pairs.group_by("stock", "named")
        .agg(windows=pl.len())
        .with_columns(share=pl.col("windows") / pl.col("windows").sum().over("stock"))
        .sort("stock", "named")
    )
    mistaken = pl.col("named").filter(~pl.col("right")).mode().min()
    precision = pairs.group_by(stock="named").agg(precision=pl.col("right").mean())
    recall = (
        pairs.group_by("stock")
        .agg(windows=pl.len(), recall=pl.col("right").mean(), mistaken_for=mistaken)
        .join(precision, on="stock", how="left")
        .select("stock", "windows", "recall", "precision", "mistaken_for")
        .sort("stock")
    )
    typed = typed_ids(names)
    return {
        name: table.with_columns(typed.gather(table[id]).alias(id) for id in ("stock", other))
        for name, table, other in [
            ("per_stock", recall, "mistaken_for"),
            ("confusion", confusion, "named"),
        ]
    }


def _calibration(outcomes: pl.DataFrame) -> pl.DataFrame:
    bins = confidence_bins(outcomes["confidence"].to_numpy())
    return (
        outcomes.group_by(low=pl.Series(bins / BINS), high=pl.Series((bins + 1) / BINS))
        .agg(pl.len().alias("windows"), pl.col("confidence").mean(), accuracy=pl.mean("right"))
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
        .agg(since_training=since.mean(), windows=pl.len(), accuracy=pl.mean("right"))
        .sort("period")
        .select("since_training", pl.lit(unit).alias("unit"), "windows", "accuracy")
    )
