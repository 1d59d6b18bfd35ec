"""A table's index: given, stated in a column, or recovered from the targets by regression."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from tapereader.errors import DataWarning, InputError
from tapereader.io.tabular.chunks import data_name
from tapereader.io.tabular.ids import id_text
from tapereader.market.aliases import Aliases
from tapereader.market.index import Index, IndexLike, read_index
from tapereader.market.target import WapMove
from tapereader.runtime.progress import log
from tapereader.tables import Data, Frame, SnapshotBlock, Snapshots, day_batches, read_snapshots

MOST_REGRESSED = 6_000
# A whole index's weighted targets average zero. Allow this share of what chance would leave.
_WHOLE_WITHIN = 0.2
_ENOUGH_INSTANTS_A_STOCK = 25
_OFF_CENTRE = 0.3  # of a typical move. Weights are found as well if this errs toward an offset.
_WILDEST = 60  # times the median target; one wilder row would decide a least-squares fit


class Unrecoverable(InputError):
    """The table's targets do not determine its index weights."""


def find_index(
    table: Snapshots,
    given: IndexLike | None = None,
    learns: bool = True,
    aliases: Aliases | None = None,
) -> Index:
    """Weights from `given`, else a weight column, else the regression, else equal weights.

    Unless it `learns`, there is no regression, and a row without a weight gets no later day's.
    """
    index = _given_index(given, table)
    stated = _latest_stated(table) if index.is_equal and "weight" in table.columns else {}
    if stated:
        index = Index.fixed(stated if learns else dict.fromkeys(stated, 0.0), "column")
    elif index.is_equal and learns:
        try:
            index = Index.fixed(regressed_weights(table), "regression")
        except Unrecoverable as reason:
            log.info("note: %s Using equal weights.", reason)
    if not index.weights:
        stocks = present_stocks(table)
        index = Index.fixed(dict.fromkeys(stocks, 1 / len(stocks)), index.source)
    index = aliases.in_index(index) if aliases else index
    index.warn_of_absent(id_text(table.stocks).to_list(), table.days, table.name)
    latest = table.on_days(table.days[-5:]).block()
    share = np.median(np.bincount(latest.instant, index.listed(latest)))
    whole = index.source == "regression" or _is_whole(index, latest)
    return replace(index, whole=whole, usual_share=float(share))


def index_weights(data: Data | Snapshots) -> Frame:
    """Each stock's index weight, recovered from the targets: a frame of stock_id and weight."""
    table = read_snapshots(data)
    weights = regressed_weights(table)
    stocks = pl.Series("stock_id", list(weights)).cast(table.stocks.dtype)
    return table.kind.convert(pl.DataFrame([stocks, pl.Series("weight", list(weights.values()))]))


def regressed_weights(table: Snapshots) -> dict[str, float]:
    """Least squares for: at every instant, Σ weight × target = 0, with Σ weight = 1."""

    def refuse(cause: str) -> Unrecoverable:
        return Unrecoverable(f"The index weights cannot be recovered from {table.name}: {cause}.")

    if "target" not in table.columns:
        raise refuse("it has no targets")
    width = len(table.stocks)
    if width > MOST_REGRESSED:
        raise refuse(f"it has more than {MOST_REGRESSED:,} stocks")
    offset = _rough_offset(day_batches(table)[0].block())
    products, instants = _products(table, np.zeros(width), offset)
    appeared = products.diagonal() > 0
    stocks = int(appeared.sum())
    if instants <= stocks or stocks < 2:
        raise refuse(
            f"{stocks} stocks need more instants than that with targets; it has {instants}"
        )
    weights = _solved(products)
    # Fitting as many weights as there are stocks shrinks the remainder by this much on its own.
    left = weights @ products @ weights * instants / (instants - stocks)
    by_chance = weights**2 @ products.diagonal()
    if left > _WHOLE_WITHIN**2 * by_chance or weights[weights < 0].sum() < -0.02:
        raise refuse(
            f"no weighted mean of the targets of its {stocks} stocks stays near zero, so they are "
            "only part of the index"
        )
    weights = _solved(_products(table, weights, offset)[0])[appeared]
    # Rounded, so that the last digits, which vary with the machine, cannot change a model.
    weights = (np.maximum(weights, 0) / np.maximum(weights, 0).sum()).round(8)
    return dict(zip(id_text(table.stocks).filter(appeared), weights.tolist(), strict=True))


def _rough_offset(block: SnapshotBlock) -> float:
    """What the targets lie around, such as the 1 of a gross return, if that is clearly not zero."""
    targets = block.numbers("target")
    targets = targets[~np.isnan(targets)]
    if not len(targets):
        return 0.0
    middle = float(np.median(targets))
    return middle if abs(middle) > _OFF_CENTRE * np.median(np.abs(targets - middle)) else 0.0


