"""Progress on standard error: a bar in a terminal or notebook, an occasional line in a log.

Progress shows when the "tapereader" logger lets INFO through, as on the command line, or when
the logger's level is unset and someone is watching.
"""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

log = logging.getLogger("tapereader")

_SECONDS_BEFORE_BAR, _SECONDS_BETWEEN_LINES = 0.5, 10
_BAR = "{desc}: {percentage:3.0f}% |{bar:24}| {remaining} left"
# Nested or concurrent work stays silent, so that the bar on show is the whole job's.
_showing = threading.Lock()


@contextmanager
def bar(label: str, total: float) -> Iterator[Callable[..., Any]]:
    """Yield `advance(amount=1)`, which counts work done out of `total`."""
    is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    is_wanted = log.isEnabledFor(logging.INFO) or (not log.level and is_watched)
    if not (is_wanted and _showing.acquire(blocking=False)):
        yield lambda amount=1: None
        return
    try:
        if is_watched:
            with _meter(label, total) as meter:
                yield meter.update
        else:
            yield _line_logger(label, total)
    finally:
        _showing.release()


def _meter(label: str, total: float) -> Any:
    from tqdm import tqdm

    class Meter(tqdm):
        monitor_interval = 0  # or tqdm leaves a thread running

    Meter.set_lock(threading.RLock())  # its own would fix multiprocessing's start method
    return Meter(None, label, total, False, miniters=0, delay=_SECONDS_BEFORE_BAR, bar_format=_BAR)


def _line_logger(label: str, total: float) -> Callable[..., None]:
    done, logged_at = 0.0, time.monotonic()

    def advance(amount: float = 1) -> None:
        nonlocal done, logged_at
        done += amount
        if time.monotonic() - logged_at > _SECONDS_BETWEEN_LINES:
            logged_at = time.monotonic()
            log.info("%s: %.0f%%", label, 100 * done / max(total, done, 1))

    return advance
