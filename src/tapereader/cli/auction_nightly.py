"""The `tapereader auction` commands that keep a saved model up to date."""

from __future__ import annotations

from typing import Annotated

import typer

from tapereader.cli import options
from tapereader.cli.auction import days_of, saved_model
from tapereader.cli.output import begin, show
from tapereader.cli.own_function import Function
from tapereader.runtime.compute import Compute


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
    """Update a saved model with the days of DATA that it has not seen."""
    begin(threads, quiet)
    from tapereader.auction import training
    from tapereader.auction.evaluation.explanation import describe
    from tapereader.io.model_folder import check_destination
    from tapereader.io.outputs import refuse_overwrite

    refuse_overwrite(out or model, data)
    saved, compute = saved_model(model, function), Compute(threads, device, cluster)
    check_destination(out or model)
    updated = training.update(saved, days_of(data, first, last), compute)
    updated.save(out or model)
    show(describe(updated, out or model), json)
