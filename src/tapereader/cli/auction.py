"""`tapereader auction`: forecast each stock's next 60 s in the closing auction."""

from typing import Annotated

import typer

from tapereader.cli import options
from tapereader.cli.auction_options import Asked, Days, Horizon, Own, Recipe, Target, Training
from tapereader.cli.output import check_outputs, show
from tapereader.runtime.compute import Compute

app = options.group("Forecast the closing auction: the next move, and the closing price and size.")


@app.command()
@options.command
def features(
    data: options.Data,
    out: options.Out,
    *,
    recipe: Recipe = "default",
    fit_until: Annotated[
        str | None,
        typer.Option(
            metavar="DAY", help="Estimate index weights and statistics from days up to this one."
        ),
    ] = None,
    training: Training,
    days: Days,
    cluster: options.Cluster = None,
    running: options.Local,
) -> None:
    """Write a recipe's features for each row, with its key columns, in the input's order."""
    check_outputs([*data, *training.files], out)
    from tapereader.auction.features.table import write_features
    from tapereader.auction.training import TrainingPlan

    plan = TrainingPlan(recipe, **training.params(recipe))
    table, compute = days.read_all(data, plan), Compute(running.threads, cluster=cluster)
    chosen = days.chosen(table)
    fitted_on = chosen if fit_until is None else table.between(None, fit_until)
    space = plan.feature_space(fitted_on, compute, learns=fit_until is not None)
    rows = write_features(space.seeing(days.before(table), compute), chosen, compute, out)
    print(f"Wrote {len(space.names)} features of {rows:,} rows to {out}.")


@app.command()
@options.command
def weights(data: options.Data, out: options.Out, days: Days, running: options.Local) -> None:
    """Recover the index weights from the targets."""
    check_outputs(data, out)
    from tapereader.auction.index_recovery import index_weights
    from tapereader.tables import write_table

    stocks = write_table(index_weights(days.read(data)), out)
    print(f"Wrote the index weights of {stocks:,} stocks to {out}.")


@app.command()
@options.command
def train(
    data: options.Data,
    model: options.Model,
    *,
    recipe: Recipe = "default",
    target: Target = None,
    horizon: Horizon = None,
    training: Training,
    days: Days,
    json: options.Json = False,
    seed: options.Seed = 0,
    running: options.Running,
) -> None:
    """Train a forecaster, and save it."""
    from tapereader.auction.evaluation.explanation import describe
    from tapereader.auction.training import TrainingPlan, fit
    from tapereader.io.model_folder import check_destination
    from tapereader.io.outputs import refuse_overwrite

    refuse_overwrite(model, [*data, *training.files])
    params = training.params(recipe)
    check_destination(model)
    plan = TrainingPlan(recipe, seed=seed, target=target or "wap", horizon=horizon, **params)
    trained = fit(plan, days.read(data, plan), running.compute)
    trained.save(model)
    show(describe(trained, model), json)


@app.command()
@options.command
def predict(
    data: options.Data,
    model: options.Model,
    out: options.Out,
    *,
    asked: Asked,
    submission: Annotated[
        bool, typer.Option("--submission", help="Write the contest's row_id and target.")
    ] = False,
    own: Own,
    days: Days,
    running: options.Running,
) -> None:
    """Write a forecast for each row, with its key columns, its quality and any row_id."""
    check_outputs([*data, model, *own.files], out)
    from tapereader.auction.prediction import write_forecasts

    extras, saved, compute = asked.extras, own.model(model), running.compute
    table = days.read_all(data, saved)
    saved = saved.seeing(days.before(table), compute)
    rows = write_forecasts(saved, days.chosen(table), compute, out, extras, submission)
    print(f"Wrote {rows:,} forecasts to {out}.")
