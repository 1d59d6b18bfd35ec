"""How the process ends."""

import os
import sys
from collections.abc import Callable
from typing import NoReturn

# A command that can finish in good order puts its way to do so here. Ctrl-C or SIGTERM calls it
# once, and a second signal ends the process at once.
graceful_stops: list[Callable[[], None]] = []


def skip_teardown(statuses: list[int]) -> NoReturn:
    """Exit without freeing every module, which takes a quarter of a short command.

    It is an exit handler. Register it first, so that it runs after every library's own.
    """
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # a closed pipe or a full disk
            statuses.append(statuses[-1] or 1)
    os._exit(statuses[-1])
