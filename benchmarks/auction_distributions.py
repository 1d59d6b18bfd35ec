"""The default recipe on the real closes: its forecasts, quantiles and chances of a rise.

python -m benchmarks.auction_distributions [close_price] [close_size] [moves] [fragility] [groups]

Each fold trains on all earlier days, once for each seed, and is never updated. Forecasts are kept
in the temporary folder, so a stopped run resumes. Delete them after a change.
"""

import sys
from functools import cache, partial

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression

import tapereader as tr
from benchmarks import release
from benchmarks.harness import CACHE
from benchmarks.real import FOLDS, dates, real_table
from tapereader.auction.recipes import GROUPS
from tapereader.validation.uncertainty import resampled_interval

KEY = ["stock_id", "date_id", "seconds_in_bucket"]
SEEDS = range(3)
# Another market than the one trained on: the last months of 2021, forecast from 2022.
BACKWARD_FOLD, BACKWARD_TRAINING = (0, 139), (140, 299)
KEPT = CACHE / "distributions"
IMBALANCE_FIELDS = [
    *("imbalance_size", "imbalance_buy_sell_flag", "matched_size"),
    *("reference_price", "near_price", "far_price"),
]

second = pl.col("seconds_in_bucket")
is_before = second < 300
mid = (pl.col("bid_price") + pl.col("ask_price")) / 2
close = 1e4 * (pl.col("cross_price") / mid - 1)
reference = 1e4 * (pl.col("reference_price") / mid - 1)


def days(first, last):
    return real_table().filter(pl.col("date_id").is_between(dates()[first], dates()[last]))


def training_days(first):
    return BACKWARD_TRAINING if first == 0 else (0, first - 1)


@cache
def model(target, first, seed, without=()):
    """`without` names groups of features to leave out."""
    folder = KEPT / "-".join([target, str(first), str(seed), *without])
    if not folder.exists():
        settings = {"groups": [name for name in GROUPS if name not in without]}
        forecaster = tr.AuctionForecaster(settings=settings, target=target, seed=seed)
        forecaster.fit(days(*training_days(first))).save(folder)
    return tr.load(folder)


def forecasts(target, fold, seed, without=()):
    extras = {"quantiles": [0.1, 0.9], "probability": target != "close_size"}
    return model(target, fold[0], seed, without).predict_frame(days(*fold), **extras)


def without_imbalances(target, fold, seed):
    """Each day's first instant with its imbalance fields empty, after the whole days before it."""
    rows, frames = days(*fold), []
    for day in rows["date_id"].unique().sort():
        blank = rows.filter(date_id=day, seconds_in_bucket=0).with_columns(
            pl.lit(None, rows.schema[name]).alias(name) for name in IMBALANCE_FIELDS
        )
        known = rows.filter(pl.col("date_id") < day).tail(20 * 13 * 55)
        answers = model(target, fold[0], seed).predict_frame(pl.concat([known, blank]), 0.8)
        frames.append(answers.tail(len(blank)))
    return pl.concat(frames)


def released(target, fold, seed):
    """Version 0.2.0's forecasts."""
    table, out = KEPT / "real.parquet", KEPT / f"released-{target}-{fold[0]}-{seed}.parquet"
    if not out.exists():
        tr.write_table(real_table(), table)
        folder, (first, last) = out.with_suffix(""), fold
        start, end = (dates()[day] for day in training_days(first))
        training = "--from", start, "--until", end, "--target", target, "--seed", seed
        release.command("auction", "train", table, *training, "--model", folder)
        scored = "--from", dates()[first], "--until", dates()[last], "--out", out
        release.command("auction", "predict", table, *scored, "--model", folder)
    return pl.read_parquet(out)


def every_run(target, make=forecasts, seeds=SEEDS, folds=FOLDS):
    """The real rows with their forecasts, once for each seed."""
    frames = [
        make(target, fold, seed).with_columns(fold=number, seed=seed)
        for number, fold in enumerate(folds)
        for seed in seeds
    ]
    return pl.concat(frames).join(real_table(), KEY)


def heading(title):
    folds = " | ".join(f"{first}..{last}" for first, last in FOLDS)
    print(f"\n| {title} | {folds} | mean | all days |\n|---|" + "--:|" * (len(FOLDS) + 2))


