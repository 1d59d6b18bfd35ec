"""What every command that evaluates, profiles, explains or compares gives back."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from tapereader.errors import InputError
from tapereader.io.files import PathLike
from tapereader.io.outputs import atomic_file
from tapereader.report.layout import PageLayout


@dataclass(frozen=True, repr=False)
class Result:
    """What an evaluation, a backtest, a profile, an explanation or a conversion returns.

    `headline` is the answer in words, and `notes` are its caveats. `summary` is the dict of figures
    that `--json` prints, and `result[key]` reads it. `tables` is a dict of Polars frames, of which
    `print` shows those named in `shown`. `record` says which data, split and settings gave the
    answer. `layout` draws the report's charts.
    """

    kind: str
    headline: str
    summary: dict[str, Any]
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    shown: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    record: dict[str, Any] = field(default_factory=dict)
    layout: Callable[[Result], PageLayout] | None = None

    def __getitem__(self, name: str) -> Any:
        return self.summary[name]

    def __repr__(self) -> str:
        from tapereader.report.terminal import as_text

        return as_text(self.headline, {name: self.tables[name] for name in self.shown}, self.notes)

    def _repr_html_(self) -> str:
        return self._html(whole_page=False)

    def to_html(self) -> str:
        """The report, as one page that needs no other file."""
        return self._html(whole_page=True)

    def save_report(self, path: PathLike) -> None:
        """Write the report to `path`, whole or not at all."""
        check_report_path(path)
        with atomic_file(path) as temporary:
            temporary.write_text(self.to_html(), encoding="utf-8")

    def to_json(self) -> str:
        """The summary as JSON text, with null for a figure that does not exist."""
        return json.dumps(_plain(self.summary), indent=2, default=str)

    def _html(self, whole_page: bool) -> str:
        from tapereader.report.canvas import chart_style
        from tapereader.report.page import as_html

        layout = PageLayout(self.kind.capitalize(), tables=list(self.tables))
        if self.layout:
            with chart_style():
                layout = self.layout(self)
        record = {"simulated": self.summary.get("simulated")} | self.record
        return as_html(
            layout, self.headline, self.notes, self.tables, self.shown, record, whole_page
        )


def check_report_path(path: PathLike) -> None:
    """Refuse a name that is not a page's, which a slip could point at the user's data."""
    if not str(path).lower().endswith((".html", ".htm")):
        raise InputError(f"{path} must end in .html.")


def _plain(value: Any) -> Any:
    """`value` in JSON's own types, with null for a figure that does not exist."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
