"""The pages of the auction's evaluations and explanations."""

from collections.abc import Mapping

import polars as pl

from tapereader.report.canvas import BLUE, GREY, PALE_BLUE, PALE_GREY, Canvas, Scale
from tapereader.report.cells import exists, number
from tapereader.report.layout import Chart, Key, Layout, Section, Tile
from tapereader.report.line_charts import by_recipe, draw_lines, floats, line_chart, name_days
from tapereader.report.row_charts import bar_chart, draw_bars, recipes_bar_chart, rows_canvas
from tapereader.result import Result

Tables = Mapping[str, pl.DataFrame]

_FEATURES_DRAWN = 20
_DAY, _SCORED_DAY = Scale("Trading day"), Scale("Scored day")
_SECOND = Scale("Seconds into the closing auction", whole=True)
_GAIN = Scale("Gain over zero (% of MAE)", percent=True)
_COVERED = Scale("Moves inside the band (%)", percent=True)
_ZERO, _PROMISED = ("zero forecast", 0.0), ("promised 80%", 0.8)
_WEIGHT_SOURCES = {
    "file": "from the index file",
    "column": "from the data's weight column",
    "regression": "recovered from the targets by regression",
    "equal": "taken as equal, as the data gives no others",
    "none": "of zero, so that moves are raw returns",
}
_TERMS = (
    ("mae", "Mean absolute error, in basis points (bp). zero_mae is that of always forecasting 0."),
    ("gain", "The share of zero_mae that the forecasts remove."),
    ("hit_rate", "How often a forecast has the sign of the move."),
    ("rank_correlation", "Of forecasts with moves, across the stocks of one instant."),
    ("top_less_bottom", "The move of an instant's top tenth of forecasts less its bottom tenth's."),
    ("after_spread", "The same, less the spread paid to get in and out, but no fees or impact."),
    ("band_coverage", "How often the move lies inside the 80% band."),
)


def evaluation(result: Result) -> Layout:
    tables = result.tables
    first = tables["scores"]["recipe"][0]
    of_first = f" ({first})" * (len(tables["scores"]) > 1)
    has_folds = tables["by_fold"]["fold"].n_unique() > 1
    of_last = ", last fold" * has_folds
    by_stock = recipes_bar_chart(
        "Gain by stock",
        "Stocks to the right of zero are forecast better than by zero.",
        tables["by_stock"].select("recipe", "stock_id", "gain"),
        _GAIN,
    )
    importance = _importance(tables["importance"].filter(recipe=first), of_first + of_last)
    weights = _weights(tables["weights"], result.record["index"], of_last)
    timeline = _timeline(tables["timeline"], tables["gaps"]["day"])
    return Layout(
        "Closing-auction forecasts",
        _tiles(tables["scores"]),
        [
            Section("Is the gain steady?", _gains(tables)),
            Section("Is it worth the spread, and are the bands honest?", _trust(tables, of_first)),
            Section("Which stocks and features?", [by_stock, importance, weights]),
            Section("What was it tested on?", [timeline, *_gaps(tables)]),
        ],
        ("scores", "comparison", *["by_fold"] * has_folds, "by_stock", "importance", "weights"),
        _TERMS,
    )


def explanation(result: Result) -> Layout:
    if "importance" in result.tables:
        charts = [_importance(result.tables["importance"])]
        return Layout("What the forecasts rest on", (), [Section("Features", charts)], result.shown)
    chart = bar_chart(
        "Largest contributions",
        "Features to the right of zero raise this forecast, and those to the left lower it.",
        result.tables["contributions"].select("feature", "contribution").head(_FEATURES_DRAWN),
        Scale("Contribution to the forecast (bp)"),
        "Feature",
    )
    return Layout("One forecast explained", (), [Section("Features", [chart])], result.shown)


