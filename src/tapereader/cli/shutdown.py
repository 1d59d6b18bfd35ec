"""Ending the process without freeing every module, which takes a quarter of a short command."""

import os
import sys
from typing import NoReturn


def skip_teardown(statuses: list[int]) -> NoReturn:
    """An exit handler. Register it first, so that it runs after every library's own."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # a closed pipe or a full disk
            statuses.append(statuses[-1] or 1)
    os._exit(statuses[-1])
