"""The published features in plain pandas: a test oracle and a benchmark baseline."""

from itertools import combinations

import numpy as np
import pandas as pd

PRICES = ["reference_price", "far_price", "near_price", "ask_price", "bid_price", "wap"]
SIZES = ["matched_size", "bid_size", "ask_size", "imbalance_size"]
RAW = ["stock_id", "seconds_in_bucket", "imbalance_buy_sell_flag", *PRICES, *SIZES]
TRIPLES = [
    *combinations(["ask_price", "bid_price", "wap", "reference_price"], 3),
    *combinations(SIZES, 3),
]
LAGS = [1, 2, 3, 5, 10]
SHIFTED = ["matched_size", "imbalance_size", "reference_price", "imbalance_buy_sell_flag"]
SHIFTED += ["wap", "wapdiff"]
DIFFERENCED = ["ask_price", "bid_price", "ask_size", "bid_size", "wap", "near_price", "far_price"]
DIFFERENCED += ["weighted_wap", "price_spread", "wapdiff"]


def pandas_statistics(training):
    by_stock = training.groupby("stock_id")
    found = {}
    for of in ("size", "price"):
        bid, ask = by_stock[f"bid_{of}"], by_stock[f"ask_{of}"]
        found[f"global_median_{of}"] = bid.median() + ask.median()
        found[f"global_std_{of}"] = bid.std() + ask.std()
        found[f"global_ptp_{of}"] = bid.max() - (bid if of == "size" else ask).min()
    return found


def pandas_features(df, weights, statistics):
    """`weights` and each of `statistics` are Series by stock. Lags go by the clock."""
    df = df.reset_index(drop=True)
    out, kept = {}, {name: df[name] for name in RAW}

    def put(name, values):
        out[name] = values.astype(np.float32).replace([np.inf, -np.inf], np.nan)
        return values

    clock = (df["date_id"] * 1_000_000 + df["stock_id"]) * 10_000 + df["seconds_in_bucket"]
    rows = pd.Index(clock)
    earlier = {k: rows.get_indexer(clock - 10 * k) for k in [*LAGS, 6]}

    def ago(values, k):
        return pd.Series(np.where(earlier[k] >= 0, values.to_numpy()[earlier[k]], np.nan))

    for name in RAW:
        put(name, df[name])
    volume = put("volume", df.ask_size + df.bid_size)
    mid = put("mid_price", (df.ask_price + df.bid_price) / 2)
    lean = put("liquidity_imbalance", (df.bid_size - df.ask_size) / volume)
    put(
        "matched_imbalance",
        (df.imbalance_size - df.matched_size) / (df.imbalance_size + df.matched_size),
    )
    put("size_imbalance", df.bid_size / df.ask_size)
    for a, b in combinations(PRICES, 2):
        put(f"{a}_{b}_imb", (df[a] - df[b]) / (df[a] + df[b]))
    for triple in TRIPLES:
        ranked = pd.DataFrame(np.sort(df[list(triple)].to_numpy(), axis=1))
        put("_".join(triple) + "_imb2", (ranked[2] - ranked[1]) / (ranked[1] - ranked[0]))
    weight = put("stock_weights", df.stock_id.map(weights))
    kept["weighted_wap"] = weighted = put("weighted_wap", weight * df.wap)
    put("wap_momentum", weighted / ago(weighted, 6) - 1)
    put("imbalance_momentum", (df.imbalance_size - ago(df.imbalance_size, 1)) / df.matched_size)
    kept["price_spread"] = spread = put("price_spread", df.ask_price - df.bid_price)
    put("spread_intensity", spread - ago(spread, 1))
    put("price_pressure", df.imbalance_size * spread)
    put("market_urgency", spread * lean)
    put("depth_pressure", (df.ask_size - df.bid_size) * (df.far_price - df.near_price))
    put("spread_depth_ratio", spread / volume)
    put("mid_price_movement", np.sign(mid - ago(mid, 5)).fillna(0))
    put("micro_price", (df.bid_price * df.ask_size + df.ask_price * df.bid_size) / volume)
    put("relative_spread", spread / df.wap)
    kept["wapdiff"] = put("wapdiff", df.wap - ago(df.wap, 1))
    for group, names in (("prices", PRICES), ("sizes", SIZES)):
        for statistic in ("mean", "std", "skew", "kurt"):
            put(f"all_{group}_{statistic}", getattr(df[names], statistic)(axis=1))
    for k in LAGS:
        for name in SHIFTED:
            put(f"{name}_ret_{k}", kept[name] / put(f"{name}_shift_{k}", ago(kept[name], k)) - 1)
        for name in DIFFERENCED:
            put(f"{name}_diff_{k}", kept[name] - ago(kept[name], k))
    for name, by_stock in statistics.items():
        put(name, df.stock_id.map(by_stock))
    put("dow", df.date_id % 5)
    put("dom", df.date_id % 20)
    put("seconds", df.seconds_in_bucket % 60)
    put("minute", df.seconds_in_bucket // 60)
    return pd.DataFrame(out, copy=False)
