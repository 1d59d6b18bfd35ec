"""LOBSTER pairs into windows with plain pandas: the benchmark's baseline and the tests' oracle."""

from pathlib import Path

import numpy as np
import pandas as pd


def windows(folder, length=100, start=34_200, end=57_600):
    stocks = [_stock(path, length, start, end) for path in sorted(Path(folder).glob("*_message_*"))]
    table = pd.concat(stocks, ignore_index=True)
    table.insert(0, "obs_id", np.arange(len(table)) // length)
    return table


def _stock(path, length, start, end):
    names = ["time", "type", "order_id", "shares", "price", "direction"]
    messages = pd.read_csv(path, header=None, usecols=range(6), names=names)
    book = path.with_name(path.name.replace("_message_", "_orderbook_"))
    quotes = pd.read_csv(
        book, header=None, usecols=range(4), names=["ask", "ask_size", "bid", "bid_size"]
    )
    rows = pd.concat([messages, quotes], axis=1)
    rows = rows[rows["type"] <= 4]
    rows["flux"] = rows["shares"].where(rows["type"] == 1, -rows["shares"])
    rows["left"] = rows.groupby("order_id", sort=False)["flux"].cumsum()
    rows = rows[
        rows["time"].between(start, end, "left") & (rows["bid_size"] * rows["ask_size"] > 0)
    ]
    rows = rows.iloc[: len(rows) // length * length]

    window = np.arange(len(rows)) // length
    first_bid = rows["bid"].to_numpy()[::length][window]
    order = rows.groupby([window, rows["order_id"]], sort=False).ngroup().to_numpy()
    shrinks = (rows["type"] == 2) | ((rows["type"] == 4) & (rows["left"] > 0))
    return pd.DataFrame(
        {
            "venue": 0,
            "order_id": order - order[::length][window],
            "action": np.select([rows["type"] == 1, shrinks], ["A", "U"], "D"),
            "side": np.where(rows["direction"] == 1, "B", "A"),
            **{name: (rows[name] - first_bid) / 10_000 for name in ("price", "bid", "ask")},
            **{name: rows[name] for name in ("bid_size", "ask_size")},
            "trade": rows["type"] == 4,
            "flux": rows["flux"],
            "stock": path.name.split("_")[0],
            "time": rows["time"].to_numpy()[::length][window],
        }
    )
