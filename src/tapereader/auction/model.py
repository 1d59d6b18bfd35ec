"""Everything that a forecaster has learnt, and how that turns features into forecasts."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tapereader.auction.features.space import FeatureSpace
from tapereader.auction.index_recovery import present_stocks
from tapereader.auction.intervals import Bands
from tapereader.auction.learners.forest import Forest
from tapereader.auction.learners.trees import Trees, View
from tapereader.auction.recipes import RECIPES
from tapereader.errors import DataWarning
from tapereader.io.model_folder import StoredModel
from tapereader.io.stored_values import require, restored
from tapereader.io.tabular.dates import Calendar
from tapereader.runtime.compute import Compute
from tapereader.runtime.progress import log
from tapereader.settings import resolve
from tapereader.tables import Origin, SnapshotBlock, Snapshots

if TYPE_CHECKING:
    from tapereader.auction.learners.networks import Networks

# Forecasts are centred only at instants that hold at least this much of the index.
_NEARLY_WHOLE = 0.9
_PLAIN = ("tree_share", "days", "stocks", "rows", "version")
_BETWEEN = "\n--- next model ---\n"


@dataclass(frozen=True)
class Fitted:
    """Never changed in place, so a live session can swap one for another in one step."""

    space: FeatureSpace
    trees: tuple[Trees, ...]
    networks: Networks | None
    bands: Bands
    tree_share: float
    days: tuple[int, ...]
    calendar: Calendar
    stocks: tuple[str, ...]
    rows: int
    origin: Origin
    version: int = 1

    def forecast(
        self, block: SnapshotBlock, features: np.ndarray, recalled: dict[str, Any] | None = None
    ) -> np.ndarray:
        """`recalled` carries the networks' state of each stock between live instants."""
        forecasts = sum((trees.predict(features) for trees in self.trees), np.zeros(len(block)))
        if self.networks:
            forecasts += self.networks.predict(block, features, recalled)
        return _finished(self.space, block, forecasts)

    def check_table(self, table: Snapshots) -> None:
        stocks = table.stocks.cast(str).to_list()
        # Only if some are unknown is it worth a pass to see which are on the days chosen.
        known = set(stocks) <= set(self.stocks)
        self.warn_of_strangers(table.name, stocks if known else present_stocks(table), table.origin)

    def warn_of_strangers(self, source: str, stocks: Iterable[str], origin: Origin) -> None:
        """Say where data is of another kind, or of other stocks, than this was trained on."""
        self.origin.warn_if_other(origin)
        given = set(stocks)
        strangers = given - set(self.stocks)
        if strangers == given:
            warnings.warn(
                f"THE MODEL KNOWS NONE OF THE {len(given)} STOCKS in {source}. It was trained on "
                f"ids such as {self.stocks[0]}, and these are such as {min(given)}.",
                DataWarning,
                stacklevel=4,
            )
        elif strangers:
            log.info(
                "note: the model has not seen %d of the %d stocks.", len(strangers), len(given)
            )

    def running_on(self, compute: Compute) -> Fitted:
        return replace(self, networks=self.networks.running_on(compute)) if self.networks else self

    def to_stored(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        files = {"bands.txt": self.bands.forest.text.encode()}
        for number, trees in enumerate(self.trees):
            files[f"trees-{number}.txt"] = _BETWEEN.join(
                it.text for _, it in trees.forests
            ).encode()
        if self.networks:
            files["networks.safetensors"] = self.networks.to_bytes()
        metadata = {
            "settings": asdict(self.space.recipe),
            "features": self.space.to_dict(),
            "trees": [
                {"anchor": it.view.anchor, "weights": [weight for weight, _ in it.forests]}
                for it in self.trees
            ],
            "bands": {"quantiles": self.bands.quantiles.tolist(), "days": self.bands.days},
            "calendar": self.calendar.style,
            "origin": self.origin.to_dict(),
            **{name: getattr(self, name) for name in _PLAIN},
        }
        return metadata, files

    @classmethod
    def from_stored(cls, stored: StoredModel, function: Callable | None) -> Fitted:
        about, files = stored.metadata, stored.files
        recipe = resolve(RECIPES, about["recipe"], about["settings"])
        space = FeatureSpace.from_dict(about["features"], recipe, function, stored.path)
        networks = None
        if recipe.networks:
            from tapereader.auction.learners.networks import Networks

            networks = Networks.from_bytes(files["networks.safetensors"], space)
        bands = Bands(
            Forest(files["bands.txt"].decode()),
            np.array(restored(list[float], about["bands"]["quantiles"])),
            restored(int, about["bands"]["days"]),
        )
        fitted = cls(
            space=space,
            trees=tuple(
                _stored_trees(entry, files[f"trees-{number}.txt"], space)
                for number, entry in enumerate(about["trees"])
            ),
            networks=networks,
            bands=bands,
            tree_share=restored(float, about["tree_share"]),
            days=tuple(restored(list[int], about["days"])),
            calendar=restored(Calendar, {"style": about["calendar"]}),
            stocks=tuple(restored(list[str], about["stocks"])),
            rows=restored(int, about["rows"]),
            origin=restored(Origin, about["origin"]),
            version=restored(int, about["version"]),
        )
        require(bands.forest.features == len(space.names), "the bands do not match the features")
        require(fitted.trees and fitted.stocks, "it has no trees or no stocks")
        require(min(fitted.tree_share, fitted.rows, fitted.version) > 0, "a size is not above zero")
        require(max(map(abs, fitted.days)) < 2**31, "a day is out of range")
        # Which fails for a date that cannot be.
        fitted.calendar.text(min(fitted.days)), fitted.calendar.text(max(fitted.days))
        return fitted


def _stored_trees(entry: dict[str, Any], text: bytes, space: FeatureSpace) -> Trees:
    view = View.of(space, None if entry["anchor"] is None else space.names[entry["anchor"]])
    forests = [Forest(part) for part in text.decode().split(_BETWEEN)]
    is_matched = all(forest.features == len(view.sources) for forest in forests)
    require(is_matched, "the trees do not match the features")
    return Trees(view, tuple(zip(restored(list[float], entry["weights"]), forests, strict=True)))


def _finished(space: FeatureSpace, block: SnapshotBlock, forecasts: np.ndarray) -> np.ndarray:
    """Centred on the index and clipped, as the recipe asks."""
    recipe, index = space.recipe, space.index
    if recipe.centre and index.whole:
        present = np.bincount(block.instant, block.per_stock(index.weights, 0.0))
        whole = (present >= _NEARLY_WHOLE * index.usual_share)[block.instant]
        centre = np.nan_to_num(block.instant_mean(forecasts, index.of_rows(block)))
        forecasts = forecasts - np.where(whole, centre, 0.0)
    return forecasts.clip(-recipe.clip, recipe.clip) if recipe.clip else forecasts
