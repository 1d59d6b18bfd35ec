"""A live session that a feed, clients and the night's models all reach, from several threads."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tapereader.live.session import LiveSession
from tapereader.tables import Data, SnapshotBlock


class Stopped(Exception):
    """The service has stopped, so its session takes nothing more."""


class SharedSession(LiveSession):
    """Changed by one thread at a time. `forecast_feed` drives it like any other session.

    `before_new_day` and `after_instant` are called within an instant's turn, so that nothing can
    come between them and it, not even a stop. `arrived` is when the last instant was given, and
    `is_day_rewritten` says that it came with the rest of its day.
    """

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self.before_new_day: Callable[[], None] = lambda: None
        self.after_instant: Callable[[], None] = lambda: None
        self.arrived, self.is_day_rewritten = time.time(), False
        self._turn, self._is_stopped = threading.RLock(), False
        super().__init__(*arguments, **keywords)

    @property
    def has_begun(self) -> bool:
        return bool(self._runner.timeline.days)

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._turn:
            if self._is_stopped:
                raise Stopped
            yield

    def take(self, instant: SnapshotBlock) -> np.ndarray:
        with self._taking(instant, with_its_day=False):
            return super().take(instant)

    def take_day(self, instants: Sequence[SnapshotBlock]) -> np.ndarray:
        with self._taking(instants[-1], with_its_day=True):
            return super().take_day(instants)

    def reveal(self, targets: Data) -> int:
        with self.turn():
            return super().reveal(targets)

    def close(self) -> None:
        with self._turn:
            self._is_stopped = True
        super().close()

    @contextmanager
    def _taking(self, instant: SnapshotBlock, with_its_day: bool) -> Iterator[None]:
        arrived = time.time()
        with self.turn():
            if not self.has_begun or instant.day[0] > self.last.day[0]:
                self.before_new_day()
            yield
            self.arrived, self.is_day_rewritten = arrived, with_its_day
            self.after_instant()
