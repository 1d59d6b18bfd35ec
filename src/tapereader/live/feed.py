"""From a raw feed to live forecasts, with the numbers that converting and then predicting give."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from tapereader.feeds.convert.conversion import Day
from tapereader.feeds.convert.folder import Folder
from tapereader.feeds.convert.tasks import AuctionTask
from tapereader.io import files, outputs
from tapereader.io.tabular.chunks import as_paths
from tapereader.live import feed_days
from tapereader.live.session import LiveSession
from tapereader.market.index import read_index
from tapereader.market.symbols import Symbols, read_universe
from tapereader.tables.snapshots import KEY


def forecast_feed(
    session: LiveSession,
    source: Any,
    *,
    symbols: Symbols = None,
    index: Any = None,
    save_days: files.PathLike | None = None,
    delay: float = 1.0,
    date: Day = None,
) -> Iterator[pl.DataFrame]:
    """Yield each instant's forecasts as soon as the feed's clock passes its cut.

    `source` is ITCH or Databento files, or any iterable of Databento's records, such as its live
    client. A frame holds the key, `forecast`, `opening_wap`, `incomplete` and `stale`. After each
    close, the day's targets are revealed to the session and the day is saved in `save_days`.
    The other arguments are as in `convert_auction`.
    """
    task = AuctionTask(read_universe(symbols), read_index(index), float(delay))
    if task.universe:
        task.index.check_size(len(task.universe.symbols), "the list of symbols")
    steps = feed_days.follow(task, source, date)
    folder = None
    if save_days is not None:
        outputs.refuse_overwrite(save_days, as_paths(source))
        folder = Folder.at(save_days, task)
        folder.claim()
    return _forecasts(session, steps, folder)


def _forecasts(
    session: LiveSession, steps: Iterator[pl.DataFrame | feed_days.ClosedDay], folder: Folder | None
) -> Iterator[pl.DataFrame]:
    for step in steps:
        if isinstance(step, pl.DataFrame):
            forecast = pl.Series("forecast", session.update(step))
            incomplete = step["incomplete"] | pl.Series(session.incomplete)
            yield pl.DataFrame(
                [*step[list(KEY)], forecast, step["opening_wap"], incomplete, step["stale"]]
            )
            continue
        name = str(step.day)
        if folder:
            folder.check_options(name)
        # A feed that broke off does not replace a day that is already there.
        if folder and not folder.loss(name, step.stats):
            folder.write(name, [step.table.to_arrow()], step.origin, step.stats, sources={})
        session.reveal(step.table.select(*KEY, "target"))
