"""Charts with a row for each stock, feature or fold.

Past `MOST_NAMED` rows only some are named, and past `MOST_DRAWN` an even sample is drawn, with both
ends. So a chart's size, and the time to draw it, stop growing with the number of stocks.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import LogLocator, NullLocator

from tapereader.report.canvas import (
    BLUE,
    COLOURS,
    GREY,
    PALE_BLUE,
    VERMILION,
    Canvas,
    Scale,
    label_ticks,
    nothing_to_draw,
)
from tapereader.report.layout import Chart, Key
from tapereader.report.line_charts import evenly, floats

MOST_NAMED, MOST_DRAWN, SOME_NAMED = 30, 200, 16
_ROW_HEIGHT, _LEAST_HEIGHT = 13.5, 110
_RATIO_FOR_LOG_SCALE = 40


def rows_canvas(table: pl.DataFrame, x: Scale, noun: str) -> tuple[Canvas, pl.DataFrame]:
    """A canvas with the first column's names from the top down, and the rows to draw on it."""
    drawn = table[evenly(len(table), MOST_DRAWN)]
    named = evenly(len(drawn), MOST_NAMED if len(drawn) <= MOST_NAMED else SOME_NAMED).tolist()
    count = f"{len(drawn)} of {len(table):,}" if len(drawn) < len(table) else f"all {len(table)}"
    label = noun if len(named) == len(table) else f"{noun}: {count}, some named"
    height = _ROW_HEIGHT * (len(drawn) if len(drawn) <= MOST_NAMED else 22)
    canvas = Canvas(x, Scale(label), max(height, _LEAST_HEIGHT))
    canvas.name_rows(named, drawn.to_series().gather(named).to_list())
    canvas.axes.set_ylim(len(drawn) - 0.3, -0.7)
    canvas.axes.grid(axis="x")
    return canvas, drawn


def draw_bars(
    canvas: Canvas, left: Any, right: Any, colour: str, thickness: float = 0.7, rows: Any = None
) -> None:
    """All bars as one shape, which is many times quicker than a shape each."""
    left, right = np.broadcast_arrays(left, right)
    if rows is None:
        rows, thickness = np.arange(len(right)), thickness if len(right) <= MOST_NAMED else 1
    top, bottom = rows - thickness / 2, rows + thickness / 2
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    corners = corners.transpose(2, 0, 1)[np.isfinite(left + right) & (left != right)]
    if len(corners):
        shape = Path.make_compound_path_from_polys(corners)
        canvas.axes.add_artist(PathPatch(shape, facecolor=colour, linewidth=0, snap=False))
        canvas.axes.update_datalim(corners.reshape(-1, 2))
        canvas.axes.autoscale(axis="x")


def ranked(table: pl.DataFrame, by: str) -> pl.DataFrame:
    known = table.filter(pl.col(by).cast(pl.Float64).is_finite())
    return known.sort(by, descending=True, maintain_order=True)


def bar_chart(
    title: str,
    caption: str,
    table: pl.DataFrame,
    x: Scale,
    noun: str = "Stock",
    recipes: Sequence[str] = (),
) -> Chart:
    """Names in the first column and values in the second, drawn from the largest down.

    With several `recipes` there is a column for each, and all but the first are drawn as dots.
    """
    table = ranked(table, table.columns[1])
    if table.is_empty():
        return nothing_to_draw(title)
    canvas, drawn = rows_canvas(table, x, noun)
    values = floats(drawn.to_series(1))
    if len(recipes) > 1:
        draw_bars(canvas, 0, values, PALE_BLUE)
        canvas.keys.append(Key(recipes[0], PALE_BLUE, "block"))
    else:
        draw_bars(canvas, 0, values.clip(min=0), BLUE)
        draw_bars(canvas, 0, values.clip(max=0), VERMILION)
    for place, name in enumerate(recipes[1:], 1):
        key = Key(name, COLOURS[place % len(COLOURS)], "dot" if place % 2 else "ring")
        draw_dots(canvas, drawn.to_series(1 + place), key)
    every = floats(drawn[:, 1:].to_numpy().ravel())
    if np.nanmin(every) < 0:
        canvas.axes.axvline(0, color=GREY, linewidth=1)
    else:
        canvas.axes.set_xlim(0, 1.03 * np.nanmax(every) or 1)
    return canvas.chart(title, caption)


