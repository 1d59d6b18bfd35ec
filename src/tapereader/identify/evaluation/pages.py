"""The pages of identify's evaluations, profiles and comparisons of stocks."""

from collections.abc import Mapping

import polars as pl

from tapereader.report.canvas import GREY, Canvas, Scale
from tapereader.report.cells import exists, number
from tapereader.report.layout import Chart, Key, PageLayout, Section, Tile
from tapereader.report.line_charts import by_recipe, draw_lines, floats, has_points, line_chart
from tapereader.report.row_charts import (
    bar_chart,
    interval_chart,
    range_chart,
    recipes_bar_chart,
    share_chart,
)
from tapereader.report.square_charts import confusion_chart, map_chart
from tapereader.result import Result

Tables = Mapping[str, pl.DataFrame]

_ACCURACY = Scale("Accuracy (%)", percent=True)
_DISTANCE = "(1 = typical distance)"
_SCORE_TERMS = (
    ("confidence", "The mean probability of the stock named, which is the accuracy expected."),
    ("top3_accuracy", "How often the true stock is among the three likeliest."),
    ("log_loss", "The mean of minus the log of the true stock's probability. Lower is better."),
    ("calibration_error", "The mean gap between stated probability and accuracy, over ten bins."),
    ("recall", "The share of a stock's windows that are classified correctly."),
    ("precision", "The share of the windows given a stock's name that are its own."),
)
_PROFILE_TERMS = (
    ("mean_spread", "The geometric mean of the best ask less the best bid, in price units."),
    ("median_order", "The shares that an event adds or removes. mean_order is the geometric mean."),
    ("mean_quote_size", "The geometric mean of the shares at the best bid or ask."),
    ("trade_share", "The share of events that are trades."),
)
_DEVIATIONS = "Standard deviations of one stock's windows"
_ASPECT_CHARTS = {
    "difference": (
        "How the stocks differ",
        "Above 1, one window often tells them apart.",
        _DEVIATIONS,
    ),
    "deviations": (
        "Change since training",
        "Beyond 0.5 either way, accuracy suffers.",
        _DEVIATIONS,
    ),
    "reliance": (
        "What the network relies on",
        "What it loses when this aspect is taken from another stock's window.",
        "Log odds lost",
    ),
}


def evaluation(result: Result) -> PageLayout:
    tables = result.tables
    first = tables["scores"]["recipe"][0]
    of_first = f" ({first})" if len(tables["scores"]) > 1 else ""
    by_stock = recipes_bar_chart(
        "Accuracy by stock",
        "Stocks at the top are the easiest to recognise.",
        tables["per_stock"].select("recipe", "stock", "recall"),
        _ACCURACY,
    )
    apart = [confusion_chart(tables["confusion"].filter(recipe=first)), by_stock]
    trust = []
    if len(tables["calibration"]):
        trust.append(_calibration(tables["calibration"]))
    if has_points(by_recipe(tables["over_time"], "since_training", "accuracy")):
        trust.append(_over_time(tables["over_time"]))
    # Only a model has these. If there is one, it comes first.
    if "map" in tables:
        apart.append(map_chart(tables["map"].filter(recipe=first)))
        for curve in tables["training_curve"].partition_by("recipe", maintain_order=True):
            trust.append(_training_curve(curve, f" ({curve['recipe'][0]})" if of_first else ""))
    sections = [
        Section(f"Which stocks does it tell apart{of_first}?", apart),
        Section("Can it be trusted?", trust),
        Section("How do the scored stocks trade?", _profiles(tables)),
    ]
    listed = ("scores", "comparison", "folds", "groups", "drift", "per_stock", "profiles")
    return PageLayout(
        "Stock identification",
        _tiles(tables),
        [section for section in sections if section.charts],
        [name for name in listed if name in tables],
        tuple(
            term
            for term in _SCORE_TERMS
            if term[0] in (*tables["scores"].columns, "recall", "precision")
        )
        + _PROFILE_TERMS,
    )


def profile(result: Result) -> PageLayout:
    section = Section("How does each stock trade?", _profiles(result.tables))
    return PageLayout("Stock profiles", (), [section], result.shown, _PROFILE_TERMS)


def similar(result: Result) -> PageLayout:
    tables = result.tables
    charts = [map_chart(tables["map"])]
    if len(tables["similar"]):
        nearest = bar_chart(
            "Distance to the nearest stock",
            "Stocks at the top stand alone; those at the bottom have a near twin.",
            tables["similar"].filter(rank=1).select("stock", "distance"),
            Scale(f"Distance {_DISTANCE}"),
        )
        charts.append(nearest)
    drift = bar_chart(
        "Drift since training",
        "Near 1, a stock differs from its old self as much as from another stock.",
        tables["drift"].select("stock", "drift"),
        Scale(f"Drift {_DISTANCE}"),
    )
    section = Section("Which stocks are alike, and which have changed?", [*charts, drift])
    return PageLayout("Similar stocks", (), [section], (*result.shown, "values"))


