"""The default features in plain pandas, as a test oracle. It reads rows that are 10 s apart.

Each value is a frame with a row for each instant of one day and a column for each stock.
"""

import numpy as np
import pandas as pd

SECONDS = range(0, 541, 10)
PRICES = ["bid_price", "ask_price", "wap", "reference_price", "near_price", "far_price"]
OTHERS = ["bid_size", "ask_size", "matched_size", "imbalance_size", "imbalance_buy_sell_flag"]
KEY = ["date_id", "seconds_in_bucket", "stock_id"]


def pandas_default_features(rows, weights):
    """For rows with day numbers, in their order. `weights` is a Series by stock."""
    stocks, summaries, days = sorted(rows["stock_id"].unique()), [], {}
    rows = rows.assign(present=1.0, opening_wap=rows.get("opening_wap", np.nan))
    for number, own in rows.groupby("date_id"):
        wide = own.pivot(index="seconds_in_bucket", columns="stock_id")
        day = {
            name: wide[name].reindex(index=SECONDS, columns=stocks).astype(float)
            for name in (*PRICES, *OTHERS, "opening_wap", "present")
        }
        features = day_features(day, weights.reindex(stocks).fillna(0), summaries)
        days[number] = pd.DataFrame({name: wide.stack() for name, wide in features.items()})
        summaries.append(day_summaries(day))
    table = pd.concat(days).loc[pd.MultiIndex.from_frame(rows[KEY])]
    return finite(table).reset_index(drop=True)


def finite(values):
    return values.replace([np.inf, -np.inf], np.nan)


def ratio(a, b):
    return finite(a / b)


def log(values):
    return np.log(values.where(values > 0))


def day_summaries(day):
    """A row for each stock."""
    steps = 1e4 * pd.concat([day["bid_price"].diff(), day["ask_price"].diff()]).abs()
    matched = day["matched_size"]
    closing = matched.loc[480:].ffill().iloc[-1]
    summaries = {
        "spread": 1e4 * (day["ask_price"] - day["bid_price"]).mean(),
        "tick": steps.where(steps > 0.05).min(),
        "volatility": 1e4 * day["wap"].diff().abs().mean(),
        "quoted_size": (day["bid_size"] + day["ask_size"]).mean(),
        "imbalance_size": day["imbalance_size"].mean(),
        "opening_size": matched.loc[0],
        "closing_size": closing,
        "growth": ratio(closing, matched.loc[0]),
        "late_growth": ratio(closing, matched.loc[290]),
        "closing_price": (day["wap"] * day["opening_wap"]).loc[480:].ffill().iloc[-1],
    }
    return pd.DataFrame(summaries).astype(np.float32).astype(float)


