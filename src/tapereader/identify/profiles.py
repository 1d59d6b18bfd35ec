"""What tells stocks apart at a glance: spread, order sizes, trade frequency and venues."""

from typing import Any

import numpy as np
import polars as pl

from tapereader.identify.labels import numbered_stocks
from tapereader.progress import bar
from tapereader.report.result import Result
from tapereader.tables import WindowBlock, Windows, read_windows
from tapereader.tables.ids import typed_ids
from tapereader.version import __version__

# Sizes and spreads are counted by value, to this many digits, so that memory stays flat.
DIGITS = 4
QUANTILES = {"p10": 0.1, "p25": 0.25, "median": 0.5, "p75": 0.75, "p90": 0.9}


def profile_stocks(data: Any, labels: Any = None) -> Result:
    """Each stock's spread, order sizes, trade frequency and venue shares.

    Windows without labels are profiled together, as the stock "all".
    """
    windows = read_windows(data, labels)
    tables = profile_tables(windows)
    profiles = tables["profiles"]
    narrow, wide = profiles.sort("mean_spread")[[0, -1]].iter_rows(named=True)
    trades = profiles["trade_share"].to_numpy()
    headline = (
        f"Across {len(profiles):,} stocks, the mean spread runs from {narrow['mean_spread']:.3g} "
        f"({narrow['stock']}) to {wide['mean_spread']:.3g} ({wide['stock']}), and trades are from "
        f"{trades.min():.1%} to {trades.max():.1%} of events."
        if len(profiles) > 1
        else f"The mean spread is {wide['mean_spread']:.3g}, and trades are "
        f"{wide['trade_share']:.1%} of events."
    )
    venues = tables["venues"].pivot("venue", index="stock", values="event_share").fill_null(0)
    shares = {
        stock: dict(zip(venues.columns[1:], row, strict=True)) for stock, *row in venues.rows()
    }
    stocks = [row | {"venue_shares": shares[row["stock"]]} for row in profiles.to_dicts()]
    return Result(
        kind="identify profile",
        headline=headline,
        summary={"windows": len(windows), "stocks": stocks},
        tables=tables | {"venue_shares": venues},
        shown=("profiles", "venue_shares"),
        notes=("The data is simulated.",) if windows.origin.simulated else (),
        record=data_record(windows),
    )


def data_record(windows: Windows) -> dict[str, Any]:
    return {
        "data": windows.name,
        "windows": len(windows),
        "length": windows.length,
        "simulated": windows.origin.simulated,
        "version": __version__,
    }


def profile_tables(windows: Windows) -> dict[str, pl.DataFrame]:
    """The tables profiles, spreads, order_sizes and venues."""
    names, stocks = ["all"], np.zeros(len(windows), np.int64)
    if "stock" in windows.index.columns:
        names, stocks = numbered_stocks(windows)
    totals: dict[str, pl.DataFrame] = {}
    with bar("Profiling", len(windows)) as advance:
        for block in windows.blocks():
            for name, counts in _counts(block, stocks[block.positions]).items():
                both = pl.concat([totals.get(name, counts.clear()), counts])
                totals[name] = both.group_by("stock", "value").sum()
            advance(len(block.positions))
    every = pl.DataFrame({"stock": np.arange(len(names)), "windows": np.bincount(stocks)})
    spreads, sizes = (_distribution(totals[name], every) for name in ("spread", "size"))
    by_venue = totals["venue"].sort("value", "stock")
    activity = by_venue.group_by("stock").agg(pl.col("count", "trades", "depth").sum())
    activity = every.join(activity, on="stock").sort("stock")
    tables = {
        "profiles": every.with_columns(
            mean_spread=spreads["mean"],
            median_order=sizes["median"],
            mean_order=sizes["mean"],
            mean_quote_size=activity["depth"] / activity["count"],
            trade_share=activity["trades"] / activity["count"],
        ),
        "spreads": spreads,
        "order_sizes": sizes,
        "venues": by_venue.select(
            "stock",
            venue="value",
            event_share=pl.col("count") / pl.col("count").sum().over("stock"),
            trade_share=(pl.col("trades") / pl.col("trades").sum().over("stock")).fill_nan(None),
        ).sort("stock", "venue"),
    }
    typed = typed_ids(names)
    return {
        name: table.with_columns(stock=typed.gather(table["stock"]))
        for name, table in tables.items()
    }


def _counts(block: WindowBlock, stocks: np.ndarray) -> dict[str, pl.DataFrame]:
    events = pl.DataFrame(
        {
            "stock": stocks.repeat(block.price.shape[1]),
            "venue": block.venue.ravel(),
            "spread": (block.ask - block.bid).ravel(),
            "size": np.abs(block.flux).ravel(),
            "added": block.action.ravel() == 0,
            "trades": block.trade.ravel(),
            "depth": (block.bid_size + block.ask_size).ravel() / 2,
        }
    )
    count = pl.len().cast(pl.Int64).alias("count")

    def amounts(rows: pl.DataFrame, name: str) -> pl.DataFrame:
        exact = rows.group_by("stock", value=name).agg(count)
        total = (pl.col("value") * pl.col("count")).alias("total")
        return exact.with_columns(pl.col("value").round_sig_figs(DIGITS), total)

    return {
        "spread": amounts(events, "spread"),
        "size": amounts(events.select("stock", "size").filter(events["added"]), "size"),
        "venue": events.group_by("stock", value="venue").agg(
            count, pl.col("trades").cast(pl.Int64).sum(), pl.col("depth").sum()
        ),
    }


def _distribution(counts: pl.DataFrame, every: pl.DataFrame) -> pl.DataFrame:
    below = pl.col("count").cum_sum() / pl.col("count").sum()
    described = (
        counts.sort("value")
        .group_by("stock")
        .agg(
            mean=pl.col("total").sum() / pl.col("count").sum(),
            **{name: pl.col("value").filter(below >= q).first() for name, q in QUANTILES.items()},
        )
    )
    return every.select("stock").join(described, on="stock", how="left").sort("stock")
