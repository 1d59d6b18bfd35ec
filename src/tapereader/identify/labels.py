"""Stocks by number, as networks and tables of counts need them."""

import numpy as np
import polars as pl

from tapereader.errors import InputError
from tapereader.io.tabular.ids import id_order, id_text
from tapereader.tables import Windows
from tapereader.tables.labels import refuse_twin_labels


def numbered_stocks(windows: Windows) -> tuple[list[str], np.ndarray]:
    """The stocks' names in order, and each window's place among them."""
    if "stock" not in windows.index.columns:
        raise InputError(f"{windows.name} has no stock column. Give a file of labels for it.")
    labels = id_text(windows.index["stock"])
    names = sorted(labels.unique(), key=id_order)
    return names, places_among(names, labels)


def places_among(names: list[str], labels: pl.Series) -> np.ndarray:
    """Each label's place in `names`, or -1.

    >>> places_among(["7", "AAPL"], pl.Series(["AAPL", "MSFT", "7.0"])).tolist()
    [1, -1, 0]
    """
    place = {name: number for number, name in enumerate(names)}
    return np.array([place.get(text, -1) for text in id_text(labels).to_list()], np.int64)


def known_stocks(names: list[str], windows: Windows) -> np.ndarray:
    """Each window's place among a model's stocks, or -1 for a stock that it does not know."""
    refuse_twin_labels(windows.name, {*names, *numbered_stocks(windows)[0]})
    return places_among(names, windows.index["stock"])


def origin_warning(windows: Windows) -> str | None:
    """A sentence, if stocks' windows were made in different ways, which alone tells them apart."""
    if "stock" not in windows.index.columns:
        return None
    found = []
    for column in ("source", "depth"):
        if column not in windows.index.columns:
            continue
        kinds = (
            pl.col(column)
            .cast(pl.String)
            .str.strip_suffix(".0")
            .fill_null("unstated")
            .unique()
            .sort()
            .str.join("+")
        )
        stocks = windows.index.group_by("stock").agg(kinds).sort("stock")
        examples = stocks.unique(column, keep="first", maintain_order=True).head(3).rows()
        if len(examples) > 1:
            cases = ", ".join(f"{stock} has {kind}" for stock, kind in examples)
            found.append(f"{column} ({cases})")
    if not found:
        return None
    return (
        f"Beware: the stocks differ in {' and '.join(found)}, so the way in which their windows "
        "were made may be what tells them apart."
    )
