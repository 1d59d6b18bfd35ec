"""`tapereader identify`: name the stock behind windows of order-book events."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from tapereader.cli import options
from tapereader.cli.output import check_outputs, checkpoint_folder, overrides, show

if TYPE_CHECKING:
    from tapereader.identify.model import Model
    from tapereader.tables import Windows

app = options.group("Name the stock behind windows of order-book events.")

Labels = Annotated[
    str | None,
    typer.Option(
        "--labels",
        metavar="FILE",
        help="A table of each obs_id's stock, if DATA has no stock column.",
    ),
]
GroupBy = Annotated[
    str | None,
    typer.Option("--group-by", metavar="COLUMN", help="Pool windows with equal values of COLUMN."),
]
Mix = Annotated[
    str | None,
    typer.Option(
        metavar="equal|A=2,B=1", help="The stocks' shares when adapting, if you know them."
    ),
]


@dataclass(frozen=True)
class Days(options.Shared):
    first: options.FromDay = None
    last: options.UntilDay = None

    def read(self, data: list[str], labels: str | None = None) -> Windows:
        from tapereader.tables import read_windows

        return read_windows(data, labels).between(self.first, self.last)


@app.command()
@options.command
def profile(
    data: options.Data,
    labels: Labels = None,
    json: options.Json = False,
    report: options.Report = None,
    *,
    days: Days,
    running: options.Local,
) -> None:
    """Show each stock's spread, order sizes, trade frequency and venues."""
    check_outputs([*data, labels], report=report)
    from tapereader.identify.evaluation.profiles import profile_stocks

    show(profile_stocks(days.read(data, labels)), json, report)


@app.command()
@options.command
def train(
    data: options.Data,
    model: options.Model,
    labels: Labels = None,
    recipe: Annotated[
        str, typer.Option(metavar="R", help="The recipe: default or published.")
    ] = "default",
    assignments: options.Set = None,
    config: options.Config = None,
    adapt_to: Annotated[
        list[str] | None,
        typer.Option(metavar="DATA", help="Also learn from these later, unlabelled windows."),
    ] = None,
    mix: Mix = None,
    checks: options.Checks = "refuse",
    json: options.Json = False,
    checkpoints: options.Checkpoints = None,
    seed: options.Seed = 0,
    *,
    days: Days,
    running: options.Running,
) -> None:
    """Train a classifier on labelled windows, and save it."""
    from tapereader.identify.classifier import StockClassifier
    from tapereader.identify.description import describe
    from tapereader.io.outputs import refuse_overwrite

    refuse_overwrite(model, [*data, labels, config, *(adapt_to or [])])
    settings = overrides(assignments, config)
    classifier = StockClassifier(recipe, settings, seed, checks=checks, **running.params)
    windows = days.read(data, labels)
    classifier.fit(
        windows,
        adapt_to=adapt_to or None,
        mix=mix,
        checkpoints=checkpoint_folder(checkpoints),
        save_to=model,
    )
    show(describe(classifier.model_, model, windows), json)


@app.command()
@options.command
def update(
    data: options.Data,
    model: options.Model,
    labels: Labels = None,
    out: options.OutModel = None,
    checks: options.Checks = "refuse",
    json: options.Json = False,
    *,
    days: Days,
    running: options.Running,
) -> None:
    """Fine-tune a saved model on newer labelled windows and new stocks."""
    from tapereader.identify.description import update_folder
    from tapereader.io.model_folder import check_destination
    from tapereader.io.outputs import refuse_overwrite

    out = out or model
    refuse_overwrite(out, [*data, labels])
    saved, windows = _model(model, checks), days.read(data, labels)
    check_destination(out)
    show(update_folder(saved, windows, running.compute, out), json)


@app.command()
def rollback(
    model: options.Model,
    to: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="VERSION", help="The version to restore. By default, the previous one."
        ),
    ] = None,
) -> None:
    """Go back to a version of a model from before an update."""
    from tapereader.io import versions
    from tapereader.io.model_folder import load_model

    replaced = load_model(model, "identify", versions.version_of)
    print(
        f"{model} is now version {versions.rollback(model, to)}. "
        f"Until the next update, --to {replaced} undoes this."
    )


@app.command()
@options.command
def predict(
    data: options.Data,
    model: options.Model,
    out: options.Out,
    top: Annotated[int, typer.Option(min=1, metavar="K", help="Give the K likeliest stocks.")] = 1,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add every stock's probability.")
    ] = False,
    group_by: GroupBy = None,
    match: Annotated[
        bool, typer.Option("--match", help="Give each group a different stock, and a margin.")
    ] = False,
    unknown: Annotated[
        bool, typer.Option("--unknown", help='Answer "unknown" where no trained stock fits.')
    ] = False,
    submission: Annotated[
        bool, typer.Option("--submission", help="Write CFM's columns: obs_id, eqt_code_cat.")
    ] = False,
    checks: options.Checks = "refuse",
    *,
    days: Days,
    running: options.OnDevice,
) -> None:
    """Write each window's likeliest stock and its probability."""
    check_outputs([*data, model], out)
    from tapereader.identify import predictions
    from tapereader.tables import write_table

    wanted = predictions.OutputOptions(top, probabilities, group_by, unknown, submission, match)
    fitted, windows = _model(model, checks), days.read(data)
    answer = predictions.predict(fitted, windows, wanted, running.compute)
    print(f"Wrote {write_table(answer.table, out):,} rows to {out}.")
    if answer.estimate:
        print(answer.estimate)


