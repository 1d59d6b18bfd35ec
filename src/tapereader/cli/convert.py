"""`tapereader convert`: vendors' files into our tables."""

from typing import Annotated

import typer

from tapereader.cli import options, output

app = options.group("Turn LOBSTER, Nasdaq ITCH or Databento files into tables.")

Sources = Annotated[
    list[str], typer.Argument(metavar="SOURCE...", help="The vendor's files, or folders of them.")
]
Destination = Annotated[
    str,
    typer.Option(
        "--out",
        metavar="PATH",
        help="A .parquet or .csv file, or else a folder, where a rerun skips finished days.",
    ),
]
Symbols = Annotated[
    str | None,
    typer.Option("--symbols", metavar="A,B|FILE", help="Only these symbols. All by default."),
]
Index = Annotated[
    str | None,
    typer.Option(
        "--index",
        metavar="FILE|none",
        help="Symbols and weights, or one symbol, that targets are measured against; none for raw "
        "returns. By default, the converted stocks at equal weights.",
    ),
]
Delay = Annotated[
    float,
    typer.Option(
        "--delay", metavar="SECONDS", help="Include messages up to this long after each instant."
    ),
]
Date = Annotated[
    str | None,
    typer.Option("--date", metavar="YYYY-MM-DD", help="The day of an ITCH file named without one."),
]
Replace = Annotated[
    bool,
    typer.Option(
        "--replace", help="Allow days in the folder to be redone with other options or symbols."
    ),
]
Step = Annotated[
    int, typer.Option("--step", metavar="1|2|5|10", help="Seconds from one row to the next.")
]
LastSecond = Annotated[
    int, typer.Option("--last-second", metavar="N", help="The last second with a row, up to 599.")
]


@app.command()
def auction(
    sources: Sources,
    out: Destination,
    symbols: Symbols = None,
    index: Index = None,
    delay: Delay = 1.0,
    step: Step = 10,
    last_second: LastSecond = 540,
    date: Date = None,
    from_day: options.FromDay = None,
    until_day: options.UntilDay = None,
    replace: Replace = False,
    json: options.Json = False,
    threads: options.Threads = None,
    cluster: options.Cluster = None,
    quiet: options.Quiet = False,
) -> None:
    """Make closing-auction snapshots, with targets, from ITCH or Databento files."""
    output.begin(threads, quiet)
    from tapereader.feeds import convert_auction

    result = convert_auction(
        sources,
        out,
        symbols=symbols,
        index=index,
        delay=delay,
        step=step,
        last_second=last_second,
        date=date,
        from_day=from_day,
        until_day=until_day,
        replace=replace,
        threads=threads,
        cluster=cluster,
    )
    output.show(result, json)


@app.command()
def events(
    sources: Sources,
    out: Destination,
    symbols: Symbols = None,
    length: Annotated[int, typer.Option(metavar="N", help="Events in a window.")] = 100,
    per_day: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Draw N windows a stock and day at random times, not back to back."
        ),
    ] = None,
    hours: Annotated[
        str | None,
        typer.Option(metavar="09:30-16:00|all", help="New York time. Regular hours by default."),
    ] = None,
    date: Date = None,
    from_day: options.FromDay = None,
    until_day: options.UntilDay = None,
    replace: Replace = False,
    seed: options.Seed = 0,
    json: options.Json = False,
    threads: options.Threads = None,
    cluster: options.Cluster = None,
    quiet: options.Quiet = False,
) -> None:
    """Make windows of order-book events from LOBSTER, ITCH or Databento files."""
    output.begin(threads, quiet)
    from tapereader.feeds import convert_events

    result = convert_events(
        sources,
        out,
        symbols=symbols,
        length=length,
        per_day=per_day,
        hours=hours,
        seed=seed,
        date=date,
        from_day=from_day,
        until_day=until_day,
        replace=replace,
        threads=threads,
        cluster=cluster,
    )
    output.show(result, json)
