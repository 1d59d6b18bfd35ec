"""What a model learnt from, and which features matter, overall or to one forecast."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from tapereader.auction.candidates.wording import WEIGHT_SOURCES
from tapereader.auction.evaluation import report_layout
from tapereader.auction.learners.own_estimator import EstimatorLearner, estimator_name
from tapereader.auction.learners.trees.learner import TreeLearner, TreeModel
from tapereader.auction.model import AuctionModel
from tapereader.errors import InputError
from tapereader.io.files import PathLike
from tapereader.io.tabular.ids import id_text
from tapereader.result import Result
from tapereader.runtime.compute import Compute
from tapereader.tables import Data, Day, SnapshotBlock, Snapshots, read_snapshots
from tapereader.version import __version__

_DAYS_SAMPLED, _ROWS_A_DAY = 10, 100


def describe(model: AuctionModel, name: PathLike) -> Result:
    record = model.record
    first, last = (record.calendar.text(day) for day in (model.days[0], model.days[-1]))
    index, trees = model.space.index, sum(map(len, _tree_models(model)))
    estimator = None if model.estimator is None else estimator_name(model.estimator)
    learners = f"{trees:,} trees" if estimator is None else f"your own {estimator}"
    target, stocks = model.task.target, len(record.stocks_now(model.space.own.aliases))
    summary = {
        "recipe": model.recipe_name,
        "seed": model.seed,
        "target": target.name,
        "horizon": target.horizon,
        "model_version": model.version,
        "rows": record.rows,
        "stocks": stocks,
        "days": len(model.days),
        "first_day": first,
        "last_day": last,
        "features": len(model.space.names),
        "trees": trees,
        "estimator": estimator,
        "index": index.source,
        "whole_index": index.whole,
        "simulated": record.origin.simulated,
    }
    headline = (
        f"{name} is version {model.version} of recipe {model.recipe_name}: {learners}, "
        f"trained on {record.rows:,} {'simulated ' * record.origin.simulated}rows of "
        f"{stocks:,} stocks, days {first} to {last}, with "
        f"{WEIGHT_SOURCES[index.source]}. It forecasts {target.description}."
    )
    return Result("auction model", headline, summary)


def importance(model: AuctionModel) -> pl.DataFrame:
    """Each feature's share of the loss that the trees' splits removed in training.

    The user's estimator has no such record, so there it is the share of some forecasts.
    """
    for learner in model.learners:
        if isinstance(learner, EstimatorLearner):
            return _shares(model, learner.importance())
    gains = [member.gains(len(model.space.names)) for member in _tree_models(model)]
    return _shares(model, np.sum(gains, axis=0))


def _tree_models(model: AuctionModel) -> list[TreeModel]:
    return [it for own in model.learners if isinstance(own, TreeLearner) for it in own.members]


def explain(
    model: AuctionModel,
    data: Data | Snapshots | None = None,
    stock: str | int | None = None,
    day: Day | None = None,
    second: int | None = None,
) -> Result:
    recipe = model.recipe_name
    table = None if data is None else read_snapshots(data)
    if table is not None:
        model = model.seeing(table, Compute())
    simulated = (table or model.record).origin.simulated
    record = {
        "data": table.name if table else "the model's training days",
        "recipe": recipe,
        "target": model.task.target.name,
        "unit": model.task.target.unit,
        "index": model.space.index.source,
        "simulated": simulated,
        "settings": {recipe: asdict(model.task.recipe)},
        "version": __version__,
    }
    notes = ("The data is simulated.",) * simulated
    if model.estimator is not None:
        notes += (
            "A contribution is the change from putting one feature at its median. That leaves out "
            "interactions, and overstates features that offset one another.",
        )
    row = (stock, day, second)
    if any(part is not None for part in row):
        if table is None or any(part is None for part in row):
            raise InputError("explaining one forecast needs data, a stock, a day and a second.")
        return _one_forecast(model, *_find_row(table, *row), record, notes)
    shares = importance(model) if table is None else _shares(model, _mean_effects(model, table))
    is_by_loss = table is None and model.estimator is None
    basis = "the loss that the trees removed in training" if is_by_loss else "the forecasts"
    top = shares.head(3)
    headline = f"{', '.join(top['feature'])} matter most, with {top['share'].sum():.0%} of {basis}."
    if table is None and len(model.learners) > 1:
        notes += ("Without data, only the trees are explained. Give data to include the networks.",)
    elif model.recipe.networks and model.estimator is None:
        notes += ("The networks that read other rows are not explained.",)
    summary, tables = {"importance": shares.to_dicts()}, {"importance": shares}
    return Result(
        "auction explanation",
        headline,
        summary,
        tables,
        ("importance",),
        notes,
        record,
        report_layout,
    )


def _shares(model: AuctionModel, sizes: np.ndarray) -> pl.DataFrame:
    frame = pl.DataFrame({"feature": model.space.names, "share": sizes / (sizes.sum() or 1)})
    return frame.sort("share", descending=True, maintain_order=True)


def _contributions(model: AuctionModel, features: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    return np.sum([learner.contributions(features, seconds) for learner in model.learners], axis=0)


def _mean_effects(model: AuctionModel, table: Snapshots) -> np.ndarray:
    """All days' rows are explained in one call, as each call loads every tree into LightGBM."""
    random = np.random.default_rng(0)
    features, seconds = [], []
    for day in random.permutation(table.days)[:_DAYS_SAMPLED]:
        block = table.on_days([day]).block()
        rows = random.permutation(len(block))[:_ROWS_A_DAY]
        features.append(model.features(block).take(rows, 1))
        seconds.append(block.second[rows])
    return np.abs(_contributions(model, np.hstack(features), np.hstack(seconds))[:-1]).mean(axis=1)


