"""The published features in well-written Polars: a benchmark baseline."""

from itertools import combinations

import polars as pl

from benchmarks.plain.features import DIFFERENCED, LAGS, PRICES, RAW, SHIFTED, SIZES, TRIPLES


def polars_features(df, weights):
    """One lazy query. It sorts once and shifts whole columns, which beats `shift().over()`.

    Its lags count rows and are then checked against the clock, so it is right only where no
    stock skips an instant. That spares it work which ours has to do.
    """
    c = pl.col
    statistics = df.group_by("stock_id").agg(
        expression
        for of in ("size", "price")
        for bid, ask in [(c(f"bid_{of}"), c(f"ask_{of}"))]
        for expression in (
            (bid.median() + ask.median()).alias(f"global_median_{of}"),
            (bid.std() + ask.std()).alias(f"global_std_{of}"),
            (bid.max() - (bid if of == "size" else ask).min()).alias(f"global_ptp_{of}"),
        )
    )
    statistics = statistics.join(weights.rename({"weight": "stock_weights"}), on="stock_id")

    def ago(name, k):
        return pl.when(c(f"follows_{k}")).then(c(name).shift(k))

    f = {name: c(name) for name in [*RAW, *statistics.columns[1:]]}
    f |= {
        name: c(name) for name in ("volume", "mid_price", "price_spread", "weighted_wap", "wapdiff")
    }
    f["liquidity_imbalance"] = (c.bid_size - c.ask_size) / c.volume
    f["matched_imbalance"] = (c.imbalance_size - c.matched_size) / (
        c.imbalance_size + c.matched_size
    )
    f["size_imbalance"] = c.bid_size / c.ask_size
    f |= {f"{a}_{b}_imb": (c(a) - c(b)) / (c(a) + c(b)) for a, b in combinations(PRICES, 2)}
    for x, y, z in TRIPLES:
        middle = pl.max_horizontal(
            pl.min_horizontal(x, y), pl.min_horizontal(pl.max_horizontal(x, y), z)
        )
        f[f"{x}_{y}_{z}_imb2"] = (pl.max_horizontal(x, y, z) - middle) / (
            middle - pl.min_horizontal(x, y, z)
        )
    f["wap_momentum"] = c.weighted_wap / ago("weighted_wap", 6) - 1
    f["imbalance_momentum"] = (c.imbalance_size - ago("imbalance_size", 1)) / c.matched_size
    f["spread_intensity"] = c.price_spread - ago("price_spread", 1)
    f["price_pressure"] = c.imbalance_size * c.price_spread
    f["market_urgency"] = c.price_spread * f["liquidity_imbalance"]
    f["depth_pressure"] = (c.ask_size - c.bid_size) * (c.far_price - c.near_price)
    f["spread_depth_ratio"] = c.price_spread / c.volume
    f["mid_price_movement"] = (c.mid_price - ago("mid_price", 5)).sign().fill_null(0)
    f["micro_price"] = (c.bid_price * c.ask_size + c.ask_price * c.bid_size) / c.volume
    f["relative_spread"] = c.price_spread / c.wap
    centres, sums = {}, {}
    for group, names in (("prices", PRICES), ("sizes", SIZES)):
        centres[f"{group}_mean"] = pl.mean_horizontal(names)
        centres[f"{group}_n"] = pl.sum_horizontal(c(names).is_not_null()).cast(pl.Float64)
        gaps = [c(name) - c(f"{group}_mean") for name in names]
        sums[f"{group}_m2"] = pl.sum_horizontal(gap * gap for gap in gaps)
        sums[f"{group}_m3"] = pl.sum_horizontal(gap * gap * gap for gap in gaps)
        sums[f"{group}_m4"] = pl.sum_horizontal((gap * gap) * (gap * gap) for gap in gaps)
        n, m2, m3, m4 = (c(f"{group}_{part}") for part in ("n", "m2", "m3", "m4"))
        f[f"all_{group}_mean"] = c(f"{group}_mean")
        f[f"all_{group}_std"] = (m2 / (n - 1)).sqrt()
        f[f"all_{group}_skew"] = n * (n - 1).sqrt() / (n - 2) * m3 / (m2 * m2.sqrt())
        f[f"all_{group}_kurt"] = (
            (n - 1) / (n - 2) / (n - 3) * (n * (n + 1) * m4 / (m2 * m2) - 3 * (n - 1))
        )
    for k in LAGS:
        f |= {f"{name}_shift_{k}": ago(name, k) for name in SHIFTED}
        f |= {f"{name}_ret_{k}": c(name) / ago(name, k) - 1 for name in SHIFTED}
        f |= {f"{name}_diff_{k}": c(name) - ago(name, k) for name in DIFFERENCED}
    f |= {"dow": c.date_id % 5, "dom": c.date_id % 20}
    f |= {"seconds": c.seconds_in_bucket % 60, "minute": c.seconds_in_bucket // 60}
    divides = ("_ret_", "_imb2", "momentum", "size_imbalance")
    clock = (c.date_id * 1_000_000 + c.stock_id) * 10_000 + c.seconds_in_bucket
    return (
        df.lazy()
        .select(*RAW, "date_id", clock=clock)
        .join(statistics.lazy(), on="stock_id")
        .sort("clock")
        .with_columns(
            **{f"follows_{k}": c.clock.diff(k) == 10 * k for k in [*LAGS, 6]},
            **centres,
            volume=c.ask_size + c.bid_size,
            mid_price=(c.ask_price + c.bid_price) / 2,
            price_spread=c.ask_price - c.bid_price,
            weighted_wap=c.stock_weights * c.wap,
        )
        .with_columns(**sums, wapdiff=c.wap - ago("wap", 1))
        .select(value.cast(pl.Float32).alias(name) for name, value in f.items())
        .with_columns(
            pl.when(c(name).is_finite()).then(c(name))
            for name in f
            if any(it in name for it in divides)
        )
        .collect()
    )
