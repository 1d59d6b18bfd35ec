"""The `tapereader auction` commands that score, backtest and explain forecasts."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tapereader.cli import options
from tapereader.cli.auction_options import Days, Horizon, Own, RefitEvery, Target, Training
from tapereader.cli.output import check_outputs, checkpoint_folder, show
from tapereader.errors import InputError

if TYPE_CHECKING:
    from tapereader.auction.model import AuctionModel


@dataclass(frozen=True)
class Trained(options.Shared):
    """What is judged as it stands."""

    models: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="DIR", help="A saved model. Repeat to compare."),
    ] = None
    forecasts: Annotated[
        list[str] | None,
        typer.Option(
            "--forecasts",
            metavar="FILE",
            help="A table of forecasts made elsewhere. Repeat to compare.",
        ),
    ] = None

    @property
    def paths(self) -> list[str]:
        return [*(self.models or []), *(self.forecasts or [])]

    def loaded(self, own: Own) -> "tuple[dict[str, Any], list[AuctionModel]]":
        """The library's arguments `model` and `forecasts`, named by their paths; and the models."""
        from tapereader.auction.candidates.candidate import ModelCandidate
        from tapereader.auction.candidates.lineup import path_names

        if (own.function or own.daily or own.aliases) and not self.models:
            raise InputError("a table of forecasts needs no --function, --daily or --aliases.")
        names, files = path_names(self.paths), self.forecasts or []
        models = list(own.models(self.models or []).values())
        candidates = [ModelCandidate(model) for model in models]
        if len(names) == 1:
            return {"model": candidates[0]} if models else {"forecasts": files[0]}, models
        return {
            "model": dict(zip(names, candidates, strict=False)) or None,
            "forecasts": dict(zip(names[len(models) :], files, strict=True)) or None,
        }, models


@dataclass(frozen=True)
class Splitting(options.Shared):
    """How recipes' days are split."""

    split: Annotated[
        str | None,
        typer.Option(
            metavar="walk-forward|purged|kfold",
            help="How to split the days for recipes. By default, walk-forward.",
        ),
    ] = None
    folds: Annotated[int | None, typer.Option(min=1, metavar="N", help="How many folds.")] = None
    test_days: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Days scored in each walk-forward fold.")
    ] = None
    gap: Annotated[
        int | None, typer.Option(min=0, metavar="DAYS", help="Days left out around scored days.")
    ] = None


@options.command
def evaluate(
    data: options.Data,
    *,
    trained: Trained,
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
            "--by",
            metavar="GROUPS",
            help="Also score by imbalance, spread, calendar, quality or a column.",
        ),
    ] = None,
    quantiles: Annotated[
        str | None,
        typer.Option(metavar="0.1,0.5,0.9", help="Score these quantiles, and add them to --out."),
    ] = None,
    probability: Annotated[
        bool, typer.Option("--probability", help="Add p_up to --out. It is scored in any case.")
    ] = False,
    splitting: Splitting,
    refit_every: RefitEvery = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also save the out-of-sample forecasts.")
    ] = None,
    training: Training,
    days: Days,
    json: options.Json = False,
    report: options.Report = None,
    checkpoints: options.Checkpoints = None,
    seed: options.Seed = 0,
    running: options.Running,
) -> None:
    """Score saved models on days they have not seen, forecasts from a file, or recipes."""
    check_outputs([*data, *trained.paths, *training.files], out, report)
    from tapereader.auction.evaluation.evaluate import evaluate_auction
    from tapereader.auction.training import TrainingPlan

    readers: list[Any]
    has_settings = training.assignments or training.config or training.columns
    if not trained.paths:
        params = training.params(*(recipes or ["default"]))
        readers = [TrainingPlan(target=target or "wap", **params)]
        checkpoints = checkpoint_folder(checkpoints)
    elif has_settings or (training.index and not trained.forecasts):
        raise InputError("what is already trained has its own settings, index and columns.")
    else:
        params, readers = trained.loaded(training)
        if training.index:
            params["index"] = training.index
    result = evaluate_auction(
        days.read_all(data, *readers, also=None if trained.forecasts else by or ()),
        recipes or None,
        by=by or (),
        quantiles=quantiles,
        probability=probability,
        first=days.first,
        last=days.last,
        refit_every=refit_every,
        out=out,
        checkpoints=checkpoints,
        target=target,
        horizon=horizon,
        seed=seed,
        **vars(splitting),
        **running.params,
        **params,
    )
    show(result, json, report)


@options.command
def backtest(
    data: options.Data,
    policy: Annotated[
        str, typer.Option(metavar="taker|timing|cross", help="How to act on the forecasts.")
    ],
    *,
    trained: Trained,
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
    own: Own,
    days: Days,
    json: options.Json = False,
    report: options.Report = None,
    seed: options.Seed = 0,
    running: options.Running,
) -> None:
    """Show what acting on forecasts would have earned at the quoted prices."""
    check_outputs([*data, *trained.paths, *own.files], report=report)
    from tapereader.auction.backtest.backtest import backtest_auction

    if not trained.paths:
        raise InputError("a backtest needs forecasts. Give --model or --forecasts.")
    params, models = trained.loaded(own)
    result = backtest_auction(
        days.read_all(data, *models),
        policy=policy,
        horizon=horizon,
        fee_bp=fee_bp,
        threshold=threshold,
        first=days.first,
        last=days.last,
        target=target,
        seed=seed,
        **running.params,
        **params,
    )
    show(result, json, report)


@options.command
def explain(
    model: options.Model,
    data: Annotated[
        list[str] | None, typer.Argument(metavar="[DATA...]", help="Rows to explain.")
    ] = None,
    *,
    stock: Annotated[
        str | None, typer.Option(metavar="ID", help="The stock of the one forecast to explain.")
    ] = None,
    day: Annotated[
        str | None, typer.Option("--day", metavar="DAY", help="The day of that forecast.")
    ] = None,
    second: Annotated[
        int | None, typer.Option(metavar="N", help="The second of that forecast.")
    ] = None,
    own: Own,
    days: Days,
    json: options.Json = False,
    report: options.Report = None,
    running: options.Local,
) -> None:
    """Show which features matter: in training, on DATA, or for one forecast."""
    check_outputs([*(data or []), model, *own.files], report=report)
    from tapereader.auction.evaluation import explanation

    saved = own.model(model).running_on(running.compute)
    table = days.read_all(data, saved) if data else None
    show(explanation.explain(saved, table, stock, day, second, days.first, days.last), json, report)
