"""What a live session needs of a model. `auction/serving.py` provides it."""

from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np

from tapereader.io.files import PathLike
from tapereader.tables import SnapshotBlock, Snapshots


class Forecasts(Protocol):
    """One instant's forecasts. The last axis of each array follows the block's rows."""

    @property
    def values(self) -> np.ndarray: ...

    @property
    def features(self) -> np.ndarray: ...

    def interval(self, coverage: float) -> np.ndarray:
        """A row of low ends and a row of high ends."""


class LiveDay(Protocol):
    def forecast(self, instant: SnapshotBlock) -> Forecasts:
        """The instant then joins the day so far, unless it is refused."""


class LiveModel(Protocol):
    """Never changed in place."""

    @property
    def version(self) -> int: ...

    @property
    def days(self) -> Sequence[int]:
        """The days that it has learnt."""

    @property
    def digest(self) -> str:
        """Of all that it has learnt, by which a state folder knows its model."""

    def reads(self, column: str) -> bool:
        """Whether this column of the user's can change a forecast."""

    def check(self, instant: SnapshotBlock) -> None:
        """Warn if a session's first instant is of another kind than the training data."""

    def start_day(self) -> LiveDay: ...

    def warm_up(self) -> None:
        """Compile and load all that forecasts need."""

    def prepare_refits(self) -> None:
        """Load all that `refitted` needs."""

    def refitted(self, days: Snapshots) -> Self: ...

    def save(self, path: PathLike) -> None: ...

    def reopened(self, path: PathLike) -> Self:
        """The version of this model that `save` wrote there."""
