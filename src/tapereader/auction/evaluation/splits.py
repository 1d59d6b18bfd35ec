"""Which days each fold of an evaluation trains on, and which it scores."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tapereader.auction.candidates.lineup import Lineup
from tapereader.auction.recipes import day_folds
from tapereader.errors import InputError, suggest
from tapereader.validation.folds import Folds, plain, purged, walk_forward

SPLITS = ("walk-forward", "purged", "kfold")


@dataclass(frozen=True)
class DaySplit:
    """The caller's options, each None where it was not given."""

    split: str | None
    folds: int | None
    test_days: int | None
    gap: int | None

    def check(self, lineup: Lineup) -> None:
        given = [name for name, value in vars(self).items() if value is not None]
        if given and not lineup.first.needs_training:
            raise InputError(f"what is already trained is scored as it stands: give no {given[0]}.")
        split = self.split or SPLITS[0]
        if split not in SPLITS:
            raise InputError(f'no split "{split}". {suggest(split, SPLITS)}')
        if split != "walk-forward" and self.test_days is not None:
            raise InputError(f"test_days belongs to the walk-forward split, not to {split}.")
        if split == "kfold" and self.gap:
            raise InputError("kfold leaves no gap. For one, choose the purged split.")

    def name_for(self, lineup: Lineup) -> str | None:
        if lineup.first.needs_training:
            return self.split or SPLITS[0]
        return "saved model" if lineup.first.days_learnt else None

    def plan(self, lineup: Lineup, days: np.ndarray) -> Folds:
        """What is already trained has one fold, which scores all the `days`."""
        if not lineup.first.needs_training:
            learnt = [day for own in lineup.candidates.values() for day in own.days_learnt]
            return [(np.unique(learnt).astype(np.int64), days)]
        plan = self._of_days(days)
        fewest = min((training for training, _ in plan), key=len)
        for name, candidate in lineup.candidates.items():
            try:
                if candidate.recipe is not None:
                    day_folds(candidate.recipe, fewest)
            except InputError as error:
                raise InputError(
                    f'a fold leaves recipe "{name}" too few training days: {error}'
                ) from None
        return plan

    def _of_days(self, days: np.ndarray) -> Folds:
        if self.split == "purged":
            return purged(days, self.folds or 5, 2 if self.gap is None else self.gap)
        if self.split == "kfold":
            return plain(days, self.folds or 5)
        # By default the later half is scored, so that even the first fold has much to learn from.
        count = self.folds or (1 if self.test_days else int(np.clip(len(days) // 2, 1, 4)))
        size = self.test_days or max(1, len(days) // (2 * count))
        return walk_forward(days, count, self.gap or 0, size)
