"""How a model did on each new day before it learnt that day. Every update adds to these."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import numpy as np

from tapereader.io.model_folder import StoredModel
from tapereader.io.stored_values import require
from tapereader.tables import SnapshotBlock

COVERAGE = 0.8  # of the prediction interval that is scored
_FILE = "scores.json"


@dataclass(frozen=True)
class DayScore:
    """Sums over a day's rows, and each input's size that day as a multiple of its usual size."""

    day: int
    rows: int
    error: float
    baseline_error: float
    covered: int
    drift: dict[str, float]


def day_scores(
    block: SnapshotBlock, outcomes: np.ndarray, forecasts: np.ndarray, half_width: np.ndarray
) -> Iterator[DayScore]:
    """Without their drift. Outcomes and forecasts are less the baseline."""
    errors = np.abs(outcomes - forecasts)
    for day in block.day_spans():
        yield DayScore(
            day=int(block.day[day.start]),
            rows=int(np.count_nonzero(~np.isnan(errors[day]))),
            error=float(np.nansum(errors[day])),
            baseline_error=float(np.nansum(np.abs(outcomes[day]))),
            covered=int(np.count_nonzero(errors[day] <= half_width[day])),
            drift={},
        )


def scores_to_files(scores: tuple[DayScore, ...]) -> dict[str, bytes]:
    return {_FILE: msgspec.json.encode(scores)} if scores else {}


def scores_from_stored(stored: StoredModel, days: tuple[int, ...]) -> tuple[DayScore, ...]:
    scores = msgspec.json.decode(stored.files.get(_FILE, b"[]"), type=tuple[DayScore, ...])
    require({it.day for it in scores} <= set(days), "a day that was scored was never learnt")
    require(all(0 <= it.covered <= it.rows < 2**40 for it in scores), "a day's score cannot be")
    return scores
