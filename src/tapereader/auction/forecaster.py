"""The auction forecaster: fit, predict, refit, save, and go live."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from tapereader.auction.features.table import AuctionEstimator, each_portion
from tapereader.auction.intervals import check_interval
from tapereader.auction.model import Fitted
from tapereader.auction.recipes import day_folds, recipe_named
from tapereader.errors import InputError
from tapereader.io import model_folder
from tapereader.io.files import PathLike
from tapereader.io.stored_values import restored
from tapereader.io.tabular.chunks import as_paths, stacked
from tapereader.io.tabular.frames import to_polars
from tapereader.result import Result
from tapereader.runtime.progress import log
from tapereader.tables import Snapshots, read_snapshots, write_table

if TYPE_CHECKING:
    from tapereader.live.session import LiveSession

_WEIGHTS = {
    "file": "the index weights given",
    "column": "index weights from the weight column",
    "regression": "index weights recovered by regression",
    "equal": "equal index weights",
}


class AuctionForecaster(AuctionEstimator):
    """Forecasts each stock's next 60 s against the index, in basis points.

    `recipe` is "default", "ensemble" or "published", and `settings` changes its values.

    >>> import tapereader as tr
    >>> table = tr.read_snapshots(tr.simulate_auction(stocks=10, days=6))
    >>> model = AuctionForecaster().fit(table.between(0, 4))
    >>> model.predict(table.between(5, 5)).shape
    (550,)
    """

    fitted_: Fitted

    def fit(self, X: Any, y: Any = None) -> AuctionForecaster:
        """Learn from the table's targets, from `y`, or else from the targets that wap implies."""
        from tapereader.auction import training

        recipe = recipe_named(self.recipe, self.settings)
        table = read_snapshots(X if y is None else _with_targets(X, y))
        # Refuse too few days before any work.
        day_folds(recipe, table.days)
        self.fitted_ = training.fit(table, self._fit_space(table), self.seed, self.compute)
        return self

    def update(self, new_days: Any) -> AuctionForecaster:
        """Also learn from newly revealed days, at a small part of the cost of `fit`."""
        from tapereader.auction import training

        table = self.unseen_days(new_days)
        self.fitted_ = training.update(self.fitted_, table, self.seed, self.compute)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """A forecast for each row, in the rows' order."""
        return self._columns(X, None)[:, 0]

    def predict_interval(self, X: Any, interval: float = 0.8) -> np.ndarray:
        """For each row, the low and high ends of a band that holds that share of targets."""
        return self._columns(X, interval)[:, 1:]

    def predict_frame(self, X: Any, interval: float | None = None) -> Any:
        """The key, row_id if given, forecast, and low and high if asked, in X's kind of frame."""
        table = read_snapshots(X)
        return table.kind.convert(stacked(list(self._frames(table, interval, keys=True))))

    def write_forecasts(
        self, X: Any, path: PathLike, interval: float | None = None, submission: bool = False
    ) -> int:
        """Stream `predict_frame` to a file, or the contest's two columns. Returns the rows."""
        if submission and interval is not None:
            raise InputError("a submission has no room for an interval. Ask for one or the other.")
        frames = self._frames(read_snapshots(X), interval, keys=True)
        return write_table(map(_as_submission, frames) if submission else frames, path)

    def score(self, X: Any, y: Any = None) -> float:
        """The gain over a zero forecast, 1 − MAE / its MAE, on the days not trained on."""
        table = self.unseen_days(X if y is None else _with_targets(X, y))
        fitted, error, move = self.fitted_.running_on(self.compute), 0.0, 0.0
        for block in table.blocks():
            targets = fitted.space.index.targets(block)
            error += np.nansum(np.abs(targets - fitted.forecast(block, fitted.space.matrix(block))))
            move += np.nansum(np.abs(targets))
        if not move:
            raise InputError(f"{table.name} has no targets to score.")
        return float(1 - error / move)

    def explain(self, data: Any = None, **row: Any) -> Result:
        """Which features matter: overall, or for the row given by `stock`, `day` and `second`."""
        from tapereader.auction.evaluation.explanation import explain

        self._require_fitted()
        return explain(self.fitted_, self.recipe, data, **row)

    def describe(self, name: PathLike = "the model") -> Result:
        """What this model was trained on."""
        self._require_fitted()
        fitted = self.fitted_
        first, last = (fitted.calendar.text(day) for day in (fitted.days[0], fitted.days[-1]))
        summary = {
            **self.identity,
            "model_version": fitted.version,
            "rows": fitted.rows,
            "stocks": len(fitted.stocks),
            "days": len(fitted.days),
            "first_day": first,
            "last_day": last,
            "features": len(self.feature_names_),
            "trees": sum(map(len, fitted.trees)),
            "index": self.index_source_,
            "whole_index": fitted.space.index.whole,
            "simulated": fitted.origin.simulated,
        }
        headline = (
            f"{name} is version {fitted.version} of recipe {self.recipe}: {summary['trees']:,} "
            f"trees, trained on {fitted.rows:,} {'simulated ' * fitted.origin.simulated}rows of "
            f"{len(fitted.stocks):,} stocks, days {first} to {last}, with "
            f"{_WEIGHTS[self.index_source_]}."
        )
        return Result("auction model", headline, summary)

    def live(self, **options: Any) -> LiveSession:
        """A session that forecasts one instant at a time. See `LiveSession` for the options."""
        from tapereader.live.session import LiveSession

        self._require_fitted()
        return LiveSession(self.fitted_, self.seed, self.compute, **options)

    def save(self, path: PathLike) -> None:
        self._require_fitted()
        metadata, files = self.fitted_.to_stored()
        model_folder.write_model(path, "auction", self.identity | metadata, files)

    @classmethod
    def from_stored(
        cls, stored: model_folder.StoredModel, function: Callable | None
    ) -> AuctionForecaster:
        fitted, name = Fitted.from_stored(stored, function), stored.metadata["recipe"]
        usual, used = asdict(recipe_named(name)), asdict(fitted.space.recipe)
        settings = {key: value for key, value in used.items() if value != usual[key]}
        index = fitted.space.index
        model = cls(name, settings or None, restored(int, stored.metadata["seed"]))
        model.set_params(columns=fitted.space.columns, function=function)
        model.index = index.weights if index.source == "file" else None
        model.fitted_ = fitted
        return model

    def unseen_days(self, data: Any) -> Snapshots:
        """`data` without the days that this model has trained on."""
        self._require_fitted()
        table = read_snapshots(data)
        if table.calendar.dated != self.fitted_.calendar.dated:
            kinds = ("day numbers", "dates") if table.calendar.dated else ("dates", "day numbers")
            raise InputError(
                f"the model was trained on {kinds[0]} and {table.name} has {kinds[1]}, so the "
                "days that it has seen cannot be told."
            )
        if not len(new := np.setdiff1d(table.days, self.fitted_.days)):
            raise InputError(f"the model has already trained on every day of {table.name}.")
        if seen := len(table.days) - len(new):
            log.info("note: left out %d days that the model has already trained on.", seen)
        return table.on_days(new)

    @property
    def identity(self) -> dict[str, Any]:
        """What a model folder records beside all that was learnt."""
        return {"recipe": self.recipe, "seed": self.seed}

    @property
    def feature_names_(self) -> list[str]:
        return self.fitted_.space.names

    @property
    def index_weights_(self) -> dict[str, float]:
        return self.fitted_.space.index.weights

    @property
    def index_source_(self) -> str:
        return self.fitted_.space.index.source

    @property
    def version_(self) -> int:
        """1 after `fit`, and one more after each `update`."""
        return self.fitted_.version

    def _columns(self, data: Any, interval: float | None) -> np.ndarray:
        frames = self._frames(read_snapshots(data), interval, keys=False)
        return np.concatenate([frame.to_numpy() for frame in frames])

    def _frames(
        self, table: Snapshots, interval: float | None, keys: bool
    ) -> Iterator[pl.DataFrame]:
        self._require_fitted()
        check_interval(interval)
        fitted = self.fitted_.running_on(self.compute)
        fitted.check_table(table)
        work = partial(_forecast_portion, fitted, interval, keys)
        # Networks bring their own threads.
        mapper = self.compute.map_jobs if fitted.networks else self.compute.map
        return table.in_input_order(each_portion(mapper, work, table, "Forecasting"))


