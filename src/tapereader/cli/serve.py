"""`tapereader auction serve`: a live session over HTTP and WebSockets, with a screen."""

import gc
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from tapereader.cli import options
from tapereader.cli.live import FeedOptions, ModelFolders, Session
from tapereader.cli.shutdown import graceful_stops
from tapereader.errors import InputError

_EXTRA = ("starlette", "uvicorn", "httptools", "websockets", "prometheus_client")
_DEMO_SPEED = 5  # a close in two minutes


def serve(
    models: ModelFolders,
    *,
    feed: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Replay ITCH or DBN in place of posted rows."),
    ] = None,
    speed: Annotated[
        float | None, typer.Option(metavar="N", help="Replay N times as fast as the market ran.")
    ] = None,
    databento: Annotated[
        str | None,
        typer.Option(metavar="DATASET", help="Read Databento's live feed, such as XNAS.ITCH."),
    ] = None,
    record: Annotated[
        str | None, typer.Option(metavar="DIR", help="Keep the forecasts that were served here.")
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The address to listen on.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="The port. 0 takes any free one.")
    ] = 8000,
    chosen: Session,
    from_feed: FeedOptions,
    running: options.OnDevice,
) -> None:
    """Serve forecasts over HTTP and WebSockets, and on a screen."""
    require_extra(*(["databento"] if databento else []))
    from_feed.check(has_feed=bool(feed or databento))
    from tapereader.io.model_folder import MANIFEST
    from tapereader.io.outputs import refuse_overwrite
    from tapereader.serve.access import Tokens
    from tapereader.serve.service import Service
    from tapereader.serve.settings import Settings

    others = [
        *models,
        *(feed or ()),
        *chosen.files,
        chosen.orders,
        chosen.state,
        from_feed.save_days,
    ]
    refuse_overwrite(record, others)
    manifests = [f"{folder.rstrip('/')}/{MANIFEST}" for folder in models]
    settings = Settings(
        host=host,
        port=port,
        files=feed or (),
        speed=speed,
        dataset=databento,
        feed_options=vars(from_feed),
        record=record,
        model_files=[*manifests, *filter(None, [chosen.daily, chosen.aliases])],
        orders=chosen.orders,
    )
    tokens = Tokens.from_environment()
    load_models = partial(chosen.served, models, running.compute)
    service = Service(load_models, chosen.params, settings, tokens)

    def announce() -> None:
        # Or each full collection of garbage would go through every library, inside a forecast.
        gc.freeze()
        if tokens.is_made:
            print(f"Token: {tokens.program}")
        print(f"Screen: {service.screen_address}", flush=True)

    graceful_stops.append(service.stop)
    try:
        service.run(announce)
    finally:
        graceful_stops.clear()


def serve_demo(folder: Path, port: int, running: options.OnDevice) -> None:
    """Replay the closes of March, which the demo's models have not learnt, with its orders."""
    print(f"\nReplaying simulated closes at {_DEMO_SPEED} times their speed. Ctrl-C stops it.")
    serve(
        [str(folder / name) for name in ("close_price", "close_size", "mid")],
        feed=sorted(map(str, folder.glob("raw/*2024-03-*"))),
        speed=_DEMO_SPEED,
        port=port,
        chosen=Session(orders=str(folder / "orders.csv")),
        from_feed=FeedOptions(),
        running=running,
    )


def require_extra(*more: str) -> None:
    missing = [name for name in (*_EXTRA, *more) if not find_spec(name)]
    if missing:
        raise InputError(f'the service needs {missing[0]}. In a clone, run: pip install ".[serve]"')
