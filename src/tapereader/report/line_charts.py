"""Charts of figures along days, seconds or another ordered axis."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from tapereader.market.spec import CLOSE
from tapereader.report.canvas import COLOURS, GREY, INK, Canvas, Scale, nothing_to_draw, text_width
from tapereader.report.cells import clock_time
from tapereader.report.layout import Chart, Key

Lines = Mapping[str, tuple[Any, Any]]

# Lines differ in dashes as well as colour, for a page printed in grey.
_DASHES = ("solid", "dashed", "dotted")
_MOST_DOTS = 20
_AXIS_ROOM = 240


def floats(values: Any) -> np.ndarray:
    """The values as an array, with NaN for any that cannot be drawn."""
    array = pl.Series(values).cast(pl.Float64).to_numpy()
    return np.where(np.isfinite(array), array, np.nan)


def evenly(count: int, most: int) -> np.ndarray:
    """
    >>> evenly(9, 3).tolist(), evenly(2, 3).tolist()
    ([0, 4, 8], [0, 1])
    """
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def by_recipe(table: pl.DataFrame, x: str, y: str) -> Lines:
    parts = table.partition_by("recipe", maintain_order=True)
    return {part["recipe"][0]: (part[x], part[y]) for part in parts}


def has_points(lines: Lines) -> bool:
    return any(np.isfinite(floats(y)).any() for _, y in lines.values())


def draw_lines(canvas: Canvas, lines: Lines) -> None:
    for place, (name, (x, y)) in enumerate(lines.items()):
        key = Key(name, COLOURS[place % len(COLOURS)], _DASHES[place % len(_DASHES)])
        marker = "o" if np.isfinite(floats(y)).sum() <= _MOST_DOTS else None
        style: Any = {"color": key.colour, "linestyle": key.mark, "zorder": 3 - place / len(lines)}
        canvas.axes.plot(floats(x), floats(y), marker=marker, **style)
        canvas.keys.append(key)
    canvas.axes.grid(axis="y")


def draw_level(canvas: Canvas, name: str, level: float) -> None:
    canvas.axes.axhline(level, color=GREY, linewidth=1, zorder=1.5)
    canvas.keys.append(Key(name, GREY))


def line_chart(
    title: str,
    caption: str,
    lines: Lines,
    x: Scale,
    y: Scale,
    level: tuple[str, float] | None = None,
    days: pl.Series | None = None,
) -> Chart:
    """With `days`, the x values are among them, and are spaced evenly as trading days are."""
    if not has_points(lines):
        return nothing_to_draw(title)
    canvas = Canvas(x, y)
    if days is not None:
        days = day_axis(canvas, days)
        lines = {name: (days.search_sorted(own), values) for name, (own, values) in lines.items()}
    draw_lines(canvas, lines)
    if level:
        draw_level(canvas, *level)
    return canvas.chart(title, caption)


def clock_chart(
    title: str,
    caption: str,
    lines: Lines,
    y: Scale,
    cutoff: int,
    level: tuple[str, float] | None = None,
) -> Chart:
    """Along the auction's seconds, shown as clock times, with the on-close `cutoff` marked."""
    if not has_points(lines):
        return nothing_to_draw(title)
    canvas = Canvas(Scale("Time in New York"), y)
    draw_lines(canvas, lines)
    if level:
        draw_level(canvas, *level)
    canvas.axes.axvline(cutoff, color=INK, linewidth=1, linestyle="dotted", zorder=1.5)
    canvas.keys.append(Key(f"{clock_time(cutoff)} cutoff for on-close orders", INK, "dotted"))
    ticks = range(0, CLOSE + 1, 120)
    canvas.axes.set_xticks(ticks, [clock_time(second) for second in ticks])
    canvas.axes.set_xlim(-15, CLOSE + 15)
    return canvas.chart(title, caption)


def day_axis(canvas: Canvas, days: pl.Series) -> pl.Series:
    """Name some of the distinct `days` at positions 0, 1, 2 and on, and return them in order."""
    days = days.unique().sort()
    named = evenly(len(days), 6 if days.dtype.is_integer() else 3).tolist()
    name_days(canvas, {place: days[place] for place in named}, len(days) - 1)
    return days


def name_days(canvas: Canvas, days: Mapping[Any, Any], span: float) -> None:
    """Put a tick at as many of `days` as have room, trying them in order. Keys are positions."""
    room = (max(text_width(str(day)) for day in days.values()) + 4) / _AXIS_ROOM * span
    places = sorted(_spaced(days, room))
    canvas.axes.set_xticks(places, [str(days[place]) for place in places])
    # The last date is wider than the margin, so it needs room inside the axes.
    canvas.axes.set_xmargin(0.08)


def _spaced(places: Iterable[float], room: float) -> Sequence[float]:
    chosen: list[float] = []
    for place in places:
        if all(abs(place - other) >= room for other in chosen):
            chosen.append(place)
    return chosen
