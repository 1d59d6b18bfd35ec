"""The index: its weights, whether a table holds all of it, and the targets measured against it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.io.tabular.chunks import data_name
from tapereader.io.tabular.ids import id_text
from tapereader.market.spec import NASDAQ
from tapereader.market.target import HORIZON
from tapereader.market.weights import weights_by_date
from tapereader.runtime.progress import log
from tapereader.tables import SnapshotBlock, Snapshots, read_snapshots

Source = Literal["file", "column", "regression", "equal"]
MOST_REGRESSED = 6_000
# A whole index's weighted targets average zero. Allow this share of what chance would leave.
_WHOLE_WITHIN = 0.2
_ENOUGH_INSTANTS_A_STOCK = 25


class Unrecoverable(InputError):
    """The table's targets do not determine its index weights."""


@dataclass(frozen=True)
class Index:
    """Each member's weight, and where the weights came from.

    `whole` says that the table holds every member, and `usual_share` how much of `weights` its
    last instants hold, which is less than all where former members are still listed.
    """

    weights: dict[str, float]
    source: Source
    whole: bool = False
    usual_share: float = 1.0

    def of_rows(self, block: SnapshotBlock) -> np.ndarray:
        """Each row's weight. A stock that is not known to be a member has none."""
        stranger = 1 / len(self.weights) if self.source == "equal" else 0.0
        weights = block.per_stock(self.weights, stranger)
        if self.source == "column" and "weight" in block.cells.columns:
            stated = block.numbers("weight")
            return np.where(np.isnan(stated), weights, stated)
        return weights

    def targets(self, block: SnapshotBlock) -> np.ndarray:
        """The block's own targets, or else those that its wap implies."""
        if "target" in block.cells.columns:
            return block.numbers("target")
        return self.moves(block, NASDAQ.instants(HORIZON))

    def moves(self, block: SnapshotBlock, instants: int) -> np.ndarray:
        """Each stock's return over the next instants less the index's. For labels, not features."""
        ratio = np.full(len(block), np.nan)
        wap, now = block.numbers("wap"), block.second // NASDAQ.step
        for day in block.day_spans():
            slot, stocks = block.slots(day)
            grid = np.full((61 + instants, stocks), np.nan)
            grid[now[day], slot] = np.where(wap[day] > 0, wap[day], np.nan)
            ratio[day] = grid[now[day] + instants, slot] / grid[now[day], slot]
        return 10_000 * (ratio - block.instant_mean(ratio, self.of_rows(block)))


def find_index(table: Snapshots, given: Any = None) -> Index:
    """Weights from `given`, else a weight column, else the regression, else equal weights."""
    source: Source
    if given is not None:
        weights, source = read_weights(given, table), "file"
    elif "weight" in table.columns and (weights := _latest_stated(table)):
        source = "column"
    else:
        try:
            weights, source = regressed_weights(table), "regression"
        except Unrecoverable as reason:
            log.info("note: %s Using equal weights.", reason)
            stocks = present_stocks(table)
            weights, source = dict.fromkeys(stocks, 1 / len(stocks)), "equal"
    latest = table.on_days(table.days[-5:]).block()
    share = np.median(np.bincount(latest.instant, latest.per_stock(weights, 0.0)))
    whole = source == "regression" or _is_whole(Index(weights, source), latest)
    return Index(weights, source, whole, float(share))


def index_weights(data: Any) -> Any:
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
    if (width := len(table.stocks)) > MOST_REGRESSED:
        raise refuse(f"it has more than {MOST_REGRESSED:,} stocks")
    products, instants = _products(table, np.zeros(width))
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
    weights = _solved(_products(table, weights)[0])[appeared]
    # Rounded, so that the last digits, which vary with the machine, cannot change a model.
    weights = (np.maximum(weights, 0) / np.maximum(weights, 0).sum()).round(8)
    return dict(zip(id_text(table.stocks).filter(appeared), weights.tolist(), strict=True))


def read_weights(given: Any, table: Snapshots) -> dict[str, float]:
    """Weights from a file, frame or mapping, scaled to sum to 1."""
    name, weights = data_name(given), dict[str, float]()
    for members in weights_by_date(given, "stock_id").values():
        for stock in filter(weights.__contains__, members):
            raise InputError(
                f"{name} has two weights for stock {stock}. Weights that change by date belong in "
                "a weight column, as convert writes it."
            )
        weights |= members
    stocks = set(id_text(table.stocks))
    unweighted = {stock.casefold(): stock for stock in stocks - weights.keys()}
    for member in weights:
        if member not in stocks and (other := unweighted.get(member.casefold())):
            raise InputError(f"{name} has {member} and {table.name} has {other}. Spell them alike.")
    if not any(weights.get(stock) for stock in stocks):
        raise InputError(f"{name} gives no weight to any stock of {table.name}.")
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


def _products(table: Snapshots, rough: np.ndarray) -> tuple[np.ndarray, int]:
    """The normal equations, from the latest days and any earlier ones that bring another stock.

    With members absent, an instant's equation holds only roughly. Once `rough` weights are
    known, instants count for less as more of the index is absent.
    """
    width = len(table.stocks)
    products, instants = np.zeros((width, width)), 0
    for portion in reversed(table.portions()):
        enough, unseen = instants >= _ENOUGH_INSTANTS_A_STOCK * width, products.diagonal() == 0
        if enough and not unseen.any():
            break
        targets = _full_instants(portion.block())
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


def _full_instants(block: SnapshotBlock) -> np.ndarray:
    """Targets by instant and stock, absent ones zero, without instants that lack many stocks."""
    edges, targets = block.instant_edges, block.numbers("target")
    grid = np.zeros((len(edges) - 1, len(block.stocks)))
    grid[block.instant, block.stock] = np.nan_to_num(targets)
    counts = np.add.reduceat(~np.isnan(targets), edges[:-1], dtype=np.int64)
    _, day = np.unique(block.day[edges[:-1]], return_inverse=True)
    usual = np.array([np.median(counts[day == number]) for number in range(day.max() + 1)])
    return grid[(counts >= usual[day]) & (counts > 0)]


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
    targets, weights = index.targets(block), index.of_rows(block)
    terms = np.nan_to_num(targets * weights)
    left = np.add.reduceat(terms, block.instant_edges[:-1]) ** 2
    by_chance = np.add.reduceat(terms**2, block.instant_edges[:-1])
    known = by_chance > 0
    return bool(known.any() and np.median(left[known] / by_chance[known]) < _WHOLE_WITHIN**2 / 2)
