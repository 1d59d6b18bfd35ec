"""The default features. Prices are in basis points and sizes are ratios, so any stock fits.

A directional feature changes sign when buying and selling swap places; an even one does not.
Lags are in seconds, but a number at the end of a name counts tens of seconds.
"""

from collections.abc import Callable, Collection
from functools import reduce

from tapereader.auction.features.formulas import (
    SAMPLED_EVERY,
    Formula,
    column,
    earlier,
    imbalance,
    rough_mean_across,
    rough_mean_over,
)
from tapereader.market.spec import AuctionSpec

Features = dict[str, Formula]
# The trees come in two halves. Each turns rows so that one of these is never negative.
ANCHORS = ("imbalance_share", "wap_less_mid")
# In basis points of the logarithm. A split of 6 for 5 is 1,823, and few true moves are as large.
_SMALLEST_SPLIT = 1500
_ROUNDING = 0.02  # basis points, in prices of six decimals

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
usual_quoted, usual_spread = rough_mean_over(quoted, 180), rough_mean_over(spread, 180)
volatility = rough_mean_over(abs(wap.change(10)), 180)


def present(spec: AuctionSpec) -> tuple[Features, Features]:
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
        "wap_volatility": volatility,
        "usual_spread": usual_spread,
    }
    return directional, even


def returns(spec: AuctionSpec) -> tuple[Features, Features]:
    directional = {"wap_since_start": wap - 10_000}
    directional |= {f"wap_change_{lag // 10}": wap.change(lag) for lag in (10, 30, 60, 120)}
    directional |= {f"mid_change_{lag // 10}": mid.change(lag) for lag in (10, 30, 60)}
    directional |= {f"reference_change_{lag // 10}": reference.change(lag) for lag in (10, 60)}
    directional |= {
        f"wap_less_mean_{lag // 10}": wap - rough_mean_over(wap, lag) for lag in (60, 180)
    }
    return directional, {}


def flow(spec: AuctionSpec) -> tuple[Features, Features]:
    directional = {
        f"imbalance_change_{lag // 10}": signed.change(lag) / auction
        for lag in (10, 20, 30, 60, 120)
    }
    directional |= {f"near_change_{lag // 10}": near.change(lag) for lag in (10, 30)}
    directional |= {f"far_change_{lag // 10}": far.change(lag) for lag in (10, 30)}
    directional["imbalance_change_to_quoted_1"] = signed.change(10) / usual_quoted
    directional["flag_mean"] = rough_mean_over(flag, 120)
    directional["imbalance_less_mean"] = share - rough_mean_over(share, 180)
    return directional, {f"matched_growth_{lag // 10}": matched.growth(lag) for lag in (10, 30, 60)}


def book(spec: AuctionSpec) -> tuple[Features, Features]:
    directional = {
        f"tightest_mid_less_wap_{lag // 10}": (bid.highest(lag) + ask.lowest(lag)) / 2 - wap
        for lag in (60, 180)
    }
    directional |= {
        "wap_in_range": (wap - wap.lowest(120)) / (wap.highest(120) - wap.lowest(120)) - 0.5,
        "mean_mid_less_wap": rough_mean_over(mid, 30) - wap,
        "mean_reference_less_wap": rough_mean_over(reference, 60) - wap,
        "mean_reference_less_mid": rough_mean_over(reference - mid, 30),
        "mid_less_mean_in_spreads": (mid - rough_mean_over(mid, 60)) / usual_spread,
        "quote_steps": rough_mean_over(bid.change(10).sign() + ask.change(10).sign(), 60),
        "quote_lean_change": (bid_size - ask_size).change(10) / usual_quoted,
        "quote_lean_mean": rough_mean_over(lean, 30),
        "quote_lean_to_usual": (bid_size - ask_size) / usual_quoted,
    }
    even = {
        "spread_change": spread.change(10) / usual_spread,
        "spread_to_usual": spread / usual_spread,
        "wap_range": wap.highest(180) - wap.lowest(180),
    }
    return directional, even


def phase(spec: AuctionSpec) -> tuple[Features, Features]:
    def at_start(value: Formula) -> Formula:
        """The value when the auction's rules last changed."""
        starts = sorted({0, *spec.rule_changes}, reverse=True)
        return reduce(Formula.or_else, (value.at(second) for second in starts))

    # Stored models know this feature by the second at which it falls on Nasdaq's present clock.
    before_cutoff = max(spec.cutoff - SAMPLED_EVERY, 0)
    directional = {
        "wap_in_phase": wap - at_start(wap),
        "near_in_phase": near - at_start(near),
        "imbalance_in_phase": (signed - at_start(signed)) / auction,
        "imbalance_since_290": (signed - signed.at(before_cutoff)) / auction,
        "first_imbalance_share": share.at(0),
    }
    even = {
        "matched_since_start": matched / matched.at(0),
        "matched_in_phase": matched / at_start(matched),
    }
    return directional, even


