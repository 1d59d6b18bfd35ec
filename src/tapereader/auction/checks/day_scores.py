"""How a model did on each new day before it learnt that day. Every update adds to these."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import takewhile

import msgspec

from tapereader.io.model_folder import StoredModel
from tapereader.io.stored_values import require

COVERAGE = 0.8  # of the prediction interval that is scored
_FILE = "scores.json"


@dataclass(frozen=True)
class DayScore:
    """Sums over a day's rows, and each input's size that day as a multiple of its usual size.

    Errors are squared for a yes-or-no target, and otherwise absolute. `baseline` names what the
    model was scored against, and `trained_anew` says that it then learnt all of its days again.
    """

    day: int
    rows: int
    error: float
    baseline_error: float
    covered: int
    drift: dict[str, float]
    baseline: str
    trained_anew: bool = False


def scores_since_training(scores: tuple[DayScore, ...]) -> list[DayScore]:
    """Those of the days that the model has only been refitted on, the latest first."""
    return list(takewhile(lambda score: not score.trained_anew, reversed(scores)))


def scores_to_files(scores: tuple[DayScore, ...]) -> dict[str, bytes]:
    return {_FILE: msgspec.json.encode(scores)} if scores else {}


def scores_from_stored(stored: StoredModel, days: tuple[int, ...]) -> tuple[DayScore, ...]:
    scores = msgspec.json.decode(stored.files.get(_FILE, b"[]"), type=tuple[DayScore, ...])
    known = set(days)
    for score in scores:
        require(score.day in known, "a day that was scored was never learnt")
        require(0 <= score.covered <= score.rows < 2**40, "a day's score cannot be")
    return scores
