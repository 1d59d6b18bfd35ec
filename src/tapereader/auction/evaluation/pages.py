"""The pages of the auction's evaluations and explanations."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from tapereader.auction.backtest.pages import earned_tile
from tapereader.auction.candidates.wording import WEIGHT_SOURCES
from tapereader.report.canvas import BLUE, GREY, PALE_BLUE, PALE_GREY, Canvas, Scale
from tapereader.report.cells import exists, number
from tapereader.report.layout import Chart, Key, Layout, Section, Tile
from tapereader.report.line_charts import (
    by_recipe,
    clock_chart,
    draw_lines,
    floats,
    line_chart,
    name_days,
)
from tapereader.report.row_charts import (
    bar_chart,
    draw_bars,
    interval_chart,
    recipes_bar_chart,
    rows_canvas,
)
from tapereader.result import Result

Tables = Mapping[str, pl.DataFrame]

_FEATURES_DRAWN = 20
_DAY, _SCORED_DAY = Scale("Trading day"), Scale("Scored day")
_GAIN = Scale("Gain (% of baseline's MAE)", percent=True)
_COVERED = Scale("Outcomes inside (%)", percent=True)
_BASELINE, _PROMISED = ("baseline", 0.0), ("80%", 0.8)
_SHORT_UNITS = {"basis points": "bp", "percent": "%", "natural logarithms of dollars": "log $"}
_TRADES = {
    "timing": "per order saved by timing",
    "taker": "per order from taking liquidity",
    "cross": "per order into the cross",
}
_TERMS = (
    ("mae", "Mean absolute error. baseline_mae is that of the baseline."),
    ("gain", "The share of baseline_mae that the forecasts remove."),
    ("slope", "Of outcomes on forecasts. Below 1 the forecasts are too bold, and above too timid."),
    ("hit_rate", "How often a forecast is on the same side of the baseline as the outcome."),
    ("rank_correlation", "Of forecasts with outcomes, across the stocks of one instant."),
    (
        "top_less_bottom",
        "The mid's move in an instant's top decile less that in its bottom, in bp.",
    ),
    ("after_spread", "The same, buying at the ask and selling at the bid, before fees and impact."),
    ("band_coverage", "How often the outcome lies inside the 80% prediction interval."),
    ("timing", "A buy and a sell must be filled, now or later. The saving against half and half."),
    ("taker", "A round trip at the quotes, where the forecast exceeds the spread."),
    ("cross", "In at the quote before the cutoff, past half the spread, and out in the cross."),
)


def evaluation(result: Result) -> Layout:
    tables, record = result.tables, result.record
    has_folds = tables["by_fold"]["fold"].n_unique() > 1
    by_stock = recipes_bar_chart(
        "Gain by stock",
        "Stocks to the right of zero are forecast better than by the baseline.",
        tables["by_stock"].select("recipe", "stock_id", "gain"),
        _GAIN,
    )
    of_last = ", last fold" * has_folds
    importance = [
        _importance(own, _whose(tables, own["recipe"][0]) + of_last)
        for own in tables["importance"].partition_by("recipe", maintain_order=True)
    ]
    data = [_timeline(tables["timeline"], tables["gaps"]["day"]), *_gaps(tables)]
    if record["index"] != "none":
        data.append(_weights(tables["weights"], record, of_last))
    sections = [
        Section("Is the gain steady?", _gains(tables, record)),
        Section("Where is the gain?", _groups(tables)),
        Section("Can the forecasts be taken at face value?", _trust(tables, record)),
        Section("Which stocks and features?", [by_stock, *importance]),
        Section("What was it tested on?", data),
    ]
    listed = ("scores", "comparison", "trading", "groups", *["by_fold"] * has_folds, "by_stock")
    return Layout(
        f"Closing-auction forecasts: {record['target']}",
        _tiles(tables, record),
        [it for it in sections if it.charts],
        (*listed, "importance", "weights"),
        [it for it in _TERMS if it[0] not in _TRADES or it[0] in _policies(tables)],
    )


def explanation(result: Result) -> Layout:
    if "importance" in result.tables:
        charts = [_importance(result.tables["importance"])]
        return Layout("What the forecasts rest on", (), [Section("Features", charts)], result.shown)
    chart = bar_chart(
        "Largest contributions",
        "Features to the right of zero raise this forecast, and those to the left lower it.",
        result.tables["contributions"].select("feature", "contribution").head(_FEATURES_DRAWN),
        _scale("Contribution to the forecast", result.record),
        "Feature",
    )
    return Layout("One forecast explained", (), [Section("Features", [chart])], result.shown)


def _scale(label: str, record: Mapping[str, Any]) -> Scale:
    unit = _SHORT_UNITS.get(record["unit"])
    return Scale(f"{label} ({unit})" if unit else label)


def _whose(tables: Tables, name: str) -> str:
    return f" ({name})" * (len(tables["scores"]) > 1)


def _policies(tables: Tables) -> list[str]:
    return [row["policy"] for row in tables["trading"].to_dicts()]


def gain_tile(name: str, scores: Mapping[str, Any]) -> Tile:
    interval = "too few days for an interval"
    if exists(scores["gain_low"]):
        interval = f"95% interval {scores['gain_low']:.2%} to {scores['gain_high']:.2%}"
    return Tile(number(scores["gain"], "+.2%"), name, interval)


def _tiles(tables: Tables, record: Mapping[str, Any]) -> list[Tile]:
    it = tables["scores"].row(0, named=True)
    unit = _SHORT_UNITS.get(record["unit"], "")
    tiles = [
        gain_tile("gain over the baseline", it),
        Tile(
            f"{number(it['mae'], '#.4g')} {unit}",
            "mean absolute error",
            f"{number(it['baseline_mae'], '#.4g')} for {record['baseline']}",
        ),
    ]
    trades = tables["trading"].filter(recipe=it["recipe"]).to_dicts()
    if len(trades) < 2:
        name = "of directions right" if trades else "on the right side of the baseline"
        tiles.append(Tile(number(it["hit_rate"], ".1%"), name, f"over {it['rows']:,} forecasts"))
    return tiles + [earned_tile(_TRADES[trade["policy"]], trade) for trade in trades]


def _gains(tables: Tables, record: Mapping[str, Any]) -> list[Chart]:
    days = tables["by_day"]
    return [
        line_chart(
            "Cumulative gain",
            "The gain over all days so far, which settles as days are added.",
            by_recipe(days, "day", "cumulative_gain"),
            _SCORED_DAY,
            _GAIN,
            _BASELINE,
            days["day"],
        ),
        line_chart(
            "Error saved, day after day",
            "A straight climb is a steady gain; a step is owed to a few days.",
            by_recipe(days, "day", "cumulative_saving"),
            _SCORED_DAY,
            _scale("Sum of daily MAE saved", record),
            _BASELINE,
            days["day"],
        ),
        clock_chart(
            "Gain by time",
            "Where the line is high, that moment is easier to forecast.",
            by_recipe(tables["by_second"], "second", "gain"),
            _GAIN,
            record["cutoff"],
            _BASELINE,
        ),
    ]


def _groups(tables: Tables) -> list[Chart]:
    if tables["groups"].is_empty():
        return []
    return [
        interval_chart(
            f"Gain by {own['by'][0]}{_whose(tables, own['recipe'][0])}",
            "Where a bar crosses zero, the gain could be chance. A single day has no bar.",
            own.select("group", "gain", "gain_low", "gain_high"),
            _GAIN,
            "Group",
        )
        for own in tables["groups"].partition_by("recipe", "by", maintain_order=True)
    ]


def _trust(tables: Tables, record: Mapping[str, Any]) -> list[Chart]:
    days = tables["by_day"]
    if not days["band_coverage"].count():
        return [_deciles(tables, record)]
    return [
        _deciles(tables, record),
        clock_chart(
            "Interval coverage by time",
            "Below 80% the prediction interval is too narrow; above, it is too wide.",
            by_recipe(tables["by_second"], "second", "band_coverage"),
            _COVERED,
            record["cutoff"],
            _PROMISED,
        ),
        line_chart(
            "Interval coverage by day",
            "A dip is a day that moved more than the interval allowed for.",
            by_recipe(days, "day", "band_coverage"),
            _SCORED_DAY,
            _COVERED,
            _PROMISED,
            days["day"],
        ),
    ]


def _deciles(tables: Tables, record: Mapping[str, Any]) -> Chart:
    table, is_price = tables["deciles"], not tables["trading"].is_empty()
    y = Scale("Mean move of the mid (bp)") if is_price else _scale("Less the baseline", record)
    canvas = Canvas(Scale("Forecast decile, lowest to highest"), y)
    first = table.filter(recipe=table["recipe"][0])
    deciles, half = floats(first["decile"]), floats(first["half_spread"])
    lines = by_recipe(table, "decile", "realised")
    draw_lines(canvas, {f"realised, {name}": line for name, line in lines.items()})
    axes = canvas.axes
    axes.use_sticky_edges = False
    axes.plot(deciles, floats(first["forecast"]), "o", color=GREY, markerfacecolor="white")
    axes.axhline(0, color=GREY, linewidth=1, zorder=1.5)
    axes.set_xticks(range(1, 11))
    canvas.keys.append(Key(f"forecast{_whose(tables, first['recipe'][0])}", GREY, "ring"))
    if not is_price:
        caption = "Where the line meets the rings, the forecasts are of the right size."
        return canvas.chart("Outcomes beside forecasts", caption)
    axes.bar(deciles, 2 * half, 0.9, -half, color=PALE_GREY, zorder=1)
    canvas.keys.append(Key("half-spread", PALE_GREY, "block"))
    return canvas.chart(
        "The mid's move beside the half-spread",
        "A forecast is not a profit: a move inside the grey does not pay to cross the spread once.",
    )


def _importance(table: pl.DataFrame, whose: str = "") -> Chart:
    drawn = table.select("feature", "share").head(_FEATURES_DRAWN)
    return bar_chart(
        f"Feature importance{whose}",
        f"The {len(drawn)} features of {len(table):,} that the model leans on most.",
        drawn,
        Scale("Share of importance (%)", percent=True),
        "Feature",
    )


def _weights(table: pl.DataFrame, record: Mapping[str, Any], whose: str) -> Chart:
    title = f"Index weights{whose}"
    caption = f"Features use {WEIGHT_SOURCES[record['index']]}. Outcomes are {record['outcomes']}."
    if table["weight"].n_unique() == 1:
        return Chart(title, caption)
    scale = Scale("Weight in the index (%)", percent=True)
    return bar_chart(title, caption, table.select("stock_id", "weight"), scale)


def _timeline(table: pl.DataFrame, days: pl.Series) -> Chart:
    """Along trading days, so that a weekend does not look like a gap left before scoring."""
    table, days = table.sort("first"), days.sort()
    if table["first"].is_in(days.implode()).all():
        starts, ends = (floats(days.search_sorted(table[end])) for end in ("first", "last"))
    else:
        # A saved model's training days are not in the data, but its runs of days never overlap.
        ends = floats(table["days"].cum_sum()) - 1
        starts = ends - floats(table["days"]) + 1
    canvas, folds = rows_canvas(table.select("fold").unique().sort("fold"), _DAY, "Fold")
    rows = floats(folds["fold"].search_sorted(table["fold"]))
    is_scored = (table["role"] == "scored").to_numpy()
    for name, colour, own in (
        ("trained on", PALE_BLUE, ~is_scored),
        ("scored on", BLUE, is_scored),
    ):
        draw_bars(canvas, starts[own] - 0.5, ends[own] + 0.5, colour, 0.6, rows[own])
        canvas.keys.append(Key(name, colour, "block"))
    named = {starts[0]: table["first"][0], ends.max(): table["last"].max()}
    named |= dict(zip(starts[is_scored], table["first"].filter(is_scored), strict=True))
    name_days(canvas, named, ends.max() + 1)
    return canvas.chart("The split", "Each row is one model, with its training and scored days.")


def _gaps(tables: Tables) -> list[Chart]:
    gaps, empty = tables["gaps"], tables["empty_values"].filter(pl.col("empty") > 0)
    counts = {
        "stocks absent all day": "absent_stocks",
        "rows absent": "absent_rows",
        "targets empty": "empty_targets",
    }
    lines = {name: (gaps["day"], gaps[it]) for name, it in counts.items() if gaps[it].sum()}
    by_day = Chart("Gaps by day", "None: every stock has every row and target on every day.")
    by_column = Chart("Empty values", "None: every column is full.")
    if lines:
        caption = "What the data lacks on each day. Rows without a target are not scored."
        count = Scale("Stocks or rows (count)", whole=True)
        by_day = line_chart(by_day.title, caption, lines, _DAY, count, days=gaps["day"])
    if len(empty):
        by_column = bar_chart(
            by_column.title,
            "Columns with empty cells. Nasdaq gives no near or far price before second 300.",
            empty.select("column", "share"),
            Scale("Rows that are empty (%)", percent=True),
            "Column",
        )
    return [by_day, by_column]


LAYOUTS = {"auction evaluation": evaluation, "auction explanation": explanation}