def _tiles(scores: pl.DataFrame) -> list[Tile]:
    it = scores.row(0, named=True)
    interval = "too few days for an interval"
    if exists(it["gain_low"]):
        interval = f"95% interval {it['gain_low']:.2%} to {it['gain_high']:.2%}"
    return [
        Tile(number(it["gain"], "+.2%"), "gain over a zero forecast", interval),
        Tile(
            f"{number(it['mae'], '.3f')} bp",
            "mean absolute error",
            f"{number(it['zero_mae'], '.3f')} bp for a zero forecast",
        ),
        Tile(
            number(it["hit_rate"], ".1%"), "of directions right", f"over {it['rows']:,} forecasts"
        ),
        Tile(
            f"{number(it['after_spread'], '+.2f')} bp",
            "top less bottom tenth, after the spread",
            f"{number(it['top_less_bottom'], '+.2f')} bp before it",
        ),
    ]


def _gains(tables: Tables) -> list[Chart]:
    days = tables["by_day"]
    return [
        line_chart(
            "Cumulative gain over zero",
            "The gain over all days so far, which settles as days are added.",
            by_recipe(days, "day", "cumulative_gain"),
            _SCORED_DAY,
            _GAIN,
            _ZERO,
            days["day"],
        ),
        line_chart(
            "Error saved, day after day",
            "A straight climb is a steady gain; a step is owed to a few days.",
            by_recipe(days, "day", "cumulative_saving"),
            _SCORED_DAY,
            Scale("Sum of daily MAE saved (bp)"),
            _ZERO,
            days["day"],
        ),
        line_chart(
            "Gain by second",
            "Where the line is high, that moment is easier to forecast.",
            by_recipe(tables["by_second"], "second", "gain"),
            _SECOND,
            _GAIN,
            _ZERO,
        ),
    ]


def _trust(tables: Tables, of_first: str) -> list[Chart]:
    days = tables["by_day"]
    return [
        _deciles(tables["deciles"], of_first),
        line_chart(
            "Band coverage by second",
            "Below 80% the band is too narrow; above, it is too wide.",
            by_recipe(tables["by_second"], "second", "band_coverage"),
            _SECOND,
            _COVERED,
            _PROMISED,
        ),
        line_chart(
            "Band coverage by day",
            "A dip is a day that moved more than the band allowed for.",
            by_recipe(days, "day", "band_coverage"),
            _SCORED_DAY,
            _COVERED,
            _PROMISED,
            days["day"],
        ),
    ]


def _deciles(table: pl.DataFrame, of_first: str) -> Chart:
    canvas = Canvas(Scale("Forecast decile, lowest to highest"), Scale("Mean move (bp)"))
    first = table.filter(recipe=table["recipe"][0])
    deciles, half = floats(first["decile"]), floats(first["half_spread"])
    lines = by_recipe(table, "decile", "realised")
    draw_lines(canvas, {f"realised, {name}": line for name, line in lines.items()})
    axes = canvas.axes
    axes.use_sticky_edges = False
    axes.plot(deciles, floats(first["forecast"]), "o", color=GREY, markerfacecolor="white")
    axes.bar(deciles, 2 * half, 0.9, -half, color=PALE_GREY, zorder=1)
    axes.axhline(0, color=GREY, linewidth=1, zorder=1.5)
    axes.set_xticks(range(1, 11))
    canvas.keys += [
        Key(f"forecast{of_first}", GREY, "ring"),
        Key("half-spread", PALE_GREY, "block"),
    ]
    return canvas.chart(
        "Realised move beside the half-spread",
        "A forecast is not a profit: a move inside the grey does not pay to cross the spread once.",
    )


def _importance(table: pl.DataFrame, whose: str = "") -> Chart:
    drawn = table.select("feature", "share").head(_FEATURES_DRAWN)
    return bar_chart(
        f"Feature importance{whose}",
        f"The {len(drawn)} features of {len(table):,} that the trees lean on most.",
        drawn,
        Scale("Share of importance (%)", percent=True),
        "Feature",
    )


def _weights(table: pl.DataFrame, source: str, whose: str) -> Chart:
    title = f"Index weights{whose}"
    caption = f"Moves are measured against an index with weights {_WEIGHT_SOURCES[source]}."
    if table["weight"].n_unique() == 1:
        return Chart(title, f"{caption} Each stock weighs {number(table['weight'][0], '.2%')}.")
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
