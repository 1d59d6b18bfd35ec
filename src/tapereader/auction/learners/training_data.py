"""Training rows: the features and labels of some days, handed out a block at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from tapereader.auction.features.space import Made
from tapereader.auction.recipes import day_folds
from tapereader.auction.task import Task
from tapereader.errors import InputError
from tapereader.tables import SnapshotBlock, Snapshots

Batch = tuple[np.ndarray, np.ndarray]
# Settings that size themselves to the data were chosen at this many rows.
REFERENCE_ROWS = 150_000
# As shares of a typical label. A move is mostly noise; other values may be mostly foreseeable,
# and a low knee would let each tree take only a small step toward them.
_KNEE_OF_MOVES, _KNEE_OF_VALUES = 0.3, 2.0


@dataclass(frozen=True)
class TrainingData:
    """`day_labels` holds each day's known labels, as float32, for the days that have any.

    `all_rows` also counts the rows that the model has learnt before. Learners are given labels
    less `discount` times their late noise.
    """

    table: Snapshots
    task: Task
    day_labels: dict[int, np.ndarray] = field(repr=False)
    day_made: dict[int, Made] = field(repr=False)  # kept, as training passes over a day many times
    all_rows: int
    discount: float

    @classmethod
    def of(cls, table: Snapshots, task: Task, rows_before: int = 0) -> TrainingData:
        found, made = {}, {}
        for block in table.blocks():
            labels, own = task.labels(block).astype(np.float32), task.space.made_for(block)
            for day in block.day_spans():
                if len(known := labels[day][~np.isnan(labels[day])]):
                    number = int(block.day[day.start])
                    found[number] = known
                    made[number] = {name: values[day] for name, values in own.items()}
        if not found:
            raise InputError(f"{table.name} has no targets to learn from.")
        all_rows = rows_before + sum(map(len, found.values()))
        # With many rows the noise averages out, and the discount's bias is no longer worth it.
        fading = min(1, (REFERENCE_ROWS / (rows_before + len(table))) ** 0.4)
        discount = task.recipe.late_discount * fading
        return cls(table.on_days(found), task, found, made, all_rows, discount)

    def folds(self) -> list[tuple[TrainingData, TrainingData]]:
        """The recipe's training and held-out days. The last fold holds out the latest days."""
        return [
            (self.on_days(training), self.on_days(held_out).undiscounted())
            for training, held_out in day_folds(self.task.recipe, self.table.days)
        ]

    def undiscounted(self) -> TrainingData:
        return replace(self, discount=0.0)

    def on_days(self, days: Iterable[int]) -> TrainingData:
        table = self.table.on_days(days)
        return replace(
            self,
            table=table,
            day_labels={day: self.day_labels[day] for day in table.day_rows},
            day_made={day: self.day_made[day] for day in table.day_rows},
        )

    def labels(self) -> np.ndarray:
        return np.concatenate(list(self.day_labels.values()))

    def huber_knee(self) -> float:
        """The error at which Huber's loss turns from squared to absolute."""
        share = _KNEE_OF_MOVES if self.task.target.directional else _KNEE_OF_VALUES
        return max(share * float(np.abs(self.labels()).mean(dtype=np.float64)), 1e-9)

    def blocks(self) -> Iterator[tuple[SnapshotBlock, np.ndarray, np.ndarray]]:
        """Each block with all of its rows' features and labels, empty labels included."""
        space, target = self.task.space, self.task.target
        for block in self.table.blocks():
            labels = self.task.labels(block)
            if self.discount:
                labels = labels - self.discount * target.late_noise(block, space.index)
            days = [self.day_made[block.day[day.start]] for day in block.day_spans()]
            made = {name: np.concatenate([day[name] for day in days]) for name in days[0]}
            yield block, space.matrix(block, made=made), labels

    def batches(self) -> Iterator[Batch]:
        """The features and labels of the rows that have a label."""
        for _, features, labels in self.blocks():
            known = ~np.isnan(labels)
            yield (
                (features, labels) if known.all() else (features.compress(known, 1), labels[known])
            )

    def sample(self, rows: int, seed: int) -> Batch:
        """About that many rows, drawn from days spread over the whole period."""
        days = self.table.days
        stride = int(np.clip(len(self.table) // (4 * rows), 1, max(1, len(days) // 20)))
        # A stride that is a multiple of 5 would see only one weekday.
        chosen = self.on_days(days[:: -(stride - (stride % 5 == 0))])
        random, share = np.random.default_rng(seed), rows / len(chosen.labels())
        features, labels = [], []
        for batch_features, batch_labels in chosen.batches():
            kept = random.random(len(batch_labels)) < share
            features.append(batch_features.compress(kept, 1))
            labels.append(batch_labels[kept])
        return np.hstack(features), np.concatenate(labels)
