"""A model's forecasts for a whole table, a batch of days at a time."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import polars as pl

from tapereader.auction.features.table import Answer, each_batch
from tapereader.auction.forecasts import Forecasts
from tapereader.auction.model import AuctionModel, warn_of_unusual
from tapereader.auction.targets import target_labels
from tapereader.errors import InputError
from tapereader.io.files import PathLike
from tapereader.market.extras import NO_EXTRAS, Extras
from tapereader.market.index import Index
from tapereader.runtime.compute import Compute
from tapereader.tables import Snapshots, in_input_order, write_table

PlacedFrame = tuple[np.ndarray, pl.DataFrame]  # places in the input, and a frame about those rows


def forecast_frames(
    model: AuctionModel, table: Snapshots, compute: Compute, extras: Extras = NO_EXTRAS
) -> Iterator[pl.DataFrame]:
    """The key, the forecast's columns and the target's name, in the input's order."""
    target = model.task.target
    extras.check_targets({target.name: target.directional})
    work = partial(_labelled, extras=extras, index=model.space.index)
    return _in_order(model, work, table, compute)


def forecast_columns(
    model: AuctionModel, table: Snapshots, compute: Compute, extras: Extras, names: list[str]
) -> np.ndarray:
    """Only those columns of numbers."""
    frames = _in_order(model, partial(_numbers, extras=extras, names=names), table, compute)
    return np.concatenate([frame.to_numpy() for frame in frames])


def write_forecasts(
    model: AuctionModel,
    table: Snapshots,
    compute: Compute,
    path: PathLike,
    extras: Extras,
    submission: bool,
) -> int:
    if not submission:
        return write_table(forecast_frames(model, table, compute, extras), path)
    if extras != NO_EXTRAS:
        raise InputError(
            "a submission has no room for an interval, quantiles or a probability. Ask for one "
            "or the other."
        )
    return write_table(_in_order(model, _submitted, table, compute), path)


def map_forecasts(
    model: AuctionModel,
    work: Callable[[Forecasts], Answer],
    table: Snapshots,
    compute: Compute,
    label: str,
) -> Iterator[Answer]:
    """`work`'s answer for each batch of days, side by side on single threads."""
    running = model.seeing(table, compute).running_on(Compute(1, compute.device))
    has_warned = False
    for answer, warning in each_batch(compute, partial(_forecast, running, work), table, label):
        if warning and not has_warned:
            warn_of_unusual(warning)
            has_warned = True
        yield answer


def _in_order(
    model: AuctionModel,
    work: Callable[[Forecasts], PlacedFrame],
    table: Snapshots,
    compute: Compute,
) -> Iterator[pl.DataFrame]:
    model.check_table(table)
    return in_input_order(table, map_forecasts(model, work, table, compute, "Forecasting"))


def _forecast(
    model: AuctionModel, work: Callable[[Forecasts], Answer], batch: Snapshots
) -> tuple[Answer, str | None]:
    forecasts = model.forecasts(batch.block())
    return work(forecasts), forecasts.verdict.warning


def _labelled(forecasts: Forecasts, extras: Extras, index: Index) -> PlacedFrame:
    frame = forecasts.block.keys().hstack(forecasts.frame(extras))
    return forecasts.block.rows, frame.with_columns(**target_labels(forecasts.target, index))


def _numbers(forecasts: Forecasts, extras: Extras, names: list[str]) -> PlacedFrame:
    return forecasts.block.rows, pl.DataFrame(forecasts.numbers(extras)).select(names)


def _submitted(forecasts: Forecasts) -> PlacedFrame:
    keys = forecasts.block.keys()
    made = pl.concat_str("date_id", "seconds_in_bucket", "stock_id", separator="_")
    row_id = pl.coalesce("row_id", made) if "row_id" in keys else made
    return forecasts.block.rows, keys.select(row_id=row_id, target=forecasts.or_baseline())