def line(name, rows, measure, style=".2%", pooled=None):
    """`measure` in each fold, their mean, and over all days at once."""
    folds = rows.group_by("fold").agg(value=measure).sort("fold")["value"].to_list()
    cells = [format(value, style) for value in (*folds, np.mean(folds))]
    print(
        "|", " | ".join([name, *cells, pooled or format(rows.select(measure).item(), style)]), "|"
    )


def gain_line(name, rows, loss, baseline_loss):
    """The share of the baseline's loss that is saved, with a 95% interval over days."""
    saved = baseline_loss - loss
    daily = rows.group_by("date_id").agg(saved=saved.sum(), whole=baseline_loss.sum())
    low, high = resampled_interval(*daily.sort("date_id").select("saved", "whole"))
    pooled = f"{daily['saved'].sum() / daily['whole'].sum():.2%} ({low:.2%} to {high:.2%})"
    line(name, rows, saved.sum() / baseline_loss.sum(), pooled=pooled)


def tails(rows, outcome):
    """The shares of outcomes beyond q10 and q90: in all, by stock, and on large imbalances."""
    share = pl.col("imbalance_size") / (pl.col("imbalance_size") + pl.col("matched_size"))
    sides = {"below q10": outcome < pl.col("q10"), "above q90": outcome > pl.col("q90")}
    for side, is_beyond in sides.items():
        line(side, rows, is_beyond.mean(), ".1%")
        for unit, size in {"dollars": pl.col("imbalance_size"), "share": share}.items():
            largest = rows.filter(size >= size.quantile(0.9))
            line(f"{side}, largest tenth of imbalances by {unit}", largest, is_beyond.mean(), ".1%")
        by_stock = rows.group_by("fold", "stock_id").agg(share=is_beyond.mean())
        worst = rows.group_by("stock_id").agg(share=is_beyond.mean())["share"].max()
        line(f"{side}, worst stock", by_stock, pl.col("share").max(), ".1%", f"{worst:.1%}")


