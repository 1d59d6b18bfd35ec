"""The `tapereader auction` commands that score, backtest and explain forecasts."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from tapereader.cli import options
from tapereader.cli.auction import (
    Aliases,
    Columns,
    Daily,
    Horizon,
    Index,
    RefitEvery,
    Target,
    days_of,
    plan_params,
    saved_model,
    saved_models,
)
from tapereader.cli.output import begin, check_outputs, checkpoint_folder, show
from tapereader.cli.own_function import Function
from tapereader.errors import InputError
from tapereader.runtime.compute import Compute

Models = Annotated[
    list[str] | None,
    typer.Option("--model", metavar="DIR", help="A saved model. Repeat to compare."),
]
Forecasts = Annotated[
    list[str] | None,
    typer.Option(
        "--forecasts",
        metavar="FILE",
        help="A table of forecasts made elsewhere. Repeat to compare.",
    ),
]


def evaluate(
    data: options.Data,
    models: Models = None,
    forecasts: Forecasts = None,
    recipes: Annotated[
        list[str] | None,
        typer.Option(
            "--recipe", metavar="R", help="Train and score this recipe. Repeat to compare."
        ),
    ] = None,
    target: Target = None,
    horizon: Horizon = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            "--by", metavar="GROUPS", help="Also score by imbalance, spread, calendar or a column."
        ),
    ] = None,
    split: Annotated[
        str | None,
        typer.Option(
            metavar="walk-forward|purged|kfold",
            help="How to split the days for recipes. By default, walk-forward.",
        ),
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
    daily: Daily = None,
    aliases: Aliases = None,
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
    """Score saved models on days they have not seen, forecasts from a file, or recipes."""
    begin(threads, quiet)
    check_outputs(
        [*data, *(models or []), *(forecasts or []), index, config, daily, aliases], out, report
    )
    from tapereader.auction.evaluation.evaluate import evaluate_auction
    from tapereader.auction.training import TrainingPlan

    if not models and not forecasts:
        params = plan_params(recipes or ["default"], assignments, config, index, columns, function)
        params |= {"daily": daily, "aliases": aliases}
        readers = [TrainingPlan(target=target or "wap", **params)]
        checkpoints = checkpoint_folder(checkpoints)
    elif assignments or config or columns or (index and not forecasts):
        raise InputError("what is already trained has its own settings, index and columns.")
    else:
        params, readers = _trained(models, forecasts, function, daily, aliases)
        params |= {"index": index} if index else {}
    params |= {"target": target, "horizon": horizon, "seed": seed}
    params |= {"threads": threads, "device": device, "cluster": cluster}
    result = evaluate_auction(
        days_of(data, first, last, *readers, also=None if forecasts else by or ()),
        recipes or None,
        by=by or (),
        split=split,
        folds=folds,
        test_days=test_days,
        gap=gap,
        refit_every=refit_every,
        out=out,
        checkpoints=checkpoints,
        **params,
    )
    show(result, json, report)


def backtest(
    data: options.Data,
    policy: Annotated[
        str, typer.Option(metavar="taker|timing|cross", help="How to act on the forecasts.")
    ],
    models: Models = None,
    forecasts: Forecasts = None,
    horizon: Annotated[
        int | None,
        typer.Option(
            metavar="SECONDS", help="Seconds until the exit. By default, the target's horizon."
        ),
    ] = None,
    fee_bp: Annotated[float, typer.Option(metavar="X", help="The fee on each fill, in bp.")] = 0.0,
    threshold: Annotated[
        float | None,
        typer.Option(
            metavar="BP", help="Act only on forecasts larger than this. By default, a trade's cost."
        ),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The target of --forecasts, if the file does not name it."
        ),
    ] = None,
    function: Function = None,
    daily: Daily = None,
    aliases: Aliases = None,
    first: options.FromDay = None,
    last: options.UntilDay = None,
    json: options.Json = False,
    report: options.Report = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    device: options.Device = "auto",
    cluster: options.Cluster = None,
    quiet: options.Quiet = False,
) -> None:
    """Show what acting on forecasts would have earned at the quoted prices."""
    begin(threads, quiet)
    check_outputs([*data, *(models or []), *(forecasts or [])], report=report)
    from tapereader.auction.backtest.backtest import backtest_auction

    if not models and not forecasts:
        raise InputError("a backtest needs forecasts. Give --model or --forecasts.")
    params, readers = _trained(models, forecasts, function, daily, aliases)
    params |= {"target": target, "seed": seed}
    params |= {"threads": threads, "device": device, "cluster": cluster}
    result = backtest_auction(
        days_of(data, first, last, *readers),
        policy=policy,
        horizon=horizon,
        fee_bp=fee_bp,
        threshold=threshold,
        **params,
    )
    show(result, json, report)


def explain(
    model: options.Model,
    data: Annotated[
        list[str] | None, typer.Argument(metavar="[DATA...]", help="Rows to explain.")
    ] = None,
    stock: Annotated[
        str | None, typer.Option(metavar="ID", help="The stock of the one forecast to explain.")
    ] = None,
    day: Annotated[
        str | None, typer.Option("--day", metavar="DAY", help="The day of that forecast.")
    ] = None,
    second: Annotated[
        int | None, typer.Option(metavar="N", help="The second of that forecast.")
    ] = None,
    function: Function = None,
    daily: Daily = None,
    aliases: Aliases = None,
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

    saved = saved_model(model, function, daily, aliases).running_on(Compute(threads))
    table = days_of(data, first, last, saved) if data else None
    show(explanation.explain(saved, table, stock, day, second), json, report)


def _trained(
    models: list[str] | None,
    forecasts: list[str] | None,
    function: str | None,
    daily: str | None,
    aliases: str | None,
) -> tuple[dict[str, Any], list[Any]]:
    """The library's arguments `model` and `forecasts`, named by their paths; and the models."""
    from tapereader.auction.candidates.candidate import Candidate
    from tapereader.auction.candidates.lineup import path_names

    if (function or daily or aliases) and not models:
        raise InputError("a table of forecasts needs no --function, --daily or --aliases.")
    models, forecasts = models or [], forecasts or []
    names = path_names([*models, *forecasts])
    loaded = list(saved_models(models, function, daily, aliases).values())
    saved = [Candidate(it, Compute()) for it in loaded]
    if len(names) == 1:
        return {"model": saved[0]} if saved else {"forecasts": forecasts[0]}, loaded
    return {
        "model": dict(zip(names, saved, strict=False)) or None,
        "forecasts": dict(zip(names[len(saved) :], forecasts, strict=True)) or None,
    }, loaded
