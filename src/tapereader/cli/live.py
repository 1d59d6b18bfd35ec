"""`tapereader auction live` and `replay`: forecasts as a stream of JSON Lines."""

import json
import sys
from typing import Annotated

import typer

from tapereader.cli import convert, options
from tapereader.cli.auction import Aliases, Daily, Interval, RefitEvery, saved_models
from tapereader.cli.output import begin
from tapereader.cli.own_function import Function
from tapereader.errors import InputError

_AS_TRAINED = "By default, as in training."


def live(
    model: Annotated[
        list[str],
        typer.Option(metavar="DIR", help="The model folder. Repeat it to serve several at once."),
    ],
    state: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Keep the session here, to continue after a kill."),
    ] = None,
    refit_every: RefitEvery = None,
    interval: Interval = None,
    function: Function = None,
    daily: Daily = None,
    aliases: Aliases = None,
    feed: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Replay ITCH or DBN in place of standard input."),
    ] = None,
    symbols: Annotated[
        str | None, typer.Option(metavar="A,B|FILE", help=f"The feed's symbols. {_AS_TRAINED}")
    ] = None,
    index: Annotated[
        str | None, typer.Option(metavar="FILE|SYMBOL|none", help=f"The index. {_AS_TRAINED}")
    ] = None,
    delay: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help=f"The delay of each snapshot. {_AS_TRAINED}"),
    ] = None,
    date: convert.Date = None,
    save_days: Annotated[
        str | None, typer.Option(metavar="DIR", help="Save each of the feed's days here.")
    ] = None,
    replace: convert.Replace = False,
    threads: options.Threads = None,
    device: options.Device = "auto",
    quiet: options.Quiet = False,
) -> None:
    """Forecast each instant as it arrives, reading and writing JSON Lines."""
    begin(threads, quiet)
    if not feed and (symbols or index or delay is not None or date or save_days):
        raise InputError("--symbols, --index, --delay, --date and --save-days need --feed.")
    if replace and not save_days:
        raise InputError("--replace needs --save-days.")
    from tapereader.auction.serving import ServedModel
    from tapereader.live.json_lines import answer_of, serve
    from tapereader.live.session import LiveSession
    from tapereader.runtime.compute import Compute
    from tapereader.runtime.progress import log
    from tapereader.validation.uncertainty import check_interval

    check_interval(interval)
    compute = Compute(threads, device)
    served = {
        name: ServedModel(it, compute)
        for name, it in saved_models(model, function, daily, aliases).items()
    }
    models = served if len(served) > 1 else next(iter(served.values()))
    with LiveSession(models, refit_every, state) as session:
        session.warm_up()
        if not feed:
            log.info("Ready.")
            serve(session, sys.stdin.buffer, sys.stdout, interval)
            return
        from tapereader.live.feed.forecasts import forecast_feed

        for _ in forecast_feed(
            session,
            feed,
            symbols=symbols,
            index=index,
            save_days=save_days,
            delay=delay,
            date=date,
            replace=replace,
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
