"""Which stocks trade alike, and how far each has drifted since training."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tapereader.errors import InputError
from tapereader.identify.evaluation import noise
from tapereader.identify.evaluation.results import finished, listed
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


def _typical_distance(model: Model) -> float:
    """Between two trained stocks. It is the unit of every distance here."""
    return float(np.sqrt(2 * model.centres.var(axis=0, ddof=1).sum())) or 1.0


def _squared_distances(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    squares = np.square(these).sum(axis=1)[:, None] + np.square(those).sum(axis=1)
    return (squares - 2 * these @ those.T).clip(min=0)


def stock_map(model: Model, names: list[str], centres: np.ndarray) -> pl.DataFrame:
    """Each stock on the two directions in which they differ most: now, and in training."""
    middle = centres.mean(axis=0)
    trained = places_among(model.stocks, pl.Series(names))
    now, before = centres - middle, model.centres[trained] - middle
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
        distinct, groups = groups_of(windows, group_by)
        names = id_text(distinct).to_list()
    width = model.centres.shape[1]
    size = len(names) * (40 * len(names) + 40 * noise.STRETCHES * width)
    require_memory(size, f"Comparing {len(names):,} stocks")
    measured, stretches = Measurements(windows, model.units), noise.stretches_of(windows, groups)
    sums = noise.StretchSums(len(names), width + 1)
    for positions, _, embeddings in model.measured_outputs(measured, compute):
        squares = np.square(embeddings, dtype=np.float64).sum(axis=1)
        sums.add(groups[positions], stretches[positions], np.column_stack([embeddings, squares]))
    means, counts = sums.means(), sums.windows
    centres = means[..., :-1]
    # The squared error to expect in each centre.
    errors = (means[0, :, -1] - np.square(centres[0]).sum(axis=1)) / np.maximum(counts - 1, 1)
    alike, closest = _alike(model, names, centres, counts, top)
    drift, farthest = _drift(model, names, centres, counts, errors)
    summaries = noise.group_means(groups, stretches, measured.summaries)
    values = noise.values_table(names, counts, summaries, measured.columns)
    if group_by is not None:
        notes.append("To give each group a different stock, use `predict --group-by --match`.")
    tables = {"similar": alike, "drift": drift, "values": values}
    result = Result(
        kind="identify similar",
        headline=" ".join(filter(None, [closest, farthest])) or _plain_headline(drift),
        summary={"windows": len(windows)}
        | {name: rows.to_dicts() for name, rows in tables.items()},
        tables=tables | {"map": stock_map(model, names, centres[0])},
        shown=("similar", "drift") if len(alike) else ("drift",),
        notes=tuple(notes),
        record={"recipe": model.recipe_name, "trained_on": model.history.data},
    )
    return finished(result, windows)


def _alike(
    model: Model, names: list[str], centres: np.ndarray, counts: np.ndarray, top: int
) -> tuple[pl.DataFrame, str | None]:
    """Each stock's nearest neighbours, and a sentence on the closest pair."""
    squares, typed = _squared_distances(centres[0], centres[0]), typed_ids(names)

    def nearest(among: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pairs of a stock and a neighbour, and estimates of their distances."""
        apart = squares[np.ix_(among, among)] + np.diag(np.full(len(among), np.inf))
        ranked = among[np.argsort(apart, axis=1, kind="stable")[:, : min(count, len(among) - 1)]]
        lengths = np.empty((len(centres), *ranked.shape))
        for rank, neighbours in enumerate(ranked.T):
            lengths[..., rank] = np.linalg.norm(centres[:, among] - centres[:, neighbours], axis=2)
        distances = lengths.reshape(len(centres), ranked.size) / _typical_distance(model)
        return among.repeat(ranked.shape[1]), ranked.ravel(), distances

    own, other, distances = nearest(np.arange(len(names)), top)
    columns = noise.with_interval("distance", distances, least=0)
    is_noisy = np.minimum(counts[own], counts[other]) < noise.FEWEST_WINDOWS
    for end in ("distance_low", "distance_high"):
        columns[end] = np.where(is_noisy, np.nan, columns[end])
    ranks = np.arange(len(own)) - np.searchsorted(own, own) + 1
    pairs = {"stock": typed.gather(own), "rank": ranks, "neighbour": typed.gather(other)}
    table = pl.DataFrame(pairs | columns, nan_to_null=True)
    sound = np.flatnonzero(counts >= FEWEST_WINDOWS)
    if len(sound) < 2:
        return table, None
    # The two closest pairs are both among each stock's two nearest neighbours.
    own, other, distances = nearest(sound, 2)
    ends, once = np.unique(np.sort([own, other], axis=0), axis=1, return_index=True)
    leaders = noise.leaders(-distances[:, once])
    first, second = (names[stock] for stock in ends[:, leaders[0]])
    distance = f"{distances[0, once[leaders[0]]]:.2f}"
    if len(leaders) == 1:
        return table, f"Stocks {first} and {second} trade most alike, at a distance of {distance}."
    tied = listed([f"{names[one]} with {names[two]}" for one, two in ends.T[leaders]])
    return table, f"The closest pairs, from {distance} apart, are too close to rank: {tied}."


def _drift(
    model: Model, names: list[str], centres: np.ndarray, counts: np.ndarray, errors: np.ndarray
) -> tuple[pl.DataFrame, str | None]:
    """Each stock's distance from itself in training, and a sentence on the largest."""
    unit = _typical_distance(model)
    to_all = _squared_distances(centres[0], model.centres) / unit**2
    trained = places_among(model.stocks, pl.Series(names))
    # Two samples of one unchanged stock differ too, by this much on average.
    chance = errors + model.centre_noise[trained]
    squares = (np.square(centres - model.centres[trained]).sum(axis=2) - chance) / unit**2
    is_sound = (trained >= 0) & (counts >= FEWEST_WINDOWS)
    drifts = {
        name: np.where(is_sound, np.sqrt(square.clip(min=0)), np.nan)
        for name, square in noise.with_interval("drift", squares).items()
    }
    columns = {
        "stock": typed_ids(names),
        "windows": counts,
        **drifts,
        "nearest_trained": typed_ids(model.stocks).gather(to_all.argmin(axis=1)),
        "distance": np.sqrt(to_all.min(axis=1)),
    }
    table, sound = pl.DataFrame(columns, nan_to_null=True), np.flatnonzero(is_sound)
    if not len(sound):
        return table, None
    if not (noise.interval(squares[:, sound], tries=len(sound))[0] > 0).any():
        return table, "No stock has drifted measurably since training."
    leaders = sound[noise.leaders(squares[:, sound])]
    who, most = listed([names[stock] for stock in leaders]), f"{drifts['drift'][leaders[0]]:.2f}"
    if len(leaders) == 1:
        return table, f"Stock {who} has drifted most since training, by {most}."
    return table, f"The largest drifts since training, up to {most}, are too close to rank: {who}."


def _plain_headline(drift: pl.DataFrame) -> str:
    sound = drift.filter(pl.col("windows") >= FEWEST_WINDOWS)
    if sound.is_empty():
        return f"No stock has the {FEWEST_WINDOWS} windows that a sound comparison needs."
    only = sound.row(0, named=True)
    return f"{only['stock']} trades most like stock {only['nearest_trained']}."
