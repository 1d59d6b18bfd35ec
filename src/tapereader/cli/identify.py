"""`tapereader identify`: name the stock behind windows of order-book events."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from tapereader.cli import options
from tapereader.cli.output import begin, check_outputs, checkpoint_folder, overrides, show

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


@app.command()
def profile(
    data: options.Data,
    labels: Labels = None,
    first: options.FromDay = None,
    last: options.UntilDay = None,
    json: options.Json = False,
    report: options.Report = None,
    threads: options.Threads = None,
    quiet: options.Quiet = False,
) -> None:
    """Show each stock's spread, order sizes, trade frequency and venues."""
    begin(threads, quiet)
    check_outputs([*data, labels], report=report)
    from tapereader.identify.evaluation.profiles import profile_stocks

    show(profile_stocks(_windows(data, labels, first, last)), json, report)


@app.command()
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
    first: options.FromDay = None,
    last: options.UntilDay = None,
    checkpoints: options.Checkpoints = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    device: options.Device = "auto",
    cluster: options.Cluster = None,
    quiet: options.Quiet = False,
) -> None:
    """Train a classifier on labelled windows, and save it."""
    begin(threads, quiet)
    from tapereader.identify.classifier import StockClassifier
    from tapereader.io.outputs import refuse_overwrite

    refuse_overwrite(model, [*data, labels, config, *(adapt_to or [])])
    settings = overrides(assignments, config)
    classifier = StockClassifier(recipe, settings, seed, threads, device, cluster).fit(
        _windows(data, labels, first, last),
        adapt_to=adapt_to or None,
        mix=mix,
        checkpoints=checkpoint_folder(checkpoints),
        save_to=model,
    )
    windows, stocks = classifier.model_.history.windows, len(classifier.classes_)
    print(f"Trained {recipe} on {windows:,} windows of {stocks:,} stocks, and saved it in {model}.")


@app.command()
def update(
    data: options.Data,
    model: options.Model,
    labels: Labels = None,
    out: options.OutModel = None,
    first: options.FromDay = None,
    last: options.UntilDay = None,
    threads: options.Threads = None,
    device: options.Device = "auto",
    cluster: options.Cluster = None,
    quiet: options.Quiet = False,
) -> None:
    """Fine-tune a saved model on newer labelled windows and new stocks."""
    begin(threads, quiet)
    from tapereader.identify.storage import save_model
    from tapereader.identify.training.updating import update_model
    from tapereader.io.model_folder import check_destination
    from tapereader.io.outputs import refuse_overwrite
    from tapereader.runtime.compute import Compute

    refuse_overwrite(out := out or model, [*data, labels])
    old, windows = _model(model), _windows(data, labels, first, last)
    check_destination(out)
    new = save_model(update_model(old, windows, Compute(threads, device, cluster)), out)
    learnt, stocks = new.history.windows - old.history.windows, len(new.stocks) - len(old.stocks)
    print(f"Updated {out} with {learnt:,} windows and {stocks:,} new stock(s).")


@app.command()
def predict(
    data: options.Data,
    model: options.Model,
    out: options.Out,
    top: Annotated[int, typer.Option(min=1, metavar="K", help="Give the K likeliest stocks.")] = 1,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add every stock's probability.")
    ] = False,
    group_by: GroupBy = None,
    unknown: Annotated[
        bool, typer.Option("--unknown", help='Answer "unknown" where no trained stock fits.')
    ] = False,
    submission: Annotated[
        bool, typer.Option("--submission", help="Write CFM's columns: obs_id, eqt_code_cat.")
    ] = False,
    first: options.FromDay = None,
    last: options.UntilDay = None,
    threads: options.Threads = None,
    device: options.Device = "auto",
    quiet: options.Quiet = False,
) -> None:
    """Write each window's likeliest stock and its probability."""
    begin(threads, quiet)
    check_outputs([*data, model], out)
    from tapereader.identify.predictions import OutputOptions, prediction_table
    from tapereader.runtime.compute import Compute
    from tapereader.tables import write_table

    wanted = OutputOptions(top, probabilities, group_by, unknown, submission)
    fitted, windows = _model(model), _windows(data, None, first, last)
    table = prediction_table(fitted, windows, wanted, Compute(threads, device))
    print(f"Wrote {write_table(table, out):,} rows to {out}.")


