"""The cores and memory that this process may use, in a container too."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from tapereader.errors import InputError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def available_cores() -> int:
    """The cores that this process may use, given its affinity and its container's quota."""
    from joblib import cpu_count

    return cpu_count()


def total_memory() -> float:
    """The bytes of memory that this machine, or this container, has."""
    limits = [math.inf]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    return min(limits)


def require_memory(needed: float, what: str) -> None:
    """Refuse, before it starts, work that needs more bytes than there are."""
    if needed > (present := total_memory()):
        raise InputError(
            f"{what} needs about {needed / 1e9:.1f} GB of memory, and this machine has "
            f"{present / 1e9:.1f} GB. Use fewer days or stocks, or a larger machine."
        )
