"""What a model's training windows were like, and how new windows compare with them."""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from tapereader.errors import DataWarning
from tapereader.identify.features.summaries import (
    QUEUE_SIZE,
    Summary,
    amount_text,
    order_ages,
    summaries_of,
    summarise,
)
from tapereader.identify.features.symptoms import SYMPTOMS, symptoms
from tapereader.identify.features.units import Units
from tapereader.tables.windows import WindowBlock, Windows

# Drift is a change of this many standard deviations of one stock's windows. Between quiet weeks,
# real changes stay below it; those that cost ten points of accuracy or more lie above it.
DRIFT = 0.5
# A drifted window is taken for a stock that it now resembles, which hides part of the change.
DRIFT_WITHOUT_LABELS = 0.4
FEWEST_WINDOWS = 20
# Smaller differences mean nothing, however steady a summary was: 7% of an amount, or one point.
LEAST_DEVIATION = {"share": 0.01, "price": 0.1, "shares": 0.1, "events": 0.1}
# No window moves a mean by more than this many standard deviations would.
WILDEST = 6
# When a profile is brought up to date, a stock's past counts for this many of its new windows.
PAST_WINDOWS = 10


class Measurements:
    """Every window's summaries and symptoms, taken a block at a time on any thread."""

    def __init__(self, windows: Windows, units: Units) -> None:
        self.windows, self.units = windows, units
        self.columns = summaries_of(units, windows.origin)
        self.summaries = np.empty((len(windows), len(self.columns)), np.float32)
        self.symptoms = np.empty((len(windows), len(SYMPTOMS)), bool)

    def add(self, block: WindowBlock) -> None:
        ages = order_ages(block.order_id)
        self.summaries[block.positions] = summarise(block, self.units, ages)
        self.symptoms[block.positions] = symptoms(block, self.units, ages)


@dataclass(frozen=True)
class TrainingProfile:
    means: np.ndarray  # of each stock's summaries
    deviations: np.ndarray  # of each summary, within a stock
    symptom_counts: np.ndarray  # how many of each stock's windows had each of `SYMPTOMS`

    @classmethod
    def of(cls, measured: Measurements, stocks: np.ndarray, weights: np.ndarray) -> Self:
        means = _sums(measured.summaries * weights[:, None], stocks)
        means /= np.bincount(stocks, weights)[:, None]
        least = [LEAST_DEVIATION[column.unit] for column in measured.columns]
        deviations = np.maximum((measured.summaries - means[stocks]).std(axis=0), least)
        return cls(means, deviations, _sums(measured.symptoms, stocks))

    def residuals(self, summaries: np.ndarray, stocks: np.ndarray) -> np.ndarray:
        """How far each window lies from its stock's means, in standard deviations."""
        return ((summaries - self.means[stocks]) / self.deviations).clip(-WILDEST, WILDEST)

    def queues_beyond(self, summaries: np.ndarray) -> np.ndarray:
        """Standard deviations by which queues are deeper, or thinner, than every stock's."""
        usual, queues = self.means[:, QUEUE_SIZE], summaries[:, QUEUE_SIZE]
        return np.maximum(queues - usual.max(), usual.min() - queues) / self.deviations[QUEUE_SIZE]

    def updated(self, measured: Measurements, stocks: np.ndarray, places: np.ndarray) -> Self:
        """After learning from new windows. `places` are the old stocks' among all of them now."""
        count = max(stocks.max(), places.max()) + 1
        means, past = np.zeros((count, len(self.deviations))), np.zeros(count)
        means[places], past[places] = self.means, PAST_WINDOWS
        sums = _sums(measured.summaries, stocks, count) + means * past[:, None]
        means = sums / (np.bincount(stocks, None, count) + past)[:, None]
        symptom_counts = _sums(measured.symptoms, stocks, count)
        symptom_counts[places] += self.symptom_counts
        return replace(self, means=means, symptom_counts=symptom_counts)

    def changes(
        self,
        summaries: np.ndarray,
        stocks: np.ndarray,
        columns: list[Summary],
        labelled: bool = True,
    ) -> pl.DataFrame:
        """Each summary in training and now, for the same stocks, from the largest change down.

        A window whose stock is -1 is left out.
        """
        summaries, stocks = summaries[stocks >= 0], stocks[stocks >= 0]
        windows = max(1, len(stocks))
        moves = self.residuals(summaries, stocks).sum(axis=0) / windows
        before = self.means[stocks].sum(axis=0) / windows
        now = summaries.sum(axis=0, dtype=np.float64) / windows
        least = DRIFT if labelled else DRIFT_WITHOUT_LABELS
        threshold = least + 1 / np.sqrt(windows) if windows >= FEWEST_WINDOWS else np.inf
        rows = [
            _change(column, old, new, move) | {"drifted": bool(abs(move) > threshold)}
            for column, old, new, move in zip(columns, before, now, moves, strict=True)
        ]
        return pl.DataFrame(rows).sort(pl.col("deviations").abs(), descending=True)


def _change(column: Summary, before: float, now: float, move: float) -> dict[str, object]:
    return {
        "aspect": column.aspect,
        "input": column.name,
        "unit": column.unit,
        "in_training": column.plain(before),
        "now": column.plain(now),
        "deviations": float(move),
    }


def _sums(values: np.ndarray, groups: np.ndarray, count: int = 0) -> np.ndarray:
    return np.column_stack([np.bincount(groups, column, count) for column in values.T])


def change_text(change: dict) -> str:
    """
    >>> change_text({"input": "spread", "unit": "price", "in_training": 0.02, "now": 0.05})
    'the spread has gone from 0.02 to 0.05 (2.5×)'
    """
    before, now, unit = change["in_training"], change["now"], change["unit"]
    ratio = "" if unit == "share" else f" ({now / before:.2g}×)"
    old, new = amount_text(before, unit), amount_text(now, unit)
    return f"the {change['input']} has gone from {old} to {new}{ratio}"


def warn_of_drift(name: str, changes: pl.DataFrame, labelled: bool) -> None:
    drifted = changes.filter("drifted").unique("aspect", keep="first", maintain_order=True)
    if drifted.is_empty():
        return
    found = " and ".join(map(change_text, drifted.head(3).to_dicts()))
    caveat = "" if labelled else " The true change may be larger."
    warnings.warn(
        f"{name} has drifted from the model's training: for the same stocks, {found}.{caveat} "
        "Expect more errors than in training. Learn from newer labels with `identify "
        "update`, or without labels with `identify train --adapt-to`.",
        DataWarning,
        stacklevel=4,
    )