@app.command()
@options.command
def evaluate(
    data: options.Data,
    labels: Labels = None,
    models: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="DIR", help="A saved model. Repeat to compare."),
    ] = None,
    forecasts: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A table of answers made elsewhere. Repeat to compare."),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Also score by a column of the windows, or by hour."),
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also save each scored window's answer.")
    ] = None,
    recipe: Annotated[
        list[str] | None, typer.Option(metavar="R", help="Train and score this recipe; repeatable.")
    ] = None,
    split: Annotated[
        str | None,
        typer.Option(
            metavar="time|walk-forward|regime|random",
            help="Which windows to score. By default time, or regime if there are no times.",
        ),
    ] = None,
    folds: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many walk-forward folds.")
    ] = None,
    test_days: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Days scored in each fold.")
    ] = None,
    gap: Annotated[
        int | None, typer.Option(min=0, metavar="DAYS", help="Days left out before each fold.")
    ] = None,
    refit_every: Annotated[
        int | None,
        typer.Option(min=1, metavar="DAYS", help="Update the model after this many scored days."),
    ] = None,
    adapt: Annotated[
        bool, typer.Option("--adapt", help="Adapt to the scored windows, without their labels.")
    ] = False,
    mix: Mix = None,
    assignments: options.Set = None,
    config: options.Config = None,
    checks: options.Checks = "refuse",
    json: options.Json = False,
    report: options.Report = None,
    checkpoints: options.Checkpoints = None,
    seed: options.Seed = 0,
    *,
    days: Days,
    running: options.Running,
) -> None:
    """Score saved models, answers from a file, or recipes that are trained on one split."""
    models, forecasts = models or [], forecasts or []
    check_outputs([*data, labels, *models, *forecasts, config], out, report)
    from tapereader.identify.evaluation.evaluate import evaluate_identify

    saved = {folder: _model(folder, checks) for folder in models}
    is_alone = len(saved) == 1 and not forecasts
    result = evaluate_identify(
        model=saved[models[0]] if is_alone else saved,
        forecasts=forecasts,
        by=by or (),
        out=out,
        checks=checks,
        settings=overrides(assignments, config),
        data=days.read(data, labels),
        recipes=recipe or (),
        split=split,
        folds=folds,
        test_days=test_days,
        gap=gap,
        refit_every=refit_every,
        adapt=adapt,
        mix=mix,
        seed=seed,
        checkpoints=checkpoints if saved or forecasts else checkpoint_folder(checkpoints),
        **running.params,
    )
    show(result, json, report)


@app.command()
@options.command
def explain(
    data: options.Data,
    model: options.Model,
    labels: Labels = None,
    window: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Say why the window with this obs_id got its answer."),
    ] = None,
    between: Annotated[
        str | None, typer.Option(metavar="A,B", help="Say what tells these two stocks apart.")
    ] = None,
    since_training: Annotated[
        bool, typer.Option("--since-training", help="Say what has changed since training.")
    ] = False,
    checks: options.Checks = "refuse",
    json: options.Json = False,
    report: options.Report = None,
    *,
    days: Days,
    running: options.OnDevice,
) -> None:
    """Show what gives each stock away, and how many events it takes."""
    check_outputs([*data, labels, model], report=report)
    from tapereader.identify.evaluation import explanation

    fitted, windows = _model(model, checks), days.read(data, labels)
    result = explanation.explain(fitted, windows, running.compute, window, between, since_training)
    show(result, json, report)


@app.command()
@options.command
def similar(
    data: options.Data,
    model: options.Model,
    labels: Labels = None,
    top: Annotated[int, typer.Option(min=1, metavar="K", help="Give the K nearest stocks.")] = 3,
    group_by: GroupBy = None,
    checks: options.Checks = "refuse",
    json: options.Json = False,
    report: options.Report = None,
    *,
    days: Days,
    running: options.OnDevice,
) -> None:
    """Show which stocks trade alike, and how far each has drifted since training."""
    check_outputs([*data, labels, model], report=report)
    from tapereader.identify.evaluation.similarity import compare_stocks

    fitted, windows = _model(model, checks), days.read(data, labels)
    show(compare_stocks(fitted, windows, running.compute, group_by, top), json, report)


@app.command()
@options.command
def embed(
    data: options.Data,
    model: options.Model,
    out: options.Out,
    checks: options.Checks = "refuse",
    *,
    days: Days,
    running: options.OnDevice,
) -> None:
    """Write each window's embedding. Windows that trade alike lie close together."""
    check_outputs([*data, model], out)
    import polars as pl

    from tapereader.identify.predictions import key_columns
    from tapereader.tables import write_table

    fitted, windows = _model(model, checks), days.read(data)
    vectors = fitted.embeddings(windows, running.compute)
    keys = key_columns(windows.index).hstack(windows.index.select("^stock$"))
    table = keys.hstack(pl.from_numpy(vectors, fitted.embedding_names, orient="row"))
    print(f"Wrote {write_table(table, out):,} rows to {out}.")


def _model(folder: str, checks: str) -> Model:
    """The fitted model itself, as its estimator would take a second to import scikit-learn."""
    from tapereader.identify.storage import KIND, restore_model
    from tapereader.io.model_folder import load_model

    return load_model(folder, KIND, restore_model).with_checks(checks)
