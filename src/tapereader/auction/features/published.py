"""The 183 features of the published recipe, under their published names."""

from itertools import combinations

from tapereader.auction.features.formulas import (
    Formula,
    column,
    count,
    imbalance,
    larger,
    mean,
    smaller,
    total,
)
from tapereader.tables.snapshot_layout import MARKET

PRICES = ("reference_price", "far_price", "near_price", "ask_price", "bid_price", "wap")
SIZES = ("matched_size", "bid_size", "ask_size", "imbalance_size")
LAGS = {1: 10, 2: 20, 3: 30, 5: 50, 10: 100}  # the number in a name, and its seconds
STOCK_STATISTICS = tuple(
    f"global_{statistic}_{of}" for of in ("size", "price") for statistic in ("median", "std", "ptp")
)
_SHIFTED = ("matched_size", "imbalance_size", "reference_price", "imbalance_buy_sell_flag")
_DIFFERENCED = ("ask_price", "bid_price", "ask_size", "bid_size", "wap", "near_price", "far_price")


def published_features(version: int = 2) -> dict[str, Formula]:
    """Versions 0 and 1 of the recipe have 147 of them."""
    f = {name: column(name) for name in ("stock_id", "seconds_in_bucket", *MARKET)}
    bid, ask, wap = f["bid_price"], f["ask_price"], f["wap"]
    bid_size, ask_size = f["bid_size"], f["ask_size"]
    unmatched, matched = f["imbalance_size"], f["matched_size"]

    f["volume"] = volume = ask_size + bid_size
    f["mid_price"] = (ask + bid) / 2
    f["liquidity_imbalance"] = (bid_size - ask_size) / volume
    f["matched_imbalance"] = imbalance(unmatched, matched)
    f["size_imbalance"] = bid_size / ask_size
    for a, b in combinations(PRICES, 2):
        f[f"{a}_{b}_imb"] = imbalance(f[a], f[b])
    for four in (("ask_price", "bid_price", "wap", "reference_price"), SIZES):
        for a, b, c in combinations(four, 3):
            f[f"{a}_{b}_{c}_imb2"] = _triple(f[a], f[b], f[c])

    f["stock_weights"] = column("stock_weights")
    f["weighted_wap"] = f["stock_weights"] * wap
    f["wap_momentum"] = f["weighted_wap"].growth(60)
    f["imbalance_momentum"] = unmatched.change(10) / matched
    f["price_spread"] = spread = ask - bid
    f["spread_intensity"] = spread.change(10)
    f["price_pressure"] = unmatched * spread
    f["market_urgency"] = spread * f["liquidity_imbalance"]
    f["depth_pressure"] = (ask_size - bid_size) * (f["far_price"] - f["near_price"])
    f["spread_depth_ratio"] = spread / volume
    f["mid_price_movement"] = f["mid_price"].change(50).sign().or_else(0)
    f["micro_price"] = (bid * ask_size + ask * bid_size) / volume
    f["relative_spread"] = spread / wap
    for group, names in (("prices", PRICES), ("sizes", SIZES)):
        for statistic, value in _moments([f[name] for name in names]).items():
            f[f"all_{group}_{statistic}"] = value

    shifted: tuple[str, ...] = _SHIFTED
    differenced: tuple[str, ...] = _DIFFERENCED
    if version >= 2:
        f["wapdiff"] = wap.change(10)
        shifted += ("wap", "wapdiff")
        differenced += ("weighted_wap", "price_spread", "wapdiff")
    for name in shifted:
        for number, lag in LAGS.items():
            f[f"{name}_shift_{number}"] = f[name].ago(lag)
            f[f"{name}_ret_{number}"] = f[name].growth(lag)
    for name in differenced:
        for number, lag in LAGS.items():
            f[f"{name}_diff_{number}"] = f[name].change(lag)

    f |= {name: column(name) for name in (*STOCK_STATISTICS, "dow", "dom")}
    f["seconds"] = f["seconds_in_bucket"] % 60
    f["minute"] = f["seconds_in_bucket"] // 60
    return f


def _triple(a: Formula, b: Formula, c: Formula) -> Formula:
    low, high = smaller(a, b), larger(a, b)
    middle = larger(low, smaller(high, c))
    return (larger(high, c) - middle) / (middle - smaller(low, c))


def _moments(values: list[Formula]) -> dict[str, Formula]:
    """As pandas defines them: empty values skipped, sample-corrected, and excess kurtosis."""
    n, centre = count(values), mean(values)
    gaps = [(value - centre).or_else(0) for value in values]
    squares = [gap * gap for gap in gaps]
    m2 = total(squares)
    m3 = total(square * gap for square, gap in zip(squares, gaps, strict=True))
    m4 = total(square * square for square in squares)
    skew = n * (n - 1).root() / (n - 2) * m3 / (m2 * m2.root())
    kurt = (n - 1) / ((n - 2) * (n - 3)) * (n * (n + 1) * m4 / (m2 * m2) - (n - 1) * 3)
    # Equal values have no spread beyond rounding, and so no skew or kurtosis.
    spread = m2 > centre * centre * n * 2.0**-102
    return {
        "mean": centre,
        "std": (m2 / larger(n - 1, 0)).root(),
        "skew": skew / (spread * (n > 2)),
        "kurt": kurt / (spread * (n > 3)),
    }
