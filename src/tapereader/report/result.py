"""What every command that evaluates, profiles, explains or compares gives back."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field
from typing import Any

import polars as pl


@dataclass(frozen=True, repr=False)
class Result:
    """An answer in one sentence, its figures, and the tables behind them.

    `summary` is what --json prints, `shown` names the tables that a terminal shows, and `record`
    says which data, split and settings gave the answer.
    """

    kind: str
    headline: str
    summary: dict[str, Any]
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    shown: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    record: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Any:
        return self.summary[name]

    def __repr__(self) -> str:
        from tapereader.report.terminal import as_text

        return as_text(self.headline, {name: self.tables[name] for name in self.shown}, self.notes)

    def to_json(self) -> str:
        return json.dumps(_plain(self.summary), indent=2, default=str)


def _plain(value: Any) -> Any:
    """`value` in JSON's own types, with null for a figure that does not exist."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
