"""Recorded crosses in shares, and the size that the usual rule counts on."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import polars as pl

from tapereader.market.aliases import Aliases
from tapereader.tables import SnapshotBlock, Snapshots

USUAL_CROSSES, USUAL_QUANTILE = 20, 0.1
# Enough to find twenty crosses of a stock that misses most days, and all that a model reads.
_DAYS_READ = 3 * USUAL_CROSSES


def with_earlier_days(table: Snapshots, days: Iterable[int]) -> Snapshots:
    """These days, and those of the table's earlier ones that a plan for them reads."""
    places = np.searchsorted(table.days, list(days))[:, None] - np.arange(_DAYS_READ + 1)
    return table.on_days(table.days[np.unique(places.clip(min=0))])


def with_crosses(orders: pl.DataFrame, table: Snapshots, aliases: Aliases) -> pl.DataFrame:
    """Orders of a `day` and `stock`, with that day's `close` and `cross_shares`, and `usual_cross`.

    That is the lowest decile of the stock's last twenty crosses before the day, or of all it has.
    """
    crosses = pl.concat(_crosses(block, aliases) for block in table.blocks())
    decile = pl.col("cross_shares").rolling_quantile(
        USUAL_QUANTILE, "linear", USUAL_CROSSES, min_samples=1
    )
    usual = crosses.drop_nulls("cross_shares").select(
        "day", "company", usual_cross=decile.over("company")
    )
    own = crosses.join_asof(
        usual, on="day", by="company", allow_exact_matches=False, check_sortedness=False
    )
    return orders.join(own.drop("company"), ["day", "stock"], "left", maintain_order="left")


def _crosses(block: SnapshotBlock, aliases: Aliases) -> pl.DataFrame:
    """A row for each stock's day, in order of day. `company` is the stock's latest ticker."""
    columns = {name: block.numbers(name) for name in ("opening_wap", "cross_price", "cross_size")}
    rows = pl.DataFrame({"day": block.day, "stock": block.stock, **columns}, nan_to_null=True)
    days = (
        rows.cast({"day": pl.Int64, "stock": pl.Int64}).group_by("day", "stock").max().sort("day")
    )
    companies = []
    for (day,), stocks in days.group_by("day", maintain_order=True):
        companies += aliases.renamed([block.stock_names[code] for code in stocks["stock"]], day)
    close = pl.col("cross_price") * pl.col("opening_wap")
    return days.select(
        "day",
        "stock",
        company=pl.Series(companies, dtype=pl.String),
        close=close,
        cross_shares=pl.col("cross_size") / close,
    )