def index(spec: AuctionSpec) -> tuple[Features, Features]:
    compared = {
        "wap_change_1": wap.change(10),
        "wap_change_6": wap.change(60),
        "wap_since_start": wap - 10_000,
        "imbalance_share": share,
    }
    directional = {}
    for name, value in compared.items():
        directional[f"index_{name}"] = rough_mean_across(value, weight)
        directional[f"relative_{name}"] = value - rough_mean_across(value, weight)
    directional["relative_near_less_wap"] = near - wap - rough_mean_across(near - wap, weight)
    directional["index_quote_lean"] = rough_mean_across(lean, weight)
    return directional, {}


def history(spec: AuctionSpec) -> tuple[Features, Features]:
    """Today against the stock's earlier days. "Typical" is its median over the last 20."""
    closing, typical_quoted = earlier("closing_size"), earlier("quoted_size")
    opening_to_typical = (matched.at(0) / earlier("opening_size")).log()
    directional = {
        "imbalance_to_typical": signed / earlier("imbalance_size"),
        "imbalance_to_closing_size": signed / closing,
        "imbalance_to_typical_quoted": signed / typical_quoted,
        "imbalance_change_to_typical_quoted": signed.change(10) / typical_quoted,
    }
    even = {
        "tick": earlier("tick"),
        "typical_spread": earlier("spread"),
        "typical_volatility": earlier("volatility"),
        "typical_closing_size": closing.log(),
        "typical_depth": (typical_quoted / closing).log(),
        "typical_growth": earlier("growth").log(),
        "typical_late_growth": earlier("late_growth").log(),
        "recent_late_growth": earlier("late_growth", 5).log(),
        "yesterday_late_growth": earlier("late_growth", 1).log(),
        "yesterday_size_to_typical": (earlier("closing_size", 1) / closing).log(),
        "spread_to_typical": spread / earlier("spread"),
        "spread_in_ticks": spread / earlier("tick"),
        "quoted_to_typical": (quoted / typical_quoted).log(),
        "matched_to_typical": (matched / closing).log(),
        "matched_to_recent": (matched / earlier("closing_size", 5)).log(),
        "opening_to_typical": opening_to_typical,
        "index_opening_to_typical": rough_mean_across(opening_to_typical, weight),
        "index_matched_since_start": rough_mean_across((matched / matched.at(0)).log(), weight),
        "index_yesterday_late_growth": rough_mean_across(
            (earlier("late_growth", 1) / earlier("late_growth")).log(), weight
        ),
        "index_unmatched_share": rough_mean_across(abs(share), weight),
    }
    return directional, even


def yesterday(spec: AuctionSpec) -> tuple[Features, Features]:
    """The return from yesterday's close to second 0. It is 0 without `opening_wap`."""
    move = 10_000 * (column("opening_wap") / earlier("closing_price", 1)).log()
    # Dividing by zero empties the move of a day on which the stock may have split.
    move = move / (abs(move) < _SMALLEST_SPLIT)
    market = rough_mean_across(move, weight)
    directional = {
        "index_day_return": market.or_else(0),
        "relative_day_return": (move - market).or_else(0),
    }
    return directional, {}


def ticks(spec: AuctionSpec) -> tuple[Features, Features]:
    """Where the tick is large beside the stock's moves, its queues say far more of the next one."""
    return {}, {
        "mid_moving_share": rough_mean_over(abs(mid.change(10)) > _ROUNDING, 180),
        "spread_to_volatility": (usual_spread / volatility).log(),
    }


def calendar(spec: AuctionSpec) -> tuple[Features, Features]:
    """Only for a table with dates."""
    names = ("month_end", "quarter_end", "option_expiry", "half_day")
    return {}, {name: column(name) for name in names}


def rebalance(spec: AuctionSpec) -> tuple[Features, Features]:
    """Only for a table with dates."""
    return {}, {"quarterly_expiry": column("quarterly_expiry")}


# A stored model lists its groups, so a group's features never change. A new one gets a new group.
GROUPS: dict[str, Callable[[AuctionSpec], tuple[Features, Features]]] = {
    group.__name__: group
    for group in (returns, flow, book, phase, index, history, yesterday, ticks, calendar, rebalance)
}
DATED_GROUPS = ("calendar", "rebalance")


def default_features(groups: Collection[str], spec: AuctionSpec) -> tuple[Features, Features]:
    """The directional and the even features of the present instant and of `groups`."""
    directional, even = present(spec)
    for name, group in GROUPS.items():
        if name in groups:
            more_directional, more_even = group(spec)
            directional, even = directional | more_directional, even | more_even
    return directional, even
