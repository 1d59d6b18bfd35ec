"""Charts with stocks along both axes: the confusion matrix and the map."""

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.colors import PowerNorm, to_hex

from tapereader.report.canvas import (
    BLUE,
    FONT_SIZE,
    GREY,
    INK,
    Canvas,
    Scale,
    nothing_to_draw,
    shortened,
    text_width,
)
from tapereader.report.layout import Chart, Key
from tapereader.report.line_charts import evenly, floats
from tapereader.report.row_charts import MOST_NAMED, SOME_NAMED

_MOST_CELLS, _MOST_WRITTEN_CELLS, _MOST_NAMED_CELLS = 100, 8, 24
_MOST_POINTS, _MOST_TRAILS, _MOST_TRIED_NAMES = 2000, 60, 60
_NAME_ROOM, _NAME_SIZE, _MAP_SIDE = 70, 10, 285


def confusion_chart(table: pl.DataFrame) -> Chart:
    stocks = pl.concat([table["stock"], table["named"]]).unique().sort()
    count, cells = len(stocks), min(len(stocks), _MOST_CELLS)
    rows, columns = (
        stocks.search_sorted(table[side]).to_numpy().astype(int) * cells // count
        for side in ("stock", "named")
    )
    shares = np.zeros((cells, cells))
    np.maximum.at(shares, (rows, columns), np.nan_to_num(floats(table["share"])))

    named = evenly(count, count if count <= _MOST_NAMED_CELLS else SOME_NAMED).tolist()
    some = "" if len(named) == count else f": all {count:,}, some named"
    canvas = Canvas(Scale("Stock that the model named"), Scale(f"True stock{some}"), None)
    # The square root keeps rare mistakes visible.
    shades, norm = colormaps["Blues"], PowerNorm(0.5, 0, 1)
    canvas.axes.imshow(
        np.ma.masked_equal(shares, 0),
        shades,
        norm,
        aspect="auto",
        interpolation="none",
        extent=(-0.5, count - 0.5, count - 0.5, -0.5),
    )
    names = [shortened(name, _NAME_ROOM) for name in stocks.gather(named)]
    canvas.name_rows(named, names)
    widest = max(map(text_width, names))
    if (widest + 3) * (len(names) + 1) < _MAP_SIDE:
        canvas.axes.set_xticks(named, names)
    else:
        upright = {"rotation": 90, "rotation_mode": "anchor", "ha": "right", "va": "center"}
        canvas.axes.set_xticks(named, names, minor=False, **upright)
        canvas.below += widest - FONT_SIZE
    if count <= _MOST_WRITTEN_CELLS:
        for row, column in zip(*shares.nonzero(), strict=True):
            share = shares[row, column]
            colour = "white" if share > 0.4 else INK
            canvas.axes.text(column, row, f"{share:.0%}", ha="center", va="center", color=colour)
    for share in (0.01, 0.1, 0.25, 0.5, 1):
        canvas.keys.append(Key(f"{share:.0%}", to_hex(shades(norm(share))), "block"))
    caption = "A row is one stock's windows; those on the diagonal are right."
    pooled = " A cell shows the largest share among several stocks." * (cells < count)
    return canvas.chart("Confusion matrix", caption + pooled)


def map_chart(table: pl.DataFrame) -> Chart:
    title, count = "Which stocks trade alike", len(table)
    table = table.filter(pl.col("x").is_finite() & pl.col("y").is_finite())
    if table.is_empty():
        return nothing_to_draw(title)
    table = table[evenly(len(table), _MOST_POINTS)]
    now = np.array([floats(table["x"]), floats(table["y"])]).T
    then = np.array([floats(table["trained_x"]), floats(table["trained_y"])]).T
    unit = "(1 = typical distance)"
    canvas = Canvas(Scale(f"Main difference {unit}"), Scale(f"Second difference {unit}"), None)
    axes, reach = canvas.axes, now
    canvas.keys.append(Key("in this data", BLUE, "dot"))
    if len(now) <= _MOST_TRAILS and np.isfinite(then).any():
        trails = np.stack([then, now, np.full_like(now, np.nan)], axis=1).reshape(-1, 2)
        axes.plot(*trails.T, color=GREY, linewidth=0.7)
        axes.plot(*then.T, "o", color=GREY, markerfacecolor="white", markersize=3.5)
        canvas.keys.append(Key("in training", GREY, "ring"))
        reach = np.vstack([now, then])
    size = 5.5 if len(now) <= _MOST_TRAILS else 3
    axes.plot(*now.T, "o", color=BLUE, markersize=size, markeredgewidth=0, alpha=0.85)
    low, high = np.nanmin(reach, axis=0), np.nanmax(reach, axis=0)
    side = 1.15 * (high - low).max() or 1.0
    corner = (low + high - side) / 2
    axes.set(xlim=(corner[0], corner[0] + side), ylim=(corner[1], corner[1] + side))
    named = _name_points(canvas, table["stock"], (reach - corner) / side * _MAP_SIDE)
    caption = "Stocks that lie close together look alike to the model."
    if len(now) < count:
        caption += f" {len(now):,} of {count:,} are drawn."
    return canvas.chart(title, caption + " Names are given where they fit." * (named < count))


def _name_points(canvas: Canvas, names: pl.Series, marks: np.ndarray) -> int:
    """Name the first of `marks` from the outermost in, wherever a name covers nothing else."""
    points, taken, named = marks[: len(names)], np.hstack([marks - 1, marks + 1]), 0
    outermost = np.argsort(-np.hypot(*(points - points.mean(axis=0)).T), kind="stable")
    for place in outermost[:_MOST_TRIED_NAMES].tolist():
        name = shortened(names[place], 2 * _NAME_ROOM)
        size = np.array([text_width(name) * _NAME_SIZE / FONT_SIZE, _NAME_SIZE - 1])
        for side in np.array(
            [(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)]
        ):
            middle = points[place] + side * (size / 2 + 3)
            low, high = middle - size / 2, middle + size / 2
            covers = ((low < taken[:, 2:]) & (high > taken[:, :2])).all(axis=1).any()
            if named < MOST_NAMED and low.min() > 0 and high.max() < _MAP_SIDE and not covers:
                x, y = middle / _MAP_SIDE
                axes = canvas.axes
                axes.text(
                    x, y, name, ha="center", va="center", size=_NAME_SIZE, transform=axes.transAxes
                )
                taken, named = np.vstack([taken, [*low, *high]]), named + 1
                break
    return named