def _find_row(
    table: Snapshots, stock: Any, day: Any, second: int | None
) -> tuple[SnapshotBlock, int]:
    block, name = table.between(day, day).block(), id_text(pl.Series([str(stock)]))[0]
    rows = np.flatnonzero((block.per_stock({name: 1}, 0) == 1) & (block.second == second))
    if not len(rows):
        raise InputError(f"{table.name} has no row for stock {stock}, day {day}, second {second}.")
    return block, int(rows[0])


def _one_forecast(
    model: AuctionModel,
    block: SnapshotBlock,
    row: int,
    record: dict[str, Any],
    notes: tuple[str, ...],
) -> Result:
    features = model.features(block)
    forecast = float(model.forecast(block, features)[row])
    target = model.task.target
    own = _contributions(model, features.take([row], 1), block.second[[row]])
    *effects, base = target.scale * own[:, 0]
    base += target.baseline(block)[row]
    columns = {"feature": model.space.names, "value": features[:, row].astype(float)}
    parts = pl.DataFrame(columns | {"contribution": np.array(effects)}, nan_to_null=True)
    parts = parts.sort(pl.col("contribution").abs(), descending=True, maintain_order=True)
    rest = forecast - base - sum(effects)
    top, _, effect = parts.row(0)
    place = block.where(row).removeprefix(f"{block.name}, ")
    shown = float(target.shown(np.array(forecast)))
    headline = (
        f"For {place}, the forecast of {target.description} is {forecast:+.4g} in {target.unit}"
        f"{f' (${shown:,.0f})' * (shown != forecast)}, and {top} moves it most, by {effect:+.3g}."
    )
    unexplained = "any networks that read other rows" if model.estimator is None else "interactions"
    note = (
        f"Contributions add up to {forecast:+.4g} with {base:+.4g} of base value, and {rest:+.3g} "
        f"from centring, clipping and {unexplained}."
    )
    summary = {"forecast": shown, "unit": target.unit, "base": base, "rest": rest}
    summary["contributions"] = parts.to_dicts()
    tables = {"contributions": parts}
    return Result(
        "auction explanation",
        headline,
        summary,
        tables,
        tuple(tables),
        (note, *notes),
        record,
        report_layout,
    )
