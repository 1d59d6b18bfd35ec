"""That marks land where their values say, read back from the drawing."""

from datetime import date

import numpy as np
import polars as pl
import pytest

from tapereader.auction.evaluation.data_charts import timeline_chart
from tapereader.report.canvas import Canvas, Scale, chart_style
from tapereader.report.line_charts import line_chart
from tapereader.report.row_charts import bar_chart, recipes_bar_chart, share_chart
from tapereader.report.square_charts import confusion_chart

X = Scale("x")


@pytest.fixture(autouse=True)
def axes_in_place_of_svg(monkeypatch):
    monkeypatch.setattr(Canvas, "chart", lambda canvas, title, caption: canvas.axes)
    with chart_style():
        yield


def names(axis):
    if not len(axis.get_ticklocs()):
        beside = (text for text in axis.axes.texts if text.get_ha() == "right")
        return {text.get_position()[1]: text.get_text() for text in beside}
    return {tick.get_position()[0]: tick.get_text() for tick in axis.get_ticklabels()}


def bars(axes):
    """The two ends of each named bar."""
    rows, found = names(axes.yaxis), []
    for patch in axes.patches:
        for (left, top), (right, _), (_, bottom), *_ in patch.get_path().vertices.reshape(-1, 5, 2):
            if name := rows.get(round((top + bottom) / 2)):
                found.append((name, left, right))
    return found


def test_bars_run_from_the_largest_down_and_leave_out_empty_figures():
    table = pl.DataFrame({"stock": list("ABCDE"), "gain": [1.0, None, -2.0, 3.0, float("nan")]})
    assert bars(bar_chart("", "", table, X)) == [("D", 0, 3), ("A", 0, 1), ("C", 0, -2)]


def test_among_thousands_of_stocks_each_name_is_on_its_own_bar_and_both_ends_are_named():
    stocks = np.random.default_rng(0).permutation(2000) + 1
    found = bars(bar_chart("", "", pl.DataFrame({"stock": stocks, "gain": stocks / 2}), X))
    assert (found[0][0], found[-1][0], len(found)) == ("2000", "1", 16)
    assert all(right == int(name) / 2 for name, _, right in found)


def test_another_recipes_dots_follow_their_stocks():
    table = pl.DataFrame({"recipe": list("aabb"), "stock": list("XYXY"), "gain": [1.0, 2, 30, 40]})
    axes = recipes_bar_chart("", "", table, X)
    assert names(axes.yaxis) == {0: "Y", 1: "X"}
    assert axes.lines[0].get_xydata().tolist() == [[40, 0], [30, 1]]


def test_a_stocks_venues_lie_end_to_end():
    table = pl.DataFrame({"stock": list("AAB"), "venue": [0, 5, 5], "share": [0.25, 0.75, 1.0]})
    assert bars(share_chart("", "", table, X)) == [("A", 0, 0.25), ("A", 0.25, 1), ("B", 0, 1)]


def test_a_confusion_row_is_the_true_stock():
    table = pl.DataFrame({"stock": [2, 2, 10], "named": [2, 7, 10], "share": [0.25, 0.75, 1.0]})
    axes = confusion_chart(table)
    assert names(axes.xaxis) == names(axes.yaxis) == {0: "2", 1: "7", 2: "10"}
    assert axes.images[0].get_array().filled(0).tolist() == [[0.25, 0.75, 0], [0, 0, 0], [0, 0, 1]]


def test_a_weekend_leaves_no_gap_between_days():
    days = pl.Series([date(2024, 1, 4), date(2024, 1, 5), date(2024, 1, 8)])
    axes = line_chart("", "", {"a": (days, [5.0, 6.0, 7.0])}, X, X, days=days)
    assert axes.lines[0].get_xydata().tolist() == [[0, 5], [1, 6], [2, 7]]
    assert names(axes.xaxis) == {0: "2024-01-04", 1: "2024-01-05", 2: "2024-01-08"}


@pytest.mark.parametrize(
    ("days", "scored"),
    [
        ([3, 4, 5, 8, 9], (2.5, 4.5)),  # only a weekend lies between
        ([3, 4, 5, 6, 8, 9], (3.5, 5.5)),  # day 6 is left out
        ([8, 9], (2.5, 4.5)),  # a saved model, whose training days are not in the data
    ],
)
def test_the_timeline_shows_a_gap_only_where_trading_days_are_left_out(days, scored):
    runs = {
        "fold": 1,
        "role": ["trained", "scored"],
        "first": [3, 8],
        "last": [5, 9],
        "days": [3, 2],
    }
    assert bars(timeline_chart(pl.DataFrame(runs), pl.Series(days))) == [
        ("1", -0.5, 2.5),
        ("1", *scored),
    ]
