"""What a live session needs of a model. `auction/serving.py` provides it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, Protocol, Self

import numpy as np
import polars as pl

from tapereader.io.files import PathLike
from tapereader.io.tabular.dates import Calendar
from tapereader.market.aliases import Aliases
from tapereader.market.extras import Extras
from tapereader.market.index import Index
from tapereader.market.spec import AuctionSpec
from tapereader.tables import Origin, SnapshotBlock, Snapshots


class LiveForecasts(Protocol):
    """One instant's forecasts, never changed. The last axis of each array follows `block`."""

    @property
    def block(self) -> SnapshotBlock: ...

    @property
    def features(self) -> np.ndarray: ...

    @property
    def values(self) -> np.ndarray:
        """On the scale of the target's errors."""

    @property
    def quality(self) -> np.ndarray: ...

    @property
    def reasons(self) -> dict[int, str]:
        """Why each invalid row is so."""

    def quantile(self, level: float) -> np.ndarray: ...

    def or_baseline(self) -> np.ndarray: ...

    def columns(self, extras: Extras = ...) -> dict[str, np.ndarray]:
        """`forecast` and `quality`, those asked for, and any that the target adds."""


class LiveDay(Protocol):
    def check(self, instant: SnapshotBlock) -> None:
        """Refuse an instant that the model cannot read at all. This changes nothing."""

    def forecast(self, instant: SnapshotBlock) -> LiveForecasts:
        """The instant joins the day so far."""


class Summaries(Protocol):
    """Of finished days, of which a day reads only the earlier ones."""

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
    def calendar(self) -> Calendar: ...

    @property
    def stocks(self) -> Collection[str]:
        """Those that it has learnt, by their old tickers and their new."""

    @property
    def digest(self) -> str:
        """Of all that it has learnt, by which a state folder knows its model."""

    @property
    def target(self) -> str:
        """The name of what it forecasts."""

    @property
    def labels(self) -> dict[str, pl.Expr]:
        """The columns by which a frame of its forecasts says what they are of."""

    @property
    def has_direction(self) -> bool:
        """Whether its target can rise or fall."""

    @property
    def sizes(self) -> str:
        """The unit in which it expects the rows' sizes."""

    @property
    def own_numbers(self) -> Sequence[str]:
        """The user's columns that it reads as numbers."""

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

    def checking(self, checks: str) -> Self: ...

    def blank_history(self) -> Summaries | None:
        """None if its features read no earlier day."""

    def start_day(self, seen: Any) -> LiveDay:
        """`seen` is None or the session's `Summaries`, which counts beside the model's own."""

    def warm_up(self) -> None:
        """Compile and load all that forecasts need."""

    def prepare_refits(self) -> None:
        """Load all that `refitted` needs."""

    def refitted(self, days: Snapshots) -> Self: ...

    def save(self, path: PathLike) -> None: ...

    def reopened(self, path: PathLike) -> Self:
        """The version of this model that `save` wrote there."""
