"""Charts of what an evaluation was run on: its split, its gaps, and its index."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from tapereader.auction.candidates.wording import WEIGHT_SOURCES
from tapereader.report.canvas import BLUE, PALE_BLUE, Scale
from tapereader.report.layout import Chart, Key
from tapereader.report.line_charts import floats, line_chart, name_days
from tapereader.report.row_charts import bar_chart, draw_bars, rows_canvas

_DAY = Scale("Trading day")


def weights_chart(table: pl.DataFrame, record: Mapping[str, Any], whose: str) -> Chart:
    title = f"Index weights{whose}"
    caption = f"Features use {WEIGHT_SOURCES[record['index']]}. Outcomes are {record['outcomes']}."
    if table["weight"].n_unique() == 1:
        return Chart(title, caption)
    scale = Scale("Weight in the index (%)", percent=True)
    return bar_chart(title, caption, table.select("stock_id", "weight"), scale)


def timeline_chart(table: pl.DataFrame, days: pl.Series) -> Chart:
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


def gap_charts(tables: Mapping[str, pl.DataFrame]) -> list[Chart]:
    gaps, empty = tables["gaps"], tables["empty_values"].filter(pl.col("empty") > 0)
    counts = {
        "stocks absent all day": "absent_stocks",
        "rows absent": "absent_rows",
        "targets empty": "empty_targets",
    }
    lines = {
        name: (gaps["day"], gaps[count]) for name, count in counts.items() if gaps[count].sum()
    }
    by_day = Chart("Gaps by day", "None: every stock has every row and target on every day.")
    by_column = Chart("Empty values", "None: every column is full.")
    if lines:
        caption = "What the data lacks on each day. Rows without a target are not scored."
        count = Scale("Stocks or rows (count)", whole=True)
        by_day = line_chart(by_day.title, caption, lines, _DAY, count, days=gaps["day"])
    if len(empty):
        by_column = bar_chart(
            by_column.title,
            "Columns with empty cells. Nasdaq gives no near or far price before the cutoff.",
            empty.select("column", "share"),
            Scale("Rows that are empty (%)", percent=True),
            "Column",
        )
    return [by_day, by_column]
