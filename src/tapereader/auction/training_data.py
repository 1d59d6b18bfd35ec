"""Training rows: the features and targets of some days, handed out a block at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from tapereader.auction.features.space import FeatureSpace, Made
from tapereader.market.spec import NASDAQ
from tapereader.market.target import HORIZON
from tapereader.tables import SnapshotBlock, Snapshots

Batch = tuple[np.ndarray, np.ndarray]
_EARLY_INSTANTS = 2


@dataclass(frozen=True)
class Examples:
    """`day_targets` holds each day's known targets, as float32, for the days that have any.

    Most of what can be forecast happens in a target's first 20 s, and most of its noise after.
    So models learn from labels that leave out `discount` of the later move.
    """

    table: Snapshots
    space: FeatureSpace
    day_targets: dict[int, np.ndarray] = field(repr=False)
    day_made: dict[int, Made] = field(repr=False)  # kept, as training passes over a day many times
    discount: float

    @classmethod
    def of(cls, table: Snapshots, space: FeatureSpace, rows_before: int = 0) -> Examples:
        found, made = {}, {}
        for block in table.blocks():
            targets, own = space.index.targets(block).astype(np.float32), space.made_for(block)
            for day in block.day_spans():
                if len(known := targets[day][~np.isnan(targets[day])]):
                    number = int(block.day[day.start])
                    found[number] = known
                    made[number] = {name: values[day] for name, values in own.items()}
        # With many rows the noise averages out, and the discount's bias is no longer worth it.
        fading = min(1, (150_000 / (rows_before + len(table))) ** 0.4)
        return cls(table.on_days(found), space, found, made, space.recipe.late_discount * fading)

    def undiscounted(self) -> Examples:
        return replace(self, discount=0.0)

    def on_days(self, days: Iterable[int]) -> Examples:
        table = self.table.on_days(days)
        return replace(
            self,
            table=table,
            day_targets={day: self.day_targets[day] for day in table.day_rows},
            day_made={day: self.day_made[day] for day in table.day_rows},
        )

    def targets(self) -> np.ndarray:
        return np.concatenate(list(self.day_targets.values()))

    def blocks(self) -> Iterator[tuple[SnapshotBlock, np.ndarray, np.ndarray]]:
        """Each block with all of its rows' features and labels, empty labels included."""
        for block in self.table.blocks():
            index = self.space.index
            labels = index.targets(block)
            if self.discount:
                late = index.moves(block, NASDAQ.instants(HORIZON)) - index.moves(
                    block, _EARLY_INSTANTS
                )
                labels = labels - self.discount * np.nan_to_num(late)
            days = [self.day_made[block.day[day.start]] for day in block.day_spans()]
            made = {name: np.concatenate([day[name] for day in days]) for name in days[0]}
            yield block, self.space.matrix(block, made=made), labels

    def batches(self) -> Iterator[Batch]:
        """The features and labels of the rows that have a target."""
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
