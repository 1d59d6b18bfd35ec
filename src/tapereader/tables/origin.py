"""Where a table came from, so that a model can tell when it meets another kind of data."""

import warnings
from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from tapereader.errors import DataWarning
from tapereader.tables.columns import Column
from tapereader.tables.ids import id_text

COLUMNS = {name: Column("text", required=False) for name in ("source", "depth", "simulated")}


@dataclass(frozen=True)
class Origin:
    """From the optional columns `source`, `depth` and `simulated`. Empty where unknown."""

    source: str = ""
    depth: str = ""
    simulated: bool = False

    def including(self, rows: pl.DataFrame) -> "Origin":
        """The origin of a table that also holds `rows`."""

        def joined(name: str, known: str) -> str:
            new = list(id_text(rows[name].unique()).drop_nulls()) if name in rows else []
            return "+".join(sorted({*known.split("+"), *new} - {""}))

        source = joined("source", self.source)
        simulated = (
            self.simulated or "simulated" in source or "true" in joined("simulated", "").lower()
        )
        return Origin(source, joined("depth", self.depth), simulated)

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
