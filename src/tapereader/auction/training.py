"""Fitting a recipe, and refitting it as days are revealed. Only the given days are ever seen."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import methodcaller
from typing import TYPE_CHECKING

import numpy as np

from tapereader.auction.features.default import ANCHORS
from tapereader.auction.features.space import FeatureSpace
from tapereader.auction.index_recovery import present_stocks
from tapereader.auction.intervals import Bands
from tapereader.auction.learners.boosting import Growth, scale_model, sized_trees
from tapereader.auction.learners.trees import Trees, View
from tapereader.auction.model import Fitted
from tapereader.auction.recipes import day_folds
from tapereader.auction.training_data import Examples
from tapereader.errors import InputError
from tapereader.runtime.compute import Compute
from tapereader.runtime.progress import bar
from tapereader.runtime.resources import require_memory
from tapereader.tables import SnapshotBlock, Snapshots

if TYPE_CHECKING:
    from tapereader.auction.learners.networks import Networks

# New days get this many times their share of the rows in new trees, up to a limit.
_RECENCY, _MOST_NEW_TREES = 1.5, 0.3


def fit(table: Snapshots, space: FeatureSpace, seed: int, compute: Compute) -> Fitted:
    recipe = space.recipe
    require_memory(len(table) * (len(space.names) + 80) + 6e8, f"Training on {len(table):,} rows")
    examples = _examples(table, space)
    if not examples.targets().any():
        raise InputError(f"every target of {table.name} is 0, so there is nothing to learn.")
    splits = [
        (examples.on_days(train), examples.on_days(held_out).undiscounted())
        for train, held_out in day_folds(recipe, examples.table.days)
    ]
    views = [View.of(space, anchor if space.mirrored else None) for anchor in ANCHORS]
    most = sized_trees(recipe, len(examples.targets()))
    growths = [
        Growth(train, views[number % len(views)], recipe, most, seed + number, compute, held_out)
        for number, (train, held_out) in enumerate(splits)
    ]
    members = _grown(growths, compute)

    # The last fold's held-out days are later than all that its models have seen.
    earlier, latest = splits[-1]
    networks = _trained_networks(earlier, seed, compute) if recipe.networks else None
    bands = Bands.uncalibrated(scale_model(earlier, seed, compute))
    trial = _Trial.of(latest, bands, members[-1].predict, networks)
    tree_share, network_share = trial.shares(trusting=recipe.validation != "latest")
    errors = trial.targets - tree_share * trial.trees - network_share * trial.networks
    bands = bands.calibrated(errors / trial.scale, len(latest.table.days))

    if recipe.validation == "latest":
        # The held-out days have said how far to go. Now let every member learn from them too.
        (first,), rows = members, len(examples.targets())
        trees = min(most, round(1.25 * len(first)) + 10)
        second = Growth(examples, views[1], recipe, trees, seed + 1, compute)
        catching_up = _catching_up(
            examples.on_days(latest.table.days), first, first.predict, rows, seed, compute
        )
        second_trees, added = _grown([second, catching_up], compute)
        members = [first.plus(added), second_trees]
    if networks:
        networks = _trained_networks(examples, seed, compute)
    return Fitted(
        space=space,
        trees=tuple(member.scaled(tree_share / len(members)) for member in members),
        networks=networks and networks.scaled(network_share),
        bands=bands,
        tree_share=tree_share,
        days=tuple(table.days.tolist()),
        calendar=table.calendar,
        stocks=tuple(present_stocks(examples.table)),
        rows=len(examples.targets()),
        origin=table.origin,
    )


def update(fitted: Fitted, table: Snapshots, seed: int, compute: Compute) -> Fitted:
    """Grow a few more trees on the new days' errors, in step with those days' share of all rows."""
    examples = _examples(table, fitted.space, fitted.rows)
    rows, seed = fitted.rows + len(examples.targets()), seed + 1000 * fitted.version
    scaled_errors = np.concatenate(
        [
            (targets - fitted.forecast(block, features)) / fitted.bands.scale(features)
            for block, features, targets in examples.undiscounted().blocks()
        ]
    )
    known = scaled_errors[~np.isnan(scaled_errors)]

    # Each update goes to the next member in turn, so that all of them keep learning.
    turn = fitted.version % len(fitted.trees)
    trees = list(fitted.trees)
    trees[turn] = trees[turn].bounded()
    alone = _TreesAlone(tuple(trees), 1 / (fitted.tree_share if fitted.networks else 1))
    (added,) = _grown([_catching_up(examples, trees[turn], alone, rows, seed, compute)], compute)
    trees[turn] = trees[turn].plus(added.scaled(1 / alone.factor))
    return replace(
        fitted,
        trees=tuple(trees),
        networks=fitted.networks and fitted.networks.updated(examples, rows, seed, compute),
        bands=fitted.bands.calibrated(known, len(examples.table.days)),
        days=tuple(sorted({*fitted.days, *examples.table.days.tolist()})),
        stocks=tuple(dict.fromkeys([*fitted.stocks, *present_stocks(examples.table)])),
        rows=rows,
        version=fitted.version + 1,
    )


@dataclass(frozen=True)
class _TreesAlone:
    """What the trees would forecast if they were not blended."""

    members: tuple[Trees, ...]
    factor: float

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return self.factor * np.sum([trees.predict(features) for trees in self.members], axis=0)


def _catching_up(
    new: Examples, member: Trees, base: Callable, all_rows: int, seed: int, compute: Compute
) -> Growth:
    share = min(_RECENCY * len(new.targets()) / all_rows, _MOST_NEW_TREES)
    trees = max(1, round(share * member.first_size))
    return Growth(new, member.view, new.space.recipe, trees, seed, compute, base=base)


def _examples(table: Snapshots, space: FeatureSpace, rows_before: int = 0) -> Examples:
    examples = Examples.of(table, space, rows_before)
    if not examples.day_targets:
        raise InputError(f"{table.name} has no targets to learn from.")
    return examples


def _grown(growths: list[Growth], compute: Compute) -> list[Trees]:
    if compute.cluster is None:
        most = sum(growth.trees for growth in growths)
        with bar(f"Growing up to {most:,} trees", most) as advance:
            return [growth.run(advance) for growth in growths]
    return list(compute.map_jobs(methodcaller("run"), growths))


def _trained_networks(examples: Examples, seed: int, compute: Compute) -> Networks:
    from tapereader.auction.learners.networks import Networks

    return Networks.trained(examples, seed, compute)


@dataclass(frozen=True)
class _Trial:
    """The members' forecasts on held-out days. `group` numbers each stock's day."""

    targets: np.ndarray
    trees: np.ndarray
    networks: np.ndarray
    scale: np.ndarray
    group: np.ndarray

    @classmethod
    def of(
        cls, held_out: Examples, bands: Bands, trees: Callable, networks: Networks | None
    ) -> _Trial:
        def columns(block: SnapshotBlock, features: np.ndarray, targets: np.ndarray) -> np.ndarray:
            other = networks.predict(block, features) if networks else np.zeros(len(block))
            group = block.day.astype(np.int64) * len(block.stocks) + block.stock
            every = np.array([targets, trees(features), other, bands.scale(features), group])
            return every[:, ~np.isnan(targets)]

        return cls(*np.hstack([columns(*block) for block in held_out.blocks()]))

    def shares(self, trusting: bool) -> tuple[float, float]:
        """The weights of the trees and of the networks."""
        mix = fitting = 0.0
        if self.networks.any():
            fitting = self._best(lambda size: size * self.networks, np.linspace(0.1, 1.3, 13))
            # A few dozen days give these only roughly, so lean towards full size and halves.
            fitting = (fitting + 1) / 2
            best = self._best(
                lambda mix: (1 - mix) * self.trees + mix * fitting * self.networks,
                np.linspace(0, 1, 11),
            )
            mix = (best + 0.5) / 2
        blend = (1 - mix) * self.trees + mix * fitting * self.networks
        trust = 1.0 if trusting else self._trust(blend)
        return trust * (1 - mix), trust * mix * fitting

    def _best(self, forecasts: Callable[[float], np.ndarray], choices: np.ndarray) -> float:
        return float(min(choices, key=lambda it: np.abs(self.targets - forecasts(it)).sum()))

    def _trust(self, forecasts: np.ndarray) -> float:
        """Less than 1 unless the gain over zero stands well clear of its noise."""
        group = np.unique(self.group, return_inverse=True)[1]
        gains = np.bincount(group, np.abs(self.targets) - np.abs(self.targets - forecasts))
        noise = gains.std() * np.sqrt(len(gains))
        evidence = gains.sum() / noise if noise and len(gains) > 4 else 0.0
        return float(np.clip(0.25 + evidence / 4, 0.1, 1))