def close_price():
    rows = every_run("close_price")
    errors = (close - pl.col("forecast")).abs(), (close - reference).abs()
    heading("`close_price`: gain over the reference price")
    gain_line("before 15:55", rows.filter(is_before), *errors)
    gain_line("from 15:55", rows.filter(~is_before), *errors)
    for window in range(5):
        gain_line(f"15:5{2 * window}, two minutes", rows.filter(second // 120 == window), *errors)
    heading("`close_price`: outcomes")
    tails(rows, close)
    chance_of_a_rise(rows)


def chance_of_a_rise(rows):
    """Against the share of rises in training. The curve reads the reference's place."""
    place = (pl.col("reference_price") - mid) / (pl.col("ask_price") - pl.col("bid_price"))
    place, rose = place.fill_nan(0).clip(-1, 1), (close > 0).cast(pl.Float64)
    heading("`p_up`: Brier skill")
    for name, is_scored in {"before 15:55": is_before, "from 15:55": ~is_before}.items():
        frames = []
        for number, (first, _) in enumerate(FOLDS):
            earlier = days(0, first - 1).filter(is_scored).select(place=place, rose=rose)
            curve = LogisticRegression().fit(earlier[["place"]].to_numpy(), earlier["rose"])
            own = rows.filter(is_scored, fold=number)
            chances = curve.predict_proba(own.select(place).to_numpy())[:, 1]
            frames.append(own.with_columns(curve=chances, usual=earlier["rose"].mean()))
        scored = pl.concat(frames)
        ours, curve, usual = ((pl.col(name) - rose) ** 2 for name in ("p_up", "curve", "usual"))
        gain_line(name, scored, ours, usual)
        gain_line(f"{name}, the logistic curve", scored, curve, usual)
    decile = (pl.col("p_up").rank("ordinal") - 1) * 10 // pl.len()
    gaps = scored.group_by(decile=decile).agg(gap=(rose - pl.col("p_up")).mean()).sort("decile")
    points = ", ".join(f"{100 * gap:+.1f}" for gap in gaps["gap"])
    print(f"\nFrom 15:55, the share of rises less `p_up`, in points by decile: {points}.")


def usual_growth():
    """Each stock's median growth from a second's matched size to the cross, in training."""
    growth = (pl.col("cross_size") / pl.col("matched_size")).median()
    return pl.concat(
        days(0, first - 1).group_by("stock_id", second).agg(growth=growth, fold=number)
        for number, (first, _) in enumerate(FOLDS)
    )


def close_size():
    rows, size = every_run("close_size").filter(is_before), pl.col("cross_size")
    error = (size / pl.col("forecast")).log().abs().mean()
    heading("`close_size` (stand-in) before 15:55")
    line("log error", rows, error, ".3f")
    free_error = (size / (pl.col("matched_size") * pl.col("growth"))).log().abs().mean()
    grown = rows.join(usual_growth(), ["fold", "stock_id", "seconds_in_bucket"])
    line("of the matched size with its usual growth", grown, free_error, ".3f")
    tails(rows, size)
    first_rows = real_table().filter(second == 0).sort("date_id")
    median = size.shift().rolling_median(20, min_samples=1).over("stock_id")
    rows = every_run("close_size", without_imbalances, [0]).drop_nulls("forecast")
    rows = rows.join(first_rows.select(*KEY, median=median), KEY)
    heading("`close_size` from earlier days alone, one seed")
    line("log error", rows, error, ".3f")
    line("of the last 20 days' median", rows, (size / pl.col("median")).log().abs().mean(), ".3f")
    line("the 80% interval covers", rows, size.is_between("low", "high").mean(), ".1%")


def beside_the_release(target, folds=FOLDS):
    """Rows with an `outcome`, our `forecast` and the `released` one."""

    def move(price):
        return 1e4 * (price.shift(-6).over("stock_id", "date_id", order_by=second) / price - 1)

    beyond_wap = move(mid) - move(pl.col("wap")) if target == "mid" else 0
    outcomes = real_table().select(*KEY, outcome=pl.col("target") + beyond_wap).drop_nulls()
    before = every_run(target, released, folds=folds).select(*KEY, "seed", released="forecast")
    return every_run(target, folds=folds).join(before, [*KEY, "seed"]).join(outcomes, KEY)


def error_of(forecast):
    return (pl.col("outcome") - forecast).abs()


def moves():
    zero, ours, theirs = error_of(0), error_of(pl.col("forecast")), error_of(pl.col("released"))
    for target in ("wap", "mid"):
        rows = beside_the_release(target)
        heading(f"`{target}`")
        gain_line("gain over a zero forecast", rows, ours, zero)
        gain_line("version 0.2.0's", rows, theirs, zero)
        gain_line("the difference", rows, zero + ours - theirs, zero)
        tails(rows, pl.col("outcome"))


def fragility():
    """How the gain on `mid` depends on the stocks' prices, and on the size of the forecasts."""
    rows, price = beside_the_release("mid"), pl.col("opening_wap")
    backward = beside_the_release("mid", [BACKWARD_FOLD])
    cases = {
        "stocks under $15": rows.filter(price < 15),
        "stocks from $15 to $50": rows.filter(price.is_between(15, 50)),
        "stocks over $50": rows.filter(price > 50),
        "days 0..139, from a model of 140..299": backward,
    }
    sizes = np.arange(0.1, 2.05, 0.1)
    print("\n| `mid` | gain | best multiple | 0.2.0's gain | its best multiple |")
    print("|---|--:|--:|--:|--:|")
    for name, own in cases.items():
        cells = [name]
        for forecast in (pl.col("forecast"), pl.col("released")):
            errors = [own.select(error_of(size * forecast).sum()).item() for size in sizes]
            gain = own.select(1 - error_of(forecast).sum() / error_of(0).sum()).item()
            cells += [f"{gain:.2%}", f"{sizes[np.argmin(errors)]:.1f}"]
        print("|", " | ".join(cells), "|")


def groups():
    """What the features of a real feed add, with one seed."""
    heading("the share of the error that it removes")
    size = pl.col("cross_size")
    cases = {
        "yesterday's close, for `wap`": ("wap", ("yesterday",)),
        "the calendar, for `close_size` before 15:55": ("close_size", ("calendar", "rebalance")),
    }
    for name, (target, without) in cases.items():
        other = every_run(target, partial(forecasts, without=without), [0])
        rows = every_run(target, seeds=[0]).join(other.select(*KEY, other="forecast"), KEY)
        both = pl.col("forecast"), pl.col("other")
        if target == "wap":
            gain_line(name, rows, *((pl.col("target") - forecast).abs() for forecast in both))
        else:
            errors = ((size / forecast).log().abs() for forecast in both)
            gain_line(name, rows.filter(is_before), *errors)


if __name__ == "__main__":
    KEPT.mkdir(parents=True, exist_ok=True)
    for part in (close_price, close_size, moves, fragility, groups):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
