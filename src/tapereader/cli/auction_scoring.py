"""The `tapereader auction` commands that score and explain forecasts."""

from __future__ import annotations

from typing import Annotated

import typer

from tapereader.cli import options
from tapereader.cli.auction import Columns, Index, RefitEvery, days_of, plan_params, saved_model
from tapereader.cli.output import begin, check_outputs, checkpoint_folder, show
from tapereader.cli.own_function import Function
from tapereader.errors import InputError
from tapereader.runtime.compute import Compute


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
    from tapereader.auction.evaluation.folds import Candidate

    if model is None:
        params = plan_params(recipes or ["default"], assignments, config, index, columns, function)
        params |= {"seed": seed, "threads": threads, "device": device, "cluster": cluster}
    elif assignments or config or index or columns:
        raise InputError(
            "a saved model has its own settings, index and columns: give none with it."
        )
    else:
        params = {
            "model": Candidate(saved_model(model, function), Compute(threads, device, cluster))
        }
    result = evaluate_auction(
        days_of(data, first, last),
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
    from tapereader.auction.evaluation import explanation

    saved = saved_model(model, function).running_on(Compute(threads))
    table = days_of(data, first, last) if data else None
    show(explanation.explain(saved, table, stock, day, second), json, report)
