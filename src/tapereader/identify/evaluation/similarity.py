"""Which stocks trade alike, and how far each has drifted since training."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.identify.answers import groups_of
from tapereader.identify.classifier import StockClassifier
from tapereader.identify.evaluation import report_layout
from tapereader.identify.evaluation.profiles import data_record
from tapereader.identify.labels import numbered_stocks, places_among
from tapereader.identify.model import Model
from tapereader.io.tabular.ids import id_text, typed_ids
from tapereader.result import Result
from tapereader.runtime.resources import require_memory
from tapereader.tables import Windows, read_windows


class Centres:
    """Each group's mean embedding, gathered a block at a time."""

    def __init__(self, groups: int, model: Model) -> None:
        self.counts, self.squares = np.zeros(groups), np.zeros(groups)
        self.sums = np.zeros((groups, model.centres.shape[1]))

    def add(self, groups: np.ndarray, embeddings: np.ndarray) -> None:
        order = np.argsort(groups, kind="stable")
        present, starts, counts = np.unique(groups[order], return_index=True, return_counts=True)
        rows = embeddings[order].astype(np.float64)
        self.counts[present] += counts
        self.sums[present] += np.add.reduceat(rows, starts)
        self.squares[present] += np.add.reduceat(np.square(rows).sum(axis=1), starts)

    @property
    def means(self) -> np.ndarray:
        return self.sums / np.maximum(self.counts, 1)[:, None]

    @property
    def noise(self) -> np.ndarray:
        """The squared error to expect in each mean."""
        variance = self.squares / np.maximum(self.counts, 1) - np.square(self.means).sum(axis=1)
        return variance / np.maximum(self.counts - 1, 1)


@dataclass(frozen=True)
class Space:
    """Embeddings measured so that the typical distance between two trained stocks is 1."""

    model: Model

    @property
    def unit(self) -> float:
        return float(np.sqrt(2 * self.model.centres.var(axis=0, ddof=1).sum())) or 1.0

    def squared_distances(self, these: np.ndarray, those: np.ndarray) -> np.ndarray:
        squares = np.square(these).sum(axis=1)[:, None] + np.square(those).sum(axis=1)
        return (squares - 2 * these @ those.T).clip(min=0) / self.unit**2

    def stock_map(self, names: list[str], centres: Centres) -> pl.DataFrame:
        """Each stock on the two directions in which they differ most: now, and in training."""
        middle = centres.means.mean(axis=0)
        trained = places_among(self.model.stocks, pl.Series(names))
        before = self.model.centres[trained] - middle
        # Training's centres help to set the directions, so that one stock alone still has a map.
        points = np.vstack([centres.means - middle, before[trained >= 0], 0 * middle])
        axes = np.linalg.svd(points, full_matrices=False)[2][:2].T / self.unit
        axes *= np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])
        now, then = (centres.means - middle) @ axes, before @ axes
        then[trained < 0] = np.nan
        return pl.DataFrame(
            {"stock": typed_ids(names), "x": now[:, 0], "y": now[:, 1]}
            | {"trained_x": then[:, 0], "trained_y": then[:, 1]},
            nan_to_null=True,
        )


def similar_stocks(
    data: Any,
    classifier: StockClassifier,
    labels: Any = None,
    *,
    group_by: str | None = None,
    top: int = 3,
) -> Result:
    """Each stock's `top` nearest others in `data`, and its drift since `classifier` was trained.

    Distances are between mean embeddings, and 1 is the typical distance between two trained stocks.
    Windows are grouped by `group_by`, else by their labels, else by the stock that they are named.
    """
    classifier._require_fitted()
    if top < 1:
        raise InputError(f"top is {top}; it must be at least 1.")
    windows, model = read_windows(data, labels), classifier.model_
    names, groups, notes = _groups(windows, classifier, group_by)
    require_memory(40 * len(names) ** 2, f"Comparing {len(names):,} stocks")
    centres, space = Centres(len(names), model), Space(model)
    for positions, _, embeddings in model.outputs(windows, classifier.compute):
        centres.add(groups[positions], embeddings)
    alike, drift = _alike(names, centres, space, top), _drift(names, centres, space)
    return Result(
        layout=report_layout,
        kind="identify similar",
        headline=_headline(alike, drift),
        summary={"windows": len(windows), "similar": alike.to_dicts(), "drift": drift.to_dicts()},
        tables={"similar": alike, "drift": drift, "map": space.stock_map(names, centres)},
        shown=("similar", "drift") if len(alike) else ("drift",),
        notes=("A distance of 1 is the typical one between two trained stocks.", *notes),
        record=data_record(windows)
        | {"recipe": classifier.recipe, "trained_on": model.history.data},
    )


def _groups(
    windows: Windows, classifier: StockClassifier, group_by: str | None
) -> tuple[list[str], np.ndarray, list[str]]:
    notes = ["The data is simulated."] if windows.origin.simulated else []
    if group_by is not None:
        names, groups = groups_of(windows, group_by)
        return id_text(names).to_list(), groups, notes
    if "stock" not in windows.index.columns:
        windows = read_windows(windows, classifier.predict(windows))
        notes.append(
            "The windows have no labels, so they are grouped by the stock that the model names. "
            "That understates drift."
        )
    return *numbered_stocks(windows), notes


def _alike(names: list[str], centres: Centres, space: Space, top: int) -> pl.DataFrame:
    distances = np.sqrt(space.squared_distances(centres.means, centres.means))
    np.fill_diagonal(distances, np.inf)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, : min(top, len(names) - 1)]
    own, rank = np.indices(nearest.shape).reshape(2, -1)
    typed = typed_ids(names)
    return pl.DataFrame(
        {
            "stock": typed.gather(own),
            "rank": rank + 1,
            "neighbour": typed.gather(nearest.ravel()),
            "distance": distances[own, nearest.ravel()],
        }
    )


def _drift(names: list[str], centres: Centres, space: Space) -> pl.DataFrame:
    model = space.model
    squares = space.squared_distances(centres.means, model.centres)
    trained = places_among(model.stocks, pl.Series(names))
    # Two samples of one unchanged stock differ too, by this much on average.
    chance = (centres.noise + model.centre_noise[trained]) / space.unit**2
    drift = np.sqrt((squares[np.arange(len(names)), trained] - chance).clip(min=0))
    return pl.DataFrame(
        {
            "stock": typed_ids(names),
            "windows": centres.counts.astype(np.int64),
            "drift": np.where(trained < 0, np.nan, drift),
            "nearest_trained": typed_ids(model.stocks).gather(squares.argmin(axis=1)),
            "distance": np.sqrt(squares.min(axis=1)),
        },
        nan_to_null=True,
    )


def _headline(alike: pl.DataFrame, drift: pl.DataFrame) -> str:
    parts = []
    for pair in alike.sort("distance", maintain_order=True).head(1).to_dicts():
        parts.append(
            f"Stocks {pair['stock']} and {pair['neighbour']} trade most alike, at a distance of "
            f"{pair['distance']:.2f}."
        )
    for far in drift.drop_nulls("drift").top_k(1, by="drift").to_dicts():
        parts.append(
            f"Stock {far['stock']} has drifted most since training, by {far['drift']:.2f}."
            if round(far["drift"], 2)
            else "No stock has drifted measurably since training."
        )
    only = drift.row(0, named=True)
    return " ".join(parts) or f"{only['stock']} trades most like stock {only['nearest_trained']}."