def explanation(result: Result) -> PageLayout:
    aspects = result.tables["aspects"]
    charts = [
        interval_chart(
            title, caption, aspects.select("aspect", f"^{column}.*$"), Scale(axis), "Aspect"
        )
        for column, (title, caption, axis) in _ASPECT_CHARTS.items()
        if column in aspects
    ]
    sections = [Section("Which aspects of trading matter?", charts)] if charts else []
    if "by_events" in result.tables:
        table = result.tables["by_events"]
        lines = {name: (table["events"], table[name]) for name in (table.columns[1], "confidence")}
        caption = "Each window is cut short after this many events."
        axes = Scale("Events", whole=True), Scale("Share of windows (%)", percent=True)
        chart = line_chart("Accuracy against events", caption, lines, *axes)
        sections.append(Section("How many events give a stock away?", [chart]))
    return PageLayout("What gives a stock away", (), sections, list(result.tables))


def _tiles(tables: Tables) -> list[Tile]:
    scores = tables["scores"].row(0, named=True)

    def with_interval(name: str) -> Tile:
        low, high = scores[f"{name}_low"], scores[f"{name}_high"]
        note = f"95% interval {low:.1%} to {high:.1%}" if exists(low) else "too few for an interval"
        return Tile(number(scores[name], ".1%"), name.replace("_", " "), note)

    scored = f"{scores['windows']:,} windows of {len(tables['profiles']):,} stocks"
    tiles = {
        "confidence": Tile(number(scores["confidence"], ".1%"), "mean confidence", scored),
        "log_loss": Tile(number(scores["log_loss"], ".3f"), "log loss", "lower is better"),
        "calibration_error": with_interval("calibration_error"),
    }
    return [with_interval("accuracy"), *(tiles[name] for name in tiles if exists(scores[name]))]


def _calibration(table: pl.DataFrame) -> Chart:
    canvas = Canvas(Scale("Predicted probability (%)", percent=True), _ACCURACY)
    draw_lines(canvas, by_recipe(table, "confidence", "accuracy"))
    for key in canvas.keys:
        bins = table.filter(recipe=key.name)
        areas = 300 * floats(bins["windows"] / bins["windows"].sum())
        points = floats(bins["confidence"]), floats(bins["accuracy"])
        canvas.axes.scatter(*points, areas, color=key.colour, alpha=0.3, linewidths=0)
    canvas.axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, zorder=1.5)
    canvas.keys.append(Key("perfect calibration", GREY))
    caption = "Below the diagonal the model is too sure. Larger halos hold more windows."
    return canvas.chart("Calibration", caption)


def _over_time(table: pl.DataFrame) -> Chart:
    title, lines = "Accuracy over time", by_recipe(table, "since_training", "accuracy")
    canvas = Canvas(Scale(f"{table['unit'][0].capitalize()} since training ended"), _ACCURACY)
    draw_lines(canvas, lines)
    canvas.axes.set_ylim(0, 1.03)
    return canvas.chart(title, "A falling line shows stocks drifting, and how soon to retrain.")


def _training_curve(table: pl.DataFrame, of_recipe: str) -> Chart:
    """The first network's stages end to end. Members stop at different batches, so no mean."""
    lines, start = {}, 0
    member = table.filter(member=table["member"][0])
    for stage in member.partition_by("stage", maintain_order=True):
        lines[stage["stage"][0]] = (stage["batch"] + start, stage["loss"])
        held_out = {"held-out windows": (stage["batch"] + start, stage["held_out_loss"])}
        lines |= held_out if has_points(held_out) else {}
        start += stage["batch"][-1]
    members = table["member"].n_unique()
    caption = "Loss should fall and level off."
    if "held-out windows" in lines:
        caption = "Loss should fall; a rise in held-out loss is overfitting."
    if members > 1:
        caption += f" This is the first of {members} networks."
    return line_chart(
        f"Training curve{of_recipe}",
        caption,
        lines,
        Scale("Batches", whole=True),
        Scale("Log loss (nats)"),
    )


def _profiles(tables: Tables) -> list[Chart]:
    profiles, venues = tables["profiles"], tables["venues"]
    charts = [
        range_chart(
            "Spread",
            "Widest at the top. A long bar is a spread that varies much.",
            tables["spreads"],
            Scale("Ask less bid (price units)"),
        ),
        range_chart(
            "Order size",
            "A long bar is a size that varies much.",
            tables["order_sizes"],
            Scale("Shares in an order"),
        ),
    ]
    if profiles["trade_share"].n_unique() > 1:
        trades = bar_chart(
            "Trade frequency",
            "At the top, more events are trades rather than orders or cancels.",
            profiles.select("stock", "trade_share"),
            Scale("Trades among events (%)", percent=True),
        )
        charts.append(trades)
    if venues["venue"].n_unique() == 1:
        return charts
    return charts + [
        share_chart(
            f"Venues of {what}s",
            f"Each bar divides one stock's {what}s among the venues.",
            venues.select("stock", "venue", f"{what}_share"),
            Scale(f"Share of the stock's {what}s (%)", percent=True),
        )
        for what in ("event", "trade")
    ]


LAYOUTS = {
    "identify evaluation": evaluation,
    "identify profile": profile,
    "identify similar": similar,
    "identify explanation": explanation,
}
