"""Damaged CSV, Parquet and Feather files of each table that a user gives."""

from functools import partial

import polars as pl

import tapereader as tr
from tapereader.market.index import read_index
from tapereader.tables.snapshot_layout import KEY
from tests.fuzz.damage import damaged
from tests.test_model_format import MODELS

SIZE_MODEL = MODELS / "format-3" / "auction-close_size"
HOLDINGS = {
    "Date": ["2024-01-02", "2024-01-02", "2024-02-01"],
    "Ticker": ["A", "-", "B"],
    "Name": ["A, Inc", "US DOLLAR", "B Co"],
    "Weight (%)": [60.5, 0.5, 39],
}
DAILY = {"stock_id": [0, 1, 2], "known_from": [0] * 3, "beta": [0.5, 1, 2], "sector": list("aab")}
ALIASES = {"old": ["7", "FB"], "new": ["2", "META"], "date": [0, 3]}
ORDERS = {"order_id": ["a", "b"], "symbol": [0, 1], "side": ["buy", "SELL"], "shares": [900, 50]}
FILLS = {
    **{"fill_id": [1, 2], "order_id": ["a", "b"], "seconds_in_bucket": [10, 600]},
    **{"kind": ["market", "moc"], "shares": [100, 50], "price": [20.5, 31.25]},
}


def trials(folder):
    day = tr.simulate_auction(3, 1).head(30)
    forecasts = day.select(*KEY, forecast=pl.col("target").reverse())
    whole_day, sizes = tr.simulate_auction(3, 1).with_columns(date_id=50), tr.load(SIZE_MODEL)
    tables = {
        "orders": (pl.DataFrame(ORDERS), lambda it: tr.plan_orders(whole_day, it, [sizes])),
        "fills": (
            pl.DataFrame(FILLS),
            lambda it: tr.plan_orders(whole_day, ORDERS, [sizes], fills=it),
        ),
        "snapshots": (day, tr.auction_features),
        "forecasts": (
            forecasts,
            lambda it: tr.backtest_auction(day, forecasts=it, policy="timing"),
        ),
        "daily": (pl.DataFrame(DAILY), lambda it: tr.auction_features(day, daily=it)),
        "aliases": (pl.DataFrame(ALIASES), lambda it: tr.auction_features(day, aliases=it)),
        "windows": (tr.simulate_events(2, 1, 2, length=8), tr.profile_stocks),
        "weights": (pl.DataFrame(HOLDINGS), read_index),
    }
    found = {}
    for name, (rows, use) in tables.items():
        rows.write_csv(folder / f"{name}.csv")
        rows.write_parquet(folder / f"{name}.parquet", compression="uncompressed")
        rows.write_ipc(folder / f"{name}.feather")
        for file in folder.glob(f"{name}.*"):
            found[file.name] = partial(_trial, file, use)
    return dict(sorted(found.items()))


def _trial(file, use, dice, scratch):
    (scratch / file.name).write_bytes(damaged(file.read_bytes(), dice))
    use(scratch / file.name)
