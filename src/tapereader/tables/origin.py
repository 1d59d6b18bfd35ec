"""Where a table came from, so that a model can tell when it meets another kind of data."""

import warnings
from collections.abc import Iterable
from dataclasses import asdict, astuple, dataclass
from typing import Any

import polars as pl

from tapereader.errors import DataWarning
from tapereader.io.tabular.columns import Column

COLUMNS = {name: Column("text", required=False) for name in ("source", "depth", "simulated")}


@dataclass(frozen=True)
class Origin:
    """From the optional columns `source`, `depth` and `simulated`. Empty where unknown.

    `conversion` is the JSON in which `convert auction` notes the latest day's symbols, index and
    delay.
    """

    source: str = ""
    depth: str = ""
    simulated: bool = False
    conversion: str = ""

    @classmethod
    def of(cls, rows: pl.DataFrame) -> "Origin":
        source, depth, simulated = (
            _joined(_distinct(rows[name]) if name in rows else []) for name in COLUMNS
        )
        return cls(source, depth, "simulated" in source or "true" in simulated.lower())

    @classmethod
    def joined(cls, origins: Iterable["Origin"]) -> "Origin":
        """That of a table made of these, from the earliest to the latest."""
        sources, depths, simulated, conversions = zip(*map(astuple, origins), strict=True)
        latest = next(filter(None, reversed(conversions)), "")
        return cls(_joined(sources), _joined(depths), any(simulated), latest)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def warn_if_other(self, other: "Origin") -> None:
        """Warn if a model trained on this origin is given data that is known to differ."""
        pairs = ((self.source, other.source), (self.depth, other.depth))
        unseen = any(
            old and new and set(new.split("+")) - set(old.split("+")) for old, new in pairs
        )
        if unseen or (self.simulated and not other.simulated):
            warnings.warn(
                f"the model was trained on {self} and is given {other}: it may do badly.",
                DataWarning,
                stacklevel=3,
            )

    def __str__(self) -> str:
        words = ["simulated"] if self.simulated and "simulated" not in self.source else []
        words += [self.source, "data"] if self.source else ["data of no stated source"]
        return " ".join(words) + (f" (depth {self.depth})" if self.depth else "")


def _joined(names: Iterable[str]) -> str:
    return "+".join(sorted({part for name in names for part in name.split("+")} - {""}))


def _distinct(cells: pl.Series) -> list[str]:
    is_constant = not cells.has_nulls() and (cells == cells[0]).all()
    texts = cells[:1] if is_constant else cells.unique()
    # pandas turns a depth of 1 into 1.0 beside empty cells.
    return [text.strip().removesuffix(".0") for text in texts if text]
