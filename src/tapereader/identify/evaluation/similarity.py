"""Which stocks trade alike, and how far each has drifted since training."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tapereader.errors import InputError
from tapereader.identify.evaluation.results import finished
from tapereader.identify.labels import numbered_stocks, places_among
from tapereader.identify.model import Model
from tapereader.identify.predictions import groups_of, predicted_stocks
from tapereader.identify.profile import Measurements
from tapereader.io.tabular.ids import id_text, typed_ids
from tapereader.result import Result
from tapereader.runtime.compute import Compute
from tapereader.runtime.resources import require_memory
from tapereader.tables import Data, Windows, read_windows

if TYPE_CHECKING:
    from tapereader.identify.classifier import StockClassifier

# A mean of fewer windows is mostly noise, so such a group has no drift and makes no headline.
FEWEST_WINDOWS = 10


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


def _typical_distance(model: Model) -> float:
    """Between two trained stocks. It is the unit of every distance here."""
    return float(np.sqrt(2 * model.centres.var(axis=0, ddof=1).sum())) or 1.0


def _squared_distances(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    squares = np.square(these).sum(axis=1)[:, None] + np.square(those).sum(axis=1)
    return (squares - 2 * these @ those.T).clip(min=0)


def stock_map(model: Model, names: list[str], centres: Centres) -> pl.DataFrame:
    """Each stock on the two directions in which they differ most: now, and in training."""
    middle = centres.means.mean(axis=0)
    trained = places_among(model.stocks, pl.Series(names))
    now, before = centres.means - middle, model.centres[trained] - middle
    # Training's centres help to set the directions, so that one stock alone still has a map.
    points = np.vstack([now, before[trained >= 0], 0 * middle])
    axes = np.linalg.svd(points, full_matrices=False)[2][:2].T / _typical_distance(model)
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])
    before[trained < 0] = np.nan
    columns = ["x", "y", "trained_x", "trained_y"]
    places = pl.DataFrame(np.hstack([now @ axes, before @ axes]), columns, orient="row")
    return places.fill_nan(None).insert_column(0, typed_ids(names).alias("stock"))


def similar_stocks(
    data: Data | Windows,
    classifier: StockClassifier,
    labels: Data | ArrayLike | None = None,
    *,
    group_by: str | None = None,
    top: int = 3,
) -> Result:
    """Which stocks trade alike, and how far each has drifted since training.

    Distances are between mean embeddings, and 1 is the typical distance between two trained stocks.

    Args:
        data: The windows.
        classifier: A fitted `StockClassifier`.
        labels: Each window's stock, as `read_windows` takes it. None uses a `stock` column. Without
            either, each window counts as its predicted stock.
        group_by: A column to group the windows by, in place of their stock.
        top: How many nearest neighbours to list for each stock.
    """
    windows = read_windows(data, labels)
    return compare_stocks(classifier._model, windows, classifier._here, group_by, top)


def compare_stocks(
    model: Model, windows: Windows, compute: Compute, group_by: str | None, top: int
) -> Result:
    if top < 1:
        raise InputError(f"top is {top}; it must be at least 1.")
    notes = ["A distance of 1 is the typical one between two trained stocks."]
    if group_by is None and "stock" not in windows.index.columns:
        windows = read_windows(windows, predicted_stocks(model, windows, compute))
        notes.append("Without labels, windows are grouped by prediction. That understates drift.")
    if group_by is None:
        names, groups = numbered_stocks(windows)
    else:
        values, groups = groups_of(windows, group_by)
        names = id_text(values).to_list()
    require_memory(40 * len(names) ** 2, f"Comparing {len(names):,} stocks")
    centres = Centres(len(names), model)
    for positions, _, embeddings in model.measured_outputs(
        Measurements(windows, model.units), compute
    ):
        centres.add(groups[positions], embeddings)
    alike, drift = _alike(model, names, centres, top), _drift(model, names, centres)
    result = Result(
        kind="identify similar",
        headline=_headline(alike, drift),
        summary={"windows": len(windows), "similar": alike.to_dicts(), "drift": drift.to_dicts()},
        tables={"similar": alike, "drift": drift, "map": stock_map(model, names, centres)},
        shown=("similar", "drift") if len(alike) else ("drift",),
        notes=tuple(notes),
        record={"recipe": model.recipe_name, "trained_on": model.history.data},
    )
    return finished(result, windows)


def _alike(model: Model, names: list[str], centres: Centres, top: int) -> pl.DataFrame:
    distances = np.sqrt(_squared_distances(centres.means, centres.means)) / _typical_distance(model)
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


def _drift(model: Model, names: list[str], centres: Centres) -> pl.DataFrame:
    unit = _typical_distance(model)
    squares = _squared_distances(centres.means, model.centres) / unit**2
    trained = places_among(model.stocks, pl.Series(names))
    # Two samples of one unchanged stock differ too, by this much on average.
    chance = (centres.noise + model.centre_noise[trained]) / unit**2
    drift = np.sqrt((squares[np.arange(len(names)), trained] - chance).clip(min=0))
    return pl.DataFrame(
        {
            "stock": typed_ids(names),
            "windows": centres.counts.astype(np.int64),
            "drift": np.where((trained < 0) | (centres.counts < FEWEST_WINDOWS), np.nan, drift),
            "nearest_trained": typed_ids(model.stocks).gather(squares.argmin(axis=1)),
            "distance": np.sqrt(squares.min(axis=1)),
        },
        nan_to_null=True,
    )


def _headline(alike: pl.DataFrame, drift: pl.DataFrame) -> str:
    parts = []
    sound = drift.filter(pl.col("windows") >= FEWEST_WINDOWS)
    if sound.is_empty():
        return f"No stock has the {FEWEST_WINDOWS} windows that a sound comparison needs."
    alike = alike.filter(
        pl.col(it).is_in(sound["stock"].implode()) for it in ("stock", "neighbour")
    )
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
    only = sound.row(0, named=True)
    return " ".join(parts) or f"{only['stock']} trades most like stock {only['nearest_trained']}."
