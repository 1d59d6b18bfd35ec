"""Optiver's 13 stocks over 380 days, with their real dates, tickers and closes.

Tests and benchmarks share this table. No real closing size could be had, so `cross_size` is a
stand-in: the matched size at second 540.
"""

from functools import cache
from pathlib import Path

import polars as pl

OPTIVER = Path(__file__).resolve().parents[2] / "shared" / "data" / "optiver"
# The first and last day number that each walk-forward fold scores, after training on all earlier
# days. Settings are chosen on the earlier folds, and the last is only ever reported.
FOLDS = [(180, 219), (220, 259), (260, 299), (300, 379)]


@cache
def real_table(dated=True, name="history.parquet"):
    """The rows, with `opening_wap`, `cross_price` and `cross_size`.

    Unless `dated`, stocks and days keep the contest's numbers. `name` may also be
    "whole_days.csv.gz", which has every stock on seven days.
    """
    path = OPTIVER / name
    is_parquet = path.suffix == ".parquet"
    rows = pl.read_parquet(path) if is_parquet else pl.read_csv(path, infer_schema_length=None)
    stock_day = ["stock_id", "date_id"]
    closes = pl.read_csv(OPTIVER / "closes.csv").drop("close")
    last_matched = pl.col("matched_size").filter(pl.col("seconds_in_bucket") == 540).first()
    rows = (
        rows.drop("row_id", "time_id", strict=False)
        .cast(dict.fromkeys(stock_day, pl.Int64))
        .join(closes, stock_day, "left", maintain_order="left")
        .with_columns(cross_size=last_matched.over(stock_day))
    )
    if not dated:
        return rows
    symbols = dict(pl.read_csv(OPTIVER / "symbols.csv").select("stock_id", "symbol").rows())
    return rows.with_columns(
        pl.col("stock_id").replace_strict(symbols), pl.col("date_id").replace_strict(dates())
    )


@cache
def dates():
    """Each day number's date."""
    return dict(pl.read_csv(OPTIVER / "dates.csv", try_parse_dates=True).rows())
