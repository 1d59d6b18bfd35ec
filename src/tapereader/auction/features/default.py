"""The default features. Prices are in basis points and sizes are ratios, so any stock fits.

A directional feature changes sign when buying and selling swap places; an even one does not.
"""

from collections.abc import Callable, Iterable

from tapereader.auction.features.formulas import Formula, column, imbalance

Features = dict[str, Formula]
# The trees come in two halves. Each turns rows so that one of these is never negative.
ANCHORS = ("imbalance_share", "wap_less_mid")

second, weight = column("seconds_in_bucket"), column("stock_weights")
bid, ask, wap, reference, near, far = (
    column(name) * 10_000
    for name in ("bid_price", "ask_price", "wap", "reference_price", "near_price", "far_price")
)
bid_size, ask_size, matched = column("bid_size"), column("ask_size"), column("matched_size")
flag, unmatched = column("imbalance_buy_sell_flag"), column("imbalance_size")

mid, spread, quoted = (bid + ask) / 2, ask - bid, bid_size + ask_size
signed, auction = unmatched * flag, matched + unmatched
share, lean = signed / auction, imbalance(bid_size, ask_size)
usual_quoted, usual_spread = quoted.mean_over(18), spread.mean_over(18)


def present() -> tuple[Features, Features]:
    directional = {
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
    }
    even = {
        "seconds_in_bucket": second,
        "spread": spread,
        "quoted_size": quoted,
        "matched_size": matched,
        "quoted_to_matched": quoted / matched,
        "wap_volatility": abs(wap.change(1)).mean_over(18),
        "usual_spread": usual_spread,
    }
    return directional, even


def returns() -> tuple[Features, Features]:
    directional = {"wap_since_start": wap - 10_000}
    directional |= {f"wap_change_{k}": wap.change(k) for k in (1, 3, 6, 12)}
    directional |= {f"mid_change_{k}": mid.change(k) for k in (1, 3, 6)}
    directional |= {f"reference_change_{k}": reference.change(k) for k in (1, 6)}
    directional |= {f"wap_less_mean_{k}": wap - wap.mean_over(k) for k in (6, 18)}
    return directional, {}


def flow() -> tuple[Features, Features]:
    directional = {f"imbalance_change_{k}": signed.change(k) / auction for k in (1, 2, 3, 6, 12)}
    directional |= {f"near_change_{k}": near.change(k) for k in (1, 3)}
    directional |= {f"far_change_{k}": far.change(k) for k in (1, 3)}
    directional["imbalance_change_to_quoted_1"] = signed.change(1) / usual_quoted
    directional["flag_mean"] = flag.mean_over(12)
    directional["imbalance_less_mean"] = share - share.mean_over(18)
    return directional, {f"matched_growth_{k}": matched.growth(k) for k in (1, 3, 6)}


def book() -> tuple[Features, Features]:
    directional = {
        f"tightest_mid_less_wap_{k}": (bid.highest(k) + ask.lowest(k)) / 2 - wap for k in (6, 18)
    }
    directional |= {
        "wap_in_range": (wap - wap.lowest(12)) / (wap.highest(12) - wap.lowest(12)) - 0.5,
        "mean_mid_less_wap": mid.mean_over(3) - wap,
        "mean_reference_less_wap": reference.mean_over(6) - wap,
        "mean_reference_less_mid": (reference - mid).mean_over(3),
        "mid_less_mean_in_spreads": (mid - mid.mean_over(6)) / usual_spread,
        "quote_steps": (bid.change(1).sign() + ask.change(1).sign()).mean_over(6),
        "quote_lean_change": (bid_size - ask_size).change(1) / usual_quoted,
        "quote_lean_mean": lean.mean_over(3),
        "quote_lean_to_usual": (bid_size - ask_size) / usual_quoted,
    }
    even = {
        "spread_change": spread.change(1) / usual_spread,
        "spread_to_usual": spread / usual_spread,
        "wap_range": wap.highest(18) - wap.lowest(18),
    }
    return directional, even


def phase() -> tuple[Features, Features]:
    def at_start(value: Formula) -> Formula:
        """The auction's rules change at seconds 300 and 480."""
        return value.at(480).or_else(value.at(300)).or_else(value.at(0))

    directional = {
        "wap_in_phase": wap - at_start(wap),
        "near_in_phase": near - at_start(near),
        "imbalance_in_phase": (signed - at_start(signed)) / auction,
        "imbalance_since_290": (signed - signed.at(290)) / auction,
        "first_imbalance_share": share.at(0),
    }
    even = {
        "matched_since_start": matched / matched.at(0),
        "matched_in_phase": matched / at_start(matched),
    }
    return directional, even


def index() -> tuple[Features, Features]:
    compared = {
        "wap_change_1": wap.change(1),
        "wap_change_6": wap.change(6),
        "wap_since_start": wap - 10_000,
        "imbalance_share": share,
    }
    directional = {}
    for name, value in compared.items():
        directional[f"index_{name}"] = value.mean_across(weight)
        directional[f"relative_{name}"] = value - value.mean_across(weight)
    directional["relative_near_less_wap"] = near - wap - (near - wap).mean_across(weight)
    directional["index_quote_lean"] = lean.mean_across(weight)
    return directional, {}


GROUPS: dict[str, Callable[[], tuple[Features, Features]]] = {
    group.__name__: group for group in (returns, flow, book, phase, index)
}


def default_features(groups: Iterable[str]) -> tuple[Features, Features]:
    """The directional and the even features of the present instant and of `groups`."""
    directional, even = present()
    for name, group in GROUPS.items():
        if name in groups:
            more_directional, more_even = group()
            directional, even = directional | more_directional, even | more_even
    return directional, even
