"""`tapereader simulate feed`: raw files of a simulated exchange."""

from typing import Annotated

import typer

from tapereader.cli import options, output


def simulate_feed_command(
    out: Annotated[str, typer.Option("--out", metavar="DIR", help="The folder to write.")],
    format: Annotated[str, typer.Option(metavar="itch|dbn", help="The vendor's format.")] = "itch",
    stocks: Annotated[int, typer.Option(metavar="N", help="How many stocks.")] = 24,
    days: Annotated[int, typer.Option(metavar="N", help="How many trading days.")] = 5,
    events: Annotated[
        int, typer.Option(metavar="N", help="Order-book events for each stock and day.")
    ] = 5_000,
    signal: Annotated[
        float, typer.Option(metavar="X", help="How much the auction foretells; 0 for nothing.")
    ] = 1.0,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    quiet: options.Quiet = False,
) -> None:
    """Raw ITCH or DBN files, closing imbalances included."""
    output.begin(threads, quiet)
    from tapereader.simulate.feed import simulate_feed

    paths = simulate_feed(out, format, stocks, days, seed, events, signal, threads)
    print(f"Wrote {len(paths):,} files of a simulated feed to {out}.")
