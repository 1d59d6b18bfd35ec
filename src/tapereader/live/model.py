"""What a live session needs of a model. `auction/serving.py` provides it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol, Self

import numpy as np

from tapereader.io.files import PathLike
from tapereader.market.aliases import Aliases
from tapereader.market.index import Index
from tapereader.market.spec import AuctionSpec
from tapereader.tables import Origin, SnapshotBlock, Snapshots


class Forecasts(Protocol):
    """One instant's forecasts. The last axis of each array follows the block's rows."""

    @property
    def features(self) -> np.ndarray: ...

    def columns(self, coverage: float | None = None) -> dict[str, np.ndarray]:
        """`forecast`; `low` and `high` for a coverage; and any that the target adds."""


class LiveDay(Protocol):
    def forecast(self, instant: SnapshotBlock) -> Forecasts:
        """The instant is checked against the training data, and then joins the day so far."""


class History(Protocol):
    """Summaries of finished days, of which a day reads only the earlier ones."""

    def extended(self, block: SnapshotBlock) -> Self: ...

    def latest(self) -> Self:
        """Only the days that a later day can read."""

    def to_bytes(self) -> bytes: ...

    @classmethod
    def from_bytes(cls, content: bytes) -> Self: ...


class Servable(Protocol):
    """A fitted `AuctionForecaster`."""

    def as_served(self) -> LiveModel: ...


class LiveModel(Servable, Protocol):
    """Never changed in place."""

    @property
    def version(self) -> int: ...

    @property
    def days(self) -> Sequence[int]:
        """The days that it has learnt."""

    @property
    def digest(self) -> str:
        """Of all that it has learnt, by which a state folder knows its model."""

    @property
    def target(self) -> str:
        """The name of what it forecasts."""

    @property
    def outcome_columns(self) -> tuple[str, ...]:
        """Those that a refit needs beside the day's rows. A move of prices may need none."""

    @property
    def spec(self) -> AuctionSpec: ...

    @property
    def origin(self) -> Origin: ...

    @property
    def index(self) -> Index: ...

    @property
    def aliases(self) -> Aliases: ...

    def reads(self, column: str) -> bool:
        """Whether this column of the user's can change a forecast."""

    def blank_history(self) -> History | None:
        """None if its features read no earlier day."""

    def start_day(self, seen: Any) -> LiveDay:
        """`seen` is None or the session's `History`, which counts beside the model's own."""

    def warm_up(self) -> None:
        """Compile and load all that forecasts need."""

    def prepare_refits(self) -> None:
        """Load all that `refitted` needs."""

    def refitted(self, days: Snapshots) -> Self: ...

    def save(self, path: PathLike) -> None: ...

    def reopened(self, path: PathLike) -> Self:
        """The version of this model that `save` wrote there."""
