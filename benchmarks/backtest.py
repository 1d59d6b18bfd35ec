"""What each policy earns on real days, whichever way that falls.

python -m benchmarks.backtest [history] [whole_days]
"""

import sys

import polars as pl

import tapereader as tr
from benchmarks.real import OPTIVER, real_table

POLICIES = {"wap": ("timing", "taker"), "mid": ("timing", "taker"), "close_price": ("cross",)}
HEADINGS = (
    *("forecasts of", "policy", "threshold", "orders", "unresolved", "bp per order", "dollars"),
    *("the free rule's orders", "its bp per order"),
)


def history():
    """Trained on days 0 to 299 of 13 stocks, trading days 300 to 379, with their real closes."""
    table = tr.read_snapshots(real_table(dated=False))
    for target in POLICIES:
        model = tr.AuctionForecaster(target=target).fit(table.between(0, 299))
        yield from rows_of(table.between(300, 379), target, model=model)


def whole_days():
    """The mid of 200 stocks on days 380, 450, 478 and 479, each forecast from the days before."""
    table = tr.read_snapshots(OPTIVER / "whole_days.csv.gz").between(0, 479)
    forecasts = [
        tr.AuctionForecaster(target="mid")
        .fit(table.between(0, day - 1))
        .predict_frame(table.between(day, day))
        for day in (380, 450, 478, 479)
    ]
    yield from rows_of(table, "mid", forecasts=pl.concat(forecasts))


def rows_of(table, target, **source):
    """Each policy at its default threshold, and those that have a cost also on every forecast."""
    for policy in POLICIES[target]:
        for threshold in (None,) if policy == "timing" else (None, 0):
            result = tr.backtest_auction(table, policy=policy, threshold=threshold, **source)
            rule = result["reference_mid_rule"] or result["wap_mid_rule"]
            yield (
                f"`{target}`",
                f"`{policy}`",
                "default" if threshold is None else "0",
                *(f"{result[name]:,}" for name in ("orders", "unresolved")),
                per_order(result.summary),
                f"{result['dollars']:+,.0f}",
                f"{rule['orders']:,}",
                per_order(rule),
            )


def per_order(figures):
    if figures["bp_low"] is None:
        return f"{figures['bp_per_order']:+z.2f}" if figures["orders"] else "-"
    return "{bp_per_order:+z.2f} ({bp_low:+z.2f} to {bp_high:+z.2f})".format(**figures)


if __name__ == "__main__":
    for part in (history, whole_days):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            print(f"\n{part.__doc__} No fees.\n\n| {' | '.join(HEADINGS)} |")
            print("|---|---|---|" + "--:|" * 6)
            for row in part():
                print(f"| {' | '.join(row)} |", flush=True)
