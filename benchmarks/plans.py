"""Plans: their cost on real quotes and closes, and their speed.

python -m benchmarks.plans [costs] [speed]

Each fold's models are kept in the temporary folder. Delete them after a change to training.
"""

import json
import sys
import time

import numpy as np
import polars as pl

import tapereader as tr
from benchmarks.harness import CACHE, in_turns
from benchmarks.plain.plans import of_last_crosses
from benchmarks.real import FOLDS, real_table
from tapereader.live import json_lines
from tapereader.live.messages import decode
from tapereader.validation.uncertainty import resampled_interval

TARGETS = ("close_size", "mid")
ORDER_SIZES = (0.02, 0.05, 0.1, 0.2)
# Small orders nearly all fit into the cross, and a ratio of two such costs is noise.
LEAST_COST_BP = 0.1


def fold_model(table, first_day, target):
    path = CACHE / "plans" / f"{target}-{first_day}"
    if not path.exists():
        tr.AuctionForecaster(target=target).fit(table.between(0, first_day - 1)).save(path)
    return tr.load(path)


def usual_crosses(rows):
    """Each stock's days, with the median of its last 20 crosses in shares."""
    days = pl.from_pandas(of_last_crosses(rows.to_pandas(), 0.5, fewest=20).dropna())
    return days.select("usual", symbol="stock_id", date="date_id")


def results(table, usual, size, targets=TARGETS):
    """Each fold's results for buys and for sells, which apart do not share a cap."""
    for first, last in FOLDS:
        models = [fold_model(table, first, target) for target in targets]
        days = usual.filter(pl.col("date").is_between(first, last))
        orders = days.select("symbol", "date", shares=(size * pl.col("usual")).round())
        for side in ("buy", "sell"):
            yield first, tr.plan_orders(table, orders.with_columns(side=pl.lit(side)), models)


def scored_orders(fold_results):
    """A row for each scored order, with its dollars under the plan and the usual rule."""
    frames = []
    for first, result in fold_results:
        orders = result.tables["orders"].drop_nulls("cost_bp")
        saving, usual = result["saving"], result["rules"]["usual_rule"]
        frames.append(
            orders.with_columns(
                fold=first,
                value=pl.col("shares") * pl.col("close"),
                # Spread evenly over the result's orders, so that sums over whole folds are right.
                by_size=saving["size"]["dollars"] / len(orders),
                by_timing=saving["timing"]["dollars"] / len(orders),
                usual_breach=usual["breach_rate"],
            )
        )
    return pl.concat(frames)


def figures(orders):
    dollars = {name: pl.col(name) * pl.col("value") for name in ("cost_bp", "usual_cost_bp")}
    days = orders.group_by("date_id").agg(**{name: own.sum() for name, own in dollars.items()})
    days, value = days.sort("date_id"), orders["value"].sum()
    plan, usual = (days[name].sum() / value for name in dollars)
    low, high = resampled_interval(days["cost_bp"], days["usual_cost_bp"])
    ratios = ["-", "-"]
    if usual > LEAST_COST_BP:
        equally = orders["cost_bp"].mean() / orders["usual_cost_bp"].mean()
        ratios = [f"{plan / usual:.2f} ({low:z.2f} to {high:.2f})", f"{equally:.2f}"]
    return (
        f"{len(orders):,}",
        f"{usual:z.2f}",
        f"{plan:z.2f}",
        *ratios,
        *(f"{10_000 * orders[name].sum() / value:z.2f}" for name in ("by_size", "by_timing")),
        *(f"{orders[name].mean():.1%}" for name in ("breach", "usual_breach")),
    )


def costs():
    """Real quotes and closes of 13 stocks, with stand-in closing sizes. The cap is a tenth."""
    rows = real_table(dated=False)
    table, usual = tr.read_snapshots(rows), usual_crosses(rows)
    headings = ["order", "days", "orders", "usual rule, bp", "plan, bp", "ratio"]
    headings += ["ratio, orders weighted equally", "saved by size", "saved by timing"]
    headings += ["plan's breaches", "usual rule's"]
    print(f"| {' | '.join(headings)} |\n|---|---|" + "--:|" * (len(headings) - 2))
    cases = [(f"{size:.0%}", size, TARGETS) for size in ORDER_SIZES]
    for name, size, targets in [*cases, ("10%, no `mid` model", 0.1, TARGETS[:1])]:
        orders = scored_orders(results(table, usual, size, targets))
        periods = [(FOLDS[0][0], FOLDS[-1][1]), *(FOLDS if name == "10%" else FOLDS[-1:])]
        for first, last in periods:
            own = figures(orders.filter(pl.col("date_id").is_between(first, last)))
            print(f"| {name} | {first} to {last} | {' | '.join(own)} |", flush=True)


def speed(stocks=200, days=250):
    """Simulated stocks, with default models of the first 20 days."""
    rows = tr.simulate_auction(stocks=stocks, days=20 + days)
    table = tr.read_snapshots(rows)
    models = {name: tr.AuctionForecaster(target=name).fit(table.between(0, 19)) for name in TARGETS}
    year, usual = table.between(20), usual_crosses(rows)
    side = pl.Series(np.resize(["buy", "sell"], len(usual)))
    orders = usual.select("symbol", "date", side=side, shares=(0.1 * pl.col("usual")).round())
    predicting, planning = in_turns(
        lambda: [model.predict(year) for model in models.values()],
        lambda: tr.plan_orders(table, orders, models),
        rounds=2,
    )
    print(
        f"{len(orders):,} orders replay in {planning:.2f} s, and both models predict their rows in "
        f"{predicting:.2f} s: {planning / predicting:.2f} times as long (target: under 2)."
    )
    many = pl.concat([orders.filter(pl.col("date") < 24)] * 6).group_by("date").head(1000)
    many = many.with_columns(side=np.resize(["buy", "buy", "sell", "sell", "sell"], len(many)))
    lines = [line.encode() for line in json_lines.replay(table.between(20, 23), reveal=False)]
    # At the larger size, nearly every order has a child at every instant.
    for size in (0.02, 0.1):
        sized = many.with_columns(shares=(10 * size * pl.col("shares")).ceil())
        added = added_seconds(tr.LiveSession(models), tr.LiveSession(models, orders=sized), lines)
        median, high = 1000 * np.quantile(added, [0.5, 0.95])
        print(
            f"1,000 orders of {size:.0%} of a cross each add {median:.2f} ms to the median live "
            f"instant, JSON included, and {high:.2f} ms at the 95th percentile (target: under 2)."
        )


def added_seconds(plain, planning, lines):
    """How much longer each line takes with orders. The two sessions take it in turn."""
    seconds = []
    for session in (plain, planning):
        session.warm_up()
    for line in lines:
        for session in (plain, planning):
            started = time.perf_counter()
            json.dumps(json_lines.answer_to(session, *decode(line)), default=str)
            seconds.append(time.perf_counter() - started)
    return np.subtract(seconds[1::2], seconds[::2])


if __name__ == "__main__":
    for part in (costs, speed):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            print(f"\n{part.__doc__}\n")
            part()
