"""The auction forecaster as a scikit-learn estimator: fit, predict, refit, save, and go live."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin, clone

from tapereader.auction import prediction, training, updating
from tapereader.auction.candidates.candidate import Candidate, ModelCandidate, RecipeCandidate
from tapereader.auction.evaluation.explanation import describe, explain
from tapereader.auction.evaluation.folds import gain_of
from tapereader.auction.features.formulas import Formula
from tapereader.auction.features.own.daily import DailyLike
from tapereader.auction.learners.own_estimator import Regressor
from tapereader.auction.model import AuctionModel
from tapereader.auction.monitoring.nightly import run_night
from tapereader.auction.monitoring.status import status_of
from tapereader.auction.monitoring.track_record import TrackRecord
from tapereader.auction.retraining import plan_of
from tapereader.auction.serving import ServedModel
from tapereader.auction.targets import labelled
from tapereader.auction.training import TrainingPlan
from tapereader.auction.transformer import AuctionEstimator
from tapereader.errors import InputError
from tapereader.io.files import PathLike
from tapereader.io.model_folder import StoredModel
from tapereader.io.tabular.chunks import stacked
from tapereader.io.versions import kept_versions
from tapereader.live.session import LiveSession
from tapereader.market.aliases import AliasesLike
from tapereader.market.extras import NO_EXTRAS, Extras, Quantiles
from tapereader.market.index import IndexLike
from tapereader.result import Result
from tapereader.tables import Data, Day, Frame, Snapshots, read_snapshots, row_for_row
from tapereader.tables.salvage import salvaged


class AuctionForecaster(RegressorMixin, AuctionEstimator):
    """Forecasts each stock's next move in the closing auction, or its closing price or size.

    It is a scikit-learn regressor whose `X` is a table of snapshots.

    Args:
        recipe: The named set of settings: "default", "ensemble" or "published".
        settings: A dict of changes to the recipe's settings, such as `{"trees": 200}`.
        seed: The random seed of training.
        threads: The most cores to use. None uses every core that the process may.
        device: Where PyTorch networks run: "auto", "cpu", "cuda" or "mps". "auto" takes CUDA if
            there is one.
        cluster: A Dask scheduler's address, or a `distributed.Client`, to share the work with.
            With None, the work stays on this machine.
        index: The index weights, as a file, a frame or a dict, or "none" for raw returns. None
            takes them from a `weight` column, or else recovers them from the targets.
        columns: Names of your own numeric columns in the table, to use as further features.
            Naming any of the daily table's leaves out its others.
        function: Your function that takes one day's rows and returns new feature columns.
        formulas: A dict of feature names and formulas, which you build with `column` and `earlier`.
        daily: A file or frame of each stock's daily or fixed values, to use as further features.
        aliases: A file or frame of ticker changes, with the columns `old`, `new` and `date`.
        target: What to forecast: "wap", "mid", "close_price", "close_size" or the name of a column.
            "wap" and "mid" are moves against the index, in basis points.
        horizon: How many seconds ahead a "wap" or "mid" move is measured. None means 60.
        estimator: A scikit-learn regressor to train in place of the recipe's trees and networks.
        sizes: The unit of the sizes in the rows that it is given: "dollars" or "shares".
        checks: What to do about sizes in another unit than in training, and about a column that
            copies a later row: "refuse" or "warn".

    >>> import tapereader as tr
    >>> table = tr.read_snapshots(tr.simulate_auction(stocks=10, days=6))
    >>> model = AuctionForecaster().fit(table.between(0, 4))
    >>> model.predict(table.between(5, 5)).shape
    (550,)
    """

    model_: AuctionModel

    def __init__(
        self,
        recipe: str = "default",
        settings: dict[str, Any] | None = None,
        seed: int = 0,
        threads: int | None = None,
        device: str = "auto",
        cluster: Any = None,
        index: IndexLike | None = None,
        columns: Sequence[str] = (),
        function: Callable[..., Any] | None = None,
        target: str = "wap",
        horizon: int | None = None,
        estimator: Regressor | None = None,
        formulas: Mapping[str, Formula] | None = None,
        daily: DailyLike | None = None,
        aliases: AliasesLike | None = None,
        sizes: str = "dollars",
        checks: str = "refuse",
    ) -> None:
        own = (index, columns, function, formulas, daily, aliases, sizes)
        super().__init__(recipe, settings, seed, threads, device, cluster, *own)
        self.target = target
        self.horizon = horizon
        self.estimator = estimator
        self.checks = checks

    def fit(self, X: Data | Snapshots, y: ArrayLike | None = None) -> Self:
        """Train on `X`. Outcomes come from `y`, or else from the table's columns or prices."""
        plan = self._plan
        table = labelled(self._in_dollars(X, plan.columns_read), y, plan.target, plan.columns_read)
        if y is not None:
            plan = replace(plan, target="target")
        self.model_ = training.fit(plan, table, self.compute)
        return self

    def update(self, new_days: Data | Snapshots, y: ArrayLike | None = None) -> Self:
        """Learn the days that are new, and warn once of any that is unusable or absent.

        Given the earlier days too, it trains anew whenever enough is new. Otherwise it refits on
        the new days, which is quicker.
        """
        with salvaged(new_days if y is None else self._labelled(new_days, y), self._read) as data:
            night = run_night(self._model, data, self.compute)
        calendar = self.model_.record.calendar
        if not (night.has_learnt or night.named):
            raise updating.nothing_learnt(data.name, night.unusable, calendar)
        updating.warn_of_skipped(night.named, calendar)
        self.model_ = night.after
        return self

    def extend(self, daily: DailyLike | None = None, aliases: AliasesLike | None = None) -> Self:
        """Add newer rows to the model's daily table, or ticker changes. Nothing is learnt."""
        self.model_ = self._model.extended(daily, aliases)
        own = self.model_.space.own
        return self.set_params(
            daily=own.daily, aliases=own.aliases if own.aliases.changes else None
        )

    def predict(self, X: Data | Snapshots) -> np.ndarray:
        """A forecast for each row, in the rows' order."""
        return self._columns(X, NO_EXTRAS, ["forecast"])[:, 0]

    def predict_interval(self, X: Data | Snapshots, interval: float = 0.8) -> np.ndarray:
        """Each row's prediction interval, as low and high, for that share of outcomes."""
        return self._columns(X, Extras(interval), ["low", "high"])

    def predict_frame(
        self,
        X: Data | Snapshots,
        interval: float | None = None,
        quantiles: Quantiles = None,
        probability: bool = False,
    ) -> Frame:
        """A frame of the key columns, `forecast`, each row's `quality`, and `target_name`.

        Args:
            X: The snapshots.
            interval: Add `low` and `high`, a prediction interval for this share of outcomes.
            quantiles: Add a column for each of these, such as `q10` for 0.1.
            probability: Add `p_up`, the chance that the move is above zero.
        """
        table, extras = self._read(X), Extras.of(interval, quantiles, probability)
        frames = prediction.forecast_frames(self._model, table, self.compute, extras)
        return row_for_row(table, stacked(list(frames)))

    def write_forecasts(
        self,
        X: Data | Snapshots,
        path: PathLike,
        interval: float | None = None,
        submission: bool = False,
        quantiles: Quantiles = None,
        probability: bool = False,
    ) -> int:
        """Write what `predict_frame` gives to a file, a few days at a time, and count the rows.

        With `submission`, the file has only the contest's `row_id` and `target`.
        """
        table, extras = self._read(X), Extras.of(interval, quantiles, probability)
        return prediction.write_forecasts(
            self._model, table, self.compute, path, extras, submission
        )

    def score(self, X: Data | Snapshots, y: ArrayLike | None = None) -> float:
        """The gain, 1 − MAE / the baseline's MAE, on the days of `X` that it did not train on."""
        return gain_of(self._model, self._labelled(X, y), self.compute)

    def explain(
        self,
        data: Data | Snapshots | None = None,
        *,
        stock: str | int | None = None,
        day: Day | None = None,
        second: int | None = None,
    ) -> Result:
        """Which features matter: overall, or for the row given by `stock`, `day` and `second`."""
        table = None if data is None else self._read(data)
        return explain(self._model.running_on(self.compute), table, stock, day, second)

    def describe(self, name: PathLike = "the model") -> Result:
        """A `Result` that says what this model was trained on. Its headline calls it `name`."""
        return describe(self._model, name)

    def status(self) -> Result:
        """A `Result` with each day's scores from before `update` learnt it, and any decay."""
        model, versions = self._model, []
        if model.revision:
            with suppress(InputError):  # the folder that it came from may be gone
                versions = kept_versions(
                    model.stored.path if model.stored else model.revision.folder
                )
        return status_of(TrackRecord.of(model), "The model", versions)

    def live(
        self, refit_every: int | None = None, state: PathLike | None = None, **options: Any
    ) -> LiveSession:
        """A session that forecasts one instant at a time. See `LiveSession` for the options."""
        return LiveSession(self, refit_every, state, **options)

    def as_served(self) -> ServedModel:
        return ServedModel(self._model, self.compute, self.sizes)

    def save(self, path: PathLike) -> None:
        """Write the model to the folder `path`.

        Saving back to the folder that the model was loaded from is refused if that folder has been
        updated in the meantime.
        """
        self.model_ = self._model.save(path)

    def unseen_days(self, data: Data | Snapshots) -> Snapshots:
        """`data` without the days that this model has trained on."""
        return self._model.unseen_days(read_snapshots(data, None, self.sizes))

    def as_candidate(self) -> Candidate:
        if hasattr(self, "model_"):
            return ModelCandidate(self._model, compute=self.compute)
        return RecipeCandidate(self._plan, compute=self.compute)

    @classmethod
    def from_stored(
        cls, stored: StoredModel, function: Callable[..., Any] | None, estimator: Regressor | None
    ) -> Self:
        model = AuctionModel.from_stored(stored, function, estimator)
        plan = plan_of(model)
        forecaster = cls(
            plan.recipe_name,
            plan.settings,
            plan.seed,
            index=plan.index,
            columns=plan.columns,
            function=function,
            target=plan.target,
            horizon=plan.horizon,
            estimator=estimator,
            formulas=plan.formulas,
        )
        forecaster.model_ = model
        return forecaster.extend()

    @property
    def identity(self) -> dict[str, str | int]:
        """The recipe and the seed that the model was fitted with."""
        return {"recipe": self._model.recipe_name, "seed": self._model.seed}

    @property
    def estimator_(self) -> Regressor | None:
        """The fitted copy of `estimator`. `save` leaves it out, so keep it yourself for `load`."""
        return self.model_.estimator

    @property
    def feature_names_(self) -> list[str]:
        """The names of the features that the model reads, in order."""
        return self.model_.space.names

    @property
    def index_weights_(self) -> dict[str, float]:
        """The latest index weights, as a dict by stock."""
        return dict(self.model_.space.index.latest)

    @property
    def index_source_(self) -> str:
        """Where the weights came from: "file", "column", "regression", "equal" or "none"."""
        return self.model_.space.index.source

    @property
    def version_(self) -> int:
        """1 after `fit`, and one more after each `update`."""
        return self.model_.version

    @property
    def _model(self) -> AuctionModel:
        self._require_fitted()
        return self.model_.checking(self.checks)

    @property
    def _plan(self) -> TrainingPlan:
        return replace(
            super()._plan,
            target=self.target,
            horizon=self.horizon,
            estimator=self.estimator,
            checks=self.checks,
        )

    def __sklearn_clone__(self) -> Self:
        # A search sets `estimator__alpha` on each clone, so they must not share one estimator.
        return super().__sklearn_clone__().set_params(estimator=clone(self.estimator, safe=False))

    def _labelled(self, data: Data | Snapshots, y: ArrayLike | None) -> Snapshots:
        columns = self._model.columns_read
        return labelled(self._in_dollars(data, columns), y, self._model.task.target.name, columns)

    def _in_dollars(self, data: Data | Snapshots, columns: list[str] | None) -> Data | Snapshots:
        return data if self.sizes == "dollars" else read_snapshots(data, columns, self.sizes)

    def _read(self, data: Data | Snapshots) -> Snapshots:
        return read_snapshots(data, self._model.columns_read, self.sizes)

    def _columns(self, data: Data | Snapshots, extras: Extras, names: list[str]) -> np.ndarray:
        table = self._read(data)
        return prediction.forecast_columns(self._model, table, self.compute, extras, names)
