"""The `tapereader auction` commands that keep a saved model up to date."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from tapereader.cli import options
from tapereader.cli.auction import Aliases, Daily, days_of, saved_model
from tapereader.cli.output import begin, check_outputs, show
from tapereader.cli.own_function import Function
from tapereader.runtime.compute import Compute

if TYPE_CHECKING:
    from tapereader.auction.monitoring.history import History

DECAYED = 3  # an exit status that a scheduler can tell from a failure


def update(
    data: options.Data,
    model: options.Model,
    out: options.OutModel = None,
    function: Function = None,
    daily: Daily = None,
    aliases: Aliases = None,
    first: options.FromDay = None,
    last: options.UntilDay = None,
    json: options.Json = False,
    threads: options.Threads = None,
    device: options.Device = "auto",
    cluster: options.Cluster = None,
    quiet: options.Quiet = False,
) -> None:
    """Score the days of DATA that a saved model has not seen, then learn them."""
    begin(threads, quiet)
    from tapereader.auction.monitoring.nightly import update_folder
    from tapereader.io.model_folder import check_destination
    from tapereader.io.outputs import refuse_overwrite

    refuse_overwrite(out or model, [*data, daily, aliases])
    saved, compute = saved_model(model, function, daily, aliases), Compute(threads, device, cluster)
    check_destination(out or model)
    show(update_folder(saved, days_of(data, first, last, saved), compute, out or model), json)


def status(
    model: options.Model,
    json: options.Json = False,
    report: options.Report = None,
    quiet: options.Quiet = False,
) -> None:
    """Show how a model scored on each day before it learnt it. Exit with 3 if it has decayed."""
    begin(quiet=quiet)
    check_outputs([model], report=report)
    from tapereader.auction.monitoring.status import model_status
    from tapereader.auction.monitoring.versions import kept_versions

    saved = _history(model)
    others = [version for version in kept_versions(model) if version != saved.version]
    show(result := model_status(saved, model, others), json, report)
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
    from tapereader.auction.monitoring.versions import restore_version

    current = _history(model)
    assert current.stored is not None
    restore_version(model, current.stored, to)
    now = _history(model)
    print(
        f"{model} is now version {now.version}, whose last day learnt is {now.last_day}. "
        f"Until the next update, --to {current.version} undoes this."
    )


def _history(path: str) -> History:
    from tapereader.auction.model import KIND
    from tapereader.auction.monitoring.history import History
    from tapereader.loading import load_model

    return load_model(path, KIND, History.from_stored)
