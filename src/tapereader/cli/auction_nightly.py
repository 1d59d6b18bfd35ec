"""The `tapereader auction` commands that keep saved models up to date."""

from __future__ import annotations

from typing import Annotated

import typer

from tapereader.cli import options
from tapereader.cli.auction_options import Days, Own
from tapereader.cli.output import begin, check_outputs, show
from tapereader.errors import InputError

# Exit statuses that a scheduler can tell from a failure.
DECAYED, DAY_SKIPPED = 3, 4

Models = Annotated[
    list[str], typer.Option("--model", metavar="DIR", help="A model folder; repeatable.")
]


@options.command
def update(
    data: options.Data,
    models: Models,
    days: Days,
    own: Own,
    running: options.Running,
    out: options.OutModel = None,
    json: options.Json = False,
) -> None:
    """Score the days of DATA that saved models have not seen, then learn them.

    Exit with 4 the first time that a new day cannot be used, or is absent by the calendar.
    """
    from tapereader.auction.monitoring.desk import together
    from tapereader.auction.monitoring.nightly import run_night
    from tapereader.auction.updating import warn_of_skipped
    from tapereader.io.model_folder import check_destination
    from tapereader.io.outputs import refuse_overwrite
    from tapereader.tables.salvage import salvaged

    if out and len(models) > 1:
        raise InputError("--out names one folder, so it takes one --model.")
    folders = [out] if out else models
    for folder in folders:
        refuse_overwrite(folder, [*data, *own.files])
    saved = list(own.models(models).values())
    for folder in folders:
        check_destination(folder)
    with salvaged(data, lambda paths: days.read_all(paths, *saved)) as readable:
        nights = {
            folder: run_night(model, readable, running.compute, days.first, days.last)
            for folder, model in zip(folders, saved, strict=True)
        }
    # Only now, so that data which one model refuses leaves them all as they were.
    for folder, night in nights.items():
        night.save(folder)
        warn_of_skipped(night.named, night.after.record.calendar, folder)
    results = {folder: night.result(folder, len(nights) > 1) for folder, night in nights.items()}
    columns = ("target", "model_version", "last_day", "new_days", "trained_anew")
    show(together(results, columns) if len(results) > 1 else results[folders[0]], json)
    if any(night.named for night in nights.values()):
        raise typer.Exit(DAY_SKIPPED)


def status(
    models: Models,
    json: options.Json = False,
    report: options.Report = None,
    quiet: options.Quiet = False,
) -> None:
    """Show how models scored on each day before they learnt it. Exit with 3 if one has decayed."""
    begin(quiet=quiet)
    check_outputs(models, report=report)
    from tapereader.auction.monitoring.desk import model_status

    result = model_status(models)
    show(result, json, report)
    if result["decayed"]:
        raise typer.Exit(DECAYED)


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
    from tapereader.auction.monitoring.desk import track_record
    from tapereader.io import versions

    left = track_record(model)
    versions.rollback(model, to)
    now = track_record(model)
    print(
        f"{model} is now version {now.version}, whose last day learnt is {now.last_day}. "
        f"Until the next update, --to {left.version} undoes this."
    )