@app.command()
def evaluate(
    data: options.Data,
    labels: Labels = None,
    model: options.SavedModel = None,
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
    """Score a saved model, or train and score recipes on one split."""
    begin(threads, quiet)
    check_outputs([*data, labels, model, config], report=report)
    from tapereader.identify.evaluation.evaluate import evaluate_identify

    result = evaluate_identify(
        model=None if model is None else _model(model),
        settings=overrides(assignments, config),
        data=_windows(data, labels, first, last),
        recipes=recipe or (),
        split=split,
        folds=folds,
        test_days=test_days,
        gap=gap,
        refit_every=refit_every,
        adapt=adapt,
        mix=mix,
        seed=seed,
        threads=threads,
        device=device,
        cluster=cluster,
        checkpoints=checkpoints if model else checkpoint_folder(checkpoints),
    )
    show(result, json, report)


@app.command()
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
    first: options.FromDay = None,
    last: options.UntilDay = None,
    json: options.Json = False,
    report: options.Report = None,
    threads: options.Threads = None,
    device: options.Device = "auto",
    quiet: options.Quiet = False,
) -> None:
    """Show what gives each stock away, and how many events it takes."""
    begin(threads, quiet)
    check_outputs([*data, labels, model], report=report)
    from tapereader.identify.evaluation import explanation
    from tapereader.runtime.compute import Compute

    fitted, windows = _model(model), _windows(data, labels, first, last)
    compute = Compute(threads, device)
    show(
        explanation.explain(fitted, windows, compute, window, between, since_training), json, report
    )


@app.command()
def similar(
    data: options.Data,
    model: options.Model,
    labels: Labels = None,
    top: Annotated[int, typer.Option(min=1, metavar="K", help="Give the K nearest stocks.")] = 3,
    group_by: GroupBy = None,
    first: options.FromDay = None,
    last: options.UntilDay = None,
    json: options.Json = False,
    report: options.Report = None,
    threads: options.Threads = None,
    device: options.Device = "auto",
    quiet: options.Quiet = False,
) -> None:
    """Show which stocks trade alike, and how far each has drifted since training."""
    begin(threads, quiet)
    check_outputs([*data, labels, model], report=report)
    from tapereader.identify.evaluation.similarity import compare_stocks
    from tapereader.runtime.compute import Compute

    fitted, windows = _model(model), _windows(data, labels, first, last)
    show(compare_stocks(fitted, windows, Compute(threads, device), group_by, top), json, report)


@app.command()
def embed(
    data: options.Data,
    model: options.Model,
    out: options.Out,
    first: options.FromDay = None,
    last: options.UntilDay = None,
    threads: options.Threads = None,
    device: options.Device = "auto",
    quiet: options.Quiet = False,
) -> None:
    """Write each window's embedding. Windows that trade alike lie close together."""
    begin(threads, quiet)
    check_outputs([*data, model], out)
    import polars as pl

    from tapereader.identify.predictions import window_keys
    from tapereader.runtime.compute import Compute
    from tapereader.tables import write_table

    fitted, windows = _model(model), _windows(data, None, first, last)
    vectors = fitted.embeddings(windows, Compute(threads, device))
    columns = pl.from_numpy(
        vectors, [f"e{place}" for place in range(vectors.shape[1])], orient="row"
    )
    print(f"Wrote {write_table(window_keys(windows).hstack(columns), out):,} rows to {out}.")


def _windows(data: list[str], labels: str | None, first: str | None, last: str | None) -> Windows:
    from tapereader.tables import read_windows

    return read_windows(data, labels).between(first, last)


def _model(folder: str) -> Model:
    """The fitted model itself, as its estimator would take a second to import scikit-learn."""
    from tapereader.identify.storage import KIND, restore_model
    from tapereader.loading import load_model

    return load_model(folder, KIND, restore_model)
