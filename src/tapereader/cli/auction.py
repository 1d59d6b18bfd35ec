"""`tapereader auction`: forecast each stock's next 60 s in the closing auction."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from tapereader.cli import options
from tapereader.cli.output import begin, check_outputs, checkpoint_folder, overrides, show
from tapereader.cli.own_function import Function, own_function
from tapereader.errors import InputError

if TYPE_CHECKING:
    from tapereader.auction.forecaster import AuctionForecaster
    from tapereader.tables import Snapshots

app = options.group("Forecast each stock's next 60 s against the index in the closing auction.")

Recipe = Annotated[str, typer.Option(metavar="R", help="default, ensemble or published.")]
Index = Annotated[
    str | None, typer.Option("--index", metavar="FILE", help="Index weights: stock_id, weight.")
]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="NAME", help="Also use this column of DATA as a feature."),
]
Interval = Annotated[
    float | None,
    typer.Option("--interval", metavar="0.8", help="Add a band that holds this share of targets."),
]
RefitEvery = Annotated[
    int | None,
    typer.Option("--refit-every", metavar="DAYS", help="Learn from revealed days this often."),
]


@app.command()
def features(
    data: options.Data,
    out: options.Out,
    recipe: Recipe = "default",
    fit_until: Annotated[
        str | None,
        typer.Option(metavar="DAY", help="Take weights and statistics only from days up to this."),
    ] = None,
    assignments: options.Set = None,
    config: options.Config = None,
    index: Index = None,
    columns: Columns = None,
    function: Function = None,
    first: options.FromDay = None,
    last: options.UntilDay = None,
    threads: options.Threads = None,
    cluster: options.Cluster = None,
    quiet: options.Quiet = False,
) -> None:
    """Write the key and a recipe's features, in the input's order."""
    begin(threads, quiet)
    check_outputs([*data, index], out)
    from tapereader.auction.features.table import AuctionFeatures

    params = _params([recipe], assignments, config, index, columns, function)
    table = _snapshots(data, first, last)
    maker = AuctionFeatures(recipe, threads=threads, cluster=cluster, **params)
    rows = maker.fit(table.between(None, fit_until)).write(table, out)
    print(f"Wrote {len(maker.get_feature_names_out())} features of {rows:,} rows to {out}.")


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

    stocks = write_table(index_weights(_snapshots(data, first, last)), out)
    print(f"Wrote the index weights of {stocks:,} stocks to {out}.")


@app.command()
def train(
    data: options.Data,
    model: options.Model,
    recipe: Recipe = "default",
    assignments: options.Set = None,
    config: options.Config = None,
    index: Index = None,
    columns: Columns = None,
    function: Function = None,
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
    from tapereader.auction.forecaster import AuctionForecaster
    from tapereader.io.model_folder import check_destination
    from tapereader.io.outputs import refuse_overwrite

    refuse_overwrite(model, [*data, index, config])
    params = _params([recipe], assignments, config, index, columns, function)
    check_destination(model)
    forecaster = AuctionForecaster(
        recipe, seed=seed, threads=threads, device=device, cluster=cluster, **params
    )
    forecaster.fit(_snapshots(data, first, last)).save(model)
    show(forecaster.describe(model), json)


@app.command()
def update(
    data: options.Data,
    model: options.Model,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Save here, and leave --model as it is.")
    ] = None,
    function: Function = None,
    first: options.FromDay = None,
    last: options.UntilDay = None,
    json: options.Json = False,
    threads: options.Threads = None,
    device: options.Device = "auto",
    cluster: options.Cluster = None,
    quiet: options.Quiet = False,
) -> None:
    """Teach a saved model the days of DATA that it has not seen."""
    begin(threads, quiet)
    from tapereader.io.model_folder import check_destination
    from tapereader.io.outputs import refuse_overwrite

    refuse_overwrite(out or model, data)
    forecaster = saved_model(model, function, threads=threads, device=device, cluster=cluster)
    check_destination(out or model)
    forecaster.update(_snapshots(data, first, last)).save(out or model)
    show(forecaster.describe(out or model), json)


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
    first: options.FromDay = None,
    last: options.UntilDay = None,
    threads: options.Threads = None,
    device: options.Device = "auto",
    cluster: options.Cluster = None,
    quiet: options.Quiet = False,
) -> None:
    """Write the key, row_id if given, and a forecast for each row."""
    begin(threads, quiet)
    check_outputs([*data, model], out)
    forecaster = saved_model(model, function, threads=threads, device=device, cluster=cluster)
    rows = forecaster.write_forecasts(_snapshots(data, first, last), out, interval, submission)
    print(f"Wrote {rows:,} forecasts to {out}.")


@app.command()
def evaluate(
    data: options.Data,
    model: options.SavedModel = None,
    recipes: Annotated[
        list[str] | None,
        typer.Option(
            "--recipe", metavar="R", help="Train and score this recipe. Repeat to compare."
        ),
    ] = None,
    split: Annotated[
        str | None,
        typer.Option(metavar="walk-forward|purged|kfold", help="By default, walk-forward."),
    ] = None,
    folds: Annotated[int | None, typer.Option(min=1, metavar="N", help="How many folds.")] = None,
    test_days: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Days scored in each walk-forward fold.")
    ] = None,
    gap: Annotated[
        int | None, typer.Option(min=0, metavar="DAYS", help="Days left out around scored days.")
    ] = None,
    refit_every: RefitEvery = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also save the out-of-sample forecasts.")
    ] = None,
    assignments: options.Set = None,
    config: options.Config = None,
    index: Index = None,
    columns: Columns = None,
    function: Function = None,
    first: options.FromDay = None,
    last: options.UntilDay = None,
    json: options.Json = False,
    report: options.Report = None,
    checkpoints: options.Checkpoints = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    device: options.Device = "auto",
    cluster: options.Cluster = None,
    quiet: options.Quiet = False,
) -> None:
    """Score a saved model on days it has not seen, or train and score recipes."""
    begin(threads, quiet)
    check_outputs([*data, model, index], out, report)
    from tapereader.auction.evaluation.evaluate import evaluate_auction

    where = {"threads": threads, "device": device, "cluster": cluster}
    if model is None:
        params = _params(recipes or ["default"], assignments, config, index, columns, function)
        params |= where | {"seed": seed}
    elif assignments or config or index or columns:
        raise InputError(
            "a saved model has its own settings, index and columns: give none with it."
        )
    else:
        params = {"model": saved_model(model, function, **where)}
    result = evaluate_auction(
        _snapshots(data, first, last),
        recipes or None,
        split=split,
        folds=folds,
        test_days=test_days,
        gap=gap,
        refit_every=refit_every,
        out=out,
        checkpoints=checkpoint_folder(checkpoints),
        **params,
    )
    show(result, json, report)


@app.command()
def explain(
    model: options.Model,
    data: Annotated[
        list[str] | None, typer.Argument(metavar="[DATA...]", help="Rows to explain.")
    ] = None,
    stock: Annotated[str | None, typer.Option(metavar="ID", help="One forecast's stock.")] = None,
    day: Annotated[str | None, typer.Option("--day", metavar="DAY", help="Its day.")] = None,
    second: Annotated[int | None, typer.Option(metavar="N", help="Its second.")] = None,
    function: Function = None,
    first: options.FromDay = None,
    last: options.UntilDay = None,
    json: options.Json = False,
    report: options.Report = None,
    threads: options.Threads = None,
    quiet: options.Quiet = False,
) -> None:
    """Show which features matter: in training, on DATA, or for one forecast."""
    begin(threads, quiet)
    check_outputs([*(data or []), model], report=report)
    forecaster = saved_model(model, function, threads=threads)
    table = _snapshots(data, first, last) if data else None
    show(forecaster.explain(table, stock=stock, day=day, second=second), json, report)


def saved_model(path: str, function: str | None, **where: Any) -> AuctionForecaster:
    from tapereader.loading import load

    return load(path, own_function(function), kind="auction", **where)


def _snapshots(data: list[str], first: str | None, last: str | None) -> Snapshots:
    from tapereader.tables import read_snapshots

    return read_snapshots(data).between(first, last)


def _params(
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
