"""Everything that a forecaster has learnt, and how that turns features into forecasts."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, cast

import msgspec
import numpy as np

from tapereader.auction.features.space import FeatureSpace
from tapereader.auction.index_recovery import present_stocks
from tapereader.auction.intervals import Intervals
from tapereader.auction.learners.forest import Forest
from tapereader.auction.learners.learner import DayState, Learner
from tapereader.auction.learners.registry import learners_of
from tapereader.auction.learners.trees import TreeLearner
from tapereader.auction.recipes import RECIPES, AuctionRecipe
from tapereader.auction.task import Task
from tapereader.errors import DataWarning, InputError
from tapereader.io.files import PathLike
from tapereader.io.model_folder import StoredModel, write_model
from tapereader.io.stored_values import require, restored
from tapereader.io.tabular.dates import Calendar
from tapereader.market.target import AnyTarget
from tapereader.runtime.compute import Compute
from tapereader.runtime.progress import log
from tapereader.settings import resolve
from tapereader.tables import Origin, SnapshotBlock, Snapshots

KIND = "auction"
# Forecasts are centred only at instants that hold at least this much of the index.
_NEARLY_WHOLE = 0.9
_PLAIN = ("seed", "days", "stocks", "rows", "version")


@dataclass(frozen=True)
class AuctionModel:
    """Never changed in place, so a live session can swap one for another in one step.

    `stored` is the folder's content, for a model that was loaded and has not learnt since.
    """

    recipe_name: str
    seed: int
    task: Task
    learners: tuple[Learner, ...]
    intervals: Intervals
    days: tuple[int, ...]
    calendar: Calendar
    stocks: tuple[str, ...]
    rows: int
    origin: Origin
    version: int = 1
    stored: StoredModel | None = field(default=None, repr=False)

    @property
    def recipe(self) -> AuctionRecipe:
        return self.task.recipe

    @property
    def space(self) -> FeatureSpace:
        return self.task.space

    @property
    def trees(self) -> TreeLearner:
        return cast(TreeLearner, self.learners[0])

    def forecast(
        self, block: SnapshotBlock, features: np.ndarray, states: Sequence[DayState] | None = None
    ) -> np.ndarray:
        """On the outcomes' scale. `states` carries memory from one live instant to the next."""
        labels = np.zeros(len(block))
        for number, learner in enumerate(self.learners):
            labels += learner.predict(block, features, states[number] if states else None)
        return self.task.target.forecasts(block, self._centred_and_clipped(block, labels))

    def answers(
        self,
        block: SnapshotBlock,
        features: np.ndarray,
        forecasts: np.ndarray,
        coverage: float | None = None,
    ) -> dict[str, np.ndarray]:
        """The columns that users get: forecast, low and high if asked, and the target's own."""
        target, columns = self.task.target, {"forecast": forecasts}
        if coverage is not None:
            half_width = self.half_width(block, features, coverage)
            columns |= {"low": forecasts - half_width, "high": forecasts + half_width}
        shown = {name: target.shown(values) for name, values in columns.items()}
        return shown | target.extra_columns(block, forecasts)

    def half_width(self, block: SnapshotBlock, features: np.ndarray, coverage: float) -> np.ndarray:
        """How far each row's prediction interval reaches on either side of its forecast."""
        return abs(self.task.target.scale) * self.intervals.half_width(features, coverage)

    def running_on(self, compute: Compute) -> AuctionModel:
        return replace(self, learners=tuple(it.running_on(compute) for it in self.learners))

    def unseen_days(self, table: Snapshots) -> Snapshots:
        if table.calendar.dated != self.calendar.dated:
            kinds = ("day numbers", "dates") if table.calendar.dated else ("dates", "day numbers")
            raise InputError(
                f"the model was trained on {kinds[0]} and {table.name} has {kinds[1]}, so the "
                "days that it has seen cannot be told."
            )
        if not len(new := np.setdiff1d(table.days, self.days)):
            raise InputError(f"the model has already trained on every day of {table.name}.")
        if seen := len(table.days) - len(new):
            log.info("note: left out %d days that the model has already trained on.", seen)
        return table.on_days(new)

    def check_table(self, table: Snapshots) -> None:
        stocks = table.stocks.cast(str).to_list()
        # Only if some are unknown is it worth a pass to see which are on the days chosen.
        known = set(stocks) <= set(self.stocks)
        self.check_stocks(table.name, stocks if known else present_stocks(table), table.origin)

    def check_stocks(self, source: str, stocks: Iterable[str], origin: Origin) -> None:
        """Say where data is of another kind, or of other stocks, than this was trained on."""
        self.origin.warn_if_other(origin)
        given = set(stocks)
        unknown = given - set(self.stocks)
        if unknown == given:
            warnings.warn(
                f"THE MODEL KNOWS NONE OF THE {len(given)} STOCKS in {source}. It was trained on "
                f"ids such as {self.stocks[0]}, and these are such as {min(given)}.",
                DataWarning,
                stacklevel=4,
            )
        elif unknown:
            log.info("note: the model has not seen %d of the %d stocks.", len(unknown), len(given))

    def save(self, path: PathLike) -> None:
        stored = self.to_stored()
        write_model(path, KIND, stored.metadata, stored.files)

    def to_stored(self) -> StoredModel:
        files = {"bands.txt": self.intervals.forest.text.encode()}
        metadata = {
            "recipe": self.recipe_name,
            "settings": asdict(self.task.recipe),
            "target": msgspec.to_builtins(self.task.target),
            "features": self.space.to_dict(),
            "bands": {"quantiles": self.intervals.quantiles.tolist(), "days": self.intervals.days},
            "calendar": self.calendar.style,
            "origin": self.origin.to_dict(),
            **{name: getattr(self, name) for name in _PLAIN},
        }
        for learner in self.learners:
            entries, own_files = learner.to_stored()
            metadata, files = metadata | entries, files | own_files
        return StoredModel(KIND, metadata, files)

    @classmethod
    def from_stored(cls, stored: StoredModel, function: Callable[..., Any] | None) -> AuctionModel:
        about = stored.metadata
        recipe = resolve(RECIPES, about["recipe"], about["settings"])
        space = FeatureSpace.from_dict(about["features"], recipe.feature_set, function, stored.path)
        task = Task(recipe, space, restored(AnyTarget, about.get("target", {"kind": "wap"})))
        intervals = Intervals(
            Forest(stored.files["bands.txt"].decode()),
            np.array(restored(list[float], about["bands"]["quantiles"])),
            restored(int, about["bands"]["days"]),
        )
        model = cls(
            recipe_name=about["recipe"],
            seed=restored(int, about["seed"]),
            task=task,
            learners=tuple(kind.from_stored(stored, task) for kind in learners_of(recipe)),
            intervals=intervals,
            days=tuple(restored(list[int], about["days"])),
            calendar=restored(Calendar, {"style": about["calendar"]}),
            stocks=tuple(restored(list[str], about["stocks"])),
            rows=restored(int, about["rows"]),
            origin=restored(Origin, about["origin"]),
            version=restored(int, about["version"]),
            stored=stored,
        )
        require(intervals.forest.features == len(space.names), "the intervals miss the features")
        require(model.stocks and min(model.rows, model.version) > 0, "a size is not above zero")
        require(max(map(abs, model.days)) < 2**31, "a day is out of range")
        # Which fails for a date that cannot be.
        model.calendar.text(min(model.days)), model.calendar.text(max(model.days))
        return model

    def _centred_and_clipped(self, block: SnapshotBlock, labels: np.ndarray) -> np.ndarray:
        recipe, index, target = self.task.recipe, self.space.index, self.task.target
        if recipe.centre and target.relative and index.whole:
            present = np.bincount(block.instant, index.listed(block))
            whole = (present >= _NEARLY_WHOLE * index.usual_share)[block.instant]
            centre = np.nan_to_num(block.instant_mean(labels, index.of_rows(block)))
            labels = labels - np.where(whole, centre, 0.0)
        if recipe.clip and target.directional:
            return labels.clip(-recipe.clip, recipe.clip)
        return labels
