"""`tapereader simulate`: seeded tables and feeds, for trying things out."""

from typing import Annotated, Any

import typer

from tapereader.cli import convert, options
from tapereader.cli.output import begin, check_outputs
from tapereader.errors import InputError

app = options.group("Write simulated tables or raw feeds.")

Stocks = Annotated[int, typer.Option(metavar="N", help="How many stocks.")]
Days = Annotated[int, typer.Option(metavar="N", help="How many trading days.")]
Signal = Annotated[
    float,
    typer.Option(
        metavar="X", help="How much can be forecast; 0 for nothing, below 0 for the reverse."
    ),
]


def _chosen_days(flag: str, what: str) -> Any:
    return typer.Option(flag, metavar="N", help=f"On day N, from 0, {what}; repeatable.")


CrashDays = Annotated[
    list[int] | None, _chosen_days("--crash-day", "quotes are thin and wide, and moves large")
]
RebalanceDays = Annotated[
    list[int] | None, _chosen_days("--rebalance-day", "auctions are 4 to 400 times as large")
]
SplitDays = Annotated[
    list[int] | None, _chosen_days("--split-day", "one stock splits four for one")
]
HaltDays = Annotated[list[int] | None, _chosen_days("--halt-day", "one stock is halted for 200 s")]


@app.command()
def auction(
    out: options.Out,
    stocks: Stocks = 200,
    days: Days = 40,
    signal: Signal = 1.0,
    step: convert.Step = 10,
    last_second: convert.LastSecond = 540,
    crash_days: CrashDays = None,
    rebalance_days: RebalanceDays = None,
    split_days: SplitDays = None,
    halt_days: HaltDays = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    quiet: options.Quiet = False,
) -> None:
    """Write snapshots in Optiver's columns. The contest has 200 stocks and 481 days."""
    begin(threads, quiet)
    check_outputs([], out)
    from tapereader.market.spec import AuctionSpec
    from tapereader.simulate.auction import auction_days
    from tapereader.simulate.universe import UnusualDays
    from tapereader.tables import write_table

    spec = AuctionSpec(step=step, last_second=last_second)
    unusual = UnusualDays(crash_days or (), rebalance_days or (), split_days or (), halt_days or ())
    rows = write_table(auction_days(stocks, days, seed, signal, spec, unusual), out)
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
    shift: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND=FACTOR",
            help="Shift every stock's spread, sizes, trades, venues, queues or lives; repeatable.",
        ),
    ] = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    quiet: options.Quiet = False,
) -> None:
    """Write labelled, dated windows in CFM's columns. The contest has 24 stocks and 505 days."""
    begin(threads, quiet)
    check_outputs([], out)
    from tapereader.simulate.events import event_days
    from tapereader.tables import write_table

    frames = event_days(stocks, days, per_day, seed, length, first_day, _factors(shift or []))
    print(f"Wrote {write_table(frames, out) // length:,} simulated windows to {out}.")


@app.command()
def feed(
    out: Annotated[str, typer.Option("--out", metavar="DIR", help="The folder to write.")],
    format: Annotated[str, typer.Option(metavar="itch|dbn", help="The vendor's format.")] = "itch",
    stocks: Stocks = 24,
    days: Days = 5,
    events: Annotated[
        int, typer.Option(metavar="N", help="Order-book events for each stock and day.")
    ] = 5_000,
    signal: Signal = 1.0,
    step: Annotated[
        int, typer.Option(metavar="1|2|5|10", help="Seconds between the auction's new quotes.")
    ] = 10,
    halts: Annotated[int, typer.Option(metavar="N", help="Stocks halted in each auction.")] = 0,
    listed_elsewhere: Annotated[
        int, typer.Option(metavar="N", help="Stocks that Nasdaq does not list.")
    ] = 0,
    gap: Annotated[
        tuple[float, float] | None,
        typer.Option(
            metavar="FROM UNTIL", help="Lose the messages of these seconds of the auction."
        ),
    ] = None,
    gap_in: Annotated[
        str, typer.Option(metavar="both|quotes|imbalances", help="The channels that lose them.")
    ] = "both",
    seed: options.Seed = 0,
    threads: options.Threads = None,
    quiet: options.Quiet = False,
) -> None:
    """Write raw ITCH or DBN files, with closing imbalances and crosses."""
    begin(threads, quiet)
    from tapereader.simulate.feed import simulate_feed

    paths = simulate_feed(
        out,
        format,
        stocks,
        days,
        seed,
        events,
        signal,
        threads,
        step=step,
        halts=halts,
        listed_elsewhere=listed_elsewhere,
        gap=gap,
        gap_in=gap_in,
    )
    print(f"Wrote {len(paths):,} files of a simulated feed to {out}.")


def _factors(assignments: list[str]) -> dict[str, float]:
    factors: dict[str, float] = {}
    for assignment in assignments:
        kind, _, factor = assignment.partition("=")
        try:
            factors[kind] = factors.get(kind, 1) * float(factor)
        except ValueError:
            raise InputError(f'--shift "{assignment}" needs the form KIND=FACTOR.') from None
    return factors
