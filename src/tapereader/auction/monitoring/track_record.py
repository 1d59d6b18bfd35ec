"""What a model has learnt and how it has scored. Opening it needs none of the user's own code."""

from __future__ import annotations

from dataclasses import dataclass

from tapereader.auction.checks.day_scores import DayScore, scores_from_stored
from tapereader.auction.checks.record import TrainingRecord
from tapereader.auction.model import AuctionModel
from tapereader.auction.upgrade import upgraded
from tapereader.io.model_folder import StoredModel
from tapereader.io.stored_values import restored
from tapereader.market.named_targets import AnyTarget
from tapereader.market.target import Target


@dataclass(frozen=True)
class TrackRecord:
    recipe_name: str
    version: int
    target: Target
    record: TrainingRecord
    scores: tuple[DayScore, ...]

    @classmethod
    def of(cls, model: AuctionModel) -> TrackRecord:
        return cls(model.recipe_name, model.version, model.task.target, model.record, model.scores)

    @classmethod
    def from_stored(cls, stored: StoredModel) -> TrackRecord:
        stored = upgraded(stored)
        about, record = stored.metadata, TrainingRecord.from_stored(stored)
        return cls(
            restored(str, about["recipe"]),
            restored(int, about["version"]),
            restored(AnyTarget, about["target"]),
            record,
            scores_from_stored(stored, record.days),
        )

    @property
    def last_day(self) -> str:
        return self.record.calendar.text(max(self.record.days))

    @property
    def baseline(self) -> str:
        """That of the latest score. Gains over any other cannot be compared with it."""
        return self.scores[-1].baseline if self.scores else self.target.baseline_name
