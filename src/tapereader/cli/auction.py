"""`tapereader auction`: forecast each stock's next 60 s in the closing auction."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tapereader.cli import options
from tapereader.cli.output import begin, check_outputs, overrides, show
from tapereader.cli.own_function import Function, own_function
from tapereader.errors import InputError
from tapereader.runtime.compute import Compute

if TYPE_CHECKING:
    from tapereader.auction.model import AuctionModel
    from tapereader.auction.training import TrainingPlan
    from tapereader.io.model_folder import StoredModel
    from tapereader.tables import Snapshots

app = options.group("Forecast the closing auction: the next move, and the closing price and size.")

Recipe = Annotated[
    str, typer.Option(metavar="R", help="The recipe: default, ensemble or published.")
]
Index = Annotated[
    str | None, typer.Option("--index", metavar="FILE", help="A table of index weights by stock.")
]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="NAME", help="Also use this column of DATA as a feature."),
]
Daily = Annotated[
    str | None,
    typer.Option(
        "--daily", metavar="FILE", help="Each stock's daily or fixed values, as features."
    ),
]
Aliases = Annotated[
    str | None,
    typer.Option("--aliases", metavar="FILE", help="A table of ticker changes: old, new, date."),
]
Target = Annotated[
    str | None,
    typer.Option(
        "--target",
        metavar="NAME",
        help="What to forecast: wap (the default), mid, close_price, close_size or a column.",
    ),
]
Horizon = Annotated[
    int | None,
    typer.Option(
        "--horizon",
        metavar="SECONDS",
        help="How far ahead a wap or mid move is measured; 60 by default.",
    ),
]
Interval = Annotated[
    float | None,
    typer.Option(
        "--interval", metavar="0.8", help="Add a prediction interval for this share of outcomes."
    ),
]
RefitEvery = Annotated[
    int | None,
    typer.Option(
        "--refit-every",
        metavar="DAYS",
        help="Refit the model after this many days' outcomes are known.",
    ),
]


@app.command()
def features(
    data: options.Data,
    out: options.Out,
    recipe: Recipe = "default",
    fit_until: Annotated[
        str | None,
        typer.Option(
            metavar="DAY", help="Estimate index weights and statistics from days up to this one."
        ),
    ] = None,
    assignments: options.Set = None,
    config: options.Config = None,
    index: Index = None,
    columns: Columns = None,
    function: Function = None,
    daily: Daily = None,
    aliases: Aliases = None,
    first: options.FromDay = None,
    last: options.UntilDay = None,
    threads: options.Threads = None,
    cluster: options.Cluster = None,
    quiet: options.Quiet = False,
) -> None:
    """Write a recipe's features for each row, with its key columns, in the input's order."""
    begin(threads, quiet)
    check_outputs([*data, index, daily, aliases], out)
    from tapereader.auction.features.table import write_features
    from tapereader.auction.training import TrainingPlan

    plan = TrainingPlan(
        recipe,
        daily=daily,
        aliases=aliases,
        **plan_params([recipe], assignments, config, index, columns, function),
    )
    table, compute = days_of(data, first, last, plan), Compute(threads, cluster=cluster)
    space = plan.feature_space(table.between(None, fit_until), compute, fit_until is not None)
    rows = write_features(space, table, compute, out)
    print(f"Wrote {len(space.names)} features of {rows:,} rows to {out}.")


@app.command()
def weights(
    data: options.Data,
    out: options.Out,
    first: options.FromDay = None,
    last: options.UntilDay = None,
    threads: options.Threads = None,
    quiet: options.Quiet = False,
) -> None:
    """Recover the index weights from the targets."""
    begin(threads, quiet)
    check_outputs(data, out)
    from tapereader.auction.index_recovery import index_weights
    from tapereader.tables import write_table

    stocks = write_table(index_weights(days_of(data, first, last)), out)
    print(f"Wrote the index weights of {stocks:,} stocks to {out}.")


@app.command()
def train(
    data: options.Data,
    model: options.Model,
    recipe: Recipe = "default",
    target: Target = None,
    horizon: Horizon = None,
    assignments: options.Set = None,
    config: options.Config = None,
    index: Index = None,
    columns: Columns = None,
    function: Function = None,
    daily: Daily = None,
    aliases: Aliases = None,
    first: options.FromDay = None,
    last: options.UntilDay = None,
    json: options.Json = False,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    device: options.Device = "auto",
    cluster: options.Cluster = None,
    quiet: options.Quiet = False,
) -> None:
    """Train a forecaster, and save it."""
    begin(threads, quiet)
    from tapereader.auction.evaluation.explanation import describe
    from tapereader.auction.training import TrainingPlan, fit
    from tapereader.io.model_folder import check_destination
    from tapereader.io.outputs import refuse_overwrite

    refuse_overwrite(model, [*data, index, config, daily, aliases])
    params = plan_params([recipe], assignments, config, index, columns, function)
    params |= {"daily": daily, "aliases": aliases}
    check_destination(model)
    plan = TrainingPlan(recipe, seed=seed, target=target or "wap", horizon=horizon, **params)
    trained = fit(plan, days_of(data, first, last, plan), Compute(threads, device, cluster))
    trained.save(model)
    show(describe(trained, model), json)


@app.command()
def predict(
    data: options.Data,
    model: options.Model,
    out: options.Out,
    interval: Interval = None,
    submission: Annotated[
        bool, typer.Option("--submission", help="Write the contest's row_id and target.")
    ] = False,
    function: Function = None,
    daily: Daily = None,
    aliases: Aliases = None,
    first: options.FromDay = None,
    last: options.UntilDay = None,
    threads: options.Threads = None,
    device: options.Device = "auto",
    cluster: options.Cluster = None,
    quiet: options.Quiet = False,
) -> None:
    """Write a forecast for each row, with its key columns and any row_id."""
    begin(threads, quiet)
    check_outputs([*data, model, daily, aliases], out)
    from tapereader.auction.prediction import write_forecasts

    saved, compute = saved_model(model, function, daily, aliases), Compute(threads, device, cluster)
    table = days_of(data, first, last, saved)
    rows = write_forecasts(saved, table, compute, out, interval, submission)
    print(f"Wrote {rows:,} forecasts to {out}.")


def saved_model(
    path: str, function: str | None, daily: str | None, aliases: str | None
) -> AuctionModel:
    return next(iter(saved_models([path], function, daily, aliases).values()))


def saved_models(
    paths: list[str], function: str | None, daily: str | None, aliases: str | None
) -> dict[str, AuctionModel]:
    """By their folders' names. Of several, those that had a function or a daily table get them."""
    from tapereader.auction.model import KIND, AuctionModel
    from tapereader.loading import load_model

    own = own_function(function)

    def restore(stored: StoredModel) -> AuctionModel:
        takes_it = len(paths) == 1 or stored.metadata["features"]["function"]
        return AuctionModel.from_stored(stored, own if takes_it else None)

    models = {Path(path).name or path: load_model(path, KIND, restore) for path in paths}
    if len(models) < len(paths):
        raise InputError(
            "two of the models' folders have the same name, which labels their answers."
        )
    if own and not any(model.space.function for model in models.values()):
        raise InputError("none of the models was trained with a feature function.")
    if daily and not any(model.space.own.daily for model in models.values()):
        raise InputError("--daily needs a model that was trained with a daily table.")
    return {
        name: model.extended(daily if model.space.own.daily else None, aliases)
        for name, model in models.items()
    }


def days_of(
    data: list[str],
    first: str | None,
    last: str | None,
    *readers: AuctionModel | TrainingPlan,
    also: Iterable[str] | None = (),
) -> Snapshots:
    """Of the user's own columns, only those that `readers` need are read, and those in `also`.

    None is all of them: a table of forecasts, for one, may be of any column.
    """
    from tapereader.tables import read_snapshots

    columns: set[str] | None = None if also is None else set(also)
    for needed in (reader.columns_read for reader in readers):
        columns = None if columns is None or needed is None else columns | set(needed)
    return read_snapshots(data, columns).between(first, last)


def plan_params(
    recipes: list[str],
    assignments: list[str] | None,
    config: str | None,
    index: str | None,
    columns: list[str] | None,
    function: str | None,
) -> dict[str, Any]:
    """A forecaster's parameters, with the settings checked before any data is read."""
    from tapereader.auction.recipes import recipe_named

    settings = overrides(assignments, config)
    for recipe in recipes:
        recipe_named(recipe, settings)
    return {
        "settings": settings,
        "index": index,
        "columns": columns or (),
        "function": own_function(function),
    }
