"""`tapereader simulate`: seeded tables and feeds, for trying things out."""

from typing import Annotated

import typer

from tapereader.cli import options
from tapereader.cli.output import begin, check_outputs
from tapereader.cli.simulate_feed import simulate_feed_command

app = options.group("Write simulated tables or raw feeds.")

Stocks = Annotated[int, typer.Option(metavar="N", help="How many stocks.")]
Days = Annotated[int, typer.Option(metavar="N", help="How many days.")]


@app.command()
def auction(
    out: options.Out,
    stocks: Stocks = 200,
    days: Days = 40,
    signal: Annotated[
        float, typer.Option(metavar="X", help="How much can be forecast; 0 for nothing.")
    ] = 1.0,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    quiet: options.Quiet = False,
) -> None:
    """Auction rows in Optiver's columns. The contest has 200 stocks and 481 days."""
    begin(threads, quiet)
    check_outputs([], out)
    from tapereader.simulate.auction import auction_days
    from tapereader.tables import write_table

    rows = write_table(auction_days(stocks, days, seed, signal), out)
    print(f"Wrote {rows:,} simulated auction rows to {out}.")


@app.command()
def events(
    out: options.Out,
    stocks: Stocks = 24,
    days: Days = 20,
    per_day: Annotated[int, typer.Option(metavar="N", help="Windows for each stock and day.")] = 20,
    length: Annotated[int, typer.Option(metavar="N", help="Events in a window.")] = 100,
    first_day: Annotated[
        int, typer.Option(metavar="N", help="Start this many days in: the same stocks, later on.")
    ] = 0,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    quiet: options.Quiet = False,
) -> None:
    """Labelled, dated windows in CFM's columns. The contest has 24 stocks and 505 days."""
    begin(threads, quiet)
    check_outputs([], out)
    from tapereader.simulate.events import event_days
    from tapereader.tables import write_table

    frames = event_days(stocks, days, per_day, seed=seed, length=length, first_day=first_day)
    print(f"Wrote {write_table(frames, out) // length:,} simulated windows to {out}.")


app.command("feed")(simulate_feed_command)
