"""A model's forecasts for a whole table, a batch of days at a time."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import polars as pl

from tapereader.auction.features.table import Answer, each_batch
from tapereader.auction.model import AuctionModel
from tapereader.auction.targets import target_labels
from tapereader.errors import InputError
from tapereader.io.files import PathLike
from tapereader.runtime.compute import Compute
from tapereader.tables import Snapshots, in_input_order, write_table
from tapereader.validation.uncertainty import check_interval


def forecast_frames(
    model: AuctionModel,
    table: Snapshots,
    compute: Compute,
    interval: float | None = None,
    keys: bool = True,
) -> Iterator[pl.DataFrame]:
    """The key, forecast, and low and high if asked, in the input's order."""
    check_interval(interval)
    model.check_table(table)
    work = partial(_forecast_batch, interval=interval, keys=keys)
    return in_input_order(table, map_days(model, work, table, compute, "Forecasting"))


def write_forecasts(
    model: AuctionModel,
    table: Snapshots,
    compute: Compute,
    path: PathLike,
    interval: float | None,
    submission: bool,
) -> int:
    if submission and interval is not None:
        raise InputError("a submission has no room for an interval. Ask for one or the other.")
    frames = forecast_frames(model, table, compute, interval)
    if submission:
        return write_table(map(_as_submission, frames), path)
    # Without these columns, `evaluate --forecasts` would take the file for forecasts of wap.
    labels = target_labels(model.task.target)
    return write_table((frame.with_columns(**labels) for frame in frames), path)


def map_days(
    model: AuctionModel,
    work: Callable[[AuctionModel, Snapshots], Answer],
    table: Snapshots,
    compute: Compute,
    label: str,
) -> Iterator[Answer]:
    """`work`'s answer for each batch of days, side by side on single threads."""
    running = model.seeing(table, compute).running_on(Compute(1, compute.device))
    return each_batch(compute, partial(work, running), table, label)


def _forecast_batch(
    model: AuctionModel, batch: Snapshots, interval: float | None, keys: bool
) -> tuple[np.ndarray, pl.DataFrame]:
    block = batch.block()
    features = model.features(block)
    answers = model.answers(block, features, model.forecast(block, features), interval)
    frame = pl.DataFrame(answers, nan_to_null=True)
    return block.rows, block.keys().hstack(frame) if keys else frame


def _as_submission(forecasts: pl.DataFrame) -> pl.DataFrame:
    made = pl.concat_str("date_id", "seconds_in_bucket", "stock_id", separator="_")
    row_id = pl.coalesce("row_id", made) if "row_id" in forecasts else made
    return forecasts.select(row_id=row_id, target="forecast")
