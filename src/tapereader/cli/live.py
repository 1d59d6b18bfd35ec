"""`tapereader auction live` and `replay`: forecasts as a stream of JSON Lines."""

import json
import sys
from typing import Annotated

import typer

from tapereader.cli import convert, options
from tapereader.cli.auction import Interval, RefitEvery, saved_model
from tapereader.cli.output import begin
from tapereader.cli.own_function import Function
from tapereader.errors import InputError


def live(
    model: options.Model,
    state: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Keep the session here, to continue after a kill."),
    ] = None,
    refit_every: RefitEvery = None,
    interval: Interval = None,
    function: Function = None,
    feed: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Replay ITCH or DBN in place of standard input."),
    ] = None,
    symbols: convert.Symbols = None,
    index: convert.Index = None,
    delay: convert.Delay = 1.0,
    date: convert.Date = None,
    save_days: Annotated[
        str | None, typer.Option(metavar="DIR", help="Save each of the feed's days here.")
    ] = None,
    threads: options.Threads = None,
    device: options.Device = "auto",
    quiet: options.Quiet = False,
) -> None:
    """Forecast each instant as it arrives: JSON Lines in and out."""
    begin(threads, quiet)
    if feed and state:
        raise InputError("--state is for standard input. A replayed feed can simply be run again.")
    if not feed and (symbols or index or date or save_days):
        raise InputError("--symbols, --index, --date and --save-days need --feed.")
    from tapereader.auction.serving import ServedModel
    from tapereader.live.json_lines import answer_of, serve
    from tapereader.live.session import LiveSession
    from tapereader.runtime.compute import Compute
    from tapereader.runtime.progress import log
    from tapereader.validation.uncertainty import check_interval

    check_interval(interval)
    served = ServedModel(saved_model(model, function), Compute(threads, device))
    with LiveSession(served, refit_every, state) as session:
        session.warm_up()
        if not feed:
            log.info("Ready.")
            serve(session, sys.stdin.buffer, sys.stdout, interval)
            return
        from tapereader.live.feed import forecast_feed

        for _ in forecast_feed(
            session, feed, symbols=symbols, index=index, save_days=save_days, delay=delay, date=date
        ):
            print(json.dumps(answer_of(session, interval), default=str), flush=True)


def replay(
    data: options.Data,
    targets: Annotated[
        bool, typer.Option(help="After each day, send its targets if DATA has them.")
    ] = True,
    first: options.FromDay = None,
    last: options.UntilDay = None,
    threads: options.Threads = None,
    quiet: options.Quiet = False,
) -> None:
    """Print a table as the lines that `live` reads."""
    begin(threads, quiet)
    from tapereader.live import json_lines
    from tapereader.tables import read_snapshots

    for line in json_lines.replay(read_snapshots(data).between(first, last), targets):
        print(line, flush=True)
