"""The page of a model's status."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from tapereader.auction.evaluation.pages import gain_tile
from tapereader.report.canvas import BLUE, GREY, PALE_BLUE, Canvas, Scale, nothing_to_draw
from tapereader.report.cells import number
from tapereader.report.layout import Chart, Key, PageLayout, Section, Tile
from tapereader.report.line_charts import day_axis, draw_level, floats, line_chart
from tapereader.result import Result

_DAY = Scale("Scored day")
_TERMS = (
    ("gain", "The share of the baseline's error that was removed, on days not yet learnt."),
    ("rolling_gain", "The gain over the latest scored days, with its 95% interval."),
    ("band_coverage", "How often the outcome lay inside the 80% prediction interval."),
    ("times_usual", "An input's size over the last few days, as a multiple of that in training."),
)


def status_page(result: Result) -> PageLayout:
    skipped = ["skipped"] if result["skipped"] else []
    if not result["scored_days"]:
        return PageLayout("Model status", tables=skipped)
    days, drift = result.tables["by_day"], result.tables["drift_by_day"]
    inputs = drift.partition_by("input", maintain_order=True)
    charts = [
        _rolling_gain(days, result["days"]),
        line_chart(
            "Interval coverage by day",
            "A lasting fall means that outcomes have grown wilder than the model expects.",
            {"coverage": (days["day"], days["band_coverage"])},
            _DAY,
            Scale("Outcomes inside (%)", percent=True),
            ("80%", 0.8),
            days["day"],
        ),
        line_chart(
            "Drift of the inputs",
            "A spike is one unusual day. A lasting step is a reason to train anew.",
            {own["input"][0]: (own["day"], own["times_usual"].log(2)) for own in inputs},
            _DAY,
            Scale("Doublings of the usual size"),
            ("as in training", 0.0),
            days["day"],
        ),
    ]
    tiles = [
        gain_tile(f"gain over the last {result['days']} scored days", result.summary),
        Tile("Raised" if result["decayed"] else "Quiet", "alarm", "for a clear fall in the gain"),
        Tile(number(result["band_coverage"], ".1%"), "inside the 80% interval", "on those days"),
        Tile(str(result["model_version"]), "version", f"last day learnt: {result['last_day']}"),
    ]
    sections = [Section("Is the model still sound?", charts)]
    return PageLayout(
        "Model status", tiles, sections, ("scores", *skipped, "drift", "by_day"), _TERMS
    )


def desk_page(results: Mapping[str, Result], desk: Result) -> PageLayout:
    """Each model's gain, and its charts in a section of its own."""
    tiles, sections = [], []
    for name, result in results.items():
        page = status_page(result)
        tiles += [replace(tile, name=f"{name}: {tile.name}") for tile in page.tiles[:1]]
        sections += [Section(name, section.charts) for section in page.sections]
    return PageLayout("Status of the models", tiles, sections, list(desk.tables), _TERMS)


def _rolling_gain(days: pl.DataFrame, window: int) -> Chart:
    title = "Gain on days not yet learnt"
    if not days["gain"].count():
        return nothing_to_draw(title)
    canvas = Canvas(_DAY, Scale("Gain (% of baseline's error)", percent=True))
    day_axis(canvas, days["day"])
    places, axes = range(len(days)), canvas.axes
    # The first days' intervals are so wide that they would flatten the rest.
    shown = days.select(pl.when(pl.int_range(pl.len()) >= 4).then(pl.col("^rolling_gain_.*$")))
    low, high = map(floats, shown)
    axes.fill_between(places, low, high, color=PALE_BLUE, linewidth=0)
    axes.plot(places, floats(days["rolling_gain"]), color=BLUE)
    axes.plot(places, floats(days["gain"]), "o", color=GREY, markersize=2)
    axes.grid(axis="y")
    canvas.keys += [
        Key("one day", GREY, "dot"),
        Key(f"last {window} days", BLUE),
        Key("95% interval", PALE_BLUE, "block"),
    ]
    draw_level(canvas, "baseline", 0.0)
    return canvas.chart(title, "Single days scatter widely. Judge by the line and its interval.")
