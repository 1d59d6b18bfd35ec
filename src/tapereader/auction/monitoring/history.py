"""The part of a model that monitoring reads. Opening it needs none of the user's own code."""

from __future__ import annotations

from dataclasses import dataclass

from tapereader.auction.checks.day_scores import DayScore, scores_from_stored
from tapereader.auction.checks.record import TrainingRecord
from tapereader.auction.model import AuctionModel
from tapereader.auction.upgrade import upgraded
from tapereader.io.model_folder import StoredModel
from tapereader.io.stored_values import restored
from tapereader.market.target import AnyTarget, Target


@dataclass(frozen=True)
class History:
    recipe_name: str
    version: int
    target: Target
    record: TrainingRecord
    scores: tuple[DayScore, ...]
    stored: StoredModel | None = None

    @classmethod
    def of(cls, model: AuctionModel) -> History:
        return cls(model.recipe_name, model.version, model.task.target, model.record, model.scores)

    @classmethod
    def from_stored(cls, stored: StoredModel) -> History:
        present = upgraded(stored)
        about, record = present.metadata, TrainingRecord.from_stored(present)
        return cls(
            restored(str, about["recipe"]),
            restored(int, about["version"]),
            restored(AnyTarget, about["target"]),
            record,
            scores_from_stored(stored, record.days),
            stored,
        )

    @property
    def last_day(self) -> str:
        return self.record.calendar.text(max(self.record.days))