def recipes_bar_chart(title: str, caption: str, table: pl.DataFrame, x: Scale) -> Chart:
    """From columns of recipe, stock and value: bars for the first recipe, dots for the others."""
    _, stock, value = table.columns
    names = table["recipe"].unique(maintain_order=True).to_list()
    wide = table.select(stock).unique(maintain_order=True)
    for place, name in enumerate(names):
        own = table.filter(recipe=name).select(stock, pl.col(value).alias(str(place)))
        wide = wide.join(own, on=stock, how="left", maintain_order="left")
    return bar_chart(title, caption, wide, x, recipes=names)


def draw_dots(canvas: Canvas, values: pl.Series, key: Key) -> None:
    canvas.axes.plot(
        floats(values),
        np.arange(len(values)),
        "o",
        color=key.colour,
        markerfacecolor="white" if key.mark == "ring" else key.colour,
        markersize=4.5 if len(values) <= MOST_NAMED else 1.8,
    )
    canvas.keys.append(key)


def interval_chart(title: str, caption: str, table: pl.DataFrame, x: Scale, noun: str) -> Chart:
    """From columns of name, value, low and high: a dot in a bar for each row, in their order."""
    if not np.isfinite(floats(table.to_series(1))).any():
        return nothing_to_draw(title)
    canvas, drawn = rows_canvas(table, x, noun)
    draw_bars(canvas, floats(drawn.to_series(2)), floats(drawn.to_series(3)), PALE_BLUE, 0.4)
    draw_dots(canvas, drawn.to_series(1), Key(table.columns[1], BLUE, "dot"))
    canvas.keys.append(Key("95% interval", PALE_BLUE, "block"))
    canvas.axes.axvline(0, color=GREY, linewidth=1)
    return canvas.chart(title, caption)


def range_chart(title: str, caption: str, table: pl.DataFrame, x: Scale) -> Chart:
    """Each stock's quantiles and mean, on a log scale where they lie far apart."""
    table = ranked(table, "mean")
    if table.is_empty():
        return nothing_to_draw(title)
    every = table.select("p10", "p90", "mean").to_numpy()
    is_positive = table.select("median", "mean").to_numpy().min() > 0
    is_log = is_positive and every.max() > _RATIO_FOR_LOG_SCALE * every[every > 0].min()
    canvas, drawn = rows_canvas(
        table, Scale(f"{x.label}, log scale" if is_log else x.label), "Stock"
    )
    if is_log:
        canvas.axes.set_xscale("log")
        canvas.axes.xaxis.set_major_locator(LogLocator(numticks=6))
        canvas.axes.xaxis.set_minor_locator(NullLocator())
        label_ticks(canvas.axes.xaxis, x)
    for name, low, high, colour in [
        ("10th to 90th percentile", "p10", "p90", "#dcebf5"),
        ("middle half", "p25", "p75", PALE_BLUE),
    ]:
        draw_bars(canvas, floats(drawn[low]), floats(drawn[high]), colour)
        canvas.keys.append(Key(name, colour, "block"))
    draw_dots(canvas, drawn["mean"], Key("mean", VERMILION, "ring"))
    draw_dots(canvas, drawn["median"], Key("median", BLUE, "dot"))
    if is_log:
        # A locked book's spread of zero has no place on this scale: its bar runs off the left.
        canvas.axes.set_xlim(every[every > 0].min() / 1.3, every.max() * 1.3)
    return canvas.chart(title, caption)


def share_chart(title: str, caption: str, table: pl.DataFrame, x: Scale) -> Chart:
    """From columns of stock, venue and share: a bar for each stock, divided among the venues."""
    share = table.columns[2]
    venues = table["venue"].unique().sort()
    if len(venues) > len(COLOURS):
        sizes = table.group_by("venue").agg(pl.sum(share)).sort(share, "venue", descending=True)
        venues = sizes["venue"].head(len(COLOURS)).sort()
    parts = [
        pl.col(share).filter(pl.col("venue") == venue).sum().alias(str(place))
        for place, venue in enumerate(venues)
    ]
    wide = table.drop_nulls(share).group_by("stock", maintain_order=True).agg(parts)
    if wide.is_empty():
        return nothing_to_draw(title)
    canvas, drawn = rows_canvas(ranked(wide, "0"), x, "Stock")
    reached = np.zeros(len(drawn))
    for venue, colour, shares in zip(venues, COLOURS, drawn.drop("stock"), strict=False):
        draw_bars(canvas, reached, reached + floats(shares), colour, 0.8)
        reached = reached + floats(shares)
        canvas.keys.append(Key(f"venue {venue}", colour, "block"))
    if len(venues) < table["venue"].n_unique():
        draw_bars(canvas, reached, 1, GREY, 0.8)
        canvas.keys.append(Key("other venues", GREY, "block"))
    canvas.axes.set_xlim(0, 1)
    return canvas.chart(title, caption)
