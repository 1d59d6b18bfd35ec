"""Training rows: the features and targets of some days, handed out a block at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from tapereader.auction.features.space import FeatureSpace
from tapereader.tables import SnapshotBlock, Snapshots

Batch = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Examples:
    """`day_targets` holds each day's known targets, as float32, for the days that have any."""

    table: Snapshots
    space: FeatureSpace
    day_targets: dict[int, np.ndarray] = field(repr=False)

    @classmethod
    def of(cls, table: Snapshots, space: FeatureSpace) -> Examples:
        found = {}
        for block in table.blocks():
            targets = space.index.targets(block).astype(np.float32)
            for day in block.day_spans():
                if len(known := targets[day][~np.isnan(targets[day])]):
                    found[int(block.day[day.start])] = known
        return cls(table.on_days(found), space, found)

    def on_days(self, days: Iterable[int]) -> Examples:
        table = self.table.on_days(days)
        return replace(
            self, table=table, day_targets={d: self.day_targets[d] for d in table.day_rows}
        )

    def targets(self) -> np.ndarray:
        return np.concatenate(list(self.day_targets.values()))

    def blocks(self) -> Iterator[tuple[SnapshotBlock, np.ndarray, np.ndarray]]:
        """Each block with all of its rows' features and targets, empty targets included."""
        for block in self.table.blocks():
            yield block, self.space.matrix(block), self.space.index.targets(block)

    def batches(self) -> Iterator[Batch]:
        """The features and targets of the rows that have a target."""
        for _, features, targets in self.blocks():
            known = ~np.isnan(targets)
            yield (
                (features, targets)
                if known.all()
                else (features.compress(known, 1), targets[known])
            )

    def sample(self, rows: int, seed: int) -> Batch:
        """About that many rows, drawn from days spread over the whole period."""
        days = self.table.days
        stride = int(np.clip(len(self.table) // (4 * rows), 1, max(1, len(days) // 20)))
        # A stride that is a multiple of 5 would see only one weekday.
        chosen = self.on_days(days[:: -(stride - (stride % 5 == 0))])
        random, share = np.random.default_rng(seed), rows / len(chosen.targets())
        features, targets = [], []
        for batch_features, batch_targets in chosen.batches():
            kept = random.random(len(batch_targets)) < share
            features.append(batch_features.compress(kept, 1))
            targets.append(batch_targets[kept])
        return np.hstack(features), np.concatenate(targets)
