"""A report as a notebook makes one: pandas' own charts and tables, joined into a page."""

import io

import matplotlib

matplotlib.use("svg")
import matplotlib.pyplot as plt

MOST_BARS = 200  # as in our reports


def page(charts, tables):
    """`charts` are pairs of a pandas object and a kind of plot."""
    parts = []
    for data, kind in charts:
        figure, axes = plt.subplots()
        if kind == "image":
            axes.imshow(data)
        else:
            (data.head(MOST_BARS) if kind == "barh" else data).plot(kind=kind, ax=axes)
        figure.savefig(svg := io.StringIO(), format="svg")
        plt.close(figure)
        parts.append(svg.getvalue())
    return "\n".join([*parts, *(table.to_html() for table in tables)])


def auction_page(tables):
    """The charts and tables of our report, from the same tables."""
    drawn = [
        ("by_day", "day", ["cumulative_gain", "cumulative_saving", "band_coverage"], "line"),
        ("by_second", "second", ["gain", "band_coverage"], "line"),
        ("deciles", "decile", ["realised"], "line"),
        ("gaps", "day", ["absent_stocks"], "line"),
        ("by_stock", "stock_id", ["gain"], "barh"),
        ("weights", "stock_id", ["weight"], "barh"),
        ("timeline", "fold", ["days"], "barh"),
        ("empty_values", "column", ["share"], "barh"),
    ]
    charts = [(tables[name].set_index(x)[y], kind) for name, x, ys, kind in drawn for y in ys]
    charts.append((tables["importance"].set_index("feature")["share"].head(20), "barh"))
    return page(charts, [tables[name] for name in ("scores", "by_stock", "importance", "weights")])


def identify_page(tables):
    charts = [
        (tables["confusion"].pivot(index="stock", columns="named", values="share"), "image"),
        (tables["per_stock"].set_index("stock")["recall"], "barh"),
        (tables["map"].set_index("x")["y"], "line"),
        (tables["calibration"].set_index("confidence")["accuracy"], "line"),
        (tables["training_curve"].set_index("batch")["loss"], "line"),
    ]
    for name in ("mean_spread", "median_order", "trade_share"):
        charts.append((tables["profiles"].set_index("stock")[name], "barh"))
    for name in ("event_share", "trade_share"):
        charts.append((tables["venues"].pivot(index="stock", columns="venue", values=name), "barh"))
    return page(charts, [tables[name] for name in ("scores", "per_stock", "profiles")])
