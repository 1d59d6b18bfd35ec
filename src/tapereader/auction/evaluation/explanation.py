"""What a model learnt from, and which features matter, overall or to one forecast."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from tapereader.auction.candidates import wording
from tapereader.auction.candidates.candidate import days_before
from tapereader.auction.candidates.importance import feature_shares, importance, tree_models
from tapereader.auction.evaluation import report_layout
from tapereader.auction.learners.own_estimator import estimator_name
from tapereader.auction.model import AuctionModel
from tapereader.errors import InputError
from tapereader.io.files import PathLike
from tapereader.io.tabular.ids import id_text
from tapereader.result import Result
from tapereader.runtime.compute import Compute
from tapereader.tables import Data, Day, SnapshotBlock, Snapshots, read_snapshots
from tapereader.tables.quality import QUALITY_NAMES
from tapereader.version import __version__

_DAYS_SAMPLED, _ROWS_A_DAY = 10, 100


def describe(model: AuctionModel, name: PathLike) -> Result:
    record = model.record
    first, last = (record.calendar.text(day) for day in (model.days[0], model.days[-1]))
    index, trees = model.space.index, sum(map(len, tree_models(model)))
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
    rows = "simulated rows" if record.origin.simulated else "rows"
    headline = (
        f"{name} is version {model.version} of recipe {model.recipe_name}: {learners}, "
        f"trained on {record.rows:,} {rows} of "
        f"{stocks:,} stocks, days {first} to {last}, with "
        f"{wording.WEIGHT_SOURCES[index.source]}. It forecasts {target.description}."
    )
    last_learnt = _last_learnt(model)
    notes = (
        (wording.unlearnt_note(last_learnt),) if last_learnt < model.space.spec.last_second else ()
    )
    return Result("auction model", headline, summary, notes=notes)


def _last_learnt(model: AuctionModel) -> int:
    target = model.task.target
    return wording.last_with_outcome(target, model.space.spec, target.outcome_columns)


def explain(
    model: AuctionModel,
    data: Data | Snapshots | None = None,
    stock: str | int | None = None,
    day: Day | None = None,
    second: int | None = None,
    first: Day | None = None,
    last: Day | None = None,
) -> Result:
    """`first` and `last` choose the days to explain, which still read the days before them."""
    recipe, table = model.recipe_name, None
    if data is not None:
        known = read_snapshots(data)
        table = known.between(first, last)
        read = known.on_days([*days_before(known, table).days, *table.days])
        model = model.seeing(read, Compute())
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
    notes = tuple(wording.data_notes(simulated))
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
    shares = (
        importance(model) if table is None else feature_shares(model, _mean_effects(model, table))
    )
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


def _contributions(model: AuctionModel, features: np.ndarray) -> np.ndarray:
    return np.sum([learner.contributions(features) for learner in model.learners], axis=0)


def _mean_effects(model: AuctionModel, table: Snapshots) -> np.ndarray:
    """All days' rows are explained in one call, as each call loads every tree into LightGBM."""
    random = np.random.default_rng(0)
    features = []
    for day in random.permutation(table.days)[:_DAYS_SAMPLED]:
        block = table.on_days([day]).block()
        rows = random.permutation(len(block))[:_ROWS_A_DAY]
        features.append(model.forecasts(block).features.take(rows, 1))
    return np.abs(_contributions(model, np.hstack(features))[:-1]).mean(axis=1)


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
    forecasts, target = model.forecasts(block), model.task.target
    features, forecast = forecasts.features, float(forecasts.values[row])
    quality = QUALITY_NAMES[forecasts.quality[row]]
    if np.isnan(forecast):
        raise InputError(f"{block.where(row)}: the row is {quality}, so it has no forecast.")
    if quality != "ok":
        notes += (f"The row's quality is {quality}.",)
    if block.second[row] > _last_learnt(model):
        notes += (wording.unlearnt_note(_last_learnt(model)),)
    own = _contributions(model, features.take([row], 1))
    *effects, base = target.scale * own[:, 0]
    start = target.start(forecasts.known)[row]
    if np.isnan(start):
        notes += ("Nothing is matched, so the forecast rests on the stock's earlier days alone.",)
        effects, base = [0.0] * len(effects), forecast
    else:
        base += start
    columns = {"feature": model.space.names, "value": features[:, row].astype(float)}
    parts = pl.DataFrame(columns | {"contribution": np.array(effects)}, nan_to_null=True)
    parts = parts.sort(pl.col("contribution").abs(), descending=True, maintain_order=True)
    rest = forecast - base - sum(effects)
    top, _, effect = parts.row(0)
    place = block.where(row).removeprefix(f"{block.name}, ")
    shown = float(target.shown(np.array(forecast)))
    written = f" (${shown:,.0f})" if target.logarithmic else ""
    if shown != forecast and not written:
        written = f" (written as {shown:.8g})"
    headline = (
        f"For {place}, the forecast of {target.description} is {forecast:+.4g} in {target.unit}"
        f"{written}, and {top} moves it most, by {effect:+.3g}."
    )
    unexplained = "any networks that read other rows" if model.estimator is None else "interactions"
    note = (
        f"Contributions add up to {forecast:+.4g} with {base:+.4g} of base value, and {rest:+.3g} "
        f"from centring, clipping, rounding and {unexplained}."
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