def _forecast_portion(
    fitted: Fitted, interval: float | None, keys: bool, portion: Snapshots
) -> tuple[np.ndarray, pl.DataFrame]:
    block = portion.block()
    features = fitted.space.matrix(block)
    columns = {"forecast": fitted.forecast(block, features)}
    if interval is not None:
        reach = fitted.bands.reach(features, interval)
        columns |= {"low": columns["forecast"] - reach, "high": columns["forecast"] + reach}
    frame = pl.DataFrame(columns)
    return block.rows, block.keys().hstack(frame) if keys else frame


def _as_submission(forecasts: pl.DataFrame) -> pl.DataFrame:
    made = pl.concat_str("date_id", "seconds_in_bucket", "stock_id", separator="_")
    row_id = pl.coalesce("row_id", made) if "row_id" in forecasts else made
    return forecasts.select(row_id=row_id, target="forecast")


def _with_targets(data: Any, targets: Any) -> pl.DataFrame:
    stored = isinstance(data, Snapshots) or as_paths(data)
    rows = to_polars(read_snapshots(data).to_frame() if stored else data)
    if len(values := np.asarray(targets).ravel()) != len(rows):
        raise InputError(f"there are {len(values)} targets for {len(rows)} rows.")
    return rows.with_columns(
        target=pl.Series(values.tolist() if values.dtype == object else values, strict=False)
    )
