"""Training a model anew, with all of its own choices, once enough of its days are new."""

from __future__ import annotations

from dataclasses import asdict, replace

from tapereader.auction.checks.day_scores import scores_since_training
from tapereader.auction.features.own.formula_steps import formula_of
from tapereader.auction.model import AuctionModel
from tapereader.auction.new_days import SortedDays, fault_of
from tapereader.auction.recipes import recipe_named
from tapereader.auction.training import TrainingPlan, fit
from tapereader.market.target import HORIZON
from tapereader.runtime.compute import Compute
from tapereader.tables import Snapshots

# On real days, a twentieth more rows add up to 0.03 points of gain, so a model is never further
# behind than that. Waiting for a week keeps the mean cost of a night to a fraction of training's.
_NEW_SHARE, _FEWEST_NEW_DAYS = 0.05, 5
# Training anew forgets what the table lacks. This allows for a folder whose oldest days are pruned.
_SHARE_HELD = 0.8


def days_to_train_on(updated: AuctionModel, days: SortedDays) -> Snapshots | None:
    """The days to train anew on, if that is due. `updated` has scored and recorded the new ones."""
    since = scores_since_training(updated.scores)
    rows, new_rows = updated.record.rows, sum(score.rows for score in since)
    is_due = new_rows >= _NEW_SHARE * (rows - new_rows)
    if not is_due or len({score.day for score in since}) < _FEWEST_NEW_DAYS:
        return None
    earlier_rows = rows - sum(score.rows for score in since if score.day in days.new)
    # A day's file may have been spoilt since it was learnt.
    earlier = [day for day in days.learnt if not fault_of(updated, days.sound.on_days([day]))]
    if sum(days.learnt[day] for day in earlier) < _SHARE_HELD * earlier_rows:
        return None
    return days.sound.on_days({*earlier, *days.new})


def retrained(updated: AuctionModel, table: Snapshots, compute: Compute) -> AuctionModel:
    """What training on `table` gives, with the version, scores and record of `updated`."""
    anew = fit(plan_of(updated), table, compute)
    *earlier, last = updated.scores
    return replace(
        updated,
        task=anew.with_history(updated.space.history).task,
        learners=anew.learners,
        intervals=anew.intervals,
        record=replace(updated.record, rows=anew.record.rows, profile=anew.record.profile),
        scores=(*earlier, replace(last, trained_anew=True)),
    )


def plan_of(model: AuctionModel) -> TrainingPlan:
    """The choices that the model was trained with."""
    usual, used = asdict(recipe_named(model.recipe_name)), asdict(model.recipe)
    index, own, target = model.space.index, model.space.own, model.task.target
    # With no index, the name "wap" asks for raw moves, whatever the column `target` holds.
    keeps_to_the_column = target.name == "wap" and target.stated and index.is_none
    return TrainingPlan(
        recipe_name=model.recipe_name,
        settings={key: value for key, value in used.items() if value != usual[key]} or None,
        seed=model.seed,
        index=index if index.source in ("file", "none") else None,
        columns=own.columns,
        function=own.function.function if own.function else None,
        target="target" if keeps_to_the_column else target.name,
        horizon=None if target.horizon == HORIZON else target.horizon,
        estimator=model.estimator,
        formulas={name: formula_of(steps) for name, steps in own.formulas} or None,
        daily=own.daily,
        aliases=own.aliases if own.aliases.changes else None,
        checks=model.checks,
    )
