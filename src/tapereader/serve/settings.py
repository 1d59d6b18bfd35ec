"""What a service is asked to do, checked before anything is loaded."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tapereader.errors import InputError


@dataclass(frozen=True)
class Settings:
    """Rows are posted, unless there are `files` to replay at `speed`, or a Databento `dataset`.

    `feed_options` are keywords of `forecast_feed`. When one of `model_files` changes, the models
    are read again, and likewise the `orders`.
    """

    host: str = "127.0.0.1"
    port: int = 8000
    files: Sequence[str] = ()
    speed: float | None = None
    dataset: str | None = None
    feed_options: Mapping[str, Any] = field(default_factory=dict)
    record: str | None = None
    model_files: Sequence[str] = ()
    orders: str | None = None

    def __post_init__(self) -> None:
        if self.files and self.dataset is not None:
            raise InputError("--feed and --databento are two sources of rows. Choose one.")
        if self.speed is not None and not self.files:
            raise InputError("--speed needs --feed.")
        if self.speed is not None and not 0 < self.speed < math.inf:
            raise InputError(f"--speed is {self.speed:g}; it must be a number above 0.")

    @property
    def has_feed(self) -> bool:
        return bool(self.files) or self.dataset is not None

    @property
    def replay_speed(self) -> float | None:
        """None unless files are replayed."""
        return (self.speed or 1.0) if self.files else None
