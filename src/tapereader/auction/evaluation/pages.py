"""The pages of the auction's evaluations and explanations."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from tapereader.auction.backtest.pages import earned_tile
from tapereader.auction.evaluation.data_charts import gap_charts, timeline_chart, weights_chart
from tapereader.auction.evaluation.distribution_charts import distribution_charts
from tapereader.auction.evaluation.headline import within_text
from tapereader.auction.evaluation.recent_medians import RECENT_DAYS
from tapereader.auction.evaluation.typical import WITHIN
from tapereader.report.canvas import GREY, PALE_GREY, Canvas, Scale
from tapereader.report.cells import clock_time, exists, number, worth_showing
from tapereader.report.layout import Chart, Key, PageLayout, Section, Tile
from tapereader.report.line_charts import (
    by_recipe,
    clock_chart,
    draw_lines,
    floats,
    line_chart,
)
from tapereader.report.row_charts import (
    bar_chart,
    interval_chart,
    recipes_bar_chart,
)
from tapereader.result import Result

Tables = Mapping[str, pl.DataFrame]

_FEATURES_DRAWN = 20
_SCORED_DAY = Scale("Scored day")
_GAIN = Scale("Gain (% of baseline's error)", percent=True)
_BASELINE = ("baseline", 0.0)
_SHORT_UNITS = {"basis points": "bp", "percent": "%", "natural logarithms of dollars": "log $"}
_RECENT = f"the last {RECENT_DAYS} days' median"
_PERIODS = {"before_cutoff": "before the cutoff", "after_cutoff": "after the cutoff"}
_TRADES = {
    "timing": "per order saved by timing",
    "taker": "per order from taking liquidity",
    "cross": "per order into the cross",
}
_TERMS = (
    ("mae", "Mean absolute error. baseline_mae is that of the baseline."),
    ("gain", "The share of the baseline's error that the forecasts remove."),
    ("within", "Half of the forecasts lie within this share of the size."),
    ("mae_cents", "The mean absolute error in cents a share."),
    ("recent_median_mae", "The error of each stock's median over its last 20 days."),
    ("slope", "Of outcomes on forecasts. Below 1 the forecasts are too bold, and above too timid."),
    ("hit_rate", "How often a forecast is on the same side of the baseline as the outcome."),
    ("rank_correlation", "Of forecasts with outcomes, across the stocks of one instant."),
    (
        "top_less_bottom",
        "The mid's move in an instant's top decile less that in its bottom, in bp.",
    ),
    ("after_spread", "The same, buying at the ask and selling at the bid, before fees and impact."),
    ("band_coverage", "How often the outcome lies inside the 80% prediction interval."),
    ("pinball_loss", "The quantiles' mean loss. It is lowest where they are true and tight."),
    ("below_q10", "The share of outcomes below the quantile q10. It should be 10%."),
    ("brier", "The mean squared error of a probability."),
    ("brier_skill", "The share of a constant probability's Brier score that is removed."),
    ("timing", "A buy and a sell must be filled, now or later. The saving against half and half."),
    ("taker", "A round trip at the quotes, where the forecast exceeds the spread."),
    ("cross", "In at the quote before the cutoff, past half the spread, and out in the cross."),
)


def evaluation(result: Result) -> PageLayout:
    tables, record = result.tables, result.record
    has_folds = tables["by_fold"]["fold"].n_unique() > 1
    by_stock = recipes_bar_chart(
        "Gain by stock",
        "Stocks to the right of zero are forecast better than by the baseline.",
        tables["by_stock"].select("recipe", "stock_id", "gain"),
        _GAIN,
    )
    of_last = ", last fold" if has_folds else ""
    importance = [
        _importance(own, _whose(tables, own["recipe"][0]) + of_last)
        for own in tables["importance"].partition_by("recipe", maintain_order=True)
    ]
    data = [timeline_chart(tables["timeline"], tables["gaps"]["day"]), *gap_charts(tables)]
    if record["index"] != "none":
        data.append(weights_chart(tables["weights"], record, of_last))
    sections = [
        Section("How close is it, by the clock?", _errors_by_time(tables, record)),
        Section("Is the gain steady?", _gains(tables, record)),
        Section("Where is the gain?", _groups(tables)),
        Section(
            "Can the forecasts be taken at face value?",
            [_deciles(tables, record), *distribution_charts(tables, record)],
        ),
        Section("Which stocks and features?", [by_stock, *importance]),
        Section("What was it tested on?", data),
    ]
    listed = ["by_minute", "by_period", "scores", "comparison", "trading", "groups", "calibration"]
    listed += ["by_fold"] if has_folds else []
    used = {name for table in tables.values() for name in worth_showing(table).columns}
    used.update(trade["policy"] for trade in tables["trading"].to_dicts())
    return PageLayout(
        f"Closing-auction forecasts: {record['target']}",
        _tiles(tables, record),
        [section for section in sections if section.charts],
        (*listed, "by_stock", "quality", "importance", "weights"),
        [(term, meaning) for term, meaning in _TERMS if term in used],
    )


def explanation(result: Result) -> PageLayout:
    if "importance" in result.tables:
        charts = [_importance(result.tables["importance"])]
        return PageLayout(
            "What the forecasts rest on", (), [Section("Features", charts)], result.shown
        )
    chart = bar_chart(
        "Largest contributions",
        "Features to the right of zero raise this forecast, and those to the left lower it.",
        result.tables["contributions"].select("feature", "contribution").head(_FEATURES_DRAWN),
        _scale("Contribution to the forecast", result.record),
        "Feature",
    )
    return PageLayout("One forecast explained", (), [Section("Features", [chart])], result.shown)


def _scale(label: str, record: Mapping[str, Any]) -> Scale:
    unit = _SHORT_UNITS.get(record["unit"])
    return Scale(f"{label} ({unit})" if unit else label)


def _whose(tables: Tables, name: str) -> str:
    return f" ({name})" if len(tables["scores"]) > 1 else ""


def gain_tile(name: str, scores: Mapping[str, Any]) -> Tile:
    interval = "too few days for an interval"
    if exists(scores["gain_low"]):
        interval = f"95% interval {scores['gain_low']:.2%} to {scores['gain_high']:.2%}"
    return Tile(number(scores["gain"], "+.2%"), name, interval)


def _tiles(tables: Tables, record: Mapping[str, Any]) -> list[Tile]:
    """Of the first candidate. A closing target's are of the time before the cutoff, if any is."""
    scores, *_ = tables["scores"].to_dicts()
    periods, trades = (
        tables[name].filter(recipe=scores["recipe"]).to_dicts() for name in ("by_period", "trading")
    )
    tiles = [gain_tile(f"gain {_PERIODS[period['period']]}", period) for period in periods]
    when = ""
    if periods:
        scores, when = periods[0], f" {_PERIODS[periods[0]['period']]}"
    else:
        tiles.append(gain_tile("gain over the baseline", scores))
    first_second = tables["by_second"].row(0, named=True)
    if "within" in first_second:
        return [*_size_tiles(first_second), *tiles]
    tiles.append(_error_tile(scores, when, record))
    if len(tiles) + len(trades) < 4 and exists(scores["hit_rate"]):
        name, detail = "on the right side of the baseline", f"over {scores['rows']:,} forecasts"
        tiles.append(Tile(f"{scores['hit_rate']:.1%}", name, detail))
    return tiles + [earned_tile(_TRADES[trade["policy"]], trade) for trade in trades]


