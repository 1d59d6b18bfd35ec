"""The tree of commands."""

from typing import Annotated

import typer

from tapereader.cli import (
    auction,
    auction_nightly,
    auction_plan,
    auction_scoring,
    convert,
    demo,
    identify,
    live,
    serve,
    simulate,
)
from tapereader.cli.options import command, group
from tapereader.version import __version__

app = group("Machine learning on exchange order flow.")
app.command()(demo.demo)
app.add_typer(simulate.app, name="simulate")
app.add_typer(convert.app, name="convert")
app.add_typer(auction.app, name="auction")
auction.app.command()(auction_scoring.evaluate)
auction.app.command()(auction_scoring.backtest)
auction.app.command()(auction_plan.plan)
auction.app.command()(auction_scoring.explain)
auction.app.command()(auction_nightly.update)
auction.app.command()(auction_nightly.status)
auction.app.command()(auction_nightly.rollback)
auction.app.command()(live.live)
auction.app.command()(live.replay)
auction.app.command()(command(serve.serve))
app.add_typer(identify.app, name="identify")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"tapereader {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass
