"""A result as HTML that needs no script, font or other file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jinja2
import polars as pl

from tapereader.auction.evaluation import pages as auction_pages
from tapereader.identify.evaluation import pages as identify_pages
from tapereader.report.canvas import chart_style
from tapereader.report.cells import Column, printable, text_columns, title_of
from tapereader.report.layout import Layout
from tapereader.result import Result
from tapereader.version import __version__

MOST_ROWS, MOST_COLUMNS = 6000, 24
_LAYOUTS: dict[str, Callable[[Result], Layout]] = {
    "auction evaluation": auction_pages.evaluation,
    "auction explanation": auction_pages.explanation,
    "identify evaluation": identify_pages.evaluation,
    "identify profile": identify_pages.profile,
    "identify similar": identify_pages.similar,
}
_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("tapereader.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["printable"] = printable


@dataclass(frozen=True)
class _Table:
    title: str
    columns: list[Column]
    rows: list[tuple[str, ...]]
    is_open: bool
    cut: str = ""


def as_html(result: Result, whole_page: bool) -> str:
    """A whole page, or a fragment whose styles reach nothing outside it."""
    with chart_style():
        layout = _LAYOUTS.get(result.kind, _plain_layout)(result)
    record = dict(result.record)
    record["version"] = f"tapereader {record.pop('version', __version__)}"
    settings = record.pop("settings", None)
    simulated = record.pop("simulated", result.summary.get("simulated"))
    tables = [(name, result.tables[name]) for name in layout.tables]
    return _templates.get_template("page.html" if whole_page else "result.html").render(
        result=result,
        layout=layout,
        simulated=simulated,
        record={
            title_of(name): f"{value:,}" if isinstance(value, int) and name != "seed" else value
            for name, value in record.items()
            if value is not None
        },
        tables=[_table(name, table, name in result.shown) for name, table in tables if len(table)],
        settings=_settings(settings) if settings else None,
    )


def _plain_layout(result: Result) -> Layout:
    return Layout(title_of(result.kind), tables=list(result.tables))


def _table(name: str, table: pl.DataFrame, is_open: bool) -> _Table:
    kept = table[:MOST_ROWS, :MOST_COLUMNS]
    columns = text_columns(name, table[:, :MOST_COLUMNS], MOST_ROWS)
    cut = (
        f"The first {kept.height:,} of {table.height:,} rows and {kept.width} of {table.width:,} "
        f'columns. In Python, result.tables["{name}"] has them all.'
    )
    rows = list(zip(*(column.cells for column in columns), strict=True))
    return _Table(title_of(name), columns, rows, is_open, cut * (kept.shape != table.shape))


def _settings(recipes: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, str]]:
    return {
        recipe: {name: _text(value) for name, value in settings.items()}
        for recipe, settings in recipes.items()
    }


def _text(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