def _given_index(given: IndexLike | None, table: Snapshots) -> Index:
    """With each date's weights scaled to sum to 1."""
    stocks = set(id_text(table.stocks))
    index, name = read_index(given, stocks), data_name(given)
    if not (index.is_fixed or date.min in index.weights or table.calendar.dated):
        raise InputError(f"{name} has weights by date, and {table.name} has day numbers.")
    weighted = {stock for own in index.weights.values() for stock in stocks if own.get(stock)}
    if index.weights and not weighted:
        raise InputError(f"{name} gives no weight to any stock of {table.name}.")
    if index.weights and len(weighted) < len(stocks) / 2:
        warnings.warn(
            f"the index gives weight to only {len(weighted)} of the {len(stocks)} stocks of "
            f"{table.name}, so its features rest on those alone.",
            DataWarning,
            stacklevel=2,
        )
    return replace(index, weights={day: _shares(own) for day, own in index.weights.items()})


def _shares(weights: Mapping[str, float]) -> dict[str, float]:
    values = np.array(list(weights.values()))
    return dict(zip(weights, (values / values.sum()).tolist(), strict=True))


def present_stocks(table: Snapshots) -> list[str]:
    """The stocks on these days. `table.stocks` may also list those of days left out."""
    present = np.zeros(len(table.stocks), bool)
    for block in table.blocks():
        present[block.stock] = True
        if present.all():
            break
    return id_text(table.stocks).filter(present).to_list()


def _products(table: Snapshots, rough: np.ndarray, offset: float) -> tuple[np.ndarray, int]:
    """The normal equations, from the latest days and any earlier ones that bring another stock.

    With members absent, an instant's equation holds only roughly. Once `rough` weights are
    known, instants count for less as more of the index is absent.
    """
    width = len(table.stocks)
    products, instants = np.zeros((width, width)), 0
    for batch in reversed(day_batches(table)):
        enough, unseen = instants >= _ENOUGH_INSTANTS_A_STOCK * width, products.diagonal() == 0
        if enough and not unseen.any():
            break
        targets = _full_instants(batch.block(), offset)
        if offset:
            # The offset is known only roughly, and drops out between two instants.
            targets = np.diff(targets, axis=0)
        if not enough or targets[:, unseen].any():
            absent = ~targets.astype(bool) @ np.abs(rough)
            targets /= (1 + 300 * absent)[:, None]
            products += targets.T @ targets
            instants += len(targets)
    return products, instants


def _solved(products: np.ndarray) -> np.ndarray:
    appeared = products.diagonal() > 0
    ridge = np.eye(len(products)) * 1e-12 * products.trace() / len(products)
    weights = np.linalg.solve(products + ridge, appeared.astype(float))
    return weights / weights.sum()


def _full_instants(block: SnapshotBlock, offset: float) -> np.ndarray:
    """Targets by instant and stock, absent ones zero, without instants that are thin or wild."""
    edges, targets = block.instant_edges, block.numbers("target") - offset
    grid = np.zeros((len(edges) - 1, len(block.stocks)))
    grid[block.instant, block.stock] = np.nan_to_num(targets)
    counts = np.add.reduceat(~np.isnan(targets), edges[:-1], dtype=np.int64)
    _, day = np.unique(block.day[edges[:-1]], return_inverse=True)
    usual = np.array([np.median(counts[day == number]) for number in range(day.max() + 1)])
    sizes = np.abs(grid)
    is_tame = sizes.max(axis=1) < _WILDEST * np.median(sizes[sizes > 0] if sizes.any() else 1)
    return grid[(counts >= usual[day]) & (counts > 0) & is_tame]


def _latest_stated(table: Snapshots) -> dict[str, float]:
    latest = np.full(len(table.stocks), np.nan)
    for block in table.blocks():
        stated = block.numbers("weight")
        latest[block.stock[~np.isnan(stated)]] = stated[~np.isnan(stated)]
    known = ~np.isnan(latest)
    if not latest[known].sum():
        return {}
    return dict(zip(id_text(table.stocks).filter(known), latest[known].tolist(), strict=True))


def _is_whole(index: Index, block: SnapshotBlock) -> bool:
    offset = _rough_offset(block)
    targets, weights = WapMove(offset=offset).outcomes(block, index), index.of_rows(block)
    terms = np.nan_to_num(targets * weights)
    means = np.add.reduceat(terms, block.instant_edges[:-1])
    left = (means - np.median(means) if offset else means) ** 2
    by_chance = np.add.reduceat(terms**2, block.instant_edges[:-1])
    known = by_chance > 0
    return bool(known.any() and np.median(left[known] / by_chance[known]) < _WHOLE_WITHIN**2 / 2)
