"""A result as HTML that needs no script, font or other file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
import polars as pl

from tapereader.report.cells import TextColumn, printable, text_columns, title_of, worth_showing
from tapereader.report.layout import PageLayout
from tapereader.version import __version__

MOST_ROWS, MOST_COLUMNS = 6000, 24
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
    columns: list[TextColumn]
    rows: list[tuple[str, ...]]
    is_open: bool
    cut: str = ""


def as_html(
    layout: PageLayout,
    headline: str,
    notes: Sequence[str],
    tables: Mapping[str, pl.DataFrame],
    shown: Sequence[str],
    record: Mapping[str, Any],
    whole_page: bool,
) -> str:
    """A whole page, or a fragment whose styles reach nothing outside it."""
    record = dict(record)
    record["version"] = f"tapereader {record.pop('version', __version__)}"
    settings = record.pop("settings", None)
    simulated = record.pop("simulated")
    return _templates.get_template("page.html" if whole_page else "result.html").render(
        headline=headline,
        notes=notes,
        layout=layout,
        simulated=simulated,
        record={
            title_of(name): f"{value:,}" if isinstance(value, int) and name != "seed" else value
            for name, value in record.items()
            if value is not None
        },
        tables=[
            _table(name, worth_showing(tables[name]), name in shown)
            for name in layout.tables
            if len(tables[name])
        ],
        settings=settings,
        setting_text=_setting_text,
    )


def _table(name: str, table: pl.DataFrame, is_open: bool) -> _Table:
    kept = table[:MOST_ROWS, :MOST_COLUMNS]
    columns = text_columns(name, table[:, :MOST_COLUMNS], MOST_ROWS)
    cut = (
        f"The first {kept.height:,} of {table.height:,} rows and {kept.width} of {table.width:,} "
        f'columns. In Python, result.tables["{name}"] has them all.'
    )
    rows = list(zip(*(column.cells for column in columns), strict=True))
    return _Table(title_of(name), columns, rows, is_open, "" if kept.shape == table.shape else cut)


def _setting_text(value: Any) -> str:
    return printable(",".join(map(str, value)) if isinstance(value, list | tuple) else value)
