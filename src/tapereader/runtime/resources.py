"""The cores and memory that this process may use, in a container too."""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from tapereader.errors import InputError

Answer = TypeVar("Answer")

_task_cores: ContextVar[int | None] = ContextVar("task_cores", default=None)
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def available_cores() -> int:
    """The cores that this process may use, given its affinity and its container's quota."""
    from joblib import cpu_count

    return cpu_count()


def task_cores() -> int:
    """The cores that this task may use without crowding the tasks that run beside it."""
    return _task_cores.get() or available_cores()


def with_cores(cores: int, function: Callable[..., Answer], *arguments: Any) -> Answer:
    token = _task_cores.set(cores)
    try:
        return function(*arguments)
    finally:
        _task_cores.reset(token)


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
    present = total_memory()
    if needed > present:
        raise InputError(
            f"{what} needs about {needed / 1e9:.1f} GB of memory, and this machine has "
            f"{present / 1e9:.1f} GB. Use fewer days or stocks, or a larger machine."
        )