def _size_tiles(scores: Mapping[str, Any]) -> list[Tile]:
    own, baseline, recent = (within_text(scores[column]) for column in WITHIN.values())
    name = f"typical error at {clock_time(scores['second'])}"
    tiles = [Tile(own, name, f"{baseline} for the baseline")]
    if exists(scores["recent_median_within"]):
        tiles.append(Tile(recent, f"for {_RECENT}", "which any desk has for free"))
    return tiles


def _error_tile(scores: Mapping[str, Any], when: str, record: Mapping[str, Any]) -> Tile:
    key, name, unit = "mae", "mean error", _SHORT_UNITS.get(record["unit"], "")
    if record["unit"] == "probability":
        key, name = "brier", "Brier score"
    elif when and exists(scores["mae_cents"]):
        key, unit = "mae_cents", "cents"
    own, free = (
        f"{number(scores[whose + key], '#.4g')} {unit}".strip() for whose in ("", "baseline_")
    )
    return Tile(own, name + when, f"{free} for {record['baseline']}")


def _errors_by_time(tables: Tables, record: Mapping[str, Any]) -> list[Chart]:
    seconds = tables["by_second"]
    key, scale = "mae", _scale("Mean error", record)
    if "within" in seconds:
        key, scale = "within", Scale("Typical error (% of the size)", percent=True)
    elif record["unit"] == "probability":
        key, scale = "brier", Scale("Brier score")
    elif seconds["mae_cents"].count():
        key, scale = "mae_cents", Scale("Mean error (cents a share)")
    lines, first = (
        dict(by_recipe(seconds, "second", key)),
        seconds.filter(recipe=seconds["recipe"][0]),
    )
    for name, column in (
        (record["baseline"], f"baseline_{key}"),
        (_RECENT, "recent_median_within"),
    ):
        if column in first and first[column].count():
            lines[name] = first["second"], first[column]
    return [
        clock_chart(
            "Error by time",
            "Lower is better. The forecast is worth the gap between its line and the free ones.",
            lines,
            scale,
            record["cutoff"],
        ),
        clock_chart(
            "Gain by time",
            "Where the line is high, that moment is easier to forecast.",
            by_recipe(seconds, "second", "gain"),
            _GAIN,
            record["cutoff"],
            _BASELINE,
        ),
    ]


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
            _scale("Sum of daily error saved", record),
            _BASELINE,
            days["day"],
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


LAYOUTS = {"auction evaluation": evaluation, "auction explanation": explanation}
