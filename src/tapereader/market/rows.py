"""What targets and indexes need to know of auction rows. `tables.SnapshotBlock` provides it."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np


class AuctionRows(Protocol):
    """Whole days of rows, sorted by day, second and stock. Every array has a value for each row."""

    @property
    def day(self) -> np.ndarray: ...

    @property
    def second(self) -> np.ndarray: ...

    @property
    def stale(self) -> np.ndarray: ...

    def has(self, name: str) -> bool: ...

    def numbers(self, name: str) -> np.ndarray: ...

    def per_stock(self, values: Mapping[str, float], otherwise: float) -> np.ndarray: ...

    def later(self, values: np.ndarray, seconds: int) -> np.ndarray: ...

    def instant_mean(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray: ...
