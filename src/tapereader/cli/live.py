"""`tapereader auction live` and `replay`: forecasts as a stream of JSON Lines."""

from __future__ import annotations

import json
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tapereader.cli import convert, options
from tapereader.cli.auction_options import Asked, Days, Own, RefitEvery, Sizes
from tapereader.cli.auction_plan import Planning
from tapereader.errors import InputError

if TYPE_CHECKING:
    from tapereader.live.session import Models
    from tapereader.runtime.compute import Compute

_AS_TRAINED = "By default, as in training."

ModelFolders = Annotated[
    list[str],
    typer.Option("--model", metavar="DIR", help="The model folder. Repeat it to serve several."),
]


@dataclass(frozen=True)
class Session(Planning, Asked, Own):
    """How a live session runs."""

    state: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Keep the session here, to continue after a kill."),
    ] = None
    refit_every: RefitEvery = None
    sizes: Sizes = "dollars"

    @property
    def params(self) -> dict[str, Any]:
        """The keywords of `LiveSession`."""
        own = {"refit_every": self.refit_every, "state": self.state, "sizes": self.sizes}
        planning = {"orders": self.orders, "max_share": self.max_share, "risk": self.risk}
        return own | planning | vars(self.extras)

    def served(self, paths: list[str], compute: Compute) -> Models:
        """The models as their folders have them now: one, or several by name."""
        from tapereader.auction.serving import ServedModel

        served = {name: ServedModel(model, compute) for name, model in self.models(paths).items()}
        return served if len(served) > 1 else next(iter(served.values()))


@dataclass(frozen=True)
class FeedOptions(options.Shared):
    """How an exchange's feed becomes snapshots. The fields are keywords of `forecast_feed`."""

    symbols: Annotated[
        str | None, typer.Option(metavar="A,B|FILE", help=f"The feed's symbols. {_AS_TRAINED}")
    ] = None
    index: Annotated[
        str | None, typer.Option(metavar="FILE|SYMBOL|none", help=f"The index. {_AS_TRAINED}")
    ] = None
    delay: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help=f"The delay of each snapshot. {_AS_TRAINED}"),
    ] = None
    date: convert.Date = None
    save_days: Annotated[
        str | None, typer.Option(metavar="DIR", help="Save each of the feed's days here.")
    ] = None
    replace: convert.Replace = False

    def check(self, has_feed: bool) -> None:
        if self.replace and not self.save_days:
            raise InputError("--replace needs --save-days.")
        if not has_feed and self != FeedOptions():
            raise InputError("--symbols, --index, --delay, --date and --save-days need --feed.")


@options.command
def live(
    models: ModelFolders,
    *,
    chosen: Session,
    feed: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Replay ITCH or DBN in place of standard input."),
    ] = None,
    from_feed: FeedOptions,
    running: options.OnDevice,
) -> None:
    """Forecast each instant as it arrives, reading and writing JSON Lines."""
    from_feed.check(has_feed=bool(feed))
    params = chosen.params
    from tapereader.live.json_lines import answer_of, serve
    from tapereader.live.session import LiveSession
    from tapereader.runtime.progress import log

    with LiveSession(chosen.served(models, running.compute), **params) as session:
        session.warm_up()
        if not feed:
            log.info("Ready.")
            serve(session, sys.stdin.buffer, sys.stdout)
            return
        from tapereader.live.feed.forecasts import forecast_feed

        for _ in forecast_feed(session, feed, **vars(from_feed)):
            print(json.dumps(answer_of(session), default=str), flush=True)


@options.command
def replay(
    data: options.Data,
    *,
    targets: Annotated[
        bool, typer.Option(help="After each day, send its targets if DATA has them.")
    ] = True,
    days: Days,
    running: options.Local,
) -> None:
    """Print a table as the lines that `live` reads."""
    from tapereader.live import json_lines

    for line in json_lines.replay(days.read(data, also=None), targets):
        print(line, flush=True)
