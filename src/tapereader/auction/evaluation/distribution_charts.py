"""Charts of whether intervals, quantiles and probabilities keep their promises."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from tapereader.report.canvas import GREY, Canvas, Scale, nothing_to_draw
from tapereader.report.layout import Chart, Key
from tapereader.report.line_charts import (
    by_recipe,
    clock_chart,
    draw_lines,
    floats,
    has_points,
    line_chart,
)

_COVERED, _PROMISED = Scale("Outcomes inside (%)", percent=True), ("80%", 0.8)


def distribution_charts(
    tables: Mapping[str, pl.DataFrame], record: Mapping[str, Any]
) -> list[Chart]:
    seconds, days, charts = tables["by_second"], tables["by_day"], []
    if len(tables["calibration"]):
        charts.append(_calibration(tables["calibration"]))
    if seconds["pinball_loss"].count():
        charts.append(_quantiles(seconds, record["cutoff"]))
    if days["band_coverage"].count():
        charts += [
            clock_chart(
                "Interval coverage by time",
                "Below 80% the prediction interval is too narrow; above, it is too wide.",
                by_recipe(seconds, "second", "band_coverage"),
                _COVERED,
                record["cutoff"],
                _PROMISED,
            ),
            line_chart(
                "Interval coverage by day",
                "A dip is a day that moved more than the interval allowed for.",
                by_recipe(days, "day", "band_coverage"),
                Scale("Scored day"),
                _COVERED,
                _PROMISED,
                days["day"],
            ),
        ]
    return charts


def _quantiles(seconds: pl.DataFrame, cutoff: int) -> Chart:
    """Of the first candidate that has any."""
    name = seconds.drop_nulls("pinball_loss")["recipe"][0]
    own = seconds.filter(recipe=name)
    lines = {
        shares.name.removeprefix("below_"): (own["second"], shares)
        for shares in own.select("^below_.*$")
        if shares.count()
    }
    whose = f" ({name})" if len(own) < len(seconds) else ""
    return clock_chart(
        f"Outcomes below each quantile{whose}",
        "Each line should lie flat at its own number, such as 10% for q10.",
        lines,
        Scale("Outcomes below (%)", percent=True),
        cutoff,
    )


def _calibration(table: pl.DataFrame) -> Chart:
    title, lines = "Probabilities beside outcomes", {}
    for own in table.partition_by("recipe", "period", maintain_order=True):
        name, period = own.select("recipe", "period").row(0)
        label = name if period == "all" else f"{name}, {period.replace('_', ' the ')}"
        lines[label] = own["mean_probability"], own["share"]
    if not has_points(lines):
        return nothing_to_draw(title)
    canvas = Canvas(
        Scale("Forecast probability, by decile (%)", percent=True),
        Scale("How often it happened (%)", percent=True),
    )
    draw_lines(canvas, lines)
    ends = np.sort(floats(table["mean_probability"]))[[0, -1]]
    canvas.axes.plot(ends, ends, color=GREY, linewidth=1, zorder=1.5)
    canvas.keys.append(Key("as forecast", GREY))
    return canvas.chart(title, "On the grey line, things happen as often as the forecast says.")