def day_features(day, weights, summaries):
    bid, ask, wap, reference, near, far = (1e4 * day[name] for name in PRICES)
    bid_size, ask_size, matched, unmatched, flag = (day[name] for name in OTHERS)
    present = day["present"]  # 1 where the stock has a row, and otherwise empty
    second = present.mul(present.index, axis=0)

    def mean(values, instants):
        return (values * present).rolling(instants, min_periods=1).mean()

    def highest(values, instants):
        return values.rolling(instants, min_periods=1).max().where(values.notna())

    def lowest(values, instants):
        return values.rolling(instants, min_periods=1).min().where(values.notna())

    def at(values, when):
        return (present * values.loc[when]).where(second >= when)

    def at_start(values):
        return at(values, 480).fillna(at(values, 300)).fillna(at(values, 0))

    def index(values):
        known = (values * present).notna()
        mean = ratio((values * present * weights).sum(axis=1), (known * weights).sum(axis=1))
        return present.mul(mean, axis=0)

    def earlier(name, days=20):
        values = [summary[name] for summary in summaries[-days:]]
        return present * (pd.concat(values, axis=1).median(axis=1) if values else np.nan)

    mid, spread, quoted = (bid + ask) / 2, ask - bid, bid_size + ask_size
    signed, auction = unmatched * flag, matched + unmatched
    share, lean = ratio(signed, auction), ratio(bid_size - ask_size, quoted)
    usual_quoted, usual_spread = mean(quoted, 18), mean(spread, 18)
    closing, typical_quoted = earlier("closing_size"), earlier("quoted_size")
    opening_to_typical = log(ratio(at(matched, 0), earlier("opening_size")))
    day_return = 1e4 * log(day["opening_wap"] / earlier("closing_price", 1))
    day_return = day_return.where(day_return.abs() < 1500)
    moved = mid.diff().abs().gt(0.02).astype(float).where(mid.diff().notna())
    out = {
        "index_day_return": index(day_return).fillna(0),
        "relative_day_return": (day_return - index(day_return)).fillna(0),
        "mid_moving_share": mean(moved, 18),
        "spread_to_volatility": log(ratio(usual_spread, mean(wap.diff().abs(), 18))),
        "imbalance_share": share,
        "imbalance_to_quoted": signed / quoted,
        "wap_less_mid": wap - mid,
        "quote_lean": lean,
        "reference_less_wap": reference - wap,
        "reference_less_mid": reference - mid,
        "reference_in_spread": (reference - mid) / spread,
        "near_less_wap": near - wap,
        "far_less_wap": far - wap,
        "far_less_near": far - near,
        "seconds_in_bucket": second,
        "spread": spread,
        "quoted_size": quoted,
        "matched_size": matched,
        "quoted_to_matched": quoted / matched,
        "wap_volatility": mean(wap.diff().abs(), 18),
        "usual_spread": usual_spread,
        "wap_since_start": wap - 1e4,
        "imbalance_change_to_quoted_1": signed.diff() / usual_quoted,
        "flag_mean": mean(flag, 12),
        "imbalance_less_mean": share - mean(share, 18),
        "wap_in_range": (wap - lowest(wap, 12)) / (highest(wap, 12) - lowest(wap, 12)) - 0.5,
        "mean_mid_less_wap": mean(mid, 3) - wap,
        "mean_reference_less_wap": mean(reference, 6) - wap,
        "mean_reference_less_mid": mean(reference - mid, 3),
        "mid_less_mean_in_spreads": (mid - mean(mid, 6)) / usual_spread,
        "quote_steps": mean(np.sign(bid.diff()) + np.sign(ask.diff()), 6),
        "quote_lean_change": (bid_size - ask_size).diff() / usual_quoted,
        "quote_lean_mean": mean(lean, 3),
        "quote_lean_to_usual": (bid_size - ask_size) / usual_quoted,
        "spread_change": spread.diff() / usual_spread,
        "spread_to_usual": spread / usual_spread,
        "wap_range": highest(wap, 18) - lowest(wap, 18),
        "wap_in_phase": wap - at_start(wap),
        "near_in_phase": near - at_start(near),
        "imbalance_in_phase": (signed - at_start(signed)) / auction,
        "imbalance_since_290": (signed - at(signed, 290)) / auction,
        "first_imbalance_share": at(share, 0),
        "matched_since_start": matched / at(matched, 0),
        "matched_in_phase": matched / at_start(matched),
        "relative_near_less_wap": near - wap - index(near - wap),
        "index_quote_lean": index(lean),
        "imbalance_to_typical": signed / earlier("imbalance_size"),
        "imbalance_to_closing_size": signed / closing,
        "imbalance_to_typical_quoted": signed / typical_quoted,
        "imbalance_change_to_typical_quoted": signed.diff() / typical_quoted,
        "tick": earlier("tick"),
        "typical_spread": earlier("spread"),
        "typical_volatility": earlier("volatility"),
        "typical_closing_size": log(closing),
        "typical_depth": log(ratio(typical_quoted, closing)),
        "typical_growth": log(earlier("growth")),
        "typical_late_growth": log(earlier("late_growth")),
        "recent_late_growth": log(earlier("late_growth", 5)),
        "yesterday_late_growth": log(earlier("late_growth", 1)),
        "yesterday_size_to_typical": log(ratio(earlier("closing_size", 1), closing)),
        "spread_to_typical": spread / earlier("spread"),
        "spread_in_ticks": spread / earlier("tick"),
        "quoted_to_typical": log(ratio(quoted, typical_quoted)),
        "matched_to_typical": log(ratio(matched, closing)),
        "matched_to_recent": log(ratio(matched, earlier("closing_size", 5))),
        "opening_to_typical": opening_to_typical,
        "index_opening_to_typical": index(opening_to_typical),
        "index_matched_since_start": index(log(ratio(matched, at(matched, 0)))),
        "index_yesterday_late_growth": index(
            log(ratio(earlier("late_growth", 1), earlier("late_growth")))
        ),
        "index_unmatched_share": index(share.abs()),
    }
    for name, values, lags in [
        ("wap", wap, (1, 3, 6, 12)),
        ("mid", mid, (1, 3, 6)),
        ("reference", reference, (1, 6)),
        ("near", near, (1, 3)),
        ("far", far, (1, 3)),
    ]:
        out |= {f"{name}_change_{lag}": values.diff(lag) for lag in lags}
    out |= {f"imbalance_change_{lag}": signed.diff(lag) / auction for lag in (1, 2, 3, 6, 12)}
    out |= {f"matched_growth_{lag}": matched / matched.shift(lag) - 1 for lag in (1, 3, 6)}
    for lag in (6, 18):
        out[f"wap_less_mean_{lag}"] = wap - mean(wap, lag)
        out[f"tightest_mid_less_wap_{lag}"] = (highest(bid, lag) + lowest(ask, lag)) / 2 - wap
    for name in ("wap_change_1", "wap_change_6", "wap_since_start", "imbalance_share"):
        out[f"index_{name}"] = index(out[name])
        out[f"relative_{name}"] = out[name] - index(out[name])
    return out
