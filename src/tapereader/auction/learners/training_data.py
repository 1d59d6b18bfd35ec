"""Training rows: the features and labels of some days, handed out a block at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from tapereader.auction.features.own.features import Made
from tapereader.auction.recipes import day_folds
from tapereader.auction.task import Task
from tapereader.tables import SnapshotBlock, Snapshots

Batch = tuple[np.ndarray, np.ndarray]
# Settings that size themselves to the data were chosen at this many rows.
REFERENCE_ROWS = 150_000
# As shares of a typical label. A move is mostly noise; other values may be mostly foreseeable,
# and a low knee would let each tree take only a small step toward them.
_KNEE_OF_MOVES, _KNEE_OF_VALUES = 0.3, 2.0
# In typical labels. About one real move in 20,000 is larger.
_WILDEST_LABEL = 30
# The wap's mean move in 10 s, in basis points: today's so far, and on earlier days.
_VOLATILITIES = ("wap_volatility", "typical_volatility")
_USUAL_VOLATILITY, _VOLATILITY_RANGE = 3.0, (0.5, 30.0)


@dataclass(frozen=True)
class TrainingData:
    """`day_labels` holds each day's known labels, as float32, for the days that have any.

    `all_rows` also counts the rows that the model has learnt before, and `is_learnt` tells them,
    so that they are not learnt twice. Learners are given labels less `discount` times their late
    noise, and none beyond `limit`.
    """

    table: Snapshots
    task: Task
    is_learnt: Callable[[SnapshotBlock], np.ndarray] | None = None
    day_labels: dict[int, np.ndarray] = field(default_factory=dict, repr=False)
    # Kept, as training passes over a day many times.
    day_made: dict[int, Made] = field(default_factory=dict, repr=False)
    all_rows: int = 0
    last_second: int = 0  # of the rows with a label
    discount: float = 0.0
    limit: float = np.inf

    @classmethod
    def of(
        cls,
        table: Snapshots,
        task: Task,
        rows_before: int = 0,
        is_learnt: Callable[[SnapshotBlock], np.ndarray] | None = None,
    ) -> TrainingData:
        """Its table keeps only the days with a label to learn, and so may be empty."""
        data, last_second = cls(table, task, is_learnt), 0
        for block in table.blocks():
            labels = data.labels_of(block).astype(np.float32)
            own = task.space.made_for(block)
            last_second = block.second[~np.isnan(labels)].max(initial=last_second)
            for day in block.day_spans():
                known = labels[day][~np.isnan(labels[day])]
                if len(known):
                    number = int(block.day[day.start])
                    data.day_labels[number] = known
                    data.day_made[number] = {name: values[day] for name, values in own.items()}
        # With many rows the noise averages out, and the discount's bias is no longer worth it.
        fading = min(1, (REFERENCE_ROWS / (rows_before + len(table))) ** 0.4)
        return replace(
            data,
            table=table.on_days(data.day_labels),
            all_rows=rows_before + sum(map(len, data.day_labels.values())),
            last_second=int(last_second),
            discount=task.recipe.late_discount * fading,
            limit=data._wildest_label() if data.day_labels else np.inf,
        )

    def labels_of(self, block: SnapshotBlock) -> np.ndarray:
        """NaN for a row that has no label, or that was learnt before."""
        labels = self.task.labels(block)
        if self.discount:
            noise = self.task.target.late_noise(block, self.task.space.index)
            labels = labels - self.discount * noise
        if self.is_learnt:
            labels = np.where(self.is_learnt(block), np.nan, labels)
        return labels.clip(-self.limit, self.limit)

    def typical_label(self) -> float:
        sizes = np.abs(self.labels())
        return float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0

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
        return np.concatenate(list(self.day_labels.values())).clip(-self.limit, self.limit)

    def huber_knee(self) -> float:
        """The error at which Huber's loss turns from squared to absolute."""
        if self.task.target.binary:
            # No error is larger, so the loss is always squared and a mean is learnt.
            return 1 / self.task.target.scale
        share = _KNEE_OF_MOVES if self.task.target.directional else _KNEE_OF_VALUES
        return max(share * float(np.abs(self.labels()).mean(dtype=np.float64)), 1e-9)

    def loss_weights(self, features: np.ndarray) -> np.ndarray:
        """A calm stock's move says more than a wild one's, so each row counts by 1 / volatility."""
        names = self.task.space.names
        known = [names.index(name) for name in _VOLATILITIES if name in names]
        if not (known and self.task.target.directional):
            return np.ones(features.shape[1])
        count = np.count_nonzero(~np.isnan(features[known]), axis=0)
        volatility = np.nansum(features[known], axis=0) / np.maximum(count, 1)
        return 1 / np.where(count, volatility, _USUAL_VOLATILITY).clip(*_VOLATILITY_RANGE)

    def made_for(self, block: SnapshotBlock) -> Made:
        days = [self.day_made[block.day[day.start]] for day in block.day_spans()]
        return {name: np.concatenate([day[name] for day in days]) for name in days[0]}

    def blocks(self) -> Iterator[tuple[SnapshotBlock, np.ndarray, np.ndarray]]:
        """Each block with all of its rows' features and labels, empty labels included."""
        for block in self.table.blocks():
            features = self.task.space.matrix(block, made=self.made_for(block))
            yield block, features, self.labels_of(block)

    def batches(self) -> Iterator[Batch]:
        """The features and labels of the rows that have a label."""
        for _, features, labels in self.blocks():
            known = ~np.isnan(labels)
            if known.all():
                yield features, labels
            else:
                yield features.compress(known, axis=1), labels[known]

    def sampled_blocks(
        self, rows: int, seed: int
    ) -> Iterator[tuple[SnapshotBlock, np.ndarray, np.ndarray, np.ndarray]]:
        """`blocks` of days spread over the whole period, each with the labelled rows drawn from it.

        About `rows` are drawn in all.
        """
        days = self.table.days
        stride = int(np.clip(len(self.table) // (2 * rows), 1, max(1, len(days) // 20)))
        if stride % 5 == 0:  # which would see only one weekday
            stride -= 1
        chosen = self.on_days(days[::-stride])
        random, share = np.random.default_rng(seed), rows / len(chosen.labels())
        for block, features, labels in chosen.blocks():
            known = np.flatnonzero(~np.isnan(labels))
            yield block, features, labels, known[random.random(len(known)) < share]

    def sample(self, rows: int, seed: int) -> np.ndarray:
        """The features of about that many labelled rows."""
        blocks = self.sampled_blocks(rows, seed)
        return np.hstack([features.take(drawn, axis=1) for _, features, _, drawn in blocks])

    def _wildest_label(self) -> float:
        if self.task.target.binary:
            return np.inf
        limit = _WILDEST_LABEL * self.typical_label()
        if self.task.target.directional:
            return limit
        # A value such as a size can truly have a long tail, so only its very end is drawn in.
        sizes = np.sort(np.abs(self.labels()))
        return max(limit, float(sizes[-min(len(sizes), 2 + len(sizes) // 1000)]))
