"""Progress on standard error: a bar on a terminal, an occasional plain line otherwise.

Progress shows when the "tapereader" logger lets INFO through, as on the command line, or when
the logger's level is unset and standard error is a terminal.
"""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger("tapereader")

_SECONDS_BEFORE_BAR = 0.5
_SECONDS_BETWEEN_LINES = 10.0
# Nested or concurrent work stays silent, so that the bar on show is the whole job's.
_showing = threading.Lock()


class _Meter:
    def __init__(self, label: str, total: float) -> None:
        self.label, self.total, self.done = label, total, 0.0
        self.started = self.shown = time.monotonic()
        self.on_terminal = sys.stderr.isatty()
        self.width = 0

    def advance(self, amount: float = 1) -> None:
        self.done += amount
        now = time.monotonic()
        pause = _SECONDS_BEFORE_BAR if self.on_terminal else _SECONDS_BETWEEN_LINES
        if now - self.shown < pause or self.done <= 0:
            return
        self.shown = now
        share = min(self.done / max(self.total, 1e-9), 1.0)
        minutes, seconds = divmod(round((now - self.started) * (1 - share) / share), 60)
        status = f"{share:4.0%}, {minutes}:{seconds:02} left"
        if self.on_terminal:
            self._draw(f"{self.label[:32]} [{'#' * int(24 * share):.<24}] {status}")
        else:
            print(f"{self.label}: {status.strip()}", file=sys.stderr, flush=True)

    def _draw(self, line: str) -> None:
        print(f"{line:<{self.width}}", end="\r", file=sys.stderr, flush=True)
        self.width = len(line)

    def clear(self) -> None:
        if self.width:
            self._draw("")


@contextmanager
def bar(label: str, total: float) -> Iterator[Callable[..., None]]:
    """Yield `advance(amount=1)`, which counts work done out of `total`."""
    wanted = log.isEnabledFor(logging.INFO) or (not log.level and sys.stderr.isatty())
    if not (wanted and _showing.acquire(blocking=False)):
        yield lambda amount=1: None
        return
    meter = _Meter(label, total)
    try:
        yield meter.advance
    finally:
        meter.clear()
        _showing.release()
